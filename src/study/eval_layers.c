/*
 * A probe sits on each tensor that is rounded, and on each contraction's result that stays in 32
 * bits. It finds its twin in the float model by name. Equalisation has scaled some tensors by
 * channel, so those are compared after the best such scaling back.
 */
#include "study/eval_layers.h"

#include "base/snr.h"
#include "data/padding.h"
#include "graph/eval.h"
#include "lower/real.h"
#include "quant/function.h"

#include <stdlib.h>
#include <string.h>

typedef struct products {
    double expected, mixed, actual; /* the sums of e * e, e * a and a * a */
} products;

typedef struct tw_probe {
    const tw_tensor *source, *result; /* before and after rounding; the same if there is none */
    const tw_tensor *twin;
    int bits;
    tw_range held;
    float low, high;      /* values beyond these count as at them: what reads them cannot tell */
    tw_channels channels; /* a count of 0 unless it is equalised */
    products *by_channel;
    float *expected, *unrounded; /* of the current sample, until the result is seen */
    tw_snr whole, own;
    double beyond;
} tw_probe;

static tw_channels channels_of(const tw_tensor *twin)
{
    tw_weights weights;
    for (int i = 0; i < twin->user_count; i++)
        if (twin->users[i]->in[0] == twin && tw_find_weights(twin->users[i], &weights))
            return weights.in;
    if (tw_find_weights(twin->producer, &weights))
        return weights.out;
    const tw_tensor *earlier = twin->producer ? tw_node_input(twin->producer, 0) : NULL;
    if (tw_is_activation(earlier) && tw_shape_equal(&earlier->shape, &twin->shape))
        return channels_of(earlier);
    const tw_shape *shape = &twin->shape;
    if (shape->rank < 2)
        return (tw_channels){1, 1};
    return (tw_channels){shape->dims[1], tw_shape_count(shape) / shape->dims[0] / shape->dims[1]};
}

static void find_twin(const tw_layer_survey *s, tw_probe *probe, tw_arena *arena)
{
    char *name = tw_arena_printf(arena, "%s", probe->source->name);
    const tw_tensor *twin = tw_graph_find(s->real, name);
    char *suffix = twin ? NULL : strstr(name, "_equalized");
    if (suffix) {
        *suffix = '\0';
        twin = tw_graph_find(s->real, name);
    }
    if (!tw_is_activation(twin) || !tw_shape_equal(&twin->shape, &probe->source->shape))
        return;
    probe->twin = twin;
    if (suffix) {
        probe->channels = channels_of(twin);
        probe->by_channel = TW_NEW(arena, products, probe->channels.count);
    }
}

static bool probe_rounding(const tw_node *node, tw_probe *out)
{
    const tw_node *quantize = tw_node_is(node, "DequantizeLinear") ? node->in[0]->producer : NULL;
    if (!tw_node_is(quantize, "QuantizeLinear") || !tw_is_activation(quantize->in[0]) ||
        !tw_is_activation(node->out[0]))
        return false;
    const tw_tensor *scale = quantize->in[1], *zero = tw_node_input(quantize, 2);
    if (!scale->data || tw_shape_count(&scale->shape) != 1 || (zero && !zero->data))
        return false;
    double step = tw_element(scale->dtype, scale->data, 0);
    double origin = zero ? tw_element(zero->dtype, zero->data, 0) : 0;
    tw_range codes = tw_lower_dtype_range(node->in[0]->dtype);
    *out =
        (tw_probe){quantize->in[0], node->out[0], .bits = ilogb(codes.max - codes.min + 1),
                   .held = {(codes.min - origin - 0.5) * step, (codes.max - origin + 0.5) * step}};
    return true;
}

/* Levels leave out, on purpose, the end of a tensor where its activation function is flat. */
static void forgive_flat_ends(tw_probe *probe, const tw_function *function, tw_arena *arena)
{
    probe->low = -INFINITY;
    probe->high = INFINITY;
    if (!function || function->input != probe->result || probe->bits == 32)
        return;
    float low = (float)probe->held.min, high = (float)probe->held.max, y[4];
    const float x[] = {low - (high - low), low, high, high + (high - low)};
    tw_error ignored;
    if (tw_function_eval(function, x, y, 4, arena, &ignored) != TW_OK)
        return;
    float tolerance = fminf(fabsf(y[2] - y[1]), 1) / 100;
    if (fabsf(y[0] - y[1]) < tolerance)
        probe->low = nextafterf(low, high);
    if (fabsf(y[3] - y[2]) < tolerance)
        probe->high = nextafterf(high, low);
}

static bool is_rounded(const tw_tensor *tensor)
{
    for (int i = 0; i < tensor->user_count; i++)
        if (tw_node_is(tensor->users[i], "QuantizeLinear"))
            return true;
    return false;
}

/* What is only clamped on its way to being rounded is one layer with that. */
static bool probe_wide_result(const tw_node *node, tw_probe *out)
{
    const tw_tensor *result = node->out_count ? node->out[0] : NULL;
    if (!tw_is_activation(result) || is_rounded(result) ||
        tw_has_role(node, TW_ROLE_QUANTIZATION) ||
        !(tw_has_role(node, TW_ROLE_CONTRACTION) || result->is_output))
        return false;
    const tw_node *reader = tw_only_user(result);
    *out = (tw_probe){result, result, .bits = 32};
    return !tw_has_role(reader, TW_ROLE_CLAMP) || !is_rounded(reader->out[0]);
}

tw_layer_survey *tw_layer_survey_new(const tw_graph *real, tw_graph *quantized,
                                     const tw_input_spec *inputs, tw_arena *arena)
{
    tw_layer_survey *s = TW_NEW(arena, tw_layer_survey, 1);
    size_t tensors = (size_t)quantized->tensor_count + 1;
    *s = (tw_layer_survey){real,
                           quantized,
                           TW_NEW(arena, tw_probe, tensors),
                           TW_NEW(arena, tw_probe *, real ? real->tensor_count + 1 : 1),
                           TW_NEW(arena, tw_probe *, tensors),
                           .by_result = TW_NEW(arena, tw_probe *, tensors)};
    s->mask_input = tw_find_attention_mask(inputs, quantized->input_count);
    s->mask = s->mask_input < 0 ? NULL : &inputs[s->mask_input];
    const tw_function **functions = tw_find_functions(quantized, arena);
    for (const tw_node *node = quantized->first; node; node = node->next) {
        tw_probe *probe = &s->probes[s->count];
        if (!(probe_rounding(node, probe) || (real && probe_wide_result(node, probe))) ||
            s->by_source[probe->source->id] || tw_shape_count(&probe->source->shape) == 0)
            continue;
        if (real)
            find_twin(s, probe, arena);
        if (probe->twin && s->by_real[probe->twin->id])
            probe->twin = NULL;
        if (probe->twin)
            s->by_real[probe->twin->id] = probe;
        else if (probe->bits == 32)
            continue;
        forgive_flat_ends(probe, functions[probe->result->id], arena);
        s->by_source[probe->source->id] = s->by_result[probe->result->id] = probe;
        s->count++;
    }
    return s;
}

typedef struct survey_visit {
    const tw_layer_survey *survey;
    const void *const *inputs;
    bool out_of_memory;
} survey_visit;

static int64_t elements_a_place(const tw_layer_survey *s, const tw_probe *probe)
{
    return s->mask ? tw_elements_a_place(s->mask, &probe->source->shape) : 0;
}

/* With zeros for padding, which so adds to neither signal nor noise. */
static float *keep(survey_visit *v, const tw_probe *probe, const float *data)
{
    int64_t count = tw_shape_count(&probe->source->shape);
    float *copy = malloc((size_t)count * sizeof *copy), low = probe->low, high = probe->high;
    v->out_of_memory |= !copy;
    for (int64_t i = 0; copy && i < count; i++)
        copy[i] = data[i] < low ? low : data[i] > high ? high : data[i];
    const tw_layer_survey *s = v->survey;
    int64_t length = copy ? elements_a_place(s, probe) : 0;
    for (int64_t place = 0; length && place < count / length; place++)
        if (tw_is_padding(s->mask, v->inputs[s->mask_input], place))
            memset(copy + place * length, 0, (size_t)length * sizeof *copy);
    return copy;
}

static void forget(tw_probe *probe)
{
    free(probe->expected);
    free(probe->unrounded);
    probe->expected = probe->unrounded = NULL;
}

static void see_real(void *context, const tw_tensor *tensor, const void *data)
{
    survey_visit *v = context;
    tw_probe *probe = v->survey->by_real[tensor->id];
    if (probe)
        probe->expected = keep(v, probe, data);
}

static void add_difference(const float *expected, const float *actual, int64_t count, tw_snr *snr)
{
    double squares = 0, errors = 0;
#pragma omp simd reduction(+ : squares, errors)
    for (int64_t i = 0; i < count; i++) {
        squares += (double)expected[i] * expected[i];
        errors += ((double)actual[i] - expected[i]) * ((double)actual[i] - expected[i]);
    }
    snr->signal += squares;
    snr->noise += errors;
}

static void add_products(tw_probe *probe, const float *actual, int64_t count)
{
    int64_t stride = probe->channels.stride;
    for (int64_t run = 0; run < count / stride; run++) {
        products *sums = &probe->by_channel[run % probe->channels.count];
        for (int64_t i = run * stride; i < (run + 1) * stride; i++) {
            sums->expected += (double)probe->expected[i] * probe->expected[i];
            sums->mixed += (double)probe->expected[i] * actual[i];
            sums->actual += (double)actual[i] * actual[i];
        }
    }
}

static void see_quantized(void *context, const tw_tensor *tensor, const void *data)
{
    survey_visit *v = context;
    tw_probe *probe = v->survey->by_source[tensor->id];
    if (probe && probe->result != tensor)
        probe->unrounded = keep(v, probe, data);
    if (!(probe = v->survey->by_result[tensor->id]))
        return;
    int64_t count = tw_shape_count(&tensor->shape), beyond = 0;
    float *unpadded = elements_a_place(v->survey, probe) ? keep(v, probe, data) : NULL;
    data = unpadded ? unpadded : data;
    if (probe->unrounded) {
        add_difference(probe->unrounded, data, count, &probe->own);
        for (int64_t i = 0; i < count; i++)
            beyond +=
                probe->unrounded[i] < probe->held.min || probe->unrounded[i] > probe->held.max;
    }
    probe->beyond += (double)beyond / (double)count;
    if (probe->expected && probe->by_channel)
        add_products(probe, data, count);
    else if (probe->expected)
        add_difference(probe->expected, data, count, &probe->whole);
    free(unpadded);
    forget(probe);
}

tw_status tw_layer_survey_add(tw_layer_survey *s, const void *const *inputs, tw_arena *arena,
                              tw_error *err)
{
    void **copies = TW_NEW(arena, void *, s->quantized->input_count + 1);
    for (int i = 0; i < s->quantized->input_count; i++)
        copies[i] = tw_arena_copy(arena, inputs[i], tw_tensor_bytes(s->quantized->inputs[i]));
    *TW_PUSH(arena, s->samples, s->sample_count) = copies;
    survey_visit v = {s, inputs, false};
    tw_status status =
        s->real ? tw_graph_eval(s->real, inputs, NULL, &(tw_tensor_watcher){see_real, &v}, err)
                : TW_OK;
    if (status == TW_OK)
        status =
            tw_graph_eval(s->quantized, inputs, NULL, &(tw_tensor_watcher){see_quantized, &v}, err);
    for (int i = 0; i < s->count; i++)
        forget(&s->probes[i]);
    return status == TW_OK && v.out_of_memory ? tw_out_of_memory(err) : status;
}

static tw_layer_error summarize(const tw_probe *probe, int sample_count)
{
    tw_snr whole = probe->whole;
    for (int64_t c = 0; c < probe->channels.count; c++) {
        const products *p = &probe->by_channel[c];
        whole.signal += p->expected;
        whole.noise += fmax(p->expected - (p->actual > 0 ? p->mixed * p->mixed / p->actual : 0), 0);
    }
    const tw_tensor *named = probe->twin ? probe->twin : probe->source;
    return (tw_layer_error){.name = named->producer ? named->producer->name : named->name,
                            .op_type = named->producer ? named->producer->op_type : "input",
                            .tensor = named->name,
                            .bits = probe->bits,
                            .snr_db = probe->twin ? tw_snr_decibels(whole) : NAN,
                            .rounding_db = probe->bits < 32 ? tw_snr_decibels(probe->own) : NAN,
                            .saturated = probe->beyond / sample_count};
}

static int worst_first(const void *first, const void *second)
{
    const tw_layer_error *a = first, *b = second;
    double x = isnan(a->snr_db) ? a->rounding_db : a->snr_db;
    double y = isnan(b->snr_db) ? b->rounding_db : b->snr_db;
    if (isnan(x) || isnan(y) || x == y)
        return isnan(x) != isnan(y) ? (isnan(x) ? -1 : 1) : strcmp(a->tensor, b->tensor);
    return x < y ? -1 : 1;
}

static double harm_of(const tw_layer_survey *s, const tw_probe *probe)
{
    for (const tw_blame *blame = s->blames; blame < s->blames + s->blame_count; blame++)
        if (strcmp(blame->tensor, probe->source->name) == 0)
            return blame->snr_db;
    return NAN;
}

tw_status tw_layer_survey_finish(tw_layer_survey *s, const tw_observer *observer, tw_arena *arena,
                                 tw_error *err)
{
    enum { MOST_BLAMED = 5 };
    if (s->real && s->sample_count)
        TW_TRY(tw_blame_roundings(s->quantized, s->samples, s->sample_count, MOST_BLAMED, observer,
                                  arena, &s->blames, &s->blame_count, err));
    s->errors = TW_NEW(arena, tw_layer_error, s->count + 1);
    /* By tensor id: the ratio at the worst of the nearest probes before it. */
    double *arriving = TW_NEW(arena, double, s->quantized->tensor_count + 1);
    for (int id = 0; id < s->quantized->tensor_count; id++)
        arriving[id] = INFINITY;
    for (const tw_node *node = s->quantized->first; node; node = node->next) {
        double worst = INFINITY;
        for (int i = 0; i < node->in_count; i++)
            worst = node->in[i] ? fmin(worst, arriving[node->in[i]->id]) : worst;
        for (int i = 0; i < node->out_count; i++) {
            if (!node->out[i])
                continue;
            const tw_probe *probe = s->by_result[node->out[i]->id];
            arriving[node->out[i]->id] = worst;
            if (!probe)
                continue;
            tw_layer_error *error = &s->errors[probe - s->probes];
            *error = summarize(probe, s->sample_count);
            error->harm_db = harm_of(s, probe);
            error->drop_db = worst - error->snr_db;
            arriving[node->out[i]->id] = isnan(error->snr_db) ? worst : error->snr_db;
        }
    }
    qsort(s->errors, (size_t)s->count, sizeof *s->errors, worst_first);
    return TW_OK;
}

/* What can be done about one source of error, the cheapest first. */
#include "quant/edit.h"
#include "quant/grid.h"
#include "quant/repair_state.h"
#include "quant/rounding.h"

#include <math.h>

/* 16 bits can spare one for values that calibration did not see. */
static const double wide_headroom = 2;

/* Equalising must cut the mean squared step to this share. It magnifies by this much at most. */
static const double equalized_share = 0.5, most_magnification = 256;

/* Rough prices, in operations of one PE. They only rank the repairs. */
static const double element_cost = 12, mac_cost = 1.0 / 8, layer_cost = 5e5;

static void note(tw_repairer *r, const tw_tensor *tensor, const char *action)
{
    *TW_PUSH(&r->graph->arena, r->repair->steps, r->repair->step_count) =
        (tw_repair_step){tensor->producer ? tensor->producer->name : tensor->name, action};
}

static void use_weights(tw_repairer *r, tw_repair_layer *layer, tw_tensor *integers,
                        const float *scales)
{
    const tw_tensor *like = layer->weights.exact;
    tw_shape shape = {1, {tw_weight_scale_count(&layer->shape)}};
    layer->weights.rounded = tw_new_tensor(r->graph, like, "dequantized", TW_FLOAT);
    tw_node *node =
        tw_emit(r->graph, layer->weights.node, "DequantizeLinear", layer->weights.rounded, integers,
                tw_new_constant(r->graph, like, "scale", TW_FLOAT, &shape, scales),
                tw_new_constant(r->graph, like, "zero_point", integers->dtype, &shape, NULL));
    tw_node_set_int(r->graph, node, "axis", layer->shape.output_axis);
    /* An integer bias has the scale of the old weights. */
    layer->bias.rounded = layer->bias.exact;
}

static void widen_weights(tw_repairer *r, tw_repair_layer *layer)
{
    const tw_weights *w = &layer->shape;
    const tw_tensor *exact = layer->weights.exact;
    layer->bits *= 2;
    tw_dtype dtype = layer->bits == 8 ? TW_INT8 : TW_INT16;
    tw_tensor *integers = tw_new_constant(r->graph, exact, "quantized", dtype, &exact->shape, NULL);
    float *scales = tw_choose_weight_scales(w, 8, r->scratch);
    for (int64_t i = 0; dtype == TW_INT16 && i < tw_weight_scale_count(w); i++)
        scales[i] /= 256;
    for (int64_t cell = 0; cell < w->rows * w->cells; cell++) {
        float scale = scales[w->output_axis ? cell % w->cells : cell / w->cells];
        for (int64_t i = cell * w->taps; i < (cell + 1) * w->taps; i++)
            tw_set_element(dtype, integers->data, i, rintf(w->data[i] / scale));
    }
    use_weights(r, layer, integers, scales);
    note(r, layer->weights.node->out[0], dtype == TW_INT8 ? "8-bit weights" : "16-bit weights");
}

static bool is_contracted(const tw_switch *reader)
{
    return tw_has_role(reader->node, TW_ROLE_CONTRACTION) && reader->index < 2;
}

/* `seen` is the range of the tensor that it rounds. */
static tw_status set_levels(tw_repairer *r, tw_qdq_pair *rounding, tw_range seen, int bits,
                            tw_error *err)
{
    tw_grid grid = tw_grid_covering(seen, r->symmetric);
    TW_TRY(tw_ranges_set(r->ranges, rounding->dequantize->out[0]->name, tw_grid_range(&grid), err));
    tw_dtype dtype = bits == 8 ? grid.dtype : r->symmetric ? TW_INT16 : TW_UINT16;
    int finer = 1 << (bits - 8);
    const tw_tensor *like = rounding->quantize->in[0];
    tw_tensor *scale = tw_new_constant(r->graph, like, "scale", TW_FLOAT, &(tw_shape){0},
                                       &(float){grid.scale / (float)finer});
    tw_tensor *zero = tw_new_constant(r->graph, like, "zero_point", dtype, &(tw_shape){0}, NULL);
    tw_set_element_int(dtype, zero->data, 0, (int64_t)grid.zero_point * finer);
    rounding->quantize->in[1] = rounding->dequantize->in[1] = scale;
    rounding->quantize->in[2] = rounding->dequantize->in[2] = zero;
    rounding->quantize->out[0]->dtype = dtype;
    return TW_OK;
}

/* The rounding of a reader's output, if that only passes on the reader's own bytes. */
static tw_qdq_pair *follower(const tw_repairer *r, const tw_node *reader, int output)
{
    const tw_tensor *out = reader->out[output];
    tw_qdq_pair *next = out && out->id < r->float_tensor_count ? r->rounding_of[out->id] : NULL;
    return next && next->follows && !next->is_wide ? next : NULL;
}

/* Contractions get 16 bits, and all other readers the 32 that the tensor was computed in. */
static tw_status widen_activation(tw_repairer *r, tw_qdq_pair *rounding, bool *has_16_bits,
                                  tw_error *err)
{
    bool needs_levels = false;
    rounding->is_wide = true;
    for (tw_switch *s = rounding->readers; s < rounding->readers + rounding->reader_count; s++) {
        needs_levels |= is_contracted(s);
        s->rounded = is_contracted(s) ? s->rounded : s->exact;
        for (int i = 0; i < s->node->out_count; i++)
            if (follower(r, s->node, i))
                TW_TRY(widen_activation(r, follower(r, s->node, i), has_16_bits, err));
    }
    if (!needs_levels)
        return TW_OK;
    *has_16_bits = true;
    tw_range seen = {0, 0};
    tw_ranges_find(r->ranges, rounding->quantize->in[0]->name, &seen);
    return set_levels(r, rounding, (tw_range){seen.min * wide_headroom, seen.max * wide_headroom},
                      16, err);
}

static tw_repair_layer *depthwise_layer(const tw_repairer *r, const tw_switch *reader)
{
    for (tw_repair_layer *layer = r->layers; layer < r->layers + r->layer_count; layer++)
        if (layer->weights.node == reader->node)
            return tw_node_is(reader->node, "Conv") && layer->shape.cells == 1 ? layer : NULL;
    return NULL;
}

/* Each output of a depthwise convolution reads one channel, so its scale can undo any factor. */
typedef struct equalization {
    tw_channels channels;
    float *factors; /* to divide by */
    tw_range range; /* after that */
} equalization;

static bool plan_equalization(const tw_repairer *r, const tw_qdq_pair *rounding, equalization *e)
{
    if (rounding->is_equalized || rounding->reader_count == 0)
        return false;
    for (int i = 0; i < rounding->reader_count; i++)
        if (!depthwise_layer(r, &rounding->readers[i]))
            return false;
    *e = (equalization){.channels = depthwise_layer(r, rounding->readers)->shape.in};
    const tw_statistics *stats = &r->survey[rounding->quantize->in[0]->id];
    const tw_moments *moments = tw_survey_moments(stats, e->channels);
    double largest = fmax(-stats->min, stats->max), squares = 0;
    if (!moments || !(largest > 0))
        return false;
    e->factors = TW_NEW(r->scratch, float, e->channels.count);
    for (int64_t c = 0; c < e->channels.count; c++) {
        double reach = fmaxf(fmaxf(-moments[c].min, moments[c].max), 0);
        double factor = e->factors[c] = (float)(reach / largest + 1 / most_magnification);
        e->range = (tw_range){fmin(e->range.min, moments[c].min / factor),
                              fmax(e->range.max, moments[c].max / factor)};
        squares += factor * factor / (double)e->channels.count;
    }
    double growth = tw_grid_covering(e->range, r->symmetric).scale /
                    *(const float *)rounding->quantize->in[1]->data;
    return squares * growth * growth < equalized_share;
}

static void scale_depthwise(tw_repairer *r, tw_repair_layer *layer, const float *factors)
{
    tw_weights *w = &layer->shape;
    const tw_node *dequantize = layer->weights.rounded->producer;
    const tw_tensor *old = layer->weights.exact;
    layer->weights.exact =
        tw_new_constant(r->graph, old, "equalized", TW_FLOAT, &old->shape, old->data);
    w->data = layer->weights.exact->data;
    float *scales =
        tw_arena_copy(r->scratch, dequantize->in[1]->data, tw_tensor_bytes(dequantize->in[1]));
    for (int64_t i = 0; i < w->rows; i++) {
        tw_weight_row row = tw_weights_row(w, i);
        scales[i] *= factors[row.in];
        for (int64_t tap = 0; tap < w->taps; tap++)
            row.data[tap] *= factors[row.in];
    }
    use_weights(r, layer, dequantize->in[0], scales);
}

static tw_status equalize(tw_repairer *r, tw_qdq_pair *rounding, const equalization *e,
                          tw_error *err)
{
    tw_tensor *tensor = rounding->quantize->in[0];
    tw_shape shape = {tensor->shape.rank, {0}};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = axis == 1 ? e->channels.count : 1;
    tw_tensor *inverses = tw_new_constant(r->graph, tensor, "factors", TW_FLOAT, &shape, NULL);
    for (int64_t c = 0; c < e->channels.count; c++)
        ((float *)inverses->data)[c] = 1 / e->factors[c];
    tw_tensor *scaled = tw_new_tensor(r->graph, tensor, "equalized", TW_FLOAT);
    tw_emit(r->graph, rounding->quantize, "Mul", scaled, tensor, inverses, NULL);
    rounding->quantize->in[0] = scaled;
    rounding->is_equalized = true;
    for (tw_switch *s = rounding->readers; s < rounding->readers + rounding->reader_count; s++) {
        s->exact = scaled;
        scale_depthwise(r, depthwise_layer(r, s), e->factors);
    }
    TW_TRY(tw_ranges_set(r->ranges, scaled->name, e->range, err));
    return set_levels(r, rounding, e->range, 8, err);
}

static const tw_tensor *before_equalizing(const tw_qdq_pair *rounding)
{
    const tw_tensor *tensor = rounding->quantize->in[0];
    return rounding->is_equalized ? tensor->producer->in[0] : tensor;
}

tw_status tw_repair_source(tw_repairer *r, const tw_error_source *source, bool *is_final,
                           tw_error *err)
{
    if (source->layer) {
        widen_weights(r, source->layer);
        *is_final = source->layer->bits == 16;
        return TW_OK;
    }
    const tw_tensor *tensor = before_equalizing(source->rounding);
    equalization e;
    *is_final = !plan_equalization(r, source->rounding, &e);
    if (!*is_final) {
        note(r, tensor, "equalised channels");
        return equalize(r, source->rounding, &e, err);
    }
    bool has_16_bits = false;
    TW_TRY(widen_activation(r, source->rounding, &has_16_bits, err));
    note(r, tensor, has_16_bits ? "16-bit result" : "32-bit result");
    return TW_OK;
}

static double touching_cost(const tw_tensor *tensor)
{
    return element_cost * (double)tw_shape_count(&tensor->shape);
}

static double pass_cost(const tw_node *contraction)
{
    return layer_cost + touching_cost(contraction->out[0]) +
           mac_cost * (double)contraction->op->macs(contraction);
}

/* Followers that lie further on than this are not priced: paths through them may multiply. */
enum { PRICED_MOVES = 4 };

static double widening_cost(const tw_repairer *r, const tw_qdq_pair *rounding, int moves)
{
    double cost = layer_cost + touching_cost(rounding->quantize->in[0]);
    for (int k = 0; k < rounding->reader_count; k++) {
        const tw_switch *s = &rounding->readers[k];
        cost += is_contracted(s) ? pass_cost(s->node) : 0;
        for (int i = 0; moves < PRICED_MOVES && i < s->node->out_count; i++)
            if (follower(r, s->node, i))
                cost += widening_cost(r, follower(r, s->node, i), moves + 1);
    }
    return cost;
}

double tw_repair_cost(const tw_repairer *r, const tw_error_source *source)
{
    if (source->layer)
        return source->layer->bits < 8 ? layer_cost : pass_cost(source->layer->weights.node);
    if (plan_equalization(r, source->rounding, &(equalization){0}))
        return touching_cost(source->rounding->quantize->in[0]) / 4;
    return widening_cost(r, source->rounding, 0);
}

/*
 * Lowers the graph once more, for the sake of what the lowering knows of each tensor, and follows
 * the evaluation of the result. A node is judged as soon as its results have been read back, so few
 * tensors are in memory at a time. One that the fixed-point graph never computes, as in the middle
 * of a table, takes its float value: the layer is then judged where it ends.
 */
#include "lower/check.h"

#include "fixed/arithmetic.h"
#include "fixed/custom.h"
#include "graph/broadcast.h"
#include "graph/custom.h"
#include "lower/leeway.h"

#include <stdlib.h>
#include <string.h>

/* A fall in the signal-to-noise ratio counts from here down. */
enum { AMPLE_SNR_DB = 40 };

/* A tensor or an output port, on its way back to real numbers. */
typedef struct readback {
    tw_reading reading;
    tw_real real;
    bool is_computed;
    const tw_node *last_reader; /* NULL if it is wanted to the end */

    int awaited_terms;
    double *sum; /* of the terms so far */
    void *owned; /* the reading's data, when that is ours to free */

    /* When errors are traced: what the quantized model itself gives, and how near the reading is.
     */
    void *ideal;
    double snr_db;
} readback;

/* One of the terms that a primitive's value is. */
typedef struct term_use {
    readback *of;
    const tw_term *term;
    struct term_use *next;
} term_use;

typedef struct checking {
    const void *const *const *samples;
    int sample_count;
    bool traces_errors;
    const tw_observer *observer;
    tw_layer_check *result;

    tw_lowering *l;
    readback *readbacks; /* by tensor id, and then the output ports */
    int readback_count;
    term_use **uses; /* by the id of a primitive */
    int32_t **inputs, **outputs;
    int sample;
    /* The first that have not been judged. */
    int next_input;
    const tw_node *next;
} checking;

static const tw_tensor *before_quantizing(const tw_tensor *tensor)
{
    for (;;) {
        const tw_node *node = tensor->producer;
        if (!node || !node->op || node->op->role != TW_ROLE_QUANTIZATION)
            return tensor;
        tensor = node->in[0];
    }
}

const char *tw_layer_name(const tw_tensor *tensor)
{
    tensor = before_quantizing(tensor);
    return tensor->producer ? tensor->producer->name : tensor->name;
}

/* Planning. */

static bool survives(const tw_fx_graph *fixed, const tw_fx *value)
{
    return value->id < fixed->value_count && fixed->values[value->id] == value;
}

/* A reshape that was merged into the next one has the words of its operand. */
static const tw_fx *holder_of(const tw_term *term)
{
    return term->value->op == TW_FX_RESHAPE ? term->value->in[0] : term->value;
}

static void plan_terms(checking *c, readback *r)
{
    const tw_fx_graph *fixed = c->l->builder.graph;
    r->is_computed = true;
    for (const tw_term *term = r->real.terms; term < r->real.terms + r->real.term_count; term++)
        r->is_computed &= term->value->op == TW_FX_CONSTANT || survives(fixed, holder_of(term));
    for (int i = 0; r->is_computed && i < r->real.term_count; i++) {
        const tw_term *term = &r->real.terms[i];
        if (term->value->op == TW_FX_CONSTANT)
            continue;
        term_use use = {r, term, c->uses[holder_of(term)->id]};
        c->uses[holder_of(term)->id] = tw_arena_copy(&c->l->scratch, &use, sizeof use);
    }
}

static bool is_lowered(const checking *c, const tw_node *node)
{
    return !tw_lower_is_constant(c->l, node->out[0]);
}

static void plan_operand(checking *c, const tw_tensor *tensor, const tw_node *reader)
{
    readback *r = &c->readbacks[tensor->id];
    if (tw_lower_is_constant(c->l, tensor))
        r->reading.data = tw_lower_data(c->l, tensor);
    else
        r->last_reader = reader;
}

static int32_t **port_arrays(tw_lowering *l, const tw_fx_port *ports, int count)
{
    int32_t **arrays = tw_lower_alloc(l, count + 1, sizeof *arrays);
    for (int i = 0; i < count; i++)
        arrays[i] = tw_lower_alloc(l, tw_shape_count(&ports[i].value->shape), sizeof **arrays);
    return arrays;
}

static void plan(checking *c)
{
    tw_lowering *l = c->l;
    const tw_graph *graph = l->graph;
    const tw_fx_graph *fixed = l->builder.graph;
    c->uses = tw_lower_alloc(l, fixed->value_count, sizeof *c->uses);
    c->inputs = port_arrays(l, fixed->inputs, fixed->input_count);
    c->outputs = port_arrays(l, fixed->outputs, fixed->output_count);
    for (int id = 0; id < graph->tensor_count; id++) {
        c->readbacks[id] =
            (readback){.reading.tensor = graph->tensors[id], .real = l->slots[id].real};
        if (l->slots[id].is_defined)
            plan_terms(c, &c->readbacks[id]);
    }
    for (const tw_node *node = graph->first; node; node = node->next)
        for (int i = 0; is_lowered(c, node) && i < node->in_count; i++)
            if (node->in[i])
                plan_operand(c, node->in[i], node);
    for (int i = 0; i < graph->output_count; i++) {
        const tw_fx_port *port = &fixed->outputs[i];
        readback *r = &c->readbacks[graph->tensor_count + i];
        r->reading.tensor = graph->outputs[i];
        r->real = tw_real_from(l, (tw_fixed){port->value, .scale = ldexp(1, -port->frac_bits)});
        plan_terms(c, r);
        plan_operand(c, graph->outputs[i], NULL);
    }
}

/* Reading back. */

/* Adds `numbers` times `words`, or `numbers` alone, to the sum. */
static tw_status accumulate(readback *r, const tw_numbers *numbers, const tw_fx *value,
                            const int32_t *words, tw_error *err)
{
    const tw_shape *shape = &r->reading.tensor->shape;
    if (!r->sum && !(r->sum = calloc(tw_shape_count(shape), sizeof *r->sum)))
        return tw_out_of_memory(err);
    const tw_shape *operands[] = {&numbers->shape, value ? &value->shape : &numbers->shape};
    tw_runs runs = tw_runs_plan(shape, operands, 2);
    for (int64_t run = 0; run < runs.count; run++) {
        const double *factors = numbers->data + tw_runs_start(&runs, 0, run);
        double *sum = r->sum + run * runs.length;
        for (int64_t i = 0, at = tw_runs_start(&runs, 1, run); i < runs.length; i++) {
            int32_t word = !value ? 1 : words ? words[at] : tw_fx_element(value, at);
            sum[i] += factors[i * runs.step[0]] * word;
            at += runs.step[1];
        }
    }
    return TW_OK;
}

static void release(readback *r)
{
    free(r->sum);
    free(r->owned);
    free(r->ideal);
    r->sum = r->owned = r->ideal = NULL;
}

static void *copy_of(const tw_tensor *tensor, const void *data)
{
    void *copy = malloc(tw_tensor_bytes(tensor) + 1);
    return copy ? memcpy(copy, data, tw_tensor_bytes(tensor)) : NULL;
}

/* Once every term that is not a constant is in the sum. */
static tw_status complete(readback *r, tw_error *err)
{
    for (const tw_term *term = r->real.terms; term < r->real.terms + r->real.term_count; term++)
        if (term->value->op == TW_FX_CONSTANT)
            TW_TRY(accumulate(r, term->scale, term->value, NULL, err));
    TW_TRY(accumulate(r, r->real.offset, NULL, NULL, err));
    const tw_tensor *tensor = r->reading.tensor;
    if (!(r->reading.data = r->owned = malloc(tw_tensor_bytes(tensor))))
        return tw_out_of_memory(err);
    tw_range clamp = r->real.clamp;
    for (int64_t i = 0, count = tw_shape_count(&tensor->shape); i < count; i++) {
        double x = r->sum[i] < clamp.min   ? clamp.min
                   : r->sum[i] > clamp.max ? clamp.max
                                           : r->sum[i];
        if (tensor->dtype == TW_FLOAT)
            ((float *)r->owned)[i] = (float)x;
        else if (tensor->dtype == TW_UINT8 || tensor->dtype == TW_INT8)
            ((uint8_t *)r->owned)[i] = (uint8_t)lrint(x);
        else
            tw_set_element(tensor->dtype, r->owned, i,
                           tw_dtype_is_real(tensor->dtype) ? x : rint(x));
    }
    free(r->sum);
    r->sum = NULL;
    return TW_OK;
}

static tw_status read_value(checking *c, const tw_fx *value, const int32_t *words, tw_error *err)
{
    for (const term_use *use = c->uses[value->id]; use; use = use->next) {
        TW_TRY(accumulate(use->of, use->term->scale, use->term->value, words, err));
        use->of->awaited_terms--;
    }
    return TW_OK;
}

/* Counting. */

static void count_overflows(checking *c, const tw_fx *value, const int32_t *const *operands,
                            const int32_t *result)
{
    /* The proven bounds are not consulted: they are under test too. */
    bool can_wrap = value->op == TW_FX_ADD || value->op == TW_FX_SUB || value->op == TW_FX_MUL ||
                    value->op == TW_FX_SLL;
    if (can_wrap ? value->may_wrap : !tw_fx_saturates(value->op))
        return;
    const tw_shape *shapes[] = {&value->in[0]->shape, &value->in[1]->shape};
    tw_runs runs = tw_runs_plan(&value->shape, shapes, 2);
    int64_t *count = tw_fx_saturates(value->op) ? &c->result->saturations : &c->result->wraps;
    for (int64_t run = 0; run < runs.count; run++) {
        const int32_t *a = operands[0] + tw_runs_start(&runs, 0, run);
        const int32_t *b = operands[1] + tw_runs_start(&runs, 1, run);
        for (int64_t i = 0; i < runs.length; i++)
            *count += tw_fx_exact(value->op, a[i * runs.step[0]], b[i * runs.step[1]]) != *result++;
    }
}

/* Levels that start at 0 do the work of a Relu, which is not counted. */
static void count_clipped(checking *c, const tw_node *node, const void *const *in)
{
    if (!tw_node_is(node, "QuantizeLinear") || node->in[0]->dtype != TW_FLOAT ||
        tw_shape_count(&node->in[1]->shape) != 1)
        return;
    tw_range codes = tw_lower_dtype_range(node->out[0]->dtype);
    double step = tw_element(node->in[1]->dtype, in[1], 0);
    double zero = tw_node_input(node, 2) ? tw_element(node->in[2]->dtype, in[2], 0) : 0;
    double low = zero == codes.min ? -INFINITY : (codes.min - zero - 1) * step;
    double high = (codes.max - zero + 1) * step;
    const float *x = in[0];
    for (int64_t i = 0, count = tw_shape_count(&node->in[0]->shape); i < count; i++)
        c->result->saturations += x[i] < low || x[i] > high;
}

/* Judging. */

static void describe_failure(const checking *c, const tw_tensor *tensor, const char *port,
                             const tw_finding *finding)
{
    tw_error *failure = &c->result->failure;
    tw_range seen;
    bool is_unforeseen = tw_ranges_find(c->l->ranges, tensor->name, &seen) &&
                         fabs(finding->expected) > 2 * tw_magnitude(seen);
    tw_error_set(failure, TW_ERROR_CHECK,
                 "in fixed point, %lld of the %lld values of '%s' are off by more than their "
                 "rounding: the worst, at %lld, is %.7g and should be %.7g%s",
                 (long long)finding->off_count, (long long)tw_shape_count(&tensor->shape),
                 tensor->name, (long long)finding->worst, finding->actual, finding->expected,
                 is_unforeseen ? ", which is far beyond what calibration saw" : "");
    const tw_tensor *layer = before_quantizing(tensor);
    if (port || !layer->producer)
        tw_error_wrap(failure, "%s '%s'", port ? port : "input", port ? tensor->name : layer->name);
    else
        tw_node_blame(layer->producer, failure);
    if (c->sample_count > 1)
        tw_error_wrap(failure, "sample %d", c->sample);
}

/* `port` is "input" or "output", or NULL for the result of a node. */
static void record(const checking *c, const tw_tensor *tensor, const char *port,
                   const tw_finding *finding)
{
    tw_layer_check *result = c->result;
    if (finding->off_count > 0 && !result->first_off) {
        result->first_off = tensor;
        describe_failure(c, tensor, port, finding);
    }
}

static tw_status judge_port(checking *c, readback *r, const char *port, const void *expected,
                            tw_error *err)
{
    TW_TRY(complete(r, err));
    r->reading.magnitude = tw_reading_magnitude(c->l, r->reading.tensor, expected);
    tw_finding finding;
    TW_TRY(tw_judge_port(c->l, &r->reading, expected, &finding, err));
    record(c, r->reading.tensor, port, &finding);
    return TW_OK;
}

/* No operand is read back as NaN or infinity, so such a test of it has nothing to be judged by. */
static bool seeks_what_is_not_finite(const tw_node *node)
{
    bool compares = tw_has_trait(node, TW_OP_GIVES_BOOL);
    for (int i = 0; compares && i < node->in_count; i++)
        if (node->in[i]->data &&
            tw_is_infinite(tw_element(node->in[i]->dtype, node->in[i]->data, 0)))
            return true;
    return tw_is_op(node, "IsNaN IsInf");
}

static tw_status judge_result(checking *c, const tw_node *node, const tw_reading *operands,
                              int index, const void *expected, tw_error *err)
{
    const tw_tensor *tensor = node->out[index];
    readback *r = &c->readbacks[tensor->id];
    r->reading.magnitude = tw_reading_magnitude(c->l, tensor, expected);
    if (!r->is_computed) {
        r->reading.data = r->owned = copy_of(tensor, expected);
        return r->owned ? TW_OK : tw_out_of_memory(err);
    }
    TW_TRY(complete(r, err));
    /* A custom op is many layers deep, and has a judge of its own. */
    if (tw_is_call(node) || seeks_what_is_not_finite(node))
        return TW_OK;
    tw_finding finding;
    TW_TRY(tw_judge_result(c->l, operands, index, &r->reading, expected, &finding, err));
    record(c, tensor, NULL, &finding);
    c->result->layers += c->sample == 0 && index == 0 && node->op->role != TW_ROLE_QUANTIZATION;
    return TW_OK;
}

/* What a contraction has to round to bytes for itself, it also clips. */
static const void *as_read(const checking *c, const tw_node *node, const tw_reading *operand,
                           tw_arena *arena)
{
    const tw_range clip = c->l->slots[operand->tensor->id].operand_range;
    if (node->op->role != TW_ROLE_CONTRACTION || tw_magnitude(clip) == 0 ||
        operand->tensor->dtype != TW_FLOAT)
        return operand->data;
    float *x = tw_arena_copy(arena, operand->data, tw_tensor_bytes(operand->tensor));
    for (int64_t i = 0, count = tw_shape_count(&operand->tensor->shape); x && i < count; i++) {
        c->result->saturations += x[i] < clip.min || x[i] > clip.max;
        x[i] = (float)fmin(fmax(x[i], clip.min), clip.max);
    }
    return x;
}

static tw_status trace_result(checking *c, readback *r, const void *ideal, double arriving_db,
                              tw_error *err)
{
    const tw_tensor *tensor = r->reading.tensor;
    if (!(r->ideal = copy_of(tensor, ideal)))
        return tw_out_of_memory(err);
    tw_finding finding;
    TW_TRY(tw_judge_port(c->l, &r->reading, ideal, &finding, err));
    /* Levels are counted from a zero point, so their own ratio means nothing. */
    bool is_levels = tw_node_is(tensor->producer, "QuantizeLinear");
    r->snr_db = is_levels ? arriving_db : fmin(tw_snr_decibels(finding.snr), AMPLE_SNR_DB);
    if (arriving_db - r->snr_db > c->result->drop_db) {
        c->result->drop_db = arriving_db - r->snr_db;
        c->result->steepest = tensor;
    }
    return TW_OK;
}

static tw_status trace_node(checking *c, const tw_node *node, const void **in, tw_arena *arena,
                            tw_error *err)
{
    double arriving_db = AMPLE_SNR_DB;
    for (int i = 0; i < node->in_count; i++) {
        const readback *operand = node->in[i] ? &c->readbacks[node->in[i]->id] : NULL;
        if (operand && operand->ideal) {
            in[i] = operand->ideal;
            arriving_db = fmin(arriving_db, operand->snr_db);
        }
    }
    void **ideal;
    TW_TRY(tw_evaluate_node(node, in, arena, &ideal, err));
    for (int i = 0; i < node->out_count; i++)
        if (node->out[i])
            TW_TRY(trace_result(c, &c->readbacks[node->out[i]->id], ideal[i], arriving_db, err));
    return TW_OK;
}

static tw_status judge_node(checking *c, const tw_node *node, tw_arena *arena, tw_error *err)
{
    tw_reading *operands = TW_NEW(arena, tw_reading, node->in_count);
    const void **in = TW_NEW(arena, const void *, node->in_count);
    if (!operands || !in)
        return tw_out_of_memory(err);
    for (int i = 0; i < node->in_count; i++) {
        if (!node->in[i] || tw_shape_count(&node->in[i]->shape) == 0)
            continue;
        operands[i] = c->readbacks[node->in[i]->id].reading;
        if (!(in[i] = operands[i].data = as_read(c, node, &operands[i], arena)))
            return tw_out_of_memory(err);
    }
    count_clipped(c, node, in);
    void **expected;
    TW_TRY(tw_evaluate_node(node, in, arena, &expected, err));
    for (int i = 0; i < node->out_count; i++)
        if (node->out[i])
            TW_TRY(judge_result(c, node, operands, i, expected[i], err));
    if (c->traces_errors)
        TW_TRY(trace_node(c, node, in, arena, err));
    for (int i = 0; i < node->in_count; i++)
        if (node->in[i] && c->readbacks[node->in[i]->id].last_reader == node)
            release(&c->readbacks[node->in[i]->id]);
    return TW_OK;
}

static bool is_ready(const checking *c, const tw_tensor *tensor)
{
    return !tensor || c->readbacks[tensor->id].awaited_terms == 0;
}

/* Judges the inputs and nodes in order, as far as their results have been computed. */
static tw_status advance(checking *c, tw_error *err)
{
    const tw_graph *graph = c->l->graph;
    for (; c->next_input < graph->input_count; c->next_input++) {
        const tw_tensor *input = graph->inputs[c->next_input];
        readback *r = &c->readbacks[input->id];
        if (!is_ready(c, input))
            return TW_OK;
        const void *given = r->reading.data = c->samples[c->sample][c->next_input];
        if (r->is_computed)
            TW_TRY(judge_port(c, r, "input", given, err));
        if (c->traces_errors)
            TW_TRY(trace_result(c, r, given, AMPLE_SNR_DB, err));
    }
    for (; c->next; c->next = c->next->next) {
        if (!is_lowered(c, c->next))
            continue;
        for (int i = 0; i < c->next->out_count; i++)
            if (!is_ready(c, c->next->out[i]))
                return TW_OK;
        tw_arena arena = {0};
        tw_status status = judge_node(c, c->next, &arena, err);
        tw_arena_free(&arena);
        if (status != TW_OK)
            return tw_node_blame(c->next, err);
    }
    return TW_OK;
}

static tw_status visit(void *context, const tw_fx *value, const int32_t *const *operands,
                       int32_t *result, tw_error *err)
{
    checking *c = context;
    count_overflows(c, value, operands, result);
    TW_TRY(read_value(c, value, result, err));
    return advance(c, err);
}

static void start_sample(checking *c)
{
    for (readback *r = c->readbacks; r < c->readbacks + c->readback_count; r++) {
        release(r);
        for (int i = 0; r->is_computed && i < r->real.term_count; i++)
            r->awaited_terms += r->real.terms[i].value->op != TW_FX_CONSTANT;
    }
    c->next_input = 0;
    c->next = c->l->graph->first;
}

static tw_status check_sample(checking *c, tw_error *err)
{
    const tw_graph *graph = c->l->graph;
    const tw_fx_graph *fixed = c->l->builder.graph;
    start_sample(c);
    for (int i = 0; i < graph->input_count; i++) {
        const tw_tensor *input = graph->inputs[i];
        tw_encode_input(input->dtype, c->samples[c->sample][i], tw_shape_count(&input->shape),
                        fixed->inputs[i].frac_bits, c->inputs[i]);
        TW_TRY(read_value(c, fixed->inputs[i].value, c->inputs[i], err));
    }
    TW_TRY(advance(c, err));
    TW_TRY(tw_fx_eval_hooked(fixed, (const int32_t *const *)c->inputs, c->outputs,
                             &(tw_fx_hook){visit, c, .visits_all = true}, c->observer, err));
    for (int i = 0; i < graph->output_count; i++)
        TW_TRY(judge_port(c, &c->readbacks[graph->tensor_count + i], "output",
                          c->readbacks[graph->outputs[i]->id].reading.data, err));
    return TW_OK;
}

static tw_status check_all(tw_lowering *l, void *context, tw_error *err)
{
    checking *c = context;
    TW_TRY(tw_fx_finish(&l->builder, err));
    plan(c);
    for (; c->sample < c->sample_count; c->sample++)
        TW_TRY(check_sample(c, err));
    return TW_OK;
}

tw_status tw_lower_check(const tw_graph *graph, const tw_ranges *ranges,
                         const void *const *const *samples, int sample_count, bool traces_errors,
                         const tw_observer *observer, tw_layer_check *out, tw_error *err)
{
    *out = (tw_layer_check){0};
    tw_lowering l = {.graph = graph, .ranges = ranges};
    checking c = {samples,
                  sample_count,
                  traces_errors,
                  observer,
                  out,
                  &l,
                  .readback_count = graph->tensor_count + graph->output_count};
    if (!(c.readbacks = calloc(c.readback_count + 1, sizeof *c.readbacks)))
        return tw_out_of_memory(err);
    tw_status status = tw_lower_graph(&l, check_all, &c, err);
    for (int i = 0; i < c.readback_count; i++)
        release(&c.readbacks[i]);
    free(c.readbacks);
    tw_fx_graph_free(l.builder.graph);
    return status;
}

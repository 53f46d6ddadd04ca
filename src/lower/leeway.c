/*
 * A layer may round its result, and its operands too. Most elements pass on the first alone. For
 * the others the operands are nudged by their rounding, a few times over, to see how far that moves
 * each element: very far at a step or a pole, as for Floor, Greater, or Log near 0.
 *
 * The leeway follows from the quantized model and its ranges. It never follows from the format that
 * the lowering gave the result, since too coarse a format is one of the faults to be found.
 */
#include "lower/leeway.h"

#include <stdlib.h>

/* In bits of a tensor's magnitude. Curves and polynomials are as good as 8-bit results need. */
enum { OPERAND_BITS = 16, RESULT_BITS = 11, APPROXIMATION_BITS = 8 };

/* Operands that are compared or chosen between share a format, in these bits of the largest. */
enum { SHARED_FORMAT_BITS = 22 };

enum { OFFSET_BITS = 48 };

/* In levels: before a value is rounded to one, its multiplier and its shift have each rounded. */
static const double requantization_error = 0.4;

/* Smaller masks are numbers like any other. */
static const double least_mask = 9e8;

/* The first nudges move each operand up or down as a whole, and the others at random. */
enum { EVEN_NUDGES = 4, NUDGES = 16 };

/* Few nudges do not find the worst case, so the reach of those that were tried counts for more. */
static const double nudge_margin = 2;

typedef struct leeway {
    tw_range held; /* values beyond count as at its ends */
    double error;
} leeway;

static double clamped(double x, tw_range range)
{
    return x < range.min ? range.min : x > range.max ? range.max : x;
}

static inline double element(const tw_tensor *tensor, const void *data, int64_t index)
{
    switch (tensor->dtype) {
    case TW_FLOAT:
        return ((const float *)data)[index];
    case TW_UINT8:
        return ((const uint8_t *)data)[index];
    case TW_INT8:
        return ((const int8_t *)data)[index];
    default:
        return tw_element(tensor->dtype, data, index);
    }
}

/* A tensor saturates on purpose at its levels, and on a side where no reader can tell. */
static tw_range held_range(const tw_lowering *l, const tw_tensor *tensor)
{
    const tw_levels *levels = tw_lower_destination(l, tensor);
    if (levels)
        return tw_range_of_levels(levels);
    const tw_relevance *known = &l->slots[tensor->id].relevance;
    tw_range kept = tw_relevant_part(known, known->whole);
    bool cuts_low = known->mask.min < 0 || kept.min > known->whole.min;
    bool cuts_high = known->mask.max > 0 || kept.max < known->whole.max;
    return (tw_range){cuts_low ? known->matters.min : -INFINITY,
                      cuts_high ? known->matters.max : INFINITY};
}

double tw_reading_magnitude(const tw_lowering *l, const tw_tensor *tensor, const void *expected)
{
    double magnitude = tw_magnitude(l->slots[tensor->id].real.range);
    tw_range calibrated, held = held_range(l, tensor);
    if (tw_ranges_find(l->ranges, tensor->name, &calibrated) && tw_magnitude(calibrated) > 0)
        magnitude = fmin(magnitude, tw_magnitude(calibrated));
    int64_t count = tw_dtype_is_real(tensor->dtype) ? tw_shape_count(&tensor->shape) : 0;
    for (int64_t i = 0; i < count; i++) {
        double x = clamped(element(tensor, expected, i), held);
        if (fabs(x) > magnitude && !tw_is_infinite(x))
            magnitude = fabs(x);
    }
    return magnitude;
}

static bool is_approximated(const tw_node *node)
{
    tw_op_role role = node->op->role;
    return role == TW_ROLE_ACTIVATION || role == TW_ROLE_NORMALIZATION ||
           tw_is_op(node, "Div Pow ReduceL2 ReduceLogSum ReduceLogSumExp");
}

static bool shares_a_format(const tw_node *node)
{
    return node->op->role == TW_ROLE_SELECTION || tw_is_op(node, "Max Min Where");
}

/* Integers that stand for 0 cancel their offset only as well as doubles do. */
static double cancelled_offset(const tw_lowering *l, const tw_tensor *tensor)
{
    const tw_numbers *offset = l->slots[tensor->id].real.offset;
    return offset ? ldexp(offset->peak, -OFFSET_BITS) : 0;
}

static leeway leeway_of(const tw_lowering *l, const tw_reading *result, int bits)
{
    const tw_levels *levels = tw_lower_destination(l, result->tensor);
    leeway allowed = {held_range(l, result->tensor), 0};
    if (tw_dtype_is_real(result->tensor->dtype))
        allowed.error = fmax(ldexp(result->magnitude, -bits), cancelled_offset(l, result->tensor));
    if (levels)
        allowed.error += levels->scale * (0.5 + requantization_error);
    return allowed;
}

/* An element that the rounding of the result does not excuse. */
typedef struct suspect {
    int64_t index;
    double expected, actual;
    tw_range reach; /* of the expected value, under the nudges so far */
} suspect;

typedef struct comparison {
    leeway allowed;
    const tw_relevance *relevance;
    tw_snr snr;
    suspect *suspects; /* from malloc */
    int64_t count, room;
} comparison;

/* How much further it is from its expected value than it may be. */
static double excess(const leeway *allowed, const suspect *s)
{
    double spread = clamped(s->reach.max, allowed->held) - clamped(s->reach.min, allowed->held);
    double distance = fabs(clamped(s->actual, allowed->held) - clamped(s->expected, allowed->held));
    if (isnan(spread)) /* from one infinity to the same */
        spread = 0;
    return isinf(spread) ? 0 : distance - allowed->error - nudge_margin * spread;
}

static tw_status add_suspect(comparison *c, suspect s, tw_error *err)
{
    if (c->count == c->room) {
        suspect *more = realloc(c->suspects, (c->room = 2 * c->room + 1) * sizeof *more);
        if (!more)
            return tw_out_of_memory(err);
        c->suspects = more;
    }
    c->suspects[c->count++] = s;
    return TW_OK;
}

/* A mask may saturate, and has only to stay beyond the tensor's other values. */
static bool stands_for_mask(const tw_relevance *known, double expected, double actual)
{
    if (!(fabs(expected) >= least_mask))
        return false;
    bool is_masked = expected < 0 ? known->mask.min < 0 : known->mask.max > 0;
    if (!is_masked && !tw_is_infinite(expected))
        return false;
    double others = tw_magnitude(known->plain);
    return copysign(1, expected) * actual > (tw_is_infinite(others) ? 0 : others);
}

static tw_status find_suspects(comparison *c, const tw_reading *result, const void *expected,
                               tw_error *err)
{
    const tw_tensor *tensor = result->tensor;
    const leeway allowed = c->allowed;
    const tw_relevance *known = c->relevance;
    tw_snr snr = {0};
    for (int64_t i = 0, count = tw_shape_count(&tensor->shape); i < count; i++) {
        double want = element(tensor, expected, i), got = element(tensor, result->data, i);
        double held_want = clamped(want, allowed.held), held_got = clamped(got, allowed.held);
        if (isnan(want))
            continue;
        if (stands_for_mask(known, want, got))
            continue;
        tw_snr_add(&snr, held_want, held_got);
        if (fabs(held_got - held_want) > allowed.error)
            TW_TRY(add_suspect(c, (suspect){i, want, got, {want, want}}, err));
    }
    c->snr = snr;
    return TW_OK;
}

/* Frees the suspects. */
static tw_finding conclude(comparison *c)
{
    tw_finding finding = {.off_count = c->count, .snr = c->snr};
    double most = 0;
    for (int64_t i = 0; i < c->count; i++) {
        const suspect *s = &c->suspects[i];
        if (i == 0 || excess(&c->allowed, s) > most) {
            most = excess(&c->allowed, s);
            finding = (tw_finding){c->count, s->index, s->expected, s->actual, c->snr};
        }
    }
    free(c->suspects);
    return finding;
}

/* The step that an earlier layer left a 32-bit tensor with, and was judged for. */
static double wide_step(const tw_lowering *l, const tw_reading *reading)
{
    const tw_real *x = &l->slots[reading->tensor->id].real;
    double step = 0;
    for (const tw_term *term = x->terms; term < x->terms + x->term_count; term++)
        if (term->value->type == TW_FX_I32 && !tw_is_contraction(term->value))
            step = fmax(step, term->scale->peak);
    return fmin(step, ldexp(reading->magnitude, -APPROXIMATION_BITS));
}

tw_status tw_judge_port(const tw_lowering *l, const tw_reading *actual, const void *expected,
                        tw_finding *out, tw_error *err)
{
    comparison c = {leeway_of(l, actual, RESULT_BITS),
                    .relevance = &l->slots[actual->tensor->id].relevance};
    if (tw_dtype_is_real(actual->tensor->dtype))
        c.allowed.error += wide_step(l, actual);
    tw_status status = find_suspects(&c, actual, expected, err);
    *out = conclude(&c);
    return status;
}

tw_status tw_evaluate_node(const tw_node *node, const void *const *in, tw_arena *arena, void ***out,
                           tw_error *err)
{
    void **results = *out = TW_NEW(arena, void *, node->out_count);
    for (int i = 0; results && i < node->out_count; i++)
        if (node->out[i] && !(results[i] = tw_arena_alloc(arena, 1, tw_tensor_bytes(node->out[i]))))
            return tw_out_of_memory(err);
    return results ? node->op->eval(node, in, results, err) : tw_out_of_memory(err);
}

/* How far the node may move an operand in reading it. */
static double rounding_of(const tw_lowering *l, const tw_node *node, const tw_reading *operands,
                          int index)
{
    const tw_tensor *tensor = node->in[index];
    if (!tensor || tensor->dtype != TW_FLOAT)
        return 0;
    double rounding = l->slots[tensor->id].operand_step * (0.5 + requantization_error);
    if (tw_lower_is_constant(l, tensor))
        return rounding;
    if (tw_node_is(node, "QuantizeLinear")) {
        double step = 0;
        for (int64_t i = 0; i < tw_shape_count(&node->in[1]->shape); i++)
            step = fmax(step, element(node->in[1], operands[1].data, i));
        rounding += step * requantization_error;
    }
    const tw_reading *x = &operands[index];
    return rounding + fmax(ldexp(x->magnitude, -OPERAND_BITS), wide_step(l, x));
}

static bool nudges_up(int nudge, int operand, int64_t index)
{
    if (nudge < EVEN_NUDGES)
        return (nudge & 1) ^ (nudge >> 1 & operand & 1);
    static const uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    uint64_t bits = (((uint64_t)index << 16) + (uint64_t)(operand * NUDGES + nudge)) * golden_ratio;
    return (bits ^ bits >> 32) * golden_ratio >> 63;
}

/* Evaluates the node on nudged operands, and drops the suspects that this excuses. */
static tw_status try_nudge(const tw_lowering *l, const tw_node *node, const tw_reading *operands,
                           int index, int nudge, tw_arena *arena, comparison *c, tw_error *err)
{
    const void **in = TW_NEW(arena, const void *, node->in_count);
    if (!in)
        return tw_out_of_memory(err);
    for (int k = 0; k < node->in_count; k++) {
        const float *x = in[k] = operands[k].data;
        float rounding = (float)rounding_of(l, node, operands, k);
        int64_t count = rounding > 0 ? tw_shape_count(&node->in[k]->shape) : 0;
        if (count == 0)
            continue;
        float *nudged = TW_NEW(arena, float, count);
        if (!(in[k] = nudged))
            return tw_out_of_memory(err);
        for (int64_t i = 0; i < count; i++)
            nudged[i] = nudges_up(nudge, k, i) ? x[i] + rounding : x[i] - rounding;
    }
    void **results;
    TW_TRY(tw_evaluate_node(node, in, arena, &results, err));
    int64_t kept = 0;
    for (int64_t i = 0; i < c->count; i++) {
        suspect s = c->suspects[i];
        double y = element(node->out[index], results[index], s.index);
        s.reach = (tw_range){fmin(s.reach.min, y), fmax(s.reach.max, y)};
        if (!isnan(y) && excess(&c->allowed, &s) > 0)
            c->suspects[kept++] = s;
    }
    c->count = kept;
    return TW_OK;
}

/* The format must also have room for a mask that this sample lacks. */
static double shared_step(const tw_lowering *l, const tw_node *node, const tw_reading *operands)
{
    const tw_relevance *known = &l->slots[node->out[0]->id].relevance;
    double size = tw_magnitude(known->mask) > 0 ? tw_infinity_beside(known->plain) : 0;
    for (int i = 0; i < node->in_count; i++)
        if (node->in[i] && tw_dtype_is_real(node->in[i]->dtype))
            size += operands[i].magnitude;
    return ldexp(size, -SHARED_FORMAT_BITS);
}

tw_status tw_judge_result(const tw_lowering *l, const tw_reading *operands, int index,
                          const tw_reading *actual, const void *expected, tw_finding *out,
                          tw_error *err)
{
    const tw_tensor *tensor = actual->tensor;
    const tw_node *node = tensor->producer;
    leeway allowed = leeway_of(l, actual, is_approximated(node) ? APPROXIMATION_BITS : RESULT_BITS);
    if (tw_dtype_is_real(tensor->dtype) && shares_a_format(node))
        allowed.error += shared_step(l, node, operands);
    /* These are small for all negative operands, and their segments are fitted to the whole dip. */
    if (tw_is_op(node, "Gelu Mish Swish"))
        allowed.error += ldexp(fmin(operands[0].magnitude, 1), -APPROXIMATION_BITS - 1);
    comparison c = {allowed, .relevance = &l->slots[tensor->id].relevance};
    tw_status status = find_suspects(&c, actual, expected, err);
    for (int nudge = 0; status == TW_OK && c.count > 0 && nudge < NUDGES; nudge++) {
        tw_arena arena = {0};
        status = try_nudge(l, node, operands, index, nudge, &arena, &c, err);
        tw_arena_free(&arena);
    }
    *out = conclude(&c);
    return status;
}

/* From the outputs backwards, each node says which values of its operands could change its result.
 */
#include "quant/relevance.h"

/* A format is fitted to the part that matters once that gains this factor. */
static const double worthwhile_gain = 64;

/* This far out, an exponential's tail and the curves that are made of one are flat. */
static const double flat_tail = 32;

/* The same for a curve that nears its end as 1 / x does. */
static const double slow_tail = 4096;

/* An operand is delicate if its reader resolves this small a part of it. */
static const double delicate_share = 1.0 / 256;

/* Near a pole, the least value that calibration saw is rare. Those this much larger set a format.
 */
static const double usual_over_least = 16;

/* Logits keep 7 fraction bits beside a mask up to this, so it keeps its value, as in the model. */
static const double largest_exact_mask = 0x1p17;

/* In an output, a mask from here on would leave the other elements nothing, and saturates. */
static const double least_output_mask = 1e9;

/* Bounds the search for what reads a mask, which may meet a node on many paths. */
enum { MOST_MASK_READERS = 1 << 16 };

/* One operand of a node. */
typedef struct reading {
    const tw_node *node;
    int index;
    tw_relevance *x;
    const tw_relevance *other; /* the node's other operand, if it has just two */
    tw_range result;           /* the part of the result's range that matters */
} reading;

tw_range tw_relevant_part(const tw_relevance *relevance, tw_range range)
{
    tw_range part = tw_range_clamped(range, relevance->matters);
    double size = tw_magnitude(part);
    return size > 0 && tw_magnitude(range) > worthwhile_gain * size ? part : range;
}

static bool has_mask(const tw_relevance *t)
{
    return tw_magnitude(t->mask) > 0;
}

static tw_range widened(tw_range range, double by)
{
    return (tw_range){range.min - by, range.max + by};
}

/* The result's elements are the operand's, or lose against them. */
static tw_range selected(const reading *r)
{
    return tw_attr_find(r->node, "reduction", TW_ATTR_STRING) ? TW_EVERYTHING : r->result;
}

static tw_range negated(const reading *r)
{
    return tw_range_times(r->result, -1);
}

/* Only differences from a row's largest count, down to `lowest`. */
static tw_range logits(const reading *r, double lowest)
{
    tw_relevance *x = r->x;
    bool absorbs = x->mask.min < -largest_exact_mask;
    if (!absorbs && (x->mask.min == 0 || x->whole.min <= x->mask.min / 2))
        return TW_EVERYTHING;
    double far = tw_infinity_beside(x->plain);
    x->evens_masks |= absorbs && r->index == 0 && lowest >= -far;
    return (tw_range){fmin(lowest, 0) - far, INFINITY};
}

static tw_range softmax(const reading *r)
{
    /* An input may bring a mask that calibration never saw. What that saturates at must vanish. */
    const tw_tensor *x = r->node->in[0];
    if (x->user_count == 1 && !x->is_output)
        r->x->whole.min = fmin(r->x->whole.min, -2);
    return logits(r, 0);
}

static tw_range log_softmax(const reading *r)
{
    return logits(r, r->result.min);
}

static tw_range log_sum_exp(const reading *r)
{
    return widened(r->result, flat_tail);
}

static bool subtracts_own_maximum(const tw_node *node)
{
    const tw_node *maximum = node->in[1]->producer;
    return tw_node_is(node, "Sub") && tw_node_is(maximum, "ReduceMax") &&
           maximum->in[0] == node->in[0];
}

static tw_range addend(const reading *r)
{
    if (!r->other || !isfinite(tw_magnitude(r->result)))
        return TW_EVERYTHING;
    if (subtracts_own_maximum(r->node) && r->x->mask.min < -largest_exact_mask)
        return logits(r, r->result.min);
    bool subtracts = tw_node_is(r->node, "Sub");
    double sign = subtracts && r->index == 1 ? -1 : 1, other_sign = subtracts ? -sign : 1;
    tw_range undone = tw_range_times(r->other->whole, -other_sign);
    tw_range own = widened(tw_range_sum(r->result, undone), tw_magnitude(undone));
    /* Were this term to saturate against the other's mask, the two could cancel. */
    tw_range mask = tw_range_times(r->other->mask, other_sign),
             plain = tw_range_times(r->x->plain, sign);
    own = (tw_range){mask.max > 0 ? fmin(own.min, plain.min) : own.min,
                     mask.min < 0 ? fmax(own.max, plain.max) : own.max};
    return tw_range_times(own, sign);
}

static tw_range factor(const reading *r)
{
    tw_range other = r->other->whole;
    bool divides = tw_node_is(r->node, "Div");
    if (divides && r->index == 1)
        return TW_EVERYTHING;
    if (r->node->in[!r->index]->data && other.min == other.max && other.min != 0)
        return tw_range_times(r->result, divides ? other.min : 1 / other.min);
    bool selects = !divides && has_mask(r->x) && other.min == 0 && other.max == 1;
    return selects ? tw_range_hull(r->result, r->x->plain) : TW_EVERYTHING;
}

static tw_range exponent(const reading *r)
{
    double top = log(r->result.max);
    return isfinite(top) ? (tw_range){fmin(top, 0) - flat_tail, top}
                         : (tw_range){-4 * flat_tail, INFINITY};
}

/* Where a curve is flat. One that `alpha` stretches is flat that much further out. */
static double tail_of(const tw_node *node)
{
    double alpha = tw_attr_float(node, "alpha", 1);
    if (tw_node_is(node, "Softsign"))
        return slow_tail;
    return alpha > 0 ? flat_tail * fmax(alpha, 1 / alpha) : INFINITY;
}

static tw_range flat_at_both_ends(const reading *r)
{
    return (tw_range){-tail_of(r->node), tail_of(r->node)};
}

static tw_range flat_below(const reading *r)
{
    return (tw_range){-tail_of(r->node), fmax(r->x->whole.max, 0)};
}

/* A mask need only stay beyond all that it is compared with. */
static tw_range compared(const reading *r)
{
    if (!has_mask(r->x))
        return TW_EVERYTHING;
    tw_range rest = r->x->plain;
    bool seeks_infinity =
        tw_node_is(r->node, "IsInf") || (r->other && tw_is_infinite(tw_magnitude(r->other->whole)));
    if (seeks_infinity)
        return TW_EVERYTHING;
    if (r->other)
        rest = tw_range_hull(rest, r->other->whole);
    return widened(rest, tw_magnitude(rest));
}

static tw_range ranked(const reading *r)
{
    tw_range rest = compared(r);
    return tw_node_is(r->node, "ArgMax") ? (tw_range){rest.min, INFINITY}
                                         : (tw_range){-INFINITY, rest.max};
}

static tw_range quantized(const reading *r)
{
    const tw_tensor *scale = r->node->in[1], *codes = r->node->out[0];
    if (!scale->data || tw_shape_count(&scale->shape) != 1)
        return TW_EVERYTHING;
    double step = fabs(tw_element(scale->dtype, scale->data, 0));
    return widened((tw_range){0, 0}, ldexp(step, 8 * (int)tw_dtype_size(codes->dtype)));
}

typedef struct operand_role {
    const char *op_types;
    tw_range (*matters)(const reading *r);
    bool ends_masks; /* its result is finite where an operand is not */
} operand_role;

static const operand_role roles[] = {
    {"Min Max Relu Clip ReduceMin ReduceMax MaxPool GlobalMaxPool Where", selected, true},
    {"Neg", negated, false},
    {"Add Sub Sum", addend, false},
    {"Mul Div", factor, false},
    {"Softmax", softmax, true},
    {"LogSoftmax", log_softmax, true},
    {"ReduceLogSumExp", log_sum_exp, true},
    {"Exp", exponent, true},
    {"Sigmoid HardSigmoid Tanh Erf Softsign", flat_at_both_ends, true},
    {"Gelu Softplus Mish Swish HardSwish Elu Selu Celu ThresholdedRelu", flat_below, true},
    {"Equal Less LessOrEqual Greater GreaterOrEqual Sign IsInf IsNaN", compared, true},
    {"ArgMax ArgMin", ranked, true},
    {"QuantizeLinear", quantized, true},
};

static bool keeps_values(const tw_node *node)
{
    return tw_has_role(node, TW_ROLE_SELECTION) || tw_has_role(node, TW_ROLE_CLAMP) ||
           (tw_node_is(node, "Cast") && tw_dtype_is_real(node->out[0]->dtype));
}

/* NULL if all of a node's operands matter. */
static const operand_role *role_of(const tw_node *node)
{
    static const operand_role moved = {"", selected, false};
    if (!node->op || node->unresolved)
        return NULL;
    for (size_t i = 0; i < sizeof roles / sizeof *roles; i++)
        if (tw_is_op(node, roles[i].op_types))
            return &roles[i];
    return keeps_values(node) ? &moved : NULL;
}

static bool masks_end_within(const tw_tensor *tensor, int *nodes_left)
{
    for (int i = 0; i < tensor->user_count; i++) {
        const tw_node *user = tensor->users[i];
        const operand_role *role = role_of(user);
        if (!role || --*nodes_left < 0)
            return false;
        for (int k = 0; !role->ends_masks && k < user->out_count; k++)
            if (user->out[k] && !masks_end_within(user->out[k], nodes_left))
                return false;
    }
    return true;
}

bool tw_may_hold_mask(const tw_tensor *tensor)
{
    int nodes_left = MOST_MASK_READERS;
    return masks_end_within(tensor, &nodes_left);
}

/* The most that a node multiplies an operand by, if it is affine in it; otherwise 0. */
static double gain_of(const reading *r)
{
    const tw_node *node = r->node;
    if (keeps_values(node) || tw_is_op(node, "Add Sub Sum Neg"))
        return 1;
    if (tw_node_is(node, "Mul") && node->in[!r->index]->data)
        return tw_magnitude(r->other->whole);
    if (tw_node_is(node, "Div") && node->in[1]->data && r->other->whole.min > 0)
        return 1 / r->other->whole.min;
    double gain = 0;
    if (tw_node_is(node, "BatchNormalization") && node->in[1]->data && node->in[4]->data) {
        const float *scale = node->in[1]->data, *variance = node->in[4]->data;
        for (int64_t i = 0; i < tw_shape_count(&node->in[1]->shape); i++)
            gain = fmax(gain, fabsf(scale[i]) /
                                  sqrtf(variance[i] + tw_attr_float(node, "epsilon", 1e-5f)));
    }
    return gain;
}

static bool has_pole_at_zero(const reading *r)
{
    return tw_is_op(r->node, "Log Reciprocal ReduceLogSum") ||
           (tw_node_is(r->node, "Div") && r->index == 1);
}

/* The least size in an operand that shows in the result as much as any other. */
static double resolved_size(const reading *r)
{
    const tw_node *node = r->node;
    tw_range x = r->x->whole;
    if (has_pole_at_zero(r))
        return fmax(fmax(x.min, -x.max), 0);
    if (tw_is_op(node, "Softmax LogSoftmax Exp Sin Cos Floor Ceil Round Mod") ||
        (tw_node_is(node, "Cast") && !tw_dtype_is_real(node->out[0]->dtype)))
        return 1;
    return tw_is_op(node, "Add Sub Sum") ? tw_magnitude(r->result) : INFINITY;
}

static bool is_delicate(const reading *r, bool has_delicate_result)
{
    if (tw_has_role(r->node, TW_ROLE_CONTRACTION) || tw_has_role(r->node, TW_ROLE_QUANTIZATION))
        return false;
    double size = tw_magnitude(tw_range_clamped(r->x->whole, r->x->matters));
    return has_delicate_result || (isfinite(size) && resolved_size(r) < delicate_share * size);
}

/* A mask must reach as far as it matters, though it be infinite or calibration never met it. */
static void extend_masks(tw_relevance *t, tw_range matters)
{
    if (t->mask.min < 0 && isfinite(matters.min))
        t->whole.min = fmin(t->whole.min, fmax(t->mask.min, matters.min));
    if (t->mask.max > 0 && isfinite(matters.max))
        t->whole.max = fmax(t->whole.max, fmin(t->mask.max, matters.max));
}

static void read_operands(const tw_node *node, tw_relevance *by_id)
{
    const operand_role *role = role_of(node);
    reading r = {node, .result = TW_NOTHING};
    double detail = INFINITY;
    bool has_delicate_result = false;
    for (int i = 0; i < node->out_count; i++) {
        const tw_relevance *out = node->out[i] ? &by_id[node->out[i]->id] : NULL;
        if (!out || out->matters.min > out->matters.max)
            continue;
        tw_range part = tw_range_clamped(out->whole, out->matters);
        has_delicate_result |= out->is_delicate;
        /* A result that was only ever 0 says nothing of its size. */
        r.result = tw_range_hull(r.result, tw_magnitude(out->whole) > 0 ? part : out->matters);
        detail =
            fmin(fmin(detail, out->detail), tw_magnitude(part) > 0 ? tw_magnitude(part) : INFINITY);
    }
    if (r.result.min > r.result.max)
        r.result = TW_EVERYTHING;
    for (r.index = 0; r.index < node->in_count; r.index++) {
        if (!node->in[r.index])
            continue;
        r.x = &by_id[node->in[r.index]->id];
        r.other = node->in_count == 2 && node->in[!r.index] ? &by_id[node->in[!r.index]->id] : NULL;
        bool is_real = tw_dtype_is_real(node->in[r.index]->dtype);
        tw_range matters = role && is_real ? role->matters(&r) : TW_EVERYTHING;
        r.x->matters = tw_range_hull(r.x->matters, matters);
        extend_masks(r.x, matters);
        if (!node->op || node->unresolved || !is_real)
            continue;
        r.x->is_delicate |= is_delicate(&r, has_delicate_result);
        if (gain_of(&r) > 0)
            r.x->detail = fmin(r.x->detail, detail / gain_of(&r));
        if (has_pole_at_zero(&r) && resolved_size(&r) > 0)
            r.x->detail = fmin(r.x->detail, usual_over_least * resolved_size(&r));
    }
}

static tw_range matters_in_output(const tw_relevance *t)
{
    double far = tw_infinity_beside(t->plain);
    bool saturates =
        t->mask.min <= -least_output_mask && tw_magnitude(t->plain) > 0 && far * far < -t->mask.min;
    return (tw_range){saturates ? -far : -INFINITY, INFINITY};
}

const tw_relevance *tw_find_relevance(const tw_graph *graph, const tw_ranges *ranges,
                                      tw_arena *arena)
{
    tw_relevance *by_id = TW_NEW(arena, tw_relevance, graph->tensor_count);
    tw_find_masks(graph, ranges, arena, by_id);
    for (int id = 0; id < graph->tensor_count; id++) {
        by_id[id].matters =
            graph->tensors[id]->is_output ? matters_in_output(&by_id[id]) : TW_NOTHING;
        by_id[id].detail = INFINITY;
    }
    for (const tw_node *node = graph->last; node; node = node->prev)
        read_operands(node, by_id);
    for (int id = 0; id < graph->tensor_count; id++)
        if (!(by_id[id].matters.min <= by_id[id].matters.max))
            by_id[id].matters = TW_EVERYTHING;
    return by_id;
}

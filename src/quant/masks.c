/*
 * Follows masks forwards from where a model makes them: a constant that Where, Pad or Add puts
 * among far smaller numbers, a 0 or 1 times a large one, or an input with such a gap. To be found
 * here changes nothing yet. It is the readers that say whether a mask's own value matters.
 */
#include "quant/relevance.h"

#include "graph/custom.h"
#include "quant/traits.h"

#include <float.h>

/* In ranges that do not say what is unmasked, an input from here up to 0 is taken for a mask. */
static const double usual_mask = -1e9;

/* A larger constant in bytes is a table of embeddings, and not worth reading. */
enum { LARGEST_DEQUANTIZED = 1 << 16 };

typedef struct mask_search {
    const tw_ranges *ranges;
    tw_relevance *by_id;
    tw_arena *arena;
} mask_search;

static double size_of(tw_range plain)
{
    return isfinite(tw_magnitude(plain)) ? tw_magnitude(plain)
                                         : (double)TW_LEAST_LONE_MASK / TW_MASK_RATIO;
}

double tw_infinity_beside(tw_range plain)
{
    return 256 + 4 * size_of(plain);
}

/* Whether a tensor was seen to span no more than 0 and 1, or 0 and -1, or was never seen. */
static bool may_be_indicator(const tw_relevance *relevance)
{
    tw_range range = relevance->whole;
    return !isfinite(tw_magnitude(range)) ||
           (range.min == rint(range.min) && range.max == rint(range.max) &&
            tw_magnitude(range) <= 1 && range.max - range.min <= 1);
}

/* A custom op may have been made after calibration, with new names for tensors at its edges. */
static tw_range seen_range(const mask_search *s, const tw_tensor *tensor)
{
    const tw_tensor *twin = tw_outer_twin(tensor);
    tw_range seen;
    bool is_found = tw_ranges_find(s->ranges, tensor->name, &seen) ||
                    (twin && tw_ranges_find(s->ranges, twin->name, &seen));
    return is_found ? seen : TW_EVERYTHING;
}

/* Sets `whole`, and takes what is not far enough from the plain numbers for one of them. */
static void settle(tw_relevance *t, tw_range seen)
{
    double least = TW_MASK_RATIO * size_of(t->plain), far = tw_infinity_beside(t->plain);
    tw_range near = {-t->mask.min > least ? 0 : t->mask.min, t->mask.max > least ? 0 : t->mask.max};
    t->mask = (tw_range){near.min < 0 ? 0 : t->mask.min, near.max > 0 ? 0 : t->mask.max};
    t->plain = tw_range_clamped(tw_range_sum(t->plain, near), seen);
    t->plain = (tw_range){t->mask.min < 0 ? t->plain.min : seen.min,
                          t->mask.max > 0 ? t->plain.max : seen.max};
    /* Calibration may never have met the mask. */
    t->whole = tw_range_hull(seen, tw_range_clamped(t->mask, (tw_range){-far, far}));
    if (t->mask.min == 0 || tw_is_infinite(t->mask.min))
        t->whole.min = t->mask.min < 0 ? -far : seen.min;
    if (t->mask.max == 0 || tw_is_infinite(t->mask.max))
        t->whole.max = t->mask.max > 0 ? far : seen.max;
}

static tw_range range_between(const tw_tensor *constant, tw_range limits)
{
    tw_range range = TW_NOTHING;
    for (int64_t i = 0, count = tw_shape_count(&constant->shape); i < count; i++) {
        double x = constant->dtype == TW_FLOAT ? ((const float *)constant->data)[i]
                                               : tw_element(constant->dtype, constant->data, i);
        if (x >= limits.min && x <= limits.max)
            range = (tw_range){x < range.min ? x : range.min, x > range.max ? x : range.max};
    }
    return range;
}

static void read_constant(tw_relevance *t, const tw_tensor *constant)
{
    tw_range all = range_between(constant, TW_EVERYTHING);
    if (all.min > all.max)
        return;
    t->plain = t->whole = all;
    if (all.min == all.max || tw_magnitude(all) < TW_LEAST_LONE_MASK)
        return;
    double limit = fmin(tw_magnitude(all), FLT_MAX) / TW_MASK_SPREAD;
    tw_range rest = range_between(constant, (tw_range){-limit, limit});
    if (rest.min > rest.max)
        return;
    t->plain = rest;
    t->mask = (tw_range){all.min < -limit ? all.min : 0, all.max > limit ? all.max : 0};
    settle(t, all);
}

const char *tw_unmasked_name(const char *input, tw_arena *arena)
{
    return tw_arena_printf(arena, "%s (unmasked)", input);
}

static void read_input(const mask_search *s, const tw_tensor *input)
{
    tw_relevance *t = &s->by_id[input->id];
    tw_range seen = t->plain = seen_range(s, input);
    if (tw_dtype_is_real(input->dtype) && isfinite(tw_magnitude(seen))) {
        tw_range extremes = {seen.min < -FLT_MAX ? -INFINITY : fmin(seen.min, 0),
                             seen.max > FLT_MAX ? INFINITY : fmax(seen.max, 0)};
        if (tw_ranges_find(s->ranges, tw_unmasked_name(input->name, s->arena), &t->plain)) {
            t->mask = extremes;
        } else if ((seen.min <= usual_mask && seen.max == 0) ||
                   tw_is_infinite(tw_magnitude(seen))) {
            double size = fmin(fabs(seen.min), fabs(seen.max));
            t->plain = tw_is_infinite(size) ? (tw_range){0, 0} : (tw_range){-size, size};
            t->mask = extremes;
        }
    }
    settle(t, seen);
}

static const tw_relevance *real_operand(const mask_search *s, const tw_node *node, int index)
{
    const tw_tensor *in = node->in[index];
    return in && tw_dtype_is_real(in->dtype) ? &s->by_id[in->id] : NULL;
}

static bool is_number(const tw_tensor *tensor, const tw_relevance *t)
{
    return tensor->data && t->whole.min == t->whole.max;
}

/* The result has elements of each operand. A single number among them may be a mask. */
static void mix(const mask_search *s, const tw_node *node, tw_relevance *t)
{
    tw_range numbers = TW_NOTHING;
    t->plain = TW_NOTHING;
    for (int i = 0; i < node->in_count; i++) {
        const tw_relevance *in = real_operand(s, node, i);
        if (in && is_number(node->in[i], in)) {
            numbers = tw_range_hull(numbers, in->whole);
        } else if (in) {
            t->plain = tw_range_hull(t->plain, in->plain);
            t->mask = tw_range_hull(t->mask, in->mask);
        }
    }
    if (t->plain.min > t->plain.max)
        t->plain =
            numbers.min > numbers.max ? TW_EVERYTHING : tw_range_clamped((tw_range){0, 0}, numbers);
    t->mask = tw_range_hull(t->mask, numbers);
}

static void add(const mask_search *s, const tw_node *node, tw_relevance *t)
{
    t->plain = (tw_range){0, 0};
    for (int i = 0; i < node->in_count; i++) {
        const tw_relevance *in = &s->by_id[node->in[i]->id];
        double sign = tw_node_is(node, "Neg") || (i == 1 && tw_node_is(node, "Sub")) ? -1 : 1;
        t->plain = tw_range_sum(t->plain, tw_range_times(in->plain, sign));
        t->mask = tw_range_hull(t->mask, tw_range_times(in->mask, sign));
    }
}

/* False unless the node multiplies by one number. */
static bool scale(const mask_search *s, const tw_node *node, tw_relevance *t)
{
    bool divides = tw_node_is(node, "Div");
    int which = divides || !node->in[0]->data;
    const tw_relevance *number = &s->by_id[node->in[which]->id],
                       *x = &s->by_id[node->in[!which]->id];
    if (!is_number(node->in[which], number))
        return false;
    double factor = divides ? 1 / number->whole.min : number->whole.min;
    if (fabs(factor) >= TW_LEAST_LONE_MASK && may_be_indicator(x)) {
        tw_range steps = tw_magnitude(x->whole) == 1 ? x->whole : (tw_range){-1, 1};
        t->plain = (tw_range){0, 0};
        t->mask = tw_range_hull(t->plain, tw_range_times(steps, factor));
    } else {
        t->plain = tw_range_times(x->plain, factor);
        t->mask = tw_range_times(x->mask, factor);
    }
    return true;
}

/* Any other node passes a mask on if calibration saw it in the result. */
static void keep_if_seen(const mask_search *s, const tw_node *node, tw_relevance *t, tw_range seen)
{
    mix(s, node, t);
    tw_range made = t->mask;
    if (!isfinite(tw_magnitude(seen)))
        seen = (tw_range){0, 0};
    bool shows_low = made.min < 0 && seen.min <= fmax(made.min, -FLT_MAX) / TW_MASK_RATIO;
    bool shows_high = made.max > 0 && seen.max >= fmin(made.max, FLT_MAX) / TW_MASK_RATIO;
    t->mask = (tw_range){shows_low ? seen.min : 0, shows_high ? seen.max : 0};
}

/* A constant mask may have been folded into a layer's bias. */
static void add_bias(const mask_search *s, const tw_node *node, tw_relevance *t, tw_range seen)
{
    const tw_tensor *bias = tw_node_input(node, 2);
    t->plain = seen;
    if (!bias || !isfinite(tw_magnitude(seen)))
        return;
    t->mask = s->by_id[bias->id].mask;
    double size = fmax(t->mask.min < 0 ? 0 : fabs(seen.min), t->mask.max > 0 ? 0 : fabs(seen.max));
    t->plain = tw_range_hull((tw_range){-size, size}, s->by_id[bias->id].plain);
}

/* False unless the node dequantizes a constant that is no contraction's weights. */
static bool read_dequantized(const mask_search *s, const tw_node *node)
{
    const void *in[3] = {0};
    tw_tensor out = *node->out[0];
    if (!tw_node_is(node, "DequantizeLinear") || tw_is_contracted(node->out[0]) ||
        tw_shape_count(&out.shape) > LARGEST_DEQUANTIZED)
        return false;
    for (int i = 0; i < node->in_count; i++)
        if (node->in[i] && !(in[i] = node->in[i]->data))
            return false;
    void *data = tw_arena_alloc(s->arena, tw_tensor_bytes(&out) + 1, 1);
    tw_error ignored;
    if (node->op->eval(node, in, &data, &ignored) != TW_OK)
        return false;
    out.data = data;
    read_constant(&s->by_id[out.id], &out);
    return true;
}

static void follow(const mask_search *s, const tw_node *node, const tw_tensor *out)
{
    tw_relevance *t = &s->by_id[out->id];
    tw_range seen = seen_range(s, out);
    bool is_real = node->op && !node->unresolved && tw_dtype_is_real(out->dtype);
    bool compares = tw_has_trait(node, TW_OP_REDUCES | TW_OP_RESAMPLES);
    if (is_real && read_dequantized(s, node))
        return;
    if (!is_real || tw_has_role(node, TW_ROLE_QUANTIZATION))
        t->plain = seen;
    else if (tw_has_role(node, TW_ROLE_CONTRACTION))
        add_bias(s, node, t, seen);
    else if ((tw_has_role(node, TW_ROLE_SELECTION) && !compares) || tw_is_op(node, "Where Cast"))
        mix(s, node, t);
    else if (tw_is_op(node, "Add Sub Sum Neg"))
        add(s, node, t);
    else if (!tw_is_op(node, "Mul Div") || !scale(s, node, t))
        keep_if_seen(s, node, t, seen);
    settle(t, seen);
}

void tw_find_masks(const tw_graph *graph, const tw_ranges *ranges, tw_arena *arena,
                   tw_relevance *by_id)
{
    mask_search s = {ranges, by_id, arena};
    for (int id = 0; id < graph->tensor_count; id++) {
        const tw_tensor *tensor = graph->tensors[id];
        by_id[id].plain = by_id[id].whole = TW_EVERYTHING;
        if (tensor->data && tw_dtype_is_real(tensor->dtype) && !tw_is_contracted(tensor))
            read_constant(&by_id[id], tensor);
    }
    for (int i = 0; i < graph->input_count; i++)
        read_input(&s, graph->inputs[i]);
    for (const tw_node *node = graph->first; node; node = node->next)
        for (int i = 0; i < node->out_count; i++)
            if (node->out[i])
                follow(&s, node, node->out[i]);
}

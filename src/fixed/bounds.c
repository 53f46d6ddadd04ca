/* Interval arithmetic, in 64 bits. A result that might wrap gets the whole 32-bit range. */
#include "fixed/arithmetic.h"
#include "fixed/rules.h"

typedef struct interval {
    int64_t min, max;
} interval;

static const interval empty = {INT64_MAX, INT64_MIN};

static interval include(interval range, int64_t low, int64_t high)
{
    return (interval){tw_min(range.min, low), tw_max(range.max, high)};
}

static interval widened(tw_fx_bounds bounds)
{
    return (interval){bounds.min, bounds.max};
}

static bool wraps(interval range)
{
    return range.min < INT32_MIN || range.max > INT32_MAX;
}

static tw_fx_bounds wrapped(interval range)
{
    if (wraps(range))
        return tw_fx_type_bounds(TW_FX_I32);
    return (tw_fx_bounds){(int32_t)range.min, (int32_t)range.max};
}

static tw_fx_bounds hull(tw_fx_bounds a, tw_fx_bounds b)
{
    return wrapped(include(widened(a), b.min, b.max));
}

static tw_fx_bounds element_bounds(const tw_fx *constant, int64_t first, int64_t last)
{
    interval range = empty;
    for (int64_t i = first; i <= last; i++) {
        int32_t element = tw_fx_element(constant, i);
        range = include(range, element, element);
    }
    return wrapped(range);
}

/* Right for an op that is monotonic in each operand while the other stays put. */
static interval corners(tw_fx_op op, tw_fx_bounds a, tw_fx_bounds b)
{
    interval range = empty;
    for (int corner = 0; corner < 4; corner++) {
        int64_t exact = tw_fx_exact(op, corner & 1 ? a.min : a.max, corner & 2 ? b.min : b.max);
        range = include(range, exact, exact);
    }
    return range;
}

static interval binary_range(tw_fx_op op, tw_fx_bounds a, tw_fx_bounds b)
{
    if (op == TW_FX_EQUAL) {
        bool certain = a.min == a.max && b.min == b.max && a.min == b.min;
        return (interval){certain, a.min <= b.max && b.min <= a.max};
    }
    if (op == TW_FX_AND) {
        if (a.min >= 0 && a.max <= b.min)
            return widened(a);
        return (interval){0, a.min >= 0 ? tw_min(a.max, b.max) : b.max};
    }
    if (op == TW_FX_DIV && b.min <= 0)
        return widened(tw_fx_type_bounds(TW_FX_I32));
    bool is_shift = op == TW_FX_SSRA || op == TW_FX_SRA || op == TW_FX_SLL;
    if (is_shift && b.min >> 5 != b.max >> 5)
        b = (tw_fx_bounds){0, 31};
    interval range = corners(op, a, b);
    if (tw_fx_saturates(op))
        return (interval){tw_fx_saturate(range.min), tw_fx_saturate(range.max)};
    return range;
}

static tw_fx_bounds clamped(tw_fx_bounds x, int64_t low, int64_t high)
{
    return wrapped((interval){tw_fx_clamp(x.min, low, high), tw_fx_clamp(x.max, low, high)});
}

tw_fx_bounds tw_fx_elementwise_bounds(const tw_fx *value, const tw_fx_bounds *operands)
{
    tw_fx_bounds first = operands[0];
    switch (value->op) {
    case TW_FX_SELECT:
        if (first.min > 0 || first.max < 0)
            return operands[1];
        return first.min == first.max ? operands[2] : hull(operands[1], operands[2]);
    case TW_FX_TABLE: {
        const tw_fx *table = value->in[1];
        tw_fx_bounds index = clamped(first, 0, table->shape.dims[0] - 1);
        return table->op == TW_FX_CONSTANT ? element_bounds(table, index.min, index.max)
                                           : operands[1];
    }
    case TW_FX_NARROW: {
        tw_fx_bounds range = tw_fx_type_bounds(value->type);
        return clamped(first, range.min, range.max);
    }
    default:
        return wrapped(binary_range(value->op, first, operands[1]));
    }
}

/* Sums of products of `x` with runs of `length` weights that lie `stride` apart. */
static interval weighted_sum_bounds(tw_fx_bounds x, const tw_fx *weights, int64_t length,
                                    int64_t stride)
{
    interval range = empty;
    for (int64_t run = 0, runs = tw_shape_count(&weights->shape) / length; run < runs; run++) {
        int64_t first = run / stride * stride * length + run % stride;
        int64_t positive = 0, total = 0;
        for (int64_t k = 0; k < length; k++) {
            int32_t weight = tw_fx_element(weights, first + k * stride);
            positive += tw_max(weight, 0);
            total += weight;
        }
        int64_t negative = total - positive;
        range = include(range, positive * x.min + negative * x.max,
                        positive * x.max + negative * x.min);
    }
    return range;
}

static interval sum_bounds(tw_fx_bounds term, int64_t count)
{
    return (interval){term.min * count, term.max * count};
}

static interval matmul_bounds(const tw_fx *left, const tw_fx *right)
{
    int last = left->shape.rank - 1;
    int64_t depth = left->shape.dims[last];
    if (right->op == TW_FX_CONSTANT)
        return weighted_sum_bounds(left->bounds, right, depth, right->shape.dims[last]);
    if (left->op == TW_FX_CONSTANT)
        return weighted_sum_bounds(right->bounds, left, depth, 1);
    return sum_bounds(wrapped(binary_range(TW_FX_MUL, left->bounds, right->bounds)), depth);
}

/* Bounds of what a primitive reads in place of its first operand, padding included. */
static tw_fx_bounds source_bounds(const tw_fx *v)
{
    tw_fx_bounds x = v->in[0]->bounds;
    bool has_window = v->op == TW_FX_CONV || v->op == TW_FX_WINDOW_SUM || v->op == TW_FX_WINDOW_MAX;
    if (v->op == TW_FX_PAD || (has_window && tw_fx_is_padded(v)))
        return hull(x, (tw_fx_bounds){v->fill, v->fill});
    for (int i = 1; v->op == TW_FX_CONCAT && i < v->in_count; i++)
        x = hull(x, v->in[i]->bounds);
    return x;
}

/* Whether no window lies wholly in the padding. */
static bool always_meets_operand(const tw_fx *v)
{
    for (int i = 0; i < 2; i++) {
        int64_t size = v->window.size[i];
        if (v->window.dilation[i] > 1 || v->window.pad[i] >= size ||
            tw_fx_trailing_pad(v, i) >= size)
            return false;
    }
    return true;
}

static interval exact_range(const tw_fx *value)
{
    if (value->op == TW_FX_CONSTANT)
        return widened(element_bounds(value, 0, tw_shape_count(&value->shape) - 1));
    if (value->op == TW_FX_CUSTOM) /* the function need not keep to its body's bounds */
        return widened(tw_fx_type_bounds(TW_FX_I32));
    if (tw_fx_is_binary(value->op))
        return binary_range(value->op, value->in[0]->bounds, value->in[1]->bounds);
    if (tw_fx_is_elementwise(value->op)) {
        tw_fx_bounds operands[3] = {{0}};
        for (int i = 0; i < value->in_count; i++)
            operands[i] = value->in[i]->bounds;
        return widened(tw_fx_elementwise_bounds(value, operands));
    }
    tw_fx_bounds x = source_bounds(value);
    switch (value->op) {
    case TW_FX_CONV: {
        const tw_shape *weights = &value->in[1]->shape;
        return weighted_sum_bounds(x, value->in[1], tw_shape_count(weights) / weights->dims[0], 1);
    }
    case TW_FX_MATMUL:
        return matmul_bounds(value->in[0], value->in[1]);
    case TW_FX_REDUCE_SUM:
        return sum_bounds(x, tw_shape_count(&value->in[0]->shape) / tw_shape_count(&value->shape));
    case TW_FX_WINDOW_SUM:
        return sum_bounds(x, value->window.size[0] * value->window.size[1]);
    case TW_FX_WINDOW_MAX:
        if (always_meets_operand(value))
            x.min = value->in[0]->bounds.min;
        return widened(x);
    default:
        return widened(x);
    }
}

void tw_fx_prove_bounds(tw_fx *value)
{
    interval range = exact_range(value);
    value->bounds = wrapped(range);
    value->may_wrap = wraps(range);
}

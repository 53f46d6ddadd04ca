/* Products, sums and rounding of reals: what has to mind the size of its integers. */
#include "lower/math.h"

#include "lower/state.h"

/* The room above the expected magnitude, where 32 bits are too few for the usual headroom. */
static const double tight_headroom = 4;

/* The expected magnitude of the integers themselves. */
static double expected_integer(const tw_fixed *x)
{
    double expected = tw_magnitude((tw_range){x->range.min - x->offset, x->range.max - x->offset});
    return expected > 0 ? fmin(expected / x->scale, tw_bound(x->value)) : tw_bound(x->value);
}

tw_fixed tw_fixed_limit(tw_lowering *l, tw_fixed x, double limit)
{
    limit = floor(limit);
    if (tw_bound(x.value) <= limit)
        return x;
    /* Scaling all that can occur into the limit saves the clamp, if it keeps enough bits. */
    double expected = expected_integer(&x), kept = tw_bound(x.value);
    if (expected * limit / kept < 1 << 18)
        kept = fmin(kept, expected * tight_headroom);
    if (kept > limit) {
        int32_t multiplier = (int32_t)fmax(floor(ldexp(limit / kept, 31)), 1);
        x.value = tw_lower_scalar(l, TW_FX_SMUL, x.value, multiplier);
        x.scale /= ldexp(multiplier, -31);
    }
    x.value = tw_lower_clamp(l, x.value, -limit, limit);
    return x;
}

tw_fixed tw_fixed_fill(tw_lowering *l, tw_fixed x, int bits)
{
    int shift = bits - 1 - ilogb(fmax(expected_integer(&x), 1));
    if (shift <= 0)
        return x;
    x.value = tw_lower_clamp(l, x.value, -(INT32_MAX >> shift), INT32_MAX >> shift);
    x.value = tw_lower_scalar(l, TW_FX_SLL, x.value, shift);
    x.scale = ldexp(x.scale, -shift);
    return x;
}

tw_fixed tw_fixed_abs(tw_lowering *l, tw_fixed x)
{
    x.value = tw_lower_abs(l, x.value);
    x.range = (tw_range){fmax(fmax(x.range.min, -x.range.max), 0), tw_magnitude(x.range)};
    return x;
}

static bool is_same(const tw_real *a, const tw_real *b)
{
    bool same = a->term_count == b->term_count && a->offset == b->offset &&
                a->clamp.min == b->clamp.min && a->clamp.max == b->clamp.max;
    for (int i = 0; same && i < a->term_count; i++)
        same = a->terms[i].value == b->terms[i].value && a->terms[i].scale == b->terms[i].scale;
    return same;
}

static void swap(tw_fixed *a, tw_fixed *b)
{
    tw_fixed first = *a;
    *a = *b;
    *b = first;
}

tw_real tw_real_multiply(tw_lowering *l, tw_real a, tw_real b)
{
    if (a.term_count == 0 || b.term_count == 0)
        return b.term_count ? tw_real_scale(l, b, a.offset) : tw_real_scale(l, a, b.offset);
    bool is_square = is_same(&a, &b);
    tw_fixed p = tw_real_center(l, a), q = is_square ? p : tw_real_center(l, b);
    tw_range range = tw_range_product(a.range, b.range);
    range.min = is_square ? fmax(range.min, 0) : range.min;

    if (tw_bound(p.value) > tw_bound(q.value))
        swap(&p, &q);
    if (tw_bound(p.value) <= 1 << 12)
        q = tw_fixed_limit(l, q, INT32_MAX / fmax(tw_bound(p.value), 1));
    if (tw_bound(p.value) * tw_bound(q.value) <= INT32_MAX) {
        tw_fx *product = tw_lower_binary(l, TW_FX_MUL, p.value, q.value);
        return tw_real_from(l, (tw_fixed){product, p.scale * q.scale, 0, range});
    }

    /* SMUL drops 31 bits. The operand with fewer elements makes up for most of them. */
    if (tw_shape_count(&p.value->shape) > tw_shape_count(&q.value->shape))
        swap(&p, &q);
    p = tw_fixed_fill(l, p, is_square ? 28 : 29);
    if (is_square)
        q = p;
    else if (expected_integer(&q) < 1 << 22 || (a.is_delicate && b.is_delicate))
        q = tw_fixed_fill(l, q, 26);
    tw_fx *product = tw_lower_binary(l, TW_FX_SMUL, p.value, q.value);
    return tw_real_from(l, (tw_fixed){product, ldexp(p.scale * q.scale, 31), 0, range});
}

tw_real tw_real_leak(tw_lowering *l, tw_real x, tw_real slope)
{
    tw_fixed y = tw_fixed_fill(l, tw_real_center(l, x), 18);
    if (slope.term_count > 0 || slope.offset->min <= -1 || slope.offset->max >= 1) {
        x = tw_real_from(l, y);
        return tw_real_add(l, tw_real_clamp(x, 0, INFINITY),
                           tw_real_multiply(l, tw_real_clamp(x, -INFINITY, 0), slope));
    }
    tw_fx *multiplier = tw_numbers_constant(l, tw_numbers_times(l, slope.offset, ldexp(1, 31)));
    y.value =
        tw_lower_binary(l, TW_FX_MAX, y.value, tw_lower_binary(l, TW_FX_SMUL, y.value, multiplier));
    tw_range leaked = tw_range_product((tw_range){fmin(y.range.min, 0), 0}, slope.range);
    y.range = (tw_range){leaked.min, fmax(y.range.max, leaked.max)};
    return tw_real_from(l, y);
}

double tw_row_length(const tw_fx *x, unsigned axes)
{
    double length = 1;
    for (int i = 0; i < x->shape.rank; i++)
        length *= axes >> i & 1 ? (double)x->shape.dims[i] : 1;
    return length;
}

tw_fx *tw_lower_reduce(tw_lowering *l, tw_fx_op op, tw_fx *x, unsigned axes)
{
    /* Attention sums the same rows for its divisor and for a zero point, a few nodes apart. */
    enum { LOOK_BACK = 256 };
    const tw_fx_graph *graph = l->builder.graph;
    for (int64_t i = tw_max(graph->value_count - LOOK_BACK, 0); i < graph->value_count; i++)
        if (graph->values[i]->op == op && graph->values[i]->in[0] == x &&
            graph->values[i]->axes == axes)
            return graph->values[i];
    return tw_lower_checked(l, tw_fx_reduce(&l->builder, op, x, axes));
}

tw_fx *tw_lower_long_sum(tw_lowering *l, tw_fx *x, unsigned axes, int shift)
{
    tw_fx *high =
        tw_lower_reduce(l, TW_FX_REDUCE_SUM, tw_lower_scalar(l, TW_FX_SRA, x, shift), axes);
    if (shift == 0)
        return high;
    int dropped = (int)tw_max(shift + tw_bits_to_count(tw_row_length(x, axes)) - 30, 0);
    tw_fx *low = tw_lower_scalar(l, TW_FX_AND, x, (int32_t)((1u << shift) - 1));
    low = tw_lower_reduce(l, TW_FX_REDUCE_SUM, tw_lower_scalar(l, TW_FX_SSRA, low, dropped), axes);
    return tw_lower_add(l, high,
                        tw_lower_scalar(l, TW_FX_SSRA, low, (int)tw_max(shift - dropped, 0)));
}

tw_real tw_real_sum(tw_lowering *l, tw_fixed x, unsigned axes)
{
    double count = tw_row_length(x.value, axes),
           excess = tw_bound(x.value) * count / fmax(INT32_MAX - count, 1);
    int shift = count > TW_LONG_ROW && excess > 1 ? (int)tw_min(tw_bits_to_count(excess), 31) : 0;
    if (shift == 0)
        x = tw_fixed_limit(l, x, INT32_MAX / count);
    tw_fixed sum = {tw_lower_long_sum(l, x.value, axes, shift),
                    ldexp(x.scale, shift),
                    x.offset * count,
                    {x.range.min * count, x.range.max * count}};
    return tw_real_from(l, sum);
}

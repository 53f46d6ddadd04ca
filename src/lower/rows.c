/* The statistics of rows that Softmax and the norms need. All that is dear is done once a row. */
#include "lower/math.h"

tw_exponentials tw_real_exponentials(tw_lowering *l, tw_fixed x, unsigned axes, bool is_coarse)
{
    tw_exponentials e = {.largest = x};
    double length = tw_row_length(x.value, axes);
    int spare = tw_bits_to_count(length);
    e.largest.value = tw_lower_reduce(l, TW_FX_REDUCE_MAX, x.value, axes);
    tw_fixed gap = {
        tw_lower_subtract(l, e.largest.value, x.value), x.scale, 0, {0, x.range.max - x.range.min}};
    e.below_largest = tw_real_affine(l, tw_real_from(l, gap), -1, 0);

    /* Only gaps up to 32 halvings matter, however far the row is spread. */
    gap.range.max = 32 * M_LN2;
    int bits = (int)tw_min(is_coarse ? 30 - spare : 29, 29),
        low_bits = (int)tw_max(bits + spare - 30, 0);
    e.terms =
        tw_real_exp2(l, tw_real_affine(l, tw_real_from(l, gap), -M_LOG2E, 0), 0, bits, is_coarse);
    tw_fx *sum = tw_lower_long_sum(l, e.terms.value, axes, low_bits);
    /* The largest term is 1. Saying so shortens the search for the sum's leading bit. */
    sum = tw_lower_scalar(l, TW_FX_MAX, sum, 1 << tw_max(bits - low_bits - 1, 0));
    e.log2_sum = tw_real_log2(l, (tw_fixed){sum, ldexp(e.terms.scale, low_bits), 0, {1, length}});
    return e;
}

tw_fixed tw_fixed_deviations(tw_lowering *l, tw_fixed x, unsigned axes)
{
    x = tw_fixed_fill(l, x, 20);
    double length = tw_row_length(x.value, axes), spread = x.range.max - x.range.min;
    tw_fx *mean;
    if (length <= TW_LONG_ROW && tw_bound(x.value) * length > INT32_MAX) {
        /* One SMUL for each element leaves no sum that can overflow. Its rounding averages out. */
        int32_t share = (int32_t)(INT32_MAX / length) - 1;
        mean = tw_lower_reduce(l, TW_FX_REDUCE_SUM, tw_lower_scalar(l, TW_FX_SMUL, x.value, share),
                               axes);
        int32_t shortfall = tw_round_to_word(ldexp(ldexp(1, 31) / (share * length) - 1, 31));
        mean = tw_lower_add(l, mean, tw_lower_scalar(l, TW_FX_SMUL, mean, shortfall));
    } else {
        tw_real average = tw_real_affine(l, tw_real_sum(l, x, axes), 1 / length, -x.offset);
        mean = tw_real_in_units(l, average, x.scale);
    }
    return (tw_fixed){tw_lower_subtract(l, x.value, mean), x.scale, 0, {-spread, spread}};
}

/* A row, shifted to fill its integers whatever its size, and what its squares then average. */
typedef struct row_spread {
    tw_fx *filled, *shift;
    tw_real log2_root; /* of the mean square of `filled` and epsilon, in its integers */
    int bits;          /* that `filled` stays under */
    double unit;       /* of the row before the shift */
} row_spread;

static row_spread measure_spread(tw_lowering *l, tw_fixed x, unsigned axes, double epsilon)
{
    double length = tw_row_length(x.value, axes);
    int spare = tw_bits_to_count(length), low_bits = length > TW_LONG_ROW ? spare - 1 : 0;
    row_spread s = {.bits = (61 - spare + low_bits) / 2};
    double ceiling = ldexp(1, s.bits) - 1, root = sqrt(fmax(epsilon, 0));
    if (root / x.scale > ceiling / 16 || tw_magnitude(x.range) / x.scale > ceiling / 4) {
        double unit = fmax(root * 16, tw_magnitude(x.range) * 4) / ceiling;
        x = (tw_fixed){tw_real_in_units(l, tw_real_from(l, x), unit), unit, 0, x.range};
    }
    x.value = tw_lower_clamp(l, x.value, -ceiling, ceiling);

    /* Epsilon counts as a row of its root, so that it too has room after the shift. */
    int32_t least = (int32_t)(root / x.scale) + 1;
    int most_shift = s.bits - 1 - ilogb(least);
    tw_fx *peak = tw_lower_reduce(l, TW_FX_REDUCE_MAX, tw_lower_abs(l, x.value), axes);
    s.shift = tw_lower_headroom(l, tw_lower_scalar(l, TW_FX_MAX, peak, least), s.bits, NULL);
    s.filled = tw_lower_guarded(l, TW_FX_SLL, x.value, s.shift, -ceiling, ceiling);
    tw_fx *sum =
        tw_lower_long_sum(l, tw_lower_binary(l, TW_FX_SMUL, s.filled, s.filled), axes, low_bits);

    tw_fx_builder *b = tw_lower_builder(l);
    double widest = ldexp(root / x.scale, most_shift);
    tw_fx *fewer = tw_lower_binary(l, TW_FX_SUB, tw_fx_scalar(b, most_shift), s.shift);
    fewer = tw_lower_clamp(l, tw_lower_scalar(l, TW_FX_SLL, fewer, 1), 0, 31);
    tw_fx *added =
        tw_fx_scalar(b, tw_round_to_word(ldexp(widest * widest * length, -31 - low_bits)));
    sum = tw_lower_add(l, sum, tw_lower_binary(l, TW_FX_SSRA, added, fewer));
    tw_fixed mean_square = {sum, ldexp(1, 31 + low_bits) / length, 0, {0, ldexp(2, 2 * s.bits)}};
    s.log2_root = tw_real_affine(l, tw_real_log2(l, mean_square), 0.5, 0);
    s.unit = x.scale;
    return s;
}

tw_real tw_real_standardize(tw_lowering *l, tw_fixed x, unsigned axes, double epsilon)
{
    row_spread s = measure_spread(l, x, axes, epsilon);
    /* The row's peak is at least 2^(bits - 1), and its root mean square that over sqrt(length). */
    double longest = sqrt(tw_row_length(x.value, axes)), top = log2(longest) - (s.bits - 1.5);
    tw_real exponent = tw_real_clamp(tw_real_affine(l, s.log2_root, -1, 0), -INFINITY, top);
    tw_fixed factor = tw_real_exp2(l, exponent, top, 29, false);
    tw_fx *y = tw_lower_binary(l, TW_FX_SMUL, s.filled, factor.value);
    return tw_real_from(l, (tw_fixed){y, ldexp(factor.scale, 31), 0, {-longest, longest}});
}

tw_real tw_real_root_mean_square(tw_lowering *l, tw_fixed x, unsigned axes)
{
    row_spread s = measure_spread(l, x, axes, 0);
    tw_real unshift = tw_real_within(tw_real_integers(l, s.shift), (tw_range){0, 31});
    tw_real exponent = tw_real_add(l, s.log2_root, tw_real_affine(l, unshift, -1, log2(s.unit)));
    return tw_real_exp2_up_to(l, exponent, tw_magnitude(x.range));
}

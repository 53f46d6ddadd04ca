/*
 * Logarithms and powers of two, and through them every other power and quotient. Each splits its
 * operand into a shift and a short polynomial, which costs less than loading a table into each PE.
 */
#include "lower/math.h"
#include "lower/state.h"

#include <float.h>

enum { MAX_DEGREE = 6, LOG_FRAC_BITS = 24, EXPONENT_FRAC_BITS = 20 };

/* How many halvings a logarithm's format spans, and the bits under which a 0 is no rounded value.
 */
enum { DEEPEST_LOG = 1 << (31 - LOG_FRAC_BITS), COARSE_BITS = 16 };

/* The polynomial that meets `function` at the Chebyshev nodes of -1 to 1, lowest power first. */
static void fit(double (*function)(double), int degree, double *coefficients)
{
    double nodes[MAX_DEGREE + 1];
    for (int i = 0; i <= degree; i++) {
        nodes[i] = cos(M_PI * (i + 0.5) / (degree + 1));
        coefficients[i] = function(nodes[i]);
    }
    /* Newton's divided differences, and then their expansion into powers. */
    for (int order = 1; order <= degree; order++)
        for (int i = degree; i >= order; i--)
            coefficients[i] =
                (coefficients[i] - coefficients[i - 1]) / (nodes[i] - nodes[i - order]);
    for (int order = degree - 1; order >= 0; order--)
        for (int i = order; i < degree; i++)
            coefficients[i] -= nodes[order] * coefficients[i + 1];
}

/* function(x / 2^31) * 2^bits */
static tw_fx *polynomial(tw_lowering *l, double (*function)(double), int degree, tw_fx *x, int bits)
{
    double coefficients[MAX_DEGREE + 1];
    fit(function, degree, coefficients);
    tw_fx *sum = tw_fx_scalar(&l->builder, tw_round_to_word(ldexp(coefficients[degree], bits)));
    for (int i = degree - 1; i >= 0; i--)
        sum = tw_lower_scalar(l, TW_FX_ADD, tw_lower_binary(l, TW_FX_SMUL, x, sum),
                              tw_round_to_word(ldexp(coefficients[i], bits)));
    return sum;
}

tw_fx *tw_lower_headroom(tw_lowering *l, tw_fx *value, int bits, tw_fx **shifted)
{
    int most = bits - 1 - ilogb(fmax(value->bounds.min, 1));
    tw_fx *total = tw_fx_scalar(&l->builder, 0);
    for (int step = 16; step > 0; step /= 2) {
        if (step > most)
            continue;
        tw_fx *fits = tw_lower_scalar(l, TW_FX_LESS, value, 1 << (bits - step));
        tw_fx *shift = tw_lower_scalar(l, TW_FX_MUL, fits, step);
        value = tw_lower_guarded(l, TW_FX_SLL, value, shift, 1, ldexp(1, bits) - 1);
        total = tw_lower_binary(l, TW_FX_ADD, total, shift);
    }
    if (shifted)
        *shifted = value;
    return tw_lower_checked(l, total);
}

static double log2_of_mantissa(double x)
{
    return log2(1.5 + x / 2);
}

tw_real tw_real_log2(tw_lowering *l, tw_fixed x)
{
    tw_fx *mantissa;
    tw_fx *shift = tw_lower_headroom(l, tw_lower_scalar(l, TW_FX_MAX, x.value, 1), 31, &mantissa);
    /* The mantissa is from 2^30 to 2^31 - 1. */
    tw_fx *centered = tw_lower_guarded(l, TW_FX_SUB, mantissa, tw_lower_word(l, 3 << 29),
                                       -(1 << 29), (1 << 29) - 1);
    centered = tw_lower_scalar(l, TW_FX_SLL, centered, 2);
    tw_fx *value =
        tw_lower_binary(l, TW_FX_ADD, polynomial(l, log2_of_mantissa, 6, centered, LOG_FRAC_BITS),
                        tw_lower_scalar(l, TW_FX_MUL, shift, -(1 << LOG_FRAC_BITS)));
    tw_range range = {log2(fmax(x.range.min, x.scale)), log2(fmax(x.range.max, x.scale))};
    return tw_real_from(l, (tw_fixed){value, ldexp(1, -LOG_FRAC_BITS), 30 + log2(x.scale), range});
}

tw_real tw_real_log(tw_lowering *l, tw_real x)
{
    tw_fixed centered = tw_real_center(l, x);
    tw_real logarithm = tw_real_log2(l, centered);
    /* What is 0 here is either the guard that the model added, as in x + 1e-20, or really 0. */
    double guard = fmax(x.clamp.min, x.offset->count == 1 ? x.offset->min : 0);
    /* But where calibration met no guard and did meet values under a step, it is one of those. */
    bool underflows = x.range.min > 2 * guard && x.range.min < centered.scale;
    bool is_guarded = guard > 0 && guard < centered.scale / 2 && !underflows;
    if (is_guarded || (x.range.min <= 0 && centered.scale > ldexp(x.range.max, -COARSE_BITS))) {
        tw_fixed y = tw_real_flatten(l, logarithm);
        double lowest = fmax(is_guarded ? log2(guard) : -INFINITY, y.offset - DEEPEST_LOG);
        y.value = tw_lower_select(l, tw_lower_scalar(l, TW_FX_LESS, centered.value, 1),
                                  tw_lower_word(l, tw_round_to_word((lowest - y.offset) / y.scale)),
                                  y.value);
        y.range.min = lowest;
        logarithm = tw_real_from(l, y);
    }
    return tw_real_affine(l, logarithm, M_LN2, 0);
}

static double halving(double x)
{
    return exp2(-x / 2);
}

/* For 2^-x: gives the nearest whole number to x, and 2^bits times the power of what is left. */
static tw_fx *split_exponent(tw_lowering *l, tw_real x, int bits, bool is_coarse, tw_fx **mantissa)
{
    /* Where the operand has enough bits as it is, a single SMUL brings it to these. */
    int frac_bits = EXPONENT_FRAC_BITS;
    if (x.term_count == 1 && x.terms[0].scale->peak > 0) {
        int own = -ilogb(x.terms[0].scale->peak) - 1;
        if (own >= (is_coarse ? 8 : 14) && own < frac_bits)
            frac_bits = own;
    }
    tw_fx *value = tw_real_in_units(l, x, ldexp(1, -frac_bits));
    tw_fx *rest = tw_lower_modular(l, TW_FX_SLL, value, 32 - frac_bits);
    *mantissa = polynomial(l, halving, is_coarse ? 2 : 4, rest, bits);
    return tw_lower_scalar(l, TW_FX_SSRA, value, frac_bits);
}

tw_fixed tw_real_exp2(tw_lowering *l, tw_real x, double top, int bits, bool is_coarse)
{
    tw_range range = {exp2(fmin(x.range.min, top)), exp2(fmin(x.range.max, top))};
    tw_fx *mantissa;
    x = tw_real_clamp(tw_real_affine(l, x, -1, top), -INFINITY, 31);
    tw_fx *shift = split_exponent(l, x, bits, is_coarse, &mantissa);
    return (tw_fixed){tw_lower_binary(l, TW_FX_SSRA, mantissa, shift), exp2(top - bits), 0, range};
}

tw_real tw_real_exp2_up_to(tw_lowering *l, tw_real x, double expected)
{
    double top = fmin(log2(fmax(expected, 1e-30)), 128) + 29 - TW_WIDE_BITS;
    tw_real power =
        tw_real_from(l, tw_real_exp2(l, tw_real_clamp(x, -INFINITY, top), top, 29, false));
    return tw_real_within(power, (tw_range){0, expected});
}

static tw_fx *with_sign_of(tw_lowering *l, tw_fx *value, tw_fx *other)
{
    return tw_lower_negate_where(l, tw_lower_is_negative(l, other), value);
}

/* With no calibration, a divisor that may come near 0 is taken to stay above this much of itself.
 */
static double least_divisor(tw_lowering *l, const tw_fixed *magnitude)
{
    return fmax(magnitude->range.min, l->ranges ? magnitude->scale : magnitude->range.max / 4096);
}

tw_real tw_real_divide(tw_lowering *l, tw_real a, tw_real b, const tw_tensor *result)
{
    if (b.term_count == 0)
        return tw_real_scale(l, a, tw_numbers_divide(l, tw_number(l, 1), b.offset));
    tw_fixed dividend = tw_real_center(l, a), divisor = tw_real_center(l, b);
    tw_fixed size = tw_fixed_abs(l, divisor);
    double largest = tw_magnitude(a.range) / fmax(least_divisor(l, &size), size.scale);
    tw_range range = tw_lower_expected(l, result, (tw_range){-largest, largest});
    double unit = tw_wide_unit(tw_magnitude(range));

    /* The quotient is dividend * mantissa / 2^shift, and the shift may go either way. */
    tw_real exponent = tw_real_affine(l, tw_real_log2(l, size), 1, log2(unit / dividend.scale) - 1);
    tw_fx *mantissa;
    tw_fx *shift = split_exponent(l, tw_real_clamp(exponent, -30, 31), 30, false, &mantissa);
    tw_fx *right = tw_lower_scalar(l, TW_FX_MAX, shift, 0);
    tw_fx *left = tw_lower_guarded(l, TW_FX_SUB, right, shift, 0, 30);
    tw_fx *limit = tw_lower_binary(l, TW_FX_SRA, tw_fx_scalar(&l->builder, INT32_MAX), left);
    tw_fx *value = tw_lower_binary(l, TW_FX_MIN, dividend.value, limit);
    value = tw_lower_binary(l, TW_FX_MAX, value, tw_lower_scalar(l, TW_FX_MUL, limit, -1));
    value = tw_lower_guarded(l, TW_FX_SLL, value, left, -INT32_MAX, INT32_MAX);
    value = tw_lower_binary(l, TW_FX_SMUL, value, with_sign_of(l, mantissa, divisor.value));
    return tw_real_from(l,
                        (tw_fixed){tw_lower_binary(l, TW_FX_SSRA, value, right), unit, 0, range});
}

tw_real tw_real_power(tw_lowering *l, tw_real x, double exponent, const tw_tensor *result)
{
    if (exponent == 0)
        return tw_real_constant(tw_number(l, 1));
    if (exponent == 1)
        return x;
    if (exponent == 2)
        return tw_real_multiply(l, x, x);
    tw_fixed base = tw_real_center(l, x);
    if (exponent == 3) {
        x = tw_real_from(l, base);
        return tw_real_multiply(l, tw_real_multiply(l, x, x), x);
    }
    bool is_whole = exponent == rint(exponent);
    tw_fixed size = is_whole ? tw_fixed_abs(l, base) : base;
    size.range.min = fmax(size.range.min, 0);
    double extreme = exponent > 0 ? size.range.max : least_divisor(l, &size);
    double largest = pow(fmax(extreme, size.scale), exponent);
    tw_range range = tw_lower_expected(l, result, (tw_range){-largest, largest});

    tw_real logarithm = tw_real_affine(l, tw_real_log2(l, size), exponent, 0);
    tw_fixed power = tw_real_flatten(l, tw_real_exp2_up_to(l, logarithm, tw_magnitude(range)));
    if (exponent > 0 && size.value->bounds.min <= 0)
        power.value =
            tw_lower_binary(l, TW_FX_MUL, power.value, tw_lower_clamp(l, size.value, 0, 1));
    if (is_whole && fmod(exponent, 2) != 0)
        power.value = with_sign_of(l, power.value, base.value);
    power.range = range;
    return tw_real_from(l, power);
}

static double log2_of_size(double x)
{
    return log2(fmax(fabs(x), FLT_TRUE_MIN));
}

static double sign_of(double x)
{
    return (x > 0) - (x < 0);
}

/* The logarithm of x's magnitude, and an integer with the sign of x. */
static tw_real log2_and_sign(tw_lowering *l, tw_real x, tw_fx **sign)
{
    if (x.term_count == 0) {
        *sign = tw_numbers_constant(l, tw_numbers_map(l, sign_of, x.offset));
        return tw_real_constant(tw_numbers_map(l, log2_of_size, x.offset));
    }
    tw_fixed centered = tw_real_center(l, x);
    *sign = centered.value;
    return tw_real_log2(l, tw_fixed_abs(l, centered));
}

/* 2^logarithm, but negative or 0 where the conditions say so. */
static tw_real signed_power(tw_lowering *l, tw_real logarithm, tw_fx *is_negative, tw_fx *is_zero,
                            const tw_tensor *result)
{
    double largest = exp2(fmin(logarithm.range.max, FLT_MAX_EXP));
    tw_range range = tw_lower_expected(l, result, (tw_range){-largest, largest});
    tw_fixed power = tw_real_flatten(l, tw_real_exp2_up_to(l, logarithm, tw_magnitude(range)));
    power.value = tw_lower_select(l, is_zero, tw_lower_word(l, 0), power.value);
    power.value = tw_lower_negate_where(l, is_negative, power.value);
    power.range = range;
    return tw_real_from(l, power);
}

tw_real tw_real_raise(tw_lowering *l, tw_real base, tw_real exponent, const tw_tensor *result)
{
    if (exponent.term_count == 0 && exponent.offset->count == 1)
        return tw_real_power(l, base, exponent.offset->min, result);
    tw_fx *sign;
    tw_real logarithm = tw_real_multiply(l, log2_and_sign(l, base, &sign), exponent);
    tw_fx *is_odd = tw_lower_scalar(l, TW_FX_AND, tw_real_in_units(l, exponent, 1), 1);
    tw_fx *is_positive =
        tw_lower_binary(l, TW_FX_LESS, tw_lower_word(l, 0), tw_real_center(l, exponent).value);
    return signed_power(
        l, logarithm, tw_lower_binary(l, TW_FX_MIN, is_odd, tw_lower_is_negative(l, sign)),
        tw_lower_binary(l, TW_FX_MIN, is_positive, tw_lower_scalar(l, TW_FX_EQUAL, sign, 0)),
        result);
}

tw_real tw_real_product(tw_lowering *l, tw_real x, unsigned axes, const tw_tensor *result)
{
    tw_fx *sign;
    tw_real logarithm = tw_real_sum(l, tw_real_flatten(l, log2_and_sign(l, x, &sign)), axes);
    tw_fx *negatives =
        tw_lower_reduce(l, TW_FX_REDUCE_SUM, tw_lower_scalar(l, TW_FX_LESS, sign, 0), axes);
    tw_fx *has_zero =
        tw_lower_reduce(l, TW_FX_REDUCE_MAX, tw_lower_scalar(l, TW_FX_EQUAL, sign, 0), axes);
    return signed_power(l, logarithm, tw_lower_scalar(l, TW_FX_AND, negatives, 1), has_zero,
                        result);
}

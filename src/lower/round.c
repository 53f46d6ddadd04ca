/* Rounding to whole numbers, and the ties of QuantizeLinear. */
#include "lower/integers.h"
#include "lower/math.h"
#include "lower/state.h"

#include <limits.h>

/* The most by which a product of a few doubles misses a number that it is meant to be. */
static const double double_error = 1e-12;
/* The same for a float constant, such as the 1/3 of a division by 3. */
static const double float_error = 1e-7;

/* A ratio whose terms are this small, but for powers of two, was chosen, and gives ties often. */
enum { LARGEST_SIMPLE_TERM = 1 << 10 };
/* The fraction bits that show a tie, where no power of two would be exact. */
enum { TIE_BITS = 12 };
enum { LARGEST_EXACT_DIVISOR = 1 << 20 };

static bool is_whole(double x, double error)
{
    return fabs(x - rint(x)) <= error * fabs(x);
}

static tw_fx *is_odd(tw_lowering *l, tw_fx *value)
{
    return tw_lower_scalar(l, TW_FX_AND, value, 1);
}

/* (below + 1) / 2^bits, to the nearest or else the even number. `bits` is above 0. */
static tw_fx *shift_to_even(tw_lowering *l, tw_fx *below, int bits)
{
    tw_fx *odd = is_odd(l, tw_lower_scalar(l, TW_FX_SRA, below, bits));
    return tw_lower_scalar(l, TW_FX_SSRA, tw_lower_add(l, below, odd), bits);
}

static tw_fx *round_shifted(tw_lowering *l, tw_fx *value, int bits, tw_rounding rounding)
{
    int32_t fraction = (1 << bits) - 1;
    if (bits == 0)
        return value;
    if (rounding == TW_ROUND_TO_EVEN)
        return shift_to_even(l, tw_lower_scalar(l, TW_FX_SSUB, value, 1), bits);
    if (rounding == TW_ROUND_TOWARD_ZERO)
        value = tw_lower_add(
            l, value, tw_lower_scalar(l, TW_FX_MUL, tw_lower_is_negative(l, value), fraction));
    if (rounding == TW_ROUND_UP)
        value = tw_lower_scalar(l, TW_FX_SADD, value, fraction);
    return tw_lower_scalar(l, TW_FX_SRA, value, bits);
}

static tw_fx *round_divided(tw_lowering *l, tw_fx *value, int32_t divisor, tw_rounding rounding)
{
    tw_fx *by = tw_lower_word(l, divisor), *zero = tw_lower_word(l, 0);
    if (rounding == TW_ROUND_TOWARD_ZERO)
        return tw_integer_quotient(l, value, by);
    tw_fx *rest = tw_integer_remainder(l, value, by, false);
    tw_fx *down = tw_integer_quotient(l, tw_lower_subtract(l, value, rest), by);
    if (rounding == TW_ROUND_UP)
        return tw_lower_add(l, down, tw_lower_binary(l, TW_FX_LESS, zero, rest));
    if (rounding == TW_ROUND_DOWN)
        return down;
    tw_fx *twice = tw_lower_add(l, tw_lower_scalar(l, TW_FX_SLL, rest, 1), is_odd(l, down));
    return tw_lower_add(l, down, tw_lower_binary(l, TW_FX_LESS, by, twice));
}

tw_fx *tw_real_round(tw_lowering *l, tw_real x, tw_rounding rounding)
{
    /* A scale that is 1 over a whole number stays, so that whole numbers stay whole. */
    tw_fixed flat = tw_real_center(l, x);
    double divisor = 1 / flat.scale;
    int exponent;
    bool is_shift = frexp(flat.scale, &exponent) == 0.5;
    if (!is_shift && divisor <= LARGEST_EXACT_DIVISOR && is_whole(divisor, float_error))
        return round_divided(l, flat.value, (int32_t)rint(divisor), rounding);
    int bits = is_shift ? 1 - exponent : TW_WIDE_BITS - ilogb(fmax(tw_magnitude(x.range), 1));
    bits = (int)tw_max(tw_min(bits, 30), 0);
    tw_fx *value = tw_real_in_units_to(l, tw_real_from(l, flat), ldexp(1, -bits), 0.5);
    return round_shifted(l, value, bits, rounding);
}

/* The k for which x * 2^k is a small odd number; INT_MIN if there is none. */
static int simple_shift(double x)
{
    int shift = ilogb(LARGEST_SIMPLE_TERM) - ilogb(x);
    double scaled = ldexp(x, shift);
    return is_whole(scaled, double_error) ? shift - __builtin_ctzll(llrint(fabs(scaled))) : INT_MIN;
}

/* The fraction bits in which x / unit shows its ties; 0 if it has none but by rare chance. */
static int tie_bits(const tw_real *x, double unit)
{
    int bits = 0;
    bool is_exact = true;
    for (int i = 0; i < x->term_count; i++) {
        const tw_numbers *scale = x->terms[i].scale;
        for (int64_t k = 0; k < scale->count; k++) {
            double ratio = scale->data[k] / unit;
            if (ratio == 0)
                continue;
            int shift = simple_shift(ratio);
            if (shift == INT_MIN && simple_shift(1 / ratio) == INT_MIN)
                return 0;
            is_exact &= shift != INT_MIN;
            bits = (int)tw_max(bits, shift);
        }
    }
    if (!is_exact)
        return TIE_BITS;
    bool has_halves = false;
    for (int64_t k = 0; k < x->offset->count; k++) {
        if (!is_whole(ldexp(x->offset->data[k] / unit, (int)tw_max(bits, 1)), double_error))
            return 0;
        has_halves |= !is_whole(x->offset->data[k] / unit, double_error);
    }
    return (int)tw_max(bits, has_halves);
}

tw_real tw_real_round_ties(tw_lowering *l, tw_real x, double unit, double levels)
{
    int bits = x.term_count ? tie_bits(&x, unit) : 0;
    if (bits == 0)
        return x;
    bits = (int)tw_min(bits, tw_max(TW_FULLEST_BITS - tw_bits_to_count(levels), 1));
    double step = ldexp(unit, -bits);
    tw_range clamp = x.clamp;
    x.clamp = TW_EVERYTHING;
    tw_fx *below = tw_real_in_units_to(l, tw_real_affine(l, x, 1, -step), step, 1.0 / 4);
    tw_fixed whole = {shift_to_even(l, below, bits), unit, 0, x.range};
    return tw_real_clamp(tw_real_from(l, whole), clamp.min, clamp.max);
}

/* What is not linear: products, quotients, logarithms, powers, and smooth functions. */
#ifndef TW_LOWER_MATH_H
#define TW_LOWER_MATH_H

#include "lower/real.h"

typedef enum tw_rounding {
    TW_ROUND_DOWN,
    TW_ROUND_UP,
    TW_ROUND_TOWARD_ZERO,
    TW_ROUND_TO_EVEN
} tw_rounding;

tw_fx *tw_real_round(tw_lowering *l, tw_real x, tw_rounding rounding);

/*
 * `x` rounded to multiples of `unit`, with ties to even, if its scales give it ties; otherwise `x`
 * as it is. Beyond `levels` units it may saturate.
 */
tw_real tw_real_round_ties(tw_lowering *l, tw_real x, double unit, double levels);

/* `x` with integers that are proven to lie within plus and minus `limit`. The offset stays. */
tw_fixed tw_fixed_limit(tw_lowering *l, tw_fixed x, double limit);

/* `x` with integers whose expected magnitude is at least 2^(bits - 1). The offset stays. */
tw_fixed tw_fixed_fill(tw_lowering *l, tw_fixed x, int bits);

/* `x` has no offset. */
tw_fixed tw_fixed_abs(tw_lowering *l, tw_fixed x);

tw_real tw_real_multiply(tw_lowering *l, tw_real a, tw_real b);

/* x where it is above 0, and x * slope elsewhere. */
tw_real tw_real_leak(tw_lowering *l, tw_real x, tw_real slope);

/* A row is the elements along `axes`, a bit for each, which reductions keep as dimensions of 1. */

/* The sum of a longer row would leave each term too few of its 32 bits. */
enum { TW_LONG_ROW = 4096 };

static inline int tw_bits_to_count(double count)
{
    return (int)ceil(log2(count));
}

double tw_row_length(const tw_fx *x, unsigned axes);
tw_fx *tw_lower_reduce(tw_lowering *l, tw_fx_op op, tw_fx *x, unsigned axes);

/* Each row's sum over 2^shift. The bits that the shift would lose are summed apart. */
tw_fx *tw_lower_long_sum(tw_lowering *l, tw_fx *x, unsigned axes, int shift);

tw_real tw_real_sum(tw_lowering *l, tw_fixed x, unsigned axes);

/* power.c */

/*
 * How far each element of a value above 0 can shift left and stay under 2^bits, which may be 31.
 * No element may be that large already. `shifted` may be NULL.
 */
tw_fx *tw_lower_headroom(tw_lowering *l, tw_fx *value, int bits, tw_fx **shifted);

/* `x` has no offset. What is not above 0 counts as one step of it. */
tw_real tw_real_log2(tw_lowering *l, tw_fixed x);

/* The natural logarithm. That of 0 is low enough to serve as a mask. */
tw_real tw_real_log(tw_lowering *l, tw_real x);

/*
 * 2^x, in which 2^top is the integer 2^bits, for `bits` up to 29. Clamp `x` unless it stays under
 * `top`. The error is 0.2% of the result if `is_coarse`, and otherwise 0.0004%.
 */
tw_fixed tw_real_exp2(tw_lowering *l, tw_real x, double top, int bits, bool is_coarse);

/* 2^x, with the usual headroom above `expected`. */
tw_real tw_real_exp2_up_to(tw_lowering *l, tw_real x, double expected);

/* Precise whatever the size of each divisor. `result` is the tensor that it will be. */
tw_real tw_real_divide(tw_lowering *l, tw_real a, tw_real b, const tw_tensor *result);

/* x^exponent. A whole exponent keeps the sign of `x`; for any other, x counts as 0 or more. */
tw_real tw_real_power(tw_lowering *l, tw_real x, double exponent, const tw_tensor *result);

/* The same for any exponents. One that is not whole takes the magnitude of its base. */
tw_real tw_real_raise(tw_lowering *l, tw_real base, tw_real exponent, const tw_tensor *result);

/* The product of each row. */
tw_real tw_real_product(tw_lowering *l, tw_real x, unsigned axes, const tw_tensor *result);

/* rows.c */

typedef struct tw_exponentials {
    tw_fixed largest;      /* of each row */
    tw_real below_largest; /* x - largest */
    tw_fixed terms;        /* e to the power of that */
    tw_real log2_sum;      /* of each row's terms */
} tw_exponentials;

/* `is_coarse` is enough for results that go to 8 bits. */
tw_exponentials tw_real_exponentials(tw_lowering *l, tw_fixed x, unsigned axes, bool is_coarse);

/* x less the mean of its row. */
tw_fixed tw_fixed_deviations(tw_lowering *l, tw_fixed x, unsigned axes);

/* For `x` with no offset: x / sqrt(its row's mean square + epsilon), and that root itself. */
tw_real tw_real_standardize(tw_lowering *l, tw_fixed x, unsigned axes, double epsilon);
tw_real tw_real_root_mean_square(tw_lowering *l, tw_fixed x, unsigned axes);

/* curve.c */

/* A node of one float operand, at `x`, by straight segments. It is straight outside `curved`. */
tw_real tw_real_curve(tw_lowering *l, const tw_node *node, tw_real x, tw_range curved);

/* table.c */

/* An element-wise node, on vectors of `count` elements. A NULL operand is the node's constant. */
void tw_lower_sample(tw_lowering *l, const tw_node *node, const void *const *operands, void *result,
                     int count);

#endif

/*
 * Real numbers in a lowering. Scales, offsets, one addition and a clamp are carried along and not
 * computed, until a reader asks for integers. All of them then become one short epilogue.
 *
 * No function here gives a NULL value: after a failure, a stand-in takes its place.
 */
#ifndef TW_LOWER_REAL_H
#define TW_LOWER_REAL_H

#include "lower/numbers.h"

#include <math.h>

/* A 32-bit tensor's expected magnitude is about 2^24, which leaves 128 times that as headroom. */
enum { TW_WIDE_BITS = 24 };

/* The most bits that it may fill, so that 16 times as much still fits. */
enum { TW_FULLEST_BITS = 27 };

typedef struct tw_term {
    tw_fx *value;
    const tw_numbers *scale;
    double extent; /* the expected magnitude of value * scale */
    double reach;  /* that of the value itself */
} tw_term;

/* Stands for clamp(the sum of each term's value * scale, + offset). A constant has no terms. */
typedef struct tw_real {
    tw_term terms[2];
    int term_count;
    const tw_numbers *offset;
    tw_range clamp;
    tw_range range;   /* expected, not proven */
    bool is_delicate; /* it gives up no bits to save an instruction */
} tw_real;

/* The 256 levels of a quantized tensor: integer n of `type` stands for (n - zero) * scale. */
typedef struct tw_levels {
    double scale;
    int zero;
    tw_fx_type type;
} tw_levels;

tw_range tw_range_of_levels(const tw_levels *levels);

/* The largest magnitude that a value can have. */
static inline double tw_bound(const tw_fx *value)
{
    return tw_magnitude((tw_range){value->bounds.min, value->bounds.max});
}

/* Tensors. */

tw_real tw_lower_real(tw_lowering *l, const tw_tensor *tensor);
void tw_lower_define(tw_lowering *l, const tw_tensor *tensor, tw_real x);

/* A tensor as tw_real_flatten gives it, computed once for all who ask. */
tw_fixed tw_lower_flat(tw_lowering *l, const tw_tensor *tensor);

/* Defines a node's first output, and gives TW_OK: failures are the driver's to report. */
tw_status tw_lower_finish(tw_lowering *l, const tw_node *node, tw_real x);

/* The same, for an `x` that has the output's elements in another shape. */
tw_status tw_lower_finish_reshaped(tw_lowering *l, const tw_node *node, tw_real x);

/* Whether a tensor is a constant, or is computed from constants alone. */
bool tw_lower_is_constant(const tw_lowering *l, const tw_tensor *tensor);
/* The elements of such a tensor. */
const void *tw_lower_data(tw_lowering *l, const tw_tensor *constant);

/*
 * `derived`, narrowed by what calibration saw of the tensor, or by the levels that it ends in, and
 * then to the part that matters to its readers. `tensor` may be NULL.
 */
tw_range tw_lower_expected(const tw_lowering *l, const tw_tensor *tensor, tw_range derived);

/* The levels that all of a tensor is quantized to, at once or after moves and clamps; or NULL. */
const tw_levels *tw_lower_destination(const tw_lowering *l, const tw_tensor *tensor);

/* The levels of a QuantizeLinear to 8 bits with one scale. False for any other node. */
bool tw_lower_levels(tw_lowering *l, const tw_node *node, tw_levels *out);

/* `x`, which is to become `tensor` after some moves, in the form that is cheapest to move. */
tw_fixed tw_lower_settle(tw_lowering *l, tw_real x, const tw_tensor *tensor);

/* The values that an integer or boolean dtype holds. */
tw_range tw_lower_dtype_range(tw_dtype dtype);

/* Primitives. */

tw_fx *tw_lower_checked(tw_lowering *l, tw_fx *value);
tw_fx *tw_lower_binary(tw_lowering *l, tw_fx_op op, tw_fx *a, tw_fx *b);
tw_fx *tw_lower_scalar(tw_lowering *l, tw_fx_op op, tw_fx *a, int32_t b);
/* As tw_fx_modular and tw_fx_guarded. */
tw_fx *tw_lower_modular(tw_lowering *l, tw_fx_op op, tw_fx *a, int32_t b);
tw_fx *tw_lower_guarded(tw_lowering *l, tw_fx_op op, tw_fx *a, tw_fx *b, double low, double high);
/* Saturating only where the bounds ask for it. */
tw_fx *tw_lower_add(tw_lowering *l, tw_fx *a, tw_fx *b);
tw_fx *tw_lower_subtract(tw_lowering *l, tw_fx *a, tw_fx *b);
tw_fx *tw_lower_multiply(tw_lowering *l, tw_fx *a, tw_fx *b);
tw_fx *tw_lower_select(tw_lowering *l, tw_fx *condition, tw_fx *if_true, tw_fx *if_false);
tw_fx *tw_lower_word(tw_lowering *l, int32_t value);
tw_fx *tw_lower_clamp(tw_lowering *l, tw_fx *a, double low, double high);
tw_fx *tw_lower_abs(tw_lowering *l, tw_fx *a);
tw_fx *tw_lower_is_negative(tw_lowering *l, tw_fx *a);
tw_fx *tw_lower_negate_where(tw_lowering *l, tw_fx *condition, tw_fx *a);
/* Into the range of an integer dtype, as its arithmetic wraps. */
tw_fx *tw_lower_wrap(tw_lowering *l, tw_fx *value, tw_dtype dtype);
/* Does nothing to a value of that type. */
tw_fx *tw_lower_retype(tw_lowering *l, tw_fx *a, tw_fx_type type);

/* Making reals. */

tw_real tw_real_constant(const tw_numbers *numbers);
tw_real tw_real_of(tw_lowering *l, tw_fx *value, const tw_numbers *scale, const tw_numbers *offset);
tw_real tw_real_integers(tw_lowering *l, tw_fx *value);
tw_real tw_real_from(tw_lowering *l, tw_fixed x);
/* `x`, known to lie in `range`. */
tw_real tw_real_within(tw_real x, tw_range range);

/* Arithmetic that mostly costs nothing yet. */

tw_real tw_real_scale(tw_lowering *l, tw_real x, const tw_numbers *factor);
tw_real tw_real_shift(tw_lowering *l, tw_real x, const tw_numbers *addend);
tw_real tw_real_affine(tw_lowering *l, tw_real x, double factor, double addend);
tw_real tw_real_add(tw_lowering *l, tw_real a, tw_real b);
tw_real tw_real_clamp(tw_real x, double low, double high);

/* Computing them. Values that do not fit saturate. */

/* Whether it is one value with one scale and one offset, and so flattens at no cost. */
bool tw_real_is_flat(const tw_real *x);
/* In whichever scale and offset is cheapest, and precise enough. */
tw_fixed tw_real_flatten(tw_lowering *l, tw_real x);
/* The same, with no offset. */
tw_fixed tw_real_center(tw_lowering *l, tw_real x);
/* The nearest multiples of `unit`. */
tw_fx *tw_real_in_units(tw_lowering *l, tw_real x, double unit);
/* The same, where an error of `tolerance` units is all that the constants may add. */
tw_fx *tw_real_in_units_to(tw_lowering *l, tw_real x, double unit, double tolerance);
tw_fixed tw_real_quantize(tw_lowering *l, tw_real x, const tw_levels *levels);

/* The unit of a 32-bit tensor of that magnitude. */
double tw_wide_unit(double magnitude);

#endif

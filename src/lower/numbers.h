/* Constant arrays of real numbers that broadcast: the scales and offsets of a lowering. */
#ifndef TW_LOWER_NUMBERS_H
#define TW_LOWER_NUMBERS_H

#include "lower/lower.h"

/* Never changed once made. An array whose elements are all equal has rank 0. */
typedef struct tw_numbers {
    tw_shape shape;
    int64_t count;
    const double *data;
    double min, max;
    double least, peak; /* of the magnitudes */
} tw_numbers;

/* Keeps `data`, which must last as long as the lowering. */
const tw_numbers *tw_numbers_new(tw_lowering *l, const tw_shape *shape, const double *data);
const tw_numbers *tw_number(tw_lowering *l, double value);

/* A constant tensor's elements. Infinities become finite, and NaN becomes 0. */
const tw_numbers *tw_numbers_of(tw_lowering *l, const tw_tensor *constant);

/* The same elements, laid along `axis` of a tensor of rank `rank`. */
const tw_numbers *tw_numbers_along(tw_lowering *l, const tw_numbers *a, int axis, int rank);

const tw_numbers *tw_numbers_map(tw_lowering *l, double (*function)(double), const tw_numbers *a);
const tw_numbers *tw_numbers_zip(tw_lowering *l, double (*function)(double, double),
                                 const tw_numbers *a, const tw_numbers *b);
const tw_numbers *tw_numbers_add(tw_lowering *l, const tw_numbers *a, const tw_numbers *b);
const tw_numbers *tw_numbers_subtract(tw_lowering *l, const tw_numbers *a, const tw_numbers *b);
const tw_numbers *tw_numbers_multiply(tw_lowering *l, const tw_numbers *a, const tw_numbers *b);
/* Gives 0 where the divisor is 0. */
const tw_numbers *tw_numbers_divide(tw_lowering *l, const tw_numbers *a, const tw_numbers *b);
const tw_numbers *tw_numbers_times(tw_lowering *l, const tw_numbers *a, double factor);

/* Rounded and saturated to a 32-bit constant. */
tw_fx *tw_numbers_constant(tw_lowering *l, const tw_numbers *a);
int32_t tw_round_to_word(double value);

/* Widens `range` to hold `value`, unless that is infinite; then it goes to `infinities`. */
void tw_include_number(tw_range *range, tw_range *infinities, double value);
/* A range that has room for what stands for the infinities, which saturate. */
tw_range tw_range_with_infinities(tw_range range, tw_range infinities);
tw_range tw_numbers_range(const tw_numbers *a);

#endif

/*
 * Fixed point has neither infinity nor NaN. An infinite mask is a value that has saturated, and
 * where the model would get NaN is found from the operands that would give it.
 */
#ifndef TW_LOWER_NONFINITE_H
#define TW_LOWER_NONFINITE_H

#include "lower/real.h"

/* Each gives 1 or 0, in a shape that broadcasts to the tensor's. `sign` is 1 or -1. */
tw_fx *tw_lower_is_nan(tw_lowering *l, const tw_tensor *tensor);
tw_fx *tw_lower_is_infinity(tw_lowering *l, const tw_tensor *tensor, int sign);

/* Where a tensor holds infinity or the largest float. NULL if it never does. */
tw_fx *tw_lower_is_extreme(tw_lowering *l, const tw_tensor *tensor, int sign);

#endif

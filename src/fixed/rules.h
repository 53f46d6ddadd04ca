/* What the builder applies to each new primitive: its shape rule, its bounds and its evaluation. */
#ifndef TW_FIXED_RULES_H
#define TW_FIXED_RULES_H

#include "fixed/fixed.h"

/* Fails unless the rank is allowed and the tensor has from 1 to 2^31 - 1 elements. */
tw_status tw_fx_check_shape(const tw_shape *shape, tw_error *err);

/* Checks a primitive's operands and attributes, and sets what they decide of its type and shape. */
tw_status tw_fx_infer(tw_fx *value, tw_error *err);

/* Sets `bounds` and `may_wrap` of any value but an input, from its data or its operands' bounds. */
void tw_fx_prove_bounds(tw_fx *value);

/*
 * Evaluates one primitive. Here every tensor is held in 32 bits, whatever its type. For a binary
 * op, SELECT or NARROW, `out` may be an operand of the result's shape.
 */
tw_status tw_fx_compute(const tw_fx *value, const int32_t *const *in, int32_t *out, tw_error *err);
tw_status tw_fx_compute_contraction(const tw_fx *value, const int32_t *const *in, int32_t *out,
                                    tw_error *err);

/* Evaluates a primitive of constants into `data`, which is of its type. */
tw_status tw_fx_fold(const tw_fx *value, void *data, tw_error *err);

#endif

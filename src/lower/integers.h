/*
 * A model's own integer arithmetic. Up to 32 bits it wraps as the model's does. The device has no
 * wider integers, so int64 saturates; where calibration saw it pass 32 bits, it is carried as a
 * real number, which only a Cast to a real type, a Mod, or more such arithmetic may read.
 */
#ifndef TW_LOWER_INTEGERS_H
#define TW_LOWER_INTEGERS_H

#include "lower/real.h"

/* `op` is ADD, SUB or MUL. */
tw_fx *tw_integer_arithmetic(tw_lowering *l, tw_fx_op op, tw_fx *a, tw_fx *b, tw_dtype dtype);
tw_fx *tw_integer_power(tw_lowering *l, tw_fx *base, uint64_t exponent, tw_dtype dtype);

/* Rounds toward zero. A divisor of 0 counts as 1. */
tw_fx *tw_integer_quotient(tw_lowering *l, tw_fx *a, tw_fx *b);
/* With the sign of the dividend if `truncates`, and otherwise that of the divisor. */
tw_fx *tw_integer_remainder(tw_lowering *l, tw_fx *a, tw_fx *b, bool truncates);

/* Over `axes`. Saturates. */
tw_fx *tw_integer_sum(tw_lowering *l, tw_fx *x, unsigned axes);

/* Whether a tensor is int64 arithmetic that is carried as a real number. */
bool tw_is_long_integer(const tw_lowering *l, const tw_tensor *tensor);

/* Such a tensor's exact remainder, from those of the numbers that it is made of. */
tw_fx *tw_long_remainder(tw_lowering *l, const tw_tensor *tensor, const tw_tensor *divisor);

/* Fails the lowering if `node` cannot read its operands, and warns if its results saturate. */
void tw_check_integers(tw_lowering *l, const tw_node *node);
/* The same for a port. */
void tw_check_integer_port(tw_lowering *l, const tw_tensor *tensor);

#endif

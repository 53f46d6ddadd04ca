/* The operands of contractions, which must be bytes, and what their zero points add. */
#ifndef TW_LOWER_CONTRACT_H
#define TW_LOWER_CONTRACT_H

#include "lower/real.h"
#include "quant/traits.h"

/* A variable tensor as bytes. One that the model left in floating point is quantized here. */
tw_fx *tw_lower_bytes(tw_lowering *l, const tw_tensor *tensor, tw_levels *levels);

/* The lowest `count` bytes of each word, along an `axis` of 1. One kernel makes them all. */
tw_fx *tw_lower_spread_bytes(tw_lowering *l, tw_fx *words, int axis, int count);

/* Constant weights: code * scale, where the codes of one channel span 256 values at most. */
typedef struct tw_codes {
    int16_t *data;
    tw_shape shape;
    const tw_numbers *scale; /* one, or one for each channel */
} tw_codes;

/* A constant, with its own scales if they are one or lie along `axis`, and otherwise new ones. */
tw_codes tw_lower_codes(tw_lowering *l, const tw_tensor *constant, int axis);

/* Codes as a constant of signed bytes: code = byte + shift, for each channel along `axis`. */
typedef struct tw_weight_bytes {
    tw_fx *value;
    const tw_numbers *shift;
    const tw_numbers *sums; /* of each channel's codes */
} tw_weight_bytes;

tw_weight_bytes tw_lower_weight_bytes(tw_lowering *l, const tw_codes *codes, int axis);

/* groups.c: the bytes that the device makes of a matrix with groups, and each column's `scale`. */
tw_weight_bytes tw_lower_groups(tw_lowering *l, const tw_tensor *weights, const tw_numbers **scale);

/*
 * This many products of a byte and a weight fit in 32 bits, with what their zero points add, and
 * half as many of two activations. A longer sum is made in parts.
 */
enum { TW_LONGEST_SUM = 1 << 15 };

/* Adds one of `count` parts to `total`, which is NULL at first and counts in tw_part_step. */
tw_fx *tw_lower_add_part(tw_lowering *l, tw_fx *total, tw_fx *part, int64_t count);
double tw_part_step(int64_t count);

/* x [N,C,H,W] with codes [M,C/groups,kh,kw], to an output of `size`: height, then width. */
tw_real tw_lower_convolution(tw_lowering *l, tw_fx *x, const tw_levels *levels,
                             const tw_codes *codes, const tw_fx_window *window, int64_t groups,
                             const int64_t *size);

#endif

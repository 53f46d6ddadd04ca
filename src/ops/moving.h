/* What the operators that move data share: strided copies, and picking along an axis. */
#ifndef TW_OPS_MOVING_H
#define TW_OPS_MOVING_H

#include "lower/lower.h"
#include "ops/operands.h"

/* Elements of an array, in the order of a result. Tile needs two axes for each of its own. */
typedef struct tw_walk {
    int rank;
    int64_t offset, counts[2 * TW_MAX_RANK], strides[2 * TW_MAX_RANK];
} tw_walk;

/* Adds an innermost axis. */
void tw_walk_add(tw_walk *walk, int64_t count, int64_t stride);

/* Copies the elements, each of `size` bytes, to consecutive places. */
void tw_walk_copy(const tw_walk *walk, size_t size, const void *from, void *to);

/* A tw_op's `eval`: output 0 has the bytes of input 0. */
tw_status tw_eval_copy(const tw_node *node, const void *const *in, void *const *out, tw_error *err);

/* Element `at` of an array of indices into a dimension, where one below zero counts from its end.
 */
tw_status tw_read_index(const tw_tensor *indices, const void *data, int64_t at, int64_t dim,
                        int64_t *out, tw_error *err);

/* `count` positions along one axis, from `start` in steps of `step`, which may be 0. */
tw_fx *tw_fx_run(tw_fx_builder *b, tw_fx *x, int axis, int64_t start, int64_t step, int64_t count);

/* The given positions along one axis. A few regular runs are slices, which are only addressing. */
tw_fx *tw_fx_pick(tw_fx_builder *b, tw_fx *x, int axis, const int32_t *positions, int64_t count);

/* 0, `step`, twice that and so on, followed by `trailing` axes of 1. */
tw_fx *tw_lower_counting(tw_lowering *l, int64_t count, int64_t step, int trailing);

/* As tw_fx_reshape, but never NULL. */
tw_fx *tw_lower_reshape(tw_lowering *l, tw_fx *x, tw_shape shape);

/* Defines output 0 as `value` in that output's shape, with the scale and offset of `like`. */
tw_status tw_lower_moved(tw_lowering *l, const tw_node *node, tw_fixed like, tw_fx *value);

#endif

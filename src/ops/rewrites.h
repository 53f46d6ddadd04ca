/* Rewrites for the forms of an operator that its own lowering does not take. */
#ifndef TW_OPS_REWRITES_H
#define TW_OPS_REWRITES_H

#include "ops/operands.h"
#include "passes/steps.h"

/* As TW_REQUIRE, for a valid node that has no rewrite. */
#define TW_SUPPORT(condition, ...)                                  \
    do {                                                            \
        if (!(condition))                                           \
            return tw_fail(err, TW_ERROR_UNSUPPORTED, __VA_ARGS__); \
    } while (0)

/* The most elements that a rewrite may make by pairing each of one tensor with each of another. */
enum { TW_MOST_PAIRS = 1 << 26 };

/* patches.c: three spatial axes, computed weights, and a MaxPool's indices. */
tw_status tw_expand_conv(tw_steps *s, tw_error *err);
tw_status tw_expand_pool(tw_steps *s, tw_error *err);

/* volumes.c */
tw_tensor *tw_step_conv_3d(tw_steps *s, tw_tensor *depths);
tw_tensor *tw_step_pool_3d(tw_steps *s);

/* statistics.c: computed weights or statistics, and further outputs. */
tw_status tw_expand_batch_norm(tw_steps *s, tw_error *err);
tw_status tw_expand_channel_norm(tw_steps *s, tw_error *err);
tw_status tw_expand_layer_norm(tw_steps *s, tw_error *err);

/* products.c: integers, and a Gemm of more than matrices. */
tw_status tw_expand_matmul(tw_steps *s, tw_error *err);
tw_status tw_expand_gemm(tw_steps *s, tw_error *err);
/* Bytes less their zero point, which may be NULL, as int32. It varies along `axis`, if at all. */
tw_tensor *tw_step_centered(tw_steps *s, tw_tensor *bytes, tw_tensor *zero, int axis);

/* selection.c */
tw_status tw_expand_nonzero(tw_steps *s, tw_error *err);

#endif

/*
 * Constant weights, as the MAC streams them: a matrix of words with a column for each output
 * channel, and a row for each word and tap that is summed. Further rows hold the epilogue's
 * constants that vary only by channel, so that one transfer brings all that a layer needs.
 */
#ifndef TW_COMPILE_WEIGHTS_H
#define TW_COMPILE_WEIGHTS_H

#include "compile/operands.h"
#include "compile/storage.h"

/* A convolution's groups are joined in bundles, whose channels fill whole words. */
typedef struct tw_bundles {
    int64_t count, groups;   /* the second in each bundle */
    int64_t inputs, outputs; /* channels of each */
} tw_bundles;

tw_bundles tw_conv_bundles(const tw_fx *conv);

/*
 * Whether a window's rows are the outermost axis of the sum, so that neighbouring results can share
 * their planes. A long sum has the channels there, since it is cut along them.
 */
bool tw_sums_row_by_row(const tw_fx *conv);

/* Whether the right operand is one constant matrix for the whole result. */
bool tw_has_constant_weights(const tw_fx *contraction);

/* Comes after the kernel's reduced axes have been added. */
void tw_add_constant_weights(const tw_storage *s, tw_nest *nest, const tw_group *group,
                             const int32_t *factors);

/*
 * If each run of 32 weights down a column of a MatMul's constant is nibbles times one factor: those
 * factors, by run and then by column, for the call above. Otherwise NULL.
 */
const int32_t *tw_find_factors(const tw_plan *plan, const tw_fx *matmul);

/* Has the MACs sum packed bytes, each into an accumulator of its own. */
void tw_add_unit_weights(tw_nest *nest);

#endif

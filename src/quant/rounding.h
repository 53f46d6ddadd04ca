/* How a contraction's weights become integers. */
#ifndef TW_QUANT_ROUNDING_H
#define TW_QUANT_ROUNDING_H

#include "quant/statistics.h"

/* The groups of a transposed convolution share their scales. */
int64_t tw_weight_scale_count(const tw_weights *weights);

/* A positive scale for each output channel. Inside the arena's guard. */
float *tw_choose_weight_scales(const tw_weights *weights, int bits, tw_arena *arena);

/*
 * Gives a level for each weight. With an `excerpt` of the inputs, of one group, each channel makes
 * up for the errors of those before it. Inside the arena's guard.
 */
int8_t *tw_round_weights(const tw_weights *weights, int bits, const float *scales,
                         const tw_excerpt *excerpt, tw_arena *arena);

/*
 * The same with 4 bits, for a matrix with a row for each input, and a `group`. Each group's scale
 * is a whole multiple of its output's, so this gives bytes, and fills in the `scales` of those. In
 * choosing, an input's errors count by its mean square.
 */
int8_t *tw_round_in_groups(const tw_weights *weights, const tw_statistics *inputs, float *scales,
                           tw_arena *arena);

/* Takes from `bias` what rounding adds to each output channel at the inputs' means. */
void tw_correct_bias(const tw_weights *weights, const float *scales, const int8_t *levels,
                     const double *means, float *bias, tw_arena *arena);

#endif

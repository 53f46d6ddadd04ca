/* What the quantizer asks of tensors and nodes. */
#ifndef TW_QUANT_TRAITS_H
#define TW_QUANT_TRAITS_H

#include "graph/op.h"

/* A float tensor that is computed at run time. `tensor` may be NULL. */
bool tw_is_activation(const tw_tensor *tensor);

/* Its outputs are elements of its inputs, so that it can work on their bytes. */
bool tw_moves_data(const tw_node *node);

/* Whether a contraction has it as an operand, as opposed to a bias. */
bool tw_is_contracted(const tw_tensor *tensor);

/* Whether a constant matrix has 4 bits, and a scale for each group of 8 or more rows of a column.
 */
bool tw_has_groups(const tw_tensor *weights);

/* Element i of a tensor is in channel i / stride % count. Reshaping does not change that. */
typedef struct tw_channels {
    int64_t count, stride;
} tw_channels;

/* A contraction's float weights, as rows of cells. A cell holds the taps of one channel pair. */
typedef struct tw_weights {
    float *data;
    int64_t groups, rows, cells, taps;
    int output_axis; /* 0 when a row is an output channel, 1 when it is an input channel */
    tw_channels in, out;
    int64_t group; /* so many input channels of an output share a scale, or all if it is 0 */
} tw_weights;

/* Cell j of a row joins input channel in + j * in_step to output channel out + j * out_step. */
typedef struct tw_weight_row {
    float *data;
    int64_t in, in_step, out, out_step;
} tw_weight_row;

/* False unless `node` contracts an activation with constant weights that have such channels. */
bool tw_find_weights(const tw_node *node, tw_weights *out);
tw_weight_row tw_weights_row(const tw_weights *weights, int64_t row);

#endif

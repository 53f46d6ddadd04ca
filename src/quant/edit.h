/* Small graph edits that the quantizer's passes share. All run inside the graph arena's guard. */
#ifndef TW_QUANT_EDIT_H
#define TW_QUANT_EDIT_H

#include "quant/grid.h"

/* These three name their result after `like`, with a suffix. */

tw_tensor *tw_new_constant(tw_graph *graph, const tw_tensor *like, const char *suffix,
                           tw_dtype dtype, const tw_shape *shape, const void *data);

/* A tensor of the same shape. */
tw_tensor *tw_new_tensor(tw_graph *graph, const tw_tensor *like, const char *suffix,
                         tw_dtype dtype);

/* Computes `out` before `before`, or last when that is NULL. Trailing operands may be NULL. */
tw_node *tw_emit(tw_graph *graph, tw_node *before, const char *op_type, tw_tensor *out,
                 tw_tensor *a, tw_tensor *b, tw_tensor *c);

/* Puts a QuantizeLinear of `x` and its DequantizeLinear before `before`, and gives the result. */
tw_tensor *tw_emit_rounding(tw_graph *graph, tw_node *before, tw_tensor *x, const tw_grid *grid);

/* The elements of a float constant that is input `index`, copied first if anything else reads it.
 */
float *tw_own_constant(tw_graph *graph, tw_node *node, int index);

/*
 * Where a contraction has one constant to add to each output channel: its own third input, or an
 * Add that alone reads a MatMul. Gives that node and the input's index, or NULL.
 */
tw_node *tw_find_bias(tw_node *node, const tw_weights *weights, int *index);

/* That bias for editing, after making one of zeros for a Conv or Gemm with none. Else NULL. */
float *tw_own_bias(tw_graph *graph, tw_node *node, const tw_weights *weights);

#endif

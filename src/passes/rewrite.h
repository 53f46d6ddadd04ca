/*
 * The passes of tw_graph_simplify, and the edits that they share. All run inside the guard of the
 * graph's arena.
 *
 * A pass is one sweep over a linked graph, and the driver prunes after it. These edits add to the
 * lists of users but never take from them, so that within a sweep a list may be too long, which
 * only makes a pass cautious. New tensors have no shape until the next tw_fold_constants.
 */
#ifndef TW_PASSES_REWRITE_H
#define TW_PASSES_REWRITE_H

#include "graph/op.h"
#include "passes/passes.h"

enum { TW_OLDEST_OPSET = 7, TW_LEAST_WORKING_OPSET = 13, TW_NEWEST_OPSET = 29 };

tw_status tw_pin_inputs(tw_graph *graph, const tw_input_shape *shapes, int count, tw_error *err);
/* Those that have been given data. */
void tw_drop_constant_inputs(tw_graph *graph);
/* To `opset`, or to the newest that the graph or one of its nodes already has. */
tw_status tw_raise_opset(tw_graph *graph, int opset, tw_error *err);
/* Goes back from an opset that onnxruntime cannot quantize in, where that changes nothing. */
tw_status tw_settle_opset(tw_graph *graph, tw_error *err);
tw_status tw_check_attributes(tw_graph *graph, tw_error *err);
tw_status tw_state_shapes_plainly(tw_graph *graph, tw_error *err);
tw_status tw_use_float32(tw_graph *graph, tw_error *err);
/* Infers every shape too. A node that it cannot resolve gets the reason in `unresolved`. */
tw_status tw_fold_constants(tw_graph *graph, tw_error *err);
/* The same, with the rewrites that only a graph for the device may have. */
tw_status tw_fold_for_device(tw_graph *graph, tw_error *err);
tw_status tw_drop_idle_nodes(tw_graph *graph, tw_error *err);
tw_status tw_fold_into_layers(tw_graph *graph, tw_error *err);
tw_status tw_rewrite_as_qdq(tw_graph *graph, tw_error *err);
tw_status tw_move_quantized_weights(tw_graph *graph, tw_error *err);
tw_status tw_cancel_transposes(tw_graph *graph, tw_error *err);
tw_status tw_nest_concats(tw_graph *graph, tw_error *err);
/* These two raise the opset as they need, but only in a graph that is resolved. */
tw_status tw_fuse_norms(tw_graph *graph, tw_error *err);
tw_status tw_fuse_activations(tw_graph *graph, tw_error *err);

/* Whether every node is understood. */
bool tw_is_resolved(const tw_graph *graph);

/* Sets what it can of the element types of an unresolved node's outputs. */
void tw_guess_dtypes(tw_node *node);
/* The same for what an unknown operator gives, from the nodes that read it. */
void tw_guess_dtypes_from_readers(tw_graph *graph);

/* After an output, since those names, unlike a node's, are unique across subgraphs too. */
const char *tw_derived_name(tw_graph *graph, const tw_node *node, const char *suffix);

void tw_use(tw_graph *graph, tw_node *node, int index, tw_tensor *tensor);

/* Makes the node another operator of one input, with no attributes. */
void tw_become(tw_graph *graph, tw_node *node, const char *op_type, tw_tensor *input);
/* A Reshape of `input` to the shape that the node's output has. */
void tw_become_reshape(tw_graph *graph, tw_node *node, tw_tensor *input);

/* Removes a node whose first output equals `source`. An Identity stays if both names must. */
void tw_bypass(tw_graph *graph, tw_node *node, tw_tensor *source);

/* Each adds a node of one input and one output, named after `node`, and gives it. */
tw_node *tw_add_before(tw_graph *graph, tw_node *node, const char *op_type, tw_tensor *input);
tw_node *tw_wrap_input(tw_graph *graph, tw_node *node, int index, const char *op_type);
tw_node *tw_wrap_output(tw_graph *graph, tw_node *node, int index, const char *op_type);

/* The same, for a node of two inputs, of which the second may be a list. Each gives the result. */
tw_tensor *tw_add_binary(tw_graph *graph, tw_node *node, const char *op_type, tw_tensor *a,
                         tw_tensor *b);
tw_tensor *tw_add_with_ints(tw_graph *graph, tw_node *node, const char *op_type, tw_tensor *input,
                            const int64_t *values, int count);
tw_tensor *tw_add_transpose(tw_graph *graph, tw_node *node, tw_tensor *input, const int64_t *perm,
                            int rank);

/* Makes input `index` a new constant. NULL data gives zeros. */
tw_tensor *tw_use_constant(tw_graph *graph, tw_node *node, int index, tw_dtype dtype,
                           const tw_shape *shape, const void *data);
void tw_use_ints(tw_graph *graph, tw_node *node, int index, const int64_t *values, int count);
void tw_set_ints(tw_graph *graph, tw_node *node, const char *name, const int64_t *values,
                 int count);

/* Whether `tensor`, which may be NULL, is a constant whose elements are all one `*value`. */
bool tw_uniform_value(const tw_tensor *tensor, double *value);
bool tw_is_all(const tw_tensor *tensor, double value);

/* Of a node of two inputs, the one beside `known`. NULL for any other node, or for none. */
tw_tensor *tw_input_beside(const tw_node *node, const tw_tensor *known);

/* The resolved node of one of those operators that gives `tensor`, or NULL. */
tw_node *tw_made_by(const tw_tensor *tensor, const char *op_types);

/* Of a resolved Transpose, with no axis below zero. */
void tw_transpose_perm(const tw_node *node, int64_t perm[TW_MAX_RANK]);
/* Whether transposing moves no element. */
bool tw_keeps_order(const tw_shape *shape, const int64_t *perm);

#endif

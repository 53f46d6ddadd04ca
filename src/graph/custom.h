/*
 * Custom ops in memory. A file holds one as a call to a local function. A simplified graph holds
 * the function's nodes in line, so that every pass and the quantizer treat them as any others,
 * between marker nodes that nothing is fused across:
 *
 *     operand -> Enter -> body ... -> Call -> result
 *                   \-----------------/
 *
 * Enter gives a copy for the body, and a handle for Call. Call takes the body's results and then
 * the operands: handles, or the constants themselves, which the body reads directly.
 */
#ifndef TW_GRAPH_CUSTOM_H
#define TW_GRAPH_CUSTOM_H

#include "base/call.h"
#include "graph/graph.h"

#define TW_MARKER_DOMAIN "tilewright.marker"

bool tw_is_enter(const tw_node *node);
bool tw_is_call(const tw_node *node);

/* From the attributes function, constants and scratch_bytes. */
tw_call tw_node_call(const tw_node *node);

/* Operand `index` of a Call, as the graph around the op has it. */
tw_tensor *tw_call_operand(const tw_node *call, int index);

static inline int tw_call_operand_count(const tw_node *call)
{
    return call->in_count - call->out_count;
}

/* For a tensor of a body that touches a marker, its equal outside. Otherwise NULL. */
const tw_tensor *tw_outer_twin(const tw_tensor *tensor);

/*
 * What the body computes in real arithmetic, with its inner quantization left out. Arrays are of
 * their tensors' dtypes, and those of constant operands are not read.
 */
tw_status tw_eval_unrounded_body(const tw_graph *graph, const tw_node *call,
                                 const void *const *operands, void *const *results, tw_error *err);

/* The rest allocate, so call them under TW_GUARD. Sort the graph after adding markers. */

/* By tensor id: whether it follows from constants alone. */
bool *tw_find_constants(tw_arena *arena, const tw_graph *graph);

/* `inner` names output 0, which is for the body. Output 1 is the handle. */
tw_node *tw_add_enter(tw_graph *graph, const char *op_name, tw_tensor *operand, const char *inner);
tw_node *tw_add_call(tw_graph *graph, const char *op_name, const tw_call *call,
                     tw_tensor *const *in, int in_count, tw_tensor *const *out, int out_count);

#endif

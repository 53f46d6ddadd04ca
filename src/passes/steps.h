/* Steps of which composite operators are made. Each adds nodes before `node`, and gives the last.
 */
#ifndef TW_PASSES_STEPS_H
#define TW_PASSES_STEPS_H

#include "passes/rewrite.h"

/* An operator that is replaced by its steps. A table of them ends in a row without a name. */
typedef struct tw_composite {
    const char *domain, *op_type;
    tw_tensor *(*expand)(tw_graph *graph, tw_node *node); /* NULL when it adds no node */
    unsigned further_outputs; /* a bit for each that `expand` gives by tw_give_output */
} tw_composite;

/* Those that onnxruntime's optimizers write. */
extern const tw_composite tw_onnxruntime_composites[];

/* Makes `value` the node's output `index`, if it has that output. */
void tw_give_output(tw_graph *graph, tw_node *node, int index, tw_tensor *value);

tw_tensor *tw_scalar(tw_graph *graph, float value);
tw_tensor *tw_add_scaled(tw_graph *graph, tw_node *node, tw_tensor *x, float factor);
/* `x` itself when `term` is NULL. */
tw_tensor *tw_add_term(tw_graph *graph, tw_node *node, tw_tensor *x, tw_tensor *term);
/* `x` where the condition holds. */
tw_tensor *tw_add_choice(tw_graph *graph, tw_node *node, tw_tensor *condition, tw_tensor *x,
                         float otherwise);
tw_tensor *tw_add_reshape(tw_graph *graph, tw_node *node, tw_tensor *x, tw_shape shape);
/* Swaps the last two axes. */
tw_tensor *tw_add_flip(tw_graph *graph, tw_node *node, tw_tensor *x, int rank);
/* A slice of the last axis. */
tw_tensor *tw_add_columns(tw_graph *graph, tw_node *node, tw_tensor *x, int64_t start, int64_t end,
                          int64_t step);

/* From [batch, tokens, heads * width] to [batch, heads, tokens, width], and back. */
tw_tensor *tw_split_heads(tw_graph *graph, tw_node *node, tw_tensor *x, int64_t heads);
tw_tensor *tw_join_heads(tw_graph *graph, tw_node *node, tw_tensor *x);

#endif

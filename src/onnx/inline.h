/* Graphs within a graph: local functions and subgraphs. Only inside the graph arena's guard. */
#ifndef TW_ONNX_INLINE_H
#define TW_ONNX_INLINE_H

#include "graph/graph.h"

/* Replaces each call of a local function with its body, unless the op table has that operator. */
tw_status tw_inline_functions(tw_graph *graph, tw_error *err);
tw_status tw_drop_unused_functions(tw_graph *graph, tw_error *err);

/*
 * Puts a copy of the node's subgraph of that name before it. The copy reads `in`, and gives those
 * of `out` that are not NULL.
 */
tw_status tw_inline_subgraph(tw_graph *graph, tw_node *node, const char *name, tw_tensor *const *in,
                             int in_count, tw_tensor **out, int out_count, tw_error *err);

typedef struct tw_subgraph_size {
    int64_t nodes, bytes;
} tw_subgraph_size;

tw_subgraph_size tw_size_of_subgraph(const tw_node *node, const char *name);

/* Its text is not terminated, and is NULL where the node has no such attribute or entry. */
typedef struct tw_listed_string {
    const char *text;
    size_t length;
} tw_listed_string;

/* An entry of a list of strings, which a graph holds only as the file had it. */
tw_listed_string tw_attr_listed_string(const tw_node *node, const char *name, size_t index);

/* Calls `edit` on each subgraph of the node, as a graph, and stores the result in its place. */
tw_status tw_edit_subgraphs(tw_graph *graph, const tw_node *node,
                            tw_status (*edit)(tw_graph *subgraph, void *context, tw_error *err),
                            void *context, tw_error *err);

#endif

/* Makes a custom op of some of a model's nodes. */
#ifndef TW_PASSES_REPLACE_H
#define TW_PASSES_REPLACE_H

#include "graph/custom.h"
#include "passes/extract.h"

/* Under TW_GUARD. Simplifies the graph, and makes the nodes that `cut` selects a custom op. */
tw_status tw_graph_replace(tw_graph *graph, const tw_cut *cut, const tw_call *call,
                           const tw_node **out, tw_error *err);

#endif

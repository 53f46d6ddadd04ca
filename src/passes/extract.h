/* Cuts a model into a part for the device, and what the host runs before and after it. */
#ifndef TW_PASSES_EXTRACT_H
#define TW_PASSES_EXTRACT_H

#include "passes/passes.h"

/* Give patterns, or boundary tensors, but not both. */
typedef struct tw_cut {
    /* POSIX extended expressions, with \d and (?:...) too. Each matches from a node name's start.
     */
    const char *const *patterns;
    int pattern_count;
    /* With no `from`, the part starts at the model's inputs; with no `to`, it ends at its outputs.
     */
    const char *const *from, *const *to;
    int from_count, to_count;
    /* For tw_graph_simplify. */
    const tw_input_shape *shapes;
    int shape_count;
} tw_cut;

/*
 * Run in this order, each fed by name from the model's inputs and the outputs of those before it,
 * the pieces give all the outputs of the whole.
 */
typedef struct tw_pieces {
    tw_graph *before; /* NULL when the part reads only inputs of the model */
    tw_graph *part;
    tw_graph *rest; /* NULL when the part gives every output of the model */
} tw_pieces;

/* Simplifies `graph`, keeping the tensors that the cut names, and cuts it. Pieces share nothing. */
tw_status tw_graph_extract(tw_graph *graph, const tw_cut *cut, tw_pieces *out, tw_error *err);
void tw_pieces_free(tw_pieces *pieces);

/*
 * Simplifies as above, and only lists the part's nodes, in order, in the graph's arena. No path
 * leaves them and comes back. Nodes that compute from constants alone are never among them.
 */
tw_status tw_graph_select(tw_graph *graph, const tw_cut *cut, tw_node ***nodes, int *count,
                          tw_error *err);

#endif

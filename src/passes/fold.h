/* What the sweep of fold.c shares with the rewrites that it calls. */
#ifndef TW_PASSES_FOLD_H
#define TW_PASSES_FOLD_H

#include "passes/steps.h"

typedef struct tw_folder {
    tw_graph *graph;
    int64_t bytes, macs, steps;       /* spent so far */
    struct tw_selections *selections; /* NULL unless the graph is for the device */
} tw_folder;

/* Infers the node's shapes, and folds or rewrites it if it can. Otherwise it sets `unresolved`. */
tw_status tw_resolve_node(tw_folder *f, tw_node *node, tw_error *err);

/* The same for the nodes between two, of which either may be NULL for that end of the graph. */
tw_status tw_resolve_between(tw_folder *f, tw_node *after, const tw_node *before, tw_error *err);

/* Fails if computed constants may not take that much more. */
tw_status tw_folder_spend(tw_folder *f, int64_t bytes, int64_t macs, tw_error *err);

/* For steps before `node`. */
tw_steps tw_steps_before(tw_folder *f, tw_node *node);

#endif

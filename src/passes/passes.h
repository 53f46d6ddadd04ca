/* What turns a model as exported into one that later stages can rely on. */
#ifndef TW_PASSES_PASSES_H
#define TW_PASSES_PASSES_H

#include "graph/graph.h"

/* Pins an input's free dimensions, or else its value. A NULL name means the only input. */
typedef struct tw_input_shape {
    const char *name;
    tw_shape shape;
    const double *values; /* one for all of its elements, or one for each */
    int value_count;
} tw_input_shape;

/*
 * Inlines local functions, raises the opset to at least 13, widens float16, rewrites QOperator
 * nodes as QDQ, infers shapes, folds constants and BatchNormalization, and drops what is unused.
 * DequantizeLinear of a constant stays. Nodes that are not understood pass through.
 */
tw_status tw_graph_simplify(tw_graph *graph, const tw_input_shape *shapes, int shape_count,
                            tw_error *err);

/*
 * Goes on from tw_graph_simplify with rewrites that change the model's interface or its work:
 * selections are padded, random numbers become inputs, an If runs both of its branches, and inputs
 * and outputs with no elements go.
 */
tw_status tw_graph_fit_device(tw_graph *graph, tw_error *err);
/* Whether that would change nothing. */
bool tw_graph_fits_device(const tw_graph *graph);

/* Makes every NonMaxSuppression keep at most that many boxes of a class. */
tw_status tw_graph_limit_boxes(tw_graph *graph, int64_t most, tw_error *err);

/* Warns of a standard opset whose operators may have changed in ways that are not known here. */
void tw_warn_of_opset(const tw_graph *graph, const tw_observer *observer);

/* Fails, naming the input or node and the reason, unless a simplified graph can be compiled. */
tw_status tw_graph_require_compilable(const tw_graph *graph, tw_error *err);

int64_t tw_graph_macs(const tw_graph *graph);

#endif

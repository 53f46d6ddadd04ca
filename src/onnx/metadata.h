/* A model's own keys and values, which stay with it when it is copied or written. */
#ifndef TW_ONNX_METADATA_H
#define TW_ONNX_METADATA_H

#include "graph/graph.h"

/* Both are for a graph that was read from a file. NULL when it has no such key. */
const char *tw_graph_metadata(const tw_graph *graph, const char *key);

/* Copies both texts, under the guard of the graph's arena. */
void tw_graph_set_metadata(tw_graph *graph, const char *key, const char *value);

#endif

/* Between protobuf-c structs and graphs. Call these under TW_GUARD(&graph->arena). */
#ifndef TW_ONNX_CONVERT_H
#define TW_ONNX_CONVERT_H

#include "onnx/proto.h"

/*
 * Fills an empty graph, which goes on pointing into `proto`. In a subgraph, a tensor that nothing
 * defines is taken to come from outside.
 */
tw_status tw_import_graph(tw_graph *graph, Onnx__GraphProto *proto, bool is_subgraph,
                          tw_error *err);

/* Adds one node before `before`. Tensors are found by name, and added when they are new. */
tw_status tw_import_node(tw_graph *graph, tw_node *before, const Onnx__NodeProto *proto,
                         tw_node **out, tw_error *err);
tw_status tw_import_constants(tw_graph *graph, const Onnx__GraphProto *proto, tw_error *err);

/* The result is in `arena`, which must be guarded, and points into the graph and `original`. */
Onnx__GraphProto *tw_export_graph(tw_arena *arena, const tw_graph *graph,
                                  const Onnx__GraphProto *original);

#endif

/*
 * NonMaxSuppression with a result of fixed shape, whose spare rows hold -1. Its inputs are those of
 * the standard operator, then the number of boxes that are candidates, and that shape. A file that
 * has it also has a local function of that name, so that any ONNX runtime can compute it.
 */
#ifndef TW_ONNX_SUPPRESSION_H
#define TW_ONNX_SUPPRESSION_H

#include "graph/graph.h"

#define TW_PADDED_DOMAIN "tilewright.padded"
#define TW_PADDED_SUPPRESSION "NonMaxSuppression"

/* Adds that function to an Onnx__ModelProto, at the graph's opset, if the graph needs it. */
void tw_define_suppression(tw_arena *arena, const tw_graph *graph, void *model);

#endif

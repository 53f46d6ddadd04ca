/* Custom ops between their form in a file and their form in memory (graph/custom.h). */
#ifndef TW_ONNX_CUSTOM_H
#define TW_ONNX_CUSTOM_H

#include "graph/custom.h"
#include "onnx/proto.h"

#define TW_CUSTOM_DOMAIN "tilewright.custom"

/* Both allocate, so call them under TW_GUARD. */

/* Puts markers and a body in place of each call, and of each com.quadric QuadricCustomOp. */
tw_status tw_open_custom_ops(tw_graph *graph, tw_error *err);

/* The reverse, on `model`, which has just been exported from `graph` into `arena`. */
tw_status tw_close_custom_ops(tw_arena *arena, const tw_graph *graph, Onnx__ModelProto *model,
                              tw_error *err);

#endif

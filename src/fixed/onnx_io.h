/*
 * fixed.onnx: a fixed-point graph as an ONNX model of standard operators, on which onnxruntime
 * computes the same bits as the reference evaluation. docs/primitives.md describes the format.
 */
#ifndef TW_FIXED_ONNX_IO_H
#define TW_FIXED_ONNX_IO_H

#include "base/file.h"
#include "fixed/fixed.h"

tw_status tw_fx_onnx_serialize(const tw_fx_graph *graph, tw_bytes *out, tw_error *err);

/* Whether the bytes are an ONNX model that claims to be a fixed-point one, of any version. */
bool tw_fx_onnx_recognize(const void *data, size_t size);

/* Gives back the graph that was written. The caller frees it with tw_fx_graph_free. */
tw_status tw_fx_onnx_parse(const void *data, size_t size, tw_fx_graph **out, tw_error *err);

#endif

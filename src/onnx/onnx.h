/* ONNX files to graphs and back. */
#ifndef TW_ONNX_ONNX_H
#define TW_ONNX_ONNX_H

#include "base/file.h"
#include "graph/graph.h"

/* `path` is the file that the bytes came from. With NULL, external data and TFLite are refused. */
tw_status tw_onnx_parse(const void *data, size_t size, const char *path, tw_graph **out,
                        tw_error *err);
tw_status tw_onnx_read(const char *path, tw_graph **out, tw_error *err);

tw_status tw_onnx_serialize(const tw_graph *graph, tw_bytes *out, tw_error *err);
tw_status tw_onnx_write(const tw_graph *graph, const char *path, tw_error *err);

/* A graph that shares nothing with `graph`, and has only the tensors that its nodes name. */
tw_status tw_graph_copy(const tw_graph *graph, tw_graph **out, tw_error *err);

#endif

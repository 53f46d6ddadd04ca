/* ONNX files as protobuf-c structs: safe unpacking, packing, and tensors in and out. */
#ifndef TW_ONNX_PROTO_H
#define TW_ONNX_PROTO_H

#include "base/file.h"
#include "graph/graph.h"
#include "onnx/onnx.pb-c.h"

#define TW_ONNX_MAX_BYTES ((size_t)INT32_MAX) /* protobuf's own limit */

enum {
    TW_ONNX_MAX_NESTING = 64, /* of messages; a subgraph takes three levels */
    TW_ONNX_MAX_MESSAGES = 1 << 22
};

/*
 * Unpacks a model into the arena, after checking its size and nesting. The model has a graph. An
 * absent string or message is NULL, and the raw data of a tensor is 16-byte aligned.
 */
tw_status tw_onnx_unpack(tw_arena *arena, const void *data, size_t size, Onnx__ModelProto **out,
                         tw_error *err);
tw_status tw_onnx_pack(const Onnx__ModelProto *model, tw_bytes *out, tw_error *err);

/* The rest allocate, so call them under TW_GUARD. */

/* A deep copy of any message. */
void *tw_proto_copy(tw_arena *arena, const void *message);

/* Calls `visit` on every message of that type within `message`, itself included, outer first. */
tw_status tw_proto_walk(void *message, const ProtobufCMessageDescriptor *type,
                        tw_status (*visit)(void *found, void *context, tw_error *err),
                        void *context, tw_error *err);

/* Sets dtype and shape, and `data`, which may point into `proto`, or else `opaque`. */
tw_status tw_tensor_from_proto(tw_arena *arena, const Onnx__TensorProto *proto, tw_tensor *tensor,
                               tw_error *err);
/* Takes the bytes of the dense tensor from `*allowance`. */
tw_status tw_tensor_from_sparse(tw_arena *arena, const Onnx__SparseTensorProto *proto,
                                size_t *allowance, tw_tensor *tensor, tw_error *err);
/* The result points to the tensor's name and data. */
Onnx__TensorProto *tw_tensor_to_proto(tw_arena *arena, const tw_tensor *tensor);

/* For a file that `err` refuses: says instead what it is, if that is known. Gives the status. */
tw_status tw_name_other_format(const void *data, size_t size, tw_error *err);

/* Moves all external data into the model. `path` is its file, or NULL if it has none. */
tw_status tw_onnx_load_external(tw_arena *arena, Onnx__ModelProto *model, const char *path,
                                tw_error *err);

static inline const char *tw_proto_text(const char *text)
{
    return text ? text : "";
}

/* Either may be NULL, which is the same as "". */
bool tw_proto_same(const char *a, const char *b);

/* The value of a key in a list such as a model's metadata, or NULL. */
const char *tw_proto_entry(Onnx__StringStringEntryProto *const *entries, size_t count,
                           const char *key);

/* "" for both spellings of the standard domain. */
const char *tw_proto_domain(const char *domain);

#endif

/*
 * Makes ONNX messages in a guarded arena. They point to the names and data that they are given:
 * only lists of numbers are copied.
 */
#ifndef TW_ONNX_MESSAGES_H
#define TW_ONNX_MESSAGES_H

#include "onnx/proto.h"

/* A shallow copy of `original`, or an empty message when that is NULL. */
void *tw_message(tw_arena *arena, const ProtobufCMessageDescriptor *type, const void *original);
#define TW_MESSAGE(arena, type) tw_message(arena, &onnx__##type##__descriptor, NULL)
#define TW_MESSAGE_LIKE(arena, type, original) \
    tw_message(arena, &onnx__##type##__descriptor, original)

/* A new last item of a repeated field, to assign to. */
#define TW_APPEND(arena, message, list) *TW_PUSH(arena, (message)->list, (message)->n_##list)

Onnx__NodeProto *tw_proto_node(tw_arena *arena, const char *op_type, const char *const *inputs,
                               int input_count, const char *output);
Onnx__NodeProto *tw_proto_constant(tw_arena *arena, const tw_tensor *value, const char *output);
Onnx__ValueInfoProto *tw_proto_info(tw_arena *arena, const tw_tensor *tensor);
Onnx__AttributeProto *tw_proto_attr(tw_arena *arena, const tw_attr *attr);

void tw_proto_add_int(tw_arena *arena, Onnx__NodeProto *node, const char *name, int64_t value);
void tw_proto_add_ints(tw_arena *arena, Onnx__NodeProto *node, const char *name,
                       const int64_t *values, int count);
void tw_proto_add_string(tw_arena *arena, Onnx__NodeProto *node, const char *name,
                         const char *value);
void tw_proto_add_opset(tw_arena *arena, Onnx__ModelProto *model, const char *domain, int version);

#endif

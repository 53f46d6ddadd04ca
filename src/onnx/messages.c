#include "onnx/messages.h"

#include <string.h>

void *tw_message(tw_arena *arena, const ProtobufCMessageDescriptor *type, const void *original)
{
    if (original)
        return tw_arena_copy(arena, original, type->sizeof_message);
    void *fresh = tw_arena_alloc(arena, 1, type->sizeof_message);
    protobuf_c_message_init(type, fresh);
    return fresh;
}

static Onnx__TensorShapeProto *export_shape(tw_arena *arena, const tw_tensor *tensor)
{
    Onnx__TensorShapeProto *shape = TW_MESSAGE(arena, tensor_shape_proto);
    for (int i = 0; i < tensor->shape.rank; i++) {
        Onnx__TensorShapeProto__Dimension *dim = TW_MESSAGE(arena, tensor_shape_proto__dimension);
        dim->dim_value = tensor->shape.dims[i];
        dim->has_dim_value = dim->dim_value >= 0;
        if (!dim->has_dim_value && tensor->dim_names)
            dim->dim_param = (char *)tensor->dim_names[i];
        TW_APPEND(arena, shape, dim) = dim;
    }
    return shape;
}

Onnx__ValueInfoProto *tw_proto_info(tw_arena *arena, const tw_tensor *tensor)
{
    Onnx__ValueInfoProto *info = TW_MESSAGE_LIKE(arena, value_info_proto, tensor->source);
    info->name = (char *)tensor->name;
    if (tensor->dtype == TW_DTYPE_UNKNOWN)
        return info;
    Onnx__TypeProto__Tensor *type = TW_MESSAGE(arena, type_proto__tensor);
    type->has_elem_type = true;
    type->elem_type = tensor->dtype;
    type->shape = tensor->has_shape ? export_shape(arena, tensor) : NULL;
    info->type = TW_MESSAGE_LIKE(arena, type_proto, info->type);
    info->type->tensor_type = type;
    return info;
}

Onnx__AttributeProto *tw_proto_attr(tw_arena *arena, const tw_attr *attr)
{
    Onnx__AttributeProto *proto = TW_MESSAGE_LIKE(arena, attribute_proto, attr->source);
    proto->name = (char *)attr->name;
    switch (attr->kind) {
    case TW_ATTR_OPAQUE:
        return proto;
    case TW_ATTR_FLOAT:
        proto->has_f = true;
        proto->f = attr->floats[0];
        break;
    case TW_ATTR_INT:
        proto->has_i = true;
        proto->i = attr->ints[0];
        break;
    case TW_ATTR_STRING:
        proto->has_s = true;
        proto->s = (ProtobufCBinaryData){attr->count, (uint8_t *)attr->string};
        break;
    case TW_ATTR_TENSOR:
        proto->t = tw_tensor_to_proto(arena, attr->tensor);
        break;
    case TW_ATTR_FLOATS:
        proto->n_floats = attr->count;
        proto->floats = (float *)attr->floats;
        break;
    case TW_ATTR_INTS:
        proto->n_ints = attr->count;
        proto->ints = (int64_t *)attr->ints;
        break;
    }
    proto->has_type = true;
    proto->type = attr->kind;
    return proto;
}

void tw_proto_add_opset(tw_arena *arena, Onnx__ModelProto *model, const char *domain, int version)
{
    Onnx__OperatorSetIdProto *id = TW_MESSAGE(arena, operator_set_id_proto);
    id->domain = (char *)domain;
    id->has_version = true;
    id->version = version;
    TW_APPEND(arena, model, opset_import) = id;
}

static void add_attr(tw_arena *arena, Onnx__NodeProto *node, tw_attr attr)
{
    TW_APPEND(arena, node, attribute) = tw_proto_attr(arena, &attr);
}

void tw_proto_add_int(tw_arena *arena, Onnx__NodeProto *node, const char *name, int64_t value)
{
    add_attr(arena, node, (tw_attr){name, TW_ATTR_INT, .ints = &value});
}

void tw_proto_add_ints(tw_arena *arena, Onnx__NodeProto *node, const char *name,
                       const int64_t *values, int count)
{
    const int64_t *copy = tw_arena_copy(arena, values, count * sizeof *values);
    add_attr(arena, node, (tw_attr){name, TW_ATTR_INTS, count, .ints = copy});
}

void tw_proto_add_string(tw_arena *arena, Onnx__NodeProto *node, const char *name,
                         const char *value)
{
    add_attr(arena, node, (tw_attr){name, TW_ATTR_STRING, (int)strlen(value), .string = value});
}

Onnx__NodeProto *tw_proto_node(tw_arena *arena, const char *op_type, const char *const *inputs,
                               int input_count, const char *output)
{
    Onnx__NodeProto *node = TW_MESSAGE(arena, node_proto);
    node->op_type = (char *)op_type;
    for (int i = 0; i < input_count; i++)
        TW_APPEND(arena, node, input) = (char *)inputs[i];
    TW_APPEND(arena, node, output) = (char *)output;
    return node;
}

Onnx__NodeProto *tw_proto_constant(tw_arena *arena, const tw_tensor *value, const char *output)
{
    const tw_tensor *copy = tw_arena_copy(arena, value, sizeof *value);
    Onnx__NodeProto *node = tw_proto_node(arena, "Constant", NULL, 0, output);
    add_attr(arena, node, (tw_attr){"value", TW_ATTR_TENSOR, .tensor = copy});
    return node;
}

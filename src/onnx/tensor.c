/* Constants, from each of the ways in which a file can store them, and back. */
#include "onnx/proto.h"

#include <string.h>

static bool is_packed(tw_dtype dtype)
{
    return dtype == TW_INT4 || dtype == TW_UINT4;
}

static tw_status read_shape(const int64_t *dims, size_t rank, tw_tensor *tensor, tw_error *err)
{
    TW_TRY(tw_check_rank((int64_t)rank, err));
    tensor->has_shape = true;
    tensor->shape = (tw_shape){.rank = (int)rank};
    for (size_t i = 0; i < rank; i++)
        tensor->shape.dims[i] = dims[i];
    return tw_check_size(&tensor->shape, err);
}

typedef struct typed_field {
    const void *values;
    size_t count, width;
} typed_field;

static typed_field field_for(const Onnx__TensorProto *proto)
{
    switch (proto->data_type) {
    case TW_FLOAT:
        return (typed_field){proto->float_data, proto->n_float_data, 4};
    case TW_DOUBLE:
        return (typed_field){proto->double_data, proto->n_double_data, 8};
    case TW_INT64:
        return (typed_field){proto->int64_data, proto->n_int64_data, 8};
    case TW_UINT32:
    case TW_UINT64:
        return (typed_field){proto->uint64_data, proto->n_uint64_data, 8};
    default:
        return (typed_field){proto->int32_data, proto->n_int32_data, 4};
    }
}

/* The bytes that raw_data has, or would have: the low end of each value of a typed field. */
static tw_status stored_bytes(tw_arena *arena, const Onnx__TensorProto *proto, size_t count,
                              uint8_t **out, tw_error *err)
{
    size_t size = tw_dtype_size(proto->data_type);
    typed_field field = field_for(proto);
    if (proto->raw_data.len) {
        if (proto->raw_data.len != count * size)
            return tw_fail(err, TW_ERROR_INPUT, "expected %zu bytes, found %zu", count * size,
                           proto->raw_data.len);
        *out = proto->raw_data.data;
        return TW_OK;
    }
    if (field.count != count)
        return tw_fail(err, TW_ERROR_INPUT, "expected %zu values, found %zu", count, field.count);
    *out = tw_arena_alloc(arena, count, size);
    for (size_t i = 0; i < count; i++)
        memcpy(*out + i * size, (const char *)field.values + i * field.width, size);
    return TW_OK;
}

tw_status tw_tensor_from_proto(tw_arena *arena, const Onnx__TensorProto *proto, tw_tensor *tensor,
                               tw_error *err)
{
    TW_TRY(read_shape(proto->dims, proto->n_dims, tensor, err));
    tensor->dtype = proto->data_type;
    if (proto->data_type <= 0)
        return tw_fail(err, TW_ERROR_INPUT, "it has no element type");
    if (!tw_dtype_size(tensor->dtype)) {
        tensor->opaque = proto;
        return TW_OK;
    }
    int64_t count = tw_shape_count(&tensor->shape);
    uint8_t *bytes;
    bool packed = is_packed(tensor->dtype);
    TW_TRY(stored_bytes(arena, proto, packed ? tw_ceil_div(count, 2) : count, &bytes, err));
    tensor->data = packed ? TW_NEW(arena, uint8_t, count) : bytes;
    for (int64_t i = 0; (packed || tensor->dtype == TW_BOOL) && i < count; i++)
        tw_set_element_int(tensor->dtype, tensor->data, i,
                           packed ? bytes[i / 2] >> (i % 2 * 4) : bytes[i]);
    return TW_OK;
}

tw_status tw_tensor_from_sparse(tw_arena *arena, const Onnx__SparseTensorProto *proto,
                                size_t *allowance, tw_tensor *tensor, tw_error *err)
{
    tw_tensor values = {0}, indices = {0};
    if (!proto->values || !proto->indices)
        return tw_fail(err, TW_ERROR_INPUT, "it lacks values or indices");
    TW_TRY(tw_tensor_from_proto(arena, proto->values, &values, err));
    TW_TRY(tw_tensor_from_proto(arena, proto->indices, &indices, err));
    TW_TRY(read_shape(proto->dims, proto->n_dims, tensor, err));

    /* An index is either a coordinate on each axis or one offset into the flat tensor. */
    tw_shape space = tensor->shape;
    if (indices.shape.rank == 1)
        space = (tw_shape){1, {tw_shape_count(&tensor->shape)}};
    int64_t count = tw_shape_count(&values.shape);
    if (!values.data || !indices.data || tw_shape_count(&indices.shape) != count * space.rank)
        return tw_fail(err, TW_ERROR_INPUT, "its values and indices do not match");
    size_t size = tw_dtype_size(values.dtype);
    tensor->dtype = values.dtype;
    if (tw_tensor_bytes(tensor) > *allowance)
        return tw_fail(err, TW_ERROR_UNSUPPORTED, "sparse weights are beyond the limit of 256 MB");
    *allowance -= tw_tensor_bytes(tensor);
    tensor->data = TW_NEW(arena, char, tw_tensor_bytes(tensor));
    for (int64_t i = 0; i < count; i++) {
        int64_t offset = 0;
        for (int axis = 0; axis < space.rank; axis++) {
            int64_t index = tw_element_int(indices.dtype, indices.data, i * space.rank + axis);
            if (index < 0 || index >= space.dims[axis])
                return tw_fail(err, TW_ERROR_INPUT, "an index is out of range");
            offset = offset * space.dims[axis] + index;
        }
        memcpy((char *)tensor->data + offset * size, (char *)values.data + i * size, size);
    }
    return TW_OK;
}

Onnx__TensorProto *tw_tensor_to_proto(tw_arena *arena, const tw_tensor *tensor)
{
    Onnx__TensorProto *proto = TW_NEW(arena, Onnx__TensorProto, 1);
    onnx__tensor_proto__init(proto);
    if (tensor->opaque)
        *proto = *(const Onnx__TensorProto *)tensor->opaque;
    proto->name = (char *)tensor->name;
    if (tensor->opaque)
        return proto;

    proto->n_dims = tensor->shape.rank;
    proto->dims = (int64_t *)tensor->shape.dims;
    proto->has_data_type = proto->has_raw_data = true;
    proto->data_type = tensor->dtype;
    size_t size = tw_tensor_bytes(tensor);
    proto->raw_data = (ProtobufCBinaryData){size, tensor->data};
    if (is_packed(tensor->dtype)) {
        proto->raw_data = (ProtobufCBinaryData){(size + 1) / 2, TW_NEW(arena, uint8_t, size)};
        for (size_t i = 0; i < size; i++)
            proto->raw_data.data[i / 2] |= (((uint8_t *)tensor->data)[i] & 15) << (i % 2 * 4);
    }
    return proto;
}

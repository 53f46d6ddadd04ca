#include "ops/operands.h"

#include <math.h>
#include <string.h>

tw_status tw_resolve_axis(int64_t axis, int rank, int *out, tw_error *err)
{
    TW_REQUIRE(axis >= -rank && axis < rank, "axis %" PRId64 " is out of range for rank %d", axis,
               rank);
    *out = (int)(axis < 0 ? axis + rank : axis);
    return TW_OK;
}

tw_status tw_read_axis(const tw_node *node, int64_t fallback, int *out, tw_error *err)
{
    return tw_resolve_axis(tw_attr_int(node, "axis", fallback), node->in[0]->shape.rank, out, err);
}

tw_status tw_read_choice(const tw_node *node, const char *attribute, const char *const *names,
                         int *out, tw_error *err)
{
    const char *given = tw_attr_string(node, attribute, names[0]);
    for (*out = 0; names[*out]; ++*out)
        if (strcmp(given, names[*out]) == 0)
            return TW_OK;
    return tw_fail(err, TW_ERROR_INPUT, "its %s '%s' is not one that ONNX has", attribute, given);
}

tw_status tw_resolve_axes(tw_int_list *axes, int rank, unsigned *mask, tw_error *err)
{
    *mask = 0;
    for (int i = 0; i < axes->count; i++) {
        int axis;
        TW_TRY(tw_resolve_axis(axes->at[i], rank, &axis, err));
        TW_REQUIRE(!(*mask >> axis & 1), "axis %d is named twice", axis);
        axes->at[i] = axis;
        *mask |= 1u << axis;
    }
    return TW_OK;
}

tw_status tw_require_constant(const tw_node *node, int index, const char *what, tw_error *err)
{
    const tw_tensor *tensor = tw_node_input(node, index);
    if (!tensor || tensor->data)
        return TW_OK;
    tw_error_set(err, TW_ERROR_UNSUPPORTED,
                 "its %s ('%s') must be constant, but is computed as the model runs", what,
                 tensor->name);
    return tw_suggest_input_value(tensor, err);
}

tw_status tw_suggest_input_value(const tw_tensor *tensor, tw_error *err)
{
    const tw_tensor *input = tw_deciding_input(tensor);
    tw_error cause = *err;
    if (input)
        tw_error_set(err, cause.status, "%s; give --input-value %s=VALUE", cause.message,
                     input->name);
    return cause.status;
}

tw_status tw_read_int_list(const tw_node *node, int index, const char *what, tw_int_list *out,
                           tw_error *err)
{
    const tw_tensor *tensor = tw_node_input(node, index);
    TW_TRY(tw_require_constant(node, index, what, err));
    int64_t count = tensor ? tw_shape_count(&tensor->shape) : 0;
    if (count > 2 * TW_MAX_RANK)
        return tw_fail(err, TW_ERROR_UNSUPPORTED,
                       "its %s has %" PRId64 " entries, beyond the limit of rank %d", what, count,
                       TW_MAX_RANK);
    *out = (tw_int_list){.count = (int)count};
    for (int i = 0; i < count; i++)
        out->at[i] = tw_element_int(tensor->dtype, tensor->data, i);
    return TW_OK;
}

tw_status tw_read_dims(const tw_node *node, int index, tw_shape *out, tw_error *err)
{
    tw_int_list dims;
    TW_TRY(tw_read_int_list(node, index, "shape", &dims, err));
    TW_TRY(tw_check_rank(dims.count, err));
    *out = (tw_shape){.rank = dims.count};
    for (int i = 0; i < dims.count; i++)
        out->dims[i] = dims.at[i];
    return TW_OK;
}

int64_t tw_optional_int(const tw_node *node, int index, const void *data, int64_t fallback)
{
    const tw_tensor *tensor = tw_node_input(node, index);
    return tensor && tw_shape_count(&tensor->shape) ? tw_element_int(tensor->dtype, data, 0)
                                                    : fallback;
}

tw_status tw_read_dtype(const tw_node *node, const char *name, tw_dtype fallback, tw_dtype *out,
                        tw_error *err)
{
    int64_t code = tw_attr_int(node, name, fallback);
    TW_REQUIRE(code > 0 && code <= INT_MAX, "attribute '%s' names no element type", name);
    *out = (tw_dtype)code;
    if (!tw_dtype_size(*out))
        return tw_fail(err, TW_ERROR_UNSUPPORTED, "element type %" PRId64 " is not supported",
                       code);
    return TW_OK;
}

tw_status tw_give(tw_node *node, tw_dtype dtype, const tw_shape *shape)
{
    node->out[0]->dtype = dtype;
    node->out[0]->shape = *shape;
    return TW_OK;
}

tw_status tw_read_number(const tw_node *node, int index, const char *what, double fallback,
                         double *out, tw_error *err)
{
    const tw_tensor *tensor = tw_node_input(node, index);
    *out = fallback;
    TW_TRY(tw_require_constant(node, index, what, err));
    if (!tensor)
        return TW_OK;
    TW_REQUIRE(tw_shape_count(&tensor->shape) == 1, "its %s must have one element", what);
    *out = tw_element(tensor->dtype, tensor->data, 0);
    TW_REQUIRE(!isnan(*out), "its %s is NaN", what);
    /* So that callers may convert it to an integer. */
    *out = fmax(fmin(*out, 0x1p62), -0x1p62);
    return TW_OK;
}

/* Concat. */
#include "ops/moving.h"

#include <string.h>

static tw_status infer(tw_node *node, tw_error *err)
{
    const tw_tensor *first = node->in[0];
    TW_REQUIRE(tw_attr_find(node, "axis", TW_ATTR_INT), "it has no axis");
    int axis;
    TW_TRY(tw_read_axis(node, 0, &axis, err));
    tw_shape shape = first->shape;
    int64_t total = 0;
    for (int i = 0; i < node->in_count; i++) {
        const tw_tensor *part = node->in[i];
        TW_REQUIRE(part, "input %d is missing", i);
        TW_REQUIRE(part->dtype == first->dtype, "cannot join %s and %s",
                   tw_dtype_name(first->dtype), tw_dtype_name(part->dtype));
        shape.dims[axis] = part->shape.dims[axis];
        TW_REQUIRE(tw_shape_equal(&shape, &part->shape), "cannot join %s and %s along axis %d",
                   tw_shape_format(&first->shape).text, tw_shape_format(&part->shape).text, axis);
        total += shape.dims[axis];
    }
    shape.dims[axis] = total;
    return tw_give(node, first->dtype, &shape);
}

static tw_status eval(const tw_node *node, const void *const *in, void *const *out, tw_error *err)
{
    int axis;
    TW_TRY(tw_read_axis(node, 0, &axis, err));
    int64_t rows = tw_dims_product(&node->out[0]->shape, 0, axis);
    size_t pitch = tw_tensor_bytes(node->out[0]) / rows, offset = 0;
    for (int i = 0; i < node->in_count; i++) {
        size_t width = tw_tensor_bytes(node->in[i]) / rows;
        for (int64_t row = 0; width && row < rows; row++)
            memcpy((char *)out[0] + row * pitch + offset, (const char *)in[i] + row * width, width);
        offset += width;
    }
    return TW_OK;
}

static tw_status lower(tw_lowering *l, const tw_node *node, tw_error *err)
{
    int axis, count = 0;
    TW_TRY(tw_read_axis(node, 0, &axis, err));
    tw_tensor **parts = tw_lower_alloc(l, node->in_count, sizeof *parts);
    tw_fx **values = tw_lower_alloc(l, node->in_count, sizeof *values);
    for (int i = 0; i < node->in_count; i++)
        if (tw_shape_count(&node->in[i]->shape))
            parts[count++] = node->in[i];
    tw_fixed form = tw_lower_common(l, parts, count, node->out[0], values);
    return tw_lower_moved(l, node, form, tw_fx_concat(tw_lower_builder(l), values, count, axis));
}

const tw_op tw_ops_concat[] = {
    {"Concat", .role = TW_ROLE_SELECTION, 1, INT_MAX, infer, eval, lower,
     .traits = TW_OP_ALONG_AXIS},
    {0},
};

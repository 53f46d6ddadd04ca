/* Reshape, Flatten, Squeeze and Unsqueeze: the same bytes in another shape. */
#include "ops/moving.h"

static tw_status infer_reshape(tw_node *node, tw_error *err)
{
    const tw_shape *from = &node->in[0]->shape;
    tw_shape asked;
    TW_TRY(tw_read_dims(node, 1, &asked, err));
    tw_shape shape = asked;
    int open = -1;
    for (int i = 0; i < shape.rank; i++) {
        if (shape.dims[i] == 0 && !tw_attr_int(node, "allowzero", 0)) {
            TW_REQUIRE(i < from->rank, "its input has no dimension %d to copy", i);
            shape.dims[i] = from->dims[i];
        } else if (shape.dims[i] == -1 && open < 0) {
            shape.dims[open = i] = 1;
        }
    }
    TW_TRY(tw_check_size(&shape, err));
    if (open >= 0 && tw_shape_count(&shape))
        shape.dims[open] = tw_shape_count(from) / tw_shape_count(&shape);
    TW_REQUIRE(tw_shape_count(&shape) == tw_shape_count(from), "cannot reshape %s to %s",
               tw_shape_format(from).text, tw_shape_format(&asked).text);
    return tw_give(node, node->in[0]->dtype, &shape);
}

static tw_status infer_flatten(tw_node *node, tw_error *err)
{
    const tw_shape *from = &node->in[0]->shape;
    int axis = from->rank;
    if (tw_attr_int(node, "axis", 1) != axis)
        TW_TRY(tw_read_axis(node, 1, &axis, err));
    tw_shape shape = {2, {tw_dims_product(from, 0, axis), tw_dims_product(from, axis, from->rank)}};
    return tw_give(node, node->in[0]->dtype, &shape);
}

static tw_status infer_squeeze(tw_node *node, tw_error *err)
{
    const tw_shape *from = &node->in[0]->shape;
    tw_int_list axes;
    unsigned mask;
    TW_TRY(tw_read_int_list(node, 1, "list of axes", &axes, err));
    TW_TRY(tw_resolve_axes(&axes, from->rank, &mask, err));
    tw_shape shape = {0};
    for (int i = 0; i < from->rank; i++) {
        bool goes = axes.count ? mask >> i & 1 : from->dims[i] == 1;
        TW_REQUIRE(!goes || from->dims[i] == 1, "axis %d of %s is not 1", i,
                   tw_shape_format(from).text);
        if (!goes)
            shape.dims[shape.rank++] = from->dims[i];
    }
    return tw_give(node, node->in[0]->dtype, &shape);
}

static tw_status infer_unsqueeze(tw_node *node, tw_error *err)
{
    const tw_shape *from = &node->in[0]->shape;
    tw_int_list axes;
    unsigned mask;
    TW_TRY(tw_read_int_list(node, 1, "list of axes", &axes, err));
    tw_shape shape = {.rank = from->rank + axes.count};
    TW_TRY(tw_check_rank(shape.rank, err));
    TW_TRY(tw_resolve_axes(&axes, shape.rank, &mask, err));
    for (int i = 0, next = 0; i < shape.rank; i++)
        shape.dims[i] = mask >> i & 1 ? 1 : from->dims[next++];
    return tw_give(node, node->in[0]->dtype, &shape);
}

static tw_status lower(tw_lowering *l, const tw_node *node, tw_error *err)
{
    (void)err;
    tw_fixed x = tw_lower_operand(l, node->in[0]);
    return tw_lower_moved(l, node, x, x.value);
}

enum { TRAITS = TW_OP_RESHAPES | TW_OP_MAY_COPY | TW_OP_PASSES_FACTORS };

const tw_op tw_ops_reshape[] = {{"Reshape", .role = TW_ROLE_SELECTION, 2, 2, infer_reshape,
                                 tw_eval_copy, lower, .traits = TRAITS},
                                {"Flatten", .role = TW_ROLE_SELECTION, 1, 1, infer_flatten,
                                 tw_eval_copy, lower, .traits = TRAITS},
                                {"Squeeze", .role = TW_ROLE_SELECTION, 1, 2, infer_squeeze,
                                 tw_eval_copy, lower, .traits = TRAITS},
                                {"Unsqueeze", .role = TW_ROLE_SELECTION, 2, 2, infer_unsqueeze,
                                 tw_eval_copy, lower, .traits = TRAITS},
                                {0}};

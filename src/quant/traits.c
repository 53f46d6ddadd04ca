/* What the quantizer asks of tensors and nodes. */
#include "quant/traits.h"

#include <string.h>

bool tw_is_activation(const tw_tensor *tensor)
{
    return tensor && tensor->dtype == TW_FLOAT && !tensor->data;
}

bool tw_moves_data(const tw_node *node)
{
    if (tw_node_is(node, "Resize"))
        return strcmp(tw_attr_string(node, "mode", "nearest"), "nearest") == 0;
    return tw_has_role(node, TW_ROLE_SELECTION);
}

bool tw_is_contracted(const tw_tensor *tensor)
{
    for (int i = 0; i < tensor->user_count; i++) {
        const tw_node *user = tensor->users[i];
        if (tw_has_role(user, TW_ROLE_CONTRACTION) &&
            (user->in[0] == tensor || tw_node_input(user, 1) == tensor))
            return true;
    }
    return false;
}

bool tw_has_groups(const tw_tensor *weights)
{
    const tw_node *node = weights->producer;
    if (!tw_node_is(node, "DequantizeLinear") || weights->shape.rank != 2)
        return false;
    int64_t group = tw_attr_int(node, "block_size", 0);
    const tw_tensor *zeros = tw_node_input(node, 2);
    return (node->in[0]->dtype == TW_INT4 || node->in[0]->dtype == TW_UINT4) && node->in[0]->data &&
           node->in[1]->data && node->in[1]->shape.rank == 2 && (!zeros || zeros->data) &&
           tw_attr_int(node, "axis", 1) % 2 == 0 && group > 0 && group % 8 == 0 &&
           weights->shape.dims[0] % group == 0;
}

bool tw_find_weights(const tw_node *node, tw_weights *out)
{
    if (!tw_has_role(node, TW_ROLE_CONTRACTION) || !tw_is_activation(node->in[0]) ||
        !tw_is_float_constant(node->in[1]))
        return false;
    const tw_shape *shape = &node->in[1]->shape;
    bool windowed = tw_has_trait(node, TW_OP_CONVOLVES);
    if ((!windowed && shape->rank != 2) || tw_shape_count(shape) == 0 ||
        tw_shape_count(&node->out[0]->shape) == 0 || tw_shape_count(&node->in[0]->shape) == 0)
        return false;

    tw_weights w = {
        .data = node->in[1]->data,
        .groups = windowed ? tw_attr_int(node, "group", 1) : 1,
        .rows = shape->dims[0],
        .cells = shape->dims[1],
        .taps = tw_dims_product(shape, 2, shape->rank),
        .output_axis = node->op->weight_axis(node),
    };
    w.in = (tw_channels){w.output_axis ? w.rows : w.groups * w.cells, 1};
    w.out = (tw_channels){w.output_axis ? w.groups * w.cells : w.rows, 1};
    if (windowed) {
        w.in.stride = tw_dims_product(&node->in[0]->shape, 2, node->in[0]->shape.rank);
        w.out.stride = tw_dims_product(&node->out[0]->shape, 2, node->out[0]->shape.rank);
    } else if (tw_attr_int(node, "transA", 0)) {
        w.in.stride = tw_dims_product(&node->in[0]->shape, 1, node->in[0]->shape.rank);
    }
    *out = w;
    return true;
}

tw_weight_row tw_weights_row(const tw_weights *weights, int64_t row)
{
    float *data = weights->data + row * weights->cells * weights->taps;
    int64_t first = row / (weights->rows / weights->groups) * weights->cells;
    return weights->output_axis ? (tw_weight_row){data, row, 0, first, 1}
                                : (tw_weight_row){data, first, 1, row, 0};
}

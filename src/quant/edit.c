/* Small graph edits that the quantizer's passes share. */
#include "quant/edit.h"

tw_tensor *tw_new_constant(tw_graph *graph, const tw_tensor *like, const char *suffix,
                           tw_dtype dtype, const tw_shape *shape, const void *data)
{
    const char *name = tw_arena_printf(&graph->arena, "%s_%s", like->name, suffix);
    return tw_graph_add_constant(graph, name, dtype, shape, data);
}

tw_tensor *tw_new_tensor(tw_graph *graph, const tw_tensor *like, const char *suffix, tw_dtype dtype)
{
    const char *name = tw_arena_printf(&graph->arena, "%s_%s", like->name, suffix);
    return tw_graph_add_tensor(graph, name, dtype, &like->shape);
}

tw_node *tw_emit(tw_graph *graph, tw_node *before, const char *op_type, tw_tensor *out,
                 tw_tensor *a, tw_tensor *b, tw_tensor *c)
{
    tw_tensor *in[] = {a, b, c};
    const char *name = tw_arena_printf(&graph->arena, "%s/%s", out->name, op_type);
    return tw_graph_add_node(graph, before, op_type, name, in, c ? 3 : b ? 2 : 1, &out, 1);
}

tw_tensor *tw_emit_rounding(tw_graph *graph, tw_node *before, tw_tensor *x, const tw_grid *grid)
{
    const tw_shape scalar = {0};
    tw_tensor *scale = tw_new_constant(graph, x, "scale", TW_FLOAT, &scalar, &grid->scale);
    tw_tensor *zero_point = tw_new_constant(graph, x, "zero_point", grid->dtype, &scalar, NULL);
    tw_set_element_int(grid->dtype, zero_point->data, 0, grid->zero_point);
    tw_tensor *codes = tw_new_tensor(graph, x, "quantized", grid->dtype);
    tw_tensor *rounded = tw_new_tensor(graph, x, "dequantized", TW_FLOAT);
    tw_emit(graph, before, "QuantizeLinear", codes, x, scale, zero_point);
    tw_emit(graph, before, "DequantizeLinear", rounded, codes, scale, zero_point);
    return rounded;
}

float *tw_own_constant(tw_graph *graph, tw_node *node, int index)
{
    tw_tensor *constant = node->in[index];
    if (constant->user_count > 1 || constant->is_output)
        node->in[index] =
            tw_new_constant(graph, constant, "own", TW_FLOAT, &constant->shape, constant->data);
    return node->in[index]->data;
}

static bool is_row_of(const tw_tensor *tensor, int64_t count)
{
    return tw_is_float_constant(tensor) && tw_shape_count(&tensor->shape) == count &&
           (count == 1 || tensor->shape.dims[tensor->shape.rank - 1] == count);
}

tw_node *tw_find_bias(tw_node *node, const tw_weights *weights, int *index)
{
    tw_node *holder = node;
    *index = 2;
    if (tw_node_is(node, "MatMul")) {
        holder = tw_only_user(node->out[0]);
        if (!tw_node_is(holder, "Add"))
            return NULL;
        *index = holder->in[0] == node->out[0] ? 1 : 0;
    }
    return is_row_of(tw_node_input(holder, *index), weights->out.count) ? holder : NULL;
}

float *tw_own_bias(tw_graph *graph, tw_node *node, const tw_weights *weights)
{
    if (!tw_node_is(node, "MatMul") && !tw_node_input(node, 2))
        tw_node_set_input(graph, node, 2,
                          tw_new_constant(graph, node->out[0], "bias", TW_FLOAT,
                                          &(tw_shape){1, {weights->out.count}}, NULL));
    int index;
    tw_node *holder = tw_find_bias(node, weights, &index);
    return holder ? tw_own_constant(graph, holder, index) : NULL;
}

#include "passes/steps.h"

void tw_give_output(tw_graph *graph, tw_node *node, int index, tw_tensor *value)
{
    tw_tensor *output = index < node->out_count ? node->out[index] : NULL;
    if (!output)
        return;
    node->out[index] = NULL;
    tw_graph_add_node(graph, node, "Identity", output->name, &value, 1, &output, 1);
}

tw_tensor *tw_scalar(tw_graph *graph, float value)
{
    return tw_graph_add_constant(graph, "scalar", TW_FLOAT, &(tw_shape){0}, &value);
}

tw_tensor *tw_add_scaled(tw_graph *graph, tw_node *node, tw_tensor *x, float factor)
{
    return tw_add_binary(graph, node, "Mul", x, tw_scalar(graph, factor));
}

tw_tensor *tw_add_term(tw_graph *graph, tw_node *node, tw_tensor *x, tw_tensor *term)
{
    return term ? tw_add_binary(graph, node, "Add", x, term) : x;
}

tw_tensor *tw_add_choice(tw_graph *graph, tw_node *node, tw_tensor *condition, tw_tensor *x,
                         float otherwise)
{
    tw_tensor *y = tw_add_binary(graph, node, "Where", condition, x);
    tw_use(graph, y->producer, 2, tw_scalar(graph, otherwise));
    return y;
}

tw_tensor *tw_add_reshape(tw_graph *graph, tw_node *node, tw_tensor *x, tw_shape shape)
{
    return tw_add_with_ints(graph, node, "Reshape", x, shape.dims, shape.rank);
}

tw_tensor *tw_add_flip(tw_graph *graph, tw_node *node, tw_tensor *x, int rank)
{
    int64_t perm[TW_MAX_RANK];
    for (int i = 0; i < rank; i++)
        perm[i] = i < rank - 2 ? i : 2 * rank - 3 - i;
    return rank < 2 ? x : tw_add_transpose(graph, node, x, perm, rank);
}

tw_tensor *tw_add_columns(tw_graph *graph, tw_node *node, tw_tensor *x, int64_t start, int64_t end,
                          int64_t step)
{
    tw_node *slice = tw_add_with_ints(graph, node, "Slice", x, &start, 1)->producer;
    tw_use_ints(graph, slice, 2, &end, 1);
    tw_use_ints(graph, slice, 3, &(int64_t){-1}, 1);
    tw_use_ints(graph, slice, 4, &step, 1);
    return slice->out[0];
}

static tw_tensor *swap_heads_and_tokens(tw_graph *graph, tw_node *node, tw_tensor *x)
{
    return tw_add_transpose(graph, node, x, (int64_t[]){0, 2, 1, 3}, 4);
}

tw_tensor *tw_split_heads(tw_graph *graph, tw_node *node, tw_tensor *x, int64_t heads)
{
    x = tw_add_reshape(graph, node, x, (tw_shape){4, {0, 0, heads, -1}});
    return swap_heads_and_tokens(graph, node, x);
}

tw_tensor *tw_join_heads(tw_graph *graph, tw_node *node, tw_tensor *x)
{
    x = swap_heads_and_tokens(graph, node, x);
    return tw_add_reshape(graph, node, x, (tw_shape){3, {0, 0, -1}});
}

#include "passes/rewrite.h"

bool tw_is_resolved(const tw_graph *graph)
{
    for (const tw_node *node = graph->first; node; node = node->next)
        if (node->unresolved)
            return false;
    return true;
}

void tw_use(tw_graph *graph, tw_node *node, int index, tw_tensor *tensor)
{
    tw_node_set_input(graph, node, index, tensor);
    if (tensor)
        *TW_PUSH(&graph->arena, tensor->users, tensor->user_count) = node;
}

void tw_become(tw_graph *graph, tw_node *node, const char *op_type, tw_tensor *input)
{
    tw_node_set_op(graph, node, op_type);
    node->in_count = node->attr_count = 0;
    node->out_count = 1;
    tw_use(graph, node, 0, input);
}

void tw_become_reshape(tw_graph *graph, tw_node *node, tw_tensor *input)
{
    tw_become(graph, node, "Reshape", input);
    tw_use_ints(graph, node, 1, node->out[0]->shape.dims, node->out[0]->shape.rank);
}

static void replace_uses(tw_graph *graph, const tw_tensor *old, tw_tensor *new)
{
    for (int u = 0; u < old->user_count; u++) {
        tw_node *user = old->users[u];
        for (int i = 0; (u == 0 || user != old->users[u - 1]) && i < user->in_count; i++)
            if (user->in[i] == old)
                tw_use(graph, user, i, new);
    }
}

void tw_bypass(tw_graph *graph, tw_node *node, tw_tensor *source)
{
    tw_tensor *result = node->out[0];
    tw_node *producer = source->producer;
    if (!tw_is_pinned(result)) {
        tw_graph_remove_node(graph, node);
        replace_uses(graph, result, source);
    } else if (producer && !tw_is_pinned(source)) {
        tw_graph_remove_node(graph, node);
        replace_uses(graph, source, result);
        for (int i = 0; i < producer->out_count; i++)
            if (producer->out[i] == source)
                producer->out[i] = result;
        result->producer = producer;
    } else {
        tw_become(graph, node, "Identity", source);
    }
}

const char *tw_derived_name(tw_graph *graph, const tw_node *node, const char *suffix)
{
    const char *stem = node->out_count && node->out[0] ? node->out[0]->name : node->name;
    return tw_arena_printf(&graph->arena, "%s/%s", stem, suffix);
}

static tw_node *add_beside(tw_graph *graph, const tw_node *node, tw_node *before,
                           const char *op_type, tw_tensor *input, tw_tensor *output)
{
    const char *name = tw_arena_printf(&graph->arena, "%s/%s", node->name, op_type);
    tw_node *added = tw_graph_add_node(graph, before, op_type, name, NULL, 0, &output, 1);
    tw_use(graph, added, 0, input);
    return added;
}

tw_node *tw_add_before(tw_graph *graph, tw_node *node, const char *op_type, tw_tensor *input)
{
    tw_tensor *output =
        tw_graph_add_tensor(graph, tw_derived_name(graph, node, op_type), TW_DTYPE_UNKNOWN, NULL);
    return add_beside(graph, node, node, op_type, input, output);
}

tw_tensor *tw_add_binary(tw_graph *graph, tw_node *node, const char *op_type, tw_tensor *a,
                         tw_tensor *b)
{
    tw_node *added = tw_add_before(graph, node, op_type, a);
    tw_use(graph, added, 1, b);
    return added->out[0];
}

tw_tensor *tw_add_with_ints(tw_graph *graph, tw_node *node, const char *op_type, tw_tensor *input,
                            const int64_t *values, int count)
{
    tw_node *added = tw_add_before(graph, node, op_type, input);
    tw_use_ints(graph, added, 1, values, count);
    return added->out[0];
}

tw_tensor *tw_add_transpose(tw_graph *graph, tw_node *node, tw_tensor *input, const int64_t *perm,
                            int rank)
{
    tw_node *added = tw_add_before(graph, node, "Transpose", input);
    tw_set_ints(graph, added, "perm", perm, rank);
    return added->out[0];
}

tw_node *tw_wrap_input(tw_graph *graph, tw_node *node, int index, const char *op_type)
{
    tw_node *added = tw_add_before(graph, node, op_type, node->in[index]);
    tw_use(graph, node, index, added->out[0]);
    return added;
}

tw_node *tw_wrap_output(tw_graph *graph, tw_node *node, int index, const char *op_type)
{
    tw_tensor *output = node->out[index];
    const char *name = tw_arena_printf(&graph->arena, "%s/before_%s", output->name, op_type);
    node->out[index] = tw_graph_add_tensor(graph, name, TW_DTYPE_UNKNOWN, NULL);
    node->out[index]->producer = node;
    return add_beside(graph, node, node->next, op_type, node->out[index], output);
}

tw_tensor *tw_use_constant(tw_graph *graph, tw_node *node, int index, tw_dtype dtype,
                           const tw_shape *shape, const void *data)
{
    const char *name =
        tw_derived_name(graph, node, tw_arena_printf(&graph->arena, "input%d", index));
    tw_use(graph, node, index, tw_graph_add_constant(graph, name, dtype, shape, data));
    return node->in[index];
}

void tw_use_ints(tw_graph *graph, tw_node *node, int index, const int64_t *values, int count)
{
    tw_use_constant(graph, node, index, TW_INT64, &(tw_shape){1, {count}}, values);
}

void tw_set_ints(tw_graph *graph, tw_node *node, const char *name, const int64_t *values, int count)
{
    tw_node_set_attr(graph, node, &(tw_attr){name, TW_ATTR_INTS, count, .ints = values});
}

bool tw_uniform_value(const tw_tensor *tensor, double *value)
{
    int64_t count = tensor && tensor->data ? tw_shape_count(&tensor->shape) : 0;
    if (count == 0)
        return false;
    *value = tw_element(tensor->dtype, tensor->data, 0);
    for (int64_t i = 1; i < count; i++)
        if (tw_element(tensor->dtype, tensor->data, i) != *value)
            return false;
    return true;
}

bool tw_is_all(const tw_tensor *tensor, double value)
{
    double found;
    return tw_uniform_value(tensor, &found) && found == value;
}

tw_tensor *tw_input_beside(const tw_node *node, const tw_tensor *known)
{
    if (!node || node->in_count != 2)
        return NULL;
    if (node->in[0] == known)
        return node->in[1];
    return node->in[1] == known ? node->in[0] : NULL;
}

tw_node *tw_made_by(const tw_tensor *tensor, const char *op_types)
{
    tw_node *node = tensor ? tensor->producer : NULL;
    return tw_is_op(node, op_types) && !node->unresolved ? node : NULL;
}

void tw_transpose_perm(const tw_node *node, int64_t perm[TW_MAX_RANK])
{
    const tw_attr *attr = tw_attr_find(node, "perm", TW_ATTR_INTS);
    int rank = node->in[0]->shape.rank;
    for (int i = 0; i < TW_MAX_RANK; i++)
        perm[i] = i >= rank ? i : attr ? (attr->ints[i] + rank) % rank : rank - 1 - i;
}

bool tw_keeps_order(const tw_shape *shape, const int64_t *perm)
{
    int64_t last = -1;
    for (int i = 0; i < shape->rank; i++) {
        if (shape->dims[perm[i]] == 1)
            continue;
        if (perm[i] < last)
            return false;
        last = perm[i];
    }
    return true;
}

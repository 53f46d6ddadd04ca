/* The marker nodes of custom ops. */
#include "graph/custom.h"

#include "graph/op.h"

bool tw_is_enter(const tw_node *node)
{
    return tw_node_is_from(node, TW_MARKER_DOMAIN, "Enter") && node->in_count == 1 &&
           node->out_count == 2 && node->in[0] && node->out[0] && node->out[1];
}

bool tw_is_call(const tw_node *node)
{
    if (!tw_node_is_from(node, TW_MARKER_DOMAIN, "Call") || node->out_count < 1 ||
        node->in_count <= node->out_count)
        return false;
    for (int i = 0; i < node->in_count; i++)
        if (!node->in[i] || (i < node->out_count && !node->out[i]))
            return false;
    return true;
}

tw_call tw_node_call(const tw_node *node)
{
    const tw_attr *constants = tw_attr_find(node, "constants", TW_ATTR_INTS);
    return (tw_call){tw_attr_string(node, "function", ""), constants ? constants->ints : NULL,
                     constants ? constants->count : 0, tw_attr_int(node, "scratch_bytes", 0)};
}

tw_tensor *tw_call_operand(const tw_node *call, int index)
{
    tw_tensor *handle = call->in[call->out_count + index];
    return tw_is_enter(handle->producer) ? handle->producer->in[0] : handle;
}

const tw_tensor *tw_outer_twin(const tw_tensor *tensor)
{
    if (tw_is_enter(tensor->producer))
        return tensor->producer->in[0];
    for (int i = 0; i < tensor->user_count; i++) {
        const tw_node *user = tensor->users[i];
        for (int k = 0; tw_is_call(user) && k < user->out_count; k++)
            if (user->in[k] == tensor)
                return user->out[k];
    }
    return NULL;
}

bool *tw_find_constants(tw_arena *arena, const tw_graph *graph)
{
    bool *constant = TW_NEW(arena, bool, graph->tensor_count);
    for (int id = 0; id < graph->tensor_count; id++)
        constant[id] = graph->tensors[id]->data != NULL;
    for (const tw_node *node = graph->first; node; node = node->next) {
        bool all = true;
        for (int i = 0; i < tw_node_read_count(node); i++)
            all &= !tw_node_read(node, i) || constant[tw_node_read(node, i)->id];
        tw_mark_outputs(node, constant, all);
    }
    return constant;
}

static tw_node *as_marker(tw_graph *graph, tw_node *node)
{
    node->domain = TW_MARKER_DOMAIN;
    node->opset = tw_graph_import(graph, node->domain, 1);
    node->op = tw_op_find(node->domain, node->op_type);
    return node;
}

tw_node *tw_add_enter(tw_graph *graph, const char *op_name, tw_tensor *operand, const char *inner)
{
    const tw_shape *shape = operand->has_shape ? &operand->shape : NULL;
    const char *name = tw_arena_printf(&graph->arena, "%s/operand", op_name);
    tw_tensor *out[2];
    out[0] = tw_graph_add_tensor(graph, inner, operand->dtype, shape);
    out[1] = tw_graph_add_tensor(graph, name, operand->dtype, shape);
    tw_node *node = tw_graph_add_node(graph, NULL, "Enter", name, &operand, 1, out, 2);
    /* No two may look alike, or they could be merged. */
    tw_node_set_string(graph, node, "handle", out[1]->name);
    return as_marker(graph, node);
}

tw_node *tw_add_call(tw_graph *graph, const char *op_name, const tw_call *call,
                     tw_tensor *const *in, int in_count, tw_tensor *const *out, int out_count)
{
    tw_node *node = tw_graph_add_node(graph, NULL, "Call", op_name, in, in_count, out, out_count);
    tw_node_set_string(graph, node, "function", call->function);
    if (call->constant_count > 0)
        tw_node_set_attr(
            graph, node,
            &(tw_attr){"constants", TW_ATTR_INTS, call->constant_count, .ints = call->constants});
    if (call->scratch_bytes > 0)
        tw_node_set_int(graph, node, "scratch_bytes", call->scratch_bytes);
    return as_marker(graph, node);
}

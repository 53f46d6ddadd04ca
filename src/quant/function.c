/* Finds and evaluates activation functions. */
#include "quant/function.h"

enum { MAX_NODES = 32, MAX_OPERANDS = 3 };

static bool is_elementwise(const tw_node *node)
{
    return tw_is_elementwise(node) && node->in_count <= MAX_OPERANDS && node->out_count == 1 &&
           tw_is_activation(node->out[0]);
}

/* The one tensor that the node's result is a function of, or NULL. `roots` has those so far. */
static const tw_tensor *root_of(const tw_node *node, const tw_tensor **roots)
{
    if (!is_elementwise(node))
        return NULL;
    const tw_tensor *root = NULL;
    for (int i = 0; i < node->in_count; i++) {
        const tw_tensor *in = node->in[i];
        if (!in || (in->data && tw_shape_count(&in->shape) == 1))
            continue;
        const tw_tensor *own = roots[in->id] ? roots[in->id] : in;
        if (!tw_is_activation(in) || (root && own != root))
            return NULL;
        root = own;
    }
    return root;
}

static bool is_dear(const tw_node *node)
{
    if (tw_node_is(node, "Mul"))
        return !node->in[0]->data && !node->in[1]->data && node->in[0] != node->in[1];
    return tw_has_trait(node, TW_OP_WORTH_A_TABLE);
}

static bool is_read_outside(const tw_tensor *tensor, const tw_tensor *root, const tw_tensor **roots)
{
    for (int i = 0; i < tensor->user_count; i++) {
        const tw_tensor *result = tensor->users[i]->out_count ? tensor->users[i]->out[0] : NULL;
        if (!result || roots[result->id] != root)
            return true;
    }
    return tensor->is_output;
}

/* Sets the function's output, if it is worth a table and nothing else reads its other tensors. */
static bool accept(tw_function *function, const tw_tensor **roots)
{
    bool dear = false;
    if (function->node_count > MAX_NODES ||
        is_read_outside(function->input, function->input, roots))
        return false;
    for (int i = 0; i < function->node_count; i++) {
        const tw_node *node = function->nodes[i];
        dear |= is_dear(node);
        function->output = node->out[0];
        if (i + 1 < function->node_count && is_read_outside(node->out[0], function->input, roots))
            return false;
    }
    return dear;
}

const tw_function **tw_find_functions(const tw_graph *graph, tw_arena *arena)
{
    const tw_tensor **roots = TW_NEW(arena, const tw_tensor *, graph->tensor_count);
    tw_function *by_input = TW_NEW(arena, tw_function, graph->tensor_count);
    for (const tw_node *node = graph->first; node; node = node->next) {
        const tw_tensor *root = root_of(node, roots);
        if (!root)
            continue;
        tw_function *function = &by_input[root->id];
        roots[node->out[0]->id] = function->input = root;
        *TW_PUSH(arena, function->nodes, function->node_count) = node;
    }

    const tw_function **found = TW_NEW(arena, const tw_function *, graph->tensor_count);
    for (int id = 0; id < graph->tensor_count; id++) {
        tw_function *function = &by_input[id];
        if (!function->input || !accept(function, roots))
            continue;
        found[id] = function;
        for (int i = 0; i < function->node_count; i++)
            found[function->nodes[i]->out[0]->id] = function;
    }
    return found;
}

/* Evaluates a copy of the node whose tensors are vectors. `values` has those of earlier nodes. */
static tw_status eval_node(const tw_function *function, int index, const float *x, float **values,
                           int count, tw_error *err)
{
    tw_node node = *function->nodes[index];
    tw_tensor operands[MAX_OPERANDS], result = *node.out[0];
    tw_tensor *in[MAX_OPERANDS] = {0}, *out = &result;
    const void *data[MAX_OPERANDS] = {0};
    result.shape = (tw_shape){1, {count}};
    for (int i = 0; i < node.in_count; i++) {
        if (!node.in[i])
            continue;
        operands[i] = *node.in[i];
        operands[i].shape = operands[i].data ? (tw_shape){0} : result.shape;
        in[i] = &operands[i];
        data[i] = operands[i].data ? operands[i].data : x;
        for (int earlier = 0; earlier < index; earlier++)
            if (function->nodes[earlier]->out[0] == node.in[i])
                data[i] = values[earlier];
    }
    node.in = in;
    node.out = &out;
    void *destination = values[index];
    return node.op->eval(&node, data, &destination, err);
}

tw_status tw_function_eval(const tw_function *function, const float *x, float *y, int count,
                           tw_arena *arena, tw_error *err)
{
    float *values[MAX_NODES];
    for (int i = 0; i < function->node_count; i++) {
        values[i] = i + 1 == function->node_count ? y : TW_NEW(arena, float, count);
        TW_TRY(eval_node(function, i, x, values, count, err));
    }
    return TW_OK;
}

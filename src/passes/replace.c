/* Makes some nodes the body of a custom op, by putting markers where tensors enter and leave. */
#include "passes/replace.h"

#include "graph/op.h"

#include <string.h>

typedef struct replacing {
    tw_graph *graph;
    const tw_cut *cut;
    const tw_call *call;
    bool *inside; /* by tensor id: whether a node of the body gives it */
    tw_tensor **operands, **results;
    int operand_count, result_count;
} replacing;

static bool is_inside(const replacing *r, const tw_node *node)
{
    return node->out[0] && r->inside[node->out[0]->id];
}

static bool is_quantization(const tw_node *node)
{
    return tw_has_role(node, TW_ROLE_QUANTIZATION);
}

static bool has_user(const replacing *r, const tw_tensor *tensor, bool inside)
{
    for (int i = 0; i < tensor->user_count; i++)
        if (is_inside(r, tensor->users[i]) == inside)
            return true;
    return false;
}

static bool body_computes_from(const replacing *r, const tw_tensor *tensor)
{
    for (int i = 0; i < tensor->user_count; i++)
        if (is_inside(r, tensor->users[i]) && !is_quantization(tensor->users[i]))
            return true;
    return r->inside[tensor->id];
}

/* Quantization at the edges stays outside, where the layers around the op do it for free. */
static void leave_out_edge_quantization(const replacing *r)
{
    for (const tw_node *node = r->graph->last; node; node = node->prev)
        if (is_quantization(node) && !has_user(r, node->out[0], true))
            r->inside[node->out[0]->id] = false;
    for (const tw_node *node = r->graph->first; node; node = node->next)
        if (is_quantization(node) && !body_computes_from(r, node->in[0]))
            r->inside[node->out[0]->id] = false;
}

static tw_status check_body(const replacing *r, tw_error *err)
{
    bool *in_other_op = TW_NEW(&r->graph->arena, bool, r->graph->tensor_count);
    for (const tw_node *node = r->graph->first; node; node = node->next) {
        bool is_taken = tw_is_enter(node) || tw_reads_any(node, in_other_op);
        tw_mark_outputs(node, in_other_op, is_taken && !tw_is_call(node));
        if (is_inside(r, node) && (is_taken || node->unresolved)) {
            tw_error_set(err, is_taken ? TW_ERROR_INPUT : TW_ERROR_UNSUPPORTED, "%s",
                         is_taken ? "it is part of a custom op already" : node->unresolved);
            return tw_node_blame(node, err);
        }
    }
    return TW_OK;
}

/* Shapes, axes, scales and single numbers are for the function's author to know. */
static bool is_weights(const tw_node *node, int index)
{
    const tw_tensor *constant = node->in[index];
    bool takes_settings = is_quantization(node) || tw_node_is(node, "Resize");
    return tw_dtype_is_real(constant->dtype) && tw_shape_count(&constant->shape) > 1 &&
           !(takes_settings && index > 0);
}

/* Users name tensors as the float model has them. */
static const tw_tensor *before_quantization(const tw_tensor *tensor)
{
    while (is_quantization(tensor->producer))
        tensor = tensor->producer->in[0];
    return tensor;
}

static int place_among(const tw_graph *graph, const tw_tensor *tensor, const char *const *names,
                       int count)
{
    int place = 0;
    while (place < count &&
           before_quantization(tw_graph_find(graph, names[place])) != before_quantization(tensor))
        place++;
    return place;
}

/* Those that the user named come first, in that order. */
static void add_port(const replacing *r, tw_tensor ***ports, int *count, tw_tensor *tensor,
                     const char *const *names, int name_count)
{
    for (int i = 0; i < *count; i++)
        if ((*ports)[i] == tensor)
            return;
    int at = *count, place = place_among(r->graph, tensor, names, name_count);
    *TW_PUSH(&r->graph->arena, *ports, *count) = tensor;
    for (; at > 0 && place_among(r->graph, (*ports)[at - 1], names, name_count) > place; at--)
        (*ports)[at] = (*ports)[at - 1];
    (*ports)[at] = tensor;
}

static void find_ports(replacing *r, const bool *is_constant)
{
    const tw_cut *cut = r->cut;
    for (const tw_node *node = r->graph->first; node; node = node->next) {
        for (int i = 0; is_inside(r, node) && i < node->in_count; i++) {
            tw_tensor *in = node->in[i];
            if (in && !r->inside[in->id] &&
                (!is_constant[in->id] || is_weights(node, i) ||
                 place_among(r->graph, in, cut->from, cut->from_count) < cut->from_count))
                add_port(r, &r->operands, &r->operand_count, in, cut->from, cut->from_count);
        }
        for (int i = 0; is_inside(r, node) && i < node->out_count; i++) {
            tw_tensor *out = node->out[i];
            if (out && (out->is_output || has_user(r, out, false)))
                add_port(r, &r->results, &r->result_count, out, cut->to, cut->to_count);
        }
    }
}

/* The folder that the body's names share, and then the function: "/decoder/attention/softmax". */
static const char *name_of_op(const replacing *r)
{
    const char *first = NULL;
    size_t length = SIZE_MAX;
    for (const tw_node *node = r->graph->first; node; node = node->next) {
        if (!is_inside(r, node) || is_quantization(node))
            continue;
        first = first ? first : node->name;
        size_t same = 0;
        while (same < length && first[same] && first[same] == node->name[same])
            same++;
        length = same;
    }
    const char *slash = first ? memrchr(first, '/', length) : NULL;
    return tw_arena_printf(&r->graph->arena, "%.*s%s", slash ? (int)(slash + 1 - first) : 0,
                           slash ? first : "", tw_call_name(r->call));
}

static void rewire(tw_node *const *body, int count, const tw_tensor *outer, tw_tensor *inner)
{
    for (int n = 0; n < count; n++) {
        for (int i = 0; i < body[n]->in_count; i++)
            if (body[n]->in[i] == outer)
                body[n]->in[i] = inner;
        for (int i = 0; i < body[n]->out_count; i++)
            if (body[n]->out[i] == outer)
                (body[n]->out[i] = inner)->producer = body[n];
    }
}

static const tw_node *add_markers(const replacing *r, const bool *is_constant)
{
    tw_graph *graph = r->graph;
    const char *name = name_of_op(r);
    tw_node **body = NULL;
    int count = 0;
    for (tw_node *node = graph->first; node; node = node->next)
        if (is_inside(r, node))
            *TW_PUSH(&graph->arena, body, count) = node;

    tw_tensor **in = TW_NEW(&graph->arena, tw_tensor *, r->result_count + r->operand_count);
    for (int k = 0; k < r->operand_count; k++) {
        tw_tensor *operand = in[r->result_count + k] = r->operands[k];
        if (is_constant[operand->id])
            continue;
        const char *inner = tw_arena_printf(&graph->arena, "%s/input%d", name, k);
        const tw_node *enter = tw_add_enter(graph, name, operand, inner);
        rewire(body, count, operand, enter->out[0]);
        in[r->result_count + k] = enter->out[1];
    }
    for (int k = 0; k < r->result_count; k++) {
        const tw_tensor *result = r->results[k];
        const char *inner = tw_arena_printf(&graph->arena, "%s/output%d", name, k);
        in[k] = tw_graph_add_tensor(graph, inner, result->dtype, &result->shape);
        rewire(body, count, result, in[k]);
    }
    return tw_add_call(graph, name, r->call, in, r->result_count + r->operand_count, r->results,
                       r->result_count);
}

tw_status tw_graph_replace(tw_graph *graph, const tw_cut *cut, const tw_call *call,
                           const tw_node **out, tw_error *err)
{
    TW_GUARD(&graph->arena, err);
    tw_node **selected;
    int count;
    TW_TRY(tw_call_check(call, err));
    TW_TRY(tw_graph_select(graph, cut, &selected, &count, err));
    replacing *r = &(replacing){.graph = graph, .cut = cut, .call = call};
    r->inside = TW_NEW(&graph->arena, bool, graph->tensor_count);
    for (int n = 0; n < count; n++)
        tw_mark_outputs(selected[n], r->inside, true);
    leave_out_edge_quantization(r);
    TW_TRY(check_body(r, err));
    const bool *is_constant = tw_find_constants(&graph->arena, graph);
    find_ports(r, is_constant);
    if (r->operand_count == 0 || r->result_count == 0)
        return tw_fail(err, TW_ERROR_INPUT,
                       "those nodes only quantize: there is nothing to replace");
    *out = add_markers(r, is_constant);
    TW_TRY(tw_graph_sort(graph, err));
    tw_graph_link(graph);
    return TW_OK;
}

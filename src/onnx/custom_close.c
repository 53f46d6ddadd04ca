/* Makes each custom op a call to a local function, which any ONNX runtime can compute. */
#include "onnx/custom.h"

#include "graph/op.h"
#include "onnx/messages.h"

#include <string.h>

enum { IR_VERSION_WITH_FUNCTIONS = 8 };

typedef struct closing {
    tw_arena *arena;
    const tw_graph *graph;
    Onnx__ModelProto *model;
    Onnx__NodeProto **protos; /* of the graph's nodes, in order */
} closing;

/* By tensor id: what the results need, short of what is given. */
static bool *find_body(closing *c, const tw_node *call, const bool *given)
{
    bool *needed = TW_NEW(c->arena, bool, c->graph->tensor_count);
    for (int k = 0; k < call->out_count; k++)
        needed[call->in[k]->id] = !given[call->in[k]->id];
    for (const tw_node *node = call->prev; node; node = node->prev)
        for (int i = 0; tw_gives_any(node, needed) && i < node->in_count; i++)
            if (node->in[i] && !given[node->in[i]->id])
                needed[node->in[i]->id] = true;
    return needed;
}

static bool *add_inputs(closing *c, const tw_node *call, Onnx__FunctionProto *function)
{
    bool *given = TW_NEW(c->arena, bool, c->graph->tensor_count);
    for (int k = call->out_count; k < call->in_count; k++) {
        const tw_node *enter = call->in[k]->producer;
        const tw_tensor *formal = tw_is_enter(enter) ? enter->out[0] : call->in[k];
        TW_APPEND(c->arena, function, input) =
            given[formal->id] ? tw_arena_printf(c->arena, "%s/again%d", formal->name, k)
                              : (char *)formal->name;
        given[formal->id] = true;
    }
    return given;
}

static tw_status fill_function(closing *c, const tw_node *call, Onnx__FunctionProto *function,
                               tw_error *err)
{
    bool *needed = find_body(c, call, add_inputs(c, call, function));
    for (int id = 0; id < c->graph->tensor_count; id++) {
        const tw_tensor *tensor = c->graph->tensors[id];
        if (needed[id] && tw_is_constant(tensor))
            TW_APPEND(c->arena, function, node) = tw_proto_constant(c->arena, tensor, tensor->name);
        else if (needed[id] && (!tensor->producer || tw_is_enter(tensor->producer)))
            return tw_fail(err, TW_ERROR_INPUT, "a cut at '%s' divides this custom op",
                           tensor->name);
    }
    size_t index = 0;
    for (const tw_node *node = c->graph->first; node != call; node = node->next, index++)
        if (tw_gives_any(node, needed))
            TW_APPEND(c->arena, function, node) = c->protos[index];
    for (int k = 0; k < call->out_count; k++) {
        /* Each output needs a node and a name of its own. */
        const tw_tensor *result = call->in[k];
        if (!needed[result->id]) {
            TW_APPEND(c->arena, function, node) =
                tw_proto_node(c->arena, "Identity", &result->name, 1, call->out[k]->name);
            result = call->out[k];
        }
        needed[result->id] = false;
        TW_APPEND(c->arena, function, output) = (char *)result->name;
    }
    return TW_OK;
}

static tw_status close_one(closing *c, const tw_node *call, Onnx__NodeProto *proto, tw_error *err)
{
    Onnx__ModelProto *model = c->model;
    Onnx__FunctionProto *function = TW_MESSAGE(c->arena, function_proto);
    TW_TRY(fill_function(c, call, function, err));
    function->domain = proto->domain = TW_CUSTOM_DOMAIN;
    tw_call named = tw_node_call(call);
    function->name = proto->op_type =
        tw_arena_printf(c->arena, "%s_%zu", tw_call_name(&named), model->n_functions);
    function->opset_import = model->opset_import;
    function->n_opset_import = model->n_opset_import;
    for (size_t i = 0; i < proto->n_attribute; i++)
        TW_APPEND(c->arena, function, attribute) = proto->attribute[i]->name;
    TW_APPEND(c->arena, model, functions) = function;
    proto->n_input = tw_call_operand_count(call);
    for (size_t k = 0; k < proto->n_input; k++)
        proto->input[k] = (char *)tw_call_operand(call, (int)k)->name;
    return TW_OK;
}

/* By tensor id: what the model needs once calls read only their operands. */
static bool *find_remaining(closing *c)
{
    bool *needed = TW_NEW(c->arena, bool, c->graph->tensor_count);
    for (int i = 0; i < c->graph->output_count; i++)
        needed[c->graph->outputs[i]->id] = true;
    for (const tw_node *node = c->graph->last; node; node = node->prev) {
        bool is_call = tw_is_call(node);
        int count = is_call ? tw_call_operand_count(node) : tw_node_read_count(node);
        for (int i = 0; tw_gives_any(node, needed) && i < count; i++) {
            const tw_tensor *in = is_call ? tw_call_operand(node, i) : tw_node_read(node, i);
            if (in)
                needed[in->id] = true;
        }
    }
    return needed;
}

static void drop_inner_tensors(closing *c, const bool *remaining)
{
    Onnx__GraphProto *proto = c->model->graph;
    size_t kept = 0;
    for (size_t i = 0; i < proto->n_initializer; i++)
        if (remaining[tw_graph_find(c->graph, proto->initializer[i]->name)->id])
            proto->initializer[kept++] = proto->initializer[i];
    proto->n_initializer = kept;
    kept = 0;
    for (size_t i = 0; i < proto->n_value_info; i++)
        if (remaining[tw_graph_find(c->graph, proto->value_info[i]->name)->id])
            proto->value_info[kept++] = proto->value_info[i];
    proto->n_value_info = kept;
}

/* The markers' domain gives way to that of the functions. False if there are no markers. */
static bool import_domain(Onnx__ModelProto *model)
{
    bool has_markers = false;
    for (size_t i = 0; i < model->n_opset_import; i++)
        has_markers |= strcmp(model->opset_import[i]->domain, TW_MARKER_DOMAIN) == 0;
    size_t kept = 0;
    for (size_t i = 0; has_markers && i < model->n_opset_import; i++) {
        Onnx__OperatorSetIdProto *import = model->opset_import[i];
        if (strcmp(import->domain, TW_CUSTOM_DOMAIN) == 0)
            continue;
        if (strcmp(import->domain, TW_MARKER_DOMAIN) == 0)
            import->domain = TW_CUSTOM_DOMAIN;
        model->opset_import[kept++] = import;
    }
    model->n_opset_import = has_markers ? kept : model->n_opset_import;
    return has_markers;
}

tw_status tw_close_custom_ops(tw_arena *arena, const tw_graph *graph, Onnx__ModelProto *model,
                              tw_error *err)
{
    if (!import_domain(model))
        return TW_OK;
    closing c = {arena, graph, model, model->graph->node};
    model->ir_version = tw_max(model->ir_version, IR_VERSION_WITH_FUNCTIONS);
    Onnx__FunctionProto **others = model->functions; /* the graph's own list, which must stay */
    size_t other_count = model->n_functions;
    model->n_functions = model->graph->n_node = 0;
    model->functions = NULL;
    model->graph->node = NULL;
    for (size_t i = 0; i < other_count; i++)
        TW_APPEND(arena, model, functions) = others[i];

    const bool *remaining = find_remaining(&c);
    size_t index = 0;
    for (const tw_node *node = graph->first; node; node = node->next, index++) {
        if (!tw_gives_any(node, remaining))
            continue;
        if (tw_is_enter(node))
            return tw_fail(err, TW_ERROR_INPUT, "a cut after '%s' divides a custom op", node->name);
        if (tw_is_call(node) && close_one(&c, node, c.protos[index], err) != TW_OK)
            return tw_node_blame(node, err);
        TW_APPEND(arena, model->graph, node) = c.protos[index];
    }
    drop_inner_tensors(&c, remaining);
    return TW_OK;
}

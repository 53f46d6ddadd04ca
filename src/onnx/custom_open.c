/* Inlines custom ops. Names in a body stay where they are free, so that ranges are still found. */
#include "onnx/custom.h"

#include "graph/op.h"
#include "onnx/convert.h"

#include <string.h>

typedef struct opening {
    tw_graph *graph;
    tw_node *node;
    const bool *is_constant; /* by the id of a tensor that was there at the start */
    tw_call call;
    const char **formals; /* the body's name for each operand */
    const char **results;
    Onnx__NodeProto *const *nodes;
    size_t node_count;
    tw_names scope; /* the tensor for each name in the body */
} opening;

static bool is_quadric(const tw_node *node)
{
    return tw_node_is_from(node, "com.quadric", "QuadricCustomOp");
}

static tw_status find_function(opening *o, tw_error *err)
{
    const Onnx__ModelProto *model = o->graph->source;
    for (size_t i = 0; model && i < model->n_functions; i++) {
        const Onnx__FunctionProto *f = model->functions[i];
        if (!tw_proto_same(f->domain, TW_CUSTOM_DOMAIN) ||
            !tw_proto_same(f->name, o->node->op_type))
            continue;
        if (f->n_input != (size_t)o->node->in_count || f->n_output != (size_t)o->node->out_count)
            return tw_fail(err, TW_ERROR_INPUT, "its function has other inputs or outputs");
        o->call = tw_node_call(o->node);
        o->formals = (const char **)f->input;
        o->results = (const char **)f->output;
        o->nodes = f->node;
        o->node_count = f->n_node;
        return TW_OK;
    }
    return tw_fail(err, TW_ERROR_INPUT, "the model has no such function");
}

static tw_tensor *define(opening *o, const char *name)
{
    tw_tensor *tensor = tw_graph_add_tensor(o->graph, name, TW_DTYPE_UNKNOWN, NULL);
    tw_names_put(&o->graph->arena, &o->scope, name, tensor);
    return tensor;
}

static bool reads(const tw_node *node, const char *name)
{
    for (int i = 0; i < node->in_count; i++)
        if (strcmp(node->in[i]->name, name) == 0)
            return true;
    return false;
}

/* Such a node lists weights among its inputs, while its sub_graph has copies of its own. */
static tw_status find_sub_graph(opening *o, tw_error *err)
{
    tw_arena *arena = &o->graph->arena;
    const tw_node *node = o->node;
    const tw_attr *attr = tw_attr_find(node, "sub_graph", TW_ATTR_OPAQUE);
    const Onnx__GraphProto *body = attr ? ((Onnx__AttributeProto *)attr->source)->g : NULL;
    if (!body || body->n_output != (size_t)node->out_count)
        return tw_fail(err, TW_ERROR_INPUT, "it needs a sub_graph with the same outputs");
    if (tw_call_parse(arena, tw_attr_string(node, "ccl_func_name", ""), &o->call, err) != TW_OK)
        return tw_error_wrap(err, "ccl_func_name");
    for (size_t i = 0; i < body->n_initializer; i++) {
        const Onnx__TensorProto *constant = body->initializer[i];
        TW_TRY(
            tw_tensor_from_proto(arena, constant, define(o, tw_proto_text(constant->name)), err));
    }
    bool by_name = true;
    for (size_t i = 0; i < body->n_input; i++) {
        const char *name = tw_proto_text(body->input[i]->name);
        by_name &= reads(node, name) || tw_names_find(&o->scope, name);
    }
    o->formals = TW_NEW(arena, const char *, node->in_count);
    for (size_t i = 0; i < (size_t)node->in_count; i++)
        o->formals[i] =
            by_name || i >= body->n_input ? node->in[i]->name : tw_proto_text(body->input[i]->name);
    o->results = TW_NEW(arena, const char *, node->out_count);
    for (int i = 0; i < node->out_count; i++)
        o->results[i] = tw_proto_text(body->output[i]->name);
    o->nodes = body->node;
    o->node_count = body->n_node;
    return TW_OK;
}

static tw_status look_up(const opening *o, const char *name, tw_tensor **out, tw_error *err)
{
    *out = tw_names_find(&o->scope, name);
    for (int i = 0; !*out && i < o->node->captured_count; i++) {
        tw_tensor *outer = o->node->captured[i];
        if (o->is_constant[outer->id] && strcmp(outer->name, name) == 0)
            *out = outer;
    }
    if (!*out)
        return tw_fail(err, TW_ERROR_INPUT, "its body reads '%s', which is none of its inputs",
                       name);
    return TW_OK;
}

static tw_status inline_node(opening *o, const Onnx__NodeProto *original, tw_error *err)
{
    tw_arena *arena = &o->graph->arena;
    Onnx__NodeProto *proto = tw_arena_copy(arena, original, sizeof *original);
    proto->input = tw_arena_copy(arena, proto->input, proto->n_input * sizeof *proto->input);
    proto->output = tw_arena_copy(arena, proto->output, proto->n_output * sizeof *proto->output);
    for (size_t i = 0; i < proto->n_input; i++) {
        tw_tensor *in;
        if (!*proto->input[i])
            continue;
        TW_TRY(look_up(o, proto->input[i], &in, err));
        proto->input[i] = (char *)in->name;
    }
    for (size_t i = 0; i < proto->n_output; i++)
        if (*proto->output[i])
            proto->output[i] = (char *)define(o, proto->output[i])->name;
    tw_node *node;
    TW_TRY(tw_import_node(o->graph, NULL, proto, &node, err));
    if (node->captured_count || is_quadric(node) || !strcmp(node->domain, TW_CUSTOM_DOMAIN))
        return tw_fail(err, TW_ERROR_UNSUPPORTED, "its body holds a %s node", node->op_type);
    return TW_OK;
}

static tw_status check_operands(const tw_node *node, tw_error *err)
{
    bool whole = node->in_count > 0 && node->out_count > 0;
    for (int i = 0; i < node->in_count; i++)
        whole &= node->in[i] != NULL;
    for (int i = 0; i < node->out_count; i++)
        whole &= node->out[i] != NULL;
    return whole ? TW_OK : tw_fail(err, TW_ERROR_INPUT, "an input or output is missing");
}

static tw_status open_one(opening *o, tw_error *err)
{
    tw_graph *graph = o->graph;
    tw_node *node = o->node;
    TW_TRY(check_operands(node, err));
    TW_TRY(is_quadric(node) ? find_sub_graph(o, err) : find_function(o, err));
    TW_TRY(tw_call_check(&o->call, err));
    tw_graph_remove_node(graph, node);

    tw_tensor **in = TW_NEW(&graph->arena, tw_tensor *, node->out_count + node->in_count);
    for (int k = 0; k < node->in_count; k++) {
        tw_tensor *operand = node->in[k];
        const tw_node *enter = o->is_constant[operand->id]
                                   ? NULL
                                   : tw_add_enter(graph, node->name, operand, o->formals[k]);
        in[node->out_count + k] = enter ? enter->out[1] : operand;
        if (!tw_names_find(&o->scope, o->formals[k]))
            tw_names_put(&graph->arena, &o->scope, o->formals[k], enter ? enter->out[0] : operand);
    }
    for (size_t i = 0; i < o->node_count; i++)
        TW_TRY(inline_node(o, o->nodes[i], err));
    for (int k = 0; k < node->out_count; k++)
        TW_TRY(look_up(o, o->results[k], &in[k], err));
    tw_add_call(graph, node->name, &o->call, in, node->out_count + node->in_count, node->out,
                node->out_count);
    return TW_OK;
}

static void forget_functions(Onnx__ModelProto *model)
{
    size_t kept = 0;
    for (size_t i = 0; i < model->n_functions; i++)
        if (!tw_proto_same(model->functions[i]->domain, TW_CUSTOM_DOMAIN))
            model->functions[kept++] = model->functions[i];
    model->n_functions = kept;
}

tw_status tw_open_custom_ops(tw_graph *graph, tw_error *err)
{
    const bool *is_constant = NULL;
    for (tw_node *node = graph->first; node; node = node->next) {
        if (!is_quadric(node) && strcmp(node->domain, TW_CUSTOM_DOMAIN) != 0)
            continue;
        is_constant = is_constant ? is_constant : tw_find_constants(&graph->arena, graph);
        if (open_one(&(opening){.graph = graph, .node = node, .is_constant = is_constant}, err))
            return tw_node_blame(node, err);
    }
    if (!is_constant)
        return TW_OK;
    forget_functions(graph->source);
    TW_TRY(tw_graph_sort(graph, err));
    tw_graph_link(graph);
    return TW_OK;
}

/* A body is inlined as a copy of its messages, with new names, read as any other nodes are. */
#include "onnx/inline.h"

#include "graph/op.h"
#include "onnx/convert.h"
#include "onnx/messages.h"

#include <string.h>

enum { MAX_CALL_DEPTH = 32, MAX_INLINED_NODES = 1 << 18, MAX_PREFIX = 256 };

/* A body that takes the place of `call`. */
typedef struct splice {
    tw_graph *graph;
    tw_node *call;
    tw_names names;                      /* from the body's to the graph's */
    const Onnx__FunctionProto *function; /* NULL for a subgraph, which sees the names around it */
} splice;

static char *prefixed(const splice *s, const char *name)
{
    return tw_arena_printf(&s->graph->arena, "%.*s/%s", MAX_PREFIX, s->call->name, name);
}

static void declare_local(splice *s, const char *name)
{
    if (name && *name && !tw_names_find(&s->names, name))
        tw_names_put(&s->graph->arena, &s->names, name,
                     (char *)tw_graph_add_tensor(s->graph, prefixed(s, name), 0, NULL)->name);
}

static void rename_value(splice *s, char **name)
{
    if (s->function)
        declare_local(s, *name);
    char *renamed = *name ? tw_names_find(&s->names, *name) : NULL;
    if (renamed)
        *name = renamed;
}

static tw_status rename_in_node(void *found, void *context, tw_error *err)
{
    (void)err;
    Onnx__NodeProto *node = found;
    for (size_t i = 0; i < node->n_input; i++)
        rename_value(context, &node->input[i]);
    for (size_t i = 0; i < node->n_output; i++)
        rename_value(context, &node->output[i]);
    node->name =
        prefixed(context, tw_proto_text(node->name)[0] ? node->name : tw_proto_text(node->op_type));
    return TW_OK;
}

static tw_status rename_in_graph(void *found, void *context, tw_error *err)
{
    (void)err;
    Onnx__GraphProto *body = found;
    for (size_t i = 0; i < body->n_input; i++)
        rename_value(context, &body->input[i]->name);
    for (size_t i = 0; i < body->n_output; i++)
        rename_value(context, &body->output[i]->name);
    for (size_t i = 0; i < body->n_value_info; i++)
        rename_value(context, &body->value_info[i]->name);
    for (size_t i = 0; i < body->n_initializer; i++)
        rename_value(context, &body->initializer[i]->name);
    for (size_t i = 0; i < body->n_sparse_initializer; i++)
        if (body->sparse_initializer[i]->values)
            rename_value(context, &body->sparse_initializer[i]->values->name);
    return TW_OK;
}

static tw_status rename_all(splice *s, void *message, tw_error *err)
{
    TW_TRY(tw_proto_walk(message, &onnx__node_proto__descriptor, rename_in_node, s, err));
    return tw_proto_walk(message, &onnx__graph_proto__descriptor, rename_in_graph, s, err);
}

/* What the call, or else the function, gives for an attribute. NULL when neither does. */
static Onnx__AttributeProto *argument(const splice *s, const char *name)
{
    tw_arena *arena = &s->graph->arena;
    for (int i = 0; i < s->call->attr_count; i++)
        if (strcmp(s->call->attrs[i].name, name) == 0)
            return tw_proto_copy(arena, tw_proto_attr(arena, &s->call->attrs[i]));
    for (size_t i = 0; i < s->function->n_attribute_proto; i++) {
        const Onnx__AttributeProto *fallback = s->function->attribute_proto[i];
        if (strcmp(tw_proto_text(fallback->name), name) == 0 && !fallback->g && !fallback->n_graphs)
            return tw_proto_copy(arena, fallback);
    }
    return NULL;
}

static void pass_attributes(const splice *s, Onnx__NodeProto *node);

static void pass_to_subgraph(const splice *s, const Onnx__GraphProto *body)
{
    for (size_t i = 0; body && i < body->n_node; i++)
        pass_attributes(s, body->node[i]);
}

static void pass_attributes(const splice *s, Onnx__NodeProto *node)
{
    size_t kept = 0;
    for (size_t i = 0; i < node->n_attribute; i++) {
        Onnx__AttributeProto *own = node->attribute[i];
        pass_to_subgraph(s, own->g);
        Onnx__AttributeProto *attr =
            tw_proto_text(own->ref_attr_name)[0] ? argument(s, own->ref_attr_name) : own;
        if (attr) {
            attr->name = own->name;
            node->attribute[kept++] = attr;
        }
    }
    node->n_attribute = kept;
}

static tw_status require_defined(const splice *s, const tw_tensor *tensor, tw_error *err)
{
    if (!tensor || tw_is_constant(tensor) || tensor->producer)
        return TW_OK;
    for (int i = 0; i < tw_node_read_count(s->call); i++)
        if (tw_node_read(s->call, i) == tensor)
            return TW_OK;
    return tw_fail(err, TW_ERROR_INPUT, "tensor '%s' is used before it is defined", tensor->name);
}

static tw_status add_node(const splice *s, const Onnx__NodeProto *proto, tw_node **out,
                          tw_error *err)
{
    for (size_t i = 0; i < proto->n_output; i++)
        for (int k = 0; k < s->call->in_count; k++)
            if (s->call->in[k] && strcmp(s->call->in[k]->name, proto->output[i]) == 0)
                return tw_fail(err, TW_ERROR_INPUT, "its body writes its input '%s'",
                               proto->output[i]);
    TW_TRY(tw_import_node(s->graph, s->call, proto, out, err));
    for (int i = 0; i < tw_node_read_count(*out); i++) {
        tw_tensor *read = tw_node_read(*out, i);
        if (read && read->producer == *out)
            return tw_fail(err, TW_ERROR_INPUT, "its body has a cycle through '%s'", read->name);
        TW_TRY(require_defined(s, read, err));
        if (read)
            *TW_PUSH(&s->graph->arena, read->users, read->user_count) = *out;
    }
    return TW_OK;
}

/* A result may be an input, a constant or another result, so each passes through an Identity. */
static tw_status add_result(const splice *s, tw_tensor **out, int index, const char *name,
                            tw_error *err)
{
    tw_tensor *result = name ? tw_graph_find(s->graph, name) : NULL;
    if (!out[index])
        return TW_OK;
    if (!result || result->producer == s->call)
        return tw_fail(err, TW_ERROR_INPUT, "its body gives no output %d", index);
    TW_TRY(require_defined(s, result, err));
    tw_node *identity = tw_graph_add_node(s->graph, s->call, "Identity", prefixed(s, "Identity"),
                                          &result, 1, &out[index], 1);
    *TW_PUSH(&s->graph->arena, result->users, result->user_count) = identity;
    return TW_OK;
}

typedef struct library {
    tw_graph *graph;
    tw_names functions;
    int64_t nodes, bytes; /* inlined so far */
} library;

static const char *function_key(tw_graph *graph, const char *domain, const char *name,
                                const char *overload)
{
    return tw_arena_printf(&graph->arena, "%s\n%s\n%s", tw_proto_domain(domain),
                           tw_proto_text(name), tw_proto_text(overload));
}

static library open_library(tw_graph *graph)
{
    const Onnx__ModelProto *model = graph->source;
    library l = {.graph = graph};
    for (size_t i = 0; model && i < model->n_functions; i++) {
        Onnx__FunctionProto *f = model->functions[i];
        tw_names_put(&graph->arena, &l.functions,
                     function_key(graph, f->domain, f->name, f->overload), f);
    }
    return l;
}

static const char *key_of_call(const library *l, const tw_node *node)
{
    const Onnx__NodeProto *proto = node->source;
    return function_key(l->graph, node->domain, node->op_type, proto ? proto->overload : NULL);
}

/* Imports the function's domains, and gives its standard opset. */
static int import_domains(tw_graph *graph, const Onnx__FunctionProto *function)
{
    int opset = graph->opset;
    for (size_t i = 0; i < function->n_opset_import; i++) {
        const char *domain = tw_proto_domain(function->opset_import[i]->domain);
        int version = (int)tw_max(0, tw_min(function->opset_import[i]->version, INT32_MAX));
        opset = domain[0] ? opset : version;
        tw_graph_import(graph, domain, version);
    }
    return opset;
}

static tw_status inline_call(library *l, tw_node *call, int depth, tw_error *err)
{
    tw_graph *graph = l->graph;
    splice s = {graph, call, .function = tw_names_find(&l->functions, key_of_call(l, call))};
    const Onnx__FunctionProto *function = s.function;
    if (!function || call->op)
        return TW_OK;
    l->nodes += (int64_t)function->n_node + call->out_count + 1;
    l->bytes += (int64_t)onnx__function_proto__get_packed_size(function);
    if (depth == MAX_CALL_DEPTH || l->nodes > MAX_INLINED_NODES ||
        l->bytes > (int64_t)TW_ONNX_MAX_BYTES)
        return tw_fail(err, TW_ERROR_INPUT,
                       "local functions are beyond the limit of %d levels, %d nodes or 2 GB",
                       MAX_CALL_DEPTH, MAX_INLINED_NODES);
    if ((size_t)call->in_count > function->n_input || (size_t)call->out_count > function->n_output)
        return tw_fail(err, TW_ERROR_INPUT, "it has more inputs or outputs than function '%s'",
                       call->op_type);
    for (size_t i = 0; i < function->n_input; i++)
        tw_names_put(&graph->arena, &s.names, function->input[i],
                     (char *)(tw_node_input(call, (int)i) ? call->in[i]->name : ""));
    int opset = import_domains(graph, function);
    for (size_t i = 0; i < function->n_node; i++) {
        Onnx__NodeProto *proto = tw_proto_copy(&graph->arena, function->node[i]);
        tw_node *node;
        TW_TRY(rename_all(&s, proto, err));
        pass_attributes(&s, proto);
        TW_TRY(add_node(&s, proto, &node, err));
        node->opset = node->domain[0] ? node->opset : opset;
        TW_TRY(inline_call(l, node, depth + 1, err));
    }
    for (int i = 0; i < call->out_count; i++)
        TW_TRY(add_result(&s, call->out, i, tw_names_find(&s.names, function->output[i]), err));
    tw_graph_remove_node(graph, call);
    return TW_OK;
}

tw_status tw_inline_functions(tw_graph *graph, tw_error *err)
{
    library l = open_library(graph);
    for (tw_node *node = graph->first; l.functions.count && node; node = node->next)
        if (inline_call(&l, node, 0, err) != TW_OK)
            return tw_node_blame(node, err);
    return TW_OK;
}

/* Takes a function out of the library and puts it back into the model. */
static void keep_function(library *l, const char *key)
{
    Onnx__ModelProto *model = l->graph->source;
    Onnx__FunctionProto *function = tw_names_find(&l->functions, key);
    if (function) {
        tw_names_put(&l->graph->arena, &l->functions, key, NULL);
        model->functions[model->n_functions++] = function;
    }
}

static tw_status keep_callee(void *found, void *context, tw_error *err)
{
    (void)err;
    const Onnx__NodeProto *node = found;
    library *l = context;
    keep_function(l, function_key(l->graph, node->domain, node->op_type, node->overload));
    return TW_OK;
}

tw_status tw_drop_unused_functions(tw_graph *graph, tw_error *err)
{
    const ProtobufCMessageDescriptor *nodes = &onnx__node_proto__descriptor;
    Onnx__ModelProto *model = graph->source;
    library l = open_library(graph);
    if (!l.functions.count)
        return TW_OK;
    model->n_functions = 0;
    for (const tw_node *node = graph->first; node; node = node->next) {
        keep_function(&l, key_of_call(&l, node));
        for (int i = 0; i < node->attr_count; i++)
            if (node->attrs[i].kind == TW_ATTR_OPAQUE)
                TW_TRY(tw_proto_walk(node->attrs[i].source, nodes, keep_callee, &l, err));
    }
    for (size_t i = 0; i < model->n_functions; i++)
        TW_TRY(tw_proto_walk(model->functions[i], nodes, keep_callee, &l, err));
    return TW_OK;
}

static const Onnx__GraphProto *subgraph_of(const tw_node *node, const char *name)
{
    const tw_attr *attr = tw_attr_find(node, name, TW_ATTR_OPAQUE);
    const Onnx__AttributeProto *proto = attr ? attr->source : NULL;
    return proto ? proto->g : NULL;
}

tw_listed_string tw_attr_listed_string(const tw_node *node, const char *name, size_t index)
{
    const tw_attr *attr = tw_attr_find(node, name, TW_ATTR_OPAQUE);
    const Onnx__AttributeProto *proto = attr ? attr->source : NULL;
    if (!proto || index >= proto->n_strings)
        return (tw_listed_string){0};
    return (tw_listed_string){(const char *)proto->strings[index].data, proto->strings[index].len};
}

tw_subgraph_size tw_size_of_subgraph(const tw_node *node, const char *name)
{
    const Onnx__GraphProto *body = subgraph_of(node, name);
    if (!body)
        return (tw_subgraph_size){0};
    return (tw_subgraph_size){(int64_t)body->n_node,
                              (int64_t)onnx__graph_proto__get_packed_size(body)};
}

tw_status tw_inline_subgraph(tw_graph *graph, tw_node *node, const char *name, tw_tensor *const *in,
                             int in_count, tw_tensor **out, int out_count, tw_error *err)
{
    const Onnx__GraphProto *original = subgraph_of(node, name);
    if (!original || original->n_input != (size_t)in_count ||
        original->n_output != (size_t)out_count)
        return tw_fail(err, TW_ERROR_INPUT, "its %s is missing, or does not fit it",
                       strstr(name, "branch") ? "branch" : name);
    Onnx__GraphProto *body = tw_proto_copy(&graph->arena, original);
    splice s = {.graph = graph, .call = node};
    for (int i = 0; i < in_count; i++)
        tw_names_put(&graph->arena, &s.names, tw_proto_text(original->input[i]->name),
                     (char *)in[i]->name);
    for (size_t i = 0; i < body->n_initializer; i++)
        declare_local(&s, body->initializer[i]->name);
    for (size_t i = 0; i < body->n_node; i++)
        for (size_t k = 0; k < body->node[i]->n_output; k++)
            declare_local(&s, body->node[i]->output[k]);
    TW_TRY(rename_all(&s, body, err));

    tw_node *added;
    TW_TRY(tw_import_constants(graph, body, err));
    for (size_t i = 0; i < body->n_node; i++)
        TW_TRY(add_node(&s, body->node[i], &added, err));
    for (int i = 0; i < out_count; i++)
        TW_TRY(add_result(&s, out, i, body->output[i]->name, err));
    return TW_OK;
}

tw_status tw_edit_subgraphs(tw_graph *graph, const tw_node *node,
                            tw_status (*edit)(tw_graph *subgraph, void *context, tw_error *err),
                            void *context, tw_error *err)
{
    for (int i = 0; i < node->attr_count; i++) {
        Onnx__AttributeProto *attr = node->attrs[i].source;
        if (!attr || !attr->g)
            continue;
        /* The subgraph borrows the struct, so that it is built in the one guarded arena. */
        tw_graph outer = *graph;
        *graph = (tw_graph){outer.arena, .opset = node->domain[0] ? outer.opset : node->opset};
        tw_status status = tw_import_graph(graph, attr->g, true, err);
        if (status == TW_OK)
            status = edit(graph, context, err);
        if (status == TW_OK)
            attr->g = tw_export_graph(&graph->arena, graph, attr->g);
        outer.arena = graph->arena;
        *graph = outer;
        TW_TRY(status);
    }
    return TW_OK;
}

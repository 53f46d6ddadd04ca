/* From a file to a graph in which every tensor has one definition, and nodes are in order. */
#include "onnx/convert.h"
#include "onnx/onnx.h"
#include "onnx/tflite.h"

#include "graph/op.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DOMAINS = 256, MAX_ATTRIBUTES = 1024, MAX_SPARSE_BYTES = 1 << 28 };

static tw_tensor *named(tw_graph *graph, const char *name)
{
    if (!name || !*name)
        return NULL;
    tw_tensor *tensor = tw_graph_find(graph, name);
    return tensor ? tensor : tw_graph_add_tensor(graph, name, TW_DTYPE_UNKNOWN, NULL);
}

static bool is_defined(const tw_tensor *tensor)
{
    return tw_is_constant(tensor) || tensor->producer;
}

static tw_status defined_twice(const tw_tensor *tensor, tw_error *err)
{
    return tw_fail(err, TW_ERROR_INPUT, "tensor '%s' is defined twice", tensor->name);
}

static tw_status declare_shape(tw_graph *graph, const Onnx__TensorShapeProto *shape,
                               tw_tensor *tensor, tw_error *err)
{
    TW_TRY(tw_check_rank((int64_t)shape->n_dim, err));
    tensor->has_shape = true;
    tensor->shape = (tw_shape){.rank = (int)shape->n_dim};
    for (size_t i = 0; i < shape->n_dim; i++) {
        const Onnx__TensorShapeProto__Dimension *dim = shape->dim[i];
        tensor->shape.dims[i] = dim->has_dim_value ? tw_max(dim->dim_value, -1) : -1;
        if (dim->has_dim_value || !*tw_proto_text(dim->dim_param))
            continue;
        if (!tensor->dim_names)
            tensor->dim_names = TW_NEW(&graph->arena, const char *, TW_MAX_RANK);
        tensor->dim_names[i] = dim->dim_param;
    }
    return tw_check_least_size(tensor->shape, err);
}

static tw_status declare(tw_graph *graph, const Onnx__ValueInfoProto *info, tw_tensor *tensor,
                         tw_error *err)
{
    if (tw_is_constant(tensor))
        return TW_OK;
    tensor->source = info;
    const Onnx__TypeProto__Tensor *type = info->type ? info->type->tensor_type : NULL;
    if (type && type->elem_type > 0)
        tensor->dtype = type->elem_type;
    if (type && type->shape && declare_shape(graph, type->shape, tensor, err) != TW_OK)
        return tw_error_wrap(err, "tensor '%s'", tensor->name);
    return TW_OK;
}

/* The oldest files leave the type out. */
static int attr_type(const Onnx__AttributeProto *proto)
{
    if (proto->type)
        return proto->type;
    return proto->has_f      ? TW_ATTR_FLOAT
           : proto->has_i    ? TW_ATTR_INT
           : proto->has_s    ? TW_ATTR_STRING
           : proto->t        ? TW_ATTR_TENSOR
           : proto->n_floats ? TW_ATTR_FLOATS
           : proto->n_ints   ? TW_ATTR_INTS
                             : TW_ATTR_OPAQUE;
}

static tw_status import_attr(tw_arena *arena, Onnx__AttributeProto *proto, tw_attr *attr,
                             tw_error *err)
{
    *attr = (tw_attr){.name = tw_proto_text(proto->name), .count = 1, .source = proto};
    int type = attr_type(proto);
    if (type == TW_ATTR_FLOAT) {
        attr->floats = &proto->f;
    } else if (type == TW_ATTR_INT) {
        attr->ints = &proto->i;
    } else if (type == TW_ATTR_FLOATS) {
        attr->count = (int)proto->n_floats;
        attr->floats = attr->count ? proto->floats : &proto->f;
    } else if (type == TW_ATTR_INTS) {
        attr->count = (int)proto->n_ints;
        attr->ints = attr->count ? proto->ints : &proto->i;
    } else if (type == TW_ATTR_STRING) {
        char *text = TW_NEW(arena, char, proto->s.len + 1);
        attr->count = (int)proto->s.len;
        attr->string = attr->count ? memcpy(text, proto->s.data, attr->count) : text;
    } else if (type == TW_ATTR_TENSOR && proto->t) {
        tw_tensor *tensor = TW_NEW(arena, tw_tensor, 1);
        tensor->name = "";
        TW_TRY(tw_tensor_from_proto(arena, proto->t, tensor, err));
        if (!tensor->data)
            return TW_OK;
        attr->tensor = tensor;
    } else {
        return TW_OK;
    }
    attr->kind = type;
    return TW_OK;
}

/* The names that one subgraph defines, within those of the subgraphs around it. */
typedef struct scope {
    const struct scope *outer;
    tw_names names;
} scope;

typedef struct capture {
    tw_graph *graph;
    tw_node *node;
    tw_names seen;
} capture;

static void capture_name(capture *c, const scope *s, const char *name)
{
    if (!name || !*name || tw_names_find(&c->seen, name))
        return;
    for (; s; s = s->outer)
        if (tw_names_find(&s->names, name))
            return;
    tw_names_put(&c->graph->arena, &c->seen, name, c);
    tw_tensor *tensor = named(c->graph, name);
    tensor->is_captured = true;
    *TW_PUSH(&c->graph->arena, c->node->captured, c->node->captured_count) = tensor;
}

static void capture_node(capture *c, const scope *outer, const Onnx__NodeProto *node);

static void capture_graph(capture *c, const scope *outer, const Onnx__GraphProto *body)
{
    tw_arena *arena = &c->graph->arena;
    scope s = {.outer = outer};
    for (size_t i = 0; i < body->n_input; i++)
        tw_names_put(arena, &s.names, tw_proto_text(body->input[i]->name), c);
    for (size_t i = 0; i < body->n_initializer; i++)
        tw_names_put(arena, &s.names, tw_proto_text(body->initializer[i]->name), c);
    for (size_t i = 0; i < body->n_node; i++)
        for (size_t k = 0; k < body->node[i]->n_output; k++)
            tw_names_put(arena, &s.names, body->node[i]->output[k], c);

    for (size_t i = 0; i < body->n_node; i++) {
        for (size_t k = 0; k < body->node[i]->n_input; k++)
            capture_name(c, &s, body->node[i]->input[k]);
        capture_node(c, &s, body->node[i]);
    }
    for (size_t i = 0; i < body->n_output; i++)
        capture_name(c, &s, body->output[i]->name);
}

static void capture_node(capture *c, const scope *outer, const Onnx__NodeProto *node)
{
    for (size_t i = 0; i < node->n_attribute; i++) {
        const Onnx__AttributeProto *attr = node->attribute[i];
        if (attr->g)
            capture_graph(c, outer, attr->g);
        for (size_t k = 0; k < attr->n_graphs; k++)
            capture_graph(c, outer, attr->graphs[k]);
    }
}

static tw_status import_operands(tw_graph *graph, const Onnx__NodeProto *proto, tw_node *node,
                                 tw_error *err)
{
    tw_arena *arena = &graph->arena;
    node->in_count = (int)proto->n_input;
    node->in = TW_NEW(arena, tw_tensor *, node->in_count);
    for (int i = 0; i < node->in_count; i++)
        node->in[i] = named(graph, proto->input[i]);
    node->out_count = (int)proto->n_output;
    node->out = TW_NEW(arena, tw_tensor *, node->out_count);
    for (int i = 0; i < node->out_count; i++) {
        tw_tensor *out = node->out[i] = named(graph, proto->output[i]);
        if (out && is_defined(out))
            return defined_twice(out, err);
        if (out)
            out->producer = node;
    }
    if (proto->n_attribute > MAX_ATTRIBUTES)
        return tw_fail(err, TW_ERROR_INPUT, "has more than %d attributes", MAX_ATTRIBUTES);
    node->attr_count = (int)proto->n_attribute;
    node->attrs = TW_NEW(arena, tw_attr, node->attr_count);
    for (int i = 0; i < node->attr_count; i++)
        if (import_attr(arena, proto->attribute[i], &node->attrs[i], err) != TW_OK)
            return tw_error_wrap(err, "attribute '%s'", node->attrs[i].name);
    capture_node(&(capture){.graph = graph, .node = node}, NULL, proto);
    return TW_OK;
}

static tw_status check_domain_count(const tw_graph *graph, tw_error *err)
{
    if (graph->import_count > MAX_DOMAINS)
        return tw_fail(err, TW_ERROR_INPUT, "the model has more than %d domains", MAX_DOMAINS);
    return TW_OK;
}

tw_status tw_import_node(tw_graph *graph, tw_node *before, const Onnx__NodeProto *proto,
                         tw_node **out, tw_error *err)
{
    const char *name = tw_proto_text(proto->name);
    if (!*tw_proto_text(proto->op_type))
        return tw_fail(err, TW_ERROR_INPUT, "node '%s' has no operator", name);
    if (!*name && proto->n_output)
        name = tw_arena_printf(&graph->arena, "%s_%s", proto->op_type, proto->output[0]);
    tw_node *node = *out = tw_graph_add_node(graph, before, proto->op_type, name, NULL, 0, NULL, 0);
    node->source = proto;
    node->domain = tw_proto_domain(proto->domain);
    node->opset = tw_graph_import(graph, node->domain, 1);
    if (node->domain[0])
        node->op = tw_op_find(node->domain, node->op_type);
    if (import_operands(graph, proto, node, err) != TW_OK)
        return tw_node_blame(node, err);
    return check_domain_count(graph, err);
}

static tw_status new_constant(tw_graph *graph, const char *name, tw_tensor **out, tw_error *err)
{
    *out = named(graph, name);
    if (!*out)
        return tw_fail(err, TW_ERROR_INPUT, "an initializer has no name");
    return is_defined(*out) ? defined_twice(*out, err) : TW_OK;
}

tw_status tw_import_constants(tw_graph *graph, const Onnx__GraphProto *proto, tw_error *err)
{
    tw_tensor *tensor;
    size_t allowance = MAX_SPARSE_BYTES;
    for (size_t i = 0; i < proto->n_initializer; i++) {
        TW_TRY(new_constant(graph, proto->initializer[i]->name, &tensor, err));
        if (tw_tensor_from_proto(&graph->arena, proto->initializer[i], tensor, err) != TW_OK)
            return tw_error_wrap(err, "initializer '%s'", tensor->name);
    }
    for (size_t i = 0; i < proto->n_sparse_initializer; i++) {
        const Onnx__SparseTensorProto *sparse = proto->sparse_initializer[i];
        TW_TRY(new_constant(graph, sparse->values ? sparse->values->name : NULL, &tensor, err));
        if (tw_tensor_from_sparse(&graph->arena, sparse, &allowance, tensor, err) != TW_OK)
            return tw_error_wrap(err, "sparse initializer '%s'", tensor->name);
    }
    return TW_OK;
}

static tw_status import_ports(tw_graph *graph, const Onnx__GraphProto *proto, bool is_subgraph,
                              tw_error *err)
{
    for (size_t i = 0; i < proto->n_value_info; i++) {
        tw_tensor *tensor = tw_graph_find(graph, tw_proto_text(proto->value_info[i]->name));
        if (tensor && tensor->producer)
            TW_TRY(declare(graph, proto->value_info[i], tensor, err));
    }
    for (size_t i = 0; i < proto->n_output; i++) {
        tw_tensor *tensor = named(graph, proto->output[i]->name);
        if (!tensor)
            return tw_fail(err, TW_ERROR_INPUT, "output %zu has no name", i);
        TW_TRY(declare(graph, proto->output[i], tensor, err));
        tensor->is_output = true;
        *TW_PUSH(&graph->arena, graph->outputs, graph->output_count) = tensor;
    }
    for (size_t i = 0; i < proto->n_input; i++) {
        tw_tensor *tensor = named(graph, proto->input[i]->name);
        if (!tensor)
            return tw_fail(err, TW_ERROR_INPUT, "input %zu has no name", i);
        if (tensor->producer)
            return defined_twice(tensor, err);
        if (is_defined(tensor))
            continue;
        TW_TRY(declare(graph, proto->input[i], tensor, err));
        *TW_PUSH(&graph->arena, graph->inputs, graph->input_count) = tensor;
    }
    if (!graph->output_count && !is_subgraph)
        return tw_fail(err, TW_ERROR_INPUT, "the model has no outputs");
    return TW_OK;
}

static tw_status check_definitions(tw_graph *graph, tw_error *err)
{
    bool *is_input = TW_NEW(&graph->arena, bool, graph->tensor_count);
    for (int i = 0; i < graph->input_count; i++) {
        if (is_input[graph->inputs[i]->id])
            return defined_twice(graph->inputs[i], err);
        is_input[graph->inputs[i]->id] = true;
    }
    for (int i = 0; i < graph->tensor_count; i++) {
        const tw_tensor *tensor = graph->tensors[i];
        if (is_input[i] || is_defined(tensor))
            continue;
        tw_error_set(err, TW_ERROR_INPUT, "tensor '%s' is used but never defined", tensor->name);
        return tensor->user_count ? tw_node_blame(tensor->users[0], err) : TW_ERROR_INPUT;
    }
    return TW_OK;
}

tw_status tw_import_graph(tw_graph *graph, Onnx__GraphProto *proto, bool is_subgraph, tw_error *err)
{
    TW_TRY(tw_import_constants(graph, proto, err));
    for (size_t i = 0; i < proto->n_node; i++) {
        tw_node *node;
        TW_TRY(tw_import_node(graph, NULL, proto->node[i], &node, err));
    }
    TW_TRY(import_ports(graph, proto, is_subgraph, err));
    TW_TRY(tw_graph_sort(graph, err));
    tw_graph_link(graph);
    return is_subgraph ? TW_OK : check_definitions(graph, err);
}

static tw_status import_opsets(tw_graph *graph, const Onnx__ModelProto *model, tw_error *err)
{
    if (!model->n_opset_import)
        return tw_fail(err, TW_ERROR_INPUT, "the model is truncated, or names no opset");
    for (size_t i = 0; i < model->n_opset_import; i++) {
        const char *domain = tw_proto_domain(model->opset_import[i]->domain);
        int64_t version = model->opset_import[i]->version;
        if (version < 0 || version > INT32_MAX)
            return tw_fail(err, TW_ERROR_INPUT, "%" PRId64 " is not an opset version", version);
        if (!domain[0])
            graph->opset = (int)version;
        tw_graph_import(graph, domain, (int)version);
        TW_TRY(check_domain_count(graph, err));
    }
    return TW_OK;
}

static tw_status parse(tw_graph *graph, const void *data, size_t size, const char *path,
                       tw_error *err)
{
    TW_GUARD(&graph->arena, err);
    Onnx__ModelProto *model;
    TW_TRY(tw_onnx_unpack(&graph->arena, data, size, &model, err));
    graph->source = model;
    TW_TRY(import_opsets(graph, model, err));
    TW_TRY(tw_onnx_load_external(&graph->arena, model, path, err));
    return tw_import_graph(graph, model->graph, false, err);
}

static tw_status parse_tflite(tw_graph *graph, const void *data, size_t size, tw_error *err)
{
    tw_bytes onnx;
    TW_TRY(tw_tflite_convert(data, size, true, &onnx, err));
    tw_status status = parse(graph, onnx.data, onnx.size, NULL, err);
    free(onnx.data);
    return status;
}

tw_status tw_onnx_parse(const void *data, size_t size, const char *path, tw_graph **out,
                        tw_error *err)
{
    /* The opset stands only for a model that imports no standard operators. */
    tw_graph *graph = tw_graph_new(13);
    if (!graph)
        return tw_out_of_memory(err);
    tw_status status = path && tw_is_tflite(data, size) ? parse_tflite(graph, data, size, err)
                                                        : parse(graph, data, size, path, err);
    if (status != TW_OK)
        tw_graph_free(graph);
    *out = status == TW_OK ? graph : NULL;
    return status;
}

tw_status tw_onnx_read(const char *path, tw_graph **out, tw_error *err)
{
    tw_bytes file;
    *out = NULL;
    TW_TRY(tw_read_file(path, TW_ONNX_MAX_BYTES, &file, err));
    tw_status status = tw_onnx_parse(file.data, file.size, path, out, err);
    free(file.data);
    return status == TW_OK ? TW_OK : tw_error_wrap(err, "%s", path);
}

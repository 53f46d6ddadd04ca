/* Looking at a graph, and editing it. */
#include "graph/graph.h"

#include "graph/op.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

bool tw_tensor_is_fixed(const tw_tensor *tensor)
{
    for (int i = 0; i < tensor->shape.rank; i++)
        if (tensor->shape.dims[i] < 0)
            return false;
    return tensor->has_shape;
}

size_t tw_tensor_bytes(const tw_tensor *tensor)
{
    return (size_t)tw_shape_count(&tensor->shape) * tw_dtype_size(tensor->dtype);
}

tw_status tw_check_size(const tw_shape *shape, tw_error *err)
{
    /* Empty dimensions count as 1, so that no product of some of the dimensions overflows. */
    int64_t count = 1;
    for (int i = 0; i < shape->rank; i++) {
        if (shape->dims[i] < 0)
            return tw_fail(err, TW_ERROR_INPUT, "dimension %d is negative (%" PRId64 ")", i,
                           shape->dims[i]);
        if (shape->dims[i] > TW_MAX_ELEMENTS / count)
            return tw_fail(err, TW_ERROR_INPUT,
                           "shape %s is beyond the limit of %" PRId64 " elements",
                           tw_shape_format(shape).text, TW_MAX_ELEMENTS);
        count *= tw_max(shape->dims[i], 1);
    }
    return TW_OK;
}

tw_status tw_check_least_size(tw_shape shape, tw_error *err)
{
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = tw_max(shape.dims[i], 1);
    return tw_check_size(&shape, err);
}

tw_status tw_check_rank(int64_t rank, tw_error *err)
{
    if (rank > TW_MAX_RANK)
        return tw_fail(err, TW_ERROR_UNSUPPORTED, "rank %" PRId64 " is beyond the limit of %d",
                       rank, TW_MAX_RANK);
    return TW_OK;
}

bool tw_node_is_from(const tw_node *node, const char *domain, const char *op_type)
{
    return node && strcmp(node->domain, domain) == 0 && strcmp(node->op_type, op_type) == 0;
}

bool tw_node_is(const tw_node *node, const char *op_type)
{
    return tw_node_is_from(node, "", op_type);
}

bool tw_is_float_constant(const tw_tensor *tensor)
{
    return tensor && tensor->dtype == TW_FLOAT && tensor->data;
}

bool tw_is_op(const tw_node *node, const char *op_types)
{
    if (!node || node->domain[0])
        return false;
    size_t wanted = strlen(node->op_type);
    for (const char *word = op_types; *word; word += strspn(word, " ")) {
        size_t length = strcspn(word, " ");
        if (length == wanted && memcmp(word, node->op_type, length) == 0)
            return true;
        word += length;
    }
    return false;
}

tw_node *tw_only_user(const tw_tensor *tensor)
{
    for (int i = 1; i < tensor->user_count; i++)
        if (tensor->users[i] != tensor->users[0])
            return NULL;
    return tensor->user_count > 0 && !tw_is_pinned(tensor) ? tensor->users[0] : NULL;
}

tw_tensor *tw_node_input(const tw_node *node, int index)
{
    return index < node->in_count ? node->in[index] : NULL;
}

bool tw_gives_any(const tw_node *node, const bool *set)
{
    for (int i = 0; i < node->out_count; i++)
        if (node->out[i] && set[node->out[i]->id])
            return true;
    return false;
}

bool tw_reads_any(const tw_node *node, const bool *set)
{
    for (int i = 0; i < tw_node_read_count(node); i++)
        if (tw_node_read(node, i) && set[tw_node_read(node, i)->id])
            return true;
    return false;
}

void tw_mark_outputs(const tw_node *node, bool *set, bool is_in)
{
    for (int i = 0; i < node->out_count; i++)
        if (node->out[i])
            set[node->out[i]->id] = is_in;
}

void tw_mark_reads(const tw_node *node, bool *set)
{
    for (int i = 0; i < tw_node_read_count(node); i++)
        if (tw_node_read(node, i))
            set[tw_node_read(node, i)->id] = true;
}

const tw_attr *tw_attr_find(const tw_node *node, const char *name, tw_attr_kind kind)
{
    for (int i = 0; i < node->attr_count; i++)
        if (node->attrs[i].kind == kind && strcmp(node->attrs[i].name, name) == 0)
            return &node->attrs[i];
    return NULL;
}

int64_t tw_attr_int(const tw_node *node, const char *name, int64_t fallback)
{
    const tw_attr *attr = tw_attr_find(node, name, TW_ATTR_INT);
    return attr ? attr->ints[0] : fallback;
}

float tw_attr_float(const tw_node *node, const char *name, float fallback)
{
    const tw_attr *attr = tw_attr_find(node, name, TW_ATTR_FLOAT);
    return attr ? attr->floats[0] : fallback;
}

const char *tw_attr_string(const tw_node *node, const char *name, const char *fallback)
{
    const tw_attr *attr = tw_attr_find(node, name, TW_ATTR_STRING);
    return attr ? attr->string : fallback;
}

tw_tensor tw_attr_tensor(const tw_attr *attr)
{
    if (attr->kind == TW_ATTR_TENSOR)
        return *attr->tensor;
    bool is_list = attr->kind == TW_ATTR_INTS || attr->kind == TW_ATTR_FLOATS;
    tw_shape shape = {is_list ? 1 : 0, {attr->count}};
    if (attr->floats)
        return (tw_tensor){.dtype = TW_FLOAT, .shape = shape, .data = (void *)attr->floats};
    return (tw_tensor){.dtype = TW_INT64, .shape = shape, .data = (void *)attr->ints};
}

tw_graph *tw_graph_new(int opset)
{
    tw_graph *graph = calloc(1, sizeof *graph);
    if (graph)
        graph->opset = opset;
    return graph;
}

void tw_graph_free(tw_graph *graph)
{
    if (graph)
        tw_arena_free(&graph->arena);
    free(graph);
}

tw_tensor *tw_graph_find(const tw_graph *graph, const char *name)
{
    return tw_names_find(&graph->tensor_names, name);
}

tw_tensor *tw_graph_add_tensor(tw_graph *graph, const char *name, tw_dtype dtype,
                               const tw_shape *shape)
{
    tw_tensor *tensor = TW_NEW(&graph->arena, tw_tensor, 1);
    tensor->name = tw_names_claim(&graph->arena, &graph->tensor_names, name, tensor);
    tensor->id = graph->tensor_count;
    tensor->dtype = dtype;
    tensor->has_shape = shape != NULL;
    if (shape)
        tensor->shape = *shape;
    *TW_PUSH(&graph->arena, graph->tensors, graph->tensor_count) = tensor;
    return tensor;
}

tw_tensor *tw_graph_add_constant(tw_graph *graph, const char *name, tw_dtype dtype,
                                 const tw_shape *shape, const void *data)
{
    tw_tensor *tensor = tw_graph_add_tensor(graph, name, dtype, shape);
    size_t size = tw_tensor_bytes(tensor);
    tensor->data =
        data ? tw_arena_copy(&graph->arena, data, size) : tw_arena_alloc(&graph->arena, 1, size);
    return tensor;
}

/* A NULL `first` or `second` stands for that end of the list. */
static void join(tw_graph *graph, tw_node *first, tw_node *second)
{
    if (first)
        first->next = second;
    else
        graph->first = second;
    if (second)
        second->prev = first;
    else
        graph->last = first;
}

void tw_graph_insert_node(tw_graph *graph, tw_node *before, tw_node *node)
{
    join(graph, before ? before->prev : graph->last, node);
    join(graph, node, before);
    for (int i = 0; i < node->out_count; i++)
        if (node->out[i])
            node->out[i]->producer = node;
}

/* The node keeps its own links, so a loop may step on from one that it has removed. */
void tw_graph_remove_node(tw_graph *graph, tw_node *node)
{
    join(graph, node->prev, node->next);
    for (int i = 0; i < node->out_count; i++)
        if (node->out[i] && node->out[i]->producer == node)
            node->out[i]->producer = NULL;
    if (tw_names_find(&graph->node_names, node->name) == node)
        tw_names_put(&graph->arena, &graph->node_names, node->name, NULL);
}

tw_node *tw_graph_add_node(tw_graph *graph, tw_node *before, const char *op_type, const char *name,
                           tw_tensor *const *in, int in_count, tw_tensor *const *out, int out_count)
{
    tw_arena *arena = &graph->arena;
    tw_node *node = TW_NEW(arena, tw_node, 1);
    node->name = tw_names_claim(arena, &graph->node_names, name && *name ? name : op_type, node);
    node->in = tw_arena_copy(arena, in, in_count * sizeof *in);
    node->out = tw_arena_copy(arena, out, out_count * sizeof *out);
    node->in_count = in_count;
    node->out_count = out_count;
    tw_node_set_op(graph, node, op_type);
    tw_graph_insert_node(graph, before, node);
    return node;
}

void tw_node_set_op(tw_graph *graph, tw_node *node, const char *op_type)
{
    node->op_type = tw_arena_copy(&graph->arena, op_type, strlen(op_type) + 1);
    node->domain = "";
    node->opset = graph->opset;
    node->op = tw_op_find("", op_type);
}

void tw_node_set_input(tw_graph *graph, tw_node *node, int index, tw_tensor *tensor)
{
    if (index >= node->in_count) {
        tw_tensor **in = TW_NEW(&graph->arena, tw_tensor *, index + 1);
        memcpy(in, node->in, node->in_count * sizeof *in);
        node->in = in;
        node->in_count = index + 1;
    }
    node->in[index] = tensor;
}

void tw_node_remove_attr(tw_node *node, const char *name)
{
    int kept = 0;
    for (int i = 0; i < node->attr_count; i++)
        if (strcmp(node->attrs[i].name, name) != 0)
            node->attrs[kept++] = node->attrs[i];
    node->attr_count = kept;
}

static tw_attr copy_attr(tw_arena *arena, const tw_attr *attr)
{
    tw_attr copy = *attr;
    copy.name = tw_arena_printf(arena, "%s", attr->name);
    if (attr->kind == TW_ATTR_INT || attr->kind == TW_ATTR_FLOAT)
        copy.count = 1;
    if (attr->ints)
        copy.ints = tw_arena_copy(arena, attr->ints, copy.count * sizeof *attr->ints);
    if (attr->floats)
        copy.floats = tw_arena_copy(arena, attr->floats, copy.count * sizeof *attr->floats);
    if (attr->string) {
        copy.count = attr->count ? attr->count : (int)strlen(attr->string);
        copy.string = memcpy(TW_NEW(arena, char, copy.count + 1), attr->string, copy.count);
    }
    if (attr->tensor) {
        tw_tensor *tensor = tw_arena_copy(arena, attr->tensor, sizeof *tensor);
        tensor->name = "";
        tensor->data = tw_arena_copy(arena, tensor->data, tw_tensor_bytes(tensor));
        copy.tensor = tensor;
    }
    return copy;
}

void tw_node_set_attr(tw_graph *graph, tw_node *node, const tw_attr *attr)
{
    tw_attr copy = copy_attr(&graph->arena, attr);
    tw_node_remove_attr(node, copy.name);
    tw_attr *attrs = TW_NEW(&graph->arena, tw_attr, node->attr_count + 1);
    for (int i = 0; i < node->attr_count; i++)
        attrs[i] = node->attrs[i];
    attrs[node->attr_count++] = copy;
    node->attrs = attrs;
}

void tw_node_set_int(tw_graph *graph, tw_node *node, const char *name, int64_t value)
{
    tw_node_set_attr(graph, node, &(tw_attr){.name = name, .kind = TW_ATTR_INT, .ints = &value});
}

void tw_node_set_string(tw_graph *graph, tw_node *node, const char *name, const char *value)
{
    tw_node_set_attr(graph, node,
                     &(tw_attr){.name = name, .kind = TW_ATTR_STRING, .string = value});
}

int tw_graph_import(tw_graph *graph, const char *domain, int version)
{
    if (!domain[0])
        return graph->opset;
    for (int i = 0; i < graph->import_count; i++)
        if (strcmp(graph->imports[i].domain, domain) == 0)
            return graph->imports[i].version;
    *TW_PUSH(&graph->arena, graph->imports, graph->import_count) =
        (tw_import){tw_arena_printf(&graph->arena, "%s", domain), version};
    return version;
}

void tw_graph_link(tw_graph *graph)
{
    for (int i = 0; i < graph->tensor_count; i++) {
        graph->tensors[i]->user_count = 0;
        graph->tensors[i]->is_captured = false;
    }
    for (tw_node *node = graph->first; node; node = node->next) {
        for (int i = 0; i < tw_node_read_count(node); i++) {
            tw_tensor *tensor = tw_node_read(node, i);
            if (!tensor)
                continue;
            *TW_PUSH(&graph->arena, tensor->users, tensor->user_count) = node;
            tensor->is_captured |= i >= node->in_count;
        }
    }
}

void tw_graph_prune(tw_graph *graph)
{
    bool *needed = TW_NEW(&graph->arena, bool, graph->tensor_count);
    for (int i = 0; i < graph->output_count; i++)
        needed[graph->outputs[i]->id] = true;
    for (tw_node *node = graph->last; node; node = node->prev) {
        if (tw_gives_any(node, needed)) {
            tw_mark_outputs(node, needed, true);
            tw_mark_reads(node, needed);
        } else {
            tw_graph_remove_node(graph, node);
        }
    }
    for (int i = 0; i < graph->input_count; i++)
        needed[graph->inputs[i]->id] = true;

    int kept = 0;
    for (int i = 0; i < graph->tensor_count; i++) {
        tw_tensor *tensor = graph->tensors[i];
        if (needed[i]) {
            tensor->id = kept;
            graph->tensors[kept++] = tensor;
        } else if (tw_graph_find(graph, tensor->name) == tensor) {
            tw_names_put(&graph->arena, &graph->tensor_names, tensor->name, NULL);
        }
    }
    graph->tensor_count = kept;
    tw_graph_link(graph);
}

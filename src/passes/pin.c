/*
 * What the user pins: values of inputs, the count of boxes, and free dimensions. A free batch
 * becomes 1, and dimensions that share a name share a size.
 */
#include "passes/rewrite.h"

#include "onnx/inline.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

enum { MOST_NAMES_LISTED = 8 };

typedef struct pinning {
    tw_graph *graph;
    tw_names sizes; /* an int64_t for each dimension's name */
} pinning;

/* Some exporters call every free dimension "?" or "None", which does not make them equal. */
static const char *name_of(const tw_tensor *tensor, int axis)
{
    const char *name = tensor->dim_names ? tensor->dim_names[axis] : NULL;
    if (!name || !isalpha((unsigned char)name[0]) || strcmp(name, "None") == 0)
        return NULL;
    for (int i = 0; i < tensor->shape.rank; i++)
        if (i != axis && tensor->dim_names[i] && strcmp(tensor->dim_names[i], name) == 0)
            return NULL;
    return name;
}

static void pin_dim(pinning *p, tw_tensor *input, int axis, int64_t size)
{
    const char *name = name_of(input, axis);
    input->shape.dims[axis] = size;
    if (name)
        tw_names_put(&p->graph->arena, &p->sizes, name,
                     tw_arena_copy(&p->graph->arena, &size, sizeof size));
}

static tw_status spread(const pinning *p, tw_error *err)
{
    for (int id = 0; id < p->graph->tensor_count; id++) {
        tw_tensor *tensor = p->graph->tensors[id];
        for (int i = 0; i < tensor->shape.rank; i++) {
            const char *name = tensor->shape.dims[i] < 0 ? name_of(tensor, i) : NULL;
            const int64_t *size = name ? tw_names_find(&p->sizes, name) : NULL;
            if (size)
                tensor->shape.dims[i] = *size;
        }
        if (tw_check_least_size(tensor->shape, err) != TW_OK)
            return tw_error_wrap(err, "tensor '%s'", tensor->name);
    }
    return TW_OK;
}

static tw_status find_input(tw_graph *graph, const tw_input_shape *given, tw_tensor **out,
                            tw_error *err)
{
    const char *name = given->name, *names = "";
    for (int i = 0; i < graph->input_count; i++) {
        *out = graph->inputs[i];
        if (name ? strcmp((*out)->name, name) == 0 : graph->input_count == 1)
            return TW_OK;
        if (i < MOST_NAMES_LISTED)
            names = tw_arena_printf(&graph->arena, "%s%s'%s'", names, i ? ", " : "", (*out)->name);
    }
    if (!name)
        return tw_fail(err, TW_ERROR_INPUT, "a shape must name its input, as NAME=SHAPE: one of %s",
                       names);
    return tw_fail(err, TW_ERROR_INPUT, "the model has no input '%s' to give a %s; it has %s", name,
                   given->values ? "value" : "shape", *names ? names : "none");
}

static tw_status pin_input(pinning *p, const tw_input_shape *given, tw_error *err)
{
    tw_tensor *input;
    TW_TRY(find_input(p->graph, given, &input, err));
    if (tw_check_size(&given->shape, err) != TW_OK)
        return tw_error_wrap(err, "input '%s'", input->name);
    if (!input->has_shape)
        input->shape = given->shape;
    input->has_shape = true;
    bool fits = input->shape.rank == given->shape.rank;
    for (int i = 0; fits && i < input->shape.rank; i++)
        fits = input->shape.dims[i] < 0 || input->shape.dims[i] == given->shape.dims[i];
    if (!fits)
        return tw_fail(err, TW_ERROR_INPUT,
                       "input '%s' has shape %s, so it cannot be %s: only free dimensions can be "
                       "pinned",
                       input->name, tw_shape_format(&input->shape).text,
                       tw_shape_format(&given->shape).text);
    for (int i = 0; i < input->shape.rank; i++)
        pin_dim(p, input, i, given->shape.dims[i]);
    return TW_OK;
}

static tw_status fill_input(tw_graph *graph, tw_tensor *input, const tw_input_shape *given,
                            tw_error *err)
{
    if (!input->has_shape)
        input->shape = (tw_shape){given->value_count > 1, {given->value_count}};
    else if (input->shape.rank == 1 && input->shape.dims[0] < 0)
        input->shape.dims[0] = given->value_count;
    input->has_shape = true;
    if (!tw_tensor_is_fixed(input) || !tw_dtype_size(input->dtype))
        return tw_fail(err, TW_ERROR_INPUT,
                       "it must be numbers of a known shape; see --input-shape");
    int64_t count = tw_shape_count(&input->shape);
    if (given->value_count != 1 && given->value_count != count)
        return tw_fail(err, TW_ERROR_INPUT, "it has %lld elements, and %d values are given",
                       (long long)count, given->value_count);
    void *data = TW_NEW(&graph->arena, char, tw_tensor_bytes(input) + 1);
    for (int64_t i = 0; i < count; i++) {
        double value = given->values[i % given->value_count];
        tw_set_element(input->dtype, data, i, value);
        double held = tw_element(input->dtype, data, i);
        if (tw_dtype_is_real(input->dtype) ? !isfinite(held) : held != value)
            return tw_fail(err, TW_ERROR_INPUT, "it is %s, which cannot hold %g",
                           tw_dtype_name(input->dtype), value);
    }
    input->data = data;
    return TW_OK;
}

/* Of several values for one input, the last counts. */
static tw_status pin_values(tw_graph *graph, const tw_input_shape *pins, int count, tw_error *err)
{
    for (const tw_input_shape *given = pins; given < pins + count; given++) {
        tw_tensor *input;
        if (!given->values)
            continue;
        TW_TRY(find_input(graph, given, &input, err));
        if (fill_input(graph, input, given, err) != TW_OK)
            return tw_error_wrap(err, "--input-value: input '%s'", input->name);
    }
    tw_drop_constant_inputs(graph);
    return TW_OK;
}

void tw_drop_constant_inputs(tw_graph *graph)
{
    int kept = 0;
    for (int i = 0; i < graph->input_count; i++)
        if (!graph->inputs[i]->data)
            graph->inputs[kept++] = graph->inputs[i];
    graph->input_count = kept;
}

tw_status tw_pin_inputs(tw_graph *graph, const tw_input_shape *shapes, int count, tw_error *err)
{
    pinning p = {.graph = graph};
    for (int i = 0; i < count; i++)
        if (!shapes[i].values)
            TW_TRY(pin_input(&p, &shapes[i], err));
    TW_TRY(spread(&p, err));
    for (int i = 0; i < graph->input_count; i++)
        if (graph->inputs[i]->shape.rank > 1 && graph->inputs[i]->shape.dims[0] < 0)
            pin_dim(&p, graph->inputs[i], 0, 1);
    TW_TRY(spread(&p, err));
    return pin_values(graph, shapes, count, err);
}

typedef struct box_limit {
    int64_t most;
    int nodes;
} box_limit;

static tw_status limit_boxes(tw_graph *graph, void *context, tw_error *err)
{
    box_limit *limit = context;
    for (tw_node *node = graph->first; node; node = node->next) {
        TW_TRY(tw_edit_subgraphs(graph, node, limit_boxes, limit, err));
        tw_tensor *own = tw_node_is(node, "NonMaxSuppression") ? tw_node_input(node, 2) : NULL;
        if (!own)
            continue;
        tw_tensor *most = tw_use_constant(graph, node, 2, TW_INT64, &(tw_shape){0}, &limit->most);
        /* Min has taken integers only since opset 12. */
        tw_node *fewer =
            tw_add_before(graph, node, "Where", tw_add_binary(graph, node, "Less", own, most));
        tw_use(graph, fewer, 1, own);
        tw_use(graph, fewer, 2, most);
        tw_use(graph, node, 2, fewer->out[0]);
        limit->nodes++;
    }
    return TW_OK;
}

tw_status tw_graph_limit_boxes(tw_graph *graph, int64_t most, tw_error *err)
{
    TW_GUARD(&graph->arena, err);
    box_limit limit = {.most = most};
    TW_TRY(limit_boxes(graph, &limit, err));
    return limit.nodes
               ? TW_OK
               : tw_fail(err, TW_ERROR_INPUT, "--max-boxes: the model has no NonMaxSuppression");
}

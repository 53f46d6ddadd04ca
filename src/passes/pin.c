/* Free dimensions: those that the user gives, a batch of 1, and all that share their names. */
#include "passes/rewrite.h"

#include <ctype.h>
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

static tw_status find_input(tw_graph *graph, const char *name, tw_tensor **out, tw_error *err)
{
    const char *names = "";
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
    return tw_fail(err, TW_ERROR_INPUT, "the model has no input '%s' to give a shape; it has %s",
                   name, *names ? names : "none");
}

static tw_status pin_input(pinning *p, const tw_input_shape *given, tw_error *err)
{
    tw_tensor *input;
    TW_TRY(find_input(p->graph, given->name, &input, err));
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

tw_status tw_pin_inputs(tw_graph *graph, const tw_input_shape *shapes, int count, tw_error *err)
{
    pinning p = {.graph = graph};
    for (int i = 0; i < count; i++)
        TW_TRY(pin_input(&p, &shapes[i], err));
    TW_TRY(spread(&p, err));
    for (int i = 0; i < graph->input_count; i++)
        if (graph->inputs[i]->shape.rank > 1 && graph->inputs[i]->shape.dims[0] < 0)
            pin_dim(&p, graph->inputs[i], 0, 1);
    return spread(&p, err);
}

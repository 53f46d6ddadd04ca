/* Rewrites the primitives that no kernel runs directly. */
#include "compile/passes.h"

#include "compile/reductions.h"

enum { TAPS_WORTH_A_PASS = 6 };

static tw_fx *filler(tw_fx_builder *b, const tw_fx *pad, tw_shape shape, int axis, int64_t extent)
{
    tw_shape one = {.rank = shape.rank};
    for (int i = 0; i < one.rank; i++)
        one.dims[i] = 1;
    uint8_t byte = (uint8_t)pad->fill;
    const void *data = pad->type == TW_FX_I32 ? (const void *)&pad->fill : &byte;
    shape.dims[axis] = extent;
    return tw_fx_expand(b, tw_fx_constant(b, pad->type, &one, data), &shape);
}

/* As a concatenation, padding lets its operand be written in place. */
static tw_fx *pad_by_concatenation(tw_fx_builder *b, const tw_fx *pad, tw_fx *x)
{
    for (int axis = pad->shape.rank - 1; x && axis >= 0; axis--) {
        int64_t before = pad->start[axis];
        int64_t after = pad->shape.dims[axis] - x->shape.dims[axis] - before;
        tw_fx *parts[3];
        int count = 0;
        if (before)
            parts[count++] = filler(b, pad, x->shape, axis, before);
        parts[count++] = x;
        if (after)
            parts[count++] = filler(b, pad, x->shape, axis, after);
        if (count > 1)
            x = tw_fx_concat(b, parts, count, axis);
    }
    return x;
}

/* A large window is the same as one along the columns and then one along the rows. */
static tw_fx *separate_window(tw_fx_builder *b, const tw_fx *pool, tw_fx *x)
{
    const tw_fx_window *w = &pool->window;
    tw_fx_window down = {{w->size[0], 1}, {w->stride[0], 1}, {w->dilation[0], 1}, {w->pad[0], 0}};
    tw_fx_window across = {{1, w->size[1]}, {1, w->stride[1]}, {1, w->dilation[1]}, {0, w->pad[1]}};
    int64_t height = pool->shape.dims[2];
    int32_t fill = pool->fill;
    x = tw_fx_pool(b, pool->op, x, &down, fill, height, pool->in[0]->shape.dims[3]);
    if (pool->op == TW_FX_WINDOW_SUM)
        fill = (int32_t)((uint32_t)fill * (uint32_t)w->size[0]);
    return tw_fx_pool(b, pool->op, x, &across, fill, height, pool->shape.dims[3]);
}

static bool is_worth_separating(const tw_fx *pool)
{
    const tw_fx_window *w = &pool->window;
    return w->size[0] * w->stride[1] + w->size[1] + TAPS_WORTH_A_PASS < w->size[0] * w->size[1];
}

static tw_fx *rewrite(void *context, const tw_fx *value, tw_fx *const *built)
{
    tw_reducer *reducer = context;
    tw_fx_builder *b = reducer->graph.builder;
    tw_fx *const *in = tw_fx_map_operands(b, value, built);
    reducer->graph.built = built;
    if (value->op == TW_FX_PAD)
        return pad_by_concatenation(b, value, in[0]);
    if (tw_is_reduction(value))
        return tw_rewrite_reduction(reducer, value);
    if ((value->op == TW_FX_WINDOW_SUM || value->op == TW_FX_WINDOW_MAX) &&
        is_worth_separating(value))
        return separate_window(b, value, in[0]);
    tw_fx *sunk = value->op == TW_FX_RESHAPE ? tw_sink_reshape(&reducer->graph, value) : NULL;
    return sunk ? sunk : tw_fx_rebuild(b, value, in);
}

tw_status tw_rewrite_graph(tw_fx_builder *b, const tw_fx_graph *source, const tw_fx *const *order,
                           tw_rewriter rewriter, void *context, tw_error *err)
{
    tw_fx **built = TW_NEW(&b->graph->arena, tw_fx *, source->value_count);
    for (int i = 0; i < source->input_count; i++) {
        const tw_fx_port *port = &source->inputs[i];
        built[port->value->id] = tw_fx_input(b, port, &port->value->shape);
    }
    for (int i = 0; i < source->value_count; i++) {
        const tw_fx *value = order[i];
        b->origin = value->origin;
        if (value->op != TW_FX_INPUT)
            built[value->id] = rewriter(context, value, built);
    }
    for (int i = 0; i < source->output_count; i++) {
        tw_fx_port port = source->outputs[i];
        port.value = built[port.value->id];
        tw_fx_output(b, &port);
    }
    return tw_fx_finish(b, err);
}

tw_status tw_legalize(const tw_fx_graph *source, const tw_hardware *hw, tw_fx_graph *graph,
                      tw_error *err)
{
    tw_fx_builder b = {.graph = graph, .origin = -1, .allows_wraps = true};
    for (int i = 0; i < source->origin_count; i++)
        tw_fx_begin_origin(&b, &source->origins[i]);
    tw_reducer reducer = tw_reducer_open(&b, source, hw);
    const tw_fx **order = tw_order_values(&graph->arena, source);
    return tw_rewrite_graph(&b, source, order, rewrite, &reducer, err);
}

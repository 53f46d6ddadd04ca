/* Rewrites the primitives that no kernel runs directly. */
#include "compile/passes.h"

#include <string.h>

enum { SHORTEST_SPLIT_REDUCTION = 256, TAPS_WORTH_A_PASS = 6 };

/* Results are few when there are more than so many PEs for each. */
enum { PES_FOR_A_RESULT = 8 };

typedef struct legalizer {
    tw_fx_builder builder;
    const tw_hardware *hw;
    bool *is_left_operand; /* of a matrix product, for each value of the source */
} legalizer;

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

static int64_t divisor_near_root(int64_t n)
{
    int64_t best = 1;
    for (int64_t d = 2; d * d <= n; d++)
        if (n % d == 0)
            best = d;
    return best;
}

/* Each result is summed in one PE, so few results of a long axis are better made in two stages. */
static tw_fx *reduce_axis(legalizer *l, tw_fx_op op, tw_fx *x, int axis)
{
    tw_fx_builder *b = &l->builder;
    int64_t extent = x->shape.dims[axis];
    int64_t outer = divisor_near_root(extent);
    bool few_results =
        tw_shape_count(&x->shape) / extent < tw_hardware_pes(l->hw) / PES_FOR_A_RESULT;
    if (!few_results || extent < SHORTEST_SPLIT_REDUCTION || outer == 1 ||
        x->shape.rank == TW_MAX_RANK)
        return tw_fx_reduce(b, op, x, 1u << axis);

    tw_shape split = {.rank = x->shape.rank + 1}, result = x->shape;
    for (int i = 0; i < split.rank; i++)
        split.dims[i] = x->shape.dims[i <= axis ? i : i - 1];
    split.dims[axis] = outer;
    split.dims[axis + 1] = result.dims[axis] = extent / outer;
    x = tw_fx_reduce(b, op, tw_fx_reshape(b, x, &split), 1u << axis);
    return tw_fx_reduce(b, op, tw_fx_reshape(b, x, &result), 1u << axis);
}

/* A product's left operand is packed along its rows, and only the MAC sums across a word. */
static tw_fx *sum_rows_by_product(tw_fx_builder *b, tw_fx *x)
{
    tw_shape shape = {2, {x->shape.dims[x->shape.rank - 1], 1}};
    uint8_t *ones = memset(TW_NEW(&b->graph->arena, uint8_t, shape.dims[0]), 1, shape.dims[0]);
    return tw_fx_matmul(b, x, tw_fx_constant(b, TW_FX_I8, &shape, ones));
}

static tw_fx *reduce_axis_by_axis(legalizer *l, const tw_fx *reduction, tw_fx *x)
{
    if (x && reduction->op == TW_FX_REDUCE_SUM && l->is_left_operand[reduction->in[0]->id] &&
        reduction->axes == 1u << (x->shape.rank - 1))
        return sum_rows_by_product(&l->builder, x);
    for (int axis = 0; x && axis < reduction->shape.rank; axis++)
        if (reduction->axes >> axis & 1 && x->shape.dims[axis] > 1)
            x = reduce_axis(l, reduction->op, x, axis);
    return x && x->type != reduction->type ? tw_fx_convert(&l->builder, x, reduction->type) : x;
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
    legalizer *l = context;
    tw_fx *const *in = tw_fx_map_operands(&l->builder, value, built);
    switch (value->op) {
    case TW_FX_PAD:
        return pad_by_concatenation(&l->builder, value, in[0]);
    case TW_FX_REDUCE_SUM:
    case TW_FX_REDUCE_MAX:
    case TW_FX_REDUCE_MIN:
        return reduce_axis_by_axis(l, value, in[0]);
    case TW_FX_WINDOW_SUM:
    case TW_FX_WINDOW_MAX:
        if (is_worth_separating(value))
            return separate_window(&l->builder, value, in[0]);
        return tw_fx_rebuild(&l->builder, value, in);
    default:
        return tw_fx_rebuild(&l->builder, value, in);
    }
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
    legalizer l = {{.graph = graph, .origin = -1, .allows_wraps = true},
                   hw,
                   TW_NEW(&graph->arena, bool, source->value_count)};
    for (int i = 0; i < source->origin_count; i++)
        tw_fx_begin_origin(&l.builder, &source->origins[i]);
    for (int i = 0; i < source->value_count; i++)
        if (source->values[i]->op == TW_FX_MATMUL)
            l.is_left_operand[source->values[i]->in[0]->id] = true;
    const tw_fx **order = tw_order_values(&graph->arena, source);
    return tw_rewrite_graph(&l.builder, source, order, rewrite, &l, err);
}

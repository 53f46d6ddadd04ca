/*
 * The generator evaluates each value as it goes, as a calibration would. So it can scale an operand
 * into 8 bits or a table's range, and throw away a layer whose result is all one number.
 */
#include "random_fx.h"

#include "fixed/arithmetic.h"
#include "fixed/builder.h"
#include "fixed/rules.h"
#include "testing.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct generator {
    random_fx_options options;
    uint64_t state;
    tw_fx_builder b;
    tw_arena *arena;
    const int32_t **data; /* by value id */
    int data_count;
    tw_fx **layers; /* inputs, and the results of steps */
    int layer_count;
} generator;

static int64_t between(generator *g, int64_t low, int64_t high)
{
    return random_between(&g->state, low, high);
}

static bool chance(generator *g, int percent)
{
    return between(g, 0, 99) < percent;
}

static void require(bool ok, const generator *g, const tw_error *err)
{
    if (!ok) {
        fprintf(stderr, "random graph %llu: %s\n", (unsigned long long)g->options.seed,
                err->message);
        abort();
    }
}

static int64_t count_of(const tw_fx *x)
{
    return tw_shape_count(&x->shape);
}

/* Brings `data` up to date with the graph, and gives the elements of `x`. */
static const int32_t *elements(generator *g, const tw_fx *x)
{
    require(x != NULL, g, &g->b.error);
    while (g->data_count < g->b.graph->value_count) {
        const tw_fx *v = g->b.graph->values[g->data_count];
        int32_t *out = TW_NEW(g->arena, int32_t, count_of(v));
        const int32_t **in = TW_NEW(g->arena, const int32_t *, v->in_count);
        for (int k = 0; k < v->in_count; k++)
            in[k] = g->data[v->in[k]->id];
        for (int64_t i = 0; v->op == TW_FX_CONSTANT && i < count_of(v); i++)
            out[i] = tw_fx_element(v, i);
        tw_error err;
        require(!v->in_count || tw_fx_compute(v, in, out, &err) == TW_OK, g, &err);
        *TW_PUSH(g->arena, g->data, g->data_count) = out;
    }
    return g->data[x->id];
}

static tw_fx_bounds seen_range(generator *g, const tw_fx *x)
{
    tw_fx sample = {.op = TW_FX_CONSTANT, .shape = x->shape, .data = elements(g, x)};
    tw_fx_prove_bounds(&sample);
    return sample.bounds;
}

static int32_t draw_element(generator *g, tw_fx_bounds range)
{
    if (!chance(g, 8))
        return (int32_t)between(g, range.min, range.max);
    const int64_t edges[] = {
        range.min, range.max, range.min + INT64_C(1), range.max - INT64_C(1), 0, -1, 1};
    return (int32_t)tw_fx_clamp(edges[between(g, 0, 6)], range.min, range.max);
}

static tw_fx_bounds draw_range(generator *g)
{
    int64_t limit = INT64_C(1) << (chance(g, 30) ? 31 : between(g, 3, 31));
    return (tw_fx_bounds){(int32_t)-limit, (int32_t)(limit - 1)};
}

static tw_fx *draw_constant(generator *g, tw_fx_type type, tw_shape shape, tw_fx_bounds range)
{
    int32_t *data = TW_NEW(g->arena, int32_t, tw_shape_count(&shape));
    for (int64_t i = 0; i < tw_shape_count(&shape); i++)
        data[i] = draw_element(g, range);
    tw_fx *wide = tw_fx_constant(&g->b, TW_FX_I32, &shape, data);
    return type == TW_FX_I32 ? wide : tw_fx_convert(&g->b, wide, type);
}

static tw_fx *draw_input(generator *g, tw_shape shape)
{
    tw_fx_bounds range = draw_range(g);
    tw_fx_port port = {.name = tw_arena_printf(g->arena, "in%d", g->b.graph->input_count),
                       .frac_bits = (int)between(g, 0, 31)};
    port.min = ldexp(range.min, -port.frac_bits);
    port.max = ldexp(range.max, -port.frac_bits);
    tw_fx *x = tw_fx_input(&g->b, &port, &shape);
    int32_t *data = (int32_t *)elements(g, x);
    for (int64_t i = 0; i < count_of(x); i++)
        data[i] = draw_element(g, range);
    return x;
}

/* Has from a quarter of `limit` elements to all of them, more or less. */
static tw_shape draw_shape(generator *g, int rank, int64_t limit)
{
    tw_shape shape = {.rank = rank};
    int64_t room = between(g, tw_max(limit / 4, 1), limit);
    for (int i = 0; i < rank; i++) {
        int64_t even = llround(pow((double)room, 1.0 / (rank - i)));
        int64_t dim = i == rank - 1 ? room : between(g, tw_max(even / 2, 1), 2 * even);
        if (rank >= 4 && i == 0)
            dim = chance(g, 80) ? 1 : between(g, 2, 3);
        shape.dims[i] = tw_min(dim, room);
        room /= shape.dims[i];
    }
    return shape;
}

static tw_fx *refactored(generator *g, tw_fx *x, int rank)
{
    tw_shape shape = {.rank = rank};
    for (int i = 0; i < rank; i++)
        shape.dims[i] = 1;
    for (int64_t left = count_of(x), factor = 2; left > 1; factor++)
        for (; left % factor == 0; left /= factor)
            shape.dims[between(g, rank >= 4 && chance(g, 90), rank - 1)] *= factor;
    return tw_fx_reshape(&g->b, x, &shape);
}

/* A scalar, one number a channel, or any other shape that broadcasts to that of `x`. */
static tw_shape broadcast_shape(generator *g, const tw_fx *x)
{
    tw_shape shape = x->shape;
    int64_t kind = between(g, 0, 3);
    for (int i = 0; i < shape.rank; i++)
        if (kind == 1 ? i != 1 : chance(g, 40))
            shape.dims[i] = 1;
    return kind == 0 ? (tw_shape){0} : shape;
}

static tw_fx *with_scalar(generator *g, tw_fx_op op, tw_fx *x, int64_t y)
{
    return tw_fx_binary(&g->b, op, x, tw_fx_scalar(&g->b, tw_fx_saturate(y)));
}

/* Scales and shifts `x`, as a requantization does, until it overhangs `range` a little. */
static tw_fx *fitted(generator *g, tw_fx *x, tw_fx_bounds range)
{
    tw_fx_bounds multipliers = {1 << 30, INT32_MAX};
    if (chance(g, 60))
        x = tw_fx_binary(&g->b, TW_FX_SMUL, x,
                         draw_constant(g, TW_FX_I32, broadcast_shape(g, x), multipliers));
    tw_fx_bounds seen = seen_range(g, x);
    int64_t room = ((int64_t)range.max - range.min + 2) * 3 / 2;
    int shift = 0;
    while (shift < 31 && ((int64_t)seen.max - seen.min) >> shift > room)
        shift++;
    int64_t offset =
        ((int64_t)range.min + range.max - (((int64_t)seen.min + seen.max) >> shift)) / 2;
    return with_scalar(g, TW_FX_ADD, with_scalar(g, TW_FX_SSRA, x, shift), offset);
}

static tw_fx_type draw_byte_type(generator *g)
{
    return chance(g, 50) ? TW_FX_U8 : TW_FX_I8;
}

static tw_fx *as_type(generator *g, tw_fx *x, tw_fx_type type)
{
    if (x->type == type)
        return x;
    return tw_fx_convert(&g->b, type == TW_FX_I32 ? x : fitted(g, x, tw_fx_type_bounds(type)),
                         type);
}

static tw_fx *as_bytes(generator *g, tw_fx *x)
{
    return x->type == TW_FX_I32 ? as_type(g, x, draw_byte_type(g)) : x;
}

/* An earlier layer of this shape if there is one, else a new input. */
static tw_fx *draw_tensor(generator *g, tw_shape shape, const tw_fx *other_than)
{
    int first = (int)between(g, 0, g->layer_count - 1);
    for (int i = 0; i < g->layer_count; i++) {
        tw_fx *x = g->layers[(first + i) % g->layer_count];
        if (x != other_than && tw_shape_equal(&x->shape, &shape))
            return x;
    }
    return draw_input(g, shape);
}

static tw_fx *draw_partner(generator *g, const tw_fx *x)
{
    if (chance(g, 50))
        return draw_tensor(g, chance(g, 60) ? x->shape : broadcast_shape(g, x), x);
    tw_fx_type type = chance(g, 85) ? TW_FX_I32 : draw_byte_type(g);
    tw_fx_bounds range = chance(g, 50) ? seen_range(g, x) : draw_range(g);
    return draw_constant(g, type, broadcast_shape(g, x), type ? tw_fx_type_bounds(type) : range);
}

static tw_fx *draw_binary(generator *g, tw_fx_op op, tw_fx *x)
{
    if (op == TW_FX_AND)
        return with_scalar(g, op, x, (INT64_C(1) << between(g, 1, 31)) - 1);
    if ((op == TW_FX_SSRA || op == TW_FX_SRA || op == TW_FX_SLL) && chance(g, 70)) {
        tw_fx_bounds amounts = {0, chance(g, 50) ? 8 : 31};
        return tw_fx_binary(&g->b, op, x,
                            draw_constant(g, TW_FX_I32, broadcast_shape(g, x), amounts));
    }
    tw_fx *y = draw_partner(g, x);
    if (op == TW_FX_DIV) {
        y = fitted(g, y, (tw_fx_bounds){1, 1 << between(g, 2, 30)});
        return tw_fx_binary(&g->b, op, x, with_scalar(g, TW_FX_MAX, y, 1));
    }
    if (op == TW_FX_EQUAL) {
        x = with_scalar(g, TW_FX_AND, x, 3);
        y = with_scalar(g, TW_FX_AND, y, 3);
    }
    return chance(g, 75) ? tw_fx_binary(&g->b, op, x, y) : tw_fx_binary(&g->b, op, y, x);
}

static tw_fx *draw_select(generator *g, tw_fx *x)
{
    tw_fx *condition =
        chance(g, 50) ? draw_binary(g, TW_FX_LESS, x) : with_scalar(g, TW_FX_AND, x, 3);
    tw_fx *other = draw_partner(g, x);
    return tw_fx_select(&g->b, condition, x, other);
}

static tw_fx *draw_table(generator *g, tw_fx *x)
{
    tw_shape shape = {1, {chance(g, 50) ? 256 : between(g, 2, 300)}};
    tw_fx_type type = chance(g, 50) ? TW_FX_I32 : draw_byte_type(g);
    tw_fx *table =
        chance(g, 90) || shape.dims[0] > g->options.max_elements
            ? draw_constant(g, type, shape, type ? tw_fx_type_bounds(type) : draw_range(g))
            : draw_input(g, shape);
    bool direct = x->type == TW_FX_U8 && shape.dims[0] == 256;
    tw_fx_bounds indices = {0, (int32_t)shape.dims[0] - 1};
    return tw_fx_table(&g->b, direct ? x : fitted(g, x, indices), table);
}

/* Also gives the result's height and width. */
static tw_fx_window draw_window(generator *g, const tw_fx *x, int64_t out[2])
{
    tw_fx_window w;
    bool pointwise = chance(g, 15), regular = chance(g, 50);
    for (int i = 0; i < 2; i++) {
        w.size[i] = pointwise ? 1 : regular ? 3 : between(g, 1, chance(g, 80) ? 4 : 7);
        w.stride[i] = chance(g, 65) ? 1 : between(g, 2, 3);
        w.dilation[i] = chance(g, 85) ? 1 : between(g, 2, 3);
        int64_t span = (w.size[i] - 1) * w.dilation[i] + 1;
        w.pad[i] = regular ? span / 2 : between(g, 0, chance(g, 90) ? span - 1 : span + 1);
        int64_t after = regular ? span / 2 : between(g, -2, span);
        out[i] = tw_max(x->shape.dims[2 + i] + w.pad[i] + after - span, 0) / w.stride[i] + 1;
    }
    return w;
}

static int32_t draw_fill(generator *g, const tw_fx *x)
{
    return chance(g, 30) ? 0 : draw_element(g, chance(g, 70) ? seen_range(g, x) : x->bounds);
}

static tw_fx *draw_weights(generator *g, tw_shape shape)
{
    tw_fx_type type = chance(g, 75) ? TW_FX_I8 : TW_FX_U8;
    return draw_constant(g, type, shape, tw_fx_type_bounds(type));
}

/* A channel count that keeps a tensor of `others` elements a channel within the size. */
static int64_t draw_width(generator *g, int64_t others)
{
    int64_t usual = 2 * (int64_t)sqrt((double)g->options.max_elements);
    return between(g, 1, tw_fx_clamp(g->options.max_elements / others, 1, usual));
}

static tw_fx *draw_conv(generator *g, tw_fx *x)
{
    int64_t out[2], channels = x->shape.dims[1];
    tw_fx_window w = draw_window(g, x, out);
    int64_t groups = chance(g, 65) ? 1 : chance(g, 50) ? channels : between(g, 1, channels);
    while (channels % groups)
        groups--;
    int64_t width = draw_width(g, x->shape.dims[0] * groups * out[0] * out[1]);
    if (groups == channels && groups > 1 && chance(g, 70))
        width = 1;
    tw_fx *weights =
        draw_weights(g, (tw_shape){4, {groups * width, channels / groups, w.size[0], w.size[1]}});
    return tw_fx_conv(&g->b, x, weights, &w, groups, draw_fill(g, x), out[0], out[1]);
}

/* Rows of `x`, repeated to some runs of 32, times weights that are nibbles and a factor a run. */
static tw_fx *draw_factored_matmul(generator *g, tw_fx *x)
{
    int64_t rows = x->shape.dims[0], length = count_of(x) / rows, depth = 32 * between(g, 1, 12);
    int64_t copies = tw_ceil_div(depth, length), columns = between(g, 1, 70);
    x = tw_fx_reshape(&g->b, x, &(tw_shape){3, {rows, 1, length}});
    x = tw_fx_expand(&g->b, x, &(tw_shape){3, {rows, copies, length}});
    x = tw_fx_reshape(&g->b, x, &(tw_shape){2, {rows, copies * length}});
    x = tw_fx_slice(&g->b, x, (int64_t[]){0, 0}, (int64_t[]){1, 1}, &(tw_shape){2, {rows, depth}});
    int8_t *weights = TW_NEW(&g->b.graph->arena, int8_t, depth *columns);
    for (int64_t run = 0; run < depth / 32 * columns; run++)
        for (int64_t i = 0, factor = between(g, -15, 15); i < 32; i++)
            weights[(run / columns * 32 + i) * columns + run % columns] =
                (int8_t)(factor * between(g, -8, 7));
    return tw_fx_matmul(&g->b, x,
                        tw_fx_constant(&g->b, TW_FX_I8, &(tw_shape){2, {depth, columns}}, weights));
}

static tw_fx *draw_matmul(generator *g, tw_fx *x)
{
    if (x->shape.dims[0] <= 64 && chance(g, 20))
        return draw_factored_matmul(g, x);
    tw_shape shape = x->shape;
    bool x_is_left = chance(g, 75);
    int depth_axis = shape.rank - (x_is_left ? 1 : 2), free_axis = shape.rank - (x_is_left ? 2 : 1);
    int64_t shortest = tw_min(shape.dims[depth_axis], shape.dims[free_axis]);
    shape.dims[free_axis] = shape.dims[depth_axis];
    shape.dims[depth_axis] = draw_width(g, count_of(x) / shortest);
    for (int i = 0; i < shape.rank - 2; i++)
        if (chance(g, 40))
            shape.dims[i] = 1;
    tw_fx *other =
        chance(g, 60) ? draw_weights(g, shape) : as_bytes(g, draw_tensor(g, shape, NULL));
    return x_is_left ? tw_fx_matmul(&g->b, x, other) : tw_fx_matmul(&g->b, other, x);
}

static tw_fx *draw_reduction(generator *g, tw_fx_op op, tw_fx *x)
{
    int last = x->shape.rank - 1;
    unsigned axes = chance(g, 60) ? 1u << between(g, 0, last) : between(g, 1, (2 << last) - 1);
    tw_fx *reduced = tw_fx_reduce(&g->b, op, x, axes);
    return chance(g, 50) ? reduced : tw_fx_binary(&g->b, TW_FX_SUB, x, reduced);
}

static tw_fx *draw_transpose(generator *g, tw_fx *x)
{
    int perm[TW_MAX_RANK] = {0};
    for (int i = 0; i < x->shape.rank; i++) {
        int64_t other = between(g, 0, i);
        perm[i] = perm[other];
        perm[other] = i;
    }
    return tw_fx_transpose(&g->b, x, perm);
}

static tw_fx *draw_slice(generator *g, tw_fx *x)
{
    tw_shape shape = x->shape;
    int64_t start[TW_MAX_RANK], step[TW_MAX_RANK];
    for (int i = 0; i < shape.rank; i++) {
        int64_t dim = shape.dims[i];
        bool whole = chance(g, 50);
        step[i] = whole || chance(g, 60) ? 1 : between(g, 2, 3);
        start[i] = whole ? 0 : between(g, 0, dim / 3);
        int64_t most = (dim - 1 - start[i]) / step[i] + 1;
        shape.dims[i] = whole ? most : between(g, (most + 1) / 2, most);
        if (chance(g, 15)) {
            start[i] = dim - 1 - start[i];
            step[i] = -step[i];
        }
    }
    return tw_fx_slice(&g->b, x, start, step, &shape);
}

/* Repeats along a new axis, as nearest-neighbour resizing does, and along any other of size 1. */
static tw_fx *draw_expand(generator *g, tw_fx *x)
{
    tw_shape shape = x->shape;
    if (shape.rank < 6) {
        int64_t axis = between(g, 0, shape.rank);
        memmove(&shape.dims[axis + 1], &shape.dims[axis], (shape.rank++ - axis) * sizeof(int64_t));
        shape.dims[axis] = 1;
    }
    x = tw_fx_reshape(&g->b, x, &shape);
    for (int i = 0; i < shape.rank; i++)
        if (shape.dims[i] == 1 && chance(g, 70))
            shape.dims[i] = between(g, 2, 3);
    return tw_fx_expand(&g->b, x, &shape);
}

static tw_fx *draw_concat(generator *g, tw_fx *x)
{
    tw_fx *parts[4];
    int count = (int)between(g, 2, 4), axis = (int)between(g, 0, x->shape.rank - 1);
    int64_t position = between(g, 0, count - 1);
    for (int i = 0; i < count; i++) {
        tw_shape shape = x->shape;
        if (chance(g, 60))
            shape.dims[axis] = between(g, 1, shape.dims[axis]);
        parts[i] = i == position   ? x
                   : chance(g, 25) ? draw_constant(g, x->type, shape, x->bounds)
                                   : as_type(g, draw_tensor(g, shape, NULL), x->type);
    }
    return tw_fx_concat(&g->b, parts, count, axis);
}

static tw_fx *draw_pad(generator *g, tw_fx *x)
{
    tw_shape shape = x->shape;
    int64_t before[TW_MAX_RANK] = {0};
    for (int i = 0; i < shape.rank; i++)
        if (chance(g, 50)) {
            before[i] = between(g, 0, 2);
            shape.dims[i] += before[i] + between(g, 0, 2);
        }
    return tw_fx_pad(&g->b, x, before, &shape, draw_fill(g, x));
}

static tw_fx *draw_gather(generator *g, tw_fx *x)
{
    int axis = (int)between(g, 0, x->shape.rank - 1);
    int64_t extent = x->shape.dims[axis];
    tw_shape shape = {1, {between(g, 1, extent + 2)}};
    tw_fx_bounds range = {-1, (int32_t)extent};
    tw_fx *indices = chance(g, 60) ? draw_constant(g, TW_FX_I32, shape, range)
                                   : fitted(g, draw_tensor(g, shape, NULL), range);
    return tw_fx_gather(&g->b, x, indices, axis);
}

static tw_fx *draw_layer(generator *g, tw_fx_op op, tw_fx *x)
{
    bool has_window = op == TW_FX_CONV || op == TW_FX_WINDOW_SUM || op == TW_FX_WINDOW_MAX;
    if (has_window && x->shape.rank != 4)
        x = refactored(g, x, 4);
    if (x->shape.rank < (op == TW_FX_MATMUL ? 2 : 1))
        x = refactored(g, x, 2);
    if (op == TW_FX_CONV || op == TW_FX_MATMUL || (op > TW_FX_NARROW && chance(g, 40)))
        x = as_bytes(g, x);
    switch (op) {
    case TW_FX_CONV:
        return draw_conv(g, x);
    case TW_FX_MATMUL:
        return draw_matmul(g, x);
    case TW_FX_SELECT:
        return draw_select(g, x);
    case TW_FX_TABLE:
        return draw_table(g, x);
    case TW_FX_NARROW:
        return chance(g, 70) ? as_bytes(g, x) : tw_fx_convert(&g->b, x, draw_byte_type(g));
    case TW_FX_REDUCE_SUM:
    case TW_FX_REDUCE_MAX:
    case TW_FX_REDUCE_MIN:
        return draw_reduction(g, op, x);
    case TW_FX_WINDOW_SUM:
    case TW_FX_WINDOW_MAX: {
        int64_t out[2];
        tw_fx_window w = draw_window(g, x, out);
        int32_t fill = chance(g, 40) ? tw_fx_type_bounds(x->type).min : draw_fill(g, x);
        return tw_fx_pool(&g->b, op, x, &w, fill, out[0], out[1]);
    }
    case TW_FX_RESHAPE:
        return refactored(g, x, (int)between(g, 1, 5));
    case TW_FX_TRANSPOSE:
        return draw_transpose(g, x);
    case TW_FX_SLICE:
        return draw_slice(g, x);
    case TW_FX_EXPAND:
        return draw_expand(g, x);
    case TW_FX_CONCAT:
        return draw_concat(g, x);
    case TW_FX_PAD:
        return draw_pad(g, x);
    case TW_FX_GATHER:
        return draw_gather(g, x);
    default:
        return draw_binary(g, op, x);
    }
}

static tw_fx_op draw_op(generator *g)
{
    for (;;) {
        tw_fx_op op = between(g, TW_FX_CONV, chance(g, 20) ? TW_FX_MATMUL : TW_FX_GATHER);
        if (g->options.ops & RANDOM_FX_OP(op))
            return op;
    }
}

static bool is_worth_keeping(generator *g, const tw_fx *result, int first_new_id)
{
    require(result != NULL, g, &g->b.error);
    for (int id = first_new_id; id < g->b.graph->value_count; id++) {
        const tw_fx *v = g->b.graph->values[id];
        if (v->op != TW_FX_CONSTANT && count_of(v) > g->options.max_elements)
            return false;
    }
    tw_fx_bounds seen = seen_range(g, result);
    return result->id >= first_new_id && (seen.min < seen.max || count_of(result) == 1);
}

/* Tries one layer, on the latest result more often than not, and takes it back if it is dull. */
static bool try_step(generator *g)
{
    tw_fx_graph *graph = g->b.graph, before = *graph;
    tw_fx_op op = draw_op(g);
    tw_fx *x = g->layers[chance(g, 65) ? g->layer_count - 1 : between(g, 0, g->layer_count - 1)];
    const char *name = tw_arena_printf(g->arena, "layer%d", graph->origin_count);
    tw_fx_begin_origin(&g->b, &(tw_fx_origin){name, tw_fx_op_name(op), between(g, 0, 1000)});
    tw_fx *result = draw_layer(g, op, x);
    if (is_worth_keeping(g, result, before.value_count)) {
        *TW_PUSH(g->arena, g->layers, g->layer_count) = result;
        return true;
    }
    graph->value_count = before.value_count;
    graph->input_count = before.input_count;
    graph->origin_count = before.origin_count;
    g->data_count = (int)tw_min(g->data_count, before.value_count);
    return false;
}

static bool is_used(const tw_fx_graph *graph, const tw_fx *x)
{
    for (int id = x->id; id < graph->value_count; id++)
        for (int k = 0; k < graph->values[id]->in_count; k++)
            if (graph->values[id]->in[k] == x)
                return true;
    return false;
}

static random_fx finish(generator *g)
{
    tw_fx_graph *graph = g->b.graph;
    for (int i = 0; i < g->layer_count; i++)
        if (!is_used(graph, g->layers[i]) || (i > 0 && chance(g, 10))) {
            const char *name = tw_arena_printf(g->arena, "out%d", graph->output_count);
            tw_fx_output(&g->b,
                         &(tw_fx_port){name, g->layers[i], 0, true, INT32_MIN, .max = INT32_MAX});
        }
    random_fx made = {graph, TW_NEW(g->arena, const int32_t *, graph->input_count),
                      TW_NEW(g->arena, const int32_t *, graph->output_count)};
    for (int i = 0; i < graph->input_count; i++)
        made.inputs[i] = elements(g, graph->inputs[i].value);
    for (int i = 0; i < graph->output_count; i++)
        made.expected[i] = elements(g, graph->outputs[i].value);
    tw_error err;
    require(tw_fx_finish(&g->b, &err) == TW_OK, g, &err);
    return made;
}

random_fx random_fx_new(const random_fx_options *options)
{
    generator g = {*options, options->seed * 0x9e3779b97f4a7c15u,
                   .b = {.graph = tw_fx_graph_new(), .allows_wraps = true}};
    g.arena = &g.b.graph->arena;
    g.options.steps = options->steps ? options->steps : 8;
    g.options.max_elements = options->max_elements ? options->max_elements : 2000;
    g.options.ops = options->ops >> TW_FX_CONV ? options->ops : UINT64_MAX;

    int rank = chance(&g, 60) ? 4 : (int)between(&g, 1, 5);
    tw_fx *first = draw_input(&g, draw_shape(&g, rank, tw_max(g.options.max_elements / 2, 1)));
    *TW_PUSH(g.arena, g.layers, g.layer_count) = first;
    for (int done = 0, tries = 0; done < g.options.steps && tries < 20 * g.options.steps; tries++)
        done += try_step(&g);
    return finish(&g);
}

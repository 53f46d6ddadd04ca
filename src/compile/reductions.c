#include "compile/reductions.h"

#include "machine/banks.h"

#include <string.h>

/* A row is split from this length if there are too few to fill the mesh, and from that always. */
enum { SHORTEST_SPLIT_ROW = 96, LONG_ROW = 4096 };
enum { SHORT_ROW = 512 };
enum { FEWEST_RUNS_IN_A_ROW = 16, MOST_RUNS_IN_A_ROW = 512 };

/* A transfer must take this many cycles a plane before it pays to save one with more arithmetic. */
enum { DEAR_PLANE_CYCLES = 4 };

/*
 * A sum that would overflow is lowered as two: of x >> shift, and of the bits that the shift loses,
 * which may be rounded by `dropped` bits. They can share one pass over x.
 */
typedef struct tw_long_sum {
    const tw_fx *high, *low;
    int32_t shift, dropped;
    tw_fx *both; /* along axis 0: the first, and the sum of all of x's bits modulo 2^32 */
} long_sum;

/* What is reduced: a value of the new graph, and the old one whose work may be fused in. */
typedef struct terms {
    tw_fx *built;
    const tw_fx *old;
    const long_sum *pair;
} terms;

/* The first operand of `op` with a number, which goes to `*number`; or else NULL. */
static const tw_fx *before(const tw_fx *value, tw_fx_op op, int32_t *number)
{
    if (value->op != op || !tw_is_number(value->in[1]))
        return NULL;
    *number = tw_fx_element(value->in[1], 0);
    return value->in[0];
}

static const tw_fx *whole_of_low_bits(const tw_fx *sum, int32_t *mask, int32_t *dropped)
{
    const tw_fx *unrounded = before(sum->in[0], TW_FX_SSRA, dropped);
    return before(unrounded ? unrounded : sum->in[0], TW_FX_AND, mask);
}

static void note_long_sum(tw_reducer *r, const tw_fx *sum)
{
    int32_t shift = 0, mask = 0, dropped = 0;
    const tw_fx *x = before(sum->in[0], TW_FX_SRA, &shift);
    if (x && !r->sums[x->id].high)
        r->sums[x->id] = (long_sum){.high = sum, .shift = shift};
    x = whole_of_low_bits(sum, &mask, &dropped);
    long_sum *pair = x ? &r->sums[x->id] : NULL;
    if (pair && pair->high && !pair->low && pair->high->axes == sum->axes && pair->shift > 0 &&
        pair->shift < 31 && mask == (1 << pair->shift) - 1 && dropped >= 0 &&
        dropped <= pair->shift && x->type == TW_FX_I32 && x->shape.dims[0] == 1 &&
        tw_shape_count(&sum->shape) < tw_shape_count(&x->shape)) {
        pair->low = sum;
        pair->dropped = dropped;
    }
}

tw_reducer tw_reducer_open(tw_fx_builder *b, const tw_fx_graph *source, const tw_hardware *hw)
{
    tw_arena *arena = &b->graph->arena;
    tw_reducer r = {{b, .usage = tw_analyze_usage(arena, source)},
                    hw,
                    TW_NEW(arena, unsigned, source->value_count),
                    TW_NEW(arena, long_sum, source->value_count)};
    bool shares_passes = tw_hardware_pes(hw) >= DEAR_PLANE_CYCLES * tw_lane_count(hw);
    for (int i = 0; i < source->value_count; i++) {
        const tw_fx *value = source->values[i];
        for (int k = 0; value->op == TW_FX_MATMUL && k < 2; k++)
            r.multiplied_axes[value->in[k]->id] |= 1u << (value->in[k]->shape.rank - 1 - k);
        if (value->op == TW_FX_REDUCE_SUM && shares_passes)
            note_long_sum(&r, value);
    }
    return r;
}

/* Elements of a row that lie along the PEs, or 0 to leave the row whole. */
static int64_t run_for_row(const tw_hardware *hw, const tw_shape *shape, int axis)
{
    int64_t extent = shape->dims[axis], rows = tw_shape_count(shape) / extent;
    int64_t pes = tw_hardware_pes(hw), run = tw_lane_count(hw);
    if (extent < SHORTEST_SPLIT_ROW || shape->rank == TW_MAX_RANK ||
        (rows >= pes / 4 && extent < LONG_ROW))
        return 0;
    /* Short runs leave little for the second stage, but even a band of rows must fill the mesh. */
    while (run * rows < pes || run * MOST_RUNS_IN_A_ROW < extent)
        run *= 2;
    while (run * FEWEST_RUNS_IN_A_ROW > extent)
        run /= 2;
    /* A short row's second stage counts, so its runs need only nearly fill the mesh. */
    while (extent < SHORT_ROW && run / 2 * rows >= pes * 3 / 4)
        run /= 2;
    /* One that divides the row spares a kernel for its end, which a long row can afford. */
    for (int64_t even = run; extent < LONG_ROW && 2 * even > run; even--)
        if (extent % even == 0)
            return even;
    return run;
}

static tw_fx *shifted_by_half(tw_fx_builder *b, tw_fx_op op, tw_fx *x, int32_t first,
                              int32_t second)
{
    if (!x || first + second == 0)
        return x;
    tw_shape shape = {x->shape.rank, {2, 1, 1, 1, 1, 1, 1, 1}};
    return tw_fx_binary(b, op, x, tw_fx_constant(b, TW_FX_I32, &shape, (int32_t[]){first, second}));
}

static tw_fx *recut(tw_reducer *r, terms x, tw_recut cut)
{
    tw_fx_builder *b = r->graph.builder;
    if (!x.old)
        return tw_recut_value(b, x.built, &cut);
    cut.is_doubled = x.pair != NULL;
    tw_fx *made = tw_recut_work(&r->graph, x.old, &cut);
    if (x.pair) {
        made = shifted_by_half(b, TW_FX_SRA, made, x.pair->shift, 0);
        made = shifted_by_half(b, TW_FX_SSRA, made, 0, x.pair->dropped);
    }
    return made;
}

/* Each result is made in one PE, so a long row is cut into runs, and those are reduced first. */
static tw_fx *reduce_axis(tw_reducer *r, tw_fx_op op, terms x, int axis)
{
    tw_fx_builder *b = r->graph.builder;
    if (!x.built || x.built->shape.dims[axis] == 1)
        return x.built;
    const tw_shape *shape = &x.built->shape;
    int64_t extent = shape->dims[axis], run = run_for_row(r->hw, shape, axis);
    if (!run) {
        tw_recut whole = {axis, .length = extent, .shape = *shape};
        return tw_fx_reduce(b, op, x.pair ? recut(r, x, whole) : x.built, 1u << axis);
    }
    int64_t rest = extent % run;
    tw_recut runs = {axis, .length = extent - rest, .shape = {.rank = shape->rank + 1}};
    for (int i = 0; i < runs.shape.rank; i++)
        runs.shape.dims[i] = shape->dims[i <= axis ? i : i - 1];
    runs.shape.dims[axis] = extent / run;
    runs.shape.dims[axis + 1] = run;
    tw_shape one_run = *shape;
    one_run.dims[0] *= x.pair ? 2 : 1;
    one_run.dims[axis] = run;
    tw_fx *first = tw_fx_reshape(b, tw_fx_reduce(b, op, recut(r, x, runs), 1u << axis), &one_run);
    tw_fx *result = reduce_axis(r, op, (terms){.built = first}, axis);
    if (!rest)
        return result;

    tw_recut end = {axis, extent - rest, rest, .shape = *shape};
    end.shape.dims[axis] = rest;
    tw_fx *of_end = reduce_axis(r, op, (terms){.built = recut(r, x, end)}, axis);
    if (op == TW_FX_REDUCE_SUM)
        return tw_fx_modular(b, TW_FX_ADD, result, of_end);
    return tw_fx_binary(b, op == TW_FX_REDUCE_MAX ? TW_FX_MAX : TW_FX_MIN, result, of_end);
}

static tw_fx *reduce_axes(tw_reducer *r, const tw_fx *reduction, const tw_fx *old,
                          const long_sum *pair)
{
    terms x = {r->graph.built[old->id], old, pair};
    for (int axis = 0; axis < old->shape.rank; axis++)
        if (reduction->axes >> axis & 1 && old->shape.dims[axis] > 1)
            x = (terms){.built = reduce_axis(r, reduction->op, x, axis)};
    return x.built;
}

static tw_fx *half_of_long_sum(tw_reducer *r, long_sum *pair, const tw_fx *sum)
{
    tw_fx_builder *b = r->graph.builder;
    if (!pair->both)
        pair->both = reduce_axes(r, sum, pair->high->in[0]->in[0], pair);
    tw_fx *high = tw_recut_value(b, pair->both, &(tw_recut){0, 0, 1, .shape = sum->shape});
    if (sum == pair->high)
        return high;
    tw_fx *all = tw_recut_value(b, pair->both, &(tw_recut){0, 1, 1, .shape = sum->shape});
    high = tw_fx_modular(b, TW_FX_SLL, high, tw_fx_scalar(b, pair->shift - pair->dropped));
    return tw_fx_modular(b, TW_FX_SUB, all, high);
}

static long_sum *pair_with(const tw_reducer *r, const tw_fx *sum)
{
    int32_t ignored;
    const tw_fx *x = before(sum->in[0], TW_FX_SRA, &ignored);
    x = x ? x : whole_of_low_bits(sum, &ignored, &ignored);
    long_sum *pair = x ? &r->sums[x->id] : NULL;
    return pair && pair->low && (pair->high == sum || pair->low == sum) ? pair : NULL;
}

/* A product's operand is packed along the axis that it sums, and only the MAC sums across a word.
 */
static tw_fx *sum_rows_by_product(tw_fx_builder *b, tw_fx *x)
{
    tw_shape shape = {2, {x->shape.dims[x->shape.rank - 1], 1}};
    uint8_t *ones = memset(TW_NEW(&b->graph->arena, uint8_t, shape.dims[0]), 1, shape.dims[0]);
    return tw_fx_matmul(b, x, tw_fx_constant(b, TW_FX_I8, &shape, ones));
}

static tw_fx *sum_columns_by_product(tw_fx_builder *b, tw_fx *x)
{
    int rank = x->shape.rank, swap[TW_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        swap[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
    tw_shape shape = x->shape;
    shape.dims[rank - 2] = 1;
    x = tw_fx_transpose(b, x, swap);
    return x ? tw_fx_reshape(b, sum_rows_by_product(b, x), &shape) : NULL;
}

tw_fx *tw_rewrite_reduction(tw_reducer *r, const tw_fx *reduction)
{
    tw_fx_builder *b = r->graph.builder;
    const tw_fx *old = reduction->in[0];
    tw_fx *x = r->graph.built[old->id];
    unsigned multiplied = x && reduction->op == TW_FX_REDUCE_SUM ? r->multiplied_axes[old->id] : 0;
    int rank = old->shape.rank;
    if (multiplied & reduction->axes && reduction->axes == 1u << (rank - 1))
        return sum_rows_by_product(b, x);
    if (multiplied & reduction->axes && reduction->axes == 1u << (rank - 2))
        return sum_columns_by_product(b, x);
    long_sum *pair = pair_with(r, reduction);
    if (pair)
        return half_of_long_sum(r, pair, reduction);
    x = reduce_axes(r, reduction, old, NULL);
    return x && x->type != reduction->type ? tw_fx_convert(b, x, reduction->type) : x;
}

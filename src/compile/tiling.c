/* Searches the ways to lay a kernel on the mesh. */
#include "compile/bands.h"
#include "compile/passes.h"
#include "machine/banks.h"

#include <math.h>
#include <stdlib.h>

/* Splits are tried one by one up to here, and then ever more sparsely. */
enum { DENSELY_TRIED_SPLITS = 6, LEAST_PARTS_TO_PIPELINE = 4, MOST_WORDS_IN_A_MAC = 0xffff };

/* Tables may fill this much of an LRM, and each entry takes about so long to copy to every PE. */
enum { TABLES_PERCENT_OF_LRM = 60, SPREAD_CYCLES_AN_ENTRY = 1 };

typedef struct tiling_search {
    tw_planned_kernel trial;
    const tw_hardware *hw;
    int64_t room;
    double element_cycles;
    bool frugal; /* only the smallest tiles, for an L2 that holds no others */
    tw_tiling best;
    double best_cost, best_cycles;
} tiling_search;

/* The next smaller size that cuts `extent` into equal tiles, or 0 after 1. */
static int64_t smaller_tile(int64_t extent, int64_t size, int *tried)
{
    int64_t tiles = tw_ceil_div(extent, size);
    ++*tried;
    tiles += *tried < DENSELY_TRIED_SPLITS ? 1 : tw_ceil_div(tiles, 2);
    size = tw_min(tw_ceil_div(extent, tiles), size - 1);
    return size ? tw_ceil_div(extent, tw_ceil_div(extent, size)) : 0;
}

static int64_t even_tile(int64_t extent, int64_t most)
{
    return tw_ceil_div(extent, tw_ceil_div(extent, most));
}

static int64_t output_stride(const tw_planned_kernel *kernel, int axis)
{
    return llabs(tw_operand_stride(tw_kernel_output(kernel), axis));
}

/* Loops follow the output's layout, but that the serial one is innermost or outside the lanes'. */
static void order_loops(tw_planned_kernel *kernel, bool serial_inside)
{
    tw_tiling *t = &kernel->tiling;
    int64_t depths[TW_MAX_AXES];
    const tw_operand *weights = tw_kernel_operand(kernel, TW_OPERAND_WEIGHTS);
    t->loop_count = 0;
    for (int axis = TW_FIRST_AXIS; axis < kernel->axis_count; axis++) {
        if (tw_tile_count(kernel, axis) == 1)
            continue;
        int64_t depth = output_stride(kernel, axis);
        if (kernel->axes[axis].reduced)
            depth = -axis;
        else if (axis == t->serial)
            depth = serial_inside ? 0 : INT32_MAX;
        else if (weights && tw_operand_varies(weights, axis))
            depth += INT32_MAX;
        int place = t->loop_count++;
        for (; place > 0 && depths[place - 1] < depth; place--) {
            depths[place] = depths[place - 1];
            t->loops[place] = t->loops[place - 1];
        }
        depths[place] = depth;
        t->loops[place] = axis;
    }
}

static bool fits_lrm(const tiling_search *s)
{
    return 4 * tw_planes_used(&s->trial) <= s->hw->lrm_bytes &&
           tw_summed_in_step(&s->trial) <= MOST_WORDS_IN_A_MAC;
}

static void consider(tiling_search *s)
{
    tw_planned_kernel *k = &s->trial;
    tw_estimate estimate;
    if (!tw_estimate_tiling(k, s->hw, s->element_cycles, &estimate))
        return;
    int64_t units = tw_steps_inside(k, -1) / tw_part_count(k);
    double cycles = (double)tw_ceil_div(units, s->hw->cores) * estimate.unit + estimate.edge;
    if (tw_least_banded_cost(k, s->hw, cycles) >= s->best_cost)
        return;
    double cost = tw_choose_bands(k, s->hw, &estimate, s->room, s->best_cost);
    if (cost < s->best_cost) {
        s->best = k->tiling;
        s->best_cost = cost;
        s->best_cycles = cycles + (double)(tw_band_count(k) - 1) * estimate.edge;
    }
}

/* Cuts the sum into parts of at most `most` words, outer reduced axes first. */
static void cut_sum(tw_planned_kernel *kernel, int64_t most, bool serial_inside)
{
    for (int axis = kernel->axis_count - 1; kernel->axes[axis].reduced; axis--) {
        int64_t extent = kernel->axes[axis].extent;
        kernel->tiling.tile[axis] = even_tile(extent, tw_max(most, 1));
        most /= extent;
    }
    order_loops(kernel, serial_inside);
}

static void try_parts(tiling_search *s, bool serial_inside)
{
    tw_planned_kernel *k = &s->trial;
    cut_sum(k, s->frugal ? 1 : INT32_MAX, serial_inside);
    int64_t summed = tw_summed_in_step(k), most = summed;
    if (fits_lrm(s))
        consider(s);
    if (summed == 1)
        return;

    /* Once the sum is cut, the source takes planes in proportion to the words in a part. */
    cut_sum(k, 1, serial_inside);
    int64_t per_word = 2 * tw_tile_planes(k, k->operands);
    int64_t spare = s->hw->lrm_bytes / 4 - tw_planes_used(k);
    if (spare < 0)
        return;
    int64_t largest = tw_min(1 + spare / per_word, MOST_WORDS_IN_A_MAC);
    int64_t sizes[] = {largest, summed / LEAST_PARTS_TO_PIPELINE};
    for (int i = 0; i < 2; i++)
        if (sizes[i] >= 1 && sizes[i] < most) {
            cut_sum(k, sizes[i], serial_inside);
            most = tw_summed_in_step(k);
            consider(s);
        }
}

static int64_t lane_tiles(const tw_planned_kernel *kernel)
{
    int64_t tiles = 1;
    for (int axis = TW_FIRST_AXIS; axis < kernel->axis_count; axis++)
        if (!kernel->axes[axis].reduced && axis != kernel->tiling.serial)
            tiles *= tw_tile_count(kernel, axis);
    return tiles;
}

static void try_serial_lengths(tiling_search *s)
{
    tw_planned_kernel *k = &s->trial;
    tw_tiling *t = &k->tiling;
    int64_t extent = k->axes[t->serial].extent, others = lane_tiles(k);
    int64_t per_block = (int64_t)t->groups * t->block, blocks = tw_ceil_div(extent, per_block);
    double least = (double)(others * t->block) / s->hw->cores *
                   tw_least_serial_cycles(k, s->hw, s->element_cycles,
                                          t->groups * t->tile[t->x] * t->tile[t->y]);
    if (tw_least_banded_cost(k, s->hw, least * (double)blocks) >= s->best_cost)
        return;

    int64_t most = s->frugal ? 1 : tw_min(extent / per_block, s->hw->lrm_bytes / 4);
    int tried = 0;
    for (int64_t size = even_tile(blocks, most); size; size = smaller_tile(blocks, size, &tried)) {
        t->tile[t->serial] = size * per_block;
        int64_t tiles = tw_tile_count(k, t->serial);
        if (tw_least_banded_cost(k, s->hw, least * (double)(size * tiles)) >= s->best_cost)
            continue;
        try_parts(s, true);
        if (tiles > 1 && others > 1)
            try_parts(s, false);
    }
}

static void try_lane_shapes(tiling_search *s)
{
    tw_planned_kernel *k = &s->trial;
    tw_tiling *t = &k->tiling;
    int64_t lanes = (int64_t)t->rows * s->hw->mesh_side, width = k->axes[t->x].extent;
    int tried = 0;
    for (int64_t x = even_tile(width, lanes); x; x = smaller_tile(width, x, &tried)) {
        t->tile[t->x] = x;
        t->tile[t->y] = even_tile(k->axes[t->y].extent, s->frugal ? 1 : lanes / x);
        try_serial_lengths(s);
    }
}

static void try_groups(tiling_search *s)
{
    tw_planned_kernel *k = &s->trial;
    tw_tiling *t = &k->tiling;
    int side = s->hw->mesh_side;
    int64_t extent = k->axes[t->serial].extent;
    bool shares_source = tw_kernel_multiplies(k) && !tw_operand_varies(k->operands, t->serial);
    bool one_group = s->frugal || (k->source && k->source->op == TW_FX_GATHER);
    int largest_block = shares_source && extent > 1 ? 2 : 1;
    for (t->block = largest_block; t->block >= 1; t->block--) {
        int64_t most_groups = one_group ? 1 : tw_min(side, extent / t->block);
        for (int groups = 1; groups <= most_groups; groups++) {
            t->groups = groups;
            t->rows = side / groups;
            /* Leaving rows idle pays only if it makes the groups divide the serial axis. */
            if (side / (groups + 1) != t->rows || extent % ((int64_t)groups * t->block) == 0 ||
                groups == extent / t->block)
                try_lane_shapes(s);
        }
    }
}

/* The PEs of a group share their weights. */
static bool can_lie_along_lanes(const tw_planned_kernel *kernel, int axis)
{
    const tw_operand *weights = tw_kernel_operand(kernel, TW_OPERAND_WEIGHTS);
    return tw_axis_is_free(kernel, axis) && axis != kernel->tiling.serial &&
           !(weights && tw_operand_varies(weights, axis));
}

static void try_lane_axes(tiling_search *s, int x, int y)
{
    tw_planned_kernel *k = &s->trial;
    bool swapped = y != TW_NO_AXIS && output_stride(k, y) < output_stride(k, x);
    k->tiling.x = swapped ? y : x;
    k->tiling.y = swapped ? x : y;
    for (int axis = 0; axis < k->axis_count; axis++)
        k->tiling.tile[axis] = axis == TW_BYTE_AXIS ? k->axes[axis].extent : 1;
    try_groups(s);
}

static void try_serial_axis(tiling_search *s, int serial)
{
    tw_planned_kernel *k = &s->trial;
    int axes[TW_MAX_AXES] = {TW_NO_AXIS, TW_NO_AXIS}, count = 0;
    k->tiling.serial = serial;
    for (int axis = k->axis_count - 1; axis >= TW_FIRST_AXIS; axis--)
        if (can_lie_along_lanes(k, axis))
            axes[count++] = axis;
    for (int y = 1; y < tw_max(count, 2); y++)
        for (int x = 0; x < y; x++)
            try_lane_axes(s, axes[x], axes[y]);
}

static void try_serial_axes(tiling_search *s)
{
    const tw_planned_kernel *k = &s->trial;
    int free_axes = 0;
    for (int axis = TW_FIRST_AXIS; k->serial == TW_NO_AXIS && axis < k->axis_count; axis++)
        if (tw_axis_is_free(k, axis)) {
            try_serial_axis(s, axis);
            free_axes++;
        }
    /* Two axes can both lie along the PEs, and then none is serial. */
    if (free_axes <= 2)
        try_serial_axis(s, k->serial);
}

/* A copy in every PE pays once a kernel looks up more than a few planes. */
static void choose_table_places(tw_planned_kernel *kernel, const tw_hardware *hw)
{
    double lookups = (double)tw_shape_count(&kernel->root->shape) / hw->cores;
    double from_l2 = tw_lookup_rounds(hw, lookups);
    int64_t planes = hw->lrm_bytes / 4 * TABLES_PERCENT_OF_LRM / 100;
    for (tw_operand *o = kernel->operands; o < tw_operands_end(kernel); o++) {
        int64_t entries = o->dims[0].extent;
        o->spread = o->role == TW_OPERAND_TABLE && entries <= planes &&
                    SPREAD_CYCLES_AN_ENTRY * (double)entries < from_l2;
        planes -= o->spread ? entries : 0;
    }
}

bool tw_choose_tiling(tw_planned_kernel *kernel, const tw_hardware *hw, int64_t room)
{
    for (tw_operand *o = kernel->operands; o < tw_operands_end(kernel); o++)
        for (int d = 0; d < o->dim_count; d++)
            o->dims[d].stride = o->dims[d].home_stride;
    choose_table_places(kernel, hw);

    tiling_search s = {*kernel, hw, room, tw_element_cycles(kernel, hw), .best_cost = INFINITY};
    try_serial_axes(&s);
    s.frugal = isinf(s.best_cost);
    if (s.frugal)
        try_serial_axes(&s);
    if (isinf(s.best_cost))
        return false;
    kernel->tiling = s.best;
    kernel->estimated_cycles = s.best_cycles;
    tw_lay_out_block(kernel, room);
    return true;
}

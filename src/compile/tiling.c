/* Searches the ways to lay a kernel on the mesh. */
#include "compile/bands.h"
#include "compile/passes.h"
#include "compile/turns.h"
#include "machine/banks.h"

#include <math.h>
#include <stdlib.h>

/* Splits are tried one by one up to here, and then ever more sparsely. */
enum { DENSELY_TRIED_SPLITS = 6, LEAST_PARTS_TO_PIPELINE = 4, MOST_WORDS_IN_A_MAC = 0xffff };

/* A step that is shorter than this may gain from repeats, which spread what every step costs. */
enum { SHORT_STEP_CYCLES = 400, MOST_REPEATS = 16 };

typedef struct tiling_search {
    tw_planned_kernel trial;
    const tw_hardware *hw;
    int64_t room;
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
    if (!tw_estimate_tiling(k, s->hw, &estimate))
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
        bool stays_whole = kernel->has_factors && axis == kernel->axis_count - 1;
        kernel->tiling.tile[axis] = stays_whole ? extent : even_tile(extent, tw_max(most, 1));
        most /= extent;
    }
    order_loops(kernel, serial_inside);
}

/* Repeats share the planes of a sliding window or of a reduction's terms, and a gather's transfers.
 */
static bool shares_with_repeats(const tw_planned_kernel *kernel)
{
    if (!kernel->prologue.count)
        return tw_window_slide(kernel) || (kernel->source && kernel->source->op == TW_FX_GATHER);
    for (const tw_operand *o = kernel->operands; o->role == TW_OPERAND_SOURCE; o++)
        if (tw_operand_varies(o, tw_repeated_axis(&kernel->tiling)))
            return false;
    return true;
}

static void try_parts(tiling_search *s, bool serial_inside)
{
    tw_planned_kernel *k = &s->trial;
    cut_sum(k, s->frugal ? 1 : INT32_MAX, serial_inside);
    int64_t summed = tw_summed_in_step(k), most = summed;
    if (fits_lrm(s))
        consider(s);
    if (summed == 1 || (k->tiling.repeats > 1 && !shares_with_repeats(k)))
        return;

    /* The largest part that fits. The MACs take a row of taps from the mesh whole. */
    int64_t least = tw_mesh_taps(k), largest = least - 1;
    for (int64_t too_large = summed; largest + 1 < too_large;) {
        int64_t middle = (largest + too_large) / 2;
        cut_sum(k, middle, serial_inside);
        if (fits_lrm(s))
            largest = middle;
        else
            too_large = middle;
    }
    int64_t sizes[] = {largest, summed / LEAST_PARTS_TO_PIPELINE};
    for (int i = 0; i < 2 && largest >= least; i++)
        if (sizes[i] >= least && sizes[i] < most) {
            cut_sum(k, sizes[i], serial_inside);
            most = tw_summed_in_step(k);
            if (fits_lrm(s))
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
    double least = (double)(others * t->block) / s->hw->cores * tw_least_serial_cycles(k, s->hw);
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
        if (t->repeats > 1 && !shares_with_repeats(k))
            break;
    }
}

/* False if the axis is too short for so many. */
static bool set_repeats(tw_planned_kernel *kernel, int64_t run, int64_t runs, int repeats)
{
    tw_tiling *t = &kernel->tiling;
    int64_t height = kernel->axes[t->y].extent;
    t->repeats = repeats;
    t->tile[t->x] = run;
    if (t->y == TW_NO_AXIS) {
        t->tile[t->x] = run * repeats;
        return t->tile[t->x] <= kernel->axes[t->x].extent;
    }
    runs = tw_min(runs, height / repeats);
    if (runs)
        t->tile[t->y] = tw_round_up(even_tile(height, runs * repeats), repeats);
    return runs > 0;
}

static bool may_gain_from_repeats(const tiling_search *s)
{
    const tw_planned_kernel *k = &s->trial;
    if (s->frugal)
        return false;
    int64_t length = tw_ceil_div(k->axes[k->tiling.serial].extent, k->tiling.groups);
    return shares_with_repeats(k) ||
           (double)length * tw_least_serial_cycles(k, s->hw) < SHORT_STEP_CYCLES;
}

/* For runs of x that are `run` PEs long. */
static void try_repeats(tiling_search *s, int64_t run)
{
    tw_planned_kernel *k = &s->trial;
    const tw_tiling *t = &k->tiling;
    int64_t runs = s->frugal ? 1 : (int64_t)t->rows * s->hw->mesh_side / t->pitch;
    set_repeats(k, run, runs, 1);
    int64_t tiles = tw_tile_count(k, tw_repeated_axis(t));
    int tried = DENSELY_TRIED_SPLITS;
    for (int64_t repeats = may_gain_from_repeats(s) ? even_tile(tiles, MOST_REPEATS) : 1; repeats;
         repeats = smaller_tile(tiles, repeats, &tried))
        if (set_repeats(k, run, runs, (int)repeats))
            try_serial_lengths(s);
}

/*
 * PEs from one result to the next, if the MACs take the columns of the window from the PEs beside
 * each other along x. 0 if they cannot.
 */
static int spacing_for_mesh_taps(const tiling_search *s)
{
    const tw_planned_kernel *k = &s->trial;
    const tw_operand *source = k->operands;
    int columns = k->window_columns;
    int64_t taps = k->axes[columns].extent;
    if (!k->multiplies || s->frugal || taps == 1 || taps > 2 * s->hw->border_width + 1)
        return 0;
    for (const tw_dim *dim = source->dims; dim < source->dims + source->dim_count; dim++)
        if (dim->step[columns] && dim->step[k->tiling.x] % dim->step[columns] == 0)
            return (int)tw_min(dim->step[k->tiling.x] / dim->step[columns], s->hw->mesh_side);
    return 0;
}

static void try_lane_shapes(tiling_search *s)
{
    tw_planned_kernel *k = &s->trial;
    tw_tiling *t = &k->tiling;
    int64_t lanes = (int64_t)t->rows * s->hw->mesh_side, width = k->axes[t->x].extent;
    /* A run and the columns that it reaches then keep to one row of the mesh. */
    t->spacing = spacing_for_mesh_taps(s);
    t->through_mesh = t->spacing > 0;
    for (t->pitch = s->hw->mesh_side; t->through_mesh && t->pitch >= tw_mesh_taps(k) + t->spacing;
         t->pitch /= 2)
        try_repeats(s, even_tile(width, 1 + (t->pitch - tw_mesh_taps(k)) / t->spacing));
    t->through_mesh = false;
    t->spacing = 1;
    int tried = 0;
    for (t->pitch = even_tile(width, lanes); t->pitch;
         t->pitch = smaller_tile(width, t->pitch, &tried))
        try_repeats(s, t->pitch);
}

/* Indices of the serial axis that a turn makes: enough for 8 sums of one source, or 4 elements. */
static int largest_block(const tw_planned_kernel *kernel)
{
    if (kernel->has_factors) /* which takes registers for two sets of sums and factors */
        return 1;
    int serial = kernel->tiling.serial;
    int64_t extent = kernel->axes[serial].extent;
    if (kernel->source && tw_is_contraction(kernel->source))
        return extent > 1 && !tw_operand_varies(kernel->operands, serial) ? 2 : 1;
    return kernel->axes[TW_BYTE_AXIS].extent == 1 && extent >= 4 ? 4 : 1;
}

static void try_groups(tiling_search *s)
{
    tw_planned_kernel *k = &s->trial;
    tw_tiling *t = &k->tiling;
    int side = s->hw->mesh_side;
    int64_t extent = k->axes[t->serial].extent;
    bool one_group = s->frugal || (k->source && k->source->op == TW_FX_GATHER);
    for (t->block = largest_block(k); t->block; t->block = t->block > 1) {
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

/* Cores share L2 and wait for each other, so a small kernel may be quicker on fewer. */
static void try_core_counts(tiling_search *s, const tw_hardware *all)
{
    tw_hardware hw = *all;
    s->hw = &hw;
    for (; hw.cores; hw.cores /= 2) {
        s->trial.tiling.cores = hw.cores;
        try_serial_axes(s);
    }
    s->hw = NULL;
}

bool tw_choose_tiling(tw_planned_kernel *kernel, const tw_hardware *hw, int64_t room)
{
    for (tw_operand *o = kernel->operands; o < tw_operands_end(kernel); o++)
        for (int d = 0; d < o->dim_count; d++)
            o->dims[d].stride = o->dims[d].home_stride;

    tiling_search s = {*kernel, .room = room, .best_cost = INFINITY};
    s.trial.walks = &(tw_walk_cache){0};
    try_core_counts(&s, hw);
    s.frugal = isinf(s.best_cost);
    if (s.frugal)
        try_core_counts(&s, hw);
    if (isinf(s.best_cost))
        return false;
    kernel->tiling = s.best;
    kernel->estimated_cycles = s.best_cycles;
    tw_lay_out_block(kernel, hw, room);
    return true;
}

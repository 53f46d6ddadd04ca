#include "compile/tile.h"

#include "machine/banks.h"

int64_t tw_steps_inside(const tw_planned_kernel *kernel, int loop)
{
    int64_t steps = 1;
    for (int i = loop + 1; i < kernel->tiling.loop_count; i++)
        steps *= tw_tile_count(kernel, kernel->tiling.loops[i]);
    return steps;
}

int64_t tw_part_count(const tw_planned_kernel *kernel)
{
    int64_t parts = 1;
    for (int axis = kernel->axis_count - 1; kernel->axes[axis].reduced; axis--)
        parts *= tw_tile_count(kernel, axis);
    return parts;
}

int64_t tw_summed_in_step(const tw_planned_kernel *kernel)
{
    int64_t summed = 1;
    for (int axis = kernel->axis_count - 1; kernel->axes[axis].reduced; axis--)
        summed *= kernel->tiling.tile[axis];
    return summed;
}

int64_t tw_summed_in_all(const tw_planned_kernel *kernel)
{
    int64_t summed = 1;
    for (int axis = kernel->axis_count - 1; kernel->axes[axis].reduced; axis--)
        summed *= kernel->axes[axis].extent;
    return summed;
}

int64_t tw_window_slide(const tw_planned_kernel *kernel)
{
    const tw_operand *source = kernel->operands;
    int y = kernel->tiling.y, rows = kernel->window_rows;
    if (y == TW_NO_AXIS || rows == TW_NO_AXIS)
        return 0;
    for (const tw_dim *dim = source->dims; dim < source->dims + source->dim_count; dim++)
        if (dim->step[rows] && dim->step[y] % dim->step[rows] == 0 &&
            dim->step[y] / dim->step[rows] < kernel->axes[rows].extent)
            return dim->step[y] / dim->step[rows];
    return 0;
}

int64_t tw_least_source_planes(const tw_planned_kernel *kernel)
{
    int64_t planes = tw_summed_in_all(kernel) / tw_mesh_taps(kernel);
    int64_t slide = tw_window_slide(kernel), rows = kernel->axes[kernel->window_rows].extent;
    return slide ? planes / rows * (rows + slide * (kernel->tiling.repeats - 1)) : planes;
}

/* The same slide, if this tiling lets the repeats share the planes of those rows. */
static int64_t shared_slide(const tw_planned_kernel *kernel, const tw_operand *operand)
{
    const tw_tiling *t = &kernel->tiling;
    if (t->repeats == 1 || operand->role != TW_OPERAND_SOURCE || kernel->window_rows == TW_NO_AXIS)
        return 0;
    for (int outer = kernel->window_rows - 1; kernel->axes[outer].reduced; outer--)
        if (t->tile[outer] > 1)
            return 0;
    int64_t slide = tw_window_slide(kernel);
    return slide < t->tile[kernel->window_rows] ? slide : 0;
}

/* Indices of a reduced axis that the source's tile has planes for. */
static int64_t taps_held(const tw_planned_kernel *kernel, int axis)
{
    const tw_tiling *t = &kernel->tiling;
    if (axis == kernel->window_rows)
        return t->tile[axis] + shared_slide(kernel, kernel->operands) * (t->repeats - 1);
    return axis == kernel->window_columns && t->through_mesh ? 1 : t->tile[axis];
}

int64_t tw_weight_step(const tw_planned_kernel *kernel)
{
    return tw_operand_stride(tw_kernel_operand(kernel, TW_OPERAND_WEIGHTS), kernel->axis_count - 1);
}

bool tw_operand_travels(const tw_planned_kernel *kernel, const tw_operand *operand)
{
    if (operand->role != TW_OPERAND_INPUT)
        return operand->role == TW_OPERAND_SOURCE || operand->role == TW_OPERAND_OUTPUT;
    const tw_tiling *t = &kernel->tiling;
    bool travels = operand->buffer->in_bytes || tw_is_in_place(kernel, operand) ||
                   (t->tile[t->x] > 1 && tw_operand_varies(operand, t->x)) ||
                   (t->tile[t->y] > 1 && tw_operand_varies(operand, t->y));
    for (int d = 0; !travels && d < operand->dim_count; d++)
        travels = tw_dim_is_clipped(kernel, &operand->dims[d]);
    return travels;
}

int64_t tw_tile_period(const tw_planned_kernel *kernel, const tw_operand *operand)
{
    int loop = kernel->tiling.loop_count - 1;
    while (loop >= 0 && !tw_operand_varies(operand, kernel->tiling.loops[loop]))
        loop--;
    return tw_steps_inside(kernel, loop);
}

/* From the inside out, planes run along the reduced axes, the bytes, the serial axis and the
 * repeats. */
static int64_t planes_inside(const tw_planned_kernel *kernel, const tw_operand *operand, int axis)
{
    int64_t planes = 1;
    for (int inner = kernel->axis_count - 1; kernel->axes[inner].reduced; inner--) {
        if (inner == axis)
            return planes;
        planes *= operand->role == TW_OPERAND_SOURCE ? taps_held(kernel, inner) : 1;
    }
    return axis != TW_BYTE_AXIS && tw_operand_varies(operand, TW_BYTE_AXIS) ? 4 * planes : planes;
}

int64_t tw_plane_step(const tw_planned_kernel *kernel, const tw_operand *operand, int axis)
{
    return tw_operand_varies(operand, axis) ? planes_inside(kernel, operand, axis) : 0;
}

static int64_t planes_of_a_repeat(const tw_planned_kernel *kernel, const tw_operand *operand)
{
    int serial = kernel->tiling.serial;
    return planes_inside(kernel, operand, serial) *
           (tw_operand_varies(operand, serial) ? tw_serial_length(kernel) : 1);
}

static bool has_planes_for_each_repeat(const tw_planned_kernel *kernel, const tw_operand *operand)
{
    return kernel->tiling.repeats > 1 && !shared_slide(kernel, operand) &&
           tw_operand_varies(operand, tw_repeated_axis(&kernel->tiling));
}

int64_t tw_repeat_step(const tw_planned_kernel *kernel, const tw_operand *operand)
{
    if (has_planes_for_each_repeat(kernel, operand))
        return planes_of_a_repeat(kernel, operand);
    return shared_slide(kernel, operand) * planes_inside(kernel, operand, kernel->window_rows);
}

int64_t tw_tile_planes(const tw_planned_kernel *kernel, const tw_operand *operand)
{
    return planes_of_a_repeat(kernel, operand) *
           (has_planes_for_each_repeat(kernel, operand) ? kernel->tiling.repeats : 1);
}

int tw_tile_copies(const tw_planned_kernel *kernel, const tw_operand *operand)
{
    return tw_tile_period(kernel, operand) == tw_steps_inside(kernel, -1) ? 1 : 2;
}

int64_t tw_first_plane(const tw_planned_kernel *kernel, int operand)
{
    int64_t plane = 0;
    for (const tw_operand *o = kernel->operands; o < kernel->operands + operand; o++) {
        if (o->spread)
            plane += o->dims[0].extent;
        else if (tw_operand_travels(kernel, o))
            plane += tw_tile_copies(kernel, o) * tw_tile_planes(kernel, o);
    }
    return plane;
}

int64_t tw_planes_used(const tw_planned_kernel *kernel)
{
    int64_t sums =
        kernel->tiling.repeats * tw_serial_length(kernel) * kernel->axes[TW_BYTE_AXIS].extent;
    return tw_first_plane(kernel, kernel->operand_count) + (tw_part_count(kernel) > 1 ? sums : 0);
}

static bool add_bound(tw_tile *tile, tw_tile_bound bound)
{
    if (tile->bound_count == TW_DESCRIPTOR_BOUNDS)
        return false;
    tile->bounds[tile->bound_count++] = bound;
    return true;
}

static bool find_bounds(const tw_planned_kernel *kernel, const tw_operand *operand, tw_tile *tile)
{
    for (const tw_dim *dim = operand->dims; dim < operand->dims + operand->dim_count; dim++) {
        if (dim->indirect)
            tile->indirect = dim;
        if (tw_dim_is_clipped(kernel, dim) && !add_bound(tile, (tw_tile_bound){.padded = dim}))
            return false;
    }
    /* One core may store the same words twice, but not two cores, nor over the words' own input. */
    if ((operand->role != TW_OPERAND_OUTPUT || kernel->tiling.cores == 1) &&
        !tw_is_in_place(kernel, operand))
        return true;
    for (int axis = TW_FIRST_AXIS; axis < kernel->axis_count; axis++)
        if (!kernel->axes[axis].reduced && kernel->axes[axis].extent % kernel->tiling.tile[axis] &&
            !add_bound(tile, (tw_tile_bound){.overlapped_axis = axis}))
            return false;
    return true;
}

/* A dimension that moves `step` indices along an axis. */
static void add_dim(tw_tile *tile, const tw_operand *operand, int axis, int64_t count, int64_t step,
                    int64_t lrm_stride)
{
    if (count == 1)
        return;
    tw_tile_dim *dim = &tile->dims[tile->dim_count++];
    *dim = (tw_tile_dim){count, step * tw_operand_stride(operand, axis), lrm_stride, {0}};
    for (int b = 0; b < tile->bound_count; b++) {
        const tw_tile_bound *bound = &tile->bounds[b];
        dim->bound_steps[b] =
            step * (bound->padded ? bound->padded->step[axis] : bound->overlapped_axis == axis);
    }
}

static bool continues(const tw_tile_dim *outer, const tw_tile_dim *inner)
{
    return outer->l2_stride == inner->count * inner->l2_stride &&
           outer->lrm_stride == inner->count * inner->lrm_stride &&
           outer->bound_steps[0] == inner->count * inner->bound_steps[0] &&
           outer->bound_steps[1] == inner->count * inner->bound_steps[1];
}

static bool join_one_pair(tw_tile *tile)
{
    for (int inner = 0; inner < tile->dim_count; inner++)
        for (int outer = 0; outer < tile->dim_count; outer++)
            if (outer != inner && continues(&tile->dims[outer], &tile->dims[inner])) {
                tile->dims[inner].count *= tile->dims[outer].count;
                tile->dims[outer] = tile->dims[--tile->dim_count];
                return true;
            }
    return false;
}

/* Higher for a dimension that should come sooner, after those that make a `run` of bytes in L2. */
static int64_t urgency(const tw_tile_dim *dim, int64_t run, int64_t plane_bytes, bool fills_lanes)
{
    const int64_t tier = INT64_C(1) << 40;
    bool spreads = dim->lrm_stride < plane_bytes, lengthens = dim->l2_stride == run;
    if (!fills_lanes)
        return dim->count;
    return tier * (2 * spreads + lengthens) + (spreads ? -dim->lrm_stride : dim->count);
}

/*
 * The first dimensions fill the lanes of a beat, so they should go to different PEs and lie
 * together in L2. Then come the longest, which leaves the least to loops.
 */
static void order_dims(tw_tile *tile, const tw_hardware *hw)
{
    int64_t run = tile->element_bytes, plane_bytes = 4 * tw_hardware_pes(hw);
    int64_t lanes = tw_lane_count(hw);
    for (int place = 0; place < tile->dim_count; place++) {
        tw_tile_dim *best = &tile->dims[place];
        for (tw_tile_dim *dim = best + 1; dim < tile->dims + tile->dim_count; dim++)
            if (urgency(dim, run, plane_bytes, lanes > 1) >
                urgency(best, run, plane_bytes, lanes > 1))
                best = dim;
        tw_tile_dim chosen = *best;
        *best = tile->dims[place];
        tile->dims[place] = chosen;
        run = chosen.l2_stride == run ? run * chosen.count : -1;
        lanes /= chosen.count;
    }
}

bool tw_tile_describe(const tw_planned_kernel *kernel, const tw_operand *operand,
                      const tw_hardware *hw, tw_tile *tile)
{
    const tw_tiling *t = &kernel->tiling;
    int64_t plane_bytes = 4 * tw_hardware_pes(hw), length = tw_serial_length(kernel);
    tile->dim_count = tile->bound_count = 0;
    tile->indirect = NULL;
    tile->element_bytes = tw_element_bytes(operand);
    if (!find_bounds(kernel, operand, tile))
        return false;

    bool is_source = operand->role == TW_OPERAND_SOURCE;
    int64_t run = tw_lanes_along(t, t->x);
    tile->margin = is_source ? 0 : tw_margin(kernel, hw);
    if (is_source && t->through_mesh)
        add_dim(tile, operand, kernel->window_columns,
                (run - 1) * t->spacing + tw_mesh_taps(kernel), 1, 4);
    else
        add_dim(tile, operand, t->x, run, 1, 4 * t->spacing);
    add_dim(tile, operand, t->y, tw_lanes_along(t, t->y), t->repeats, 4 * t->pitch);
    if (has_planes_for_each_repeat(kernel, operand))
        add_dim(tile, operand, tw_repeated_axis(t), t->repeats, t->y == TW_NO_AXIS ? run : 1,
                plane_bytes * tw_repeat_step(kernel, operand));
    for (int axis = TW_BYTE_AXIS; axis < kernel->axis_count; axis++)
        if ((axis == TW_BYTE_AXIS || kernel->axes[axis].reduced) &&
            tw_operand_varies(operand, axis))
            add_dim(tile, operand, axis, taps_held(kernel, axis), 1,
                    plane_bytes * tw_plane_step(kernel, operand, axis));
    bool by_group = tw_operand_varies(operand, t->serial);
    tile->broadcast = !by_group && t->groups > 1;
    if (by_group && !tile->indirect) {
        add_dim(tile, operand, t->serial, length, 1,
                plane_bytes * tw_plane_step(kernel, operand, t->serial));
        add_dim(tile, operand, t->serial, t->groups, length, 4 * t->rows * hw->mesh_side);
    }
    while (join_one_pair(tile))
        ;
    order_dims(tile, hw);
    if (tile->dim_count == 0)
        tile->dims[tile->dim_count++] = (tw_tile_dim){1, 4, 4, {0}};
    return true;
}

/* What follows from a kernel's tiling: its steps, and how each operand's tile reaches the LRM. */
#ifndef TW_COMPILE_TILE_H
#define TW_COMPILE_TILE_H

#include "compile/kernel.h"
#include "machine/hardware.h"

enum { TW_DESCRIPTOR_DIMS = 4, TW_DESCRIPTOR_BOUNDS = 2 };

typedef struct tw_tile_dim {
    int64_t count, l2_stride, lrm_stride, bound_steps[TW_DESCRIPTOR_BOUNDS];
} tw_tile_dim;

/* Either a dimension's padding, or the part of a last tile that its neighbour has stored. */
typedef struct tw_tile_bound {
    const tw_dim *padded;
    int overlapped_axis;
} tw_tile_bound;

typedef struct tw_tile {
    /* The first dimensions go in the descriptor. Loops around the transfer do the others. */
    tw_tile_dim dims[TW_MAX_AXES + 2];
    int dim_count, element_bytes;
    tw_tile_bound bounds[TW_DESCRIPTOR_BOUNDS];
    int bound_count;
    int margin;             /* PEs before the first element */
    bool broadcast;         /* every group gets the same */
    const tw_dim *indirect; /* takes a transfer for each index of the serial axis */
} tw_tile;

static inline int64_t tw_tile_count(const tw_planned_kernel *kernel, int axis)
{
    return tw_ceil_div(kernel->axes[axis].extent, kernel->tiling.tile[axis]);
}

/* Indices of the serial axis that each PE runs through in a step. */
static inline int64_t tw_serial_length(const tw_planned_kernel *kernel)
{
    return kernel->tiling.tile[kernel->tiling.serial] / kernel->tiling.groups;
}

static inline int tw_repeated_axis(const tw_tiling *t)
{
    return t->y != TW_NO_AXIS ? t->y : t->x;
}

/* The PEs that a tile has along x or y. */
static inline int64_t tw_lanes_along(const tw_tiling *t, int axis)
{
    return axis != TW_NO_AXIS && axis == tw_repeated_axis(t) ? t->tile[axis] / t->repeats
                                                             : t->tile[axis];
}

/* Bytes of L2 from one group's part of an operand to the next. */
static inline int64_t tw_group_stride(const tw_planned_kernel *kernel, const tw_operand *operand)
{
    return tw_serial_length(kernel) * tw_operand_stride(operand, kernel->tiling.serial);
}

/* The taps that the MACs take from each plane. */
static inline int64_t tw_mesh_taps(const tw_planned_kernel *kernel)
{
    return kernel->tiling.through_mesh ? kernel->axes[kernel->window_columns].extent : 1;
}

/* How far left of a PE those start: as little as the border lets them reach to the right. */
static inline int tw_margin(const tw_planned_kernel *kernel, const tw_hardware *hw)
{
    return (int)tw_max(tw_mesh_taps(kernel) - 1 - hw->border_width, 0);
}

/* Rows of the window from one index of y to the next, if those share some; else 0. */
int64_t tw_window_slide(const tw_planned_kernel *kernel);

/* That a PE gathers for one index of the serial axis, however the sum is cut. */
int64_t tw_least_source_planes(const tw_planned_kernel *kernel);

/* Steps in one turn of a loop. Loop -1 is the whole kernel. */
int64_t tw_steps_inside(const tw_planned_kernel *kernel, int loop);

/* A unit is the steps, or parts, that together make one tile of the output. */
int64_t tw_part_count(const tw_planned_kernel *kernel);

/* Words or taps that one step sums, and that a unit does. */
int64_t tw_summed_in_step(const tw_planned_kernel *kernel);
int64_t tw_summed_in_all(const tw_planned_kernel *kernel);

/* Bytes from one summed word's weights to the next. */
int64_t tw_weight_step(const tw_planned_kernel *kernel);

/* Whether an operand's tiles go through the LRM. The others are read from L2 where they lie. */
bool tw_operand_travels(const tw_planned_kernel *kernel, const tw_operand *operand);

/* For how many steps its tile stays the same. */
int64_t tw_tile_period(const tw_planned_kernel *kernel, const tw_operand *operand);

/* Planes from one index of an axis to the next, in a PE. */
int64_t tw_plane_step(const tw_planned_kernel *kernel, const tw_operand *operand, int axis);
int64_t tw_repeat_step(const tw_planned_kernel *kernel, const tw_operand *operand);
int64_t tw_tile_planes(const tw_planned_kernel *kernel, const tw_operand *operand);

/* Two while one can be in transit, or else one. */
int tw_tile_copies(const tw_planned_kernel *kernel, const tw_operand *operand);

/*
 * Operands take planes in order, and the partial sums come last. So the operand count gives the
 * first plane of those, and tw_planes_used the plane after them.
 */
int64_t tw_first_plane(const tw_planned_kernel *kernel, int operand);
int64_t tw_planes_used(const tw_planned_kernel *kernel);

/* False if the transfer would need more bounds than a descriptor has. */
bool tw_tile_describe(const tw_planned_kernel *kernel, const tw_operand *operand,
                      const tw_hardware *hw, tw_tile *tile);

#endif

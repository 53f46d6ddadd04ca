/*
 * A kernel whose operands are not all in L2 runs in bands: ranges of steps, each of which needs
 * only a box of each operand. A box lies in a slot of L2, and several slots let boxes travel
 * meanwhile.
 */
#ifndef TW_COMPILE_BANDS_H
#define TW_COMPILE_BANDS_H

#include "compile/estimate.h"

typedef struct tw_band {
    int64_t first, last; /* steps; `last` is the one after */
    /* Indices of each axis. Those from `start` up to `fresh` were also in an earlier band. */
    int64_t start[TW_MAX_AXES], fresh[TW_MAX_AXES], end[TW_MAX_AXES];
} tw_band;

/* Coordinates of an operand. A count is 0 where a band sees only padding. */
typedef struct tw_operand_box {
    int64_t start[TW_MAX_RANK], count[TW_MAX_RANK];
} tw_operand_box;

int64_t tw_band_count(const tw_planned_kernel *kernel);
tw_band tw_band_at(const tw_planned_kernel *kernel, int64_t index);
tw_operand_box tw_box_between(const tw_planned_kernel *kernel, const tw_operand *operand,
                              const int64_t *start, const int64_t *end);

/* An operand's dimensions, from the innermost in its buffer to the outermost. */
void tw_dims_inside_out(const tw_operand *operand, int *dims);

/* Whether the innermost dimension is staged with its gaps, which external memory reads anyway. */
bool tw_keeps_gaps(const tw_planned_kernel *kernel, const tw_operand *operand,
                   const tw_dim *innermost);

/* No banding of a kernel whose units take `cycles` in all can cost less. */
double tw_least_banded_cost(const tw_planned_kernel *kernel, const tw_hardware *hw, double cycles);

/*
 * Sets the tiling's cheapest bands that fit `room` bytes of L2, if they cost less than `to_beat`.
 * Returns their cost, which is cycles with a penalty for traffic, or else `to_beat`.
 */
double tw_choose_bands(tw_planned_kernel *kernel, const tw_hardware *hw,
                       const tw_estimate *estimate, int64_t room, double to_beat);

/* Gives each staged operand its slots, and its strides in them. */
void tw_lay_out_block(tw_planned_kernel *kernel, const tw_hardware *hw, int64_t room);

#endif

/*
 * The loops inside a step. A turn of the inner one makes a block of elements in each PE, in chunks
 * of 1, 4 or 8 registers that an instruction works through.
 */
#ifndef TW_COMPILE_TURNS_H
#define TW_COMPILE_TURNS_H

#include "compile/select.h"
#include "compile/tile.h"

enum { TW_MOST_TURN_ELEMENTS = 8 };

static inline int tw_turn_elements(const tw_planned_kernel *kernel)
{
    return kernel->tiling.block * (int)kernel->axes[TW_BYTE_AXIS].extent;
}

static inline int64_t tw_turns_in_step(const tw_planned_kernel *kernel)
{
    return tw_serial_length(kernel) / kernel->tiling.block * kernel->tiling.repeats;
}

/* Whether the inner loop is that of the repeats, and not that along the serial axis. */
bool tw_repeats_inside(const tw_planned_kernel *kernel);

/* Of the 32. One aligned group is left for packed words and masks. */
static inline int tw_free_registers(int width)
{
    return 32 - (width > 4 ? width : 4);
}

/* A maximum of packed bytes, and words that are only moved, need not be taken apart. */
bool tw_compares_bytes(const tw_planned_kernel *kernel);
bool tw_moves_words(const tw_planned_kernel *kernel);

/* The cycles for which the turns of a unit keep each resource busy. */
typedef struct tw_turns_price {
    double mesh, scalar, lrm, l2;
    double code; /* to fetch their instructions, once */
} tw_turns_price;

/* Sets the tiling's `width` and `overlaps` to the best that the registers allow. */
tw_turns_price tw_choose_turns(tw_planned_kernel *kernel, const tw_hardware *hw);

/* The least that the mesh can take for one index of the serial axis. */
double tw_least_mesh_cycles(const tw_planned_kernel *kernel, const tw_hardware *hw);

#endif

/* The values that a quantized tensor can take, and how they are chosen. */
#ifndef TW_QUANT_GRID_H
#define TW_QUANT_GRID_H

#include "quant/function.h"
#include "quant/quantize.h"
#include "quant/statistics.h"

/* A code q stands for (q - zero_point) * scale. */
typedef struct tw_grid {
    tw_dtype dtype; /* signed or not, of 8 or 16 bits */
    float scale;
    int zero_point;
} tw_grid;

/* The finest grid of 8 bits that holds zero and the range. */
tw_grid tw_grid_covering(tw_range range, bool symmetric);
/* The same of 16 bits, with a zero point whose two bytes are equal, as the device prefers. */
tw_grid tw_wide_grid_covering(tw_range range, bool symmetric);
/* Makes every whole number that it reaches one of its levels, if there are enough of those. */
void tw_grid_fit_integers(tw_grid *grid);

tw_range tw_grid_range(const tw_grid *grid);
int tw_grid_round(const tw_grid *grid, float value);

/*
 * The part of the calibrated range that a grid should cover. When `function` is all that reads the
 * tensor, errors count by what they do to its result. Inside the arena's guard.
 */
tw_status tw_choose_range(const tw_statistics *stats, const tw_function *function,
                          const tw_quant_options *options, tw_arena *arena, tw_range *out,
                          tw_error *err);

#endif

/* What a tiling is expected to cost under the machine rules, while all its operands are in L2. */
#ifndef TW_COMPILE_ESTIMATE_H
#define TW_COMPILE_ESTIMATE_H

#include "compile/tile.h"

typedef struct tw_estimate {
    double unit; /* cycles for each tile of the output, with transfers running beside it */
    double edge; /* for each call: setting up, the first load and the last store */
} tw_estimate;

/* Cycles that the epilogue takes for one element in every PE, loads and stores included. */
double tw_element_cycles(const tw_planned_kernel *kernel, const tw_hardware *hw);

/* The least that one index of the serial axis can cost, with `lanes` PEs at work. */
double tw_least_serial_cycles(const tw_planned_kernel *kernel, const tw_hardware *hw,
                              double element_cycles, int64_t lanes);

/* False if the tiling's transfers cannot be described. */
bool tw_estimate_tiling(const tw_planned_kernel *kernel, const tw_hardware *hw,
                        double element_cycles, tw_estimate *estimate);

#endif

/* What a tiling is expected to cost under the machine rules, while all its operands are in L2. */
#ifndef TW_COMPILE_ESTIMATE_H
#define TW_COMPILE_ESTIMATE_H

#include "compile/tile.h"

typedef struct tw_estimate {
    double unit; /* cycles for each tile of the output, with transfers running beside it */
    double edge; /* for each call: setting up, the first load and the last store */
} tw_estimate;

/* A core's part of the bytes a cycle at one of L2's ports. */
static inline double tw_l2_share(const tw_hardware *hw, const tw_port *port)
{
    return tw_port_rate(hw, port) / hw->cores;
}

/* How long `steps` steps of weights, or one of a group load, hold L2. */
double tw_stream_cycles(const tw_planned_kernel *kernel, const tw_hardware *hw, int registers,
                        int64_t steps);

/* The least that one index of the serial axis can cost, in a tile of the shape that is set. */
double tw_least_serial_cycles(const tw_planned_kernel *kernel, const tw_hardware *hw);

/* Completes the tiling with its best turns. False if its transfers cannot be described. */
bool tw_estimate_tiling(tw_planned_kernel *kernel, const tw_hardware *hw, tw_estimate *estimate);

/* The external port's cycles for a kernel's code, which each core after the first fetches again. */
double tw_further_fetch_cycles(const tw_hardware *hw, int cores);

#endif

/*
 * A network as freestanding C for a standard RISC-V vector core. It is planned for a mesh with as
 * many PEs as the core has 32-bit lanes, and device/rvv stands in for the custom instructions.
 */
#ifndef TW_COMPILE_RVV_H
#define TW_COMPILE_RVV_H

#include "compile/compile.h"
#include "compile/emit.h"

#define TW_RVV_HEADER "network.h"
#define TW_RVV_SOURCE "network.c"
#define TW_RVV_WEIGHTS "weights.c"

/* What to plan for. Of `memories`, only the sizes of L2 and LRM count. */
tw_status tw_rvv_hardware(const tw_hardware *memories, int least_vlen, tw_hardware *out,
                          tw_error *err);

/* Fills the `source`, `header` and `weights` of `out`. */
tw_status tw_emit_rvv(const tw_plan *plan, tw_layers *layers, const uint8_t *constants,
                      tw_compiled *out, tw_error *err);

#endif

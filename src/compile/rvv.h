/* A network as freestanding C for a standard RISC-V vector core. */
#ifndef TW_COMPILE_RVV_H
#define TW_COMPILE_RVV_H

#include "compile/compile.h"
#include "compile/rvv_nests.h"

#define TW_RVV_HEADER "network.h"
#define TW_RVV_SOURCE "network.c"
#define TW_RVV_WEIGHTS "weights.c"

/* What the passes over the graph plan for. Of `memories`, only the size of L2 counts. */
tw_status tw_rvv_hardware(const tw_hardware *memories, int least_vlen, tw_hardware *out,
                          tw_error *err);

/* Fills the `source`, `header` and `weights` of `out`. */
tw_status tw_emit_rvv(const tw_plan *plan, tw_rvv_nests nests, int least_vlen,
                      const uint8_t *constants, tw_compiled *out, tw_error *err);

#endif

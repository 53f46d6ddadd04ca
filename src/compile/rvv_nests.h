/*
 * A network for a standard core, as a list of loop nests. Each computes one fused group, or copies.
 * Nothing is packed, tiled or clipped: an operand is a pointer with a stride for each axis.
 */
#ifndef TW_COMPILE_RVV_NESTS_H
#define TW_COMPILE_RVV_NESTS_H

#include "compile/code.h"
#include "compile/plan.h"

/* The result's axes, and then the source's own. Those that are not needed have one index. */
enum { TW_RVV_AXES = TW_MAX_RANK + 1 };

/* Offsets and strides count elements. */
typedef struct tw_rvv_operand {
    const tw_fx *value; /* that the epilogue reads here, or NULL for the source's and the output */
    tw_planned_buffer *buffer;
    tw_fx_type type;
    int64_t offset, strides[TW_RVV_AXES];
    int64_t entries, entry_stride; /* of a dimension that a table or a gather looks up */
} tw_rvv_operand;

typedef struct tw_rvv_nest {
    const tw_fx *root, *source;
    int origin;
    tw_values epilogue; /* operands first */
    tw_axis axes[TW_RVV_AXES];
    tw_rvv_operand *operands; /* the source's first, and the output last */
    int operand_count;
} tw_rvv_nest;

typedef struct tw_rvv_nests {
    tw_rvv_nest *items;
    int count;
} tw_rvv_nests;

/* rvv_nests.c: also gives the plan its buffers, each with its place. */
tw_rvv_nests tw_plan_rvv_nests(tw_plan *plan);

/* rvv_loops.c: the parameters and body of a function, which takes a pointer for each operand. */
void tw_write_rvv_loops(const tw_rvv_nest *nest, int least_vlen, tw_code *code);

#endif

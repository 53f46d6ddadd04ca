/* Writes a kernel as C: its loop over tiles, its work on one tile, and its epilogue. */
#ifndef TW_COMPILE_EMIT_KERNEL_H
#define TW_COMPILE_EMIT_KERNEL_H

#include "compile/code.h"
#include "compile/fusion.h"
#include "compile/tile.h"

/* Stands for the function's name, so that kernels which differ only in it have the same text. */
#define TW_KERNEL_NAME "@"

typedef struct tw_emitter {
    tw_code *code;
    const tw_planned_kernel *kernel;
    const tw_hardware *hw;
    tw_values parameters; /* numbers of the epilogue that the caller passes */
} tw_emitter;

/* It takes a pointer for each operand, a range of steps if this says so, and then its numbers. */
bool tw_kernel_takes_steps(const tw_planned_kernel *kernel, const tw_hardware *hw);
void tw_emit_kernel(const tw_emitter *e);

/* The work on one tile, once its operands have arrived. */
void tw_emit_tile(const tw_emitter *e);

/*
 * The function TW_KERNEL_NAME "_element", of the source's sum and each leaf that it reads. A kernel
 * has none if its result is just the first of those.
 */
bool tw_has_epilogue(const tw_planned_kernel *kernel);
bool tw_epilogue_reads(const tw_planned_kernel *kernel, const tw_leaf *leaf);
void tw_emit_epilogue(const tw_emitter *e);

tw_values tw_epilogue_numbers(tw_arena *arena, const tw_planned_kernel *kernel);
/* `list`, and after it the names of the numbers that are parameters, each after `type`. */
const char *tw_number_parameters(const tw_emitter *e, const char *list, const char *type);

/* Names and expressions that these share. A `prefix` tells the next step's variables apart. */
const char *tw_operand_name(const tw_emitter *e, const tw_operand *operand);
const char *tw_axis_name(const tw_emitter *e, int axis);

/* Where the step's tile starts along an axis, and how much of it the tile before has covered. */
const char *tw_tile_start(const tw_emitter *e, const char *prefix, int axis);
const char *tw_tile_overlap(const tw_emitter *e, const char *prefix, int axis);

/* In L2, of the operand's element at the start of the step's tile. */
const char *tw_tile_address(const tw_emitter *e, const char *prefix, const tw_operand *operand);

/* The index of the first plane of the operand's tile at a step. */
const char *tw_tile_plane(const tw_emitter *e, const char *step, const tw_operand *operand);

#endif

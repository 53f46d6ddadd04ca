/* Builds a tiled kernel in the kernel IR: its loop over tiles, and its work on one tile. */
#ifndef TW_COMPILE_BUILD_H
#define TW_COMPILE_BUILD_H

#include "compile/ir.h"
#include "compile/select.h"
#include "compile/tile.h"

/* It takes a pointer for each operand, a range of steps if this says so, and then its numbers. */
bool tw_kernel_takes_steps(const tw_planned_kernel *kernel);
tw_ir_function *tw_build_kernel(const tw_plan *plan, const tw_planned_kernel *kernel);

/* What stands for those terms of an operation that are numbers. */
typedef struct tw_operation_numbers {
    const tw_expr *of[3];
} tw_operation_numbers;

typedef struct tw_kernel_builder {
    tw_ir_function *f;
    const tw_planned_kernel *kernel;
    const tw_hardware *hw;
    tw_statements *at; /* where statements are added */
    tw_operation_numbers *numbers;
} tw_kernel_builder;

/* The same builder, adding to another list. */
static inline tw_kernel_builder tw_build_in(const tw_kernel_builder *b, tw_statements *list)
{
    tw_kernel_builder inside = *b;
    inside.at = list;
    return inside;
}

/* build_tile.c: the work on one tile, once its operands have arrived. */
void tw_build_tile(const tw_kernel_builder *b, bool finishes);

/* build_names.c. A `prefix` tells the next step's variables apart. */

#define TW_BUILD_TEXT(b, ...) tw_arena_printf((b)->f->arena, __VA_ARGS__)

void tw_build_line(const tw_kernel_builder *b, const char *line);
void tw_build_do(const tw_kernel_builder *b, const tw_expr *call);
const tw_expr *tw_build_scalar(const tw_kernel_builder *b, const char *type, const char *name,
                               const tw_expr *value);
void tw_build_assignment(const tw_kernel_builder *b, const tw_expr *variable, const tw_expr *value);
/* From 0 to before `end`. */
tw_statement *tw_build_loop(const tw_kernel_builder *b, const char *counter, const tw_expr *end,
                            int64_t step);
tw_statement *tw_build_if(const tw_kernel_builder *b, const tw_expr *condition);

const char *tw_operand_name(const tw_kernel_builder *b, const tw_operand *operand);
const char *tw_axis_name(const tw_kernel_builder *b, const char *prefix, int axis);

/* Where the step's tile starts along an axis, and how much of it the tile before has covered. */
const tw_expr *tw_tile_start(const tw_kernel_builder *b, const char *prefix, int axis);
const tw_expr *tw_tile_overlap(const tw_kernel_builder *b, const char *prefix, int axis);

/* In L2, of the operand's element at the start of the step's tile. */
const tw_expr *tw_tile_address(const tw_kernel_builder *b, const char *prefix,
                               const tw_operand *operand);

/* The first plane of the operand's buffer in the LRM, at the step of that name. */
const tw_expr *tw_tile_plane(const tw_kernel_builder *b, const char *step,
                             const tw_operand *operand);

#endif

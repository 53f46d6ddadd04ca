/* Builds a kernel's axes, and turns views of tensors into operands along them. */
#ifndef TW_COMPILE_OPERANDS_H
#define TW_COMPILE_OPERANDS_H

#include "compile/plan.h"

/* A kernel being built. Each axis of its result has a kernel axis, counted in words if packed. */
typedef struct tw_nest {
    tw_plan *plan;
    tw_planned_kernel *kernel;
    tw_shape shape;
    int packed;
    int axes[TW_MAX_RANK];
    int group_axis; /* runs over equal parts of the packed axis, for grouped convolutions */
} tw_nest;

void tw_nest_begin(tw_nest *nest, tw_plan *plan, const tw_fx *root, const tw_shape *shape,
                   int packed, int64_t groups);

/* An operand without dimensions. The pointer lasts until the next operand is added. */
tw_operand *tw_nest_add_operand(tw_nest *nest, tw_operand_role role, const tw_view *view,
                                tw_fx_type type);

/* Adds axis `axis` of the view as a dimension, which no kernel axis moves along yet. */
tw_dim *tw_operand_add_dim(tw_operand *operand, const tw_view *view, int axis);

/* Makes a dimension follow the result's packed axis, with 1, 2 or 4 words for each word of that. */
void tw_nest_follow_words(const tw_nest *nest, tw_dim *dim, int count);

/* Adds an axis of the view so that it follows the same axis of the result, unless it is broadcast.
 */
void tw_nest_follow(const tw_nest *nest, tw_operand *operand, const tw_view *view, int axis);

/* The axis along which a value that broadcasts to the result may be read packed, or TW_WIDE. */
static inline int tw_nest_packing(const tw_nest *nest, const tw_fx *value)
{
    int axis = nest->packed;
    return axis != TW_WIDE && value->shape.dims[axis] == nest->shape.dims[axis] ? axis : TW_WIDE;
}

/* An input that broadcasts to the result, or a table. */
void tw_nest_add_leaf(tw_nest *nest, const tw_fx *value, tw_operand_role role, const tw_view *view);

/* Adds the output, and appends the kernel to the plan. */
void tw_nest_finish(tw_nest *nest, const tw_view *output);

#endif

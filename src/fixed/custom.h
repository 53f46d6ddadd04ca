/*
 * The CUSTOM primitive: a call to a user's C function, with the subgraph that it replaced as its
 * body. The reference evaluation and fixed.onnx compute the body; the program calls the function.
 */
#ifndef TW_FIXED_CUSTOM_H
#define TW_FIXED_CUSTOM_H

#include "base/call.h"
#include "fixed/builder.h"

/* What the function is told of a 32-bit tensor: a tw_tensor of device/tilewright/custom_op.h. */
typedef struct tw_fx_argument {
    tw_shape shape;
    int frac_bits;
    int32_t min, max;
} tw_fx_argument;

/*
 * The primitive's value is its one result, or else a flat run of them all, each at
 * tw_fx_result_offset. That value is the one output of `body`, whose inputs are the operands.
 */
typedef struct tw_fx_custom {
    tw_call call;
    const tw_fx_argument *operands, *results;
    int operand_count, result_count;
    const tw_fx_graph *body; /* in its owner's arena; its values have no origins */
} tw_fx_custom;

/* In elements. */
int64_t tw_fx_result_offset(const tw_fx_custom *custom, int index);
tw_shape tw_fx_custom_shape(const tw_fx_custom *custom);

/* A 32-bit value that stands for an operand while a body is built from it. */
tw_fx *tw_fx_parameter(tw_fx_builder *b, const tw_shape *shape);

/*
 * Moves what computes `results` from `parameters` into a body, with its MACs, and puts the results
 * of a call on `operands` in their place. A parameter is NULL where the body does not use it.
 * `custom` is copied, and needs no body.
 */
void tw_fx_outline(tw_fx_builder *b, const tw_fx_custom *custom, tw_fx *const *parameters,
                   tw_fx *const *operands, tw_fx **results);

/* Between these two calls the builder builds a body, in place of the graph that is set aside. */
tw_fx_graph *tw_fx_begin_body(tw_fx_builder *b);
const tw_fx_graph *tw_fx_end_body(tw_fx_builder *b, tw_fx_graph *set_aside);

/* Is given the body's result for each CUSTOM value, and may overwrite it for all that follows. */
typedef struct tw_fx_hook {
    tw_status (*visit)(void *context, const tw_fx *value, const int32_t *const *operands,
                       int32_t *result, tw_error *err);
    void *context;
    bool visits_all; /* every other primitive too */
} tw_fx_hook;

tw_status tw_fx_eval_hooked(const tw_fx_graph *graph, const int32_t *const *inputs,
                            int32_t *const *outputs, const tw_fx_hook *hook,
                            const tw_observer *observer, tw_error *err);

#endif

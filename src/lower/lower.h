/*
 * Lowering: a simplified QDQ graph becomes a fixed-point graph, one op's `lower` at a time.
 *
 * This header has the driver and all that an op which only moves data needs; real.h adds
 * arithmetic. Failure is sticky, as in the builder: a failed call gives a NULL value, which later
 * calls accept, and the driver checks after each node. Nodes of constants alone are never lowered.
 */
#ifndef TW_LOWER_LOWER_H
#define TW_LOWER_LOWER_H

#include "fixed/builder.h"
#include "graph/op.h"
#include "quant/ranges.h"

/* `ranges` and `observer` may be NULL. The result borrows nothing from `graph`. */
tw_status tw_lower(const tw_graph *graph, const tw_ranges *ranges, const tw_observer *observer,
                   tw_fx_graph **out, tw_error *err);

/* An input as its port takes it: toward zero, and saturated. */
void tw_encode_input(tw_dtype dtype, const void *data, int64_t count, int frac_bits,
                     int32_t *words);

/* How a tensor is held. A port appears as that, and not again as a tensor. */
typedef struct tw_number_format {
    const char *name;
    const char *role; /* "input", "output", "computed", or "fused" into what reads it */
    tw_range range;   /* expected */
    tw_fx_type type;
    double step; /* the real value of one unit; the coarsest, if channels differ */
} tw_number_format;

/* Lowers as above, and shows each variable tensor to `see`, in the model's order. */
tw_status tw_lower_formats(const tw_graph *graph, const tw_ranges *ranges,
                           void (*see)(void *context, const tw_number_format *format),
                           void *context, tw_error *err);

/* Integers of any type that stand for value * scale + offset. The scale is above zero. */
typedef struct tw_fixed {
    tw_fx *value;
    double scale, offset;
    tw_range range; /* that the real values are expected in; 0 to 0 when only the bounds tell */
} tw_fixed;

tw_fx_builder *tw_lower_builder(tw_lowering *l);

/* Zeroed memory that lasts until the lowering ends. Never NULL. */
void *tw_lower_alloc(tw_lowering *l, size_t count, size_t size);

/* Any tensor, constant or not, in a form whose elements may be moved about freely. */
tw_fixed tw_lower_operand(tw_lowering *l, const tw_tensor *tensor);

/* The same, in a form that also holds `fill`, as the integer `*code`, for `result` if not NULL. */
tw_fixed tw_lower_padded(tw_lowering *l, const tw_tensor *tensor, double fill,
                         const tw_tensor *result, int32_t *code);

/*
 * Brings tensors to one type, scale and offset, fit for a `result` made of their elements. Fills
 * `values`, and returns the form that they share, with the first as its value.
 */
tw_fixed tw_lower_common(tw_lowering *l, tw_tensor *const *tensors, int count,
                         const tw_tensor *result, tw_fx **values);

/* An integer or boolean tensor as its own numbers, saturated to 32 bits. Of any tw_fx_type. */
tw_fx *tw_lower_integers(tw_lowering *l, const tw_tensor *tensor);

/* Defines `tensor` as `value`, with the scale and offset of `like`. */
void tw_lower_result(tw_lowering *l, const tw_tensor *tensor, tw_fixed like, tw_fx *value);

/* Whole lowerings, for a tw_op's `lower`: output 0 is input 0, as it is or in another dtype. */
tw_status tw_lower_identity(tw_lowering *l, const tw_node *node, tw_error *err);
tw_status tw_lower_cast(tw_lowering *l, const tw_node *node, tw_error *err);

#endif

/*
 * Builds a fixed-point graph. The builder checks shapes and types, aligns ranks for broadcasting,
 * tracks bounds, folds constants, and drops what does nothing (adding 0, a clamp that cannot bind).
 * It refuses a primitive whose bounds do not rule out a wrap, unless the caller asks for one.
 *
 * Failure is sticky: a call that fails fills `error` and returns NULL, and so does any call that is
 * given NULL, so a lowering checks once, at its end. Build under TW_GUARD(&graph->arena).
 */
#ifndef TW_FIXED_BUILDER_H
#define TW_FIXED_BUILDER_H

#include "fixed/fixed.h"

typedef struct tw_fx_builder {
    tw_fx_graph *graph;
    int origin;        /* given to each new value */
    bool allows_wraps; /* for rewriting a graph that was built already */
    tw_error error;
} tw_fx_builder;

/* Adds an origin and makes it the current one. */
void tw_fx_begin_origin(tw_fx_builder *b, const tw_fx_origin *origin);

/* `port->value` is ignored for an input. An output gets its port's type. Names are copied. */
tw_fx *tw_fx_input(tw_fx_builder *b, const tw_fx_port *port, const tw_shape *shape);
void tw_fx_output(tw_fx_builder *b, const tw_fx_port *port);

/* Copies `data`. */
tw_fx *tw_fx_constant(tw_fx_builder *b, tw_fx_type type, const tw_shape *shape, const void *data);
tw_fx *tw_fx_scalar(tw_fx_builder *b, int32_t value);

tw_fx *tw_fx_conv(tw_fx_builder *b, tw_fx *x, tw_fx *weights, const tw_fx_window *window,
                  int64_t groups, int32_t fill, int64_t out_height, int64_t out_width);
tw_fx *tw_fx_matmul(tw_fx_builder *b, tw_fx *left, tw_fx *right);

/* Any element-wise op of two operands. One that does nothing may give back an 8-bit operand. */
tw_fx *tw_fx_binary(tw_fx_builder *b, tw_fx_op op, tw_fx *x, tw_fx *y);
/* The same, where the result is meant modulo 2^32. */
tw_fx *tw_fx_modular(tw_fx_builder *b, tw_fx_op op, tw_fx *x, tw_fx *y);
/*
 * The same, where the operands depend on each other in a way that keeps the result in `bounds`,
 * as a value and the shift that just fills its word do. Intervals cannot see that.
 */
tw_fx *tw_fx_guarded(tw_fx_builder *b, tw_fx_op op, tw_fx *x, tw_fx *y, tw_fx_bounds bounds);
tw_fx *tw_fx_select(tw_fx_builder *b, tw_fx *condition, tw_fx *if_true, tw_fx *if_false);
tw_fx *tw_fx_table(tw_fx_builder *b, tw_fx *index, tw_fx *table);
/* NARROW for an 8-bit type. For TW_FX_I32, an ADD of 0 that is kept, unless `x` is constant. */
tw_fx *tw_fx_convert(tw_fx_builder *b, tw_fx *x, tw_fx_type type);

tw_fx *tw_fx_reduce(tw_fx_builder *b, tw_fx_op op, tw_fx *x, unsigned axes);
tw_fx *tw_fx_pool(tw_fx_builder *b, tw_fx_op op, tw_fx *x, const tw_fx_window *window, int32_t fill,
                  int64_t out_height, int64_t out_width);

tw_fx *tw_fx_reshape(tw_fx_builder *b, tw_fx *x, const tw_shape *shape);
tw_fx *tw_fx_transpose(tw_fx_builder *b, tw_fx *x, const int *perm);
tw_fx *tw_fx_slice(tw_fx_builder *b, tw_fx *x, const int64_t *start, const int64_t *step,
                   const tw_shape *shape);
tw_fx *tw_fx_expand(tw_fx_builder *b, tw_fx *x, const tw_shape *shape);
tw_fx *tw_fx_concat(tw_fx_builder *b, tw_fx *const *parts, int count, int axis);
tw_fx *tw_fx_pad(tw_fx_builder *b, tw_fx *x, const int64_t *before, const tw_shape *shape,
                 int32_t fill);
tw_fx *tw_fx_gather(tw_fx_builder *b, tw_fx *x, tw_fx *indices, int axis);

/*
 * The primitive `like`, of this graph or another, on new operands. A constant's data is shared, not
 * copied. Constants fold, but nothing is dropped. Not for inputs.
 */
tw_fx *tw_fx_rebuild(tw_fx_builder *b, const tw_fx *like, tw_fx *const *in);

/* The operands of `value`, each replaced by the entry of `by_id` at its id. */
tw_fx **tw_fx_map_operands(tw_fx_builder *b, const tw_fx *value, tw_fx *const *by_id);

/* Empties the graph but for its origins. What it held stays in its arena, and is returned. */
tw_fx_graph tw_fx_restart(tw_fx_graph *graph);

/* Drops values that no output needs, but no input, and renumbers. Reports any sticky failure. */
tw_status tw_fx_finish(tw_fx_builder *b, tw_error *err);

#endif

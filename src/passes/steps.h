/*
 * An operator's `expand` rewrites a node as steps: simpler nodes, placed before it.
 *
 * Each step is resolved as it is added, so its result has a type and a shape, and is a constant if
 * its operands are. Failure is sticky: a step that fails gives a stand-in, which later calls
 * accept, and the node then stays as it was, with the reason. An axis below zero counts from the
 * end.
 */
#ifndef TW_PASSES_STEPS_H
#define TW_PASSES_STEPS_H

#include "graph/op.h"

/* The most rounds of a loop or a recurrence. Each is compiled on its own. */
enum { TW_MOST_UNROLLED = 1024 };

struct tw_steps {
    struct tw_folder *folder;
    tw_graph *graph;
    tw_node *node;
    /* What stands for each of the node's outputs. With none, the node stays, and is no obstacle. */
    tw_tensor **results;
    tw_error error;
};

/* The rest of a row of the op table, for an operator that is always rewritten. */
#define TW_REWRITTEN(least, most, function) \
    .min_inputs = (least), .max_inputs = (most), .expand = (function)

typedef struct tw_step_inputs {
    tw_tensor *const *at;
    int count;
} tw_step_inputs;

#define TW_COUNT_OF(type, ...) ((int)(sizeof((type[]){__VA_ARGS__}) / sizeof(type)))
#define TW_IN(...) \
    ((tw_step_inputs){(tw_tensor *[]){__VA_ARGS__}, TW_COUNT_OF(tw_tensor *, __VA_ARGS__)})
#define TW_DIMS(...) ((tw_shape){TW_COUNT_OF(int64_t, __VA_ARGS__), {__VA_ARGS__}})

/* clang-format off */
#define TW_ATTRS(...) ((const tw_attr[]){__VA_ARGS__, {0}})
#define TW_INT(name, value) {name, TW_ATTR_INT, 1, .ints = &(int64_t){value}}
#define TW_REAL(name, value) {name, TW_ATTR_FLOAT, 1, .floats = &(float){value}}
#define TW_LIST(name, values, count) {name, TW_ATTR_INTS, count, .ints = (values)}
#define TW_INTS(name, ...) TW_LIST(name, ((int64_t[]){__VA_ARGS__}), TW_COUNT_OF(int64_t, __VA_ARGS__))
/* clang-format on */

static inline bool tw_steps_failed(const tw_steps *s)
{
    return s->error.status != TW_OK;
}

/* Whether anything reads the node's output `index`. */
bool tw_steps_want(const tw_steps *s, int index);
/* Makes `value` that output, if the node has it. Gives TW_OK. */
tw_status tw_steps_give(tw_steps *s, int index, tw_tensor *value);

/* Fails unless the graph is for the device: a file that users get back must compute the same. */
tw_status tw_steps_require_device(const tw_steps *s, tw_error *err);
/* Fails beyond TW_MOST_UNROLLED. */
tw_status tw_steps_require_rounds(int64_t rounds, tw_error *err);

/* Any operator. An input may be NULL, and so may `attrs`. */
tw_tensor *tw_step(tw_steps *s, const char *op_type, tw_step_inputs in, const tw_attr *attrs);
void tw_step_with_outputs(tw_steps *s, const char *domain, const char *op_type, tw_step_inputs in,
                          const tw_attr *attrs, tw_tensor **out, int out_count);
/* The node's own attributes, as a list for tw_step. Those that start with `but` are left out. */
const tw_attr *tw_steps_own_attrs(tw_steps *s, const char *but);

/* Constants. */

/* Zeros, to fill in. */
tw_status tw_step_table(tw_steps *s, tw_dtype dtype, tw_shape shape, tw_tensor **out,
                        tw_error *err);
tw_tensor *tw_step_scalar(tw_steps *s, tw_dtype dtype, double value);
tw_tensor *tw_step_ints(tw_steps *s, const int64_t *values, int count);
tw_tensor *tw_step_filled(tw_steps *s, tw_dtype dtype, tw_shape shape, double value);
/* 0, 1, 2 and so on as int64, followed by `trailing` axes of 1. */
tw_tensor *tw_step_positions(tw_steps *s, int64_t count, int trailing);

/* Arithmetic. */

tw_tensor *tw_step_unary(tw_steps *s, const char *op_type, tw_tensor *x);
tw_tensor *tw_step_binary(tw_steps *s, const char *op_type, tw_tensor *a, tw_tensor *b);
/* With a number, in the type of `x`, as the second operand. */
tw_tensor *tw_step_number(tw_steps *s, const char *op_type, tw_tensor *x, double number);
/* These two take a NULL operand for one that is absent, and give the other. */
tw_tensor *tw_step_add(tw_steps *s, tw_tensor *a, tw_tensor *b);
tw_tensor *tw_step_multiply(tw_steps *s, tw_tensor *a, tw_tensor *b);
tw_tensor *tw_step_clamp(tw_steps *s, tw_tensor *x, double low, double high);
tw_tensor *tw_step_cast(tw_steps *s, tw_tensor *x, tw_dtype dtype);
tw_tensor *tw_step_where(tw_steps *s, tw_tensor *condition, tw_tensor *x, tw_tensor *otherwise);
tw_tensor *tw_step_mask(tw_steps *s, tw_tensor *condition, tw_tensor *x, double otherwise);
/* Over a bit for each axis. They stay, as dimensions of 1. */
tw_tensor *tw_step_reduce_axes(tw_steps *s, const char *op_type, tw_tensor *x, unsigned axes);
/* Over one axis, which goes. */
tw_tensor *tw_step_reduce(tw_steps *s, const char *op_type, tw_tensor *x, int axis);

/* Moves. */

/* One dimension may be -1. */
tw_tensor *tw_step_reshape(tw_steps *s, tw_tensor *x, tw_shape shape);
tw_tensor *tw_step_unsqueeze(tw_steps *s, tw_tensor *x, int axis);
/* The elements of `x` along one axis, followed by `trailing` axes of 1. */
tw_tensor *tw_step_column(tw_steps *s, tw_tensor *x, int trailing);
tw_tensor *tw_step_transpose(tw_steps *s, tw_tensor *x, tw_shape perm);
tw_tensor *tw_step_move_axis(tw_steps *s, tw_tensor *x, int from, int to);
tw_tensor *tw_step_expand(tw_steps *s, tw_tensor *x, tw_shape shape);
tw_tensor *tw_step_slice(tw_steps *s, tw_tensor *x, int axis, int64_t start, int64_t end);
tw_tensor *tw_step_strided(tw_steps *s, tw_tensor *x, int axis, int64_t start, int64_t end,
                           int64_t step);
/* One position of an axis, which goes. */
tw_tensor *tw_step_at(tw_steps *s, tw_tensor *x, int axis, int64_t position);
tw_tensor *tw_step_concat(tw_steps *s, tw_step_inputs parts, int axis);
/* Along a new axis. */
tw_tensor *tw_step_stack(tw_steps *s, tw_step_inputs parts, int axis);
tw_tensor *tw_step_pad(tw_steps *s, tw_tensor *x, int axis, int64_t before, int64_t after,
                       double fill);
tw_tensor *tw_step_gather(tw_steps *s, tw_tensor *x, tw_tensor *indices, int axis);
/* As GatherElements, with indices that broadcast on the other axes. */
tw_tensor *tw_step_gather_along(tw_steps *s, tw_tensor *x, tw_tensor *indices, int axis);
/* Each position of an axis, `times` times in a row. */
tw_tensor *tw_step_repeat(tw_steps *s, tw_tensor *x, int axis, int64_t times);
/* Indices into a dimension, as int64, with those below zero counted from its end. */
tw_tensor *tw_step_from_start(tw_steps *s, tw_tensor *indices, int64_t dim);

/* From [batch, tokens, heads * width] to [batch, heads, tokens, width], and back. */
tw_tensor *tw_step_split_heads(tw_steps *s, tw_tensor *x, int64_t heads);
tw_tensor *tw_step_join_heads(tw_steps *s, tw_tensor *x);

/* A copy of the node's subgraph of that name. Gives its outputs, of which there must be `count`. */
tw_status tw_step_subgraph(tw_steps *s, const char *name, tw_step_inputs in, int count,
                           tw_tensor ***out, tw_error *err);

#endif

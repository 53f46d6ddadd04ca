/* What shape rules ask of a node's operands and attributes. Messages do not name the node. */
#ifndef TW_OPS_OPERANDS_H
#define TW_OPS_OPERANDS_H

#include "graph/op.h"

#include <inttypes.h>
#include <limits.h>

#define TW_REQUIRE(condition, ...)                            \
    do {                                                      \
        if (!(condition))                                     \
            return tw_fail(err, TW_ERROR_INPUT, __VA_ARGS__); \
    } while (0)

/* Axes, dimensions, or a pair of pads for each axis. */
typedef struct tw_int_list {
    int count;
    int64_t at[2 * TW_MAX_RANK];
} tw_int_list;

/* Counts an axis below zero from the end. */
tw_status tw_resolve_axis(int64_t axis, int rank, int *out, tw_error *err);

/* The attribute `axis`, as an axis of input 0. */
tw_status tw_read_axis(const tw_node *node, int64_t fallback, int *out, tw_error *err);

/* The place of a string attribute's value among TW_CHOICES, of which the first is the default. */
tw_status tw_read_choice(const tw_node *node, const char *attribute, const char *const *names,
                         int *out, tw_error *err);
#define TW_CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Resolves each in place and gives a bit for each. No axis may come twice. */
tw_status tw_resolve_axes(tw_int_list *axes, int rank, unsigned *mask, tw_error *err);

/* Unsupported unless input `index` is constant or omitted. `what` is its name in messages. */
tw_status tw_require_constant(const tw_node *node, int index, const char *what, tw_error *err);

/* Adds to a failure the flag that would make `tensor` a constant, if any. Gives its status. */
tw_status tw_suggest_input_value(const tw_tensor *tensor, tw_error *err);

/* The elements of a constant input, or none when it is omitted. */
tw_status tw_read_int_list(const tw_node *node, int index, const char *what, tw_int_list *out,
                           tw_error *err);

/* The same, as dimensions, which are not checked. */
tw_status tw_read_dims(const tw_node *node, int index, tw_shape *out, tw_error *err);

/* The one element of an input, or `fallback` when it is omitted. `data` holds the input. */
int64_t tw_optional_int(const tw_node *node, int index, const void *data, int64_t fallback);

/* Input `index`, which must be a constant of one element; or `fallback` when it is omitted. */
tw_status tw_read_number(const tw_node *node, int index, const char *what, double fallback,
                         double *out, tw_error *err);

/* The element type that an integer attribute names. */
tw_status tw_read_dtype(const tw_node *node, const char *name, tw_dtype fallback, tw_dtype *out,
                        tw_error *err);

/* Sets the type and shape of output 0. */
tw_status tw_give(tw_node *node, tw_dtype dtype, const tw_shape *shape);

#endif

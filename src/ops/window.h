/* The sliding window of a convolution or a pool. */
#ifndef TW_OPS_WINDOW_H
#define TW_OPS_WINDOW_H

#include "ops/numeric.h"

enum { TW_WINDOW_AXES = 3 };

typedef struct tw_window_axis {
    int64_t in, out, size, stride, dilation, before, after;
} tw_window_axis;

/* Depth, height and width. A tensor with fewer has leading axes of 1. */
typedef struct tw_window {
    tw_window_axis axes[TW_WINDOW_AXES];
    int64_t in_count, out_count, taps; /* of one channel */
} tw_window;

/*
 * From a node's attributes, and its weights if it has any. For ConvTranspose it is the window of
 * the convolution that it undoes: `in` describes the node's result.
 */
tw_status tw_read_window(const tw_node *node, tw_window *window, tw_error *err);

/* The window of a node that has passed its shape rule. */
tw_window tw_window_of(const tw_node *node);

/* The shape of a node's result. */
tw_shape tw_window_result(const tw_node *node, const tw_window *window, int64_t channels);

/* Of one row of results at one tap: result x, from `first` to before `end`, reads at + x * stride.
 */
typedef struct tw_span {
    int64_t at, first, end;
} tw_span;

/* Indexed by row * taps + tap. From malloc, and NULL when memory runs out. */
tw_span *tw_window_spans(const tw_window *window);

/* Where a tap of a window lies on one axis. Both are numbered in row-major order. */
int64_t tw_window_place(const tw_window *window, int axis, int64_t out, int64_t tap);

/* From the start of the first window on an axis to the end of the last. */
int64_t tw_window_reach(const tw_window_axis *axis);

tw_fx_window tw_window_primitive(const tw_window *window);

/* A value of rank 3 or 4 as [N,C,H,W]. */
tw_fx *tw_as_planes(tw_lowering *l, tw_fx *value);

#endif

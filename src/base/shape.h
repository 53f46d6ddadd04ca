/* Tensor shapes, and the integer arithmetic that goes with them. */
#ifndef TW_BASE_SHAPE_H
#define TW_BASE_SHAPE_H

#include <stdbool.h>
#include <stdint.h>

enum { TW_MAX_RANK = 8 };

/* A dimension below zero is free. Rank 0 is a scalar. */
typedef struct tw_shape {
    int rank;
    int64_t dims[TW_MAX_RANK];
} tw_shape;

/* As in "1x3x224x224". Returned by value, for use inside a printf call. */
typedef struct tw_shape_text {
    char text[TW_MAX_RANK * 21];
} tw_shape_text;

/* The product of the dimensions from `first` up to, but not including, `end`. */
int64_t tw_dims_product(const tw_shape *shape, int first, int end);
int64_t tw_shape_count(const tw_shape *shape);
bool tw_shape_equal(const tw_shape *a, const tw_shape *b);
tw_shape_text tw_shape_format(const tw_shape *shape);

/* Row-major strides, in elements. */
void tw_shape_strides(const tw_shape *shape, int64_t strides[TW_MAX_RANK]);

/* NumPy's rule. False when the shapes do not broadcast. `out` may be one of them. */
bool tw_shape_broadcast(const tw_shape *a, const tw_shape *b, tw_shape *out);

static inline int64_t tw_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t tw_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t tw_ceil_div(int64_t a, int64_t b)
{
    return (a + b - 1) / b;
}

static inline int64_t tw_round_up(int64_t a, int64_t multiple)
{
    return tw_ceil_div(a, multiple) * multiple;
}

#endif

/* Arrays as users bring them, and how they are made to fit a model's input. */
#ifndef TW_DATA_ARRAY_H
#define TW_DATA_ARRAY_H

#include "graph/graph.h"

/* What a model takes at one input, whether the model is float, fixed-point or compiled. */
typedef struct tw_input_spec {
    const char *name;
    tw_dtype dtype;
    tw_shape shape;
    bool must_be_finite; /* the model is known, and has no use for an infinite mask here */
} tw_input_spec;

/* Row-major, in the host's byte order. A reader's `data` is from malloc, for the caller to free. */
typedef struct tw_array {
    tw_dtype dtype;
    tw_shape shape;
    void *data;
} tw_array;

size_t tw_input_bytes(const tw_input_spec *input);

/*
 * Converts `array` into `out`, which has the input's dtype and shape. Leading dimensions of 1 may
 * be missing or extra, and an array without the batch axis is repeated along it. Refuses any other
 * shape, NaN, infinity, and a value that the input's dtype cannot hold.
 */
tw_status tw_array_fit(const tw_array *array, const tw_input_spec *input, void *out, tw_error *err);

/* Whether tw_array_fit takes an array of this shape. */
bool tw_shape_fits(const tw_shape *shape, const tw_input_spec *input);

tw_status tw_require_numeric(const tw_input_spec *input, tw_error *err);
tw_status tw_require_finite(const tw_input_spec *input, const void *data, tw_error *err);

/* False when the dtype cannot hold the value. */
bool tw_store_element(tw_dtype dtype, void *out, int64_t index, double value);

/* Repeats the first `count` elements through the rest of the input's array. */
void tw_repeat_to_fill(const tw_input_spec *input, void *data, int64_t count);

#endif

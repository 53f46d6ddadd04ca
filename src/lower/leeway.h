/* How far a lowered layer may be from its meaning, and whether it is. */
#ifndef TW_LOWER_LEEWAY_H
#define TW_LOWER_LEEWAY_H

#include "base/snr.h"
#include "lower/state.h"

/* A tensor's elements as the fixed-point graph has them, in the tensor's own dtype. */
typedef struct tw_reading {
    const tw_tensor *tensor;
    const void *data;
    double magnitude; /* the larger of what was expected of it, and what it should be here */
} tw_reading;

typedef struct tw_finding {
    int64_t off_count;
    int64_t worst; /* the element that is furthest off */
    double expected, actual;
    tw_snr snr;
} tw_finding;

/* For a tensor whose elements should be `expected`. */
double tw_reading_magnitude(const tw_lowering *l, const tw_tensor *tensor, const void *expected);

/* For a tensor that only changed its format: an input or an output. */
tw_status tw_judge_port(const tw_lowering *l, const tw_reading *actual, const void *expected,
                        tw_finding *out, tw_error *err);

/* Result `index` of a node, whose float evaluation on `operands` gave `expected`. */
tw_status tw_judge_result(const tw_lowering *l, const tw_reading *operands, int index,
                          const tw_reading *actual, const void *expected, tw_finding *out,
                          tw_error *err);

/* Evaluates a node into arrays from `arena`, which is not under a guard. */
tw_status tw_evaluate_node(const tw_node *node, const void *const *in, tw_arena *arena, void ***out,
                           tw_error *err);

#endif

/* Walks a result and the operands that broadcast to it, in the longest runs that they allow. */
#ifndef TW_GRAPH_BROADCAST_H
#define TW_GRAPH_BROADCAST_H

#include "base/shape.h"

enum { TW_RUNS_MAX_OPERANDS = 3 };

/* Run r is the result's elements from r * length on. */
typedef struct tw_runs {
    int64_t count, length;
    int step[TW_RUNS_MAX_OPERANDS]; /* within a run: 1, or 0 for an operand that repeats */
    int rank;                       /* of the dimensions outside a run, innermost first */
    int64_t dims[TW_MAX_RANK], strides[TW_RUNS_MAX_OPERANDS][TW_MAX_RANK];
} tw_runs;

tw_runs tw_runs_plan(const tw_shape *result, const tw_shape *const *operands, int count);

/* The index of an operand's element at the start of a run. */
int64_t tw_runs_start(const tw_runs *runs, int operand, int64_t run);

#endif

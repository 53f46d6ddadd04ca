/* Walks a result and the operands that broadcast to it. */
#include "graph/broadcast.h"

/* A bit for each operand that varies along the axis that is `back` from the last. */
static unsigned varying(const tw_shape *const *operands, int count, int back)
{
    unsigned bits = 0;
    for (int k = 0; k < count; k++)
        if (back < operands[k]->rank && operands[k]->dims[operands[k]->rank - 1 - back] != 1)
            bits |= 1u << k;
    return bits;
}

tw_runs tw_runs_plan(const tw_shape *result, const tw_shape *const *operands, int count)
{
    tw_runs runs = {.count = 1, .length = 1};
    int64_t passed[TW_RUNS_MAX_OPERANDS] = {1, 1, 1};
    unsigned inner = 0;
    for (int back = 0; back < result->rank; back++) {
        int64_t dim = result->dims[result->rank - 1 - back];
        unsigned bits = varying(operands, count, back);
        if (dim == 1)
            continue;
        bool extends_run = runs.rank == 0 && (runs.length == 1 || bits == inner);
        for (int k = 0; k < count; k++) {
            if (extends_run)
                runs.step[k] = (int)(bits >> k & 1);
            else
                runs.strides[k][runs.rank] = bits >> k & 1 ? passed[k] : 0;
            passed[k] *= bits >> k & 1 ? dim : 1;
        }
        if (extends_run) {
            inner = bits;
            runs.length *= dim;
        } else {
            runs.dims[runs.rank++] = dim;
            runs.count *= dim;
        }
    }
    return runs;
}

int64_t tw_runs_start(const tw_runs *runs, int operand, int64_t run)
{
    int64_t start = 0;
    for (int i = 0; i < runs->rank && run > 0; run /= runs->dims[i++])
        start += run % runs->dims[i] * runs->strides[operand][i];
    return start;
}

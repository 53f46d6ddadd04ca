/*
 * Where the indices of the ...Elements and ...ND operators point, which is the same for Gather and
 * Scatter. The data is seen as a matrix. Each lookup names a row: its base, plus a few indices that
 * each have a dimension and a stride.
 */
#ifndef TW_OPS_INDEXING_H
#define TW_OPS_INDEXING_H

#include "ops/moving.h"

typedef struct tw_indexing {
    const tw_tensor *indices;
    tw_shape matrix;
    tw_shape picked; /* of what is gathered, or scattered */
    int64_t lookups;
    int depth; /* indices in a lookup */
    int64_t dims[TW_MAX_RANK], strides[TW_MAX_RANK];
    tw_walk bases;
} tw_indexing;

/* From inputs 0 and 1 and the attributes. */
tw_status tw_plan_indexing(const tw_node *node, tw_indexing *out, tw_error *err);

int64_t tw_indexing_base(const tw_indexing *indexing, int64_t lookup);

/* `data` holds the indices. */
tw_status tw_indexing_row(const tw_indexing *indexing, const void *data, int64_t lookup,
                          int64_t *row, tw_error *err);

/* For a tw_op: constant indices that are out of range, or data with nothing to index. */
const char *tw_indexing_refusal(const tw_node *node);

#endif

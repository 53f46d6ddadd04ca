/*
 * Attention over a cache and some new rows, as src/language puts it into a graph for the device. No
 * file holds this operator, so it is not in the table, and it can only be lowered.
 */
#ifndef TW_OPS_CACHED_ATTENTION_H
#define TW_OPS_CACHED_ATTENTION_H

#include "graph/op.h"

/* Keys and values count in the steps of their caches, and so does the result. */
enum {
    TW_ATTEND_QUERIES,     /* [1, heads, rows, width], times the scale of the scores */
    TW_ATTEND_KEYS,        /* [1, shared heads, rows, width] */
    TW_ATTEND_VALUES,      /* likewise */
    TW_ATTEND_KEY_CACHE,   /* int8 [shared heads, width, places] */
    TW_ATTEND_VALUE_CACHE, /* int8 [shared heads, places, width] */
    TW_ATTEND_POSITION,    /* how many places are filled, which leaves room for the new rows */
    TW_ATTEND_IS_FILLED,   /* bool [places] */
    TW_ATTEND_IS_VISIBLE,  /* bool [rows, rows]: whether a query may see a new key */
    TW_ATTEND_INPUT_COUNT
};

/* Its outputs are the result, [1, heads, rows, width], and the new rows of each cache. */
extern const tw_op tw_cached_attention;

#endif

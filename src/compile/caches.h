/*
 * What a program does by its position, which fixed/caches.h describes. It loads a cache only as far
 * as that is filled, and stores the new rows behind. And it leaves out any kernel whose result is
 * wanted only by `Select(Less(number, position), result, other)`, where that gives `other`.
 */
#ifndef TW_COMPILE_CACHES_H
#define TW_COMPILE_CACHES_H

#include "compile/code.h"
#include "compile/copies.h"

#define TW_CACHES_SYMBOL "caches"

/* A cache lies as the right operand of a product does: packed along axis 1, and else row-major. */
typedef struct tw_cache_layout {
    bool is_packed; /* along its positions, so that a word holds four */
    bool grows_by_one;
    int64_t stride; /* from a position to the next, or from four to the next four */
    int64_t line;   /* bytes from position 0 to position 0 of the next index outside it */
} tw_cache_layout;

/* Sets `needed_from` for each value. */
void tw_find_when_needed(const tw_fx_graph *graph, tw_usage *usage);

/* Gives views of the whole cache, and of the place of its new rows. */
void tw_place_cache(tw_plan *plan, const tw_fx_port *in, const tw_fx_port *out, tw_view *whole,
                    tw_view *end);

/* Whether a store takes only the low byte of each word in L2. */
static inline bool tw_appends_bytes(const tw_planned_buffer *buffer)
{
    return buffer->is_appended && buffer->cache->is_packed && buffer->cache->grows_by_one;
}

/* These give C, in which `position` is a variable. */

/* What a buffer's `home` counts from. */
const char *tw_cache_start(const tw_code *code, const tw_planned_buffer *buffer);
/* The count of any copy's dimension, times `factor`. */
const char *tw_copied_count(const tw_code *code, const tw_copy *copy, int dim, int factor);
/* Reads the position from `ports`, and brings it to where no store can leave a cache. */
const char *tw_safe_position(const tw_code *code, const tw_plan *plan);

#endif

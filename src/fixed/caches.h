/*
 * A cache is a state that grows. Its input is TW_FX_I8 of rank 3, with a row for each position
 * along `cache_axis`. Its output has only a frame's new rows, which then take the places from the
 * graph's *position* on: an input of one element. No result may depend on the rows that were there,
 * or on later ones.
 *
 * If one of a graph's states is a cache then all are, with the same number of new rows and of
 * places. The first of those is 1, or a multiple of 4 that divides the position. Axis 1 of an input
 * is a multiple of 4.
 */
#ifndef TW_FIXED_CACHES_H
#define TW_FIXED_CACHES_H

#include "fixed/fixed.h"

/*
 * Makes caches of the last `count` inputs and outputs, which were lowered from int8 tensors, along
 * their `axes`. Input `position` becomes the position.
 */
tw_status tw_fx_make_caches(tw_fx_graph *graph, const int *axes, int count, int position,
                            tw_error *err);

/* NULL for a graph without caches. */
const tw_fx_port *tw_fx_position(const tw_fx_graph *graph);

/* These are for a graph that has some. */
int64_t tw_fx_new_rows(const tw_fx_graph *graph);
int64_t tw_fx_last_position(const tw_fx_graph *graph);

/* Whether a graph from a file, whose states pair up, is as described above. */
tw_status tw_fx_check_caches(const tw_fx_graph *graph, tw_error *err);

/* Puts the elements of output `end` into those of input `cache`. */
void tw_fx_append(const tw_fx_port *cache, const tw_fx_port *end, int64_t position,
                  const int32_t *rows, int32_t *elements);

#endif

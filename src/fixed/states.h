/*
 * A state is an input that takes, in each frame, what an output gave in the frame before. A graph's
 * states are its last inputs and its last outputs, in the same order. The two ports of one have
 * the same shape, `frac_bits` and `state_bits`, and both saturate at a signed integer of that many
 * bits. So what goes out comes in again unchanged. caches.h has one other kind.
 */
#ifndef TW_FIXED_STATES_H
#define TW_FIXED_STATES_H

#include "fixed/fixed.h"

/* Makes states of the last `count` inputs and outputs. Real ones get `bits`, and integers 32. */
tw_status tw_fx_make_states(tw_fx_graph *graph, int count, int bits, tw_error *err);

int tw_fx_state_count(const tw_fx_graph *graph);

/* Whether a graph from a file is as described above. */
tw_status tw_fx_check_states(const tw_fx_graph *graph, tw_error *err);

#endif

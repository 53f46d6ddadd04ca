/*
 * A state has one buffer, which holds two or four narrow elements to a word. A frame unpacks it,
 * and packs the new value over it once nothing will read the old one again.
 */
#ifndef TW_COMPILE_STATES_H
#define TW_COMPILE_STATES_H

#include "compile/plan.h"
#include "program/manifest.h"

typedef struct tw_planned_state {
    tw_kept_state described;
    tw_planned_buffer *buffer;
} tw_planned_state;

/* Lists the states in the plan. Unless they are caches, both ports become vectors of words. */
tw_status tw_pack_states(tw_fx_graph *graph, tw_plan *plan, tw_error *err);

/* For each state, the id of the last value whose kernel may read the old contents. */
int *tw_last_state_readers(const tw_plan *plan);

/* How many of the graph's inputs or outputs the caller passes. The others are states. */
static inline int tw_passed_inputs(const tw_plan *plan)
{
    return plan->graph->input_count - plan->state_count;
}

static inline int tw_passed_outputs(const tw_plan *plan)
{
    return plan->graph->output_count - plan->state_count;
}

#endif

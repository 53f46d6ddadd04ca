/* Which of a model's ports are states, and their values on the host from frame to frame. */
#ifndef TW_JOB_STATES_H
#define TW_JOB_STATES_H

#include "job/job.h"

/*
 * Finds the states that `pairs` or the graph's metadata name, moves their ports after the others,
 * and notes them in the metadata, so that the quantized model's file keeps them.
 */
tw_status tw_arrange_states(tw_graph *graph, const tw_state_pairs *pairs, int *count,
                            tw_error *err);

/* The states at one stage before the device's, in that stage's types. */
typedef struct tw_host_states {
    void **now, **next;
} tw_host_states;

/* They start at zero. */
tw_status tw_host_states_new(const tw_job *job, tw_stage stage, tw_arena *arena,
                             tw_host_states *out, tw_error *err);

/* Ends a frame that has filled `next`. */
void tw_host_states_advance(tw_host_states *states);

/* Those of a float or quantized stage, into the arrays of a sample. */
void tw_host_states_show(const tw_job *job, const tw_host_states *states, void *const *arrays);

#endif

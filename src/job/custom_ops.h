/*
 * Checking a run that has custom ops. A user's function need not give its body's bits, so the
 * reference evaluation measures each op's simulated results against its body, on the same operands,
 * and then goes on from the simulated ones. Everything else must still be exact.
 *
 * A function that is more precise than the body's 8-bit tensors is not wrong for that, so it may
 * match either the fixed-point body or the unrounded one.
 */
#ifndef TW_JOB_CUSTOM_OPS_H
#define TW_JOB_CUSTOM_OPS_H

#include "job/run.h"

/* 0 for a job without the fixed-point stage. */
int tw_custom_op_count(const tw_job *job);

/* Keeps each op's results, which the program leaves in external memory. */
tw_status tw_custom_ops_capture(tw_run *run, int item, tw_runner *runner, tw_error *err);

/* The reference evaluation of an item whose results were captured. */
tw_status tw_custom_ops_evaluate(tw_run *run, int item, const int32_t *const *inputs,
                                 const tw_observer *observer, tw_error *err);

/* Fails with TW_ERROR_CHECK for the first op that is under the job's limit in any sample. */
tw_status tw_custom_ops_judge(const tw_run *run, bool *all_exact, tw_error *err);

/* The report's "custom_ops". `run` may be NULL. */
json_t *tw_custom_ops_describe(const tw_job *job, const tw_run *run);

#endif

/* What --target-snr did to a job's model, and what that costs. */
#ifndef TW_JOB_REPAIR_H
#define TW_JOB_REPAIR_H

#include "job/job.h"
#include "quant/repair.h"

/* The report's "repair", without its cycles. NULL when memory runs out. */
json_t *tw_repair_describe(const tw_repair *repair);
json_t *tw_steps_describe(const tw_repair_steps *steps);

/* A tw_fixed_evaluator, with a job as its context. */
tw_status tw_repair_evaluate_fixed(const void *job, const tw_graph *graph, const tw_ranges *ranges,
                                   const tw_example *examples, void **const *outputs, int count,
                                   tw_error *err);

/* Simulates the quantized model and `plain`, and adds their cycles to job->repair. */
tw_status tw_repair_price(tw_job *job, const tw_bytes *plain, tw_error *err);

#endif

/* Tells the user when a run's result is far from the float model's, and what to do about it. */
#ifndef TW_JOB_ACCURACY_H
#define TW_JOB_ACCURACY_H

#include "job/run.h"

/* An output with a lower signal-to-noise ratio is not to be trusted. */
enum { TW_LEAST_SNR_DB = 15 };

typedef struct tw_accuracy {
    double snr_db; /* of the worst output over all samples; NaN if they are all noise */
    int output;
    int item; /* where that output has the most error */
} tw_accuracy;

/* Of one stage against another, whose outputs the run has. Padding is left out. */
tw_accuracy tw_run_accuracy(const tw_run *run, tw_stage stage, tw_stage reference);

/* After each evaluation. Warns as soon as it can tell, and of each thing once for a job. */
tw_status tw_run_warn_of_accuracy(tw_run *run, tw_error *err);

/*
 * accuracy_blame.c: what is to blame on one sample, and what to try. Under the arena's guard. One
 * rounding alone is to blame if it takes the outputs under `snr_db`.
 */
tw_status tw_explain_rounding(const tw_job *job, const tw_sample *sample, double snr_db,
                              tw_arena *arena, const char **advice, tw_error *err);
tw_status tw_explain_lowering(const tw_job *job, const tw_sample *sample, tw_arena *arena,
                              const char **advice, tw_error *err);

#endif

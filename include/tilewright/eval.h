/* Scores a job's stages side by side on a data set. docs/eval.md is the manual. */
#ifndef TILEWRIGHT_EVAL_H
#define TILEWRIGHT_EVAL_H

#include <tilewright/job.h>

typedef struct tw_eval tw_eval;

/* An evaluation scores one data set. It needs the job to itself, and the job must outlive it. */
TW_API tw_status tw_eval_new(tw_job *job, tw_eval **out, tw_error *err);
TW_API void tw_eval_free(tw_eval *eval);

/* `key` is a scoring flag of `tilewright eval` without its dashes: tw_eval_option lists them. */
TW_API tw_status tw_eval_set(tw_eval *eval, const char *key, const char *value, tw_error *err);

/*
 * Called on the evaluating thread for each stage of each sample, in order. `outputs` has the real
 * values of each tw_eval_output. `path` may be NULL, and `label` is -1 where there is no class.
 */
typedef tw_status (*tw_eval_watcher)(void *context, int64_t sample, const char *path, int64_t label,
                                     const char *stage, const double *const *outputs,
                                     tw_error *err);
TW_API void tw_eval_watch(tw_eval *eval, tw_eval_watcher watcher, void *context);

/* What is scored: the outputs of the head if there is one, else the job's. NULL past the end. */
TW_API const tw_io *tw_eval_output(const tw_eval *eval, int index);

/*
 * Does the job's remaining steps, and scores the samples that tw_job_calibrate_folder would find. A
 * float model that is not calibrated yet is calibrated on the first of them, with a warning.
 */
TW_API tw_status tw_eval_folder(tw_eval *eval, const char *path, tw_error *err);

/* Sets every input of `sample` and, if it has a class, `*label`; or else `*ended`. */
typedef tw_status (*tw_eval_source)(void *context, tw_sample *sample, int64_t *label, bool *ended,
                                    tw_error *err);
/* A float model must be calibrated. `count` only feeds progress reports, and may be 0. */
TW_API tw_status tw_eval_stream(tw_eval *eval, tw_eval_source source, void *context, int64_t count,
                                tw_error *err);

/* Free `report` with tw_free. */
TW_API tw_status tw_eval_report(const tw_eval *eval, tw_format format, char **report,
                                tw_error *err);

/* TW_ERROR_CHECK if the last stage is under min-top1 or min-map. */
TW_API tw_status tw_eval_check(const tw_eval *eval, tw_error *err);

#endif

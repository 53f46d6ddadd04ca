/* A job on its way to a sweep's worker. */
#ifndef TW_STUDY_SWEEP_TASK_H
#define TW_STUDY_SWEEP_TASK_H

#include "base/process.h"
#include "job/job.h"

/* The job must have the fixed-point stage. */
tw_status tw_task_pack(const tw_job *job, tw_bytes *out, tw_error *err);

/* Loads such a file into a new job. Its C files go in `space`, which the caller closes. */
tw_status tw_task_load(const char *path, tw_workspace *space, tw_job *job, tw_error *err);

#endif

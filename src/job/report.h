/* A job and its run as the JSON of a report. */
#ifndef TW_JOB_REPORT_H
#define TW_JOB_REPORT_H

#include "report/report.h"

/* Each gives NULL when memory runs out. docs/formats.md describes the members. */
json_t *tw_job_describe(const tw_job *job);
json_t *tw_run_describe(const tw_run *run);

#endif

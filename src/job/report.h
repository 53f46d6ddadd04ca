/* A job and its run as the JSON of a report. */
#ifndef TW_JOB_REPORT_H
#define TW_JOB_REPORT_H

#include "report/bounds.h"
#include "report/report.h"
#include "runtime/profile.h"

/* Each gives NULL when memory runs out. docs/formats.md describes the members. */
json_t *tw_job_describe(const tw_job *job);
json_t *tw_run_describe(const tw_run *run);

/* Parts of those. */
json_t *tw_describe_bound(tw_bound bound);
json_t *tw_describe_cycles(const tw_counters *counters);
/* What a layer and the whole run both report. `planned` has its "macs" and "bound". */
json_t *tw_describe_cost(const tw_counters *counters, const json_t *planned, const tw_hardware *hw);

#endif

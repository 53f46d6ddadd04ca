/* A run's timeline, in the Trace Event format that Perfetto and chrome://tracing open. */
#ifndef TW_REPORT_TRACE_H
#define TW_REPORT_TRACE_H

#include "sim/sim.h"

typedef struct tw_trace tw_trace;

/* NULL when memory runs out. */
tw_trace *tw_trace_new(void);
void tw_trace_free(tw_trace *trace);

/* For tw_device_options.on_event, with the trace as its context. */
void tw_trace_record(void *trace, const tw_sim_event *event);

tw_status tw_trace_write(const tw_trace *trace, const tw_entry *network, double clock_ghz,
                         const char *path, tw_error *err);

#endif

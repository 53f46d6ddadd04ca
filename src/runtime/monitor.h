/* Watches a machine as it runs, and writes the logs that a device's options ask for. */
#ifndef TW_RUNTIME_MONITOR_H
#define TW_RUNTIME_MONITOR_H

#include "runtime/engine.h"

#include <stdio.h>

typedef struct tw_monitor {
    tw_device *device;
    const tw_device_options *options;
    FILE *files[TW_LOG_COUNT]; /* logs with one path share a file */
    tw_output_handler output;
    void *output_context;
    uint64_t next_heartbeat, next_power;
    uint64_t power_cycle, power_events[TW_EVENT_COUNT]; /* as of the last line */
} tw_monitor;

/* Opens the logs, and hooks them into `setup`. */
tw_status tw_monitor_open(tw_device *device, tw_engine_setup *setup, tw_error *err);
void tw_monitor_close(tw_monitor *monitor);

/* To the device's output handler, or else to that stream. */
void tw_monitor_write(tw_monitor *m, tw_stream stream, const char *text, size_t size);

/* After a launch. */
void tw_monitor_start(tw_device *device);

/* Runs the engine, in slices between the periodic lines. */
tw_status tw_monitor_run(tw_device *device, tw_run_end *end, const tw_observer *observer,
                         tw_error *err);

/* When a core has returned from its entry point. */
void tw_monitor_finish(tw_device *device, int core);

/* Fails when a log could not be written. */
tw_status tw_monitor_flush(tw_monitor *monitor, tw_error *err);

#endif

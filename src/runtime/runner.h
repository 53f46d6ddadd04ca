/* A compiled network on a device of its own, with a buffer for each of its ports. */
#ifndef TW_RUNTIME_RUNNER_H
#define TW_RUNTIME_RUNNER_H

#include "runtime/device.h"

typedef struct tw_runner {
    tw_device *device;
    const tw_entry *entry; /* the chosen one */
    tw_argument *ports;    /* of that */
    tw_argument *all_ports;
    const tw_observer *observer;
    char printed[256]; /* the start of what the program last printed, which may explain a fault */
} tw_runner;

/* Loads the network, warms it up, resets it and chooses entry 0. Close it after a failure too. */
tw_status tw_runner_open(tw_runner *runner, const tw_kernel *kernel, const tw_hardware *hw,
                         const tw_device_options *options, const tw_observer *observer,
                         tw_error *err);
void tw_runner_close(tw_runner *runner);

/* The calls below are for that entry of the manifest. */
void tw_runner_choose(tw_runner *runner, int entry);

/*
 * One cluster's tensor of a port, as a word for each element however it is stored. Writing
 * saturates, and leaves `values` unspecified.
 */
tw_status tw_runner_write(tw_runner *runner, int port, int cluster, int32_t *values, tw_error *err);
tw_status tw_runner_read(tw_runner *runner, int port, int cluster, int32_t *values, tw_error *err);

/* Zeroes the network's states, if it has any. */
tw_status tw_runner_reset(tw_runner *runner, tw_error *err);

/* One inference on each cluster. */
tw_status tw_runner_run(tw_runner *runner, tw_error *err);

/* The start of one of the program's variables. */
tw_status tw_runner_read_symbol(tw_runner *runner, const char *name, void *data, size_t size,
                                tw_error *err);

/* Of a region or TW_ALL_REGIONS: the slowest core's cycles, and the average cluster's events. */
tw_counters tw_runner_counters(const tw_runner *runner, int region);

#endif

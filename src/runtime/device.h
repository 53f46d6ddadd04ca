/* A device is an engine's machine, with the bookkeeping that a driver would do. */
#ifndef TW_RUNTIME_DEVICE_H
#define TW_RUNTIME_DEVICE_H

#include "runtime/buffers.h"
#include "runtime/faults.h"
#include "runtime/gdb.h"
#include "runtime/kernel.h"
#include "runtime/monitor.h"

typedef struct tw_device_core {
    const char *entry; /* of its latest run; NULL when it has had none since the load */
    bool is_launched;  /* and has not been seen to return */
    bool is_warm;      /* it has run a network's warm-up since the load */
    bool is_reset;     /* and likewise the zeroing of its states */
    bool interrupt_is_known;
    tw_interrupt_handler handler;
    void *handler_context;
} tw_device_core;

struct tw_device {
    tw_hardware hardware;
    tw_device_options options;
    tw_monitor monitor;
    const tw_engine *engine;
    void *machine;
    tw_buffers buffers;
    tw_gdb *gdb; /* NULL unless the options ask for it */

    tw_kernel *kernel; /* this and the next two are NULL until a kernel is loaded */
    const tw_program *program;
    tw_debug_info *debug;

    tw_device_core cores[TW_MAX_CORES * TW_MAX_CLUSTERS];
    int core_count;
    tw_warned warned;
    bool in_handler, resume_is_asked;
};

/* tw_device_new, with an observer for an engine that takes long to start. */
tw_status tw_device_open(const tw_hardware *hw, const tw_device_options *options,
                         const tw_observer *observer, tw_device **out, tw_error *err);

static inline tw_core_view tw_device_view(const tw_device *device, int core)
{
    return device->engine->core(device->machine, core);
}

/* Of a core or TW_ALL_CORES, in a region or TW_ALL_REGIONS. */
static inline tw_counters tw_device_counters(const tw_device *device, int core, int region)
{
    return device->engine->counters(device->machine, core, region);
}

/* The cores from `first` up to `end`. */
typedef struct tw_core_range {
    int first, end;
} tw_core_range;

/* For one core that the device has, or TW_EVERY_CORE. */
tw_status tw_device_cores(const tw_device *device, int core, tw_core_range *out, tw_error *err);

/* arguments.c: checks them against the function's parameters, or a network's ports. */
tw_status tw_arguments_encode(const tw_device *device, const tw_symbol *entry,
                              const tw_argument *arguments, int count, uint32_t *words,
                              tw_error *err);

#endif

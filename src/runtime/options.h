/* What a device checks, records and reports. */
#ifndef TW_RUNTIME_OPTIONS_H
#define TW_RUNTIME_OPTIONS_H

#include "base/option.h"
#include "sim/sim.h"

#include <limits.h>
#include <tilewright/device.h>

typedef enum tw_log {
    TW_LOG_MEMORY,
    TW_LOG_INSTRUCTIONS,
    TW_LOG_EVENTS,
    TW_LOG_POWER,
    TW_LOG_HEARTBEAT,
    TW_LOG_COUNT
} tw_log;

typedef struct tw_engine tw_engine;

#define TW_NO_STALLS UINT64_MAX
enum { TW_NO_GDB = -1 };

struct tw_device_options {
    const tw_engine *engine;
    uint64_t stall_seed;  /* of the RTL's external memory */
    char waves[PATH_MAX]; /* "" for none */
    int gdb_port;         /* 0 for any free one */
    bool profile, print_cycles, random_init, check_races, warn_races;
    uint64_t seed, cycle_limit, drain_timeout, stack_bytes;
    uint64_t power_period, heartbeat_period; /* in cycles; 0 for no periodic lines */
    char targets[TW_LOG_COUNT][PATH_MAX];    /* "", "STDOUT", "STDERR" or a path */
    tw_energy_table energies;

    /* These have no key: they are for the library's own runs of compiled networks. */
    int threads; /* as in tw_sim_options */
    void (*on_event)(void *context, const tw_sim_event *event);
    void *event_context;
};

extern const tw_option tw_device_option_table[];

void tw_device_options_init(tw_device_options *options);

#endif

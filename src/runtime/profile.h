/* Where a core's cycles went. */
#ifndef TW_RUNTIME_PROFILE_H
#define TW_RUNTIME_PROFILE_H

#include "runtime/device.h"

/* Cycles under one name. For a kind of instruction, `total` counts executions. */
typedef struct tw_profile_row {
    const char *name;
    uint64_t total, cycles[TW_CAUSE_COUNT];
} tw_profile_row;

typedef struct tw_profile_rows {
    tw_profile_row *rows; /* largest first */
    int count;
} tw_profile_rows;

typedef struct tw_profile {
    int core;
    const char *entry;
    tw_counters counters;
    double microseconds, mac_utilization, estimated_mw;
    struct tw_profile_port {
        const char *key, *title;
        uint64_t bytes;
        double utilization; /* of what the port delivers */
    } ports[4];
    tw_profile_rows regions, instructions;
    tw_profile_rows functions, lines; /* empty without the option "profile" */
} tw_profile;

/* Of a core that has run. Only under TW_GUARD(arena). */
tw_profile tw_profile_gather(const tw_device *device, int core, tw_arena *arena);

/* The total and each cause, as in profiles and reports. NULL when memory runs out. */
json_t *tw_cycles_to_json(uint64_t total, const uint64_t cycles[TW_CAUSE_COUNT]);

#endif

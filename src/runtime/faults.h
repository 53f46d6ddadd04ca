/* Faults and hazards in the user's terms: source lines, the chain of calls, and buffers. */
#ifndef TW_RUNTIME_FAULTS_H
#define TW_RUNTIME_FAULTS_H

#include "runtime/debug_info.h"
#include "sim/sim.h"

#include <tilewright/device.h>

enum { TW_MOST_WARNINGS = 8 };

/* The hazards of one run. Each pair of lines gets one warning, however often it is reached. */
typedef struct tw_warned {
    const tw_observer *observer;
    tw_source_line lines[TW_MOST_WARNINGS][2];
    int count;
} tw_warned;

/* The innermost line of the user's own that led to `pc`. Its file is NULL if there is none. */
tw_source_line tw_users_line(const tw_debug_info *debug, uint32_t pc, const tw_callers *callers);

/* Adds to the engine's message. */
void tw_explain_fault(const tw_device *device, const tw_sim_fault *fault, tw_error *err);

void tw_warn_of_hazard(tw_device *device, const tw_sim_fault *site, const char *message);

#endif

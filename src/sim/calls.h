/*
 * The calls that each core is in, followed by its jumps. Unlike a walk of the stack, this needs no
 * debug information, sees tail calls, and outlives a damaged stack. It takes no cycles.
 */
#ifndef TW_SIM_CALLS_H
#define TW_SIM_CALLS_H

#include "sim/sim.h"

enum { TW_CALL_LEVELS = 256 };

typedef struct tw_call_level {
    int depth;
    uint32_t call, tail_call; /* the PC that entered this level, and the latest to jump on; or 0 */
} tw_call_level;

typedef struct tw_call_stack {
    int depth;                            /* 0 in the entry point */
    tw_call_level levels[TW_CALL_LEVELS]; /* by depth, modulo their number */
} tw_call_stack;

struct tw_core;

/* A flag for each instruction that starts a function, from malloc. */
bool *tw_find_function_starts(const tw_program *program);

/* The instruction at the core's PC has jumped to `target`, which starts a function or is a call. */
void tw_enter_function(struct tw_core *core, uint32_t target, bool links);

tw_callers tw_callers_of(const tw_call_stack *calls);

#endif

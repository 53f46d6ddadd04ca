/* The program as a list of actions: when each copy starts, and what each run awaits. */
#ifndef TW_COMPILE_SCHEDULE_H
#define TW_COMPILE_SCHEDULE_H

#include "compile/copies.h"

typedef enum tw_scheduled_kind {
    TW_ACTION_ENTER, /* what follows is charged to the run's kernel */
    TW_ACTION_RUN,
    TW_ACTION_CALL, /* of the custom op that follows the run's kernel; it finishes every copy */
    TW_ACTION_LOAD,
    TW_ACTION_STORE,
    TW_ACTION_AWAIT_LOADS,
    TW_ACTION_AWAIT_STORES
} tw_scheduled_kind;

typedef struct tw_scheduled {
    tw_scheduled_kind kind;
    const tw_kernel_call *run;
    const tw_copy *copy;
    int unfinished; /* how many of the latest copies may still be under way after the wait */
} tw_scheduled;

/* Sets the plan's actions. Returns the cycles that they take, by a rough clock. */
double tw_schedule_plan(tw_plan *plan);

#endif

/* What one frame leaves for the next, at each stage. */
#ifndef TW_JOB_SESSION_H
#define TW_JOB_SESSION_H

#include <tilewright/session.h>

#include "job/run.h"
#include "job/states.h"

/* All zeros is the start of a stream. Each stage sets itself up at its first frame. */
typedef struct tw_stream_memory {
    tw_arena arena;
    tw_host_states states[TW_STAGE_COMPILED];
    tw_runner runner;
    tw_trace *trace; /* that the runner's events go to just now, or NULL */
} tw_stream_memory;

/* Frees all that it holds, and leaves it at the start of a stream. */
void tw_stream_memory_clear(tw_stream_memory *memory);

#endif

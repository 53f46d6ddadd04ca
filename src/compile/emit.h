/* Writes program.c: a function for each distinct kernel, and the schedule that calls them. */
#ifndef TW_COMPILE_EMIT_H
#define TW_COMPILE_EMIT_H

#include "compile/code.h"
#include "compile/layers.h"
#include "compile/schedule.h"

/* What program.c calls the plan's constants. */
#define TW_CONSTANTS_SYMBOL "constants"

typedef struct tw_source {
    tw_code whole;      /* program.c */
    const char **units; /* the same functions, in parts that clang compiles side by side */
    int unit_count;
} tw_source;

/* Also sets each layer's `function`. */
tw_source tw_emit_program(const tw_plan *plan, tw_layers *layers);

#endif

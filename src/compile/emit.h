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

/* A port as a parameter in C. They are numbered through the inputs and on through the outputs. */
typedef struct tw_c_port {
    const tw_fx_port *port;
    const char *name, *declaration; /* as in "input0" and "const int32_t *input0" */
    int64_t bytes;
} tw_c_port;

tw_c_port tw_plan_c_port(const tw_plan *plan, int index);

/* Also sets each layer's `function`. */
tw_source tw_emit_program(const tw_plan *plan, tw_layers *layers);

#endif

/* The C function of a custom op, as every stage from the ONNX file to the program names it. */
#ifndef TW_BASE_CALL_H
#define TW_BASE_CALL_H

#include "base/arena.h"

typedef struct tw_call {
    const char *function;     /* with any C++ namespaces */
    const int64_t *constants; /* its last arguments */
    int constant_count;
    int64_t scratch_bytes; /* 0 leaves it to the compiler */
} tw_call;

/*
 * Sets the function and constants from text such as "nn::attention<8, 32>". Only under TW_GUARD.
 */
tw_status tw_call_parse(tw_arena *arena, const char *text, tw_call *call, tw_error *err);

/* The function without its namespaces, as C and reports know it. */
const char *tw_call_name(const tw_call *call);

/* Fails unless the names are identifiers and the numbers fit an int, so that it is safe in C. */
tw_status tw_call_check(const tw_call *call, tw_error *err);

#endif

/* C source as it is written, indented by its braces. Use it only inside the arena's guard. */
#ifndef TW_COMPILE_CODE_H
#define TW_COMPILE_CODE_H

#include "base/arena.h"
#include "base/file.h"

#include <stdint.h>

typedef struct tw_code {
    tw_arena *arena;
    char *text; /* ends with a NUL, once there is a line */
    size_t size, capacity;
    int depth;
} tw_code;

void tw_code_line(tw_code *code, const char *format, ...) TW_PRINTF(2);
void tw_code_append(tw_code *code, const char *text, size_t size);
/* A copy that outlasts the arena, and ends with a NUL. */
tw_status tw_code_hand_over(const tw_code *code, tw_bytes *out, tw_error *err);

#define TW_TEXT(code, ...) tw_arena_printf((code)->arena, __VA_ARGS__)

/* `sum` + `term` * `factor`, tidily. A sum starts as "0", and a NULL term stands for 1. */
const char *tw_code_add(const tw_code *code, const char *sum, const char *term, int64_t factor);

const char *tw_code_number(const tw_code *code, int32_t number);

/* A list in C, which starts as "". */
const char *tw_code_list(const tw_code *code, const char *list, const char *item);

/* A name from a model with only such characters as cannot end a comment, or a line. */
const char *tw_code_comment(const tw_code *code, const char *name);

/* The same with only letters, digits and underscores. It may start with a digit, or be empty. */
const char *tw_code_word(const tw_code *code, const char *name);

#endif

/* What a program's DWARF says: where each instruction came from, and what entry points take. */
#ifndef TW_RUNTIME_DEBUG_INFO_H
#define TW_RUNTIME_DEBUG_INFO_H

#include "program/program.h"

typedef struct tw_debug_info tw_debug_info;

/* Code that was inlined from the device library counts as the line that called it. */
typedef struct tw_source_line {
    const char *function;
    const char *file; /* NULL without debug information */
    int line;
    const struct tw_source_line *caller; /* where an inlined function was called, or NULL */
} tw_source_line;

typedef struct tw_parameter {
    const char *name;
    bool is_pointer, is_integer, is_signed, is_bool;
    int bytes;
} tw_parameter;

/* Debug information that is missing or damaged is no error: symbols still name the functions. */
tw_status tw_debug_info_read(const tw_program *program, tw_debug_info **out, tw_error *err);
void tw_debug_info_free(tw_debug_info *info);

tw_source_line tw_debug_source(const tw_debug_info *info, uint32_t pc);

/* False for NULL, the device library and generated code. */
bool tw_is_users_file(const char *path);

/* Of the function at `entry`. NULL when they are not known, or their number is variable. */
const tw_parameter *tw_debug_parameters(const tw_debug_info *info, uint32_t entry, int *count);

#endif

/* Finds the device compiler and its linker. */
#ifndef TW_TOOLCHAIN_FIND_H
#define TW_TOOLCHAIN_FIND_H

#include "base/process.h"

typedef struct tw_tools {
    tw_command clang, linker; /* the first words of each one's commands */
    bool links_by_driver;     /* `linker` is clang, so options for lld need -Xlinker */
    const char *version;      /* clang's: "19.1.7" */
} tw_tools;

/*
 * TILEWRIGHT_CLANG names clang or zig, which carries clang and lld: a path, or a command whose
 * words are split at spaces. Without it PATH is searched, for clang-19 first.
 */
tw_status tw_tools_find(tw_workspace *space, tw_tools *tools, tw_error *err);

#endif

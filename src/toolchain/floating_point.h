/*
 * Floating point turns into calls such as __mulsf3, __floatsidf and __fixsfsi, which no library
 * here has. The lines that lld gives for them are wrong for RISC-V, so the assembly is asked.
 */
#ifndef TW_TOOLCHAIN_FLOATING_POINT_H
#define TW_TOOLCHAIN_FLOATING_POINT_H

#include "base/arena.h"

bool tw_misses_floating_point(const char *linker_output);

/*
 * The earliest line with such a call, as in "gain.c:5", or NULL. `assembly` is clang's, with debug
 * information and comments, and is cut up. Only under TW_GUARD.
 */
const char *tw_find_floating_point(tw_arena *arena, char *assembly);

#endif

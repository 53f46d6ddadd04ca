/* The names of C++ functions, from their symbols under the Itanium ABI. */
#ifndef TW_PROGRAM_DEMANGLE_H
#define TW_PROGRAM_DEMANGLE_H

#include "base/arena.h"

bool tw_is_mangled(const char *symbol);

/*
 * As in "nn::scale": without parameters, and cut at the first template. Any other symbol, such as
 * an operator's, is given back as it is. Only under TW_GUARD.
 */
const char *tw_demangle(tw_arena *arena, const char *symbol);

#endif

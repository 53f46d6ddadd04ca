/* Runs modules of the Python package, which has what its ecosystem's libraries do better. */
#ifndef TW_BASE_PYTHON_H
#define TW_BASE_PYTHON_H

#include "base/arena.h"

/*
 * The words, ended by NULL, of a command that runs `module` with `arguments`, which end likewise.
 * The interpreter is python3, or that of TILEWRIGHT_PYTHON. Under TW_GUARD.
 */
const char **tw_python_words(tw_arena *arena, const char *module, const char *const *arguments);

#endif

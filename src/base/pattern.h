/* Regular expressions that select nodes by name. */
#ifndef TW_BASE_PATTERN_H
#define TW_BASE_PATTERN_H

#include "base/arena.h"

#include <regex.h>

/* It matches from a name's start, as Python's re.match does. In the arena's guard; then regfree. */
tw_status tw_pattern_compile(const char *pattern, tw_arena *arena, regex_t *out, tw_error *err);

#endif

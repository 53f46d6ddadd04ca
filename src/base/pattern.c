/* Python's patterns, on POSIX's matcher. */
#include "base/pattern.h"

#include <string.h>

enum { MAX_PATTERN_BYTES = 4096 };

/* Rewrites what Python's patterns have and POSIX's lack. */
static const char *posix_pattern(tw_arena *arena, const char *pattern)
{
    char *result = TW_NEW(arena, char, 3 * strlen(pattern) + 4), *end = stpcpy(result, "^(");
    bool in_class = false;
    for (const char *at = pattern; *at; at++) {
        if (at[0] == '\\' && at[1] == 'd') {
            end = stpcpy(end, in_class ? "0-9" : "[0-9]");
            at++;
        } else if (at[0] == '\\' && at[1]) {
            end = mempcpy(end, at + in_class, 2 - in_class);
            at++;
        } else if (!in_class && strncmp(at, "(?:", 3) == 0) {
            *end++ = '(';
            at += 2;
        } else {
            in_class = *at == '[' || (in_class && *at != ']');
            *end++ = *at;
        }
    }
    *end = ')';
    return result;
}

tw_status tw_pattern_compile(const char *pattern, tw_arena *arena, regex_t *out, tw_error *err)
{
    if (strlen(pattern) > MAX_PATTERN_BYTES)
        return tw_fail(err, TW_ERROR_INPUT, "a pattern is beyond the limit of %d bytes",
                       MAX_PATTERN_BYTES);
    int code = regcomp(out, posix_pattern(arena, pattern), REG_EXTENDED | REG_NOSUB);
    if (code) {
        char reason[128];
        regerror(code, out, reason, sizeof reason);
        return tw_fail(err, TW_ERROR_INPUT, "pattern '%s': %s", pattern, reason);
    }
    return TW_OK;
}

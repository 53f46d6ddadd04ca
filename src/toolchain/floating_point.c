#include "toolchain/floating_point.h"

#include <regex.h>
#include <stdlib.h>
#include <string.h>

#define ROUTINE "__[a-z]+[sdth][fc]([23]|[sd]i)?$"

static bool matches(const char *expression, const char *text)
{
    regex_t pattern;
    if (regcomp(&pattern, expression, REG_EXTENDED | REG_NEWLINE | REG_NOSUB) != 0)
        return false;
    bool found = regexec(&pattern, text, 0, NULL, 0) == 0;
    regfree(&pattern);
    return found;
}

bool tw_misses_floating_point(const char *linker_output)
{
    return matches("undefined symbol: " ROUTINE, linker_output);
}

/* A location is written as in ".loc 1 5 13 is_stmt 1 # ./gain.c:5:13". */
const char *tw_find_floating_point(tw_arena *arena, char *assembly)
{
    static const char directive[] = "\t.loc\t";
    const char *comment = NULL, *earliest = NULL;
    long line = 0, earliest_line = 0;
    for (char *text; (text = strsep(&assembly, "\n"));) {
        if (strncmp(text, directive, strlen(directive)) == 0) {
            char *numbers = text + strlen(directive);
            line = strtol(numbers + strcspn(numbers, " "), NULL, 10);
            comment = strstr(numbers, "# ");
        } else if (comment && line > 0 && (!earliest || line < earliest_line) &&
                   strstr(text, "\t__") && matches("^\t(call|tail)\t" ROUTINE, text)) {
            earliest = comment + strlen("# ");
            earliest_line = line;
        }
    }
    const char *end =
        earliest ? strstr(earliest, tw_arena_printf(arena, ":%ld:", earliest_line)) : NULL;
    if (!end)
        return NULL;
    return tw_arena_printf(arena, "%.*s:%ld", (int)(end - earliest), earliest, earliest_line);
}

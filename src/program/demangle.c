#include "program/demangle.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_SCOPES = 16 };

bool tw_is_mangled(const char *symbol)
{
    return strncmp(symbol, "_Z", 2) == 0;
}

const char *tw_demangle(tw_arena *arena, const char *symbol)
{
    static const char unnamed_namespace[] = "_GLOBAL__N";
    const char *at = symbol + 2, *name = NULL;
    bool is_nested = *at == 'N';
    if (is_nested)
        at += 1 + strspn(at + 1, "KV"); /* a const or volatile member */
    for (int scope = 0; scope < (is_nested ? MOST_SCOPES : 1); scope++) {
        at += *at == 'L'; /* static */
        if (*at < '1' || *at > '9')
            break;
        char *part;
        size_t length = strtoul(at, &part, 10);
        if (length > strlen(part))
            return symbol;
        at = part + length;
        if (strncmp(part, unnamed_namespace, strlen(unnamed_namespace)) != 0)
            name = tw_arena_printf(arena, "%s%s%.*s", name ? name : "", name ? "::" : "",
                                   (int)length, part);
    }
    return name ? name : symbol;
}

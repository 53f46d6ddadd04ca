#include "base/call.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"

static const char *skip_spaces(const char *text)
{
    return text + strspn(text, " \t\r\n");
}

/* Gives what follows the number, or NULL. */
static const char *scan_constant(const char *text, int64_t *number)
{
    text = skip_spaces(text);
    *number = strncmp(text, "true", 4) == 0;
    if (*number || strncmp(text, "false", 5) == 0)
        return skip_spaces(text + (*number ? 4 : 5));
    char *end;
    *number = strtoll(text, &end, strncmp(text, "0x", 2) == 0 ? 16 : 10);
    return end == text ? NULL : skip_spaces(end);
}

tw_status tw_call_parse(tw_arena *arena, const char *text, tw_call *call, tw_error *err)
{
    const char *name = skip_spaces(text), *at = name + strcspn(name, "< \t\r\n");
    name += strncmp(name, "::", 2) == 0 ? 2 : 0;
    call->function = tw_arena_printf(arena, "%.*s", (int)(at - name), name);
    int64_t *constants = NULL;
    call->constant_count = 0;
    at = skip_spaces(at);
    if (*at == '<') {
        do
            at = scan_constant(at + 1, TW_PUSH(arena, constants, call->constant_count));
        while (at && *at == ',');
        at = at && *at == '>' ? skip_spaces(at + 1) : NULL;
    }
    call->constants = constants;
    if (!at || *at)
        return tw_fail(err, TW_ERROR_INPUT,
                       "expected a name and any whole numbers, as in attention<8, 32>, not '%s'",
                       text);
    return tw_call_check(call, err);
}

const char *tw_call_name(const tw_call *call)
{
    const char *colon = strrchr(call->function, ':');
    return colon ? colon + 1 : call->function;
}

static bool is_function_name(const char *name)
{
    for (; strspn(name, LETTERS); name += 2) {
        name += strspn(name, LETTERS DIGITS);
        if (strncmp(name, "::", 2) != 0)
            return !*name;
    }
    return false;
}

tw_status tw_call_check(const tw_call *call, tw_error *err)
{
    if (!is_function_name(call->function))
        return tw_fail(err, TW_ERROR_INPUT, "'%s' is not the name of a C or C++ function",
                       call->function);
    for (int i = 0; i < call->constant_count; i++)
        if (call->constants[i] < INT32_MIN || call->constants[i] > INT32_MAX)
            return tw_fail(err, TW_ERROR_INPUT, "the constant %" PRId64 " does not fit 32 bits",
                           call->constants[i]);
    if (call->scratch_bytes < 0 || call->scratch_bytes > INT32_MAX)
        return tw_fail(err, TW_ERROR_INPUT, "%" PRId64 " bytes of scratch memory is out of range",
                       call->scratch_bytes);
    return TW_OK;
}

#include "compile/code.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_COMMENTED_NAME = 80, LONGEST_WORD = 48 };

static char *make_room(tw_code *code, size_t size)
{
    if (code->size + size >= code->capacity) {
        code->capacity = 2 * (code->size + size + 1);
        char *text = TW_NEW(code->arena, char, code->capacity);
        code->text = code->size ? memcpy(text, code->text, code->size) : text;
    }
    char *end = code->text + code->size;
    code->size += size;
    return end;
}

void tw_code_append(tw_code *code, const char *text, size_t size)
{
    memcpy(make_room(code, size), text, size);
}

tw_status tw_code_hand_over(const tw_code *code, tw_bytes *out, tw_error *err)
{
    *out = (tw_bytes){(uint8_t *)strdup(code->text ? code->text : ""), code->size};
    return out->data ? TW_OK : tw_out_of_memory(err);
}

void tw_code_line(tw_code *code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t size = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    code->depth -= *format == '}';
    size_t indent = size && *format != '#' ? 4 * code->depth : 0;
    char *line = make_room(code, indent + size + 1);
    memset(line, ' ', indent);
    va_start(arguments, format);
    vsnprintf(line + indent, size + 1, format, arguments);
    va_end(arguments);
    line[indent + size] = '\n';
    code->depth += size && line[indent + size - 1] == '{';
}

const char *tw_code_add(const tw_code *code, const char *sum, const char *term, int64_t factor)
{
    if (factor == 0 || (term && !strcmp(term, "0")))
        return sum;
    const char *product = term;
    if (!term)
        product = TW_TEXT(code, "%lld", llabs(factor));
    else if (llabs(factor) != 1)
        product =
            TW_TEXT(code, strpbrk(term, "+-") ? "(%s) * %lld" : "%s * %lld", term, llabs(factor));
    else if (factor < 0 && strpbrk(term, "+-"))
        product = TW_TEXT(code, "(%s)", term);
    if (!strcmp(sum, "0"))
        return factor < 0 ? TW_TEXT(code, "-%s", product) : product;
    return TW_TEXT(code, "%s %c %s", sum, factor < 0 ? '-' : '+', product);
}

const char *tw_code_number(const tw_code *code, int32_t number)
{
    return number == INT32_MIN ? "INT32_MIN" : TW_TEXT(code, "%" PRId32, number);
}

const char *tw_code_list(const tw_code *code, const char *list, const char *item)
{
    return *list ? TW_TEXT(code, "%s, %s", list, item) : item;
}

static bool is_alphanumeric(char c)
{
    return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

const char *tw_code_comment(const tw_code *code, const char *name)
{
    char *text = TW_TEXT(code, "%.*s", LONGEST_COMMENTED_NAME, name);
    for (char *c = text; *c; c++)
        if (!is_alphanumeric(*c) && !strchr(" /._-:", *c))
            *c = '_';
    return text;
}

const char *tw_code_word(const tw_code *code, const char *name)
{
    /* The end of a long name says most about it. */
    size_t length = strlen(name);
    char *word = TW_TEXT(code, "%s", name + (length > LONGEST_WORD ? length - LONGEST_WORD : 0));
    char *end = word;
    for (const char *c = word; *c; c++)
        if (is_alphanumeric(*c))
            *end++ = *c;
        else if (end > word && end[-1] != '_')
            *end++ = '_';
    *end = '\0';
    return word;
}

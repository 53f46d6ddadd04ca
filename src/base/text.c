#include "base/text.h"

#include "base/file.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { JSON_FILE_LIMIT = 64 << 20, NOT_UTF8 = -1 };

/* Steps over one character and gives its code point, or over one byte and gives NOT_UTF8. */
static int32_t next_character(const char **text)
{
    static const int32_t smallest[] = {0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)(*text)++;
    if (bytes[0] < 0x80)
        return bytes[0];
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
        return NOT_UTF8;
    int more = bytes[0] < 0xe0 ? 1 : bytes[0] < 0xf0 ? 2 : 3;
    int32_t code = bytes[0] & (0x3f >> more);
    for (int i = 1; i <= more; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return NOT_UTF8;
        code = code << 6 | (bytes[i] & 0x3f);
    }
    if (code < smallest[more] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
        return NOT_UTF8;
    *text += more;
    return code;
}

static bool steers_terminal(int32_t code)
{
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069) || code == 0xfffe || code == 0xffff;
}

void tw_text_make_printable(char *text, bool keep_lines)
{
    for (const char *next = text; *next;) {
        const char *start = next;
        int32_t code = next_character(&next);
        if (steers_terminal(code) && !(keep_lines && code == '\n')) {
            *text++ = '?';
        } else {
            memmove(text, start, (size_t)(next - start));
            text += next - start;
        }
    }
    *text = 0;
}

/* The main East Asian blocks and emoji. wcwidth would depend on the caller's locale. */
static bool is_wide(int32_t code)
{
    return (code >= 0x2e80 && code <= 0xa4cf) || (code >= 0xac00 && code <= 0xd7a3) ||
           (code >= 0xff00 && code <= 0xff60) || code >= 0x1f300;
}

int tw_text_width(const char *text)
{
    int width = 0;
    while (*text)
        width += is_wide(next_character(&text)) ? 2 : 1;
    return width;
}

json_t *tw_json_name(const char *name)
{
    char *copy = strdup(name);
    if (!copy)
        return NULL;
    for (const char *next = copy; *next;)
        if (next_character(&next) == NOT_UTF8)
            copy[next - copy - 1] = '?';
    json_t *string = json_string(copy);
    free(copy);
    return string;
}

tw_status tw_json_format(const json_t *json, char **text, tw_error *err)
{
    char *body = json_dumps(json, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    bool made = body && asprintf(text, "%s\n", body) >= 0;
    free(body);
    return made ? TW_OK : tw_out_of_memory(err);
}

tw_status tw_json_parse(const void *data, size_t size, json_t **out, tw_error *err)
{
    size_t mark = size >= 3 && memcmp(data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    json_error_t problem;
    *out = json_loadb((const char *)data + mark, size - mark, JSON_REJECT_DUPLICATES, &problem);
    if (!*out)
        return tw_fail(err, TW_ERROR_INPUT, "line %d is not valid UTF-8 JSON: %s", problem.line,
                       problem.text);
    return TW_OK;
}

tw_status tw_json_read(const char *path, json_t **out, tw_error *err)
{
    tw_bytes file;
    TW_TRY(tw_read_file(path, JSON_FILE_LIMIT, &file, err));
    tw_status status = tw_json_parse(file.data, file.size, out, err);
    free(file.data);
    return status == TW_OK ? TW_OK : tw_error_wrap(err, "%s", path);
}

tw_status tw_json_write(const json_t *json, const char *path, tw_error *err)
{
    char *text;
    TW_TRY(tw_json_format(json, &text, err));
    tw_status status = tw_write_file(path, text, strlen(text), err);
    free(text);
    return status;
}

const char *tw_json_text(const json_t *string)
{
    return json_is_string(string) ? json_string_value(string) : "";
}

const char *tw_json_string(const json_t *object, const char *key)
{
    return tw_json_text(json_object_get(object, key));
}

int64_t tw_json_integer(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

double tw_json_number(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

json_t *tw_json_appended(json_t *array, json_t *item)
{
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
}

json_t *tw_json_merged(json_t *object, json_t *more)
{
    if (json_object_update_new(object, more) == 0)
        return object;
    json_decref(object);
    return NULL;
}

json_t *tw_json_real(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

void tw_free(void *memory)
{
    free(memory);
}

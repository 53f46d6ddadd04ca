/* Ranges are held as the JSON object that their file has: a tensor's name to [min, max]. */
#include "quant/ranges.h"

#include "base/text.h"

#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { FORMAT_VERSION = 1, MAX_FILE_BYTES = 1 << 28 };

struct tw_ranges {
    json_t *by_name;
};

tw_ranges *tw_ranges_new(void)
{
    tw_ranges *ranges = malloc(sizeof *ranges);
    if (ranges && (ranges->by_name = json_object()))
        return ranges;
    free(ranges);
    return NULL;
}

void tw_ranges_free(tw_ranges *ranges)
{
    if (ranges)
        json_decref(ranges->by_name);
    free(ranges);
}

/* JSON is UTF-8 and a tensor's name need not be, so any other name is keyed as if Latin-1. */
static json_t *key_of(const char *name)
{
    json_t *key = json_string(name);
    char *text = key ? NULL : malloc(2 * strlen(name) + 1);
    if (!text)
        return key;
    size_t length = 0;
    for (const uint8_t *c = (const uint8_t *)name; *c; c++) {
        if (*c >= 0x80)
            text[length++] = (char)(0xc0 | *c >> 6);
        text[length++] = (char)(*c >= 0x80 ? *c & 0xbf : *c);
    }
    key = json_stringn(text, length);
    free(text);
    return key;
}

static bool unpack(json_t *pair, tw_range *out)
{
    return pair && json_unpack(pair, "[FF!]", &out->min, &out->max) == 0;
}

bool tw_ranges_find(const tw_ranges *ranges, const char *tensor, tw_range *out)
{
    json_t *key = ranges ? key_of(tensor) : NULL;
    bool found = key && unpack(json_object_get(ranges->by_name, json_string_value(key)), out);
    json_decref(key);
    return found;
}

tw_status tw_ranges_set(tw_ranges *ranges, const char *tensor, tw_range range, tw_error *err)
{
    if (!isfinite(range.min) || !isfinite(range.max) || range.min > range.max)
        return tw_fail(err, TW_ERROR_INPUT, "tensor '%s': %g to %g is not a range", tensor,
                       range.min, range.max);
    json_t *key = key_of(tensor);
    bool stored = key && json_object_set_new(ranges->by_name, json_string_value(key),
                                             json_pack("[ff]", range.min, range.max)) == 0;
    json_decref(key);
    return stored ? TW_OK : tw_out_of_memory(err);
}

static tw_status import_document(json_t *document, tw_ranges *ranges, tw_error *err)
{
    double version = json_number_value(json_object_get(document, "version"));
    if (version > FORMAT_VERSION)
        return tw_fail(err, TW_ERROR_UNSUPPORTED,
                       "its format is version %g, and this tilewright reads up to %d", version,
                       FORMAT_VERSION);
    json_t *by_name = json_object_get(document, "ranges");
    if (version < 1 || !json_is_object(by_name))
        return tw_fail(err, TW_ERROR_INPUT, "expected an object with \"version\" and \"ranges\"");
    for (void *at = json_object_iter(by_name); at; at = json_object_iter_next(by_name, at)) {
        const char *name = json_object_iter_key(at);
        tw_range range;
        if (!unpack(json_object_iter_value(at), &range))
            return tw_fail(err, TW_ERROR_INPUT, "tensor '%s': expected [min, max]", name);
        TW_TRY(tw_ranges_set(ranges, name, range, err));
    }
    return TW_OK;
}

static tw_status parse(const tw_bytes *file, tw_ranges *ranges, tw_error *err)
{
    json_t *document;
    TW_TRY(tw_json_parse(file->data, file->size, &document, err));
    tw_status status = import_document(document, ranges, err);
    json_decref(document);
    return status;
}

tw_status tw_ranges_parse(const tw_bytes *file, tw_ranges **out, tw_error *err)
{
    tw_ranges *ranges = tw_ranges_new();
    tw_status status = ranges ? parse(file, ranges, err) : tw_out_of_memory(err);
    if (status == TW_OK)
        *out = ranges;
    else
        tw_ranges_free(ranges);
    return status;
}

tw_status tw_ranges_read(const char *path, tw_ranges **out, tw_error *err)
{
    tw_bytes file;
    TW_TRY(tw_read_file(path, MAX_FILE_BYTES, &file, err));
    tw_status status = tw_ranges_parse(&file, out, err);
    free(file.data);
    return status == TW_OK ? TW_OK : tw_error_wrap(err, "%s", path);
}

tw_status tw_ranges_serialize(const tw_ranges *ranges, tw_bytes *out, tw_error *err)
{
    json_t *document = json_pack("{sisO}", "version", FORMAT_VERSION, "ranges", ranges->by_name);
    char *text = document ? json_dumps(document, JSON_INDENT(1)) : NULL;
    json_decref(document);
    if (!text)
        return tw_out_of_memory(err);
    size_t length = strlen(text);
    text[length] = '\n';
    *out = (tw_bytes){(uint8_t *)text, length + 1};
    return TW_OK;
}

tw_status tw_ranges_write(const tw_ranges *ranges, const char *path, tw_error *err)
{
    tw_bytes file;
    TW_TRY(tw_ranges_serialize(ranges, &file, err));
    tw_status status = tw_write_file(path, file.data, file.size, err);
    free(file.data);
    return status;
}

/* Text for people and for JSON. Names come from models, and may hold any bytes. */
#ifndef TW_BASE_TEXT_H
#define TW_BASE_TEXT_H

#include "base/error.h"

#include <jansson.h>

/*
 * Puts '?' in place of whatever could steer a terminal: control characters, marks that reverse the
 * direction of text, and bytes that are not UTF-8. Newlines stay when `keep_lines` is set.
 */
void tw_text_make_printable(char *text, bool keep_lines);

/* The columns that printable text takes on a terminal. */
int tw_text_width(const char *text);

/* A JSON string, with '?' for bytes that are not UTF-8. */
json_t *tw_json_name(const char *name);

/* Indented ASCII that ends in a newline, from malloc. A NULL `json` means that memory ran out. */
tw_status tw_json_format(const json_t *json, char **text, tw_error *err);

/*
 * A person may have written it, so a byte order mark is skipped and a key given twice is an error.
 * Text that is not JSON leaves `*out` NULL. A file may have up to 64 MB.
 */
tw_status tw_json_parse(const void *data, size_t size, json_t **out, tw_error *err);
tw_status tw_json_read(const char *path, json_t **out, tw_error *err);

tw_status tw_json_write(const json_t *json, const char *path, tw_error *err);

/* What is missing, or of another type, reads as "" or 0. */
const char *tw_json_text(const json_t *string);
const char *tw_json_string(const json_t *object, const char *key);
int64_t tw_json_integer(const json_t *object, const char *key);
double tw_json_number(const json_t *object, const char *key);

/* Each takes over both arguments and gives the first, or NULL if either is NULL. */
json_t *tw_json_appended(json_t *array, json_t *item);
json_t *tw_json_merged(json_t *object, json_t *more);

/* JSON has no infinity or NaN, so they become null. */
json_t *tw_json_real(double value);

#endif

/* Tables of text, with columns as wide as their contents. */
#ifndef TW_BASE_TABLE_H
#define TW_BASE_TABLE_H

#include "base/arena.h"

#include <stdio.h>

enum { TW_TABLE_MAX_COLUMNS = 12 };

/* Fill under TW_GUARD(arena). */
typedef struct tw_table {
    tw_arena *arena;
    const char *alignment; /* a letter for each column: 'l' or 'r' */
    char **cells;
    int cell_count;
} tw_table;

/* Adds the next cell, row by row. Its text is made printable. */
void tw_table_cell(tw_table *table, const char *format, ...) TW_PRINTF(2);
/* Adds a row from names that '|' separates. */
void tw_table_header(tw_table *table, const char *names);
void tw_table_print(const tw_table *table, FILE *out);

/* As in "19,236,547". */
const char *tw_format_count(tw_arena *arena, int64_t count);
/* In binary units, as in "15.91MB". */
const char *tw_format_size(tw_arena *arena, double bytes);

/* A copy with '?' for control characters; and one that is also safe in HTML and SVG, in quotes too.
 */
const char *tw_printable(tw_arena *arena, const char *text);
const char *tw_markup(tw_arena *arena, const char *text);

/* Collects what `print` writes, as text from malloc. `arena` is guarded, and lasts for the call. */
typedef void (*tw_printer)(const void *subject, tw_arena *arena, FILE *out);
tw_status tw_print_to_text(tw_printer print, const void *subject, char **text, tw_error *err);

#endif

#include "base/table.h"

#include "base/decimal.h"
#include "base/text.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

/* A wider cell pushes its own row out, and leaves the other rows alone. */
enum { WIDEST_COLUMN = 64, LONGEST_CELL = 1024 };

void tw_table_cell(tw_table *table, const char *format, ...)
{
    char text[LONGEST_CELL];
    va_list args;
    va_start(args, format);
    tw_vsnprintf(text, sizeof text, format, args);
    va_end(args);
    tw_text_make_printable(text, false);
    char *cell = tw_arena_copy(table->arena, text, strlen(text) + 1);
    *TW_PUSH(table->arena, table->cells, table->cell_count) = cell;
}

void tw_table_header(tw_table *table, const char *names)
{
    for (const char *end = names; *end; names = end + 1) {
        end = strchrnul(names, '|');
        tw_table_cell(table, "%.*s", (int)(end - names), names);
    }
}

void tw_table_print(const tw_table *table, FILE *out)
{
    int columns = (int)strlen(table->alignment);
    int widths[TW_TABLE_MAX_COLUMNS] = {0};
    for (int i = 0; i < table->cell_count; i++) {
        int width = tw_text_width(table->cells[i]);
        if (width > widths[i % columns] && width <= WIDEST_COLUMN)
            widths[i % columns] = width;
    }
    int gap = 0; /* held back, so that no line ends in spaces */
    for (int i = 0; i < table->cell_count; i++) {
        int column = i % columns;
        int spare = widths[column] - tw_text_width(table->cells[i]);
        bool to_right = table->alignment[column] == 'r';
        gap += 2 + (to_right && spare > 0 ? spare : 0);
        if (*table->cells[i]) {
            fprintf(out, "%*s%s", gap, "", table->cells[i]);
            gap = 0;
        }
        gap += !to_right && spare > 0 ? spare : 0;
        if (column == columns - 1) {
            fputc('\n', out);
            gap = 0;
        }
    }
}

const char *tw_format_count(tw_arena *arena, int64_t count)
{
    if (count < 1000)
        return tw_arena_printf(arena, "%lld", (long long)count);
    return tw_arena_printf(arena, "%s,%03d", tw_format_count(arena, count / 1000),
                           (int)(count % 1000));
}

const char *tw_format_size(tw_arena *arena, double bytes)
{
    static const char *const units[] = {"B", "kB", "MB", "GB"};
    int unit = 0;
    for (; unit < 3 && bytes >= 1024; unit++)
        bytes /= 1024;
    return tw_arena_printf(arena, "%.4g%s", bytes, units[unit]);
}

const char *tw_printable(tw_arena *arena, const char *text)
{
    char *copy = tw_arena_copy(arena, text, strlen(text) + 1);
    tw_text_make_printable(copy, false);
    return copy;
}

const char *tw_markup(tw_arena *arena, const char *text)
{
    char *plain = tw_arena_copy(arena, text, strlen(text) + 1);
    tw_text_make_printable(plain, true);
    char *escaped = tw_arena_alloc(arena, strlen(plain) + 1, sizeof "&#39;"), *end = escaped;
    for (; *plain; plain++) {
        if (strchr("&<>\"'", *plain))
            end += sprintf(end, "&#%d;", *plain);
        else
            *end++ = *plain;
    }
    return escaped;
}

static tw_status print_guarded(tw_printer print, const void *subject, tw_arena *arena, FILE *out,
                               tw_error *err)
{
    TW_GUARD(arena, err);
    print(subject, arena, out);
    return ferror(out) ? tw_out_of_memory(err) : TW_OK;
}

tw_status tw_print_to_text(tw_printer print, const void *subject, char **text, tw_error *err)
{
    TW_USE_C_LOCALE;
    char *buffer;
    size_t size;
    FILE *out = open_memstream(&buffer, &size);
    if (!out)
        return tw_out_of_memory(err);
    tw_arena arena = {0};
    tw_status status = print_guarded(print, subject, &arena, out, err);
    tw_arena_free(&arena);
    if (fclose(out) != 0 && status == TW_OK)
        status = tw_out_of_memory(err);
    if (status == TW_OK)
        *text = buffer;
    else
        free(buffer);
    return status;
}

/* The table of each tensor's range and number format. */
#include "job/number_formats.h"

#include "base/table.h"
#include "base/text.h"
#include "lower/lower.h"

#include <math.h>

typedef struct collection {
    json_t *rows;
    bool is_whole;
} collection;

static void collect(void *context, const tw_number_format *format)
{
    collection *c = context;
    json_t *row =
        json_pack("{sosssssosososo}", "name", tw_json_name(format->name), "role", format->role,
                  "type", tw_fx_type_name(format->type), "min", tw_json_real(format->range.min),
                  "max", tw_json_real(format->range.max), "step", tw_json_real(format->step),
                  "frac_bits", tw_json_real(0 - log2(format->step)));
    c->is_whole &= json_array_append_new(c->rows, row) == 0;
}

static void print(const void *rows, tw_arena *arena, FILE *out)
{
    tw_table table = {.arena = arena, .alignment = "lllrrrr"};
    tw_table_header(&table, "Tensor|Role|Type|Min|Max|Step|Fraction bits");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        tw_table_cell(&table, "%s", tw_json_string(row, "name"));
        tw_table_cell(&table, "%s", tw_json_string(row, "role"));
        tw_table_cell(&table, "%s", tw_json_string(row, "type"));
        tw_table_cell(&table, "%.5g", tw_json_number(row, "min"));
        tw_table_cell(&table, "%.5g", tw_json_number(row, "max"));
        tw_table_cell(&table, "%.3g", tw_json_number(row, "step"));
        tw_table_cell(&table, "%.1f", tw_json_number(row, "frac_bits"));
    }
    tw_table_print(&table, out);
}

tw_status tw_number_formats(const tw_graph *graph, const tw_ranges *ranges, tw_format format,
                            char **table, tw_error *err)
{
    collection c = {json_array(), true};
    json_t *document = json_pack("{siso}", "version", 1, "tensors", c.rows);
    if (!document)
        return tw_out_of_memory(err);
    tw_status status = tw_lower_formats(graph, ranges, collect, &c, err);
    if (status == TW_OK && !c.is_whole)
        status = tw_out_of_memory(err);
    if (status == TW_OK)
        status = format == TW_FORMAT_JSON ? tw_json_format(document, table, err)
                                          : tw_print_to_text(print, c.rows, table, err);
    json_decref(document);
    return status;
}

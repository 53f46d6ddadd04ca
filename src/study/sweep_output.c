/* A finished sweep as text and as CSV. */
#include "study/sweep.h"

#include "base/option.h"
#include "base/text.h"
#include "machine/silicon.h"
#include "report/report.h"

#include <string.h>

enum { MOST_ROWS = 40 };

const char *tw_settings_text(tw_arena *arena, const json_t *owner)
{
    const char *text = "", *key;
    const json_t *value;
    json_object_foreach(json_object_get(owner, "settings"), key, value)
    {
        const tw_option *option = tw_hardware_setting(key);
        text = tw_arena_printf(arena, option && option->topic ? "%s%s--%s %s" : "%s%s--vary %s=%s",
                               text, *text ? " " : "", key, tw_json_text(value));
    }
    return *text ? text : "(the default)";
}

tw_point_list tw_points_of(const json_t *sweep, const json_t *model, tw_arena *arena)
{
    const json_t *points = json_object_get(sweep, "points");
    tw_point_list chosen = {TW_NEW(arena, const json_t *, json_array_size(points)), 0};
    for (size_t i = 0; i < json_array_size(points); i++)
        if (json_equal(json_object_get(json_array_get(points, i), "model"), model))
            chosen.points[chosen.count++] = json_array_get(points, i);
    return chosen;
}

static void add_hardware_cells(tw_table *t, const json_t *owner)
{
    tw_table_cell(t, "%s", tw_format_count(t->arena, (int64_t)tw_point_cost(owner, TW_COST_MACS)));
    tw_table_cell(t, "%s", tw_format_size(t->arena, tw_point_cost(owner, TW_COST_MEMORY)));
    tw_table_cell(t, "%s", tw_settings_text(t->arena, owner));
}

static bool is_on_a_front(const json_t *point)
{
    for (tw_cost cost = 0; cost < TW_COST_COUNT; cost++)
        if (tw_point_is_pareto(point, cost))
            return true;
    return false;
}

tw_table tw_points_table(const tw_point_list *list, tw_arena *arena)
{
    tw_table t = {.arena = arena, .alignment = "rrrrrrrl"};
    tw_table_header(&t, "cycles|ms|FPS|estimated mJ|estimated mm\u00b2|MACs|on chip|hardware");
    for (size_t i = 0; i < list->count; i++) {
        const json_t *point = list->points[i];
        int64_t cycles = tw_json_integer(json_object_get(point, "cycles"), "total");
        tw_table_cell(&t, "%s", tw_format_count(arena, cycles));
        tw_table_cell(&t, "%.4g", tw_json_number(point, "latency_ms"));
        tw_table_cell(&t, "%.1f", tw_json_number(point, "fps"));
        tw_table_cell(&t, "%.3g", tw_point_cost(point, TW_COST_ENERGY));
        tw_table_cell(&t, "%.3g", tw_json_number(point, "estimated_mm2"));
        add_hardware_cells(&t, point);
    }
    return t;
}

static void print_model(const json_t *sweep, const json_t *model, tw_arena *arena, FILE *out)
{
    tw_point_list chosen = tw_points_of(sweep, model, arena);
    tw_point_list shown = {TW_NEW(arena, const json_t *, chosen.count), 0};
    for (size_t i = 0; i < chosen.count; i++)
        if (chosen.count <= MOST_ROWS || is_on_a_front(chosen.points[i]))
            shown.points[shown.count++] = chosen.points[i];
    tw_table t = tw_points_table(&shown, arena);
    fprintf(out, "%s: %zu point%s%s\n", tw_printable(arena, tw_json_text(model)), chosen.count,
            chosen.count == 1 ? "" : "s",
            chosen.count > MOST_ROWS ? ", of which these are on a Pareto front" : "");
    const char *modes = chosen.count ? tw_modes_text(arena, chosen.points[0], NULL) : NULL;
    if (modes)
        fprintf(out, "Modes: %s (not cold runs with 32-bit inputs and outputs)\n",
                tw_printable(arena, modes));
    tw_table_print(&t, out);
}

tw_table tw_impossible_table(const json_t *points, size_t most_rows, tw_arena *arena)
{
    tw_table t = {.arena = arena, .alignment = "lll"};
    tw_table_header(&t, "model|hardware|why");
    for (size_t i = 0; i < json_array_size(points) && i < most_rows; i++) {
        const json_t *point = json_array_get(points, i);
        tw_table_cell(&t, "%s", tw_json_string(point, "model"));
        tw_table_cell(&t, "%s", tw_settings_text(arena, point));
        tw_table_cell(&t, "%s", tw_json_string(point, "error"));
    }
    return t;
}

static void print_impossible(const json_t *points, tw_arena *arena, FILE *out)
{
    size_t count = json_array_size(points);
    if (!count)
        return;
    tw_table t = tw_impossible_table(points, MOST_ROWS, arena);
    fprintf(out, "\nImpossible: %zu point%s\n", count, count == 1 ? "" : "s");
    tw_table_print(&t, out);
}

static void print_together(const json_t *sweep, tw_arena *arena, FILE *out)
{
    size_t count = json_array_size(json_object_get(sweep, "together"));
    fprintf(out, "\n%s%s\n", tw_together_title(sweep, arena),
            count > MOST_ROWS ? ": sweep.html lists the chips" : "");
    if (count && count <= MOST_ROWS) {
        tw_table t = tw_together_table(sweep, arena);
        tw_table_print(&t, out);
    }
    fprintf(out, "\n%s", tw_answer_text(sweep, arena));
}

static void print_smallest(const json_t *answer, double min_fps, tw_arena *arena, FILE *out)
{
    const json_t *list = json_object_get(answer, "configurations");
    const json_t *model = json_object_get(answer, "model");
    fprintf(out, "\nSmallest hardware for %g FPS on %s%s\n", min_fps,
            json_is_null(model) ? "every model, each alone on the chip"
                                : tw_printable(arena, tw_json_text(model)),
            json_array_size(list) ? "" : ": none of these points reaches it");
    tw_table t = {.arena = arena, .alignment = "rrrl"};
    if (json_array_size(list))
        tw_table_header(&t, "FPS|MACs|on chip|hardware");
    for (size_t i = 0; i < json_array_size(list); i++) {
        tw_table_cell(&t, "%.1f", tw_json_number(json_array_get(list, i), "fps"));
        add_hardware_cells(&t, json_array_get(list, i));
    }
    tw_table_print(&t, out);
}

void tw_sweep_print_text(const void *sweep, tw_arena *arena, FILE *out)
{
    const json_t *models = json_object_get(sweep, "models");
    const json_t *smallest = json_object_get(sweep, "smallest");
    for (size_t i = 0; i < json_array_size(models); i++) {
        fputs(i ? "\n" : "", out);
        print_model(sweep, json_array_get(models, i), arena, out);
    }
    if (json_array_size(models))
        fprintf(out, "Estimates are for %s.\n", tw_silicon_process());
    print_impossible(json_object_get(sweep, "impossible"), arena, out);
    for (size_t i = 0; i < json_array_size(smallest); i++)
        print_smallest(json_array_get(smallest, i), tw_json_number(sweep, "min_fps"), arena, out);
    if (json_object_get(sweep, "together"))
        print_together(sweep, arena, out);
    else if (json_array_size(smallest) > 1)
        fputs("--min-fps takes each model alone. For models that share a chip, give --rates.\n",
              out);
}

/* A spreadsheet would take some first characters for the start of a formula. */
static void print_csv_text(const char *text, tw_arena *arena, FILE *out)
{
    text = tw_printable(arena, text);
    fputs(*text && strchr("=+-@", *text) ? "\"'" : "\"", out);
    for (; *text; text++)
        fprintf(out, *text == '"' ? "%c\"" : "%c", *text);
    fputc('"', out);
}

static const struct column {
    const char *object, *key; /* `object` is NULL for a member of the point itself */
} columns[] = {{NULL, "model"},
               {"hardware", "product"},
               {"hardware", "cores"},
               {"hardware", "clusters"},
               {"hardware", "macs_per_pe"},
               {"hardware", "ocm_size"},
               {"hardware", "lrm_size"},
               {"hardware", "clock_ghz"},
               {"hardware", "ext_read_bw"},
               {"hardware", "ext_write_bw"},
               {"hardware", "ocm_read_bw"},
               {"resources", "macs_per_cycle"},
               {"resources", "on_chip_bytes"},
               {NULL, "latency_ms"},
               {NULL, "fps"},
               {"cycles", "total"},
               {"cycles", "compute"},
               {"cycles", "mac"},
               {"cycles", "data_array"},
               {"cycles", "data_ocm"},
               {"cycles", "data_external"},
               {NULL, "mac_utilization"},
               {NULL, "estimated_mw"},
               {NULL, "estimated_mj"},
               {NULL, "ext_read_bytes"},
               {NULL, "ext_write_bytes"},
               {NULL, "max_l2_bytes"},
               {NULL, "estimated_mm2"}};
enum { COLUMN_COUNT = sizeof columns / sizeof *columns };

static void print_rows(const json_t *points, tw_arena *arena, FILE *out)
{
    for (size_t i = 0; i < json_array_size(points); i++) {
        const json_t *point = json_array_get(points, i);
        for (const struct column *c = columns; c < columns + COLUMN_COUNT; c++) {
            const json_t *value =
                json_object_get(c->object ? json_object_get(point, c->object) : point, c->key);
            if (json_is_string(value))
                print_csv_text(json_string_value(value), arena, out);
            else if (json_is_number(value))
                fprintf(out, "%.15g", json_number_value(value));
            fputc(',', out);
        }
        const char *flags = tw_settings_text(arena, point);
        print_csv_text(flags, arena, out);
        fputc(',', out);
        if (json_object_get(point, "error"))
            print_csv_text(tw_json_string(point, "error"), arena, out);
        fputc(',', out);
        print_csv_text(tw_modes_text(arena, point, ""), arena, out);
        fputs("\r\n", out);
    }
}

void tw_sweep_print_csv(const void *sweep, tw_arena *arena, FILE *out)
{
    for (const struct column *c = columns; c < columns + COLUMN_COUNT; c++)
        fprintf(out, "%s%s,", c->object && !strcmp(c->object, "cycles") ? "cycles_" : "", c->key);
    fputs("settings,error,modes\r\n", out);
    print_rows(json_object_get(sweep, "points"), arena, out);
    print_rows(json_object_get(sweep, "impossible"), arena, out);
}

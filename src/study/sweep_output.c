/* A finished sweep as text, as CSV and as a plot. */
#include "study/sweep.h"

#include "base/table.h"
#include "base/text.h"
#include "machine/silicon.h"
#include "report/plot.h"
#include "report/report.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_ROWS = 40, PANEL_WIDTH = 420, PANEL_HEIGHT = 320, TITLE_HEIGHT = 32 };

const char *tw_settings_text(tw_arena *arena, const json_t *settings)
{
    const char *text = "";
    json_t *object = (json_t *)settings;
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        text = tw_arena_printf(arena, "%s%s--%s %s", text, *text ? " " : "",
                               json_object_iter_key(at), tw_json_text(json_object_iter_value(at)));
    return *text ? text : "(the default)";
}

/* The points of one model, in the sweep's order. */
typedef struct selection {
    const json_t **points;
    size_t count;
} selection;

static selection select_model(const json_t *sweep, const json_t *model, tw_arena *arena)
{
    const json_t *points = json_object_get(sweep, "points");
    selection chosen = {TW_NEW(arena, const json_t *, json_array_size(points)), 0};
    for (size_t i = 0; i < json_array_size(points); i++)
        if (json_equal(json_object_get(json_array_get(points, i), "model"), model))
            chosen.points[chosen.count++] = json_array_get(points, i);
    return chosen;
}

static void add_hardware_cells(tw_table *t, const json_t *owner)
{
    tw_table_cell(t, "%s", tw_format_count(t->arena, (int64_t)tw_point_cost(owner, TW_COST_MACS)));
    tw_table_cell(t, "%s", tw_format_size(t->arena, tw_point_cost(owner, TW_COST_MEMORY)));
    tw_table_cell(t, "%s", tw_settings_text(t->arena, json_object_get(owner, "settings")));
}

static bool is_on_a_front(const json_t *point)
{
    for (tw_cost cost = 0; cost < TW_COST_COUNT; cost++)
        if (tw_point_is_pareto(point, cost))
            return true;
    return false;
}

static void print_model(const json_t *sweep, const json_t *model, tw_arena *arena, FILE *out)
{
    selection chosen = select_model(sweep, model, arena);
    tw_table t = {.arena = arena, .alignment = "rrrrrrrl"};
    tw_table_header(&t, "cycles|ms|FPS|estimated mJ|estimated mm\u00b2|MACs|on chip|hardware");
    for (size_t i = 0; i < chosen.count; i++) {
        const json_t *point = chosen.points[i];
        if (chosen.count > MOST_ROWS && !is_on_a_front(point))
            continue;
        int64_t cycles = tw_json_integer(json_object_get(point, "cycles"), "total");
        tw_table_cell(&t, "%s", tw_format_count(arena, cycles));
        tw_table_cell(&t, "%.4g", tw_json_number(point, "latency_ms"));
        tw_table_cell(&t, "%.1f", tw_json_number(point, "fps"));
        tw_table_cell(&t, "%.3g", tw_point_cost(point, TW_COST_ENERGY));
        tw_table_cell(&t, "%.3g", tw_json_number(point, "estimated_mm2"));
        add_hardware_cells(&t, point);
    }
    fprintf(out, "%s: %zu point%s%s\n", tw_printable(arena, tw_json_text(model)), chosen.count,
            chosen.count == 1 ? "" : "s",
            chosen.count > MOST_ROWS ? ", of which these are on a Pareto front" : "");
    const char *modes = chosen.count ? tw_modes_text(arena, chosen.points[0], NULL) : NULL;
    if (modes)
        fprintf(out, "Modes: %s (not cold runs with 32-bit inputs and outputs)\n",
                tw_printable(arena, modes));
    tw_table_print(&t, out);
}

static void print_impossible(const json_t *points, tw_arena *arena, FILE *out)
{
    size_t count = json_array_size(points);
    tw_table t = {.arena = arena, .alignment = "lll"};
    for (size_t i = 0; i < count && i < MOST_ROWS; i++) {
        const json_t *point = json_array_get(points, i);
        tw_table_cell(&t, "%s", tw_json_string(point, "model"));
        tw_table_cell(&t, "%s", tw_settings_text(arena, json_object_get(point, "settings")));
        tw_table_cell(&t, "%s", tw_json_string(point, "error"));
    }
    if (count)
        fprintf(out, "\nImpossible: %zu point%s\n", count, count == 1 ? "" : "s");
    tw_table_print(&t, out);
}

static void print_smallest(const json_t *answer, double min_fps, tw_arena *arena, FILE *out)
{
    const json_t *list = json_object_get(answer, "configurations");
    const json_t *model = json_object_get(answer, "model");
    fprintf(out, "\nSmallest hardware for %g FPS on %s%s\n", min_fps,
            json_is_null(model) ? "every model" : tw_printable(arena, tw_json_text(model)),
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
        const char *flags = tw_settings_text(arena, json_object_get(point, "settings"));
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

static int slowest_first(const void *a, const void *b)
{
    double first = tw_json_number(*(const json_t *const *)a, "latency_ms");
    double second = tw_json_number(*(const json_t *const *)b, "latency_ms");
    return (first < second) - (first > second);
}

static double plotted_cost(const json_t *point, tw_cost cost)
{
    return tw_point_cost(point, cost) / (cost == TW_COST_MEMORY ? 1 << 20 : 1);
}

static void print_panel(const selection *chosen, tw_cost cost, double min_fps, tw_plot *plot)
{
    for (size_t i = 0; i < chosen->count; i++) {
        tw_axis_cover(&plot->x, plotted_cost(chosen->points[i], cost));
        tw_axis_cover(&plot->y, tw_json_number(chosen->points[i], "latency_ms"));
    }
    if (min_fps > 0)
        tw_axis_cover(&plot->y, 1000 / min_fps);
    tw_plot_begin(plot);
    if (min_fps > 0)
        tw_plot_level(plot, 1000 / min_fps, tw_arena_printf(plot->arena, "%g FPS", min_fps));
    const json_t *last = NULL;
    for (size_t i = 0; i < chosen->count; i++) {
        const json_t *point = chosen->points[i];
        if (last && tw_point_is_pareto(point, cost))
            tw_plot_line(plot, plotted_cost(last, cost), tw_json_number(last, "latency_ms"),
                         plotted_cost(point, cost), tw_json_number(point, "latency_ms"), TW_BLUE);
        last = tw_point_is_pareto(point, cost) ? point : last;
    }
    for (size_t i = 0; i < chosen->count; i++) {
        const json_t *point = chosen->points[i];
        bool is_best = tw_point_is_pareto(point, cost);
        tw_plot_dot(
            plot, plotted_cost(point, cost), tw_json_number(point, "latency_ms"), is_best ? 4.5 : 3,
            is_best ? TW_BLUE : TW_GREY,
            tw_arena_printf(plot->arena, "%s: %.1f FPS",
                            tw_settings_text(plot->arena, json_object_get(point, "settings")),
                            tw_json_number(point, "fps")));
    }
    tw_plot_end(plot);
}

void tw_sweep_print_plot(const void *sweep, tw_arena *arena, FILE *out)
{
    static const char *const labels[TW_COST_COUNT] = {"MACs a cycle", "on-chip memory (MB)",
                                                      "estimated energy (mJ)"};
    const json_t *models = json_object_get(sweep, "models");
    fprintf(out,
            "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%zu' "
            "font-family='sans-serif'>\n<rect width='100%%' height='100%%' fill='white'/>\n",
            TW_COST_COUNT * PANEL_WIDTH, json_array_size(models) * (PANEL_HEIGHT + TITLE_HEIGHT));
    for (size_t i = 0; i < json_array_size(models); i++) {
        int top = (int)i * (PANEL_HEIGHT + TITLE_HEIGHT);
        selection chosen = select_model(sweep, json_array_get(models, i), arena);
        qsort(chosen.points, chosen.count, sizeof *chosen.points, slowest_first);
        fprintf(out, "<text x='12' y='%d' font-size='15'>%s: the Pareto front is in blue</text>\n",
                top + 24, tw_markup(arena, tw_json_text(json_array_get(models, i))));
        for (tw_cost cost = 0; cost < TW_COST_COUNT; cost++) {
            tw_plot plot = {out,
                            arena,
                            (int)cost * PANEL_WIDTH,
                            top + TITLE_HEIGHT,
                            PANEL_WIDTH,
                            PANEL_HEIGHT,
                            .x = {labels[cost], .is_log = true},
                            .y = {"latency (ms)", .is_log = true}};
            print_panel(&chosen, cost, tw_json_number(sweep, "min_fps"), &plot);
        }
    }
    fputs("</svg>\n", out);
}

/* A finished sweep as pictures in SVG. */
#include "study/sweep.h"

#include "base/text.h"
#include "report/plot.h"
#include "study/workload.h"

#include <stdlib.h>

enum { PANEL_WIDTH = 420, PANEL_HEIGHT = 320, TITLE_HEIGHT = 32 };

static void begin_picture(size_t columns, size_t rows, FILE *out)
{
    size_t width = columns * PANEL_WIDTH, height = rows * (PANEL_HEIGHT + TITLE_HEIGHT);
    fprintf(
        out,
        "<svg xmlns='http://www.w3.org/2000/svg' width='%zu' height='%zu' viewBox='0 0 %zu %zu' "
        "font-family='sans-serif'>\n<rect width='100%%' height='100%%' fill='white'/>\n",
        width, height, width, height);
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

static void print_panel(const tw_point_list *chosen, tw_cost cost, double min_fps, tw_plot *plot)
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
        tw_plot_dot(plot, plotted_cost(point, cost), tw_json_number(point, "latency_ms"),
                    is_best ? 4.5 : 3, is_best ? TW_BLUE : TW_GREY,
                    tw_arena_printf(plot->arena, "%s: %.1f FPS",
                                    tw_settings_text(plot->arena, point),
                                    tw_json_number(point, "fps")));
    }
    tw_plot_end(plot);
}

void tw_sweep_print_plot(const void *sweep, tw_arena *arena, FILE *out)
{
    static const char *const labels[TW_COST_COUNT] = {"MACs a cycle", "on-chip memory (MB)",
                                                      "estimated energy (mJ)",
                                                      "estimated area (mm\u00b2)"};
    const json_t *models = json_object_get(sweep, "models");
    begin_picture(TW_COST_COUNT, json_array_size(models), out);
    for (size_t i = 0; i < json_array_size(models); i++) {
        int top = (int)i * (PANEL_HEIGHT + TITLE_HEIGHT);
        tw_point_list chosen = tw_points_of(sweep, json_array_get(models, i), arena);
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

/* One figure of each chip against its area, with the limits on both. */
static void print_chips(const json_t *sweep, tw_limit figure, tw_plot *plot)
{
    const json_t *chips = json_object_get(sweep, "together");
    const json_t *limits = json_object_get(json_object_get(sweep, "workload"), "limits");
    const json_t *cheapest = json_object_get(json_object_get(sweep, "answer"), "cheapest");
    const char *x = tw_limit_name(TW_LIMIT_AREA), *y = tw_limit_name(figure);
    for (size_t i = 0; i <= json_array_size(chips); i++) {
        const json_t *owner = i < json_array_size(chips) ? json_array_get(chips, i) : limits;
        tw_axis_cover(&plot->x, tw_json_number(owner, x));
        tw_axis_cover(&plot->y, tw_json_number(owner, y));
    }
    tw_plot_begin(plot);
    if (json_object_get(limits, x))
        tw_plot_upright(plot, tw_json_number(limits, x), "limit");
    if (json_object_get(limits, y))
        tw_plot_level(plot, tw_json_number(limits, y), figure == TW_LIMIT_LOAD ? "full" : "limit");
    for (size_t i = 0; i < json_array_size(chips); i++) {
        const json_t *chip = json_array_get(chips, i);
        const char *colour = json_array_size(json_object_get(chip, "exceeds")) ? TW_GREY : TW_BLUE;
        tw_plot_dot(plot, tw_json_number(chip, x), tw_json_number(chip, y),
                    chip == cheapest ? 7 : 4, chip == cheapest ? TW_GREEN : colour,
                    tw_settings_text(plot->arena, chip));
    }
    tw_plot_end(plot);
}

void tw_sweep_print_together_plot(const void *sweep, tw_arena *arena, FILE *out)
{
    static const char *const labels[] = {[TW_LIMIT_LOAD] = "load (1 is all of the time)",
                                         [TW_LIMIT_POWER] = "estimated average power (mW)"};
    begin_picture(2, 1, out);
    fprintf(out,
            "<text x='12' y='24' font-size='15'>%s: grey is over a limit, and the cheapest within "
            "them is green</text>\n",
            tw_together_title(sweep, arena));
    for (tw_limit figure = TW_LIMIT_LOAD; figure <= TW_LIMIT_POWER; figure++) {
        tw_plot plot = {out,
                        arena,
                        (int)figure * PANEL_WIDTH,
                        TITLE_HEIGHT,
                        PANEL_WIDTH,
                        PANEL_HEIGHT,
                        .x = {"estimated area (mm\u00b2)", .is_log = true},
                        .y = {labels[figure], .is_log = figure == TW_LIMIT_LOAD}};
        print_chips(sweep, figure, &plot);
    }
    fputs("</svg>\n", out);
}

/* A finished sweep as one page. */
#include "study/sweep.h"

#include "base/text.h"
#include "machine/silicon.h"
#include "report/html.h"

#include <string.h>

static const json_t *chosen_chip(const json_t *sweep)
{
    const json_t *answer = json_object_get(sweep, "answer");
    const json_t *cheapest = json_object_get(answer, "cheapest");
    return json_is_object(cheapest) ? cheapest : json_object_get(answer, "nearest");
}

/* A model's point on the chip of the answer or, without one, that of the least energy. */
static const json_t *chosen_point(const json_t *sweep, const tw_point_list *list)
{
    const json_t *settings = json_object_get(chosen_chip(sweep), "settings"), *best = NULL;
    for (size_t i = 0; i < list->count; i++) {
        const json_t *point = list->points[i];
        if (json_equal(json_object_get(point, "settings"), settings))
            return point;
        if (!best || tw_point_cost(point, TW_COST_ENERGY) < tw_point_cost(best, TW_COST_ENERGY))
            best = point;
    }
    return best;
}

static void print_together(const json_t *sweep, tw_arena *arena, FILE *out)
{
    fprintf(out, "<h2>%s</h2>\n<pre class=answer>", tw_together_title(sweep, arena));
    char *lines = tw_arena_printf(arena, "%s", tw_answer_text(sweep, arena));
    for (const char *line; (line = strsep(&lines, "\n")) && *line;)
        fprintf(out, "%s\n", tw_markup(arena, line));
    fputs("</pre>\n", out);
    tw_sweep_print_together_plot(sweep, arena, out);
    tw_table table = tw_together_table(sweep, arena);
    tw_html_table(&table, "sortable together", out);

    const json_t *chips = json_object_get(sweep, "together");
    tw_html_part *parts = TW_NEW(arena, tw_html_part, json_array_size(chips));
    for (size_t i = 0; i < json_array_size(chips); i++) {
        const json_t *chip = json_array_get(chips, i);
        parts[i] = (tw_html_part){tw_settings_text(arena, chip),
                                  json_object_get(chip, "estimated_mw_by_component")};
    }
    fputs("<h3>Average power by component</h3>\n", out);
    tw_html_components(parts, json_array_size(chips), "hardware", "mW", 1, arena, out);
}

static void print_model(const json_t *sweep, const json_t *model, tw_arena *arena, FILE *out)
{
    tw_point_list list = tw_points_of(sweep, model, arena);
    fprintf(out, "<h2>%s</h2>\n", tw_markup(arena, tw_json_text(model)));
    if (!list.count) {
        fputs("<p>It runs on none of this hardware.</p>\n", out);
        return;
    }
    tw_table table = tw_points_table(&list, arena);
    tw_html_table(&table, "sortable points", out);
    tw_html_part *parts = TW_NEW(arena, tw_html_part, list.count);
    for (size_t i = 0; i < list.count; i++)
        parts[i] = (tw_html_part){tw_settings_text(arena, list.points[i]),
                                  json_object_get(list.points[i], "estimated_mj_by_component")};
    fputs("<h3>Energy by component</h3>\n", out);
    tw_html_components(parts, list.count, "hardware", "mJ", 1, arena, out);
    const json_t *point = chosen_point(sweep, &list);
    fprintf(out, "<details><summary>Energy by layer on %s</summary>\n",
            tw_markup(arena, tw_settings_text(arena, point)));
    tw_html_energy(point, arena, out);
    fputs("</details>\n", out);
}

void tw_sweep_print_page(const void *sweep, tw_arena *arena, FILE *out)
{
    const json_t *models = json_object_get(sweep, "models");
    tw_html_begin("Which hardware?", arena, out);
    fprintf(out, "<p>A sweep by tilewright %s. Area, energy and power are estimates for %s.</p>\n",
            TW_VERSION, tw_silicon_process());
    if (json_object_get(sweep, "together"))
        print_together(sweep, arena, out);
    fputs("<h2>Each model alone</h2>\n", out);
    tw_sweep_print_plot(sweep, arena, out);
    for (size_t i = 0; i < json_array_size(models); i++)
        print_model(sweep, json_array_get(models, i), arena, out);
    const json_t *impossible = json_object_get(sweep, "impossible");
    if (json_array_size(impossible)) {
        tw_table table = tw_impossible_table(impossible, SIZE_MAX, arena);
        fputs("<h2>Impossible</h2>\n", out);
        tw_html_table(&table, "impossible", out);
    }
    tw_html_end(out);
}

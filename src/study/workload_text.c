/* A workload's chips and its answer, in words. */
#include "study/sweep.h"

#include "base/text.h"
#include "study/workload.h"

#include <math.h>
#include <string.h>

#define TEXT(...) tw_arena_printf(arena, __VA_ARGS__)

static const char *const limit_words[TW_LIMIT_COUNT] = {"load", "power", "area"};

static double limit_of(const json_t *sweep, tw_limit limit)
{
    const json_t *limits = json_object_get(json_object_get(sweep, "workload"), "limits");
    return tw_json_number(limits, tw_limit_name(limit));
}

static bool is_over(const json_t *sweep, const json_t *chip, tw_limit limit)
{
    return limit_of(sweep, limit) > 0 &&
           tw_json_number(chip, tw_limit_name(limit)) > limit_of(sweep, limit);
}

static const char *amount_text(tw_arena *arena, tw_limit limit, double amount)
{
    if (limit == TW_LIMIT_LOAD)
        return TEXT("%.1f%%", 100 * amount);
    return TEXT(amount < 1000 ? "%.4g %s" : "%.0f %s", amount,
                limit == TW_LIMIT_POWER ? "mW" : "mm\u00b2");
}

static const char *figure_text(tw_arena *arena, const json_t *chip, tw_limit limit)
{
    return amount_text(arena, limit, tw_json_number(chip, tw_limit_name(limit)));
}

const char *tw_together_title(const json_t *sweep, tw_arena *arena)
{
    const json_t *work = json_object_get(sweep, "workload"),
                 *rates = json_object_get(work, "rates");
    const char *text = "";
    for (size_t i = 0; i < json_array_size(rates); i++)
        text = TEXT("%s%s%g", text, i ? ", " : "", json_number_value(json_array_get(rates, i)));
    bool has_own_cores = json_is_true(json_object_get(work, "own_cores"));
    return TEXT("Together at %s FPS, %s", text,
                has_own_cores ? "on cores of their own" : "in turns");
}

static const char *waits_text(tw_arena *arena, const json_t *chip)
{
    const json_t *models = json_object_get(chip, "models");
    const char *text = "";
    for (size_t i = 0; i < json_array_size(models); i++) {
        const json_t *wait = json_object_get(json_array_get(models, i), "worst_wait_ms");
        text = TEXT("%s%s%s", text, i ? ", " : "",
                    json_is_null(wait) ? "-" : TEXT("%.3g", json_number_value(wait)));
    }
    return text;
}

tw_table tw_together_table(const json_t *sweep, tw_arena *arena)
{
    const json_t *chips = json_object_get(sweep, "together");
    tw_table t = {.arena = arena, .alignment = "rrrlll"};
    tw_table_header(&t, "load|estimated mW|estimated mm\u00b2|worst waits (ms)|over|hardware");
    for (size_t i = 0; i < json_array_size(chips); i++) {
        const json_t *chip = json_array_get(chips, i);
        const char *over = "";
        for (tw_limit limit = 0; limit < TW_LIMIT_COUNT; limit++)
            if (is_over(sweep, chip, limit))
                over = TEXT("%s%s%s", over, *over ? ", " : "", limit_words[limit]);
        tw_table_cell(&t, "%s", figure_text(arena, chip, TW_LIMIT_LOAD));
        tw_table_cell(&t, "%.1f", tw_json_number(chip, "estimated_mw"));
        tw_table_cell(&t, "%.3g", tw_json_number(chip, "estimated_mm2"));
        tw_table_cell(&t, "%s", waits_text(arena, chip));
        tw_table_cell(&t, "%s", over);
        tw_table_cell(&t, "%s", tw_settings_text(arena, chip));
    }
    return t;
}

static const char *chip_text(tw_arena *arena, const char *title, const json_t *chip)
{
    const char *text =
        TEXT("%s: %s\n  %s", title, tw_printable(arena, tw_settings_text(arena, chip)),
             figure_text(arena, chip, TW_LIMIT_AREA));
    if (json_object_get(chip, "error"))
        return TEXT("%s, but it cannot run %s: %s\n", text,
                    tw_printable(arena, tw_json_string(chip, "model")),
                    tw_printable(arena, tw_json_string(chip, "error")));
    return TEXT("%s, %s, a load of %s\n", text, figure_text(arena, chip, TW_LIMIT_POWER),
                figure_text(arena, chip, TW_LIMIT_LOAD));
}

/* With a line for each limit that the chip is over. */
static const char *failure_text(tw_arena *arena, const json_t *sweep, const char *title,
                                const json_t *chip)
{
    const char *text = chip_text(arena, title, chip);
    for (tw_limit limit = 0; limit < TW_LIMIT_COUNT; limit++) {
        if (!is_over(sweep, chip, limit))
            continue;
        double figure = tw_json_number(chip, tw_limit_name(limit)), most = limit_of(sweep, limit);
        if (limit == TW_LIMIT_LOAD)
            text = TEXT("%s  Its load stops it: it reaches %.1f%% of the rates.\n", text,
                        floor(1000 / figure) / 10);
        else
            text = TEXT("%s  Its %s stops it: that is %s over the limit of %s.\n", text,
                        limit_words[limit], amount_text(arena, limit, figure - most),
                        amount_text(arena, limit, most));
    }
    return text;
}

/* Upwards, so that the figure as printed is enough. */
static double to_three_digits(double value)
{
    double unit = pow(10, floor(log10(value)) - 2);
    return ceil(value / unit) * unit;
}

static const char *lift_text(tw_arena *arena, const json_t *sweep, const json_t *lift)
{
    double to = tw_json_number(lift, "to");
    const char *name = tw_json_string(lift, "limit"), *title;
    tw_limit limit = strcmp(name, tw_limit_name(TW_LIMIT_POWER)) ? TW_LIMIT_AREA : TW_LIMIT_POWER;
    if (!strcmp(name, tw_limit_name(TW_LIMIT_LOAD)))
        title = TEXT("Lower the rates to %.1f%%", floor(1000 / to) / 10);
    else
        title = TEXT("Lift --max-%s by %s, to %g", limit == TW_LIMIT_POWER ? "mw" : "mm2",
                     amount_text(arena, limit, to_three_digits(to) - limit_of(sweep, limit)),
                     to_three_digits(to));
    return chip_text(arena, title, json_object_get(lift, "chip"));
}

const char *tw_answer_text(const json_t *sweep, tw_arena *arena)
{
    const json_t *answer = json_object_get(sweep, "answer");
    const json_t *cheapest = json_object_get(answer, "cheapest");
    const json_t *cheaper = json_object_get(answer, "next_cheaper");
    const json_t *nearest = json_object_get(answer, "nearest");
    const json_t *lifts = json_object_get(answer, "lifts");
    if (json_is_object(cheapest))
        return TEXT("%s%s", chip_text(arena, "Cheapest chip", cheapest),
                    json_is_object(cheaper) ? failure_text(arena, sweep, "Next cheaper", cheaper)
                                            : "No chip in this sweep is smaller.\n");
    if (!json_is_object(nearest))
        return "None of these chips can run every model.\n";
    if (!json_array_size(lifts))
        return TEXT("None of these chips meets the limits, and to lift one is not enough.\n%s",
                    failure_text(arena, sweep, "Nearest", nearest));
    const char *text = "None of these chips meets the limits. Any one of these would do.\n";
    for (size_t i = 0; i < json_array_size(lifts); i++)
        text = TEXT("%s%s", text, lift_text(arena, sweep, json_array_get(lifts, i)));
    return text;
}

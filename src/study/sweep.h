/* What is made of a finished sweep. docs/sweep.md describes its JSON. */
#ifndef TW_STUDY_SWEEP_H
#define TW_STUDY_SWEEP_H

#include "base/table.h"

#include <jansson.h>

/* What latency is traded against. The first two are members of a point's "resources". */
typedef enum tw_cost {
    TW_COST_MACS,
    TW_COST_MEMORY,
    TW_COST_ENERGY,
    TW_COST_AREA,
    TW_COST_COUNT
} tw_cost;

double tw_point_cost(const json_t *point, tw_cost cost);

/* As they would be typed: "--product QC-N --ocm-size 2MB". `owner` has the "settings". */
const char *tw_settings_text(tw_arena *arena, const json_t *owner);

/* Adds "resources" and "pareto" to each point and, with `min_fps` above 0, "smallest". */
bool tw_sweep_analyse(json_t *sweep, double min_fps);
bool tw_point_is_pareto(const json_t *point, tw_cost cost);

/* The points of one model, in the sweep's order. */
typedef struct tw_point_list {
    const json_t **points;
    size_t count;
} tw_point_list;

tw_point_list tw_points_of(const json_t *sweep, const json_t *model, tw_arena *arena);

/* What the text and the page share. The answer is lines of sentences. */
tw_table tw_points_table(const tw_point_list *list, tw_arena *arena);
tw_table tw_impossible_table(const json_t *points, size_t most_rows, tw_arena *arena);
tw_table tw_together_table(const json_t *sweep, tw_arena *arena);
const char *tw_together_title(const json_t *sweep, tw_arena *arena);
const char *tw_answer_text(const json_t *sweep, tw_arena *arena);

/* For tw_print_to_text. Those of `together` need a sweep with rates. */
void tw_sweep_print_text(const void *sweep, tw_arena *arena, FILE *out);
void tw_sweep_print_csv(const void *sweep, tw_arena *arena, FILE *out);
void tw_sweep_print_plot(const void *sweep, tw_arena *arena, FILE *out);
void tw_sweep_print_together_plot(const void *sweep, tw_arena *arena, FILE *out);
void tw_sweep_print_page(const void *sweep, tw_arena *arena, FILE *out);

#endif

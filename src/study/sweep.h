/* What is made of a finished sweep. docs/sweep.md describes its JSON. */
#ifndef TW_STUDY_SWEEP_H
#define TW_STUDY_SWEEP_H

#include "base/arena.h"

#include <jansson.h>
#include <stdio.h>

/* What latency is traded against. The first two are members of a point's "resources". */
typedef enum tw_cost { TW_COST_MACS, TW_COST_MEMORY, TW_COST_ENERGY, TW_COST_COUNT } tw_cost;

double tw_point_cost(const json_t *point, tw_cost cost);

/* As the flags that would be typed: "--product QC-N --ocm-size 2MB". */
const char *tw_settings_text(tw_arena *arena, const json_t *settings);

/* Adds "resources" and "pareto" to each point and, with `min_fps` above 0, "smallest". */
bool tw_sweep_analyse(json_t *sweep, double min_fps);
bool tw_point_is_pareto(const json_t *point, tw_cost cost);

/* For tw_print_to_text. */
void tw_sweep_print_text(const void *sweep, tw_arena *arena, FILE *out);
void tw_sweep_print_csv(const void *sweep, tw_arena *arena, FILE *out);
void tw_sweep_print_plot(const void *sweep, tw_arena *arena, FILE *out);

#endif

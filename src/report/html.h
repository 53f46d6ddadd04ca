/* The parts of the HTML report. Whatever comes from a run folder goes through tw_markup. */
#ifndef TW_REPORT_HTML_H
#define TW_REPORT_HTML_H

#include "base/table.h"
#include "machine/hardware.h"
#include "sim/sim.h"

#include <stdio.h>

typedef struct tw_html_run {
    const char *folder;
    json_t *report;
    tw_hardware hardware;
    char *source; /* program.c, or NULL */
} tw_html_run;

/* Each writes one inline SVG, under TW_GUARD(arena). */
void tw_html_roofline(const tw_html_run *run, tw_arena *arena, FILE *out);
void tw_html_occupancy(const tw_html_run *run, tw_arena *arena, FILE *out);

/* html_parts.c, likewise under TW_GUARD(arena) */

void tw_html_begin(const char *title, tw_arena *arena, FILE *out);
void tw_html_end(FILE *out);

/* Opens a table. '|' separates the names, and one that starts with '<' is of a column of text. */
void tw_html_header(FILE *out, const char *classes, const char *names);
/* A whole table, whose first row is its header. */
void tw_html_table(const tw_table *table, const char *classes, FILE *out);
void tw_html_key(FILE *out, const char *colour, const char *name);
const char *tw_cause_colour(tw_cause cause);

/* Something with an energy or a power for each component. */
typedef struct tw_html_part {
    const char *name;
    const json_t *components;
} tw_html_part;

/* A table with a bar for each part. `scale` takes their figures to `unit`. */
void tw_html_components(const tw_html_part *parts, size_t count, const char *kind, const char *unit,
                        double scale, tw_arena *arena, FILE *out);
/* That table for a run and its layers. */
void tw_html_energy(const json_t *report, tw_arena *arena, FILE *out);

#endif

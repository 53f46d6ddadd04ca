/* The parts of the HTML report. Whatever comes from a run folder goes through tw_markup. */
#ifndef TW_REPORT_HTML_H
#define TW_REPORT_HTML_H

#include "base/arena.h"
#include "machine/hardware.h"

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

#endif

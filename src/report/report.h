/* Reports are JSON first, as docs/formats.md describes. Text and HTML are made from that alone. */
#ifndef TW_REPORT_REPORT_H
#define TW_REPORT_REPORT_H

#include "base/arena.h"
#include "sim/sim.h"

#include <tilewright/job.h>

#include <jansson.h>

/* The cause of most of a layer's cycles, and that in a word: "MAC", "L2", "external" and so on. */
tw_cause tw_main_cause(const json_t *layer);
const char *tw_limit_text(const json_t *layer);

/* Takes over `report`, which may be NULL. */
tw_status tw_report_format(json_t *report, tw_format format, char **text, tw_error *err);

/* As in "steady-state, 8-bit-io", or `none`. */
const char *tw_modes_text(tw_arena *arena, const json_t *report, const char *none);

#endif

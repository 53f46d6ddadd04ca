/* Reports are JSON first, as docs/formats.md describes. Text and HTML are made from that alone. */
#ifndef TW_REPORT_REPORT_H
#define TW_REPORT_REPORT_H

#include "base/arena.h"

#include <tilewright/job.h>

#include <jansson.h>

/* "MAC", "L2" or "external", for a report's "bound". */
const char *tw_resource_text(const json_t *bound);

/* Takes over `report`, which may be NULL. */
tw_status tw_report_format(json_t *report, tw_format format, char **text, tw_error *err);

/* As in "steady-state, 8-bit-io", or `none`. */
const char *tw_modes_text(tw_arena *arena, const json_t *report, const char *none);

#endif

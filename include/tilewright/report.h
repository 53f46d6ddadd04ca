/* A run folder as one HTML page that needs no network. */
#ifndef TILEWRIGHT_REPORT_H
#define TILEWRIGHT_REPORT_H

#include <tilewright/status.h>

/* The report in a run folder. */
#define TW_REPORT_FILE "report.json"

/* `other` is a second run folder to compare with, or NULL. Free `html` with tw_free. */
TW_API tw_status tw_report_html(const char *run, const char *other, char **html, tw_error *err);

#endif

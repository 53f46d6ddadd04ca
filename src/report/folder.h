/*
 * Run folders. The report in a folder lists the files of its run, and only those are ever replaced
 * or removed. A new run is written to a hidden folder first, and then moved into place.
 */
#ifndef TW_REPORT_FOLDER_H
#define TW_REPORT_FOLDER_H

#include <tilewright/report.h>

#include "base/error.h"

#include <jansson.h>

enum { TW_REPORT_VERSION = 1 };

typedef struct tw_folder_plan {
    const char *path;
    const json_t *names; /* an array of the new run's files, with TW_REPORT_FILE last */
    const char *model;   /* the path of a file that must survive */
} tw_folder_plan;

/* Writes the file that is number `index` of the plan to `path`. */
typedef tw_status (*tw_folder_writer)(const void *context, size_t index, const char *path,
                                      tw_error *err);

/* Fails if the folder cannot be written, or if that would destroy what is not an earlier run's. */
tw_status tw_folder_check(const tw_folder_plan *plan, tw_error *err);

tw_status tw_folder_write(const tw_folder_plan *plan, tw_folder_writer writer, const void *context,
                          tw_error *err);

#endif

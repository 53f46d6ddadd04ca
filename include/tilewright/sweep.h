/*
 * Models on every combination of some hardware settings. A sweep lives in a folder, where each
 * point is kept as it arrives, so a sweep that is made again there has only the rest pending.
 *
 *     new, vary and add; then measure and record each pending point; then finish
 *
 * tw_sweep_measure needs no sweep, and may run on any thread, process or machine.
 */
#ifndef TILEWRIGHT_SWEEP_H
#define TILEWRIGHT_SWEEP_H

#include <tilewright/job.h>

typedef struct tw_sweep tw_sweep;

/* Makes the folder, and holds it against other sweeps. `base` has the settings that do not vary. */
TW_API tw_status tw_sweep_new(const char *folder, const tw_hardware *base, tw_sweep **out,
                              tw_error *err);
TW_API void tw_sweep_free(tw_sweep *sweep);

/* `key` is as for tw_hardware_configure, and commas separate `values`. Comes before any model. */
TW_API tw_status tw_sweep_vary(tw_sweep *sweep, const char *key, const char *values, tw_error *err);

/*
 * Makes the models share each chip, with a frame rate for each in the order in which they will be
 * added. They take turns, unless the cores are divided among them. Comes before any model.
 */
TW_API tw_status tw_sweep_set_rates(tw_sweep *sweep, const double *rates, int count,
                                    bool has_own_cores, tw_error *err);
/* Limits that chip's average power and its area; 0 is no limit. Comes after the rates. */
TW_API tw_status tw_sweep_set_limits(tw_sweep *sweep, double max_mw, double max_mm2, tw_error *err);

/*
 * Adds the points of a job that has the fixed-point stage. The job may then be freed: its model
 * goes into one file with its settings for compiling and simulating, and its kernels' sources.
 */
TW_API tw_status tw_sweep_add(tw_sweep *sweep, const tw_job *job, tw_error *err);

TW_API int tw_sweep_point_count(const tw_sweep *sweep);
/* Whether a point awaits its record. If so, gives that file's path and its hardware as JSON. */
TW_API bool tw_sweep_pending(const tw_sweep *sweep, int point, const char **model,
                             const char **hardware);

/*
 * Compiles and simulates on one thread. `record` is one line of JSON: free it with tw_free. It
 * holds a report or, for an impossible point, the reason. The call fails only for trouble that
 * might pass, such as a full disk.
 */
TW_API tw_status tw_sweep_measure(const char *model, const char *hardware,
                                  const tw_observer *observer, char **record, tw_error *err);
TW_API tw_status tw_sweep_record(tw_sweep *sweep, int point, const char *record, tw_error *err);

/*
 * Writes sweep.json, its table, plots and page once no point is pending. With `min_fps` above 0
 * they name the smallest hardware on which each model alone reaches it. Free `summary` with
 * tw_free.
 */
TW_API tw_status tw_sweep_finish(tw_sweep *sweep, double min_fps, tw_format format, char **summary,
                                 tw_error *err);

#endif

/* The processes that measure a sweep's points. */
#ifndef TW_CLI_WORKERS_H
#define TW_CLI_WORKERS_H

#include <tilewright/sweep.h>

#include "base/arena.h"

/*
 * Measures and records the pending points: `count` at a time on this machine or, given a
 * `scheduler`, on its Dask workers. A point whose process fails stays pending.
 */
tw_status cli_measure_points(tw_sweep *sweep, int count, const char *scheduler, tw_arena *arena,
                             tw_error *err);

#endif

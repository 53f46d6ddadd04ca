/*
 * A server for gdb, on a device whose engine is the simulator. To stop is to serve gdb from within
 * one of the simulator's callbacks, so the machine does just what it would have done, cycle for
 * cycle. docs/debugging.md is the manual.
 */
#ifndef TW_RUNTIME_GDB_H
#define TW_RUNTIME_GDB_H

#include "runtime/engine.h"

typedef struct tw_gdb tw_gdb;

/* Starts to listen. Free `*out` after a failure too. */
tw_status tw_gdb_open(tw_device *device, tw_gdb **out, tw_error *err);
void tw_gdb_free(tw_gdb *gdb);

/* As the engine runs. */
bool tw_gdb_before_instruction(tw_gdb *gdb, int core, uint32_t pc);
void tw_gdb_after_instruction(tw_gdb *gdb, int core);
void tw_gdb_access(tw_gdb *gdb, const tw_sim_access *access);

/* The rest do nothing when `gdb` is NULL. */

/* Before the engine runs. In a new run, this waits for gdb at the entry point. */
tw_status tw_gdb_enter(tw_gdb *gdb, const tw_observer *observer, tw_error *err);

/*
 * After it has, with its status and explained error. A fault stops in gdb, and gdb hears of the
 * run's end. Gives the status that the run has then.
 */
tw_status tw_gdb_leave(tw_gdb *gdb, tw_status status, const tw_sim_fault *fault, tw_error *err);

/* The host has given up the run. */
void tw_gdb_abandon(tw_gdb *gdb);

/* Shows text in gdb, during a run. */
void tw_gdb_print(tw_gdb *gdb, const char *text, size_t size);

#endif

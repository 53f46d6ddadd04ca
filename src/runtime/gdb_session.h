/* What the parts of the server for gdb share. Core n is gdb's thread n + 1. */
#ifndef TW_RUNTIME_GDB_SESSION_H
#define TW_RUNTIME_GDB_SESSION_H

#include "runtime/device.h"
#include "runtime/gdb_link.h"
#include "sim/inspect.h"

/* In the protocol's own numbers. */
typedef enum tw_gdb_point_kind {
    TW_GDB_BREAKPOINT,
    TW_GDB_HARDWARE_BREAKPOINT,
    TW_GDB_WRITE_WATCH,
    TW_GDB_READ_WATCH,
    TW_GDB_ACCESS_WATCH
} tw_gdb_point_kind;

typedef struct tw_gdb_point {
    uint32_t kind, address, bytes;
} tw_gdb_point;

enum { TW_GDB_MOST_POINTS = 1024 };

/* A core that is to stay must still keep time with the others, but it stops for nothing. */
typedef enum tw_gdb_action { TW_GDB_STAY, TW_GDB_CONTINUE, TW_GDB_STEP } tw_gdb_action;

typedef struct tw_gdb_core {
    tw_gdb_action action;
    bool has_stepped; /* since it got that action */
    /* Of its present instruction, so that each stops it once. */
    bool is_announced, has_hit_watch;
} tw_gdb_core;

/* What a packet asks of the run. */
typedef enum tw_gdb_request {
    TW_GDB_NOTHING,
    TW_GDB_RESUME,
    TW_GDB_DETACH,
    TW_GDB_KILL
} tw_gdb_request;

struct tw_gdb {
    tw_device *device;
    tw_gdb_link link;
    bool is_in_run, is_detached, is_killed;
    unsigned instructions;

    tw_gdb_core cores[TW_MAX_CORES * TW_MAX_CLUSTERS];
    int stopped_core, selected_core, resumed_core;
    char stop_reply[64];
    tw_gdb_point points[TW_GDB_MOST_POINTS];
    int point_count;
};

static inline tw_sim *tw_gdb_sim(const tw_gdb *gdb)
{
    return gdb->device->machine;
}

static inline bool tw_gdb_has_core(const tw_gdb *gdb, int64_t core)
{
    return core >= 0 && core < gdb->device->core_count && gdb->device->cores[core].is_launched;
}

/* gdb_packets.c: replies, unless the packet lets the cores go on or kills them. */
tw_gdb_request tw_gdb_answer(tw_gdb *gdb, const char *packet);

/*
 * Each of these replies to a packet, from the text after its name. False, with nothing done, if
 * that is malformed or cannot be done.
 */

/* gdb_registers.c */
bool tw_gdb_read_registers(tw_gdb *gdb, const char *text);
bool tw_gdb_write_registers(tw_gdb *gdb, const char *text);
bool tw_gdb_read_register(tw_gdb *gdb, const char *text);
bool tw_gdb_write_register(tw_gdb *gdb, const char *text);
/* A tw_printer of the target description, for a tw_hardware. */
void tw_gdb_describe_target(const void *hardware, tw_arena *arena, FILE *out);

/* gdb_commands.c */
bool tw_gdb_run_command(tw_gdb *gdb, const char *text);

#endif

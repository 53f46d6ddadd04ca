/* When a run stops for gdb, and how it goes on. */
#include "runtime/gdb_session.h"

#include <stdlib.h>
#include <string.h>

/* gdb's own numbers, whatever the host's are. */
enum { SIGNAL_INT = 2, SIGNAL_TRAP = 5, SIGNAL_ABRT = 6, SIGNAL_KILL = 9, SIGNAL_SEGV = 11 };

enum { INSTRUCTIONS_A_POLL = 1 << 14, PRINT_PIECE_BYTES = 1024 };

tw_status tw_gdb_open(tw_device *device, tw_gdb **out, tw_error *err)
{
    if (device->options.engine != &tw_sim_engine)
        return tw_fail(err, TW_ERROR_UNSUPPORTED,
                       "gdb needs the engine 'sim', which gives the same results: the engine '%s' "
                       "cannot be stopped for a debugger",
                       device->options.engine->name);
    if (!(*out = calloc(1, sizeof **out)))
        return tw_out_of_memory(err);
    (*out)->device = device;
    return tw_gdb_listen(&(*out)->link, device->options.gdb_port, err);
}

void tw_gdb_free(tw_gdb *gdb)
{
    if (!gdb)
        return;
    tw_gdb_abandon(gdb);
    tw_gdb_link_close(&gdb->link);
    free(gdb);
}

int tw_device_gdb_port(const tw_device *device)
{
    return device->gdb ? device->gdb->link.port : -1;
}

static bool is_ending(const tw_gdb *gdb)
{
    return gdb->is_killed || gdb->link.is_cancelled;
}

static bool is_attached(const tw_gdb *gdb)
{
    return gdb && gdb->is_in_run && !gdb->is_detached && !is_ending(gdb);
}

void tw_gdb_print(tw_gdb *gdb, const char *text, size_t size)
{
    for (size_t at = 0; is_attached(gdb) && at < size; at += PRINT_PIECE_BYTES)
        tw_gdb_send_hex(&gdb->link, "O", text + at,
                        size - at < PRINT_PIECE_BYTES ? size - at : PRINT_PIECE_BYTES);
}

/* A gdb that goes without a word leaves the run stopped, for the next one. */
static void await_connection(tw_gdb *gdb)
{
    char text[160];
    snprintf(text, sizeof text,
             "tilewright: waiting for gdb: gdb-multiarch -ex 'target remote 127.0.0.1:%d'\n",
             gdb->link.port);
    tw_monitor_write(&gdb->device->monitor, TW_STDERR, text, strlen(text));
    gdb->point_count = 0;
    gdb->selected_core = gdb->resumed_core = gdb->stopped_core;
    if (!tw_gdb_accept(&gdb->link))
        gdb->link.is_cancelled = true;
}

static void stop(tw_gdb *gdb, int core, int signal, const char *reason)
{
    gdb->stopped_core = gdb->selected_core = gdb->resumed_core = core;
    snprintf(gdb->stop_reply, sizeof gdb->stop_reply, "T%02x%sthread:%x;", signal, reason,
             core + 1);
    tw_gdb_send_text(&gdb->link, "%s", gdb->stop_reply);
    tw_gdb_request request = TW_GDB_NOTHING;
    char packet[TW_GDB_PACKET_BYTES + 1];
    while (request == TW_GDB_NOTHING && !gdb->link.is_cancelled) {
        if (gdb->link.connection < 0)
            await_connection(gdb);
        else if (tw_gdb_receive(&gdb->link, packet))
            request = tw_gdb_answer(gdb, packet);
    }
    gdb->is_detached = request == TW_GDB_DETACH;
    gdb->is_killed = request == TW_GDB_KILL;
    if (request != TW_GDB_RESUME)
        tw_gdb_hang_up(&gdb->link);
}

static bool has_breakpoint(const tw_gdb *gdb, uint32_t pc)
{
    for (int i = 0; i < gdb->point_count; i++)
        if (gdb->points[i].kind <= TW_GDB_HARDWARE_BREAKPOINT && gdb->points[i].address == pc)
            return true;
    return false;
}

bool tw_gdb_before_instruction(tw_gdb *gdb, int core, uint32_t pc)
{
    tw_gdb_core *state = &gdb->cores[core];
    if (is_attached(gdb) && !state->is_announced) {
        state->is_announced = true;
        if ((state->action == TW_GDB_STEP && state->has_stepped) ||
            (state->action != TW_GDB_STAY && has_breakpoint(gdb, pc)))
            stop(gdb, core, SIGNAL_TRAP, "");
        else if (++gdb->instructions % INSTRUCTIONS_A_POLL == 0 && tw_gdb_wants_stop(&gdb->link))
            stop(gdb, state->action == TW_GDB_STAY ? gdb->resumed_core : core, SIGNAL_INT, "");
    }
    return !is_ending(gdb);
}

static bool is_any_to_stay(const tw_gdb *gdb)
{
    for (int core = 0; core < gdb->device->core_count; core++)
        if (tw_gdb_has_core(gdb, core) && gdb->cores[core].action == TW_GDB_STAY)
            return true;
    return false;
}

/*
 * A step usually ends as the next instruction is about to start, when any wait is over. But gdb
 * takes a breakpoint away to step one core over it, and then no other may have a turn.
 */
void tw_gdb_after_instruction(tw_gdb *gdb, int core)
{
    tw_gdb_core *state = &gdb->cores[core];
    state->is_announced = state->has_hit_watch = false;
    state->has_stepped = true;
    if (!is_attached(gdb) || state->action == TW_GDB_STAY)
        return;
    const tw_sim *sim = tw_gdb_sim(gdb);
    bool has_returned = tw_sim_has_returned(sim, core);
    if (state->action == TW_GDB_STEP ? has_returned || is_any_to_stay(gdb)
                                     : has_returned && has_breakpoint(gdb, tw_sim_pc(sim, core)))
        stop(gdb, core, SIGNAL_TRAP, "");
}

/* On RISC-V gdb expects to hear of an access before its instruction is done, and then steps. */
void tw_gdb_access(tw_gdb *gdb, const tw_sim_access *access)
{
    static const char *const names[] = {[TW_GDB_WRITE_WATCH] = "watch",
                                        [TW_GDB_READ_WATCH] = "rwatch",
                                        [TW_GDB_ACCESS_WATCH] = "awatch"};
    tw_gdb_core *state = &gdb->cores[access->core];
    if (!is_attached(gdb) || state->action == TW_GDB_STAY || state->has_hit_watch)
        return;
    uint32_t kind = access->is_write ? TW_GDB_WRITE_WATCH : TW_GDB_READ_WATCH;
    for (const tw_gdb_point *p = gdb->points; p < gdb->points + gdb->point_count; p++) {
        uint32_t first = p->address > access->address ? p->address : access->address;
        if ((p->kind != kind && p->kind != TW_GDB_ACCESS_WATCH) || first - p->address >= p->bytes ||
            first - access->address >= access->bytes)
            continue;
        char reason[32];
        snprintf(reason, sizeof reason, "%s:%x;", names[p->kind], first);
        state->has_hit_watch = true;
        stop(gdb, access->core, SIGNAL_TRAP, reason);
        return;
    }
}

/* -1 when every core is idle. */
static int first_launched(const tw_gdb *gdb)
{
    for (int core = 0; core < gdb->device->core_count; core++)
        if (tw_gdb_has_core(gdb, core))
            return core;
    return -1;
}

static tw_status refuse_to_go_on(const tw_gdb *gdb, tw_error *err)
{
    return tw_fail(err, TW_ERROR_CANCELLED, "%s",
                   gdb->is_killed ? "gdb killed the run" : "the wait for gdb was cancelled");
}

tw_status tw_gdb_enter(tw_gdb *gdb, const tw_observer *observer, tw_error *err)
{
    if (!gdb)
        return TW_OK;
    gdb->link.observer = observer;
    const tw_device *device = gdb->device;
    int core = first_launched(gdb);
    if (gdb->is_in_run || gdb->is_detached ||
        (tw_program_network(device->program) &&
         strcmp(device->cores[core].entry, TW_WARM_UP_ENTRY) == 0))
        return TW_OK;
    gdb->is_in_run = true;
    memset(gdb->cores, 0, sizeof gdb->cores);
    stop(gdb, core, SIGNAL_TRAP, "");
    return is_ending(gdb) ? refuse_to_go_on(gdb, err) : TW_OK;
}

/* `how` is 'W' with an exit status, or 'X' with a signal. */
static void end_run(tw_gdb *gdb, char how, int number)
{
    if (is_attached(gdb))
        tw_gdb_send_text(&gdb->link, "%c%02x", how, number);
    tw_gdb_hang_up(&gdb->link);
    gdb->is_in_run = gdb->is_killed = gdb->link.is_cancelled = false;
}

tw_status tw_gdb_leave(tw_gdb *gdb, tw_status status, const tw_sim_fault *fault, tw_error *err)
{
    if (!gdb)
        return status;
    int signal = SIGNAL_KILL;
    if (is_ending(gdb)) {
        status = refuse_to_go_on(gdb, err);
    } else if (status == TW_ERROR_FAULT && is_attached(gdb)) {
        signal = fault->has_address ? SIGNAL_SEGV : SIGNAL_ABRT;
        tw_gdb_print(gdb, err->message, strlen(err->message));
        tw_gdb_print(gdb, "\n", 1);
        stop(gdb, fault->core, signal, "");
    }
    if (status != TW_OK)
        end_run(gdb, 'X', signal);
    else if (!tw_device_is_paused(gdb->device, TW_EVERY_CORE))
        end_run(gdb, 'W', 0);
    gdb->link.observer = NULL;
    return status;
}

void tw_gdb_abandon(tw_gdb *gdb)
{
    if (gdb && gdb->is_in_run)
        end_run(gdb, 'X', SIGNAL_KILL);
}

/* The packets of gdb's remote protocol that are served. Any other gets the empty reply. */
#include "runtime/gdb_session.h"

#include "base/table.h"

#include <stdlib.h>
#include <string.h>

/* The one file that gdb can fetch. It is the loaded program, and no file of the host's. */
#define PROGRAM_FILE "/program.qo"
enum { PROGRAM_DESCRIPTOR = 1 };

enum { PIECE_BYTES = TW_GDB_PACKET_BYTES / 2 - 32 }; /* fits a packet in hexadecimal, or escaped */
enum { ALL_THREADS = -1, ANY_THREAD = -2 };

static bool reply(tw_gdb *gdb, const char *text)
{
    tw_gdb_send_text(&gdb->link, "%s", text);
    return true;
}

static bool take_range(const char **text, uint32_t *start, uint32_t *size)
{
    return tw_gdb_take_number(text, start) && tw_gdb_take(text, ",") &&
           tw_gdb_take_number(text, size);
}

/* Gives a core of the run, ALL_THREADS or ANY_THREAD. */
static bool take_thread(const tw_gdb *gdb, const char **text, int *core)
{
    uint32_t thread;
    *core = ALL_THREADS;
    if (tw_gdb_take(text, "-1"))
        return true;
    if (!tw_gdb_take_number(text, &thread) || (thread && !tw_gdb_has_core(gdb, thread - 1)))
        return false;
    *core = thread ? (int)thread - 1 : ANY_THREAD;
    return true;
}

static bool tell_features(tw_gdb *gdb, const char *text)
{
    (void)text;
    tw_gdb_send_text(&gdb->link,
                     "PacketSize=%x;qXfer:features:read+;qXfer:exec-file:read+;vContSupported+",
                     TW_GDB_PACKET_BYTES);
    return true;
}

static bool tell_stop(tw_gdb *gdb, const char *text)
{
    return !*text && reply(gdb, gdb->stop_reply);
}

static bool tell_thread(tw_gdb *gdb, const char *text)
{
    (void)text;
    tw_gdb_send_text(&gdb->link, "QC%x", gdb->selected_core + 1);
    return true;
}

static bool list_threads(tw_gdb *gdb, const char *text)
{
    char list[TW_MAX_CORES * TW_MAX_CLUSTERS * sizeof ",ff"] = "";
    for (int core = 0; core < gdb->device->core_count; core++)
        if (tw_gdb_has_core(gdb, core))
            sprintf(strchr(list, 0), "%c%x", *list ? ',' : 'm', core + 1);
    return !*text && reply(gdb, list);
}

static bool describe_thread(tw_gdb *gdb, const char *text)
{
    int core;
    if (!take_thread(gdb, &text, &core) || *text || core < 0)
        return false;
    char description[64];
    snprintf(description, sizeof description, "core %d, %s", core,
             tw_sim_activity(tw_gdb_sim(gdb), core));
    tw_gdb_send_hex(&gdb->link, "", description, strlen(description));
    return true;
}

static bool confirm_thread(tw_gdb *gdb, const char *text)
{
    int core;
    return take_thread(gdb, &text, &core) && !*text && reply(gdb, "OK");
}

static bool select_thread(tw_gdb *gdb, const char *text)
{
    int core, *selected = tw_gdb_take(&text, "g")   ? &gdb->selected_core
                          : tw_gdb_take(&text, "c") ? &gdb->resumed_core
                                                    : NULL;
    if (!selected || !take_thread(gdb, &text, &core) || *text)
        return false;
    *selected = core < 0 ? gdb->stopped_core : core;
    return reply(gdb, "OK");
}

static bool access_memory(tw_gdb *gdb, uint32_t address, void *bytes, size_t size, bool is_write)
{
    tw_error outside;
    return tw_sim_access_as(tw_gdb_sim(gdb), gdb->selected_core, address, bytes, size, is_write,
                            &outside) == TW_OK;
}

/* A reply may be short, so it ends where the memory does. */
static bool read_memory(tw_gdb *gdb, const char *text)
{
    uint32_t address, wanted, size = 0;
    uint8_t bytes[PIECE_BYTES];
    if (!take_range(&text, &address, &wanted) || *text)
        return false;
    while (size < wanted && size < sizeof bytes &&
           access_memory(gdb, address + size, bytes + size, 1, false))
        size++;
    if (size)
        tw_gdb_send_hex(&gdb->link, "", bytes, size);
    return size > 0;
}

/* Not code, which the simulator takes from the program's file. */
static bool write_memory(tw_gdb *gdb, const char *text)
{
    const tw_program *program = gdb->device->program;
    uint32_t address, size;
    uint8_t bytes[TW_GDB_PACKET_BYTES / 2];
    return take_range(&text, &address, &size) && size <= sizeof bytes && tw_gdb_take(&text, ":") &&
           tw_gdb_take_bytes(&text, bytes, size) && !*text &&
           (address >= program->code_end || (uint64_t)address + size <= program->code_start) &&
           access_memory(gdb, address, bytes, size, true) && reply(gdb, "OK");
}

/* Gives its index, which is the count if it is not there. */
static bool find_point(const tw_gdb *gdb, const char *text, tw_gdb_point *point, int *index)
{
    if (!tw_gdb_take_number(&text, &point->kind) || point->kind > TW_GDB_ACCESS_WATCH ||
        !tw_gdb_take(&text, ",") || !take_range(&text, &point->address, &point->bytes) || *text)
        return false;
    for (*index = 0; *index < gdb->point_count; ++*index)
        if (memcmp(&gdb->points[*index], point, sizeof *point) == 0)
            break;
    return true;
}

/* The protocol wants these two to be idempotent. */
static bool insert_point(tw_gdb *gdb, const char *text)
{
    tw_gdb_point point;
    int index;
    if (!find_point(gdb, text, &point, &index) || index == TW_GDB_MOST_POINTS)
        return false;
    gdb->points[index] = point;
    gdb->point_count += index == gdb->point_count;
    return reply(gdb, "OK");
}

static bool remove_point(tw_gdb *gdb, const char *text)
{
    tw_gdb_point point;
    int index;
    if (!find_point(gdb, text, &point, &index))
        return false;
    if (index < gdb->point_count)
        gdb->points[index] = gdb->points[--gdb->point_count];
    return reply(gdb, "OK");
}

/* How many of an object's bytes to send, for a request of `wanted` from `offset`. */
static size_t piece_size(size_t size, uint32_t offset, uint32_t wanted)
{
    size_t left = offset < size ? size - offset : 0;
    size_t most = wanted < PIECE_BYTES ? wanted : PIECE_BYTES;
    return left < most ? left : most;
}

static bool send_piece(tw_gdb *gdb, const char *heading, const void *object, size_t offset,
                       size_t size)
{
    char packet[TW_GDB_PACKET_BYTES];
    size_t length = snprintf(packet, sizeof packet, "%s", heading);
    if (size)
        memcpy(packet + length, (const char *)object + offset, size);
    tw_gdb_send(&gdb->link, packet, length + size);
    return true;
}

static bool transfer_text(tw_gdb *gdb, const char *range, const char *object)
{
    uint32_t offset, wanted;
    if (!take_range(&range, &offset, &wanted) || *range)
        return false;
    size_t size = piece_size(strlen(object), offset, wanted);
    return send_piece(gdb, offset + size < strlen(object) ? "m" : "l", object, offset, size);
}

static bool read_target(tw_gdb *gdb, const char *text)
{
    char *description;
    tw_error err;
    if (!tw_gdb_take(&text, "target.xml:") ||
        tw_print_to_text(tw_gdb_describe_target, &gdb->device->hardware, &description, &err) !=
            TW_OK)
        return false;
    bool is_sent = transfer_text(gdb, text, description);
    free(description);
    return is_sent;
}

static bool read_program_name(tw_gdb *gdb, const char *text)
{
    const char *after_process = strchr(text, ':');
    return after_process && transfer_text(gdb, after_process + 1, PROGRAM_FILE);
}

static bool open_file(tw_gdb *gdb, const char *text)
{
    char name[sizeof PROGRAM_FILE] = "";
    if (tw_gdb_take_bytes(&text, name, sizeof name - 1) && strcmp(name, PROGRAM_FILE) == 0 &&
        tw_gdb_take(&text, ",0,")) /* to read only */
        tw_gdb_send_text(&gdb->link, "F%x", PROGRAM_DESCRIPTOR);
    else
        reply(gdb, "F-1,2"); /* ENOENT */
    return true;
}

static bool read_file(tw_gdb *gdb, const char *text)
{
    const tw_program *program = gdb->device->program;
    uint32_t descriptor, wanted, offset;
    if (!tw_gdb_take_number(&text, &descriptor) || descriptor != PROGRAM_DESCRIPTOR ||
        !tw_gdb_take(&text, ",") || !take_range(&text, &wanted, &offset) || *text)
        return reply(gdb, "F-1,16"); /* EINVAL */
    size_t size = piece_size(program->file_size, offset, wanted);
    char heading[32];
    snprintf(heading, sizeof heading, "F%zx;", size);
    return send_piece(gdb, heading, program->file, offset, size);
}

/* The packets after which the cores stay stopped, by how they start. */
static const struct packet_kind {
    const char *name;
    bool (*answer)(tw_gdb *gdb, const char *text);
    const char *fixed_reply; /* where there is no function */
} packet_kinds[] = {
    {"?", .answer = tell_stop},
    {"g", .answer = tw_gdb_read_registers},
    {"G", .answer = tw_gdb_write_registers},
    {"p", .answer = tw_gdb_read_register},
    {"P", .answer = tw_gdb_write_register},
    {"m", .answer = read_memory},
    {"M", .answer = write_memory},
    {"Z", .answer = insert_point},
    {"z", .answer = remove_point},
    {"H", .answer = select_thread},
    {"T", .answer = confirm_thread},
    {"qSupported", .answer = tell_features},
    {"qAttached", .fixed_reply = "1"}, /* so that quitting gdb lets the run finish */
    {"qCRC:", .fixed_reply = ""},
    {"qC", .answer = tell_thread},
    {"qfThreadInfo", .answer = list_threads},
    {"qsThreadInfo", .fixed_reply = "l"},
    {"qThreadExtraInfo,", .answer = describe_thread},
    {"qRcmd,", .answer = tw_gdb_run_command},
    {"qXfer:features:read:", .answer = read_target},
    {"qXfer:exec-file:read:", .answer = read_program_name},
    {"vCont?", .fixed_reply = "vCont;c;C;s;S"},
    {"vFile:setfs:", .fixed_reply = "F0"},
    {"vFile:open:", .answer = open_file},
    {"vFile:pread:", .answer = read_file},
    {"vFile:close:", .fixed_reply = "F0"},
};

/* A signal is read and dropped, since the machine has none. */
static bool take_action(const char **text, tw_gdb_action *action)
{
    uint8_t signal;
    *action = **text == 's' || **text == 'S' ? TW_GDB_STEP : TW_GDB_CONTINUE;
    if (tw_gdb_take(text, "C") || tw_gdb_take(text, "S"))
        return tw_gdb_take_bytes(text, &signal, 1);
    return tw_gdb_take(text, "c") || tw_gdb_take(text, "s");
}

/* Each core takes the first action that names it. */
static bool take_actions(const tw_gdb *gdb, const char *text, tw_gdb_action *actions)
{
    tw_gdb_action action;
    if (!tw_gdb_take(&text, "vCont")) {
        for (int core = 0; core < gdb->device->core_count; core++)
            actions[core] = TW_GDB_CONTINUE;
        return take_action(&text, &actions[gdb->resumed_core]) && !*text;
    }
    do {
        int named = ALL_THREADS;
        if (!tw_gdb_take(&text, ";") || !take_action(&text, &action) ||
            (tw_gdb_take(&text, ":") && !take_thread(gdb, &text, &named)))
            return false;
        for (int core = 0; core < gdb->device->core_count; core++)
            if (actions[core] == TW_GDB_STAY && (named < 0 || named == core))
                actions[core] = action;
    } while (*text);
    return true;
}

static bool resume(tw_gdb *gdb, const char *packet)
{
    tw_gdb_action actions[TW_MAX_CORES * TW_MAX_CLUSTERS] = {TW_GDB_STAY};
    if (!take_actions(gdb, packet, actions))
        return false;
    bool can_stop = false;
    for (int core = 0; core < gdb->device->core_count; core++)
        if (actions[core] != TW_GDB_STAY && tw_gdb_has_core(gdb, core) &&
            !tw_sim_has_returned(tw_gdb_sim(gdb), core)) {
            gdb->resumed_core = core;
            can_stop = true;
        }
    /* If only cores that have returned are to go on, the others must be able to stop the run. */
    for (int core = 0; core < gdb->device->core_count; core++) {
        gdb->cores[core].action = can_stop ? actions[core] : TW_GDB_CONTINUE;
        gdb->cores[core].has_stepped = false;
    }
    return true;
}

static bool is_resumption(const char *packet)
{
    return (*packet && strchr("cCsS", *packet)) || tw_gdb_take(&packet, "vCont;");
}

tw_gdb_request tw_gdb_answer(tw_gdb *gdb, const char *packet)
{
    static const char failure[] = "E01";
    if (strcmp(packet, "k") == 0)
        return TW_GDB_KILL;
    if (strcmp(packet, "D") == 0) {
        reply(gdb, "OK");
        return TW_GDB_DETACH;
    }
    if (is_resumption(packet)) {
        if (resume(gdb, packet))
            return TW_GDB_RESUME;
        reply(gdb, failure);
        return TW_GDB_NOTHING;
    }
    const struct packet_kind *kind = packet_kinds;
    const struct packet_kind *end = kind + sizeof packet_kinds / sizeof *packet_kinds;
    while (kind < end && !tw_gdb_take(&packet, kind->name))
        kind++;
    if (kind == end || !kind->answer)
        reply(gdb, kind == end ? "" : kind->fixed_reply);
    else if (!kind->answer(gdb, packet))
        reply(gdb, failure);
    return TW_GDB_NOTHING;
}

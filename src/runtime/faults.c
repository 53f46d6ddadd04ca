#include "runtime/faults.h"

#include "runtime/device.h"

#include <stdarg.h>
#include <string.h>
#include <tilewright/sections.h>

enum { MOST_FRAMES = 32 };

typedef struct frame_list {
    tw_source_line frames[MOST_FRAMES]; /* innermost first; only the user's have a file */
    int count;
} frame_list;

static frame_list list_frames(const tw_debug_info *debug, uint32_t pc, const tw_callers *callers)
{
    frame_list list = {0};
    for (int i = -1; i < callers->count; i++) {
        tw_source_line innermost = tw_debug_source(debug, i < 0 ? pc : callers->pcs[i]);
        for (const tw_source_line *at = &innermost; at && list.count < MOST_FRAMES; at = at->caller)
            list.frames[list.count++] =
                tw_is_users_file(at->file) ? *at : (tw_source_line){.function = at->function};
    }
    return list;
}

tw_source_line tw_users_line(const tw_debug_info *debug, uint32_t pc, const tw_callers *callers)
{
    frame_list list = list_frames(debug, pc, callers);
    for (int i = 0; i < list.count; i++)
        if (list.frames[i].file)
            return list.frames[i];
    return list.frames[0];
}

static bool is_same_line(tw_source_line a, tw_source_line b)
{
    if (a.file && b.file)
        return a.line == b.line && strcmp(a.file, b.file) == 0;
    return !a.file && !b.file && a.function == b.function;
}

static TW_PRINTF(2) void append(tw_error *err, const char *format, ...)
{
    size_t length = strlen(err->message);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err->message + length, sizeof err->message - length, format, arguments);
    va_end(arguments);
}

static void append_chain(const tw_debug_info *debug, const tw_sim_fault *site, tw_error *err)
{
    frame_list list = list_frames(debug, site->pc, &site->callers);
    for (int i = 0, times; list.count > 1 && i < list.count; i += times) {
        tw_source_line frame = list.frames[i];
        for (times = 1; i + times < list.count && is_same_line(frame, list.frames[i + times]);)
            times++;
        append(err, "\n  %s %s", i ? "called from" : "in", frame.function);
        if (frame.file)
            append(err, " at %s:%d", frame.file, frame.line);
        if (times > 1)
            append(err, " (%d times)", times);
    }
    if (site->callers.has_more || list.count == MOST_FRAMES)
        append(err, "\n  and further calls");
}

/* The text of the TW_EXPECT that traps at `pc`, or NULL. */
static const char *failed_expectation(const tw_program *program, uint32_t pc)
{
    const tw_section *table = tw_program_section(program, TW_EXPECT_SECTION);
    for (size_t at = 0; table && at + sizeof pc < table->size;) {
        const uint8_t *text = table->data + at + sizeof pc;
        const uint8_t *end = memchr(text, 0, table->size - at - sizeof pc);
        if (!end)
            break;
        if (memcmp(table->data + at, &pc, sizeof pc) == 0)
            return (const char *)text;
        at = end + 1 - table->data;
    }
    return NULL;
}

static tw_source_line transfer_line(const tw_device *device, const tw_sim_fault *site)
{
    return site->transfer_pc
               ? tw_users_line(device->debug, site->transfer_pc, &site->transfer_callers)
               : (tw_source_line){0};
}

static void add_lines(const tw_device *device, const tw_sim_fault *site, tw_error *err)
{
    tw_source_line started = transfer_line(device, site);
    if (started.file)
        append(err, ", from %s:%d", started.file, started.line);
    append_chain(device->debug, site, err);
    tw_source_line source = tw_users_line(device->debug, site->pc, &site->callers);
    if (source.file)
        tw_error_wrap(err, "%s:%d", source.file, source.line);
}

void tw_explain_fault(const tw_device *device, const tw_sim_fault *fault, tw_error *err)
{
    const char *expected = failed_expectation(device->program, fault->pc);
    char miss[128];
    if (expected)
        tw_error_set(err, TW_ERROR_FAULT, "%s", expected);
    if (expected && device->core_count > 1)
        tw_error_wrap(err, "core %d", fault->core);
    if (fault->has_address &&
        tw_buffers_explain(&device->buffers, fault->address, miss, sizeof miss))
        append(err, " (%s)", miss);
    add_lines(device, fault, err);
    tw_error_wrap(err, "device fault");
}

void tw_warn_of_hazard(tw_device *device, const tw_sim_fault *site, const char *message)
{
    tw_warned *warned = &device->warned;
    if (warned->count == TW_MOST_WARNINGS)
        return;
    tw_source_line *lines = warned->lines[warned->count];
    lines[0] = tw_users_line(device->debug, site->pc, &site->callers);
    lines[1] = transfer_line(device, site);
    for (int i = 0; i < warned->count; i++)
        if (is_same_line(warned->lines[i][0], lines[0]) &&
            is_same_line(warned->lines[i][1], lines[1]))
            return;
    warned->count++;
    tw_error warning;
    tw_error_set(&warning, TW_ERROR_FAULT, "%s", message);
    if (device->core_count > 1)
        tw_error_wrap(&warning, "core %d", site->core);
    add_lines(device, site, &warning);
    tw_warn(warned->observer, "%s", warning.message);
    tw_error_wrap(&warning, "warning");
    append(&warning, "\n");
    tw_gdb_print(device->gdb, warning.message, strlen(warning.message));
}

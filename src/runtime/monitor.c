/* Every log is a table: a heading that starts with '#', then rows of words between spaces. */
#include "runtime/monitor.h"

#include "base/decimal.h"
#include "machine/instructions.h"
#include "runtime/device.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

enum { LONGEST_LINE = 1024, SLICES_PER_REPORT = 256 };

void tw_monitor_write(tw_monitor *m, tw_stream stream, const char *text, size_t size)
{
    if (m->output)
        m->output(m->output_context, stream, text, size);
    else
        fwrite(text, 1, size, stream == TW_STDOUT ? stdout : stderr);
}

static bool is_on(const tw_monitor *m, tw_log log)
{
    return *m->options->targets[log] != 0;
}

static bool is_stream(const char *target)
{
    return strcmp(target, "STDOUT") == 0 || strcmp(target, "STDERR") == 0;
}

static TW_PRINTF(3) void write_log(tw_monitor *m, tw_log log, const char *format, ...)
{
    char line[LONGEST_LINE];
    va_list args;
    va_start(args, format);
    tw_vsnprintf(line, sizeof line, format, args);
    va_end(args);
    if (m->files[log])
        fputs(line, m->files[log]);
    else if (is_on(m, log))
        tw_monitor_write(m, strcmp(m->options->targets[log], "STDOUT") == 0 ? TW_STDOUT : TW_STDERR,
                         line, strlen(line));
}

static tw_gdb *gdb_of(const tw_monitor *m)
{
    return m->device->gdb;
}

static bool before_instruction(void *context, int core, uint32_t pc)
{
    return tw_gdb_before_instruction(gdb_of(context), core, pc);
}

static void on_instruction(void *context, int core, uint32_t pc)
{
    (void)pc;
    tw_gdb_after_instruction(gdb_of(context), core);
}

static void on_print(void *context, int core, const char *text, size_t size)
{
    (void)core;
    tw_monitor_write(context, TW_STDOUT, text, size);
    tw_gdb_print(gdb_of(context), text, size);
}

static void on_access(void *context, const tw_sim_access *access)
{
    if (gdb_of(context))
        tw_gdb_access(gdb_of(context), access);
    if (!is_on(context, TW_LOG_MEMORY))
        return;
    const char *memory = access->address < TW_L2_BASE    ? "external"
                         : access->address < TW_LRM_BASE ? "l2"
                                                         : "lrm";
    write_log(context, TW_LOG_MEMORY, "%" PRIu64 " %d 0x%08x %s %s %s 0x%08x %u\n", access->cycle,
              access->core, access->pc, access->is_transfer ? "dma" : "core",
              access->is_write ? "write" : "read", memory, access->address, access->bytes);
}

static void on_event(void *context, const tw_sim_event *event)
{
    tw_monitor *m = context;
    if (m->options->on_event)
        m->options->on_event(m->options->event_context, event);
    if (is_on(m, TW_LOG_EVENTS))
        write_log(m, TW_LOG_EVENTS, "%" PRIu64 " %d %s %u\n", event->cycle, event->core,
                  event->name, event->value);
}

static void on_hazard(void *context, const tw_sim_fault *site, const char *message)
{
    tw_warn_of_hazard(((tw_monitor *)context)->device, site, message);
}

/* The first log that has the same target. */
static tw_log owner(const tw_monitor *m, tw_log log)
{
    tw_log first = 0;
    while (strcmp(m->options->targets[first], m->options->targets[log]) != 0)
        first++;
    return first;
}

tw_status tw_monitor_open(tw_device *device, tw_engine_setup *setup, tw_error *err)
{
    const tw_device_options *options = setup->options;
    tw_monitor *monitor = &device->monitor;
    *monitor = (tw_monitor){.device = device, .options = options};
    for (tw_log log = 0; log < TW_LOG_COUNT; log++) {
        const char *target = options->targets[log];
        if (!*target || is_stream(target))
            continue;
        tw_log first = owner(monitor, log);
        monitor->files[log] = first < log ? monitor->files[first] : fopen(target, "we");
        if (!monitor->files[log])
            return tw_fail(err, TW_ERROR_IO, "%s: %s", target, strerror(errno));
    }
    setup->print = on_print;
    setup->on_access = is_on(monitor, TW_LOG_MEMORY) || device->gdb ? on_access : NULL;
    setup->before_instruction = device->gdb ? before_instruction : NULL;
    setup->on_instruction = device->gdb ? on_instruction : NULL;
    setup->on_event = is_on(monitor, TW_LOG_EVENTS) || options->on_event ? on_event : NULL;
    setup->on_hazard = options->warn_races ? on_hazard : NULL;
    setup->context = monitor;
    return TW_OK;
}

void tw_monitor_close(tw_monitor *monitor)
{
    for (tw_log log = 0; log < TW_LOG_COUNT; log++)
        if (monitor->files[log] && owner(monitor, log) == log)
            fclose(monitor->files[log]);
}

static uint64_t next_multiple(uint64_t cycle, uint64_t period, bool wanted)
{
    return wanted && period ? cycle - cycle % period + period : UINT64_MAX;
}

static void schedule(tw_monitor *m, uint64_t cycle)
{
    m->next_heartbeat =
        next_multiple(cycle, m->options->heartbeat_period, is_on(m, TW_LOG_HEARTBEAT));
    m->next_power = next_multiple(cycle, m->options->power_period, is_on(m, TW_LOG_POWER));
}

void tw_monitor_start(tw_device *device)
{
    tw_monitor *monitor = &device->monitor;
    write_log(monitor, TW_LOG_MEMORY, "# cycle core pc by access memory address bytes\n");
    write_log(monitor, TW_LOG_EVENTS, "# cycle core event value\n");
#define NAME(id, name, component) " " name
    write_log(monitor, TW_LOG_POWER, "# from_cycle to_cycle estimated_mw" TW_EVENTS(NAME) "\n");
    monitor->power_cycle = tw_device_cycles(device);
    tw_counters counters = tw_device_counters(device, TW_ALL_CORES, TW_ALL_REGIONS);
    memcpy(monitor->power_events, counters.events, sizeof counters.events);
    schedule(monitor, monitor->power_cycle);
}

/* The mean since the last line. */
static void log_power(tw_device *device)
{
    tw_monitor *m = &device->monitor;
    uint64_t now = tw_device_cycles(device);
    if (!is_on(m, TW_LOG_POWER) || now <= m->power_cycle)
        return;
    tw_counters counters = tw_device_counters(device, TW_ALL_CORES, TW_ALL_REGIONS);
    uint64_t events[TW_EVENT_COUNT];
    char counts[TW_EVENT_COUNT * 24] = "";
    for (int i = 0; i < TW_EVENT_COUNT; i++) {
        events[i] = counters.events[i] - m->power_events[i];
        m->power_events[i] = counters.events[i];
        sprintf(strchr(counts, 0), " %" PRIu64, events[i]);
    }
    write_log(m, TW_LOG_POWER, "%" PRIu64 " %" PRIu64 " %.3f%s\n", m->power_cycle, now,
              tw_estimate_milliwatts(&m->options->energies, &device->hardware, events,
                                     now - m->power_cycle) +
                  device->hardware.dram.standby_mw,
              counts);
    m->power_cycle = now;
}

static void log_periodic(tw_device *device, uint64_t now)
{
    tw_monitor *m = &device->monitor;
    for (; m->next_heartbeat <= now; m->next_heartbeat += m->options->heartbeat_period) {
        write_log(m, TW_LOG_HEARTBEAT, "cycle %" PRIu64 "\n", m->next_heartbeat);
        if (m->files[TW_LOG_HEARTBEAT])
            fflush(m->files[TW_LOG_HEARTBEAT]);
    }
    if (m->next_power <= now)
        log_power(device);
    schedule(m, now);
}

tw_status tw_monitor_run(tw_device *device, tw_run_end *end, const tw_observer *observer,
                         tw_error *err)
{
    const tw_monitor *m = &device->monitor;
    end->has_more = true;
    for (unsigned slices = 1; end->has_more; slices++) {
        uint64_t until = m->next_heartbeat < m->next_power ? m->next_heartbeat : m->next_power;
        TW_TRY(device->engine->run(device->machine, until, end, observer, err));
        uint64_t now = tw_device_cycles(device);
        log_periodic(device, end->has_more && now < until ? until : now);
        /* Slices may be too short for the engine ever to ask. */
        if (slices % SLICES_PER_REPORT == 0)
            TW_TRY(tw_progress(observer, "simulate", now, 0, err));
    }
    log_power(device);
    return TW_OK;
}

void tw_monitor_finish(tw_device *device, int core)
{
    tw_monitor *monitor = &device->monitor;
    write_log(monitor, TW_LOG_INSTRUCTIONS, "# core instruction count\n");
    const uint64_t *counts = tw_device_view(device, core).instruction_counts;
    for (int i = 0; counts && is_on(monitor, TW_LOG_INSTRUCTIONS) && i < tw_instruction_count; i++)
        if (counts[i])
            write_log(monitor, TW_LOG_INSTRUCTIONS, "%d %s %" PRIu64 "\n", core,
                      tw_instructions[i].mnemonic, counts[i]);
    if (monitor->options->print_cycles) {
        char line[LONGEST_LINE];
        snprintf(line, sizeof line, "core %d: %.512s took %" PRIu64 " cycles\n", core,
                 device->cores[core].entry, tw_device_counters(device, core, TW_ALL_REGIONS).total);
        tw_monitor_write(monitor, TW_STDOUT, line, strlen(line));
    }
}

tw_status tw_monitor_flush(tw_monitor *monitor, tw_error *err)
{
    for (tw_log log = 0; log < TW_LOG_COUNT; log++) {
        FILE *file = monitor->files[log];
        if (file && (fflush(file) != 0 || ferror(file))) {
            clearerr(file);
            return tw_fail(err, TW_ERROR_IO, "%s could not be written: %s",
                           monitor->options->targets[log], strerror(errno));
        }
    }
    return TW_OK;
}

/* Launches, interrupts and faults. */
#include "runtime/device.h"

#include <stdlib.h>
#include <string.h>

_Static_assert(TW_EVERY_CORE - TW_ALL_CORES == 0, "cores are passed on as they are");

static void note_returns(tw_device *device)
{
    for (int i = 0; i < device->core_count; i++) {
        tw_device_core *core = &device->cores[i];
        if (core->is_launched && tw_device_view(device, i).state == TW_CORE_IDLE) {
            core->is_launched = false;
            core->is_warm |= strcmp(core->entry, TW_WARM_UP_ENTRY) == 0;
            core->is_reset |= strcmp(core->entry, TW_RESET_ENTRY) == 0;
            tw_monitor_finish(device, i);
        }
    }
}

static void call_handlers(tw_device *device)
{
    device->in_handler = true;
    for (int i = 0; i < device->core_count; i++) {
        tw_device_core *core = &device->cores[i];
        if (tw_device_view(device, i).state != TW_CORE_PAUSED || core->interrupt_is_known)
            continue;
        core->interrupt_is_known = true;
        if (core->handler)
            core->handler(core->handler_context, i);
    }
    device->in_handler = false;
}

static void release_paused_cores(tw_device *device)
{
    device->engine->resume(device->machine);
    for (int i = 0; i < device->core_count; i++)
        device->cores[i].interrupt_is_known = false;
}

static tw_status run_cores(tw_device *device, const tw_observer *observer, tw_error *err)
{
    device->warned.observer = observer;
    for (bool again = false;; again = true) {
        /* Interrupts may come too thick for the engine ever to ask the observer. */
        tw_status status =
            again ? tw_progress(observer, "simulate", tw_device_cycles(device), 0, err) : TW_OK;
        tw_run_end end = {0};
        if (status == TW_OK)
            status = tw_gdb_enter(device->gdb, observer, err);
        if (status == TW_OK)
            status = tw_monitor_run(device, &end, observer, err);
        if (status == TW_ERROR_FAULT)
            tw_explain_fault(device, &end.fault, err);
        status = tw_gdb_leave(device->gdb, status, &end.fault, err);
        if (status != TW_OK) {
            tw_device_stop(device);
            tw_error lesser;
            tw_monitor_flush(&device->monitor, &lesser);
            return status;
        }
        note_returns(device);
        TW_TRY(tw_monitor_flush(&device->monitor, err));
        device->resume_is_asked = false;
        call_handlers(device);
        if (!device->resume_is_asked)
            return TW_OK;
        release_paused_cores(device);
    }
}

static tw_status check_launch(const tw_device *device, int core, tw_core_range *cores,
                              tw_error *err)
{
    if (device->in_handler)
        return tw_fail(err, TW_ERROR_INPUT, "an interrupt handler cannot run a kernel");
    if (!device->kernel)
        return tw_fail(err, TW_ERROR_INPUT, "no kernel is loaded");
    TW_TRY(tw_device_cores(device, core, cores, err));
    for (int i = cores->first; i < cores->end; i++)
        if (device->cores[i].is_launched)
            return tw_fail(err, TW_ERROR_INPUT,
                           "core %d is paused in %s: resume or stop that kernel first", i,
                           device->cores[i].entry);
    /* A network has shared out its work and its memory among a fixed number of cores. */
    tw_hardware built = tw_program_hardware(device->program);
    int planned = built.cores * built.clusters;
    int launched = cores->end - cores->first;
    if (tw_program_network(device->program) && launched != planned)
        return tw_fail(err, TW_ERROR_INPUT,
                       "the network was compiled for %d core%s, and cannot run on %d%s", planned,
                       planned == 1 ? "" : "s", launched, planned == 1 ? ": name one core" : "");
    return TW_OK;
}

/* A network may expect weights or states in the L2 of the cluster that it runs on. */
static tw_status check_readiness(const tw_device *device, const char *entry, int core,
                                 tw_error *err)
{
    const tw_program *program = device->program;
    if (!tw_program_network(program) || strcmp(entry, TW_NETWORK_ENTRY) != 0)
        return TW_OK;
    bool is_warm = !tw_program_symbol(program, TW_WARM_UP_ENTRY);
    bool is_reset = program->manifest->state_count == 0;
    int first = core - core % device->hardware.cores;
    for (int i = first; i < first + device->hardware.cores; i++) {
        is_warm |= device->cores[i].is_warm;
        is_reset |= device->cores[i].is_reset;
    }
    if (!is_warm)
        return tw_fail(err, TW_ERROR_INPUT,
                       "the network was compiled for steady state: run " TW_WARM_UP_ENTRY " first");
    if (!is_reset)
        return tw_fail(err, TW_ERROR_INPUT, "the network has state: run " TW_RESET_ENTRY " first");
    return TW_OK;
}

tw_status tw_device_run(tw_device *device, const char *entry, const tw_argument *arguments,
                        int count, int core, const tw_observer *observer, tw_error *err)
{
    tw_core_range cores;
    const tw_symbol *function;
    TW_TRY(check_launch(device, core, &cores, err));
    TW_TRY(tw_find_entry_point(device->program, entry, &function, err));
    TW_TRY(check_readiness(device, entry, cores.first, err));
    uint32_t *words = calloc((size_t)count + 1, sizeof *words);
    if (!words)
        return tw_out_of_memory(err);
    tw_status status = tw_arguments_encode(device, function, arguments, count, words, err);
    if (status == TW_OK)
        status =
            device->engine->launch(device->machine, core, function->address, words, count, err);
    free(words);
    TW_TRY(status);
    for (int i = cores.first; i < cores.end; i++) {
        device->cores[i].entry = function->name;
        device->cores[i].is_launched = true;
    }
    device->warned.count = 0;
    tw_monitor_start(device);
    return run_cores(device, observer, err);
}

tw_status tw_device_resume(tw_device *device, const tw_observer *observer, tw_error *err)
{
    if (!tw_device_is_paused(device, TW_EVERY_CORE))
        return tw_fail(err, TW_ERROR_INPUT, "no core is paused, so there is nothing to resume");
    if (device->in_handler) {
        device->resume_is_asked = true;
        return TW_OK;
    }
    release_paused_cores(device);
    return run_cores(device, observer, err);
}

void tw_device_stop(tw_device *device)
{
    tw_gdb_abandon(device->gdb);
    device->engine->stop(device->machine);
    device->resume_is_asked = false;
    for (int i = 0; i < device->core_count; i++)
        device->cores[i].is_launched = device->cores[i].interrupt_is_known = false;
}

bool tw_device_is_paused(const tw_device *device, int core)
{
    for (int i = 0; i < device->core_count; i++)
        if ((core == i || core == TW_EVERY_CORE) &&
            tw_device_view(device, i).state == TW_CORE_PAUSED)
            return true;
    return false;
}

tw_status tw_device_on_interrupt(tw_device *device, int core, tw_interrupt_handler handler,
                                 void *context, tw_error *err)
{
    tw_core_range cores;
    TW_TRY(tw_device_cores(device, core, &cores, err));
    for (int i = cores.first; i < cores.end; i++) {
        device->cores[i].handler = handler;
        device->cores[i].handler_context = context;
    }
    return TW_OK;
}

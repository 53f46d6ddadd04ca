/* The list of engines, and the simulator as one of them. */
#include "runtime/engine.h"

#include <stdio.h>
#include <string.h>

static const tw_engine *const engines[] = {&tw_sim_engine, &tw_rtl_engine};

tw_status tw_engine_find(const char *name, const tw_engine **out, tw_error *err)
{
    char names[64] = "";
    for (size_t i = 0; i < sizeof engines / sizeof engines[0]; i++) {
        if (strcmp(name, engines[i]->name) == 0) {
            *out = engines[i];
            return TW_OK;
        }
        size_t length = strlen(names);
        snprintf(names + length, sizeof names - length, i ? ", %s" : "%s", engines[i]->name);
    }
    return tw_fail(err, TW_ERROR_INPUT, "there is no engine '%s': choose from %s", name, names);
}

static tw_status sim_open(const tw_engine_setup *setup, void **machine, tw_error *err)
{
    const tw_device_options *options = setup->options;
    if (*options->waves || options->stall_seed != TW_NO_STALLS)
        return tw_fail(err, TW_ERROR_INPUT, "%s needs the engine 'rtl'",
                       *options->waves ? "waves" : "rtl-stalls");
    const tw_sim_options settings = {.check_races = options->check_races,
                                     .profile_pcs = options->profile || setup->on_instruction,
                                     .random_init = options->random_init,
                                     .seed = options->seed,
                                     .cycle_limit = options->cycle_limit,
                                     .drain_timeout = options->drain_timeout,
                                     .stack_bytes = options->stack_bytes,
                                     .threads = options->threads,
                                     .print = setup->print,
                                     .on_access = setup->on_access,
                                     .on_event = setup->on_event,
                                     .before_instruction = setup->before_instruction,
                                     .on_instruction = setup->on_instruction,
                                     .on_hazard = setup->on_hazard,
                                     .context = setup->context};
    tw_sim *sim;
    TW_TRY(tw_sim_create(setup->hardware, &settings, &sim, err));
    *machine = sim;
    return TW_OK;
}

static void sim_close(void *sim)
{
    tw_sim_free(sim);
}

static const char *sim_simd(const void *sim)
{
    return tw_sim_simd(sim);
}

static tw_status sim_map(void *sim, uint32_t address, size_t size, tw_error *err)
{
    return tw_sim_map(sim, address, size, err);
}

static void sim_unmap(void *sim, uint32_t address, size_t size)
{
    tw_sim_unmap(sim, address, size);
}

static tw_status sim_write(void *sim, uint32_t address, const void *data, size_t size,
                           tw_error *err)
{
    return tw_sim_write(sim, address, data, size, err);
}

static tw_status sim_read(void *sim, uint32_t address, void *data, size_t size, tw_error *err)
{
    return tw_sim_read(sim, address, data, size, err);
}

static tw_status sim_load(void *sim, const tw_program *program, uint32_t offset, tw_error *err)
{
    return tw_sim_load(sim, program, offset, err);
}

static tw_status sim_launch(void *sim, int core, uint32_t entry, const uint32_t *arguments,
                            int argument_count, tw_error *err)
{
    return tw_sim_launch(sim, core, entry, arguments, argument_count, err);
}

static tw_status sim_run(void *sim, uint64_t until, tw_run_end *end, const tw_observer *observer,
                         tw_error *err)
{
    tw_status status = tw_sim_run_until(sim, until, &end->has_more, observer, err);
    end->fault = tw_sim_last_fault(sim);
    return status;
}

static void sim_resume(void *sim)
{
    tw_sim_resume(sim, TW_ALL_CORES);
}

static void sim_stop(void *sim)
{
    tw_sim_stop(sim);
}

static uint64_t sim_cycles(const void *sim)
{
    return tw_sim_cycles(sim);
}

static tw_core_view sim_core(void *sim, int core)
{
    return (tw_core_view){.state = tw_sim_state(sim, core),
                          .parameters = tw_sim_parameters(sim, core),
                          .region_count = tw_sim_region_count(sim, core),
                          .pc_profile = tw_sim_pc_profile(sim, core),
                          .instruction_counts = tw_sim_instruction_counts(sim, core)};
}

static tw_counters sim_counters(const void *sim, int core, int region)
{
    return region == TW_ALL_REGIONS ? tw_sim_counters(sim, core) : tw_sim_region(sim, core, region);
}

const tw_engine tw_sim_engine = {
    .name = "sim",
    .open = sim_open,
    .close = sim_close,
    .simd = sim_simd,
    .map = sim_map,
    .unmap = sim_unmap,
    .write = sim_write,
    .read = sim_read,
    .load = sim_load,
    .launch = sim_launch,
    .run = sim_run,
    .resume = sim_resume,
    .stop = sim_stop,
    .cycles = sim_cycles,
    .core = sim_core,
    .counters = sim_counters,
};

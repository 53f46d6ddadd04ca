/* A sample for each cluster through the simulator. Their buffers go in external memory, above the
 * program. */
#include "job/run.h"

#include "base/text.h"
#include "job/custom_ops.h"
#include "report/bounds.h"

#include <math.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>

/* So that a damaged program cannot run for ever, by default it gets this much of its bound. */
#define LIMIT_OVER_BOUND 1e4
#define LIMIT_AT_LEAST 2e9

static uint64_t cycle_limit(const tw_job *job)
{
    if (job->settings.cycle_limit)
        return (uint64_t)job->settings.cycle_limit;
    double bound = tw_network_bound(job->network, &job->hardware).cycles;
    return (uint64_t)fmin(LIMIT_AT_LEAST + LIMIT_OVER_BOUND * fmax(bound, 0), 1e15);
}

static const char *stored_as(const tw_job *job, int port)
{
    bool is_input = port < job->input_count;
    const json_t *ports = json_object_get(job->network, is_input ? "inputs" : "outputs");
    return tw_json_string(json_array_get(ports, is_input ? port : port - job->input_count),
                          "stored_as");
}

static tw_fx_type port_type(const tw_job *job, int port)
{
    const char *name = stored_as(job, port);
    return !strcmp(name, "uint8") ? TW_FX_U8 : !strcmp(name, "int8") ? TW_FX_I8 : TW_FX_I32;
}

static size_t port_bytes(const tw_job *job, int port)
{
    return tw_io_count(&job->inputs[port]) * tw_fx_type_size(port_type(job, port));
}

static tw_status write_input(const tw_sample *sample, tw_sim *sim, int port, uint32_t address,
                             tw_error *err)
{
    const tw_job *job = sample->job;
    size_t count = tw_io_count(&job->inputs[port]);
    int32_t *values = malloc((count + 1) * sizeof *values);
    if (!values)
        return tw_out_of_memory(err);
    tw_fix_input(sample, port, values);
    /* Words are narrowed where they are, from the first to the last. */
    tw_fx_type type = port_type(job, port);
    tw_fx_bounds limits = tw_fx_type_bounds(type);
    for (size_t i = 0; type != TW_FX_I32 && i < count; i++)
        ((uint8_t *)values)[i] = (uint8_t)tw_min(tw_max(values[i], limits.min), limits.max);
    tw_status status = tw_sim_write(sim, address, values, port_bytes(job, port), err);
    free(values);
    return status;
}

static tw_status read_output(const tw_job *job, tw_sim *sim, int port, uint32_t address,
                             int32_t *values, tw_error *err)
{
    TW_TRY(tw_sim_read(sim, address, values, port_bytes(job, port), err));
    /* Bytes are widened where they are, from the last to the first. */
    tw_fx bytes = {.type = port_type(job, port), .data = values};
    for (size_t i = port_bytes(job, port); bytes.type != TW_FX_I32 && i-- > 0;)
        values[i] = tw_fx_element(&bytes, (int64_t)i);
    return TW_OK;
}

static tw_status call(const tw_job *job, tw_sim *sim, const char *function,
                      const uint32_t *arguments, int count, const tw_observer *observer,
                      tw_error *err)
{
    uint32_t entry = tw_program_symbol(job->program, function)->address;
    TW_TRY(tw_sim_launch(sim, TW_ALL_CORES, entry, arguments, count, err));
    TW_TRY(tw_sim_run(sim, observer, err));
    if (tw_sim_state(sim, 0) != TW_CORE_IDLE)
        return tw_fail(err, TW_ERROR_FAULT, "the program paused for an interrupt");
    return TW_OK;
}

/* An unmapped gap lies before each buffer, so that running off its end is a fault. */
static tw_status map_ports(const tw_job *job, tw_sim *sim, uint32_t *addresses, tw_error *err)
{
    int64_t address = job->program->ext_end;
    for (int i = 0; i < job->input_count + job->output_count; i++) {
        int64_t size = (int64_t)port_bytes(job, i) * job->hardware.clusters;
        address = tw_round_up(address, TW_MAP_GRANULE) + TW_MAP_GRANULE;
        if (address + size > TW_EXT_END)
            return tw_fail(err, TW_ERROR_UNSUPPORTED,
                           "the program, its inputs and its outputs exceed the %u MB of external "
                           "memory",
                           TW_EXT_END >> 20);
        addresses[i] = (uint32_t)address;
        TW_TRY(tw_sim_map(sim, addresses[i], (size_t)size, err));
        address += size;
    }
    return TW_OK;
}

/* A cluster for which no sample is left repeats the last, so that every wave costs the same. */
static tw_status execute(const tw_run *run, int first, tw_sim *sim, uint32_t *addresses,
                         const tw_observer *observer, tw_error *err)
{
    const tw_job *job = run->job;
    TW_TRY(tw_sim_load(sim, job->program, 0, err));
    TW_TRY(map_ports(job, sim, addresses, err));
    if (tw_program_symbol(job->program, TW_WARM_UP_ENTRY))
        TW_TRY(call(job, sim, TW_WARM_UP_ENTRY, NULL, 0, observer, err));
    int ports = job->input_count + job->output_count, clusters = job->hardware.clusters;
    for (int c = 0; c < clusters; c++)
        for (int i = 0; i < job->input_count; i++)
            TW_TRY(write_input(run->items[tw_min(first + c, run->item_count - 1)].sample, sim, i,
                               addresses[i] + c * port_bytes(job, i), err));
    TW_TRY(call(job, sim, TW_NETWORK_ENTRY, addresses, ports, observer, err));
    for (int c = 0; c < clusters && first + c < run->item_count; c++)
        for (int i = job->input_count; i < ports; i++)
            TW_TRY(read_output(
                job, sim, i, addresses[i] + c * port_bytes(job, i),
                run->items[first + c].outputs[TW_STAGE_COMPILED][i - job->input_count], err));
    return TW_OK;
}

/* The slowest core's cycles, and the events of the average cluster. */
static tw_counters of_one_inference(const tw_job *job, tw_counters counters)
{
    for (int event = 0; event < TW_EVENT_COUNT; event++)
        counters.events[event] /= (uint64_t)job->hardware.clusters;
    return counters;
}

static tw_status keep_profile(tw_run *run, const tw_sim *sim, tw_error *err)
{
    size_t count = json_array_size(json_object_get(run->job->network, "layers")) + 1;
    run->regions = TW_NEW(&run->arena, tw_counters, count);
    run->simd = tw_arena_printf(&run->arena, "%s", tw_sim_simd(sim));
    if (!run->regions || !run->simd)
        return tw_out_of_memory(err);
    for (uint32_t i = 0; i < count && i < tw_sim_region_count(sim, TW_ALL_CORES); i++)
        run->regions[i] = of_one_inference(run->job, tw_sim_region(sim, TW_ALL_CORES, i));
    run->hardware = run->job->hardware;
    return TW_OK;
}

tw_status tw_simulate(tw_run *run, int first, const tw_observer *observer, tw_error *err)
{
    const tw_job *job = run->job;
    const tw_hardware *hw = &job->hardware;
    tw_sim_options options = {.check_races = run->checks_races,
                              .cycle_limit = cycle_limit(job),
                              .threads = omp_in_parallel() ? 1 : omp_get_max_threads()};
    if (first == 0 && job->settings.trace) {
        tw_trace_free(run->trace);
        if (!(options.context = run->trace = tw_trace_new()))
            return tw_out_of_memory(err);
        options.on_event = tw_trace_record;
    }
    tw_sim *sim;
    TW_TRY(tw_sim_create(hw, &options, &sim, err));
    uint32_t *addresses = calloc(job->input_count + job->output_count + 1, sizeof *addresses);
    tw_status status =
        addresses ? execute(run, first, sim, addresses, observer, err) : tw_out_of_memory(err);
    for (int i = first; status == TW_OK && i < first + hw->clusters && i < run->item_count; i++)
        run->items[i].counters = of_one_inference(job, tw_sim_counters(sim, TW_ALL_CORES));
    run->items[first].custom_ops = NULL;
    if (status == TW_OK && run->checks_custom_ops)
        status = tw_custom_ops_capture(run, first, sim, err);
    if (status == TW_OK && first == 0)
        status = keep_profile(run, sim, err);
    free(addresses);
    tw_sim_free(sim);
    return status;
}

/* A sample for each cluster through the compiled program. */
#include "job/run.h"

#include "job/custom_ops.h"
#include "job/session.h"
#include "report/bounds.h"

#include <math.h>
#include <omp.h>
#include <stdlib.h>

/* So that a damaged program cannot run for ever, by default it gets this much of its bound. */
#define LIMIT_OVER_BOUND 1e4
#define LIMIT_AT_LEAST 2e9
#define LIMIT_AT_MOST 1e15

static tw_device_options device_options(const tw_job *job, const tw_entry *network)
{
    double bound = tw_network_bound(network, &job->hardware).cycles;
    double usual_limit = fmin(LIMIT_AT_LEAST + LIMIT_OVER_BOUND * bound, LIMIT_AT_MOST);
    tw_device_options options;
    tw_device_options_init(&options);
    options.cycle_limit =
        job->settings.cycle_limit ? job->settings.cycle_limit : (int64_t)usual_limit;
    options.warn_races = false;
    options.threads = omp_in_parallel() ? 1 : omp_get_max_threads();
    return options;
}

tw_status tw_job_device_options(const tw_job *job, const tw_entry *entry, bool is_first,
                                tw_device_options *options, tw_error *err)
{
    const tw_settings *settings = &job->settings;
    *options = device_options(job, entry);
    options->warn_races = is_first;
    if (settings->engine)
        TW_TRY(tw_device_options_set(options, "engine", settings->engine, err));
    if (settings->stall_seed)
        TW_TRY(tw_device_options_set(options, "rtl-stalls", settings->stall_seed, err));
    if (settings->gdb_port && is_first)
        TW_TRY(tw_device_options_set(options, "gdb", settings->gdb_port, err));
    if (settings->waves && is_first)
        TW_TRY(tw_device_options_set(options, "waves", settings->waves, err));
    return TW_OK;
}

static tw_status write_inputs(tw_runner *runner, const tw_sample *sample, int cluster,
                              tw_error *err)
{
    const tw_job *job = sample->job;
    for (int i = 0; i < job->input_count; i++) {
        int32_t *values = malloc(tw_io_count(&job->inputs[i]) * sizeof *values);
        if (!values)
            return tw_out_of_memory(err);
        tw_fix_input_as(sample, i, runner->entry->ports[i].frac_bits, values);
        tw_status status = tw_runner_write(runner, i, cluster, values, err);
        free(values);
        TW_TRY(status);
    }
    return TW_OK;
}

static tw_status keep_profile(tw_run *run, const tw_runner *runner, tw_error *err)
{
    TW_GUARD(&run->arena, err);
    const tw_device *device = runner->device;
    int count = runner->entry->layer_count + 1;
    run->regions = TW_NEW(&run->arena, tw_counters, count);
    for (int i = 0; i < count; i++)
        run->regions[i] = tw_runner_counters(runner, i);
    run->engine = device->engine->name;
    run->simd = device->engine->simd(device->machine);
    run->hardware = device->hardware;
    return TW_OK;
}

/* A cluster for which no sample is left repeats the last, so that every wave costs the same. */
static tw_status run_wave(tw_run *run, int first, tw_runner *runner, tw_error *err)
{
    const tw_job *job = run->job;
    tw_run_item *items = &run->items[first];
    int count = run->stream ? 1 : (int)tw_min(job->hardware.clusters, run->item_count - first);
    for (int c = 0; c < job->hardware.clusters; c++)
        TW_TRY(write_inputs(runner, items[tw_min(c, count - 1)].sample, c, err));
    TW_TRY(tw_runner_run(runner, err));
    for (int c = 0; c < count; c++) {
        items[c].counters = tw_runner_counters(runner, TW_ALL_REGIONS);
        for (int i = 0; i < job->output_count; i++)
            TW_TRY(tw_runner_read(runner, job->input_count + i, c,
                                  items[c].outputs[TW_STAGE_COMPILED][i], err));
    }
    if (run->checks_custom_ops)
        TW_TRY(tw_custom_ops_capture(run, first, runner, err));
    return first == 0 ? keep_profile(run, runner, err) : TW_OK;
}

static void record_event(void *memory, const tw_sim_event *event)
{
    tw_trace *trace = ((tw_stream_memory *)memory)->trace;
    if (trace)
        tw_trace_record(trace, event);
}

static tw_status open_runner(const tw_run *run, bool is_first, tw_stream_memory *memory,
                             const tw_observer *observer, tw_error *err)
{
    const tw_job *job = run->job;
    tw_device_options options;
    TW_TRY(tw_job_device_options(job, job->network, is_first, &options, err));
    options.check_races = run->checks_races;
    if (is_first && job->settings.trace) {
        options.on_event = record_event;
        options.event_context = memory;
    }
    return tw_runner_open(&memory->runner, job->kernel, &job->hardware, &options, observer, err);
}

static tw_status simulate_with(tw_run *run, int first, tw_stream_memory *memory,
                               const tw_observer *observer, tw_error *err)
{
    if (!memory->runner.device)
        TW_TRY(open_runner(run, first == 0, memory, observer, err));
    if (first == 0 && run->job->settings.trace) {
        tw_trace_free(run->trace);
        if (!(memory->trace = run->trace = tw_trace_new()))
            return tw_out_of_memory(err);
    }
    run->items[first].custom_ops = NULL;
    memory->runner.observer = observer;
    tw_status status = run_wave(run, first, &memory->runner, err);
    memory->trace = NULL;
    return status;
}

tw_status tw_simulate(tw_run *run, int first, const tw_observer *observer, tw_error *err)
{
    tw_stream_memory cold = {0};
    tw_status status = simulate_with(run, first, run->stream ? run->stream : &cold, observer, err);
    tw_stream_memory_clear(&cold);
    return status;
}

static tw_status run_on_noise(tw_runner *runner, tw_sample *sample, tw_error *err)
{
    TW_TRY(tw_sample_noise(sample, err));
    for (int c = 0; c < sample->job->hardware.clusters; c++)
        TW_TRY(write_inputs(runner, sample, c, err));
    return tw_runner_run(runner, err);
}

tw_status tw_simulate_cycles(const tw_job *job, const tw_kernel *kernel, uint64_t *cycles,
                             tw_error *err)
{
    tw_sample *sample;
    TW_TRY(tw_sample_new(job, &sample, err));
    tw_device_options options = device_options(job, tw_program_network(kernel->programs[0]));
    tw_runner runner;
    tw_status status =
        tw_runner_open(&runner, kernel, &job->hardware, &options, &job->observer, err);
    if (status == TW_OK)
        status = run_on_noise(&runner, sample, err);
    if (status == TW_OK)
        *cycles = tw_runner_counters(&runner, TW_ALL_REGIONS).total;
    tw_runner_close(&runner);
    tw_sample_free(sample);
    return status;
}

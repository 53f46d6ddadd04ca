/* Evaluates a job's stages on samples, side by side on the host's cores. */
#include "job/run.h"

#include "graph/eval.h"
#include "job/accuracy.h"
#include "job/custom_ops.h"
#include "job/session.h"
#include "lower/lower.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

void tw_run_free(tw_run *run)
{
    if (!run)
        return;
    for (int i = 0; i < run->item_count; i++) {
        tw_sample_free(run->items[i].sample);
        tw_arena_free(&run->items[i].arena);
    }
    tw_trace_free(run->trace);
    tw_arena_free(&run->arena);
    free(run);
}

/* Takes over `sample`, on failure too. */
static tw_status add_item(tw_run *run, tw_sample *sample, tw_error *err)
{
    tw_run_item *items = tw_arena_grow(&run->arena, run->items, run->item_count, sizeof *items);
    if (!items) {
        tw_sample_free(sample);
        return tw_out_of_memory(err);
    }
    items[run->item_count++].sample = sample;
    run->items = items;
    return TW_OK;
}

static tw_status start(const tw_job *job, tw_run **out, tw_error *err)
{
    TW_TRY(tw_job_require_model(job, err));
    if (!(*out = calloc(1, sizeof **out)))
        return tw_out_of_memory(err);
    (*out)->job = job;
    return TW_OK;
}

static tw_status finish(tw_run *run, tw_status status, tw_run **out, tw_error *err)
{
    if (status == TW_OK && run->item_count == 0)
        status = tw_fail(err, TW_ERROR_INPUT, "a run needs at least one sample");
    if (status == TW_OK)
        *out = run;
    else
        tw_run_free(run);
    return status;
}

static tw_status add_copies(tw_run *run, const tw_sample *const *samples, int count, tw_error *err)
{
    for (int i = 0; i < count; i++) {
        if (samples[i]->job != run->job)
            return tw_fail(err, TW_ERROR_INPUT, "sample %d belongs to another job", i);
        tw_sample *copy;
        TW_TRY(tw_sample_copy(samples[i], &copy, err));
        TW_TRY(add_item(run, copy, err));
    }
    return TW_OK;
}

tw_status tw_run_new_batch(const tw_job *job, const tw_sample *const *samples, int count,
                           tw_run **out, tw_error *err)
{
    tw_run *run;
    TW_TRY(start(job, &run, err));
    return finish(run, add_copies(run, samples, count, err), out, err);
}

tw_status tw_run_new(const tw_job *job, const tw_sample *sample, tw_run **out, tw_error *err)
{
    return tw_run_new_batch(job, &sample, 1, out, err);
}

static tw_status add_stream(tw_run *run, tw_samples *samples, tw_error *err)
{
    for (;;) {
        TW_TRY(tw_progress(&run->job->observer, "read samples", run->item_count,
                           tw_samples_count(samples), err));
        tw_sample *sample;
        bool ended;
        TW_TRY(tw_sample_new(run->job, &sample, err));
        tw_status status = tw_sample_take(sample, samples, &ended, err);
        if (status != TW_OK || ended) {
            tw_sample_free(sample);
            return status;
        }
        TW_TRY(add_item(run, sample, err));
    }
}

tw_status tw_run_new_folder(const tw_job *job, const char *path, tw_run **out, tw_error *err)
{
    tw_run *run;
    TW_TRY(start(job, &run, err));
    tw_sample_format format = tw_job_sample_format(job);
    tw_samples *samples = NULL;
    tw_status status = tw_samples_from_folder(&format, path, &job->observer, &samples, err);
    if (status == TW_OK)
        status = add_stream(run, samples, err);
    tw_samples_free(samples);
    return finish(run, status, out, err);
}

int tw_run_sample_count(const tw_run *run)
{
    return run->item_count;
}

tw_status tw_run_select(tw_run *run, int sample, tw_error *err)
{
    if (sample < 0 || sample >= run->item_count)
        return tw_fail(err, TW_ERROR_INPUT, "the run has no sample %d", sample);
    run->selected = sample;
    return TW_OK;
}

void tw_fix_input(const tw_sample *sample, int input, int32_t *values)
{
    tw_fix_input_as(sample, input, sample->job->inputs[input].frac_bits, values);
}

void tw_fix_input_as(const tw_sample *sample, int input, int frac_bits, int32_t *values)
{
    const tw_io *io = &sample->job->inputs[input];
    tw_encode_input(io->spec.dtype, sample->arrays[input], (int64_t)tw_io_count(io), frac_bits,
                    values);
}

static tw_status make_outputs(const tw_job *job, tw_run_item *item, tw_stage stage, tw_error *err)
{
    if (item->outputs[stage])
        return TW_OK;
    void **arrays = TW_NEW(&item->arena, void *, tw_outputs_with_states(job));
    if (!arrays)
        return tw_out_of_memory(err);
    for (int i = 0; i < job->output_count; i++) {
        const tw_io *io = &job->outputs[i];
        size_t size = stage < TW_STAGE_FIXED ? tw_dtype_size(io->spec.dtype) : sizeof(int32_t);
        if (!(arrays[i] = tw_arena_alloc(&item->arena, tw_io_count(io), size)))
            return tw_out_of_memory(err);
    }
    item->outputs[stage] = arrays;
    return TW_OK;
}

/* How many samples a stage takes at a time. */
static int wave_size(const tw_run *run, tw_stage stage)
{
    return stage == TW_STAGE_COMPILED && !run->stream ? run->job->hardware.clusters : 1;
}

static tw_status evaluate_fixed(tw_run *run, int index, const tw_host_states *states,
                                tw_arena *scratch, const tw_observer *observer, tw_error *err)
{
    const tw_job *job = run->job;
    tw_run_item *item = &run->items[index];
    const int32_t **inputs = TW_NEW(scratch, const int32_t *, tw_inputs_with_states(job));
    if (!inputs)
        return tw_out_of_memory(err);
    for (int i = 0; i < job->input_count; i++) {
        int32_t *values = TW_NEW(scratch, int32_t, tw_io_count(&job->inputs[i]));
        if (!values)
            return tw_out_of_memory(err);
        tw_fix_input(item->sample, i, values);
        inputs[i] = values;
    }
    for (int i = 0; i < job->state_count; i++)
        inputs[job->input_count + i] = states->now[i];
    if (run->checks_custom_ops)
        return tw_custom_ops_evaluate(run, index, inputs, observer, err);
    return tw_fx_eval(job->fixed, inputs, (int32_t *const *)item->outputs[TW_STAGE_FIXED], observer,
                      err);
}

/* The sample is left with its states, for those who look into one frame's layers later. */
static tw_status evaluate_graph(const tw_job *job, const tw_run_item *item, tw_stage stage,
                                const tw_host_states *states, tw_arena *scratch, tw_error *err)
{
    const void **inputs = TW_NEW(scratch, const void *, tw_inputs_with_states(job));
    if (!inputs)
        return tw_out_of_memory(err);
    for (int i = 0; i < tw_inputs_with_states(job); i++)
        inputs[i] =
            i < job->input_count ? item->sample->arrays[i] : states->now[i - job->input_count];
    if (stage == job->loaded)
        tw_host_states_show(job, states, item->sample->arrays);
    return tw_graph_eval(stage == TW_STAGE_FLOAT ? job->real : job->quantized, inputs,
                         item->outputs[stage], NULL, err);
}

static tw_status evaluate_on_host(tw_run *run, int index, tw_stage stage,
                                  const tw_observer *observer, tw_error *err)
{
    const tw_job *job = run->job;
    tw_run_item *item = &run->items[index];
    tw_host_states none = {0}, *states = run->stream ? &run->stream->states[stage] : &none;
    if (run->stream && !states->now)
        TW_TRY(tw_host_states_new(job, stage, &run->stream->arena, states, err));
    for (int i = 0; run->stream && i < job->state_count; i++)
        item->outputs[stage][job->output_count + i] = states->next[i];
    tw_arena scratch = {0};
    tw_status status = stage == TW_STAGE_FIXED
                           ? evaluate_fixed(run, index, states, &scratch, observer, err)
                           : evaluate_graph(job, item, stage, states, &scratch, err);
    tw_arena_free(&scratch);
    tw_host_states_advance(states);
    return status;
}

static tw_status evaluate_item(tw_run *run, int index, tw_stage stage, const tw_observer *observer,
                               tw_error *err)
{
    static const char *const activities[] = {"evaluate float", "evaluate INT8",
                                             "evaluate fixed point", "simulate"};
    const tw_job *job = run->job;
    TW_TRY(tw_progress(observer, activities[stage], 0, 0, err));
    for (int i = index; i < run->item_count && i < index + wave_size(run, stage); i++)
        TW_TRY(make_outputs(job, &run->items[i], stage, err));
    return stage == TW_STAGE_COMPILED ? tw_simulate(run, index, observer, err)
                                      : evaluate_on_host(run, index, stage, observer, err);
}

typedef struct batch {
    const tw_run *run;
    _Atomic int finished;
    _Atomic int first_failure; /* the number of samples when there is none */
} batch;

/* A batch's progress is in samples, whatever each one counts. */
static bool report_batch(void *context, const char *stage, uint64_t done, uint64_t total)
{
    (void)done, (void)total;
    batch *b = context;
    tw_error cancelled;
    return tw_progress(&b->run->job->observer, stage, b->finished, b->run->item_count,
                       &cancelled) == TW_OK;
}

static void warn_in_batch(void *context, const char *message)
{
    tw_warn(&((batch *)context)->run->job->observer, "%s", message);
}

static tw_status evaluate_batch(tw_run *run, tw_stage stage, tw_error *err)
{
    batch b = {run, 0, run->item_count};
    const tw_observer observer = {
        .progress = report_batch, .warning = warn_in_batch, .context = &b};
    int wave = wave_size(run, stage);
#pragma omp parallel for schedule(monotonic : dynamic) if (!run->stream)
    for (int i = 0; i < run->item_count; i += wave) {
        tw_error problem;
        if (i < b.first_failure && evaluate_item(run, i, stage, &observer, &problem) != TW_OK) {
#pragma omp critical(tw_batch)
            if (i < b.first_failure) {
                b.first_failure = i;
                *err = problem;
            }
        }
        b.finished += (int)tw_min(wave, run->item_count - i);
    }
    return b.first_failure == run->item_count ? TW_OK
                                              : tw_error_wrap(err, "sample %d", b.first_failure);
}

tw_status tw_run_compute(tw_run *run, tw_stage stage, tw_error *err)
{
    const tw_job *job = run->job;
    double started = tw_seconds_now();
    int threads = tw_threads_limit(job);
    tw_stream_memory from_zero = {0}, *continued = run->stream;
    if (!continued && job->state_count)
        run->stream = &from_zero;
    tw_status status = run->item_count <= wave_size(run, stage)
                           ? evaluate_item(run, 0, stage, &job->observer, err)
                           : evaluate_batch(run, stage, err);
    run->stream = continued;
    tw_stream_memory_clear(&from_zero);
    tw_threads_restore(threads);
    if (stage == TW_STAGE_COMPILED)
        run->simulate_seconds = tw_seconds_now() - started;
    return status;
}

tw_status tw_run_evaluate(tw_run *run, tw_stage stage, tw_error *err)
{
    TW_TRY(tw_job_require(run->job, stage, err));
    run->evaluated[stage] = false;
    TW_TRY(tw_run_compute(run, stage, err));
    run->evaluated[stage] = true;
    int threads = tw_threads_limit(run->job);
    tw_status status = tw_run_warn_of_accuracy(run, err);
    tw_threads_restore(threads);
    return status;
}

tw_status tw_run_require(const tw_run *run, tw_stage stage, tw_error *err)
{
    TW_TRY(tw_job_require(run->job, stage, err));
    if (!run->evaluated[stage])
        return tw_fail(err, TW_ERROR_INPUT, "the run has not evaluated the %s model",
                       tw_stage_name(stage));
    return TW_OK;
}

static void read_values(const tw_run *run, int item, tw_stage stage, int output, size_t first,
                        size_t count, double *values)
{
    const tw_io *io = &run->job->outputs[output];
    const void *data = run->items[item].outputs[stage][output];
    if (stage >= TW_STAGE_FIXED) {
        double unit = ldexp(1, -io->frac_bits);
        for (size_t i = 0; i < count; i++)
            values[i] = unit * ((const int32_t *)data)[first + i];
    } else if (io->spec.dtype == TW_FLOAT) {
        for (size_t i = 0; i < count; i++)
            values[i] = ((const float *)data)[first + i];
    } else {
        for (size_t i = 0; i < count; i++)
            values[i] = tw_element(io->spec.dtype, data, (int64_t)(first + i));
    }
}

double tw_run_value(const tw_run *run, int item, tw_stage stage, int output, size_t index)
{
    double value;
    read_values(run, item, stage, output, index, 1, &value);
    return value;
}

void tw_run_add_errors(const tw_run *run, int item, int output, tw_stage stage, tw_stage reference,
                       int64_t first, int64_t end, bool skips_infinities, tw_snr *snr)
{
    enum { BLOCK = 512 };
    double expected[BLOCK], actual[BLOCK];
    tw_snr sums = *snr;
    for (int64_t at = first; at < end; at += BLOCK) {
        size_t count = (size_t)tw_min(BLOCK, end - at);
        read_values(run, item, reference, output, (size_t)at, count, expected);
        read_values(run, item, stage, output, (size_t)at, count, actual);
        for (size_t i = 0; i < count; i++) {
            if (!skips_infinities)
                tw_snr_add(&sums, expected[i], actual[i]);
            else if (isfinite(expected[i]))
                tw_snr_add(&sums, expected[i], isfinite(actual[i]) ? actual[i] : 0);
        }
    }
    *snr = sums;
}

static tw_status require_output(const tw_run *run, tw_stage stage, int index, tw_error *err)
{
    if (!tw_job_output(run->job, index))
        return tw_fail(err, TW_ERROR_INPUT, "the model has no output %d", index);
    return tw_run_require(run, stage, err);
}

tw_status tw_run_output(const tw_run *run, tw_stage stage, int index, double *values, tw_error *err)
{
    TW_TRY(require_output(run, stage, index, err));
    read_values(run, run->selected, stage, index, 0, tw_io_count(&run->job->outputs[index]),
                values);
    return TW_OK;
}

tw_status tw_run_fixed_output(const tw_run *run, tw_stage stage, int index, int32_t *values,
                              tw_error *err)
{
    TW_TRY(require_output(run, stage, index, err));
    if (stage < TW_STAGE_FIXED)
        return tw_fail(err, TW_ERROR_INPUT, "the %s model's outputs are not in fixed point",
                       tw_stage_name(stage));
    memcpy(values, run->items[run->selected].outputs[stage][index],
           tw_io_count(&run->job->outputs[index]) * sizeof *values);
    return TW_OK;
}

tw_status tw_run_fixed_input(const tw_run *run, int index, int32_t *values, tw_error *err)
{
    if (!run->job->program)
        TW_TRY(tw_job_require(run->job, TW_STAGE_FIXED, err));
    if (!tw_job_input(run->job, index))
        return tw_fail(err, TW_ERROR_INPUT, "the model has no input %d", index);
    tw_fix_input(run->items[run->selected].sample, index, values);
    return TW_OK;
}

uint64_t tw_run_cycles(const tw_run *run)
{
    uint64_t most = 0;
    for (int i = 0; i < run->item_count; i++)
        most = run->items[i].counters.total > most ? run->items[i].counters.total : most;
    return most;
}

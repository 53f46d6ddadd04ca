/*
 * Samples are evaluated in waves, one a thread. Each fills statistics of its own, and those are
 * merged in the order of the samples, so the result is the same on any number of threads.
 */
#include "quant/calibrate.h"

#include "graph/eval.h"

#include <omp.h>
#include <string.h>

/* Each thread holds a sample's live tensors, so more would cost memory for little. */
enum { MAX_THREADS = 32 };

typedef struct sample_slot {
    void **arrays; /* its own, for samples that are not held */
    void **sample;
    int64_t index;  /* of that sample */
    void **outputs; /* NULL unless it is kept as an example */
    tw_statistics *survey;
    tw_status status;
    tw_error error;
} sample_slot;

tw_statistics *tw_survey_new(const tw_graph *graph, tw_arena *arena)
{
    return TW_NEW(arena, tw_statistics, graph->tensor_count);
}

void tw_survey_histogram(tw_statistics *stats, tw_arena *arena)
{
    if (!stats->histogram)
        stats->histogram = TW_NEW(arena, tw_histogram, 1);
}

void tw_survey_channels(tw_statistics *stats, tw_channels channels, tw_arena *arena)
{
    if (stats->moments)
        return;
    stats->channels = channels;
    stats->moments = TW_NEW(arena, tw_moments, channels.count);
}

const tw_moments *tw_survey_moments(const tw_statistics *stats, tw_channels channels)
{
    bool same =
        stats->channels.count == channels.count && stats->channels.stride == channels.stride;
    return same ? stats->moments : NULL;
}

static tw_statistics *survey_like(const tw_graph *graph, const tw_statistics *model,
                                  tw_arena *arena)
{
    tw_statistics *survey = tw_survey_new(graph, arena);
    for (int id = 0; id < graph->tensor_count; id++) {
        if (model[id].histogram)
            tw_survey_histogram(&survey[id], arena);
        if (model[id].moments)
            tw_survey_channels(&survey[id], model[id].channels, arena);
        survey[id].excerpt = model[id].excerpt;
    }
    return survey;
}

void **tw_new_arrays(tw_tensor *const *tensors, int count, tw_arena *arena)
{
    void **arrays = TW_NEW(arena, void *, count + 1);
    for (int i = 0; i < count; i++)
        arrays[i] = tw_arena_alloc(arena, tw_tensor_bytes(tensors[i]) + 1, 1);
    return arrays;
}

static void **new_sample(const tw_graph *graph, tw_arena *arena)
{
    return tw_new_arrays(graph->inputs, graph->input_count, arena);
}

tw_status tw_calibration_hold(tw_calibration *calibration, const tw_graph *graph, tw_arena *arena,
                              tw_error *err)
{
    while (calibration->held_count < TW_PILOT_SAMPLES && !calibration->ended) {
        void **sample = new_sample(graph, arena);
        TW_TRY(tw_samples_next(calibration->samples, sample, &calibration->ended, err));
        if (!calibration->ended)
            calibration->held[calibration->held_count++] = sample;
    }
    return TW_OK;
}

/* Multiples of the golden ratio: however many samples come, those of least rank spread evenly. */
static uint32_t rank_of(int64_t index)
{
    return (uint32_t)(index + 1) * 0x9e3779b9u;
}

/* Keeps the examples in the order of their ranks. The outputs are filled in later. */
static void offer_example(tw_calibration *c, const tw_graph *graph, const sample_slot *s,
                          tw_arena *arena)
{
    if (c->example_count < c->most_examples)
        *TW_PUSH(arena, c->examples, c->example_count) =
            (tw_example){new_sample(graph, arena),
                         .outputs = tw_new_arrays(graph->outputs, graph->output_count, arena)};
    else if (!c->example_count ||
             rank_of(c->examples[c->example_count - 1].index) < rank_of(s->index))
        return;
    int place = c->example_count - 1;
    tw_example example = c->examples[place];
    for (; place > 0 && rank_of(c->examples[place - 1].index) > rank_of(s->index); place--)
        c->examples[place] = c->examples[place - 1];
    example.index = s->index;
    for (int i = 0; i < graph->input_count; i++)
        memcpy(example.inputs[i], s->sample[i], tw_tensor_bytes(graph->inputs[i]));
    c->examples[place] = example;
}

static void **kept_outputs(const tw_calibration *c, int64_t index)
{
    for (int i = 0; i < c->example_count; i++)
        if (c->examples[i].index == index)
            return c->examples[i].outputs;
    return NULL;
}

/*
 * Equalization magnifies the channels that were quiet in the samples that it saw. A third of the
 * samples is kept from it, so that the ranges show how far others then reach.
 */
static int64_t pilot_count(const tw_calibration *c)
{
    int64_t total = c->ended ? c->held_count : tw_samples_count(c->samples);
    return total > 1 ? tw_min(c->held_count, total * 2 / 3) : c->held_count;
}

/* Gives the slot sample number `index`, or none when there are no more. */
static tw_status load(tw_calibration *calibration, const tw_graph *graph, int64_t index,
                      bool pilots_only, sample_slot *s, tw_arena *arena, tw_error *err)
{
    int64_t held = pilots_only ? pilot_count(calibration) : calibration->held_count;
    s->index = index;
    s->sample = index < held ? calibration->held[index] : NULL;
    if (s->sample || pilots_only || calibration->ended)
        return TW_OK;
    if (!s->arrays)
        s->arrays = new_sample(graph, arena);
    TW_TRY(tw_samples_next(calibration->samples, s->arrays, &calibration->ended, err));
    s->sample = calibration->ended ? NULL : s->arrays;
    return TW_OK;
}

static void see(void *context, const tw_tensor *tensor, const void *data)
{
    const sample_slot *s = context;
    tw_statistics *stats = &s->survey[tensor->id];
    if (tensor->dtype != TW_STRING)
        tw_statistics_measure(stats, tensor, data);
    if (stats->excerpt)
        tw_excerpt_take(stats->excerpt, s->index, data);
}

static void evaluate(const tw_graph *graph, sample_slot *s)
{
    for (int id = 0; id < graph->tensor_count; id++)
        tw_statistics_reset(&s->survey[id]);
    tw_tensor_watcher watcher = {see, s};
    s->status =
        tw_graph_eval(graph, (const void *const *)s->sample, s->outputs, &watcher, &s->error);
}

static tw_status run_wave(const tw_graph *graph, sample_slot *slots, int count, int64_t first,
                          tw_statistics *survey, tw_error *err)
{
#pragma omp parallel for num_threads(count)
    for (int i = 0; i < count; i++)
        evaluate(graph, &slots[i]);

    for (int i = 0; i < count; i++) {
        if (slots[i].status != TW_OK) {
            *err = slots[i].error;
            return tw_error_wrap(err, "calibration sample %lld", (long long)first + i);
        }
        for (int id = 0; id < graph->tensor_count; id++)
            tw_statistics_merge(&survey[id], &slots[i].survey[id]);
    }
    return TW_OK;
}

tw_status tw_calibration_run(tw_calibration *calibration, const tw_graph *graph, bool pilots_only,
                             tw_statistics *survey, tw_arena *arena, tw_error *err)
{
    int wanted = calibration->threads > 0 ? calibration->threads : omp_get_max_threads();
    int threads = (int)tw_min(wanted, MAX_THREADS);
    sample_slot *slots = TW_NEW(arena, sample_slot, threads);
    for (int id = 0; id < graph->tensor_count; id++)
        tw_statistics_reset(&survey[id]);

    for (int64_t done = 0;;) {
        int64_t total =
            pilots_only ? pilot_count(calibration) : tw_samples_count(calibration->samples);
        TW_TRY(tw_progress(calibration->observer, pilots_only ? "equalize" : "calibrate",
                           (uint64_t)done, total < done ? 0 : (uint64_t)total, err));
        int count = 0;
        for (; count < threads; count++) {
            sample_slot *s = &slots[count];
            TW_TRY(load(calibration, graph, done + count, pilots_only, s, arena, err));
            if (!s->sample)
                break;
            if (!s->survey)
                s->survey = survey_like(graph, survey, arena);
            if (!pilots_only)
                offer_example(calibration, graph, s, arena);
        }
        for (int i = 0; i < count; i++)
            slots[i].outputs = kept_outputs(calibration, slots[i].index);
        if (count == 0)
            return done ? TW_OK : tw_fail(err, TW_ERROR_INPUT, "there are no calibration samples");
        TW_TRY(run_wave(graph, slots, count, done, survey, err));
        done += count;
    }
}

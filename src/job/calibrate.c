/* Calibration: from a source of samples to the quantized model and its ranges. */
#include "job/job.h"

#include "base/text.h"
#include "graph/eval.h"
#include "job/cache.h"
#include "job/repair.h"
#include "job/states.h"
#include "onnx/onnx.h"

#include <stdlib.h>
#include <string.h>

enum { MODEL_PART, RANGES_PART, UNREPAIRED_PART, PART_COUNT };

typedef enum source_kind { FOLDER, NOISE, SAMPLES, STREAM } source_kind;

typedef struct source {
    source_kind kind;
    const char *path;
    const tw_sample *const *samples;
    tw_sample_source stream;
    void *context;
    int64_t count;
    tw_kept_samples *kept;
} source;

/* One reading of a source, cut short at the "samples" setting. */
typedef struct source_reading {
    const tw_job *job;
    const source *source;
    tw_samples *inner; /* of a folder or noise */
    tw_sample *sample; /* for a stream to fill */
    tw_samples *samples;
    int64_t delivered;
    tw_host_states states; /* in the sample's arena; none if only the source's own data is wanted */
} source_reading;

static tw_status copy_arrays(const tw_sample *sample, void *const *arrays, tw_error *err)
{
    TW_TRY(tw_sample_require_complete(sample, err));
    for (int i = 0; i < sample->job->input_count; i++)
        memcpy(arrays[i], sample->arrays[i], tw_input_bytes(&sample->job->specs[i]));
    return TW_OK;
}

static tw_status fetch(source_reading *r, void *const *arrays, bool *ended, tw_error *err)
{
    const source *from = r->source;
    if (r->inner)
        return tw_samples_next(r->inner, arrays, ended, err);
    if (from->kind == SAMPLES) {
        *ended = r->delivered == from->count;
        return *ended ? TW_OK : copy_arrays(from->samples[r->delivered], arrays, err);
    }
    memset(r->sample->is_set, 0, sizeof *r->sample->is_set * r->job->input_count);
    TW_TRY(from->stream(from->context, r->sample, ended, err));
    return *ended ? TW_OK : copy_arrays(r->sample, arrays, err);
}

/* A source may be read more than once, and gives the same samples each time. */
static tw_status keep(const source_reading *r, void *const *arrays, tw_error *err)
{
    const source *from = r->source;
    tw_kept_samples *kept = from->kept;
    bool is_noise =
        from->kind == NOISE || (from->kind == SAMPLES && from->samples[r->delivered]->is_noise);
    if (is_noise || r->delivered != kept->count || kept->count == TW_MOST_KEPT_SAMPLES)
        return TW_OK;
    TW_TRY(tw_sample_new(r->job, &kept->samples[kept->count], err));
    tw_sample *sample = kept->samples[kept->count++];
    for (int i = 0; i < r->job->input_count; i++) {
        memcpy(sample->arrays[i], arrays[i], tw_input_bytes(&r->job->specs[i]));
        sample->is_set[i] = true;
    }
    return TW_OK;
}

/* Gives a frame the states that the model, as it was loaded, has after the frames before it. */
static tw_status close_loop(source_reading *r, void *const *arrays, tw_arena *scratch,
                            tw_error *err)
{
    TW_GUARD(scratch, err);
    const tw_job *job = r->job;
    const tw_graph *graph = job->real ? job->real : job->quantized;
    void **outputs = TW_NEW(scratch, void *, graph->output_count);
    for (int i = 0; i < graph->output_count; i++)
        outputs[i] = i < job->output_count
                         ? tw_arena_alloc(scratch, 1, tw_tensor_bytes(graph->outputs[i]))
                         : r->states.next[i - job->output_count];
    tw_host_states_show(job, &r->states, arrays);
    TW_TRY(tw_graph_eval(graph, (const void *const *)arrays, outputs, NULL, err));
    tw_host_states_advance(&r->states);
    return TW_OK;
}

static tw_status next_sample(void *context, void *const *arrays, bool *ended, tw_error *err)
{
    source_reading *r = context;
    int64_t most = r->job->settings.most_samples;
    *ended = most && r->delivered == most;
    if (!*ended)
        TW_TRY(fetch(r, arrays, ended, err));
    if (*ended)
        return TW_OK;
    TW_TRY(keep(r, arrays, err));
    r->delivered++;
    tw_arena scratch = {0};
    tw_status status = r->states.now ? close_loop(r, arrays, &scratch, err) : TW_OK;
    tw_arena_free(&scratch);
    return status;
}

/* Call end_reading after a failure too. */
static tw_status start_reading(source_reading *r, const tw_job *job, const source *from,
                               tw_error *err)
{
    *r = (source_reading){.job = job, .source = from};
    tw_sample_format format = tw_job_sample_format(job);
    if (from->kind == FOLDER)
        TW_TRY(tw_samples_from_folder(&format, from->path, NULL, &r->inner, err));
    if (from->kind == NOISE)
        TW_TRY(tw_samples_from_noise(&format, TW_NOISE_SEED, from->count, &r->inner, err));
    TW_TRY(tw_sample_new(job, &r->sample, err));
    int64_t count = r->inner ? tw_samples_count(r->inner) : from->count;
    if (job->settings.most_samples && count)
        count = tw_min(count, job->settings.most_samples);
    if (job->state_count)
        TW_TRY(tw_host_states_new(job, job->loaded, &r->sample->arena, &r->states, err));
    format.input_count += job->state_count;
    return tw_samples_from_callback(&format, next_sample, r, count, &r->samples, err);
}

static void end_reading(source_reading *r)
{
    tw_samples_free(r->samples);
    tw_samples_free(r->inner);
    tw_sample_free(r->sample);
}

static tw_status hash_samples(source_reading *r, tw_hasher *hasher, tw_error *err)
{
    const tw_job *job = r->job;
    r->states = (tw_host_states){0};
    for (;;) {
        bool ended;
        TW_TRY(tw_progress(&job->observer, "read samples", r->delivered,
                           tw_samples_count(r->samples), err));
        TW_TRY(tw_samples_next(r->samples, r->sample->arrays, &ended, err));
        if (ended)
            return TW_OK;
        for (int i = 0; i < job->input_count; i++)
            tw_hasher_add(hasher, r->sample->arrays[i], tw_input_bytes(&job->specs[i]));
    }
}

static tw_status finish_key(const tw_job *job, const source *from, tw_hasher *hasher, tw_error *err)
{
    tw_hasher_add_text(hasher, job->sha256.text);
    tw_hash_constants(job->real, hasher);
    for (int i = 0; i < tw_inputs_with_states(job); i++)
        tw_hasher_add_text(hasher, tw_shape_format(&job->specs[i].shape).text);
    tw_hasher_add_text(hasher, from->kind == NOISE ? "noise" : "samples");
    source_reading r;
    tw_status status = start_reading(&r, job, from, err);
    if (status == TW_OK)
        status = hash_samples(&r, hasher, err);
    end_reading(&r);
    return status;
}

/* What quantizing gives, in the form that files and the cache hold. */
typedef struct result {
    tw_bytes parts[PART_COUNT];
    json_t *note;
} result;

static tw_status describe_changes(const tw_repair *repair, json_t *note, tw_error *err)
{
    bool failed = repair->unasked.count &&
                  json_object_set_new(note, "widened", tw_steps_describe(&repair->unasked)) != 0;
    failed |= repair->target_db && json_object_set_new(note, "repair", tw_repair_describe(repair));
    return failed ? tw_out_of_memory(err) : TW_OK;
}

/* Puts the model from before the repairs in place of `*graph`. */
static tw_status undo_repairs(tw_repair *repair, tw_graph **graph, tw_error *err)
{
    tw_graph *plain;
    TW_TRY(tw_job_parse_graph(&repair->plain, &plain, err));
    tw_graph_free(*graph);
    *graph = plain;
    repair->plain.size = 0;
    return tw_finish_quantized(plain, err);
}

/*
 * Trials judge single frames, and so miss the errors that a state carries on. A stream also wanders
 * far from the levels that calibration saw. So 16 bits are the default, and a pattern asks for
 * them, since that leaves the weights to the trials.
 */
static tw_quant_options quant_options(const tw_job *job, const source *from)
{
    tw_quant_options options = job->settings.quant;
    options.has_only_noise = from->kind == NOISE;
    if (job->state_count && !options.activation_bits && !options.activation_bits_match) {
        options.activation_bits = 16;
        options.activation_bits_match = ".*";
    }
    return options;
}

static tw_status quantize_copy(source_reading *r, const tw_observer *observer, result *out,
                               tw_error *err)
{
    const tw_job *job = r->job;
    tw_graph *graph;
    TW_TRY(tw_graph_copy(job->real, &graph, err));
    tw_ranges *ranges = NULL;
    tw_repair repair = {job->settings.target_snr_db, job->real, tw_repair_evaluate_fixed,
                        .context = job};
    tw_quant_options options = quant_options(job, r->source);
    tw_status status = tw_graph_simplify(graph, NULL, 0, err);
    if (status == TW_OK)
        status = tw_quantize(graph, r->samples, &options, &repair, observer, &ranges, err);
    if (status == TW_OK)
        status = describe_changes(&repair, out->note, err);
    if (status == TW_OK && repair.prefers_plain)
        status = undo_repairs(&repair, &graph, err);
    out->parts[UNREPAIRED_PART] = repair.plain;
    if (status == TW_OK)
        status = tw_onnx_serialize(graph, &out->parts[MODEL_PART], err);
    if (status == TW_OK)
        status = tw_ranges_serialize(ranges, &out->parts[RANGES_PART], err);
    tw_ranges_free(ranges);
    tw_graph_free(graph);
    return status;
}

static tw_status quantize_afresh(const tw_job *job, const source *from, result *out, tw_error *err)
{
    tw_recorder recorder;
    tw_recorder_start(&recorder, &job->observer);
    *out = (result){.note = recorder.note};
    source_reading r;
    tw_status status = start_reading(&r, job, from, err);
    if (status == TW_OK)
        status = quantize_copy(&r, &recorder.observer, out, err);
    json_object_set_new(out->note, "samples", json_integer(r.delivered));
    end_reading(&r);
    return status;
}

/* Going on from the bytes makes a job's program the same as that from its saved quantized model. */
static tw_status adopt(tw_job *job, result *made, tw_error *err)
{
    tw_ranges *ranges;
    TW_TRY(tw_ranges_parse(&made->parts[RANGES_PART], &ranges, err));
    tw_status status = tw_job_parse_graph(&made->parts[MODEL_PART], &job->quantized, err);
    if (status != TW_OK) {
        tw_ranges_free(ranges);
        return tw_error_wrap(err, "the quantized model");
    }
    job->ranges = ranges;
    job->quantized_file = made->parts[MODEL_PART];
    made->parts[MODEL_PART].data = NULL;
    job->calibration_samples = tw_json_integer(made->note, "samples");
    job->widened = json_incref(json_object_get(made->note, "widened"));
    job->repair = json_incref(json_object_get(made->note, "repair"));
    return TW_OK;
}

static tw_status quantize(tw_job *job, const source *from, tw_error *err)
{
    tw_hasher hasher;
    /* A stream can be read only once. */
    bool has_key = from->kind != STREAM && tw_cache_start_key("quantize", &hasher) &&
                   tw_settings_hash(&job->settings, TW_STEP_LOAD, &hasher) &&
                   tw_settings_hash(&job->settings, TW_STEP_QUANTIZE, &hasher);
    const char *cache = has_key ? job->settings.cache : NULL;
    tw_digest key;
    if (cache) {
        TW_TRY(finish_key(job, from, &hasher, err));
        key = tw_hasher_finish(&hasher);
    }
    result made;
    tw_status status = TW_OK;
    job->cached_quantization =
        cache && tw_cache_find(cache, &key, made.parts, PART_COUNT, &made.note);
    if (job->cached_quantization)
        tw_repeat_warnings(made.note, &job->observer);
    else if ((status = quantize_afresh(job, from, &made, err)) == TW_OK && cache)
        tw_cache_store(cache, &key, made.parts, PART_COUNT, made.note);
    if (status == TW_OK)
        status = adopt(job, &made, err);
    if (status == TW_OK)
        status = tw_repair_price(job, &made.parts[UNREPAIRED_PART], err);
    for (int i = 0; i < PART_COUNT; i++)
        free(made.parts[i].data);
    json_decref(made.note);
    return status;
}

static tw_status measure_ranges(tw_job *job, const source *from, tw_error *err)
{
    source_reading r;
    tw_ranges *ranges;
    tw_status status = start_reading(&r, job, from, err);
    if (status == TW_OK)
        status = tw_calibrate_ranges(job->quantized, r.samples, job->settings.threads,
                                     &job->observer, &ranges, err);
    if (status == TW_OK) {
        tw_ranges_free(job->ranges);
        job->ranges = ranges;
        job->calibration_samples = r.delivered;
    }
    end_reading(&r);
    return status;
}

static tw_status calibrate(tw_job *job, source *from, tw_error *err)
{
    static const char *const labels[] = {
        [FOLDER] = "files", [NOISE] = "noise", [SAMPLES] = "inputs", [STREAM] = "stream"};
    TW_TRY(tw_job_require_model(job, err));
    if (job->fixed || job->program) {
        tw_warn(&job->observer, "calibration has no effect: %s is in fixed point already",
                job->path);
        return TW_OK;
    }
    if ((from->kind == NOISE || from->kind == SAMPLES) && from->count < 1)
        return tw_fail(err, TW_ERROR_INPUT, "calibration needs at least one sample");
    while (job->kept.count > 0)
        tw_sample_free(job->kept.samples[--job->kept.count]);
    from->kept = &job->kept;
    double started = tw_seconds_now();
    int threads = tw_threads_limit(job);
    tw_status status = job->quantized ? measure_ranges(job, from, err) : quantize(job, from, err);
    tw_threads_restore(threads);
    TW_TRY(status);
    job->quantize_seconds += tw_seconds_now() - started;
    job->calibration = labels[from->kind];
    if (from->kind == NOISE)
        tw_warn(&job->observer, "calibrated on seeded noise: cycles are right, but accuracy "
                                "figures mean nothing (see --calibrate)");
    return TW_OK;
}

tw_status tw_job_calibrate_folder(tw_job *job, const char *path, tw_error *err)
{
    TW_TRY(calibrate(job, &(source){FOLDER, .path = path}, err));
    /* Calibration lists the folder several times. This one is for the warnings. */
    tw_sample_format format = tw_job_sample_format(job);
    tw_samples *listing;
    TW_TRY(tw_samples_from_folder(&format, path, &job->observer, &listing, err));
    tw_samples_free(listing);
    return TW_OK;
}

tw_status tw_job_calibrate_samples(tw_job *job, const tw_sample *const *samples, int count,
                                   tw_error *err)
{
    for (int i = 0; i < count; i++)
        if (samples[i]->job != job)
            return tw_fail(err, TW_ERROR_INPUT, "sample %d belongs to another job", i);
    return calibrate(job, &(source){SAMPLES, .samples = samples, .count = count}, err);
}

tw_status tw_job_calibrate_stream(tw_job *job, tw_sample_source stream, void *context,
                                  int64_t count, tw_error *err)
{
    return calibrate(job, &(source){STREAM, .stream = stream, .context = context, .count = count},
                     err);
}

tw_status tw_job_calibrate_noise(tw_job *job, int count, tw_error *err)
{
    return calibrate(job, &(source){NOISE, .count = count}, err);
}

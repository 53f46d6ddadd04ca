/* The stages after calibration: fixed point, and the device program. */
#include "job/job.h"
#include "job/number_formats.h"

#include "fixed/narrow.h"
#include "fixed/onnx_io.h"
#include "fixed/states.h"
#include "job/cache.h"
#include "lower/lower.h"
#include "toolchain/find.h"

#include <stdlib.h>

enum { NOISE_SAMPLES = 4 };
enum { SOURCE_PART, ELF_PART, ASSEMBLY_PART, PART_COUNT };

/* A fixed-point model on its way to a program: the job's own, or a candidate for it. */
typedef struct lowered {
    const tw_observer *observer;
    tw_fx_graph *graph;
    tw_bytes file;
} lowered;

tw_status tw_job_lower(const tw_job *job, const tw_graph *quantized, const tw_ranges *ranges,
                       const tw_observer *observer, tw_fx_graph **out, tw_error *err)
{
    TW_TRY(tw_lower(quantized, ranges, observer, out, err));
    if (job->state_count)
        TW_TRY(tw_fx_make_states(*out, job->state_count, job->settings.state_bits, err));
    return job->settings.compile.byte_ports ? tw_fx_narrow_ports(*out, err) : TW_OK;
}

/* Free `model` after a failure too. */
static tw_status lower_graph(const tw_job *job, const tw_graph *quantized, lowered *model,
                             tw_error *err)
{
    TW_TRY(tw_job_lower(job, quantized, job->ranges, model->observer, &model->graph, err));
    return tw_fx_onnx_serialize(model->graph, &model->file, err);
}

static void free_lowered(lowered *model)
{
    free(model->file.data);
    tw_fx_graph_free(model->graph);
}

static tw_status lower(tw_job *job, tw_error *err)
{
    lowered model = {.observer = &job->observer};
    tw_status status = lower_graph(job, job->quantized, &model, err);
    if (status == TW_OK)
        status = tw_job_adopt_fixed(job, model.graph, err);
    if (status == TW_OK)
        job->fixed_file = model.file;
    else
        free_lowered(&model);
    return status;
}

/* Runs a step within the thread limit, counts its time, and names the model if it fails. */
static tw_status run_step(tw_job *job, tw_status (*step)(tw_job *, tw_error *), tw_error *err)
{
    double started = tw_seconds_now();
    int threads = tw_threads_limit(job);
    tw_status status = step(job, err);
    tw_threads_restore(threads);
    job->compile_seconds += tw_seconds_now() - started;
    return status == TW_OK ? TW_OK : tw_error_wrap(err, "%s", job->path);
}

tw_status tw_job_quantize(tw_job *job, tw_error *err)
{
    TW_TRY(tw_job_require_model(job, err));
    return job->calibration ? TW_OK : tw_job_calibrate_noise(job, NOISE_SAMPLES, err);
}

tw_status tw_job_fix(tw_job *job, tw_error *err)
{
    TW_TRY(tw_job_quantize(job, err));
    return job->fixed || job->program ? TW_OK : run_step(job, lower, err);
}

tw_status tw_job_number_formats(const tw_job *job, tw_format format, char **table, tw_error *err)
{
    TW_TRY(tw_job_require(job, TW_STAGE_QUANTIZED, err));
    return tw_number_formats(job->quantized, job->ranges, format, table, err);
}

static tw_status hash_toolchain(tw_workspace *space, tw_hasher *hasher, tw_error *err)
{
    TW_GUARD(&space->arena, err);
    tw_tools tools = {0};
    TW_TRY(tw_workspace_open(space, err));
    TW_TRY(tw_tools_find(space, &tools, err));
    tw_hasher_add_text(hasher, tools.version);
    for (int i = 0; i < tools.clang.word_count; i++)
        tw_hasher_add_text(hasher, tools.clang.words[i]);
    return TW_OK;
}

/* What a program is made from. */
typedef struct program_order {
    const tw_entry_graph *entries;
    const tw_bytes *files;
    int count;
    tw_compile_options options;
} program_order;

/* False when there is no key to be had. Compiling will then say what is wrong, if anything is. */
static bool program_key(const tw_job *job, const program_order *order, tw_digest *key)
{
    tw_hasher hasher;
    if (!job->settings.cache || !tw_cache_start_key("compile", &hasher) ||
        !tw_settings_hash(&job->settings, TW_STEP_FIX, &hasher) ||
        !tw_settings_hash(&job->settings, TW_STEP_COMPILE, &hasher))
        return false;
    tw_error err;
    tw_workspace space = {0};
    tw_status status = hash_toolchain(&space, &hasher, &err);
    tw_workspace_close(&space);
    char *hardware;
    if (status != TW_OK || tw_hardware_describe(&job->hardware, &hardware, &err) != TW_OK)
        return false;
    tw_hasher_add_text(&hasher, hardware);
    free(hardware);
    for (int i = 0; i < order->count; i++) {
        tw_hasher_add_text(&hasher, order->entries[i].function);
        tw_hasher_add(&hasher, order->files[i].data, order->files[i].size);
    }
    *key = tw_hasher_finish(&hasher);
    return true;
}

static bool find_program(const tw_job *job, const program_order *order, const tw_digest *key,
                         tw_compiled *out)
{
    tw_bytes parts[PART_COUNT];
    json_t *note;
    if (!tw_cache_find(job->settings.cache, key, parts, PART_COUNT, &note))
        return false;
    tw_repeat_warnings(note, order->options.observer);
    json_decref(note);
    *out = (tw_compiled){.source = parts[SOURCE_PART], .elf = parts[ELF_PART]};
    if (job->settings.compile.keep_assembly)
        out->assembly = parts[ASSEMBLY_PART];
    else
        free(parts[ASSEMBLY_PART].data);
    return true;
}

/* Stores the program when there is a `key`. */
static tw_status build_program(const tw_job *job, const program_order *order, const tw_digest *key,
                               tw_compiled *out, tw_error *err)
{
    tw_recorder recorder;
    tw_recorder_start(&recorder, order->options.observer);
    tw_compile_options options = order->options;
    options.observer = &recorder.observer;
    tw_status status =
        tw_compile_entries(order->entries, order->count, &job->hardware, &options, out, err);
    if (status == TW_OK && key) {
        const tw_bytes parts[PART_COUNT] = {out->source, out->elf, out->assembly};
        tw_cache_store(job->settings.cache, key, parts, PART_COUNT, recorder.note);
    }
    json_decref(recorder.note);
    return status;
}

static tw_status fill_order(const tw_job *job, const program_order *order, tw_compiled *out,
                            bool *was_cached, tw_error *err)
{
    tw_digest key;
    bool has_key = program_key(job, order, &key);
    *was_cached = has_key && find_program(job, order, &key, out);
    return *was_cached ? TW_OK : build_program(job, order, has_key ? &key : NULL, out, err);
}

static tw_status find_or_build(const tw_job *job, const lowered *model, tw_compiled *out,
                               bool *was_cached, tw_error *err)
{
    program_order order = {&(tw_entry_graph){TW_NETWORK_ENTRY, model->graph}, &model->file, 1,
                           job->settings.compile};
    order.options.observer = model->observer;
    return fill_order(job, &order, out, was_cached, err);
}

tw_status tw_job_compile_entries(const tw_job *job, const tw_entry_graph *entries,
                                 const tw_bytes *files, int count, tw_compiled *out,
                                 bool *was_cached, tw_error *err)
{
    program_order order = {entries, files, count, {.observer = &job->observer}};
    return fill_order(job, &order, out, was_cached, err);
}

static tw_status compile(tw_job *job, tw_error *err)
{
    const lowered model = {&job->observer, job->fixed, job->fixed_file};
    tw_compiled compiled = {0};
    TW_TRY(find_or_build(job, &model, &compiled, &job->cached_program, err));
    tw_status status = tw_job_adopt_program(job, &compiled, err);
    if (status != TW_OK)
        tw_compiled_free(&compiled);
    return status;
}

tw_status tw_job_compile(tw_job *job, tw_error *err)
{
    TW_TRY(tw_job_fix(job, err));
    return job->program ? TW_OK : run_step(job, compile, err);
}

tw_status tw_job_dump(tw_job *job, const char *pass, char **text, tw_error *err)
{
    TW_TRY(tw_check_pass(pass, err));
    TW_TRY(tw_job_fix(job, err));
    TW_TRY(tw_job_require(job, TW_STAGE_FIXED, err));
    tw_compile_options options = job->settings.compile;
    options.observer = &job->observer;
    int threads = tw_threads_limit(job);
    tw_status status = tw_compile_dump(job->fixed, &job->hardware, &options, pass, text, err);
    tw_threads_restore(threads);
    return status == TW_OK ? TW_OK : tw_error_wrap(err, "%s", job->path);
}

tw_status tw_job_compile_candidate(const tw_job *job, const tw_graph *quantized, tw_kernel **out,
                                   tw_error *err)
{
    tw_observer quiet = job->observer;
    quiet.warning = NULL;
    lowered model = {.observer = &quiet};
    tw_compiled compiled = {0};
    bool was_cached;
    tw_status status = lower_graph(job, quantized, &model, err);
    if (status == TW_OK)
        status = find_or_build(job, &model, &compiled, &was_cached, err);
    free_lowered(&model);
    TW_TRY(status);
    tw_bytes elf = compiled.elf;
    compiled.elf = (tw_bytes){0};
    tw_compiled_free(&compiled);
    return tw_kernel_from_bytes(elf, out, err);
}

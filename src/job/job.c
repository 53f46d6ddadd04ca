/* A job's life, its ports and hardware, and the files that it can write. */
#include "job/job.h"

#include "base/drafts.h"
#include "onnx/onnx.h"

#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

tw_status tw_job_new(const tw_observer *observer, tw_job **out, tw_error *err)
{
    tw_job *job = calloc(1, sizeof *job);
    if (!job)
        return tw_out_of_memory(err);
    if (observer)
        job->observer = *observer;
    job->settings = tw_settings_default();
    job->hardware = tw_hardware_default();
    *out = job;
    return TW_OK;
}

void tw_job_free(tw_job *job)
{
    if (!job)
        return;
    tw_kernel_free(job->kernel);
    tw_compiled_free(&job->compiled);
    tw_fx_graph_free(job->fixed);
    free(job->fixed_file.data);
    for (int i = 0; i < job->kept.count; i++)
        tw_sample_free(job->kept.samples[i]);
    json_decref(job->widened);
    json_decref(job->repair);
    tw_ranges_free(job->ranges);
    tw_graph_free(job->quantized);
    free(job->quantized_file.data);
    tw_graph_free(job->real);
    tw_arena_free(&job->arena);
    free(job);
}

double tw_seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

int tw_threads_limit(const tw_job *job)
{
    int previous = omp_get_max_threads();
    if (job->settings.threads)
        omp_set_num_threads(job->settings.threads);
    return previous;
}

void tw_threads_restore(int previous)
{
    omp_set_num_threads(previous);
}

bool tw_job_has(const tw_job *job, tw_stage stage)
{
    switch (stage) {
    case TW_STAGE_FLOAT:
        return job->real;
    case TW_STAGE_QUANTIZED:
        return job->quantized;
    case TW_STAGE_FIXED:
        return job->fixed;
    case TW_STAGE_COMPILED:
        return job->program;
    }
    return false;
}

const char *tw_stage_name(tw_stage stage)
{
    static const char *const names[] = {"float", "quantized", "fixed-point", "compiled"};
    return names[stage];
}

tw_status tw_job_require_model(const tw_job *job, tw_error *err)
{
    return job->path ? TW_OK : tw_fail(err, TW_ERROR_INPUT, "the job has no model yet");
}

tw_status tw_job_require(const tw_job *job, tw_stage stage, tw_error *err)
{
    TW_TRY(tw_job_require_model(job, err));
    if ((unsigned)stage > TW_STAGE_COMPILED)
        return tw_fail(err, TW_ERROR_INPUT, "there is no stage %d", (int)stage);
    if (tw_job_has(job, stage))
        return TW_OK;
    if (stage < job->loaded)
        return tw_fail(err, TW_ERROR_INPUT, "%s is a %s model, and has no %s form", job->path,
                       tw_stage_name(job->loaded), tw_stage_name(stage));
    return tw_fail(err, TW_ERROR_INPUT, "the job has no %s model yet", tw_stage_name(stage));
}

tw_status tw_job_rename(tw_job *job, const char *name, tw_error *err)
{
    TW_TRY(tw_job_require_model(job, err));
    TW_GUARD(&job->arena, err);
    job->path = tw_arena_printf(&job->arena, "%s", name);
    return TW_OK;
}

void tw_job_get_hardware(const tw_job *job, tw_hardware *hw)
{
    *hw = job->hardware;
}

tw_status tw_job_set_hardware(tw_job *job, const tw_hardware *hw, tw_error *err)
{
    TW_TRY(tw_hardware_validate(hw, err));
    if (job->program && tw_program_fits(job->program, hw, err) != TW_OK)
        return tw_error_wrap(err, "%s", job->path);
    /* The host API may leave cores idle, but a report would count them as if they had helped. */
    const tw_hardware *built = job->program ? &job->program->manifest->hardware : NULL;
    if (built && (hw->cores != built->cores || hw->clusters != built->clusters))
        return tw_fail(err, TW_ERROR_INPUT, "%s was compiled for --cores %d --clusters %d",
                       job->path, built->cores, built->clusters);
    job->hardware = *hw;
    return TW_OK;
}

const tw_io *tw_job_input(const tw_job *job, int index)
{
    return index >= 0 && index < job->input_count ? &job->inputs[index] : NULL;
}

const tw_io *tw_job_output(const tw_job *job, int index)
{
    return index >= 0 && index < job->output_count ? &job->outputs[index] : NULL;
}

const char *tw_io_name(const tw_io *io)
{
    return io->spec.name;
}

int tw_io_rank(const tw_io *io)
{
    return io->spec.shape.rank;
}

const int64_t *tw_io_dims(const tw_io *io)
{
    return io->spec.shape.dims;
}

size_t tw_io_count(const tw_io *io)
{
    return (size_t)tw_shape_count(&io->spec.shape);
}

bool tw_io_is_integer(const tw_io *io)
{
    return !tw_dtype_is_real(io->spec.dtype);
}

int tw_io_frac_bits(const tw_io *io)
{
    return io->frac_bits;
}

static tw_status write_bytes(const tw_bytes *bytes, const char *path, tw_error *err)
{
    return tw_write_file(path, bytes->data, bytes->size, err);
}

tw_status tw_job_write(const tw_job *job, tw_artifact artifact, const char *path, tw_error *err)
{
    switch (artifact) {
    case TW_ARTIFACT_QUANTIZED:
        TW_TRY(tw_job_require(job, TW_STAGE_QUANTIZED, err));
        return job->quantized_file.data ? write_bytes(&job->quantized_file, path, err)
                                        : tw_onnx_write(job->quantized, path, err);
    case TW_ARTIFACT_FIXED:
        TW_TRY(tw_job_require(job, TW_STAGE_FIXED, err));
        return write_bytes(&job->fixed_file, path, err);
    case TW_ARTIFACT_SOURCE:
    case TW_ARTIFACT_ASSEMBLY:
        TW_TRY(tw_job_require(job, TW_STAGE_COMPILED, err));
        if (job->loaded == TW_STAGE_COMPILED)
            return tw_fail(err, TW_ERROR_INPUT, "%s is compiled, and carries no source", job->path);
        if (artifact == TW_ARTIFACT_SOURCE)
            return write_bytes(&job->compiled.source, path, err);
        if (!job->compiled.assembly.data)
            return tw_fail(err, TW_ERROR_INPUT, "assembly needs the setting keep-assembly");
        return write_bytes(&job->compiled.assembly, path, err);
    case TW_ARTIFACT_PROGRAM:
        TW_TRY(tw_job_require(job, TW_STAGE_COMPILED, err));
        return tw_kernel_write(job->kernel, path, err);
    }
    return tw_fail(err, TW_ERROR_INPUT, "there is no artifact %d", (int)artifact);
}

static tw_status draft_quantized(const tw_job *job, const char *path, const char *ranges_path,
                                 tw_drafts *drafts, tw_error *err)
{
    const char *draft;
    TW_TRY(tw_drafts_add(drafts, path, &draft, err));
    TW_TRY(tw_job_write(job, TW_ARTIFACT_QUANTIZED, draft, err));
    TW_TRY(tw_drafts_add(drafts, ranges_path, &draft, err));
    return tw_ranges_write(job->ranges, draft, err);
}

tw_status tw_job_save(const tw_job *job, tw_artifact artifact, const char *path, tw_error *err)
{
    TW_TRY(tw_check_writable(path, err));
    if (artifact != TW_ARTIFACT_QUANTIZED || !job->ranges || tw_is_stream(path))
        return tw_job_write(job, artifact, path, err);
    char ranges_path[PATH_MAX + sizeof TW_RANGES_SUFFIX];
    snprintf(ranges_path, sizeof ranges_path, "%s" TW_RANGES_SUFFIX, path);
    tw_drafts drafts = {0};
    return tw_drafts_finish(&drafts, draft_quantized(job, path, ranges_path, &drafts, err), err);
}

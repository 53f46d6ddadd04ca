/* Which files a run folder holds, and how each is written. */
#include "job/run.h"

#include "base/text.h"
#include "data/npy.h"
#include "job/report.h"
#include "report/folder.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef enum file_kind { ARTIFACT, RANGES, INPUT, FIXED_OUTPUT, OUTPUT, TRACE, REPORT } file_kind;

typedef struct run_file {
    file_kind kind;
    int index;     /* of the artifact, input or output */
    bool is_batch; /* every sample, where the others have the first */
} run_file;

typedef struct contents {
    const tw_job *job;
    const tw_run *run; /* NULL before there is one */
    tw_arena arena;
    run_file *files;
    int file_count;
    json_t *names;
} contents;

static void add(contents *c, const char *name, run_file file)
{
    *TW_PUSH(&c->arena, c->files, c->file_count) = file;
    json_array_append_new(c->names, json_string(name));
}

static void add_outputs(contents *c, bool is_batch)
{
    const char *batch = is_batch ? ".batch" : "";
    for (int i = 0; i < c->job->output_count; i++) {
        add(c, tw_arena_printf(&c->arena, "output%d%s.fixed.npy", i, batch),
            (run_file){FIXED_OUTPUT, i, is_batch});
        add(c, tw_arena_printf(&c->arena, "output%d%s.npy", i, batch),
            (run_file){OUTPUT, i, is_batch});
    }
}

static tw_status list_files(contents *c, tw_error *err)
{
    TW_GUARD(&c->arena, err);
    const tw_job *job = c->job;
    if (job->loaded == TW_STAGE_FLOAT) {
        add(c, "quantized.onnx", (run_file){ARTIFACT, .index = TW_ARTIFACT_QUANTIZED});
        add(c, "quantized.onnx" TW_RANGES_SUFFIX, (run_file){.kind = RANGES});
    }
    if (job->loaded != TW_STAGE_COMPILED) {
        add(c, "fixed.onnx", (run_file){ARTIFACT, .index = TW_ARTIFACT_FIXED});
        add(c, "program.c", (run_file){ARTIFACT, .index = TW_ARTIFACT_SOURCE});
        if (job->settings.compile.keep_assembly)
            add(c, "program.s", (run_file){ARTIFACT, .index = TW_ARTIFACT_ASSEMBLY});
    }
    add(c, "program.qo", (run_file){ARTIFACT, .index = TW_ARTIFACT_PROGRAM});
    for (int i = 0; i < job->input_count; i++)
        add(c, tw_arena_printf(&c->arena, "input%d.fixed.npy", i), (run_file){INPUT, .index = i});
    add_outputs(c, false);
    if (c->run && c->run->item_count > 1)
        add_outputs(c, true);
    if (c->run ? c->run->trace != NULL : job->settings.trace)
        add(c, "trace.json", (run_file){.kind = TRACE});
    add(c, TW_REPORT_FILE, (run_file){.kind = REPORT});
    return json_array_size(c->names) == (size_t)c->file_count ? TW_OK : tw_out_of_memory(err);
}

static tw_status write_input(const tw_run *run, int index, const char *path, tw_error *err)
{
    const tw_io *io = &run->job->inputs[index];
    int32_t *values = malloc(tw_io_count(io) * sizeof *values);
    if (!values)
        return tw_out_of_memory(err);
    tw_fix_input(run->items[0].sample, index, values);
    tw_status status = tw_npy_write(path, TW_INT32, &io->spec.shape, values, err);
    free(values);
    return status;
}

/* Along a new first axis, or along the old one when there is no room for another. */
static tw_shape stacked(tw_shape shape, int count)
{
    if (shape.rank < TW_MAX_RANK) {
        memmove(shape.dims + 1, shape.dims, (size_t)shape.rank++ * sizeof *shape.dims);
        shape.dims[0] = 1;
    }
    shape.dims[0] *= count;
    return shape;
}

static tw_status write_output(const tw_run *run, const run_file *file, const char *path,
                              tw_error *err)
{
    const tw_io *io = &run->job->outputs[file->index];
    int samples = file->is_batch ? run->item_count : 1;
    size_t count = tw_io_count(io);
    bool is_real = file->kind == OUTPUT && !(io->is_integer && io->frac_bits == 0);
    void *values = calloc((size_t)samples * count, sizeof(int32_t));
    if (!values)
        return tw_out_of_memory(err);
    double scale = ldexp(1, -io->frac_bits);
    for (int item = 0; item < samples; item++) {
        const int32_t *fixed = run->items[item].outputs[TW_STAGE_COMPILED][file->index];
        if (is_real)
            for (size_t i = 0; i < count; i++)
                ((float *)values)[item * count + i] = (float)(scale * fixed[i]);
        else
            memcpy((int32_t *)values + item * count, fixed, count * sizeof *fixed);
    }
    tw_shape shape = file->is_batch ? stacked(io->spec.shape, samples) : io->spec.shape;
    tw_status status = tw_npy_write(path, is_real ? TW_FLOAT : TW_INT32, &shape, values, err);
    free(values);
    return status;
}

static tw_status write_report(const contents *c, const char *path, tw_error *err)
{
    json_t *report = tw_run_describe(c->run);
    tw_status status = json_object_set(report, "files", c->names) == 0
                           ? tw_json_write(report, path, err)
                           : tw_out_of_memory(err);
    json_decref(report);
    return status;
}

static tw_status write_file(const void *context, size_t index, const char *path, tw_error *err)
{
    const contents *c = context;
    const run_file *file = &c->files[index];
    TW_TRY(tw_progress(&c->job->observer, "write", index, c->file_count, err));
    switch (file->kind) {
    case ARTIFACT:
        return tw_job_write(c->job, file->index, path, err);
    case RANGES:
        return tw_ranges_write(c->job->ranges, path, err);
    case INPUT:
        return write_input(c->run, file->index, path, err);
    case FIXED_OUTPUT:
    case OUTPUT:
        return write_output(c->run, file, path, err);
    case TRACE:
        return tw_trace_write(c->run->trace, c->job->network, c->run->hardware.clock_ghz, path,
                              err);
    default:
        return write_report(c, path, err);
    }
}

/* Without a run, only checks. */
static tw_status save(const tw_job *job, const tw_run *run, const char *folder, tw_error *err)
{
    contents c = {.job = job, .run = run, .names = json_array()};
    const tw_folder_plan plan = {folder, c.names, job->path};
    tw_status status = list_files(&c, err);
    if (status == TW_OK)
        status = run ? tw_folder_write(&plan, write_file, &c, err) : tw_folder_check(&plan, err);
    json_decref(c.names);
    tw_arena_free(&c.arena);
    return status;
}

tw_status tw_job_check_folder(const tw_job *job, const char *folder, tw_error *err)
{
    TW_TRY(tw_job_require_model(job, err));
    return save(job, NULL, folder, err);
}

tw_status tw_run_save(const tw_run *run, const char *folder, tw_error *err)
{
    TW_TRY(tw_run_require(run, TW_STAGE_COMPILED, err));
    return save(run->job, run, folder, err);
}

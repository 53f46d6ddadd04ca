/* A value for each input of a job's model. */
#include "job/job.h"

#include "fixed/caches.h"

#include <stdlib.h>
#include <string.h>

tw_sample_format tw_job_sample_format(const tw_job *job)
{
    return (tw_sample_format){job->specs, job->input_count, job->settings.image,
                              (atomic_bool *)&job->has_read_image, job->state_count > 0};
}

tw_status tw_sample_new(const tw_job *job, tw_sample **out, tw_error *err)
{
    TW_TRY(tw_job_require_model(job, err));
    tw_sample *sample = calloc(1, sizeof *sample);
    if (!sample)
        return tw_out_of_memory(err);
    sample->job = job;
    sample->arrays = TW_NEW(&sample->arena, void *, tw_inputs_with_states(job));
    sample->is_set = TW_NEW(&sample->arena, bool, job->input_count);
    bool made = sample->arrays && sample->is_set;
    for (int i = 0; made && i < tw_inputs_with_states(job); i++)
        made =
            (sample->arrays[i] = tw_arena_alloc(&sample->arena, 1, tw_input_bytes(&job->specs[i])));
    if (!made) {
        tw_sample_free(sample);
        return tw_out_of_memory(err);
    }
    *out = sample;
    return TW_OK;
}

void tw_sample_free(tw_sample *sample)
{
    if (sample)
        tw_arena_free(&sample->arena);
    free(sample);
}

tw_status tw_sample_require_complete(const tw_sample *sample, tw_error *err)
{
    for (int i = 0; i < sample->job->input_count; i++)
        if (!sample->is_set[i])
            return tw_fail(err, TW_ERROR_INPUT, "input '%s' has no value",
                           sample->job->specs[i].name);
    return TW_OK;
}

static void set_name(tw_sample *sample, const char *name)
{
    sample->name = name ? tw_arena_printf(&sample->arena, "%s", name) : NULL;
}

tw_status tw_sample_copy(const tw_sample *sample, tw_sample **out, tw_error *err)
{
    TW_TRY(tw_sample_require_complete(sample, err));
    TW_TRY(tw_sample_new(sample->job, out, err));
    for (int i = 0; i < sample->job->input_count; i++) {
        memcpy((*out)->arrays[i], sample->arrays[i], tw_input_bytes(&sample->job->specs[i]));
        (*out)->is_set[i] = true;
    }
    set_name(*out, sample->name);
    (*out)->is_noise = sample->is_noise;
    return TW_OK;
}

static tw_status find_input(const tw_job *job, const char *name, int *index, tw_error *err)
{
    for (*index = 0; *index < job->input_count; ++*index)
        if (name ? strcmp(job->specs[*index].name, name) == 0 : job->input_count == 1)
            return TW_OK;
    if (!name)
        return tw_fail(err, TW_ERROR_INPUT, "the model has %d inputs: name one", job->input_count);
    for (int i = job->input_count; i < tw_inputs_with_states(job); i++)
        if (strcmp(job->specs[i].name, name) == 0)
            return tw_fail(err, TW_ERROR_INPUT, "'%s' is a state, and takes no value", name);
    return tw_fail(err, TW_ERROR_INPUT, "the model has no input '%s'", name);
}

static tw_status find_dtype(const char *name, tw_dtype *dtype, tw_error *err)
{
    static const struct {
        const char *name;
        tw_dtype dtype;
    } dtypes[] = {{"float32", TW_FLOAT}, {"float64", TW_DOUBLE}, {"float16", TW_FLOAT16},
                  {"int8", TW_INT8},     {"uint8", TW_UINT8},    {"int16", TW_INT16},
                  {"uint16", TW_UINT16}, {"int32", TW_INT32},    {"uint32", TW_UINT32},
                  {"int64", TW_INT64},   {"uint64", TW_UINT64},  {"bool", TW_BOOL}};
    for (size_t i = 0; i < sizeof dtypes / sizeof *dtypes; i++) {
        if (strcmp(dtypes[i].name, name) == 0) {
            *dtype = dtypes[i].dtype;
            return TW_OK;
        }
    }
    return tw_fail(err, TW_ERROR_INPUT, "'%s' is not a boolean, integer or real dtype", name);
}

tw_status tw_sample_set(tw_sample *sample, const char *input, const char *dtype, int rank,
                        const int64_t *dims, const void *data, tw_error *err)
{
    int index;
    tw_array array = {.shape.rank = rank, .data = (void *)data};
    TW_TRY(find_input(sample->job, input, &index, err));
    TW_TRY(find_dtype(dtype, &array.dtype, err));
    if (rank < 0 || rank > TW_MAX_RANK)
        return tw_fail(err, TW_ERROR_INPUT, "rank %d is not from 0 to %d", rank, TW_MAX_RANK);
    for (int i = 0; i < rank; i++)
        array.shape.dims[i] = dims[i];
    sample->is_set[index] = sample->is_noise = false;
    sample->name = NULL;
    TW_TRY(tw_array_fit(&array, &sample->job->specs[index], sample->arrays[index], err));
    sample->is_set[index] = true;
    return TW_OK;
}

tw_status tw_sample_take(tw_sample *sample, tw_samples *samples, bool *ended, tw_error *err)
{
    tw_status status = tw_samples_next(samples, sample->arrays, ended, err);
    for (int i = 0; i < sample->job->input_count; i++)
        sample->is_set[i] = status == TW_OK && !*ended;
    set_name(sample, tw_samples_path(samples));
    sample->is_noise = false;
    return status;
}

static tw_status take_first(tw_sample *sample, tw_samples *samples, tw_error *err)
{
    bool ended;
    tw_status status = tw_sample_take(sample, samples, &ended, err);
    tw_samples_free(samples);
    return status;
}

tw_status tw_sample_load(tw_sample *sample, const char *const *inputs, const char *const *paths,
                         int count, tw_error *err)
{
    tw_sample_file *files = TW_NEW(&sample->arena, tw_sample_file, count);
    if (!files)
        return tw_out_of_memory(err);
    for (int i = 0; i < count; i++)
        files[i] = (tw_sample_file){inputs ? inputs[i] : NULL, paths[i]};
    tw_sample_format format = tw_job_sample_format(sample->job);
    tw_samples *samples;
    TW_TRY(tw_samples_from_files(&format, files, count, &samples, err));
    return take_first(sample, samples, err);
}

tw_status tw_sample_noise(tw_sample *sample, tw_error *err)
{
    tw_sample_format format = tw_job_sample_format(sample->job);
    tw_samples *samples;
    TW_TRY(tw_samples_from_noise(&format, TW_NOISE_SEED, 1, &samples, err));
    TW_TRY(take_first(sample, samples, err));
    sample->is_noise = true;
    /* The cost that sizes a chip is that of a full cache. */
    const tw_fx_graph *fixed = sample->job->fixed;
    const tw_fx_port *position = fixed ? tw_fx_position(fixed) : NULL;
    if (position)
        *(int32_t *)sample->arrays[position - fixed->inputs] = (int32_t)tw_fx_last_position(fixed);
    return TW_OK;
}

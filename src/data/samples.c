/* The stream of samples, and the sources that need no files. */
#include "data/source.h"

#include <math.h>
#include <stdlib.h>

tw_status tw_samples_new(const tw_sample_format *format, tw_samples **out, tw_error *err)
{
    for (int i = 0; i < format->input_count; i++)
        TW_TRY(tw_require_numeric(&format->inputs[i], err));
    tw_samples *samples = calloc(1, sizeof *samples);
    if (!samples)
        return tw_out_of_memory(err);
    samples->format = *format;
    *out = samples;
    return TW_OK;
}

void tw_samples_free(tw_samples *samples)
{
    if (!samples)
        return;
    if (samples->release)
        samples->release(samples->context);
    tw_arena_free(&samples->arena);
    free(samples);
}

int64_t tw_samples_count(const tw_samples *samples)
{
    return samples->count;
}

const char *tw_samples_path(const tw_samples *samples)
{
    return samples->path;
}

tw_status tw_samples_next(tw_samples *samples, void *const *arrays, bool *ended, tw_error *err)
{
    *ended = false;
    TW_TRY(samples->next(samples->context, arrays, ended, err));
    if (*ended)
        return TW_OK;
    for (int i = 0; i < samples->format.input_count; i++)
        if (tw_require_finite(&samples->format.inputs[i], arrays[i], err) != TW_OK)
            return tw_error_wrap(err, "sample %lld", (long long)samples->delivered);
    samples->delivered++;
    return TW_OK;
}

tw_status tw_samples_from_callback(const tw_sample_format *format, tw_sample_callback callback,
                                   void *context, int64_t count, tw_samples **out, tw_error *err)
{
    TW_TRY(tw_samples_new(format, out, err));
    (*out)->next = callback;
    (*out)->context = context;
    (*out)->count = count;
    return TW_OK;
}

static double draw(tw_samples *source, tw_dtype dtype)
{
    double uniform = erand48(source->noise);
    if (tw_dtype_is_real(dtype))
        return sqrt(-2 * log(1 - uniform)) * cos(2 * M_PI * erand48(source->noise));
    if (dtype == TW_UINT8 || dtype == TW_INT8)
        return floor(uniform * 256) + (dtype == TW_INT8 ? INT8_MIN : 0);
    return floor(uniform * 2);
}

static tw_status next_noise(void *context, void *const *arrays, bool *ended, tw_error *err)
{
    (void)err;
    tw_samples *source = context;
    const tw_sample_format *format = &source->format;
    *ended = source->delivered >= source->count;
    for (int k = 0; !*ended && k < format->input_count; k++) {
        const tw_input_spec *input = &format->inputs[k];
        int64_t count = tw_shape_count(&input->shape);
        for (int64_t i = 0; i < count; i++)
            tw_store_element(input->dtype, arrays[k], i, draw(source, input->dtype));
    }
    return TW_OK;
}

tw_status tw_samples_from_noise(const tw_sample_format *format, uint64_t seed, int64_t count,
                                tw_samples **out, tw_error *err)
{
    TW_TRY(tw_samples_from_callback(format, next_noise, NULL, count, out, err));
    tw_samples *samples = (*out)->context = *out;
    /* Spreads the seed, so that neighbouring ones start far apart. */
    uint64_t mixed = (seed + 1) * 0x9e3779b97f4a7c15;
    for (int i = 0; i < 3; i++)
        samples->noise[i] = (unsigned short)(mixed >> 16 * (i + 1));
    return TW_OK;
}

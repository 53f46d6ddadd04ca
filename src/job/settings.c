/* One table gives each setting's key, its parser, and the last moment at which it may change. */
#include "job/job.h"
#include "machine/quantity.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MAX_THREADS = 1024, DEFAULT_MIN_SNR_DB = 25 };

tw_settings tw_settings_default(void)
{
    return (tw_settings){.image = tw_image_defaults(),
                         .quant = tw_quant_defaults(),
                         .energy = tw_energy_default(),
                         .min_snr_db = DEFAULT_MIN_SNR_DB};
}

void tw_settings_free(tw_settings *settings)
{
    tw_arena_free(&settings->pinned.arena);
    free(settings->ranges_path);
    free(settings->cache);
    free((char *)settings->quant.weight_bits_match);
    for (int i = 0; i < settings->kernel_count; i++)
        free(settings->kernels[i]);
    free(settings->kernels);
    free(settings->before);
    free(settings->after);
}

static const char *skip_spaces(const char *text)
{
    return text + strspn(text, " \t");
}

/* Takes "1x3x224x224", "1,3,224,224" and "[1, 3, 224, 224]". */
static bool parse_dims(const char *text, tw_shape *shape)
{
    text += strspn(text, " [(");
    for (shape->rank = 0; shape->rank < TW_MAX_RANK && isdigit((unsigned char)*text);) {
        char *end;
        long long dim = strtoll(text, &end, 10);
        if (dim < 1 || dim > TW_MAX_ELEMENTS)
            return false;
        shape->dims[shape->rank++] = dim;
        text = skip_spaces(end);
        if (!text[strspn(text, " ])")])
            return true;
        if (!strchr("xX,", *text))
            return false;
        text = skip_spaces(text + 1);
    }
    return false;
}

tw_status tw_pin_shape(tw_pinned_shapes *pinned, const char *text, tw_error *err)
{
    const char *equals = strrchr(text, '=');
    tw_input_shape pin = {0};
    if (!parse_dims(equals ? equals + 1 : text, &pin.shape))
        return tw_fail(err, TW_ERROR_INPUT,
                       "expected NAME=1x3x224x224, with at most %d positive dimensions, not '%s'",
                       TW_MAX_RANK, text);
    if (equals && !(pin.name = tw_arena_printf(&pinned->arena, "%.*s", (int)(equals - text), text)))
        return tw_out_of_memory(err);
    tw_input_shape *shapes =
        tw_arena_grow(&pinned->arena, pinned->shapes, pinned->count, sizeof *shapes);
    if (!shapes)
        return tw_out_of_memory(err);
    shapes[pinned->count++] = pin;
    pinned->shapes = shapes;
    return TW_OK;
}

/* A finite number or a fraction, as in "1/255". Gives what follows it, or NULL. */
static const char *scan_number(const char *text, double *value)
{
    char *end;
    *value = strtod(text, &end);
    if (end != text && *skip_spaces(end) == '/') {
        text = skip_spaces(end) + 1;
        *value /= strtod(text, &end);
    }
    return end != text && isfinite((float)*value) ? skip_spaces(end) : NULL;
}

static tw_status parse_number(const char *text, double *value, tw_error *err)
{
    const char *rest = scan_number(text, value);
    return rest && !*rest ? TW_OK : tw_fail(err, TW_ERROR_INPUT, "'%s' is not a number", text);
}

/* One number for all channels, or three. */
static tw_status parse_channels(const char *text, float channels[3], tw_error *err)
{
    double values[3];
    int count = 0;
    const char *rest = text + strspn(text, " [(");
    while (count < 3 && (rest = scan_number(rest, &values[count++])) && rest[strspn(rest, " ])")])
        rest += *rest == ',';
    if (!rest || rest[strspn(rest, " ])")] || count == 2)
        return tw_fail(err, TW_ERROR_INPUT,
                       "expected one number, or three as in 0.485,0.456,0.406, not '%s'", text);
    for (int i = 0; i < 3; i++)
        channels[i] = (float)values[i % count];
    return TW_OK;
}

static tw_status parse_count(const char *text, double most, int64_t *count, tw_error *err)
{
    double value;
    TW_TRY(tw_quantity_parse(text, TW_UNIT_COUNT, &value, err));
    if (!(value >= 1 && value <= most) || value != floor(value))
        return tw_fail(err, TW_ERROR_INPUT, "'%s' is not a whole number from 1 to %.0f", text,
                       most);
    *count = (int64_t)value;
    return TW_OK;
}

static tw_status parse_switch(const char *text, bool *on, tw_error *err)
{
    double value;
    TW_TRY(tw_quantity_parse(text, TW_UNIT_SWITCH, &value, err));
    *on = value != 0;
    return TW_OK;
}

/* `choices` are separated by ", ". Gives the place of `text` among them. */
static tw_status parse_choice(const char *text, const char *choices, int *index, tw_error *err)
{
    *index = 0;
    for (const char *at = choices; *at; ++*index) {
        size_t length = strcspn(at, ",");
        if (strlen(text) == length && strncasecmp(text, at, length) == 0)
            return TW_OK;
        at += length + strspn(at + length, ", ");
    }
    return tw_fail(err, TW_ERROR_INPUT, "'%s' is not one of %s", text, choices);
}

static tw_status keep_text(const char *text, char **kept, tw_error *err)
{
    if (!*text)
        return tw_fail(err, TW_ERROR_INPUT, "it is empty");
    char *copy = strdup(text);
    if (!copy)
        return tw_out_of_memory(err);
    free(*kept);
    *kept = copy;
    return TW_OK;
}

static tw_status set_input_shape(tw_settings *s, const char *text, tw_error *err)
{
    return tw_pin_shape(&s->pinned, text, err);
}

static tw_status set_tranges(tw_settings *s, const char *text, tw_error *err)
{
    return keep_text(text, &s->ranges_path, err);
}

static tw_status set_mean(tw_settings *s, const char *text, tw_error *err)
{
    return parse_channels(text, s->image.mean, err);
}

static tw_status set_std(tw_settings *s, const char *text, tw_error *err)
{
    float std[3];
    TW_TRY(parse_channels(text, std, err));
    if (!(std[0] > 0 && std[1] > 0 && std[2] > 0))
        return tw_fail(err, TW_ERROR_INPUT, "'%s' is not above zero", text);
    memcpy(s->image.std, std, sizeof std);
    return TW_OK;
}

static tw_status set_pixel_scale(tw_settings *s, const char *text, tw_error *err)
{
    double scale;
    TW_TRY(parse_number(text, &scale, err));
    if (!((float)scale > 0))
        return tw_fail(err, TW_ERROR_INPUT, "'%s' is not above zero", text);
    s->image.scale = (float)scale;
    return TW_OK;
}

static tw_status set_bgr(tw_settings *s, const char *text, tw_error *err)
{
    return parse_switch(text, &s->image.bgr, err);
}

static tw_status set_fit(tw_settings *s, const char *text, tw_error *err)
{
    return tw_image_fit_parse(text, &s->image.fit, err);
}

static tw_status set_activations(tw_settings *s, const char *text, tw_error *err)
{
    int index;
    TW_TRY(parse_choice(text, "asymmetric, symmetric", &index, err));
    s->quant.symmetric = index == 1;
    return TW_OK;
}

static tw_status set_range_method(tw_settings *s, const char *text, tw_error *err)
{
    static const tw_range_method methods[] = {TW_RANGE_LEAST_ERROR, TW_RANGE_MIN_MAX,
                                              TW_RANGE_PERCENTILE};
    int index;
    TW_TRY(parse_choice(text, "least-error, min-max, percentile", &index, err));
    s->quant.method = methods[index];
    return TW_OK;
}

static tw_status set_percentile(tw_settings *s, const char *text, tw_error *err)
{
    double percentile;
    TW_TRY(parse_number(text, &percentile, err));
    if (percentile <= 50 || percentile > 100)
        return tw_fail(err, TW_ERROR_INPUT, "'%s' is not above 50 and at most 100", text);
    s->quant.percentile = percentile;
    s->quant.method = TW_RANGE_PERCENTILE;
    return TW_OK;
}

static tw_status set_weight_bits(tw_settings *s, const char *text, tw_error *err)
{
    int index;
    TW_TRY(parse_choice(text, "8, 4", &index, err));
    s->quant.weight_bits = index ? 4 : 8;
    return TW_OK;
}

static tw_status set_weight_bits_match(tw_settings *s, const char *text, tw_error *err)
{
    char *pattern = strdup(text);
    if (!pattern)
        return tw_out_of_memory(err);
    free((char *)s->quant.weight_bits_match);
    s->quant.weight_bits_match = pattern;
    return TW_OK;
}

static tw_status set_samples(tw_settings *s, const char *text, tw_error *err)
{
    return parse_count(text, INT32_MAX, &s->most_samples, err);
}

static tw_status set_threads(tw_settings *s, const char *text, tw_error *err)
{
    int64_t threads;
    TW_TRY(parse_count(text, MAX_THREADS, &threads, err));
    s->threads = (int)threads;
    return TW_OK;
}

static tw_status set_cache(tw_settings *s, const char *text, tw_error *err)
{
    return keep_text(text, &s->cache, err);
}

static tw_status set_keep_assembly(tw_settings *s, const char *text, tw_error *err)
{
    return parse_switch(text, &s->keep_assembly, err);
}

static tw_status set_steady_state(tw_settings *s, const char *text, tw_error *err)
{
    return parse_switch(text, &s->steady_state, err);
}

static tw_status set_io_bits(tw_settings *s, const char *text, tw_error *err)
{
    int index;
    TW_TRY(parse_choice(text, "32, 8", &index, err));
    s->byte_ports = index == 1;
    return TW_OK;
}

static tw_status set_power_table(tw_settings *s, const char *text, tw_error *err)
{
    return tw_energy_read(text, &s->energy, err);
}

/* Each adds a file. Its path is made absolute now, in case the working folder changes. */
static tw_status set_before(tw_settings *s, const char *text, tw_error *err)
{
    return keep_text(text, &s->before, err);
}

static tw_status set_after(tw_settings *s, const char *text, tw_error *err)
{
    return keep_text(text, &s->after, err);
}

static tw_status set_kernel(tw_settings *s, const char *text, tw_error *err)
{
    char **kernels = realloc(s->kernels, (s->kernel_count + 1) * sizeof *kernels);
    if (!kernels)
        return tw_out_of_memory(err);
    s->kernels = kernels;
    char *path = realpath(text, NULL);
    if (!path)
        return tw_fail(err, TW_ERROR_INPUT, "%s: %s", text, strerror(errno));
    for (int i = 0; i < s->kernel_count; i++) {
        if (strcmp(kernels[i], path) == 0) {
            free(path);
            return TW_OK;
        }
    }
    kernels[s->kernel_count++] = path;
    return TW_OK;
}

static tw_status parse_decibels(const char *text, double *out, tw_error *err)
{
    double decibels;
    const char *unit = scan_number(text, &decibels);
    if (!unit || (*unit && strcasecmp(unit, "dB") != 0))
        return tw_fail(err, TW_ERROR_INPUT, "'%s' is not a number of decibels", text);
    *out = decibels;
    return TW_OK;
}

static tw_status set_min_snr(tw_settings *s, const char *text, tw_error *err)
{
    return parse_decibels(text, &s->min_snr_db, err);
}

static tw_status set_target_snr(tw_settings *s, const char *text, tw_error *err)
{
    double decibels;
    TW_TRY(parse_decibels(text, &decibels, err));
    if (!(decibels > 0 && decibels <= 90))
        return tw_fail(err, TW_ERROR_INPUT, "'%s' is not above 0 and at most 90", text);
    s->target_snr_db = decibels;
    return TW_OK;
}

static tw_status set_cycle_limit(tw_settings *s, const char *text, tw_error *err)
{
    return parse_count(text, 1e15, &s->cycle_limit, err);
}

static tw_status set_trace(tw_settings *s, const char *text, tw_error *err)
{
    return parse_switch(text, &s->trace, err);
}

typedef enum deadline { ANY_TIME, BEFORE_LOADING, BEFORE_QUANTIZING, BEFORE_COMPILING } deadline;

typedef struct job_setting {
    const char *key;
    tw_status (*set)(tw_settings *settings, const char *text, tw_error *err);
    deadline deadline;
} job_setting;

static const job_setting settings[] = {
    {"input-shape", set_input_shape, BEFORE_LOADING},
    {"tranges", set_tranges, BEFORE_LOADING},
    {"mean", set_mean, ANY_TIME},
    {"std", set_std, ANY_TIME},
    {"pixel-scale", set_pixel_scale, ANY_TIME},
    {"bgr", set_bgr, ANY_TIME},
    {"fit", set_fit, ANY_TIME},
    {"activations", set_activations, BEFORE_QUANTIZING},
    {"range-method", set_range_method, BEFORE_QUANTIZING},
    {"percentile", set_percentile, BEFORE_QUANTIZING},
    {"weight-bits", set_weight_bits, BEFORE_QUANTIZING},
    {"weight-bits-match", set_weight_bits_match, BEFORE_QUANTIZING},
    {"target-snr", set_target_snr, BEFORE_QUANTIZING},
    {"samples", set_samples, ANY_TIME},
    {"threads", set_threads, ANY_TIME},
    {"cache", set_cache, ANY_TIME},
    {"keep-assembly", set_keep_assembly, BEFORE_COMPILING},
    {"steady-state", set_steady_state, BEFORE_COMPILING},
    {"io-bits", set_io_bits, BEFORE_LOADING},
    {"kernel", set_kernel, BEFORE_COMPILING},
    {"before", set_before, BEFORE_COMPILING},
    {"after", set_after, BEFORE_COMPILING},
    {"min-snr", set_min_snr, ANY_TIME},
    {"power-table", set_power_table, ANY_TIME},
    {"cycle-limit", set_cycle_limit, ANY_TIME},
    {"trace", set_trace, ANY_TIME},
};

/* What the job has done that the setting should have come before, or NULL. */
static const char *missed_step(const tw_job *job, deadline last)
{
    if (!job->path || last == ANY_TIME)
        return NULL;
    if (last == BEFORE_LOADING)
        return "loaded";
    if (last == BEFORE_COMPILING)
        return job->program ? "compiled" : NULL;
    return job->quantized || job->loaded != TW_STAGE_FLOAT ? "quantized" : NULL;
}

static void remember_for_quantizer(tw_settings *s, const char *key, const char *value)
{
    if (!s->quantizer_key)
        s->quantizer_key = key;
    tw_hasher hasher = tw_hasher_new();
    tw_hasher_add_text(&hasher, s->quantizer_history.text);
    tw_hasher_add_text(&hasher, key);
    tw_hasher_add_text(&hasher, value);
    s->quantizer_history = tw_hasher_finish(&hasher);
}

static tw_status apply(tw_job *job, const job_setting *s, const char *value, tw_error *err)
{
    const char *step = missed_step(job, s->deadline);
    if (step)
        return tw_fail(err, TW_ERROR_INPUT, "the model is %s already", step);
    TW_TRY(s->set(&job->settings, value, err));
    if (s->deadline == BEFORE_QUANTIZING)
        remember_for_quantizer(&job->settings, s->key, value);
    if (s->deadline == BEFORE_LOADING && s->set != set_io_bits && !job->settings.onnx_key)
        job->settings.onnx_key = s->key;
    return TW_OK;
}

tw_status tw_job_set(tw_job *job, const char *key, const char *value, tw_error *err)
{
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++)
        if (strcmp(settings[i].key, key) == 0)
            return apply(job, &settings[i], value, err) == TW_OK ? TW_OK
                                                                 : tw_error_wrap(err, "--%s", key);
    return tw_fail(err, TW_ERROR_INPUT, "--%s is not a setting of a job", key);
}

/* What follows from an option's step: when it may be set, and whether it had any effect. */
#include "compile/stages.h"
#include "job/custom_ops.h"
#include "job/job.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

tw_settings tw_settings_default(void)
{
    tw_settings settings = {0};
    tw_options_preset(tw_job_options, &settings);
    return settings;
}

/* What the job has done that an option of this step should have come before, or NULL. */
static const char *missed_step(const tw_job *job, tw_job_step step)
{
    if (step == TW_STEP_LOAD && job->path)
        return "loaded";
    if (step == TW_STEP_QUANTIZE && (job->quantized || job->fixed || job->program))
        return "quantized";
    if (step == TW_STEP_FIX && (job->fixed || job->program))
        return "in fixed point";
    return step == TW_STEP_COMPILE && job->program ? "compiled" : NULL;
}

static tw_status apply(tw_job *job, const tw_option *option, const char *text, tw_error *err)
{
    TW_GUARD(&job->arena, err);
    const char *missed = missed_step(job, option->step);
    if (missed)
        return tw_fail(err, TW_ERROR_INPUT, "the model is %s already", missed);
    /* A path is made absolute now, in case the working folder changes. */
    char path[PATH_MAX];
    bool is_file = option->flags & TW_OPTION_C_FILE;
    if (is_file && !realpath(text, path))
        return tw_fail(err, TW_ERROR_INPUT, "%s: %s", text, strerror(errno));
    const char *kept = tw_arena_printf(&job->arena, "%s", is_file ? path : text);
    tw_settings *settings = &job->settings;
    TW_TRY(tw_option_set(option, settings, kept, &job->arena, err));
    for (int i = 0; i < settings->given_count; i++)
        if (settings->given[i].option == option)
            settings->given[i].is_settled = true;
    *TW_PUSH(&job->arena, settings->given, settings->given_count) =
        (tw_given_option){option, .text = kept};
    return TW_OK;
}

tw_status tw_job_set(tw_job *job, const char *key, const char *value, tw_error *err)
{
    const tw_option *option = tw_option_find(tw_job_options, key);
    if (!option)
        return tw_fail(err, TW_ERROR_INPUT, "--%s is not a setting of a job", key);
    return apply(job, option, value, err) == TW_OK ? TW_OK : tw_error_wrap(err, "--%s", key);
}

bool tw_settings_hash(const tw_settings *settings, tw_job_step step, tw_hasher *hasher)
{
    for (int i = 0; i < settings->given_count; i++) {
        const tw_given_option *given = &settings->given[i];
        if (given->option->step != (int)step)
            continue;
        if (given->option->flags & TW_OPTION_UNCACHED)
            return false;
        tw_hasher_add_text(hasher, given->option->name);
        tw_hasher_add_text(hasher, given->text);
    }
    return true;
}

static bool is_named(const tw_given_option *given, const char *names)
{
    return tw_choice_index(given->option->name, names) >= 0;
}

/* Whether the model was loaded at a stage that has no use for the option. */
static bool suits_other_stage(const tw_job *job, const tw_given_option *given)
{
    if (job->loaded == TW_STAGE_FLOAT)
        return is_named(given, "tranges");
    switch (given->option->step) {
    case TW_STEP_QUANTIZE:
        return true;
    case TW_STEP_LOAD:
    case TW_STEP_READ_SAMPLES:
        return job->loaded >= TW_STAGE_FIXED;
    case TW_STEP_FIX: /* the compiler must know what that step did */
    case TW_STEP_COMPILE:
        return job->loaded == TW_STAGE_COMPILED;
    default:
        return false;
    }
}

static bool has_real_port(const tw_io *ports, int count)
{
    for (int i = 0; i < count; i++)
        if (!tw_io_is_integer(&ports[i]))
            return true;
    return false;
}

static bool may_take_colour(const tw_job *job)
{
    for (int i = 0; i < job->input_count; i++)
        for (int axis = 0; axis < job->specs[i].shape.rank; axis++)
            if (job->specs[i].shape.dims[axis] == 3)
                return true;
    return false;
}

/* Why an option has made no difference to the job's work, or NULL. */
static const char *why_unused(const tw_job *job, const tw_given_option *given)
{
    bool takes_reals = has_real_port(job->inputs, job->input_count);
    bool by_percentile = job->settings.quant.method == TW_RANGE_PERCENTILE;
    if (given->option->step == TW_STEP_READ_IMAGES && !job->has_read_image)
        return "it is for image files, and none was read; arrays are taken as they are";
    if (is_named(given, "mean, std, pixel-scale") && !takes_reals)
        return "an integer input takes the pixels as they are";
    if (is_named(given, "bgr") && !may_take_colour(job))
        return "the model takes grey images";
    if (is_named(given, "samples") && job->quantized && !job->calibration_samples)
        return "a quantized model is calibrated only with --calibrate";
    if (is_named(given, "samples") && job->calibration && !strcmp(job->calibration, "noise") &&
        job->calibration_samples < job->settings.most_samples)
        return "without --calibrate there are only a few samples of noise";
    if (is_named(given, "tranges") && job->calibration_samples)
        return "calibration has measured the ranges anew";
    if (is_named(given, "percentile") && !by_percentile)
        return "--range-method chooses another method";
    if (is_named(given, "range-method") && by_percentile &&
        tw_choice_index(given->text, "percentile") < 0)
        return "--percentile comes after it, and chooses the percentile method";
    if (is_named(given, "io-bits") && !takes_reals &&
        !has_real_port(job->outputs, job->output_count))
        return "the model's inputs and outputs are all integers";
    if (is_named(given, "state-bits") && job->loaded == TW_STAGE_FIXED)
        return "the model is in fixed point already";
    if (is_named(given, "state-bits") &&
        !has_real_port(job->inputs + job->input_count, job->state_count))
        return "the model has no --state of real numbers";
    if (is_named(given, "min-snr") && tw_custom_op_count(job) == 0)
        return "the model has no custom ops to check";
    /* The compiler says so itself, but a sweep compiles elsewhere. */
    if (is_named(given, "kernel") && job->fixed && !job->program && tw_custom_op_count(job) == 0 &&
        !tw_has_stages(&job->settings.compile))
        return "the model has no custom ops";
    return NULL;
}

/* True once for each option, on whichever thread. A switch that is off asks for nothing. */
static bool should_warn(const tw_job *job, tw_given_option *given)
{
    bool is_off = !given->option->value && !tw_option_get(given->option, &job->settings);
    return !is_off && !atomic_exchange(&given->is_settled, true);
}

void tw_job_warn_of_stage(const tw_job *job)
{
    for (int i = 0; i < job->settings.given_count; i++) {
        tw_given_option *given = &job->settings.given[i];
        if (suits_other_stage(job, given) && should_warn(job, given))
            tw_warn(&job->observer, "--%s has no effect: %s is a %s model", given->option->name,
                    job->path, tw_stage_name(job->loaded));
    }
}

tw_status tw_job_warn_unused(const tw_job *job, tw_error *err)
{
    TW_TRY(tw_job_require_model(job, err));
    tw_job_warn_of_stage(job);
    for (int i = 0; i < job->settings.given_count; i++) {
        tw_given_option *given = &job->settings.given[i];
        const char *reason = why_unused(job, given);
        if (reason && should_warn(job, given))
            tw_warn(&job->observer, "--%s has no effect: %s", given->option->name, reason);
    }
    return TW_OK;
}

/* An evaluation's settings and gates. */
#include "study/eval.h"

#include "study/lines.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

tw_status tw_eval_new(tw_job *job, tw_eval **out, tw_error *err)
{
    TW_TRY(tw_job_require_model(job, err));
    if (!(*out = malloc(sizeof **out)))
        return tw_out_of_memory(err);
    **out = (tw_eval){.job = job,
                      .min_top1 = -1,
                      .min_map = -1,
                      .outputs = job->outputs,
                      .output_count = job->output_count};
    return TW_OK;
}

void tw_eval_free(tw_eval *eval)
{
    if (!eval)
        return;
    tw_graph_free(eval->head);
    tw_arena_free(&eval->arena);
    free(eval);
}

void tw_eval_watch(tw_eval *eval, tw_eval_watcher watcher, void *context)
{
    eval->watcher = watcher;
    eval->watcher_context = context;
}

const tw_io *tw_eval_output(const tw_eval *eval, int index)
{
    return index >= 0 && index < eval->output_count ? &eval->outputs[index] : NULL;
}

const char *tw_eval_stage_name(tw_stage stage)
{
    static const char *const names[] = {"float", "quantized", "fixed", "simulated"};
    return names[stage];
}

static tw_status set_stages(tw_eval *eval, char *text, tw_error *err)
{
    bool wanted[TW_STAGE_COUNT] = {0};
    for (char *name; (name = strsep(&text, ","));) {
        name = tw_trim(name);
        int stage = 0;
        while (stage < TW_STAGE_COUNT && strcasecmp(name, tw_eval_stage_name(stage)) != 0)
            stage++;
        if (stage == TW_STAGE_COUNT)
            return tw_fail(err, TW_ERROR_INPUT,
                           "'%s' is not one of float, quantized, fixed, simulated", name);
        if (stage < (int)eval->job->loaded)
            return tw_job_require(eval->job, stage, err);
        wanted[stage] = true;
    }
    memcpy(eval->wanted, wanted, sizeof wanted);
    return TW_OK;
}

static tw_status set_limit(tw_eval *eval, char *text, tw_error *err)
{
    double count;
    if (!tw_parse_real(text, &count) || count < 1 || count > INT32_MAX || count != floor(count))
        return tw_fail(err, TW_ERROR_INPUT, "'%s' is not a count of at least 1", text);
    eval->limit = (int64_t)count;
    return TW_OK;
}

static tw_status set_head(tw_eval *eval, char *text, tw_error *err)
{
    return tw_head_load(eval, text, err);
}

static tw_status set_labels(tw_eval *eval, char *text, tw_error *err)
{
    (void)err;
    eval->ignores_labels = strcasecmp(text, "none") == 0;
    eval->labels_path = eval->ignores_labels ? NULL : text;
    return TW_OK;
}

static tw_status set_classes(tw_eval *eval, char *text, tw_error *err)
{
    (void)err;
    eval->classes_path = text;
    return TW_OK;
}

static tw_status set_boxes(tw_eval *eval, char *text, tw_error *err)
{
    return tw_box_layout_find(tw_trim(text), &eval->layout, err);
}

static tw_status set_numbering(tw_eval *eval, char *text, tw_error *err)
{
    return tw_numbering_parse(tw_trim(text), &eval->numbering, err);
}

/* A gate of 0.75 that was meant as 75% would pass anything, so it must say which it is. */
static tw_status parse_percent(char *text, double *out, tw_error *err)
{
    text = tw_trim(text);
    bool has_sign = *text && text[strlen(text) - 1] == '%';
    if (has_sign)
        text[strlen(text) - 1] = '\0';
    double percent;
    if (!tw_parse_real(text, &percent) || percent < 0 || percent > 100)
        return tw_fail(err, TW_ERROR_INPUT, "'%s' is not a percentage from 0 to 100", text);
    if (!has_sign && percent > 0 && percent <= 1)
        return tw_fail(err, TW_ERROR_INPUT, "'%s' is ambiguous: write %g%% or %g%%", text,
                       100 * percent, percent);
    *out = percent;
    return TW_OK;
}

static tw_status set_min_top1(tw_eval *eval, char *text, tw_error *err)
{
    return parse_percent(text, &eval->min_top1, err);
}

static tw_status set_min_map(tw_eval *eval, char *text, tw_error *err)
{
    return parse_percent(text, &eval->min_map, err);
}

static tw_status assign(tw_eval *eval, const char *key, const char *value, tw_error *err)
{
    static const struct {
        const char *key;
        tw_status (*set)(tw_eval *eval, char *text, tw_error *err);
    } settings[] = {
        {"stages", set_stages},       {"limit", set_limit},       {"head", set_head},
        {"labels", set_labels},       {"classes", set_classes},   {"boxes", set_boxes},
        {"numbering", set_numbering}, {"min-top1", set_min_top1}, {"min-map", set_min_map}};
    TW_GUARD(&eval->arena, err);
    if (eval->started)
        return tw_fail(err, TW_ERROR_INPUT, "the evaluation has run already");
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++)
        if (strcmp(settings[i].key, key) == 0)
            return settings[i].set(eval, tw_arena_printf(&eval->arena, "%s", value), err);
    return tw_fail(err, TW_ERROR_INPUT, "an evaluation has no such setting");
}

tw_status tw_eval_set(tw_eval *eval, const char *key, const char *value, tw_error *err)
{
    if (assign(eval, key, value, err) != TW_OK)
        return tw_error_wrap(err, "--%s", key);
    return TW_OK;
}

static tw_status gate(const char *flag, const tw_score *score, double percent, double least,
                      tw_error *err)
{
    if (least < 0 || percent >= least - 1e-9)
        return TW_OK;
    return tw_fail(err, TW_ERROR_CHECK, "--%s: the %s model scores %.2f%%, under the limit of %g%%",
                   flag, tw_eval_stage_name(score->stage), percent, least);
}

tw_status tw_eval_check(const tw_eval *eval, tw_error *err)
{
    if (!eval->finished)
        return tw_fail(err, TW_ERROR_INPUT, "nothing has been evaluated");
    const tw_score *last = &eval->scores[eval->score_count - 1];
    TW_TRY(gate("min-top1", last, 100 * (double)last->top1 / (double)eval->sample_count,
                eval->min_top1, err));
    return gate("min-map", last, 100 * last->precision.mean, eval->min_map, err);
}

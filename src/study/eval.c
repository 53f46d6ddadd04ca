/* An evaluation's settings and gates. */
#include "study/eval.h"

#include "base/option.h"
#include "study/lines.h"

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

static tw_status set_stages(void *target, const char *list, tw_arena *arena, tw_error *err)
{
    tw_eval *eval = target;
    char *text = tw_arena_printf(arena, "%s", list);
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

static tw_status set_head(void *eval, const char *path, tw_arena *arena, tw_error *err)
{
    return tw_head_load(eval, tw_arena_printf(arena, "%s", path), err);
}

static tw_status set_labels(void *target, const char *text, tw_arena *arena, tw_error *err)
{
    (void)err;
    tw_eval *eval = target;
    eval->ignores_labels = strcasecmp(text, "none") == 0;
    eval->labels_path = eval->ignores_labels ? NULL : tw_arena_printf(arena, "%s", text);
    return TW_OK;
}

static tw_status parse_layout(void *layout, const char *text, tw_arena *arena, tw_error *err)
{
    return tw_box_layout_find(tw_trim(tw_arena_printf(arena, "%s", text)), layout, err);
}

/* A gate of 0.75 that was meant as 75% would pass anything, so it must say which it is. */
static tw_status parse_percent(void *out, const char *typed, tw_arena *arena, tw_error *err)
{
    char *text = tw_trim(tw_arena_printf(arena, "%s", typed));
    bool has_sign = *text && text[strlen(text) - 1] == '%';
    if (has_sign)
        text[strlen(text) - 1] = '\0';
    double percent;
    if (!tw_parse_real(text, &percent) || percent < 0 || percent > 100)
        return tw_fail(err, TW_ERROR_INPUT, "'%s' is not a percentage from 0 to 100", text);
    if (!has_sign && percent > 0 && percent <= 1)
        return tw_fail(err, TW_ERROR_INPUT, "'%s' is ambiguous: write %g%% or %g%%", text,
                       100 * percent, percent);
    *(double *)out = percent;
    return TW_OK;
}

/* A row without a member sets more than one, and is given the whole evaluation. */
#define SCORING .topic = TW_TOPIC_SCORING
#define USE(member) SCORING, TW_MEMBER(tw_eval, member)
/* clang-format off */
static const tw_option options[] = {
    {"limit", "N", "score only the first N, in order of their paths",
     USE(limit), .unit = TW_UNIT_COUNT, .low = 1, .high = INT32_MAX},
    {"stages", "LIST", "of float, quantized, fixed and simulated (all but fixed)",
     SCORING, .parse = set_stages},
    {"head", "MODEL", "runs on the host, on each stage's outputs", SCORING, .parse = set_head},
    {"classes", "FILE", "the model's classes in order, a name a line", USE(classes_path)},
    {"numbering", "HOW", "how a COCO file's categories match the model's classes",
     USE(numbering), .choices = TW_NUMBERINGS},
    {"boxes", "LAYOUT", "score a detector: " TW_BOX_LAYOUTS, USE(layout), .parse = parse_layout},
    {"labels", "PATH", "a COCO .json file, a folder of YOLO files, or none",
     SCORING, .parse = set_labels},
    {"min-top1", "PERCENT", "exit with 1 if the last stage is under it",
     USE(min_top1), .parse = parse_percent},
    {"min-map", "PERCENT", "likewise, for mAP at 0.5:0.95", USE(min_map), .parse = parse_percent},
    {0}};
/* clang-format on */

const tw_option *tw_eval_option(int index)
{
    int count = sizeof options / sizeof *options - 1;
    return index >= 0 && index < count ? &options[index] : NULL;
}

tw_status tw_eval_set(tw_eval *eval, const char *key, const char *value, tw_error *err)
{
    TW_GUARD(&eval->arena, err);
    const tw_option *option = tw_option_find(options, key);
    if (eval->started)
        return tw_fail(err, TW_ERROR_INPUT, "--%s: the evaluation has run already", key);
    if (!option)
        return tw_fail(err, TW_ERROR_INPUT, "--%s: an evaluation has no such setting", key);
    if (tw_option_set(option, eval, value, &eval->arena, err) != TW_OK)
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

/* Takes a data set through the job's stages, a wave of samples at a time, in bounded memory. */
#include "study/eval.h"

#include "job/session.h"

#include <omp.h>
#include <stdatomic.h>

enum { MOST_WAVE = 32, LAYER_SAMPLES = 16, OWN_CALIBRATION_SAMPLES = 32 };

/* Neighbouring frames are alike, and a state takes many to show its range. */
enum { OWN_CALIBRATION_FRAMES = 1024 };

typedef struct pass {
    tw_eval *eval;
    tw_eval_source source; /* NULL for a folder */
    void *context;
    int64_t count;

    /* The job with another observer, so that all the waves report as one task. It owns nothing. */
    tw_job view;
    atomic_flag has_warned;
    tw_samples *files;
    tw_sample *samples[MOST_WAVE];
    tw_run *run;
    tw_stream_memory stream; /* with states, the waves are parts of one stream */
} pass;

static bool report_progress(void *context, const char *stage, uint64_t done, uint64_t total)
{
    (void)stage, (void)done, (void)total;
    const pass *p = context;
    int64_t count = p->files ? tw_samples_count(p->files) : p->count;
    tw_error cancelled;
    return tw_progress(&p->eval->job->observer, "evaluate", (uint64_t)p->eval->sample_count,
                       (uint64_t)(p->eval->limit ? tw_min(count, p->eval->limit) : count),
                       &cancelled) == TW_OK;
}

/* Each wave would say the same of its own samples. */
static void warn_once(void *context, const char *message)
{
    pass *p = context;
    if (!atomic_flag_test_and_set(&p->has_warned))
        tw_warn(&p->eval->job->observer, "%s", message);
}

static void choose_stages(tw_eval *eval)
{
    bool is_chosen = false;
    for (int stage = 0; stage < TW_STAGE_COUNT; stage++)
        is_chosen |= eval->wanted[stage];
    /* The fixed-point model has the simulator's bits, so the default leaves it out. */
    for (int stage = eval->job->loaded; stage < TW_STAGE_COUNT; stage++)
        if (is_chosen ? eval->wanted[stage] : stage != TW_STAGE_FIXED)
            eval->scores[eval->score_count++].stage = stage;
}

static tw_status calibrate_on_data(tw_eval *eval, tw_error *err)
{
    tw_job *job = eval->job;
    if (!eval->folder)
        return tw_fail(err, TW_ERROR_INPUT, "%s must be calibrated first", job->path);
    int64_t setting = job->settings.most_samples;
    int64_t usual = job->state_count ? OWN_CALIBRATION_FRAMES : OWN_CALIBRATION_SAMPLES;
    job->settings.most_samples = setting ? setting : usual;
    tw_status status = tw_job_calibrate_folder(job, eval->folder, err);
    job->settings.most_samples = setting;
    TW_TRY(status);
    eval->calibrated_on_data = true;
    tw_warn(&job->observer,
            "calibrated on the first %lld of the samples to score (see --calibrate)",
            (long long)job->calibration_samples);
    return TW_OK;
}

static tw_status prepare_job(tw_eval *eval, tw_error *err)
{
    tw_job *job = eval->job;
    tw_stage last = eval->scores[eval->score_count - 1].stage;
    if (last == TW_STAGE_FLOAT)
        return TW_OK;
    if (job->real && !job->quantized)
        TW_TRY(calibrate_on_data(eval, err));
    if (last >= TW_STAGE_FIXED)
        TW_TRY(last == TW_STAGE_FIXED ? tw_job_fix(job, err) : tw_job_compile(job, err));
    if (job->quantized)
        eval->layers = tw_layer_survey_new(job->real, job->quantized, job->specs, &eval->arena);
    return TW_OK;
}

static tw_status take(pass *p, int slot, int64_t *label, bool *ended, tw_error *err)
{
    tw_sample_free(p->samples[slot]);
    p->samples[slot] = NULL;
    TW_TRY(tw_sample_new(&p->view, &p->samples[slot], err));
    *label = -1;
    return p->source ? p->source(p->context, p->samples[slot], label, ended, err)
                     : tw_sample_take(p->samples[slot], p->files, ended, err);
}

static tw_status score_wave(pass *p, int count, const int64_t *labels, tw_error *err)
{
    tw_eval *eval = p->eval;
    tw_run_free(p->run);
    p->run = NULL;
    TW_TRY(tw_run_new_batch(&p->view, (const tw_sample *const *)p->samples, count, &p->run, err));
    p->run->stream = eval->job->state_count ? &p->stream : NULL;
    for (int i = 0; i < eval->score_count; i++)
        TW_TRY(tw_run_evaluate(p->run, eval->scores[i].stage, err));
    /* The survey of layers takes each frame's states from the model as it was loaded. */
    tw_stage loaded = eval->job->loaded;
    if (p->run->stream && eval->layers && eval->sample_count < LAYER_SAMPLES &&
        !p->run->evaluated[loaded])
        TW_TRY(tw_run_compute(p->run, loaded, err));
    eval->cycles = (uint64_t)tw_max((int64_t)eval->cycles, (int64_t)tw_run_cycles(p->run));
    for (int i = 0; i < count; i++) {
        if (eval->layers && eval->sample_count < LAYER_SAMPLES)
            TW_TRY(tw_layer_survey_add(eval->layers,
                                       (const void *const *)p->run->items[i].sample->arrays,
                                       &eval->arena, err));
        TW_TRY(tw_score_item(eval, p->run, i, labels[i], err));
    }
    return TW_OK;
}

static tw_status score_all(pass *p, tw_error *err)
{
    TW_GUARD(&p->eval->arena, err);
    tw_eval *eval = p->eval;
    if (eval->folder) {
        eval->folder = tw_arena_printf(&eval->arena, "%s", eval->folder);
        tw_sample_format format = tw_job_sample_format(eval->job);
        TW_TRY(tw_samples_from_folder(&format, eval->folder, &eval->job->observer, &p->files, err));
    }
    choose_stages(eval);
    TW_TRY(tw_score_begin(eval, err));
    TW_TRY(prepare_job(eval, err));
    p->view = *eval->job;
    p->view.warned_of_accuracy = true; /* the report says more */
    p->view.observer = (tw_observer){report_progress, warn_once, p};

    int64_t wave = tw_min(omp_get_max_threads(), MOST_WAVE), labels[MOST_WAVE];
    for (bool ended = false; !ended;) {
        int count = 0;
        while (count < wave && !ended) {
            ended = eval->limit && eval->sample_count + count == eval->limit;
            if (!ended)
                TW_TRY(take(p, count, &labels[count], &ended, err));
            count += !ended;
        }
        if (count)
            TW_TRY(score_wave(p, count, labels, err));
    }
    if (eval->layers)
        TW_TRY(tw_layer_survey_finish(eval->layers, &eval->job->observer, &eval->arena, err));
    return tw_score_end(eval, err);
}

static tw_status perform(pass *p, const char *folder, tw_error *err)
{
    tw_eval *eval = p->eval;
    if (eval->started)
        return tw_fail(err, TW_ERROR_INPUT, "the evaluation has run already");
    eval->started = true;
    eval->folder = folder;
    int threads = tw_threads_limit(eval->job);
    tw_status status = score_all(p, err);
    tw_threads_restore(threads);
    tw_run_free(p->run);
    tw_stream_memory_clear(&p->stream);
    for (int i = 0; i < MOST_WAVE; i++)
        tw_sample_free(p->samples[i]);
    tw_samples_free(p->files);
    eval->finished = status == TW_OK;
    return status;
}

tw_status tw_eval_folder(tw_eval *eval, const char *path, tw_error *err)
{
    return perform(&(pass){.eval = eval}, path, err);
}

tw_status tw_eval_stream(tw_eval *eval, tw_eval_source source, void *context, int64_t count,
                         tw_error *err)
{
    return perform(&(pass){eval, source, context, .count = count}, NULL, err);
}

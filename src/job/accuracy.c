#include "job/accuracy.h"

#include "base/snr.h"
#include "data/padding.h"
#include "passes/passes.h"

#include <string.h>

/* Saturation is worth a word when it takes an input, and then the result, under this ratio. */
enum { HARMED_SNR_DB = 25 };

/* A step is to blame for a result when it alone comes within this of the result's ratio. */
enum { BLAME_MARGIN_DB = 6 };

/* An output that should be all 0 has no signal. Its errors are set against values of this size. */
static const double blank_level = 1e-3;

/* What tw_job_check_accuracy may spend, unless one sample takes more. */
static const double most_checked_macs = 2e9;

static tw_snr error_of(const tw_run *run, int item, int output, tw_stage stage, tw_stage reference)
{
    const tw_job *job = run->job;
    int mask = tw_find_attention_mask(job->specs, job->input_count);
    int64_t place =
        mask < 0 ? 0 : tw_elements_a_place(&job->specs[mask], &job->outputs[output].spec.shape);
    tw_snr snr = {0};
    int64_t count = (int64_t)tw_io_count(&job->outputs[output]), step = place ? place : count;
    for (int64_t at = 0; at < count; at += step)
        if (!place ||
            !tw_is_padding(&job->specs[mask], run->items[item].sample->arrays[mask], at / place))
            tw_run_add_errors(run, item, output, stage, reference, at, at + step, true, &snr);
    return snr;
}

tw_accuracy tw_run_accuracy(const tw_run *run, tw_stage stage, tw_stage reference)
{
    tw_accuracy worst = {NAN, 0, 0};
    for (int output = 0; output < run->job->output_count; output++) {
        tw_snr total = {0};
        double most_noise = -1;
        int noisiest = -1;
        for (int item = 0; item < run->item_count; item++) {
            if (run->items[item].sample->is_noise)
                continue;
            tw_snr snr = error_of(run, item, output, stage, reference);
            total.signal += snr.signal;
            total.noise += snr.noise;
            if (snr.noise > most_noise) {
                most_noise = snr.noise;
                noisiest = item;
            }
        }
        if (total.signal == 0)
            total.signal =
                blank_level * blank_level * (double)tw_io_count(&run->job->outputs[output]);
        if (noisiest >= 0 && !(tw_snr_decibels(total) >= worst.snr_db))
            worst = (tw_accuracy){tw_snr_decibels(total), output, noisiest};
    }
    return worst;
}

/* How far an input leaves its calibrated range, over all samples. */
typedef struct excursion {
    int input;
    tw_range held, seen;
    size_t beyond;
    double snr_db; /* if it were clipped to that range */
} excursion;

static excursion excursion_of(const tw_run *run, int input)
{
    const tw_io *io = &run->job->inputs[input];
    double most = ldexp(INT32_MAX, -io->frac_bits);
    excursion e = {input, {io->min, io->max}, {INFINITY, -INFINITY}, 0, 0};
    if (io->is_integer)
        e.held = (tw_range){-most - 1, most};
    /* An offset that all values share is no part of the signal. */
    double origin = fmin(fmax(0, e.held.min), e.held.max);
    double rounding = io->is_integer ? 0 : (io->max - io->min) / UINT8_MAX / 2;
    tw_snr snr = {0};
    for (int item = 0; item < run->item_count; item++) {
        const tw_sample *sample = run->items[item].sample;
        for (size_t i = 0, count = sample->is_noise ? 0 : tw_io_count(io); i < count; i++) {
            double x = tw_element(io->spec.dtype, sample->arrays[input], (int64_t)i);
            if (isinf(x))
                continue;
            double clipped = x < e.held.min ? e.held.min : x > e.held.max ? e.held.max : x;
            tw_snr_add(&snr, x - origin, clipped - origin);
            e.beyond += fabs(clipped - x) > rounding;
            e.seen.min = x < e.seen.min ? x : e.seen.min;
            e.seen.max = x > e.seen.max ? x : e.seen.max;
        }
    }
    e.snr_db = tw_snr_decibels(snr);
    return e;
}

static excursion worst_excursion(const tw_run *run)
{
    excursion worst = {.snr_db = INFINITY};
    for (int input = 0; input < run->job->input_count; input++) {
        excursion e = excursion_of(run, input);
        if (e.snr_db < worst.snr_db)
            worst = e;
    }
    return worst;
}

/* Runs see their job as constant, and may overlap. */
static bool is_first_time(const atomic_bool *has_happened)
{
    return !atomic_exchange((atomic_bool *)has_happened, true);
}

static void warn_of_saturation(const tw_run *run, const excursion *e)
{
    const tw_io *io = &run->job->inputs[e->input];
    if (is_first_time(&run->job->warned_of_saturation))
        tw_warn(&run->job->observer,
                "input '%s' spans %g to %g, beyond its calibrated range of %g to %g: %zu of %zu "
                "values may saturate. Calibrate on samples like this one (--calibrate)",
                io->spec.name, e->seen.min, e->seen.max, e->held.min, e->held.max, e->beyond,
                tw_io_count(io) * run->item_count);
}

/* For our own use: the run's report goes on showing only the stages that were asked for. */
static tw_status have_outputs(tw_run *run, tw_stage stage, tw_error *err)
{
    return run->evaluated[stage] ? TW_OK : tw_run_compute(run, stage, err);
}

static tw_status explain(tw_run *run, const tw_accuracy *result, tw_arena *arena,
                         const char **advice, tw_error *err)
{
    const tw_job *job = run->job;
    const tw_sample *sample = run->items[result->item].sample;
    if (job->real && !strcmp(job->calibration, "noise")) {
        *advice = "it was calibrated on noise. Try --calibrate";
        return TW_OK;
    }
    if (job->real) {
        TW_TRY(have_outputs(run, TW_STAGE_QUANTIZED, err));
        double quantized_db = tw_run_accuracy(run, TW_STAGE_QUANTIZED, TW_STAGE_FLOAT).snr_db;
        if (quantized_db < result->snr_db + BLAME_MARGIN_DB)
            return tw_explain_rounding(job, sample, result->snr_db + BLAME_MARGIN_DB, arena, advice,
                                       err);
    }
    return tw_explain_lowering(job, sample, arena, advice, err);
}

static tw_status explain_and_warn(tw_run *run, const tw_accuracy *result, tw_arena *arena,
                                  tw_error *err)
{
    TW_GUARD(arena, err);
    const tw_job *job = run->job;
    const char *advice;
    TW_TRY(explain(run, result, arena, &advice, err));
    tw_warn(&job->observer, "output '%s' has a signal-to-noise ratio of %.1f dB against %s: %s",
            job->outputs[result->output].spec.name, result->snr_db,
            job->real ? "float" : "the quantized model", advice);
    return TW_OK;
}

static tw_status warn_if_low(tw_run *run, const tw_accuracy *result, tw_error *err)
{
    if (!(result->snr_db < TW_LEAST_SNR_DB) || !is_first_time(&run->job->warned_of_accuracy))
        return TW_OK;
    tw_arena arena = {0};
    tw_status status = explain_and_warn(run, result, &arena, err);
    tw_arena_free(&arena);
    return status;
}

tw_status tw_run_warn_of_accuracy(tw_run *run, tw_error *err)
{
    const tw_job *job = run->job;
    tw_stage stage = run->evaluated[TW_STAGE_COMPILED] ? TW_STAGE_COMPILED : TW_STAGE_FIXED;
    tw_stage reference = job->real ? TW_STAGE_FLOAT : TW_STAGE_QUANTIZED;
    if (run->judged_accuracy || !run->evaluated[stage])
        return TW_OK;
    excursion e = worst_excursion(run);
    bool may_be_harmed = e.snr_db < HARMED_SNR_DB;
    if (!may_be_harmed && !run->evaluated[reference])
        return TW_OK;
    run->judged_accuracy = true;
    /* Every other stage saturates too, so only the float model can show that no harm was done. */
    bool can_compare = job->real && (!run->stream || run->evaluated[reference]);
    if (may_be_harmed && !can_compare) {
        warn_of_saturation(run, &e);
        return TW_OK;
    }
    TW_TRY(have_outputs(run, reference, err));
    tw_accuracy result = tw_run_accuracy(run, stage, reference);
    if (may_be_harmed && result.snr_db < HARMED_SNR_DB) {
        warn_of_saturation(run, &e);
        return TW_OK;
    }
    return warn_if_low(run, &result, err);
}

static tw_status judge_samples(tw_run *run, tw_error *err)
{
    const tw_job *job = run->job;
    TW_TRY(tw_run_evaluate(run, job->real ? TW_STAGE_FLOAT : TW_STAGE_QUANTIZED, err));
    if (job->fixed)
        return tw_run_evaluate(run, TW_STAGE_FIXED, err);
    if (!job->real)
        return TW_OK;
    TW_TRY(tw_run_evaluate(run, TW_STAGE_QUANTIZED, err));
    tw_accuracy result = tw_run_accuracy(run, TW_STAGE_QUANTIZED, TW_STAGE_FLOAT);
    return warn_if_low(run, &result, err);
}

tw_status tw_job_check_accuracy(tw_job *job, tw_error *err)
{
    TW_TRY(tw_job_quantize(job, err));
    if (job->kept.count == 0)
        return TW_OK;
    /* A model that will not run on the device can still be quantized. */
    tw_status status = tw_job_fix(job, err);
    if (status != TW_OK && status != TW_ERROR_UNSUPPORTED)
        return status;
    double macs = (double)tw_graph_macs(job->quantized);
    int count = (int)fmin(fmax(most_checked_macs / (macs + 1), 1), job->kept.count);
    tw_run *run;
    TW_TRY(tw_run_new_batch(job, (const tw_sample *const *)job->kept.samples, count, &run, err));
    status = judge_samples(run, err);
    tw_run_free(run);
    return status;
}

/* `--check`: the verdicts on the steps from the quantized model to the program. */
#include "job/custom_ops.h"
#include "job/run.h"

#include <stdlib.h>

static tw_status compare_output(const tw_run *run, int item, int output, tw_error *err)
{
    const int32_t *expected = run->items[item].outputs[TW_STAGE_FIXED][output];
    const int32_t *actual = run->items[item].outputs[TW_STAGE_COMPILED][output];
    const tw_io *io = &run->job->outputs[output];
    size_t count = tw_io_count(io), different = 0, first = 0;
    for (size_t i = count; i-- > 0;) {
        if (expected[i] != actual[i]) {
            different++;
            first = i;
        }
    }
    if (!different)
        return TW_OK;
    return tw_fail(err, TW_ERROR_CHECK,
                   "output '%s' differs from the reference evaluation in %zu of %zu values: the "
                   "first, at %zu, is %d and should be %d",
                   io->spec.name, different, count, first, actual[first], expected[first]);
}

static tw_status check_program(tw_run *run, tw_error *err)
{
    run->checks_races = true;
    tw_status status = tw_run_evaluate(run, TW_STAGE_COMPILED, err);
    run->checks_races = false;
    TW_TRY(status);
    if (!run->job->fixed) {
        tw_warn(&run->job->observer,
                "%s is compiled, and has no reference to compare with: only "
                "DMA races were checked",
                run->job->path);
        run->check = "no races";
        return TW_OK;
    }
    TW_TRY(tw_run_evaluate(run, TW_STAGE_FIXED, err));
    run->check = "failed";
    for (int item = 0; item < run->item_count; item++)
        for (int i = 0; i < run->job->output_count; i++)
            if (compare_output(run, item, i, err) != TW_OK)
                return run->item_count > 1 ? tw_error_wrap(err, "sample %d", item) : err->status;
    bool is_exact;
    TW_TRY(tw_custom_ops_judge(run, &is_exact, err));
    run->check = is_exact ? "bit-exact" : "bit-exact around custom ops";
    return TW_OK;
}

tw_status tw_run_check_layers(tw_run *run, tw_error *err)
{
    const tw_job *job = run->job;
    TW_TRY(tw_job_require(job, TW_STAGE_QUANTIZED, err));
    TW_TRY(tw_job_require(job, TW_STAGE_FIXED, err));
    /* That gives each frame its states. */
    if (job->state_count && !run->evaluated[job->loaded])
        TW_TRY(tw_run_compute(run, job->loaded, err));
    const void *const **samples = malloc(run->item_count * sizeof *samples);
    if (!samples)
        return tw_out_of_memory(err);
    for (int i = 0; i < run->item_count; i++)
        samples[i] = (const void *const *)run->items[i].sample->arrays;
    int threads = tw_threads_limit(job);
    tw_status status = tw_lower_check(job->quantized, job->ranges, samples, run->item_count, false,
                                      &job->observer, &run->layers, err);
    tw_threads_restore(threads);
    free(samples);
    run->checked_layers = status == TW_OK;
    if (status != TW_OK || !run->layers.first_off)
        return status;
    *err = run->layers.failure;
    return err->status;
}

tw_status tw_run_check(tw_run *run, tw_error *err)
{
    run->checks_custom_ops = tw_custom_op_count(run->job) > 0;
    tw_status status = check_program(run, err);
    /* What went on from the custom ops' own results is not what the fixed-point model gives. */
    run->evaluated[TW_STAGE_FIXED] &= !run->checks_custom_ops;
    run->checks_custom_ops = false;
    if (!run->job->quantized || (status != TW_OK && status != TW_ERROR_CHECK))
        return status;
    /* Both verdicts are reported. The error is that of the earlier step. */
    tw_error of_layers;
    if (tw_run_check_layers(run, &of_layers) == TW_OK)
        return status;
    *err = of_layers;
    return err->status;
}

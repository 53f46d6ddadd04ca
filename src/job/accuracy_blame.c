/* Finds the layer behind a poor result, and words the flags that may cure it. */
#include "job/accuracy.h"

tw_status tw_explain_rounding(const tw_job *job, const tw_sample *sample, double snr_db,
                              tw_arena *arena, const char **advice, tw_error *err)
{
    (void)job, (void)sample, (void)snr_db, (void)arena, (void)err;
    *advice = "quantization is to blame, and `tilewright eval` shows where. Try --target-snr 20";
    return TW_OK;
}

tw_status tw_explain_lowering(const tw_job *job, const tw_sample *sample, tw_arena *arena,
                              const char **advice, tw_error *err)
{
    const void *const *arrays = (const void *const *)sample->arrays;
    tw_layer_check check;
    TW_TRY(
        tw_lower_check(job->quantized, job->ranges, &arrays, 1, true, &job->observer, &check, err));
    if (check.first_off) {
        *advice = tw_arena_printf(arena, "%s", check.failure.message);
    } else if (check.steepest) {
        *advice = tw_arena_printf(
            arena,
            "layer '%s' magnifies the rounding of fixed point, which has one step for all of a "
            "tensor. Give its inputs a narrower range, or cut it off (tilewright extract)",
            tw_layer_name(check.steepest));
    } else {
        *advice = "the rounding of its inputs or outputs is to blame";
    }
    return TW_OK;
}

/* Finds the layer behind a poor result, and words the flags that may cure it. */
#include "job/accuracy.h"

#include "quant/blame.h"

#include <string.h>

/* A regular expression for that name, fit to stand between a shell's single quotes. */
static const char *pattern_for(const char *name, tw_arena *arena)
{
    char *pattern = TW_NEW(arena, char, 2 * strlen(name) + sizeof "$"), *end = pattern;
    for (; *name; name++) {
        if (strchr(".[()*+?{|^$\\", *name))
            *end++ = '\\';
        *end++ = *name == '\'' || (unsigned char)*name < ' ' ? (char)'.' : *name;
    }
    *end = '$';
    return pattern;
}

static tw_status explain_rounding(const tw_job *job, tw_graph *quantized, const tw_sample *sample,
                                  double snr_db, tw_arena *arena, const char **advice,
                                  tw_error *err)
{
    TW_GUARD(arena, err);
    tw_blame *worst;
    int count;
    TW_TRY(tw_blame_roundings(quantized, &sample->arrays, 1, 1, &job->observer, arena, &worst,
                              &count, err));
    if (count == 0)
        *advice = "the rounding of its weights is to blame. Try --target-snr 20";
    else if (worst->snr_db > snr_db)
        *advice = tw_arena_printf(arena,
                                  "its weights or many layers share the blame, and of the "
                                  "activations that of layer '%s' has most. Try --target-snr 20",
                                  worst->layer);
    else if (worst->bits > 8)
        *advice = tw_arena_printf(arena,
                                  "layer '%s' is most to blame, even with %d bits. Give its values "
                                  "a narrower range, or try --target-snr 20",
                                  worst->layer, worst->bits);
    else
        *advice = tw_arena_printf(arena,
                                  "layer '%s' is most to blame, for its 8 bits. Try "
                                  "--activation-bits 16 --activation-bits-match '%s', or "
                                  "--target-snr 20",
                                  worst->layer, pattern_for(worst->layer, arena));
    return TW_OK;
}

tw_status tw_explain_rounding(const tw_job *job, const tw_sample *sample, double snr_db,
                              tw_arena *arena, const char **advice, tw_error *err)
{
    /* Blaming edits the graph, and other runs may be reading the job's. */
    tw_graph *copy;
    TW_TRY(tw_job_parse_graph(&job->quantized_file, &copy, err));
    tw_status status = explain_rounding(job, copy, sample, snr_db, arena, advice, err);
    tw_graph_free(copy);
    return status;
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

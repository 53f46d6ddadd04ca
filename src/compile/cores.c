/*
 * The tiler gives each kernel the cores that make it quickest. But each busy core fetches the code
 * for itself, and a network that waits for external memory then loses more than the cores save.
 */
#include "compile/estimate.h"
#include "compile/passes.h"
#include "compile/schedule.h"

#include <math.h>

/* Fewer cores are not tried if the others' code takes less than this share of the time. */
static const double negligible_share = 0.01;

/* The rough clock misses some of what cores cost each other, so more must win by this factor. */
static const double margin_for_more_cores = 1.03;

static double further_fetch_cycles(const tw_plan *plan)
{
    return plan->kernel_count * tw_further_fetch_cycles(plan->hw, tw_most_cores_used(plan));
}

static double rough_cycles(tw_plan *plan)
{
    tw_place_blocks(plan);
    return tw_schedule_plan(plan) + further_fetch_cycles(plan);
}

int tw_most_cores_used(const tw_plan *plan)
{
    int cores = 1;
    for (int i = 0; i < plan->kernel_count; i++)
        cores = (int)tw_max(cores, plan->kernels[i]->tiling.cores);
    return cores;
}

/* An idle core's stack leaves room for more buffers. */
static tw_status tile_again(tw_plan *plan, int cores, const tw_observer *observer, tw_error *err)
{
    plan->cores = cores;
    tw_place_buffers(plan);
    return tw_tile_kernels(plan, observer, err);
}

tw_status tw_tile_on_best_cores(tw_plan *plan, const tw_observer *observer, tw_error *err)
{
    TW_TRY(tw_tile_kernels(plan, observer, err));
    if (plan->cores == 1)
        return TW_OK;
    double least = rough_cycles(plan);
    while (further_fetch_cycles(plan) > negligible_share * least) {
        int best = plan->cores;
        TW_TRY(tile_again(plan, tw_most_cores_used(plan) / 2, observer, err));
        double cycles = rough_cycles(plan);
        if (cycles > least * margin_for_more_cores)
            return tile_again(plan, best, observer, err);
        least = fmin(least, cycles);
    }
    return TW_OK;
}

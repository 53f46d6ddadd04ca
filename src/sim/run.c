/*
 * Feeds the clock. On one thread, the core that the clock waits for executes one step's worth, so
 * cores take turns in the order of simulated time. On several, all cores execute ahead to their
 * next barrier, as a lone core does too. The steps are the same either way, and so are the cycles.
 */
#include "sim/races.h"

#include <inttypes.h>
#include <string.h>

enum { STEPS_OF_AN_INSTRUCTION = 16 }; /* at most */

/* Returns the effort that it took. */
static uint64_t execute(tw_core *core, int step_budget, bool is_parallel)
{
    core->step_budget = step_budget;
    core->is_parallel = is_parallel;
    core->effort = 1;
    if (core->races)
        tw_races_settle(core);
    tw_core_execute(core);
    return core->effort;
}

static bool can_run_ahead(tw_core *core)
{
    tw_timeline *line = core->timeline;
    if (line->count == 0 && core->hold == TW_HOLD_STEPS)
        core->hold = TW_HOLD_NONE;
    return line->state == TW_CORE_RUNNING && core->hold == TW_HOLD_NONE && !core->is_watched;
}

static uint64_t execute_together(tw_sim *sim)
{
    tw_core *ready[TW_CORE_LIMIT];
    int count = 0;
    uint64_t effort = 0;
    for (int i = 0; i < sim->core_count; i++)
        if (can_run_ahead(&sim->cores[i]))
            ready[count++] = &sim->cores[i];
#pragma omp parallel for schedule(dynamic) reduction(+ : effort) \
    num_threads(sim->options.threads) if (count > 1)
    for (int i = 0; i < count; i++) {
        tw_timeline *line = ready[i]->timeline;
        line->count -= line->next;
        memmove(line->steps, line->steps + line->next, line->count * sizeof *line->steps);
        line->next = 0;
        effort += execute(ready[i], TW_STEP_CAPACITY - STEPS_OF_AN_INSTRUCTION, true);
    }
    return effort;
}

static tw_status report_fault(tw_sim *sim, tw_clock_stop stop, int index, tw_error *err)
{
    const tw_timeline *line = &sim->clock.timelines[index];
    if (stop == TW_CLOCK_FAULT)
        *err = sim->cores[index].fault;
    else if (line->draining)
        tw_error_set(err, TW_ERROR_FAULT,
                     "timeout: transfers went on for more than %" PRIu64 " cycles after the return",
                     sim->options.drain_timeout);
    else
        tw_error_set(err, TW_ERROR_FAULT, "the run passed its cycle limit of %" PRIu64,
                     sim->options.cycle_limit);
    sim->last_fault = stop == TW_CLOCK_FAULT ? sim->cores[index].fault_site : (tw_sim_fault){0};
    sim->last_fault.core = index;
    sim->last_fault.pc = line->steps[line->next].pc;
    /* At a limit, the core may have executed beyond the clock, and into other functions. */
    const tw_core *core = &sim->cores[index];
    if (tw_program_function_at(sim->program, core->pc) ==
        tw_program_function_at(sim->program, sim->last_fault.pc))
        sim->last_fault.callers = tw_callers_of(&core->calls);
    return tw_locate_fault(sim, index, sim->last_fault.pc, err);
}

tw_sim_fault tw_sim_last_fault(const tw_sim *sim)
{
    return sim->last_fault;
}

static tw_status run(tw_sim *sim, uint64_t until, bool *more, const tw_observer *observer,
                     tw_error *err)
{
    /* Counters that are read at `until` must not be far ahead of the clock. */
    bool runs_ahead = (sim->options.threads > 1 || sim->core_count == 1) && until == UINT64_MAX;
    for (uint64_t effort = 0;;) {
        int index;
        tw_clock_stop stop = tw_clock_advance(&sim->clock, until, &index);
        if (stop == TW_CLOCK_REACHED || stop == TW_CLOCK_SETTLED) {
            *more = stop == TW_CLOCK_REACHED;
            return TW_OK;
        }
        if (stop != TW_CLOCK_STARVED)
            return report_fault(sim, stop, index, err);
        tw_core *core = &sim->cores[index];
        bool alone = !runs_ahead || core->is_watched || core->hold == TW_HOLD_TURN;
        core->hold = TW_HOLD_NONE;
        effort += alone ? execute(core, 1, false) : execute_together(sim);
        if (effort >= TW_EFFORT_LIMIT) {
            TW_TRY(tw_progress(observer, "simulate", sim->clock.now, 0, err));
            effort = 0;
        }
    }
}

tw_status tw_sim_run_until(tw_sim *sim, uint64_t cycle, bool *more, const tw_observer *observer,
                           tw_error *err)
{
    *more = false;
    tw_status status = run(sim, cycle, more, observer, err);
    if (status != TW_OK)
        tw_sim_stop(sim);
    return status;
}

tw_status tw_sim_run(tw_sim *sim, const tw_observer *observer, tw_error *err)
{
    bool more;
    return tw_sim_run_until(sim, UINT64_MAX, &more, observer, err);
}

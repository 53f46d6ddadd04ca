#include "sim/inspect.h"

#include "sim/races.h"
#include "sim/vector.h"

uint32_t tw_sim_pc(const tw_sim *sim, int core)
{
    return tw_sim_has_returned(sim, core) ? TW_RETURN_ADDRESS : sim->cores[core].pc;
}

bool tw_sim_has_returned(const tw_sim *sim, int core)
{
    return sim->cores[core].has_returned;
}

const char *tw_sim_activity(const tw_sim *sim, int core)
{
    const tw_timeline *line = sim->cores[core].timeline;
    tw_step_kind last = line->count ? line->steps[line->count - 1].kind : TW_STEP_WORK;
    if (tw_sim_has_returned(sim, core))
        return "returned";
    if (last == TW_STEP_PAUSE)
        return "paused";
    if (last == TW_STEP_BARRIER)
        return "at a barrier";
    return last == TW_STEP_WAIT ? "waiting for a transfer" : "running";
}

void tw_sim_set_register(tw_sim *sim, int core, int index, uint32_t value)
{
    tw_set_x(&sim->cores[core], index, value);
}

uint32_t tw_sim_csr(tw_sim *sim, int core, uint32_t number)
{
    return tw_read_csr(&sim->cores[core], number);
}

uint8_t *tw_sim_vector_register(tw_sim *sim, int core, int index)
{
    return tw_register(&sim->cores[core], index);
}

bool tw_sim_pending_transfer(const tw_sim *sim, int core, tw_queue queue, int index,
                             tw_sim_transfer *out)
{
    const tw_core *owner = &sim->cores[core];
    int count = owner->races ? tw_races_count(owner->races, queue) : 0;
    if (index >= count)
        return false;
    /* A queue finishes in order, and the newest may not have reached the clock. */
    const tw_timeline *line = owner->timeline;
    int moving = line->queues[queue].count;
    for (int i = line->next; i < line->count; i++)
        moving += line->steps[i].kind == TW_STEP_TRANSFER && line->steps[i].queue == queue;
    *out = tw_races_describe(owner->races, queue, index);
    out->is_moving = index >= count - moving;
    return true;
}

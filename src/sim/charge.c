/* Charges a core for its instructions, and hands them to the clock as steps. */
#include "sim/machine.h"

uint32_t tw_cross(tw_core *core, uint32_t count)
{
    core->tally.events[TW_EVENT_HOP] += (uint64_t)count * core->sim->side;
    return tw_crossing_cycles(&core->sim->hw, count);
}

void tw_time_crossing(tw_core *core, uint32_t count)
{
    tw_time_unchecked(core, TW_CAUSE_DATA_ARRAY, count ? tw_cross(core, count) : 1, NULL);
}

static tw_step *append(tw_core *core, tw_step_kind kind)
{
    tw_step *step = &core->timeline->steps[core->timeline->count++];
    *step =
        (tw_step){.kind = kind, .cause = TW_CAUSE_DATA_OCM, .pc = core->pc, .region = core->region};
    return step;
}

/*
 * The pipeline has already waited for its own traffic, and read some ahead. A step takes no more
 * than fits its cycles, so only other cores can slow it, and the rest is left for the next.
 */
static void take_traffic(tw_core *core, tw_step *step)
{
    const double *rates = core->sim->clock.rates;
    for (int resource = 0; resource < TW_RESOURCES; resource++) {
        uint64_t *waiting = &core->traffic.bytes[resource];
        if (!*waiting)
            continue;
        double most = (double)step->cycles * (resource < TW_SHARED_RESOURCES ? rates[resource] : 1);
        step->traffic.bytes[resource] = (double)*waiting < most ? *waiting : (uint64_t)most;
        *waiting -= step->traffic.bytes[resource];
    }
    if (step->traffic.bytes[TW_EXT_READ] || step->traffic.bytes[TW_EXT_WRITE] ||
        step->traffic.bytes[TW_DRAM_BUS])
        step->cause = TW_CAUSE_DATA_EXTERNAL;
}

void tw_flush_lead(tw_core *core)
{
    if (core->lead_cycles == 0)
        return;
    tw_step *step = append(core, TW_STEP_WORK);
    step->cycles = core->lead_cycles;
    take_traffic(core, step);
    tw_spend_effort(core, core->lead_cycles);
    core->lead_cycles = 0;
}

tw_step *tw_push_step(tw_core *core, tw_step_kind kind)
{
    tw_flush_lead(core);
    return append(core, kind);
}

void tw_push_note(tw_core *core, const char *name, uint32_t value)
{
    tw_step *step = tw_push_step(core, TW_STEP_NOTE);
    step->note = name;
    step->value = value;
}

uint64_t tw_traffic_cycles(const tw_sim *sim, const tw_traffic *traffic)
{
    uint64_t longest = 0;
    for (int port = 0; port < TW_SHARED_RESOURCES; port++) {
        if (!traffic->bytes[port] || port == TW_L2_ROUNDS)
            continue;
        uint64_t cycles = tw_cycles_at((double)traffic->bytes[port], sim->clock.rates[port]);
        longest = cycles > longest ? cycles : longest;
    }
    return longest;
}

_Static_assert(TW_EVENT_EXT_WRITE_BYTE - TW_EVENT_L2_READ_BYTE == TW_EXT_WRITE - TW_L2_READ,
               "the ports' events are in the order of the ports");

void tw_count_traffic(tw_core *core, const tw_traffic *traffic)
{
    for (int port = 0; port < TW_PORTS; port++)
        core->tally.events[TW_EVENT_L2_READ_BYTE + port] += traffic->bytes[port];
}

void tw_add_traffic(tw_core *core, const tw_traffic *traffic)
{
    tw_count_traffic(core, traffic);
    for (int resource = 0; resource < TW_RESOURCES; resource++)
        core->traffic.bytes[resource] += traffic->bytes[resource];
}

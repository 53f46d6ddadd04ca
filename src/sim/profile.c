/* Cycles and events by core, region and PC. A core's counters are the sum of its regions'. */
#include "sim/machine.h"

#include <stdlib.h>

const char *tw_cause_name(tw_cause cause)
{
    static const char *const names[] = {"compute", "mac", "data_array", "data_ocm",
                                        "data_external"};
    return names[cause];
}

static void add_events(tw_counters *sum, const tw_counters *part)
{
    for (int event = 0; event < TW_EVENT_COUNT; event++)
        sum->events[event] += part->events[event];
    sum->fetch_misses += part->fetch_misses;
}

static void add_counters(tw_counters *sum, const tw_counters *part)
{
    for (int cause = 0; cause < TW_CAUSE_COUNT; cause++)
        sum->cycles[cause] += part->cycles[cause];
    sum->unchecked += part->unchecked;
    add_events(sum, part);
}

static void add_since_mark(tw_counters *sum, const tw_core *core)
{
    add_counters(sum, &core->tally);
    for (int cause = 0; cause < TW_CAUSE_COUNT; cause++)
        sum->cycles[cause] -= core->mark.cycles[cause];
    for (int event = 0; event < TW_EVENT_COUNT; event++)
        sum->events[event] -= core->mark.events[event];
    sum->fetch_misses -= core->mark.fetch_misses;
    sum->unchecked -= core->mark.unchecked;
}

void tw_enter_region(tw_core *core, uint32_t region)
{
    if (region >= core->region_capacity) {
        tw_counters *grown = realloc(core->regions, 2 * (size_t)region * sizeof *grown);
        if (!grown)
            tw_core_out_of_memory(core);
        core->regions = grown;
        core->region_capacity = 2 * region;
    }
    for (; core->region_count <= region; core->region_count++)
        core->regions[core->region_count] = (tw_counters){0};
    tw_push_note(core, "region", region);
    add_since_mark(&core->regions[core->region], core);
    core->mark = core->tally;
    core->region = region;
}

void tw_record_stall(void *context, int index, const tw_step *step, uint64_t cycles)
{
    tw_sim *sim = context;
    tw_core *core = &sim->cores[index];
    core->regions[step->region].cycles[step->cause] += cycles;
    if (core->pc_profile)
        core->pc_profile[(step->pc - sim->program->code_start) / 4].cycles[step->cause] += cycles;
}

/* Regions `first` up to `end` of one core. */
static tw_counters sum_regions(const tw_core *core, uint32_t first, uint32_t end)
{
    tw_counters sum = {0};
    for (uint32_t region = first; region < end && region < core->region_count; region++)
        add_counters(&sum, &core->regions[region]);
    if (core->region >= first && core->region < end)
        add_since_mark(&sum, core);
    for (int cause = 0; cause < TW_CAUSE_COUNT; cause++)
        sum.total += sum.cycles[cause];
    sum.events[TW_EVENT_PE_CYCLE] = sum.total * core->sim->pes;
    return sum;
}

static const tw_core *slowest_core(const tw_sim *sim)
{
    const tw_core *slowest = sim->cores;
    uint64_t longest = 0;
    for (int i = 0; sim->core_count > 1 && i < sim->core_count; i++) {
        const tw_core *core = &sim->cores[i];
        uint64_t total = core->is_in_latest_run ? sum_regions(core, 0, TW_REGION_LIMIT).total : 0;
        if (total > longest) {
            slowest = core;
            longest = total;
        }
    }
    return slowest;
}

static tw_counters sum_cores(const tw_sim *sim, int core, uint32_t first, uint32_t end)
{
    if (core != TW_ALL_CORES)
        return sum_regions(&sim->cores[core], first, end);
    const tw_core *slowest = slowest_core(sim);
    tw_counters sum = sum_regions(slowest, first, end);
    for (const tw_core *other = sim->cores; other < sim->cores + sim->core_count; other++) {
        if (other != slowest && other->is_in_latest_run) {
            tw_counters part = sum_regions(other, first, end);
            add_events(&sum, &part);
        }
    }
    return sum;
}

tw_counters tw_sim_counters(const tw_sim *sim, int core)
{
    return sum_cores(sim, core, 0, TW_REGION_LIMIT);
}

tw_counters tw_sim_region(const tw_sim *sim, int core, uint32_t region)
{
    return sum_cores(sim, core, region, region + 1);
}

uint32_t tw_sim_region_count(const tw_sim *sim, int core)
{
    uint32_t count = 0;
    for (int i = 0; i < sim->core_count; i++) {
        bool wanted = core == TW_ALL_CORES ? sim->cores[i].is_in_latest_run : i == core;
        if (wanted && sim->cores[i].region_count > count)
            count = sim->cores[i].region_count;
    }
    return count;
}

const tw_pc_profile *tw_sim_pc_profile(const tw_sim *sim, int core)
{
    return sim->cores[core].pc_profile;
}

const uint64_t *tw_sim_instruction_counts(const tw_sim *sim, int core)
{
    return sim->cores[core].instruction_counts;
}

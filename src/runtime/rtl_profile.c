/* Cycles and events by region and PC, from the counters and the trace port of the RTL. */
#include "runtime/rtl_machine.h"

#include <stdlib.h>

enum { QUEUES = 4 };

static tw_counters read_counters(const tw_rtl_machine *m)
{
    uint64_t counts[TW_MODEL_COUNTERS] = {0};
    if (m->region_count)
        m->api->count(m->model, counts);
    tw_counters counters = {.total = counts[TW_MODEL_CYCLES],
                            .fetch_misses = counts[TW_MODEL_FETCH_MISSES],
                            .events = {[TW_EVENT_INSTRUCTION] = counts[TW_MODEL_INSTRUCTIONS],
                                       [TW_EVENT_LANE_OP] = counts[TW_MODEL_LANE_OPS],
                                       [TW_EVENT_MAC] = counts[TW_MODEL_PRODUCTS],
                                       [TW_EVENT_HOP] = counts[TW_MODEL_HOPS],
                                       [TW_EVENT_LRM_READ_BYTE] = counts[TW_MODEL_LRM_READ],
                                       [TW_EVENT_LRM_WRITE_BYTE] = counts[TW_MODEL_LRM_WRITE],
                                       [TW_EVENT_L2_READ_BYTE] = counts[TW_MODEL_L2_READ],
                                       [TW_EVENT_L2_WRITE_BYTE] = counts[TW_MODEL_L2_WRITE],
                                       [TW_EVENT_EXT_READ_BYTE] = counts[TW_MODEL_EXT_READ],
                                       [TW_EVENT_EXT_WRITE_BYTE] = counts[TW_MODEL_EXT_WRITE],
                                       [TW_EVENT_DRAM_ROW] = counts[TW_MODEL_DRAM_ROWS],
                                       [TW_EVENT_PE_CYCLE] = counts[TW_MODEL_CYCLES] *
                                                             tw_hardware_pes(m->setup.hardware)}};
    memcpy(counters.cycles, counts, sizeof counters.cycles);
    return counters;
}

static void add_since_mark(tw_counters *sum, const tw_rtl_machine *m)
{
    tw_counters now = read_counters(m);
    sum->total += now.total - m->mark.total;
    sum->fetch_misses += now.fetch_misses - m->mark.fetch_misses;
    for (int cause = 0; cause < TW_CAUSE_COUNT; cause++)
        sum->cycles[cause] += now.cycles[cause] - m->mark.cycles[cause];
    for (int event = 0; event < TW_EVENT_COUNT; event++)
        sum->events[event] += now.events[event] - m->mark.events[event];
}

static tw_status reserve_region(tw_rtl_machine *m, uint32_t region, tw_error *err)
{
    if (region < m->region_count)
        return TW_OK;
    tw_counters *grown = realloc(m->regions, (region + (size_t)1) * sizeof *grown);
    if (!grown)
        return tw_out_of_memory(err);
    memset(grown + m->region_count, 0, (region + 1 - m->region_count) * sizeof *grown);
    m->regions = grown;
    m->region_count = region + 1;
    return TW_OK;
}

tw_status tw_rtl_start_profile(tw_rtl_machine *m, tw_error *err)
{
    const tw_program *program = m->program;
    free(m->pc_profile);
    m->pc_profile = calloc((program->code_end - program->code_start) / 4, sizeof *m->pc_profile);
    if (!m->pc_profile)
        return tw_out_of_memory(err);
    m->mark = (tw_counters){0};
    m->last = (tw_model_cycle){0};
    m->now = m->returned_at = 0;
    m->region_count = 0;
    return reserve_region(m, 0, err);
}

tw_status tw_rtl_record_cycle(tw_rtl_machine *m, const tw_model_cycle *cycle, tw_error *err)
{
    const tw_program *program = m->program;
    uint32_t cause_pc =
        tw_rtl_is_code(program, cycle->cause_pc) ? cycle->cause_pc : program->code_start;
    m->pc_profile[(cause_pc - program->code_start) / 4].cycles[cycle->cause]++;
    if (cycle->retires)
        m->pc_profile[(cycle->pc - program->code_start) / 4].executions++;
    m->now++;
    for (int queue = 0; queue < QUEUES; queue++)
        if (cycle->unfinished[queue] != m->last.unfinished[queue])
            tw_rtl_tell(m,
                        cycle->unfinished[queue] > m->last.unfinished[queue] ? "dma_issue"
                                                                             : "dma_finish",
                        queue);
    if (cycle->region != m->last.region) {
        TW_TRY(reserve_region(m, cycle->region, err));
        add_since_mark(&m->regions[m->last.region], m);
        m->mark = read_counters(m);
        tw_rtl_tell(m, "region", cycle->region);
    }
    m->last = *cycle;
    return TW_OK;
}

void tw_rtl_count_instructions(tw_rtl_machine *m)
{
    const tw_program *program = m->program;
    memset(m->instruction_counts, 0, tw_instruction_count * sizeof *m->instruction_counts);
    for (uint32_t pc = program->code_start; pc < program->code_end; pc += 4) {
        uint64_t executions = m->pc_profile[(pc - program->code_start) / 4].executions;
        tw_decoded decoded;
        if (executions && tw_rtl_decode_at(program, pc, &decoded))
            m->instruction_counts[decoded.row] += executions;
    }
}

tw_counters tw_rtl_counters(const void *machine, int core, int region)
{
    const tw_rtl_machine *m = machine;
    (void)core;
    if (region == TW_ALL_REGIONS)
        return read_counters(m);
    tw_counters sum = (uint32_t)region < m->region_count ? m->regions[region] : (tw_counters){0};
    if ((uint32_t)region == m->last.region)
        add_since_mark(&sum, m);
    return sum;
}

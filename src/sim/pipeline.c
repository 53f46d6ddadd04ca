/* The time of the scalar pipeline. */
#include "sim/memory.h"

void tw_start_pipeline(tw_core *core)
{
    core->pipeline = (tw_pipeline){.scalar = 1}; /* a cycle to reach the execute stage */
    core->traffic = (tw_traffic){0};
    core->lead_cycles = 0;
}

enum { HAS_RD = 1, HAS_RS1 = 2, HAS_RS2 = 4, HAS_RS3 = 8 };

/* Which fields name scalar registers. */
static int scalar_fields(const tw_decoded *in)
{
    uint32_t form = in->word >> 30;
    switch (in->action) {
    case TW_DO_NOTHING:
        return 0;
    case TW_DO_JAL:
        return HAS_RD;
    case TW_DO_BRANCH:
    case TW_DO_STORE:
    case TW_DO_LOAD_GROUPS:
    case TW_DO_WAIT:
        return HAS_RS1 | HAS_RS2;
    case TW_DO_CSR:
        return HAS_RD | (tw_bits(in->word, 14, 1) ? 0 : HAS_RS1);
    case TW_DO_VSETVL:
        return HAS_RD | (form == 3 ? 0 : HAS_RS1) | (form == 2 ? HAS_RS2 : 0);
    case TW_DO_VECTOR_ACCESS:
        return HAS_RS1 | (in->variant == TW_ADDRESS_STRIDED ? HAS_RS2 : 0);
    case TW_DO_MAC:
    case TW_DO_DMA:
        return HAS_RS1 | HAS_RS2 | HAS_RS3;
    case TW_DO_SHIFT:
        return HAS_RS2;
    case TW_DO_LOOK_UP:
        return HAS_RS1 | HAS_RS3;
    case TW_DO_PACK:
    case TW_DO_UNPACK:
    case TW_DO_BYTE_MAX:
        return 0;
    default:
        if (in->action < TW_DO_LANES || in->action == TW_DO_SERVICE)
            return HAS_RD | HAS_RS1 | HAS_RS2;
        if (in->action == TW_DO_PERMUTE && in->variant == TW_PERMUTE_TO_SCALAR)
            return HAS_RD;
        return tw_bits(in->word, 14, 1) ? HAS_RS1 : 0;
    }
}

void tw_await_operands(tw_core *core, const tw_decoded *in)
{
    tw_pipeline *p = &core->pipeline;
    const int numbers[] = {in->rd, in->rs1, in->rs2, (int)(in->word >> 27)};
    int fields = scalar_fields(in);
    for (int i = 0; i < 4; i++)
        if (fields >> i & 1 && numbers[i])
            p->scalar = tw_later(p->scalar, p->x_ready[numbers[i]]);
    tw_reach(core, TW_CAUSE_COMPUTE, p->scalar);
}

void tw_drain_mesh(tw_core *core)
{
    tw_stall_until(core, TW_CAUSE_COMPUTE, core->pipeline.mesh_idle);
}

void tw_drain(tw_core *core)
{
    tw_drain_mesh(core);
    tw_stall_until(core, TW_CAUSE_COMPUTE, core->pipeline.accesses_done);
}

/* The miss is seen, and the last line written. The core then jumps to where it was. */
enum { REFILL_WAIT_CYCLES = 2 };

void tw_time_refill(tw_core *core)
{
    const tw_sim *sim = core->sim;
    const tw_hardware *hw = &sim->hw;
    uint32_t bytes = tw_fetch_block_bytes(hw);
    tw_traffic traffic = {.bytes[TW_EXT_READ] =
                              tw_run_bytes(0, bytes, sim->port_unit[TW_EXT_READ])};
    traffic.bytes[TW_DRAM_BUS] = tw_pay_dram_alone(
        core, TW_DRAM_FETCHES, core->pc & -sim->port_unit[TW_EXT_READ], bytes, false);
    uint64_t flowing =
        tw_later(tw_cycles_at(bytes, tw_port_rate(hw, &hw->fetch)),
                 tw_later(tw_traffic_cycles(sim, &traffic), bytes >> sim->fetch_shift));
    tw_reach(core, TW_CAUSE_COMPUTE, core->pipeline.scalar);
    tw_spend(core, TW_CAUSE_DATA_EXTERNAL, tw_port_latency(hw, &hw->fetch));
    tw_flush_lead(core);
    tw_add_traffic(core, &traffic);
    tw_spend(core, TW_CAUSE_DATA_EXTERNAL, flowing + REFILL_WAIT_CYCLES);
    tw_flush_lead(core);
    tw_spend(core, TW_CAUSE_COMPUTE, TW_TAKEN_BRANCH_CYCLES);
}

void tw_time_slow_access(tw_core *core, uint32_t address, uint32_t bytes, bool is_write)
{
    const tw_sim *sim = core->sim;
    tw_pipeline *p = &core->pipeline;
    tw_memory memory = tw_memory_near(address);
    uint32_t words = 1 + (address % 4 + bytes > 4);
    uint64_t sent = tw_later(p->scalar, p->mesh_idle) + 1, answered = words - 1;
    if (memory != TW_L2)
        sent = tw_later(sent, p->accesses_done);
    tw_traffic traffic = {0};
    if (memory == TW_LRM) {
        traffic.bytes[TW_LRM_CYCLES] = words;
        answered += TW_LRM_WORD_LATENCY;
        core->tally.events[TW_EVENT_HOP] += sim->side;
    } else if (memory == TW_L2) {
        traffic.bytes[TW_L2_ROUNDS] = words;
        traffic.bytes[tw_port_of(memory, is_write)] = words * TW_L2_WORD_BYTES;
        answered += tw_l2_cycles(sim, is_write);
    } else {
        tw_port_id port = tw_port_of(memory, is_write);
        tw_pay_run(sim, &traffic, port, address, bytes);
        traffic.bytes[TW_DRAM_BUS] =
            tw_pay_dram_alone(core, TW_DRAM_WORDS, address, bytes, is_write);
        answered = sim->port_latency[port] + tw_later(words, tw_traffic_cycles(sim, &traffic));
    }
    tw_add_traffic(core, &traffic);
    tw_stall_until(core, tw_cause_of(memory), sent + answered + 1);
    tw_spend(core, TW_CAUSE_COMPUTE, 1);
}

void tw_end_wait(tw_core *core)
{
    tw_pipeline *p = &core->pipeline;
    const tw_timeline *line = core->timeline;
    uint64_t now = core->sim->clock.now;
    p->awaits_clock = false;
    p->horizon += now - line->since; /* which the clock has charged */
    if (now - line->awaited_at < p->horizon)
        p->scalar = tw_later(p->scalar, p->horizon - (now - line->awaited_at));
    p->scalar++;
}

void tw_time_unchecked(tw_core *core, tw_cause cause, uint64_t cycles, const tw_traffic *traffic)
{
    const tw_sim *sim = core->sim;
    uint64_t before = core->pipeline.horizon;
    tw_convert_masks(core, UINT32_MAX, 0);
    core->masks.current_predicates = 0;
    tw_drain(core);
    if (traffic) {
        const uint64_t *bytes = traffic->bytes;
        tw_cause stall =
            tw_cause_of(bytes[TW_EXT_READ] || bytes[TW_EXT_WRITE] ? TW_EXTERNAL : TW_L2);
        uint32_t latency = bytes[TW_L2_READ] || bytes[TW_L2_WRITE]
                               ? tw_l2_cycles(sim, bytes[TW_L2_WRITE] != 0)
                               : 0;
        for (int port = TW_EXT_READ; port < TW_PORTS; port++)
            latency = bytes[port] ? tw_later(latency, sim->port_latency[port]) : latency;
        tw_traffic paid = *traffic;
        if (tw_has_dram(&sim->hw.dram))
            paid.bytes[TW_DRAM_BUS] = bytes[TW_EXT_READ] + bytes[TW_EXT_WRITE];
        tw_add_traffic(core, &paid);
        tw_spend(core, stall, latency + tw_later(tw_traffic_cycles(sim, &paid), cycles) - cycles);
    }
    tw_spend(core, cause, cycles);
    core->tally.unchecked += core->pipeline.horizon - before;
}

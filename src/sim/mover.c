/*
 * The time of the mover, rtl/mesh/tw_mover.sv: vector data that does not lie in the PEs' own LRMs,
 * and masks that change their form. It takes a register at a time while the rest of the core waits.
 */
#include "sim/memory.h"
#include "sim/vector.h"

#include <math.h>

enum { HOLD_CYCLES = 2, MASK_BITS = 32 };

/* Returns the cycle in which the mover can send the first register's first word. */
static uint64_t start_move(const tw_core *core)
{
    const tw_pipeline *p = &core->pipeline;
    return tw_later(p->scalar + 1, tw_later(p->mesh_idle, p->accesses_done)) + HOLD_CYCLES;
}

static void convert(tw_core *core, uint32_t registers)
{
    uint32_t pes = core->sim->pes, pieces = (pes + MASK_BITS - 1) / MASK_BITS;
    for (; registers; registers &= registers - 1) {
        tw_stall_until(core, TW_CAUSE_DATA_ARRAY, start_move(core) + pieces + TW_MESH_DRAIN_CYCLES);
        core->tally.events[TW_EVENT_HOP] += (uint64_t)pieces * core->sim->side;
    }
}

void tw_convert_masks(tw_core *core, uint32_t reads_words, uint32_t reads_predicates)
{
    tw_mask_forms *masks = &core->masks;
    convert(core, reads_words & masks->stale_words);
    convert(core, reads_predicates & ~masks->current_predicates);
    masks->stale_words &= ~reads_words;
    masks->current_predicates |= reads_predicates;
}

void tw_time_move_to_scalar(tw_core *core, int number)
{
    tw_convert_masks(core, 1u << number, 0);
    tw_stall_until(core, TW_CAUSE_DATA_ARRAY,
                   start_move(core) - HOLD_CYCLES + TW_MESH_DRAIN_CYCLES);
    tw_spend(core, TW_CAUSE_COMPUTE, 1);
    core->tally.events[TW_EVENT_HOP] += core->sim->side;
}

static inline uint32_t address_of(const tw_core *core, const tw_move_work *move, uint32_t word)
{
    return move->base + (move->indexes < 0 ? word * move->stride
                                           : tw_element(tw_register(core, move->indexes), word, 4));
}

static inline bool is_active(const tw_core *core, const tw_move_work *move, uint32_t word)
{
    return !move->is_masked || tw_mask_bit(core->v, word);
}

/* These return the cycles from the first word that is sent to the last answer. */

static uint64_t move_beats(tw_core *core, const tw_move_work *move, uint32_t first, uint32_t end)
{
    const tw_sim *sim = core->sim;
    uint32_t lanes = tw_lane_count(&sim->hw);
    uint64_t rounds = 0, words = 0;
    for (uint32_t beat = first; beat < end; beat += lanes) {
        uint32_t offsets[TW_MOST_LANES];
        int count = 0;
        for (uint32_t word = beat; word < end && word < beat + lanes; word++)
            if (is_active(core, move, word))
                offsets[count++] = address_of(core, move, word) - TW_L2_BASE;
        tw_walk_price price = tw_price_beat(&sim->hw, offsets, count, 4);
        rounds += tw_later(price.rounds, 1);
        words += price.words;
    }
    tw_port_id port = tw_port_of(TW_L2, move->is_write);
    core->traffic.bytes[TW_L2_ROUNDS] += rounds;
    tw_add_bytes(core, port, words * TW_L2_WORD_BYTES);
    double reading = fmax((double)rounds / sim->clock.rates[TW_L2_ROUNDS],
                          (double)(words * TW_L2_WORD_BYTES) / sim->clock.rates[port]);
    return TW_L2_PORT_STAGES + tw_later((uint64_t)reading, 1) - 1 +
           tw_l2_cycles(sim, move->is_write);
}

/* A word's turn at external memory, where it joins the beat of an unanswered one just before it. */
static double pay_external(tw_core *core, tw_port_id port, uint32_t address, bool follows)
{
    const tw_sim *sim = core->sim;
    uint32_t beat = sim->port_unit[port], bytes = follows && address % beat ? 0 : beat;
    tw_add_bytes(core, port, bytes);
    double bus = tw_pay_dram(core, TW_DRAM_WORDS, address & -beat, bytes, port == TW_EXT_WRITE);
    core->traffic.bytes[TW_DRAM_BUS] += (uint64_t)bus;
    return fmax(bytes / sim->clock.rates[port], bus > 0 ? bus / sim->clock.rates[TW_DRAM_BUS] : 0);
}

static uint64_t move_words(tw_core *core, const tw_move_work *move, uint32_t first, uint32_t end)
{
    const tw_sim *sim = core->sim;
    uint64_t answers[TW_ACCESSES_UNDER_WAY] = {0}, sent = 0, answered = 0;
    uint32_t count = 0, next_address = 0;
    double paid = 0;
    tw_rest_dram(core, TW_DRAM_WORDS);
    for (uint32_t word = first; word < end; word++) {
        uint32_t address = address_of(core, move, word), left = move->bytes - 4 * word;
        uint32_t requests =
            !is_active(core, move, word) ? 0 : 1 + (address % 4 + (left < 4 ? left : 4) > 4);
        tw_memory memory = tw_memory_near(address);
        tw_port_id port = tw_port_of(memory, move->is_write);
        sent += requests == 0;
        for (address &= ~3u; requests > 0; requests--, address += 4) {
            uint64_t *answer = &answers[count++ % TW_ACCESSES_UNDER_WAY];
            sent = tw_later(sent, *answer) + 1;
            if (memory == TW_EXTERNAL) {
                paid = fmax(paid, (double)(sent + sim->port_latency[port])) +
                       pay_external(core, port, address, address == next_address);
                answered = tw_later(answered + 1, tw_later((uint64_t)ceil(paid),
                                                           sent + sim->port_latency[port] + 1));
            } else if (memory == TW_L2) {
                core->traffic.bytes[TW_L2_ROUNDS]++;
                tw_add_bytes(core, port, TW_L2_WORD_BYTES);
                answered = sent + tw_l2_cycles(sim, move->is_write);
            } else {
                core->traffic.bytes[TW_LRM_CYCLES]++;
                core->tally.events[TW_EVENT_HOP] += sim->side;
                answered = sent + TW_LRM_WORD_LATENCY;
            }
            *answer = answered;
            next_address = address + 4;
        }
    }
    return tw_later(answered, sent - 1);
}

void tw_time_move(tw_core *core, const tw_move_work *move)
{
    const tw_sim *sim = core->sim;
    tw_memory memory = tw_memory_near(move->base);
    uint32_t words = (move->bytes + 3) / 4, registers = (words + sim->pes - 1) / sim->pes;
    uint32_t data = tw_registers_of(move->data, registers);
    bool is_partial = move->is_masked || move->bytes & (sim->plane_bytes - 1);
    tw_convert_masks(core,
                     (move->indexes < 0 ? 0 : tw_registers_of(move->indexes, registers)) |
                         (move->is_write || is_partial ? data : 0),
                     move->is_masked);
    if (!move->is_write) {
        core->masks.stale_words &= ~data;
        core->masks.current_predicates &= ~data;
    }

    bool is_wide = memory == TW_L2 && (move->is_unit || move->indexes >= 0) && move->bytes % 4 == 0;
    uint64_t now = start_move(core) - HOLD_CYCLES - 1;
    for (uint32_t first = 0; first < words; first += sim->pes) {
        uint32_t end = words - first < sim->pes ? words : first + sim->pes;
        now += 1 + HOLD_CYCLES + (is_wide ? move_beats : move_words)(core, move, first, end) +
               (move->is_write ? 1 : TW_MESH_DRAIN_CYCLES);
    }
    tw_stall_until(core, tw_cause_of(memory), now);
    tw_spend(core, TW_CAUSE_COMPUTE, 1);
}

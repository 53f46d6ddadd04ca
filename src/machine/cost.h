/* Prices from the machine rules, for the simulator to charge and the compiler to plan with. */
#ifndef TW_MACHINE_COST_H
#define TW_MACHINE_COST_H

#include "machine/hardware.h"
#include "machine/pipeline.h"

/* Reports carry it. It goes up when the same program gets other cycles. */
enum { TW_TIMING_VERSION = 2 };

enum {
    /* The pipeline stages of a transfer, before its data flows and after, latencies apart. */
    TW_LRM_TRANSFER_LEAD_CYCLES = 9,
    TW_LRM_TRANSFER_TAIL_CYCLES = 9,
    TW_EXT_TRANSFER_LEAD_CYCLES = 4,
    TW_EXT_TRANSFER_TAIL_CYCLES = 2,
    /* From the end of a transfer with the LRM to the flow of one in the other direction. */
    TW_TURNAROUND_CYCLES = 4,
    TW_L2_WORD_BYTES = 16,
    TW_L2_BYTES_PER_CYCLE = 512, /* unless the hardware states a bandwidth */
    TW_EXT_BEAT_BYTES = 64,      /* by default */
    TW_BURSTS_IN_FLIGHT = 64
};

/* Cycles that a MAC instruction spends on each LRM word. */
static inline int tw_mac_cycles_per_word(const tw_hardware *hw, int accumulators)
{
    return (4 * accumulators + hw->macs_per_pe - 1) / hw->macs_per_pe;
}

/* The busiest PE's share of the first `count` elements of a register group. */
static inline uint32_t tw_lane_cycles(const tw_hardware *hw, uint32_t count, int element_bytes)
{
    uint32_t per_word = 4 / element_bytes, per_register = per_word * tw_hardware_pes(hw);
    uint32_t rest = count % per_register;
    return count / per_register * per_word + (rest < per_word ? rest : per_word);
}

/* Cycles for `count` elements to cross PEs. */
static inline uint32_t tw_crossing_cycles(const tw_hardware *hw, uint32_t count)
{
    uint32_t pes = tw_hardware_pes(hw);
    return (count + pes - 1) / pes * 2 * hw->mesh_side;
}

/* Rule 6: the bytes paid for a run, in whole aligned units. `unit` is a power of two. */
static inline uint64_t tw_run_bytes(uint64_t address, uint64_t bytes, uint64_t unit)
{
    return ((address & (unit - 1)) + bytes + unit - 1) & ~(unit - 1);
}

/* What a transfer through an external port takes beyond the flow of its bytes. */
static inline int tw_ext_transfer_delay(const tw_hardware *hw, const tw_port *port)
{
    return TW_EXT_TRANSFER_LEAD_CYCLES + tw_port_latency(hw, port) + TW_EXT_TRANSFER_TAIL_CYCLES;
}

/* That unit at external memory: a beat, or a burst of DRAM if that is more. */
int tw_ext_unit_bytes(const tw_hardware *hw);

/* The bytes that reads and writes together get of DRAM in a cycle, at best; 0 without one. */
double tw_dram_rate(const tw_hardware *hw);

/* What a miss in the fetch cache brings in. */
static inline int tw_fetch_block_bytes(const tw_hardware *hw)
{
    return hw->fetch.burst_bytes > hw->fetch_line_bytes ? hw->fetch.burst_bytes
                                                        : hw->fetch_line_bytes;
}

/* Whole cycles for `bytes` at `rate`, where an error in the last bits does not cost one more. */
uint64_t tw_cycles_at(double bytes, double rate);

#endif

/* What a processor's memory ports deliver. */
#include "machine/cost.h"

#include <math.h>

/* Finite, so that shares and differences of it stay numbers. */
static const double unlimited_rate = 1e15;

static bool has_dram_behind(const tw_hardware *hw, const tw_port *port)
{
    return tw_has_dram(&hw->dram) && port != &hw->ocm_read && port != &hw->ocm_write;
}

static int latency_without_ecc(const tw_hardware *hw, const tw_port *port)
{
    if (!has_dram_behind(hw, port))
        return port->latency;
    double nanoseconds = tw_dram_latency_ns(&hw->dram, port == &hw->ext_write);
    return port->latency + (int)tw_cycles_at(nanoseconds * hw->clock_ghz, 1);
}

int tw_port_latency(const tw_hardware *hw, const tw_port *port)
{
    bool reads = port != &hw->ext_write && port != &hw->ocm_write;
    return latency_without_ecc(hw, port) + (hw->ecc && reads);
}

double tw_dram_rate(const tw_hardware *hw)
{
    if (!tw_has_dram(&hw->dram))
        return 0;
    if (hw->infinite_bandwidth)
        return unlimited_rate;
    double rate = tw_dram_sustained(&hw->dram) / hw->clock_ghz;
    return hw->ecc ? rate * 8 / 9 : rate;
}

double tw_port_rate(const tw_hardware *hw, const tw_port *port)
{
    if (hw->infinite_bandwidth)
        return unlimited_rate;
    double stated = port->bandwidth;
    if (stated == 0 && port == &hw->fetch)
        stated = hw->ext_read.bandwidth;
    double rate = stated == 0 ? TW_L2_BYTES_PER_CYCLE : stated / (hw->clock_ghz * 1e9);
    rate *= fmin(port->efficiency, port->peak);
    /* A port takes one request a cycle, and has only so many under way. */
    if (port->burst_bytes > 0)
        rate = fmin(rate, port->burst_bytes /
                              fmax(1, (double)latency_without_ecc(hw, port) / TW_BURSTS_IN_FLIGHT));
    rate = hw->ecc ? rate * 8 / 9 : rate;
    return has_dram_behind(hw, port) ? fmin(rate, tw_dram_rate(hw)) : rate;
}

int tw_ext_unit_bytes(const tw_hardware *hw)
{
    int beat = hw->ext_bus_bits / 8, burst = tw_dram_burst_bytes(&hw->dram);
    return beat > burst ? beat : burst;
}

uint64_t tw_cycles_at(double bytes, double rate)
{
    double cycles = bytes / rate;
    if (cycles > 1e18)
        return UINT64_C(1) << 60;
    return cycles > 1e-6 ? (uint64_t)ceil(cycles - 1e-6) : 0;
}

/* What a core's accesses cost at DRAM, beyond their bytes at the ports. */
#include "sim/machine.h"

#include <math.h>

double tw_pay_dram(tw_core *core, tw_dram_client client, uint32_t address, uint64_t bytes,
                   bool is_write)
{
    const tw_sim *sim = core->sim;
    if (!tw_has_dram(&sim->hw.dram) || !bytes)
        return 0;
    tw_dram_stream *stream = &core->dram_streams[client];
    uint32_t unit = sim->port_unit[TW_EXT_READ];
    uint64_t rows = stream->rows, paid = tw_run_bytes(address, bytes, unit);
    double lost = tw_dram_access(&sim->hw.dram, stream, address & -unit, paid, is_write);
    core->tally.events[TW_EVENT_DRAM_ROW] += stream->rows - rows;
    return (double)paid + lost;
}

void tw_rest_dram(tw_core *core, tw_dram_client client)
{
    tw_dram_rest(&core->sim->hw.dram, &core->dram_streams[client]);
}

uint64_t tw_pay_dram_alone(tw_core *core, tw_dram_client client, uint32_t address, uint64_t bytes,
                           bool is_write)
{
    tw_rest_dram(core, client);
    return (uint64_t)llround(tw_pay_dram(core, client, address, bytes, is_write));
}

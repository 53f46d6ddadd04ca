/* The time that DRAM takes. */
#include "machine/dram.h"

#include <math.h>

double tw_dram_peak(const tw_dram *dram)
{
    return dram->megatransfers * dram->width_bits / 8 / 1000;
}

double tw_dram_sustained(const tw_dram *dram)
{
    return tw_dram_peak(dram) * (1 - dram->trfc / dram->trefi) * dram->share;
}

int tw_dram_burst_bytes(const tw_dram *dram)
{
    return dram->burst_length * dram->width_bits / 8;
}

double tw_dram_latency_ns(const tw_dram *dram, bool is_write)
{
    return dram->controller_ns + dram->trcd + dram->column_ns[is_write];
}

double tw_dram_turn_ns(const tw_dram *dram, bool to_write)
{
    return to_write ? dram->trtw : dram->twtr + dram->column_ns[false];
}

double tw_dram_mixed_share(const tw_dram *dram)
{
    double batches = 2 * dram->batch_ns;
    return batches / (batches + tw_dram_turn_ns(dram, false) + tw_dram_turn_ns(dram, true));
}

void tw_dram_rest(const tw_dram *dram, tw_dram_stream *stream)
{
    stream->now += dram->tfaw + dram->trrd + dram->tras + dram->trp + dram->trcd + dram->trtp +
                   dram->column_ns[true] + dram->twr;
}

/*
 * The controller looks ahead, and opens a row tRCD before its data's turn on the bus. So the bus
 * waits only when the bank is still busy with another row, or rows come too fast.
 */
static void open_row(const tw_dram *dram, tw_dram_stream *stream, struct tw_dram_bank *bank)
{
    double *oldest = &stream->opened_at[stream->rows % TW_DRAM_WINDOW_ROWS];
    double latest = stream->opened_at[(stream->rows - 1) % TW_DRAM_WINDOW_ROWS];
    stream->now = fmax(stream->now, bank->next_at);
    if (stream->rows > 0)
        stream->now = fmax(stream->now, latest + dram->trrd);
    if (stream->rows >= TW_DRAM_WINDOW_ROWS)
        stream->now = fmax(stream->now, *oldest + dram->tfaw);
    *oldest = bank->opened_at = stream->now;
    stream->rows++;
}

double tw_dram_access(const tw_dram *dram, tw_dram_stream *stream, uint64_t address, uint64_t bytes,
                      bool is_write)
{
    double peak = tw_dram_peak(dram), waited = 0;
    double recovery = dram->trcd + (is_write ? dram->column_ns[true] + dram->twr
                                             : dram->trtp - tw_dram_burst_bytes(dram) / peak);
    for (uint64_t end = address + bytes; address < end;) {
        uint64_t row = address / dram->row_bytes, row_end = (row + 1) * dram->row_bytes;
        struct tw_dram_bank *bank = &stream->banks[row % dram->banks];
        if (bank->row != row + 1) {
            double asked = stream->now;
            open_row(dram, stream, bank);
            bank->row = row + 1;
            waited += stream->now - asked;
        }
        stream->now += (double)((end < row_end ? end : row_end) - address) / peak;
        bank->next_at = fmax(bank->opened_at + dram->tras, stream->now + recovery) + dram->trp;
        address = row_end;
    }
    return waited * peak;
}

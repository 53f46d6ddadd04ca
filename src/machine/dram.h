/*
 * DRAM: a device's figures, and what accesses cost there. The simulator and the RTL's test bench
 * both price theirs here. docs/memory.md has the model and the sources of the figures.
 */
#ifndef TW_MACHINE_DRAM_H
#define TW_MACHINE_DRAM_H

#include "base/error.h"

#include <jansson.h>

enum { TW_DRAM_NAME_BYTES = 48, TW_DRAM_MOST_BANKS = 64, TW_DRAM_WINDOW_ROWS = 4 };

/* Times are in nanoseconds, under the data sheets' names. Arrays are for reads, then writes. */
typedef struct tw_dram {
    char name[TW_DRAM_NAME_BYTES]; /* empty when the hardware has no DRAM */
    double megatransfers;          /* a second */
    int width_bits, burst_length, banks, row_bytes;
    double column_ns[2]; /* from the command to its data */
    double trcd, trp, tras, trrd, tfaw, trtp, twr, twtr, trtw, trefi, trfc;
    double controller_ns, batch_ns;
    double share; /* of the time, which other masters leave */
    double byte_pj[2], row_pj, standby_mw, sleep_mw;
} tw_dram;

static inline bool tw_has_dram(const tw_dram *dram)
{
    return *dram->name;
}

/* dram_figures.c */

/* The row of a figure, by its name as a hardware setting: "memory-trcd-ns". Or NULL. */
const struct tw_option *tw_dram_setting(const char *key);

/* "none", a name such as "lpddr4-3200x32", the path of a JSON file, or that file's text. */
tw_status tw_dram_parse(const char *text, tw_dram *dram, tw_error *err);
/* Takes null, a name or an object, and never opens a file. */
tw_status tw_dram_from_json(const json_t *json, tw_dram *dram, tw_error *err);
json_t *tw_dram_to_json(const tw_dram *dram);
tw_status tw_dram_validate(const tw_dram *dram, tw_error *err);

/* dram.c */

/* Bytes a nanosecond, which are GB/s: of the bus, and what refresh and other masters leave. */
double tw_dram_peak(const tw_dram *dram);
double tw_dram_sustained(const tw_dram *dram);

int tw_dram_burst_bytes(const tw_dram *dram);

/* From a request to its first data, with a closed bank and a free bus. */
double tw_dram_latency_ns(const tw_dram *dram, bool is_write);

/* How long the bus rests before it carries data in the other direction. */
double tw_dram_turn_ns(const tw_dram *dram, bool to_write);

/* The share of the bus that the turns leave while reads and writes both wait. */
double tw_dram_mixed_share(const tw_dram *dram);

/* In the order in which the controller serves them. */
typedef enum tw_dram_client {
    TW_DRAM_FETCHES,
    TW_DRAM_WORDS, /* loads and stores */
    TW_DRAM_READS, /* transfers */
    TW_DRAM_WRITES,
    TW_DRAM_CLIENTS
} tw_dram_client;

/* The requests of one client, which are served in order. Zeroed, it has opened no row. */
typedef struct tw_dram_stream {
    double now; /* in the time of its own data and waits */
    uint64_t rows;
    double opened_at[TW_DRAM_WINDOW_ROWS]; /* the latest rows, by their number */
    struct tw_dram_bank {
        uint64_t row; /* plus 1 */
        double opened_at, next_at;
    } banks[TW_DRAM_MOST_BANKS];
} tw_dram_stream;

/* The client had nothing under way, so no bank keeps its next request waiting. */
void tw_dram_rest(const tw_dram *dram, tw_dram_stream *stream);

/* Whole bursts. Returns how long the bus waits for rows, as the bytes that it could have moved. */
double tw_dram_access(const tw_dram *dram, tw_dram_stream *stream, uint64_t address, uint64_t bytes,
                      bool is_write);

#endif

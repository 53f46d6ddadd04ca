/* The power estimate: counts of events, times a replaceable table of energies. */
#ifndef TW_MACHINE_POWER_H
#define TW_MACHINE_POWER_H

#include "machine/hardware.h"

/* id, name in JSON, component in reports. docs/power.md says what each counts. */
#define TW_EVENTS(X)                                \
    X(INSTRUCTION, "instruction", "cores")          \
    X(LANE_OP, "lane_op", "alus")                   \
    X(MAC, "mac", "macs")                           \
    X(HOP, "hop", "links")                          \
    X(LRM_READ_BYTE, "lrm_read_byte", "lrm")        \
    X(LRM_WRITE_BYTE, "lrm_write_byte", "lrm")      \
    X(L2_READ_BYTE, "l2_read_byte", "l2")           \
    X(L2_WRITE_BYTE, "l2_write_byte", "l2")         \
    X(EXT_READ_BYTE, "ext_read_byte", "external")   \
    X(EXT_WRITE_BYTE, "ext_write_byte", "external") \
    X(PE_CYCLE, "pe_cycle", "idle")                 \
    X(DRAM_ROW, "dram_row", "external")

typedef enum tw_event {
#define TW_EVENT_ID(id, name, component) TW_EVENT_##id,
    TW_EVENTS(TW_EVENT_ID)
#undef TW_EVENT_ID
        TW_EVENT_COUNT
} tw_event;

/* A user's own energies. Zeroed, it leaves every event to the hardware's. */
typedef struct tw_energy_table {
    bool is_given[TW_EVENT_COUNT];
    double picojoules[TW_EVENT_COUNT];
} tw_energy_table;

const char *tw_event_name(tw_event event);
const char *tw_event_component(tw_event event);

/*
 * From {"version": 1, "picojoules": {"mac": 0.1, ...}}. Events that are left out keep the values in
 * `table`. Unknown ones are refused.
 */
tw_status tw_energy_from_json(const json_t *json, tw_energy_table *table, tw_error *err);
tw_status tw_energy_read(const char *path, tw_energy_table *table, tw_error *err);

double tw_event_picojoules(const tw_energy_table *table, const tw_hardware *hw, tw_event event);

/* The mean power of these events over `cycles`. Always label it an estimate. */
double tw_estimate_milliwatts(const tw_energy_table *table, const tw_hardware *hw,
                              const uint64_t events[TW_EVENT_COUNT], uint64_t cycles);

#endif

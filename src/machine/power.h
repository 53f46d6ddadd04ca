/* The power estimate: counts of events, times a replaceable table of energies. */
#ifndef TW_MACHINE_POWER_H
#define TW_MACHINE_POWER_H

#include "machine/hardware.h"

/* id, name in JSON, default picojoules. docs/power.md says what each counts. */
#define TW_EVENTS(X)                          \
    X(INSTRUCTION, "instruction", 5.0)        \
    X(LANE_OP, "lane_op", 0.3)                \
    X(MAC, "mac", 0.1)                        \
    X(HOP, "hop", 0.1)                        \
    X(LRM_READ_BYTE, "lrm_read_byte", 0.15)   \
    X(LRM_WRITE_BYTE, "lrm_write_byte", 0.2)  \
    X(L2_READ_BYTE, "l2_read_byte", 2.0)      \
    X(L2_WRITE_BYTE, "l2_write_byte", 2.5)    \
    X(EXT_READ_BYTE, "ext_read_byte", 32.0)   \
    X(EXT_WRITE_BYTE, "ext_write_byte", 32.0) \
    X(PE_CYCLE, "pe_cycle", 0.1)

typedef enum tw_event {
#define TW_EVENT_ID(id, name, picojoules) TW_EVENT_##id,
    TW_EVENTS(TW_EVENT_ID)
#undef TW_EVENT_ID
        TW_EVENT_COUNT
} tw_event;

typedef struct tw_energy_table {
    double picojoules[TW_EVENT_COUNT];
} tw_energy_table;

const char *tw_event_name(tw_event event);

tw_energy_table tw_energy_default(void);

/*
 * From {"version": 1, "picojoules": {"mac": 0.1, ...}}. Events that are left out keep the values in
 * `table`. Unknown ones are refused.
 */
tw_status tw_energy_from_json(const json_t *json, tw_energy_table *table, tw_error *err);
tw_status tw_energy_read(const char *path, tw_energy_table *table, tw_error *err);

/* The mean power of these events over `cycles`. Always label it an estimate. */
double tw_estimate_milliwatts(const tw_energy_table *table, const tw_hardware *hw,
                              const uint64_t events[TW_EVENT_COUNT], uint64_t cycles);

#endif

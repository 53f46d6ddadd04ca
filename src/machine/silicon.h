/* Area and energy of any hardware, from the figures that synthesis and CACTI gave for one. */
#ifndef TW_MACHINE_SILICON_H
#define TW_MACHINE_SILICON_H

#include "machine/power.h"

/* id, name in JSON */
#define TW_CHIP_UNITS(X)    \
    X(PE, "pes")            \
    X(LRM, "lrm")           \
    X(CORE, "cores")        \
    X(DMA, "dma")           \
    X(CROSSBAR, "crossbar") \
    X(L2, "l2")

typedef enum tw_chip_unit {
#define TW_UNIT_ID(id, name) TW_CHIP_##id,
    TW_CHIP_UNITS(TW_UNIT_ID)
#undef TW_UNIT_ID
        TW_CHIP_UNIT_COUNT
} tw_chip_unit;

const char *tw_chip_unit_name(tw_chip_unit unit);

/* The process that all these figures are of. */
const char *tw_silicon_process(void);

/* The clock that the slowest block reaches there. */
double tw_silicon_ghz(void);

/* Of all clusters and cores, with the unit's SRAMs. */
double tw_silicon_mm2(const tw_hardware *hw, tw_chip_unit unit);

/* Of the whole chip. The energy of TW_EVENT_PE_CYCLE has its share of this. */
double tw_silicon_leakage_mw(const tw_hardware *hw);

double tw_silicon_picojoules(const tw_hardware *hw, tw_event event);

#endif

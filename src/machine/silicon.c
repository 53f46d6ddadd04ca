/* Scales silicon_figures.h, which `make synth` writes. docs/power.md gives the rules. */
#include "machine/silicon.h"

#include "machine/cost.h"

#include <math.h>

enum { MOST_LANES = 128, LRM_WORD_BYTES = 8, MOST_SIZES = 8 };

/* The DRAM and its interface are outside the RTL, so this is assumed: 4 pJ a bit. */
static const double external_pj_per_byte = 32;

/* What a piece of logic is repeated for, within one core. */
typedef enum repetition {
    PER_CORE,
    PER_PE,
    PER_PRODUCT,
    PER_CELL, /* of LRM, the ring's included */
    PER_LANE, /* a word between L2 and the mesh */
    PER_LANE_PAIR,
    PER_LANE_BY_BANK,
    PER_LANE_BY_BUS
} repetition;

/* All of one unit's logic that is repeated alike, in the hardware that was synthesized. */
typedef struct logic_figures {
    tw_chip_unit unit;
    repetition per;
    double um2, leakage_mw, idle_pj; /* the last in every cycle */
    double picojoules[TW_EVENT_COUNT];
} logic_figures;

typedef enum sram_figure { BYTES, UM2, READ_PJ, WRITE_PJ, LEAKAGE_MW, SRAM_FIGURES } sram_figure;

/* One shape of SRAM, at growing sizes. Energies are those of a word. */
typedef struct sram_figures {
    int count;
    double sizes[MOST_SIZES][SRAM_FIGURES];
} sram_figures;

#include "machine/silicon_figures.h"

enum { LOGIC_COUNT = sizeof logic / sizeof *logic };

const char *tw_chip_unit_name(tw_chip_unit unit)
{
#define NAME(id, name) name,
    static const char *const names[] = {TW_CHIP_UNITS(NAME)};
    return names[unit];
}

const char *tw_silicon_process(void)
{
    return process;
}

double tw_silicon_ghz(void)
{
    return synthesized_ghz;
}

static int bank_count(double lanes)
{
    if (lanes <= 16)
        return 5;
    return lanes <= 64 ? 17 : 37;
}

/* As rtl/tw_pkg.sv lays the machine out. */
static double count_of(const tw_hardware *hw, repetition per)
{
    double pes = tw_hardware_pes(hw), lanes = fmin(pes, MOST_LANES);
    double cells_across = hw->mesh_side + 2 * hw->border_width;
    switch (per) {
    case PER_CORE:
        return 1;
    case PER_PE:
        return pes;
    case PER_PRODUCT:
        return pes * hw->macs_per_pe;
    case PER_CELL:
        return cells_across * cells_across;
    case PER_LANE:
        return lanes;
    case PER_LANE_PAIR:
        return lanes * lanes;
    case PER_LANE_BY_BANK:
        return lanes * bank_count(lanes);
    case PER_LANE_BY_BUS:
        return lanes * cells_across * lanes / hw->mesh_side;
    }
    return 1;
}

static double growth(const tw_hardware *hw, repetition per)
{
    return count_of(hw, per) / count_of(&synthesized, per);
}

/* Between two sizes, and beyond the ends, a figure follows a power of the size. */
static double sram(const sram_figures *shape, double bytes, sram_figure figure)
{
    int next = 1;
    while (next < shape->count - 1 && shape->sizes[next][BYTES] < bytes)
        next++;
    const double *low = shape->sizes[next - 1], *high = shape->sizes[next];
    double power = log(high[figure] / low[figure]) / log(high[BYTES] / low[BYTES]);
    return low[figure] * pow(bytes / low[BYTES], power);
}

/* The area or leakage of a unit's SRAMs. A core has its share of L2. */
static double srams_of_a_core(const tw_hardware *hw, tw_chip_unit unit, sram_figure figure)
{
    switch (unit) {
    case TW_CHIP_LRM:
        return count_of(hw, PER_CELL) * sram(&lrm_sram, (double)hw->lrm_bytes, figure);
    case TW_CHIP_CORE:
        return sram(&fetch_sram, hw->fetch_cache_bytes, figure);
    case TW_CHIP_DMA:
        return dma_queues * sram(&fetch_sram, dma_queue_bytes, figure);
    case TW_CHIP_L2:
        return sram(&l2_sram, (double)hw->ocm_bytes, figure) / hw->cores;
    default:
        return 0;
    }
}

double tw_silicon_mm2(const tw_hardware *hw, tw_chip_unit unit)
{
    double um2 = srams_of_a_core(hw, unit, UM2);
    for (int i = 0; i < LOGIC_COUNT; i++)
        if (logic[i].unit == unit)
            um2 += logic[i].um2 * growth(hw, logic[i].per);
    return um2 * hw->cores * hw->clusters / 1e6;
}

static double leakage_of_a_core(const tw_hardware *hw)
{
    double milliwatts = 0;
    for (int i = 0; i < LOGIC_COUNT; i++)
        milliwatts += logic[i].leakage_mw * growth(hw, logic[i].per);
    for (tw_chip_unit unit = 0; unit < TW_CHIP_UNIT_COUNT; unit++)
        milliwatts += srams_of_a_core(hw, unit, LEAKAGE_MW);
    return milliwatts;
}

double tw_silicon_leakage_mw(const tw_hardware *hw)
{
    return leakage_of_a_core(hw) * hw->cores * hw->clusters;
}

/* What one core takes in a cycle when nothing happens. A milliwatt is a picojoule a nanosecond. */
static double idle_picojoules(const tw_hardware *hw)
{
    double picojoules = leakage_of_a_core(hw) / hw->clock_ghz;
    for (int i = 0; i < LOGIC_COUNT; i++)
        picojoules += logic[i].idle_pj * growth(hw, logic[i].per);
    return picojoules;
}

/* More hardware switches more logic in a cycle, and shares that among more events: `width`. */
static double in_logic(const tw_hardware *hw, tw_event event, repetition width)
{
    double picojoules = 0;
    for (int i = 0; i < LOGIC_COUNT; i++)
        picojoules += logic[i].picojoules[event] * growth(hw, logic[i].per);
    return picojoules / growth(hw, width);
}

/* When the PEs read, so does their ring. */
static double in_lrm(const tw_hardware *hw, sram_figure access)
{
    double words = access == WRITE_PJ
                       ? lrm_writes_per_byte
                       : lrm_reads_per_byte * count_of(hw, PER_CELL) / count_of(hw, PER_PE);
    return words * sram(&lrm_sram, (double)hw->lrm_bytes, access);
}

static double in_l2(const tw_hardware *hw, sram_figure access)
{
    return sram(&l2_sram, (double)hw->ocm_bytes, access) / TW_L2_WORD_BYTES;
}

double tw_silicon_picojoules(const tw_hardware *hw, tw_event event)
{
    switch (event) {
    case TW_EVENT_INSTRUCTION:
        return in_logic(hw, event, PER_CORE) +
               fetches_per_instruction * sram(&fetch_sram, hw->fetch_cache_bytes, READ_PJ);
    case TW_EVENT_LANE_OP:
        return in_logic(hw, event, PER_PE);
    case TW_EVENT_MAC:
        return in_logic(hw, event, PER_PRODUCT);
    case TW_EVENT_HOP:
        return hop_pj;
    case TW_EVENT_LRM_READ_BYTE:
        return in_logic(hw, event, PER_PE) + in_lrm(hw, READ_PJ);
    case TW_EVENT_LRM_WRITE_BYTE:
        return in_logic(hw, event, PER_PE) + in_lrm(hw, WRITE_PJ);
    case TW_EVENT_L2_READ_BYTE:
        return in_logic(hw, event, PER_LANE) + in_l2(hw, READ_PJ);
    case TW_EVENT_L2_WRITE_BYTE:
        return in_logic(hw, event, PER_LANE) + in_l2(hw, WRITE_PJ);
    case TW_EVENT_PE_CYCLE:
        return idle_picojoules(hw) / tw_hardware_pes(hw);
    default:
        return external_pj_per_byte;
    }
}

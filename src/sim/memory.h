/* The address space: what lies where, on the device and on the host. */
#ifndef TW_SIM_MEMORY_H
#define TW_SIM_MEMORY_H

#include "sim/machine.h"

typedef enum tw_memory { TW_EXTERNAL, TW_L2, TW_LRM, TW_HALO } tw_memory;

/* Zeroed host memory that is committed as it is touched. NULL on failure. */
void *tw_reserve(size_t size);
void tw_release(void *memory, size_t size);
/* Zeroes part of such memory, and gives its pages back to the host. */
void tw_zero(uint8_t *memory, size_t size);
/* For memory that will be used densely: fewer faults and TLB misses. */
void tw_prefer_large_pages(void *memory, size_t size);
void tw_fill_noise(tw_sim *sim, void *memory, size_t size);

/* Where the addresses that count as each memory's begin: a little under its base. */
#define TW_NEAR_L2 0xB8000000u
#define TW_NEAR_LRM 0xD8000000u
#define TW_NEAR_HALO 0xEC000000u
#define TW_NEAR_ZERO 0xFC000000u /* external addresses that have wrapped */

/* The nearest memory, since a transfer with padding may start outside its own. */
static inline tw_memory tw_memory_near(uint32_t address)
{
    if (address < TW_NEAR_L2 || address >= TW_NEAR_ZERO)
        return TW_EXTERNAL;
    if (address < TW_NEAR_LRM)
        return TW_L2;
    return address < TW_NEAR_HALO ? TW_LRM : TW_HALO;
}

/* Whether all of [start, end) is in `memory`, and mapped. */
bool tw_memory_holds(tw_core *core, tw_memory memory, int64_t start, int64_t end);

/* Faults unless so many planes of LRM start at the address. Returns the number of the first. */
static inline uint32_t tw_require_planes(tw_core *core, uint32_t address, uint64_t planes)
{
    const tw_sim *sim = core->sim;
    if (address & (sim->plane_bytes - 1) ||
        !tw_memory_holds(core, TW_LRM, address, address + (int64_t)planes * sim->plane_bytes))
        tw_core_fault(core, "bad address: 0x%08x is not the start of %llu planes of LRM", address,
                      (unsigned long long)planes);
    return (address - TW_LRM_BASE) >> sim->plane_shift;
}

static inline tw_port_id tw_port_of(tw_memory memory, bool is_write)
{
    return (memory == TW_L2 ? TW_L2_READ : TW_EXT_READ) + is_write;
}

/* From an access's round to its answer. */
static inline uint32_t tw_l2_cycles(const tw_sim *sim, bool is_write)
{
    return sim->l2_latency + (is_write ? sim->port_latency[TW_L2_WRITE] : 0);
}

/* Of the cycles that are spent waiting for a memory. */
static inline tw_cause tw_cause_of(tw_memory memory)
{
    return memory == TW_EXTERNAL ? TW_CAUSE_DATA_EXTERNAL
           : memory == TW_L2     ? TW_CAUSE_DATA_OCM
                                 : TW_CAUSE_DATA_ARRAY;
}

static inline uint8_t *tw_lrm_at(const tw_core *core, uint32_t offset)
{
    return core->lrm + offset + (size_t)(offset >> core->sim->plane_shift) * TW_PLANE_GAP;
}

/* For an address that the memory holds. In LRM, the next plane does not follow on the host. */
static inline uint8_t *tw_host_address(const tw_core *core, tw_memory memory, uint32_t address)
{
    return memory == TW_L2     ? core->l2 + (address - TW_L2_BASE)
           : memory == TW_LRM  ? tw_lrm_at(core, address - TW_LRM_BASE)
           : memory == TW_HALO ? core->halo + (address - TW_HALO_BASE)
                               : core->sim->external + address;
}

static inline uint32_t tw_pe_of(const tw_sim *sim, uint32_t offset)
{
    return offset / 4 & (sim->pes - 1);
}

/* The LRM address of a halo address inside the mesh. One in the ring is returned as it is. */
uint32_t tw_resolve_halo(const tw_sim *sim, uint32_t address);

/* Completes a halo plane on the host with the mesh's words. Returns where PE (0, 0) is in it. */
tw_word *tw_mirror_plane(tw_core *core, uint32_t plane);
/* Copies those words back. */
void tw_adopt_mirror(tw_core *core, uint32_t plane);

noreturn void tw_bad_address(tw_core *core, tw_memory memory, int64_t address, uint64_t bytes,
                             bool is_write);

/* Shows an instruction's access to the trace and the race check. */
void tw_watch(tw_core *core, uint32_t address, uint32_t bytes, bool is_write);
void tw_trace(tw_core *core, uint32_t address, uint32_t bytes, bool is_write, bool is_transfer);

/* An ordinary load or store, checked and watched but not charged. Returns which memory it was. */
tw_memory tw_access(tw_core *core, uint32_t address, void *data, uint32_t bytes, bool is_write);

/* Adds the price of one contiguous run in L2 or external memory. */
static inline void tw_pay_run(const tw_sim *sim, tw_traffic *traffic, tw_port_id port,
                              uint32_t address, uint64_t bytes)
{
    traffic->bytes[port] += tw_run_bytes(address, bytes, sim->port_unit[port]);
}

/* lookup.c */

/* d[i] = the word at LRM offset base + offsets[i]. False, with nothing done, if one must be watched
 * or is not PE i's.
 */
bool tw_look_up(tw_core *core, tw_word *d, const tw_word *offsets, uint32_t base, uint32_t count);
/* Must follow every write to LRM, with the first and last address written. */
void tw_forget_tables(tw_core *core, uint32_t first, uint32_t last);

#endif

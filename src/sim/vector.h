/* Vector registers as the RVV specification sees them, and its rules for operands. */
#ifndef TW_SIM_VECTOR_H
#define TW_SIM_VECTOR_H

#include "sim/machine.h"

#include <string.h>

/* A register group: elements of `bytes` each, or of one bit if that is 0. */
typedef struct tw_register_group {
    int first, registers;
    int bytes;
    bool is_fractional;
} tw_register_group;

static inline uint8_t *tw_register(const tw_core *core, int index)
{
    return core->v + ((size_t)index << core->sim->plane_shift);
}

static inline bool tw_is_masked(const tw_decoded *in)
{
    return !tw_bits(in->word, 25, 1);
}

static inline bool tw_mask_bit(const uint8_t *mask, uint32_t index)
{
    return mask[index / 8] >> index % 8 & 1;
}

static inline void tw_set_mask_bit(uint8_t *mask, uint32_t index, bool bit)
{
    mask[index / 8] = (mask[index / 8] & ~(1 << index % 8)) | bit << index % 8;
}

static inline bool tw_is_active(const tw_core *core, const tw_decoded *in, uint32_t index)
{
    return !tw_is_masked(in) || tw_mask_bit(core->v, index);
}

static inline uint32_t tw_element(const uint8_t *elements, uint32_t index, int bytes)
{
    return bytes == 4   ? ((const tw_word *)elements)[index]
           : bytes == 2 ? ((const tw_half *)elements)[index]
                        : elements[index];
}

static inline void tw_set_element(uint8_t *elements, uint32_t index, int bytes, uint32_t value)
{
    if (bytes == 4)
        ((tw_word *)elements)[index] = value;
    else if (bytes == 2)
        ((tw_half *)elements)[index] = value;
    else
        elements[index] = value;
}

/* The low `bytes` of a value, as a number. */
static inline int64_t tw_extend(uint32_t value, int bytes, bool is_signed)
{
    int unused = 32 - 8 * bytes;
    return is_signed ? (int64_t)((int32_t)(value << unused) >> unused) : value << unused >> unused;
}

static inline uint32_t tw_vlmax(const tw_core *core)
{
    return (core->sim->plane_bytes << (core->lmul + 3) >> 3) >> (core->sew / 2);
}

/* Each of these faults on what the specification reserves. */

static inline void tw_require_no_vstart(tw_core *core)
{
    if (core->vstart)
        tw_core_illegal(core, "vstart is not 0");
}

static inline void tw_require_vtype(tw_core *core)
{
    if (core->vill)
        tw_core_illegal(core, "no valid vector type is set");
    tw_require_no_vstart(core);
}

static inline void tw_require_registers(tw_core *core, int first, uint32_t count)
{
    if (first + count > 32)
        tw_core_illegal(core, "its registers go past v31");
}

/* The group at `first` that holds vl elements of `bytes` each. */
static inline tw_register_group tw_group_at(tw_core *core, int first, int bytes)
{
    if (bytes < 1 || bytes > 4)
        tw_core_illegal(core, "Zve32x has elements of 8, 16 and 32 bits");
    int emul = core->lmul + bytes / 2 - core->sew / 2;
    if (emul > 3)
        tw_core_illegal(core, "a register group would be larger than 8");
    tw_register_group group = {first, emul > 0 ? 1 << emul : 1, bytes, emul < 0};
    if (first & (group.registers - 1))
        tw_core_illegal(core, "a register group is not aligned");
    return group;
}

static inline tw_register_group tw_mask_at(int first)
{
    return (tw_register_group){first, 1, 0, false};
}

static inline bool tw_groups_overlap(tw_register_group a, tw_register_group b)
{
    return a.first < b.first + b.registers && b.first < a.first + a.registers;
}

static inline void tw_require_apart(tw_core *core, tw_register_group destination,
                                    tw_register_group source)
{
    if (tw_groups_overlap(destination, source))
        tw_core_illegal(core, "the destination overlaps a source");
}

/* Section 5.2: groups of different widths may overlap only where working in order is safe. */
static inline void tw_require_safe_overlap(tw_core *core, tw_register_group destination,
                                           tw_register_group source)
{
    bool is_safe = destination.bytes == source.bytes ||
                   (destination.bytes < source.bytes
                        ? destination.first == source.first
                        : !source.is_fractional && source.first + source.registers ==
                                                       destination.first + destination.registers);
    if (!is_safe)
        tw_require_apart(core, destination, source);
}

static inline void tw_require_mask_kept(tw_core *core, const tw_decoded *in)
{
    if (tw_is_masked(in) && in->rd == 0)
        tw_core_illegal(core, "the destination overlaps the mask");
}

/* One operation on each of `count` elements, in a form that the RTL lacks. */
static inline void tw_time_unchecked_lanes(tw_core *core, uint32_t count, int bytes,
                                           int cycles_each)
{
    tw_time_unchecked(core, TW_CAUSE_COMPUTE,
                      (uint64_t)tw_busiest_lane(core->sim, count, bytes) * cycles_each, NULL);
}

#endif

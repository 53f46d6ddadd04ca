/* The MAC instruction, and the groups of mesh rows that it and the group load work by. */
#ifndef TILEWRIGHT_DEVICE_MAC_H
#define TILEWRIGHT_DEVICE_MAC_H

#include <tilewright/vector.h>

#define TW_WRITE_CSR(csr, value) __asm__ volatile("csrw %0, %1" ::"i"(csr), "rK"(value))

/* Divides the mesh into `groups` groups of `rows` rows, each with weights of its own. */
TW_INLINE void tw_set_groups(int groups, int rows)
{
    TW_WRITE_CSR(TW_CSR_GROUP_ROWS, rows);
    TW_WRITE_CSR(TW_CSR_GROUPS, groups);
}

/* Bytes from one LRM word's weights to the next word's, and from one group's to the next. */
TW_INLINE void tw_set_weight_strides(int step, int group_stride)
{
    TW_WRITE_CSR(TW_CSR_WEIGHT_STEP, step);
    TW_WRITE_CSR(TW_CSR_WEIGHT_GROUP_STRIDE, group_stride);
}

/* Makes the MAC read a window of neighbours, given by TW_TAPS. 0 is a PE's own word alone. */
TW_INLINE void tw_set_taps(uint32_t taps)
{
    TW_WRITE_CSR(TW_CSR_TAPS, taps);
}

/*
 * tw_mac, tw_mac4 and tw_mac8 add to each of their sums the products of the bytes in `words` planes
 * with weights in L2. `flags` are TW_MAC_SIGNED_DATA and the like.
 *
 * tw_load_groups, tw_load_groups4 and tw_load_groups8 give every PE of group g the successive L2
 * words at `words` + g * `group_stride` bytes.
 */
#define TW_DEFINE_MAC(suffix, registers)                                                         \
    TW_INLINE tw_vec##suffix tw_mac##suffix(tw_vec##suffix sums, const int32_t *plane,           \
                                            const void *weights, int words, uint32_t flags)      \
    {                                                                                            \
        TW_EXPECT(TW_IS_WITHIN(words, 0, 0xffff), "tw_mac: the words must be from 0 to 65535");  \
        __asm__ volatile(".insn r4 %4, 0, 0, %0, %1, %2, %3"                                     \
                         : "+vr"(sums)                                                           \
                         : "r"(plane), "r"(weights), "r"(TW_MAC_SHAPE(words, registers, flags)), \
                           "i"(TW_OPCODE_CUSTOM0)                                                \
                         : "memory");                                                            \
        return sums;                                                                             \
    }                                                                                            \
    TW_INLINE tw_vec##suffix tw_load_groups##suffix(const void *words, int group_stride)         \
    {                                                                                            \
        tw_vec##suffix loaded;                                                                   \
        __asm__ volatile(".insn r %3, 0, %4, %0, %1, %2"                                         \
                         : "=vr"(loaded)                                                         \
                         : "r"(words), "r"(group_stride), "i"(TW_OPCODE_CUSTOM1),                \
                           "i"((registers) - 1)                                                  \
                         : "memory");                                                            \
        return loaded;                                                                           \
    }

TW_DEFINE_MAC(, 1)
TW_DEFINE_MAC(4, 4)
TW_DEFINE_MAC(8, 8)

#endif

/* What compiled networks use of tilewright/bytes.h, in standard instructions. */
#ifndef TILEWRIGHT_RVV_BYTES_H
#define TILEWRIGHT_RVV_BYTES_H

#include <tilewright/vector.h>

TW_INLINE tw_vec tw_clamp(tw_vec x, int32_t low, int32_t high)
{
    return tw_min(tw_max(x, low), high);
}

#define TW_DEFINE_BYTES(type, low, high, maximum)                                  \
    TW_INLINE tw_vec tw_narrow_##type(tw_vec a, tw_vec b, tw_vec c, tw_vec d)      \
    {                                                                              \
        return tw_pack_##type(tw_clamp(a, low, high), tw_clamp(b, low, high),      \
                              tw_clamp(c, low, high), tw_clamp(d, low, high));     \
    }                                                                              \
    TW_INLINE tw_vec tw_max_##type(tw_vec a, tw_vec b)                             \
    {                                                                              \
        return tw_as_words(maximum(tw_as_##type(a), tw_as_##type(b), 4 * TW_PES)); \
    }

#define tw_as_i8(words) __riscv_vreinterpret_i8m1(words)
#define tw_as_u8(words) __riscv_vreinterpret_u8m1(tw_as_i8(words))

TW_OVERLOAD tw_vec tw_as_words(vint8m1_t bytes)
{
    return __riscv_vreinterpret_i32m1(bytes);
}

TW_OVERLOAD tw_vec tw_as_words(vuint8m1_t bytes)
{
    return tw_as_words(__riscv_vreinterpret_i8m1(bytes));
}

TW_DEFINE_BYTES(u8, 0, UINT8_MAX, __riscv_vmaxu)
TW_DEFINE_BYTES(i8, INT8_MIN, INT8_MAX, __riscv_vmax)

TW_INLINE tw_vec tw_table(const int32_t *plane, tw_vec index, int entries)
{
    return tw_lookup_lrm(plane, tw_clamp(index, 0, entries - 1));
}

#endif

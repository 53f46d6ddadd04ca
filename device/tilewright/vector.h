/*
 * Arithmetic on the whole mesh. A tw_vec holds one 32-bit word in each PE, and most operations here
 * are one instruction and one cycle. A second operand may be a tw_vec or a number.
 */
#ifndef TILEWRIGHT_DEVICE_VECTOR_H
#define TILEWRIGHT_DEVICE_VECTOR_H

#include <riscv_vector.h>
#include <tilewright/expect.h>
#include <tilewright/isa.h>

#define TW_PES (TW_MESH_SIDE * TW_MESH_SIDE)
#define TW_PLANE_BYTES (4 * TW_PES)

/* Without debug information of their own, these count in gdb as the line that calls them. */
#define TW_INLINE static inline __attribute__((always_inline, nodebug, unused))
#define TW_OVERLOAD TW_INLINE __attribute__((overloadable))

typedef vint32m1_t tw_vec;

/* Four or eight registers in a row, which the MAC and group loads fill at once. */
typedef vint32m4_t tw_vec4;
typedef vint32m8_t tw_vec8;
#define TW_PART(vectors, index) __riscv_vget_i32m1(vectors, index)

/* These reach any memory, and take a cycle a register on a plane. */
#define TW_DEFINE_ACCESS(suffix, registers)                                  \
    TW_INLINE tw_vec##suffix tw_load##suffix(const int32_t *words)           \
    {                                                                        \
        return __riscv_vle32_v_i32m##registers(words, (registers) * TW_PES); \
    }                                                                        \
    TW_INLINE void tw_store##suffix(int32_t *words, tw_vec##suffix value)    \
    {                                                                        \
        __riscv_vse32_v_i32m##registers(words, value, (registers) * TW_PES); \
    }                                                                        \
    TW_INLINE tw_vec##suffix tw_splat##suffix(int32_t value)                 \
    {                                                                        \
        return __riscv_vmv_v_x_i32m##registers(value, (registers) * TW_PES); \
    }

TW_DEFINE_ACCESS(, 1)
TW_DEFINE_ACCESS(4, 4)
TW_DEFINE_ACCESS(8, 8)

/* Word `index` of every PE's LRM. */
TW_INLINE int32_t *tw_plane(int index)
{
    return (int32_t *)TW_LRM_BASE + index * TW_PES;
}

#define TW_SIGNED(x) __riscv_vreinterpret_v_u32m1_i32m1(x)
#define TW_UNSIGNED(x) __riscv_vreinterpret_v_i32m1_u32m1(x)

#define TW_DEFINE_BINARY(name, with_vector, with_number) \
    TW_OVERLOAD tw_vec name(tw_vec a, tw_vec b)          \
    {                                                    \
        return with_vector;                              \
    }                                                    \
    TW_OVERLOAD tw_vec name(tw_vec a, int32_t b)         \
    {                                                    \
        return with_number;                              \
    }
#define TW_DEFINE_PLAIN(name, op, ...)                                 \
    TW_DEFINE_BINARY(name, __riscv_##op##_vv_i32m1(a, b, __VA_ARGS__), \
                     __riscv_##op##_vx_i32m1(a, b, __VA_ARGS__))
#define TW_DEFINE_SHIFT(name, op, ...)                                              \
    TW_DEFINE_BINARY(name, __riscv_##op##_vv_i32m1(a, TW_UNSIGNED(b), __VA_ARGS__), \
                     __riscv_##op##_vx_i32m1(a, b & 31, __VA_ARGS__))
#define TW_DEFINE_COMPARISON(name, op)                                                            \
    TW_DEFINE_BINARY(name,                                                                        \
                     __riscv_vmerge_vxm_i32m1(tw_splat(0), 1,                                     \
                                              __riscv_##op##_vv_i32m1_b32(a, b, TW_PES), TW_PES), \
                     __riscv_vmerge_vxm_i32m1(tw_splat(0), 1,                                     \
                                              __riscv_##op##_vx_i32m1_b32(a, b, TW_PES), TW_PES))

TW_DEFINE_PLAIN(tw_add, vadd, TW_PES)
TW_DEFINE_PLAIN(tw_sub, vsub, TW_PES)
TW_DEFINE_PLAIN(tw_mul, vmul, TW_PES)
TW_DEFINE_PLAIN(tw_div, vdiv, TW_PES)
TW_DEFINE_PLAIN(tw_and, vand, TW_PES)
TW_DEFINE_PLAIN(tw_or, vor, TW_PES)
TW_DEFINE_PLAIN(tw_xor, vxor, TW_PES)
TW_DEFINE_PLAIN(tw_min, vmin, TW_PES)
TW_DEFINE_PLAIN(tw_max, vmax, TW_PES)
TW_DEFINE_PLAIN(tw_sadd, vsadd, TW_PES) /* saturating */
TW_DEFINE_PLAIN(tw_ssub, vssub, TW_PES)
TW_DEFINE_PLAIN(tw_smul, vsmul, __RISCV_VXRM_RNU, TW_PES) /* a * b / 2^31, rounded */
TW_DEFINE_SHIFT(tw_sll, vsll, TW_PES) /* as in the ISA, shifts count modulo 32 */
TW_DEFINE_SHIFT(tw_sra, vsra, TW_PES)
TW_DEFINE_SHIFT(tw_ssra, vssra, __RISCV_VXRM_RNU, TW_PES) /* a / 2^b, rounded */
TW_DEFINE_COMPARISON(tw_less, vmslt)                      /* 1 or 0 */
TW_DEFINE_COMPARISON(tw_equal, vmseq)

TW_OVERLOAD tw_vec tw_sub(int32_t a, tw_vec b)
{
    return __riscv_vrsub_vx_i32m1(b, a, TW_PES);
}

/* sum + a * b */
TW_OVERLOAD tw_vec tw_add_product(tw_vec sum, tw_vec a, tw_vec b)
{
    return __riscv_vmacc_vv_i32m1(sum, b, a, TW_PES);
}

TW_OVERLOAD tw_vec tw_add_product(tw_vec sum, tw_vec a, int32_t b)
{
    return __riscv_vmacc_vx_i32m1(sum, b, a, TW_PES);
}

TW_INLINE tw_vec tw_select(tw_vec condition, tw_vec if_true, tw_vec if_false)
{
    vbool32_t mask = __riscv_vmsne_vx_i32m1_b32(condition, 0, TW_PES);
    return __riscv_vmerge_vvm_i32m1(if_false, if_true, mask, TW_PES);
}

/* Each PE's own number. */
TW_INLINE tw_vec tw_pe_index(void)
{
    return TW_SIGNED(__riscv_vid_v_u32m1(TW_PES));
}

/* Byte 0 to 3 of each word. */
TW_INLINE tw_vec tw_unpack_u8(tw_vec word, int byte)
{
    TW_EXPECT(TW_IS_WITHIN(byte, 0, 3), "tw_unpack_u8: the byte must be from 0 to 3");
    if (byte)
        word = TW_SIGNED(__riscv_vsrl_vx_u32m1(TW_UNSIGNED(word), 8 * byte, TW_PES));
    return byte == 3 ? word : tw_and(word, 0xff);
}

TW_INLINE tw_vec tw_unpack_i8(tw_vec word, int byte)
{
    TW_EXPECT(TW_IS_WITHIN(byte, 0, 3), "tw_unpack_i8: the byte must be from 0 to 3");
    return tw_sra(byte == 3 ? word : tw_sll(word, 24 - 8 * byte), 24);
}

/* Four values that fit a byte each, as one word. One that does not fit spoils those after it. */
TW_INLINE tw_vec tw_pack_u8(tw_vec a, tw_vec b, tw_vec c, tw_vec d)
{
    return tw_add_product(tw_add_product(tw_add_product(a, b, 1 << 8), c, 1 << 16), d, 1 << 24);
}

TW_INLINE tw_vec tw_pack_i8(tw_vec a, tw_vec b, tw_vec c, tw_vec d)
{
    /* Adding 128 to each byte repays the borrows of negative ones. */
    const int32_t signs = (int32_t)0x80808080u;
    return tw_xor(tw_add(tw_pack_u8(a, b, c, d), signs), signs);
}

/* Entry `index` of a table that fills successive planes from `plane` on. */
TW_INLINE tw_vec tw_lookup_lrm(const int32_t *plane, tw_vec index)
{
    tw_vec offset = __riscv_vmadd_vx_i32m1(index, TW_PLANE_BYTES, tw_sll(tw_pe_index(), 2), TW_PES);
    return __riscv_vluxei32_v_i32m1(plane, TW_UNSIGNED(offset), TW_PES);
}

/* table[index] from L2, where each PE's access pays for a whole L2 word. */
TW_INLINE tw_vec tw_lookup(const void *table, tw_vec index)
{
    return __riscv_vluxei32_v_i32m1((const int32_t *)table, TW_UNSIGNED(tw_sll(index, 2)), TW_PES);
}

#endif

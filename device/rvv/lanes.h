/*
 * The fixed-point primitives on a standard RISC-V vector core. A vector is four registers of 32-bit
 * lanes, of which `vl` are in use. Strides count elements.
 */
#ifndef TILEWRIGHT_RVV_LANES_H
#define TILEWRIGHT_RVV_LANES_H

#include <riscv_vector.h>
#include <stddef.h>
#include <stdint.h>

#define RVV_INLINE static inline __attribute__((always_inline, overloadable, unused))
#define RVV_KERNEL static __attribute__((noinline))

typedef vint32m4_t rvv_vec;
typedef vint16m2_t rvv_factors; /* bytes of either sign, ready to be multiplied */

/* How many of the elements that are left the next vector takes. */
RVV_INLINE size_t rvv_length(ptrdiff_t left)
{
    return __riscv_vsetvl_e32m4(left);
}

RVV_INLINE rvv_vec rvv_splat(int32_t x, size_t vl)
{
    return __riscv_vmv_v_x_i32m4(x, vl);
}

/* Elements as they lie in memory. Strides are constants, so only one of the two ways is compiled.
 */
#define RVV_DEFINE_ACCESS(Element, Vector, bits, suffix)                                     \
    RVV_INLINE Vector rvv_read(const Element *from, ptrdiff_t stride, size_t vl)             \
    {                                                                                        \
        return stride == 1 ? __riscv_vle##bits##_v_##suffix(from, vl)                        \
                           : __riscv_vlse##bits##_v_##suffix(from, stride * (bits) / 8, vl); \
    }                                                                                        \
    RVV_INLINE void rvv_write(Element to[], ptrdiff_t stride, Vector x, size_t vl)           \
    {                                                                                        \
        if (stride == 1)                                                                     \
            __riscv_vse##bits(to, x, vl);                                                    \
        else                                                                                 \
            __riscv_vsse##bits(to, stride *(bits) / 8, x, vl);                               \
    }

RVV_DEFINE_ACCESS(int32_t, rvv_vec, 32, i32m4)
RVV_DEFINE_ACCESS(int8_t, vint8m1_t, 8, i8m1)
RVV_DEFINE_ACCESS(uint8_t, vuint8m1_t, 8, u8m1)

RVV_INLINE rvv_vec rvv_widen(rvv_vec x, size_t vl)
{
    (void)vl;
    return x;
}

RVV_INLINE rvv_vec rvv_widen(vint8m1_t x, size_t vl)
{
    return __riscv_vsext_vf4(x, vl);
}

RVV_INLINE rvv_vec rvv_widen(vuint8m1_t x, size_t vl)
{
    return __riscv_vreinterpret_i32m4(__riscv_vzext_vf4(x, vl));
}

#define rvv_load(from, stride, vl) rvv_widen(rvv_read(from, stride, vl), vl)

RVV_INLINE void rvv_store(int32_t *to, ptrdiff_t stride, rvv_vec x, size_t vl)
{
    rvv_write(to, stride, x, vl);
}

/* These keep each lane's low byte. */
RVV_INLINE void rvv_store(int8_t *to, ptrdiff_t stride, rvv_vec x, size_t vl)
{
    rvv_write(to, stride, __riscv_vncvt_x(__riscv_vncvt_x(x, vl), vl), vl);
}

RVV_INLINE void rvv_store(uint8_t *to, ptrdiff_t stride, rvv_vec x, size_t vl)
{
    rvv_store((int8_t *)to, stride, x, vl);
}

RVV_INLINE rvv_factors rvv_load_factors(const int8_t *from, ptrdiff_t stride, size_t vl)
{
    return __riscv_vsext_vf2(rvv_read(from, stride, vl), vl);
}

RVV_INLINE rvv_factors rvv_load_factors(const uint8_t *from, ptrdiff_t stride, size_t vl)
{
    return __riscv_vreinterpret_i16m2(__riscv_vzext_vf2(rvv_read(from, stride, vl), vl));
}

RVV_INLINE rvv_vec rvv_add_product(rvv_vec sum, rvv_factors a, rvv_factors b, size_t vl)
{
    return __riscv_vwmacc(sum, b, a, vl);
}

RVV_INLINE rvv_vec rvv_add_product(rvv_vec sum, rvv_factors a, int16_t b, size_t vl)
{
    return __riscv_vwmacc(sum, b, a, vl);
}

/* The second operand is a vector or a number. */
#define RVV_DEFINE_BINARY(name, with_vector, with_number)    \
    RVV_INLINE rvv_vec name(rvv_vec a, rvv_vec b, size_t vl) \
    {                                                        \
        return with_vector;                                  \
    }                                                        \
    RVV_INLINE rvv_vec name(rvv_vec a, int32_t b, size_t vl) \
    {                                                        \
        return with_number;                                  \
    }
#define RVV_DEFINE_PLAIN(name, op, ...) \
    RVV_DEFINE_BINARY(name, __riscv_##op(a, b, __VA_ARGS__), __riscv_##op(a, b, __VA_ARGS__))
#define RVV_DEFINE_SHIFT(name, op, ...)                                                  \
    RVV_DEFINE_BINARY(name, __riscv_##op(a, __riscv_vreinterpret_u32m4(b), __VA_ARGS__), \
                      __riscv_##op(a, (size_t)(b & 31), __VA_ARGS__))
#define RVV_DEFINE_COMPARISON(name, op)                                                      \
    RVV_DEFINE_BINARY(name, __riscv_vmerge(rvv_splat(0, vl), 1, __riscv_##op(a, b, vl), vl), \
                      __riscv_vmerge(rvv_splat(0, vl), 1, __riscv_##op(a, b, vl), vl))

RVV_DEFINE_PLAIN(rvv_add, vadd, vl)
RVV_DEFINE_PLAIN(rvv_sub, vsub, vl)
RVV_DEFINE_PLAIN(rvv_mul, vmul, vl)
RVV_DEFINE_PLAIN(rvv_div, vdiv, vl)
RVV_DEFINE_PLAIN(rvv_and, vand, vl)
RVV_DEFINE_PLAIN(rvv_min, vmin, vl)
RVV_DEFINE_PLAIN(rvv_max, vmax, vl)
RVV_DEFINE_PLAIN(rvv_sadd, vsadd, vl)
RVV_DEFINE_PLAIN(rvv_ssub, vssub, vl)
RVV_DEFINE_PLAIN(rvv_smul, vsmul, __RISCV_VXRM_RNU, vl)
RVV_DEFINE_SHIFT(rvv_sll, vsll, vl)
RVV_DEFINE_SHIFT(rvv_sra, vsra, vl)
RVV_DEFINE_SHIFT(rvv_ssra, vssra, __RISCV_VXRM_RNU, vl)
RVV_DEFINE_COMPARISON(rvv_less, vmslt)
RVV_DEFINE_COMPARISON(rvv_equal, vmseq)

RVV_INLINE rvv_vec rvv_select(rvv_vec condition, rvv_vec if_true, rvv_vec if_false, size_t vl)
{
    return __riscv_vmerge(if_false, if_true, __riscv_vmsne(condition, 0, vl), vl);
}

/* An index, brought into [0, entries). */
RVV_INLINE ptrdiff_t rvv_clamp_index(int32_t index, int32_t entries)
{
    return index < 0 ? 0 : index < entries ? index : entries - 1;
}

/* The instruction's offsets are unsigned, so a table that runs backward is counted from its end. */
#define RVV_DEFINE_LOOK_UP(Element)                                                           \
    RVV_INLINE rvv_vec rvv_look_up(const Element *table, int32_t stride, int32_t entries,     \
                                   rvv_vec index, size_t vl)                                  \
    {                                                                                         \
        index = rvv_min(rvv_max(index, 0, vl), entries - 1, vl);                              \
        if (stride < 0) {                                                                     \
            table += (ptrdiff_t)stride * (entries - 1);                                       \
            index = rvv_sub(index, entries - 1, vl);                                          \
        }                                                                                     \
        if (stride * (int32_t)sizeof *table != 1)                                             \
            index = rvv_mul(index, stride * (int32_t)sizeof *table, vl);                      \
        return rvv_widen(__riscv_vluxei32(table, __riscv_vreinterpret_u32m4(index), vl), vl); \
    }

RVV_DEFINE_LOOK_UP(int32_t)
RVV_DEFINE_LOOK_UP(int8_t)
RVV_DEFINE_LOOK_UP(uint8_t)

#endif

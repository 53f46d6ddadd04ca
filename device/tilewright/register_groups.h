/*
 * The arithmetic of vector.h on a tw_vec4 or a tw_vec8. One instruction then works through four or
 * eight registers, a cycle each. That leaves the scalar core time for other work, and hides the
 * latency of a product or a load.
 */
#ifndef TILEWRIGHT_DEVICE_REGISTER_GROUPS_H
#define TILEWRIGHT_DEVICE_REGISTER_GROUPS_H

#include <tilewright/mac.h>

typedef vint32m2_t tw_vec2;
TW_DEFINE_ACCESS(2, 2)
TW_DEFINE_MAC(2, 2)

/* Registers 0 to 3 of a tw_vec8, or 4 to 7. */
#define TW_HALF(vectors, index) __riscv_vget_i32m4(vectors, index)

/* tw_join puts two groups of one size in a row, and tw_repeat2, 4 and 8 copy one register. */
#define TW_DEFINE_JOIN(n, half)                                                \
    TW_OVERLOAD tw_vec##n tw_join(tw_vec##half first, tw_vec##half second)     \
    {                                                                          \
        tw_vec##n both = __riscv_vset(__riscv_vundefined_i32m##n(), 0, first); \
        return __riscv_vset(both, 1, second);                                  \
    }

TW_DEFINE_JOIN(2, )
TW_DEFINE_JOIN(4, 2)
TW_DEFINE_JOIN(8, 4)

TW_INLINE tw_vec2 tw_repeat2(tw_vec x)
{
    return tw_join(x, x);
}

TW_INLINE tw_vec4 tw_repeat4(tw_vec x)
{
    return tw_join(tw_repeat2(x), tw_repeat2(x));
}

TW_INLINE tw_vec8 tw_repeat8(tw_vec x)
{
    return tw_join(tw_repeat4(x), tw_repeat4(x));
}

/*
 * tw_load_copies4 and 8 load one plane into every register of a group. tw_zeros4 and 8 are as
 * tw_splat(0), but that clang does not keep the zeros for the next time.
 */
#define TW_DEFINE_FILLS(n, funct2)                                               \
    TW_INLINE tw_vec##n tw_load_copies##n(const int32_t *plane)                  \
    {                                                                            \
        tw_vec##n copies;                                                        \
        __asm__ volatile(".insn r4 %2, 2, " #funct2 ", %0, %1, %0, x0"           \
                         : "=vr"(copies)                                         \
                         : "r"(plane), "i"(TW_OPCODE_CUSTOM0)                    \
                         : "memory");                                            \
        return copies;                                                           \
    }                                                                            \
    TW_INLINE tw_vec##n tw_zeros##n(void)                                        \
    {                                                                            \
        tw_vec##n zeros;                                                         \
        __asm__ volatile("vsetvli zero, %1, e32, m" #n ", ta, ma\nvmv.v.i %0, 0" \
                         : "=vr"(zeros)                                          \
                         : "r"((n) * TW_PES)                                     \
                         : "vl", "vtype");                                       \
        return zeros;                                                            \
    }

TW_DEFINE_FILLS(4, 2)
TW_DEFINE_FILLS(8, 3)

#define TW_DEFINE_ON_GROUP(n, name, with_vector, with_number) \
    TW_OVERLOAD tw_vec##n name(tw_vec##n a, tw_vec##n b)      \
    {                                                         \
        return with_vector;                                   \
    }                                                         \
    TW_OVERLOAD tw_vec##n name(tw_vec##n a, int32_t b)        \
    {                                                         \
        return with_number;                                   \
    }
#define TW_DEFINE_GROUP_PLAIN(n, name, op, ...)                               \
    TW_DEFINE_ON_GROUP(n, name, __riscv_##op##_vv_i32m##n(a, b, __VA_ARGS__), \
                       __riscv_##op##_vx_i32m##n(a, b, __VA_ARGS__))
#define TW_DEFINE_GROUP_SHIFT(n, name, op, ...)                                                    \
    TW_DEFINE_ON_GROUP(n, name,                                                                    \
                       __riscv_##op##_vv_i32m##n(a, __riscv_vreinterpret_u32m##n(b), __VA_ARGS__), \
                       __riscv_##op##_vx_i32m##n(a, b & 31, __VA_ARGS__))

#define TW_DEFINE_GROUP_ARITHMETIC(n)                                             \
    TW_DEFINE_GROUP_PLAIN(n, tw_add, vadd, (n) * TW_PES)                          \
    TW_DEFINE_GROUP_PLAIN(n, tw_sub, vsub, (n) * TW_PES)                          \
    TW_DEFINE_GROUP_PLAIN(n, tw_mul, vmul, (n) * TW_PES)                          \
    TW_DEFINE_GROUP_PLAIN(n, tw_div, vdiv, (n) * TW_PES)                          \
    TW_DEFINE_GROUP_PLAIN(n, tw_and, vand, (n) * TW_PES)                          \
    TW_DEFINE_GROUP_PLAIN(n, tw_min, vmin, (n) * TW_PES)                          \
    TW_DEFINE_GROUP_PLAIN(n, tw_max, vmax, (n) * TW_PES)                          \
    TW_DEFINE_GROUP_PLAIN(n, tw_sadd, vsadd, (n) * TW_PES)                        \
    TW_DEFINE_GROUP_PLAIN(n, tw_ssub, vssub, (n) * TW_PES)                        \
    TW_DEFINE_GROUP_PLAIN(n, tw_smul, vsmul, __RISCV_VXRM_RNU, (n) * TW_PES)      \
    TW_DEFINE_GROUP_SHIFT(n, tw_sll, vsll, (n) * TW_PES)                          \
    TW_DEFINE_GROUP_SHIFT(n, tw_sra, vsra, (n) * TW_PES)                          \
    TW_DEFINE_GROUP_SHIFT(n, tw_ssra, vssra, __RISCV_VXRM_RNU, (n) * TW_PES)      \
    TW_OVERLOAD tw_vec##n tw_sub(int32_t a, tw_vec##n b)                          \
    {                                                                             \
        return __riscv_vrsub_vx_i32m##n(b, a, (n) * TW_PES);                      \
    }                                                                             \
    TW_OVERLOAD tw_vec##n tw_add_product(tw_vec##n sum, tw_vec##n a, tw_vec##n b) \
    {                                                                             \
        return __riscv_vmacc_vv_i32m##n(sum, b, a, (n) * TW_PES);                 \
    }                                                                             \
    TW_OVERLOAD tw_vec##n tw_add_product(tw_vec##n sum, tw_vec##n a, int32_t b)   \
    {                                                                             \
        return __riscv_vmacc_vx_i32m##n(sum, b, a, (n) * TW_PES);                 \
    }

#define TW_AS_SIGNED(n, x) __riscv_vreinterpret_i32m##n(x)
#define TW_AS_UNSIGNED(n, x) __riscv_vreinterpret_u32m##n(x)
/* 1 where x is not 0. */
#define TW_IS_SET(n, x) TW_AS_SIGNED(n, __riscv_vminu(TW_AS_UNSIGNED(n, x), 1, (n) * TW_PES))
#define TW_IS_CLEAR(n, x) __riscv_vxor(TW_IS_SET(n, x), 1, (n) * TW_PES)
#define TW_IS_NEGATIVE(n, x) TW_AS_SIGNED(n, __riscv_vsrl(TW_AS_UNSIGNED(n, x), 31, (n) * TW_PES))

/* A mask has one bit in each PE, which is too few for a group. These do without. */
#define TW_DEFINE_GROUP_CHOICES(n)                                                              \
    TW_DEFINE_ON_GROUP(n, tw_less, TW_IS_NEGATIVE(n, tw_ssub(a, b)),                            \
                       TW_IS_NEGATIVE(n, tw_ssub(a, b)))                                        \
    TW_DEFINE_ON_GROUP(n, tw_equal, TW_IS_CLEAR(n, tw_sub(a, b)), TW_IS_CLEAR(n, tw_sub(a, b))) \
    TW_OVERLOAD tw_vec##n tw_select(tw_vec##n condition, tw_vec##n if_true, tw_vec##n if_false) \
    {                                                                                           \
        return tw_add_product(if_false, TW_IS_SET(n, condition), tw_sub(if_true, if_false));    \
    }                                                                                           \
    TW_OVERLOAD tw_vec##n tw_lookup(const void *table, tw_vec##n index)                         \
    {                                                                                           \
        return __riscv_vluxei32((const int32_t *)table, TW_AS_UNSIGNED(n, tw_sll(index, 2)),    \
                                (n) * TW_PES);                                                  \
    }

TW_DEFINE_GROUP_ARITHMETIC(4)
TW_DEFINE_GROUP_ARITHMETIC(8)
TW_DEFINE_GROUP_CHOICES(4)
TW_DEFINE_GROUP_CHOICES(8)

#endif

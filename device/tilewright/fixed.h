/*
 * Fixed-point functions. With f fraction bits, from 0 to 31, the integer n stands for n / 2^f.
 *
 * Results are right to one unit or one part in 2^24, whichever is more, and saturate. Each function
 * takes a tw_vec or a number, and gives the same bits for both.
 */
#ifndef TILEWRIGHT_DEVICE_FIXED_H
#define TILEWRIGHT_DEVICE_FIXED_H

#include <tilewright/vector.h>

/* A real constant, saturated. The compiler does the arithmetic, so no floating point is left. */
#define TW_FIXED(real, frac_bits) \
    TW_SATURATED((real) * (double)(1ll << (frac_bits)) + ((real) < 0 ? -0.5 : 0.5))
#define TW_SATURATED(x) ((int32_t)((x) > INT32_MAX ? INT32_MAX : (x) < INT32_MIN ? INT32_MIN : (x)))

#define TW_EXPECT_FRAC_BITS(function)                                                  \
    TW_EXPECT(TW_IS_WITHIN(frac_bits, 0, 31) && TW_IS_WITHIN(result_frac_bits, 0, 31), \
              function ": fraction bits must be from 0 to 31")

/* a * b / 2^shift, rounded. It wraps where that does not fit. */
TW_OVERLOAD tw_vec tw_fixed_mul(tw_vec a, tw_vec b, int shift)
{
    TW_EXPECT(TW_IS_WITHIN(shift, 0, 31), "tw_fixed_mul: the shift must be from 0 to 31");
    tw_vec low = tw_mul(a, b);
    if (shift == 0)
        return low;
    tw_vec high = __riscv_vmulh_vv_i32m1(a, b, TW_PES);
    vuint32m1_t rounded = __riscv_vssrl_vx_u32m1(TW_UNSIGNED(low), shift, __RISCV_VXRM_RNU, TW_PES);
    return tw_add(tw_sll(high, 32 - shift), TW_SIGNED(rounded));
}

TW_OVERLOAD int32_t tw_fixed_mul(int32_t a, int32_t b, int shift)
{
    TW_EXPECT(TW_IS_WITHIN(shift, 0, 62), "tw_fixed_mul: the shift must be from 0 to 62");
    return (int32_t)(((int64_t)a * b + ((1ll << shift) >> 1)) >> shift);
}

/* Shifts a positive x left until bit 30 is set, and gives the count. */
TW_INLINE tw_vec tw_normalize(tw_vec *x)
{
    tw_vec count = tw_splat(0);
#pragma clang loop unroll(full)
    for (int bits = 16; bits > 0; bits /= 2) {
        vbool32_t has_room = __riscv_vmslt_vx_i32m1_b32(*x, 1 << (31 - bits), TW_PES);
        tw_vec step = __riscv_vmerge_vxm_i32m1(tw_splat(0), bits, has_room, TW_PES);
        *x = tw_sll(*x, step);
        count = tw_add(count, step);
    }
    return count;
}

/* mantissa / 2^shift for any shift, where the mantissa is from 2^30 up. */
TW_INLINE tw_vec tw_denormalize(tw_vec mantissa, tw_vec shift)
{
    tw_vec x = tw_ssra(mantissa, shift);
    x = __riscv_vmerge_vxm_i32m1(x, 0, __riscv_vmsgt_vx_i32m1_b32(shift, 31, TW_PES), TW_PES);
    return __riscv_vmerge_vxm_i32m1(x, INT32_MAX, __riscv_vmslt_vx_i32m1_b32(shift, 0, TW_PES),
                                    TW_PES);
}

TW_OVERLOAD tw_vec tw_exp(tw_vec x, int frac_bits, int result_frac_bits)
{
    TW_EXPECT_FRAC_BITS("tw_exp");
    /* Beyond 31 either way, every result is 0 or saturated. */
    if (frac_bits < 26) {
        x = tw_sll(tw_min(tw_max(x, -(31 << frac_bits)), 31 << frac_bits), 26 - frac_bits);
        frac_bits = 26;
    }
    /* e^x is 2^whole * 2^fraction, and the second is a polynomial. */
    tw_vec power = tw_smul(x, TW_FIXED(1.4426950408889634, 30));
    tw_vec whole = tw_sra(power, frac_bits - 1);
    tw_vec fraction = tw_and(tw_sll(power, 32 - frac_bits), INT32_MAX);
    tw_vec sum = tw_add(tw_smul(fraction, 232078), 1338671);
    sum = tw_add(tw_smul(sum, fraction), 10389028);
    sum = tw_add(tw_smul(sum, fraction), 59576800);
    sum = tw_add(tw_smul(sum, fraction), 257944274);
    sum = tw_add(tw_smul(sum, fraction), 744260969);
    sum = tw_sadd(tw_smul(sum, fraction), 1 << 30);
    return tw_denormalize(sum, tw_sub(30 - result_frac_bits, whole));
}

/* 1 / 0 is INT32_MAX. */
TW_OVERLOAD tw_vec tw_reciprocal(tw_vec x, int frac_bits, int result_frac_bits)
{
    TW_EXPECT_FRAC_BITS("tw_reciprocal");
    tw_vec mantissa = tw_max(x, tw_ssub(tw_splat(0), x));
    tw_vec zeros = tw_normalize(&mantissa);
    /* Newton's method, with 29 fraction bits, from the best straight line. */
    tw_vec y = tw_sub(TW_FIXED(48.0 / 17, 29), tw_smul(mantissa, TW_FIXED(32.0 / 17, 29)));
#pragma clang loop unroll(full)
    for (int step = 0; step < 3; step++)
        y = tw_add(y, tw_smul(y, tw_sll(tw_sub(1 << 29, tw_smul(mantissa, y)), 2)));
    y = tw_denormalize(tw_sadd(y, y), tw_sub(61 - frac_bits - result_frac_bits, zeros));
    y = __riscv_vmerge_vxm_i32m1(y, INT32_MAX, __riscv_vmseq_vx_i32m1_b32(x, 0, TW_PES), TW_PES);
    return tw_mul(y, tw_or(tw_sra(x, 31), 1));
}

/* Writes x as m * 4^exponent, with m from 1/4 to 1, and gives 1 / sqrt(m) with 29 fraction bits. */
TW_INLINE tw_vec tw_root_parts(tw_vec x, int frac_bits, tw_vec *m, tw_vec *exponent)
{
    tw_vec bits = tw_sub(31 - frac_bits, tw_normalize(&x));
    *m = tw_sra(x, tw_and(bits, 1));
    *exponent = tw_ssra(bits, 1);
    tw_vec y = tw_add(tw_smul(*m, TW_FIXED(1.50359204, 29)), TW_FIXED(-3.1071574, 29));
    y = tw_add(tw_smul(*m, y), TW_FIXED(2.62059525, 29));
#pragma clang loop unroll(full)
    for (int step = 0; step < 3; step++) {
        tw_vec square = tw_smul(tw_sll(tw_smul(*m, y), 1), y);
        y = tw_add(y, tw_smul(y, tw_sll(tw_sub(1 << 28, square), 2)));
    }
    return y;
}

/* 0 where x is not positive. */
TW_OVERLOAD tw_vec tw_sqrt(tw_vec x, int frac_bits, int result_frac_bits)
{
    TW_EXPECT_FRAC_BITS("tw_sqrt");
    tw_vec m, exponent, y = tw_root_parts(x, frac_bits, &m, &exponent);
    y = tw_smul(m, tw_sadd(y, y));
    y = tw_denormalize(tw_sadd(y, y), tw_sub(31 - result_frac_bits, exponent));
    return __riscv_vmerge_vxm_i32m1(y, 0, __riscv_vmsle_vx_i32m1_b32(x, 0, TW_PES), TW_PES);
}

/* 1 / sqrt(x), and INT32_MAX where x is not positive. */
TW_OVERLOAD tw_vec tw_rsqrt(tw_vec x, int frac_bits, int result_frac_bits)
{
    TW_EXPECT_FRAC_BITS("tw_rsqrt");
    tw_vec m, exponent, y = tw_root_parts(x, frac_bits, &m, &exponent);
    y = tw_denormalize(tw_sadd(y, y), tw_add(exponent, 30 - result_frac_bits));
    return __riscv_vmerge_vxm_i32m1(y, INT32_MAX, __riscv_vmsle_vx_i32m1_b32(x, 0, TW_PES), TW_PES);
}

#define TW_DEFINE_FOR_NUMBER(name)                                                        \
    TW_OVERLOAD int32_t name(int32_t x, int frac_bits, int result_frac_bits)              \
    {                                                                                     \
        return __riscv_vmv_x_s_i32m1_i32(name(tw_splat(x), frac_bits, result_frac_bits)); \
    }

TW_DEFINE_FOR_NUMBER(tw_exp)
TW_DEFINE_FOR_NUMBER(tw_reciprocal)
TW_DEFINE_FOR_NUMBER(tw_sqrt)
TW_DEFINE_FOR_NUMBER(tw_rsqrt)

#endif

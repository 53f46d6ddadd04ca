/*
 * Element-wise kernels in plain C, which each host's file includes and its compiler vectorises.
 */
#ifndef TW_SIM_HOST_LANES_H
#define TW_SIM_HOST_LANES_H

#include "sim/host/host.h"

/* A destination is a source exactly, or not at all, so a loop's elements are independent. */
#ifdef __clang__
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

static inline int32_t as_signed(uint32_t value)
{
    return (int32_t)value;
}

static inline uint32_t shift_rounding(uint32_t a, uint32_t b)
{
    /* The last bit to be shifted out, which is none for a shift of 0. */
    return (as_signed(a) >> (b & 31)) + ((a << 1) >> (b & 31) & 1);
}

static inline uint32_t add_overflow(uint32_t a, uint32_t b)
{
    return (a ^ (a + b)) & (b ^ (a + b));
}

static inline uint32_t subtract_overflow(uint32_t a, uint32_t b)
{
    return (a ^ b) & (a ^ (a - b));
}

/* `result`, or the limit on a's side if the top bit of `overflow` is set. */
static inline uint32_t limit(uint32_t result, uint32_t a, uint32_t overflow)
{
    return as_signed(overflow) < 0 ? (uint32_t)INT32_MAX + (a >> 31) : result;
}

/* clang-format off */
#define KERNEL(name, operand, result, overflow)                                          \
    static bool name(const tw_lane_job *job)                                             \
    {                                                                                    \
        const tw_lane_job j = *job;                                                      \
        uint32_t overflows = 0;                                                          \
        INDEPENDENT          _Pragma("GCC unroll 4")                                     \
        for (size_t i = 0; i < j.count / TW_HOST_BLOCK * TW_HOST_BLOCK; i++) {           \
            __attribute__((unused)) uint32_t a = j.a[i], b = (operand), d = j.d[i];      \
            j.d[i] = (result);                                                           \
            overflows |= (overflow);                                                     \
        }                                                                                \
        return overflows >> 31;                                                          \
    }

#define MERGE(name, operand)                                                             \
    static bool name(const tw_lane_job *job)                                             \
    {                                                                                    \
        const tw_lane_job j = *job;                                                      \
        for (size_t first = 0; first < j.count; first += TW_HOST_BLOCK) {                \
            uint32_t mask = j.mask[first / TW_HOST_BLOCK];                               \
            INDEPENDENT                                                                  \
            for (size_t k = 0; k < TW_HOST_BLOCK; k++) {                                 \
                size_t i = first + k;                                                    \
                uint32_t a = j.a[i], b = (operand);                                      \
                j.d[i] = mask & lane_bits[k] ? b : a;                                    \
            }                                                                            \
        }                                                                                \
        return false;                                                                    \
    }

#define COMPARISON(name, operand, test)                                                  \
    static bool name(const tw_lane_job *job)                                             \
    {                                                                                    \
        const tw_lane_job j = *job;                                                      \
        for (size_t first = 0; first < j.count; first += TW_HOST_BLOCK) {                \
            uint32_t mask = 0;                                                           \
            _Pragma("GCC unroll 1")                                                      \
            for (size_t k = 0; k < TW_HOST_BLOCK; k++) {                                 \
                size_t i = first + k;                                                    \
                uint32_t a = j.a[i], b = (operand);                                      \
                mask |= lane_bits[k] & -(uint32_t)(test);                                \
            }                                                                            \
            j.d[first / TW_HOST_BLOCK] = mask;                                           \
        }                                                                                \
        return false;                                                                    \
    }

#define FOUR_BITS(low) 1u << (low), 2u << (low), 4u << (low), 8u << (low)
static const uint32_t lane_bits[TW_HOST_BLOCK] = {
    FOUR_BITS(0),  FOUR_BITS(4),  FOUR_BITS(8),  FOUR_BITS(12),
    FOUR_BITS(16), FOUR_BITS(20), FOUR_BITS(24), FOUR_BITS(28)};

/* X(op, whether it is signed, how it is built, what it computes) */
#define LANE_KERNELS(X)                                                                        \
    X(ADD, 0, KERNEL, a + b, 0)                                                                \
    X(SUB, 0, KERNEL, a - b, 0)                                                                \
    X(RSUB, 0, KERNEL, b - a, 0)                                                               \
    X(AND, 0, KERNEL, a & b, 0)                                                                \
    X(OR, 0, KERNEL, a | b, 0)                                                                 \
    X(XOR, 0, KERNEL, a ^ b, 0)                                                                \
    X(MIN, 0, KERNEL, a < b ? a : b, 0)                                                        \
    X(MAX, 0, KERNEL, a > b ? a : b, 0)                                                        \
    X(MIN, 1, KERNEL, as_signed(a) < as_signed(b) ? as_signed(a) : as_signed(b), 0)            \
    X(MAX, 1, KERNEL, as_signed(a) > as_signed(b) ? as_signed(a) : as_signed(b), 0)            \
    X(SLL, 0, KERNEL, a << (b & 31), 0)                                                        \
    X(SHR, 0, KERNEL, a >> (b & 31), 0)                                                        \
    X(SHR, 1, KERNEL, as_signed(a) >> (b & 31), 0)                                             \
    X(SSHR, 1, KERNEL, shift_rounding(a, b), 0)                                                \
    X(MUL, 0, KERNEL, a * b, 0)                                                                \
    X(MULH, 1, KERNEL, (int64_t)as_signed(a) * as_signed(b) >> 32, 0)                          \
    X(MACC, 0, KERNEL, d + a * b, 0)                                                           \
    X(NMSAC, 0, KERNEL, d - a * b, 0)                                                          \
    X(MADD, 0, KERNEL, a + d * b, 0)                                                           \
    X(NMSUB, 0, KERNEL, a - d * b, 0)                                                          \
    X(MOVE, 0, KERNEL, b, 0)                                                                   \
    X(INDEX, 0, KERNEL, (uint32_t)i, 0)                                                        \
    X(SADD, 1, KERNEL, limit(a + b, a, add_overflow(a, b)), add_overflow(a, b))                \
    X(SSUB, 1, KERNEL, limit(a - b, a, subtract_overflow(a, b)), subtract_overflow(a, b))      \
    X(EQ, 0, COMPARISON, a == b)                                                               \
    X(NE, 0, COMPARISON, a != b)                                                               \
    X(LT, 0, COMPARISON, a < b)                                                                \
    X(LE, 0, COMPARISON, a <= b)                                                               \
    X(GT, 0, COMPARISON, a > b)                                                                \
    X(LT, 1, COMPARISON, as_signed(a) < as_signed(b))                                          \
    X(LE, 1, COMPARISON, as_signed(a) <= as_signed(b))                                         \
    X(GT, 1, COMPARISON, as_signed(a) > as_signed(b))

#define DEFINE_BOTH(op, is_signed, build, ...)               \
    build(scalar_##op##_##is_signed, j.scalar, __VA_ARGS__)  \
    build(vector_##op##_##is_signed, j.b[i], __VA_ARGS__)
LANE_KERNELS(DEFINE_BOTH)
MERGE(scalar_merge, j.scalar)
MERGE(vector_merge, j.b[i])

#define LIST_BOTH(op, is_signed, ...) \
    [TW_LANE_##op][is_signed] = {scalar_##op##_##is_signed, vector_##op##_##is_signed},

/* Makes scalar_NAME and vector_NAME of a NAME(job, is_vector) that is inlined into each. */
#define BOTH_FORMS(name)                                                            \
    static bool scalar_##name(const tw_lane_job *job) { return name(job, false); }  \
    static bool vector_##name(const tw_lane_job *job) { return name(job, true); }

/* vsmul is left to the includer, because compilers vectorise it badly. */
#define LANE_TABLE(scalar_multiply, vector_multiply)          \
    {LANE_KERNELS(LIST_BOTH)                                  \
     [TW_LANE_MERGE][0] = {scalar_merge, vector_merge},       \
     [TW_LANE_SMUL][1] = {scalar_multiply, vector_multiply}}
/* clang-format on */

static uint32_t survey(const tw_word *offsets, uint32_t base, uint32_t count, uint32_t range[2])
{
    uint32_t strays = 0, lowest = UINT32_MAX, highest = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t offset = base + offsets[i];
        strays |= offset ^ 4 * (uint32_t)i;
        lowest = offset < lowest ? offset : lowest;
        highest = offset > highest ? offset : highest;
    }
    range[0] = lowest;
    range[1] = highest;
    return strays;
}

static void splat_groups(tw_word *d, uint32_t lanes, const uint8_t *words, ptrdiff_t stride,
                         uint32_t groups)
{
    for (ptrdiff_t g = 0; g < groups; g++, d += lanes) {
        uint32_t word = *(const tw_word *)(words + g * stride);
        size_t i = 0;
        for (; i + TW_HOST_BLOCK <= lanes; i += TW_HOST_BLOCK)
            for (size_t k = 0; k < TW_HOST_BLOCK; k++)
                d[i + k] = word;
        for (; i < lanes; i++)
            d[i] = word;
    }
}

/* The smallest mesh has this many PEs, and the compiler vectorises a multiple that it can see. */
static inline size_t whole_meshes(size_t count)
{
    return count / 16 * 16;
}

static inline int32_t clamped(uint32_t value, int32_t low, int32_t high)
{
    int32_t raised = as_signed(value) > low ? as_signed(value) : low;
    return raised < high ? raised : high;
}

static void pack(tw_word *words, const tw_word *elements, size_t count, bool is_signed)
{
    const int32_t low = is_signed ? INT8_MIN : 0, high = low + UINT8_MAX;
    INDEPENDENT
    for (size_t i = 0; i < whole_meshes(count); i++)
        words[i] = ((uint32_t)clamped(elements[i], low, high) & 0xff) |
                   ((uint32_t)clamped(elements[count + i], low, high) & 0xff) << 8 |
                   ((uint32_t)clamped(elements[2 * count + i], low, high) & 0xff) << 16 |
                   (uint32_t)clamped(elements[3 * count + i], low, high) << 24;
}

static void unpack(tw_word *elements, const tw_word *words, size_t count, bool is_signed)
{
    const uint32_t kept = is_signed ? UINT32_MAX : UINT8_MAX;
    for (int above = 24; above >= 0; above -= 8, elements += count) {
        INDEPENDENT
        for (size_t i = 0; i < whole_meshes(count); i++)
            elements[i] = (uint32_t)(as_signed(words[i] << above) >> 24) & kept;
    }
}

static void max_bytes(uint8_t *d, const uint8_t *a, const uint8_t *b, size_t words, bool is_signed)
{
    const uint8_t sign = is_signed ? 0x80 : 0;
    INDEPENDENT
    for (size_t i = 0; i < 4 * whole_meshes(words); i++) {
        uint8_t x = a[i] ^ sign, y = b[i] ^ sign;
        d[i] = (x > y ? x : y) ^ sign;
    }
}

static void look_up(tw_word *d, const tw_word *indices, size_t count, const uint32_t *table,
                    int32_t last)
{
    INDEPENDENT
    for (size_t i = 0; i < whole_meshes(count); i++)
        d[i] = clamped(indices[i], 0, last);
#pragma GCC unroll 8
    for (size_t i = 0; i < whole_meshes(count); i++)
        d[i] = table[d[i]];
}

#endif

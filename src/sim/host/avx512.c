/* The kernels for AVX-512 with VNNI. With TW_EMULATE_AVX512, SIMDe runs them on any host. */
#include "sim/host/host.h"

#if defined(__x86_64__)
#include "sim/host/copy.h"
#include "sim/host/lanes.h"

#ifdef TW_EMULATE_AVX512
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#else
#include <immintrin.h>
#endif

/* A vector of 16 lanes, or its first half. */
INLINE __m512i load(const void *address, bool is_half)
{
    return is_half ? _mm512_inserti64x4(_mm512_setzero_si512(), _mm256_loadu_si256(address), 0)
                   : _mm512_loadu_si512(address);
}

INLINE void store(void *address, __m512i value, bool is_half)
{
    if (is_half)
        _mm256_storeu_si256(address, _mm512_castsi512_si256(value));
    else
        _mm512_storeu_si512(address, value);
}

/* vpdpbusd wants one operand of each signedness. */
INLINE __m512i dot(__m512i sums, __m512i data, __m512i weights, bool signed_weights)
{
    return signed_weights ? _mm512_dpbusd_epi32(sums, data, weights)
                          : _mm512_dpbusd_epi32(sums, weights, data);
}

/*
 * Where both operands have the same signedness, the data's top bits are flipped, which adds or
 * takes 128 from each byte. `excess` is what that adds to each sum.
 */
typedef struct vnni_chunk {
    tw_mac_job job;
    uint32_t flip;
    int32_t excess[16];
} vnni_chunk;

INLINE void mac_tile(const vnni_chunk *c, uint32_t lane, int first, int count, int vectors,
                     bool is_half, bool signed_weights)
{
    const tw_mac_job *j = &c->job;
    tw_word *sums = j->sums + first * j->sum_stride + lane;
    __m512i totals[8][2], flip = _mm512_set1_epi32((int)c->flip);
    for (int a = 0; a < count; a++)
        for (int v = 0; v < vectors; v++)
            totals[a][v] = _mm512_sub_epi32(load(sums + a * j->sum_stride + 16 * v, is_half),
                                            _mm512_set1_epi32(c->excess[first + a]));
    for (ptrdiff_t word = 0; word < j->words; word++) {
        const uint8_t *plane = j->data + word * j->data_stride + 4 * lane;
        const tw_word *weights = (const tw_word *)(j->weights + word * j->weight_step) + first;
        __m512i data[2];
        for (int v = 0; v < vectors; v++) {
            __builtin_prefetch(plane + 64 * v + 128);
            data[v] = _mm512_xor_si512(load(plane + 64 * v, is_half), flip);
        }
        for (int a = 0; a < count; a++)
            for (int v = 0; v < vectors; v++)
                totals[a][v] =
                    dot(totals[a][v], data[v], _mm512_set1_epi32((int)weights[a]), signed_weights);
    }
    for (int a = 0; a < count; a++)
        for (int v = 0; v < vectors; v++)
            store(sums + a * j->sum_stride + 16 * v, totals[a][v], is_half);
}

INLINE void mac_strip(const vnni_chunk *c, uint32_t lane, int vectors, bool is_half,
                      bool signed_weights)
{
    int a = 0, accumulators = c->job.accumulators;
    for (; a + 8 <= accumulators; a += 8)
        mac_tile(c, lane, a, 8, vectors, is_half, signed_weights);
    for (; a + 4 <= accumulators; a += 4)
        mac_tile(c, lane, a, 4, vectors, is_half, signed_weights);
    for (; a < accumulators; a++)
        mac_tile(c, lane, a, 1, vectors, is_half, signed_weights);
}

INLINE void mac_chunk(vnni_chunk *c, bool signed_weights)
{
    const tw_mac_job *j = &c->job;
    __m512i excess = _mm512_setzero_si512();
    for (ptrdiff_t word = 0; c->flip && word < j->words; word++) {
        const tw_word *weights = (const tw_word *)(j->weights + word * j->weight_step);
        uint32_t row[8] = {0};
        for (int a = 0; j->accumulators < 8 && a < j->accumulators; a++)
            row[a] = weights[a];
        excess = dot(excess, _mm512_set1_epi32((int)c->flip),
                     load(j->accumulators < 8 ? (const void *)row : weights, true), signed_weights);
    }
    store(c->excess, excess, false);
    uint32_t lane = 0;
    for (; lane + 32 <= j->lanes; lane += 32)
        mac_strip(c, lane, 2, false, signed_weights);
    for (; lane + 16 <= j->lanes; lane += 16)
        mac_strip(c, lane, 1, false, signed_weights);
    if (lane < j->lanes)
        mac_strip(c, lane, 1, true, signed_weights);
}

static void mac(const tw_mac_job *job)
{
    vnni_chunk c = {.job = *job, .flip = job->signed_data == job->signed_weights ? 0x80808080 : 0};
    if (job->signed_weights)
        mac_chunk(&c, true);
    else
        mac_chunk(&c, false);
}

/* vsmul. Only INT32_MIN squared overflows, and nothing else gives INT32_MIN. */
INLINE bool multiply(const tw_lane_job *job, bool is_vector)
{
    const tw_lane_job j = *job;
    const __m512i half = _mm512_set1_epi64(1 << 30), lowest = _mm512_set1_epi32(INT32_MIN);
    uint16_t overflows = 0;
    for (size_t i = 0; i < j.count; i += 16) {
        __m512i a = load(j.a + i, false);
        __m512i b = is_vector ? load(j.b + i, false) : _mm512_set1_epi32((int)j.scalar);
        __m512i even = _mm512_add_epi64(_mm512_mul_epi32(a, b), half);
        __m512i odd = _mm512_add_epi64(
            _mm512_mul_epi32(_mm512_srli_epi64(a, 32), _mm512_srli_epi64(b, 32)), half);
        __m512i result = _mm512_mask_blend_epi32(0xaaaa, _mm512_srli_epi64(even, 31),
                                                 _mm512_add_epi64(odd, odd));
        uint16_t overflow = _mm512_cmpeq_epi32_mask(result, lowest);
        overflows |= overflow;
        store(j.d + i, _mm512_mask_blend_epi32(overflow, result, _mm512_set1_epi32(INT32_MAX)),
              false);
    }
    return overflows;
}

BOTH_FORMS(multiply)

const tw_host tw_host_avx512_vnni = {
    "avx512-vnni", mac,          LANE_TABLE(scalar_multiply, vector_multiply),
    survey,        splat_groups, copy_rows,
    copy,          pack,         unpack,
    max_bytes,     look_up};
#endif

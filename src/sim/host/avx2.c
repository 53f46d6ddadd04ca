/* The kernels for AVX2. */
#include "sim/host/host.h"

#if defined(__x86_64__)
#include "sim/host/copy.h"
#include "sim/host/lanes.h"

#include <immintrin.h>

#define LOAD(address) _mm256_loadu_si256((const __m256i *)(address))
#define STORE(address, value) _mm256_storeu_si256((__m256i *)(address), value)

/*
 * AVX2 has two ways to multiply bytes. vpmaddubsw is the faster, but saturates when two
 * neighbouring weights add up to more than 128 in size. Few trained weights do, so the MAC takes
 * those apart and adds their second halves afterwards. When there are many, or the weights are
 * unsigned, it widens both operands to 16 bits for vpmaddwd: once for the even bytes of a word and
 * once for the odd.
 */
typedef enum method { NARROW, WIDE } method;

enum { WORDS_PER_SPLIT = 6 }; /* NARROW is chosen if at most one word in so many is taken apart */

typedef struct weight_row {
    int32_t base[8]; /* NARROW: what cannot saturate. WIDE: the even bytes. */
    int32_t rest[8];
} weight_row;

typedef struct prepared {
    weight_row rows[TW_HOST_MAC_WORDS];
    uint8_t has_rest[TW_HOST_MAC_WORDS]; /* a bit for each accumulator */
    /* NARROW adds 128 to signed data. This is what that adds to each sum. */
    int32_t excess[8];
} prepared;

INLINE __m256i even_bytes(__m256i words, bool is_signed)
{
    return is_signed ? _mm256_srai_epi16(_mm256_slli_epi16(words, 8), 8)
                     : _mm256_and_si256(words, _mm256_set1_epi16(0xff));
}

INLINE __m256i odd_bytes(__m256i words, bool is_signed)
{
    return is_signed ? _mm256_srai_epi16(words, 8) : _mm256_srli_epi16(words, 8);
}

INLINE __m256i load_weights(const tw_mac_job *j, ptrdiff_t word)
{
    const int *at = (const int *)(j->weights + word * j->weight_step);
    if (j->accumulators == 8)
        return LOAD(at);
    return _mm256_maskload_epi32(at, _mm256_cmpgt_epi32(_mm256_set1_epi32(j->accumulators),
                                                        _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7)));
}

static void prepare_wide(const tw_mac_job *j, prepared *p)
{
    for (uint32_t i = 0; i < j->words; i++) {
        __m256i weights = load_weights(j, i);
        STORE(p->rows[i].base, even_bytes(weights, j->signed_weights));
        STORE(p->rows[i].rest, odd_bytes(weights, j->signed_weights));
    }
}

/* Returns how many words of weights it has taken apart. */
static uint32_t prepare_narrow(const tw_mac_job *j, prepared *p)
{
    __m256i sums = _mm256_setzero_si256();
    uint32_t split = 0;
    for (uint32_t i = 0; i < j->words; i++) {
        __m256i weights = load_weights(j, i);
        __m256i pairs = _mm256_maddubs_epi16(_mm256_set1_epi8(1), weights);
        __m256i too_large = _mm256_cmpgt_epi16(_mm256_abs_epi16(pairs), _mm256_set1_epi16(128));
        __m256i rest = _mm256_and_si256(weights, _mm256_slli_epi16(too_large, 8));
        __m256i whole = _mm256_cmpeq_epi32(rest, _mm256_setzero_si256());
        STORE(p->rows[i].base, _mm256_xor_si256(weights, rest));
        STORE(p->rows[i].rest, rest);
        p->has_rest[i] = ~_mm256_movemask_ps(_mm256_castsi256_ps(whole));
        split += __builtin_popcount(p->has_rest[i]);
        sums = _mm256_add_epi16(sums, pairs);
    }
    STORE(p->excess, _mm256_madd_epi16(sums, _mm256_set1_epi16(128)));
    return split;
}

INLINE __m256i unsigned_data(__m256i words, bool is_signed)
{
    return is_signed ? _mm256_xor_si256(words, _mm256_set1_epi8(INT8_MIN)) : words;
}

INLINE __m256i add_products(__m256i sums, __m256i data, int32_t weights, method how)
{
    __m256i spread = _mm256_set1_epi32(weights);
    __m256i products =
        how == WIDE ? _mm256_madd_epi16(data, spread)
                    : _mm256_madd_epi16(_mm256_maddubs_epi16(data, spread), _mm256_set1_epi16(1));
    sums = _mm256_add_epi32(sums, products);
    /* Keeps the compiler from regrouping the sums, for which there are too few registers. */
    __asm__ volatile("" : "+x"(sums));
    return sums;
}

/* `count` accumulators from the `first`, over `vectors` times 8 lanes. */
INLINE void mac_tile(const tw_mac_job *j, const prepared *p, uint32_t lane, int first, int count,
                     int vectors, method how, bool is_signed)
{
    tw_word *sums = j->sums + first * j->sum_stride + lane;
    const uint8_t *data = j->data + 4 * lane;
    __m256i totals[4][2];
    for (int a = 0; a < count; a++) {
        __m256i excess = _mm256_set1_epi32(how == NARROW && is_signed ? p->excess[first + a] : 0);
        for (int v = 0; v < vectors; v++)
            totals[a][v] = _mm256_sub_epi32(LOAD(sums + a * j->sum_stride + 8 * v), excess);
    }
    const int32_t *row = (const int32_t *)p->rows + first, *end = row + 16 * j->words;
    for (; row < end; row += 16, data += j->data_stride) {
        __m256i base[2], rest[2];
        __builtin_prefetch(data + 128);
        for (int v = 0; v < vectors; v++) {
            __m256i words = LOAD(data + 32 * v);
            __asm__("" : "+x"(words));
            base[v] = how == WIDE ? even_bytes(words, is_signed) : unsigned_data(words, is_signed);
            rest[v] = odd_bytes(words, is_signed);
        }
        for (int a = 0; a < count; a++) {
            int32_t base_weights = row[a], rest_weights = row[8 + a];
            for (int v = 0; v < vectors; v++)
                totals[a][v] = add_products(totals[a][v], base[v], base_weights, how);
            for (int v = 0; how == WIDE && v < vectors; v++)
                totals[a][v] = add_products(totals[a][v], rest[v], rest_weights, how);
        }
    }
    for (int a = 0; a < count; a++)
        for (int v = 0; v < vectors; v++)
            STORE(sums + a * j->sum_stride + 8 * v, totals[a][v]);
}

INLINE void mac_strip(const tw_mac_job *j, const prepared *p, uint32_t lane, int vectors,
                      method how, bool is_signed)
{
    int a = 0;
    for (; a + 4 <= j->accumulators; a += 4)
        mac_tile(j, p, lane, a, 4, vectors, how, is_signed);
    for (; a < j->accumulators; a++)
        mac_tile(j, p, lane, a, 1, vectors, how, is_signed);
}

INLINE void mac_lanes(const tw_mac_job *j, const prepared *p, method how, bool is_signed)
{
    uint32_t lane = 0;
    for (; lane + 16 <= j->lanes; lane += 16)
        mac_strip(j, p, lane, 2, how, is_signed);
    if (lane < j->lanes)
        mac_strip(j, p, lane, 1, how, is_signed);
    for (ptrdiff_t i = 0; how == NARROW && i < j->words; i++) {
        for (uint32_t bits = p->has_rest[i]; bits; bits &= bits - 1) {
            int a = __builtin_ctz(bits);
            int32_t weights = p->rows[i].rest[a];
            tw_word *sums = j->sums + a * j->sum_stride;
            const tw_word *data = (const tw_word *)(j->data + i * j->data_stride);
            for (size_t k = 0; k < j->lanes; k += 8)
                STORE(sums + k,
                      add_products(LOAD(sums + k), unsigned_data(LOAD(data + k), is_signed),
                                   weights, how));
        }
    }
}

static void mac(const tw_mac_job *job)
{
    const tw_mac_job j = *job;
    prepared p;
    if (j.signed_weights && WORDS_PER_SPLIT * prepare_narrow(&j, &p) <= j.words * j.accumulators) {
        if (j.signed_data)
            mac_lanes(&j, &p, NARROW, true);
        else
            mac_lanes(&j, &p, NARROW, false);
        return;
    }
    prepare_wide(&j, &p);
    if (j.signed_data)
        mac_lanes(&j, &p, WIDE, true);
    else
        mac_lanes(&j, &p, WIDE, false);
}

/* vsmul. Only INT32_MIN squared overflows, and nothing else gives INT32_MIN. */
INLINE bool multiply(const tw_lane_job *job, bool is_vector)
{
    const tw_lane_job j = *job;
    const __m256i half = _mm256_set1_epi64x(1 << 30), lowest = _mm256_set1_epi32(INT32_MIN);
    __m256i overflows = _mm256_setzero_si256();
    for (size_t i = 0; i < j.count; i += 8) {
        __m256i a = LOAD(j.a + i), b = is_vector ? LOAD(j.b + i) : _mm256_set1_epi32((int)j.scalar);
        __m256i even = _mm256_add_epi64(_mm256_mul_epi32(a, b), half);
        __m256i odd = _mm256_add_epi64(
            _mm256_mul_epi32(_mm256_shuffle_epi32(a, 0xf5), _mm256_shuffle_epi32(b, 0xf5)), half);
        __m256i result =
            _mm256_blend_epi32(_mm256_srli_epi64(even, 31), _mm256_add_epi64(odd, odd), 0xaa);
        __m256i overflow = _mm256_cmpeq_epi32(result, lowest);
        overflows = _mm256_or_si256(overflows, overflow);
        STORE(j.d + i, _mm256_xor_si256(result, overflow));
    }
    return !_mm256_testz_si256(overflows, overflows);
}

BOTH_FORMS(multiply)

const tw_host tw_host_avx2 = {"avx2",    mac,          LANE_TABLE(scalar_multiply, vector_multiply),
                              survey,    splat_groups, copy_rows,
                              copy,      pack,         unpack,
                              max_bytes, look_up};
#endif

/* The kernels for NEON with the dot-product extension. */
#include "sim/host/host.h"

#if defined(__aarch64__)
#include "sim/host/copy.h"
#include "sim/host/lanes.h"

#include <arm_neon.h>

INLINE uint32x4_t load(const void *address)
{
    return vreinterpretq_u32_u8(vld1q_u8(address));
}

INLINE void store(void *address, uint32x4_t value)
{
    vst1q_u8(address, vreinterpretq_u8_u32(value));
}

/* sdot and udot want both operands of one signedness. */
INLINE uint32x4_t dot(uint32x4_t sums, uint32x4_t data, uint32x4_t weights, bool is_signed)
{
    if (!is_signed)
        return vdotq_u32(sums, vreinterpretq_u8_u32(data), vreinterpretq_u8_u32(weights));
    return vreinterpretq_u32_s32(vdotq_s32(vreinterpretq_s32_u32(sums), vreinterpretq_s8_u32(data),
                                           vreinterpretq_s8_u32(weights)));
}

/*
 * Where the operands differ in signedness, the data's top bits are flipped, which adds or takes 128
 * from each byte. `excess` is what that adds to each sum.
 */
typedef struct neon_chunk {
    tw_mac_job job;
    uint32_t flip, excess[8];
} neon_chunk;

/* `count` accumulators from the `first`, over 8 lanes. */
INLINE void mac_tile(const neon_chunk *c, uint32_t lane, int first, int count, bool signed_weights)
{
    const tw_mac_job *j = &c->job;
    tw_word *sums = j->sums + first * j->sum_stride + lane;
    uint32x4_t totals[8][2], flip = vdupq_n_u32(c->flip);
    for (int a = 0; a < count; a++)
        for (int v = 0; v < 2; v++)
            totals[a][v] = vsubq_u32(load(sums + a * j->sum_stride + 4 * v),
                                     vdupq_n_u32(c->excess[first + a]));
    for (ptrdiff_t word = 0; word < j->words; word++) {
        const uint8_t *plane = j->data + word * j->data_stride + 4 * lane;
        const tw_word *weights = (const tw_word *)(j->weights + word * j->weight_step) + first;
        uint32x4_t data[2] = {veorq_u32(load(plane), flip), veorq_u32(load(plane + 16), flip)};
        __builtin_prefetch(plane + 128);
        for (int a = 0; a < count; a++)
            for (int v = 0; v < 2; v++)
                totals[a][v] = dot(totals[a][v], data[v], vdupq_n_u32(weights[a]), signed_weights);
    }
    for (int a = 0; a < count; a++)
        for (int v = 0; v < 2; v++)
            store(sums + a * j->sum_stride + 4 * v, totals[a][v]);
}

INLINE void mac_chunk(neon_chunk *c, bool signed_weights)
{
    const tw_mac_job *j = &c->job;
    for (int a = 0; c->flip && a < j->accumulators; a++) {
        uint32x4_t excess = vdupq_n_u32(0);
        for (ptrdiff_t word = 0; word < j->words; word++) {
            const tw_word *weights = (const tw_word *)(j->weights + word * j->weight_step);
            excess = dot(excess, vdupq_n_u32(c->flip), vdupq_n_u32(weights[a]), signed_weights);
        }
        c->excess[a] = vgetq_lane_u32(excess, 0);
    }
    for (uint32_t lane = 0; lane < j->lanes; lane += 8) {
        int a = 0;
        for (; a + 8 <= j->accumulators; a += 8)
            mac_tile(c, lane, a, 8, signed_weights);
        for (; a + 4 <= j->accumulators; a += 4)
            mac_tile(c, lane, a, 4, signed_weights);
        for (; a < j->accumulators; a++)
            mac_tile(c, lane, a, 1, signed_weights);
    }
}

static void mac(const tw_mac_job *job)
{
    neon_chunk c = {.job = *job, .flip = job->signed_data != job->signed_weights ? 0x80808080 : 0};
    if (job->signed_weights)
        mac_chunk(&c, true);
    else
        mac_chunk(&c, false);
}

/* vsmul, rounding to nearest, is sqrdmulh. Only INT32_MIN squared overflows. */
INLINE bool multiply(const tw_lane_job *job, bool is_vector)
{
    const tw_lane_job j = *job;
    uint32x4_t overflows = vdupq_n_u32(0);
    for (size_t i = 0; i < j.count; i += 4) {
        int32x4_t a = vreinterpretq_s32_u32(load(j.a + i));
        int32x4_t b = vreinterpretq_s32_u32(is_vector ? load(j.b + i) : vdupq_n_u32(j.scalar));
        overflows = vorrq_u32(overflows, vceqq_s32(vmaxq_s32(a, b), vdupq_n_s32(INT32_MIN)));
        store(j.d + i, vreinterpretq_u32_s32(vqrdmulhq_s32(a, b)));
    }
    return vmaxvq_u32(overflows);
}

BOTH_FORMS(multiply)

const tw_host tw_host_neon = {"neon",    mac,          LANE_TABLE(scalar_multiply, vector_multiply),
                              survey,    splat_groups, copy_rows,
                              copy,      pack,         unpack,
                              max_bytes, look_up};
#endif

/* The kernels in plain C, which the others are tested against. */
#include "sim/host/copy.h"
#include "sim/host/lanes.h"

static inline int16_t byte_of(uint32_t word, int index, bool is_signed)
{
    int sign = is_signed ? 0x80 : 0;
    return (int16_t)((int)((word >> 8 * index & 0xff) ^ sign) - sign);
}

static void mac(const tw_mac_job *job)
{
    enum { STRIP = 64 };
    const tw_mac_job j = *job;
    for (uint32_t first = 0; first < j.lanes; first += STRIP) {
        uint32_t lanes = j.lanes - first < STRIP ? j.lanes - first : STRIP;
        for (ptrdiff_t word = 0; word < j.words; word++) {
            const tw_word *data = (const tw_word *)(j.data + word * j.data_stride) + first;
            const tw_word *weights = (const tw_word *)(j.weights + word * j.weight_step);
            int16_t bytes[4][STRIP];
            for (int k = 0; k < 4; k++)
                for (uint32_t i = 0; i < lanes; i++)
                    bytes[k][i] = byte_of(data[i], k, j.signed_data);
            for (int a = 0; a < j.accumulators; a++) {
                tw_word *sums = j.sums + a * j.sum_stride + first;
                int16_t w[4];
                for (int k = 0; k < 4; k++)
                    w[k] = byte_of(weights[a], k, j.signed_weights);
                for (uint32_t i = 0; i < lanes; i++)
                    sums[i] += bytes[0][i] * w[0] + bytes[1][i] * w[1] + bytes[2][i] * w[2] +
                               bytes[3][i] * w[3];
            }
        }
    }
}

/* Only INT32_MIN squared overflows. */
static inline uint32_t multiply_overflow(uint32_t a, uint32_t b)
{
    return a == 1u << 31 && a == b ? a : 0;
}

static inline uint32_t multiply(uint32_t a, uint32_t b)
{
    int64_t rounded = ((int64_t)as_signed(a) * as_signed(b) + (1 << 30)) >> 31;
    return limit((uint32_t)rounded, 0, multiply_overflow(a, b));
}

KERNEL(scalar_multiply, j.scalar, multiply(a, b), multiply_overflow(a, b))
KERNEL(vector_multiply, j.b[i], multiply(a, b), multiply_overflow(a, b))

const tw_host tw_host_portable = {
    "portable", mac,          LANE_TABLE(scalar_multiply, vector_multiply),
    survey,     splat_groups, copy_rows,
    copy,       pack,         unpack,
    max_bytes,  look_up};

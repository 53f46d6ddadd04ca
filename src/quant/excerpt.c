/*
 * With H the channels' mean products, weight errors e cost e H e' at the output. Factoring H as
 * L' D L, with a unit triangle L, says how later channels can best make up for earlier ones.
 */
#include "quant/excerpt.h"

#include <cblas.h>
#include <math.h>
#include <string.h>

/* Added to each channel's power, as shares of the mean: chance correlations must not be trusted. */
static const double least_damping = 0.002, damping_for_few_vectors = 0.04;

tw_excerpt *tw_excerpt_new(const tw_tensor *tensor, tw_channels channels, int samples, int vectors,
                           tw_arena *arena)
{
    tw_excerpt *e = TW_NEW(arena, tw_excerpt, 1);
    int64_t positions = tw_shape_count(&tensor->shape) / channels.count;
    int per_sample = (int)tw_min(positions, tw_min(vectors / samples, TW_EXCERPT_VECTORS));
    int64_t count = channels.count * samples * per_sample;
    *e = (tw_excerpt){channels, positions,  vectors / TW_VECTORS_A_CHANNEL,
                      samples,  per_sample, TW_NEW(arena, uint16_t, count)};
    return e;
}

/* Steps of the golden ratio spread evenly, and fall in line with no row or column. */
static int64_t position_of(const tw_excerpt *e, int64_t vector)
{
    if (e->per_sample == e->positions)
        return vector % e->positions;
    return (int64_t)(fmod((double)(vector + 1) * 0.6180339887498949, 1) * (double)e->positions);
}

void tw_excerpt_take(tw_excerpt *e, int64_t sample, const float *values)
{
    if (sample >= e->samples)
        return;
    int64_t stride = e->channels.stride, offsets[TW_EXCERPT_VECTORS];
    for (int k = 0; k < e->per_sample; k++) {
        int64_t position = position_of(e, sample * e->per_sample + k);
        offsets[k] = position / stride * stride * e->channels.count + position % stride;
    }
    for (int64_t c = 0; c < e->channels.count; c++) {
        uint16_t *halves = e->leading_halves + (c * e->samples + sample) * e->per_sample;
        for (int k = 0; k < e->per_sample; k++) {
            uint32_t bits;
            memcpy(&bits, values + c * stride + offsets[k], sizeof bits);
            halves[k] = (uint16_t)(bits >> 16);
        }
    }
}

/* Scaled to a largest magnitude of 1, so that no product overflows. */
static void unpack(const uint16_t *halves, int count, float *values)
{
    float largest = 0;
    for (int i = 0; i < count; i++) {
        uint32_t bits = (uint32_t)halves[i] << 16;
        memcpy(&values[i], &bits, sizeof bits);
        values[i] = isnormal(values[i]) ? values[i] : 0;
        largest = fabsf(values[i]) > largest ? fabsf(values[i]) : largest;
    }
    for (int i = 0; largest > 0 && i < count; i++)
        values[i] /= largest;
}

tw_stand_ins *tw_stand_ins_new(const tw_excerpt *e, tw_arena *arena)
{
    int64_t count = tw_min(e->channels.count, e->block), square = count * count;
    tw_stand_ins *s = TW_NEW(arena, tw_stand_ins, 1);
    *s = (tw_stand_ins){TW_NEW(arena, float, square),
                        TW_NEW(arena, float, count * e->samples * e->per_sample)};
    return s;
}

void tw_find_stand_ins(const tw_excerpt *e, int64_t first, int count, tw_stand_ins *out)
{
    int vectors = e->samples * e->per_sample;
    float *h = out->shares;
    unpack(e->leading_halves + first * vectors, count * vectors, out->vectors);
    cblas_ssyrk(CblasRowMajor, CblasLower, CblasNoTrans, count, vectors, 1, out->vectors, vectors,
                0, h, count);

    double power = 0;
    for (int j = 0; j < count; j++)
        power += h[j * count + j];
    double damping = least_damping + damping_for_few_vectors * count / vectors;
    for (int j = 0; j < count; j++)
        h[j * count + j] += (float)(damping * fmax(power, 1) / count);

    for (int64_t j = count - 1; j > 0; j--) {
        float *last = h + j * count;
        for (int64_t i = j - 1; i >= 0; i--) {
            float share = last[i] / last[j], *row = h + i * count;
#pragma omp simd
            for (int64_t k = 0; k <= i; k++)
                row[k] -= share * last[k];
            last[i] = share;
        }
    }
}

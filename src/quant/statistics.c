/*
 * Extremes, histograms and per-channel moments. A histogram's bins are the leading bits of a float,
 * so two of them merge exactly whatever their ranges, and one pass over the samples is enough.
 */
#include "quant/statistics.h"

#include "base/hot.h"
#include "quant/relevance.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { DROPPED_BITS = 18, LAST_BIN = TW_HISTOGRAM_BINS - 1 };

static uint32_t bits_of(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static uint32_t leading_bits(float value)
{
    return (bits_of(value) & INT32_MAX) >> DROPPED_BITS;
}

double tw_histogram_edge(const tw_histogram *histogram, int bin)
{
    uint32_t bits = (uint32_t)tw_max((int64_t)histogram->top + 1 - bin, 0) << DROPPED_BITS;
    float edge;
    memcpy(&edge, &bits, sizeof edge);
    return fminf(edge, FLT_MAX);
}

void tw_statistics_reset(tw_statistics *stats)
{
    stats->min = INFINITY;
    stats->max = -INFINITY;
    stats->saw_nan = stats->saw_fraction = false;
    stats->saw_minus_infinity = stats->saw_plus_infinity = false;
    memset(stats->octaves, 0, sizeof stats->octaves);
    if (stats->histogram)
        memset(stats->histogram, 0, sizeof *stats->histogram);
    for (int64_t c = 0; stats->moments && c < stats->channels.count; c++)
        stats->moments[c] = (tw_moments){.min = INFINITY, .max = -INFINITY};
}

/* The fast way. False when the array may hold NaN or infinity. */
TW_HOT static bool measure_finite_extremes(tw_statistics *stats, const float *values, int64_t count)
{
    enum { LANES = 8 };
    float low[LANES], high[LANES], poison[LANES] = {0};
    for (int lane = 0; lane < LANES; lane++)
        low[lane] = high[lane] = values[0];
    for (int64_t at = 0; at < count; at += 2 * LANES) {
        const float *block = values + tw_min(at, count - 2 * LANES);
#pragma omp simd simdlen(LANES)
        for (int lane = 0; lane < LANES; lane++) {
            float a = block[lane], b = block[lane + LANES];
            float less = a < b ? a : b, more = a > b ? a : b;
            low[lane] = less < low[lane] ? less : low[lane];
            high[lane] = more > high[lane] ? more : high[lane];
            poison[lane] += a + b;
        }
    }
    for (int lane = 0; lane < LANES; lane++)
        if (!isfinite(poison[lane]))
            return false;
    for (int lane = 0; lane < LANES; lane++) {
        stats->min = fmin(stats->min, low[lane]);
        stats->max = fmax(stats->max, high[lane]);
    }
    return true;
}

static void measure_byte_extremes(tw_statistics *stats, const uint8_t *values, int64_t count)
{
    uint8_t low = UINT8_MAX, high = 0;
#pragma omp simd reduction(min : low) reduction(max : high)
    for (int64_t i = 0; i < count; i++) {
        low = values[i] < low ? values[i] : low;
        high = values[i] > high ? values[i] : high;
    }
    stats->min = low;
    stats->max = high;
}

static void measure_any_extremes(tw_statistics *stats, tw_dtype dtype, const void *data,
                                 int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        double value = tw_element(dtype, data, i);
        stats->saw_nan |= isnan(value);
        stats->saw_minus_infinity |= value == -INFINITY;
        stats->saw_plus_infinity |= value == INFINITY;
        if (isfinite(value)) {
            stats->min = fmin(stats->min, value);
            stats->max = fmax(stats->max, value);
        }
    }
}

/* Where a value is counted among the bins of both signs. NaN and infinity wrap into the last. */
static uint32_t bin_of(uint32_t top, float value)
{
    uint32_t bin = top - leading_bits(value);
    return (bin < LAST_BIN ? bin : LAST_BIN) + (bits_of(value) >> 31) * TW_HISTOGRAM_BINS;
}

/* Neighbours often share a bin, so they count in different tables, and none waits for another. */
TW_HOT static int64_t count_blocks(tw_histogram *histogram, const float *values, int64_t count)
{
    enum { TABLES = 4, BLOCK = 256 };
    uint32_t tables[TABLES][2 * TW_HISTOGRAM_BINS] = {0}, bins[BLOCK], top = histogram->top;
    int64_t at = 0;
    for (; at + BLOCK <= count; at += BLOCK) {
#pragma omp simd
        for (int i = 0; i < BLOCK; i++)
            bins[i] = bin_of(top, values[at + i]);
        for (const uint32_t *bin = bins; bin < bins + BLOCK; bin += TABLES) {
            tables[0][bin[0]]++;
            tables[1][bin[1]]++;
            tables[2][bin[2]]++;
            tables[3][bin[3]]++;
        }
    }
    for (int table = 0; at > 0 && table < TABLES; table++)
        for (int bin = 0; bin < 2 * TW_HISTOGRAM_BINS; bin++)
            histogram->counts[bin / TW_HISTOGRAM_BINS][bin % TW_HISTOGRAM_BINS] +=
                tables[table][bin];
    return at;
}

static void count_values(tw_histogram *histogram, float peak, const float *values, int64_t count)
{
    histogram->top = leading_bits(peak);
    for (int64_t i = count_blocks(histogram, values, count); i < count; i++) {
        uint32_t bin = bin_of(histogram->top, values[i]);
        histogram->counts[bin / TW_HISTOGRAM_BINS][bin % TW_HISTOGRAM_BINS]++;
    }
}

TW_HOT static void add_run(tw_moments *m, const float *values, int64_t count)
{
    float low = m->min, high = m->max;
    double sum = 0, squares = 0;
#pragma omp simd reduction(min : low) reduction(max : high) reduction(+ : sum, squares) simdlen(8)
    for (int64_t i = 0; i < count; i++) {
        low = values[i] < low ? values[i] : low;
        high = values[i] > high ? values[i] : high;
        sum += values[i];
        squares += (double)values[i] * values[i];
    }
    *m = (tw_moments){low, high, m->count + (double)count, m->sum + sum, m->squares + squares};
}

static void add_value(tw_moments *m, float value)
{
    m->min = value < m->min ? value : m->min;
    m->max = value > m->max ? value : m->max;
    m->count++;
    m->sum += value;
    m->squares += (double)value * value;
}

static void measure_channels(tw_statistics *stats, const float *values, int64_t count)
{
    int64_t stride = stats->channels.stride;
    for (const float *end = values + count; values < end;)
        for (int64_t c = 0; c < stats->channels.count; c++, values += stride) {
            if (stride == 1)
                add_value(&stats->moments[c], *values);
            else
                add_run(&stats->moments[c], values, stride);
        }
}

static bool has_fraction(const float *values, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        if (values[i] != truncf(values[i]))
            return true;
    return false;
}

static void mark_octave(tw_statistics *stats, double value)
{
    uint32_t octave = (bits_of((float)value) & INT32_MAX) >> (FLT_MANT_DIG - 1);
    stats->octaves[octave / 64] |= UINT64_C(1) << octave % 64;
}

/* A sample with no value that could be a mask need only say how far it reaches. */
static void measure_octaves(tw_statistics *stats, tw_dtype dtype, const void *data, int64_t count)
{
    double peak = fmax(-stats->min, stats->max);
    if (peak < TW_LEAST_LONE_MASK && !stats->saw_minus_infinity && !stats->saw_plus_infinity)
        mark_octave(stats, peak);
    else
        for (int64_t i = 0; i < count; i++)
            mark_octave(stats, tw_element(dtype, data, i));
}

/* The highest that is marked under `above`, or -1. */
static int octave_below(const tw_statistics *stats, int above)
{
    int octave = above - 1;
    while (octave >= 0 && !(stats->octaves[octave / 64] >> octave % 64 & 1))
        octave--;
    return octave;
}

double tw_statistics_beside_mask(const tw_statistics *stats)
{
    enum { OCTAVES = 2 * FLT_MAX_EXP, BIAS = FLT_MAX_EXP - 1 };
    int top = octave_below(stats, OCTAVES), rest = octave_below(stats, top - ilogb(TW_MASK_SPREAD));
    if (rest < 0 || ldexp(1, top - BIAS) < TW_LEAST_LONE_MASK || top - rest <= ilogb(TW_MASK_RATIO))
        return -1;
    return rest == 0 ? 0 : ldexp(2, rest - BIAS);
}

void tw_statistics_measure(tw_statistics *stats, const tw_tensor *tensor, const void *data)
{
    int64_t count = tw_shape_count(&tensor->shape);
    if (tensor->dtype == TW_UINT8 && count > 0)
        measure_byte_extremes(stats, data, count);
    else if (tensor->dtype != TW_FLOAT || count < 16 ||
             !measure_finite_extremes(stats, data, count))
        measure_any_extremes(stats, tensor->dtype, data, count);
    if (!tensor->producer && !tensor->data && tw_dtype_is_real(tensor->dtype) && count > 0)
        measure_octaves(stats, tensor->dtype, data, count);
    stats->saw_fraction = stats->histogram && has_fraction(data, count);
    if (stats->histogram && stats->min <= stats->max)
        count_values(stats->histogram, (float)fmax(-stats->min, stats->max), data, count);
    if (stats->moments)
        measure_channels(stats, data, count);
}

void tw_histogram_merge(tw_histogram *into, const tw_histogram *from)
{
    tw_histogram sum = {.top = (uint32_t)tw_max(into->top, from->top)};
    const tw_histogram *parts[] = {into, from};
    for (int part = 0; part < 2; part++)
        for (int sign = 0; sign < 2; sign++)
            for (int bin = 0; bin < TW_HISTOGRAM_BINS; bin++)
                sum.counts[sign][tw_min(bin + sum.top - parts[part]->top, LAST_BIN)] +=
                    parts[part]->counts[sign][bin];
    *into = sum;
}

void tw_statistics_merge(tw_statistics *into, const tw_statistics *from)
{
    into->min = fmin(into->min, from->min);
    into->max = fmax(into->max, from->max);
    into->saw_nan |= from->saw_nan;
    into->saw_fraction |= from->saw_fraction;
    into->saw_minus_infinity |= from->saw_minus_infinity;
    into->saw_plus_infinity |= from->saw_plus_infinity;
    for (size_t i = 0; i < sizeof into->octaves / sizeof *into->octaves; i++)
        into->octaves[i] |= from->octaves[i];
    if (into->histogram)
        tw_histogram_merge(into->histogram, from->histogram);
    for (int64_t c = 0; into->moments && c < into->channels.count; c++) {
        const tw_moments a = into->moments[c], b = from->moments[c];
        into->moments[c] = (tw_moments){fminf(a.min, b.min), fmaxf(a.max, b.max), a.count + b.count,
                                        a.sum + b.sum, a.squares + b.squares};
    }
}

double tw_statistics_span(const tw_statistics *stats)
{
    return fmax(stats->max, 0) - fmin(stats->min, 0);
}

double tw_moments_mean(const tw_moments *moments)
{
    double mean = moments->sum / moments->count;
    return isfinite(mean) ? mean : 0;
}

double tw_moments_variance(const tw_moments *moments)
{
    double mean = tw_moments_mean(moments);
    double variance = moments->squares / moments->count - mean * mean;
    return isfinite(variance) && variance > 0 ? variance : 0;
}

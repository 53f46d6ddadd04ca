/* What calibration keeps of a tensor's values. Its size does not depend on how many it has seen. */
#ifndef TW_QUANT_STATISTICS_H
#define TW_QUANT_STATISTICS_H

#include "quant/excerpt.h"

/* 32 bins an octave, over the 16 octaves under the largest magnitude. The last takes the rest. */
enum { TW_HISTOGRAM_BINS = 512 };

typedef struct tw_histogram {
    uint32_t top;                          /* the leading bits of magnitudes in bin 0 */
    uint64_t counts[2][TW_HISTOGRAM_BINS]; /* of positive, then negative values */
} tw_histogram;

typedef struct tw_moments {
    float min, max;
    double count, sum, squares;
} tw_moments;

typedef struct tw_statistics {
    double min, max; /* of finite values; min is above max until one is seen */
    bool saw_nan;
    bool saw_fraction; /* looked for only along with a histogram */
    bool saw_minus_infinity, saw_plus_infinity;
    uint64_t octaves[4];     /* of a real input: a bit for each float exponent that it has had */
    tw_histogram *histogram; /* optional */
    tw_channels channels;
    tw_moments *moments; /* optional: one for each channel */
    tw_excerpt *excerpt; /* optional, and filled by calibration itself */
} tw_statistics;

/* Forgets the values, and keeps the choice of what is gathered. */
void tw_statistics_reset(tw_statistics *stats);

/* Sets statistics that are reset to those of one array. */
void tw_statistics_measure(tw_statistics *stats, const tw_tensor *tensor, const void *data);

/* If an input's largest values are a mask, far above all others: a bound on those. Otherwise -1. */
double tw_statistics_beside_mask(const tw_statistics *stats);

/* Both gather the same things. */
void tw_statistics_merge(tw_statistics *into, const tw_statistics *from);
void tw_histogram_merge(tw_histogram *into, const tw_histogram *from);

/* The width of the least range that holds its values and zero. */
double tw_statistics_span(const tw_statistics *stats);

/* The magnitude at which a bin ends, and the one before it begins. */
double tw_histogram_edge(const tw_histogram *histogram, int bin);

double tw_moments_mean(const tw_moments *moments);
double tw_moments_variance(const tw_moments *moments);

#endif

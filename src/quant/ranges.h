/* The real range of each tensor, by name: what a `.tranges` file holds. */
#ifndef TW_QUANT_RANGES_H
#define TW_QUANT_RANGES_H

#include "base/file.h"

#include <math.h>

typedef struct tw_ranges tw_ranges;

typedef struct tw_range {
    double min, max;
} tw_range;

#define TW_EVERYTHING ((tw_range){-INFINITY, INFINITY})
#define TW_NOTHING ((tw_range){INFINITY, -INFINITY})

static inline double tw_magnitude(tw_range range)
{
    return fmax(fabs(range.min), fabs(range.max));
}

static inline tw_range tw_range_hull(tw_range a, tw_range b)
{
    return (tw_range){fmin(a.min, b.min), fmax(a.max, b.max)};
}

static inline tw_range tw_range_clamped(tw_range a, tw_range limits)
{
    return (tw_range){fmin(fmax(a.min, limits.min), limits.max),
                      fmin(fmax(a.max, limits.min), limits.max)};
}

static inline tw_range tw_range_sum(tw_range a, tw_range b)
{
    return (tw_range){a.min + b.min, a.max + b.max};
}

static inline tw_range tw_range_times(tw_range a, double factor)
{
    if (factor == 0)
        return (tw_range){0, 0};
    return (tw_range){fmin(a.min * factor, a.max * factor), fmax(a.min * factor, a.max * factor)};
}

static inline tw_range tw_range_product(tw_range a, tw_range b)
{
    return tw_range_hull(tw_range_times(a, b.min), tw_range_times(a, b.max));
}

/* The extremes that calibration saw. An input's infinity is the largest double. False when `ranges`
 * is NULL or lacks the tensor. */
bool tw_ranges_find(const tw_ranges *ranges, const char *tensor, tw_range *out);

/* NULL when memory runs out. */
tw_ranges *tw_ranges_new(void);
tw_status tw_ranges_set(tw_ranges *ranges, const char *tensor, tw_range range, tw_error *err);

tw_status tw_ranges_read(const char *path, tw_ranges **out, tw_error *err);
tw_status tw_ranges_write(const tw_ranges *ranges, const char *path, tw_error *err);
/* The same in memory. */
tw_status tw_ranges_parse(const tw_bytes *file, tw_ranges **out, tw_error *err);
tw_status tw_ranges_serialize(const tw_ranges *ranges, tw_bytes *out, tw_error *err);
void tw_ranges_free(tw_ranges *ranges);

#endif

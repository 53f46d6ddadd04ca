/* Chooses a tensor's range from its histogram. */
#include "quant/grid.h"

#include <math.h>

enum { BINS = TW_HISTOGRAM_BINS };

/* Below this, the product of two scales would leave the range of a float. */
static const double smallest_scale = 1e-15;

/* Values are clipped only to lose at least this share of the error: unseen ones may be larger. */
static const double least_gain = 0.05;

/* A function counts as flat where it moves by less than this share of its range. */
static const double flatness = 1.0 / 1024;

tw_grid tw_grid_covering(tw_range range, bool symmetric)
{
    double low = fmin(range.min, 0), high = fmax(range.max, 0);
    double step = symmetric ? fmax(-low, high) / 127 : (high - low) / 255;
    /* A tensor that was only ever zero may not stay so: it gets a range of 1. */
    float scale = (float)(step > 0 ? fmax(step, smallest_scale) : 1.0 / (symmetric ? 127 : 255));
    if (symmetric)
        return (tw_grid){TW_INT8, scale, 0};
    return (tw_grid){TW_UINT8, scale, (int)fmin(round(-low / scale), 255)};
}

tw_grid tw_wide_grid_covering(tw_range range, bool symmetric)
{
    enum { BOTH_BYTES = 0x101 };
    tw_grid grid = tw_grid_covering(range, symmetric);
    /* Rounding the zero point would clip up to half of an 8-bit step, which is 128 of these. */
    if (!symmetric && range.min < 0 && range.max > 0) {
        grid.zero_point = (int)tw_min(tw_max(grid.zero_point, 1), UINT8_MAX - 1);
        double step = fmax(-range.min / grid.zero_point, range.max / (UINT8_MAX - grid.zero_point));
        grid.scale = (float)fmax(step, smallest_scale);
    }
    return (tw_grid){symmetric ? TW_INT16 : TW_UINT16, grid.scale / BOTH_BYTES,
                     grid.zero_point * BOTH_BYTES};
}

void tw_grid_fit_integers(tw_grid *grid)
{
    if (grid->scale <= 1)
        grid->scale = 1 / floorf(1 / grid->scale);
}

static tw_range codes_of(const tw_grid *grid)
{
    double count = ldexp(1, 8 * (int)tw_dtype_size(grid->dtype));
    double lowest = grid->dtype == TW_INT8 || grid->dtype == TW_INT16 ? -count / 2 : 0;
    return (tw_range){lowest, lowest + count - 1};
}

tw_range tw_grid_range(const tw_grid *grid)
{
    tw_range codes = codes_of(grid);
    return (tw_range){(codes.min - grid->zero_point) * grid->scale,
                      (codes.max - grid->zero_point) * grid->scale};
}

int tw_grid_round(const tw_grid *grid, float value)
{
    tw_range codes = codes_of(grid);
    double level = (double)nearbyintf(value / grid->scale) + grid->zero_point;
    return (int)fmin(fmax(level, codes.min), codes.max);
}

/* The values of one sign, from the largest magnitude inwards. Bin i lies inside edge i. */
typedef struct tail {
    float edge[BINS + 1];   /* signed, and no further out than the extreme */
    float result[BINS + 1]; /* what the tensor's reader makes of each edge */
    const uint64_t *counts;
    int cut; /* the edge at which the range ends */
} tail;

static void trace_tail(const tw_statistics *stats, int sign, tail *t)
{
    double extreme = fmax(sign ? -stats->min : stats->max, 0);
    for (int i = 0; i <= BINS; i++) {
        double magnitude = i < BINS ? fmin(tw_histogram_edge(stats->histogram, i), extreme) : 0;
        t->result[i] = t->edge[i] = (float)(sign ? -magnitude : magnitude);
    }
    t->counts = stats->histogram->counts[sign];
    t->cut = 0;
}

static void cut_flat_ends(tail tails[2])
{
    double low = INFINITY, high = -INFINITY;
    for (int sign = 0; sign < 2; sign++)
        for (int i = 0; i <= BINS; i++) {
            low = fmin(low, tails[sign].result[i]);
            high = fmax(high, tails[sign].result[i]);
        }
    /* Being off by a little everywhere in a tail is a bias, which adds up where noise does not. */
    double tolerance = fmin(high - low, 1) * flatness;
    for (tail *t = tails; t < tails + 2; t++)
        while (t->cut < BINS && fabsf(t->result[t->cut + 1] - t->result[0]) < tolerance)
            t->cut++;
}

static void cut_percentile(tail tails[2], double percentile)
{
    double total = 0;
    for (int i = 0; i < BINS; i++)
        total += (double)(tails[0].counts[i] + tails[1].counts[i]);
    for (tail *t = tails; t < tails + 2; t++) {
        double spare = total * (1 - percentile / 100);
        int cut = 0;
        while (cut < BINS - 1 && (spare -= (double)t->counts[cut]) >= 0)
            cut++;
        /* Rare values are the whole signal of a tensor that is otherwise zero. */
        if (cut < BINS - 1 && cut > t->cut)
            t->cut = cut;
    }
}

static double clipping_error(const tail *t)
{
    double error = 0;
    for (int i = 0; i < t->cut; i++) {
        double lost = ((double)t->result[i] + t->result[i + 1]) / 2 - t->result[t->cut];
        error += (double)t->counts[i] * lost * lost;
    }
    return error;
}

static double rounding_error(const tail *t, double step)
{
    double error = 0;
    for (int i = t->cut; i < BINS - 1; i++) {
        double width = (double)t->edge[i] - t->edge[i + 1];
        if (t->counts[i] == 0)
            continue;
        double slope = width != 0 ? (t->result[i] - t->result[i + 1]) / width : 1;
        /* A value far under the step is off by no more than itself. */
        double squared = (double)t->edge[i] * t->edge[i], noise = step * step / 12;
        error += (double)t->counts[i] * slope * slope * (squared < noise ? squared : noise);
    }
    return error;
}

static tw_range range_of(const tail tails[2])
{
    return (tw_range){tails[1].edge[tails[1].cut], tails[0].edge[tails[0].cut]};
}

static double total_error(const tail tails[2], bool symmetric)
{
    double step = tw_grid_covering(range_of(tails), symmetric).scale;
    return clipping_error(&tails[0]) + clipping_error(&tails[1]) + rounding_error(&tails[0], step) +
           rounding_error(&tails[1], step);
}

/* Moves tails `first` to `last` inwards together, to where the error is least, and gives that. */
static double tighten(tail tails[2], int first, int last, bool symmetric)
{
    int start[2] = {tails[0].cut, tails[1].cut}, best[2] = {start[0], start[1]};
    double least = total_error(tails, symmetric);
    for (int cut = (int)tw_min(start[first], start[last]) + 1; cut < BINS - 1; cut++) {
        for (int sign = first; sign <= last; sign++)
            tails[sign].cut = (int)tw_max(cut, start[sign]);
        if (clipping_error(&tails[0]) + clipping_error(&tails[1]) >= least)
            break;
        double error = total_error(tails, symmetric);
        if (error < least) {
            least = error;
            best[0] = tails[0].cut;
            best[1] = tails[1].cut;
        }
    }
    tails[0].cut = best[0];
    tails[1].cut = best[1];
    return least;
}

static void cut_for_least_error(tail tails[2], bool symmetric)
{
    int uncut[2] = {tails[0].cut, tails[1].cut};
    double before = total_error(tails, symmetric);
    double after = tighten(tails, 0, symmetric ? 1 : 0, symmetric);
    if (!symmetric && tails[1].edge[0] < 0)
        after = tighten(tails, 1, 1, symmetric);
    if (!(after < before * (1 - least_gain))) {
        tails[0].cut = uncut[0];
        tails[1].cut = uncut[1];
    }
}

tw_status tw_choose_range(const tw_statistics *stats, const tw_function *function,
                          const tw_quant_options *options, tw_arena *arena, tw_range *out,
                          tw_error *err)
{
    tail tails[2];
    for (int sign = 0; sign < 2; sign++) {
        tail *t = &tails[sign];
        trace_tail(stats, sign, t);
        if (function)
            TW_TRY(tw_function_eval(function, t->edge, t->result, BINS + 1, arena, err));
    }
    if (function)
        cut_flat_ends(tails);
    if (options->method == TW_RANGE_PERCENTILE)
        cut_percentile(tails, options->percentile);
    else if (options->method == TW_RANGE_LEAST_ERROR)
        cut_for_least_error(tails, options->symmetric);
    *out = range_of(tails);
    return TW_OK;
}

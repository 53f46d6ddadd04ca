/*
 * The taps of a kernel see neighbouring pixels, which are much alike, so their errors act nearly as
 * one. Rounding therefore keeps the sum of each kernel's errors small, at little cost to each.
 * Channels move together too, so what is lost in one is handed on to those that are rounded later.
 */
#include "quant/rounding.h"

#include "base/hot.h"
#include "quant/grid.h"

#include <cblas.h>
#include <float.h>
#include <math.h>
#include <string.h>

/* The scales tried for narrow weights go from the one that clips nothing to a third of it. */
enum { CLIPPING_TRIALS = 16 };

/* Only this many taps are balanced together: further apart, pixels differ. */
enum { BALANCED_TAPS = 49 };

/* Of one input channel, this many weights are rounded at a time, which stay in the cache. */
enum { PATCH_WIDTH = 256 };

/* A 4-bit level times up to this many fits a byte. */
enum { MOST_GROUP_STEPS = 15 };

typedef struct limits {
    float low, high;
} limits;

static limits limits_of(int bits)
{
    return bits == 8 ? (limits){-127, 127} : (limits){-8, 7};
}

static float nearest_level(float value, limits l)
{
    float level = rintf(value);
    return level < l.low ? l.low : level > l.high ? l.high : level;
}

int64_t tw_weight_scale_count(const tw_weights *w)
{
    return w->output_axis ? w->cells : w->rows;
}

static void add_errors(const tw_weights *w, limits l, const float *scales, float share,
                       double *errors)
{
    const float *value = w->data;
    for (int64_t row = 0; row < w->rows; row++)
        for (int64_t cell = 0; cell < w->cells; cell++) {
            int64_t channel = w->output_axis ? cell : row;
            float scale = scales[channel] * share;
            for (int64_t tap = 0; tap < w->taps; tap++, value++) {
                double error = nearest_level(*value / scale, l) * scale - *value;
                errors[channel] += error * error;
            }
        }
}

/* With few levels, it pays to clip a channel's largest weights. */
static void clip_for_least_error(const tw_weights *w, limits l, float *scales, tw_arena *arena)
{
    int64_t count = tw_weight_scale_count(w);
    const float *widest = tw_arena_copy(arena, scales, (size_t)count * sizeof *scales);
    double *least = TW_NEW(arena, double, count);
    for (int trial = 0; trial < CLIPPING_TRIALS; trial++) {
        float share = 1 - (float)trial / (CLIPPING_TRIALS - 1) * 2 / 3;
        double *errors = TW_NEW(arena, double, count);
        add_errors(w, l, widest, share, errors);
        for (int64_t i = 0; i < count; i++)
            if (trial == 0 || errors[i] < least[i]) {
                least[i] = errors[i];
                scales[i] = widest[i] * share;
            }
    }
}

float *tw_choose_weight_scales(const tw_weights *w, int bits, tw_arena *arena)
{
    int64_t count = tw_weight_scale_count(w);
    float *scales = TW_NEW(arena, float, count), widest = 0;
    const float *value = w->data;
    for (int64_t row = 0; row < w->rows; row++)
        for (int64_t cell = 0; cell < w->cells; cell++) {
            float *peak = &scales[w->output_axis ? cell : row];
            for (int64_t tap = 0; tap < w->taps; tap++, value++)
                *peak = fabsf(*value) > *peak ? fabsf(*value) : *peak;
        }
    for (int64_t i = 0; i < count; i++)
        widest = fmaxf(widest, scales[i]);
    limits l = limits_of(bits);
    for (int64_t i = 0; i < count; i++) {
        double peak = scales[i] > 0 ? scales[i] : widest;
        scales[i] = tw_grid_covering((tw_range){0, peak * 127 / l.high}, true).scale;
    }
    if (bits < 8)
        clip_for_least_error(w, l, scales, arena);
    return scales;
}

/* What rounding a group to multiples of `scale` costs. */
TW_HOT static float group_error(const float *values, const float *powers, int64_t count,
                                float scale)
{
    float sum = 0, inverse = 1 / scale;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = 0; i < count; i++) {
        float level = values[i] * inverse + 0x1.8p23f - 0x1.8p23f;
        level = level < -8 ? -8 : level > 7 ? 7 : level;
        sum += powers[i] * (level * scale - values[i]) * (level * scale - values[i]);
    }
    return sum;
}

/* Of either sign, since level -8 has no match among the positive ones. */
static float group_scale(const float *values, const float *powers, int64_t count, float step)
{
    float peak = 0, best = step, least = INFINITY;
    for (int64_t i = 0; i < count; i++)
        peak = fabsf(values[i]) > peak ? fabsf(values[i]) : peak;
    int most = (int)fminf(ceilf(peak / step / 6.5f), MOST_GROUP_STEPS);
    for (int steps = (int)fmaxf(peak / step / 10, 1); steps <= most; steps++)
        for (int sign = -1; sign <= 1; sign += 2) {
            float scale = (float)(sign * steps) * step;
            float error = group_error(values, powers, count, scale);
            best = error < least ? scale : best;
            least = fminf(least, error);
        }
    return best;
}

static float *choose_group_scales(const tw_weights *w, const tw_moments *inputs, float *steps,
                                  tw_arena *arena)
{
    float *scales = TW_NEW(arena, float, w->rows / w->group * w->cells);
    float *column = TW_NEW(arena, float, w->rows), *powers = TW_NEW(arena, float, w->rows);
    for (int64_t i = 0; i < w->rows; i++)
        powers[i] = (float)(inputs[i].squares / inputs[i].count) + FLT_EPSILON;
    for (int64_t out = 0; out < w->cells; out++) {
        float peak = 0;
        for (int64_t i = 0; i < w->rows; i++) {
            column[i] = w->data[i * w->cells + out];
            peak = fabsf(column[i]) > peak ? fabsf(column[i]) : peak;
        }
        steps[out] = fmaxf(peak / (8 * MOST_GROUP_STEPS), FLT_MIN);
        for (int64_t first = 0; first < w->rows; first += w->group)
            scales[first / w->group * w->cells + out] =
                group_scale(column + first, powers + first, w->group, steps[out]);
    }
    return scales;
}

/* Rounds the other way the taps that lose least by it, while the errors sum to over a half. */
static void round_taps(const float *values, int count, float scale, limits l, int8_t *levels)
{
    float errors[BALANCED_TAPS], sum = 0;
    for (int i = 0; i < count; i++) {
        float exact = values[i] / scale, level = nearest_level(exact, l);
        levels[i] = (int8_t)level;
        sum += errors[i] = level - exact;
    }
    float excess = sum > 0 ? 1 : -1, end = sum > 0 ? l.low : l.high;
    while (sum * excess > 0.5f) {
        int best = -1;
        for (int i = 0; i < count; i++)
            if (levels[i] != end && errors[i] * excess > (best < 0 ? 0 : errors[best] * excess))
                best = i;
        if (best < 0)
            break;
        levels[best] = (int8_t)(levels[best] - excess);
        errors[best] -= excess;
        sum -= excess;
    }
}

static void round_cell(const float *values, int64_t taps, float scale, limits l, int8_t *levels)
{
    if (taps == 1) {
        *levels = (int8_t)nearest_level(*values / scale, l);
        return;
    }
    for (int64_t tap = 0; tap < taps; tap += BALANCED_TAPS)
        round_taps(values + tap, (int)tw_min(taps - tap, BALANCED_TAPS), scale, l, levels + tap);
}

/* The weights between a block of input channels and a few output channels. */
typedef struct patch {
    const tw_weights *w;
    const float *scales;
    limits limits;
    int8_t *levels;
    int64_t first_in, first_out;
    int ins, outs;
    tw_stand_ins *stand_ins;
    float *errors; /* by input channel, output channel and tap */
} patch;

static void round_patch(const patch *p)
{
    const tw_weights *w = p->w;
    int width = (int)(p->outs * w->taps);
    for (int j = 0; j < p->ins; j++) {
        float *wanted = p->errors + (int64_t)j * width;
        memset(wanted, 0, (size_t)width * sizeof *wanted);
        cblas_sgemv(CblasRowMajor, CblasTrans, j, width, 1, p->errors, width,
                    p->stand_ins->shares + (int64_t)j * p->ins, 1, 1, wanted, 1);
        int64_t in = p->first_in + j;
        const float *scales = p->scales + (w->group ? in / w->group * w->out.count : 0);
        for (int64_t out = p->first_out; out < p->first_out + p->outs; out++, wanted += w->taps) {
            int64_t at = (w->output_axis ? in * w->cells + out : out * w->cells + in) * w->taps;
            for (int64_t tap = 0; tap < w->taps; tap++)
                wanted[tap] += w->data[at + tap];
            round_cell(wanted, w->taps, scales[out], p->limits, p->levels + at);
            for (int64_t tap = 0; tap < w->taps; tap++)
                wanted[tap] = w->data[at + tap] - (float)p->levels[at + tap] * scales[out];
        }
    }
}

static void round_in_patches(patch p, const tw_excerpt *excerpt, tw_arena *arena)
{
    const tw_weights *w = p.w;
    int64_t most_outs = tw_min(tw_max(PATCH_WIDTH / w->taps, 1), w->out.count);
    p.errors = TW_NEW(arena, float, tw_min(w->in.count, excerpt->block) * most_outs * w->taps);
    p.stand_ins = tw_stand_ins_new(excerpt, arena);
    for (p.first_in = 0; p.first_in < w->in.count; p.first_in += p.ins) {
        p.ins = (int)tw_min(w->in.count - p.first_in, excerpt->block);
        tw_find_stand_ins(excerpt, p.first_in, p.ins, p.stand_ins);
        for (p.first_out = 0; p.first_out < w->out.count; p.first_out += p.outs) {
            p.outs = (int)tw_min(w->out.count - p.first_out, most_outs);
            round_patch(&p);
        }
    }
}

int8_t *tw_round_weights(const tw_weights *w, int bits, const float *scales,
                         const tw_excerpt *excerpt, tw_arena *arena)
{
    int8_t *levels = TW_NEW(arena, int8_t, w->rows * w->cells * w->taps);
    if (excerpt) {
        round_in_patches((patch){w, scales, limits_of(bits), .levels = levels}, excerpt, arena);
        return levels;
    }
    for (int64_t row = 0, at = 0; row < w->rows; row++)
        for (int64_t cell = 0; cell < w->cells; cell++, at += w->taps)
            round_cell(w->data + at, w->taps, scales[w->output_axis ? cell : row], limits_of(bits),
                       levels + at);
    return levels;
}

int8_t *tw_round_in_groups(const tw_weights *w, const tw_statistics *inputs, float *scales,
                           tw_arena *arena)
{
    const float *of_groups = choose_group_scales(w, inputs->moments, scales, arena);
    int8_t *bytes = tw_round_weights(w, 4, of_groups, inputs->excerpt, arena), *byte = bytes;
    for (int64_t row = 0; row < w->rows; row++)
        for (int64_t out = 0; out < w->cells; out++, byte++)
            *byte =
                (int8_t)(*byte * lrintf(of_groups[row / w->group * w->cells + out] / scales[out]));
    return bytes;
}

void tw_correct_bias(const tw_weights *w, const float *scales, const int8_t *levels,
                     const double *means, float *bias, tw_arena *arena)
{
    double *drift = TW_NEW(arena, double, w->out.count);
    for (int64_t r = 0; r < w->rows; r++) {
        tw_weight_row row = tw_weights_row(w, r);
        for (int64_t cell = 0; cell < w->cells; cell++) {
            float scale = scales[w->output_axis ? cell : r], error = 0;
            for (int64_t tap = 0; tap < w->taps; tap++)
                error += (float)*levels++ * scale - *row.data++;
            drift[row.out + cell * row.out_step] += error * means[row.in + cell * row.in_step];
        }
    }
    for (int64_t out = 0; out < w->out.count; out++)
        bias[out] -= (float)drift[out];
}

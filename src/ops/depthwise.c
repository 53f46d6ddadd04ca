/*
 * Each plane is padded and split by its strides into phases of one pitch. Every tap then reads one
 * flat run, however short the rows are, and the sums stay in registers.
 */
#include "ops/depthwise.h"

#include <stdlib.h>

/* Past these, a plane with its padding is mostly zeros, and the general way costs less. */
enum { MOST_GROWTH = 16, SMALL_PLANE = 1024 };

enum { LANES = 8, BLOCK = 4 * LANES };
typedef float lanes __attribute__((vector_size(LANES * sizeof(float)), aligned(4), may_alias));

/* The length of a phase along an axis. */
static int64_t phase_length(const tw_window_axis *a)
{
    return a->out + (a->size - 1) * a->dilation / a->stride;
}

/* Where position (y, x) of the padded plane lies among the phases. */
static int64_t place(const tw_window_axis *h, const tw_window_axis *w, int64_t y, int64_t x)
{
    int64_t phase = y % h->stride * w->stride + x % w->stride;
    return (phase * phase_length(h) + y / h->stride) * phase_length(w) + x / w->stride;
}

bool tw_suits_depthwise(const tw_window *window)
{
    const tw_window_axis *d = &window->axes[0], *h = &window->axes[1], *w = &window->axes[2];
    double padded = (double)(phase_length(h) * h->stride) * (double)(phase_length(w) * w->stride);
    return d->in == 1 && d->out == 1 && d->size == 1 && d->before == 0 &&
           padded <= MOST_GROWTH * (double)window->in_count + SMALL_PLANE;
}

/* The padding is never written, and so stays 0 from one plane to the next. */
TW_HOT static void split(const tw_window_axis *h, const tw_window_axis *w, const float *x,
                         float *phases)
{
    int64_t pitch = phase_length(w), rows = tw_min(h->in, phase_length(h) * h->stride - h->before);
    int64_t columns = tw_min(w->in, pitch * w->stride - w->before), stride = w->stride;
    for (int64_t column = 0; column < tw_min(stride, columns); column++) {
        int64_t count = tw_ceil_div(columns - column, stride);
        for (int64_t first = 0; first < tw_min(h->stride, rows); first++) {
            float *to = phases + place(h, w, first + h->before, column + w->before);
            for (int64_t row = first; row < rows; row += h->stride, to += pitch) {
                const float *from = x + row * w->in + column;
                if (stride == 1)
                    memcpy(to, from, count * sizeof *to);
                else
                    for (int64_t i = 0; i < count; i++)
                        to[i] = from[i * stride];
            }
        }
    }
}

TW_HOT static void filter(const float *phases, const int64_t *starts, const float *weights,
                          int64_t taps, float bias, int64_t length, float *sums)
{
    for (int64_t at = 0; at < length; at += BLOCK) {
        lanes a = (lanes){0} + bias, b = a, c = a, d = a, *to = (lanes *)(sums + at);
        for (int64_t tap = 0; tap < taps; tap++) {
            const lanes *from = (const lanes *)(phases + starts[tap] + at);
            a += from[0] * weights[tap];
            b += from[1] * weights[tap];
            c += from[2] * weights[tap];
            d += from[3] * weights[tap];
        }
        to[0] = a;
        to[1] = b;
        to[2] = c;
        to[3] = d;
    }
}

bool tw_eval_depthwise(const tw_window *window, int64_t batch, int64_t channels, const float *x,
                       const float *weights, const float *bias, float *y)
{
    const tw_window_axis *h = &window->axes[1], *w = &window->axes[2];
    int64_t pitch = phase_length(w), length = h->out * pitch, taps = window->taps;
    int64_t room = (h->stride * w->stride * phase_length(h) + 1) * pitch + BLOCK;
    int64_t *starts = malloc(taps * sizeof *starts);
    if (!starts)
        return false;
    for (int64_t tap = 0; tap < taps; tap++)
        starts[tap] = place(h, w, tap / w->size * h->dilation, tap % w->size * w->dilation);
    bool done = true;
#pragma omp parallel reduction(&& : done)
    {
        float *phases = calloc(room + length + BLOCK, sizeof *phases);
        done = phases != NULL;
#pragma omp for
        for (int64_t plane = 0; plane < batch * channels; plane++) {
            if (!phases)
                continue;
            int64_t channel = plane % channels;
            float *sums = phases + room, *result = y + plane * window->out_count;
            split(h, w, x + plane * window->in_count, phases);
            filter(phases, starts, weights + channel * taps, taps, bias ? bias[channel] : 0, length,
                   sums);
            for (int64_t row = 0; row < h->out; row++)
                memcpy(result + row * w->out, sums + row * pitch, w->out * sizeof *y);
        }
        free(phases);
    }
    free(starts);
    return done;
}

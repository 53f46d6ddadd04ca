/* Evaluates the graph on the held samples, side by side, and measures what comes out. */
#include "base/snr.h"
#include "graph/eval.h"
#include "quant/edit.h"
#include "quant/repair_state.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A channel's mean over fewer values than this is mostly noise. */
enum { LEAST_VALUES_FOR_A_MEAN = 64 };

typedef struct trial_visit {
    const tw_repairer *r;
    int sample;
} trial_visit;

typedef void (*tensor_visitor)(void *context, const tw_tensor *tensor, const void *data);

static int sample_count(const tw_repairer *r)
{
    return r->calibration->held_count;
}

/* Biases are fitted on half of the samples, so that the trial that judges them has others too. */
static int fitting_count(const tw_repairer *r)
{
    return (sample_count(r) + 1) / 2;
}

/* `samples` is NULL for the first `count`. */
static tw_status evaluate(tw_repairer *r, const int *samples, int count, void **const *outputs,
                          tensor_visitor see, tw_error *err)
{
    TW_TRY(tw_progress(r->calibration->observer, "repair", r->evaluations, 0, err));
    r->evaluations += (uint64_t)count;
    tw_status status = TW_OK;
#pragma omp parallel for schedule(dynamic)
    for (int i = 0; i < count; i++) {
        trial_visit v = {r, samples ? samples[i] : i};
        tw_error problem;
        if (tw_graph_eval(r->graph, (const void *const *)r->calibration->held[v.sample], outputs[i],
                          &(tw_tensor_watcher){see, &v}, &problem) != TW_OK) {
#pragma omp critical(tw_repair)
            status = (*err = problem).status;
        }
    }
    return status;
}

static void **new_outputs(const tw_repairer *r)
{
    void **arrays = TW_NEW(r->scratch, void *, r->graph->output_count + 1);
    for (int k = 0; k < r->graph->output_count; k++)
        arrays[k] = tw_arena_alloc(r->scratch, tw_tensor_bytes(r->graph->outputs[k]) + 1, 1);
    return arrays;
}

/* The sum of squared differences; of squares, without `b`. Where `a` is not finite, nothing. */
static double distance(const tw_tensor *output, const float *a, const float *b)
{
    double sum = 0;
    int64_t count = output->dtype == TW_FLOAT ? tw_shape_count(&output->shape) : 0;
    for (int64_t i = 0; i < count; i++) {
        double difference = isfinite(a[i]) ? (double)a[i] - (b ? b[i] : 0) : 0;
        sum += isfinite(difference) ? difference * difference : 1e30;
    }
    return sum;
}

/* One sample's part in the mean of noise over signal. */
static double relative_noise(const tw_repairer *r, int sample, int output, void *const *expected,
                             void *const *actual)
{
    double signal = r->signals[sample][output] * sample_count(r);
    return signal > 0
               ? distance(r->graph->outputs[output], expected[output], actual[output]) / signal
               : 0;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/*
 * A detector's scores are all but zero in most photos, so a ratio of sums would speak of one or two
 * samples, and foretell nothing of others. Each sample is therefore judged by its own signal; but a
 * faint one by the median, since it may be blank. False if the output has no signal at all.
 */
static bool measure_signals(tw_repairer *r, int output)
{
    double sorted[TW_REPAIR_SAMPLES];
    int count = sample_count(r), middle = (count - 1) / 2;
    for (int i = 0; i < count; i++)
        sorted[i] = r->signals[i][output] =
            distance(r->graph->outputs[output], r->expected[i][output], NULL);
    qsort(sorted, (size_t)count, sizeof *sorted, ascending);
    while (middle < count - 1 && sorted[middle] == 0)
        middle++;
    for (int i = 0; i < count; i++)
        r->signals[i][output] = fmax(r->signals[i][output], sorted[middle]);
    return sorted[middle] > 0;
}

static const tw_repair_layer *fitted_layer(const trial_visit *v, const tw_tensor *result)
{
    if (v->sample >= fitting_count(v->r) || result->id >= v->r->float_tensor_count)
        return NULL;
    const tw_repair_layer *layer = v->r->layer_of_result[result->id];
    return layer && layer->means ? layer : NULL;
}

static void measure_means(const tw_tensor *tensor, const float *data, tw_channels c, double *means)
{
    int64_t count = tw_shape_count(&tensor->shape);
    memset(means, 0, (size_t)c.count * sizeof *means);
    for (int64_t run = 0; run < count / c.stride; run++) {
        double sum = 0;
#pragma omp simd reduction(+ : sum)
        for (int64_t i = 0; i < c.stride; i++)
            sum += data[run * c.stride + i];
        means[run % c.count] += sum * (double)c.count / (double)count;
    }
}

static void note_means(void *context, const tw_tensor *tensor, const void *data)
{
    const trial_visit *v = context;
    const tw_repair_layer *layer = fitted_layer(v, tensor);
    if (layer)
        measure_means(tensor, data, layer->shape.out,
                      layer->means + v->sample * layer->shape.out.count);
}

tw_status tw_try_float(tw_repairer *r, tw_error *err)
{
    for (tw_repair_layer *layer = r->layers; layer < r->layers + r->layer_count; layer++) {
        int64_t channels = layer->shape.out.count;
        int64_t values = tw_shape_count(&layer->weights.node->out[0]->shape) / channels;
        if (!layer->bias.node || values * fitting_count(r) < LEAST_VALUES_FOR_A_MEAN)
            continue;
        layer->means = TW_NEW(r->scratch, double, channels *fitting_count(r));
        layer->shifts = TW_NEW(r->scratch, double, channels *fitting_count(r));
    }
    for (int i = 0; i < sample_count(r); i++) {
        r->expected[i] = new_outputs(r);
        r->actual[i] = new_outputs(r);
        r->signals[i] = TW_NEW(r->scratch, double, r->graph->output_count + 1);
    }
    TW_TRY(evaluate(r, NULL, sample_count(r), r->expected, note_means, err));
    bool has_signal = false;
    for (int k = 0; k < r->graph->output_count; k++)
        has_signal |= measure_signals(r, k);
    if (!has_signal)
        return tw_fail(err, TW_ERROR_INPUT,
                       "--target-snr needs an output of real numbers that are not all zero");
    return TW_OK;
}

tw_status tw_try_quantized(tw_repairer *r, bool with_corrected_biases, tw_trial *out, tw_error *err)
{
    tw_round_all(r, with_corrected_biases);
    TW_TRY(evaluate(r, NULL, sample_count(r), r->actual, NULL, err));
    *out = (tw_trial){.worst_db = INFINITY};
    for (int k = 0; k < r->graph->output_count; k++) {
        double total = 0;
        for (int i = 0; i < sample_count(r); i++) {
            double noise = relative_noise(r, i, k, r->expected[i], r->actual[i]);
            out->errors[i] += noise;
            total += noise;
        }
        out->worst_db = fmin(out->worst_db, tw_snr_decibels((tw_snr){.signal = 1, .noise = total}));
    }
    return TW_OK;
}

tw_status tw_choose_probes(tw_repairer *r, const tw_trial *trial, tw_error *err)
{
    tw_trial left = *trial;
    r->probe_count = (int)tw_min(sample_count(r), TW_REPAIR_PROBES);
    for (int p = 0; p < r->probe_count; p++) {
        int worst = 0;
        for (int i = 1; i < sample_count(r); i++)
            worst = left.errors[i] > left.errors[worst] ? i : worst;
        left.errors[worst] = -1;
        r->probes[p] = worst;
        r->unrounded[p] = new_outputs(r);
    }
    tw_round_only(r, 0, 0);
    return evaluate(r, r->probes, r->probe_count, r->unrounded, NULL, err);
}

tw_status tw_try_sources(tw_repairer *r, int first, int end, double *error, tw_error *err)
{
    tw_round_only(r, first, end);
    TW_TRY(evaluate(r, r->probes, r->probe_count, r->actual, NULL, err));
    *error = 0;
    for (int p = 0; p < r->probe_count; p++)
        for (int k = 0; k < r->graph->output_count; k++)
            *error += relative_noise(r, r->probes[p], k, r->unrounded[p], r->actual[p]);
    return TW_OK;
}

/*
 * Takes each layer's shift out before the next layer reads it, as its new bias will. One pass then
 * fits every layer. The data is the evaluation's own copy of a computed tensor, and may be changed.
 */
static void remove_shifts(void *context, const tw_tensor *tensor, const void *data)
{
    const trial_visit *v = context;
    const tw_repair_layer *layer = fitted_layer(v, tensor);
    if (!layer)
        return;
    tw_channels c = layer->shape.out;
    double *shifts = layer->shifts + v->sample * c.count;
    measure_means(tensor, data, c, shifts);
    for (int64_t i = 0; i < c.count; i++)
        shifts[i] -= layer->means[v->sample * c.count + i];
    float *values = (float *)data;
    for (int64_t run = 0, runs = tw_shape_count(&tensor->shape) / c.stride; run < runs; run++) {
        float shift = (float)shifts[run % c.count];
        for (int64_t i = 0; i < c.stride; i++)
            values[run * c.stride + i] -= shift;
    }
}

tw_status tw_fit_biases(tw_repairer *r, tw_error *err)
{
    for (tw_repair_layer *layer = r->layers; layer < r->layers + r->layer_count; layer++) {
        const tw_tensor *exact = layer->bias.exact;
        if (layer->means)
            layer->corrected =
                tw_new_constant(r->graph, exact, "corrected", TW_FLOAT, &exact->shape, exact->data);
    }
    tw_round_all(r, true);
    TW_TRY(evaluate(r, NULL, fitting_count(r), r->actual, remove_shifts, err));
    for (tw_repair_layer *layer = r->layers; layer < r->layers + r->layer_count; layer++) {
        int64_t channels = layer->shape.out.count;
        for (int64_t i = 0; layer->means && i < channels * fitting_count(r); i++)
            if (isfinite(layer->shifts[i]))
                ((float *)layer->corrected->data)[i % channels] -=
                    (float)(layer->shifts[i] / fitting_count(r));
    }
    return TW_OK;
}

/* Brings the mean of each channel of each layer back to the float model's, through its bias. */
#include "quant/edit.h"
#include "quant/repair_state.h"

#include <math.h>
#include <string.h>

/* A channel's mean over fewer values than this is mostly noise. */
enum { LEAST_VALUES_FOR_A_MEAN = 64 };

typedef struct fitted_layer {
    tw_constant_operand *operand; /* NULL for a tensor that is not fitted */
    double *means;                /* of the float result, by sample and channel */
    double *shifts;               /* likewise: how far the quantized model's were from them */
} fitted_layer;

struct tw_bias_fit {
    fitted_layer *by_result; /* by tensor id */
    int tensor_count, sample_count;
};

static const fitted_layer *layer_of(const tw_bias_fit *fit, const tw_tensor *result)
{
    bool is_fitted = result->id < fit->tensor_count && fit->by_result[result->id].operand;
    return is_fitted ? &fit->by_result[result->id] : NULL;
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

static void note_means(void *context, int sample, const tw_tensor *tensor, const void *data)
{
    const fitted_layer *layer = layer_of(context, tensor);
    if (layer) {
        tw_channels c = layer->operand->shape.out;
        measure_means(tensor, data, c, layer->means + sample * c.count);
    }
}

/* Biases are fitted on half of the samples, so that the trial that judges them has others too. */
static tw_status begin_fit(tw_repairer *r, tw_error *err)
{
    tw_trials *t = &r->trials;
    tw_bias_fit *fit = r->bias_fit = TW_NEW(t->scratch, tw_bias_fit, 1);
    *fit = (tw_bias_fit){TW_NEW(t->scratch, fitted_layer, t->graph->tensor_count),
                         t->graph->tensor_count, (t->sample_count + 1) / 2};
    for (int i = 0; i < t->sources.operand_count; i++) {
        tw_constant_operand *operand = &t->sources.operands[i];
        if (!operand->bias.node)
            continue;
        const tw_tensor *result = operand->bias.node->out[0];
        int64_t channels = operand->shape.out.count, count = channels * fit->sample_count;
        if (tw_shape_count(&result->shape) / channels * fit->sample_count >=
            LEAST_VALUES_FOR_A_MEAN)
            fit->by_result[result->id] = (fitted_layer){operand, TW_NEW(t->scratch, double, count),
                                                        TW_NEW(t->scratch, double, count)};
    }
    tw_round_only(&t->sources, 0, 0);
    return tw_watch_samples(t, fit->sample_count, note_means, fit, err);
}

/*
 * Takes each layer's shift out before the next layer reads it, as its new bias will. One pass then
 * fits every layer. The data is the evaluation's own copy of a computed tensor, and may be changed.
 */
static void remove_shifts(void *context, int sample, const tw_tensor *tensor, const void *data)
{
    const fitted_layer *layer = layer_of(context, tensor);
    if (!layer)
        return;
    tw_channels c = layer->operand->shape.out;
    double *shifts = layer->shifts + sample * c.count;
    measure_means(tensor, data, c, shifts);
    for (int64_t i = 0; i < c.count; i++)
        shifts[i] -= layer->means[sample * c.count + i];
    float *values = (float *)data;
    for (int64_t run = 0, runs = tw_shape_count(&tensor->shape) / c.stride; run < runs; run++) {
        float shift = (float)shifts[run % c.count];
        for (int64_t i = 0; i < c.stride; i++)
            values[run * c.stride + i] -= shift;
    }
}

static void correct_bias(const fitted_layer *layer, int sample_count)
{
    int64_t channels = layer->operand->shape.out.count;
    float *bias = layer->operand->corrected_bias->data;
    for (int64_t i = 0; i < channels * sample_count; i++)
        if (isfinite(layer->shifts[i]))
            bias[i % channels] -= (float)(layer->shifts[i] / sample_count);
}

tw_status tw_fit_biases(tw_repairer *r, tw_error *err)
{
    if (!r->bias_fit)
        TW_TRY(begin_fit(r, err));
    tw_bias_fit *fit = r->bias_fit;
    for (int id = 0; id < fit->tensor_count; id++) {
        tw_constant_operand *operand = fit->by_result[id].operand;
        const tw_tensor *exact = operand ? operand->bias.exact : NULL;
        if (exact)
            operand->corrected_bias = tw_new_constant(r->trials.graph, exact, "corrected", TW_FLOAT,
                                                      &exact->shape, exact->data);
    }
    tw_round_all(&r->trials.sources, true);
    TW_TRY(tw_watch_samples(&r->trials, fit->sample_count, remove_shifts, fit, err));
    for (int id = 0; id < fit->tensor_count; id++)
        if (fit->by_result[id].operand)
            correct_bias(&fit->by_result[id], fit->sample_count);
    return TW_OK;
}

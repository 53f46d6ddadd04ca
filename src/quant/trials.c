#include "quant/trials.h"

#include "base/snr.h"
#include "data/padding.h"
#include "graph/eval.h"

#include <math.h>
#include <stdlib.h>

/* To compute an element of any tensor takes the host about as long as this many products. */
static const double work_of_an_element = 30;

enum { SAMPLES_FOR_A_RATIO_OF_SUMS = 32 };

/* A result that is not finite, where the float model's is, counts as this much noise. */
static const double lost_value = 1e30;

double tw_evaluation_work(const tw_graph *graph)
{
    double work = 1;
    for (const tw_node *node = graph->first; node; node = node->next) {
        if (tw_has_role(node, TW_ROLE_QUANTIZATION) || !node->out_count || !node->out[0])
            continue;
        work += work_of_an_element * (double)tw_shape_count(&node->out[0]->shape);
        work += node->op && node->op->macs ? (double)node->op->macs(node) : 0;
    }
    return work;
}

int tw_evaluations_for(const tw_graph *graph, double work, int least, int most)
{
    return (int)fmin(fmax(work / tw_evaluation_work(graph), least), most);
}

typedef struct sample_visit {
    tw_sample_watcher see;
    void *context;
    int sample;
} sample_visit;

static void see_tensor(void *context, const tw_tensor *tensor, const void *data)
{
    const sample_visit *v = context;
    v->see(v->context, v->sample, tensor, data);
}

/* Into `actual`. `samples` is NULL for the first `count`. */
static tw_status evaluate(tw_trials *t, const int *samples, int count, tw_sample_watcher see,
                          void *context, tw_error *err)
{
    TW_TRY(tw_progress(t->observer, t->stage, (uint64_t)t->percent_done, 100, err));
    t->evaluations += count;
    tw_status status = TW_OK;
#pragma omp parallel for schedule(dynamic) if (count > 1)
    for (int i = 0; i < count; i++) {
        sample_visit v = {see, context, samples ? samples[i] : i};
        const tw_tensor_watcher watcher = {see_tensor, &v};
        tw_error problem;
        if (tw_graph_eval(t->graph, (const void *const *)t->examples[v.sample].inputs,
                          t->actual[v.sample], see ? &watcher : NULL, &problem) != TW_OK) {
#pragma omp critical(tw_trials)
            status = (*err = problem).status;
        }
    }
    return status;
}

tw_status tw_watch_samples(tw_trials *t, int count, tw_sample_watcher see, void *context,
                           tw_error *err)
{
    return evaluate(t, NULL, count, see, context, err);
}

/* Padding, and places where the expected value is not finite, are not counted. */
static tw_snr compare(const tw_trials *t, const tw_example *example, int index, const float *actual)
{
    const tw_tensor *output = t->graph->outputs[index];
    const float *expected = example->outputs[index];
    int64_t place = t->mask ? tw_elements_a_place(t->mask, &output->shape) : 0;
    int64_t count = output->dtype == TW_FLOAT ? tw_shape_count(&output->shape) : 0;
    tw_snr snr = {0};
    for (int64_t i = 0; i < count; i++) {
        if (place && tw_is_padding(t->mask, example->inputs[t->mask_input], i / place))
            continue;
        if (isfinite(expected[i]) && isfinite(actual[i]))
            tw_snr_add(&snr, expected[i], actual[i]);
        else if (isfinite(expected[i]))
            snr.noise += lost_value;
    }
    return snr;
}

static void find_mask(tw_trials *t)
{
    const tw_graph *graph = t->graph;
    tw_input_spec *specs = TW_NEW(t->scratch, tw_input_spec, graph->input_count + 1);
    for (int i = 0; i < graph->input_count; i++) {
        const tw_tensor *input = graph->inputs[i];
        specs[i] =
            (tw_input_spec){.name = input->name, .dtype = input->dtype, .shape = input->shape};
    }
    t->mask_input = tw_find_attention_mask(specs, graph->input_count);
    t->mask = t->mask_input < 0 ? NULL : &specs[t->mask_input];
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/*
 * A detector's scores are all but zero in most photos, so among a few samples a ratio of sums would
 * speak of one or two, and foretell nothing of others. Each is then judged by its own signal; but a
 * faint one by the median, since it may be blank. False if the output has no signal at all.
 */
static bool measure_signals(tw_trials *t, int output)
{
    double sorted[TW_MOST_TRIAL_SAMPLES];
    int count = t->sample_count, middle = (count - 1) / 2;
    for (int i = 0; i < count; i++)
        sorted[i] = t->signals[i][output] =
            compare(t, &t->examples[i], output, t->examples[i].outputs[output]).signal;
    qsort(sorted, (size_t)count, sizeof *sorted, ascending);
    while (middle < count - 1 && sorted[middle] == 0)
        middle++;
    double mean = 0;
    for (int i = 0; i < count; i++)
        mean += sorted[i] / count;
    for (int i = 0; i < count; i++)
        t->signals[i][output] = count >= SAMPLES_FOR_A_RATIO_OF_SUMS
                                    ? mean
                                    : fmax(t->signals[i][output], sorted[middle]);
    return sorted[middle] > 0;
}

bool tw_use_examples(tw_trials *t, int count)
{
    const tw_graph *graph = t->graph;
    for (int i = 0; i < count; i++) {
        if (t->actual[i])
            continue;
        t->actual[i] = tw_new_arrays(graph->outputs, graph->output_count, t->scratch);
        t->signals[i] = TW_NEW(t->scratch, double, graph->output_count + 1);
    }
    t->sample_count = count;
    find_mask(t);
    bool has_signal = false;
    for (int k = 0; count > 0 && k < graph->output_count; k++)
        has_signal |= measure_signals(t, k);
    return has_signal;
}

/* One sample's part in an output's error. */
static double error_of(const tw_trials *t, const tw_example *examples, int sample, int output)
{
    double signal = t->signals[sample][output] * t->sample_count;
    if (!(signal > 0))
        return 0;
    return compare(t, &examples[sample], output, t->actual[sample][output]).noise / signal;
}

static double typical_decibels(const tw_trials *t, const tw_trial *trial)
{
    double worst = 0, sorted[TW_MOST_TRIAL_SAMPLES];
    for (int k = 0; k < t->graph->output_count; k++) {
        for (int i = 0; i < t->sample_count; i++)
            sorted[i] = trial->by_sample[i][k] * t->sample_count;
        qsort(sorted, (size_t)t->sample_count, sizeof *sorted, ascending);
        worst = fmax(worst, sorted[t->sample_count / 2]);
    }
    return tw_snr_decibels((tw_snr){.signal = 1, .noise = worst});
}

tw_trial tw_judge_outputs(const tw_trials *t, const tw_example *examples)
{
    int outputs = t->graph->output_count;
    tw_trial trial = {INFINITY, .errors = TW_NEW(t->scratch, double, outputs + 1)};
    for (int i = 0; i < t->sample_count; i++) {
        trial.by_sample[i] = TW_NEW(t->scratch, double, outputs + 1);
        for (int k = 0; k < outputs; k++)
            trial.errors[k] += trial.by_sample[i][k] = error_of(t, examples, i, k);
    }
    trial.typical_db = typical_decibels(t, &trial);
    for (int k = 0; k < outputs; k++)
        trial.worst_db =
            fmin(trial.worst_db, tw_snr_decibels((tw_snr){.signal = 1, .noise = trial.errors[k]}));
    return trial;
}

tw_status tw_try_graph(tw_trials *t, tw_trial *out, tw_error *err)
{
    TW_TRY(evaluate(t, NULL, t->sample_count, NULL, NULL, err));
    *out = tw_judge_outputs(t, t->examples);
    return TW_OK;
}

void tw_choose_probes(tw_trials *t, const tw_trial *trial, int most)
{
    int outputs = t->graph->output_count;
    double totals[TW_MOST_TRIAL_SAMPLES] = {0};
    for (int i = 0; i < t->sample_count; i++)
        for (int k = 0; k < outputs; k++)
            totals[i] += trial->by_sample[i][k];
    t->probe_count = (int)tw_min(t->sample_count, most);
    for (int p = 0; p < t->probe_count; p++) {
        int worst = 0;
        for (int i = 1; i < t->sample_count; i++)
            worst = totals[i] > totals[worst] ? i : worst;
        totals[worst] = -1;
        t->probes[p] = worst;
    }
    t->probe_factors = TW_NEW(t->scratch, double, outputs + 1);
    for (int k = 0; k < outputs; k++) {
        double probed = 0;
        for (int p = 0; p < t->probe_count; p++)
            probed += trial->by_sample[t->probes[p]][k];
        t->probe_factors[k] = probed > 0 ? trial->errors[k] / probed : 1;
    }
}

tw_status tw_try_sources(tw_trials *t, int first, int end, double *errors, tw_error *err)
{
    tw_round_only(&t->sources, first, end);
    TW_TRY(evaluate(t, t->probes, t->probe_count, NULL, NULL, err));
    for (int k = 0; k < t->graph->output_count; k++) {
        errors[k] = 0;
        for (int p = 0; p < t->probe_count; p++)
            errors[k] += t->probe_factors[k] * error_of(t, t->examples, t->probes[p], k);
    }
    return TW_OK;
}

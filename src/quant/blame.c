#include "quant/blame.h"

#include "base/snr.h"
#include "graph/eval.h"
#include "quant/search.h"

#include <stdlib.h>

/* The host's work that may go into one trial, as tw_evaluation_work counts it. */
static const double trial_work = 4e9;

/* And into the search, unless that would leave too few evaluations to find anything. */
static const double search_work = 5e11;
enum { LEAST_EVALUATIONS = 24, MOST_EVALUATIONS = 1024 };

/* A rounding with less than this share of the error is not worth naming. */
static const double least_share = 0.02;

static tw_blame describe(const tw_trials *t, const tw_source_run *run)
{
    const tw_qdq_pair *pair = t->sources.items[run->first].family.pairs[0];
    const tw_tensor *tensor = pair->quantize->in[0];
    const tw_node *layer = tw_computing_layer(tensor);
    if (!layer && pair->reader_count)
        layer = pair->readers[0].node;
    tw_blame blame = {layer ? layer->name : tensor->name, tensor->name, pair->bits, INFINITY};
    for (int k = 0; k < t->graph->output_count; k++)
        blame.snr_db =
            fmin(blame.snr_db, tw_snr_decibels((tw_snr){.signal = 1, .noise = run->errors[k]}));
    return blame;
}

static int worst_first(const void *first, const void *second)
{
    const tw_blame *a = first, *b = second;
    return (a->snr_db > b->snr_db) - (a->snr_db < b->snr_db);
}

/* The outputs to compare with are those with no activation rounded. */
static tw_status make_examples(tw_trials *t, void **const *samples, int count, tw_error *err)
{
    const tw_graph *graph = t->graph;
    tw_example *examples = TW_NEW(t->scratch, tw_example, count);
    t->examples = examples;
    tw_round_only(&t->sources, 0, 0);
    for (int i = 0; i < count; i++) {
        examples[i] = (tw_example){
            samples[i], tw_new_arrays(graph->outputs, graph->output_count, t->scratch), i};
        TW_TRY(
            tw_graph_eval(graph, (const void *const *)samples[i], examples[i].outputs, NULL, err));
    }
    return TW_OK;
}

static tw_status find_worst(tw_trials *t, int most, tw_blame *found, int *count, tw_error *err)
{
    tw_trial trial;
    tw_round_all(&t->sources, false);
    TW_TRY(tw_try_graph(t, &trial, err));
    tw_choose_probes(t, &trial, t->sample_count);
    tw_search search;
    TW_TRY(tw_search_start(&search, t, err));
    search.last_evaluation =
        tw_evaluations_for(t->graph, search_work, LEAST_EVALUATIONS, MOST_EVALUATIONS);
    search.least_harm = least_share * tw_search_harm(&search, trial.errors);
    for (tw_source_run *run; *count < most; t->percent_done = 100 * *count / most) {
        TW_TRY(tw_search_next(&search, &run, err));
        if (!run)
            break;
        found[(*count)++] = describe(t, run);
        search.costs[run->first] = INFINITY;
    }
    return TW_OK;
}

tw_status tw_blame_roundings(tw_graph *quantized, void **const *samples, int sample_count, int most,
                             const tw_observer *observer, tw_arena *arena, tw_blame **out,
                             int *count, tw_error *err)
{
    TW_GUARD(&quantized->arena, err);
    tw_trials t = {quantized, arena, .observer = observer, .stage = "find the harm"};
    *out = TW_NEW(arena, tw_blame, most + 1);
    *count = 0;
    tw_find_error_sources(&t.sources, quantized, arena);
    if (t.sources.count == 0)
        return TW_OK;
    int used =
        (int)tw_min(sample_count, tw_evaluations_for(quantized, trial_work, 1, TW_MOST_PROBES));
    tw_status status = make_examples(&t, samples, used, err);
    if (status == TW_OK && tw_use_examples(&t, used))
        status = find_worst(&t, most, *out, count, err);
    tw_round_all(&t.sources, false);
    qsort(*out, (size_t)*count, sizeof **out, worst_first);
    return status;
}

#include "quant/search.h"

#include <limits.h>
#include <math.h>

/* A run's second half needs no trial if the first has less than this share of the run's error. */
static const double subtracted_share = 0.6;

static int output_count(const tw_search *s)
{
    return s->trials->graph->output_count;
}

static tw_source_run *add_run(tw_search *s, int first, int end)
{
    tw_source_run *run = &s->runs[s->run_count++];
    *run = (tw_source_run){first, end,
                           .errors = TW_NEW(s->trials->scratch, double, output_count(s) + 1)};
    return run;
}

tw_status tw_search_measure(tw_search *s, tw_source_run *run, tw_error *err)
{
    run->is_measured = true;
    return tw_try_sources(s->trials, run->first, run->end, run->errors, err);
}

tw_status tw_search_start(tw_search *s, tw_trials *trials, tw_error *err)
{
    int count = trials->sources.count, activations = count - trials->sources.operand_count;
    tw_arena *scratch = trials->scratch;
    *s = (tw_search){trials,
                     TW_NEW(scratch, tw_source_run, count + 1),
                     .costs = TW_NEW(scratch, double, count + 1),
                     .matters = TW_NEW(scratch, bool, trials->graph->output_count + 1),
                     .ruinous_error = INFINITY,
                     .last_evaluation = INT_MAX};
    for (int i = 0; i < count; i++)
        s->costs[i] = 1;
    for (int k = 0; k < output_count(s); k++)
        s->matters[k] = true;
    /* Weights are seldom to blame, and so can mostly be dismissed together. */
    if (activations > 0)
        TW_TRY(tw_search_measure(s, add_run(s, 0, activations), err));
    return activations < count ? tw_search_measure(s, add_run(s, activations, count), err) : TW_OK;
}

double tw_search_harm(const tw_search *s, const double *errors)
{
    double harm = 0;
    for (int k = 0; k < output_count(s); k++)
        harm += s->matters[k] ? errors[k] : 0;
    return harm;
}

double tw_search_rescale(tw_search *s, const double *errors)
{
    double largest = 0, explained = 1;
    for (int k = 0; k < output_count(s); k++) {
        double sum = 0;
        for (const tw_source_run *run = s->runs; run < s->runs + s->run_count; run++)
            sum += run->errors[k];
        if (errors[k] > largest) {
            largest = errors[k];
            explained = sum / errors[k];
        }
        /* A sum that is larger is of sources that hide each other, and each does its harm. */
        if (!(sum > 0 && sum < errors[k]))
            continue;
        s->trials->probe_factors[k] *= errors[k] / sum;
        for (tw_source_run *run = s->runs; run < s->runs + s->run_count; run++)
            run->errors[k] *= errors[k] / sum;
    }
    return explained;
}

static bool is_ruinous(const tw_search *s, const tw_source_run *run)
{
    for (int k = 0; k < output_count(s); k++)
        if (s->matters[k] && run->errors[k] >= s->ruinous_error)
            return true;
    return false;
}

/* Its harm over its sources' mean cost; or 0 if none of them can be wanted. */
static double reward(const tw_search *s, const tw_source_run *run)
{
    bool is_known = run->end - run->first == 1 && run->is_measured;
    if (!is_known && s->trials->evaluations >= s->last_evaluation)
        return 0;
    double total = 0, cheapest = INFINITY, harm = tw_search_harm(s, run->errors);
    int count = 0;
    for (int i = run->first; i < run->end; i++) {
        if (isinf(s->costs[i]))
            continue;
        total += s->costs[i];
        cheapest = fmin(cheapest, s->costs[i]);
        count++;
    }
    bool pays = harm >= s->least_harm && harm >= s->least_harm_for_cost * cheapest;
    return count && (pays || is_ruinous(s, run)) ? harm * count / total : 0;
}

/* What is ruinous comes first, since it is wanted whatever else is found. */
static tw_source_run *most_rewarding(const tw_search *s)
{
    tw_source_run *best = NULL;
    double most = 0;
    for (tw_source_run *run = s->runs; run < s->runs + s->run_count; run++) {
        double own = reward(s, run);
        int precedence = best ? is_ruinous(s, run) - is_ruinous(s, best) : 1;
        if (own > 0 && (precedence > 0 || (precedence == 0 && own > most))) {
            most = own;
            best = run;
        }
    }
    return best;
}

static tw_status halve(tw_search *s, tw_source_run *run, tw_error *err)
{
    tw_source_run *rest = add_run(s, (run->first + run->end) / 2, run->end);
    for (int k = 0; k < output_count(s); k++)
        rest->errors[k] = run->errors[k];
    run->end = rest->first;
    TW_TRY(tw_search_measure(s, run, err));
    for (int k = 0; k < output_count(s); k++) {
        if (s->matters[k] && run->errors[k] > subtracted_share * rest->errors[k])
            return tw_search_measure(s, rest, err);
        rest->errors[k] = fmax(rest->errors[k] - run->errors[k], 0);
    }
    return TW_OK;
}

tw_status tw_search_next(tw_search *s, tw_source_run **out, tw_error *err)
{
    while ((*out = most_rewarding(s))) {
        tw_source_run *run = *out;
        bool is_single = run->end - run->first == 1;
        if (is_single && run->is_measured)
            break;
        TW_TRY(is_single ? tw_search_measure(s, run, err) : halve(s, run, err));
    }
    return TW_OK;
}

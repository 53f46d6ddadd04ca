/*
 * A layer's own signal-to-noise ratio says little of the harm that it does, so that is measured at
 * the outputs. Repairs go in rounds: the most rewarding sources first, until what is left should be
 * little enough, and then the whole model is measured again.
 */
#include "quant/repair_state.h"

#include "base/snr.h"
#include "graph/eval.h"
#include "onnx/onnx.h"
#include "quant/search.h"

#include <limits.h>

/* When repairs that nobody asked for begin, and what they may cost. */
typedef struct standard {
    double poor_db, goal_db; /* a search starts under the first, and ends at the second */
    double ruinous_db;       /* a source that alone does so much harm is repaired at any cost */
} standard;

/* A search takes tens of evaluations, which only a small model can spare when it is passable. */
static const standard for_any_model = {20, 30, 20}, for_a_small_model = {28, 28, 27};
static const double most_work_of_a_small_model = 3e7;

/* A model is ruined under the first on its typical sample, or under the second on all of them. */
static const double ruined_typical_db = 15, ruined_db = 10;

/* Any other must remove this share of the error, and gain a decibel for this share of the cycles.
 */
static const double least_share = 0.03, cycles_for_a_decibel = 0.1;
/*
 * A large model is tried on the fewest samples, and others may fare worse. Where 8 bits gave it
 * less than this, a decibel is worth this many times as much.
 */
static const double fragile_db = 18, worth_when_fragile = 3;
static const double error_share_of_a_decibel = 0.23;

/* Short of ruin, the search ends when the repairs have cost this much more than the gains that were
 * measured. */
static const double most_unpaid_cycles = 0.08;

/*
 * A large model with this much on its typical sample is usable as it is. Its repairs are priced
 * for the worst, and add at most this share of the cycles. Prices can be out by a factor of two.
 */
static const double usable_db = 18, modest_cost_share = 0.4;

/* On the way to a target, any cost is paid for this share. */
static const double least_share_for_a_target = 0.002;

/* The host's work that may go into one step, as tw_evaluation_work counts it. */
static const double first_look_work = 2e9, unasked_trial_work = 1e10, unasked_search_work = 2e11;
static const double target_trial_work = 1e11, probe_work = 2e9;
enum { LEAST_SAMPLES = 3, MOST_UNASKED_SAMPLES = 16 };
enum { LEAST_UNASKED_EVALUATIONS = 96, MOST_UNASKED_EVALUATIONS = 4096 };

/* A usable model gets no more than this, and no search if that is too little to find anything. */
static const double usable_search_work = 1e12;
enum { LEAST_USEFUL_EVALUATIONS = 24 };

/* Unseen samples fare worse, so the aim is above a target: by this over the root of their count. */
static const double margin_of_one_sample_db = 8, most_margin_db = 2;

/* An error that a few samples make foretells less, as in a detector. The margin may grow to this.
 */
static const double most_uneven_margin_db = 3;

/* Bias correction is tried first, and again from this near the goal. It must gain this much. */
static const double bias_reach_db = 3, least_gain_db = 0.2;

/* The whole model is measured again once a round removes or costs this share of it. */
static const double round_share = 0.6, round_cost_share = 0.1;

/* When the runs make less than this share of the error, the probes no longer stand for it. */
static const double least_explained_share = 0.2;

/* An error that is less than this share of another is not worth lowering. */
static const double negligible_share = 0.02;

typedef struct campaign {
    tw_repairer *r;
    const standard *standard; /* NULL when any cost is accepted */
    double start_db, goal_db;
    tw_trial trial; /* of the model as it is, without corrected biases */
    tw_search search;
    bool is_usable;
    double spent, spent_at_worst; /* as tw_repair_cost counts, and with tw_spill_cost */
    int last_evaluation;
    bool is_exhausted;
} campaign;

static double error_at(double decibels)
{
    return pow(10, -decibels / 10);
}

static tw_status try_quantized(tw_trials *t, bool with_corrected_biases, tw_trial *out,
                               tw_error *err)
{
    tw_round_all(&t->sources, with_corrected_biases);
    return tw_try_graph(t, out, err);
}

static double cost_at_worst(const campaign *c, const tw_error_source *source)
{
    return tw_repair_cost(c->r, source) + tw_spill_cost(c->r, source);
}

static double cost_of(const campaign *c, const tw_error_source *source)
{
    return c->is_usable ? cost_at_worst(c, source) : tw_repair_cost(c->r, source);
}

static bool is_modest(const campaign *c, double cost)
{
    return cost <= modest_cost_share * tw_network_cost(c->r->trials.graph);
}

static tw_status start_search(campaign *c, tw_error *err)
{
    tw_trials *t = &c->r->trials;
    tw_choose_probes(t, &c->trial, tw_evaluations_for(t->graph, probe_work, 1, TW_MOST_PROBES));
    TW_TRY(tw_search_start(&c->search, t, err));
    for (int i = 0; i < t->sources.count; i++)
        c->search.costs[i] = cost_of(c, &t->sources.items[i]);
    c->search.ruinous_error = c->standard ? error_at(c->standard->ruinous_db) : INFINITY;
    c->search.last_evaluation = c->last_evaluation;
    return TW_OK;
}

static double price_of_a_decibel(const campaign *c)
{
    bool is_large = tw_evaluation_work(c->r->trials.graph) > unasked_trial_work;
    return cycles_for_a_decibel * (is_large && c->start_db < fragile_db ? worth_when_fragile : 1);
}

/* Says which outputs are short of the goal, and what a repair must do for them. */
static void set_demands(campaign *c)
{
    tw_search *s = &c->search;
    const tw_graph *graph = c->r->trials.graph;
    for (int k = 0; k < graph->output_count; k++)
        s->matters[k] = c->trial.errors[k] > error_at(c->goal_db);
    double harm = tw_search_harm(s, c->trial.errors);
    s->least_harm = (c->standard ? least_share : least_share_for_a_target) * harm;
    if (c->standard)
        s->least_harm_for_cost =
            error_share_of_a_decibel / price_of_a_decibel(c) * harm / tw_network_cost(graph);
}

/* `removed` is by output. */
static bool has_removed_enough(campaign *c, const double *removed)
{
    bool is_enough = true;
    for (int k = 0; k < c->r->trials.graph->output_count; k++) {
        double error = c->trial.errors[k];
        c->search.matters[k] &= error - removed[k] > error_at(c->goal_db);
        is_enough &= !c->search.matters[k] || removed[k] > round_share * error;
    }
    return is_enough;
}

/* Adds what the repair takes from each output's error to `removed`. */
static tw_status repair_one(campaign *c, tw_source_run *run, double *removed, tw_error *err)
{
    tw_trials *t = &c->r->trials;
    const tw_error_source *source = &t->sources.items[run->first];
    tw_repair_action action = tw_next_action(c->r, source);
    double harm = tw_search_harm(&c->search, run->errors);
    c->spent += c->search.costs[run->first];
    c->spent_at_worst += cost_at_worst(c, source);
    TW_TRY(tw_repair_source(c->r, source, err));
    c->search.costs[run->first] = cost_of(c, source);
    for (int k = 0; k < t->graph->output_count; k++) {
        removed[k] += run->errors[k];
        run->errors[k] = 0;
    }
    /* Sixteen bits leave next to nothing of an error, unless that was out of all proportion. */
    bool has_16_bits = source->operand ? source->operand->bits == 16 : action != TW_EQUALIZE;
    bool is_cured = has_16_bits && harm < error_at(for_any_model.ruinous_db);
    if (!is_cured && isfinite(c->search.costs[run->first]))
        TW_TRY(tw_search_measure(&c->search, run, err));
    for (int k = 0; k < t->graph->output_count; k++)
        removed[k] -= run->errors[k];
    return TW_OK;
}

static tw_status repair_round(campaign *c, tw_error *err)
{
    tw_trials *t = &c->r->trials;
    bool is_stale = !c->search.runs ||
                    (tw_search_rescale(&c->search, c->trial.errors) < least_explained_share &&
                     t->evaluations < c->last_evaluation);
    if (is_stale)
        TW_TRY(start_search(c, err));
    set_demands(c);
    double *removed = TW_NEW(t->scratch, double, t->graph->output_count + 1);
    double allowance = round_cost_share * tw_network_cost(t->graph);
    int repairs = 0;
    for (tw_source_run *run; allowance > 0 && !has_removed_enough(c, removed);) {
        TW_TRY(tw_search_next(&c->search, &run, err));
        if (!run)
            break;
        /* What is ruinous is not held back by its cost, and so needs no second look. */
        if (tw_search_harm(&c->search, run->errors) < c->search.ruinous_error) {
            double *cost = &c->search.costs[run->first];
            if (c->is_usable && !is_modest(c, c->spent + *cost)) {
                *cost = INFINITY;
                continue;
            }
            allowance -= *cost;
        }
        TW_TRY(repair_one(c, run, removed, err));
        repairs++;
    }
    c->is_exhausted = repairs == 0;
    if (c->is_exhausted)
        return TW_OK;
    TW_TRY(try_quantized(t, false, &c->trial, err));
    double done = (c->trial.worst_db - c->start_db) / (c->goal_db - c->start_db);
    t->percent_done = (int)fmax(t->percent_done, fmin(100 * done, 99));
    return TW_OK;
}

static int unasked_sample_count(const tw_graph *graph, double work, int least)
{
    return tw_evaluations_for(graph, work, least, MOST_UNASKED_SAMPLES);
}

static bool is_ruined(const campaign *c)
{
    return c->trial.typical_db < ruined_typical_db || c->trial.worst_db < ruined_db;
}

static bool has_paid_off(const campaign *c)
{
    double earned = price_of_a_decibel(c) * fmax(c->trial.worst_db - c->start_db, 0);
    return c->spent / tw_network_cost(c->r->trials.graph) < earned + most_unpaid_cycles;
}

static void limit_search(campaign *c)
{
    const tw_graph *graph = c->r->trials.graph;
    c->last_evaluation = tw_evaluations_for(graph, unasked_search_work, LEAST_UNASKED_EVALUATIONS,
                                            MOST_UNASKED_EVALUATIONS);
    if (c->is_usable)
        c->last_evaluation = tw_evaluations_for(graph, usable_search_work, 0, c->last_evaluation);
    c->is_exhausted = c->last_evaluation < LEAST_USEFUL_EVALUATIONS;
}

/* Short of ruin, whether accuracy is worth its cycles is for the user to say. */
static void tell_of_trade(const campaign *c)
{
    const tw_observer *observer = c->r->trials.observer;
    if (!is_modest(c, c->spent_at_worst))
        tw_warn(observer,
                "wider tensors take the worst output from %.1f to %.1f dB, and may double the "
                "cycles or more. Compare with --activation-bits 8",
                c->start_db, c->trial.worst_db);
    else if (c->is_usable && c->trial.typical_db < c->standard->poor_db)
        tw_warn(observer,
                "the worst output has only %.1f dB, and more would take a long search or many "
                "cycles. Ask for it with --target-snr",
                c->trial.worst_db);
}

/* A first look, of one evaluation for a large model, tells whether any more are needed. */
static tw_status repair_unasked(tw_repairer *r, int example_count, bool has_target, tw_error *err)
{
    tw_trials *t = &r->trials;
    bool is_small = tw_evaluation_work(t->graph) <= most_work_of_a_small_model;
    campaign c = {r, .standard = is_small ? &for_a_small_model : &for_any_model};
    const int counts[] = {unasked_sample_count(t->graph, first_look_work, 1),
                          unasked_sample_count(t->graph, unasked_trial_work, LEAST_SAMPLES)};
    for (int look = 0; look < 2; look++) {
        int count = (int)tw_min(counts[look], example_count);
        if (count == t->sample_count && c.trial.errors)
            continue;
        if (!tw_use_examples(t, count))
            continue;
        TW_TRY(try_quantized(t, false, &c.trial, err));
        if (c.trial.typical_db >= c.standard->poor_db && !is_ruined(&c))
            return TW_OK;
    }
    if (!c.trial.errors)
        return TW_OK;
    bool was_ruined = is_ruined(&c);
    c.start_db = c.trial.worst_db;
    c.goal_db = c.standard->goal_db;
    c.is_usable = !is_small && !was_ruined && c.trial.typical_db >= usable_db;
    limit_search(&c);
    TW_TRY(tw_try_unclipped(r, least_gain_db, &c.trial, err));
    while (c.trial.worst_db < c.goal_db && !c.is_exhausted &&
           (is_ruined(&c) || has_paid_off(&c) || is_small))
        TW_TRY(repair_round(&c, err));
    if (!was_ruined && !has_target)
        tell_of_trade(&c);
    return TW_OK;
}

/* Gives the quantized model's ratio, with corrected biases if they help. */
static tw_status improve(campaign *c, tw_repair *repair, double *reached_db, tw_error *err)
{
    for (;;) {
        tw_trial corrected = c->trial;
        bool is_near = c->trial.worst_db > c->goal_db - bias_reach_db;
        if (c->trial.worst_db < c->goal_db && (!c->search.runs || c->is_exhausted || is_near)) {
            TW_TRY(tw_fit_biases(c->r, err));
            TW_TRY(try_quantized(&c->r->trials, true, &corrected, err));
        }
        repair->corrects_biases = corrected.worst_db > c->trial.worst_db + least_gain_db;
        *reached_db = repair->corrects_biases ? corrected.worst_db : c->trial.worst_db;
        if (*reached_db >= c->goal_db || c->is_exhausted)
            return TW_OK;
        TW_TRY(repair_round(c, err));
    }
}

/* The quantizer's own float graph has its tables rounded, so it is not the judge of a target. */
static tw_status evaluate_real(tw_trials *t, const tw_graph *real, tw_example **out, tw_error *err)
{
    tw_example *examples = *out = TW_NEW(t->scratch, tw_example, t->sample_count);
    for (int i = 0; i < t->sample_count; i++) {
        examples[i] = t->examples[i];
        examples[i].outputs = tw_new_arrays(real->outputs, real->output_count, t->scratch);
        TW_TRY(tw_progress(t->observer, t->stage, 0, 100, err));
        TW_TRY(tw_graph_eval(real, (const void *const *)examples[i].inputs, examples[i].outputs,
                             NULL, err));
    }
    return TW_OK;
}

static tw_status try_fixed(tw_repairer *r, const tw_example *expected, tw_repair *repair,
                           tw_error *err)
{
    tw_trials *t = &r->trials;
    tw_round_all(&t->sources, repair->corrects_biases);
    if (repair->evaluate_fixed(repair->context, t->graph, r->ranges, expected, t->actual,
                               t->sample_count, err) != TW_OK)
        return tw_error_wrap(err, "--target-snr measures the fixed-point model");
    repair->after_db = tw_judge_outputs(t, expected).worst_db;
    return TW_OK;
}

/* The search goes by the quantized model. While the device falls short of it, it aims higher. */
static tw_status approach(tw_repairer *r, const tw_example *expected, double goal_db,
                          tw_repair *repair, tw_error *err)
{
    campaign c = {r, .last_evaluation = INT_MAX};
    TW_TRY(try_quantized(&r->trials, false, &c.trial, err));
    c.start_db = c.trial.worst_db;
    double reached_db = c.start_db;
    TW_TRY(tw_try_unclipped(r, least_gain_db, &c.trial, err));
    while (repair->after_db < goal_db && !c.is_exhausted) {
        double elsewhere = fmax(error_at(repair->after_db) - error_at(reached_db), 0);
        if (error_at(reached_db) < negligible_share * elsewhere)
            break;
        double allowed = fmax(error_at(goal_db) - elsewhere, elsewhere * negligible_share);
        c.goal_db = fmax(tw_snr_decibels((tw_snr){.signal = 1, .noise = allowed}),
                         reached_db + least_gain_db);
        TW_TRY(improve(&c, repair, &reached_db, err));
        TW_TRY(try_fixed(r, expected, repair, err));
    }
    return TW_OK;
}

static double margin_db(const tw_trials *t, const tw_trial *trial)
{
    int worst = 0;
    for (int k = 1; k < t->graph->output_count; k++)
        worst = trial->errors[k] > trial->errors[worst] ? k : worst;
    double squares = 0;
    for (int i = 0; i < t->sample_count && trial->errors[worst] > 0; i++)
        squares += pow(trial->by_sample[i][worst] / trial->errors[worst], 2);
    double even = fmin(margin_of_one_sample_db / sqrt(t->sample_count), most_margin_db);
    return fmin(even * sqrt(fmax(squares * t->sample_count, 1)), most_uneven_margin_db);
}

static tw_status reach_target(tw_repairer *r, int example_count, tw_repair *repair, tw_error *err)
{
    tw_trials *t = &r->trials;
    r->has_target = true;
    r->steps = &repair->steps;
    t->stage = "repair";
    t->percent_done = 0;
    if (!tw_use_examples(t, repair->sample_count = example_count))
        return tw_fail(err, TW_ERROR_INPUT,
                       "--target-snr needs an output of real numbers that are not all zero");
    tw_example *expected;
    TW_TRY(evaluate_real(t, repair->real, &expected, err));
    TW_TRY(try_fixed(r, expected, repair, err));
    repair->before_db = repair->after_db;
    tw_trial before = tw_judge_outputs(t, expected);
    double goal_db = repair->target_db + margin_db(t, &before);
    if (repair->before_db >= goal_db)
        return TW_OK;

    TW_TRY(tw_onnx_serialize(t->graph, &repair->plain, err));
    TW_TRY(approach(r, expected, goal_db, repair, err));
    repair->prefers_plain = !(repair->after_db > repair->before_db);
    if (repair->prefers_plain) {
        repair->after_db = repair->before_db;
        repair->steps.count = 0;
        repair->corrects_biases = false;
    }
    if (repair->after_db < repair->target_db)
        tw_warn(t->observer,
                "--target-snr: the worst output reaches only %.1f dB of the %g that were asked for",
                repair->after_db, repair->target_db);
    return TW_OK;
}

int tw_examples_wanted(const tw_graph *graph, const tw_precision *choice, const tw_repair *repair)
{
    if (repair->target_db)
        return tw_evaluations_for(graph, target_trial_work, LEAST_SAMPLES, TW_MOST_TRIAL_SAMPLES);
    return choice->is_automatic ? unasked_sample_count(graph, unasked_trial_work, LEAST_SAMPLES)
                                : 0;
}

tw_repairer *tw_repair_begin(tw_graph *graph, const tw_statistics *survey, const tw_site *unclipped,
                             const tw_precision *choice, tw_ranges *ranges, tw_arena *scratch)
{
    tw_repairer *r = TW_NEW(scratch, tw_repairer, 1);
    *r = (tw_repairer){
        {graph, .scratch = scratch}, survey, graph->tensor_count, choice, .ranges = ranges,
        .unclipped = unclipped};
    tw_error_sources *sources = &r->trials.sources;
    tw_note_constant_operands(sources, graph, scratch);
    for (int i = 0; i < sources->operand_count; i++)
        sources->operands[i].bits = tw_weight_bits(choice, sources->operands[i].weights.node);
    return r;
}

tw_status tw_repair_finish(tw_repairer *r, const tw_calibration *calibration, tw_repair *repair,
                           tw_error *err)
{
    tw_trials *t = &r->trials;
    t->observer = calibration->observer;
    t->stage = "choose precision";
    t->examples = calibration->examples;
    r->steps = &repair->unasked;
    tw_find_error_sources(&t->sources, t->graph, t->scratch);
    TW_TRY(tw_widen_chosen(r, err));
    if (r->choice->is_automatic && t->sources.count > 0)
        TW_TRY(repair_unasked(r, calibration->example_count, repair->target_db != 0, err));
    if (repair->target_db)
        TW_TRY(reach_target(r, calibration->example_count, repair, err));
    tw_round_all(&t->sources, repair->corrects_biases);
    return TW_OK;
}

/*
 * A layer's own signal-to-noise ratio says little of the harm that it does, so that is measured: at
 * the outputs, with only some sources of error switched on. Errors add up, and a few sources make
 * most of them. The search therefore tries runs of sources together, and halves only the run that
 * does most harm for its cost, until that is a single source to repair.
 */
#include "quant/repair_state.h"

#include "onnx/onnx.h"
#include "passes/rewrite.h"

#include <math.h>

enum { OPSET_WITH_16_BITS = 21 };

/* Samples that calibration has not seen fare worse, so the search aims this far above the target.
 */
static const double margin_db = 2;

/* Bias correction is tried first, and again from this near the goal. It must gain this much. */
static const double bias_reach_db = 3, least_bias_gain_db = 0.2;

/* A round removes at most this share of the error before the whole model is measured again. */
static const double round_share = 0.5;

/* When all the sources that are left make less than this share of the error, it lies elsewhere. */
static const double hopeless_share = 0.02;

typedef struct source_run {
    int first, end; /* of the sources */
    double error, cost;
} source_run;

typedef struct repair_search {
    tw_repairer *r;
    source_run *runs;
    int run_count;
} repair_search;

tw_status tw_repair_hold(tw_calibration *calibration, const tw_graph *graph, tw_arena *scratch,
                         tw_error *err)
{
    return tw_calibration_hold(calibration, graph, TW_REPAIR_SAMPLES, scratch, err);
}

tw_status tw_repair_begin(tw_graph *graph, const tw_calibration *calibration,
                          const tw_statistics *survey, const tw_precision *choice,
                          tw_arena *scratch, tw_repairer **out, tw_error *err)
{
    tw_repairer *r = *out = TW_NEW(scratch, tw_repairer, 1);
    *r = (tw_repairer){graph,  scratch,           calibration,
                       survey, choice->symmetric, .float_tensor_count = graph->tensor_count};
    tw_find_layers(r, choice);
    return tw_try_float(r, err);
}

static tw_status measure_run(repair_search *s, int first, int end, source_run *out, tw_error *err)
{
    *out = (source_run){first, end, 0, 0};
    for (int i = first; i < end; i++)
        out->cost += tw_repair_cost(s->r, &s->r->sources[i]) / (end - first);
    return tw_try_sources(s->r, first, end, &out->error, err);
}

static tw_status start_search(repair_search *s, const tw_trial *trial, tw_error *err)
{
    tw_repairer *r = s->r;
    int first_weights = r->source_count - r->layer_count;
    s->runs = TW_NEW(r->scratch, source_run, r->source_count + 2);
    s->run_count = 2;
    TW_TRY(tw_choose_probes(r, trial, err));
    TW_TRY(measure_run(s, 0, first_weights, &s->runs[0], err));
    return measure_run(s, first_weights, r->source_count, &s->runs[1], err);
}

static double error_left(const repair_search *s)
{
    double total = 0;
    for (int i = 0; i < s->run_count; i++)
        total += s->runs[i].error;
    return total;
}

static source_run *most_rewarding(const repair_search *s)
{
    source_run *best = NULL;
    for (source_run *next = s->runs; next < s->runs + s->run_count; next++)
        if (next->error > 0 && (!best || next->error / next->cost > best->error / best->cost))
            best = next;
    return best;
}

static tw_status repair_round(repair_search *s, double share, tw_error *err)
{
    double removed = 0;
    for (source_run *worst;
         (worst = most_rewarding(s)) && removed <= share * (removed + error_left(s));) {
        source_run was = *worst;
        if (was.end - was.first > 1) {
            int middle = (was.first + was.end) / 2;
            TW_TRY(measure_run(s, was.first, middle, worst, err));
            TW_TRY(measure_run(s, middle, was.end, &s->runs[s->run_count++], err));
            continue;
        }
        bool is_final;
        TW_TRY(tw_repair_source(s->r, &s->r->sources[was.first], &is_final, err));
        worst->error = 0;
        if (!is_final)
            TW_TRY(measure_run(s, was.first, was.end, worst, err));
        removed += fmax(was.error - worst->error, 0);
    }
    return TW_OK;
}

static bool is_hopeless(const repair_search *s, const tw_trial *trial)
{
    double error = 0;
    for (int p = 0; p < s->r->probe_count; p++)
        error += trial->errors[s->r->probes[p]];
    return error_left(s) <= hopeless_share * error;
}

/* Sets the outcome to that of the model as it is, with corrected biases if they help. */
static tw_status settle(tw_repairer *r, const tw_trial *trial, bool tries_biases, tw_error *err)
{
    tw_trial corrected = *trial;
    if (tries_biases) {
        TW_TRY(tw_fit_biases(r, err));
        TW_TRY(tw_try_quantized(r, true, &corrected, err));
    }
    r->repair->corrects_biases = corrected.worst_db > trial->worst_db + least_bias_gain_db;
    r->repair->after_db = r->repair->corrects_biases ? corrected.worst_db : trial->worst_db;
    return TW_OK;
}

static tw_status improve(tw_repairer *r, tw_trial trial, double goal, tw_error *err)
{
    repair_search s = {.r = r};
    for (bool is_last = false;;) {
        bool is_near = !s.runs || is_last || trial.worst_db > goal - bias_reach_db;
        TW_TRY(settle(r, &trial, trial.worst_db < goal && is_near, err));
        if (is_last || r->repair->after_db >= goal)
            return TW_OK;
        if (!s.runs)
            TW_TRY(start_search(&s, &trial, err));
        double excess = 1 - pow(10, (r->repair->after_db - goal) / 10);
        TW_TRY(repair_round(&s, fmin(fmax(excess, round_share / 4), round_share), err));
        TW_TRY(tw_try_quantized(r, false, &trial, err));
        is_last = is_hopeless(&s, &trial);
    }
}

static bool uses_16_bits(const tw_graph *graph)
{
    for (const tw_node *node = graph->first; node; node = node->next)
        if (tw_node_is(node, "DequantizeLinear") && tw_dtype_size(node->in[0]->dtype) == 2)
            return true;
    return false;
}

tw_status tw_repair_finish(tw_repairer *r, tw_ranges *ranges, tw_repair *repair, tw_error *err)
{
    r->ranges = ranges;
    r->repair = repair;
    tw_find_error_sources(r);
    tw_trial trial;
    TW_TRY(tw_try_quantized(r, false, &trial, err));
    repair->sample_count = r->calibration->held_count;
    repair->before_db = repair->after_db = trial.worst_db;
    double goal = repair->target_db + margin_db;
    if (trial.worst_db >= goal)
        return TW_OK;

    TW_TRY(tw_onnx_serialize(r->graph, &repair->plain, err));
    TW_TRY(improve(r, trial, goal, err));
    if (repair->after_db < repair->target_db)
        tw_warn(r->calibration->observer,
                "--target-snr: the worst output reaches only %.1f dB of the %g that were asked for",
                repair->after_db, repair->target_db);
    tw_round_all(r, repair->corrects_biases);
    tw_graph_prune(r->graph);
    return uses_16_bits(r->graph) ? tw_raise_opset(r->graph, OPSET_WITH_16_BITS, err) : TW_OK;
}

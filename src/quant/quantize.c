/* The quantizer's steps, in order. */
#include "passes/rewrite.h"
#include "quant/relevance.h"
#include "quant/repair.h"
#include "quant/sources.h"
#include "quant/steps.h"

#include <float.h>

typedef struct quantization {
    tw_graph *graph;
    const tw_quant_options *options;
    tw_repair *repair;
    tw_calibration calibration;
    tw_arena scratch;
    tw_ranges *ranges;
} quantization;

static bool dequantizes_16_bits(const tw_node *node)
{
    const tw_tensor *codes = tw_node_is(node, "DequantizeLinear") ? tw_node_input(node, 0) : NULL;
    return codes && tw_dtype_size(codes->dtype) == 2;
}

bool tw_graph_is_quantized(const tw_graph *graph)
{
    bool takes_bytes = false, contracts_floats = false;
    for (const tw_node *node = graph->first; node; node = node->next) {
        const tw_tensor *input = tw_node_input(node, 0);
        /* Beside such weights an activation may be left unrounded on purpose. */
        if (dequantizes_16_bits(node))
            return true;
        if (!input || input->data)
            continue;
        if (tw_node_is(node, "QuantizeLinear"))
            return true;
        takes_bytes |= tw_node_is(node, "DequantizeLinear");
        contracts_floats |= tw_has_role(node, TW_ROLE_CONTRACTION) && input->dtype == TW_FLOAT &&
                            !tw_node_is(input->producer, "DequantizeLinear");
    }
    return takes_bytes && !contracts_floats;
}

tw_status tw_record_ranges(const tw_graph *graph, const tw_statistics *survey,
                           const tw_observer *observer, tw_arena *scratch, tw_ranges *ranges,
                           tw_error *err)
{
    bool warned = false;
    for (int id = 0; id < graph->tensor_count; id++) {
        const tw_statistics *stats = &survey[id];
        const char *name = graph->tensors[id]->name;
        if (stats->saw_nan && !warned)
            tw_warn(observer,
                    "the float model computes NaN in tensor '%s'; its range leaves that out", name);
        warned |= stats->saw_nan;
        tw_range range = {stats->min, stats->max};
        /* Other tensors' infinities follow from these, or from constants. */
        if (!graph->tensors[id]->producer && stats->saw_minus_infinity)
            range = tw_range_hull(range, (tw_range){-DBL_MAX, -DBL_MAX});
        if (!graph->tensors[id]->producer && stats->saw_plus_infinity)
            range = tw_range_hull(range, (tw_range){DBL_MAX, DBL_MAX});
        if (range.min <= range.max)
            TW_TRY(tw_ranges_set(ranges, name, range, err));
        double plain = tw_statistics_beside_mask(stats);
        if (plain >= 0)
            TW_TRY(tw_ranges_set(ranges, tw_unmasked_name(name, scratch), (tw_range){-plain, plain},
                                 err));
    }
    return TW_OK;
}

static tw_statistics *plan_survey(quantization *r, const tw_site *sites)
{
    const tw_graph *graph = r->graph;
    tw_arena *scratch = &r->scratch;
    int pilots = r->calibration.held_count;
    tw_statistics *survey = tw_survey_new(graph, scratch);
    for (int id = 0; id < graph->tensor_count; id++)
        if (sites[id].quantized)
            tw_survey_histogram(&survey[id], scratch);
    for (const tw_node *node = graph->first; node; node = node->next) {
        tw_weights weights;
        if (!tw_find_weights(node, &weights))
            continue;
        tw_statistics *input = &survey[node->in[0]->id];
        tw_survey_channels(input, weights.in, scratch);
        if (pilots > 0 && weights.groups == 1 && !input->excerpt)
            input->excerpt =
                tw_excerpt_new(node->in[0], input->channels, pilots, TW_EXCERPT_VECTORS, scratch);
    }
    return survey;
}

/* Attention's steps round already. What is measured is the float model, so they are left out. */
static tw_status survey_unrounded(quantization *r, tw_statistics *survey, tw_error *err)
{
    tw_error_sources early = {0};
    tw_find_error_sources(&early, r->graph, &r->scratch);
    tw_round_only(&early, 0, 0);
    TW_TRY(tw_calibration_run(&r->calibration, r->graph, false, survey, &r->scratch, err));
    tw_round_all(&early, false);
    return TW_OK;
}

/* The sites with grids that cover all that was seen. NULL unless the quantizer chose to clip. */
static tw_status place_unclipped(quantization *r, const tw_statistics *survey, tw_site **out,
                                 tw_error *err)
{
    tw_quant_options options = *r->options;
    *out = options.method == TW_RANGE_LEAST_ERROR
               ? tw_place(r->graph, survey, r->ranges, &r->scratch)
               : NULL;
    options.method = TW_RANGE_MIN_MAX;
    return *out ? tw_assign_grids(r->graph, *out, survey, &options, &r->scratch, err) : TW_OK;
}

tw_status tw_finish_quantized(tw_graph *graph, tw_error *err)
{
    enum { OPSET_WITH_16_BITS = 21 };
    TW_GUARD(&graph->arena, err);
    tw_graph_prune(graph);
    for (const tw_node *node = graph->first; node; node = node->next)
        if (dequantizes_16_bits(node) ||
            (tw_node_is(node, "DequantizeLinear") && tw_attr_int(node, "block_size", 0)))
            return tw_raise_opset(graph, OPSET_WITH_16_BITS, err);
    return TW_OK;
}

static tw_status rewrite(quantization *r, tw_error *err)
{
    TW_GUARD_BOTH(&r->scratch, &r->graph->arena, err);
    tw_graph *graph = r->graph;
    tw_arena *scratch = &r->scratch;
    tw_graph_link(graph);
    TW_TRY(tw_prepare_weights(graph, err));
    tw_shrink_tables(graph);
    tw_spread_outer_products(graph);
    tw_defer_softmax_division(graph);
    tw_precision choice;
    TW_TRY(tw_choose_precision(graph, r->options, scratch, &choice, err));
    TW_TRY(tw_calibration_hold(&r->calibration, graph, scratch, err));
    TW_TRY(tw_equalize(graph, &r->calibration, &choice, scratch, err));

    int site_count = graph->tensor_count;
    tw_site *sites = tw_place(graph, NULL, NULL, scratch);
    tw_statistics *survey = plan_survey(r, sites);
    r->calibration.most_examples = tw_examples_wanted(graph, &choice, r->repair);
    TW_TRY(survey_unrounded(r, survey, err));
    TW_TRY(
        tw_record_ranges(r->graph, survey, r->calibration.observer, &r->scratch, r->ranges, err));
    sites = tw_place(graph, survey, r->ranges, scratch);
    TW_TRY(tw_assign_grids(graph, sites, survey, r->options, scratch, err));

    tw_site *unclipped;
    TW_TRY(place_unclipped(r, survey, &unclipped, err));
    tw_repairer *repairer = tw_repair_begin(graph, survey, unclipped, &choice, r->ranges, scratch);
    tw_quantize_weights(graph, sites, survey, &choice, scratch);
    TW_TRY(tw_quantize_activations(graph, sites, site_count, r->ranges, scratch, err));
    TW_TRY(tw_repair_finish(repairer, &r->calibration, r->repair, err));
    return tw_finish_quantized(graph, err);
}

static tw_status measure(quantization *r, tw_error *err)
{
    TW_GUARD(&r->scratch, err);
    tw_statistics *survey = tw_survey_new(r->graph, &r->scratch);
    TW_TRY(tw_calibration_run(&r->calibration, r->graph, false, survey, &r->scratch, err));
    return tw_record_ranges(r->graph, survey, r->calibration.observer, &r->scratch, r->ranges, err);
}

static tw_status require_evaluable(const tw_graph *graph, tw_error *err)
{
    for (const tw_node *node = graph->first; node; node = node->next) {
        if (node->op && node->op->eval && !node->unresolved)
            continue;
        tw_error_set(err, TW_ERROR_UNSUPPORTED, "calibration cannot evaluate it: %s",
                     node->unresolved ? node->unresolved : "the operator is not supported");
        return tw_node_blame(node, err);
    }
    for (int i = 0; i < graph->input_count; i++)
        if (!tw_tensor_is_fixed(graph->inputs[i]))
            return tw_fail(err, TW_ERROR_INPUT, "input '%s' needs a fixed shape",
                           graph->inputs[i]->name);
    return TW_OK;
}

static tw_status perform(quantization *r, tw_status (*body)(quantization *, tw_error *),
                         tw_ranges **ranges, tw_error *err)
{
    TW_TRY(require_evaluable(r->graph, err));
    if (!(r->ranges = tw_ranges_new()))
        return tw_out_of_memory(err);
    tw_status status = body(r, err);
    tw_arena_free(&r->scratch);
    if (status == TW_OK)
        *ranges = r->ranges;
    else
        tw_ranges_free(r->ranges);
    return status;
}

tw_status tw_quantize(tw_graph *graph, tw_samples *samples, const tw_quant_options *options,
                      tw_repair *repair, const tw_observer *observer, tw_ranges **ranges,
                      tw_error *err)
{
    if (tw_graph_is_quantized(graph))
        return tw_fail(err, TW_ERROR_INPUT, "the model is quantized already");
    quantization r = {graph, options, repair, .calibration = {samples, options->threads, observer}};
    return perform(&r, rewrite, ranges, err);
}

tw_status tw_calibrate_ranges(const tw_graph *graph, tw_samples *samples, int threads,
                              const tw_observer *observer, tw_ranges **ranges, tw_error *err)
{
    quantization r = {(tw_graph *)graph, .calibration = {samples, threads, observer}};
    return perform(&r, measure, ranges, err);
}

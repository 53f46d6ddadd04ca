/* What can be done about one source of error, the cheapest first. */
#include "quant/edit.h"
#include "quant/repair_state.h"
#include "quant/rounding.h"
#include "quant/steps.h"

#include <math.h>

/* 16 bits can spare one for values that calibration did not see. */
static const double wide_headroom = 2;

void tw_note_step(tw_repairer *r, const char *layer, const char *action)
{
    *TW_PUSH(&r->trials.graph->arena, r->steps->items, r->steps->count) =
        (tw_repair_step){layer, action};
}

static void note(tw_repairer *r, const tw_tensor *tensor, const char *action)
{
    const tw_node *layer = tw_computing_layer(tensor);
    tw_note_step(r, layer ? layer->name : tensor->name, action);
}

void tw_use_weights(tw_repairer *r, tw_constant_operand *operand, tw_tensor *integers,
                    const float *scales)
{
    tw_switch *weights = &operand->weights;
    weights->rounded = tw_dequantize(r->trials.graph, weights->node, weights->exact, integers,
                                     scales, operand->shape.output_axis);
    /* An integer bias has the scale of the old weights. */
    operand->bias.rounded = operand->bias.exact;
}

static void widen_channels(tw_repairer *r, tw_constant_operand *operand)
{
    const tw_weights *w = &operand->shape;
    const tw_tensor *exact = operand->weights.exact;
    tw_dtype dtype = operand->bits == 8 ? TW_INT8 : TW_INT16;
    tw_tensor *integers =
        tw_new_constant(r->trials.graph, exact, "quantized", dtype, &exact->shape, NULL);
    float *scales = tw_choose_weight_scales(w, 8, r->trials.scratch);
    for (int64_t i = 0; dtype == TW_INT16 && i < tw_weight_scale_count(w); i++)
        scales[i] /= 256;
    for (int64_t cell = 0; cell < w->rows * w->cells; cell++) {
        float scale = scales[w->output_axis ? cell % w->cells : cell / w->cells];
        for (int64_t i = cell * w->taps; i < (cell + 1) * w->taps; i++)
            tw_set_element(dtype, integers->data, i, rintf(w->data[i] / scale));
    }
    tw_use_weights(r, operand, integers, scales);
}

static void widen_weights(tw_repairer *r, tw_constant_operand *operand)
{
    tw_switch *weights = &operand->weights;
    operand->bits *= 2;
    if (operand->shape.data)
        widen_channels(r, operand);
    else
        weights->rounded = tw_round_whole(r->trials.graph, weights->node, weights->exact,
                                          operand->bits, r->choice->symmetric);
    note(r, weights->node->out[0], operand->bits == 8 ? "8-bit weights" : "16-bit weights");
}

/* The result is a new tensor, so that the ranges stay true of the model as it was. */
tw_status tw_set_grid(tw_repairer *r, tw_qdq_pair *pair, const tw_grid *grid, tw_error *err)
{
    tw_graph *graph = r->trials.graph;
    tw_tensor *rounded = tw_emit_rounding(graph, pair->quantize, pair->quantize->in[0], grid);
    tw_graph_remove_node(graph, pair->quantize);
    tw_graph_remove_node(graph, pair->dequantize);
    pair->dequantize = rounded->producer;
    pair->quantize = pair->dequantize->in[0]->producer;
    for (int i = 0; i < pair->reader_count; i++)
        pair->readers[i].rounded = rounded;
    return tw_ranges_set(r->ranges, rounded->name, tw_grid_range(grid), err);
}

static tw_grid wide_grid(const tw_repairer *r, const tw_tensor *tensor)
{
    tw_range seen = {0, 0};
    tw_ranges_find(r->ranges, tensor->name, &seen);
    tw_grid grid =
        tw_wide_grid_covering((tw_range){seen.min * wide_headroom, seen.max * wide_headroom},
                              r->choice->symmetric && seen.min < 0);
    const tw_statistics *stats = tensor->id < r->surveyed_count ? &r->survey[tensor->id] : NULL;
    if (stats && stats->histogram && !stats->saw_fraction)
        tw_grid_fit_integers(&grid);
    return grid;
}

/* Contractions get 16 bits, and all other readers the 32 that the tensor was computed in. */
static tw_status widen_pair(tw_repairer *r, tw_qdq_pair *pair, tw_error *err)
{
    tw_grid grid = wide_grid(r, pair->quantize->in[0]);
    TW_TRY(tw_set_grid(r, pair, &grid, err));
    pair->bits = 32;
    pair->follows = false;
    for (tw_switch *s = pair->readers; s < pair->readers + pair->reader_count; s++) {
        if (tw_switch_is_contracted(s))
            pair->bits = 16;
        else
            s->rounded = s->exact;
    }
    return TW_OK;
}

static int least_bits(const tw_pair_family *family)
{
    int bits = 32;
    for (int i = 0; i < family->count; i++)
        bits = (int)tw_min(bits, family->pairs[i]->bits);
    return bits;
}

static tw_status widen_family(tw_repairer *r, const tw_pair_family *family, tw_error *err)
{
    for (int i = 0; i < family->count; i++)
        if (family->pairs[i]->bits == 8)
            TW_TRY(widen_pair(r, family->pairs[i], err));
    return TW_OK;
}

/* Whether every contraction that reads the family has weights that may get 16 bits. */
static bool can_stay_unrounded(const tw_repairer *r, const tw_pair_family *family)
{
    for (int i = 0; i < family->count; i++) {
        const tw_qdq_pair *pair = family->pairs[i];
        for (const tw_switch *s = pair->readers; s < pair->readers + pair->reader_count; s++) {
            const tw_constant_operand *weights = tw_weights_beside(&r->trials.sources, s);
            if (tw_switch_is_contracted(s) && (!weights || (weights->bits == 4 && !r->has_target)))
                return false;
        }
    }
    return least_bits(family) == 16;
}

/* The device takes such an operand in 24 bits, when the weights beside it have 16. */
static void leave_unrounded(tw_repairer *r, tw_qdq_pair *pair)
{
    pair->bits = 32;
    for (tw_switch *s = pair->readers; s < pair->readers + pair->reader_count; s++) {
        tw_constant_operand *weights = tw_weights_beside(&r->trials.sources, s);
        while (weights && weights->bits < 16)
            widen_weights(r, weights);
        s->rounded = s->exact;
    }
}

/* Whether the options set the bits of a node that computes or reads one of the pairs. */
static bool is_chosen(const tw_repairer *r, const tw_pair_family *family)
{
    for (int i = 0; i < family->count; i++) {
        const tw_qdq_pair *pair = family->pairs[i];
        if (tw_activation_bits(r->choice, tw_computing_layer(pair->quantize->in[0])))
            return true;
        for (int k = 0; k < pair->reader_count; k++)
            if (tw_activation_bits(r->choice, pair->readers[k].node))
                return true;
    }
    return false;
}

tw_status tw_widen_chosen(tw_repairer *r, tw_error *err)
{
    const tw_error_sources *sources = &r->trials.sources;
    for (const tw_error_source *s = sources->items; s < sources->items + sources->count; s++)
        if (r->choice->activation_bits == 16 && is_chosen(r, &s->family))
            TW_TRY(widen_family(r, &s->family, err));
    return TW_OK;
}

tw_repair_action tw_next_action(const tw_repairer *r, const tw_error_source *source)
{
    if (source->operand) {
        /* Only a target overrules the choice of 4 bits. */
        int bits = source->operand->bits;
        return bits == 8 || (bits == 4 && r->has_target) ? TW_WIDEN_WEIGHTS : TW_NO_ACTION;
    }
    if (tw_can_equalize(r, source->family.pairs[0]))
        return TW_EQUALIZE;
    if (!r->has_target && is_chosen(r, &source->family))
        return TW_NO_ACTION;
    if (source->family.pairs[0]->bits == 8)
        return TW_WIDEN;
    return can_stay_unrounded(r, &source->family) ? TW_LEAVE_UNROUNDED : TW_NO_ACTION;
}

tw_status tw_repair_source(tw_repairer *r, const tw_error_source *source, tw_error *err)
{
    const tw_pair_family *family = &source->family;
    const tw_tensor *tensor = source->operand ? NULL : family->pairs[0]->quantize->in[0];
    switch (tw_next_action(r, source)) {
    case TW_NO_ACTION:
        break;
    case TW_WIDEN_WEIGHTS:
        widen_weights(r, source->operand);
        break;
    case TW_EQUALIZE:
        note(r, tensor, "equalised channels");
        return tw_equalize_pair(r, family->pairs[0], err);
    case TW_WIDEN:
        TW_TRY(widen_family(r, family, err));
        note(r, tensor, least_bits(family) == 16 ? "16-bit result" : "32-bit result");
        break;
    case TW_LEAVE_UNROUNDED:
        note(r, tensor, "24-bit result");
        for (int i = 0; i < family->count; i++)
            leave_unrounded(r, family->pairs[i]);
        break;
    }
    return TW_OK;
}

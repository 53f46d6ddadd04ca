/* What can be done about one source of error, the cheapest first. */
#include "quant/edit.h"
#include "quant/repair_state.h"
#include "quant/rounding.h"
#include "quant/steps.h"

#include <math.h>

/* 16 bits can spare one for values that calibration did not see. */
static const double wide_headroom = 2;

/* Equalising must cut the mean squared step to this share. It magnifies by this much at most. */
static const double equalized_share = 0.5, most_magnification = 256;

static void note(tw_repairer *r, const tw_tensor *tensor, const char *action)
{
    const tw_node *layer = tw_computing_layer(tensor);
    *TW_PUSH(&r->trials.graph->arena, r->steps->items, r->steps->count) =
        (tw_repair_step){layer ? layer->name : tensor->name, action};
}

static void use_weights(tw_repairer *r, tw_constant_operand *operand, tw_tensor *integers,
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
    use_weights(r, operand, integers, scales);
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
static tw_status set_grid(tw_repairer *r, tw_qdq_pair *pair, const tw_grid *grid, tw_error *err)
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

static tw_grid grid_of(const tw_qdq_pair *pair)
{
    const tw_tensor *scale = pair->quantize->in[1], *zero = pair->quantize->in[2];
    return (tw_grid){zero->dtype, *(const float *)scale->data,
                     (int)tw_element_int(zero->dtype, zero->data, 0)};
}

/* An integer bias must keep the product of the input's and the weights' scales as its own. */
static void rescale_bias(tw_switch *bias, double growth)
{
    const tw_node *dequantize = bias->node ? bias->rounded->producer : NULL;
    for (int64_t i = 0; dequantize && i < tw_shape_count(&bias->rounded->shape); i++) {
        int32_t *word = (int32_t *)dequantize->in[0]->data + i;
        *word = (int32_t)fmax(fmin(rint(*word / growth), INT32_MAX), INT32_MIN);
        ((float *)dequantize->in[1]->data)[i] *= (float)growth;
    }
}

/* Exchanges each pair's grid with its entry in `grids`, where that has a scale. */
static tw_status swap_grids(tw_repairer *r, tw_grid *grids, tw_error *err)
{
    for (int i = 0; i < r->trials.sources.pair_count; i++) {
        tw_qdq_pair *pair = &r->trials.sources.pairs[i];
        if (grids[i].scale == 0)
            continue;
        tw_grid old = grid_of(pair);
        TW_TRY(set_grid(r, pair, &grids[i], err));
        grids[i] = old;
    }
    tw_round_all(&r->trials.sources, false);
    return TW_OK;
}

static void keep_unclipped(tw_repairer *r, const tw_grid *old_grids)
{
    const tw_error_sources *sources = &r->trials.sources;
    for (int i = 0; i < sources->pair_count; i++) {
        const tw_qdq_pair *pair = &sources->pairs[i];
        for (int k = 0; old_grids[i].scale > 0 && k < pair->reader_count; k++) {
            tw_constant_operand *weights = tw_weights_beside(sources, &pair->readers[k]);
            if (weights)
                rescale_bias(&weights->bias, (double)grid_of(pair).scale / old_grids[i].scale);
        }
    }
    *TW_PUSH(&r->trials.graph->arena, r->steps->items, r->steps->count) =
        (tw_repair_step){"throughout", "unclipped ranges"};
}

tw_status tw_try_unclipped(tw_repairer *r, double least_gain_db, tw_trial *trial, tw_error *err)
{
    const tw_error_sources *sources = &r->trials.sources;
    tw_grid *grids = TW_NEW(r->trials.scratch, tw_grid, sources->pair_count + 1);
    bool is_clipped = false;
    for (int i = 0; r->unclipped && i < sources->pair_count; i++) {
        const tw_qdq_pair *pair = &sources->pairs[i];
        int id = pair->quantize->in[0]->id;
        if (pair->bits == 8 && id < r->surveyed_count && r->unclipped[id].quantized &&
            r->unclipped[id].grid.scale != grid_of(pair).scale) {
            grids[i] = r->unclipped[id].grid;
            is_clipped = true;
        }
    }
    r->unclipped = NULL;
    if (!is_clipped)
        return TW_OK;
    tw_trial unclipped;
    TW_TRY(swap_grids(r, grids, err));
    TW_TRY(tw_try_graph(&r->trials, &unclipped, err));
    if (!(unclipped.worst_db > trial->worst_db + least_gain_db))
        return swap_grids(r, grids, err);
    *trial = unclipped;
    keep_unclipped(r, grids);
    return TW_OK;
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
    TW_TRY(set_grid(r, pair, &grid, err));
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

/* Fewer bits than 32, if any of the pairs has them. */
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

/* Whether every contraction that reads the family has constant weights, and one does. */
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

static tw_constant_operand *depthwise_layer(const tw_repairer *r, const tw_switch *reader)
{
    tw_constant_operand *weights = tw_weights_beside(&r->trials.sources, reader);
    return weights && tw_node_is(reader->node, "Conv") && weights->shape.cells == 1 ? weights
                                                                                    : NULL;
}

/* Each output of a depthwise convolution reads one channel, so its scale can undo any factor. */
typedef struct equalization {
    tw_channels channels;
    float *factors; /* to divide by */
    tw_range range; /* after that */
} equalization;

static bool plan_equalization(const tw_repairer *r, const tw_qdq_pair *pair, equalization *e)
{
    if (pair->is_equalized || pair->bits > 8 || pair->reader_count == 0)
        return false;
    for (int i = 0; i < pair->reader_count; i++)
        if (!depthwise_layer(r, &pair->readers[i]))
            return false;
    *e = (equalization){.channels = depthwise_layer(r, pair->readers)->shape.in};
    const tw_statistics *stats = &r->survey[pair->quantize->in[0]->id];
    const tw_moments *moments = tw_survey_moments(stats, e->channels);
    double largest = fmax(-stats->min, stats->max), squares = 0;
    if (!moments || !(largest > 0))
        return false;
    e->factors = TW_NEW(r->trials.scratch, float, e->channels.count);
    for (int64_t c = 0; c < e->channels.count; c++) {
        double reach = fmaxf(fmaxf(-moments[c].min, moments[c].max), 0);
        double factor = e->factors[c] = (float)(reach / largest + 1 / most_magnification);
        e->range = (tw_range){fmin(e->range.min, moments[c].min / factor),
                              fmax(e->range.max, moments[c].max / factor)};
        squares += factor * factor / (double)e->channels.count;
    }
    double growth = tw_grid_covering(e->range, r->choice->symmetric).scale /
                    *(const float *)pair->quantize->in[1]->data;
    return squares * growth * growth < equalized_share;
}

static void scale_depthwise(tw_repairer *r, tw_constant_operand *layer, const float *factors)
{
    tw_weights *w = &layer->shape;
    const tw_node *dequantize = layer->weights.rounded->producer;
    const tw_tensor *old = layer->weights.exact;
    layer->weights.exact =
        tw_new_constant(r->trials.graph, old, "equalized", TW_FLOAT, &old->shape, old->data);
    w->data = layer->weights.exact->data;
    float *scales = tw_arena_copy(r->trials.scratch, dequantize->in[1]->data,
                                  tw_tensor_bytes(dequantize->in[1]));
    for (int64_t i = 0; i < w->rows; i++) {
        tw_weight_row row = tw_weights_row(w, i);
        scales[i] *= factors[row.in];
        for (int64_t tap = 0; tap < w->taps; tap++)
            row.data[tap] *= factors[row.in];
    }
    use_weights(r, layer, dequantize->in[0], scales);
}

static tw_status equalize(tw_repairer *r, tw_qdq_pair *pair, const equalization *e, tw_error *err)
{
    tw_tensor *tensor = pair->quantize->in[0];
    tw_shape shape = {tensor->shape.rank, {0}};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = axis == 1 ? e->channels.count : 1;
    tw_tensor *inverses =
        tw_new_constant(r->trials.graph, tensor, "factors", TW_FLOAT, &shape, NULL);
    for (int64_t c = 0; c < e->channels.count; c++)
        ((float *)inverses->data)[c] = 1 / e->factors[c];
    tw_tensor *scaled = tw_new_tensor(r->trials.graph, tensor, "equalized", TW_FLOAT);
    tw_emit(r->trials.graph, pair->quantize, "Mul", scaled, tensor, inverses, NULL);
    pair->quantize->in[0] = scaled;
    pair->is_equalized = true;
    for (tw_switch *s = pair->readers; s < pair->readers + pair->reader_count; s++) {
        s->exact = scaled;
        scale_depthwise(r, depthwise_layer(r, s), e->factors);
    }
    TW_TRY(tw_ranges_set(r->ranges, scaled->name, e->range, err));
    tw_grid grid = tw_grid_covering(e->range, r->choice->symmetric);
    return set_grid(r, pair, &grid, err);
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
    if (plan_equalization(r, source->family.pairs[0], &(equalization){0}))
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
    equalization e;
    switch (tw_next_action(r, source)) {
    case TW_NO_ACTION:
        break;
    case TW_WIDEN_WEIGHTS:
        widen_weights(r, source->operand);
        break;
    case TW_EQUALIZE:
        note(r, tensor, "equalised channels");
        return plan_equalization(r, family->pairs[0], &e) ? equalize(r, family->pairs[0], &e, err)
                                                          : TW_OK;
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

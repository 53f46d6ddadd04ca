/*
 * A range of least error clips a tensor's rare large values. In some models, transformers above
 * all, just those matter, and then it is better to clip nothing. That costs the device nothing.
 */
#include "quant/repair_state.h"

#include <math.h>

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
        TW_TRY(tw_set_grid(r, pair, &grids[i], err));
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
    tw_note_step(r, "throughout", "unclipped ranges");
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

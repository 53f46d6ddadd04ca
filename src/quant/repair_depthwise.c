/* Equalises the channels before depthwise convolutions, in a graph that is quantized already. */
#include "quant/edit.h"
#include "quant/repair_state.h"

#include <math.h>

/* Equalising must cut the mean squared step to this share. It magnifies by this much at most. */
static const double equalized_share = 0.5, most_magnification = 256;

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
    tw_use_weights(r, layer, dequantize->in[0], scales);
}

bool tw_can_equalize(const tw_repairer *r, const tw_qdq_pair *pair)
{
    return plan_equalization(r, pair, &(equalization){0});
}

tw_status tw_equalize_pair(tw_repairer *r, tw_qdq_pair *pair, tw_error *err)
{
    equalization plan, *e = &plan;
    if (!plan_equalization(r, pair, e))
        return TW_OK;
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
    return tw_set_grid(r, pair, &grid, err);
}

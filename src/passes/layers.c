/*
 * Folds into a Conv, ConvTranspose or Gemm what scales and shifts each channel of its result:
 * BatchNormalization, or the Mul and Add that a frozen one exports as. A Conv also takes over a Pad
 * of zeros before it.
 */
#include "passes/rewrite.h"

#include <math.h>
#include <string.h>

typedef struct affine {
    double scale, shift;
} affine;

static int64_t channel_count(const tw_node *layer)
{
    return layer->out[0]->shape.dims[1];
}

/* Whether a constant varies only along the channels of `like` when broadcast to it. */
static bool is_per_channel(const tw_tensor *constant, const tw_shape *like)
{
    if (!tw_is_float_constant(constant) || constant->shape.rank > like->rank)
        return false;
    for (int i = 0, axis = like->rank - constant->shape.rank; axis < like->rank; i++, axis++)
        if (constant->shape.dims[i] != 1 && (axis != 1 || constant->shape.dims[i] != like->dims[1]))
            return false;
    return true;
}

static double channel_value(const tw_tensor *constant, int64_t channel)
{
    return ((const float *)constant->data)[channel % tw_shape_count(&constant->shape)];
}

static bool can_absorb(const tw_node *layer)
{
    bool takes_bias = tw_has_role(layer, TW_ROLE_CONTRACTION) && layer->op->max_inputs > 2;
    if (!takes_bias || layer->unresolved)
        return false;
    const tw_tensor *bias = tw_node_input(layer, 2);
    if (!tw_is_float_constant(layer->in[1]) || !tw_shape_count(&layer->in[1]->shape))
        return false;
    return !bias || (tw_node_is(layer, "Gemm") ? is_per_channel(bias, &layer->out[0]->shape)
                                               : tw_is_float_constant(bias));
}

static bool is_affine_of(const tw_node *node, const tw_tensor *x)
{
    if (node->unresolved || node->out_count != 1)
        return false;
    if (tw_node_is(node, "BatchNormalization")) {
        for (int i = 1; i < node->in_count; i++)
            if (!tw_is_float_constant(node->in[i]) ||
                tw_shape_count(&node->in[i]->shape) != x->shape.dims[1])
                return false;
        return !tw_attr_int(node, "training_mode", 0);
    }
    bool scales = tw_node_is(node, "Mul") || (tw_node_is(node, "Div") && node->in[0] == x);
    return (scales || tw_has_trait(node, TW_OP_SUMS)) &&
           is_per_channel(tw_input_beside(node, x), &x->shape);
}

static affine affine_of(const tw_node *node, int64_t channel)
{
    if (tw_node_is(node, "BatchNormalization")) {
        double variance = channel_value(node->in[4], channel);
        double scale = channel_value(node->in[1], channel) /
                       sqrt(variance + tw_attr_float(node, "epsilon", 1e-5f));
        return (affine){scale, channel_value(node->in[2], channel) -
                                   scale * channel_value(node->in[3], channel)};
    }
    bool constant_first = node->in[0]->data != NULL;
    double value = channel_value(node->in[!constant_first], channel);
    if (tw_node_is(node, "Sub"))
        return constant_first ? (affine){-1, value} : (affine){1, -value};
    if (tw_node_is(node, "Add"))
        return (affine){1, value};
    return (affine){tw_node_is(node, "Mul") ? value : 1 / value, 0};
}

static void scale_weights(tw_graph *graph, tw_node *layer, const affine *maps)
{
    tw_tensor *weights = layer->in[1];
    if (weights->user_count > 1 || tw_is_pinned(weights))
        weights = tw_use_constant(graph, layer, 1, TW_FLOAT, &weights->shape, weights->data);
    int64_t rows = weights->shape.dims[0], columns = weights->shape.dims[1];
    int64_t taps = tw_shape_count(&weights->shape) / (rows * columns);
    bool by_row = layer->op->weight_axis(layer) == 0;
    int64_t rows_in_group = by_row ? rows : rows / (channel_count(layer) / columns);
    float *w = weights->data;
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t column = 0; column < columns; column++) {
            double scale = maps[by_row ? row : row / rows_in_group * columns + column].scale;
            for (int64_t tap = 0; tap < taps; tap++, w++)
                *w = (float)(*w * scale);
        }
    }
}

static void absorb(tw_graph *graph, tw_node *layer, tw_node *node)
{
    int64_t channels = channel_count(layer);
    affine *maps = TW_NEW(&graph->arena, affine, channels);
    bool scales = false;
    for (int64_t c = 0; c < channels; c++) {
        maps[c] = affine_of(node, c);
        scales |= maps[c].scale != 1;
        if (!isfinite(maps[c].scale) || !isfinite(maps[c].shift))
            return;
    }
    tw_graph_remove_node(graph, node);
    layer->out[0] = node->out[0];
    layer->out[0]->producer = layer;
    if (scales)
        scale_weights(graph, layer, maps);
    const tw_tensor *old = tw_node_input(layer, 2);
    double beta = tw_attr_float(layer, "beta", 1);
    float *bias =
        tw_use_constant(graph, layer, 2, TW_FLOAT, &(tw_shape){1, {channels}}, NULL)->data;
    for (int64_t c = 0; c < channels; c++)
        bias[c] = (float)((old ? beta * channel_value(old, c) : 0) * maps[c].scale + maps[c].shift);
    tw_node_remove_attr(layer, "beta");
}

static void absorb_padding(tw_graph *graph, tw_node *conv)
{
    const tw_node *pad = tw_made_by(conv->in[0], "Pad");
    const char *automatic = tw_attr_string(conv, "auto_pad", "NOTSET");
    if (!pad || conv->in[0]->is_kept || strncmp(automatic, "SAME", 4) == 0 ||
        strcmp(tw_attr_string(pad, "mode", "constant"), "constant") != 0 ||
        (tw_node_input(pad, 2) && !tw_is_all(pad->in[2], 0)) || tw_node_input(pad, 3) ||
        !tw_shape_count(&pad->in[0]->shape))
        return;
    const tw_attr *own = tw_attr_find(conv, "pads", TW_ATTR_INTS);
    int rank = conv->in[0]->shape.rank, count = 0;
    if (own && (own->count != 2 * (rank - 2) || strcmp(automatic, "VALID") == 0))
        return;
    int64_t pads[2 * TW_MAX_RANK];
    for (int i = 0; i < 2 * rank; i++) {
        int64_t amount = tw_element_int(pad->in[1]->dtype, pad->in[1]->data, i);
        if (amount < 0 || (amount > 0 && i % rank < 2))
            return;
        if (i % rank >= 2) {
            pads[count] = amount + (own ? own->ints[count] : 0);
            count++;
        }
    }
    tw_use(graph, conv, 0, pad->in[0]);
    tw_set_ints(graph, conv, "pads", pads, count);
    tw_node_remove_attr(conv, "auto_pad");
}

tw_status tw_fold_into_layers(tw_graph *graph, tw_error *err)
{
    (void)err;
    for (tw_node *node = graph->first; node; node = node->next) {
        if (tw_node_is(node, "Conv") && !node->unresolved)
            absorb_padding(graph, node);
        for (int i = 0; i < tw_min(node->in_count, 2); i++) {
            tw_node *layer = node->in[i] ? node->in[i]->producer : NULL;
            if (can_absorb(layer) && tw_only_user(node->in[i]) == node &&
                is_affine_of(node, node->in[i]))
                absorb(graph, layer, node);
        }
    }
    return TW_OK;
}

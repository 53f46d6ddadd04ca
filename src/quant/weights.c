/* Rounds the constant operands of contractions: weights to 8 or 4 bits a channel, biases to 32. */
#include "quant/edit.h"
#include "quant/rounding.h"
#include "quant/steps.h"

#include <math.h>
#include <string.h>

/* Half of int32, which leaves the other half to the sum of products. */
static const double largest_bias = 1 << 30;

typedef struct rounding {
    tw_graph *graph;
    const tw_site *sites;
    const tw_statistics *survey;
    tw_arena *scratch;
    const tw_precision *choice;
    tw_tensor **rounded; /* by a float constant's id: its last dequantized form */
} rounding;

tw_tensor *tw_dequantize(tw_graph *graph, tw_node *before, const tw_tensor *like,
                         tw_tensor *integers, const float *scales, int64_t axis)
{
    tw_shape shape = axis < 0 ? (tw_shape){0} : (tw_shape){1, {like->shape.dims[axis]}};
    tw_tensor *out = tw_new_tensor(graph, like, "dequantized", TW_FLOAT);
    tw_node *node =
        tw_emit(graph, before, "DequantizeLinear", out, integers,
                tw_new_constant(graph, like, "scale", TW_FLOAT, &shape, scales),
                tw_new_constant(graph, like, "zero_point", integers->dtype, &shape, NULL));
    if (axis >= 0)
        tw_node_set_int(graph, node, "axis", axis);
    return out;
}

tw_tensor *tw_round_whole(tw_graph *graph, tw_node *before, const tw_tensor *constant, int bits,
                          bool symmetric)
{
    const float *values = constant->data;
    int64_t count = tw_shape_count(&constant->shape);
    tw_range range = {0, 0};
    for (int64_t i = 0; i < count; i++)
        range = (tw_range){fmin(range.min, values[i]), fmax(range.max, values[i])};
    tw_grid grid =
        bits == 8 ? tw_grid_covering(range, symmetric) : tw_wide_grid_covering(range, symmetric);
    tw_tensor *codes =
        tw_new_constant(graph, constant, "quantized", grid.dtype, &constant->shape, NULL);
    for (int64_t i = 0; i < count; i++)
        tw_set_element_int(grid.dtype, codes->data, i, tw_grid_round(&grid, values[i]));
    tw_tensor *rounded = tw_dequantize(graph, before, constant, codes, &grid.scale, -1);
    tw_set_element_int(grid.dtype, rounded->producer->in[2]->data, 0, grid.zero_point);
    return rounded;
}

/* Weights too small beside their bias can afford the coarser scale that the bias needs. */
static void make_room_for_bias(const tw_weights *w, const float *bias, float input_scale,
                               float *scales)
{
    for (int64_t out = 0; out < w->out.count; out++) {
        float *scale = &scales[out % tw_weight_scale_count(w)];
        *scale = fmaxf(*scale, (float)(fabsf(bias[out]) / largest_bias / input_scale));
    }
}

/* Weights that several nodes share are stored once, unless a bias changed their scales. */
static tw_tensor *stored_weights(rounding *r, tw_node *node, const tw_weights *w,
                                 const int8_t *bytes, const float *scales)
{
    const tw_tensor *weights = node->in[1];
    tw_tensor **last = &r->rounded[weights->id];
    if (*last && tw_attr_int((*last)->producer, "axis", -1) == w->output_axis &&
        memcmp((*last)->producer->in[1]->data, scales, tw_weight_scale_count(w) * sizeof *scales) ==
            0)
        return *last;
    tw_tensor *stored =
        tw_new_constant(r->graph, weights, "quantized", TW_INT8, &weights->shape, bytes);
    return *last = tw_dequantize(r->graph, node, weights, stored, scales, w->output_axis);
}

static void round_bias(rounding *r, tw_node *node, const tw_weights *w, const float *weight_scales,
                       float input_scale)
{
    const tw_tensor *bias = node->in[2];
    float *scales = TW_NEW(r->scratch, float, w->out.count);
    tw_tensor *words = tw_new_constant(r->graph, bias, "quantized", TW_INT32, &bias->shape, NULL);
    for (int64_t out = 0; out < w->out.count; out++) {
        scales[out] = input_scale * weight_scales[out % tw_weight_scale_count(w)];
        double level = rint(((const float *)bias->data)[out] / (double)scales[out]);
        ((int32_t *)words->data)[out] = (int32_t)fmax(fmin(level, INT32_MAX), INT32_MIN);
    }
    node->in[2] = tw_dequantize(r->graph, node, bias, words, scales, 0);
}

static void round_contraction(rounding *r, tw_node *node, const tw_weights *w)
{
    const tw_site *input = &r->sites[node->in[0]->id];
    float *bias = tw_own_bias(r->graph, node, w);
    bool integer_bias = bias && input->quantized && !tw_node_is(node, "MatMul");
    int bits = tw_weight_bits(r->choice, node);
    float *scales = tw_choose_weight_scales(w, bits, r->scratch);
    if (integer_bias)
        make_room_for_bias(w, bias, input->grid.scale, scales);

    const tw_statistics *stats = &r->survey[node->in[0]->id];
    const tw_moments *moments = tw_survey_moments(stats, w->in);
    /* Shared weights are stored once, so they cannot be fitted to one reader's inputs. */
    bool fits = moments && w->groups == 1 && node->in[1]->user_count <= 1;
    int8_t *bytes = tw_round_weights(w, bits, scales, fits ? stats->excerpt : NULL, r->scratch);

    /* A transposed convolution's outputs each see only some of the taps. */
    if (bias && moments && !tw_node_is(node, "ConvTranspose")) {
        double *means = TW_NEW(r->scratch, double, w->in.count);
        for (int64_t c = 0; c < w->in.count; c++)
            means[c] = tw_moments_mean(&moments[c]);
        tw_correct_bias(w, scales, bytes, means, bias, r->scratch);
    }

    node->in[1] = stored_weights(r, node, w, bytes, scales);
    if (integer_bias)
        round_bias(r, node, w, scales, input->grid.scale);
}

void tw_quantize_weights(tw_graph *graph, const tw_site *sites, const tw_statistics *survey,
                         const tw_precision *choice, tw_arena *scratch)
{
    rounding r = {graph,   sites,  survey,
                  scratch, choice, TW_NEW(scratch, tw_tensor *, graph->tensor_count)};
    for (tw_node *node = graph->first; node; node = node->next) {
        tw_weights weights;
        if (tw_find_weights(node, &weights))
            round_contraction(&r, node, &weights);
        /* A constant on the left is like an activation. */
        for (int i = 0; tw_has_role(node, TW_ROLE_CONTRACTION) && i < 2; i++)
            if (tw_is_float_constant(node->in[i]))
                node->in[i] =
                    tw_round_whole(graph, node, node->in[i], 8, choice->symmetric || i == 1);
    }
}

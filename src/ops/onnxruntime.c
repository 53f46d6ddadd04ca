/* The fused operators that onnxruntime's optimizers write, as their standard steps. */
#include "ops/rewrites.h"

#include <math.h>
#include <string.h>

#define MICROSOFT "com.microsoft"

enum { MOST_PARAMETERS = 2 };
enum { MASK_LENGTHS = 1, EMBEDDING_SUM = 2, SKIP_SUM = 3 }; /* outputs */

static const float default_epsilon = 1e-12f, default_mask_value = -10000;

/* The node without its activation, on its first inputs. */
static tw_tensor *add_unfused(tw_steps *s, const char *op_type)
{
    tw_step_inputs in = {s->node->in, (int)tw_min(s->node->in_count, 3)};
    return tw_step(s, op_type, in, tw_steps_own_attrs(s, "activation"));
}

static const struct fused_activation {
    const char *op_type;
    int parameter_count;
    const char *attributes[MOST_PARAMETERS]; /* NULL where a parameter is an input */
} fused_activations[] = {
    {"Identity", 0, {0}},
    {"Relu", 0, {0}},
    {"Sigmoid", 0, {0}},
    {"Softplus", 0, {0}},
    {"Softsign", 0, {0}},
    {"Tanh", 0, {0}},
    {"Clip", 2, {0}},
    {"Elu", 1, {"alpha"}},
    {"HardSigmoid", 2, {"alpha", "beta"}},
    {"LeakyRelu", 1, {"alpha"}},
    {"Selu", 2, {"alpha", "gamma"}},
    {"ThresholdedRelu", 1, {"alpha"}},
};

/* FusedConv lists its activation's parameters, and FusedGemm names them. NULL if it is not given.
 */
static const float *parameter_of(tw_steps *s, const struct fused_activation *kind, int index)
{
    const tw_attr *list = tw_attr_find(s->node, "activation_params", TW_ATTR_FLOATS);
    if (list || !kind->attributes[index])
        return list && index < list->count ? &list->floats[index] : NULL;
    const char *name = tw_arena_printf(&s->graph->arena, "activation_%s", kind->attributes[index]);
    const tw_attr *named = tw_attr_find(s->node, name, TW_ATTR_FLOAT);
    return named ? named->floats : NULL;
}

static tw_status give_activated(tw_steps *s, tw_tensor *x, tw_error *err)
{
    const char *name = tw_attr_string(s->node, "activation", "Identity");
    const struct fused_activation *kind = NULL;
    for (size_t i = 0; i < sizeof fused_activations / sizeof *fused_activations; i++)
        if (!strcmp(fused_activations[i].op_type, name))
            kind = &fused_activations[i];
    TW_SUPPORT(kind, "its activation '%s' is not supported", name);
    tw_tensor *in[1 + MOST_PARAMETERS] = {x};
    tw_attr attrs[MOST_PARAMETERS + 1] = {0}, *next = attrs;
    for (int i = 0; i < tw_min(kind->parameter_count, MOST_PARAMETERS); i++) {
        const float *value = parameter_of(s, kind, i);
        if (value && kind->attributes[i])
            *next++ = (tw_attr){kind->attributes[i], TW_ATTR_FLOAT, 1, .floats = value};
        else if (value)
            in[1 + i] = tw_step_scalar(s, TW_FLOAT, *value);
    }
    return tw_steps_give(s, 0, tw_step(s, name, (tw_step_inputs){in, 1 + MOST_PARAMETERS}, attrs));
}

static tw_status expand_fused_conv(tw_steps *s, tw_error *err)
{
    return give_activated(s, tw_step_add(s, add_unfused(s, "Conv"), tw_node_input(s->node, 3)),
                          err);
}

static tw_status expand_fused_gemm(tw_steps *s, tw_error *err)
{
    return give_activated(s, add_unfused(s, "Gemm"), err);
}

/* To transpose the batch is to move the first axis to just before the last. */
static tw_tensor *matmul_operand(tw_steps *s, int index, const char *batch_switch,
                                 const char *matrix_switch)
{
    tw_tensor *x = s->node->in[index];
    if (x->shape.rank > 2 && tw_attr_int(s->node, batch_switch, 0))
        x = tw_step_move_axis(s, x, 0, -2);
    if (x->shape.rank > 1 && tw_attr_int(s->node, matrix_switch, 0))
        x = tw_step_move_axis(s, x, -1, -2);
    return x;
}

static tw_status expand_fused_matmul(tw_steps *s, tw_error *err)
{
    (void)err;
    tw_tensor *a = matmul_operand(s, 0, "transBatchA", "transA");
    tw_tensor *y = tw_step_binary(s, "MatMul", a, matmul_operand(s, 1, "transBatchB", "transB"));
    return tw_steps_give(s, 0, tw_step_number(s, "Mul", y, tw_attr_float(s->node, "alpha", 1)));
}

static tw_status expand_quick_gelu(tw_steps *s, tw_error *err)
{
    (void)err;
    tw_tensor *x = s->node->in[0];
    tw_tensor *steep = tw_step_number(s, "Mul", x, tw_attr_float(s->node, "alpha", 1.702f));
    return tw_steps_give(s, 0, tw_step_multiply(s, x, tw_step_unary(s, "Sigmoid", steep)));
}

/* x (1 + curve) / 2. A later pass fuses it into Gelu, and raises the opset for that. */
static tw_status give_gated(tw_steps *s, tw_tensor *x, tw_tensor *curve)
{
    tw_tensor *twice = tw_step_multiply(s, x, tw_step_number(s, "Add", curve, 1));
    return tw_steps_give(s, 0, tw_step_number(s, "Mul", twice, 0.5));
}

static tw_status expand_gelu(tw_steps *s, tw_error *err)
{
    (void)err;
    tw_tensor *x = tw_step_add(s, s->node->in[0], tw_node_input(s->node, 1));
    return give_gated(s, x, tw_step_unary(s, "Erf", tw_step_number(s, "Mul", x, M_SQRT1_2)));
}

static tw_status expand_fast_gelu(tw_steps *s, tw_error *err)
{
    (void)err;
    tw_tensor *x = tw_step_add(s, s->node->in[0], tw_node_input(s->node, 1));
    tw_tensor *cube = tw_step_number(s, "Pow", x, 3);
    tw_tensor *sum = tw_step_add(s, x, tw_step_number(s, "Mul", cube, 0.044715));
    return give_gated(s, x, tw_step_unary(s, "Tanh", tw_step_number(s, "Mul", sum, sqrt(M_2_PI))));
}

static tw_tensor *row_means(tw_steps *s, tw_tensor *x)
{
    return tw_step_reduce_axes(s, "ReduceMean", x, 1u << x->shape.rank >> 1);
}

/* A later pass fuses these two into norms, likewise. */
static tw_tensor *rms_norm(tw_steps *s, tw_tensor *x, tw_tensor *scale, float epsilon)
{
    tw_tensor *power = row_means(s, tw_step_number(s, "Pow", x, 2));
    power = tw_step_number(s, "Add", power, tw_attr_float(s->node, "epsilon", epsilon));
    return tw_step_multiply(s, tw_step_binary(s, "Div", x, tw_step_unary(s, "Sqrt", power)), scale);
}

static tw_tensor *layer_norm(tw_steps *s, tw_tensor *x, tw_tensor *scale, tw_tensor *bias)
{
    x = tw_step_binary(s, "Sub", x, row_means(s, x));
    return tw_step_add(s, rms_norm(s, x, scale, default_epsilon), bias);
}

static tw_status expand_simplified_norm(tw_steps *s, tw_error *err)
{
    tw_tensor *x = s->node->in[0];
    int axis;
    TW_TRY(tw_read_axis(s->node, -1, &axis, err));
    TW_SUPPORT(axis == x->shape.rank - 1, "its axis is not the last");
    return tw_steps_give(s, 0, rms_norm(s, x, s->node->in[1], 1e-5f));
}

static tw_status expand_skip_norm(tw_steps *s, tw_error *err)
{
    (void)err;
    const tw_node *node = s->node;
    bool is_rms = strstr(node->op_type, "Simplified");
    /* The bias goes first, to join the layer that it came from. */
    tw_tensor *sum = tw_step_add(s, node->in[0], tw_node_input(node, is_rms ? 3 : 4));
    sum = tw_step_add(s, sum, node->in[1]);
    tw_steps_give(s, SKIP_SUM, sum);
    return tw_steps_give(s, 0,
                         is_rms ? rms_norm(s, sum, node->in[2], default_epsilon)
                                : layer_norm(s, sum, node->in[2], tw_node_input(node, 3)));
}

static tw_status expand_embedding_norm(tw_steps *s, tw_error *err)
{
    enum { WORDS, SEGMENTS, WORD_TABLE, PLACE_TABLE, SEGMENT_TABLE, SCALE, BIAS, MASK, PLACES };
    tw_tensor *in[PLACES + 1];
    for (int i = 0; i <= PLACES; i++)
        in[i] = tw_node_input(s->node, i);
    const tw_shape *words = &in[WORDS]->shape;
    TW_REQUIRE(words->rank == 2 && in[WORD_TABLE] && in[PLACE_TABLE] && in[SCALE],
               "it needs a matrix of words, two tables and a scale");
    tw_tensor *places = in[PLACES] ? in[PLACES] : tw_step_positions(s, words->dims[1], 0);
    tw_tensor *sum = tw_step_gather(s, in[WORD_TABLE], in[WORDS], 0);
    sum = tw_step_add(s, sum, tw_step_gather(s, in[PLACE_TABLE], places, 0));
    if (in[SEGMENTS] && in[SEGMENT_TABLE])
        sum = tw_step_add(s, sum, tw_step_gather(s, in[SEGMENT_TABLE], in[SEGMENTS], 0));
    tw_steps_give(s, EMBEDDING_SUM, sum);
    tw_steps_give(s, MASK_LENGTHS,
                  in[MASK] ? tw_step_reduce(s, "ReduceSum", in[MASK], 1)
                           : tw_step_filled(s, TW_INT32, TW_DIMS(words->dims[0]), 0));
    return tw_steps_give(s, 0, layer_norm(s, sum, in[SCALE], in[BIAS]));
}

/* Queries, keys and values each have their heads side by side: [batch, tokens, width]. */
typedef struct attention {
    tw_tensor *parts[3];
    tw_tensor *bias; /* of all three parts, end to end */
    tw_tensor *mask, *score_bias, *past;
} attention;

/* A mask is each sequence's length, or has a 1 for each key to see, or for each query and key. */
static tw_status add_mask(tw_steps *s, tw_tensor *mask, tw_tensor **scores, tw_error *err)
{
    int64_t batch = (*scores)->shape.dims[0], keys = (*scores)->shape.dims[3];
    int rank = mask->shape.rank;
    TW_SUPPORT(rank >= 1 && rank <= 3 && mask->shape.dims[0] == batch &&
                   (rank == 1 || mask->shape.dims[rank - 1] == keys),
               "a mask of %s is not supported", tw_shape_format(&mask->shape).text);
    mask = tw_step_reshape(s, mask, TW_DIMS(batch, 1, -1, rank == 1 ? 1 : keys));
    tw_tensor *bar = rank == 1 ? tw_step_cast(s, tw_step_positions(s, keys, 0), mask->dtype)
                               : tw_step_scalar(s, mask->dtype, 0);
    tw_tensor *is_seen = tw_step_binary(s, "Greater", mask, bar);
    float hidden = tw_attr_float(s->node, "mask_filter_value", default_mask_value);
    *scores =
        tw_step_add(s, *scores, tw_step_mask(s, is_seen, tw_step_scalar(s, TW_FLOAT, 0), hidden));
    return TW_OK;
}

static tw_tensor *causal_term(tw_steps *s, int64_t tokens)
{
    tw_tensor *keys = tw_step_positions(s, tokens, 0);
    tw_tensor *is_seen = tw_step_binary(s, "LessOrEqual", keys, tw_step_column(s, keys, 1));
    return tw_step_mask(s, is_seen, tw_step_scalar(s, TW_FLOAT, 0), -INFINITY);
}

static tw_status attend(tw_steps *s, attention *a, tw_error *err)
{
    const tw_node *node = s->node;
    int64_t heads = tw_attr_int(node, "num_heads", 0), start = 0;
    TW_SUPPORT(!a->past && !tw_attr_int(node, "do_rotary", 0),
               "its cache and rotary embedding are not supported");
    for (int i = 0; i < 3; i++) {
        int64_t width = a->parts[i]->shape.dims[2];
        TW_SUPPORT(a->parts[i]->shape.rank == 3 && heads > 0 && width % heads == 0,
                   "its operands must have rank 3, and widths that its heads divide");
        tw_tensor *bias = a->bias ? tw_step_slice(s, a->bias, -1, start, start + width) : NULL;
        a->parts[i] = tw_step_split_heads(s, tw_step_add(s, a->parts[i], bias), heads);
        start += width;
    }
    double scale = tw_attr_float(node, "scale", 0);
    tw_tensor *y =
        tw_step_binary(s, "MatMul", a->parts[0], tw_step_move_axis(s, a->parts[1], 3, 2));
    y = tw_step_number(s, "Mul", y,
                       scale != 0 ? scale : 1 / sqrt((double)a->parts[0]->shape.dims[3]));
    y = tw_step_add(s, y, a->score_bias);
    if (a->mask)
        TW_TRY(add_mask(s, a->mask, &y, err));
    if (tw_attr_int(node, "unidirectional", 0)) {
        TW_SUPPORT(y->shape.dims[2] == y->shape.dims[3],
                   "it is causal, with more keys than queries");
        y = tw_step_add(s, y, causal_term(s, y->shape.dims[3]));
    }
    y = tw_step_binary(s, "MatMul", tw_step_unary(s, "Softmax", y), a->parts[2]);
    return tw_steps_give(s, 0, tw_step_join_heads(s, y));
}

/* Self-attention with its three projections. */
static tw_status expand_attention(tw_steps *s, tw_error *err)
{
    enum { INPUT, WEIGHTS, BIAS, MASK, PAST, SCORE_BIAS };
    const tw_node *node = s->node;
    tw_tensor *weights = node->in[WEIGHTS];
    const tw_attr *sizes = tw_attr_find(node, "qkv_hidden_sizes", TW_ATTR_INTS);
    TW_REQUIRE(weights->shape.rank == 2 && (!sizes || sizes->count == 3),
               "its weights are not a matrix in three parts");
    attention a = {.bias = tw_node_input(node, BIAS),
                   .mask = tw_node_input(node, MASK),
                   .score_bias = tw_node_input(node, SCORE_BIAS),
                   .past = tw_node_input(node, PAST)};
    for (int64_t i = 0, start = 0, all = weights->shape.dims[1]; i < 3; i++) {
        int64_t width = sizes ? tw_max(tw_min(sizes->ints[i], all), 0) : all / 3;
        tw_tensor *own = tw_step_slice(s, weights, 1, start, start + width);
        a.parts[i] = tw_step_binary(s, "MatMul", node->in[INPUT], own);
        start += width;
    }
    return attend(s, &a, err);
}

static tw_status expand_multi_head_attention(tw_steps *s, tw_error *err)
{
    enum { QUERIES, KEYS, VALUES, BIAS, MASK, SCORE_BIAS, PAST };
    const tw_node *node = s->node;
    attention a = {{node->in[QUERIES], tw_node_input(node, KEYS), tw_node_input(node, VALUES)},
                   tw_node_input(node, BIAS),
                   tw_node_input(node, MASK),
                   tw_node_input(node, SCORE_BIAS),
                   tw_node_input(node, PAST)};
    TW_SUPPORT(a.parts[KEYS] && a.parts[VALUES], "its packed operands are not supported");
    return attend(s, &a, err);
}

const tw_op tw_ops_onnxruntime[] = {
    {"Attention", MICROSOFT, TW_REWRITTEN(2, 7, expand_attention)},
    {"BiasGelu", MICROSOFT, TW_REWRITTEN(2, 2, expand_gelu)},
    {"EmbedLayerNormalization", MICROSOFT, TW_REWRITTEN(1, 9, expand_embedding_norm)},
    {"FastGelu", MICROSOFT, TW_REWRITTEN(1, 2, expand_fast_gelu)},
    {"FusedConv", MICROSOFT, TW_REWRITTEN(2, 4, expand_fused_conv)},
    {"FusedGemm", MICROSOFT, TW_REWRITTEN(2, 3, expand_fused_gemm)},
    {"FusedMatMul", MICROSOFT, TW_REWRITTEN(2, 2, expand_fused_matmul)},
    {"Gelu", MICROSOFT, TW_REWRITTEN(1, 1, expand_gelu)},
    {"MultiHeadAttention", MICROSOFT, TW_REWRITTEN(1, 10, expand_multi_head_attention)},
    {"QuickGelu", MICROSOFT, TW_REWRITTEN(1, 1, expand_quick_gelu)},
    {"SkipLayerNormalization", MICROSOFT, TW_REWRITTEN(3, 5, expand_skip_norm)},
    {"SkipSimplifiedLayerNormalization", MICROSOFT, TW_REWRITTEN(3, 4, expand_skip_norm)},
    /* onnxruntime puts this one in the standard domain. */
    {"SimplifiedLayerNormalization", TW_REWRITTEN(2, 2, expand_simplified_norm)},
    {0},
};

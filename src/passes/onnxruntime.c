/* The fused operators that onnxruntime's optimizers write, as their standard steps. */
#include "passes/steps.h"

#include <math.h>
#include <string.h>

#define MICROSOFT "com.microsoft"

enum { AXES_AS_INPUT_OPSET = 18, MOST_PARAMETERS = 2 };
enum { MASK_LENGTHS = 1, EMBEDDING_SUM = 2, SKIP_SUM = 3 }; /* outputs */

static const float default_epsilon = 1e-12f, default_mask_value = -10000;

/* The node without its activation, on its first inputs. */
static tw_tensor *add_unfused(tw_graph *graph, tw_node *node, const char *op_type)
{
    tw_node *plain = tw_add_before(graph, node, op_type, node->in[0]);
    for (int i = 1; i < 3; i++)
        if (tw_node_input(node, i))
            tw_use(graph, plain, i, node->in[i]);
    for (int i = 0; i < node->attr_count; i++)
        if (strncmp(node->attrs[i].name, "activation", strlen("activation")) != 0)
            tw_node_set_attr(graph, plain, &node->attrs[i]);
    return plain->out[0];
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

static const struct fused_activation *activation_of(const tw_node *node)
{
    for (size_t i = 0; i < sizeof fused_activations / sizeof *fused_activations; i++)
        if (!strcmp(fused_activations[i].op_type, tw_attr_string(node, "activation", "Identity")))
            return &fused_activations[i];
    return NULL;
}

static void set_float(tw_graph *graph, tw_node *node, const char *name, float value)
{
    tw_node_set_attr(graph, node, &(tw_attr){name, TW_ATTR_FLOAT, 1, .floats = &value});
}

static tw_tensor *expand_fused_conv(tw_graph *graph, tw_node *node)
{
    const struct fused_activation *kind = activation_of(node);
    const tw_attr *parameters = tw_attr_find(node, "activation_params", TW_ATTR_FLOATS);
    if (!kind || (parameters ? parameters->count : 0) < kind->parameter_count)
        return NULL;
    tw_tensor *y =
        tw_add_term(graph, node, add_unfused(graph, node, "Conv"), tw_node_input(node, 3));
    tw_node *activation = tw_add_before(graph, node, kind->op_type, y);
    for (int i = 0; parameters && i < kind->parameter_count; i++) {
        if (kind->attributes[i])
            set_float(graph, activation, kind->attributes[i], parameters->floats[i]);
        else
            tw_use(graph, activation, 1 + i, tw_scalar(graph, parameters->floats[i]));
    }
    return activation->out[0];
}

static tw_tensor *expand_fused_gemm(tw_graph *graph, tw_node *node)
{
    const struct fused_activation *kind = activation_of(node);
    if (!kind || (kind->parameter_count && !kind->attributes[0]))
        return NULL;
    tw_node *activation =
        tw_add_before(graph, node, kind->op_type, add_unfused(graph, node, "Gemm"));
    for (int i = 0; i < kind->parameter_count; i++) {
        const char *name = tw_arena_printf(&graph->arena, "activation_%s", kind->attributes[i]);
        if (tw_attr_find(node, name, TW_ATTR_FLOAT))
            set_float(graph, activation, kind->attributes[i], tw_attr_float(node, name, 0));
    }
    return activation->out[0];
}

/* To transpose the batch is to move the first axis to just before the last. */
static tw_tensor *matmul_operand(tw_graph *graph, tw_node *node, tw_tensor *x,
                                 const char *batch_switch, const char *matrix_switch)
{
    int rank = x->shape.rank;
    if (rank > 2 && tw_attr_int(node, batch_switch, 0)) {
        int64_t perm[TW_MAX_RANK];
        for (int i = 0; i < rank - 2; i++)
            perm[i] = i + 1;
        perm[rank - 2] = 0;
        perm[rank - 1] = rank - 1;
        x = tw_add_transpose(graph, node, x, perm, rank);
    }
    return tw_attr_int(node, matrix_switch, 0) ? tw_add_flip(graph, node, x, rank) : x;
}

static tw_tensor *expand_fused_matmul(tw_graph *graph, tw_node *node)
{
    if (!tw_node_input(node, 1))
        return NULL;
    tw_tensor *a = matmul_operand(graph, node, node->in[0], "transBatchA", "transA");
    tw_tensor *b = matmul_operand(graph, node, node->in[1], "transBatchB", "transB");
    return tw_add_scaled(graph, node, tw_add_binary(graph, node, "MatMul", a, b),
                         tw_attr_float(node, "alpha", 1));
}

static tw_tensor *add_unary(tw_graph *graph, tw_node *node, const char *op_type, tw_tensor *x)
{
    return tw_add_before(graph, node, op_type, x)->out[0];
}

static tw_tensor *expand_quick_gelu(tw_graph *graph, tw_node *node)
{
    tw_tensor *x = node->in[0];
    tw_tensor *steep = tw_add_scaled(graph, node, x, tw_attr_float(node, "alpha", 1.702f));
    return tw_add_binary(graph, node, "Mul", x, add_unary(graph, node, "Sigmoid", steep));
}

/* x (1 + curve) / 2. A later pass fuses it into Gelu, and raises the opset for that. */
static tw_tensor *gated(tw_graph *graph, tw_node *node, tw_tensor *x, tw_tensor *curve)
{
    tw_tensor *gate = tw_add_term(graph, node, curve, tw_scalar(graph, 1));
    return tw_add_scaled(graph, node, tw_add_binary(graph, node, "Mul", x, gate), 0.5f);
}

static tw_tensor *expand_gelu(tw_graph *graph, tw_node *node)
{
    tw_tensor *x = tw_add_term(graph, node, node->in[0], tw_node_input(node, 1));
    tw_tensor *argument = tw_add_scaled(graph, node, x, (float)M_SQRT1_2);
    return gated(graph, node, x, add_unary(graph, node, "Erf", argument));
}

static tw_tensor *expand_fast_gelu(tw_graph *graph, tw_node *node)
{
    tw_tensor *x = tw_add_term(graph, node, node->in[0], tw_node_input(node, 1));
    tw_tensor *cube = tw_add_binary(graph, node, "Pow", x, tw_scalar(graph, 3));
    tw_tensor *sum = tw_add_term(graph, node, x, tw_add_scaled(graph, node, cube, 0.044715f));
    tw_tensor *argument = tw_add_scaled(graph, node, sum, (float)sqrt(M_2_PI));
    return gated(graph, node, x, add_unary(graph, node, "Tanh", argument));
}

static tw_tensor *row_means(tw_graph *graph, tw_node *node, tw_tensor *x)
{
    const int64_t last = -1;
    if (graph->opset >= AXES_AS_INPUT_OPSET)
        return tw_add_with_ints(graph, node, "ReduceMean", x, &last, 1);
    tw_node *mean = tw_add_before(graph, node, "ReduceMean", x);
    tw_set_ints(graph, mean, "axes", &last, 1);
    return mean->out[0];
}

/* A later pass fuses these two into norms, likewise. */
static tw_tensor *rms_norm(tw_graph *graph, tw_node *node, tw_tensor *x, tw_tensor *scale,
                           float epsilon)
{
    tw_tensor *squares = tw_add_binary(graph, node, "Pow", x, tw_scalar(graph, 2));
    tw_tensor *floor = tw_scalar(graph, tw_attr_float(node, "epsilon", epsilon));
    tw_tensor *power = tw_add_term(graph, node, row_means(graph, node, squares), floor);
    x = tw_add_binary(graph, node, "Div", x, add_unary(graph, node, "Sqrt", power));
    return tw_add_binary(graph, node, "Mul", x, scale);
}

static tw_tensor *layer_norm(tw_graph *graph, tw_node *node, tw_tensor *x, tw_tensor *scale,
                             tw_tensor *bias)
{
    x = tw_add_binary(graph, node, "Sub", x, row_means(graph, node, x));
    return tw_add_term(graph, node, rms_norm(graph, node, x, scale, default_epsilon), bias);
}

static tw_tensor *expand_simplified_norm(tw_graph *graph, tw_node *node)
{
    int64_t axis = tw_attr_int(node, "axis", -1);
    if (!tw_node_input(node, 1) || (axis != -1 && axis != node->in[0]->shape.rank - 1))
        return NULL;
    return rms_norm(graph, node, node->in[0], node->in[1], 1e-5f);
}

static tw_tensor *expand_skip_norm(tw_graph *graph, tw_node *node)
{
    bool is_rms = strstr(node->op_type, "Simplified");
    if (!tw_node_input(node, 1) || !tw_node_input(node, 2))
        return NULL;
    /* The bias goes first, to join the layer that it came from. */
    tw_tensor *sum = tw_add_term(graph, node, node->in[0], tw_node_input(node, is_rms ? 3 : 4));
    sum = tw_add_term(graph, node, sum, node->in[1]);
    tw_give_output(graph, node, SKIP_SUM, sum);
    return is_rms ? rms_norm(graph, node, sum, node->in[2], default_epsilon)
                  : layer_norm(graph, node, sum, node->in[2], tw_node_input(node, 3));
}

/* 0, 1, 2 and so on. */
static tw_tensor *positions(tw_graph *graph, tw_node *node, int64_t count)
{
    const tw_shape scalar = {0};
    tw_tensor *zero = tw_graph_add_constant(graph, "zero", TW_INT32, &scalar, NULL);
    tw_node *range = tw_add_before(graph, node, "Range", zero);
    tw_use_constant(graph, range, 1, TW_INT32, &scalar, &(int32_t){(int32_t)count});
    tw_use_constant(graph, range, 2, TW_INT32, &scalar, &(int32_t){1});
    return range->out[0];
}

static tw_tensor *expand_embedding_norm(tw_graph *graph, tw_node *node)
{
    enum { WORDS, SEGMENTS, WORD_TABLE, PLACE_TABLE, SEGMENT_TABLE, SCALE, BIAS, MASK, PLACES };
    tw_tensor *in[PLACES + 1];
    for (int i = 0; i <= PLACES; i++)
        in[i] = tw_node_input(node, i);
    if (in[WORDS]->shape.rank != 2 || !in[WORD_TABLE] || !in[PLACE_TABLE] || !in[SCALE])
        return NULL;
    tw_tensor *places = in[PLACES] ? in[PLACES] : positions(graph, node, in[WORDS]->shape.dims[1]);
    tw_tensor *sum = tw_add_binary(graph, node, "Gather", in[WORD_TABLE], in[WORDS]);
    sum = tw_add_term(graph, node, sum,
                      tw_add_binary(graph, node, "Gather", in[PLACE_TABLE], places));
    if (in[SEGMENTS] && in[SEGMENT_TABLE])
        sum = tw_add_term(graph, node, sum,
                          tw_add_binary(graph, node, "Gather", in[SEGMENT_TABLE], in[SEGMENTS]));
    tw_give_output(graph, node, EMBEDDING_SUM, sum);

    tw_tensor *lengths = tw_graph_add_constant(graph, "lengths", TW_INT32,
                                               &(tw_shape){1, {in[WORDS]->shape.dims[0]}}, NULL);
    if (in[MASK]) {
        lengths = tw_add_with_ints(graph, node, "ReduceSum", in[MASK], &(int64_t){1}, 1);
        tw_node_set_int(graph, lengths->producer, "keepdims", 0);
    }
    tw_give_output(graph, node, MASK_LENGTHS, lengths);
    return layer_norm(graph, node, sum, in[SCALE], in[BIAS]);
}

/* Queries, keys and values each have their heads side by side: [batch, tokens, width]. */
typedef struct attention {
    tw_tensor *parts[3];
    int64_t widths[3];
    int64_t batch, queries, keys;
    tw_tensor *bias; /* of all three parts, end to end */
    tw_tensor *mask, *score_bias;
} attention;

/* A mask is each sequence's length, or has a 1 for each key to see, or for each query and key. */
static bool is_plain_attention(const tw_node *node, const attention *a)
{
    int64_t heads = tw_attr_int(node, "num_heads", 0);
    for (int i = 0; i < 3; i++)
        if (heads < 1 || a->widths[i] < 1 || a->widths[i] % heads)
            return false;
    if (tw_attr_int(node, "do_rotary", 0) ||
        (tw_attr_int(node, "unidirectional", 0) && a->queries != a->keys))
        return false;
    const tw_shape *mask = a->mask ? &a->mask->shape : NULL;
    return !mask || (a->mask->dtype == TW_INT32 && mask->rank >= 1 && mask->rank <= 3 &&
                     mask->dims[0] == a->batch &&
                     (mask->rank == 1 || mask->dims[mask->rank - 1] == a->keys));
}

static tw_tensor *mask_term(tw_graph *graph, tw_node *node, const attention *a, float hidden)
{
    bool is_lengths = a->mask->shape.rank == 1;
    tw_shape shape = {4, {a->batch, 1, -1, is_lengths ? 1 : a->keys}};
    tw_tensor *floor = is_lengths
                           ? positions(graph, node, a->keys)
                           : tw_graph_add_constant(graph, "zero", TW_INT32, &(tw_shape){0}, NULL);
    tw_tensor *is_seen =
        tw_add_binary(graph, node, "Greater", tw_add_reshape(graph, node, a->mask, shape), floor);
    return tw_add_choice(graph, node, is_seen, tw_scalar(graph, 0), hidden);
}

/* From comparing positions, since Trilu is newer than some of these files. */
static tw_tensor *causal_term(tw_graph *graph, tw_node *node, int64_t tokens, float hidden)
{
    tw_tensor *keys = positions(graph, node, tokens);
    tw_tensor *queries = tw_add_reshape(graph, node, keys, (tw_shape){2, {tokens, 1}});
    tw_tensor *is_seen = tw_add_binary(graph, node, "LessOrEqual", keys, queries);
    return tw_add_choice(graph, node, is_seen, tw_scalar(graph, 0), hidden);
}

static tw_tensor *attend(tw_graph *graph, tw_node *node, attention *a)
{
    int64_t heads = tw_attr_int(node, "num_heads", 0), start = 0;
    for (int i = 0; i < 3; start += a->widths[i++]) {
        tw_tensor *bias =
            a->bias ? tw_add_columns(graph, node, a->bias, start, start + a->widths[i], 1) : NULL;
        a->parts[i] =
            tw_split_heads(graph, node, tw_add_term(graph, node, a->parts[i], bias), heads);
    }
    float scale = tw_attr_float(node, "scale", 0);
    float hidden = tw_attr_float(node, "mask_filter_value", default_mask_value);
    int64_t head_width = a->widths[0] / heads;
    tw_tensor *y =
        tw_add_binary(graph, node, "MatMul", a->parts[0], tw_add_flip(graph, node, a->parts[1], 4));
    y = tw_add_scaled(graph, node, y, scale != 0 ? scale : 1 / sqrtf((float)head_width));
    y = tw_add_term(graph, node, y, a->score_bias);
    if (a->mask)
        y = tw_add_term(graph, node, y, mask_term(graph, node, a, hidden));
    if (tw_attr_int(node, "unidirectional", 0))
        y = tw_add_term(graph, node, y, causal_term(graph, node, a->keys, -INFINITY));
    y = tw_add_binary(graph, node, "MatMul", add_unary(graph, node, "Softmax", y), a->parts[2]);
    return tw_join_heads(graph, node, y);
}

/* Self-attention with its three projections, and no cache. */
static tw_tensor *expand_attention(tw_graph *graph, tw_node *node)
{
    enum { INPUT, WEIGHTS, BIAS, MASK, PAST, SCORE_BIAS };
    tw_tensor *x = node->in[INPUT], *weights = tw_node_input(node, WEIGHTS);
    const tw_attr *sizes = tw_attr_find(node, "qkv_hidden_sizes", TW_ATTR_INTS);
    if (x->shape.rank != 3 || !weights || weights->shape.rank != 2 || tw_node_input(node, PAST) ||
        (sizes && sizes->count != 3))
        return NULL;
    attention a = {.batch = x->shape.dims[0],
                   .queries = x->shape.dims[1],
                   .keys = x->shape.dims[1],
                   .bias = tw_node_input(node, BIAS),
                   .mask = tw_node_input(node, MASK),
                   .score_bias = tw_node_input(node, SCORE_BIAS)};
    for (int i = 0; i < 3; i++)
        a.widths[i] =
            tw_min(sizes ? sizes->ints[i] : weights->shape.dims[1] / 3, weights->shape.dims[1]);
    if (!is_plain_attention(node, &a))
        return NULL;
    int64_t start = 0;
    for (int i = 0; i < 3; start += a.widths[i++]) {
        tw_tensor *own = tw_add_columns(graph, node, weights, start, start + a.widths[i], 1);
        a.parts[i] = tw_add_binary(graph, node, "MatMul", x, own);
    }
    return attend(graph, node, &a);
}

static tw_tensor *expand_multi_head_attention(tw_graph *graph, tw_node *node)
{
    enum { QUERIES, KEYS, VALUES, BIAS, MASK, SCORE_BIAS, PAST };
    attention a = {.bias = tw_node_input(node, BIAS),
                   .mask = tw_node_input(node, MASK),
                   .score_bias = tw_node_input(node, SCORE_BIAS)};
    for (int i = QUERIES; i <= VALUES; i++) {
        a.parts[i] = tw_node_input(node, i);
        if (!a.parts[i] || a.parts[i]->shape.rank != 3)
            return NULL;
        a.widths[i] = a.parts[i]->shape.dims[2];
    }
    a.batch = a.parts[QUERIES]->shape.dims[0];
    a.queries = a.parts[QUERIES]->shape.dims[1];
    a.keys = a.parts[KEYS]->shape.dims[1];
    return !tw_node_input(node, PAST) && is_plain_attention(node, &a) ? attend(graph, node, &a)
                                                                      : NULL;
}

const tw_composite tw_onnxruntime_composites[] = {
    {MICROSOFT, "Attention", expand_attention, 0},
    {MICROSOFT, "BiasGelu", expand_gelu, 0},
    {MICROSOFT, "EmbedLayerNormalization", expand_embedding_norm,
     1 << MASK_LENGTHS | 1 << EMBEDDING_SUM},
    {MICROSOFT, "FastGelu", expand_fast_gelu, 0},
    {MICROSOFT, "FusedConv", expand_fused_conv, 0},
    {MICROSOFT, "FusedGemm", expand_fused_gemm, 0},
    {MICROSOFT, "FusedMatMul", expand_fused_matmul, 0},
    {MICROSOFT, "Gelu", expand_gelu, 0},
    {MICROSOFT, "MultiHeadAttention", expand_multi_head_attention, 0},
    {MICROSOFT, "QuickGelu", expand_quick_gelu, 0},
    {MICROSOFT, "SkipLayerNormalization", expand_skip_norm, 1 << SKIP_SUM},
    {MICROSOFT, "SkipSimplifiedLayerNormalization", expand_skip_norm, 1 << SKIP_SUM},
    {"", "SimplifiedLayerNormalization", expand_simplified_norm, 0},
    {0},
};

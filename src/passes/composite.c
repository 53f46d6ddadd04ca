/* Operators that are no more than a few simpler ones, and are replaced by those. */
#include "passes/steps.h"

#include <math.h>

enum { BATCHED_GEMM_OPSET = 29 };

/* A Gemm whose first operand is not a matrix. */
static tw_tensor *expand_gemm(tw_graph *graph, tw_node *node)
{
    tw_tensor *a = node->in[0], *b = tw_node_input(node, 1), *c = tw_node_input(node, 2);
    if (node->opset < BATCHED_GEMM_OPSET || a->shape.rank == 2 || !b || b->shape.rank != 2)
        return NULL;
    a = tw_attr_int(node, "transA", 0) ? tw_add_flip(graph, node, a, a->shape.rank) : a;
    b = tw_attr_int(node, "transB", 0) ? tw_add_flip(graph, node, b, 2) : b;
    tw_tensor *y = tw_add_binary(graph, node, "MatMul", a, b);
    y = tw_add_scaled(graph, node, y, tw_attr_float(node, "alpha", 1));
    float beta = tw_attr_float(node, "beta", 1);
    return c && beta != 0
               ? tw_add_binary(graph, node, "Add", y, tw_add_scaled(graph, node, c, beta))
               : y;
}

/* The shape of `x` as [batch, heads, tokens, width]. With rank 3, its heads are side by side. */
static bool shape_by_heads(const tw_tensor *x, int64_t heads, tw_shape *out)
{
    const int64_t *dims = x ? x->shape.dims : NULL;
    if (!x || x->dtype != TW_FLOAT || !tw_shape_count(&x->shape))
        return false;
    if (x->shape.rank == 3 && heads > 0 && dims[2] % heads == 0)
        *out = (tw_shape){4, {dims[0], heads, dims[1], dims[2] / heads}};
    else
        *out = x->shape;
    return out->rank == 4;
}

/* `x` in that shape, with each head repeated until there are `heads`. */
static tw_tensor *by_heads(tw_graph *graph, tw_node *node, tw_tensor *x, const tw_shape *shape,
                           int64_t heads)
{
    const int64_t *d = shape->dims;
    if (x->shape.rank == 3)
        x = tw_split_heads(graph, node, x, d[1]);
    if (heads == d[1])
        return x;
    x = tw_add_reshape(graph, node, x, (tw_shape){5, {d[0], d[1], 1, d[2], d[3]}});
    x = tw_add_with_ints(graph, node, "Expand", x, (int64_t[]){heads / d[1], 1, 1}, 3);
    return tw_add_reshape(graph, node, x, (tw_shape){4, {d[0], heads, d[2], d[3]}});
}

static tw_tensor *heads_as_in(tw_graph *graph, tw_node *node, tw_tensor *y, const tw_tensor *like)
{
    return like->shape.rank == 4 ? y : tw_join_heads(graph, node, y);
}

/* What is added to the scores, or NULL. */
static tw_tensor *attention_bias(tw_graph *graph, tw_node *node, int64_t queries, int64_t keys)
{
    tw_tensor *bias = tw_node_input(node, 3);
    if (bias && bias->dtype == TW_BOOL)
        bias = tw_add_choice(graph, node, bias, tw_scalar(graph, 0), -INFINITY);
    if (!tw_attr_int(node, "is_causal", 0))
        return bias;
    tw_tensor *never = tw_add_with_ints(graph, node, "Expand", tw_scalar(graph, -INFINITY),
                                        (int64_t[]){queries, keys}, 2);
    tw_node *future = tw_add_before(graph, node, "Trilu", never);
    tw_use_constant(graph, future, 1, TW_INT64, &(tw_shape){0}, &(int64_t){1});
    return bias ? tw_add_binary(graph, node, "Add", bias, future->out[0]) : future->out[0];
}

/* A query that may see no key gives zeros. */
static tw_tensor *zero_blind_rows(tw_graph *graph, tw_node *node, tw_tensor *y, tw_tensor *bias)
{
    const tw_tensor *mask = tw_node_input(node, 3);
    if (!mask)
        return y;
    tw_tensor *best = tw_add_with_ints(graph, node, "ReduceMax", bias, &(int64_t){-1}, 1);
    return tw_add_choice(graph, node,
                         tw_add_binary(graph, node, "Greater", best, tw_scalar(graph, -INFINITY)),
                         y, 0);
}

/* With no cache and no window. */
static tw_tensor *expand_attention(tw_graph *graph, tw_node *node)
{
    tw_shape q, k, v;
    int64_t key_heads = tw_attr_int(node, "kv_num_heads", 0);
    const tw_tensor *mask = tw_node_input(node, 3);
    for (int i = 4; i < node->in_count; i++)
        if (node->in[i])
            return NULL;
    if (!shape_by_heads(node->in[0], tw_attr_int(node, "q_num_heads", 0), &q) ||
        !shape_by_heads(tw_node_input(node, 1), key_heads, &k) ||
        !shape_by_heads(tw_node_input(node, 2), key_heads, &v) || q.dims[1] % k.dims[1] ||
        k.dims[1] != v.dims[1] || tw_attr_int(node, "left_window_size", -1) >= 0 ||
        tw_attr_int(node, "right_window_size", -1) >= 0 ||
        (mask && (!mask->shape.rank || mask->shape.dims[mask->shape.rank - 1] != k.dims[2])))
        return NULL;
    int64_t heads = q.dims[1];
    tw_tensor *queries = by_heads(graph, node, node->in[0], &q, heads);
    tw_tensor *keys = tw_add_flip(graph, node, by_heads(graph, node, node->in[1], &k, heads), 4);
    tw_tensor *y = tw_add_scaled(graph, node, tw_add_binary(graph, node, "MatMul", queries, keys),
                                 tw_attr_float(node, "scale", 1 / sqrtf((float)q.dims[3])));
    float cap = tw_attr_float(node, "softcap", 0);
    if (cap > 0) {
        y = tw_add_before(graph, node, "Tanh", tw_add_scaled(graph, node, y, 1 / cap))->out[0];
        y = tw_add_scaled(graph, node, y, cap);
    }
    tw_tensor *bias = attention_bias(graph, node, q.dims[2], k.dims[2]);
    y = tw_add_term(graph, node, y, bias);
    y = tw_add_before(graph, node, "Softmax", y)->out[0];
    y = tw_add_binary(graph, node, "MatMul", y, by_heads(graph, node, node->in[2], &v, heads));
    return heads_as_in(graph, node, zero_blind_rows(graph, node, y, bias), node->in[0]);
}

static tw_tensor *joined(tw_graph *graph, tw_node *node, tw_tensor *a, tw_tensor *b)
{
    tw_tensor *y = tw_add_binary(graph, node, "Concat", a, b);
    tw_node_set_int(graph, y->producer, "axis", -1);
    return y;
}

/* The sum or difference of x * a and y * b. */
static tw_tensor *rotated(tw_graph *graph, tw_node *node, const char *op_type, tw_tensor *x,
                          tw_tensor *a, tw_tensor *y, tw_tensor *b)
{
    x = tw_add_binary(graph, node, "Mul", x, a);
    return tw_add_binary(graph, node, op_type, x, tw_add_binary(graph, node, "Mul", y, b));
}

static tw_tensor *expand_rotary(tw_graph *graph, tw_node *node)
{
    tw_shape shape;
    if (!shape_by_heads(node->in[0], tw_attr_int(node, "num_heads", 0), &shape) ||
        !tw_node_input(node, 1) || !tw_node_input(node, 2))
        return NULL;
    int64_t width = shape.dims[3], turned = tw_attr_int(node, "rotary_embedding_dim", 0);
    turned = turned ? turned : width;
    tw_tensor *waves[2], *x = by_heads(graph, node, node->in[0], &shape, shape.dims[1]);
    for (int i = 0; i < 2; i++) {
        waves[i] = node->in[1 + i];
        if (tw_node_input(node, 3))
            waves[i] = tw_add_binary(graph, node, "Gather", waves[i], node->in[3]);
        waves[i] = tw_add_with_ints(graph, node, "Unsqueeze", waves[i], &(int64_t){1}, 1);
    }
    int step = tw_attr_int(node, "interleaved", 0) ? 2 : 1;
    tw_tensor *real = tw_add_columns(graph, node, x, 0, step == 2 ? turned : turned / 2, step);
    tw_tensor *imaginary = tw_add_columns(graph, node, x, step == 2 ? 1 : turned / 2, turned, step);
    tw_tensor *parts[2];
    parts[0] = rotated(graph, node, "Sub", real, waves[0], imaginary, waves[1]);
    parts[1] = rotated(graph, node, "Add", real, waves[1], imaginary, waves[0]);
    for (int i = 0; step == 2 && i < 2; i++)
        parts[i] = tw_add_with_ints(graph, node, "Unsqueeze", parts[i], &(int64_t){-1}, 1);
    tw_tensor *y = tw_add_reshape(graph, node, joined(graph, node, parts[0], parts[1]),
                                  (tw_shape){4, {0, 0, 0, -1}});
    if (turned < width)
        y = joined(graph, node, y, tw_add_columns(graph, node, x, turned, width, 1));
    return heads_as_in(graph, node, y, node->in[0]);
}

static const tw_composite standard_composites[] = {
    {"", "Attention", expand_attention, 0},
    {"", "Einsum", tw_expand_einsum, 0},
    {"", "Gemm", expand_gemm, 0},
    {"", "RotaryEmbedding", expand_rotary, 0},
    {0},
};

static const tw_composite *find_composite(const tw_node *node)
{
    const tw_composite *const tables[] = {standard_composites, tw_onnxruntime_composites};
    for (size_t i = 0; i < sizeof tables / sizeof(const tw_composite *); i++)
        for (const tw_composite *row = tables[i]; row->op_type; row++)
            if (tw_node_is_from(node, row->domain, row->op_type))
                return row;
    return NULL;
}

bool tw_is_composite(const tw_node *node)
{
    return find_composite(node) != NULL;
}

static bool has_plain_operands(const tw_node *node, const tw_composite *composite)
{
    for (int i = 0; i < node->in_count; i++)
        if (node->in[i] && !tw_tensor_is_fixed(node->in[i]))
            return false;
    unsigned given = composite->further_outputs >> 1;
    for (int i = 1; i < node->out_count; i++, given >>= 1)
        if (!(given & 1) && node->out[i] &&
            (node->out[i]->user_count || tw_is_pinned(node->out[i])))
            return false;
    return tw_node_input(node, 0) && node->out_count && node->out[0];
}

bool tw_expand_composite(tw_graph *graph, tw_node *node)
{
    const tw_composite *composite = find_composite(node);
    if (!composite || !has_plain_operands(node, composite))
        return false;
    tw_tensor *result = composite->expand(graph, node);
    if (result)
        tw_become(graph, node, "Identity", result);
    return result != NULL;
}

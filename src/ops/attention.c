/* Attention and RotaryEmbedding, as their steps. */
#include "ops/rewrites.h"

#include <math.h>

enum { QUERIES, KEYS, VALUES, MASK, PAST_KEYS, PAST_VALUES, KEY_COUNTS };
enum { RESULT, PRESENT_KEYS, PRESENT_VALUES, SCORES };

/* Input `index` as [batch, heads, tokens, width]. With rank 3, its heads are side by side. */
static tw_status by_heads(tw_steps *s, int index, const char *attribute, tw_tensor **out,
                          tw_error *err)
{
    tw_tensor *x = *out = s->node->in[index];
    int64_t heads = tw_attr_int(s->node, attribute, 0);
    bool splits = x->shape.rank == 3 && heads > 0 && x->shape.dims[2] % heads == 0;
    TW_REQUIRE(x->dtype == TW_FLOAT && tw_shape_count(&x->shape) && (splits || x->shape.rank == 4),
               "its input '%s' is not real numbers by batch, head, token and width", x->name);
    if (splits)
        *out = tw_step_split_heads(s, x, heads);
    return TW_OK;
}

static tw_tensor *heads_as_in_first(tw_steps *s, tw_tensor *y)
{
    return s->node->in[0]->shape.rank == 4 ? y : tw_step_join_heads(s, y);
}

static tw_tensor *both(tw_steps *s, tw_tensor *a, tw_tensor *b)
{
    return a ? tw_step_binary(s, "And", a, b) : b;
}

/* Which keys each query may see, by their positions; NULL for all. */
static tw_tensor *visible_keys(tw_steps *s, int64_t queries, int64_t keys)
{
    const tw_node *node = s->node;
    tw_tensor *counts = tw_node_input(node, KEY_COUNTS), *is_seen = NULL;
    int64_t left = tw_attr_int(node, "left_window_size", -1);
    int64_t right =
        tw_attr_int(node, "is_causal", 0) ? 0 : tw_attr_int(node, "right_window_size", -1);
    if (!counts && left < 0 && right < 0)
        return NULL;
    tw_tensor *key = tw_step_positions(s, keys, 0), *query = tw_step_positions(s, queries, 1);
    if (counts) {
        counts = tw_step_column(s, counts, 3);
        is_seen = tw_step_binary(s, "Less", key, counts);
        query = tw_step_add(s, query, tw_step_number(s, "Sub", counts, (double)queries));
    } else if (tw_node_input(node, PAST_KEYS)) {
        query = tw_step_number(s, "Add", query, (double)node->in[PAST_KEYS]->shape.dims[2]);
    }
    if (right >= 0) {
        tw_tensor *last = tw_step_number(s, "Add", query, (double)tw_min(right, INT32_MAX / 2));
        is_seen = both(s, is_seen, tw_step_binary(s, "LessOrEqual", key, last));
    }
    if (left >= 0) {
        tw_tensor *first = tw_step_number(s, "Sub", query, (double)tw_min(left, INT32_MAX / 2));
        is_seen = both(s, is_seen, tw_step_binary(s, "GreaterOrEqual", key, first));
    }
    return is_seen;
}

static tw_tensor *as_bias(tw_steps *s, tw_tensor *mask)
{
    if (!mask || mask->dtype != TW_BOOL)
        return mask;
    return tw_step_mask(s, mask, tw_step_scalar(s, TW_FLOAT, 0), -INFINITY);
}

/* NULL where the node has none. One that is too short hides the keys past its end. */
static tw_tensor *given_mask(tw_steps *s, int64_t keys)
{
    tw_tensor *mask = tw_node_input(s->node, MASK);
    if (!mask || !mask->shape.rank)
        return mask;
    int64_t missing = tw_max(keys - mask->shape.dims[mask->shape.rank - 1], 0);
    return missing ? tw_step_pad(s, as_bias(s, mask), -1, 0, missing, -INFINITY) : mask;
}

/* Which queries may see some key; NULL for all. The others give zeros. */
static tw_tensor *sighted_queries(tw_steps *s, tw_tensor *mask, tw_tensor *is_visible)
{
    if (mask && mask->dtype != TW_BOOL)
        mask = tw_step_number(s, "Greater", mask, -INFINITY);
    tw_tensor *is_seen = mask ? both(s, is_visible, mask) : is_visible;
    if (!is_seen)
        return NULL;
    unsigned last_axis = 1u << is_seen->shape.rank >> 1;
    is_seen = tw_step_reduce_axes(s, "ReduceMax", tw_step_cast(s, is_seen, TW_INT32), last_axis);
    return tw_step_cast(s, is_seen, TW_BOOL);
}

static tw_tensor *after_past(tw_steps *s, int past, tw_tensor *x)
{
    return tw_node_input(s->node, past) ? tw_step_concat(s, TW_IN(s->node->in[past], x), 2) : x;
}

static tw_status expand_attention(tw_steps *s, tw_error *err)
{
    const tw_node *node = s->node;
    tw_tensor *q, *k, *v;
    TW_TRY(by_heads(s, QUERIES, "q_num_heads", &q, err));
    TW_TRY(by_heads(s, KEYS, "kv_num_heads", &k, err));
    TW_TRY(by_heads(s, VALUES, "kv_num_heads", &v, err));
    TW_REQUIRE(q->shape.dims[1] % k->shape.dims[1] == 0 && k->shape.dims[1] == v->shape.dims[1],
               "its heads of queries, keys and values do not match");
    int64_t sharing = q->shape.dims[1] / k->shape.dims[1];
    tw_steps_give(s, PRESENT_KEYS, k = after_past(s, PAST_KEYS, k));
    tw_steps_give(s, PRESENT_VALUES, v = after_past(s, PAST_VALUES, v));

    enum { SCALED, CAPPED, BIASED, SHARES, STAGE_COUNT };
    tw_tensor *scores[STAGE_COUNT];
    tw_tensor *keys = tw_step_move_axis(s, tw_step_repeat(s, k, 1, sharing), 3, 2);
    float scale = tw_attr_float(node, "scale", 1 / sqrtf((float)q->shape.dims[3]));
    scores[SCALED] = tw_step_number(s, "Mul", tw_step_binary(s, "MatMul", q, keys), scale);
    scores[CAPPED] = scores[SCALED];
    float cap = tw_attr_float(node, "softcap", 0);
    if (cap > 0) {
        tw_tensor *unit =
            tw_step_unary(s, "Tanh", tw_step_number(s, "Mul", scores[SCALED], 1 / cap));
        scores[CAPPED] = tw_step_number(s, "Mul", unit, cap);
    }
    tw_tensor *mask = given_mask(s, k->shape.dims[2]);
    tw_tensor *is_visible = visible_keys(s, q->shape.dims[2], k->shape.dims[2]);
    tw_tensor *bias = as_bias(s, mask);
    bias = tw_step_add(s, bias, as_bias(s, is_visible));
    scores[BIASED] = tw_step_add(s, scores[CAPPED], bias);
    scores[SHARES] = tw_step_unary(s, "Softmax", scores[BIASED]);
    tw_tensor *y = tw_step_binary(s, "MatMul", scores[SHARES], tw_step_repeat(s, v, 1, sharing));

    int64_t stage = tw_attr_int(node, "qk_matmul_output_mode", SCALED);
    TW_REQUIRE(stage >= 0 && stage < STAGE_COUNT, "its qk_matmul_output_mode is not from 0 to 3");
    tw_tensor *is_sighted = sighted_queries(s, mask, is_visible);
    if (is_sighted) {
        scores[SHARES] = tw_step_mask(s, is_sighted, scores[SHARES], 0);
        y = tw_step_mask(s, is_sighted, y, 0);
    }
    tw_steps_give(s, SCORES, scores[stage]);
    return tw_steps_give(s, RESULT, heads_as_in_first(s, y));
}

/* The sum or difference of x * a and y * b. */
static tw_tensor *rotated(tw_steps *s, const char *op_type, tw_tensor *x, tw_tensor *a,
                          tw_tensor *y, tw_tensor *b)
{
    x = tw_step_multiply(s, x, a);
    return tw_step_binary(s, op_type, x, tw_step_multiply(s, y, b));
}

static tw_status expand_rotary(tw_steps *s, tw_error *err)
{
    const tw_node *node = s->node;
    tw_tensor *x, *waves[2], *parts[2];
    TW_TRY(by_heads(s, 0, "num_heads", &x, err));
    tw_shape shape = x->shape;
    int64_t width = shape.dims[3], turned = tw_attr_int(node, "rotary_embedding_dim", 0);
    shape.dims[3] = turned = turned ? turned : width;
    for (int i = 0; i < 2; i++) {
        waves[i] = node->in[1 + i];
        if (tw_node_input(node, 3))
            waves[i] = tw_step_gather(s, waves[i], node->in[3], 0);
        waves[i] = tw_step_unsqueeze(s, waves[i], 1);
    }
    bool interleaves = tw_attr_int(node, "interleaved", 0);
    tw_tensor *real = interleaves ? tw_step_strided(s, x, -1, 0, turned, 2)
                                  : tw_step_slice(s, x, -1, 0, turned / 2);
    tw_tensor *imaginary = interleaves ? tw_step_strided(s, x, -1, 1, turned, 2)
                                       : tw_step_slice(s, x, -1, turned / 2, turned);
    parts[0] = rotated(s, "Sub", real, waves[0], imaginary, waves[1]);
    parts[1] = rotated(s, "Add", real, waves[1], imaginary, waves[0]);
    tw_step_inputs pair = {parts, 2};
    tw_tensor *y = interleaves ? tw_step_reshape(s, tw_step_stack(s, pair, -1), shape)
                               : tw_step_concat(s, pair, -1);
    if (turned < width)
        y = tw_step_concat(s, TW_IN(y, tw_step_slice(s, x, -1, turned, width)), -1);
    return tw_steps_give(s, 0, heads_as_in_first(s, y));
}

const tw_op tw_ops_attention[] = {
    {"Attention", TW_REWRITTEN(3, 7, expand_attention)},
    {"RotaryEmbedding", TW_REWRITTEN(3, 4, expand_rotary)},
    {0},
};

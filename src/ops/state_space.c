/* The layers that linear-time language models keep a state in. */
#include "ops/rewrites.h"

#include <math.h>

static tw_status expand_causal_conv(tw_steps *s, tw_error *err)
{
    const tw_node *node = s->node;
    tw_tensor *x = node->in[0], *weights = node->in[1], *past = tw_node_input(node, 3);
    int64_t dilation = tw_attr_int(node, "dilation", 1);
    int activation;
    TW_TRY(
        tw_read_choice(node, "activation", TW_CHOICES("none", "silu", "swish"), &activation, err));
    TW_REQUIRE(x->shape.rank == 3 && weights->shape.rank == 3 && weights->shape.dims[2] > 0 &&
                   dilation >= 1 && dilation <= INT32_MAX,
               "its input and weights must have rank 3, and its dilation be 1 or more");
    int64_t length = x->shape.dims[2], history = (weights->shape.dims[2] - 1) * dilation;
    tw_tensor *all =
        past ? tw_step_concat(s, TW_IN(past, x), 2) : tw_step_pad(s, x, 2, history, 0, 0);
    tw_steps_give(s, 1, tw_step_slice(s, all, 2, length, length + history));
    if (length == 0)
        return tw_steps_give(s, 0, x);
    tw_tensor *y =
        tw_step(s, "Conv", TW_IN(all, weights, tw_node_input(node, 2)),
                TW_ATTRS(TW_INT("group", x->shape.dims[1]), TW_INTS("dilations", dilation)));
    return tw_steps_give(s, 0,
                         activation ? tw_step_multiply(s, y, tw_step_unary(s, "Sigmoid", y)) : y);
}

enum { QUERIES, KEYS, VALUES, PAST, DECAY, RATE };

/* Input `index` as [batch, tokens, heads, width], with each head `times` times; or NULL. */
static tw_tensor *by_token(tw_steps *s, int index, int64_t heads, int64_t times)
{
    tw_tensor *x = tw_node_input(s->node, index);
    if (!x)
        return NULL;
    const int64_t *dims = x->shape.dims;
    x = tw_step_reshape(s, x, TW_DIMS(dims[0], dims[1], dims[2] == 1 ? 1 : heads, -1));
    return tw_step_repeat(s, x, 2, times);
}

/* One token's vector for each head, as a column (-1) or a row (-2) of the state. */
static tw_tensor *token_of(tw_steps *s, tw_tensor *x, int64_t token, int new_axis)
{
    return tw_step_unsqueeze(s, tw_step_at(s, x, 1, token), new_axis);
}

/* A state is [batch, heads, key width, value width]. It stays in 32 bits, and off the MACs. */
static tw_tensor *recall(tw_steps *s, tw_tensor *state, tw_tensor *column)
{
    return tw_step_reduce_axes(s, "ReduceSum", tw_step_multiply(s, state, column), 1u << 2);
}

/* With no token, only the state has elements. */
static tw_status keep_state(tw_steps *s, int64_t heads, int64_t sharing, tw_error *err)
{
    tw_tensor *past = tw_node_input(s->node, PAST);
    TW_SUPPORT(past && past->shape.rank == 4, "it has neither tokens nor a state");
    const int64_t *dims = past->shape.dims;
    tw_steps_give(s, 1, past);
    tw_steps_give(s, 2,
                  tw_step_filled(s, TW_FLOAT, TW_DIMS(dims[0], 0, heads, dims[2], dims[3]), 0));
    tw_shape result = TW_DIMS(dims[0], 0, heads * sharing * dims[3]);
    return tw_steps_give(s, 0, tw_step_filled(s, TW_FLOAT, result, 0));
}

static tw_status expand_linear_attention(tw_steps *s, tw_error *err)
{
    enum { GATED_DELTA, LINEAR, GATED, DELTA };
    const tw_node *node = s->node;
    int rule;
    TW_TRY(tw_read_choice(node, "update_rule",
                          TW_CHOICES("gated_delta", "linear", "gated", "delta"), &rule, err));
    TW_REQUIRE(!tw_node_input(node, DECAY) == (rule == LINEAR || rule == DELTA) &&
                   !tw_node_input(node, RATE) == (rule == LINEAR || rule == GATED),
               "its decay and beta do not suit its update_rule");
    int64_t query_heads = tw_attr_int(node, "q_num_heads", 0);
    int64_t key_heads = tw_attr_int(node, "kv_num_heads", 0);
    int64_t heads = tw_max(tw_attr_int(node, "v_num_heads", 0), key_heads);
    const tw_shape *shape = &node->in[QUERIES]->shape;
    TW_REQUIRE(shape->rank == 3 && key_heads > 0 && heads <= INT32_MAX && query_heads > 0 &&
                   query_heads % key_heads == 0 && heads % key_heads == 0,
               "its heads do not suit queries of %s", tw_shape_format(shape).text);
    int64_t batch = shape->dims[0], tokens = shape->dims[1];
    TW_TRY(tw_steps_require_rounds(tokens, err));

    if (tokens == 0)
        return keep_state(s, heads, query_heads / key_heads, err);

    tw_tensor *q = by_token(s, QUERIES, query_heads, heads / key_heads);
    tw_tensor *k = by_token(s, KEYS, key_heads, heads / key_heads),
              *v = by_token(s, VALUES, heads, 1);
    tw_tensor *decay = by_token(s, DECAY, heads, 1), *rate = by_token(s, RATE, heads, 1);
    decay = decay ? tw_step_unary(s, "Exp", decay) : NULL;
    tw_tensor *state = tw_node_input(node, PAST);
    if (!state)
        state = tw_step_filled(s, TW_FLOAT,
                               TW_DIMS(batch, heads, k->shape.dims[3], v->shape.dims[3]), 0);
    tw_tensor **states = TW_NEW(&s->graph->arena, tw_tensor *, tokens);
    tw_tensor **read = TW_NEW(&s->graph->arena, tw_tensor *, tokens);
    for (int64_t t = 0; t < tokens; t++) {
        tw_tensor *key = token_of(s, k, t, -1), *value = token_of(s, v, t, -2);
        if (decay)
            state = tw_step_multiply(s, state, token_of(s, decay, t, -1));
        if (rate) {
            value = tw_step_binary(s, "Sub", value, recall(s, state, key));
            value = tw_step_multiply(s, value, token_of(s, rate, t, -1));
        }
        states[t] = state = tw_step_add(s, state, tw_step_multiply(s, key, value));
        tw_tensor *shared = tw_step_repeat(s, state, 1, query_heads / key_heads);
        read[t] =
            tw_step_reshape(s, recall(s, shared, token_of(s, q, t, -1)), TW_DIMS(batch, 1, -1));
    }
    double scale = tw_attr_float(node, "scale", 0);
    scale = scale != 0 ? scale : 1 / sqrt((double)k->shape.dims[3]);
    tw_tensor *y = tw_step_concat(s, (tw_step_inputs){read, (int)tokens}, 1);
    tw_steps_give(s, 1, state);
    tw_steps_give(s, 2, tw_step_stack(s, (tw_step_inputs){states, (int)tokens}, 1));
    return tw_steps_give(s, 0, tw_step_number(s, "Mul", y, scale));
}

const tw_op tw_ops_state_space[] = {
    {"CausalConvWithState", TW_REWRITTEN(2, 4, expand_causal_conv)},
    {"LinearAttention", TW_REWRITTEN(3, 6, expand_linear_attention)},
    {0},
};

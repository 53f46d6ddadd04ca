/* The operators of language models that are made for onnxruntime, as their standard steps. */
#include "ops/rewrites.h"

#include <math.h>

#define MICROSOFT "com.microsoft"

/* Rows of `length` fields, each row in whole bytes, as a matrix with a column for each row. */
static tw_status unpack_columns(tw_steps *s, const tw_tensor *packed, int bits, int64_t length,
                                int64_t padded_length, tw_tensor **out, tw_error *err)
{
    int64_t columns = tw_attr_int(s->node, "N", 0),
            row_bytes = tw_ceil_div(padded_length * bits, 8);
    TW_SUPPORT(packed->data && packed->dtype == TW_UINT8, "'%s' is not constant bytes",
               packed->name);
    TW_REQUIRE(tw_shape_count(&packed->shape) == columns * row_bytes,
               "'%s' does not suit its K and N", packed->name);
    TW_TRY(tw_step_table(s, bits == 4 ? TW_UINT4 : TW_UINT8, TW_DIMS(length, columns), out, err));
    uint8_t *field = (*out)->data;
    for (int64_t i = 0; i < length; i++) {
        const uint8_t *bytes = (const uint8_t *)packed->data + i * bits / 8;
        for (int64_t column = 0; column < columns; column++)
            *field++ = bytes[column * row_bytes] >> i * bits % 8 & ((1 << bits) - 1);
    }
    return TW_OK;
}

static tw_status expand_matmul_bits(tw_steps *s, tw_error *err)
{
    enum { INPUT, LEVELS, SCALES, ZEROS, GROUP_INDICES, BIAS };
    const tw_node *node = s->node;
    TW_TRY(tw_steps_require_device(s, err));
    int64_t depth = tw_attr_int(node, "K", 0), columns = tw_attr_int(node, "N", 0);
    int64_t group = tw_attr_int(node, "block_size", 0), bits = tw_attr_int(node, "bits", 4);
    TW_REQUIRE(tw_min(tw_min(depth, columns), group) > 0 &&
                   tw_max(tw_max(depth, columns), group) <= INT32_MAX / 8,
               "its K, N or block_size is out of range");
    TW_SUPPORT((bits == 2 || bits == 4 || bits == 8) && !tw_node_input(node, GROUP_INDICES) &&
                   !tw_attr_int(node, "weight_prepacked", 0),
               "only 2, 4 or 8 bits are supported, with no g_idx and no prepacking");
    int64_t groups = tw_ceil_div(depth, group);
    tw_tensor *levels, *zeros;
    TW_TRY(unpack_columns(s, node->in[LEVELS], (int)bits, depth, groups * group, &levels, err));
    if (tw_node_input(node, ZEROS))
        TW_TRY(unpack_columns(s, node->in[ZEROS], (int)bits, groups, groups, &zeros, err));
    else
        zeros = tw_step_filled(s, levels->dtype, TW_DIMS(groups, columns), 1 << (bits - 1));
    tw_tensor *scales = tw_step_reshape(s, node->in[SCALES], TW_DIMS(columns, groups));
    tw_tensor *weights =
        tw_step(s, "DequantizeLinear", TW_IN(levels, tw_step_move_axis(s, scales, 1, 0), zeros),
                TW_ATTRS(TW_INT("axis", 0), TW_INT("block_size", group)));
    tw_tensor *y = tw_step_binary(s, "MatMul", node->in[INPUT], weights);
    return tw_steps_give(s, 0, tw_step_add(s, y, tw_node_input(node, BIAS)));
}

/* `waves` are the tables of cosines and sines. */
static tw_tensor *rotated(tw_steps *s, tw_tensor *x, tw_tensor *const *waves, tw_tensor *positions,
                          const char *interleaves)
{
    int64_t turned = 2 * waves[0]->shape.dims[1];
    return tw_step(s, "RotaryEmbedding", TW_IN(x, waves[0], waves[1], positions),
                   TW_ATTRS(TW_INT("rotary_embedding_dim", turned),
                            TW_INT("interleaved", tw_attr_int(s->node, interleaves, 0))));
}

static tw_status expand_rotary(tw_steps *s, tw_error *err)
{
    const tw_node *node = s->node;
    tw_tensor *x = node->in[0], *positions = node->in[1];
    TW_SUPPORT(positions->shape.rank == 2 && node->in[2]->shape.rank == 2 &&
                   node->in[2]->shape.dims[1] > 0 && (x->shape.rank == 3 || x->shape.rank == 4) &&
                   tw_attr_float(node, "scale", 1) == 1 &&
                   !tw_attr_int(node, "is_packed_batching", 0),
               "it needs a position for each token, no scale, and no packed batch");
    if (x->shape.rank == 4)
        return tw_steps_give(s, 0, rotated(s, x, node->in + 2, positions, "interleaved"));
    int64_t heads = tw_attr_int(node, "num_heads", 0);
    x = tw_step_split_heads(s, x,
                            heads > 0 ? heads : x->shape.dims[2] / node->in[2]->shape.dims[1] / 2);
    x = rotated(s, x, node->in + 2, positions, "interleaved");
    return tw_steps_give(s, 0, tw_step_join_heads(s, x));
}

enum {
    QUERIES,
    KEYS,
    VALUES,
    PAST_KEYS,
    PAST_VALUES,
    LAST_PLACE,
    TOTAL,
    COSINES,
    SINES,
    POSITIONS
};

/* A buffer may be longer than the past that it holds. */
static tw_tensor *grouped_mask(tw_steps *s, int64_t rows, int64_t buffer, int64_t past)
{
    int64_t window = tw_attr_int(s->node, "local_window_size", -1);
    tw_tensor *mask = tw_step_filled(s, TW_FLOAT, TW_DIMS(rows, buffer + rows), 0);
    for (int64_t row = 0; !tw_steps_failed(s) && row < rows; row++)
        for (int64_t key = 0; key < buffer + rows; key++) {
            int64_t age = key < buffer ? past + row - key : buffer + row - key;
            if (age < 0 || (key >= past && key < buffer) || (window > 0 && age >= window))
                ((float *)mask->data)[row * (buffer + rows) + key] = -INFINITY;
        }
    return mask;
}

static tw_status read_past_length(tw_steps *s, int64_t *buffer, int64_t *past, tw_error *err)
{
    const tw_node *node = s->node;
    const tw_tensor *keys = tw_node_input(node, PAST_KEYS);
    double last;
    TW_REQUIRE(!keys == !tw_node_input(node, PAST_VALUES) && (!keys || keys->shape.rank == 4),
               "its past is not keys and values of rank 4");
    TW_TRY(tw_read_number(node, LAST_PLACE, "seqlens_k", -1, &last, err));
    *buffer = keys ? keys->shape.dims[2] : 0;
    *past = (int64_t)last + 1 - node->in[QUERIES]->shape.dims[1];
    bool gives_present = false;
    for (int i = 1; i < node->out_count; i++)
        gives_present |= node->out[i] && (node->out[i]->is_output || node->out[i]->user_count);
    TW_SUPPORT(*past == *buffer || (*past >= 0 && *past < *buffer && !gives_present),
               "its past is not as long as its buffer; 'tilewright generate' runs language models");
    return TW_OK;
}

static tw_status split_grouped(tw_steps *s, tw_tensor **parts, tw_error *err)
{
    const tw_node *node = s->node;
    int64_t shared = tw_attr_int(node, "kv_num_heads", 0);
    int64_t heads[] = {tw_attr_int(node, "num_heads", 0), shared, shared};
    TW_REQUIRE(shared > 0 && heads[0] > 0 && heads[0] <= INT32_MAX && heads[0] % shared == 0 &&
                   !tw_node_input(node, KEYS) == !tw_node_input(node, VALUES),
               "its heads of queries, keys and values do not match");
    int64_t width = node->in[QUERIES]->shape.dims[2] / (heads[0] + 2 * shared);
    for (int64_t i = QUERIES, start = 0; i <= VALUES; start += heads[i++] * width) {
        tw_tensor *own = node->in[KEYS] ? node->in[i]
                                        : tw_step_slice(s, node->in[QUERIES], 2, start,
                                                        start + heads[i] * width);
        parts[i] = tw_step_split_heads(s, own, heads[i]);
    }
    return TW_OK;
}

static tw_status expand_grouped_attention(tw_steps *s, tw_error *err)
{
    const tw_node *node = s->node;
    bool is_plain = tw_attr_float(node, "softcap", 0) == 0 &&
                    tw_attr_int(node, "smooth_softmax", 0) <= 0 && tw_attr_int(node, "causal", 1) &&
                    !tw_attr_int(node, "sliding_window_cache", 0) &&
                    !tw_attr_int(node, "qk_output", 0) && node->in[QUERIES]->shape.rank == 3;
    for (int i = POSITIONS + 1; i < node->in_count; i++)
        is_plain &= !node->in[i];
    TW_SUPPORT(is_plain, "only causal attention is supported, with no cap, bias, sink or norm");
    int64_t rows = node->in[QUERIES]->shape.dims[1], buffer, past;
    tw_tensor *parts[VALUES + 1];
    TW_TRY(read_past_length(s, &buffer, &past, err));
    TW_TRY(split_grouped(s, parts, err));
    if (tw_attr_int(node, "do_rotary", 0)) {
        TW_REQUIRE(tw_node_input(node, COSINES) && tw_node_input(node, SINES),
                   "it has no tables to rotate by");
        tw_tensor *positions = tw_node_input(node, POSITIONS);
        if (!positions)
            positions = tw_step_unsqueeze(
                s, tw_step_number(s, "Add", tw_step_positions(s, rows, 0), (double)past), 0);
        for (int i = QUERIES; i <= KEYS; i++)
            parts[i] = rotated(s, parts[i], node->in + COSINES, positions, "rotary_interleaved");
    }
    int64_t sharing = parts[QUERIES]->shape.dims[1] / parts[KEYS]->shape.dims[1];
    for (int i = KEYS; i <= VALUES; i++) {
        if (buffer)
            parts[i] = tw_step_concat(s, TW_IN(node->in[PAST_KEYS + i - KEYS], parts[i]), 2);
        tw_steps_give(s, i, parts[i]);
        parts[i] = tw_step_repeat(s, parts[i], 1, sharing);
    }
    double scale = tw_attr_float(node, "scale", 0);
    tw_tensor *y =
        tw_step_binary(s, "MatMul", parts[QUERIES], tw_step_move_axis(s, parts[KEYS], 3, 2));
    y = tw_step_number(s, "Mul", y,
                       scale != 0 ? scale : 1 / sqrt((double)parts[QUERIES]->shape.dims[3]));
    y = tw_step_unary(s, "Softmax", tw_step_add(s, y, grouped_mask(s, rows, buffer, past)));
    return tw_steps_give(s, 0,
                         tw_step_join_heads(s, tw_step_binary(s, "MatMul", y, parts[VALUES])));
}

const tw_op tw_ops_onnxruntime_decoders[] = {
    {"GroupQueryAttention", MICROSOFT, TW_REWRITTEN(1, 17, expand_grouped_attention)},
    {"MatMulNBits", MICROSOFT, TW_REWRITTEN(3, 6, expand_matmul_bits)},
    {"RotaryEmbedding", MICROSOFT, TW_REWRITTEN(4, 4, expand_rotary)},
    {0},
};

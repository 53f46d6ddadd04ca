/*
 * Multi-head attention for custom ops: out = softmax(scale * Q K^T) V, head by head.
 *
 * Each group of mesh rows takes a head, and each of its PEs a query, so a softmax stays within one
 * PE. Keys and values become 8-bit weights, which the MAC streams to each group. Logits are worked
 * out twice, for their maximum and for their exponentials: that costs no more than storing them.
 * The exponentials have 16 bits, and so take two MAC passes.
 */
#ifndef TILEWRIGHT_DEVICE_ATTENTION_H
#define TILEWRIGHT_DEVICE_ATTENTION_H

#include <tilewright/attention_operands.h>
#include <tilewright/mac.h>

#define TW_ATTENTION_SIGNED (TW_MAC_SIGNED_DATA | TW_MAC_SIGNED_WEIGHTS)

/* What the passes over one block of queries share. */
typedef struct tw_attention_pass {
    int32_t *queries, *offsets, *high, *low, *results; /* planes; `offsets` may be NULL */
    int depth_words, keys, columns;
    const int32_t *key_weights, *value_weights;
    int key_stride, value_stride; /* bytes from head to head */
    int32_t farthest;             /* how far below the maximum a logit's exponential is 0 */
    tw_factor to_power;           /* from logits to powers of two, with 25 fraction bits */
    tw_factor to_result;          /* from mean value codes, with 11 fraction bits */
    int32_t value_offset;         /* likewise */
    int32_t starts[2][8]; /* of eight keys' logits, and of the last eight, which mask padding */
} tw_attention_pass;

/* The keys' offset moves all of a query's logits alike, so softmax ignores it. */
TW_INLINE tw_vec8 tw_attention_logits(const tw_attention_pass *p, const int32_t *starts, int key)
{
    const int32_t *weights = p->key_weights + key;
    tw_vec8 sums = tw_load_groups8(starts + 8 * (key + 8 > p->keys), 0);
    sums = tw_mac8(sums, p->queries, weights, p->depth_words, TW_ATTENTION_SIGNED);
    if (!p->offsets)
        return sums;
    tw_vec8 excess =
        tw_mac8(tw_splat8(0), p->offsets, weights, p->depth_words, TW_ATTENTION_SIGNED);
    return __riscv_vsub_vv_i32m8(sums, excess, 8 * TW_PES);
}

/* 65535 at the maximum. The cubic is within 1e-4 of 2^-fraction. */
TW_INLINE tw_vec tw_attention_exp(const tw_attention_pass *p, tw_vec top, tw_vec logit)
{
    tw_vec distance = tw_min(tw_sub(top, logit), p->farthest);
    tw_vec power = tw_smul(tw_sll(distance, p->to_power.exponent), p->to_power.mantissa);
    tw_vec fraction = tw_and(tw_sll(power, 6), INT32_MAX);
    tw_vec sum = tw_add(tw_smul(fraction, -2589), 15138);
    sum = tw_add(tw_smul(sum, fraction), -45319);
    sum = tw_add(tw_smul(sum, fraction), 65535);
    return tw_ssra(sum, tw_sra(power, 25));
}

/* Stores the low and the high bytes of four keys' exponentials, and adds them to `total`. */
TW_INLINE tw_vec tw_attention_weigh(const tw_attention_pass *p, tw_vec top, tw_vec4 logits,
                                    int word, tw_vec total)
{
    tw_vec a = tw_attention_exp(p, top, TW_PART(logits, 0));
    tw_vec b = tw_attention_exp(p, top, TW_PART(logits, 1));
    tw_vec c = tw_attention_exp(p, top, TW_PART(logits, 2));
    tw_vec d = tw_attention_exp(p, top, TW_PART(logits, 3));
    total = tw_add(tw_add(total, tw_add(a, b)), tw_add(c, d));
    const int32_t even_bytes = 0x00ff00ff;
    tw_vec ac = tw_add_product(a, c, 1 << 16), bd = tw_add_product(b, d, 1 << 16);
    tw_store(p->low + word * TW_PES,
             tw_add_product(tw_and(ac, even_bytes), tw_and(bd, even_bytes), 1 << 8));
    tw_store(p->high + word * TW_PES,
             tw_or(tw_and(tw_sra(ac, 8), even_bytes), tw_and(bd, ~even_bytes)));
    return total;
}

/* Leaves the exponentials in LRM, and gives 2^46 over their sum. */
static __attribute__((noinline, unused)) tw_vec tw_attention_softmax(const tw_attention_pass *pass)
{
    const tw_attention_pass p = *pass; /* so that its members can stay in registers */
    tw_set_weight_strides(4 * p.keys, p.key_stride);
    tw_vec8 tops = tw_splat8(INT32_MIN);
    for (int key = 0; key < p.keys; key += 8)
        tops = __riscv_vmax_vv_i32m8(tops, tw_attention_logits(&p, *pass->starts, key), 8 * TW_PES);
    tw_vec top = tw_max(tw_max(tw_max(TW_PART(tops, 0), TW_PART(tops, 1)),
                               tw_max(TW_PART(tops, 2), TW_PART(tops, 3))),
                        tw_max(tw_max(TW_PART(tops, 4), TW_PART(tops, 5)),
                               tw_max(TW_PART(tops, 6), TW_PART(tops, 7))));
    tw_vec total = tw_splat(0);
    for (int key = 0; key < p.keys; key += 8) {
        tw_vec8 logits = tw_attention_logits(&p, *pass->starts, key);
        total = tw_attention_weigh(&p, top, __riscv_vget_i32m4(logits, 0), key / 4, total);
        total = tw_attention_weigh(&p, top, __riscv_vget_i32m4(logits, 1), key / 4 + 1, total);
    }
    return tw_reciprocal(total, 16, 30);
}

static __attribute__((noinline, unused)) void tw_attention_mix(const tw_attention_pass *pass,
                                                               tw_vec inverse)
{
    const tw_attention_pass p = *pass;
    const int words = (p.keys + 3) / 4;
    tw_set_weight_strides(4 * p.columns, p.value_stride);
    for (int column = 0; column < p.columns; column += 8) {
        const int32_t *weights = p.value_weights + column;
        tw_vec8 sums = tw_mac8(tw_splat8(128), p.low, weights, words, TW_MAC_SIGNED_WEIGHTS);
        sums = __riscv_vsra_vx_i32m8(sums, 8, 8 * TW_PES);
        tw_store8(p.results + column * TW_PES,
                  tw_mac8(sums, p.high, weights, words, TW_MAC_SIGNED_WEIGHTS));
    }
    for (int32_t *plane = p.results; plane < p.results + p.columns * TW_PES; plane += TW_PES) {
        tw_vec mean = tw_smul(tw_sll(tw_load(plane), 4), inverse);
        tw_store(plane, tw_factor_apply(tw_add(mean, p.value_offset), p.to_result));
    }
}

TW_INLINE void tw_attention_set_scales(tw_attention_pass *p, const tw_operand *q,
                                       const tw_operand *k, const tw_operand *v, int32_t scale,
                                       int result_frac_bits)
{
    tw_factor slope =
        tw_factor_mul(tw_factor_mul(q->step, k->step),
                      tw_factor_mul(tw_factor_of(scale, -24),
                                    tw_factor_of(TW_FIXED(1.4426950408889634, 30), -30)));
    slope.exponent += 25 - q->view.tensor->frac_bits - k->view.tensor->frac_bits;
    /* At these limits a softmax is as good as flat, or picks its largest logit alone. */
    if (slope.exponent < 1)
        slope = tw_factor_of(1, 0);
    if (slope.exponent > 29)
        slope = tw_factor_of(24, 25);
    p->to_power = slope;
    /* Any distance whose power is from 17 to 31 will do. */
    p->farthest = (slope.mantissa < TW_FIXED(0.6, 31) ? 3 << 29 : 1 << 30) >> slope.exponent;

    p->value_offset = v->offset * (1 << 11);
    p->to_result = v->step;
    p->to_result.exponent += result_frac_bits - v->view.tensor->frac_bits - 11;
    for (int i = 0; i < 8; i++) {
        p->starts[0][i] = 0;
        p->starts[1][i] = i < p->keys % 8 ? 0 : -(1 << 30);
    }
}

TW_INLINE void tw_attention_load_queries(const tw_attention_pass *p, const tw_operand *q, int first,
                                         int count, int heads, int group_pes)
{
    tw_transfer transfer;
    tw_transfer_format(&transfer, 4, 3, 0, 0);
    tw_transfer_dim(&transfer, 0, count, 4, 4);
    tw_transfer_dim(&transfer, 1, p->depth_words, 4 * q->view.rows, TW_PLANE_BYTES);
    tw_transfer_dim(&transfer, 2, heads, q->head_bytes, 4 * group_pes);
    tw_dma(&transfer, p->queries, q->l2 + first);
    tw_wait(TW_L2_TO_LRM, 0);
}

TW_INLINE void tw_attention_store_results(const tw_attention_pass *p, tw_heads out, int32_t *to,
                                          int32_t *l2, int count, int heads, int group_pes)
{
    /* In L2 they lie as in the output, so that they leave in long runs. */
    const int by_rows = out.column_stride == 1, head = 4 * count * p->columns;
    const int row = by_rows ? 4 * p->columns : 4, column = by_rows ? 4 : 4 * count;
    tw_transfer transfer;
    tw_transfer_format(&transfer, 4, 3, 0, 0);
    tw_transfer_dim(&transfer, 0, count, 4, row);
    tw_transfer_dim(&transfer, 1, p->columns, TW_PLANE_BYTES, column);
    tw_transfer_dim(&transfer, 2, heads, 4 * group_pes, head);
    tw_wait(TW_L2_TO_EXT, 0);
    tw_dma(&transfer, l2, p->results);
    tw_transfer_dim(&transfer, by_rows, count, row, 4 * out.row_stride);
    tw_transfer_dim(&transfer, !by_rows, p->columns, column, 4 * out.column_stride);
    tw_transfer_dim(&transfer, 2, heads, head, 4 * out.head_stride);
    tw_wait(TW_LRM_TO_L2, 0);
    tw_dma(&transfer, to, l2);
}

/* The last planes are left for packing operands. */
TW_INLINE void tw_attention_place(tw_attention_pass *p, tw_operand *q, tw_operand *k, tw_operand *v)
{
    int plane = 0;
    const int key_words = (p->keys + 7) / 8 * 2;
    p->queries = tw_plane(plane);
    p->offsets = q->offset ? tw_plane(plane += p->depth_words) : 0;
    p->high = tw_plane(plane += p->depth_words);
    p->low = tw_plane(plane += key_words);
    p->results = tw_plane(plane += key_words);
    plane += (p->columns + 7) / 8 * 8;
    TW_REQUIRE(tw_operand_set_planes(q, plane) && tw_operand_set_planes(k, plane) &&
                   tw_operand_set_planes(v, plane),
               "the keys do not fit LRM");
    for (int word = 0; p->offsets && word < p->depth_words; word++)
        tw_store(p->offsets + word * TW_PES, tw_splat((uint8_t)-q->offset * 0x01010101u));
}

/*
 * `q` has a row for each query, and `k` and `v` one for each key. `scale` has 24 fraction bits, as
 * in TW_FIXED(0.125, 24). Inputs are rounded to the 256 levels of their ranges, which loses nothing
 * where the model has quantized them. Returns when the output is written.
 */
static __attribute__((noinline, unused)) void
tw_attention(tw_heads q, tw_heads k, tw_heads v, tw_heads out, int32_t scale, tw_scratch scratch)
{
    TW_REQUIRE(k.heads == q.heads && v.heads == q.heads && out.heads == q.heads &&
                   k.columns == q.columns && v.rows == k.rows && out.rows == q.rows &&
                   out.columns == v.columns,
               "the shapes do not agree");
    TW_REQUIRE(k.rows < 4096 && scale > 0, "there are 4096 keys or more, or scale is not positive");
    tw_operand queries, keys, values;
    tw_operand_init(&queries, q);
    tw_operand_init(&keys, k);
    tw_operand_init(&values, v);

    const int rows = tw_least((q.rows + TW_MESH_SIDE - 1) / TW_MESH_SIDE, TW_MESH_SIDE);
    const int group_pes = rows * TW_MESH_SIDE;
    const int head_bytes = queries.head_bytes + keys.head_bytes + values.head_bytes +
                           4 * v.columns * tw_least(q.rows, group_pes);
    const int most = tw_least(tw_least(q.heads, TW_MESH_SIDE / rows), scratch.bytes / head_bytes);
    TW_REQUIRE(most > 0, "one head does not fit the scratch memory");
    queries.l2 = (int32_t *)scratch.data;
    keys.l2 = queries.l2 + most * queries.head_bytes / 4;
    values.l2 = keys.l2 + most * keys.head_bytes / 4;
    int32_t *const results = values.l2 + most * values.head_bytes / 4;

    tw_attention_pass p;
    p.depth_words = (q.columns + 3) / 4;
    p.keys = k.rows;
    p.columns = v.columns;
    p.key_weights = keys.l2;
    p.key_stride = keys.head_bytes;
    p.value_weights = values.l2;
    p.value_stride = values.head_bytes;

    for (int head = 0; head < q.heads; head += most) {
        const int heads = tw_least(most, q.heads - head);
        tw_operand_fetch(&queries, head, heads);
        tw_operand_fetch(&keys, head, heads);
        tw_operand_fetch(&values, head, heads);
        if (head == 0) { /* while the first transfers run */
            tw_operand_find_levels(&queries);
            tw_operand_find_levels(&keys);
            tw_operand_find_levels(&values);
            tw_attention_set_scales(&p, &queries, &keys, &values, scale, out.tensor->frac_bits);
            tw_attention_place(&p, &queries, &keys, &values);
        }
        tw_set_groups(heads, rows);
        tw_wait(TW_EXT_TO_L2, 2);
        tw_operand_pack(&queries, heads, 0);
        tw_wait(TW_EXT_TO_L2, 1);
        tw_operand_pack(&keys, heads, 0);
        for (int first = 0; first < q.rows; first += group_pes) {
            const int count = tw_least(group_pes, q.rows - first);
            tw_attention_load_queries(&p, &queries, first, count, heads, group_pes);
            tw_vec inverse = tw_attention_softmax(&p);
            if (first == 0) { /* the values have come in meanwhile */
                tw_wait(TW_EXT_TO_L2, 0);
                tw_operand_pack(&values, heads, 1);
            }
            tw_attention_mix(&p, inverse);
            int32_t *to = out.tensor->data + head * out.head_stride + first * out.row_stride;
            tw_attention_store_results(&p, out, to, results, count, heads, group_pes);
        }
    }
    tw_set_groups(1, TW_MESH_SIDE);
    tw_wait(TW_L2_TO_EXT, 0);
}

#endif

/*
 * The cache is taken in blocks, and the new rows are one more. Each has a softmax and a result of
 * its own, and these are weighed together at the end. So a block that is still empty is never
 * needed, and the compiler leaves out its work. Queries and shares have 16 bits, as two bytes that
 * are stacked like further heads.
 */
#include "ops/cached_attention.h"

#include "ops/moving.h"
#include "ops/numeric.h"

enum { DIGIT_AXIS = 1, KEY_AXIS = 3, SHARE_BITS = 16, FACTOR_BITS = 29 };

/* Blocks double in length, from so many scores of a head to so many. */
enum { FEWEST_SCORES = 1 << 14, MOST_SCORES = 1 << 16, LONGEST_BLOCK = 1 << 14 };

/* Of two signed bytes. */
enum { LARGEST_QUERY = 127 * 257 };

enum { SCORE_LIMIT = 1 << 29, HIDDEN_SCORE = -(1 << 30) };

/* Tensors are [shared heads, heads that share one, rows, keys or width]. */
typedef struct attender {
    tw_lowering *l;
    tw_fx *query_digits;
    double score_unit;
    int score_shift, result_shift; /* the bits that joining two digits' sums drops */
} attender;

typedef struct key_block {
    tw_fx *is_reached; /* NULL if it always is */
    tw_fx *largest_score, *total, *digit_results;
} key_block;

static tw_fx *reshaped(tw_lowering *l, tw_fx *x, tw_shape shape)
{
    return tw_lower_checked(l, tw_fx_reshape(tw_lower_builder(l), x, &shape));
}

/* With an axis of 1 for the heads that share it. */
static tw_fx *shared(tw_lowering *l, tw_fx *x)
{
    const int64_t *dims = x->shape.dims;
    return reshaped(l, x, (tw_shape){4, {dims[0], 1, dims[1], dims[2]}});
}

static tw_fx *part(tw_lowering *l, tw_fx *x, int axis, int64_t start, int64_t count)
{
    return tw_lower_checked(l, tw_fx_run(tw_lower_builder(l), x, axis, start, 1, count));
}

static tw_fx *stack_digits(tw_lowering *l, tw_fx *low, tw_fx *high, tw_fx_type type)
{
    tw_fx *digits[] = {tw_lower_retype(l, low, type), tw_lower_retype(l, high, type)};
    return tw_lower_checked(l, tw_fx_concat(tw_lower_builder(l), digits, 2, DIGIT_AXIS));
}

static tw_fx *join_digits(tw_lowering *l, tw_fx *sums, int dropped)
{
    int64_t half = sums->shape.dims[DIGIT_AXIS] / 2;
    tw_fx *low = tw_lower_scalar(l, TW_FX_SSRA, part(l, sums, DIGIT_AXIS, 0, half), dropped);
    tw_fx *high = part(l, sums, DIGIT_AXIS, half, half);
    return tw_lower_add(l, low,
                        dropped > 8 ? tw_lower_scalar(l, TW_FX_SSRA, high, dropped - 8)
                                    : tw_lower_scalar(l, TW_FX_SLL, high, 8 - dropped));
}

static int bits_over(double bound, double limit)
{
    return (int)fmax(ceil(log2(bound / limit)), 0);
}

static void split_queries(attender *a, const tw_tensor *queries, int64_t shared_heads)
{
    static const double headroom = 2;
    tw_lowering *l = a->l;
    const int64_t *dims = queries->shape.dims;
    tw_real x = tw_lower_real(l, queries);
    double unit = fmax(tw_magnitude(x.range), 1e-6) * headroom / LARGEST_QUERY;
    tw_fx *code = tw_lower_clamp(l, tw_real_in_units(l, x, unit), -LARGEST_QUERY, LARGEST_QUERY);
    code =
        reshaped(l, code, (tw_shape){4, {shared_heads, dims[1] / shared_heads, dims[2], dims[3]}});
    tw_fx *high = tw_lower_scalar(l, TW_FX_SSRA, code, 8);
    tw_fx *low = tw_lower_subtract(l, code, tw_lower_scalar(l, TW_FX_SLL, high, 8));
    a->query_digits = stack_digits(l, low, high, TW_FX_I8);
    a->score_shift = bits_over(128.0 * 257 * 128 * (double)dims[3], SCORE_LIMIT);
    a->score_unit = ldexp(unit, a->score_shift);
}

/* e to the power of `score` - `largest`, in which 1 is 2^bits. */
static tw_fx *exponential(const attender *a, tw_fx *score, tw_fx *largest, int bits)
{
    tw_lowering *l = a->l;
    tw_fixed gap = {tw_lower_subtract(l, largest, score), a->score_unit, 0, {0, 32 * M_LN2}};
    gap.value = tw_lower_scalar(l, TW_FX_MAX, gap.value, 0);
    tw_real exponent = tw_real_affine(l, tw_real_from(l, gap), -M_LOG2E, 0);
    return tw_real_exp2(l, exponent, 0, bits, bits == SHARE_BITS).value;
}

static tw_fx *unless(tw_lowering *l, tw_fx *condition, tw_fx *x, int32_t otherwise)
{
    return condition ? tw_lower_select(l, condition, x, tw_lower_word(l, otherwise)) : x;
}

static key_block attend(const attender *a, tw_fx *keys, tw_fx *values, tw_fx *is_seen)
{
    tw_lowering *l = a->l;
    tw_fx_builder *b = tw_lower_builder(l);
    tw_fx *sums = tw_lower_checked(l, tw_fx_matmul(b, a->query_digits, shared(l, keys)));
    tw_fx *scores = unless(l, is_seen, join_digits(l, sums, a->score_shift), HIDDEN_SCORE);
    key_block block = {.largest_score =
                           tw_lower_reduce(l, TW_FX_REDUCE_MAX, scores, 1 << KEY_AXIS)};
    tw_fx *shares = exponential(a, scores, block.largest_score, SHARE_BITS);
    /* Exactly 0, since what an empty place holds is not known. */
    shares = unless(l, is_seen, tw_lower_clamp(l, shares, 0, UINT16_MAX), 0);
    block.total = tw_lower_reduce(l, TW_FX_REDUCE_SUM, shares, 1 << KEY_AXIS);
    tw_fx *digits = stack_digits(l, tw_lower_scalar(l, TW_FX_AND, shares, UINT8_MAX),
                                 tw_lower_scalar(l, TW_FX_SRA, shares, 8), TW_FX_U8);
    block.digit_results = tw_lower_checked(l, tw_fx_matmul(b, digits, shared(l, values)));
    return block;
}

/* Every layer asks the same, and gets the same value. */
static tw_fx *is_past(tw_lowering *l, tw_fx *position, int64_t place)
{
    const tw_fx_graph *graph = tw_lower_builder(l)->graph;
    for (int i = position->id + 1; i < graph->value_count; i++) {
        tw_fx *test = graph->values[i];
        if (test->op == TW_FX_LESS && test->in[1] == position && test->in[0]->shape.rank == 0 &&
            test->in[0]->bounds.min == place && test->in[0]->bounds.max == place)
            return test;
    }
    return tw_lower_binary(l, TW_FX_LESS, tw_lower_word(l, (int32_t)place), position);
}

/* Gives the number of blocks, of which there may be none. */
static int attend_to_cache(const attender *a, const tw_node *node, key_block *blocks)
{
    tw_lowering *l = a->l;
    tw_fx *keys = tw_lower_integers(l, node->in[TW_ATTEND_KEY_CACHE]);
    tw_fx *values = tw_lower_integers(l, node->in[TW_ATTEND_VALUE_CACHE]);
    tw_fx *position = tw_lower_integers(l, node->in[TW_ATTEND_POSITION]);
    tw_fx *is_filled = tw_lower_integers(l, node->in[TW_ATTEND_IS_FILLED]);
    int64_t rows = node->in[TW_ATTEND_QUERIES]->shape.dims[2];
    int64_t end = tw_round_up(node->in[TW_ATTEND_IS_FILLED]->shape.dims[0] - rows, 4);
    int count = 0;
    for (int64_t start = 0, length; start < end; start += length) {
        length = tw_min(tw_max(start, FEWEST_SCORES / rows), MOST_SCORES / rows);
        length = tw_min(tw_round_up(tw_min(length, LONGEST_BLOCK), 4), end - start);
        blocks[count] =
            attend(a, part(l, keys, 2, start, length), part(l, values, 1, start, length),
                   part(l, is_filled, 0, start, length));
        blocks[count++].is_reached = is_past(l, position, start);
    }
    return count;
}

static tw_fixed weigh_together(const attender *a, const key_block *blocks, int count)
{
    tw_lowering *l = a->l;
    tw_fx *largest = tw_lower_word(l, HIDDEN_SCORE);
    for (const key_block *block = blocks; block < blocks + count; block++)
        largest = tw_lower_binary(l, TW_FX_MAX, largest,
                                  unless(l, block->is_reached, block->largest_score, HIDDEN_SCORE));
    tw_fx *total = tw_lower_word(l, 0), *sum = total;
    for (const key_block *block = blocks; block < blocks + count; block++) {
        tw_fx *weight = exponential(a, block->largest_score, largest, FACTOR_BITS);
        tw_fx *own_total = tw_lower_binary(l, TW_FX_SMUL, block->total, weight);
        tw_fx *own_sum = tw_lower_binary(
            l, TW_FX_SMUL, join_digits(l, block->digit_results, a->result_shift), weight);
        total = tw_lower_add(l, total, unless(l, block->is_reached, own_total, 0));
        sum = tw_lower_add(l, sum, unless(l, block->is_reached, own_sum, 0));
    }

    /* The largest share is about 1. Saying so shortens the search for the total's leading bit. */
    double unit = ldexp(1, 31 - FACTOR_BITS - SHARE_BITS);
    total = tw_lower_scalar(l, TW_FX_MAX, total, (int32_t)(0.5 / unit));
    tw_real log2_total = tw_real_log2(l, (tw_fixed){total, unit, 0, {0.5, tw_bound(total) * unit}});
    tw_fixed factor = tw_real_exp2(l, tw_real_affine(l, log2_total, -1, 0), 1, FACTOR_BITS, false);
    return (tw_fixed){tw_lower_binary(l, TW_FX_SMUL, sum, factor.value),
                      ldexp(unit * factor.scale, 31 + a->result_shift),
                      0,
                      {INT8_MIN, INT8_MAX}};
}

/* As [shared heads, rows, width]. */
static tw_fx *rounded_rows(tw_lowering *l, const tw_tensor *rows)
{
    const int64_t *dims = rows->shape.dims;
    tw_fixed bytes = tw_real_quantize(l, tw_lower_real(l, rows), &(tw_levels){1, 0, TW_FX_I8});
    return reshaped(l, bytes.value, (tw_shape){3, {dims[1], dims[2], dims[3]}});
}

static tw_status lower(tw_lowering *l, const tw_node *node, tw_error *err)
{
    (void)err;
    const tw_shape *cache = &node->in[TW_ATTEND_VALUE_CACHE]->shape;
    attender a = {l, .result_shift =
                         bits_over(ldexp(128, SHARE_BITS) * (double)cache->dims[1], 1 << 30)};
    tw_fx *keys = rounded_rows(l, node->in[TW_ATTEND_KEYS]);
    keys = tw_lower_checked(l, tw_fx_transpose(tw_lower_builder(l), keys, (int[]){0, 2, 1}));
    tw_fx *values = rounded_rows(l, node->in[TW_ATTEND_VALUES]);
    tw_lower_define(l, node->out[1], tw_real_integers(l, keys));
    tw_lower_define(l, node->out[2], tw_real_integers(l, values));
    split_queries(&a, node->in[TW_ATTEND_QUERIES], cache->dims[0]);

    key_block *blocks = tw_lower_alloc(l, cache->dims[1] / 4 + 1, sizeof *blocks);
    int count = attend_to_cache(&a, node, blocks);
    bool is_one_row = node->in[TW_ATTEND_QUERIES]->shape.dims[2] == 1;
    blocks[count++] = attend(
        &a, keys, values, is_one_row ? NULL : tw_lower_integers(l, node->in[TW_ATTEND_IS_VISIBLE]));
    tw_fixed result = weigh_together(&a, blocks, count);
    result.value = reshaped(l, result.value, node->out[0]->shape);
    return tw_lower_finish(l, node, tw_real_from(l, result));
}

/* At position 0. */
static int64_t macs(const tw_node *node)
{
    const tw_shape *queries = &node->in[TW_ATTEND_QUERIES]->shape;
    return (tw_shape_count(queries) + tw_shape_count(&node->out[0]->shape)) * queries->dims[2];
}

const tw_op tw_cached_attention = {
    "CachedAttention",     NULL,           TW_ROLE_NORMALIZATION, TW_ATTEND_INPUT_COUNT,
    TW_ATTEND_INPUT_COUNT, .lower = lower, .macs = macs};

/*
 * The keys are taken in blocks: the cache from its end back, and then the new rows. Each block
 * scales what the ones before it have summed to the largest score so far, and adds its own part. So
 * nothing of a block that is still empty is needed, and the compiler leaves out its work. Queries
 * and shares have 16 bits, as two bytes.
 */
#include "ops/cached_attention.h"

#include "lower/contract.h"
#include "ops/moving.h"
#include "ops/numeric.h"

enum { SHARING_AXIS = 1, KEY_AXIS = 3, SHARE_BITS = 16, FACTOR_BITS = 29 };

/* A later block is as long as all before it, or longer if few rows make it cheap, up to so many
   scores of a head. */
enum { FIRST_BLOCK = 256, MOST_SCORES = 1 << 16, LONGEST_BLOCK = 1 << 14 };

/* A query is two signed bytes, each of which is an unsigned one less 128. */
enum { LARGEST_QUERY = 127 * 257, QUERY_ZERO = 128 * 257 };

/* A hidden score is at least 32 below any other, so its share is exactly 0, whatever its key. */
enum { SCORE_LIMIT = 1 << 29, HIDDEN_SCORE = -(1 << 30) };

/* Of the low byte's products, and of the high one's. */
typedef struct two_sums {
    tw_fx *low, *high;
} two_sums;

/* Tensors are [shared heads, heads that share one, rows, keys or width]. */
typedef struct attender {
    tw_lowering *l;
    tw_fx *queries, *query_bytes;
    double score_unit;
    int score_shift, result_shift; /* the bits that joining two bytes' sums drops */
} attender;

/* Of the keys so far. Shares are relative to that of the largest score. */
typedef struct partial_softmax {
    tw_fx *largest_score, *total, *result;
} partial_softmax;

static tw_fx *reshaped(tw_lowering *l, tw_fx *x, tw_shape shape)
{
    return tw_lower_checked(l, tw_fx_reshape(tw_lower_builder(l), x, &shape));
}

static tw_fx *for_all_heads(tw_lowering *l, tw_fx *x)
{
    return reshaped(l, x, (tw_shape){4, {x->shape.dims[0], 1, x->shape.dims[1], x->shape.dims[2]}});
}

static tw_fx *part(tw_lowering *l, tw_fx *x, int axis, int64_t start, int64_t count)
{
    return tw_lower_checked(l, tw_fx_run(tw_lower_builder(l), x, axis, start, 1, count));
}

/* The two bytes of each code, as [shared heads, 2, heads that share one, rows, keys or width]. */
static tw_fx *bytes_of(tw_lowering *l, tw_fx *codes)
{
    const int64_t *dims = codes->shape.dims;
    codes = reshaped(l, codes, (tw_shape){5, {dims[0], 1, dims[1], dims[2], dims[3]}});
    return tw_lower_spread_bytes(l, codes, 1, 2);
}

/*
 * With one row the right operand is what costs, so the bytes share a product and it is read once.
 * With more, each has its own, and the second takes in the first beside its MACs.
 */
static two_sums multiply_each(tw_lowering *l, tw_fx *bytes, tw_fx *right)
{
    tw_fx_builder *b = tw_lower_builder(l);
    const int64_t *dims = bytes->shape.dims;
    int64_t sharing = dims[2];
    right = for_all_heads(l, right);
    if (dims[3] == 1) {
        bytes = reshaped(l, bytes, (tw_shape){4, {dims[0], 2 * sharing, 1, dims[4]}});
        tw_fx *sums = tw_lower_checked(l, tw_fx_matmul(b, bytes, right));
        tw_fx *low = part(l, sums, SHARING_AXIS, 0, sharing);
        return (two_sums){low, part(l, sums, SHARING_AXIS, sharing, sharing)};
    }
    tw_shape repeated = right->shape, one_byte = {4, {dims[0], sharing, dims[3], dims[4]}};
    repeated.dims[SHARING_AXIS] = sharing; /* so that each head's results lie together */
    right = tw_fx_expand(b, right, &repeated);
    tw_fx *sums[2];
    for (int i = 0; i < 2; i++)
        sums[i] = tw_lower_checked(
            l, tw_fx_matmul(b, reshaped(l, part(l, bytes, 1, i, 1), one_byte), right));
    return (two_sums){sums[0], sums[1]};
}

static tw_fx *joined(tw_lowering *l, two_sums sums, int dropped)
{
    tw_fx *low = tw_lower_scalar(l, TW_FX_SSRA, sums.low, dropped);
    return tw_lower_add(l, low,
                        dropped > 8 ? tw_lower_scalar(l, TW_FX_SSRA, sums.high, dropped - 8)
                                    : tw_lower_scalar(l, TW_FX_SLL, sums.high, 8 - dropped));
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
    double unit = fmax(tw_magnitude(x.range) * headroom / LARGEST_QUERY, 32.0 / SCORE_LIMIT);
    tw_fx *code = tw_real_in_units(l, tw_real_affine(l, x, 1, QUERY_ZERO * unit), unit);
    code = reshaped(l, tw_lower_clamp(l, code, 0, UINT16_MAX),
                    (tw_shape){4, {shared_heads, dims[1] / shared_heads, dims[2], dims[3]}});
    a->queries = tw_lower_scalar(l, TW_FX_SUB, code, QUERY_ZERO);
    a->query_bytes =
        tw_lower_retype(l, tw_lower_scalar(l, TW_FX_SUB, bytes_of(l, code), 128), TW_FX_I8);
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
    return tw_lower_select(l, condition, x, tw_lower_word(l, otherwise));
}

/* What makes the earlier sums relative to a new largest score, for an SMUL. */
static tw_fx *factor_for(const attender *a, partial_softmax before, tw_fx *largest)
{
    tw_fx *factor = exponential(a, before.largest_score, largest, FACTOR_BITS);
    factor = tw_lower_clamp(a->l, factor, 0, (1 << FACTOR_BITS) - 1);
    return tw_lower_scalar(a->l, TW_FX_SLL, factor, 31 - FACTOR_BITS);
}

static tw_fx *with_earlier(tw_lowering *l, tw_fx *x, tw_fx *earlier, tw_fx *factor)
{
    return earlier ? tw_lower_add(l, x, tw_lower_binary(l, TW_FX_SMUL, earlier, factor)) : x;
}

static partial_softmax attend(const attender *a, partial_softmax before, tw_fx *keys, tw_fx *values,
                              tw_fx *is_seen)
{
    tw_lowering *l = a->l;
    tw_fx *scores = joined(l, multiply_each(l, a->query_bytes, keys), a->score_shift);
    scores = unless(l, is_seen, scores, HIDDEN_SCORE);
    tw_fx *largest = tw_lower_reduce(l, TW_FX_REDUCE_MAX, scores, 1 << KEY_AXIS);
    largest = tw_lower_binary(l, TW_FX_MAX, largest, before.largest_score);
    tw_fx *factor = factor_for(a, before, largest);

    tw_fx *shares = tw_lower_clamp(l, exponential(a, scores, largest, SHARE_BITS), 0, UINT16_MAX);
    tw_fx *total = tw_lower_reduce(l, TW_FX_REDUCE_SUM, shares, 1 << KEY_AXIS);
    total = with_earlier(l, total, before.total, factor);
    tw_fx *bytes = tw_lower_retype(l, bytes_of(l, shares), TW_FX_U8);
    tw_fx *result = joined(l, multiply_each(l, bytes, values), a->result_shift);
    return (partial_softmax){largest, total, with_earlier(l, result, before.result, factor)};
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

/* Of the places from `start` on. */
static partial_softmax attend_to_cache(const attender *a, const tw_node *node, int64_t start)
{
    tw_lowering *l = a->l;
    int64_t rows = node->in[TW_ATTEND_QUERIES]->shape.dims[2];
    int64_t end = tw_round_up(node->in[TW_ATTEND_IS_FILLED]->shape.dims[0] - rows, 4);
    if (start >= end)
        return (partial_softmax){.largest_score = tw_lower_word(l, HIDDEN_SCORE)};
    int64_t length = rows > 1 ? tw_max(start, rows) : start ? 7 * start : FIRST_BLOCK;
    length = tw_min(length, MOST_SCORES / rows);
    length = tw_min(tw_round_up(tw_min(length, LONGEST_BLOCK), 4), end - start);

    partial_softmax later = attend_to_cache(a, node, start + length);
    tw_fx *keys = part(l, tw_lower_integers(l, node->in[TW_ATTEND_KEY_CACHE]), 2, start, length);
    tw_fx *values =
        part(l, tw_lower_integers(l, node->in[TW_ATTEND_VALUE_CACHE]), 1, start, length);
    tw_fx *is_filled =
        part(l, tw_lower_integers(l, node->in[TW_ATTEND_IS_FILLED]), 0, start, length);
    partial_softmax own = attend(a, later, keys, values, is_filled);
    tw_fx *is_reached = is_past(l, tw_lower_integers(l, node->in[TW_ATTEND_POSITION]), start);
    own.largest_score = unless(l, is_reached, own.largest_score, HIDDEN_SCORE);
    own.total = unless(l, is_reached, own.total, 0);
    own.result = unless(l, is_reached, own.result, 0);
    return own;
}

/* One new key needs no product and no reduction over keys. */
static partial_softmax attend_to_own(const attender *a, partial_softmax before, tw_fx *key,
                                     tw_fx *value)
{
    tw_lowering *l = a->l;
    tw_fx *terms = tw_lower_binary(l, TW_FX_MUL, a->queries, for_all_heads(l, key));
    tw_fx *score = tw_lower_scalar(l, TW_FX_SSRA, terms, a->score_shift);
    score = tw_lower_reduce(l, TW_FX_REDUCE_SUM, score, 1 << KEY_AXIS);
    tw_fx *largest = tw_lower_binary(l, TW_FX_MAX, score, before.largest_score);
    tw_fx *factor = factor_for(a, before, largest);
    tw_fx *share = tw_lower_clamp(l, exponential(a, score, largest, SHARE_BITS), 0, UINT16_MAX);
    tw_fx *result = tw_lower_binary(l, TW_FX_MUL, share, for_all_heads(l, value));
    result = tw_lower_scalar(l, TW_FX_SSRA, result, a->result_shift);
    return (partial_softmax){largest, with_earlier(l, share, before.total, factor),
                             with_earlier(l, result, before.result, factor)};
}

static tw_fixed divided(const attender *a, partial_softmax all)
{
    tw_lowering *l = a->l;
    double unit = ldexp(1, -SHARE_BITS);
    /* The largest share is about 1. Saying so shortens the search for the total's leading bit. */
    tw_fx *total = tw_lower_scalar(l, TW_FX_MAX, all.total, 1 << (SHARE_BITS - 1));
    tw_real log2_total = tw_real_log2(l, (tw_fixed){total, unit, 0, {0.5, tw_bound(total) * unit}});
    tw_fixed factor = tw_real_exp2(l, tw_real_affine(l, log2_total, -1, 0), 1, FACTOR_BITS, false);
    return (tw_fixed){tw_lower_binary(l, TW_FX_SMUL, all.result, factor.value),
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
    tw_fx *columns =
        tw_lower_checked(l, tw_fx_transpose(tw_lower_builder(l), keys, (int[]){0, 2, 1}));
    tw_fx *values = rounded_rows(l, node->in[TW_ATTEND_VALUES]);
    tw_lower_define(l, node->out[1], tw_real_integers(l, columns));
    tw_lower_define(l, node->out[2], tw_real_integers(l, values));
    split_queries(&a, node->in[TW_ATTEND_QUERIES], cache->dims[0]);

    partial_softmax all = attend_to_cache(&a, node, 0);
    if (node->in[TW_ATTEND_QUERIES]->shape.dims[2] == 1)
        all = attend_to_own(&a, all, keys, values);
    else
        all =
            attend(&a, all, columns, values, tw_lower_integers(l, node->in[TW_ATTEND_IS_VISIBLE]));
    tw_fixed result = divided(&a, all);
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

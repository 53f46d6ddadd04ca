/*
 * TopK. An element's rank is the number of elements that come before it, and all pairs are compared
 * at once. A long row is first cut down to the k blocks with the best maxima, which hold its top k.
 */
#include "ops/moving.h"
#include "ops/numeric.h"
#include "ops/rewrites.h"

#include <stdlib.h>

/* Rows up to about this long are ranked whole. */
enum { SHORT_ROW = 256, LARGEST_BLOCK = 32 };

static tw_status infer(tw_node *node, tw_error *err)
{
    tw_shape shape = node->in[0]->shape;
    double k;
    int axis;
    TW_TRY(tw_read_axis(node, -1, &axis, err));
    TW_TRY(tw_read_number(node, 1, "K", 0, &k, err));
    TW_REQUIRE(k >= 0 && k <= (double)shape.dims[axis], "its K is %g, for an axis of %" PRId64, k,
               shape.dims[axis]);
    TW_REQUIRE(node->out_count == 2 && node->out[1], "it must have two outputs");
    shape.dims[axis] = (int64_t)k;
    node->out[1]->dtype = TW_INT64;
    node->out[1]->shape = shape;
    return tw_give(node, node->in[0]->dtype, &shape);
}

static int axis_of(const tw_node *node)
{
    int rank = node->in[0]->shape.rank;
    return (int)((tw_attr_int(node, "axis", -1) + rank) % rank);
}

typedef struct entry {
    double key;
    int64_t index;
} entry;

static int compare_entries(const void *left, const void *right)
{
    const entry *a = left, *b = right;
    if (a->key != b->key)
        return a->key > b->key ? -1 : 1;
    return a->index < b->index ? -1 : 1;
}

static tw_status eval(const tw_node *node, const void *const *in, void *const *out, tw_error *err)
{
    const tw_tensor *x = node->in[0];
    int axis = axis_of(node);
    int64_t length = x->shape.dims[axis], k = node->out[0]->shape.dims[axis];
    int64_t inner = tw_dims_product(&x->shape, axis + 1, x->shape.rank);
    double sign = tw_attr_int(node, "largest", 1) ? 1 : -1;
    size_t size = tw_dtype_size(x->dtype);
    entry *entries = malloc(length * sizeof *entries);
    if (!entries)
        return tw_out_of_memory(err);
    for (int64_t row = 0; row < tw_shape_count(&x->shape) / length; row++) {
        int64_t from = row / inner * length * inner + row % inner;
        int64_t to = row / inner * k * inner + row % inner;
        for (int64_t i = 0; i < length; i++) {
            double value = tw_element(x->dtype, in[0], from + i * inner);
            entries[i] = (entry){sign * (isnan(value) ? INFINITY : value), i};
        }
        qsort(entries, length, sizeof *entries, compare_entries);
        for (int64_t i = 0; i < k; i++, to += inner) {
            memcpy((char *)out[0] + to * size,
                   (const char *)in[0] + (from + entries[i].index * inner) * size, size);
            ((int64_t *)out[1])[to] = entries[i].index;
        }
    }
    free(entries);
    return TW_OK;
}

/* Of each row of `x`, [rows, length, width], those at its own `places`, [rows, count]. */
static tw_fx *pick(tw_lowering *l, tw_fx *x, tw_fx *places)
{
    int64_t rows = x->shape.dims[0], length = x->shape.dims[1];
    int64_t width = x->shape.rank > 2 ? x->shape.dims[2] : 1, count = places->shape.dims[1];
    places = tw_lower_add(l, places, tw_lower_counting(l, rows, length, 1));
    tw_fx *picked =
        tw_fx_gather(tw_lower_builder(l), tw_lower_reshape(l, x, TW_DIMS(rows * length, width)),
                     tw_lower_reshape(l, places, TW_DIMS(rows * count)), 0);
    return tw_lower_reshape(l, picked, TW_DIMS(rows, count * width));
}

/* The `names` of each row's k largest keys, in order. Of equal keys the lower name comes first. */
static tw_fx *rank_all(tw_lowering *l, tw_fx *keys, tw_fx *names, int64_t k)
{
    int64_t rows = keys->shape.dims[0], length = keys->shape.dims[1];
    tw_shape own = TW_DIMS(rows, 1, length), other = TW_DIMS(rows, length, 1);
    names = tw_lower_checked(l, tw_fx_expand(tw_lower_builder(l), names, &keys->shape));
    tw_fx *own_name = tw_lower_reshape(l, names, own),
          *other_name = tw_lower_reshape(l, names, other);
    tw_fx *wins_ties = tw_lower_binary(l, TW_FX_LESS, other_name, own_name);
    tw_fx *bar = tw_lower_subtract(l, tw_lower_reshape(l, keys, own), wins_ties);
    tw_fx *is_before = tw_lower_binary(l, TW_FX_LESS, bar, tw_lower_reshape(l, keys, other));
    tw_fx *ranks = tw_lower_reduce(l, TW_FX_REDUCE_SUM, is_before, 1u << 1);
    tw_fx *is_there = tw_lower_binary(l, TW_FX_EQUAL, tw_lower_reshape(l, ranks, other),
                                      tw_lower_counting(l, k, 1, 0));
    tw_fx *found = tw_lower_binary(l, TW_FX_MUL, is_there, other_name);
    return tw_lower_reshape(l, tw_lower_reduce(l, TW_FX_REDUCE_MAX, found, 1u << 1),
                            TW_DIMS(rows, k));
}

/* A batch of short rows is cut down sooner, since each has pairs of its own. */
static int64_t block_size(int64_t rows, int64_t k)
{
    double short_row = SHORT_ROW / sqrt((double)rows);
    return tw_max(tw_min((int64_t)short_row / k, LARGEST_BLOCK), 2);
}

/* The places of each row's k largest keys, in order. No key is the least word. */
static tw_fx *find_top(tw_lowering *l, tw_fx *keys, int64_t k)
{
    int64_t rows = keys->shape.dims[0], length = keys->shape.dims[1];
    int64_t block = block_size(rows, k), blocks = tw_ceil_div(length, block);
    if (blocks <= k + k / 2)
        return rank_all(l, keys, tw_lower_counting(l, length, 1, 0), k);
    tw_shape padded = TW_DIMS(rows, blocks * block);
    keys = tw_fx_pad(tw_lower_builder(l), keys, (int64_t[]){0, 0}, &padded, INT32_MIN + 1);
    keys = tw_lower_reshape(l, keys, TW_DIMS(rows, blocks, block));
    tw_fx *maxima = tw_lower_reduce(l, TW_FX_REDUCE_MAX, keys, 1u << 2);
    tw_fx *best = find_top(l, tw_lower_reshape(l, maxima, TW_DIMS(rows, blocks)), k);
    tw_fx *starts = tw_lower_scalar(l, TW_FX_MUL, tw_lower_reshape(l, best, TW_DIMS(rows, k, 1)),
                                    (int32_t)block);
    tw_fx *names = tw_lower_add(l, starts, tw_lower_counting(l, block, 1, 0));
    names = tw_lower_reshape(l, names, TW_DIMS(rows, k * block));
    return rank_all(l, pick(l, keys, best), names, k);
}

/* From [outer, a, b] to [outer, b, a], in `shape`. */
static tw_fx *turned(tw_lowering *l, tw_fx *x, int64_t a, int64_t b, tw_shape shape)
{
    x = tw_lower_reshape(l, x, TW_DIMS(tw_shape_count(&shape) / (a * b), a, b));
    return tw_lower_reshape(l, tw_fx_transpose(tw_lower_builder(l), x, (int[]){0, 2, 1}), shape);
}

static tw_status lower(tw_lowering *l, const tw_node *node, tw_error *err)
{
    (void)err;
    const tw_shape *shape = &node->in[0]->shape, *result = &node->out[0]->shape;
    int axis = axis_of(node);
    int64_t length = shape->dims[axis], k = result->dims[axis];
    int64_t inner = tw_dims_product(shape, axis + 1, shape->rank);
    tw_fixed x = tw_lower_operand(l, node->in[0]);
    tw_fx *values =
        turned(l, x.value, length, inner, TW_DIMS(tw_shape_count(shape) / length, length));
    tw_fx *keys = tw_lower_retype(l, values, TW_FX_I32);
    if (!tw_attr_int(node, "largest", 1))
        keys = tw_lower_subtract(l, tw_lower_word(l, 0), keys);
    tw_fx *places = find_top(l, tw_lower_scalar(l, TW_FX_MAX, keys, INT32_MIN + 1), k);
    tw_lower_result(l, node->out[0], x, turned(l, pick(l, values, places), inner, k, *result));
    tw_lower_define(l, node->out[1], tw_real_integers(l, turned(l, places, inner, k, *result)));
    return TW_OK;
}

static const char *refusal(const tw_node *node)
{
    int axis = axis_of(node);
    double k = (double)node->out[0]->shape.dims[axis];
    double longest = fmin((double)node->in[0]->shape.dims[axis], 3 * k);
    double rows = (double)tw_shape_count(&node->out[0]->shape) / fmax(k, 1);
    return rows * longest * longest > TW_MOST_PAIRS
               ? "its K is too large: it would compare more than the limit of 2^26 pairs at once"
               : NULL;
}

const tw_op tw_ops_top[] = {
    {"TopK", NULL, TW_ROLE_NORMALIZATION, 2, 2, infer, eval, lower, .refusal = refusal},
    {0},
};

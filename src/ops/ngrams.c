/* TfIdfVectorizer on integers: each n-gram of the pool is compared with every place in a row. */
#include "ops/rewrites.h"

/* `grams` is [count, n]. Gives how often each occurs in each row of `x`: [rows, count]. */
static tw_tensor *count_grams(tw_steps *s, tw_tensor *x, tw_tensor *grams)
{
    int64_t n = grams->shape.dims[1], length = x->shape.dims[1];
    int64_t most_skipped = n > 1 ? tw_attr_int(s->node, "max_skip_count", 0) : 0;
    tw_tensor *counts =
        tw_step_filled(s, TW_INT32, TW_DIMS(x->shape.dims[0], grams->shape.dims[0]), 0);
    for (int64_t stride = 1; stride - 1 <= most_skipped && (n - 1) * stride < length; stride++) {
        tw_tensor *matches = NULL;
        for (int64_t i = 0; i < n && !tw_steps_failed(s); i++) {
            tw_tensor *words = tw_step_slice(s, x, 1, i * stride, length - (n - 1 - i) * stride);
            words = tw_step_unsqueeze(s, words, 2);
            tw_tensor *is_same = tw_step_binary(s, "Equal", words, tw_step_at(s, grams, 1, i));
            matches = matches ? tw_step_binary(s, "And", matches, is_same) : is_same;
        }
        if (tw_steps_failed(s))
            break;
        matches = tw_step_cast(s, matches, TW_INT32);
        counts = tw_step_add(s, counts, tw_step_reduce(s, "ReduceSum", matches, 1));
    }
    return counts;
}

/* A column for each n-gram of the pool. Those of a length that is not asked for count 0. */
static tw_status count_pool(tw_steps *s, tw_tensor *x, tw_tensor **out, tw_error *err)
{
    const tw_node *node = s->node;
    const tw_attr *pool = tw_attr_find(node, "pool_int64s", TW_ATTR_INTS);
    const tw_attr *starts = tw_attr_find(node, "ngram_counts", TW_ATTR_INTS);
    TW_REQUIRE(pool && starts && starts->count, "it has no pool of integers");
    tw_tensor **parts = TW_NEW(&s->graph->arena, tw_tensor *, starts->count);
    for (int n = 1; n <= starts->count; n++) {
        int64_t start = starts->ints[n - 1],
                end = n < starts->count ? starts->ints[n] : pool->count;
        TW_REQUIRE(start >= 0 && start <= end && end <= pool->count && (end - start) % n == 0,
                   "its ngram_counts do not divide its pool");
        tw_tensor *grams = tw_step_ints(s, pool->ints + start, (int)(end - start));
        bool is_asked = n >= tw_attr_int(node, "min_gram_length", 1) &&
                        n <= tw_attr_int(node, "max_gram_length", 1);
        int64_t count = (end - start) / n;
        parts[n - 1] = is_asked && count
                           ? count_grams(s, x, tw_step_reshape(s, grams, TW_DIMS(count, n)))
                           : tw_step_filled(s, TW_INT32, TW_DIMS(x->shape.dims[0], count), 0);
    }
    *out = tw_step_concat(s, (tw_step_inputs){parts, starts->count}, 1);
    return TW_OK;
}

static tw_status expand(tw_steps *s, tw_error *err)
{
    enum { TF, IDF, TFIDF };
    const tw_node *node = s->node;
    tw_shape shape = node->in[0]->shape;
    const tw_attr *places = tw_attr_find(node, "ngram_indexes", TW_ATTR_INTS);
    const tw_attr *weights = tw_attr_find(node, "weights", TW_ATTR_FLOATS);
    int mode;
    TW_TRY(tw_read_choice(node, "mode", TW_CHOICES("TF", "IDF", "TFIDF"), &mode, err));
    TW_REQUIRE(shape.rank >= 1 && shape.rank <= 2 && places, "it takes rows, and ngram_indexes");
    int64_t *width = &shape.dims[shape.rank - 1];
    tw_tensor *x = tw_step_cast(s, node->in[0], TW_INT64), *counts, *sources, *factors;
    TW_TRY(count_pool(s, tw_step_reshape(s, x, TW_DIMS(-1, *width)), &counts, err));
    TW_REQUIRE(counts->shape.dims[1] == places->count, "its ngram_indexes do not suit its pool");
    *width = 0;
    for (int i = 0; i < places->count; i++) {
        TW_REQUIRE(places->ints[i] >= 0 && places->ints[i] < INT32_MAX, "an index is out of range");
        *width = tw_max(*width, places->ints[i] + 1);
    }
    /* A column that no n-gram names keeps a factor of 0. */
    TW_TRY(tw_step_table(s, TW_INT64, TW_DIMS(*width), &sources, err));
    TW_TRY(tw_step_table(s, TW_FLOAT, TW_DIMS(*width), &factors, err));
    for (int i = 0; i < places->count; i++) {
        int64_t place = places->ints[i];
        bool is_weighted = mode != TF && weights && place < weights->count;
        ((int64_t *)sources->data)[place] = i;
        ((float *)factors->data)[place] = is_weighted ? weights->floats[place] : 1;
    }
    counts = tw_step_gather(s, counts, sources, 1);
    counts = tw_step_cast(s, mode == IDF ? tw_step_number(s, "Min", counts, 1) : counts, TW_FLOAT);
    return tw_steps_give(s, 0, tw_step_reshape(s, tw_step_multiply(s, counts, factors), shape));
}

const tw_op tw_ops_ngrams[] = {
    {"TfIdfVectorizer", TW_REWRITTEN(1, 1, expand), .traits = TW_OP_GIVES_OTHER_TYPE},
    {0},
};

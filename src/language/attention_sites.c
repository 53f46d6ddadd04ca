/*
 * Finds softmax(queries * keys * scale + mask) * values, where the keys and values are an input
 * with new rows behind it. Anything else on that way is refused, since it would be lost.
 */
#include "language/decoder.h"

#include "passes/rewrite.h"

/* A score that has this added, or less, gets no share. */
static const double hiding_bias = -1e4;

/* Takes in a Mul or Div by one number, and gives its other input. Otherwise NULL. */
static tw_tensor *before_factor(const tw_node *node, double *factor)
{
    double number;
    bool divides = tw_node_is(node, "Div");
    for (int i = divides; (divides || tw_node_is(node, "Mul")) && i < 2; i++)
        if (tw_uniform_value(node->in[i], &number) && number > 0 &&
            tw_shape_equal(&node->in[!i]->shape, &node->out[0]->shape)) {
            *factor *= divides ? 1 / number : number;
            return node->in[!i];
        }
    return NULL;
}

static bool swaps_last_axes(const tw_node *node)
{
    int64_t perm[TW_MAX_RANK];
    if (!tw_node_is(node, "Transpose") || node->in[0]->shape.rank != 4)
        return false;
    tw_transpose_perm(node, perm);
    return perm[0] == 0 && perm[1] == 1 && perm[2] == 3;
}

/* Whether each head's matrix stays as it is, and any copies of it lie next to it. */
static bool only_repeats_heads(const tw_node *node)
{
    if (!tw_has_trait(node, TW_OP_RESHAPES) && !tw_node_is(node, "Expand"))
        return false;
    const tw_shape *from = &node->in[0]->shape, *to = &node->out[0]->shape;
    if (from->rank < 2 || to->rank < 2 || from->dims[from->rank - 1] != to->dims[to->rank - 1] ||
        from->dims[from->rank - 2] != to->dims[to->rank - 2])
        return false;
    if (!tw_node_is(node, "Expand"))
        return true;
    int same = 0;
    while (from->rank == to->rank && same < from->rank - 2 && from->dims[same] == to->dims[same])
        same++;
    return tw_dims_product(from, same, from->rank - 2) == 1;
}

/* Follows the right operand of a product back to a cache of that kind. */
static bool trace_cache(const tw_decoder_graph *d, const tw_tensor *x, int kind,
                        tw_attention_site *site, double *factor)
{
    bool is_swapped = false;
    while (x->producer && !tw_node_is(x->producer, "Concat")) {
        const tw_node *node = x->producer;
        is_swapped ^= swaps_last_axes(node);
        x = swaps_last_axes(node) || only_repeats_heads(node) ? node->in[0]
                                                              : before_factor(node, factor);
        if (!x)
            return false;
    }
    const tw_node *concat = x->producer;
    if (!concat || concat->in_count != 2 || concat->in[0]->producer || concat->in[0]->data ||
        x->shape.rank != 4 || x->shape.dims[2] != d->shape.past + d->shape.rows ||
        concat->in[1]->shape.dims[2] != d->shape.rows)
        return false;
    site->past[kind] = concat->in[0];
    site->fresh[kind] = concat->in[1];
    return is_swapped == (kind == TW_KEYS);
}

/* Of a constant that broadcasts over rows and keys. False if it differs from head to head. */
static bool read_mask(const tw_tensor *mask, int64_t row, int64_t key, double *value)
{
    int rank = mask->shape.rank;
    int64_t keys = rank > 0 ? mask->shape.dims[rank - 1] : 1;
    int64_t rows = rank > 1 ? mask->shape.dims[rank - 2] : 1;
    if (!mask->data || tw_shape_count(&mask->shape) != rows * keys)
        return false;
    *value = tw_element(mask->dtype, mask->data, row % rows * keys + key % keys);
    return true;
}

/* Marks what an Add or a Where hides of `scores`. False if it does anything else to them. */
static bool apply_mask(const tw_node *node, const tw_tensor *scores, bool *is_hidden)
{
    bool adds = tw_node_is(node, "Add");
    if (!adds && (!tw_node_is(node, "Where") || node->in[0] == scores))
        return false;
    bool keeps_if = node->in[1] == scores;
    const tw_tensor *other = adds ? tw_input_beside(node, scores) : node->in[keeps_if ? 2 : 1];
    int64_t keys = scores->shape.dims[3];
    for (int64_t i = 0; i < scores->shape.dims[2] * keys; i++) {
        double bias, condition = 0;
        if (!read_mask(other, i / keys, i % keys, &bias) ||
            (!adds && !read_mask(node->in[0], i / keys, i % keys, &condition)))
            return false;
        bool is_kept = adds ? bias == 0 : (condition != 0) == keeps_if;
        if (!is_kept && bias > hiding_bias)
            return false;
        is_hidden[i] |= !is_kept;
    }
    return true;
}

static bool is_causal(tw_decoder_shape shape, const bool *is_hidden)
{
    for (int64_t row = 0; row < shape.rows; row++)
        for (int64_t key = 0; key < shape.past + shape.rows; key++)
            if (*is_hidden++ != (key > shape.past + row || (shape.hides_past && key < shape.past)))
                return false;
    return true;
}

/* Exporters guard against a row that sees nothing, which a causal mask never leaves. */
static tw_tensor *after_guard(tw_tensor *shares)
{
    for (int i = 0; shares->user_count == 2 && i < 2; i++) {
        const tw_node *where = shares->users[i];
        if (tw_node_is(where, "Where") && where->in[2] == shares &&
            where->in[0]->producer == shares->users[!i] && tw_node_is(shares->users[!i], "IsNaN"))
            return where->out[0];
    }
    return shares;
}

static tw_status follow_scores(const tw_decoder_graph *d, tw_tensor *scores,
                               tw_attention_site *site, tw_error *err)
{
    tw_decoder_shape shape = d->shape;
    bool *is_hidden = TW_NEW(&d->graph->arena, bool, shape.rows *(shape.past + shape.rows));
    const tw_node *node;
    while (!tw_node_is(node = tw_only_user(scores), "Softmax")) {
        if (!node || !tw_shape_equal(&node->out[0]->shape, &scores->shape) ||
            (!before_factor(node, &site->scale) && !apply_mask(node, scores, is_hidden)))
            return tw_fail(err, TW_ERROR_UNSUPPORTED,
                           "more than a scale and a mask is applied to its scores '%s'",
                           scores->name);
        scores = node->out[0];
    }
    if ((tw_attr_int(node, "axis", -1) + 4) % 4 != 3 || !is_causal(shape, is_hidden))
        return tw_fail(err, TW_ERROR_UNSUPPORTED,
                       "a token does not see just those up to itself. If it sees a window of them, "
                       "give a --context that fits the window");
    tw_tensor *shares = after_guard(node->out[0]);
    double factor = 1;
    node = tw_only_user(shares);
    if (!tw_node_is(node, "MatMul") || !trace_cache(d, node->in[1], TW_VALUES, site, &factor) ||
        factor != 1 || site->fresh[TW_KEYS]->shape.dims[1] != site->fresh[TW_VALUES]->shape.dims[1])
        return tw_fail(err, TW_ERROR_UNSUPPORTED, "'%s' does not go straight to cached values",
                       shares->name);
    site->result = node->out[0];
    if (site->queries->shape.dims[3] % 4)
        return tw_fail(err, TW_ERROR_UNSUPPORTED, "the width of its heads is no multiple of 4");
    return TW_OK;
}

static bool is_at_site(const tw_decoder_graph *d, const tw_tensor *past)
{
    for (const tw_attention_site *site = d->sites; site < d->sites + d->site_count; site++)
        if (site->past[TW_KEYS] == past || site->past[TW_VALUES] == past)
            return true;
    return false;
}

tw_status tw_find_attention_sites(tw_decoder_graph *d, tw_error *err)
{
    tw_graph *graph = d->graph;
    for (const tw_node *node = graph->first; node; node = node->next) {
        if (!tw_node_is(node, "MatMul") || node->in[0]->shape.rank != 4)
            continue;
        tw_attention_site site = {node->in[0], .scale = 1};
        if (node->in[0]->shape.dims[2] != d->shape.rows ||
            !trace_cache(d, node->in[1], TW_KEYS, &site, &site.scale))
            continue;
        if (follow_scores(d, node->out[0], &site, err) != TW_OK)
            return tw_node_blame(node, err);
        *TW_PUSH(&graph->arena, d->sites, d->site_count) = site;
    }
    for (int i = 0; i < graph->input_count; i++) {
        const tw_tensor *input = graph->inputs[i];
        if (input != d->tokens && input != d->positions && !is_at_site(d, input))
            return tw_fail(err, TW_ERROR_UNSUPPORTED,
                           "its input '%s' is not the keys or values of an attention", input->name);
    }
    return TW_OK;
}

/* Rewrites a decoder's float graph by its recipe, for a position that is known only at run time. */
#include "language/entry.h"

#include "fixed/caches.h"
#include "lower/lower.h"
#include "ops/cached_attention.h"
#include "quant/edit.h"
#include "quant/steps.h"

#include <string.h>

/* Of an activation's 16 bits, over its calibrated range. */
static const double activation_headroom = 1.5;

typedef struct entry_editor {
    tw_decoder_graph decoder;
    tw_graph *graph;
    const tw_recipe *recipe;
    tw_entry_shape shape;
    tw_tensor *position, *is_filled, *is_visible;
    int *cache_axes;
} entry_editor;

static tw_tensor *add_input(tw_graph *graph, tw_tensor *input)
{
    return *TW_PUSH(&graph->arena, graph->inputs, graph->input_count) = input;
}

static void add_output(tw_graph *graph, tw_tensor *output)
{
    output->is_output = true;
    *TW_PUSH(&graph->arena, graph->outputs, graph->output_count) = output;
}

/* Computes a tensor that is named after `a`. */
static tw_tensor *apply(tw_graph *graph, tw_node *before, const char *op_type, tw_tensor *a,
                        tw_tensor *b, tw_dtype dtype, tw_shape shape)
{
    tw_tensor *out = tw_new_tensor(graph, a, op_type, dtype);
    out->shape = shape;
    tw_emit(graph, before, op_type, out, a, b, NULL);
    return out;
}

static tw_tensor *counting(tw_graph *graph, tw_dtype dtype, tw_shape shape, int64_t first)
{
    tw_tensor *numbers = tw_graph_add_constant(graph, "counting", dtype, &shape, NULL);
    for (int64_t i = 0; i < tw_shape_count(&shape); i++)
        tw_set_element_int(dtype, numbers->data, i, first + i);
    return numbers;
}

/* The masks are computed, once, so that they stay in L2 for all the layers. */
static void count_from_position(entry_editor *e)
{
    tw_graph *graph = e->graph;
    tw_tensor *positions = e->decoder.positions;
    tw_dtype dtype = positions->dtype;
    tw_node *first = graph->first;
    int64_t rows = e->shape.rows;
    tw_shape places = {1, {e->shape.places}}, column = {2, {rows, 1}};
    e->position =
        add_input(graph, tw_graph_add_tensor(graph, "position", dtype, &(tw_shape){1, {1}}));
    tw_emit(graph, first, "Add", positions, e->position,
            counting(graph, dtype, positions->shape, 0), NULL);
    e->is_filled = apply(graph, first, "Less", counting(graph, dtype, places, 0), e->position,
                         TW_BOOL, places);
    /* The device has queries side by side, so it is made as keys by queries, and then turned. */
    tw_tensor *previous =
        apply(graph, first, "Add", e->position, counting(graph, dtype, column, -1), dtype, column);
    tw_shape square = {2, {rows, rows}};
    e->is_visible = apply(graph, first, "Transpose",
                          apply(graph, first, "Less", previous, positions, TW_BOOL, square), NULL,
                          TW_BOOL, square);
}

static void keep_one_row(entry_editor *e)
{
    tw_graph *graph = e->graph;
    tw_node *head = e->decoder.head;
    tw_tensor *row =
        add_input(graph, tw_graph_add_tensor(graph, "last_row", TW_INT32, &(tw_shape){1, {1}}));
    tw_shape shape = head->in[0]->shape;
    shape.dims[1] = 1;
    head->in[0] = apply(graph, head, "Gather", head->in[0], row, TW_FLOAT, shape);
    tw_node_set_int(graph, head->in[0]->producer, "axis", 1);
    for (tw_tensor *x = graph->outputs[0]; x != head->in[0]; x = x->producer->in[0])
        x->shape.dims[1] = 1;
}

/* `factor` times a grid's numbers, or over them, for each head and channel of `like`. */
static tw_tensor *by_channel(tw_graph *graph, const tw_tensor *like, const float *numbers,
                             int64_t shared_heads, double factor, bool divides)
{
    tw_shape shape = like->shape;
    shape.dims[2] = 1;
    tw_tensor *out = tw_new_constant(graph, like, "grid", TW_FLOAT, &shape, NULL);
    int64_t width = shape.dims[3], sharing = shape.dims[1] / shared_heads;
    for (int64_t i = 0; i < shape.dims[1] * width; i++) {
        double number = numbers[i / width / sharing * width + i % width];
        ((float *)out->data)[i] = (float)(divides ? factor / number : factor * number);
    }
    return out;
}

/* The middle of the keys changes no share, and that of the values comes back in the result. */
static void cache_site(entry_editor *e, int index)
{
    tw_graph *graph = e->graph;
    const tw_attention_site *site = &e->decoder.sites[index];
    const tw_cache_grid *grids = &e->recipe->grids[(size_t)index * TW_CACHE_KINDS];
    tw_node *old = site->result->producer;
    int64_t heads = site->fresh[TW_KEYS]->shape.dims[1];
    tw_tensor *in[TW_ATTEND_INPUT_COUNT] = {[TW_ATTEND_POSITION] = e->position,
                                            [TW_ATTEND_IS_FILLED] = e->is_filled,
                                            [TW_ATTEND_IS_VISIBLE] = e->is_visible};
    tw_tensor *out[1 + TW_CACHE_KINDS] = {tw_new_tensor(graph, site->result, "steps", TW_FLOAT)};
    tw_tensor *x = site->queries;
    in[TW_ATTEND_QUERIES] = apply(
        graph, old, "Mul", x, by_channel(graph, x, grids[TW_KEYS].steps, heads, site->scale, false),
        TW_FLOAT, x->shape);
    for (int kind = 0; kind < TW_CACHE_KINDS; kind++) {
        x = site->fresh[kind];
        x = apply(graph, old, "Sub", x, by_channel(graph, x, grids[kind].middles, heads, 1, false),
                  TW_FLOAT, x->shape);
        in[TW_ATTEND_KEYS + kind] =
            apply(graph, old, "Mul", x, by_channel(graph, x, grids[kind].steps, heads, 1, true),
                  TW_FLOAT, x->shape);

        int axis = e->cache_axes[index * TW_CACHE_KINDS + kind] = kind == TW_KEYS ? 2 : 1;
        tw_tensor *cache = in[TW_ATTEND_KEY_CACHE + kind] = add_input(graph, site->past[kind]);
        cache->dtype = TW_INT8;
        cache->shape = (tw_shape){3, {heads, x->shape.dims[3], x->shape.dims[3]}};
        cache->shape.dims[axis] = e->shape.places;
        add_output(graph, out[1 + kind] = tw_new_tensor(graph, cache, "new", TW_INT8));
        out[1 + kind]->shape.dims[axis] = e->shape.rows;
    }
    tw_graph_add_node(graph, old, tw_cached_attention.name, old->name, in, TW_ATTEND_INPUT_COUNT,
                      out, 1 + TW_CACHE_KINDS)
        ->op = &tw_cached_attention;
    x = out[0];
    x = apply(graph, old, "Mul", x, by_channel(graph, x, grids[TW_VALUES].steps, heads, 1, false),
              TW_FLOAT, x->shape);
    tw_node *after = old->next;
    tw_graph_remove_node(graph, old);
    tw_emit(graph, after, "Add", site->result, x,
            by_channel(graph, x, grids[TW_VALUES].middles, heads, 1, false), NULL);
}

static bool is_transpose_of(const tw_tensor *table, const tw_tensor *weights)
{
    int64_t tokens = table->shape.dims[0], width = table->shape.dims[1];
    if (!tw_is_float_constant(weights) ||
        !tw_shape_equal(&weights->shape, &(tw_shape){2, {width, tokens}}))
        return false;
    for (int64_t i = 0; i < tokens * width; i++)
        if (((const float *)table->data)[i] !=
            ((const float *)weights->data)[i % width * tokens + i / width])
            return false;
    return true;
}

/* Picks columns of the head's own bytes, padded as the compiler pads weights, so one copy serves.
 */
static void tie_table(entry_editor *e, tw_node *gather, const tw_product_recipe *head)
{
    tw_graph *graph = e->graph;
    tw_tensor *table = gather->in[0], *ids = gather->in[1], *out = gather->out[0];
    int64_t tokens = table->shape.dims[0], width = table->shape.dims[1], rows = e->shape.rows;
    tw_shape padded = {2, {width, tw_round_up(tokens, 4)}};
    tw_tensor *bytes = tw_new_constant(graph, table, "columns", TW_INT8, &padded, NULL);
    for (int64_t row = 0; row < width; row++)
        memcpy((int8_t *)bytes->data + row * padded.dims[1], head->levels + row * tokens, tokens);
    tw_tensor *x =
        apply(graph, gather, "Gather", bytes, ids, TW_INT8, (tw_shape){3, {width, 1, rows}});
    tw_node_set_int(graph, x->producer, "axis", 1);
    x = apply(graph, gather, "Transpose", x, NULL, TW_INT8, out->shape);
    tw_node_set_attr(graph, x->producer,
                     &(tw_attr){"perm", TW_ATTR_INTS, 3, .ints = (int64_t[]){1, 2, 0}});
    x = apply(graph, gather, "DequantizeLinear", x,
              tw_new_constant(graph, table, "unit", TW_FLOAT, &(tw_shape){0}, &(float){1}),
              TW_FLOAT, out->shape);
    tw_tensor *scales = tw_new_constant(graph, table, "scales", TW_FLOAT,
                                        &(tw_shape){2, {tokens, 1}}, head->scales);
    scales = apply(graph, gather, "Gather", scales, ids, TW_FLOAT, (tw_shape){3, {1, rows, 1}});
    tw_node *after = gather->next;
    tw_graph_remove_node(graph, gather);
    tw_emit(graph, after, "Mul", out, x, scales, NULL);
}

static void shrink_token_table(entry_editor *e)
{
    const tw_node *head = e->decoder.head;
    const tw_product_recipe *product = tw_names_find(&e->recipe->products, head->name);
    for (tw_node *node = e->graph->first; node; node = node->next) {
        if (!tw_is_table_lookup(node) ||
            !tw_shape_equal(&node->in[1]->shape, &e->decoder.tokens->shape) ||
            node->in[0]->shape.dims[0] != head->out[0]->shape.dims[2])
            continue;
        if (product && is_transpose_of(node->in[0], head->in[1]))
            tie_table(e, node, product);
        else
            tw_shrink_table(e->graph, node);
        return;
    }
}

static tw_tensor *rounded_weights(tw_graph *graph, tw_node *node, const tw_product_recipe *product)
{
    const tw_tensor *weights = node->in[1];
    tw_tensor *levels =
        tw_new_constant(graph, weights, "quantized", TW_INT8, &weights->shape, product->levels);
    return tw_dequantize(graph, node, weights, levels, product->scales,
                         node->op->weight_axis(node));
}

static void add_bias(tw_graph *graph, tw_node *node, const float *bias)
{
    tw_tensor *out = node->out[0], *unbiased = tw_new_tensor(graph, out, "unbiased", TW_FLOAT);
    node->out[0] = unbiased;
    unbiased->producer = node;
    tw_shape row = {1, {node->in[1]->shape.dims[1]}};
    tw_emit(graph, node->next, "Add", out, unbiased,
            tw_new_constant(graph, out, "bias", TW_FLOAT, &row, bias), NULL);
}

/* It is rounded before any moves too, so that the kernel which makes it does the rounding. */
static tw_tensor *rounded_input(tw_graph *graph, tw_node *node, tw_range range)
{
    tw_grid grid = tw_wide_grid_covering(tw_range_times(range, activation_headroom), false);
    tw_node *first = node;
    while (tw_is_op(first->in[0]->producer, "Reshape Transpose") && tw_only_user(first->in[0]))
        first = first->in[0]->producer;
    if (first != node)
        first->in[0] = tw_emit_rounding(graph, first, first->in[0], &grid);
    return tw_emit_rounding(graph, node, node->in[0], &grid);
}

static tw_status round_products(const entry_editor *e, tw_error *err)
{
    tw_graph *graph = e->graph;
    tw_tensor **rounded = TW_NEW(&graph->arena, tw_tensor *, graph->tensor_count);
    for (tw_node *node = graph->first; node; node = node->next) {
        if (!tw_is_weight_product(node))
            continue;
        const tw_product_recipe *product = tw_names_find(&e->recipe->products, node->name);
        if (!product)
            return tw_fail(err, TW_ERROR_UNSUPPORTED, "node '%s' is there only for some lengths",
                           node->name);
        tw_tensor **input = &rounded[node->in[0]->id];
        *input = *input ? *input : rounded_input(graph, node, product->input);
        node->in[0] = *input;
        if (product->levels)
            node->in[1] = rounded_weights(graph, node, product);
        if (product->bias)
            add_bias(graph, node, product->bias);
    }
    return TW_OK;
}

static tw_status rewrite(entry_editor *e, tw_error *err)
{
    tw_graph *graph = e->graph;
    TW_GUARD(&graph->arena, err);
    if (e->decoder.site_count != e->recipe->site_count)
        return tw_fail(err, TW_ERROR_UNSUPPORTED, "its layers depend on the length of its input");
    tw_tensor *logits = graph->outputs[0];
    graph->inputs = graph->outputs = NULL;
    graph->input_count = graph->output_count = 0;
    add_input(graph, e->decoder.tokens);
    add_output(graph, logits);
    count_from_position(e);
    if (e->shape.rows > 1 && !e->shape.gives_all_rows)
        keep_one_row(e);
    e->cache_axes = TW_NEW(&graph->arena, int, (size_t)TW_CACHE_KINDS * e->decoder.site_count);
    for (int i = 0; i < e->decoder.site_count; i++)
        cache_site(e, i);
    shrink_token_table(e);
    TW_TRY(round_products(e, err));
    tw_graph_prune(graph);
    return TW_OK;
}

static tw_status lower(entry_editor *e, const tw_observer *observer, tw_fx_graph **out,
                       tw_error *err)
{
    TW_TRY(rewrite(e, err));
    TW_TRY(tw_lower(e->graph, e->recipe->ranges, observer, out, err));
    return tw_fx_make_caches(*out, e->cache_axes, TW_CACHE_KINDS * e->decoder.site_count,
                             TW_POSITION_PORT, err);
}

tw_status tw_lower_entry(const char *path, const tw_recipe *recipe, tw_entry_shape shape,
                         const tw_observer *observer, tw_fx_graph **out, tw_error *err)
{
    /* With as long a past as there can be, the mask shows whether all of it is seen. */
    tw_decoder_shape longest = {shape.rows, tw_max(shape.context - shape.rows, 1), false};
    entry_editor e = {.recipe = recipe, .shape = shape};
    tw_status status = tw_decoder_read(path, longest, &e.decoder, err);
    e.graph = e.decoder.graph;
    if (status == TW_OK && (status = lower(&e, observer, out, err)) != TW_OK)
        tw_error_wrap(err, "%s", path);
    tw_graph_free(e.graph);
    return status;
}

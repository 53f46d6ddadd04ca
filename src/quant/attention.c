/*
 * Attention probabilities are mostly far under 1, and one 8-bit scale leaves a long row few levels.
 * So the product takes exp(x - the row's largest), which reaches 1 in every row, and its result is
 * divided by the row's sum. That also spares the device a pass over the logits.
 */
#include "quant/edit.h"
#include "quant/steps.h"

/* exp(-6.25) is under half of a step of 1 / 255, so logits further down all give 0. */
static const tw_grid gap_grid = {TW_UINT8, 6.25f / 255, 255},
                     weight_grid = {TW_UINT8, 1.0f / 255, 0};

/* A step of the Softmax, named after it. */
static tw_node *add_step(tw_graph *graph, tw_node *softmax, const char *op_type, tw_tensor *out,
                         tw_tensor *a, tw_tensor *b)
{
    const char *name = tw_arena_printf(&graph->arena, "%s_%s", softmax->name, op_type);
    return tw_graph_add_node(graph, softmax, op_type, name, (tw_tensor *[]){a, b}, b ? 2 : 1, &out,
                             1);
}

static tw_tensor *reduce_rows(tw_graph *graph, tw_node *softmax, const char *op_type,
                              const char *suffix, tw_tensor *x, bool takes_axes)
{
    static const int64_t last = -1;
    tw_tensor *out = tw_new_tensor(graph, softmax->out[0], suffix, TW_FLOAT), *axes = NULL;
    out->shape.dims[out->shape.rank - 1] = 1;
    if (takes_axes)
        axes = tw_new_constant(graph, out, "axes", TW_INT64, &(tw_shape){1, {1}}, &last);
    tw_node *node = add_step(graph, softmax, op_type, out, x, axes);
    if (!takes_axes)
        tw_node_set_attr(graph, node, &(tw_attr){"axes", TW_ATTR_INTS, 1, .ints = &last});
    return out;
}

static void divide_last(tw_graph *graph, tw_node *softmax, tw_node *product)
{
    tw_tensor *logits = softmax->in[0], *result = product->out[0];
    tw_tensor *gaps = tw_new_tensor(graph, softmax->out[0], "gaps", TW_FLOAT);
    tw_tensor *weights = tw_new_tensor(graph, softmax->out[0], "weights", TW_FLOAT);
    add_step(graph, softmax, "Sub", gaps, logits,
             reduce_rows(graph, softmax, "ReduceMax", "largest", logits, graph->opset >= 18));
    add_step(graph, softmax, "Exp", weights, tw_emit_rounding(graph, softmax, gaps, &gap_grid),
             NULL);
    product->in[0] = tw_emit_rounding(graph, softmax, weights, &weight_grid);
    tw_tensor *sums = reduce_rows(graph, softmax, "ReduceSum", "sums", product->in[0], true);
    product->out[0] = tw_new_tensor(graph, result, "undivided", TW_FLOAT);
    product->out[0]->producer = product;
    tw_emit(graph, product->next, "Div", result, product->out[0], sums, NULL);
    tw_graph_remove_node(graph, softmax);
}

/* The MatMul that weighs an activation's rows by a Softmax's result, which nothing else reads. */
static tw_node *weighing_product(const tw_node *node)
{
    if (!tw_node_is(node, "Softmax") || !tw_is_activation(node->in[0]) || node->out[0]->is_kept)
        return NULL;
    const tw_tensor *out = node->out[0];
    int64_t axis = tw_attr_int(node, "axis", -1);
    tw_node *user = tw_only_user(out);
    bool weighs = tw_node_is(user, "MatMul") && user->in[1] != out &&
                  tw_is_activation(user->in[1]) && user->in[1]->shape.rank >= 2 &&
                  out->shape.rank >= 2;
    return weighs && (axis == -1 || axis == out->shape.rank - 1) ? user : NULL;
}

void tw_defer_softmax_division(tw_graph *graph)
{
    for (tw_node *node = graph->first, *next; node; node = next) {
        next = node->next;
        tw_node *product = weighing_product(node);
        if (product)
            divide_last(graph, node, product);
    }
    tw_graph_link(graph);
}

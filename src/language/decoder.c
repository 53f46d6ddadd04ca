#include "language/decoder.h"

#include "onnx/onnx.h"
#include "passes/passes.h"
#include "quant/steps.h"

#include <string.h>

static const char tokens_name[] = "input_ids", positions_name[] = "position_ids";
static const char mask_name[] = "attention_mask";

#define EXPORT_HINT "optimum-cli export onnx --task text-generation-with-past"

static tw_tensor *find_input(const tw_graph *graph, const char *name)
{
    for (int i = 0; i < graph->input_count; i++)
        if (!strcmp(graph->inputs[i]->name, name))
            return graph->inputs[i];
    return NULL;
}

/* GroupQueryAttention counts positions by itself, unless it is given them. */
static void give_positions(tw_graph *graph)
{
    enum { POSITIONS_INPUT = 9 };
    tw_tensor *positions = find_input(graph, positions_name);
    for (tw_node *node = graph->first; node; node = node->next) {
        if (!tw_node_is_from(node, "com.microsoft", "GroupQueryAttention") ||
            !tw_attr_int(node, "do_rotary", 0) || tw_node_input(node, POSITIONS_INPUT))
            continue;
        if (!positions) {
            positions = tw_graph_add_tensor(graph, positions_name, TW_INT64, NULL);
            tw_tensor **inputs = TW_NEW(&graph->arena, tw_tensor *, graph->input_count + 1);
            memcpy(inputs, graph->inputs, graph->input_count * sizeof *inputs);
            inputs[graph->input_count++] = positions;
            graph->inputs = inputs;
        }
        tw_node_set_input(graph, node, POSITIONS_INPUT, positions);
    }
}

static tw_status shape_of_input(const tw_tensor *input, tw_decoder_shape shape, tw_shape *out,
                                tw_error *err)
{
    const int64_t *dims = input->shape.dims;
    if (!strcmp(input->name, tokens_name) || !strcmp(input->name, positions_name))
        *out = (tw_shape){2, {1, shape.rows}};
    else if (!strcmp(input->name, mask_name))
        *out = (tw_shape){2, {1, shape.past + shape.rows}};
    else if (input->dtype == TW_FLOAT && input->shape.rank == 4 && dims[1] > 0 && dims[3] > 0)
        *out = (tw_shape){4, {1, dims[1], shape.past, dims[3]}};
    else
        return tw_fail(err, TW_ERROR_UNSUPPORTED,
                       "its input '%s' is not %s, %s, %s, or a float32 cache of [batch, heads, "
                       "past, width]",
                       input->name, tokens_name, positions_name, mask_name);
    return TW_OK;
}

static tw_status simplify(tw_graph *graph, tw_decoder_shape shape, tw_error *err)
{
    tw_input_shape *pins = NULL;
    int count = 0;
    for (int i = 0; i < graph->input_count; i++) {
        tw_input_shape *pin = TW_PUSH(&graph->arena, pins, count);
        pin->name = graph->inputs[i]->name;
        TW_TRY(shape_of_input(graph->inputs[i], shape, &pin->shape, err));
    }
    int length = (int)(shape.past + shape.rows);
    double *mask = TW_NEW(&graph->arena, double, length);
    for (int i = 0; i < length; i++)
        mask[i] = i >= shape.past || !shape.hides_past;
    *TW_PUSH(&graph->arena, pins, count) = (tw_input_shape){mask_name, {0}, mask, length};
    TW_TRY(tw_graph_simplify(graph, pins, count, err));
    TW_TRY(tw_graph_fit_device(graph, err));
    return tw_graph_require_compilable(graph, err);
}

/* A bias, a scale or a cap may lie between. */
static tw_node *find_head(const tw_tensor *logits)
{
    tw_node *node = logits->producer;
    while (node && tw_is_elementwise(node) && tw_shape_equal(&node->in[0]->shape, &logits->shape) &&
           (node->in_count == 1 || (node->in_count == 2 && node->in[1]->data)))
        node = node->in[0]->producer;
    return tw_node_is(node, "MatMul") && node->in[1]->shape.rank == 2 &&
                   tw_comes_from_constants(node->in[1])
               ? node
               : NULL;
}

static tw_status prepare(tw_decoder_graph *d, tw_error *err)
{
    tw_graph *graph = d->graph;
    TW_GUARD(&graph->arena, err);
    give_positions(graph);
    const char *const needed[] = {tokens_name, mask_name};
    for (size_t i = 0; i < sizeof needed / sizeof *needed; i++)
        if (!find_input(graph, needed[i]))
            return tw_fail(err, TW_ERROR_UNSUPPORTED,
                           "it has no input '%s', as a language model has from " EXPORT_HINT,
                           needed[i]);
    if (!find_input(graph, positions_name))
        return tw_fail(
            err, TW_ERROR_UNSUPPORTED,
            "it has no input '%s': a model that counts positions by itself is not supported",
            positions_name);
    if (graph->input_count == 1 + sizeof needed / sizeof *needed)
        return tw_fail(err, TW_ERROR_UNSUPPORTED, "it keeps no cache: make it with " EXPORT_HINT);
    while (graph->output_count > 1) {
        tw_tensor *present = graph->outputs[--graph->output_count];
        present->is_output = false;
        present->is_kept = true; /* in its layout, so that it is known again afterwards */
    }
    TW_TRY(simplify(graph, d->shape, err));
    TW_TRY(tw_prepare_weights(graph, err));
    tw_spread_outer_products(graph);

    d->tokens = find_input(graph, tokens_name);
    d->positions = find_input(graph, positions_name);
    const tw_tensor *logits = graph->outputs[0];
    d->head = find_head(logits);
    if (!d->head || logits->shape.rank != 3 || logits->shape.dims[1] != d->shape.rows)
        return tw_fail(err, TW_ERROR_UNSUPPORTED,
                       "its first output, '%s', is not a row of logits for each token",
                       logits->name);
    return tw_find_attention_sites(d, err);
}

tw_status tw_decoder_read(const char *path, tw_decoder_shape shape, tw_decoder_graph *out,
                          tw_error *err)
{
    *out = (tw_decoder_graph){.shape = shape};
    TW_TRY(tw_onnx_read(path, &out->graph, err));
    return prepare(out, err) == TW_OK ? TW_OK : tw_error_wrap(err, "%s", path);
}

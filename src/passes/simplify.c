/* The passes that simplify a model, in order. */
#include "passes/rewrite.h"

#include "onnx/custom.h"
#include "onnx/inline.h"

static tw_status raise_to_working_opset(tw_graph *graph, tw_error *err)
{
    return tw_raise_opset(graph, TW_LEAST_WORKING_OPSET, err);
}

static tw_status (*const passes[])(tw_graph *, tw_error *) = {
    /* One dialect. */
    tw_open_custom_ops,
    tw_inline_functions,
    tw_check_attributes,
    tw_rewrite_as_qdq,
    raise_to_working_opset,
    tw_use_float32,
    tw_fold_constants,
    tw_drop_idle_nodes,
    tw_settle_opset,
    tw_state_shapes_plainly,
    /* Fewer moves. */
    tw_move_quantized_weights,
    tw_fold_constants,
    tw_cancel_transposes,
    tw_fold_constants,
    tw_drop_idle_nodes,
    tw_nest_concats,
    /* Fewer layers. */
    tw_fuse_activations,
    tw_fuse_norms,
    tw_fold_constants,
    tw_fold_into_layers,
    tw_drop_idle_nodes,
    tw_drop_unused_functions,
};

tw_status tw_graph_simplify(tw_graph *graph, const tw_input_shape *shapes, int shape_count,
                            tw_error *err)
{
    TW_GUARD(&graph->arena, err);
    tw_graph_prune(graph);
    TW_TRY(tw_pin_inputs(graph, shapes, shape_count, err));
    for (size_t i = 0; i < sizeof passes / sizeof *passes; i++) {
        TW_TRY(passes[i](graph, err));
        tw_graph_prune(graph);
    }
    return TW_OK;
}

static bool is_empty(const tw_tensor *tensor)
{
    return tw_tensor_is_fixed(tensor) && tw_dtype_size(tensor->dtype) &&
           !tw_shape_count(&tensor->shape);
}

static bool has_empty_port(const tw_graph *graph)
{
    for (int i = 0; i < graph->input_count + graph->output_count; i++)
        if (is_empty(i < graph->input_count ? graph->inputs[i]
                                            : graph->outputs[i - graph->input_count]))
            return true;
    return false;
}

/* A model that has no others keeps them, to be refused. */
static void drop_empty_outputs(tw_graph *graph)
{
    int kept = 0;
    for (int i = 0; i < graph->output_count; i++)
        if (!is_empty(graph->outputs[i]))
            graph->outputs[kept++] = graph->outputs[i];
    graph->output_count = kept ? kept : graph->output_count;
}

static tw_status fold_for_device(tw_graph *graph, tw_error *err)
{
    TW_GUARD(&graph->arena, err);
    for (int i = 0; i < graph->input_count; i++)
        if (is_empty(graph->inputs[i]))
            graph->inputs[i]->data = TW_NEW(&graph->arena, char, 1);
    tw_drop_constant_inputs(graph);
    TW_TRY(tw_fold_for_device(graph, err));
    drop_empty_outputs(graph);
    tw_graph_prune(graph);
    return TW_OK;
}

bool tw_graph_fits_device(const tw_graph *graph)
{
    return tw_is_resolved(graph) && !has_empty_port(graph);
}

tw_status tw_graph_fit_device(tw_graph *graph, tw_error *err)
{
    if (tw_graph_fits_device(graph))
        return TW_OK;
    TW_TRY(fold_for_device(graph, err));
    /* A further sweep would resolve what this one refused, with no regard for selections. */
    return tw_is_resolved(graph) ? tw_graph_simplify(graph, NULL, 0, err) : TW_OK;
}

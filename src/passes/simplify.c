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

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
    tw_rewrite_as_qdq,
    raise_to_working_opset,
    tw_use_float32,
    tw_fold_constants,
    tw_drop_idle_nodes,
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

typedef struct simplify_request {
    tw_graph *graph;
    const tw_input_shape *shapes;
    int shape_count;
} simplify_request;

static tw_status simplify(void *context, tw_error *err)
{
    const simplify_request *r = context;
    tw_graph_prune(r->graph);
    TW_TRY(tw_pin_inputs(r->graph, r->shapes, r->shape_count, err));
    for (size_t i = 0; i < sizeof passes / sizeof *passes; i++) {
        TW_TRY(passes[i](r->graph, err));
        tw_graph_prune(r->graph);
    }
    return TW_OK;
}

tw_status tw_graph_simplify(tw_graph *graph, const tw_input_shape *shapes, int shape_count,
                            tw_error *err)
{
    return tw_arena_guard(&graph->arena, simplify, &(simplify_request){graph, shapes, shape_count},
                          err);
}

/* Raises nodes to a newer opset. The table has each change that alters what a valid node means. */
#include "passes/rewrite.h"

#include "onnx/inline.h"

#include <float.h>
#include <string.h>

/* Moves an attribute, if the node has it, to a constant input. An index of 0 only removes it. */
static void move_to_input(tw_graph *graph, tw_node *node, const char *name, int index)
{
    for (int i = 0; index > 0 && i < node->attr_count; i++) {
        tw_tensor value = tw_attr_tensor(&node->attrs[i]);
        if (strcmp(node->attrs[i].name, name) == 0 && value.data)
            tw_use_constant(graph, node, index, value.dtype, &value.shape, value.data);
    }
    tw_node_remove_attr(node, name);
}

static bool mode_is(const tw_node *node, const char *name, const char *value)
{
    return strcmp(tw_attr_string(node, name, ""), value) == 0;
}

static void rename_upsample(tw_graph *graph, tw_node *node)
{
    tw_node_set_op(graph, node, "Resize");
    if (mode_is(node, "mode", "bilinear"))
        tw_node_set_string(graph, node, "mode", "linear");
}

static void move_k(tw_graph *graph, tw_node *node)
{
    int64_t k = tw_attr_int(node, "k", 0);
    tw_use_ints(graph, node, 1, &k, 1);
    tw_node_remove_attr(node, "k");
}

static void set_resize_modes(tw_graph *graph, tw_node *node, tw_tensor *scales,
                             const char *rounding)
{
    tw_use(graph, node, 2, scales);
    node->in[1] = NULL;
    tw_node_set_string(graph, node, "coordinate_transformation_mode", "asymmetric");
    tw_node_set_string(graph, node, "nearest_mode", rounding);
}

/*
 * Opset 10 left the rounding open. onnxruntime rounds down, but up on an axis that shrinks, which
 * takes two nodes to say if there may be axes of both kinds.
 */
static void state_resize_modes(tw_graph *graph, tw_node *node)
{
    tw_tensor *scales = tw_node_input(node, 1);
    bool shrinks = scales && !scales->data && node->opset == 10, grows = shrinks;
    for (int64_t i = 0; scales && scales->data && i < tw_shape_count(&scales->shape); i++) {
        shrinks |= tw_element(scales->dtype, scales->data, i) < 1;
        grows |= tw_element(scales->dtype, scales->data, i) > 1;
    }
    if (shrinks && grows && !mode_is(node, "mode", "linear")) {
        tw_tensor *one = tw_use_constant(graph, node, 2, TW_FLOAT, &(tw_shape){0}, &(float){1});
        tw_tensor *down = tw_add_binary(graph, node, "Min", scales, one);
        set_resize_modes(graph, tw_wrap_input(graph, node, 0, "Resize"), down, "ceil");
        scales = tw_add_binary(graph, node, "Max", scales, one);
        shrinks = false;
    }
    set_resize_modes(graph, node, scales, shrinks ? "ceil" : "floor");
}

static void move_clip_bounds(tw_graph *graph, tw_node *node)
{
    if (tw_attr_float(node, "min", -FLT_MAX) > -FLT_MAX)
        move_to_input(graph, node, "min", 1);
    if (tw_attr_float(node, "max", FLT_MAX) < FLT_MAX)
        move_to_input(graph, node, "max", 2);
    node->attr_count = 0;
}

static void move_pads(tw_graph *graph, tw_node *node)
{
    move_to_input(graph, node, "pads", 1);
    if (tw_attr_float(node, "value", 0) != 0)
        move_to_input(graph, node, "value", 2);
    tw_node_remove_attr(node, "value");
}

static void rename_scatter(tw_graph *graph, tw_node *node)
{
    tw_node_set_op(graph, node, "ScatterElements");
}

/* These used to work on all the axes from `axis` on, as one. */
static void flatten_softmax(tw_graph *graph, tw_node *node)
{
    tw_tensor *x = node->in[0];
    int64_t axis = tw_attr_int(node, "axis", 1);
    tw_node_set_int(graph, node, "axis", -1);
    if (axis == -1)
        return;
    tw_tensor *shape = tw_add_before(graph, node, "Shape", x)->out[0];
    tw_node_set_int(graph, tw_wrap_input(graph, node, 0, "Flatten"), "axis", axis);
    tw_use(graph, tw_wrap_output(graph, node, 0, "Reshape"), 1, shape);
}

static void state_roi_mode(tw_graph *graph, tw_node *node)
{
    tw_node_set_string(graph, node, "coordinate_transformation_mode", "output_half_pixel");
}

static void count_outputs(tw_graph *graph, tw_node *node)
{
    if (!tw_node_input(node, 1))
        tw_node_set_int(graph, node, "num_outputs", node->out_count);
}

static void move_transform_axis(tw_graph *graph, tw_node *node)
{
    tw_use_constant(graph, node, 2, TW_INT64, &(tw_shape){0},
                    &(int64_t){tw_attr_int(node, "axis", 1)});
    tw_node_remove_attr(node, "axis");
}

static void rename_sampling_mode(tw_graph *graph, tw_node *node)
{
    if (mode_is(node, "mode", "bilinear") || mode_is(node, "mode", "bicubic"))
        tw_node_set_string(graph, node, "mode", tw_attr_string(node, "mode", "") + strlen("bi"));
}

/* Scale and bias went from one for each group to one for each channel. */
static void spread_over_channels(tw_graph *graph, tw_node *node)
{
    const tw_shape *shape = &node->in[0]->shape;
    for (int i = 1; i < node->in_count && shape->rank > 1 && shape->dims[1] > 0; i++) {
        const tw_tensor *old = node->in[i];
        if (!tw_is_float_constant(old) || !tw_shape_count(&old->shape))
            continue;
        tw_shape channels = {1, {shape->dims[1]}};
        float *data = tw_use_constant(graph, node, i, TW_FLOAT, &channels, NULL)->data;
        for (int64_t c = 0; c < channels.dims[0]; c++)
            data[c] = ((const float *)old->data)[c * tw_shape_count(&old->shape) / shape->dims[1]];
    }
}

static const struct change {
    int opset;
    const char *op_types;
    void (*apply)(tw_graph *graph, tw_node *node);
    /* Without `apply`, the change is that this attribute became this input. */
    const char *attribute;
    int input;
} changes[] = {
    {9, "BatchNormalization", .attribute = "spatial"},
    {9, "Upsample", .attribute = "scales", .input = 1},
    {10, "Upsample", .apply = rename_upsample},
    {10, "Slice", .attribute = "starts", .input = 1},
    {10, "Slice", .attribute = "ends", .input = 2},
    {10, "Slice", .attribute = "axes", .input = 3},
    {10, "TopK", .apply = move_k},
    {11, "Resize", .apply = state_resize_modes},
    {11, "Clip", .apply = move_clip_bounds},
    {11, "Pad", .apply = move_pads},
    {11, "Scatter", .apply = rename_scatter},
    {12, "Dropout", .attribute = "ratio", .input = 1},
    {13, "Squeeze Unsqueeze ReduceSum", .attribute = "axes", .input = 1},
    {13, "Split", .attribute = "split", .input = 1},
    {13, "Softmax LogSoftmax Hardmax", .apply = flatten_softmax},
    {16, "RoiAlign", .apply = state_roi_mode},
    {18, "Split", .apply = count_outputs},
    {18,
     "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
     "ReduceSumSquare",
     .attribute = "axes", .input = 1},
    {20, "DFT", .apply = move_transform_axis},
    {20, "GridSample", .apply = rename_sampling_mode},
    {21, "GroupNormalization", .apply = spread_over_channels},
};

static tw_status raise_subgraph(tw_graph *graph, void *opset, tw_error *err)
{
    return tw_raise_opset(graph, *(int *)opset, err);
}

static tw_status raise_node(tw_graph *graph, tw_node *node, tw_error *err)
{
    int from = node->opset, to = graph->opset;
    if (from < TW_OLDEST_OPSET || (from == 8 && tw_node_is(node, "Scan")))
        return tw_fail(err, TW_ERROR_UNSUPPORTED,
                       "opset %d is too old; export the model again, or raise it with "
                       "onnx.version_converter",
                       from);
    TW_TRY(tw_edit_subgraphs(graph, node, raise_subgraph, &to, err));
    bool has_operands = tw_node_input(node, 0) && node->out_count && node->out[0];
    for (size_t i = 0; has_operands && i < sizeof changes / sizeof *changes; i++) {
        const struct change *change = &changes[i];
        if (change->opset <= from || change->opset > to || !tw_is_op(node, change->op_types))
            continue;
        if (change->apply)
            change->apply(graph, node);
        else
            move_to_input(graph, node, change->attribute, change->input);
    }
    node->opset = to;
    return TW_OK;
}

/* onnxruntime writes LayerNormalization at any opset, though ONNX has it only from 17. */
static int least_opset(const tw_node *node)
{
    enum { LAYER_NORM_OPSET = 17 };
    return (int)tw_max(node->opset, tw_node_is(node, "LayerNormalization") ? LAYER_NORM_OPSET : 0);
}

tw_status tw_raise_opset(tw_graph *graph, int opset, tw_error *err)
{
    graph->opset = (int)tw_max(graph->opset, opset);
    for (const tw_node *node = graph->first; node; node = node->next)
        if (!node->domain[0])
            graph->opset = (int)tw_max(graph->opset, least_opset(node));
    for (tw_node *node = graph->first; node; node = node->next)
        if (!node->domain[0] && node->opset < graph->opset && raise_node(graph, node, err) != TW_OK)
            return tw_node_blame(node, err);
    return TW_OK;
}

/* Beside types that are never resolved here: a mode of SpaceToDepth, a Mod of reals, signed shifts.
 */
static bool needs_opset_28(const tw_node *node)
{
    if (tw_node_is(node, "SpaceToDepth"))
        return tw_attr_find(node, "mode", TW_ATTR_STRING);
    if (tw_node_is(node, "Mod"))
        return tw_dtype_is_real(node->in[0]->dtype) && !tw_attr_int(node, "fmod", 0);
    tw_dtype shifted = tw_node_is(node, "BitShift") ? node->in[0]->dtype : TW_DTYPE_UNKNOWN;
    return shifted == TW_INT8 || shifted == TW_INT16 || shifted == TW_INT32 || shifted == TW_INT64;
}

/* onnxruntime loads opset 28, but has no QuantizeLinear or DequantizeLinear for it. */
tw_status tw_settle_opset(tw_graph *graph, tw_error *err)
{
    (void)err;
    enum { UNQUANTIZABLE_OPSET = 28 };
    if (graph->opset != UNQUANTIZABLE_OPSET || !tw_is_resolved(graph))
        return TW_OK;
    for (const tw_node *node = graph->first; node; node = node->next)
        if (needs_opset_28(node))
            return TW_OK;
    graph->opset--;
    for (tw_node *node = graph->first; node; node = node->next)
        if (!node->domain[0])
            node->opset = graph->opset;
    return TW_OK;
}

void tw_warn_of_opset(const tw_graph *graph, const tw_observer *observer)
{
    if (graph->opset > TW_NEWEST_OPSET)
        tw_warn(observer,
                "the model has opset %d, and the newest that this version knows is %d: its "
                "operators are taken to mean what they do there",
                graph->opset, TW_NEWEST_OPSET);
}

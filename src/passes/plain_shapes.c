/*
 * For a few nodes, ONNX's shape inference gives another shape than runtimes compute, and a file
 * that states the true one fails its checker. This pass says the same thing in a way that all agree
 * on.
 */
#include "passes/rewrite.h"

#include <math.h>
#include <string.h>

enum { MOST_AXES = TW_MAX_RANK - 2 };

/* Value `index` of a list of integers. */
static int64_t listed(const tw_node *node, const char *name, int index, int64_t fallback)
{
    const tw_attr *attr = tw_attr_find(node, name, TW_ATTR_INTS);
    return attr && index < attr->count ? attr->ints[index] : fallback;
}

static int64_t window_extent(const tw_node *node, int axis, int64_t size)
{
    return (size - 1) * listed(node, "dilations", axis, 1) + 1;
}

/* The padding that an average counts becomes part of its input. */
static void pad_beforehand(tw_graph *graph, tw_node *node, int64_t *pads, int axes)
{
    int64_t counted[2 * TW_MAX_RANK] = {0};
    int rank = axes + 2;
    for (int i = 0; i < axes; i++) {
        counted[2 + i] = pads[i];
        counted[rank + 2 + i] = tw_min(pads[axes + i], listed(node, "pads", axes + i, 0));
        pads[i] = 0;
        pads[axes + i] -= counted[rank + 2 + i];
    }
    tw_use_ints(graph, tw_wrap_input(graph, node, 0, "Pad"), 1, counted, 2 * rank);
    tw_node_remove_attr(node, "count_include_pad");
}

/* With ceil_mode, runtimes drop a last window that would start past the input. */
static void state_pool(tw_graph *graph, tw_node *node)
{
    const char *padding = tw_attr_string(node, "auto_pad", "");
    if (!tw_attr_int(node, "ceil_mode", 0) || !strncmp(padding, "SAME", strlen("SAME")))
        return;
    const int64_t *in = node->in[0]->shape.dims + 2, *out = node->out[0]->shape.dims + 2;
    int axes = node->in[0]->shape.rank - 2;
    if (!strcmp(padding, "VALID"))
        tw_node_remove_attr(node, "pads");
    int64_t pads[2 * MOST_AXES];
    bool drops = false, overhangs = false;
    for (int i = 0; i < axes; i++) {
        int64_t stride = listed(node, "strides", i, 1), after = listed(node, "pads", axes + i, 0);
        int64_t extent = window_extent(node, i, listed(node, "kernel_shape", i, 1));
        pads[i] = listed(node, "pads", i, 0);
        int64_t needed = (out[i] - 1) * stride + extent - in[i] - pads[i];
        pads[axes + i] = tw_max(needed, 0);
        drops |= needed < after;
        overhangs |= needed > after;
    }
    if (!drops)
        return;
    if (overhangs && tw_attr_int(node, "count_include_pad", 0))
        pad_beforehand(graph, node, pads, axes);
    tw_set_ints(graph, node, "pads", pads, 2 * axes);
    tw_node_remove_attr(node, "ceil_mode");
    tw_node_remove_attr(node, "auto_pad");
}

/* Runtimes take output_padding out of the SAME padding, where inference adds it to the result. */
static void state_transposed_convolution(tw_graph *graph, tw_node *node)
{
    const char *padding = tw_attr_string(node, "auto_pad", "");
    if (strncmp(padding, "SAME", strlen("SAME")) != 0 || listed(node, "output_shape", 0, 0) ||
        !tw_attr_find(node, "output_padding", TW_ATTR_INTS))
        return;
    const int64_t *in = node->in[0]->shape.dims + 2, *out = node->out[0]->shape.dims + 2;
    int axes = node->in[0]->shape.rank - 2;
    int64_t pads[2 * MOST_AXES];
    for (int i = 0; i < axes; i++) {
        int64_t total = (in[i] - 1) * listed(node, "strides", i, 1) +
                        window_extent(node, i, node->in[1]->shape.dims[2 + i]) +
                        listed(node, "output_padding", i, 0) - out[i];
        pads[i] = strcmp(padding, "SAME_UPPER") == 0 ? total / 2 : total - total / 2;
        pads[axes + i] = total - pads[i];
    }
    tw_set_ints(graph, node, "pads", pads, 2 * axes);
    tw_node_remove_attr(node, "auto_pad");
}

/*
 * 10 times 0.7 is 7 in float arithmetic, and just under 7 in double. Such axes get their sizes. The
 * others keep their scales in a node of their own, since a size would round those.
 */
static void state_resize(tw_graph *graph, tw_node *node)
{
    const tw_tensor *given = tw_node_input(node, 2);
    const char *coordinates = tw_attr_string(node, "coordinate_transformation_mode", "");
    if (!tw_is_float_constant(given) || !strcmp(coordinates, "tf_crop_and_resize"))
        return;
    const tw_shape *in = &node->in[0]->shape, *out = &node->out[0]->shape;
    int count = (int)tw_shape_count(&given->shape);
    float scales[TW_MAX_RANK];
    int64_t sizes[TW_MAX_RANK];
    bool is_disputed = false, scales_others = false;
    for (int i = 0; i < count; i++) {
        int64_t axis = (listed(node, "axes", i, i) + in->rank) % in->rank;
        scales[i] = ((const float *)given->data)[i];
        sizes[i] = out->dims[axis];
        if (floor((double)scales[i] * (double)in->dims[axis]) != (double)sizes[i]) {
            is_disputed = true;
            scales[i] = 1;
        }
        scales_others |= scales[i] != 1;
    }
    if (!is_disputed)
        return;
    if (scales_others) {
        tw_node *first = tw_wrap_input(graph, node, 0, "Resize");
        for (int i = 0; i < node->attr_count; i++)
            tw_node_set_attr(graph, first, &node->attrs[i]);
        tw_use_constant(graph, first, 2, TW_FLOAT, &given->shape, scales);
    }
    node->in[2] = NULL;
    tw_use_ints(graph, node, 3, sizes, count);
    tw_node_remove_attr(node, "keep_aspect_ratio_policy");
}

tw_status tw_state_shapes_plainly(tw_graph *graph, tw_error *err)
{
    (void)err;
    for (tw_node *node = graph->first; node; node = node->next) {
        if (!node->op || node->unresolved)
            continue;
        if (tw_is_op(node, "AveragePool MaxPool"))
            state_pool(graph, node);
        else if (tw_node_is(node, "ConvTranspose"))
            state_transposed_convolution(graph, node);
        else if (tw_node_is(node, "Resize"))
            state_resize(graph, node);
    }
    return TW_OK;
}

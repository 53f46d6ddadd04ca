/* Makes every real tensor float32. The device computes in fixed point whatever the model says. */
#include "passes/rewrite.h"

#include "onnx/inline.h"

#include <limits.h>

static bool is_other_real(int64_t dtype)
{
    return dtype > TW_FLOAT && dtype <= INT_MAX && tw_dtype_is_real((tw_dtype)dtype);
}

static bool convert_tensor(tw_graph *graph, tw_tensor *tensor)
{
    if (!is_other_real(tensor->dtype))
        return false;
    if (tensor->data) {
        int64_t count = tw_shape_count(&tensor->shape);
        float *data = TW_NEW(&graph->arena, float, count);
        for (int64_t i = 0; i < count; i++)
            data[i] = (float)tw_element(tensor->dtype, tensor->data, i);
        tensor->data = data;
    }
    tensor->dtype = TW_FLOAT;
    return true;
}

static bool convert_attrs(tw_graph *graph, tw_node *node)
{
    static const char *const type_attrs[] = {"to", "dtype", "output_dtype", "precision"};
    bool changed = false;
    for (size_t i = 0; !node->domain[0] && i < sizeof type_attrs / sizeof *type_attrs; i++) {
        if (is_other_real(tw_attr_int(node, type_attrs[i], 0))) {
            tw_node_set_int(graph, node, type_attrs[i], TW_FLOAT);
            changed = true;
        }
    }
    for (int i = 0; !node->domain[0] && i < node->attr_count; i++)
        if (node->attrs[i].tensor)
            changed |= convert_tensor(graph, (tw_tensor *)node->attrs[i].tensor);
    return changed;
}

/* `context` says whether a graph around this one has changed. */
static tw_status convert_graph(tw_graph *graph, void *context, tw_error *err)
{
    bool changed = *(bool *)context;
    for (int i = 0; i < graph->tensor_count; i++)
        changed |= convert_tensor(graph, graph->tensors[i]);
    for (tw_node *node = graph->first; node; node = node->next)
        changed |= convert_attrs(graph, node);
    for (tw_node *node = graph->first; changed && node; node = node->next)
        TW_TRY(tw_edit_subgraphs(graph, node, convert_graph, &changed, err));
    return TW_OK;
}

tw_status tw_use_float32(tw_graph *graph, tw_error *err)
{
    return convert_graph(graph, &(bool){false}, err);
}

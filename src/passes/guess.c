/*
 * Element types past a node whose shapes are unknown. A cut needs them for the tensors on its
 * border. A type stays unknown unless the operator's definition settles it.
 */
#include "passes/rewrite.h"

#include <limits.h>

/* These have no row in the op table to say so. */
static const char unsupported_that_keep_type[] =
    "TopK RoiAlign GridSample Einsum Compress LSTM GRU RNN";

static tw_dtype input_dtype(const tw_node *node, int index)
{
    return tw_node_input(node, index) ? node->in[index]->dtype : TW_DTYPE_UNKNOWN;
}

static tw_dtype dtype_of_output(const tw_node *node, int index)
{
    if (tw_has_trait(node, TW_OP_GIVES_INT64) || tw_node_is(node, "NonMaxSuppression") ||
        (index == 1 && tw_is_op(node, "TopK MaxPool")))
        return TW_INT64;
    if (tw_has_trait(node, TW_OP_GIVES_BOOL))
        return TW_BOOL;
    if (tw_node_is(node, "Cast"))
        return (tw_dtype)tw_max(0, tw_min(tw_attr_int(node, "to", 0), INT_MAX));
    if (tw_node_is(node, "ConstantOfShape")) {
        const tw_attr *value = tw_attr_find(node, "value", TW_ATTR_TENSOR);
        return value ? value->tensor->dtype : node->attr_count ? TW_DTYPE_UNKNOWN : TW_FLOAT;
    }
    if (tw_has_trait(node, TW_OP_GIVES_SECOND_TYPE))
        return input_dtype(node, 1);
    if (tw_node_is(node, "QuantizeLinear"))
        return input_dtype(node, 2);
    bool keeps_type = (node->op && !node->domain[0] && !tw_node_is(node, "EyeLike")) ||
                      tw_is_op(node, unsupported_that_keep_type);
    return keeps_type && (index == 0 || tw_node_is(node, "Split")) ? input_dtype(node, 0)
                                                                   : TW_DTYPE_UNKNOWN;
}

void tw_guess_dtypes(tw_node *node)
{
    for (int i = 0; i < node->out_count; i++)
        if (node->out[i] && !node->out[i]->dtype)
            node->out[i]->dtype = dtype_of_output(node, i);
}

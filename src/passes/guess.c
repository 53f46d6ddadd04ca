/*
 * Element types past a node whose shapes are unknown. A cut needs them for the tensors on its
 * border. A type stays unknown unless the operator's definition settles it.
 */
#include "passes/rewrite.h"

#include <limits.h>

static tw_dtype input_dtype(const tw_node *node, int index)
{
    return tw_node_input(node, index) ? node->in[index]->dtype : TW_DTYPE_UNKNOWN;
}

/* Whether its first output has the type of its first input. */
static bool keeps_dtype(const tw_node *node)
{
    if (tw_has_trait(node, TW_OP_GIVES_INT64 | TW_OP_GIVES_BOOL | TW_OP_GIVES_SECOND_TYPE |
                               TW_OP_GIVES_OTHER_TYPE) ||
        tw_is_op(node, "Cast ConstantOfShape EyeLike QuantizeLinear"))
        return false;
    return node->op && !node->domain[0];
}

static tw_dtype dtype_of_output(const tw_node *node, int index)
{
    if (tw_has_trait(node, TW_OP_GIVES_INT64) || (index == 1 && tw_is_op(node, "TopK MaxPool")))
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
    bool is_like_input = keeps_dtype(node) && (index == 0 || tw_node_is(node, "Split"));
    return is_like_input ? input_dtype(node, 0) : TW_DTYPE_UNKNOWN;
}

void tw_guess_dtypes(tw_node *node)
{
    for (int i = 0; i < node->out_count; i++)
        if (node->out[i] && !node->out[i]->dtype)
            node->out[i]->dtype = dtype_of_output(node, i);
}

static tw_dtype dtype_read_by(const tw_node *node, int index)
{
    bool is_first = index == 0 && node->op && node->out_count && node->out[0];
    if (is_first && keeps_dtype(node) && node->out[0]->dtype)
        return node->out[0]->dtype;
    if (tw_has_trait(node, TW_OP_SUMS | TW_OP_COMMUTES) && node->in_count == 2)
        return input_dtype(node, !index);
    bool takes_reals = tw_has_role(node, TW_ROLE_CONTRACTION) ||
                       tw_has_trait(node, TW_OP_WORTH_A_TABLE) || tw_is_op(node, "Softmax");
    return takes_reals ? TW_FLOAT : TW_DTYPE_UNKNOWN;
}

void tw_guess_dtypes_from_readers(tw_graph *graph)
{
    for (const tw_node *node = graph->last; node; node = node->prev)
        for (int i = 0; node->unresolved && i < node->in_count; i++)
            if (node->in[i] && node->in[i]->producer && !node->in[i]->dtype)
                node->in[i]->dtype = dtype_read_by(node, i);
}

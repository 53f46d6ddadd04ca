/* The checks that every operator's shape rule relies on. */
#include "graph/op.h"

tw_status tw_node_blame(const tw_node *node, tw_error *err)
{
    return tw_error_wrap(err, "node '%s' (%s)", node->name, node->op_type);
}

static tw_status check_operands(const tw_node *node, tw_error *err)
{
    const tw_op *op = node->op;
    if (node->in_count < op->min_inputs || node->in_count > op->max_inputs)
        return tw_fail(err, TW_ERROR_INPUT, "has %d inputs, but takes at %s %d", node->in_count,
                       node->in_count < op->min_inputs ? "least" : "most",
                       node->in_count < op->min_inputs ? op->min_inputs : op->max_inputs);
    if (node->out_count < 1 || !node->out[0])
        return tw_fail(err, TW_ERROR_INPUT, "has no first output");
    for (int i = 0; i < op->min_inputs; i++)
        if (!node->in[i])
            return tw_fail(err, TW_ERROR_INPUT, "input %d is missing", i);
    for (int i = 0; i < node->in_count; i++) {
        const tw_tensor *in = node->in[i];
        if (in && !tw_tensor_is_fixed(in))
            return tw_fail(err, TW_ERROR_UNSUPPORTED,
                           "the shape of its input '%s' is not known until the model runs",
                           in->name);
        if (in && !tw_dtype_size(in->dtype))
            return tw_fail(err, TW_ERROR_UNSUPPORTED, "its input '%s' has elements of type %s",
                           in->name, tw_dtype_name(in->dtype));
    }
    return TW_OK;
}

static tw_status infer_outputs(tw_node *node, tw_error *err)
{
    TW_TRY(node->op->infer(node, err));
    for (int i = 0; i < node->out_count; i++) {
        tw_tensor *out = node->out[i];
        if (!out)
            continue;
        if (!tw_dtype_size(out->dtype))
            return tw_fail(err, TW_ERROR_UNSUPPORTED, "its output '%s' is not supported",
                           out->name);
        if (tw_check_size(&out->shape, err) != TW_OK)
            return tw_error_wrap(err, "output '%s'", out->name);
        out->has_shape = true;
    }
    return TW_OK;
}

tw_status tw_node_infer(tw_arena *scratch, tw_node *node, tw_error *err)
{
    if (!node->op)
        return tw_fail(err, TW_ERROR_UNSUPPORTED, "operator %s%s%s is not supported", node->domain,
                       node->domain[0] ? "." : "", node->op_type);
    TW_TRY(check_operands(node, err));

    tw_tensor *before = TW_NEW(scratch, tw_tensor, node->out_count);
    for (int i = 0; i < node->out_count; i++) {
        if (node->out[i]) {
            before[i] = *node->out[i];
            node->out[i]->dtype = TW_DTYPE_UNKNOWN;
        }
    }
    tw_status status = infer_outputs(node, err);
    for (int i = 0; i < node->out_count && status != TW_OK; i++)
        if (node->out[i])
            *node->out[i] = before[i];
    return status;
}

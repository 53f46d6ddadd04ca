/* The checks that every operator's shape rule relies on. */
#include "graph/op.h"

tw_status tw_node_blame(const tw_node *node, tw_error *err)
{
    return tw_error_wrap(err, "node '%s' (%s)", node->name, node->op_type);
}

tw_status tw_node_check_inputs(const tw_node *node, tw_error *err)
{
    const tw_op *op = node->op;
    if (node->in_count < op->min_inputs || node->in_count > op->max_inputs)
        return tw_fail(err, TW_ERROR_INPUT, "has %d inputs, but takes at %s %d", node->in_count,
                       node->in_count < op->min_inputs ? "least" : "most",
                       node->in_count < op->min_inputs ? op->min_inputs : op->max_inputs);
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
    if (node->op->infer && (node->out_count < 1 || !node->out[0]))
        return tw_fail(err, TW_ERROR_INPUT, "has no first output");
    TW_TRY(tw_node_check_inputs(node, err));
    if (!node->op->infer)
        return tw_fail(err, TW_ERROR_UNSUPPORTED, "it has not been rewritten");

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

static bool is_near_constants(const tw_tensor *tensor, int depth)
{
    const tw_node *producer = tensor->producer;
    for (int i = 0; producer && i < producer->in_count; i++)
        if (producer->in[i] && (depth == 0 || !is_near_constants(producer->in[i], depth - 1)))
            return false;
    return producer || tensor->data;
}

bool tw_comes_from_constants(const tw_tensor *tensor)
{
    enum { MOST_STEPS_TO_WEIGHTS = 6 };
    return is_near_constants(tensor, MOST_STEPS_TO_WEIGHTS);
}

static bool follows_one_input(const tw_tensor *tensor, int *nodes_left, const tw_tensor **input)
{
    const tw_node *producer = tensor ? tensor->producer : NULL;
    if (!tensor || tw_is_constant(tensor))
        return true;
    if (!producer) {
        *input = *input ? *input : tensor;
        return *input == tensor;
    }
    bool follows = producer->op && --*nodes_left >= 0;
    for (int i = 0; follows && i < tw_node_read_count(producer); i++)
        follows = follows_one_input(tw_node_read(producer, i), nodes_left, input);
    return follows;
}

const tw_tensor *tw_deciding_input(const tw_tensor *tensor)
{
    enum { MOST_NODES = 32, MOST_ELEMENTS = 2 * TW_MAX_RANK };
    const tw_tensor *input = NULL;
    bool is_found = follows_one_input(tensor, &(int){MOST_NODES}, &input) && input;
    return is_found && tw_shape_count(&input->shape) <= MOST_ELEMENTS ? input : NULL;
}

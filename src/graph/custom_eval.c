/* Evaluates the body of a custom op alone, without the rounding of its inner tensors to 8 bits. */
#include "graph/custom.h"

#include "graph/eval.h"
#include "graph/op.h"

static bool starts_at_zero(const tw_node *quantize)
{
    const tw_tensor *zero = tw_node_input(quantize, 2);
    tw_dtype dtype = quantize->out[0]->dtype;
    if (!zero || !zero->data)
        return !zero && dtype == TW_UINT8;
    return tw_element_int(dtype, zero->data, 0) == (dtype == TW_INT8 ? INT8_MIN : 0) &&
           (dtype == TW_INT8 || dtype == TW_UINT8);
}

/* Levels that start at 0 may be all that is left of a Relu, so that end still clamps. */
static void undo_rounding(tw_node *dequantize)
{
    const tw_node *quantize = dequantize->in[0]->producer;
    dequantize->op = tw_op_find("", starts_at_zero(quantize) ? "Relu" : "Identity");
    dequantize->op_type = dequantize->op->name;
    dequantize->in = quantize->in;
    dequantize->in_count = 1;
}

static tw_status evaluate(tw_arena *arena, const tw_graph *graph, const tw_node *call,
                          const void *const *operands, void *const *results, tw_error *err)
{
    TW_GUARD(arena, err);
    tw_graph body = {.tensors = graph->tensors,
                     .tensor_count = graph->tensor_count,
                     .outputs = call->in,
                     .output_count = call->out_count};
    const void **inputs = TW_NEW(arena, const void *, call->in_count);
    for (int k = 0; k < tw_call_operand_count(call); k++) {
        const tw_node *enter = call->in[call->out_count + k]->producer;
        if (tw_is_enter(enter)) {
            inputs[body.input_count] = operands[k];
            *TW_PUSH(arena, body.inputs, body.input_count) = enter->out[0];
        }
    }
    bool *needed = TW_NEW(arena, bool, body.tensor_count);
    for (int k = 0; k < call->out_count; k++)
        needed[call->in[k]->id] = true;
    for (const tw_node *node = call->prev; node; node = node->prev) {
        if (tw_is_enter(node) || !tw_gives_any(node, needed))
            continue;
        tw_node *copy = tw_arena_copy(arena, node, sizeof *node);
        if (tw_node_is(node, "DequantizeLinear") &&
            tw_node_is(node->in[0]->producer, "QuantizeLinear") &&
            node->in[0]->producer->in[0]->dtype == node->out[0]->dtype)
            undo_rounding(copy);
        tw_mark_reads(copy, needed);
        copy->next = body.first;
        copy->prev = NULL;
        if (body.first)
            body.first->prev = copy;
        else
            body.last = copy;
        body.first = copy;
    }
    return tw_graph_eval(&body, inputs, results, NULL, err);
}

tw_status tw_eval_unrounded_body(const tw_graph *graph, const tw_node *call,
                                 const void *const *operands, void *const *results, tw_error *err)
{
    tw_arena arena = {0};
    tw_status status = evaluate(&arena, graph, call, operands, results, err);
    tw_arena_free(&arena);
    return status;
}

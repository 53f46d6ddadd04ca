/*
 * The MAC unit multiplies bytes. A contraction with a 16-bit operand is therefore lowered once for
 * its high bytes and once for its low ones, on stand-ins for its tensors, and the results are
 * added.
 */
#include "lower/contract.h"
#include "lower/state.h"

/* An operand as a sum of parts that a contraction takes as they are. */
typedef struct parts {
    tw_tensor *tensors[2];
    int count;
} parts;

/* A tensor that is in no graph, and so has no range, readers or destination. */
static tw_tensor *stand_in(tw_lowering *l, const tw_tensor *like, int spare)
{
    tw_tensor *tensor = tw_lower_alloc(l, 1, sizeof *tensor);
    *tensor = (tw_tensor){.name = "",
                          .id = l->graph->tensor_count + spare,
                          .dtype = like->dtype,
                          .has_shape = true,
                          .shape = like->shape};
    l->slots[tensor->id] = (tw_slot){0};
    return tensor;
}

static bool has_16_bits(const tw_tensor *tensor)
{
    return tensor->dtype == TW_FLOAT && tw_node_is(tensor->producer, "DequantizeLinear") &&
           tw_dtype_size(tensor->producer->in[0]->dtype) == 2;
}

static parts split_activation(tw_lowering *l, tw_tensor *tensor, int spare)
{
    const tw_node *dequantize = tensor->producer;
    const tw_numbers *scale = tw_numbers_of(l, dequantize->in[1]);
    const tw_numbers *zero_point =
        tw_node_input(dequantize, 2) ? tw_numbers_of(l, dequantize->in[2]) : tw_number(l, 0);
    if (scale->count > 1 || zero_point->count > 1 || !(scale->min > 0))
        return (parts){{tensor}, 1};
    int lowest = (int)tw_lower_dtype_range(dequantize->in[0]->dtype).min;
    int zero = (int)zero_point->min - lowest;

    tw_slot *slot = &l->slots[tensor->id];
    if (!slot->halves[0]) {
        int origin = l->builder.origin;
        l->builder.origin = slot->origin;
        tw_fx *code = tw_lower_integers(l, dequantize->in[0]);
        code = tw_lower_scalar(l, TW_FX_ADD, code, -lowest);
        slot->halves[0] = tw_lower_retype(l, tw_lower_scalar(l, TW_FX_SRA, code, 8), TW_FX_U8);
        slot->halves[1] = tw_lower_retype(l, tw_lower_scalar(l, TW_FX_AND, code, 255), TW_FX_U8);
        l->builder.origin = origin;
    }
    parts p = {.count = 2};
    for (int i = 0; i < 2; i++) {
        double step = i ? scale->min : scale->min * 256,
               offset = -step * (i ? zero % 256 : zero >> 8);
        p.tensors[i] = stand_in(l, tensor, spare + i);
        tw_lower_define(l, p.tensors[i],
                        tw_real_of(l, slot->halves[i], tw_number(l, step), tw_number(l, offset)));
    }
    return p;
}

/* The lowering rounds any float weights to bytes, so the second part is what that leaves. */
static parts split_weights(tw_lowering *l, tw_tensor *weights, int axis, int spare)
{
    tw_codes codes = tw_lower_codes(l, weights, axis);
    int64_t count = tw_shape_count(&weights->shape), strides[TW_MAX_RANK];
    tw_shape_strides(&weights->shape, strides);
    const float *values = tw_lower_data(l, weights);
    float *rest = tw_lower_alloc(l, count, sizeof *rest);
    for (int64_t i = 0; i < count; i++)
        rest[i] =
            (float)(values[i] -
                    codes.data[i] * codes.scale->data[i / strides[axis] % codes.scale->count]);
    tw_tensor *low = stand_in(l, weights, spare);
    l->slots[low->id] = (tw_slot){.is_constant = true, .data = low->data = rest};
    return (parts){{weights, low}, 2};
}

/* The axis along which a constant operand has a scale for each index, or -1. */
static int scale_axis(const tw_node *node, int index)
{
    if (tw_has_trait(node, TW_OP_CONVOLVES))
        return index == 1 ? node->op->weight_axis(node) : -1;
    if (node->in[index]->shape.rank != 2)
        return -1;
    return index ^ (tw_attr_int(node, index ? "transB" : "transA", 0) != 0);
}

static parts split(tw_lowering *l, const tw_node *node, int index)
{
    tw_tensor *operand = node->in[index];
    if (has_16_bits(operand) && !tw_lower_is_constant(l, operand))
        return split_activation(l, operand, 2 * index);
    if (has_16_bits(operand) && scale_axis(node, index) >= 0)
        return split_weights(l, operand, scale_axis(node, index), 2 * index);
    return (parts){{operand}, 1};
}

bool tw_needs_passes(const tw_node *node)
{
    return tw_has_role(node, TW_ROLE_CONTRACTION) &&
           (has_16_bits(node->in[0]) || has_16_bits(node->in[1]));
}

tw_status tw_lower_in_passes(tw_lowering *l, const tw_node *node, tw_error *err)
{
    parts left = split(l, node, 0), right = split(l, node, 1);
    tw_real sum = tw_real_constant(tw_number(l, 0));
    /* The lowest first, and the bias with the highest. */
    for (int i = left.count * right.count - 1; i >= 0; i--) {
        tw_tensor *in[] = {left.tensors[i / right.count], right.tensors[i % right.count],
                           i == 0 ? tw_node_input(node, 2) : NULL};
        tw_tensor *out = stand_in(l, node->out[0], TW_SPARE_SLOTS - 1);
        tw_node pass = *node;
        pass.in = in;
        pass.out = &out;
        TW_TRY(node->op->lower(l, &pass, err));
        sum = tw_real_add(l, sum, tw_lower_real(l, out));
    }
    return tw_lower_finish(l, node, sum);
}

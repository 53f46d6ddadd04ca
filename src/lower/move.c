/* Operands and results of the operators that only move data, and changes of dtype. */
#include "lower/math.h"
#include "lower/state.h"

tw_range tw_lower_dtype_range(tw_dtype dtype)
{
    switch (dtype) {
    case TW_BOOL:
        return (tw_range){0, 1};
    case TW_UINT4:
        return (tw_range){0, 15};
    case TW_INT4:
        return (tw_range){-8, 7};
    case TW_UINT8:
    case TW_UINT16:
    case TW_UINT32:
    case TW_UINT64:
        return (tw_range){0, ldexp(1, 8 * (int)tw_dtype_size(dtype)) - 1};
    default: {
        double half = ldexp(1, 8 * (int)tw_dtype_size(dtype) - 1);
        return (tw_range){-half, half - 1};
    }
    }
}

/* Whether a constant is bytes that DequantizeLinear gives one scale, above 0. */
static bool is_stored_as_bytes(tw_lowering *l, const tw_tensor *tensor)
{
    const tw_node *node = tensor->producer;
    return tw_node_is(node, "DequantizeLinear") &&
           (node->in[0]->dtype == TW_UINT8 || node->in[0]->dtype == TW_INT8) &&
           tw_shape_count(&node->in[1]->shape) == 1 && tw_numbers_of(l, node->in[1])->min > 0;
}

/* Reads the elements one by one: an embedding table is too large to copy as doubles. */
static tw_fixed constant_operand(tw_lowering *l, const tw_tensor *tensor)
{
    if (is_stored_as_bytes(l, tensor)) {
        const tw_node *node = tensor->producer;
        tw_fixed bytes = constant_operand(l, node->in[0]);
        bytes.scale = tw_numbers_of(l, node->in[1])->min;
        bytes.offset =
            tw_node_input(node, 2) ? -tw_numbers_of(l, node->in[2])->min * bytes.scale : 0;
        return bytes;
    }
    const void *data = tw_lower_data(l, tensor);
    tw_dtype dtype = tensor->dtype;
    if (dtype == TW_UINT8 || dtype == TW_INT8) {
        tw_fx_type type = dtype == TW_INT8 ? TW_FX_I8 : TW_FX_U8;
        return (tw_fixed){.value = tw_fx_constant(&l->builder, type, &tensor->shape, data),
                          .scale = 1};
    }
    int64_t count = tw_shape_count(&tensor->shape);
    tw_fixed x = {.scale = 1};
    if (tw_dtype_is_real(dtype)) {
        tw_range infinities = {0, 0};
        for (int64_t i = 0; i < count; i++)
            tw_include_number(&x.range, &infinities, tw_element(dtype, data, i));
        x.range = tw_lower_expected(l, tensor, tw_range_with_infinities(x.range, infinities));
        x.scale = tw_wide_unit(tw_magnitude(x.range));
    }
    int32_t *words = tw_lower_alloc(l, count + 1, sizeof *words);
    for (int64_t i = 0; i < count; i++)
        words[i] = tw_round_to_word(tw_element(dtype, data, i) / x.scale);
    x.value = tw_fx_constant(&l->builder, TW_FX_I32, &tensor->shape, words);
    return x;
}

static bool is_bytes(const tw_real *x)
{
    return x->term_count == 1 && x->terms[0].value->type != TW_FX_I32 &&
           x->terms[0].scale->count == 1 && x->offset->count == 1;
}

tw_fixed tw_lower_settle(tw_lowering *l, tw_real x, const tw_tensor *tensor)
{
    const tw_levels *levels = tw_lower_destination(l, tensor);
    x.range = tw_lower_expected(l, tensor, x.range);
    x = tw_real_within(x, x.range);
    return levels && !is_bytes(&x) ? tw_real_quantize(l, x, levels) : tw_real_flatten(l, x);
}

tw_status tw_lower_finish_reshaped(tw_lowering *l, const tw_node *node, tw_real x)
{
    const tw_tensor *out = node->out[0];
    if (x.term_count > 0 && tw_shape_equal(&x.terms[0].value->shape, &out->shape))
        return tw_lower_finish(l, node, x);
    tw_fixed flat = tw_lower_settle(l, x, out);
    tw_lower_result(l, out, flat, tw_fx_reshape(&l->builder, flat.value, &out->shape));
    return TW_OK;
}

tw_fixed tw_lower_operand(tw_lowering *l, const tw_tensor *tensor)
{
    tw_slot *slot = &l->slots[tensor->id];
    if (slot->moved.value)
        return slot->moved;
    if (!slot->is_defined) {
        slot->moved = constant_operand(l, tensor);
    } else {
        /* The epilogue belongs to the node that made the tensor. */
        int origin = l->builder.origin;
        l->builder.origin = tensor->producer ? slot->origin : origin;
        slot->moved = tw_lower_settle(l, slot->real, tensor);
        l->builder.origin = origin;
    }
    slot->moved.value = tw_lower_checked(l, slot->moved.value);
    return slot->moved;
}

/* Whether an integer of the value's type stands for `real`, or one that is as good. */
static bool holds(const tw_fixed *x, double real)
{
    double code = (real - x->offset) / x->scale;
    tw_fx_bounds room = tw_fx_type_bounds(x->value->type);
    return code > room.min - 0.5 && code < room.max + 0.5 &&
           fabs(code - rint(code)) * x->scale <= ldexp(tw_magnitude(x->range), -20);
}

tw_fixed tw_lower_padded(tw_lowering *l, const tw_tensor *tensor, double fill,
                         const tw_tensor *result, int32_t *code)
{
    tw_fixed x = tw_lower_operand(l, tensor);
    tw_real real = tw_real_from(l, x);
    x.range = tw_range_hull(real.range, tw_numbers_range(tw_number(l, fill)));
    x.range = tw_lower_expected(l, result, x.range);
    if (!holds(&x, fill)) {
        x.scale = tw_dtype_is_real(tensor->dtype) ? tw_wide_unit(tw_magnitude(x.range)) : 1;
        x.offset = 0;
        x.value = tw_lower_retype(l, tw_real_in_units(l, real, x.scale), TW_FX_I32);
    }
    *code = tw_round_to_word((fill - x.offset) / x.scale);
    return x;
}

static bool is_same_form(const tw_fixed *a, const tw_fixed *b)
{
    return a->value->type == b->value->type && a->scale == b->scale && a->offset == b->offset;
}

/* Gives the tensors as they are, if the variable ones share a form that holds the constants. */
static bool share_form(tw_lowering *l, tw_tensor *const *tensors, const tw_real *reals, int count,
                       tw_fixed *form, tw_fx **values)
{
    for (int i = 0; i < count; i++) {
        if (reals[i].term_count == 0)
            continue;
        if (!tw_real_is_flat(&reals[i]))
            return false;
        tw_fixed x = tw_real_flatten(l, reals[i]);
        if (form->value && !is_same_form(form, &x))
            return false;
        *form = (tw_fixed){x.value, x.scale, x.offset, form->range};
        values[i] = x.value;
    }
    for (int i = 0; form->value && i < count; i++) {
        if (reals[i].term_count > 0)
            continue;
        for (int64_t at = 0; at < reals[i].offset->count; at++)
            if (!holds(form, reals[i].offset->data[at]))
                return false;
        /* Inputs are truncated, and one that is the constant must come out equal to it. */
        const tw_numbers *steps = tw_numbers_times(
            l, tw_real_affine(l, reals[i], 1, -form->offset).offset, 1 / form->scale);
        tw_fx *codes = tw_numbers_constant(l, form->value->op == TW_FX_INPUT && form->offset == 0 &&
                                                      form->scale == exp2(ilogb(form->scale))
                                                  ? tw_numbers_map(l, trunc, steps)
                                                  : steps);
        values[i] = tw_fx_expand(&l->builder, tw_lower_retype(l, codes, form->value->type),
                                 &tensors[i]->shape);
    }
    return form->value != NULL;
}

/* An operand that reaches beyond `range` need be no more precise there. */
static tw_real narrowed(tw_real x, tw_range range)
{
    return tw_magnitude(x.range) > 2 * tw_magnitude(range) ? tw_real_within(x, range) : x;
}

static double common_unit(const tw_lowering *l, const tw_tensor *result, double magnitude)
{
    int bits = result && result->id < l->graph->tensor_count
                   ? tw_bits_for_detail(&l->slots[result->id].relevance, magnitude, TW_FULLEST_BITS)
                   : TW_WIDE_BITS;
    return ldexp(tw_wide_unit(magnitude), TW_WIDE_BITS - bits);
}

tw_fixed tw_lower_common(tw_lowering *l, tw_tensor *const *tensors, int count,
                         const tw_tensor *result, tw_fx **values)
{
    tw_real *reals = tw_lower_alloc(l, count, sizeof *reals);
    tw_fixed form = {.range = TW_NOTHING};
    for (int i = 0; i < count; i++) {
        reals[i] = tw_lower_real(l, tensors[i]);
        form.range = tw_range_hull(form.range, reals[i].range);
    }
    form.range = tw_lower_expected(l, result, form.range);
    bool is_real = tw_dtype_is_real(tensors[0]->dtype);
    const tw_levels *levels = is_real && result ? tw_lower_destination(l, result) : NULL;
    if (share_form(l, tensors, reals, count, &form, values) &&
        !(levels && form.value->type == TW_FX_I32)) {
        form.value = values[0];
        return form;
    }

    form.scale = is_real ? common_unit(l, result, tw_magnitude(form.range)) : 1;
    form.offset = 0;
    int origin = l->builder.origin;
    for (int i = count - 1; i >= 0; i--) {
        if (tensors[i]->producer && l->slots[tensors[i]->id].is_defined)
            l->builder.origin = l->slots[tensors[i]->id].origin;
        if (levels)
            form = tw_real_quantize(l, reals[i], levels);
        else
            form.value = tw_lower_retype(
                l, tw_real_in_units(l, narrowed(reals[i], form.range), form.scale), TW_FX_I32);
        l->builder.origin = origin;
        form.value = values[i] =
            tw_lower_checked(l, tw_fx_expand(&l->builder, form.value, &tensors[i]->shape));
    }
    return form;
}

tw_fx *tw_lower_integers(tw_lowering *l, const tw_tensor *tensor)
{
    if (tw_lower_is_constant(l, tensor))
        return tw_lower_operand(l, tensor).value;
    return tw_real_in_units(l, tw_lower_real(l, tensor), 1);
}

void tw_lower_result(tw_lowering *l, const tw_tensor *tensor, tw_fixed like, tw_fx *value)
{
    like.value = value;
    tw_lower_define(l, tensor, tw_real_from(l, like));
}

tw_status tw_lower_identity(tw_lowering *l, const tw_node *node, tw_error *err)
{
    (void)err;
    return tw_lower_finish(l, node, tw_lower_real(l, node->in[0]));
}

tw_fx *tw_lower_wrap(tw_lowering *l, tw_fx *value, tw_dtype dtype)
{
    tw_range held = tw_lower_dtype_range(dtype);
    double span = held.max - held.min;
    if (span >= INT32_MAX || (value->bounds.min >= held.min && value->bounds.max <= held.max))
        return value;
    value = tw_lower_modular(l, TW_FX_SUB, value, (int32_t)held.min);
    value = tw_lower_scalar(l, TW_FX_AND, value, (int32_t)span);
    return tw_lower_scalar(l, TW_FX_ADD, value, (int32_t)held.min);
}

tw_status tw_lower_cast(tw_lowering *l, const tw_node *node, tw_error *err)
{
    const tw_tensor *in = node->in[0], *out = node->out[0];
    if (tw_dtype_is_real(out->dtype) || in->dtype == out->dtype)
        return tw_lower_identity(l, node, err);
    tw_real x = tw_lower_real(l, in);
    tw_range held = tw_lower_dtype_range(out->dtype);
    tw_fx *value;
    if (out->dtype == TW_BOOL) {
        value = tw_lower_scalar(l, TW_FX_EQUAL, tw_real_center(l, x).value, 0);
        value = tw_lower_scalar(l, TW_FX_EQUAL, value, 0);
    } else if (tw_dtype_is_real(in->dtype)) {
        value = tw_lower_clamp(l, tw_real_round(l, x, TW_ROUND_TOWARD_ZERO), held.min, held.max);
    } else {
        value = tw_lower_wrap(l, tw_lower_integers(l, in), out->dtype);
    }
    return tw_lower_finish(l, node, tw_real_integers(l, value));
}

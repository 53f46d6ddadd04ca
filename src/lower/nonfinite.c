#include "lower/nonfinite.h"

#include "lower/math.h"
#include "lower/state.h"

static double mask_of(const tw_lowering *l, const tw_tensor *tensor, int sign)
{
    tw_range mask = l->slots[tensor->id].relevance.mask;
    return sign < 0 ? mask.min : mask.max;
}

/* Halfway to where masks saturate. */
static tw_fx *is_saturated(tw_lowering *l, tw_fixed x, int sign)
{
    double limit = sign * tw_magnitude(x.range) * TW_MASK_DEPTH / 2;
    tw_fx *code = tw_lower_word(l, tw_round_to_word((limit - x.offset) / x.scale));
    return tw_lower_binary(l, TW_FX_LESS, sign < 0 ? x.value : code, sign < 0 ? code : x.value);
}

tw_fx *tw_lower_is_extreme(tw_lowering *l, const tw_tensor *tensor, int sign)
{
    if (!tw_is_infinite(mask_of(l, tensor, sign)))
        return NULL;
    return is_saturated(l, tw_lower_flat(l, tensor), sign);
}

/* Where a tensor is below, at or above 0, for a `sign` of -1, 0 or 1. */
static tw_fx *has_sign(tw_lowering *l, const tw_tensor *tensor, int sign)
{
    tw_fx *value = tw_real_center(l, tw_lower_real(l, tensor)).value;
    return tw_lower_scalar(l, TW_FX_EQUAL, tw_lower_clamp(l, value, -1, 1), sign);
}

tw_fx *tw_lower_is_infinity(tw_lowering *l, const tw_tensor *tensor, int sign)
{
    const tw_node *node = tensor->producer;
    if (tw_node_is(node, "Div"))
        return tw_lower_binary(l, TW_FX_MIN, has_sign(l, node->in[0], sign),
                               has_sign(l, node->in[1], 0));
    if (tw_node_is(node, sign < 0 ? "Log" : "Reciprocal"))
        return has_sign(l, node->in[0], 0);
    return isinf(mask_of(l, tensor, sign)) ? tw_lower_is_extreme(l, tensor, sign)
                                           : tw_lower_word(l, 0);
}

/* Where a node makes NaN of operands that are not. NULL if it never does. */
static tw_fx *makes_nan(tw_lowering *l, const tw_node *node)
{
    const tw_tensor *x = node->in[0];
    if (tw_is_op(node, "Sqrt Log"))
        return has_sign(l, x, -1);
    if (tw_node_is(node, "Div") && !tw_lower_is_constant(l, node->in[1]))
        return tw_lower_binary(l, TW_FX_MIN, has_sign(l, x, 0), has_sign(l, node->in[1], 0));
    if (!tw_is_op(node, "Softmax LogSoftmax") || !isinf(mask_of(l, x, -1)))
        return NULL;
    int64_t axis = tw_attr_int(node, "axis", -1);
    tw_fixed largest = tw_lower_flat(l, x);
    largest.value = tw_lower_reduce(l, TW_FX_REDUCE_MAX, largest.value,
                                    1u << (axis < 0 ? axis + x->shape.rank : axis));
    return is_saturated(l, largest, -1);
}

/* NaN is followed through element-wise nodes, but for Where, which is how models get rid of it. */
static tw_fx *find_nan(tw_lowering *l, const tw_tensor *tensor, bool *is_visited)
{
    const tw_node *node = tensor->producer;
    if (!node || is_visited[tensor->id] || tw_lower_is_constant(l, tensor) ||
        !tw_dtype_is_real(tensor->dtype) || tw_node_is(node, "Where"))
        return NULL;
    is_visited[tensor->id] = true;
    tw_fx *found = makes_nan(l, node);
    bool passes = tw_has_role(node, TW_ROLE_ACTIVATION) || tw_has_role(node, TW_ROLE_ARITHMETIC);
    for (int i = 0; passes && i < node->in_count; i++) {
        tw_fx *before = node->in[i] ? find_nan(l, node->in[i], is_visited) : NULL;
        if (before)
            found = found ? tw_lower_binary(l, TW_FX_MAX, found, before) : before;
    }
    return found;
}

tw_fx *tw_lower_is_nan(tw_lowering *l, const tw_tensor *tensor)
{
    tw_fx *found = find_nan(l, tensor, tw_lower_alloc(l, l->graph->tensor_count, sizeof(bool)));
    return found ? found : tw_lower_word(l, 0);
}

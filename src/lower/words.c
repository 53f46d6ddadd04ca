/* Arithmetic on 32-bit integers that saturates where their bounds do not rule out an overflow. */
#include "lower/state.h"

tw_fx *tw_lower_checked(tw_lowering *l, tw_fx *value)
{
    return value ? value : l->stand_in;
}

tw_fx *tw_lower_binary(tw_lowering *l, tw_fx_op op, tw_fx *a, tw_fx *b)
{
    return tw_lower_checked(l, tw_fx_binary(&l->builder, op, a, b));
}

tw_fx *tw_lower_scalar(tw_lowering *l, tw_fx_op op, tw_fx *a, int32_t b)
{
    return tw_lower_binary(l, op, a, tw_fx_scalar(&l->builder, b));
}

tw_fx *tw_lower_word(tw_lowering *l, int32_t value)
{
    return tw_lower_checked(l, tw_fx_scalar(&l->builder, value));
}

tw_fx *tw_lower_select(tw_lowering *l, tw_fx *condition, tw_fx *if_true, tw_fx *if_false)
{
    return tw_lower_checked(l, tw_fx_select(&l->builder, condition, if_true, if_false));
}

tw_fx *tw_lower_modular(tw_lowering *l, tw_fx_op op, tw_fx *a, int32_t b)
{
    return tw_lower_checked(l, tw_fx_modular(&l->builder, op, a, tw_lower_word(l, b)));
}

tw_fx *tw_lower_guarded(tw_lowering *l, tw_fx_op op, tw_fx *a, tw_fx *b, double low, double high)
{
    tw_fx_bounds bounds = {tw_round_to_word(low), tw_round_to_word(high)};
    return tw_lower_checked(l, tw_fx_guarded(&l->builder, op, a, b, bounds));
}

tw_fx *tw_lower_add(tw_lowering *l, tw_fx *a, tw_fx *b)
{
    return tw_lower_binary(l, tw_bound(a) + tw_bound(b) <= INT32_MAX ? TW_FX_ADD : TW_FX_SADD, a,
                           b);
}

tw_fx *tw_lower_subtract(tw_lowering *l, tw_fx *a, tw_fx *b)
{
    return tw_lower_binary(l, tw_bound(a) + tw_bound(b) <= INT32_MAX ? TW_FX_SUB : TW_FX_SSUB, a,
                           b);
}

tw_fx *tw_lower_multiply(tw_lowering *l, tw_fx *a, tw_fx *b)
{
    tw_fx *low = tw_lower_checked(l, tw_fx_modular(&l->builder, TW_FX_MUL, a, b));
    if (tw_bound(a) * tw_bound(b) <= INT32_MAX)
        return low;
    /* SMUL gives 0 for a product under 2^30, and the product's sign for one that may still fit. */
    tw_fx *high = tw_lower_binary(l, TW_FX_SMUL, a, b);
    tw_fx *fits =
        tw_lower_binary(l, TW_FX_MAX, tw_lower_scalar(l, TW_FX_EQUAL, high, 0),
                        tw_lower_binary(l, TW_FX_EQUAL, high, tw_lower_clamp(l, low, -1, 1)));
    return tw_lower_select(
        l, fits, low, tw_lower_scalar(l, TW_FX_MUL, tw_lower_clamp(l, high, -1, 1), INT32_MAX));
}

tw_fx *tw_lower_clamp(tw_lowering *l, tw_fx *a, double low, double high)
{
    a = tw_lower_scalar(l, TW_FX_MAX, a, tw_round_to_word(low));
    return tw_lower_scalar(l, TW_FX_MIN, a, tw_round_to_word(high));
}

tw_fx *tw_lower_abs(tw_lowering *l, tw_fx *a)
{
    if (a->bounds.min >= 0)
        return a;
    tw_fx *negated = tw_lower_subtract(l, tw_lower_word(l, 0), a);
    return tw_lower_guarded(l, TW_FX_MAX, a, negated, 0, INT32_MAX);
}

tw_fx *tw_lower_is_negative(tw_lowering *l, tw_fx *a)
{
    return a->bounds.min >= 0 ? tw_lower_word(l, 0) : tw_lower_scalar(l, TW_FX_LESS, a, 0);
}

tw_fx *tw_lower_negate_where(tw_lowering *l, tw_fx *condition, tw_fx *a)
{
    if (condition->bounds.max == 0)
        return a;
    return tw_lower_select(l, condition, tw_lower_subtract(l, tw_lower_word(l, 0), a), a);
}

tw_fx *tw_lower_retype(tw_lowering *l, tw_fx *a, tw_fx_type type)
{
    return a->type == type ? a : tw_lower_checked(l, tw_fx_convert(&l->builder, a, type));
}

/* The model's inputs and outputs, which are 32-bit fixed point. */
#include "lower/integers.h"
#include "lower/state.h"

#include <float.h>

/* For an input with no calibrated range, unless its scales need more room. */
enum { DEFAULT_FRAC_BITS = 27 };

/* An input may fill this many bits, for the sake of a small part of it. */
enum { MOST_INPUT_BITS = 29 };

/* Keeps 2^frac_bits within the range of a float. */
enum { MOST_FRAC_BITS = 100 };

static int frac_bits_for(double magnitude, int bits)
{
    int wanted = bits - ilogb(magnitude > 0 ? magnitude : 1);
    return (int)tw_max(tw_min(wanted, MOST_FRAC_BITS), -MOST_FRAC_BITS);
}

static tw_range all_of(int frac_bits)
{
    return (tw_range){ldexp(INT32_MIN, -frac_bits), ldexp(INT32_MAX, -frac_bits)};
}

static const tw_numbers *constant_operand(tw_lowering *l, const tw_node *node, int index)
{
    const tw_tensor *operand = tw_node_input(node, index);
    return operand && tw_lower_is_constant(l, operand) ? tw_numbers_of(l, operand) : NULL;
}

/* The magnitude of the furthest code of a QuantizeLinear or DequantizeLinear; or 0. */
static double largest_level(tw_lowering *l, const tw_node *node, tw_dtype code_type)
{
    const tw_numbers *scale = constant_operand(l, node, 1), *zero = constant_operand(l, node, 2);
    tw_range codes = tw_lower_dtype_range(code_type);
    double steps = fmax(codes.max - (zero ? zero->min : 0), (zero ? zero->max : 0) - codes.min);
    return scale ? scale->peak * steps : 0;
}

/* No input is meant to cancel a mask. */
static double unmasked_peak(const tw_lowering *l, const tw_tensor *constant, const tw_numbers *all)
{
    return fmin(all->peak, tw_magnitude(l->slots[constant->id].relevance.plain));
}

/* The magnitude that the scales downstream have room for, in a tensor's own terms; or 0. */
static double quantized_magnitude(tw_lowering *l, const tw_tensor *tensor, int depth)
{
    double magnitude = 0;
    for (int i = 0; depth > 0 && i < tensor->user_count; i++) {
        const tw_node *user = tensor->users[i];
        if (!user->op || user->unresolved || user->op->role == TW_ROLE_CONTRACTION)
            continue;
        if (tw_node_is(user, "QuantizeLinear")) {
            magnitude = fmax(magnitude, largest_level(l, user, user->out[0]->dtype));
            continue;
        }
        double after = quantized_magnitude(l, user->out[0], depth - 1);
        if (after > 0 && user->op->role == TW_ROLE_ARITHMETIC && user->in_count == 2) {
            const tw_numbers *other = constant_operand(l, user, user->in[0] == tensor);
            if (other && tw_node_is(user, "Mul") && other->least > 0)
                after /= other->least;
            else if (other && tw_node_is(user, "Div"))
                after *= other->peak;
            else if (other)
                after += unmasked_peak(l, user->in[user->in[0] == tensor], other);
        }
        magnitude = fmax(magnitude, after);
    }
    return magnitude;
}

static void add_real_input(tw_lowering *l, const tw_tensor *tensor)
{
    const tw_relevance *known = &l->slots[tensor->id].relevance;
    tw_range range = tw_relevant_part(known, known->whole), seen;
    double magnitude = tw_magnitude(range);
    int frac_bits;
    if (magnitude > 0 && tw_ranges_find(l->ranges, tensor->name, &seen) && tw_magnitude(seen) > 0) {
        frac_bits = frac_bits_for(magnitude, tw_bits_for_detail(known, magnitude, MOST_INPUT_BITS));
        seen = tw_range_clamped(seen, (tw_range){-FLT_MAX, FLT_MAX});
    } else {
        /* One that was only ever 0 may be a mask, which must outweigh what it is added to. */
        double needed = quantized_magnitude(l, tensor, 6), weight = tw_magnitude(known->matters);
        frac_bits = (int)tw_min(DEFAULT_FRAC_BITS, frac_bits_for(needed, 30));
        if (l->ranges && isfinite(weight))
            frac_bits = (int)tw_min(frac_bits, frac_bits_for(weight, TW_WIDE_BITS));
        range = seen = all_of(frac_bits);
    }
    tw_fx_port port = {tensor->name, NULL, frac_bits, false, seen.min, .max = seen.max};
    tw_fixed x = {tw_fx_input(&l->builder, &port, &tensor->shape), ldexp(1, -frac_bits), 0, range};
    tw_lower_define(l, tensor, tw_real_from(l, x));
}

static void add_integer_input(tw_lowering *l, const tw_tensor *tensor)
{
    tw_check_integer_port(l, tensor);
    tw_range held = tw_lower_dtype_range(tensor->dtype);
    held = (tw_range){fmax(held.min, INT32_MIN), fmin(held.max, INT32_MAX)};
    tw_fx_port port = {tensor->name, NULL, 0, true, held.min, .max = held.max};
    tw_fx *value = tw_lower_checked(l, tw_fx_input(&l->builder, &port, &tensor->shape));
    if (tensor->dtype == TW_UINT8 || tensor->dtype == TW_INT8)
        value = tw_lower_retype(l, value, tensor->dtype == TW_UINT8 ? TW_FX_U8 : TW_FX_I8);
    value = tw_lower_clamp(l, value, held.min, held.max);
    tw_lower_define(l, tensor, tw_real_integers(l, value));
}

void tw_encode_input(tw_dtype dtype, const void *data, int64_t count, int frac_bits, int32_t *words)
{
    double scale = ldexp(1, frac_bits);
    for (int64_t i = 0; i < count; i++) {
        double x =
            scale * (dtype == TW_FLOAT ? ((const float *)data)[i] : tw_element(dtype, data, i));
        words[i] = x >= INT32_MAX ? INT32_MAX : x <= INT32_MIN ? INT32_MIN : (int32_t)x;
    }
}

void tw_lower_input(tw_lowering *l, const tw_tensor *tensor)
{
    if (!tw_tensor_is_fixed(tensor) || !tw_dtype_size(tensor->dtype))
        tw_lower_fail(l, TW_ERROR_UNSUPPORTED, "it is not a numeric tensor of fixed shape");
    else if (tw_dtype_is_real(tensor->dtype))
        add_real_input(l, tensor);
    else
        add_integer_input(l, tensor);
}

/* Dequantized bytes need no headroom: they cannot leave the range of their codes. */
static int output_frac_bits(tw_lowering *l, const tw_tensor *tensor, tw_range range)
{
    const tw_node *node = tensor->producer;
    if (!tw_node_is(node, "DequantizeLinear") || tw_dtype_size(node->in[0]->dtype) != 1 ||
        !constant_operand(l, node, 1))
        return frac_bits_for(tw_magnitude(range), TW_WIDE_BITS);
    return frac_bits_for(largest_level(l, node, node->in[0]->dtype) * (1 + 1e-6), 30);
}

void tw_lower_output(tw_lowering *l, const tw_tensor *tensor)
{
    const tw_slot *slot = &l->slots[tensor->id];
    if (tensor->producer && slot->is_defined)
        l->builder.origin = slot->origin;
    else
        tw_fx_begin_origin(&l->builder, &(tw_fx_origin){tensor->name, "Identity", 0});
    tw_real x = tw_lower_real(l, tensor);
    tw_fx_port port = {tensor->name, .is_integer = !tw_dtype_is_real(tensor->dtype),
                       .min = x.range.min, .max = x.range.max};
    if (port.is_integer) {
        tw_check_integer_port(l, tensor);
        port.value = tw_lower_integers(l, tensor);
    } else {
        port.frac_bits = output_frac_bits(l, tensor, x.range);
        port.value = tw_real_in_units(l, x, ldexp(1, -port.frac_bits));
    }
    port.value = tw_fx_expand(&l->builder, port.value, &tensor->shape);
    tw_fx_output(&l->builder, &port);
}

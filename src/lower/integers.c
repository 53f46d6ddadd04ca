#include "lower/integers.h"

#include "lower/math.h"
#include "lower/state.h"

/* Two remainders of a divisor up to this add up within 32 bits. */
enum { LARGEST_LONG_DIVISOR = 1 << 30 };

/* The low halves of this many terms add up within 32 bits. */
enum { LONGEST_EXACT_SUM = 1 << 15 };

tw_fx *tw_integer_arithmetic(tw_lowering *l, tw_fx_op op, tw_fx *a, tw_fx *b, tw_dtype dtype)
{
    if (tw_dtype_size(dtype) <= sizeof(int32_t))
        return tw_lower_wrap(l, tw_lower_checked(l, tw_fx_modular(&l->builder, op, a, b)), dtype);
    if (op == TW_FX_MUL)
        return tw_lower_multiply(l, a, b);
    return op == TW_FX_ADD ? tw_lower_add(l, a, b) : tw_lower_subtract(l, a, b);
}

tw_fx *tw_integer_power(tw_lowering *l, tw_fx *base, uint64_t exponent, tw_dtype dtype)
{
    tw_fx *power = tw_lower_word(l, 1);
    for (; exponent; exponent >>= 1) {
        if (exponent & 1)
            power = tw_integer_arithmetic(l, TW_FX_MUL, power, base, dtype);
        base = tw_integer_arithmetic(l, TW_FX_MUL, base, base, dtype);
    }
    return power;
}

static tw_fx *divisor_size(tw_lowering *l, tw_fx *b)
{
    return tw_lower_scalar(l, TW_FX_MAX, tw_lower_abs(l, b), 1);
}

tw_fx *tw_integer_quotient(tw_lowering *l, tw_fx *a, tw_fx *b)
{
    return tw_lower_negate_where(l, tw_lower_is_negative(l, b),
                                 tw_lower_binary(l, TW_FX_DIV, a, divisor_size(l, b)));
}

tw_fx *tw_integer_remainder(tw_lowering *l, tw_fx *a, tw_fx *b, bool truncates)
{
    tw_fx *size = divisor_size(l, b), *quotient = tw_lower_binary(l, TW_FX_DIV, a, size);
    double most = size->bounds.max - 1;
    tw_fx *whole = tw_lower_guarded(l, TW_FX_MUL, quotient, size, INT32_MIN, INT32_MAX);
    tw_fx *rest = tw_lower_guarded(l, TW_FX_SUB, a, whole, a->bounds.min < 0 ? -most : 0, most);
    if (truncates)
        return rest;
    tw_fx *differs =
        tw_lower_is_negative(l, tw_lower_negate_where(l, tw_lower_is_negative(l, b), rest));
    return tw_lower_guarded(l, TW_FX_ADD, rest, tw_lower_binary(l, TW_FX_MUL, differs, b),
                            b->bounds.min < 0 ? -most : 0, most);
}

tw_fx *tw_integer_sum(tw_lowering *l, tw_fx *x, unsigned axes)
{
    double count = tw_row_length(x, axes), share = floor(INT32_MAX / count);
    if (tw_bound(x) <= share || count > LONGEST_EXACT_SUM)
        return tw_lower_reduce(l, TW_FX_REDUCE_SUM, tw_lower_clamp(l, x, -share, share), axes);
    int shift = tw_bits_to_count(count);
    tw_fx *high = tw_lower_scalar(l, TW_FX_SRA, x, shift);
    tw_fx *low = tw_lower_scalar(l, TW_FX_AND, x, (1 << shift) - 1);
    high = tw_lower_multiply(l, tw_lower_reduce(l, TW_FX_REDUCE_SUM, high, axes),
                             tw_lower_word(l, 1 << shift));
    return tw_lower_add(l, high, tw_lower_reduce(l, TW_FX_REDUCE_SUM, low, axes));
}

/* The magnitude that calibration saw, if it needs more than 32 bits; otherwise 0. */
static double excessive_magnitude(const tw_lowering *l, const tw_tensor *tensor)
{
    tw_range seen;
    if (tw_dtype_is_real(tensor->dtype) || !tw_ranges_find(l->ranges, tensor->name, &seen))
        return 0;
    return seen.min < INT32_MIN || seen.max > INT32_MAX ? tw_magnitude(seen) : 0;
}

bool tw_is_long_integer(const tw_lowering *l, const tw_tensor *tensor)
{
    return tensor->dtype == TW_INT64 && !tw_lower_is_constant(l, tensor) &&
           tw_is_op(tensor->producer, "Add Sub Mul") && excessive_magnitude(l, tensor) > 0;
}

static tw_fx *modulo(tw_lowering *l, tw_fx *a, int32_t divisor)
{
    return tw_integer_remainder(l, a, tw_lower_word(l, divisor), false);
}

/* Long multiplication of two remainders, by digits of `b` that leave room for each step. */
static tw_fx *product_modulo(tw_lowering *l, tw_fx *a, tw_fx *b, int32_t divisor)
{
    int bits = (int)tw_max(tw_bits_to_count(divisor), 1), digit_bits = 31 - bits;
    tw_fx *product = tw_lower_word(l, 0);
    for (int at = (bits - 1) / digit_bits * digit_bits; at >= 0; at -= digit_bits) {
        tw_fx *digit = tw_lower_scalar(l, TW_FX_AND, tw_lower_scalar(l, TW_FX_SRA, b, at),
                                       (1 << digit_bits) - 1);
        product = modulo(l, tw_lower_scalar(l, TW_FX_SLL, product, digit_bits), divisor);
        tw_fx *part = modulo(l, tw_lower_binary(l, TW_FX_MUL, a, digit), divisor);
        product = modulo(l, tw_lower_add(l, product, part), divisor);
    }
    return product;
}

static tw_fx *constant_modulo(tw_lowering *l, const tw_tensor *tensor, int32_t divisor)
{
    const void *data = tw_lower_data(l, tensor);
    int64_t count = tw_shape_count(&tensor->shape);
    int32_t *rests = tw_lower_alloc(l, count, sizeof *rests);
    for (int64_t i = 0; i < count; i++)
        rests[i] =
            (int32_t)((tw_element_int(tensor->dtype, data, i) % divisor + divisor) % divisor);
    return tw_lower_checked(l, tw_fx_constant(&l->builder, TW_FX_I32, &tensor->shape, rests));
}

/* `known` has the remainders that were found so far, by tensor id. */
static tw_fx *tensor_modulo(tw_lowering *l, const tw_tensor *tensor, int32_t divisor, tw_fx **known)
{
    if (tw_lower_is_constant(l, tensor))
        return constant_modulo(l, tensor, divisor);
    if (!tw_is_long_integer(l, tensor))
        return modulo(l, tw_lower_integers(l, tensor), divisor);
    if (known[tensor->id])
        return known[tensor->id];
    const tw_node *node = tensor->producer;
    tw_fx *a = tensor_modulo(l, node->in[0], divisor, known);
    tw_fx *b = tensor_modulo(l, node->in[1], divisor, known);
    if (tw_node_is(node, "Mul"))
        return known[tensor->id] = product_modulo(l, a, b, divisor);
    tw_fx *sum = tw_node_is(node, "Add") ? tw_lower_add(l, a, b) : tw_lower_subtract(l, a, b);
    return known[tensor->id] = modulo(l, sum, divisor);
}

tw_fx *tw_long_remainder(tw_lowering *l, const tw_tensor *tensor, const tw_tensor *divisor)
{
    tw_fx **known = tw_lower_alloc(l, l->graph->tensor_count, sizeof *known);
    return tensor_modulo(l, tensor, (int32_t)tw_numbers_of(l, divisor)->min, known);
}

static bool takes_long_integers(tw_lowering *l, const tw_node *node)
{
    if (!tw_node_is(node, "Mod"))
        return tw_is_long_integer(l, node->out[0]) ||
               (tw_is_op(node, "Cast CastLike") && tw_dtype_is_real(node->out[0]->dtype));
    if (tw_attr_int(node, "fmod", 0) || !tw_lower_is_constant(l, node->in[1]))
        return false;
    const tw_numbers *divisor = tw_numbers_of(l, node->in[1]);
    return divisor->count == 1 && divisor->min > 0 && divisor->min <= LARGEST_LONG_DIVISOR;
}

static const char *describe_excess(tw_lowering *l, const tw_tensor *tensor)
{
    return tw_arena_printf(&l->scratch, "'%s' reaches %g, and the device's integers have 32 bits",
                           tensor->name, excessive_magnitude(l, tensor));
}

static void warn_of_excess(tw_lowering *l, const tw_tensor *tensor)
{
    if (excessive_magnitude(l, tensor) > 0)
        tw_warn(l->observer, "%s, so %s", describe_excess(l, tensor),
                tw_is_long_integer(l, tensor)
                    ? "only its remainders and its leading 24 bits are kept"
                    : "it saturates");
}

void tw_check_integers(tw_lowering *l, const tw_node *node)
{
    /* Arithmetic that has come this near to 2^63 has probably wrapped in the model itself. */
    const double wrapping = 0x1p62;
    bool passes_excess_on = false;
    for (int i = 0; i < node->in_count; i++) {
        const tw_tensor *in = node->in[i];
        double excess = in && !tw_lower_is_constant(l, in) ? excessive_magnitude(l, in) : 0;
        passes_excess_on |= excess > 0;
        if (excess > 0 && tw_is_long_integer(l, in) &&
            (excess > wrapping || !takes_long_integers(l, node)))
            tw_lower_fail(l, TW_ERROR_UNSUPPORTED, describe_excess(l, in));
    }
    if (!passes_excess_on)
        warn_of_excess(l, node->out[0]);
}

void tw_check_integer_port(tw_lowering *l, const tw_tensor *tensor)
{
    if (tw_is_long_integer(l, tensor))
        tw_lower_fail(l, TW_ERROR_UNSUPPORTED, describe_excess(l, tensor));
    else if (!tensor->producer)
        warn_of_excess(l, tensor);
}

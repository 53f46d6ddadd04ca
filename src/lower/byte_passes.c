/*
 * The MAC unit multiplies bytes, so a contraction takes a wider operand a byte at a time. Against
 * constant weights, the bytes are stacked as if they were a batch: one contraction then serves them
 * all, and the weights are stored and fetched once. Otherwise each byte has a pass of its own. Both
 * ways call the operator's own lowering, on stand-ins for its tensors, and add up the results.
 */
#include "lower/contract.h"
#include "lower/state.h"

enum { MOST_DIGITS = 3, RESULT_SLOT = TW_PASS_SLOTS - 1 };

/* Further passes add little to the cycles of a contraction with up to this many products. */
enum { MOST_CHEAP_MACS = 1 << 18 };

/*
 * A tensor as the sum of (bytes[i] - zero) * step * 256^i. The digits share their zero, since a
 * convolution has one value to pad them all with.
 */
typedef struct tw_digits {
    tw_fx *code, *bytes[MOST_DIGITS]; /* all of them as one number, and each */
    int count, zero;
    double step;
    int origin;
    tw_fx *stacks[TW_MAX_RANK]; /* by the axis along which the bytes are joined */
} tw_digits;

/* An operand as a sum of tensors that a contraction takes as they are, the smallest first. */
typedef struct parts {
    tw_tensor *tensors[MOST_DIGITS];
    int count;
    int stacked; /* how many digits its one tensor holds, or 0 */
} parts;

static tw_tensor *bytes_stand_in(tw_lowering *l, tw_fx *bytes, double step, int zero, int spare)
{
    tw_tensor *tensor = tw_lower_stand_in(l, &bytes->shape, spare);
    tw_lower_define(l, tensor,
                    tw_real_of(l, bytes, tw_number(l, step), tw_number(l, -step * zero)));
    return tensor;
}

static bool is_dequantized(const tw_tensor *tensor)
{
    return tensor->dtype == TW_FLOAT && tw_node_is(tensor->producer, "DequantizeLinear");
}

static bool has_16_bits(const tw_tensor *tensor)
{
    return is_dequantized(tensor) && tw_dtype_size(tensor->producer->in[0]->dtype) == 2;
}

/* What the levels of a dequantized tensor reach. False unless they have one scale and zero point.
 */
static bool find_reach(tw_lowering *l, const tw_tensor *tensor, tw_range *out)
{
    const tw_node *dequantize = tensor->producer;
    const tw_numbers *scale = tw_numbers_of(l, dequantize->in[1]);
    const tw_numbers *zero =
        tw_node_input(dequantize, 2) ? tw_numbers_of(l, dequantize->in[2]) : tw_number(l, 0);
    tw_range codes = tw_lower_dtype_range(dequantize->in[0]->dtype);
    *out = (tw_range){(codes.min - zero->min) * scale->min, (codes.max - zero->min) * scale->min};
    return scale->count == 1 && zero->count == 1 && scale->min > 0;
}

/* The finest digits that hold zero and `reach`. They are exact for a zero point of 257 * n. */
static tw_digits digits_covering(tw_range reach, int count)
{
    double low = fmax(-reach.min, 0), high = fmax(reach.max, 0);
    if (low + high == 0)
        high = 1;
    int zero = (int)rint(UINT8_MAX * low / (low + high));
    zero = (int)tw_min(tw_max(zero, low > 0), UINT8_MAX - (high > 0));
    double coarse = fmax(low > 0 ? low / zero : 0, high > 0 ? high / (UINT8_MAX - zero) : 0);
    double steps = ldexp(1, 8 * count) - 1;
    return (tw_digits){.count = count, .zero = zero, .step = coarse * UINT8_MAX / steps};
}

static tw_digits choose_digits(tw_lowering *l, const tw_tensor *tensor)
{
    static const double headroom = 2;
    tw_range reach;
    if (has_16_bits(tensor) && find_reach(l, tensor, &reach))
        return digits_covering(reach, 2);
    reach = tw_lower_real(l, tensor).range;
    return digits_covering((tw_range){reach.min * headroom, reach.max * headroom}, MOST_DIGITS);
}

/* Taking a tensor apart is the end of the layer that makes it, and is done once for all readers. */
static tw_digits *digits_of(tw_lowering *l, const tw_tensor *tensor)
{
    tw_slot *slot = &l->slots[tensor->id];
    if (slot->digits)
        return slot->digits;
    tw_digits *d = slot->digits = tw_lower_alloc(l, 1, sizeof *d);
    *d = choose_digits(l, tensor);
    int reader = l->builder.origin;
    d->origin = l->builder.origin = tensor->producer && slot->is_defined ? slot->origin : reader;

    double top = ldexp(1, 8 * d->count) - 1, zero = top / UINT8_MAX * d->zero;
    tw_real x = tw_real_affine(l, tw_lower_real(l, tensor), 1, zero * d->step);
    tw_fx *code = tw_lower_clamp(l, tw_real_in_units(l, x, d->step), 0, top);
    code = d->code = tw_lower_checked(l, tw_fx_expand(&l->builder, code, &tensor->shape));
    for (int i = 0; i < d->count; i++) {
        tw_fx *digit = tw_lower_scalar(l, TW_FX_SRA, code, 8 * i);
        if (i < d->count - 1)
            digit = tw_lower_scalar(l, TW_FX_AND, digit, UINT8_MAX);
        d->bytes[i] = tw_lower_retype(l, digit, TW_FX_U8);
    }
    l->builder.origin = reader;
    return d;
}

static parts split_activation(tw_lowering *l, const tw_tensor *tensor, int spare)
{
    const tw_digits *d = digits_of(l, tensor);
    parts p = {.count = d->count};
    for (int i = 0; i < d->count; i++)
        p.tensors[i] = bytes_stand_in(l, d->bytes[i], ldexp(d->step, 8 * i), d->zero, spare + i);
    return p;
}

tw_fx *tw_lower_spread_bytes(tw_lowering *l, tw_fx *words, int axis, int count)
{
    static const int32_t shifts[] = {0, 8, 16, 24};
    tw_shape shape = words->shape;
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = i == axis ? count : 1;
    tw_fx *all = tw_lower_binary(l, TW_FX_SRA, words,
                                 tw_fx_constant(&l->builder, TW_FX_I32, &shape, shifts));
    return tw_lower_scalar(l, TW_FX_AND, all, UINT8_MAX);
}

/* One kernel for all digits is quicker for a matrix, and slower for a convolution's image. */
static tw_fx *stack_digits(tw_lowering *l, const tw_node *node, const tw_digits *d, int axis)
{
    if (d->code->shape.dims[axis] > 1 || tw_has_trait(node, TW_OP_CONVOLVES))
        return tw_fx_concat(&l->builder, d->bytes, d->count, axis);
    return tw_lower_retype(l, tw_lower_spread_bytes(l, d->code, axis, d->count), TW_FX_U8);
}

/* A vector becomes a matrix, with a digit in each row. */
static parts stack_activation(tw_lowering *l, const tw_node *node, const tw_tensor *tensor,
                              int axis, int spare)
{
    tw_digits *d = digits_of(l, tensor);
    if (!d->stacks[axis]) {
        int reader = l->builder.origin;
        l->builder.origin = d->origin;
        tw_fx *stack = stack_digits(l, node, d, axis);
        if (tensor->shape.rank == 1)
            stack = tw_fx_reshape(&l->builder, stack,
                                  &(tw_shape){2, {d->count, tensor->shape.dims[0]}});
        d->stacks[axis] = tw_lower_checked(l, stack);
        l->builder.origin = reader;
    }
    return (parts){{bytes_stand_in(l, d->stacks[axis], d->step, d->zero, spare)}, 1, d->count};
}

/* The lowering rounds any float weights to bytes, so the other part is what that leaves. */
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
    tw_tensor *low = tw_lower_stand_in(l, &weights->shape, spare);
    l->slots[low->id] = (tw_slot){.is_constant = true, .data = low->data = rest};
    return (parts){{low, weights}, .count = 2};
}

static bool is_flipped(const tw_node *node, int index)
{
    return tw_attr_int(node, index ? "transB" : "transA", 0) != 0;
}

/* The axis along which a constant operand has a scale for each index, or -1. */
static int scale_axis(const tw_node *node, int index)
{
    if (tw_has_trait(node, TW_OP_CONVOLVES))
        return index == 1 ? tw_node_is(node, "ConvTranspose") : -1;
    return node->in[index]->shape.rank == 2 ? index ^ is_flipped(node, index) : -1;
}

/* An axis of an operand along which the other operand stays the same, and the result's for it. */
typedef struct stacking {
    int axis, result_axis; /* -1 if there is none */
} stacking;

static stacking find_stacking(const tw_node *node, int index)
{
    int rank = node->in[index]->shape.rank, other_rank = node->in[!index]->shape.rank;
    int result_rank = node->out[0]->shape.rank;
    if (tw_has_trait(node, TW_OP_CONVOLVES))
        return (stacking){0, 0};
    if (rank == 1)
        return index == 0 && other_rank == 2 ? (stacking){0, 0} : (stacking){-1, -1};
    if (rank > 2 && other_rank <= 2)
        return (stacking){0, 0};
    if (other_rank == 1)
        return (stacking){rank - 2 + index, 0};
    return (stacking){rank - 2 + (index ^ is_flipped(node, index)), result_rank - 2 + index};
}

static bool is_unrounded(const tw_lowering *l, const tw_tensor *tensor)
{
    const tw_real *x = &l->slots[tensor->id].real;
    if (is_dequantized(tensor) || tw_lower_is_constant(l, tensor))
        return !is_dequantized(tensor);
    return !tw_real_is_flat(x) ||
           (double)x->terms[0].value->bounds.max - x->terms[0].value->bounds.min > UINT8_MAX;
}

/*
 * An operand that the model does not round gets 24 bits beside 16-bit weights. Where the
 * contraction is cheap it does anyway, and such weights get 16.
 */
static bool is_wide(const tw_lowering *l, const tw_node *node, int index)
{
    const tw_tensor *operand = node->in[index], *other = node->in[!index];
    if (!is_unrounded(l, operand))
        return has_16_bits(operand);
    return (has_16_bits(other) && tw_lower_is_constant(l, other)) ||
           (l->ranges && node->op->macs(node) <= MOST_CHEAP_MACS);
}

static parts split(tw_lowering *l, const tw_node *node, int index)
{
    tw_tensor *operand = node->in[index];
    int spare = MOST_DIGITS * index, axis = find_stacking(node, index).axis;
    if (!is_wide(l, node, index))
        return (parts){{operand}, .count = 1};
    if (tw_lower_is_constant(l, operand) && scale_axis(node, index) >= 0)
        return split_weights(l, operand, scale_axis(node, index), spare);
    if (tw_lower_is_constant(l, node->in[!index]) && axis >= 0)
        return stack_activation(l, node, operand, axis, spare);
    return split_activation(l, operand, spare);
}

static tw_fx *digit_result(tw_lowering *l, tw_fx *stacked, int axis, int digit, int count)
{
    int64_t start[TW_MAX_RANK] = {0}, step[TW_MAX_RANK];
    for (int i = 0; i < TW_MAX_RANK; i++)
        step[i] = 1;
    tw_shape shape = stacked->shape;
    shape.dims[axis] /= count;
    start[axis] = digit * shape.dims[axis];
    return tw_lower_checked(l, tw_fx_slice(&l->builder, stacked, start, step, &shape));
}

/* Takes what the zero points add out of the integers: it may be far larger than the result. */
static tw_real centered(tw_lowering *l, tw_real x)
{
    if (x.term_count != 1)
        return x;
    const tw_numbers *scale = x.terms[0].scale;
    const tw_numbers *steps = tw_numbers_map(l, rint, tw_numbers_divide(l, x.offset, scale));
    if (steps->peak > INT32_MAX)
        return x;
    const tw_numbers *rest = tw_numbers_subtract(l, x.offset, tw_numbers_multiply(l, steps, scale));
    bool is_exact = rest->peak <= scale->least * 1e-3;
    return tw_real_of(l, tw_lower_add(l, x.terms[0].value, tw_numbers_constant(l, steps)), scale,
                      is_exact ? tw_number(l, 0) : rest);
}

/*
 * Gives all channels one scale, if that adds less noise than the lowest digit's rounding has. The
 * contraction's own kernel then does it beside its MACs, and not the one that adds up the digits.
 */
static tw_real evened(tw_lowering *l, tw_real x)
{
    enum { MOST_LOST_BITS = 2 };
    const tw_numbers *scale = x.terms[0].scale;
    int spare = (int)floor(log2(INT32_MAX / (2 * tw_bound(x.terms[0].value) + 1)));
    if (scale->count == 1 || spare < 0 || scale->peak >= ldexp(scale->min, spare + MOST_LOST_BITS))
        return x;
    tw_real even = centered(l, x);
    if (ldexp(tw_bound(even.terms[0].value), spare) > INT32_MAX)
        return x;
    tw_fx *filled = tw_lower_scalar(l, TW_FX_SLL, even.terms[0].value, spare);
    tw_fx *shares = tw_numbers_constant(l, tw_numbers_times(l, scale, INT32_MAX / scale->peak));
    return tw_real_of(l, tw_lower_binary(l, TW_FX_SMUL, filled, shares),
                      tw_number(l, ldexp(scale->peak, -spare)), even.offset);
}

/* Adds up the digits' results, in the finest unit in which their sum cannot overflow. */
static tw_real unstack(tw_lowering *l, tw_real stacked, int axis, int count)
{
    bool is_plain = stacked.term_count == 1 && isinf(stacked.clamp.min) && isinf(stacked.clamp.max);
    stacked = is_plain ? evened(l, stacked) : tw_real_from(l, tw_real_flatten(l, stacked));
    tw_fx *value = stacked.terms[0].value, *sum = NULL;
    double weight = (ldexp(1, 8 * count) - 1) / UINT8_MAX; /* of all the digits together */
    int dropped = (int)fmax(ceil(log2((tw_bound(value) + 1) * weight / INT32_MAX)), 0);
    for (int i = 0; i < count; i++) {
        int shift = 8 * i - dropped;
        tw_fx *part = digit_result(l, value, axis, i, count);
        part = shift < 0 ? tw_lower_scalar(l, TW_FX_SSRA, part, -shift)
                         : tw_lower_scalar(l, TW_FX_MUL, part, 1 << shift);
        sum = sum ? tw_lower_add(l, sum, part) : part;
    }
    return tw_real_of(l, sum, tw_numbers_times(l, stacked.terms[0].scale, ldexp(1, dropped)),
                      tw_numbers_times(l, stacked.offset, weight));
}

/* One pass, without the bias. Operand `index` holds that many `digits`, unless they are 0. */
static tw_status multiply(tw_lowering *l, const tw_node *node, tw_tensor **operands, int index,
                          int digits, tw_real *out, tw_error *err)
{
    tw_shape shape = node->out[0]->shape;
    int axis = find_stacking(node, index).result_axis;
    bool has_new_axis = digits && node->in[index]->shape.rank == 1;
    if (has_new_axis)
        shape = (tw_shape){2, {1, shape.dims[0]}};
    if (digits)
        shape.dims[axis] *= digits;
    tw_tensor *result = tw_lower_stand_in(l, &shape, RESULT_SLOT);
    tw_node pass = *node;
    pass.in = operands;
    pass.in_count = 2;
    pass.out = &result;
    TW_TRY(node->op->lower(l, &pass, err));
    *out = digits ? unstack(l, tw_lower_real(l, result), axis, digits) : tw_lower_real(l, result);
    return TW_OK;
}

/* The pass of the highest bytes gives nearly all of the result, and so has about its size. */
static tw_real sized_as_result(tw_lowering *l, const tw_node *node, tw_real x, tw_real bias)
{
    static const double slack = 2;
    double size = tw_magnitude(tw_lower_expected(l, node->out[0], x.range));
    size = slack * (size + tw_magnitude(bias.range));
    return size > 0 ? tw_real_within(x, (tw_range){-size, size}) : x;
}

static tw_real bias_of(tw_lowering *l, const tw_node *node)
{
    const tw_tensor *bias = tw_node_input(node, 2);
    if (!bias)
        return tw_real_constant(tw_number(l, 0));
    if (tw_has_trait(node, TW_OP_CONVOLVES))
        return tw_real_constant(
            tw_numbers_along(l, tw_numbers_of(l, bias), 1, node->out[0]->shape.rank));
    return tw_real_affine(l, tw_lower_real(l, bias), tw_attr_float(node, "beta", 1), 0);
}

bool tw_needs_passes(const tw_lowering *l, const tw_node *node)
{
    return tw_has_role(node, TW_ROLE_CONTRACTION) && (is_wide(l, node, 0) || is_wide(l, node, 1));
}

tw_status tw_lower_in_passes(tw_lowering *l, const tw_node *node, tw_error *err)
{
    parts left = split(l, node, 0), right = split(l, node, 1);
    int passes = left.count * right.count;
    tw_real sum = tw_real_constant(tw_number(l, 0)), bias = bias_of(l, node);
    for (int i = 0; i < passes; i++) {
        tw_tensor *operands[] = {left.tensors[i / right.count], right.tensors[i % right.count]};
        tw_real product;
        TW_TRY(multiply(l, node, operands, right.stacked > 0, left.stacked + right.stacked,
                        &product, err));
        if (passes > 1)
            product = centered(l, product);
        if (passes > 1 && i == passes - 1)
            product = sized_as_result(l, node, product, bias);
        sum = tw_real_add(l, sum, product);
    }
    return tw_lower_finish_reshaped(l, node, tw_real_add(l, sum, bias));
}

/* The operands of contractions, which must be bytes, and what their zero points add. */
#include "lower/contract.h"

#include "lower/math.h"
#include "lower/state.h"

static tw_levels levels_covering(tw_range range)
{
    double low = fmin(range.min, 0), high = fmax(range.max, 0);
    double scale = high > low ? (high - low) / 255 : 1.0 / 255;
    return (tw_levels){scale, (int)rint(-low / scale), TW_FX_U8};
}

tw_fx *tw_lower_bytes(tw_lowering *l, const tw_tensor *tensor, tw_levels *levels)
{
    tw_fixed x = tw_lower_operand(l, tensor);
    double zero = -x.offset / x.scale;
    for (tw_fx_type type = TW_FX_U8; type <= TW_FX_I8; type++) {
        tw_fx_bounds room = tw_fx_type_bounds(type), bounds = x.value->bounds;
        if ((x.value->type == type || x.value->type == TW_FX_I32) && bounds.min >= room.min &&
            bounds.max <= room.max && fabs(zero - rint(zero)) < 1e-4 && rint(zero) >= room.min &&
            rint(zero) <= room.max) {
            *levels = (tw_levels){x.scale, (int)rint(zero), type};
            return tw_lower_retype(l, x.value, type);
        }
    }
    tw_real real = tw_lower_real(l, tensor);
    if (!l->ranges && !tw_lower_is_constant(l, tensor))
        tw_warn(
            l->observer,
            "the model does not quantize '%s', and its range is a guess; calibrate to measure it",
            tensor->name);
    *levels = levels_covering(real.range);
    tw_fixed bytes = tw_real_quantize(l, real, levels);
    l->slots[tensor->id].operand_step = levels->scale;
    l->slots[tensor->id].operand_range = bytes.range;
    return tw_lower_checked(l, tw_fx_expand(&l->builder, bytes.value, &tensor->shape));
}

/* Element i lies in channel i / inner % count. */
typedef struct channels {
    int64_t outer, count, inner;
} channels;

static channels channels_of(const tw_shape *shape, int axis)
{
    return (channels){.outer = tw_dims_product(shape, 0, axis),
                      .count = shape->dims[axis],
                      .inner = tw_dims_product(shape, axis + 1, shape->rank)};
}

static bool keeps_own_scales(tw_lowering *l, const tw_node *node, int axis)
{
    if (!tw_node_is(node, "DequantizeLinear") || tw_dtype_size(node->in[0]->dtype) != 1 ||
        tw_attr_int(node, "block_size", 0))
        return false;
    int64_t own_axis = tw_attr_int(node, "axis", 1);
    own_axis += own_axis < 0 ? node->in[0]->shape.rank : 0;
    return tw_lower_is_constant(l, node->in[1]) &&
           (tw_shape_count(&node->in[1]->shape) == 1 || own_axis == axis);
}

static void copy_codes(tw_lowering *l, const tw_node *dequantize, channels c, tw_codes *codes)
{
    const tw_tensor *stored = dequantize->in[0], *zero_point = tw_node_input(dequantize, 2);
    const tw_numbers *zeros = zero_point ? tw_numbers_of(l, zero_point) : tw_number(l, 0);
    const uint8_t *bytes = tw_lower_data(l, stored);
    int sign = tw_lower_dtype_range(stored->dtype).min < 0 ? 128 : 0;
    int16_t *code = codes->data;
    for (int64_t run = 0; run < c.outer * c.count; run++) {
        int zero = sign + (int)zeros->data[zeros->count > 1 ? run % c.count : 0];
        for (int64_t i = 0; i < c.inner; i++)
            *code++ = (int16_t)((*bytes++ ^ sign) - zero);
    }
    codes->scale = tw_numbers_of(l, dequantize->in[1]);
}

static void round_codes(tw_lowering *l, const tw_tensor *constant, channels c, tw_codes *codes)
{
    const void *data = tw_lower_data(l, constant);
    int64_t count = tw_shape_count(&constant->shape);
    double *scales = tw_lower_alloc(l, c.count, sizeof *scales);
    for (int64_t i = 0; i < count; i++) {
        double *scale = &scales[i / c.inner % c.count];
        *scale = fmax(*scale, fabs(tw_element(constant->dtype, data, i)) / 127);
    }
    for (int64_t i = 0; i < count; i++)
        codes->data[i] = (int16_t)tw_round_to_word(tw_element(constant->dtype, data, i) /
                                                   scales[i / c.inner % c.count]);
    codes->scale = tw_numbers_new(l, &(tw_shape){1, {c.count}}, scales);
    l->slots[constant->id].operand_step = codes->scale->peak;
}

tw_codes tw_lower_codes(tw_lowering *l, const tw_tensor *constant, int axis)
{
    tw_codes codes = {.shape = constant->shape};
    codes.data = tw_lower_alloc(l, tw_shape_count(&codes.shape), sizeof *codes.data);
    if (keeps_own_scales(l, constant->producer, axis))
        copy_codes(l, constant->producer, channels_of(&codes.shape, axis), &codes);
    else
        round_codes(l, constant, channels_of(&codes.shape, axis), &codes);
    if (!isfinite(codes.scale->peak))
        tw_lower_fail(l, TW_ERROR_INPUT, "its weights are not finite");
    return codes;
}

tw_weight_bytes tw_lower_weight_bytes(tw_lowering *l, const tw_codes *codes, int axis)
{
    channels c = channels_of(&codes->shape, axis);
    double *sums = tw_lower_alloc(l, c.count, sizeof *sums);
    double *shifts = tw_lower_alloc(l, c.count, sizeof *shifts);
    const int16_t *code = codes->data;
    for (int64_t outer = 0; outer < c.outer; outer++) {
        for (int64_t channel = 0; channel < c.count; channel++) {
            int64_t sum = 0, low = 0, high = 0;
            for (int64_t i = 0; i < c.inner; i++, code++) {
                sum += *code;
                low = tw_min(low, *code);
                high = tw_max(high, *code);
            }
            sums[channel] += (double)sum;
            if (high > INT8_MAX)
                shifts[channel] = fmax(shifts[channel], (double)(high - INT8_MAX));
            else if (low < INT8_MIN)
                shifts[channel] = fmin(shifts[channel], (double)(low - INT8_MIN));
        }
    }
    int8_t *bytes = tw_lower_alloc(l, tw_shape_count(&codes->shape), 1), *byte = bytes;
    code = codes->data;
    for (int64_t outer = 0; outer < c.outer; outer++)
        for (int64_t channel = 0; channel < c.count; channel++)
            for (int64_t i = 0, shift = (int64_t)shifts[channel]; i < c.inner; i++)
                *byte++ = (int8_t)(*code++ - shift);
    tw_shape vector = {1, {c.count}};
    return (tw_weight_bytes){
        tw_lower_checked(l, tw_fx_constant(&l->builder, TW_FX_I8, &codes->shape, bytes)),
        tw_numbers_new(l, &vector, shifts), tw_numbers_new(l, &vector, sums)};
}

double tw_part_step(int64_t count)
{
    return ldexp(1, tw_bits_to_count((double)count));
}

tw_fx *tw_lower_add_part(tw_lowering *l, tw_fx *total, tw_fx *part, int64_t count)
{
    part = tw_lower_scalar(l, TW_FX_SSRA, part, tw_bits_to_count((double)count));
    return total ? tw_lower_add(l, total, part) : part;
}

/* Kernels that are 0 but for one part of each. There they hold `weights`, or else ones. */
static tw_fx *kernel_part(tw_lowering *l, const tw_shape *shape, const int8_t *weights,
                          int64_t part)
{
    int64_t count = tw_shape_count(shape), depth = count / shape->dims[0];
    int8_t *bytes = tw_lower_alloc(l, count, 1);
    for (int64_t i = 0; i < count; i++)
        if (i % depth / TW_LONGEST_SUM == part)
            bytes[i] = (int8_t)(weights ? weights[i] : 1);
    return tw_fx_constant(&l->builder, TW_FX_I8, shape, bytes);
}

tw_real tw_lower_convolution(tw_lowering *l, tw_fx *x, const tw_levels *levels,
                             const tw_codes *codes, const tw_fx_window *window, int64_t groups,
                             const int64_t *size)
{
    tw_fx_builder *b = &l->builder;
    tw_weight_bytes weights = tw_lower_weight_bytes(l, codes, 0);
    int64_t depth = tw_shape_count(&codes->shape) / codes->shape.dims[0];
    int64_t parts = weights.value == l->stand_in ? 1 : tw_ceil_div(depth, TW_LONGEST_SUM);
    tw_fx *sums = NULL;
    for (int64_t i = 0; i < parts; i++) {
        tw_fx *kernels =
            parts > 1 ? kernel_part(l, &codes->shape, weights.value->data, i) : weights.value;
        tw_fx *part = tw_fx_conv(b, x, kernels, window, groups, levels->zero, size[0], size[1]);
        if (weights.shift->peak > 0) {
            tw_shape shape = codes->shape;
            shape.dims[0] = groups > 1 ? shape.dims[0] : 1;
            tw_fx *totals = tw_fx_conv(b, x, kernel_part(l, &shape, NULL, i), window, groups,
                                       levels->zero, size[0], size[1]);
            tw_fx *shift = tw_numbers_constant(l, tw_numbers_along(l, weights.shift, 1, 4));
            part =
                tw_lower_binary(l, TW_FX_ADD, part, tw_lower_binary(l, TW_FX_MUL, totals, shift));
        }
        sums = tw_lower_add_part(l, sums, part, parts);
    }
    const tw_numbers *scale = tw_numbers_times(l, codes->scale, levels->scale);
    const tw_numbers *offset =
        tw_numbers_multiply(l, tw_numbers_times(l, weights.sums, -levels->zero), scale);
    scale = tw_numbers_times(l, scale, tw_part_step(parts));
    return tw_real_of(l, sums, tw_numbers_along(l, scale, 1, 4), tw_numbers_along(l, offset, 1, 4));
}

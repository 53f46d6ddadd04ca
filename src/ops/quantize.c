/* QuantizeLinear and DequantizeLinear: with one scale, one for each index of an axis, or in blocks.
 */
#include "ops/numeric.h"

/* The tensor as [outer, length, inner], and how its scales lie on that. */
typedef struct layout {
    int64_t outer, length, inner;
    int64_t block; /* 0 unless the scales have the tensor's rank */
    int axis;
} layout;

static tw_status read_layout(const tw_node *node, layout *out, tw_error *err)
{
    const tw_shape *x = &node->in[0]->shape, *scale = &node->in[1]->shape;
    const tw_tensor *zero = tw_node_input(node, 2);
    *out = (layout){1, 1, tw_shape_count(x), 0, 0};
    TW_REQUIRE(!zero || tw_shape_count(&zero->shape) == tw_shape_count(scale),
               "its zero point is %s, and its scale is %s", tw_shape_format(&zero->shape).text,
               tw_shape_format(scale).text);
    if (tw_shape_count(scale) == 1)
        return TW_OK;
    int axis;
    TW_TRY(tw_read_axis(node, 1, &axis, err));
    *out =
        (layout){tw_dims_product(x, 0, axis), x->dims[axis], tw_dims_product(x, axis + 1, x->rank),
                 tw_attr_int(node, "block_size", 0), axis};
    TW_REQUIRE(out->block >= 0 && out->block <= TW_MAX_ELEMENTS, "its block size is out of range");
    tw_shape wanted = out->block ? *x : (tw_shape){1, {out->length}};
    if (out->block)
        wanted.dims[axis] = tw_ceil_div(out->length, out->block);
    TW_REQUIRE(tw_shape_equal(scale, &wanted), "its scale is %s, and an input of %s needs %s",
               tw_shape_format(scale).text, tw_shape_format(x).text, tw_shape_format(&wanted).text);
    return TW_OK;
}

static layout layout_of(const tw_node *node)
{
    layout out;
    tw_error ignored;
    read_layout(node, &out, &ignored);
    return out;
}

/* The index of the scale at the start of a run of `inner` elements. It moves on only in blocks. */
static int64_t first_scale(const layout *at, int64_t run)
{
    int64_t index = run % at->length;
    if (!at->block)
        return index;
    return (run / at->length * tw_ceil_div(at->length, at->block) + index / at->block) * at->inner;
}

static tw_status require_integers(tw_dtype dtype, tw_error *err)
{
    if (tw_dtype_is_real(dtype) || dtype == TW_BOOL || !tw_dtype_size(dtype) ||
        tw_dtype_size(dtype) > 4)
        return tw_fail(err, TW_ERROR_UNSUPPORTED, "it quantizes to %s", tw_dtype_name(dtype));
    return TW_OK;
}

static tw_status infer_quantize(tw_node *node, tw_error *err)
{
    layout at;
    TW_TRY(read_layout(node, &at, err));
    tw_dtype dtype = TW_UINT8;
    if (tw_node_input(node, 2))
        dtype = node->in[2]->dtype;
    else if (tw_attr_int(node, "output_dtype", 0))
        TW_TRY(tw_read_dtype(node, "output_dtype", TW_UINT8, &dtype, err));
    TW_TRY(require_integers(dtype, err));
    return tw_give(node, dtype, &node->in[0]->shape);
}

static tw_status infer_dequantize(tw_node *node, tw_error *err)
{
    layout at;
    TW_TRY(read_layout(node, &at, err));
    TW_TRY(require_integers(node->in[0]->dtype, err));
    const tw_tensor *zero = tw_node_input(node, 2);
    TW_REQUIRE(!zero || zero->dtype == node->in[0]->dtype,
               "its zero point is %s, and its input is %s", tw_dtype_name(zero->dtype),
               tw_dtype_name(node->in[0]->dtype));
    TW_REQUIRE(tw_dtype_is_real(node->in[1]->dtype), "its scale is %s",
               tw_dtype_name(node->in[1]->dtype));
    return tw_give(node, node->in[1]->dtype, &node->in[0]->shape);
}

/* Adding 1.5 * 2^23 rounds to even. */
static inline int nearest_code(float x, float scale, float zero, float lowest, float highest)
{
    float level = x / scale;
    level = level > lowest - zero ? level : lowest - zero;
    level = level < highest - zero ? level : highest - zero;
    return (int)(level + 0x1.8p23f - 0x1.8p23f + zero);
}

/* Floats to codes of one or two bytes. */
TW_HOT static void quantize_run(const float *x, float scale, float zero, tw_dtype dtype,
                                int64_t count, void *y)
{
    tw_range codes = tw_lower_dtype_range(dtype);
    float lowest = (float)codes.min, highest = (float)codes.max;
    if (tw_dtype_size(dtype) == 1) {
#pragma omp simd
        for (int64_t i = 0; i < count; i++)
            ((uint8_t *)y)[i] = (uint8_t)nearest_code(x[i], scale, zero, lowest, highest);
    } else {
#pragma omp simd
        for (int64_t i = 0; i < count; i++)
            ((uint16_t *)y)[i] = (uint16_t)nearest_code(x[i], scale, zero, lowest, highest);
    }
}

TW_HOT static void dequantize_run(const void *x, float scale, int zero, tw_dtype dtype,
                                  int64_t count, float *y)
{
    bool is_signed = tw_lower_dtype_range(dtype).min < 0;
    if (tw_dtype_size(dtype) == 1) {
        int sign = is_signed ? 0x80 : 0;
#pragma omp simd
        for (int64_t i = 0; i < count; i++)
            y[i] = (float)((((const uint8_t *)x)[i] ^ sign) - sign - zero) * scale;
    } else {
        int sign = is_signed ? 0x8000 : 0;
#pragma omp simd
        for (int64_t i = 0; i < count; i++)
            y[i] = (float)((((const uint16_t *)x)[i] ^ sign) - sign - zero) * scale;
    }
}

/* A matrix product's weights, which have a scale for each column. */
TW_HOT static void dequantize_columns(const int8_t *x, const float *scales, const int8_t *zeros,
                                      int64_t rows, int64_t columns, float *y)
{
    for (int64_t row = 0; row < rows; row++, x += columns, y += columns) {
#pragma omp simd
        for (int64_t i = 0; i < columns; i++)
            y[i] = (float)(x[i] - zeros[i]) * scales[i];
    }
}

/* The same, with 4 or 8 bits, and a scale for each group of rows as well. */
TW_HOT static void dequantize_groups(const uint8_t *x, const float *scales, const uint8_t *zeros,
                                     const layout *at, float *y)
{
    for (int64_t row = 0; row < at->outer * at->length; row++, x += at->inner, y += at->inner) {
        int64_t first = first_scale(at, row);
#pragma omp simd
        for (int64_t i = 0; i < at->inner; i++)
            y[i] = (float)(x[i] - zeros[first + i]) * scales[first + i];
    }
}

static tw_status eval(const tw_node *node, const void *const *in, void *const *out, tw_error *err)
{
    (void)err;
    layout at = layout_of(node);
    bool quantizes = tw_node_is(node, "QuantizeLinear"), has_zero = tw_node_input(node, 2);
    tw_dtype from = node->in[0]->dtype, to = node->out[0]->dtype, coded = quantizes ? to : from;
    size_t size = tw_dtype_size(coded);
    bool is_plain = size <= 2 && (quantizes ? from : to) == TW_FLOAT;
    if (from == TW_INT8 && to == TW_FLOAT && has_zero && at.inner == 1 && !at.block) {
        dequantize_columns(in[0], in[1], in[2], at.outer, at.length, out[0]);
        return TW_OK;
    }
    if ((from == TW_UINT4 || from == TW_UINT8) && to == TW_FLOAT && has_zero && at.block) {
        dequantize_groups(in[0], in[1], in[2], &at, out[0]);
        return TW_OK;
    }
    int64_t length = is_plain && !at.block ? at.inner : 1;
    for (int64_t run = 0; run < at.outer * at.length; run++) {
        for (int64_t i = 0, first = first_scale(&at, run); i < at.inner; i += length) {
            int64_t which = at.block ? first + i : first, index = run * at.inner + i;
            float scale = (float)tw_element(node->in[1]->dtype, in[1], which);
            double zero = has_zero ? tw_element(coded, in[2], which) : 0;
            if (is_plain && quantizes)
                quantize_run((const float *)in[0] + index, scale, (float)zero, coded, length,
                             (uint8_t *)out[0] + index * size);
            else if (is_plain)
                dequantize_run((const uint8_t *)in[0] + index * size, scale, (int)zero, coded,
                               length, (float *)out[0] + index);
            else if (quantizes)
                tw_set_element(to, out[0], index,
                               rintf((float)tw_element(from, in[0], index) / scale) + zero);
            else
                tw_set_element(to, out[0], index, (tw_element(from, in[0], index) - zero) * scale);
        }
    }
    return TW_OK;
}

static const char *refusal(const tw_node *node)
{
    const tw_tensor *zero = tw_node_input(node, 2);
    return node->in[1]->data && (!zero || zero->data)
               ? NULL
               : "its scale and zero point must be constants";
}

/* The scale or the zero point, in a shape that broadcasts to the input. */
static const tw_numbers *parameter(tw_lowering *l, const tw_node *node, int index)
{
    if (!tw_node_input(node, index))
        return tw_number(l, 0);
    const tw_shape *shape = &node->in[0]->shape;
    const tw_numbers *stored = tw_numbers_of(l, node->in[index]);
    layout at = layout_of(node);
    if (!at.block || stored->count == 1)
        return tw_numbers_along(l, stored, at.axis, shape->rank);
    double *spread = tw_lower_alloc(l, tw_shape_count(shape), sizeof *spread);
    for (int64_t run = 0; run < at.outer * at.length; run++)
        memcpy(spread + run * at.inner, stored->data + first_scale(&at, run),
               at.inner * sizeof *spread);
    return tw_numbers_new(l, shape, spread);
}

static tw_status lower_quantize(tw_lowering *l, const tw_node *node, tw_error *err)
{
    tw_real x = tw_lower_real(l, node->in[0]);
    tw_range codes = tw_lower_dtype_range(node->out[0]->dtype);
    tw_levels levels;
    if (!tw_lower_levels(l, node, &levels)) {
        const tw_numbers *scale = parameter(l, node, 1);
        TW_REQUIRE(scale->least > 0, "its scale is 0");
        x = tw_real_scale(l, x, tw_numbers_divide(l, tw_number(l, 1), scale));
        x = tw_real_round_ties(l, x, 1, codes.max - codes.min);
        x = tw_real_clamp(tw_real_shift(l, x, parameter(l, node, 2)), codes.min, codes.max);
        if (codes.max - codes.min > UINT8_MAX)
            return tw_lower_finish(l, node, tw_real_integers(l, tw_real_in_units(l, x, 1)));
        levels = (tw_levels){1, (int)-codes.min, TW_FX_U8};
    }
    tw_fx *bytes = tw_real_quantize(l, x, &levels).value;
    const tw_numbers *offset = tw_number(l, codes.min - tw_fx_type_bounds(levels.type).min);
    return tw_lower_finish(l, node, tw_real_of(l, bytes, tw_number(l, 1), offset));
}

static tw_status lower_dequantize(tw_lowering *l, const tw_node *node, tw_error *err)
{
    (void)err;
    tw_real x = tw_lower_real(l, node->in[0]);
    x = tw_real_shift(l, x, tw_numbers_times(l, parameter(l, node, 2), -1));
    return tw_lower_finish(l, node, tw_real_scale(l, x, parameter(l, node, 1)));
}

const tw_op tw_ops_quantize[] = {
    {"QuantizeLinear", NULL, TW_ROLE_QUANTIZATION, 2, 3, infer_quantize, eval, lower_quantize,
     .refusal = refusal},
    {"DequantizeLinear", NULL, TW_ROLE_QUANTIZATION, 2, 3, infer_dequantize, eval, lower_dequantize,
     .refusal = refusal, .traits = TW_OP_GIVES_SECOND_TYPE},
    {0},
};

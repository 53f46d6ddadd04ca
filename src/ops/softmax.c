/* Softmax and LogSoftmax. */
#include "ops/numeric.h"

static tw_status infer(tw_node *node, tw_error *err)
{
    int axis;
    TW_TRY(tw_require_floats(node, err));
    TW_TRY(tw_read_axis(node, -1, &axis, err));
    return tw_give(node, TW_FLOAT, &node->in[0]->shape);
}

/* Inlined twice, so that the copy with a stride of 1 has plain vector loads. */
static inline __attribute__((always_inline)) void
normalize_row(const float *x, int64_t length, int64_t stride, bool takes_log, float *y)
{
    float largest = -INFINITY, sum = 0;
#pragma omp simd reduction(max : largest)
    for (int64_t i = 0; i < length; i++)
        largest = x[i * stride] > largest ? x[i * stride] : largest;
#pragma omp simd reduction(+ : sum) simdlen(8)
    for (int64_t i = 0; i < length; i++)
        sum += y[i * stride] = tw_expf(x[i * stride] - largest);
    float share = 1 / sum, log_sum = takes_log ? logf(sum) : 0;
#pragma omp simd
    for (int64_t i = 0; i < length; i++) {
        float logarithm = x[i * stride] - largest - log_sum, probability = y[i * stride] * share;
        y[i * stride] = takes_log ? logarithm : probability;
    }
}

TW_HOT static void eval_row(const float *x, int64_t length, int64_t stride, bool takes_log,
                            float *y)
{
    if (stride == 1)
        normalize_row(x, length, 1, takes_log, y);
    else
        normalize_row(x, length, stride, takes_log, y);
}

static tw_status eval(const tw_node *node, const void *const *in, void *const *out, tw_error *err)
{
    const tw_shape *shape = &node->in[0]->shape;
    int axis;
    TW_TRY(tw_read_axis(node, -1, &axis, err));
    int64_t length = shape->dims[axis], inner = tw_dims_product(shape, axis + 1, shape->rank);
    int64_t rows = tw_shape_count(shape) / length;
    bool takes_log = tw_node_is(node, "LogSoftmax");
#pragma omp parallel for
    for (int64_t row = 0; row < rows; row++) {
        int64_t at = row / inner * length * inner + row % inner;
        eval_row((const float *)in[0] + at, length, inner, takes_log, (float *)out[0] + at);
    }
    return TW_OK;
}

static tw_status lower(tw_lowering *l, const tw_node *node, tw_error *err)
{
    int axis;
    TW_TRY(tw_read_axis(node, -1, &axis, err));
    const tw_levels *levels = tw_lower_destination(l, node->out[0]);
    bool takes_log = tw_node_is(node, "LogSoftmax");
    bool is_coarse = levels && !takes_log && node->in[0]->shape.dims[axis] <= TW_LONG_ROW;
    tw_fixed x = tw_lower_flat(l, node->in[0]);
    tw_exponentials e = tw_real_exponentials(l, x, 1u << axis, is_coarse);
    if (takes_log)
        return tw_lower_finish(
            l, node, tw_real_add(l, e.below_largest, tw_real_affine(l, e.log2_sum, -M_LN2, 0)));

    /* A result that is to be quantized takes that scale from each row's factor, for nothing. */
    tw_fixed share = tw_real_exp2(l, tw_real_affine(l, e.log2_sum, -1, 0), 0, 29, false);
    double unit = ldexp(e.terms.scale * share.scale, 31);
    if (is_coarse && levels->scale > unit) {
        share.value = tw_lower_scalar(l, TW_FX_SMUL, share.value,
                                      tw_round_to_word(ldexp(unit / levels->scale, 31)));
        unit = levels->scale;
    }
    tw_fx *y = tw_lower_binary(l, TW_FX_SMUL, e.terms.value, share.value);
    return tw_lower_finish(l, node, tw_real_from(l, (tw_fixed){y, unit, 0, {0, 1}}));
}

const tw_op tw_ops_softmax[] = {
    {"Softmax", NULL, TW_ROLE_NORMALIZATION, 1, 1, infer, eval, .lower = lower,
     .traits = TW_OP_ALONG_AXIS},
    {"LogSoftmax", NULL, TW_ROLE_NORMALIZATION, 1, 1, infer, eval, .lower = lower,
     .traits = TW_OP_ALONG_AXIS},
    {0},
};

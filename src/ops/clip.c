/* Relu and Clip, which cost nothing where their result is quantized. */
#include "ops/numeric.h"

static tw_status infer(tw_node *node, tw_error *err)
{
    for (int i = 1; i < node->in_count; i++)
        TW_REQUIRE(!node->in[i] || tw_shape_count(&node->in[i]->shape) == 1,
                   "its limit '%s' is not one number", node->in[i]->name);
    return tw_give(node, node->in[0]->dtype, &node->in[0]->shape);
}

/* A limit that has no data does not bind. */
static tw_range limits_of(const tw_node *node, const void *const *in)
{
    tw_range limits = {tw_node_is(node, "Relu") ? 0 : -INFINITY, INFINITY};
    if (tw_node_input(node, 1) && in[1])
        limits.min = tw_element(node->in[1]->dtype, in[1], 0);
    if (tw_node_input(node, 2) && in[2])
        limits.max = tw_element(node->in[2]->dtype, in[2], 0);
    return limits;
}

TW_HOT static void clip_floats(const float *x, float low, float high, int64_t count, float *y)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++) {
        float raised = x[i] < low ? low : x[i];
        y[i] = raised > high ? high : raised;
    }
}

static tw_status eval(const tw_node *node, const void *const *in, void *const *out, tw_error *err)
{
    (void)err;
    tw_range limits = limits_of(node, in);
    tw_dtype dtype = node->in[0]->dtype;
    int64_t count = tw_shape_count(&node->in[0]->shape);
    if (dtype == TW_FLOAT) {
        clip_floats(in[0], (float)limits.min, (float)limits.max, count, out[0]);
        return TW_OK;
    }
    memcpy(out[0], in[0], tw_tensor_bytes(node->in[0]));
    for (int64_t i = 0; i < count; i++) {
        double x = tw_element(dtype, in[0], i);
        if (x < limits.min || x > limits.max)
            tw_set_element(dtype, out[0], i, fmin(fmax(x, limits.min), limits.max));
    }
    return TW_OK;
}

static tw_status lower(tw_lowering *l, const tw_node *node, tw_error *err)
{
    (void)err;
    const void *data[3] = {0};
    tw_tensor *operands[3] = {node->in[0]};
    tw_fx_op ops[3];
    int count = 1;
    for (int i = 1; i < node->in_count; i++) {
        if (node->in[i] && tw_lower_is_constant(l, node->in[i])) {
            data[i] = tw_lower_data(l, node->in[i]);
        } else if (node->in[i]) {
            ops[count] = i == 1 ? TW_FX_MAX : TW_FX_MIN;
            operands[count++] = node->in[i];
        }
    }
    tw_range limits = limits_of(node, data);
    if (count == 1)
        return tw_lower_finish(
            l, node, tw_real_clamp(tw_lower_real(l, node->in[0]), limits.min, limits.max));

    tw_fx *values[3];
    tw_fixed y = tw_lower_common(l, operands, count, NULL, values);
    for (int i = 1; i < count; i++)
        y.value = tw_lower_binary(l, ops[i], y.value, values[i]);
    return tw_lower_finish(l, node, tw_real_clamp(tw_real_from(l, y), limits.min, limits.max));
}

const tw_op tw_ops_clip[] = {
    {"Relu", NULL, TW_ROLE_CLAMP, 1, 1, infer, eval, .lower = lower,
     .traits = TW_OP_PASSES_FACTORS | TW_OP_OFTEN_REPEATED},
    {"Clip", NULL, TW_ROLE_CLAMP, 1, 3, infer, eval, .lower = lower},
    {0},
};

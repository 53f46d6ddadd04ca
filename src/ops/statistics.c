/* The norms that are rewritten, and the forms of the others whose weights are not constants. */
#include "ops/rewrites.h"

static unsigned axes_from(const tw_tensor *x, int first)
{
    return ((1u << x->shape.rank) - 1) >> first << first;
}

static tw_tensor *mean_square(tw_steps *s, tw_tensor *x, unsigned axes)
{
    return tw_step_reduce_axes(s, "ReduceMean", tw_step_multiply(s, x, x), axes);
}

static tw_tensor *deviation(tw_steps *s, tw_tensor *variance)
{
    double epsilon = tw_attr_float(s->node, "epsilon", 1e-5f);
    return tw_step_unary(s, "Sqrt", tw_step_number(s, "Add", variance, epsilon));
}

/* Input `index`, along the channels of the first. */
static tw_tensor *by_channel(tw_steps *s, int index)
{
    const tw_shape *x = &s->node->in[0]->shape;
    tw_tensor *vector = s->node->in[index];
    int64_t count = tw_max(tw_shape_count(&vector->shape), 1);
    return tw_step_column(s, tw_step_repeat(s, vector, 0, x->dims[1] / count), x->rank - 2);
}

static bool has_constant_weights(const tw_node *node)
{
    for (int i = 1; i < node->in_count; i++)
        if (!tw_comes_from_constants(node->in[i]))
            return false;
    return true;
}

static tw_tensor *running_average(tw_steps *s, int index, tw_tensor *newest)
{
    double momentum = tw_attr_float(s->node, "momentum", 0.9f);
    tw_tensor *kept = tw_step_number(s, "Mul", s->node->in[index], momentum);
    return tw_step_add(s, kept,
                       tw_step_number(s, "Mul", tw_step_column(s, newest, 0), 1 - momentum));
}

tw_status tw_expand_batch_norm(tw_steps *s, tw_error *err)
{
    enum { INPUT, SCALE, BIAS, MEAN, VARIANCE };
    (void)err;
    tw_tensor *x = s->node->in[INPUT], *variance;
    bool measures = tw_attr_int(s->node, "training_mode", 0);
    if (!measures && has_constant_weights(s->node))
        return TW_OK;
    unsigned axes = axes_from(x, 2) | 1;
    tw_tensor *mean =
        measures ? tw_step_reduce_axes(s, "ReduceMean", x, axes) : by_channel(s, MEAN);
    x = tw_step_binary(s, "Sub", x, mean);
    variance = measures ? mean_square(s, x, axes) : by_channel(s, VARIANCE);
    if (measures) {
        tw_steps_give(s, 1, running_average(s, MEAN, mean));
        tw_steps_give(s, 2, running_average(s, VARIANCE, variance));
    }
    x = tw_step_binary(s, "Div", x, deviation(s, variance));
    x = tw_step_multiply(s, x, by_channel(s, SCALE));
    return tw_steps_give(s, 0, tw_step_add(s, x, by_channel(s, BIAS)));
}

tw_status tw_expand_channel_norm(tw_steps *s, tw_error *err)
{
    (void)err;
    const tw_node *node = s->node;
    if (has_constant_weights(node))
        return TW_OK;
    tw_tensor *ones = tw_step_filled(s, TW_FLOAT, node->in[1]->shape, 1);
    tw_tensor *zeros = tw_step_filled(s, TW_FLOAT, node->in[2]->shape, 0);
    tw_tensor *y =
        tw_step(s, node->op_type, TW_IN(node->in[0], ones, zeros), tw_steps_own_attrs(s, NULL));
    y = tw_step_multiply(s, y, by_channel(s, 1));
    return tw_steps_give(s, 0, tw_step_add(s, y, by_channel(s, 2)));
}

tw_status tw_expand_layer_norm(tw_steps *s, tw_error *err)
{
    const tw_node *node = s->node;
    if (!tw_steps_want(s, 1) && !tw_steps_want(s, 2))
        return TW_OK;
    int axis;
    TW_TRY(tw_read_axis(node, -1, &axis, err));
    tw_tensor *x = node->in[0];
    unsigned axes = axes_from(x, axis);
    tw_tensor *mean = tw_step_reduce_axes(s, "ReduceMean", x, axes);
    tw_tensor *variance = mean_square(s, tw_step_binary(s, "Sub", x, mean), axes);
    tw_steps_give(s, 1, mean);
    tw_steps_give(s, 2, tw_step_unary(s, "Reciprocal", deviation(s, variance)));
    tw_step_inputs operands = {node->in, node->in_count};
    return tw_steps_give(s, 0, tw_step(s, node->op_type, operands, tw_steps_own_attrs(s, NULL)));
}

static tw_status expand_standardization(tw_steps *s, tw_error *err)
{
    tw_tensor *x = s->node->in[0];
    const tw_attr *given = tw_attr_find(s->node, "axes", TW_ATTR_INTS);
    tw_int_list list = {3, {0, 2, 3}};
    TW_REQUIRE(!given || given->count <= x->shape.rank, "it has more axes than its input");
    if (given)
        for (list.count = 0; list.count < given->count; list.count++)
            list.at[list.count] = given->ints[list.count];
    unsigned axes;
    TW_TRY(tw_resolve_axes(&list, x->shape.rank, &axes, err));
    axes = list.count ? axes : axes_from(x, 0);
    x = tw_step_binary(s, "Sub", x, tw_step_reduce_axes(s, "ReduceMean", x, axes));
    tw_tensor *spread = tw_step_unary(s, "Sqrt", mean_square(s, x, axes));
    spread = tw_step_number(s, "Add", spread, tw_attr_float(s->node, "epsilon", 1e-9f));
    return tw_steps_give(s, 0, tw_step_binary(s, "Div", x, spread));
}

static tw_tensor *p_norm(tw_steps *s, unsigned axes)
{
    tw_tensor *x = s->node->in[0];
    double p = (double)tw_attr_int(s->node, "p", 2);
    if (p == 1 || p == 2)
        return tw_step_reduce_axes(s, p == 1 ? "ReduceL1" : "ReduceL2", x, axes);
    x = tw_step_number(s, "Pow", tw_step_unary(s, "Abs", x), p);
    return tw_step_number(s, "Pow", tw_step_reduce_axes(s, "ReduceSum", x, axes), 1 / p);
}

static tw_status expand_lp_norm(tw_steps *s, tw_error *err)
{
    /* A row of zeros stays so. */
    const double least_norm = 1e-30;
    int axis;
    TW_TRY(tw_read_axis(s->node, -1, &axis, err));
    tw_tensor *norm = tw_step_number(s, "Max", p_norm(s, 1u << axis), least_norm);
    return tw_steps_give(s, 0, tw_step_binary(s, "Div", s->node->in[0], norm));
}

static tw_status expand_global_lp_pool(tw_steps *s, tw_error *err)
{
    TW_REQUIRE(s->node->in[0]->shape.rank >= 2, "its input has no channels");
    return tw_steps_give(s, 0, p_norm(s, axes_from(s->node->in[0], 2)));
}

const tw_op tw_ops_statistics[] = {
    {"MeanVarianceNormalization", TW_REWRITTEN(1, 1, expand_standardization)},
    {"LpNormalization", TW_REWRITTEN(1, 1, expand_lp_norm)},
    {"GlobalLpPool", TW_REWRITTEN(1, 1, expand_global_lp_pool)},
    {0},
};

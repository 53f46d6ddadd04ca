/* Operators that are short formulas of others. */
#include "ops/rewrites.h"

static tw_status expand_tangent(tw_steps *s, tw_error *err)
{
    (void)err;
    tw_tensor *x = s->node->in[0], *sine = tw_step_unary(s, "Sin", x);
    return tw_steps_give(s, 0, tw_step_binary(s, "Div", sine, tw_step_unary(s, "Cos", x)));
}

static tw_status expand_shrink(tw_steps *s, tw_error *err)
{
    (void)err;
    tw_tensor *x = tw_step_cast(s, s->node->in[0], TW_FLOAT);
    double limit = tw_attr_float(s->node, "lambd", 0.5f), bias = tw_attr_float(s->node, "bias", 0);
    tw_tensor *is_high = tw_step_number(s, "Greater", x, limit);
    tw_tensor *y = tw_step_mask(s, is_high, tw_step_number(s, "Sub", x, bias), 0);
    tw_tensor *is_low = tw_step_number(s, "Less", x, -limit);
    y = tw_step_where(s, is_low, tw_step_number(s, "Add", x, bias), y);
    return tw_steps_give(s, 0, tw_step_cast(s, y, s->node->in[0]->dtype));
}

static tw_status expand_gated_unit(tw_steps *s, tw_error *err)
{
    (void)err;
    const char *activation = tw_node_is(s->node, "GeGLU") ? "Gelu" : "Swish";
    tw_tensor *gate = tw_step(s, activation, TW_IN(s->node->in[0]), tw_steps_own_attrs(s, NULL));
    return tw_steps_give(s, 0, tw_step_multiply(s, gate, s->node->in[1]));
}

static tw_status expand_hardmax(tw_steps *s, tw_error *err)
{
    tw_tensor *x = s->node->in[0];
    int axis;
    TW_TRY(tw_read_axis(s->node, -1, &axis, err));
    tw_tensor *best = tw_step(s, "ArgMax", TW_IN(x), TW_ATTRS(TW_INT("axis", axis)));
    tw_tensor *places = tw_step_positions(s, x->shape.dims[axis], x->shape.rank - 1 - axis);
    return tw_steps_give(s, 0, tw_step_cast(s, tw_step_binary(s, "Equal", best, places), x->dtype));
}

static tw_status expand_one_hot(tw_steps *s, tw_error *err)
{
    tw_tensor *indices = s->node->in[0], *values = s->node->in[2];
    int rank = indices->shape.rank + 1, axis;
    double depth;
    TW_TRY(tw_read_number(s->node, 1, "depth", 0, &depth, err));
    TW_TRY(tw_resolve_axis(tw_attr_int(s->node, "axis", -1), rank, &axis, err));
    indices = tw_step_unsqueeze(s, tw_step_from_start(s, indices, (int64_t)depth), axis);
    tw_tensor *places = tw_step_positions(s, (int64_t)depth, rank - 1 - axis);
    tw_tensor *is_hot = tw_step_binary(s, "Equal", indices, places),
              *off = tw_step_at(s, values, 0, 0);
    return tw_steps_give(s, 0, tw_step_where(s, is_hot, tw_step_at(s, values, 0, 1), off));
}

static tw_tensor *log_of_sum(tw_steps *s, tw_tensor *a, tw_tensor *b)
{
    return tw_step_reduce(s, "ReduceLogSumExp", tw_step_stack(s, TW_IN(a, b), 0), 0);
}

/* Each round doubles the length of the run that an element has taken in. */
static tw_tensor *accumulate(tw_steps *s, tw_tensor *x, int axis,
                             tw_tensor *(*combine)(tw_steps *, tw_tensor *, tw_tensor *))
{
    int64_t length = x->shape.dims[axis];
    for (int64_t run = 1; run < length; run *= 2) {
        tw_tensor *done = tw_step_slice(s, x, axis, 0, run);
        tw_tensor *earlier = tw_step_slice(s, x, axis, 0, length - run);
        tw_tensor *longer = combine(s, earlier, tw_step_slice(s, x, axis, run, length));
        x = tw_step_concat(s, TW_IN(done, longer), axis);
    }
    return x;
}

static tw_status expand_running_product(tw_steps *s, tw_error *err)
{
    tw_tensor *x = s->node->in[0];
    double named;
    int axis;
    TW_TRY(tw_read_number(s->node, 1, "axis", 0, &named, err));
    TW_TRY(tw_resolve_axis((int64_t)named, x->shape.rank, &axis, err));
    bool is_reversed = tw_attr_int(s->node, "reverse", 0);
    int64_t length = x->shape.dims[axis];
    x = is_reversed ? tw_step_strided(s, x, axis, -1, INT64_MIN, -1) : x;
    if (tw_attr_int(s->node, "exclusive", 0))
        x = tw_step_slice(s, tw_step_pad(s, x, axis, 1, 0, 1), axis, 0, length);
    x = accumulate(s, x, axis, tw_step_multiply);
    return tw_steps_give(s, 0, is_reversed ? tw_step_strided(s, x, axis, -1, INT64_MIN, -1) : x);
}

static tw_status expand_running_log_sum(tw_steps *s, tw_error *err)
{
    int axis;
    TW_TRY(tw_read_axis(s->node, 0, &axis, err));
    return tw_steps_give(s, 0, accumulate(s, s->node->in[0], axis, log_of_sum));
}

enum { LARGEST_DETERMINANT = 6 };

/* Of the last rows, and a bit for each of as many columns. `known` has those found so far. */
static tw_tensor *minor(tw_steps *s, unsigned columns, int side, tw_tensor **known)
{
    if (!columns || known[columns])
        return known[columns];
    tw_tensor *row = tw_step_at(s, s->node->in[0], -2, side - __builtin_popcount(columns)),
              *sum = NULL;
    for (int column = 0, place = 0; column < side; column++) {
        if (!(columns >> column & 1))
            continue;
        tw_tensor *rest = minor(s, columns & ~(1u << column), side, known);
        tw_tensor *term = tw_step_multiply(s, tw_step_at(s, row, -1, column), rest);
        sum = place++ % 2 ? tw_step_binary(s, "Sub", sum, term) : tw_step_add(s, sum, term);
    }
    return known[columns] = sum;
}

static tw_status expand_determinant(tw_steps *s, tw_error *err)
{
    const tw_shape *shape = &s->node->in[0]->shape;
    int64_t side = shape->rank >= 2 ? shape->dims[shape->rank - 1] : 0;
    TW_REQUIRE(side > 0 && shape->dims[shape->rank - 2] == side,
               "its input is not square matrices");
    TW_SUPPORT(side <= LARGEST_DETERMINANT, "its matrices have more than the limit of %d rows",
               LARGEST_DETERMINANT);
    tw_tensor *known[1 << LARGEST_DETERMINANT] = {0};
    return tw_steps_give(s, 0, minor(s, (1u << side) - 1, (int)side, known));
}

/* Before a product with weights it has gone already: see passes/qoperator.c. */
static tw_status expand_dynamic_quantization(tw_steps *s, tw_error *err)
{
    (void)err;
    tw_tensor *x = s->node->in[0], *flat = tw_step_column(s, x, 0);
    tw_tensor *low = tw_step_number(s, "Min", tw_step_reduce(s, "ReduceMin", flat, 0), 0);
    tw_tensor *high = tw_step_number(s, "Max", tw_step_reduce(s, "ReduceMax", flat, 0), 0);
    tw_tensor *span = tw_step_binary(s, "Sub", high, low);
    tw_tensor *is_spread = tw_step_number(s, "Greater", span, 0);
    tw_tensor *scale = tw_step_mask(s, is_spread, tw_step_number(s, "Div", span, UINT8_MAX), 1);
    tw_tensor *zero = tw_step_binary(s, "Div", tw_step_unary(s, "Neg", low), scale);
    zero = tw_step_unary(s, "Round", zero);
    tw_tensor *levels = tw_step_unary(s, "Round", tw_step_binary(s, "Div", x, scale));
    levels = tw_step_clamp(s, tw_step_add(s, levels, zero), 0, UINT8_MAX);
    tw_steps_give(s, 1, scale);
    tw_steps_give(s, 2, tw_step_cast(s, zero, TW_UINT8));
    return tw_steps_give(s, 0, tw_step_cast(s, levels, TW_UINT8));
}

const tw_op tw_ops_formulas[] = {
    {"Tan", TW_REWRITTEN(1, 1, expand_tangent)},
    {"Shrink", TW_REWRITTEN(1, 1, expand_shrink)},
    {"GeGLU", TW_REWRITTEN(2, 2, expand_gated_unit)},
    {"SwiGLU", TW_REWRITTEN(2, 2, expand_gated_unit)},
    {"Hardmax", TW_REWRITTEN(1, 1, expand_hardmax)},
    {"OneHot", TW_REWRITTEN(3, 3, expand_one_hot), .traits = TW_OP_GIVES_OTHER_TYPE},
    {"CumProd", TW_REWRITTEN(2, 2, expand_running_product)},
    {"LogCumSumExp", TW_REWRITTEN(1, 1, expand_running_log_sum)},
    {"Det", TW_REWRITTEN(1, 1, expand_determinant)},
    {"DynamicQuantizeLinear", TW_REWRITTEN(1, 1, expand_dynamic_quantization),
     .traits = TW_OP_GIVES_OTHER_TYPE},
    {0},
};

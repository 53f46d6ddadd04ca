/* Matrix products that are rewritten: of integers, of batches in a Gemm, and by groups. */
#include "ops/rewrites.h"

/* The MACs take bytes with a scale. Whole numbers are multiplied and summed in the ALUs. */
tw_status tw_expand_matmul(tw_steps *s, tw_error *err)
{
    tw_tensor *a = s->node->in[0], *b = s->node->in[1];
    if (tw_dtype_is_real(a->dtype))
        return TW_OK;
    TW_REQUIRE(a->shape.rank && b->shape.rank, "it cannot multiply a scalar");
    int depth_axis = b->shape.rank == 1 ? -1 : -2;
    TW_REQUIRE(a->shape.dims[a->shape.rank - 1] == b->shape.dims[b->shape.rank + depth_axis],
               "cannot multiply %s by %s", tw_shape_format(&a->shape).text,
               tw_shape_format(&b->shape).text);
    if (b->shape.rank > 1) {
        b = a->shape.rank > 1 ? tw_step_unsqueeze(s, b, -3) : b;
        a = tw_step_unsqueeze(s, a, -1);
    }
    tw_tensor *products = tw_step_multiply(s, a, b);
    TW_SUPPORT(tw_shape_count(&products->shape) <= TW_MOST_PAIRS,
               "it has more than the limit of 2^26 products of integers");
    return tw_steps_give(s, 0, tw_step_reduce(s, "ReduceSum", products, depth_axis));
}

static tw_tensor *scaled(tw_steps *s, tw_tensor *x, const char *attribute)
{
    return tw_step_number(s, "Mul", x, tw_attr_float(s->node, attribute, 1));
}

tw_status tw_expand_gemm(tw_steps *s, tw_error *err)
{
    const tw_node *node = s->node;
    tw_tensor *a = node->in[0], *b = node->in[1], *c = tw_node_input(node, 2);
    if (a->shape.rank == 2 && tw_dtype_is_real(a->dtype))
        return TW_OK;
    TW_REQUIRE(b->shape.rank == 2, "its second input is not a matrix");
    if (tw_attr_int(node, "transA", 0) && a->shape.rank > 1)
        a = tw_step_move_axis(s, a, -1, -2);
    if (tw_attr_int(node, "transB", 0))
        b = tw_step_move_axis(s, b, 1, 0);
    tw_tensor *y = scaled(s, tw_step_binary(s, "MatMul", a, b), "alpha");
    if (c && tw_attr_float(node, "beta", 1) != 0)
        y = tw_step_add(s, y, scaled(s, c, "beta"));
    return tw_steps_give(s, 0, y);
}

tw_tensor *tw_step_centered(tw_steps *s, tw_tensor *bytes, tw_tensor *zero, int axis)
{
    tw_tensor *wide = tw_step_cast(s, bytes, TW_INT32);
    if (!zero)
        return wide;
    if (zero->shape.rank == 1 && zero->shape.dims[0] > 1)
        zero = tw_step_column(s, zero, bytes->shape.rank - 1 - axis);
    return tw_step_binary(s, "Sub", wide, tw_step_cast(s, zero, TW_INT32));
}

static tw_status expand_bytes(tw_steps *s, tw_error *err)
{
    (void)err;
    tw_tensor *a = s->node->in[0], *b = s->node->in[1];
    a = tw_step_centered(s, a, tw_node_input(s->node, 2), a->shape.rank - 2);
    b = tw_step_centered(s, b, tw_node_input(s->node, 3), b->shape.rank - 1);
    return tw_steps_give(s, 0, tw_step_binary(s, "MatMul", a, b));
}

/* Every group's product is made, so that the weights stay constants. */
static tw_status expand_grouped(tw_steps *s, tw_error *err)
{
    const tw_node *node = s->node;
    tw_tensor *x = node->in[0], *weights = node->in[1], *chosen = node->in[2];
    TW_REQUIRE(x->shape.rank == 2 && weights->shape.rank == 3 && chosen->shape.rank == 2,
               "its input, weights and indices must have ranks 2, 3 and 2");
    weights = tw_step_move_axis(s, weights, tw_attr_int(node, "transB", 0) ? 2 : 1, 0);
    int64_t depth = weights->shape.dims[0], groups = weights->shape.dims[1];
    int64_t columns = weights->shape.dims[2];
    weights = tw_step_reshape(s, weights, TW_DIMS(depth, groups * columns));
    tw_tensor *all = tw_step_binary(s, "MatMul", x, weights);
    all = tw_step_reshape(s, all, TW_DIMS(x->shape.dims[0], groups, columns));
    all = tw_step_add(s, all, tw_node_input(node, 3));
    return tw_steps_give(s, 0, tw_step_gather_along(s, all, tw_step_unsqueeze(s, chosen, -1), 1));
}

const tw_op tw_ops_products[] = {
    {"MatMulInteger", TW_REWRITTEN(2, 4, expand_bytes), .traits = TW_OP_GIVES_OTHER_TYPE},
    {"GroupedMatMul", TW_REWRITTEN(3, 4, expand_grouped)},
    {0},
};

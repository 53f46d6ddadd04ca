/* Expand and Tile: elements that repeat. */
#include "ops/moving.h"

static tw_status infer_expand(tw_node *node, tw_error *err)
{
    const tw_shape *from = &node->in[0]->shape;
    tw_shape asked, shape;
    TW_TRY(tw_read_dims(node, 1, &asked, err));
    TW_REQUIRE(tw_shape_broadcast(from, &asked, &shape), "cannot expand %s to %s",
               tw_shape_format(from).text, tw_shape_format(&asked).text);
    return tw_give(node, node->in[0]->dtype, &shape);
}

static tw_status infer_tile(tw_node *node, tw_error *err)
{
    tw_shape shape = node->in[0]->shape;
    tw_int_list repeats;
    TW_TRY(tw_read_int_list(node, 1, "list of repeats", &repeats, err));
    TW_REQUIRE(repeats.count == shape.rank, "it has %d repeats for %d axes", repeats.count,
               shape.rank);
    for (int i = 0; i < shape.rank; i++) {
        TW_REQUIRE(repeats.at[i] >= 0 && repeats.at[i] <= TW_MAX_ELEMENTS,
                   "cannot repeat %" PRId64 " times", repeats.at[i]);
        shape.dims[i] *= repeats.at[i];
    }
    return tw_give(node, node->in[0]->dtype, &shape);
}

/* Both repeat each axis of the input, aligned at the last, until it fills the result's. */
static tw_status eval(const tw_node *node, const void *const *in, void *const *out, tw_error *err)
{
    (void)err;
    const tw_shape *from = &node->in[0]->shape, *to = &node->out[0]->shape;
    int64_t strides[TW_MAX_RANK];
    tw_shape_strides(from, strides);
    tw_walk walk = {0};
    for (int i = 0, own = from->rank - to->rank; i < to->rank; i++, own++) {
        tw_walk_add(&walk, to->dims[i] / (own < 0 ? 1 : from->dims[own]), 0);
        if (own >= 0)
            tw_walk_add(&walk, from->dims[own], strides[own]);
    }
    tw_walk_copy(&walk, tw_dtype_size(node->in[0]->dtype), in[0], out[0]);
    return TW_OK;
}

static tw_status lower_expand(tw_lowering *l, const tw_node *node, tw_error *err)
{
    (void)err;
    tw_fixed x = tw_lower_operand(l, node->in[0]);
    return tw_lower_moved(l, node, x,
                          tw_fx_expand(tw_lower_builder(l), x.value, &node->out[0]->shape));
}

static tw_status lower_tile(tw_lowering *l, const tw_node *node, tw_error *err)
{
    (void)err;
    tw_fx_builder *b = tw_lower_builder(l);
    const tw_shape *to = &node->out[0]->shape;
    tw_shape shape = node->in[0]->shape;
    tw_fixed x = tw_lower_operand(l, node->in[0]);
    tw_fx *value = x.value;
    for (int i = 0; i < shape.rank; i++) {
        tw_shape view = {3, {tw_dims_product(&shape, 0, i), 1}};
        view.dims[2] = tw_dims_product(&shape, i, shape.rank);
        value = tw_fx_reshape(b, value, &view);
        view.dims[1] = to->dims[i] / shape.dims[i];
        value = tw_fx_expand(b, value, &view);
        shape.dims[i] = to->dims[i];
    }
    return tw_lower_moved(l, node, x, value);
}

const tw_op tw_ops_expand[] = {
    {"Expand", .role = TW_ROLE_SELECTION, 2, 2, infer_expand, eval, lower_expand,
     .traits = TW_OP_MAY_COPY},
    {"Tile", .role = TW_ROLE_SELECTION, 2, 2, infer_tile, eval, lower_tile,
     .traits = TW_OP_MAY_COPY},
    {0},
};

/* Transpose, and DepthToSpace and SpaceToDepth, which transpose a view of rank 6. */
#include "ops/moving.h"

typedef struct shuffle {
    tw_shape view, result;
    int perm[TW_MAX_RANK];
} shuffle;

static tw_status plan_transpose(const tw_node *node, shuffle *s, tw_error *err)
{
    const tw_attr *perm = tw_attr_find(node, "perm", TW_ATTR_INTS);
    s->view = s->result = node->in[0]->shape;
    tw_int_list axes = {.count = s->view.rank};
    unsigned mask;
    TW_REQUIRE(!perm || perm->count == axes.count, "perm has %d axes, but its input has %d",
               perm->count, axes.count);
    for (int i = 0; i < axes.count; i++)
        axes.at[i] = perm ? perm->ints[i] : axes.count - 1 - i;
    TW_TRY(tw_resolve_axes(&axes, axes.count, &mask, err));
    for (int i = 0; i < axes.count; i++) {
        s->perm[i] = (int)axes.at[i];
        s->result.dims[i] = s->view.dims[s->perm[i]];
    }
    return TW_OK;
}

static tw_status plan_blocks(const tw_node *node, shuffle *s, tw_error *err)
{
    const tw_shape *from = &node->in[0]->shape;
    int64_t side = tw_attr_int(node, "blocksize", 0);
    int mode;
    TW_TRY(tw_read_choice(node, "mode", TW_CHOICES("DCR", "CRD"), &mode, err));
    bool depth_first = mode == 0, to_space = tw_node_is(node, "DepthToSpace");
    TW_REQUIRE(from->rank == 4, "its input must have rank 4, not %d", from->rank);
    TW_REQUIRE(side > 0 && side <= UINT16_MAX, "%" PRId64 " is not a block size", side);
    int64_t n = from->dims[0], c = from->dims[1], h = from->dims[2], w = from->dims[3];
    TW_REQUIRE(to_space ? c % (side * side) == 0 : h % side == 0 && w % side == 0,
               "%s does not divide into blocks of %" PRId64, tw_shape_format(from).text, side);
    if (to_space) {
        c /= side * side;
        *s = depth_first ? (shuffle){{6, {n, side, side, c, h, w}}, .perm = {0, 3, 4, 1, 5, 2}}
                         : (shuffle){{6, {n, c, side, side, h, w}}, .perm = {0, 1, 4, 2, 5, 3}};
        s->result = (tw_shape){4, {n, c, h * side, w * side}};
    } else {
        *s = depth_first ? (shuffle){.perm = {0, 3, 5, 1, 2, 4}}
                         : (shuffle){.perm = {0, 1, 3, 5, 2, 4}};
        s->view = (tw_shape){6, {n, c, h / side, side, w / side, side}};
        s->result = (tw_shape){4, {n, c * side * side, h / side, w / side}};
    }
    return TW_OK;
}

static tw_status plan(const tw_node *node, shuffle *s, tw_error *err)
{
    return tw_node_is(node, "Transpose") ? plan_transpose(node, s, err) : plan_blocks(node, s, err);
}

static tw_status infer(tw_node *node, tw_error *err)
{
    shuffle s;
    TW_TRY(plan(node, &s, err));
    return tw_give(node, node->in[0]->dtype, &s.result);
}

static tw_status eval(const tw_node *node, const void *const *in, void *const *out, tw_error *err)
{
    shuffle s;
    TW_TRY(plan(node, &s, err));
    int64_t strides[TW_MAX_RANK];
    tw_shape_strides(&s.view, strides);
    tw_walk walk = {0};
    for (int i = 0; i < s.view.rank; i++)
        tw_walk_add(&walk, s.view.dims[s.perm[i]], strides[s.perm[i]]);
    tw_walk_copy(&walk, tw_dtype_size(node->in[0]->dtype), in[0], out[0]);
    return TW_OK;
}

static tw_status lower(tw_lowering *l, const tw_node *node, tw_error *err)
{
    shuffle s;
    TW_TRY(plan(node, &s, err));
    tw_fx_builder *b = tw_lower_builder(l);
    tw_fixed x = tw_lower_operand(l, node->in[0]);
    return tw_lower_moved(l, node, x,
                          tw_fx_transpose(b, tw_fx_reshape(b, x.value, &s.view), s.perm));
}

const tw_op tw_ops_transpose[] = {
    {"Transpose", .role = TW_ROLE_SELECTION, 1, 1, infer, eval, lower},
    {"DepthToSpace", .role = TW_ROLE_SELECTION, 1, 1, infer, eval, lower},
    {"SpaceToDepth", .role = TW_ROLE_SELECTION, 1, 1, infer, eval, lower},
    {0}};

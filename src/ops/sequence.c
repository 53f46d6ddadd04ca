/* CumSum and Trilu, from which sequence models make their positions and masks. */
#include "lower/math.h"
#include "ops/moving.h"

#include <string.h>

static tw_status sum_axis(const tw_node *node, int *axis, tw_error *err)
{
    tw_int_list axes;
    TW_TRY(tw_read_int_list(node, 1, "axis", &axes, err));
    TW_REQUIRE(axes.count == 1, "it must have one axis");
    return tw_resolve_axis(axes.at[0], node->in[0]->shape.rank, axis, err);
}

static tw_status infer_sum(tw_node *node, tw_error *err)
{
    int axis;
    TW_TRY(sum_axis(node, &axis, err));
    return tw_give(node, node->in[0]->dtype, &node->in[0]->shape);
}

static tw_status eval_sum(const tw_node *node, const void *const *in, void *const *out,
                          tw_error *err)
{
    const tw_tensor *x = node->in[0];
    int axis;
    TW_TRY(sum_axis(node, &axis, err));
    bool reverse = tw_attr_int(node, "reverse", 0), exclusive = tw_attr_int(node, "exclusive", 0);
    int64_t dim = x->shape.dims[axis], count = tw_shape_count(&x->shape);
    int64_t stride = tw_dims_product(&x->shape, axis + 1, x->shape.rank);
    memset(out[0], 0, tw_tensor_bytes(x));
    for (int64_t i = 0; i < count; i++) {
        int64_t at = reverse ? count - 1 - i : i, previous = at + (reverse ? stride : -stride);
        bool is_first = i / stride % dim == 0;
        if (is_first && exclusive)
            continue;
        int64_t term = exclusive ? previous : at, sum = is_first ? at : previous;
        if (tw_dtype_is_real(x->dtype))
            tw_set_element(x->dtype, out[0], at,
                           tw_element(x->dtype, out[0], sum) + tw_element(x->dtype, in[0], term));
        else
            tw_set_element_int(x->dtype, out[0], at,
                               (uint64_t)tw_element_int(x->dtype, out[0], sum) +
                                   tw_element_int(x->dtype, in[0], term));
    }
    return TW_OK;
}

/* Moves the elements along an axis, and fills in zeros. */
static tw_fx *shifted(tw_fx_builder *b, tw_fx *x, const tw_shape *shape, int axis, int64_t by)
{
    int64_t before[TW_MAX_RANK] = {0}, kept = shape->dims[axis] - tw_max(by, -by);
    before[axis] = tw_max(by, 0);
    return tw_fx_pad(b, tw_fx_run(b, x, axis, tw_max(-by, 0), 1, kept), before, shape, 0);
}

/* Each step doubles the length of the run that an element has summed. */
static tw_status lower_sum(tw_lowering *l, const tw_node *node, tw_error *err)
{
    tw_fx_builder *b = tw_lower_builder(l);
    const tw_shape *shape = &node->in[0]->shape;
    int axis, direction = tw_attr_int(node, "reverse", 0) ? -1 : 1;
    TW_TRY(sum_axis(node, &axis, err));
    tw_fixed x = {.scale = 1};
    if (tw_dtype_is_real(node->in[0]->dtype)) {
        double count = (double)shape->dims[axis];
        x = tw_fixed_limit(l, tw_real_center(l, tw_lower_real(l, node->in[0])), INT32_MAX / count);
        x.range = (tw_range){fmin(x.range.min, 0) * count, fmax(x.range.max, 0) * count};
    } else {
        x.value = tw_lower_integers(l, node->in[0]);
    }
    tw_fx *sums = x.value;
    for (int64_t length = 1; length < shape->dims[axis]; length *= 2)
        sums = tw_fx_binary(b, TW_FX_SADD, sums, shifted(b, sums, shape, axis, direction * length));
    if (tw_attr_int(node, "exclusive", 0))
        sums = tw_fx_binary(b, TW_FX_SSUB, sums, x.value);
    return tw_lower_moved(l, node, x, sums);
}

static tw_status infer_triangle(tw_node *node, tw_error *err)
{
    TW_REQUIRE(node->in[0]->shape.rank >= 2, "its input must have rank 2 or more");
    TW_TRY(tw_require_constant(node, 1, "diagonal", err));
    return tw_give(node, node->in[0]->dtype, &node->in[0]->shape);
}

typedef struct triangle {
    tw_shape matrix;
    int64_t diagonal;
    bool upper;
} triangle;

static triangle triangle_of(const tw_node *node)
{
    const tw_shape *shape = &node->in[0]->shape;
    const tw_tensor *diagonal = tw_node_input(node, 1);
    return (triangle){{2, {shape->dims[shape->rank - 2], shape->dims[shape->rank - 1]}},
                      diagonal ? tw_optional_int(node, 1, diagonal->data, 0) : 0,
                      tw_attr_int(node, "upper", 1)};
}

static bool holds(const triangle *t, int64_t at)
{
    int64_t diagonal = at % t->matrix.dims[1] - at / t->matrix.dims[1] % t->matrix.dims[0];
    return t->upper ? diagonal >= t->diagonal : diagonal <= t->diagonal;
}

static tw_status eval_triangle(const tw_node *node, const void *const *in, void *const *out,
                               tw_error *err)
{
    TW_TRY(tw_eval_copy(node, in, out, err));
    triangle t = triangle_of(node);
    for (int64_t i = tw_shape_count(&node->in[0]->shape); i-- > 0;)
        if (!holds(&t, i))
            tw_set_element_int(node->in[0]->dtype, out[0], i, 0);
    return TW_OK;
}

static tw_status lower_triangle(tw_lowering *l, const tw_node *node, tw_error *err)
{
    (void)err;
    tw_fx_builder *b = tw_lower_builder(l);
    triangle t = triangle_of(node);
    uint8_t *mask = tw_lower_alloc(l, tw_shape_count(&t.matrix), 1);
    for (int64_t i = tw_shape_count(&t.matrix); i-- > 0;)
        mask[i] = holds(&t, i);
    int32_t zero;
    tw_fixed x = tw_lower_padded(l, node->in[0], 0, node->out[0], &zero);
    tw_fx *value = tw_fx_select(b, tw_fx_constant(b, TW_FX_U8, &t.matrix, mask), x.value,
                                tw_fx_scalar(b, zero));
    if (value && value->op == TW_FX_CONSTANT)
        value = tw_fx_expand(b, value, &node->out[0]->shape);
    if (value && value->type != x.value->type)
        value = tw_fx_convert(b, value, x.value->type);
    return tw_lower_moved(l, node, x, value);
}

const tw_op tw_ops_sequence[] = {
    {"CumSum", .role = TW_ROLE_AVERAGE, 2, 2, infer_sum, eval_sum, lower_sum},
    {"Trilu", .role = TW_ROLE_SELECTION, 1, 2, infer_triangle, eval_triangle, lower_triangle},
    {0}};

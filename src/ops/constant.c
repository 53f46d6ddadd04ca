/* Operators whose result is known before the model runs, and which are therefore always folded. */
#include "ops/moving.h"
#include "ops/rewrites.h"

#include <math.h>
#include <string.h>

/* A Constant's one attribute, as a tensor. Its data is NULL for strings and sparse values. */
static tw_tensor constant_value(const tw_node *node)
{
    for (int i = 0; i < node->attr_count; i++)
        if (strncmp(node->attrs[i].name, "value", strlen("value")) == 0)
            return tw_attr_tensor(&node->attrs[i]);
    return (tw_tensor){0};
}

static tw_status infer_constant(tw_node *node, tw_error *err)
{
    tw_tensor value = constant_value(node);
    if (!value.data)
        return tw_fail(err, TW_ERROR_UNSUPPORTED, "its value is not a dense tensor of numbers");
    return tw_give(node, value.dtype, &value.shape);
}

static tw_status eval_constant(const tw_node *node, const void *const *in, void *const *out,
                               tw_error *err)
{
    (void)in;
    const void *value = constant_value(node).data;
    return tw_eval_copy(node, &value, out, err);
}

static tw_status infer_of_shape(tw_node *node, tw_error *err)
{
    tw_shape shape;
    TW_TRY(tw_read_dims(node, 0, &shape, err));
    const tw_attr *value = tw_attr_find(node, "value", TW_ATTR_TENSOR);
    if (tw_attr_find(node, "value", TW_ATTR_OPAQUE))
        return tw_fail(err, TW_ERROR_UNSUPPORTED, "the type of its value is not supported");
    TW_REQUIRE(!value || tw_shape_count(&value->tensor->shape) == 1,
               "its value must have one element");
    return tw_give(node, value ? value->tensor->dtype : TW_FLOAT, &shape);
}

static tw_status eval_of_shape(const tw_node *node, const void *const *in, void *const *out,
                               tw_error *err)
{
    (void)in, (void)err;
    static const float zero = 0;
    const tw_attr *value = tw_attr_find(node, "value", TW_ATTR_TENSOR);
    tw_walk walk = {0};
    tw_walk_add(&walk, tw_shape_count(&node->out[0]->shape), 0);
    tw_walk_copy(&walk, tw_dtype_size(node->out[0]->dtype), value ? value->tensor->data : &zero,
                 out[0]);
    return TW_OK;
}

static int64_t shape_bound(const tw_node *node, const char *name, int64_t fallback)
{
    int rank = node->in[0]->shape.rank;
    int64_t bound = tw_attr_int(node, name, fallback);
    return tw_max(0, tw_min(bound < 0 ? bound + rank : bound, rank));
}

static tw_status infer_shape(tw_node *node, tw_error *err)
{
    (void)err;
    int64_t count = shape_bound(node, "end", TW_MAX_RANK) - shape_bound(node, "start", 0);
    return tw_give(node, TW_INT64, &(tw_shape){1, {tw_max(count, 0)}});
}

static tw_status eval_shape(const tw_node *node, const void *const *in, void *const *out,
                            tw_error *err)
{
    (void)in;
    const void *dims = node->in[0]->shape.dims + shape_bound(node, "start", 0);
    return tw_eval_copy(node, &dims, out, err);
}

static tw_status infer_size(tw_node *node, tw_error *err)
{
    (void)err;
    return tw_give(node, TW_INT64, &(tw_shape){0});
}

static tw_status eval_size(const tw_node *node, const void *const *in, void *const *out,
                           tw_error *err)
{
    (void)in, (void)err;
    *(int64_t *)out[0] = tw_shape_count(&node->in[0]->shape);
    return TW_OK;
}

static tw_status infer_range(tw_node *node, tw_error *err)
{
    static const char *const names[] = {"start", "limit", "delta"};
    double value[3];
    for (int i = 0; i < 3; i++) {
        const tw_tensor *in = node->in[i];
        TW_TRY(tw_require_constant(node, i, names[i], err));
        TW_REQUIRE(tw_shape_count(&in->shape) == 1, "its %s must have one element", names[i]);
        value[i] = tw_element(in->dtype, in->data, 0);
    }
    double span = value[1] - value[0];
    double count = ceil((node->in[0]->dtype == TW_FLOAT ? (float)span : span) / value[2]);
    TW_REQUIRE(value[2] != 0 && count <= (double)TW_MAX_ELEMENTS,
               "steps of %g from %g to %g are beyond the limit of %" PRId64 " elements", value[2],
               value[0], value[1], TW_MAX_ELEMENTS);
    return tw_give(node, node->in[0]->dtype, &(tw_shape){1, {(int64_t)fmax(count, 0)}});
}

static tw_status eval_range(const tw_node *node, const void *const *in, void *const *out,
                            tw_error *err)
{
    (void)err;
    tw_dtype dtype = node->out[0]->dtype, delta_dtype = node->in[2]->dtype;
    for (int64_t i = 0; i < node->out[0]->shape.dims[0]; i++) {
        if (tw_dtype_is_real(dtype))
            tw_set_element(dtype, out[0], i,
                           tw_element(dtype, in[0], 0) + i * tw_element(delta_dtype, in[2], 0));
        else
            tw_set_element_int(dtype, out[0], i,
                               tw_element_int(dtype, in[0], 0) +
                                   (uint64_t)i * tw_element_int(delta_dtype, in[2], 0));
    }
    return TW_OK;
}

static tw_status infer_eye(tw_node *node, tw_error *err)
{
    tw_dtype dtype;
    TW_REQUIRE(node->in[0]->shape.rank == 2, "its input must be a matrix");
    TW_TRY(tw_read_dtype(node, "dtype", node->in[0]->dtype, &dtype, err));
    return tw_give(node, dtype, &node->in[0]->shape);
}

static tw_status eval_eye(const tw_node *node, const void *const *in, void *const *out,
                          tw_error *err)
{
    (void)in, (void)err;
    const tw_tensor *eye = node->out[0];
    int64_t columns = eye->shape.dims[1], diagonal = tw_attr_int(node, "k", 0);
    for (int64_t i = tw_shape_count(&eye->shape); i-- > 0;)
        tw_set_element_int(eye->dtype, out[0], i, i % columns - i / columns == diagonal);
    return TW_OK;
}

static tw_status infer_nonzero(tw_node *node, tw_error *err)
{
    const tw_tensor *x = node->in[0];
    if (!x->data)
        return tw_fail(err, TW_ERROR_UNSUPPORTED, "the shape of its result depends on the data");
    int64_t count = 0;
    for (int64_t i = tw_shape_count(&x->shape); i-- > 0;)
        count += tw_element(x->dtype, x->data, i) != 0;
    return tw_give(node, TW_INT64, &(tw_shape){2, {x->shape.rank, count}});
}

static tw_status eval_nonzero(const tw_node *node, const void *const *in, void *const *out,
                              tw_error *err)
{
    (void)err;
    const tw_tensor *x = node->in[0];
    int64_t *next = out[0], found = node->out[0]->shape.dims[1], count = tw_shape_count(&x->shape);
    for (int64_t i = 0; i < count; i++) {
        if (tw_element(x->dtype, in[0], i) == 0)
            continue;
        for (int64_t axis = x->shape.rank - 1, rest = i; axis >= 0; rest /= x->shape.dims[axis--])
            next[axis * found] = rest % x->shape.dims[axis];
        next++;
    }
    return TW_OK;
}

const tw_op tw_ops_constant[] = {
    {"Constant", .role = TW_ROLE_SHAPE, 0, 0, infer_constant, eval_constant},
    {"ConstantOfShape", .role = TW_ROLE_SHAPE, 1, 1, infer_of_shape, eval_of_shape},
    {"Shape", .role = TW_ROLE_SHAPE, 1, 1, infer_shape, eval_shape,
     .traits = TW_OP_READS_NO_VALUES | TW_OP_GIVES_INT64},
    {"Size", .role = TW_ROLE_SHAPE, 1, 1, infer_size, eval_size,
     .traits = TW_OP_READS_NO_VALUES | TW_OP_GIVES_INT64},
    {"Range", .role = TW_ROLE_SHAPE, 3, 3, infer_range, eval_range},
    {"EyeLike", .role = TW_ROLE_SHAPE, 1, 1, infer_eye, eval_eye, .traits = TW_OP_READS_NO_VALUES},
    {"NonZero", .role = TW_ROLE_SHAPE, 1, 1, infer_nonzero, eval_nonzero,
     .expand = tw_expand_nonzero, .traits = TW_OP_GIVES_INT64 | TW_OP_SELECTS},
    {0}};

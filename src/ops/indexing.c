#include "ops/indexing.h"

#include <string.h>

static tw_status plan_elements(const tw_node *node, tw_indexing *x, tw_error *err)
{
    const tw_shape *data = &node->in[0]->shape, *indices = &x->indices->shape;
    int axis;
    int64_t strides[TW_MAX_RANK];
    TW_TRY(tw_read_axis(node, 0, &axis, err));
    tw_shape_strides(data, strides);
    for (int i = 0; i < data->rank; i++) {
        TW_REQUIRE(indices->rank == data->rank && (i == axis || indices->dims[i] <= data->dims[i]),
                   "indices of shape %s do not fit %s", tw_shape_format(indices).text,
                   tw_shape_format(data).text);
        tw_walk_add(&x->bases, indices->dims[i], i == axis ? 0 : strides[i]);
    }
    x->matrix = (tw_shape){2, {tw_shape_count(data), 1}};
    x->picked = *indices;
    x->lookups = tw_shape_count(indices);
    x->depth = 1;
    x->dims[0] = data->dims[axis];
    x->strides[0] = strides[axis];
    return TW_OK;
}

static tw_status plan_tuples(const tw_node *node, tw_indexing *x, tw_error *err)
{
    const tw_shape *data = &node->in[0]->shape, *indices = &x->indices->shape;
    int last = indices->rank - 1;
    int64_t batch = tw_attr_int(node, "batch_dims", 0);
    TW_REQUIRE(batch >= 0 && batch <= last && indices->dims[last] <= data->rank - batch &&
                   memcmp(data->dims, indices->dims, batch * sizeof *data->dims) == 0,
               "indices of shape %s do not fit %s", tw_shape_format(indices).text,
               tw_shape_format(data).text);
    x->depth = (int)indices->dims[last];
    int first = (int)batch, end = first + x->depth;
    TW_TRY(tw_check_rank(last + data->rank - end, err));
    for (int i = 0; i < x->depth; i++) {
        x->dims[i] = data->dims[first + i];
        x->strides[i] = tw_dims_product(data, first + i + 1, end);
    }
    tw_walk_add(&x->bases, tw_dims_product(data, 0, first), tw_dims_product(data, first, end));
    tw_walk_add(&x->bases, tw_dims_product(indices, first, last), 0);
    x->matrix =
        (tw_shape){2, {tw_dims_product(data, 0, end), tw_dims_product(data, end, data->rank)}};
    x->lookups = tw_dims_product(indices, 0, last);
    x->picked = *indices;
    for (x->picked.rank = last; end < data->rank; end++)
        x->picked.dims[x->picked.rank++] = data->dims[end];
    return TW_OK;
}

tw_status tw_plan_indexing(const tw_node *node, tw_indexing *out, tw_error *err)
{
    *out = (tw_indexing){.indices = node->in[1]};
    TW_REQUIRE(!tw_dtype_is_real(out->indices->dtype), "its indices must be integers");
    return strstr(node->op_type, "ND") ? plan_tuples(node, out, err)
                                       : plan_elements(node, out, err);
}

int64_t tw_indexing_base(const tw_indexing *indexing, int64_t lookup)
{
    const tw_walk *walk = &indexing->bases;
    int64_t base = 0;
    for (int i = walk->rank - 1; i >= 0; lookup /= walk->counts[i--])
        base += lookup % walk->counts[i] * walk->strides[i];
    return base;
}

tw_status tw_indexing_row(const tw_indexing *indexing, const void *data, int64_t lookup,
                          int64_t *row, tw_error *err)
{
    *row = tw_indexing_base(indexing, lookup);
    for (int i = 0; i < indexing->depth; i++) {
        int64_t index;
        TW_TRY(tw_read_index(indexing->indices, data, lookup * indexing->depth + i,
                             indexing->dims[i], &index, err));
        *row += index * indexing->strides[i];
    }
    return TW_OK;
}

const char *tw_indexing_refusal(const tw_node *node)
{
    const tw_tensor *indices = node->in[1];
    const tw_shape *data = &node->in[0]->shape;
    if (tw_shape_count(data) == 0)
        return "its data has no elements";
    tw_indexing x = {.indices = indices, .lookups = tw_shape_count(&indices->shape), .depth = 1};
    tw_error ignored;
    if (tw_node_is(node, "Gather"))
        x.dims[0] = data->dims[(tw_attr_int(node, "axis", 0) + data->rank) % data->rank];
    else
        tw_plan_indexing(node, &x, &ignored);
    for (int64_t i = 0, row; indices->data && i < x.lookups; i++)
        if (tw_indexing_row(&x, indices->data, i, &row, &ignored) != TW_OK)
            return "one of its indices is out of range";
    return NULL;
}

/* Gather, GatherElements and GatherND. */
#include "lower/real.h"
#include "ops/indexing.h"

#include <string.h>

static tw_status infer_gather(tw_node *node, tw_error *err)
{
    const tw_shape *data = &node->in[0]->shape, *indices = &node->in[1]->shape;
    int axis;
    TW_TRY(tw_read_axis(node, 0, &axis, err));
    TW_TRY(tw_check_rank(data->rank + indices->rank - 1, err));
    TW_REQUIRE(!tw_dtype_is_real(node->in[1]->dtype), "its indices must be integers");
    tw_shape shape = {0};
    for (int i = 0; i < data->rank; i++)
        for (int k = 0; k < (i == axis ? indices->rank : 1); k++)
            shape.dims[shape.rank++] = i == axis ? indices->dims[k] : data->dims[i];
    return tw_give(node, node->in[0]->dtype, &shape);
}

static tw_status eval_gather(const tw_node *node, const void *const *in, void *const *out,
                             tw_error *err)
{
    const tw_shape *data = &node->in[0]->shape;
    int axis;
    TW_TRY(tw_read_axis(node, 0, &axis, err));
    int64_t outer = tw_dims_product(data, 0, axis), count = tw_shape_count(&node->in[1]->shape);
    size_t width = tw_dims_product(data, axis + 1, data->rank) * tw_dtype_size(node->in[0]->dtype);
    char *to = out[0];
    for (int64_t block = 0; block < outer; block++) {
        for (int64_t i = 0; i < count; i++, to += width) {
            int64_t index;
            TW_TRY(tw_read_index(node->in[1], in[1], i, data->dims[axis], &index, err));
            memcpy(to, (const char *)in[0] + (block * data->dims[axis] + index) * width, width);
        }
    }
    return TW_OK;
}

static tw_fx *from_the_start(tw_fx_builder *b, tw_fx *index, int64_t dim)
{
    if (!index || index->bounds.min >= 0)
        return index;
    return tw_fx_select(b, tw_fx_binary(b, TW_FX_LESS, index, tw_fx_scalar(b, 0)),
                        tw_fx_binary(b, TW_FX_SADD, index, tw_fx_scalar(b, (int32_t)dim)), index);
}

static tw_status lower_gather(tw_lowering *l, const tw_node *node, tw_error *err)
{
    tw_fx_builder *b = tw_lower_builder(l);
    const tw_tensor *indices = node->in[1];
    int axis;
    TW_TRY(tw_read_axis(node, 0, &axis, err));
    int64_t count = tw_shape_count(&indices->shape), dim = node->in[0]->shape.dims[axis];
    tw_fixed x = tw_lower_operand(l, node->in[0]);
    if (!indices->data) {
        tw_fx *list = tw_fx_reshape(b, tw_lower_integers(l, indices), &(tw_shape){1, {count}});
        return tw_lower_moved(l, node, x,
                              tw_fx_gather(b, x.value, from_the_start(b, list, dim), axis));
    }
    int32_t *positions = tw_lower_alloc(l, count, sizeof *positions);
    for (int64_t i = 0; i < count; i++) {
        int64_t index;
        TW_TRY(tw_read_index(indices, indices->data, i, dim, &index, err));
        positions[i] = (int32_t)index;
    }
    return tw_lower_moved(l, node, x, tw_fx_pick(b, x.value, axis, positions, count));
}

static tw_status infer_rows(tw_node *node, tw_error *err)
{
    tw_indexing x;
    TW_TRY(tw_plan_indexing(node, &x, err));
    return tw_give(node, node->in[0]->dtype, &x.picked);
}

static tw_status eval_rows(const tw_node *node, const void *const *in, void *const *out,
                           tw_error *err)
{
    tw_indexing x;
    TW_TRY(tw_plan_indexing(node, &x, err));
    size_t width = x.matrix.dims[1] * tw_dtype_size(node->in[0]->dtype);
    for (int64_t i = 0; i < x.lookups; i++) {
        int64_t row;
        TW_TRY(tw_indexing_row(&x, in[1], i, &row, err));
        memcpy((char *)out[0] + i * width, (const char *)in[0] + row * width, width);
    }
    return TW_OK;
}

static tw_fx *computed_rows(tw_lowering *l, const tw_indexing *x, const int32_t *bases)
{
    tw_fx_builder *b = tw_lower_builder(l);
    tw_shape list = {1, {x->lookups}}, tuples = {2, {x->lookups, x->depth}};
    tw_fx *indices = tw_fx_reshape(b, tw_lower_integers(l, x->indices), &tuples);
    tw_fx *rows = tw_fx_constant(b, TW_FX_I32, &list, bases);
    for (int i = 0; i < x->depth; i++) {
        tw_fx *index = tw_fx_reshape(b, tw_fx_run(b, indices, 1, i, 1, 1), &list);
        index = tw_lower_checked(l, from_the_start(b, index, x->dims[i]));
        tw_fx *step =
            tw_fx_binary(b, TW_FX_MUL, tw_lower_clamp(l, index, 0, (double)x->dims[i] - 1),
                         tw_fx_scalar(b, (int32_t)x->strides[i]));
        rows = tw_fx_binary(b, TW_FX_ADD, step, rows);
    }
    return rows;
}

static tw_status lower_rows(tw_lowering *l, const tw_node *node, tw_error *err)
{
    tw_fx_builder *b = tw_lower_builder(l);
    tw_indexing x;
    TW_TRY(tw_plan_indexing(node, &x, err));
    const void *known = x.indices->data;
    int32_t *rows = tw_lower_alloc(l, x.lookups, sizeof *rows);
    for (int64_t i = 0; i < x.lookups; i++) {
        int64_t row = tw_indexing_base(&x, i);
        if (known)
            TW_TRY(tw_indexing_row(&x, known, i, &row, err));
        rows[i] = (int32_t)row;
    }
    tw_fixed data = tw_lower_operand(l, node->in[0]);
    tw_fx *matrix = tw_fx_reshape(b, data.value, &x.matrix);
    return tw_lower_moved(l, node, data,
                          known ? tw_fx_pick(b, matrix, 0, rows, x.lookups)
                                : tw_fx_gather(b, matrix, computed_rows(l, &x, rows), 0));
}

const tw_op tw_ops_gather[] = {{"Gather", .role = TW_ROLE_SELECTION, 2, 2, infer_gather,
                                eval_gather, lower_gather, .refusal = tw_indexing_refusal},
                               {"GatherElements", .role = TW_ROLE_SELECTION, 2, 2, infer_rows,
                                eval_rows, lower_rows, .refusal = tw_indexing_refusal},
                               {"GatherND", .role = TW_ROLE_SELECTION, 2, 2, infer_rows, eval_rows,
                                lower_rows, .refusal = tw_indexing_refusal},
                               {0}};

/* ScatterElements and ScatterND, which is how exporters write an assignment to a slice. */
#include "ops/indexing.h"
#include "ops/rewrites.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef enum reduction { NONE, ADD, MUL, MAX, MIN, MEAN, REDUCTION_COUNT } reduction;

static reduction reduction_of(const tw_node *node)
{
    static const char *const names[REDUCTION_COUNT] = {"none", "add", "mul", "max", "min", "mean"};
    reduction r = NONE;
    while (r < REDUCTION_COUNT && strcmp(tw_attr_string(node, "reduction", "none"), names[r]) != 0)
        r++;
    return r;
}

static tw_status infer(tw_node *node, tw_error *err)
{
    const tw_tensor *data = node->in[0], *updates = node->in[2];
    tw_indexing x;
    TW_TRY(tw_plan_indexing(node, &x, err));
    TW_REQUIRE(reduction_of(node) < REDUCTION_COUNT, "its reduction is not one that ONNX has");
    TW_REQUIRE(updates->dtype == data->dtype && tw_shape_equal(&updates->shape, &x.picked),
               "its updates must be %s of shape %s", tw_dtype_name(data->dtype),
               tw_shape_format(&x.picked).text);
    return tw_give(node, data->dtype, &data->shape);
}

static void combine(reduction r, tw_dtype dtype, void *old, const void *update, int64_t i)
{
    if (tw_dtype_is_real(dtype)) {
        double a = tw_element(dtype, old, i), b = tw_element(dtype, update, i);
        double results[] = {b, a + b, a * b, fmax(a, b), fmin(a, b)};
        tw_set_element(dtype, old, i, results[r]);
    } else {
        int64_t a = tw_element_int(dtype, old, i), b = tw_element_int(dtype, update, i);
        int64_t results[] = {b, (uint64_t)a + b, (uint64_t)a * b, tw_max(a, b), tw_min(a, b)};
        tw_set_element_int(dtype, old, i, results[r]);
    }
}

/* `totals` is zeroed. Each row has its sums, and then the number of its updates. */
static tw_status average(const tw_indexing *x, tw_dtype dtype, const void *const *in, void *out,
                         double *totals, tw_error *err)
{
    int64_t width = x->matrix.dims[1];
    for (int64_t i = 0; i < x->lookups; i++) {
        int64_t row;
        TW_TRY(tw_indexing_row(x, in[1], i, &row, err));
        for (int64_t k = 0; k <= width; k++)
            totals[row * (width + 1) + k] +=
                k < width ? tw_element(dtype, in[2], i * width + k) : 1;
    }
    for (int64_t i = tw_shape_count(&x->matrix); i-- > 0;) {
        const double *row = totals + i / width * (width + 1);
        double mean = (tw_element(dtype, out, i) + row[i % width]) / (row[width] + 1);
        if (row[width] > 0)
            tw_set_element(dtype, out, i, tw_dtype_is_real(dtype) ? mean : floor(mean));
    }
    return TW_OK;
}

static tw_status eval(const tw_node *node, const void *const *in, void *const *out, tw_error *err)
{
    tw_indexing x;
    TW_TRY(tw_plan_indexing(node, &x, err));
    TW_TRY(tw_eval_copy(node, in, out, err));
    tw_dtype dtype = node->in[0]->dtype;
    reduction r = reduction_of(node);
    if (r == MEAN) {
        double *totals = calloc(x.matrix.dims[0] * (x.matrix.dims[1] + 1), sizeof *totals);
        tw_status status =
            totals ? average(&x, dtype, in, out[0], totals, err) : tw_out_of_memory(err);
        free(totals);
        return status;
    }
    size_t width = x.matrix.dims[1] * tw_dtype_size(dtype);
    for (int64_t i = 0; i < x.lookups; i++) {
        int64_t row;
        TW_TRY(tw_indexing_row(&x, in[1], i, &row, err));
        for (int64_t k = 0; k < x.matrix.dims[1]; k++)
            combine(r, dtype, (char *)out[0] + row * width, (const char *)in[2] + i * width, k);
    }
    return TW_OK;
}

typedef struct box {
    int64_t corner[TW_MAX_RANK];
    tw_shape shape;
} box;

/* Whether the updates, which go to the rows in `targets`, fill a box of the data in its order. */
static bool find_box(const tw_shape *data, const tw_indexing *x, const int64_t *targets, box *out)
{
    int64_t width = x->matrix.dims[1], strides[TW_MAX_RANK];
    int64_t first = targets[0] * width, last = (targets[x->lookups - 1] + 1) * width - 1;
    tw_shape_strides(data, strides);
    out->shape = *data;
    for (int axis = 0; axis < data->rank; axis++) {
        out->corner[axis] = first / strides[axis] % data->dims[axis];
        out->shape.dims[axis] = last / strides[axis] % data->dims[axis] - out->corner[axis] + 1;
        if (out->shape.dims[axis] < 1)
            return false;
    }
    for (int64_t i = 0; i < x->lookups; i++) {
        int64_t rest = i * width, place = first;
        for (int axis = data->rank - 1; axis >= 0; rest /= out->shape.dims[axis--])
            place += rest % out->shape.dims[axis] * strides[axis];
        if (place != targets[i] * width)
            return false;
    }
    return tw_shape_count(&out->shape) == x->lookups * width;
}

/* Grows the updates to the data's shape an axis at a time, with what lies on both sides of them. */
static tw_fx *surround(tw_fx_builder *b, tw_fx *data, tw_fx *updates, const box *filled)
{
    tw_fx *grown = tw_fx_reshape(b, updates, &filled->shape);
    for (int axis = data->shape.rank - 1; axis >= 0; axis--) {
        tw_fx *line = data, *parts[3];
        for (int outer = 0; outer < axis; outer++)
            line = tw_fx_run(b, line, outer, filled->corner[outer], 1, filled->shape.dims[outer]);
        int64_t start = filled->corner[axis], end = start + filled->shape.dims[axis];
        int count = 0;
        if (start > 0)
            parts[count++] = tw_fx_run(b, line, axis, 0, 1, start);
        parts[count++] = grown;
        if (end < data->shape.dims[axis])
            parts[count++] = tw_fx_run(b, line, axis, end, 1, data->shape.dims[axis] - end);
        grown = tw_fx_concat(b, parts, count, axis);
    }
    return grown;
}

/* The updates go below the data, and each row of the result picks the one that it ends up with. */
static tw_fx *pick_rows(tw_lowering *l, const tw_indexing *x, const int64_t *targets,
                        tw_fx *const *operands)
{
    tw_fx_builder *b = tw_lower_builder(l);
    int64_t rows = x->matrix.dims[0];
    int32_t *sources = tw_lower_alloc(l, rows, sizeof *sources);
    for (int64_t row = 0; row < rows; row++)
        sources[row] = (int32_t)row;
    for (int64_t i = 0; i < x->lookups; i++)
        sources[targets[i]] = (int32_t)(rows + i);
    tw_fx *parts[] = {
        tw_fx_reshape(b, operands[0], &x->matrix),
        tw_fx_reshape(b, operands[1], &(tw_shape){2, {x->lookups, x->matrix.dims[1]}})};
    return tw_fx_pick(b, tw_fx_concat(b, parts, 2, 0), 0, sources, rows);
}

static tw_status lower(tw_lowering *l, const tw_node *node, tw_error *err)
{
    tw_indexing x;
    TW_TRY(tw_plan_indexing(node, &x, err));
    int64_t *targets = tw_lower_alloc(l, x.lookups, sizeof *targets);
    for (int64_t i = 0; i < x.lookups; i++)
        TW_TRY(tw_indexing_row(&x, x.indices->data, i, &targets[i], err));
    tw_fx *operands[2];
    tw_fixed form =
        tw_lower_common(l, (tw_tensor *[]){node->in[0], node->in[2]}, 2, node->out[0], operands);
    const tw_shape *shape = &node->in[0]->shape;
    box filled;
    if (tw_shape_count(&x.picked) == 0 || !find_box(shape, &x, targets, &filled))
        return tw_lower_moved(l, node, form, pick_rows(l, &x, targets, operands));
    tw_fx *data = tw_lower_reshape(l, operands[0], *shape);
    return tw_lower_moved(l, node, form, surround(tw_lower_builder(l), data, operands[1], &filled));
}

/*
 * With computed indices, each place of the result compares itself with every index. The data is
 * seen as [outer, places, inner], and the updates and the indices as [outer, lookups, inner]. The
 * indices have dimensions of 1 where they do not vary.
 */
typedef struct scattering {
    tw_tensor *data, *indices, *updates;
} scattering;

static tw_tensor *around_axis(tw_steps *s, tw_tensor *x, int axis)
{
    const tw_shape *shape = &x->shape;
    return tw_step_reshape(s, x,
                           TW_DIMS(tw_dims_product(shape, 0, axis), shape->dims[axis],
                                   tw_dims_product(shape, axis + 1, shape->rank)));
}

/* Exporters expand a list of rows to the updates' shape. Gives that list, or NULL. */
static tw_tensor *list_before_expansion(const tw_tensor *indices, int axis)
{
    while (tw_node_is(indices->producer, "Identity"))
        indices = indices->producer->in[0];
    tw_tensor *list = tw_node_is(indices->producer, "Expand") ? indices->producer->in[0] : NULL;
    bool is_list = list && list->shape.rank == indices->shape.rank &&
                   list->shape.dims[axis] == indices->shape.dims[axis] &&
                   list->shape.dims[axis] == tw_shape_count(&list->shape);
    return is_list ? list : NULL;
}

static scattering by_elements(tw_steps *s, int axis)
{
    tw_tensor *data = s->node->in[0], *indices = s->node->in[1], *updates = s->node->in[2];
    tw_tensor *list = list_before_expansion(indices, axis);
    int64_t places = data->shape.dims[axis];
    indices = tw_step_from_start(s, indices, places);
    for (int i = 0; i < data->shape.rank; i++) {
        int64_t missing = i == axis ? 0 : data->shape.dims[i] - s->node->in[1]->shape.dims[i];
        indices = tw_step_pad(s, indices, i, 0, missing, (double)places);
        updates = tw_step_pad(s, updates, i, 0, missing, 0);
        list = missing ? NULL : list;
    }
    indices = list ? tw_step_from_start(s, list, places) : indices;
    data = around_axis(s, data, axis);
    indices = around_axis(s, indices, axis);
    return (scattering){data, indices, around_axis(s, updates, axis)};
}

static scattering by_rows(tw_steps *s, const tw_indexing *x)
{
    tw_tensor *tuples = tw_step_reshape(s, s->node->in[1], TW_DIMS(x->lookups, x->depth));
    tw_tensor *rows = tw_step_filled(s, TW_INT64, TW_DIMS(x->lookups), 0);
    for (int i = 0; i < x->depth; i++) {
        tw_tensor *index = tw_step_from_start(s, tw_step_at(s, tuples, 1, i), x->dims[i]);
        rows = tw_step_add(s, rows, tw_step_number(s, "Mul", index, (double)x->strides[i]));
    }
    int64_t width = x->matrix.dims[1];
    tw_tensor *data = tw_step_reshape(s, s->node->in[0], TW_DIMS(1, x->matrix.dims[0], width));
    rows = tw_step_reshape(s, rows, TW_DIMS(1, x->lookups, 1));
    return (scattering){data, rows,
                        tw_step_reshape(s, s->node->in[2], TW_DIMS(1, x->lookups, width))};
}

/* `hits` is [outer, places, lookups, inner]. The last update of a place wins. */
static tw_tensor *replace(tw_steps *s, const scattering *v, tw_tensor *hits)
{
    int64_t places = v->data->shape.dims[1], lookups = v->updates->shape.dims[1];
    tw_tensor *added = tw_step_number(s, "Add", tw_step_positions(s, lookups, 1), (double)places);
    tw_tensor *sources = tw_step_where(s, hits, added, tw_step_positions(s, places, 2));
    sources = tw_step_reduce(s, "ReduceMax", sources, 2);
    tw_tensor *all = tw_step_concat(s, TW_IN(v->data, v->updates), 1);
    return tw_shape_count(&sources->shape) == places
               ? tw_step_gather(s, all, tw_step_column(s, sources, 0), 1)
               : tw_step_gather_along(s, all, sources, 1);
}

static tw_tensor *reduce_hits(tw_steps *s, const scattering *v, tw_tensor *hits, reduction r)
{
    static const char *const op_types[REDUCTION_COUNT][2] = {[ADD] = {"ReduceSum", "Add"},
                                                             [MUL] = {"ReduceProd", "Mul"},
                                                             [MAX] = {"ReduceMax", "Max"},
                                                             [MIN] = {"ReduceMin", "Min"},
                                                             [MEAN] = {"ReduceSum", "Add"}};
    tw_dtype dtype = v->data->dtype;
    tw_tensor *neutral = r == MAX || r == MIN ? tw_step_unsqueeze(s, v->data, 2)
                                              : tw_step_scalar(s, dtype, r == MUL);
    tw_tensor *terms = tw_step_where(s, hits, tw_step_unsqueeze(s, v->updates, 1), neutral);
    tw_tensor *y =
        tw_step_binary(s, op_types[r][1], v->data, tw_step_reduce(s, op_types[r][0], terms, 2));
    if (r != MEAN)
        return y;
    tw_tensor *count = tw_step_reduce(s, "ReduceSum", tw_step_cast(s, hits, TW_INT32), 2);
    count = tw_step_cast(s, tw_step_number(s, "Add", count, 1), dtype);
    if (!tw_dtype_is_real(dtype))
        y = tw_step_binary(s, "Sub", y, tw_step_binary(s, "Mod", y, count));
    return tw_step_binary(s, "Div", y, count);
}

static tw_status expand(tw_steps *s, tw_error *err)
{
    const tw_node *node = s->node;
    reduction r = reduction_of(node);
    tw_indexing x;
    TW_TRY(tw_plan_indexing(node, &x, err));
    if (x.lookups == 0)
        return tw_steps_give(s, 0, node->in[0]);
    if (node->in[1]->data && r == NONE)
        return TW_OK;
    int axis = 0;
    bool has_rows = tw_node_is(node, "ScatterND");
    TW_TRY(has_rows ? TW_OK : tw_read_axis(node, 0, &axis, err));
    scattering v = has_rows ? by_rows(s, &x) : by_elements(s, axis);
    int64_t places = v.data->shape.dims[1];
    TW_SUPPORT(places * tw_shape_count(r == NONE ? &v.indices->shape : &v.updates->shape) <=
                   TW_MOST_PAIRS,
               "it would compare more than the limit of 2^26 places and updates");
    tw_tensor *indices = tw_step_unsqueeze(s, v.indices, 1);
    tw_tensor *hits = tw_step_binary(s, "Equal", indices, tw_step_positions(s, places, 2));
    tw_tensor *y = r == NONE ? replace(s, &v, hits) : reduce_hits(s, &v, hits, r);
    return tw_steps_give(s, 0, tw_step_reshape(s, y, node->in[0]->shape));
}

const tw_op tw_ops_scatter[] = {{"ScatterElements", .role = TW_ROLE_SELECTION, 3, 3, infer, eval,
                                 lower, tw_indexing_refusal, .expand = expand},
                                {"ScatterND", .role = TW_ROLE_SELECTION, 3, 3, infer, eval, lower,
                                 tw_indexing_refusal, .expand = expand},
                                {0}};

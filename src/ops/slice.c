/* Slice and Split. */
#include "ops/moving.h"
#include "ops/rewrites.h"

typedef struct slice_box {
    tw_shape shape;
    int64_t start[TW_MAX_RANK], step[TW_MAX_RANK];
} slice_box;

static slice_box whole(const tw_shape *shape)
{
    slice_box b = {.shape = *shape};
    for (int i = 0; i < shape->rank; i++)
        b.step[i] = 1;
    return b;
}

static void copy_box(const slice_box *b, const tw_tensor *source, const void *from, void *to)
{
    int64_t strides[TW_MAX_RANK];
    tw_shape_strides(&source->shape, strides);
    tw_walk walk = {0};
    for (int i = 0; i < b->shape.rank; i++) {
        walk.offset += b->start[i] * strides[i];
        tw_walk_add(&walk, b->shape.dims[i], b->step[i] * strides[i]);
    }
    tw_walk_copy(&walk, tw_dtype_size(source->dtype), from, to);
}

static void narrow(slice_box *b, int axis, int64_t start, int64_t end, int64_t step)
{
    int64_t dim = b->shape.dims[axis], highest = step > 0 ? dim : dim - 1;
    step = tw_max(-dim - 1, tw_min(step, dim + 1));
    start = tw_min(tw_max(start < 0 ? start + dim : start, 0), highest);
    end = tw_min(tw_max(end < 0 ? end + dim : end, step > 0 ? 0 : -1), highest);
    b->start[axis] = start;
    b->step[axis] = step;
    b->shape.dims[axis] = step > 0 ? tw_ceil_div(tw_max(end - start, 0), step)
                                   : tw_ceil_div(tw_max(start - end, 0), -step);
}

static tw_status plan_slice(const tw_node *node, slice_box *b, tw_error *err)
{
    tw_int_list starts, ends, axes, steps;
    TW_TRY(tw_read_int_list(node, 1, "start", &starts, err));
    TW_TRY(tw_read_int_list(node, 2, "end", &ends, err));
    TW_TRY(tw_read_int_list(node, 3, "list of axes", &axes, err));
    TW_TRY(tw_read_int_list(node, 4, "step", &steps, err));
    while (!tw_node_input(node, 3) && axes.count < starts.count) {
        axes.at[axes.count] = axes.count;
        axes.count++;
    }
    TW_REQUIRE(ends.count == starts.count && axes.count == starts.count &&
                   (!steps.count || steps.count == starts.count),
               "its starts, ends, axes and steps differ in length");
    *b = whole(&node->in[0]->shape);
    unsigned mask;
    TW_TRY(tw_resolve_axes(&axes, b->shape.rank, &mask, err));
    for (int i = 0; i < axes.count; i++) {
        int64_t step = steps.count ? steps.at[i] : 1;
        TW_REQUIRE(step != 0, "a step is 0");
        narrow(b, (int)axes.at[i], starts.at[i], ends.at[i], step);
    }
    return TW_OK;
}

static tw_status infer_slice(tw_node *node, tw_error *err)
{
    slice_box b;
    TW_TRY(plan_slice(node, &b, err));
    return tw_give(node, node->in[0]->dtype, &b.shape);
}

static tw_status eval_slice(const tw_node *node, const void *const *in, void *const *out,
                            tw_error *err)
{
    slice_box b;
    TW_TRY(plan_slice(node, &b, err));
    copy_box(&b, node->in[0], in[0], out[0]);
    return TW_OK;
}

static tw_status lower_slice(tw_lowering *l, const tw_node *node, tw_error *err)
{
    slice_box b;
    TW_TRY(plan_slice(node, &b, err));
    tw_fixed x = tw_lower_operand(l, node->in[0]);
    return tw_lower_moved(l, node, x,
                          tw_fx_slice(tw_lower_builder(l), x.value, b.start, b.step, &b.shape));
}

static tw_status infer_split(tw_node *node, tw_error *err)
{
    const tw_tensor *x = node->in[0], *sizes = tw_node_input(node, 1);
    int axis;
    TW_TRY(tw_read_axis(node, 0, &axis, err));
    TW_TRY(tw_require_constant(node, 1, "list of sizes", err));
    if (sizes && !tw_shape_count(&sizes->shape))
        sizes = NULL;
    TW_REQUIRE(!sizes || tw_shape_count(&sizes->shape) == node->out_count,
               "it has %d outputs, but not as many sizes", node->out_count);
    int64_t dim = x->shape.dims[axis], left = dim;
    for (int i = 0; i < node->out_count; i++) {
        int64_t size = sizes ? tw_element_int(sizes->dtype, sizes->data, i)
                             : tw_min(tw_ceil_div(dim, node->out_count), left);
        TW_REQUIRE(size >= 0 && size <= left && (size == left || i + 1 < node->out_count),
                   "its sizes do not add up to %" PRId64, dim);
        if (!node->out[i])
            return tw_fail(err, TW_ERROR_UNSUPPORTED, "output %d has no name", i);
        node->out[i]->dtype = x->dtype;
        node->out[i]->shape = x->shape;
        node->out[i]->shape.dims[axis] = size;
        left -= size;
    }
    return TW_OK;
}

static tw_status eval_split(const tw_node *node, const void *const *in, void *const *out,
                            tw_error *err)
{
    int axis;
    TW_TRY(tw_read_axis(node, 0, &axis, err));
    slice_box b = whole(&node->in[0]->shape);
    for (int i = 0; i < node->out_count; i++) {
        b.shape = node->out[i]->shape;
        copy_box(&b, node->in[0], in[0], out[i]);
        b.start[axis] += b.shape.dims[axis];
    }
    return TW_OK;
}

static tw_status lower_split(tw_lowering *l, const tw_node *node, tw_error *err)
{
    int axis;
    TW_TRY(tw_read_axis(node, 0, &axis, err));
    tw_fixed x = tw_lower_operand(l, node->in[0]);
    int64_t start = 0;
    for (int i = 0; i < node->out_count; i++) {
        int64_t size = node->out[i]->shape.dims[axis];
        tw_lower_result(l, node->out[i], x,
                        tw_fx_run(tw_lower_builder(l), x.value, axis, start, 1, size));
        start += size;
    }
    return TW_OK;
}

/* The device has no empty tensor, and a Slice that gives one is folded away. */
static tw_status expand_split(tw_steps *s, tw_error *err)
{
    tw_node *node = s->node;
    int axis;
    TW_TRY(infer_split(node, err));
    TW_TRY(tw_read_axis(node, 0, &axis, err));
    bool has_empty_part = false;
    for (int i = 0; i < node->out_count; i++)
        has_empty_part |= node->out[i]->shape.dims[axis] == 0;
    for (int64_t i = 0, start = 0; has_empty_part && i < node->out_count; i++) {
        int64_t end = start + node->out[i]->shape.dims[axis];
        s->results[i] = tw_step_slice(s, node->in[0], axis, start, end);
        start = end;
    }
    return TW_OK;
}

const tw_op tw_ops_slice[] = {
    {"Slice", .role = TW_ROLE_SELECTION, 3, 5, infer_slice, eval_slice, lower_slice},
    {"Split", .role = TW_ROLE_SELECTION, 1, 2, infer_split, eval_split, lower_split,
     .expand = expand_split, .traits = TW_OP_MAY_COPY | TW_OP_ALONG_AXIS},
    {0}};

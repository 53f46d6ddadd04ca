#include "ops/moving.h"

#include "lower/real.h"

#include <string.h>

enum { MAX_RUNS = 4 };

void tw_walk_add(tw_walk *walk, int64_t count, int64_t stride)
{
    int last = walk->rank - 1;
    if (count == 1)
        return;
    if (last >= 0 && walk->strides[last] == count * stride) {
        walk->counts[last] *= count;
        walk->strides[last] = stride;
        return;
    }
    walk->counts[walk->rank] = count;
    walk->strides[walk->rank++] = stride;
}

static void copy_row(size_t size, const char *from, int64_t stride, char *to, int64_t count)
{
    if (stride == 1) {
        memcpy(to, from, count * size);
    } else if (size == sizeof(float)) {
        for (int64_t i = 0; i < count; i++)
            ((uint32_t *)to)[i] = ((const uint32_t *)from)[i * stride];
    } else {
        for (int64_t i = 0; i < count; i++)
            memcpy(to + i * size, from + i * stride * (int64_t)size, size);
    }
}

/* Gives the end of what it wrote. */
static char *copy_from_axis(const tw_walk *walk, int axis, size_t size, const char *from, char *to)
{
    int64_t count = walk->rank ? walk->counts[axis] : 1, stride = walk->strides[axis];
    if (axis + 1 >= walk->rank) {
        copy_row(size, from, stride, to, count);
        return to + count * size;
    }
    for (int64_t i = 0; i < count; i++)
        to = copy_from_axis(walk, axis + 1, size, from + i * stride * (int64_t)size, to);
    return to;
}

void tw_walk_copy(const tw_walk *walk, size_t size, const void *from, void *to)
{
    for (int i = 0; i < walk->rank; i++)
        if (walk->counts[i] == 0)
            return;
    copy_from_axis(walk, 0, size, (const char *)from + walk->offset * size, to);
}

tw_status tw_eval_copy(const tw_node *node, const void *const *in, void *const *out, tw_error *err)
{
    (void)err;
    memcpy(out[0], in[0], tw_tensor_bytes(node->out[0]));
    return TW_OK;
}

tw_status tw_read_index(const tw_tensor *indices, const void *data, int64_t at, int64_t dim,
                        int64_t *out, tw_error *err)
{
    int64_t index = tw_element_int(indices->dtype, data, at);
    TW_REQUIRE(index >= -dim && index < dim,
               "index %" PRId64 " in '%s' is out of range for a dimension of %" PRId64, index,
               indices->name, dim);
    *out = index < 0 ? index + dim : index;
    return TW_OK;
}

tw_fx *tw_fx_run(tw_fx_builder *b, tw_fx *x, int axis, int64_t start, int64_t step, int64_t count)
{
    if (!x)
        return NULL;
    int64_t starts[TW_MAX_RANK] = {0}, steps[TW_MAX_RANK];
    for (int i = 0; i < TW_MAX_RANK; i++)
        steps[i] = i == axis && step ? step : 1;
    starts[axis] = start;
    tw_shape shape = x->shape;
    shape.dims[axis] = step ? count : 1;
    tw_fx *slice = tw_fx_slice(b, x, starts, steps, &shape);
    shape.dims[axis] = count;
    return tw_fx_expand(b, slice, &shape);
}

static int64_t run_length(const int32_t *positions, int64_t count)
{
    int64_t length = tw_min(count, 2);
    while (length < count &&
           positions[length] - positions[length - 1] == positions[1] - positions[0])
        length++;
    return length;
}

tw_fx *tw_fx_pick(tw_fx_builder *b, tw_fx *x, int axis, const int32_t *positions, int64_t count)
{
    tw_fx *runs[MAX_RUNS];
    int run_count = 0;
    for (int64_t at = 0, length; at < count; at += length) {
        if (run_count == MAX_RUNS)
            return tw_fx_gather(
                b, x, tw_fx_constant(b, TW_FX_I32, &(tw_shape){1, {count}}, positions), axis);
        length = run_length(positions + at, count - at);
        int64_t step = length > 1 ? positions[at + 1] - positions[at] : 1;
        runs[run_count++] = tw_fx_run(b, x, axis, positions[at], step, length);
    }
    return tw_fx_concat(b, runs, run_count, axis);
}

tw_status tw_lower_moved(tw_lowering *l, const tw_node *node, tw_fixed like, tw_fx *value)
{
    tw_lower_result(l, node->out[0], like,
                    tw_fx_reshape(tw_lower_builder(l), value, &node->out[0]->shape));
    return TW_OK;
}

tw_fx *tw_lower_counting(tw_lowering *l, int64_t count, int64_t step, int trailing)
{
    int32_t *numbers = tw_lower_alloc(l, count, sizeof *numbers);
    for (int64_t i = 0; i < count; i++)
        numbers[i] = (int32_t)(i * step);
    tw_shape shape = {1 + trailing, {count, 1, 1, 1, 1, 1, 1, 1}};
    return tw_lower_checked(l, tw_fx_constant(tw_lower_builder(l), TW_FX_I32, &shape, numbers));
}

tw_fx *tw_lower_reshape(tw_lowering *l, tw_fx *x, tw_shape shape)
{
    return tw_lower_checked(l, tw_fx_reshape(tw_lower_builder(l), x, &shape));
}

#include "compile/view.h"

#include <stdlib.h>

tw_order tw_order_row_major(void)
{
    tw_order order;
    for (int i = 0; i < TW_MAX_RANK; i++)
        order.axes[i] = i;
    return order;
}

tw_order tw_order_move(tw_order order, int axis, int place)
{
    tw_order moved;
    for (int from = 0, to = 0; to < TW_MAX_RANK; to++) {
        if (to == place) {
            moved.axes[to] = axis;
            continue;
        }
        from += order.axes[from] == axis;
        moved.axes[to] = order.axes[from++];
    }
    return moved;
}

tw_order tw_view_order(const tw_view *view)
{
    /* Axes whose stride says nothing keep their places, and the others are sorted among theirs. */
    tw_order order = tw_order_row_major();
    int places[TW_MAX_RANK], count = 0;
    for (int axis = 0; axis < view->shape.rank; axis++)
        if (tw_view_words(view, axis) > 1 && view->strides[axis] != 0)
            places[count++] = axis;
    for (int i = 1; i < count; i++)
        for (int j = i; j > 0; j--) {
            int outer = order.axes[places[j - 1]], inner = order.axes[places[j]];
            if (llabs(view->strides[outer]) >= llabs(view->strides[inner]))
                break;
            order.axes[places[j - 1]] = inner;
            order.axes[places[j]] = outer;
        }
    return order;
}

int64_t tw_view_words(const tw_view *view, int axis)
{
    int64_t extent = view->shape.dims[axis];
    return axis == view->packed ? tw_ceil_div(extent, 4) : extent;
}

tw_view tw_view_dense(const tw_shape *shape, int packed, tw_order order, int64_t *bytes)
{
    tw_view view = {.shape = *shape, .packed = packed};
    *bytes = 4;
    for (int i = shape->rank - 1; i >= 0; i--) {
        view.strides[order.axes[i]] = *bytes;
        *bytes *= tw_view_words(&view, order.axes[i]);
    }
    return view;
}

bool tw_view_equal(const tw_view *a, const tw_view *b)
{
    if (a->buffer != b->buffer || a->offset != b->offset || a->packed != b->packed ||
        !tw_shape_equal(&a->shape, &b->shape))
        return false;
    for (int axis = 0; axis < a->shape.rank; axis++)
        if (tw_view_words(a, axis) > 1 && a->strides[axis] != b->strides[axis])
            return false;
    return true;
}

/* A packed axis of one element can become any other axis of one element. */
static bool repack_unit_axis(const tw_view *view, tw_view *out)
{
    for (int axis = 0; axis < out->shape.rank; axis++)
        if (out->shape.dims[axis] == 1 && (out->packed == TW_WIDE || axis == view->packed))
            out->packed = axis;
    return out->packed != TW_WIDE;
}

static int next_outer_axis(const tw_shape *shape, int axis)
{
    do
        axis--;
    while (axis > 0 && shape->dims[axis] == 1);
    return axis;
}

bool tw_view_reshape(const tw_view *view, const tw_shape *shape, tw_view *out)
{
    tw_view result = {view->buffer, view->offset, *shape, .packed = TW_WIDE};
    /* From the inside out, new axes are cut from a run of `left` elements, `stride` bytes apart. */
    int old = view->shape.rank;
    int64_t left = 1, stride = 0;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        int64_t extent = shape->dims[axis];
        if (extent == 1)
            continue;
        bool packed = false;
        if (left == 1) {
            old = next_outer_axis(&view->shape, old);
            packed = old == view->packed;
            left = view->shape.dims[old];
            stride = packed ? view->strides[old] / 4 : view->strides[old];
            if (packed && extent != left && (extent % 4 || left % 4))
                return false;
        }
        while (left % extent) {
            old = next_outer_axis(&view->shape, old);
            if (old == view->packed || view->strides[old] != left * stride)
                return false;
            left *= view->shape.dims[old];
        }
        if (packed)
            result.packed = axis;
        result.strides[axis] = packed ? 4 * stride : stride;
        stride *= extent;
        left /= extent;
    }
    if (view->packed != TW_WIDE && result.packed == TW_WIDE && !repack_unit_axis(view, &result))
        return false;
    *out = result;
    return true;
}

tw_view tw_view_transpose(const tw_view *view, const int *perm)
{
    tw_view result = *view;
    for (int axis = 0; axis < view->shape.rank; axis++) {
        result.shape.dims[axis] = view->shape.dims[perm[axis]];
        result.strides[axis] = view->strides[perm[axis]];
        if (perm[axis] == view->packed)
            result.packed = axis;
    }
    return result;
}

bool tw_view_slice(const tw_view *view, const int64_t *start, const int64_t *step,
                   const tw_shape *shape, tw_view *out)
{
    tw_view result = *view;
    result.shape = *shape;
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t by = step && shape->dims[axis] > 1 ? step[axis] : 1;
        bool packed = axis == view->packed;
        if (packed && (start[axis] % 4 || by != 1))
            return false;
        result.offset += (packed ? start[axis] / 4 : start[axis]) * view->strides[axis];
        result.strides[axis] *= by;
    }
    *out = result;
    return true;
}

bool tw_view_expand(const tw_view *view, const tw_shape *shape, tw_view *out)
{
    tw_view result = *view;
    result.shape = *shape;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (axis < view->shape.rank && view->shape.dims[axis] == shape->dims[axis])
            continue;
        if (axis == view->packed)
            return false;
        result.strides[axis] = 0;
    }
    *out = result;
    return true;
}

bool tw_view_move(const tw_view *from, const tw_fx *value, tw_view *out)
{
    switch (value->op) {
    case TW_FX_RESHAPE:
        return tw_view_reshape(from, &value->shape, out);
    case TW_FX_SLICE:
        return tw_view_slice(from, value->start, value->step, &value->shape, out);
    case TW_FX_EXPAND:
        return tw_view_expand(from, &value->shape, out);
    default:
        *out = tw_view_transpose(from, value->perm);
        return true;
    }
}

/* The sliding window of a convolution or a pool. */
#include "ops/window.h"

#include <stdlib.h>

static const int64_t largest_value = 1 << 20;

/* `count` values, which keep what they hold when the attribute is absent. */
static tw_status read_list(const tw_node *node, const char *name, int count, int64_t least,
                           int64_t *values, tw_error *err)
{
    const tw_attr *attr = tw_attr_find(node, name, TW_ATTR_INTS);
    if (!attr || attr->count == 0)
        return TW_OK;
    /* Some exporters write output_shape with the batch and channels before it. */
    int skipped = strcmp(name, "output_shape") == 0 && attr->count == count + 2 ? 2 : 0;
    TW_REQUIRE(attr->count == count + skipped, "'%s' has %d values, and needs %d", name,
               attr->count, count);
    for (int i = 0; i < count; i++) {
        values[i] = attr->ints[skipped + i];
        TW_REQUIRE(values[i] >= least && values[i] <= largest_value,
                   "'%s' holds %" PRId64 ", which is not from %" PRId64 " to %" PRId64, name,
                   values[i], least, largest_value);
    }
    return TW_OK;
}

typedef enum auto_padding { EXPLICIT, VALID, SAME_UPPER, SAME_LOWER } auto_padding;

static int64_t extent_of(const tw_window_axis *a)
{
    return (a->size - 1) * a->dilation + 1;
}

static void split_padding(tw_window_axis *a, int64_t total, bool more_after)
{
    int64_t half = total >> 1;
    a->before = more_after ? half : total - half;
    a->after = total - a->before;
}

static tw_status size_result(tw_window_axis *a, auto_padding kind, bool rounds_up, tw_error *err)
{
    if (kind >= SAME_UPPER) {
        a->out = tw_ceil_div(a->in, a->stride);
        split_padding(a, tw_max((a->out - 1) * a->stride + extent_of(a) - a->in, 0),
                      kind == SAME_UPPER);
        return TW_OK;
    }
    int64_t travel = a->in + a->before + a->after - extent_of(a) + (rounds_up ? a->stride - 1 : 0);
    TW_REQUIRE(travel >= 0, "its window of %" PRId64 " is larger than its padded input of %" PRId64,
               extent_of(a), a->in + a->before + a->after);
    a->out = travel / a->stride + 1;
    if (rounds_up && a->out > 1 && (a->out - 1) * a->stride >= a->in + a->before)
        a->out--;
    return TW_OK;
}

/* `wanted` is the size that output_shape asks for, or 0. */
static tw_status size_transposed(tw_window_axis *a, auto_padding kind, int64_t extra,
                                 int64_t wanted, tw_error *err)
{
    a->out = a->in;
    int64_t full = (a->out - 1) * a->stride + extent_of(a) + extra;
    if (!wanted && kind >= SAME_UPPER)
        wanted = tw_min(a->out * a->stride, full); /* as onnxruntime and ONNX's inference have it */
    if (wanted)
        split_padding(a, tw_max(full - wanted, 0), kind == SAME_UPPER);
    a->in = wanted ? wanted : full - a->before - a->after;
    TW_REQUIRE(a->in > 0 && a->in <= TW_MAX_ELEMENTS, "its result would have a side of %" PRId64,
               a->in);
    return TW_OK;
}

tw_status tw_read_window(const tw_node *node, tw_window *window, tw_error *err)
{
    const tw_shape *shape = &node->in[0]->shape;
    const tw_tensor *weights = tw_node_input(node, 1);
    int rank = shape->rank - 2;
    TW_REQUIRE(rank >= 1, "its input is %s, with no spatial axis", tw_shape_format(shape).text);
    if (rank > TW_WINDOW_AXES)
        return tw_fail(err, TW_ERROR_UNSUPPORTED, "it has more than 3 spatial axes");
    TW_REQUIRE(!weights || weights->shape.rank == shape->rank,
               "its weights are %s, for an input of %s", tw_shape_format(&weights->shape).text,
               tw_shape_format(shape).text);

    int64_t sizes[3] = {0}, strides[3] = {1, 1, 1}, dilations[3] = {1, 1, 1}, pads[6] = {0};
    int64_t extra[3] = {0}, wanted[3] = {0};
    int kind = EXPLICIT;
    for (int i = 0; weights && i < rank; i++)
        sizes[i] = weights->shape.dims[2 + i];
    if (*tw_attr_string(node, "auto_pad", ""))
        TW_TRY(tw_read_choice(node, "auto_pad",
                              TW_CHOICES("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"), &kind,
                              err));
    TW_TRY(read_list(node, "kernel_shape", rank, 1, sizes, err));
    TW_TRY(read_list(node, "strides", rank, 1, strides, err));
    TW_TRY(read_list(node, "dilations", rank, 1, dilations, err));
    TW_TRY(read_list(node, "output_padding", rank, 0, extra, err));
    TW_TRY(read_list(node, "output_shape", rank, 1, wanted, err));
    if (kind == EXPLICIT)
        TW_TRY(read_list(node, "pads", 2 * rank, 0, pads, err));

    *window = (tw_window){.in_count = 1, .out_count = 1, .taps = 1};
    for (int axis = 0; axis < TW_WINDOW_AXES; axis++) {
        tw_window_axis *a = &window->axes[axis];
        int i = axis - (TW_WINDOW_AXES - rank);
        *a = (tw_window_axis){1, 1, 1, 1, 1, 0, 0};
        if (i < 0)
            continue;
        TW_REQUIRE(sizes[i] > 0 && (!weights || sizes[i] == weights->shape.dims[2 + i]),
                   "its kernel_shape is missing, empty, or not that of its weights");
        *a = (tw_window_axis){shape->dims[2 + i], 0,       sizes[i],      strides[i],
                              dilations[i],       pads[i], pads[rank + i]};
        if (tw_node_is(node, "ConvTranspose"))
            TW_TRY(size_transposed(a, kind, extra[i], wanted[i], err));
        else
            TW_TRY(size_result(a, kind, tw_attr_int(node, "ceil_mode", 0), err));
        window->in_count *= a->in;
        window->out_count *= a->out;
        window->taps *= a->size;
        TW_REQUIRE(tw_max(tw_max(window->in_count, window->out_count), window->taps) <=
                       TW_MAX_ELEMENTS,
                   "its window or its result has more than 2^31 elements");
    }
    return TW_OK;
}

tw_window tw_window_of(const tw_node *node)
{
    tw_window window = {0};
    tw_error ignored;
    tw_read_window(node, &window, &ignored);
    return window;
}

tw_shape tw_window_result(const tw_node *node, const tw_window *window, int64_t channels)
{
    tw_shape shape = node->in[0]->shape;
    shape.dims[1] = channels;
    for (int i = 2; i < shape.rank; i++) {
        const tw_window_axis *a = &window->axes[TW_WINDOW_AXES - shape.rank + i];
        shape.dims[i] = tw_node_is(node, "ConvTranspose") ? a->in : a->out;
    }
    return shape;
}

static int64_t position(const tw_window_axis *a, int64_t out, int64_t tap)
{
    return out * a->stride + tap * a->dilation - a->before;
}

tw_span *tw_window_spans(const tw_window *window)
{
    const tw_window_axis *d = &window->axes[0], *h = &window->axes[1], *w = &window->axes[2];
    int64_t rows = d->out * h->out;
    tw_span *spans = calloc(rows * window->taps + 1, sizeof *spans);
    for (int64_t row = 0; spans && row < rows; row++) {
        for (int64_t tap = 0; tap < window->taps; tap++) {
            int64_t z = position(d, row / h->out, tap / w->size / h->size);
            int64_t y = position(h, row % h->out, tap / w->size % h->size);
            int64_t x = position(w, 0, tap % w->size);
            int64_t first = tw_ceil_div(tw_max(-x, 0), w->stride);
            int64_t end = tw_min(tw_ceil_div(tw_max(w->in - x, 0), w->stride), w->out);
            if (z >= 0 && z < d->in && y >= 0 && y < h->in && first < end)
                spans[row * window->taps + tap] =
                    (tw_span){(z * h->in + y) * w->in + x, first, end};
        }
    }
    return spans;
}

int64_t tw_window_place(const tw_window *window, int axis, int64_t out, int64_t tap)
{
    for (int later = TW_WINDOW_AXES - 1; later > axis; later--) {
        out /= window->axes[later].out;
        tap /= window->axes[later].size;
    }
    const tw_window_axis *a = &window->axes[axis];
    return position(a, out % a->out, tap % a->size);
}

int64_t tw_window_reach(const tw_window_axis *axis)
{
    return (axis->out - 1) * axis->stride + extent_of(axis);
}

tw_fx_window tw_window_primitive(const tw_window *window)
{
    const tw_window_axis *h = &window->axes[1], *w = &window->axes[2];
    return (tw_fx_window){{h->size, w->size},
                          {h->stride, w->stride},
                          {h->dilation, w->dilation},
                          {h->before, w->before}};
}

tw_fx *tw_as_planes(tw_lowering *l, tw_fx *value)
{
    const int64_t *dims = value->shape.dims;
    if (value->shape.rank != 3)
        return value;
    tw_shape planes = {4, {dims[0], dims[1], 1, dims[2]}};
    return tw_lower_checked(l, tw_fx_reshape(tw_lower_builder(l), value, &planes));
}

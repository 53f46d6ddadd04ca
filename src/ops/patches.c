/*
 * Operators with a window that no primitive slides. A constant table says which pixel each tap of
 * each window reads, and a Gather lays those *patches* out.
 */
#include "ops/rewrites.h"
#include "ops/window.h"

/* The pixel of a channel that a tap reads, or -1 in the padding. */
static int64_t pixel_of(const tw_window *w, int64_t window, int64_t tap)
{
    int64_t pixel = 0;
    for (int axis = 0; axis < TW_WINDOW_AXES; axis++) {
        int64_t place = tw_window_place(w, axis, window, tap);
        if (place < 0 || place >= w->axes[axis].in)
            return -1;
        pixel = pixel * w->axes[axis].in + place;
    }
    return pixel;
}

/*
 * By tap and window, the pixel; or, if `is_inverse`, by tap and pixel, the window. Where there is
 * none it has one past the last.
 */
static tw_status tap_table(tw_steps *s, const tw_window *w, bool is_inverse, tw_tensor **out,
                           tw_error *err)
{
    int64_t columns = is_inverse ? w->in_count : w->out_count;
    TW_SUPPORT(w->taps * tw_max(w->in_count, w->out_count) <= TW_MOST_PAIRS,
               "its windows have more than the limit of 2^26 taps in a channel");
    TW_TRY(tw_step_table(s, TW_INT64, TW_DIMS(w->taps, columns), out, err));
    for (int64_t tap = 0; tap < w->taps; tap++) {
        int64_t *row = (int64_t *)(*out)->data + tap * columns;
        for (int64_t i = 0; i < columns; i++)
            row[i] = is_inverse ? w->out_count : w->in_count;
        for (int64_t window = 0; window < w->out_count; window++) {
            int64_t pixel = pixel_of(w, window, tap);
            if (pixel >= 0)
                row[is_inverse ? pixel : window] = is_inverse ? window : pixel;
        }
    }
    return TW_OK;
}

static tw_tensor *flat_channels(tw_steps *s, tw_tensor *x)
{
    return tw_step_reshape(s, x, TW_DIMS(x->shape.dims[0], x->shape.dims[1], -1));
}

/* [batch, channels, the table's two axes] */
static tw_tensor *patches_of(tw_steps *s, tw_tensor *x, tw_tensor *table, double fill)
{
    return tw_step_gather(s, tw_step_pad(s, flat_channels(s, x), 2, 0, 1, fill), table, 2);
}

static tw_status convolve_by_product(tw_steps *s, tw_tensor *x, tw_tensor *weights, tw_tensor **out,
                                     tw_error *err)
{
    const tw_node *node = s->node;
    bool is_transposed = tw_node_is(node, "ConvTranspose");
    int64_t groups = tw_attr_int(node, "group", 1);
    TW_REQUIRE(groups > 0 && groups <= x->shape.dims[1], "its groups do not divide its channels");
    tw_window w;
    tw_tensor *table;
    TW_TRY(tw_read_window(node, &w, err));
    TW_TRY(tap_table(s, &w, is_transposed, &table, err));
    const int64_t *dims = weights->shape.dims;
    int64_t filters = is_transposed ? dims[1] * groups : dims[0];
    weights = tw_step_reshape(s, weights, TW_DIMS(groups, -1, dims[1], w.taps));
    weights = is_transposed ? tw_step_move_axis(s, weights, 2, 1) : weights;
    weights = tw_step_reshape(s, weights, TW_DIMS(groups, filters / groups, -1));
    x = tw_step_reshape(s, patches_of(s, x, table, 0),
                        TW_DIMS(x->shape.dims[0], groups, -1, table->shape.dims[1]));
    *out = tw_step_reshape(s, tw_step_binary(s, "MatMul", weights, x),
                           tw_window_result(node, &w, filters));
    return TW_OK;
}

static tw_status convolve_volume(tw_steps *s, tw_error *err)
{
    const tw_window_axis depth = tw_window_of(s->node).axes[0], single = {1, 1, 1, 1, 1, 0, 0};
    tw_window line = {{single, single, depth}, depth.in, depth.out, depth.size};
    tw_tensor *table;
    TW_TRY(tap_table(s, &line, tw_node_is(s->node, "ConvTranspose"), &table, err));
    return tw_steps_give(s, 0, tw_step_conv_3d(s, tw_step_move_axis(s, table, 0, 1)));
}

tw_status tw_expand_conv(tw_steps *s, tw_error *err)
{
    const tw_node *node = s->node;
    tw_tensor *x = node->in[0], *weights = node->in[1], *bias = tw_node_input(node, 2), *y;
    if (x->dtype != TW_FLOAT || weights->dtype != TW_FLOAT || x->shape.rank > 2 + TW_WINDOW_AXES)
        return TW_OK;
    if (!tw_comes_from_constants(weights))
        TW_TRY(convolve_by_product(s, x, weights, &y, err));
    else if (bias && !tw_comes_from_constants(bias))
        y = tw_step(s, node->op_type, TW_IN(x, weights), tw_steps_own_attrs(s, NULL));
    else
        return x->shape.rank == 2 + TW_WINDOW_AXES ? convolve_volume(s, err) : TW_OK;
    bias = bias ? tw_step_column(s, bias, x->shape.rank - 2) : NULL;
    return tw_steps_give(s, 0, tw_step_add(s, y, bias));
}

static tw_status expand_conv_of_bytes(tw_steps *s, tw_error *err)
{
    const tw_node *node = s->node;
    tw_tensor *x = tw_step_centered(s, node->in[0], tw_node_input(node, 2), 1), *y;
    tw_tensor *weights = tw_step_centered(s, node->in[1], tw_node_input(node, 3), 0);
    TW_TRY(convolve_by_product(s, x, weights, &y, err));
    return tw_steps_give(s, 0, y);
}

/* The same pixel, where the first spatial axis runs fastest. */
static int64_t in_column_order(const tw_window *w, int64_t pixel)
{
    int64_t turned = 0;
    for (int axis = TW_WINDOW_AXES - 1; axis >= 0; pixel /= w->axes[axis--].in)
        turned = turned * w->axes[axis].in + pixel % w->axes[axis].in;
    return turned;
}

/* A tap in the padding repeats one inside, and so never wins against it. */
static void move_taps_inside(const tw_window *w, int64_t *pixels)
{
    for (int64_t window = 0; window < w->out_count; window++) {
        int64_t *column = pixels + window, first = 0;
        while (first + 1 < w->taps && column[first * w->out_count] == w->in_count)
            first++;
        int64_t inside = tw_min(column[first * w->out_count], w->in_count - 1);
        for (int64_t tap = 0; tap < w->taps; tap++)
            if (column[tap * w->out_count] == w->in_count)
                column[tap * w->out_count] = inside;
    }
}

/* Where each channel starts among all of a tensor's elements: [batch, channels, 1]. */
static tw_tensor *channel_starts(tw_steps *s, const tw_shape *shape, int64_t pixels)
{
    tw_tensor *channels = tw_step_positions(s, shape->dims[0] * shape->dims[1], 0);
    channels = tw_step_reshape(s, channels, TW_DIMS(shape->dims[0], shape->dims[1], 1));
    return tw_step_number(s, "Mul", channels, (double)pixels);
}

static tw_status pool_with_indices(tw_steps *s, tw_error *err)
{
    const tw_node *node = s->node;
    tw_tensor *x = node->in[0], *table, *names;
    tw_window w;
    TW_TRY(tw_read_window(node, &w, err));
    TW_TRY(tap_table(s, &w, false, &table, err));
    TW_TRY(tw_step_table(s, TW_INT64, TW_DIMS(w.taps * w.out_count), &names, err));
    int64_t *pixels = table->data;
    move_taps_inside(&w, pixels);
    bool by_columns = tw_attr_int(node, "storage_order", 0);
    for (int64_t i = 0; w.in_count && i < names->shape.dims[0]; i++)
        ((int64_t *)names->data)[i] = by_columns ? in_column_order(&w, pixels[i]) : pixels[i];

    tw_tensor *patches = tw_step_gather(s, flat_channels(s, x), table, 2);
    tw_tensor *tap =
        tw_step(s, "ArgMax", TW_IN(patches), TW_ATTRS(TW_INT("axis", 2), TW_INT("keepdims", 0)));
    tw_tensor *entry = tw_step_number(s, "Mul", tap, (double)w.out_count);
    entry = tw_step_add(s, entry, tw_step_positions(s, w.out_count, 0));
    tw_tensor *indices = tw_step_gather(s, names, entry, 0);
    indices = tw_step_add(s, indices, channel_starts(s, &x->shape, w.in_count));
    tw_steps_give(s, 1, tw_step_reshape(s, indices, tw_window_result(node, &w, x->shape.dims[1])));
    return tw_steps_give(s, 0, tw_step(s, "MaxPool", TW_IN(x), tw_steps_own_attrs(s, "storage")));
}

tw_status tw_expand_pool(tw_steps *s, tw_error *err)
{
    if (tw_node_is(s->node, "MaxPool") && s->node->out_count > 1 && s->node->out[1])
        return pool_with_indices(s, err);
    bool has_depth = s->node->in[0]->shape.rank == 2 + TW_WINDOW_AXES;
    tw_window w;
    TW_TRY(tw_read_window(s->node, &w, err));
    return has_depth ? tw_steps_give(s, 0, tw_step_pool_3d(s)) : TW_OK;
}

static tw_status expand_lp_pool(tw_steps *s, tw_error *err)
{
    tw_window w;
    TW_TRY(tw_read_window(s->node, &w, err));
    double p = (double)tw_attr_int(s->node, "p", 2);
    tw_tensor *x = tw_step_number(s, "Pow", tw_step_unary(s, "Abs", s->node->in[0]), p);
    int axes = s->node->in[0]->shape.rank - 2;
    int64_t sizes[TW_WINDOW_AXES], strides[TW_WINDOW_AXES], dilations[TW_WINDOW_AXES];
    bool is_dilated = false;
    for (int i = 0; i < axes; i++) {
        const tw_window_axis *a = &w.axes[TW_WINDOW_AXES - axes + i];
        x = tw_step_pad(s, x, 2 + i, a->before, tw_max(tw_window_reach(a) - a->before - a->in, 0),
                        0);
        sizes[i] = a->size;
        strides[i] = a->stride;
        is_dilated |= (dilations[i] = a->dilation) > 1;
    }
    x = tw_step(s, "AveragePool", TW_IN(x),
                TW_ATTRS(TW_LIST("kernel_shape", sizes, axes), TW_LIST("strides", strides, axes),
                         TW_LIST(is_dilated ? "dilations" : NULL, dilations, axes)));
    x = tw_step_number(s, "Mul", x, (double)w.taps);
    return tw_steps_give(s, 0, tw_step_number(s, "Pow", x, 1 / p));
}

/* The window that the node's attributes, and `sizes` if not NULL, would slide over `image`. */
static tw_status window_over(tw_steps *s, tw_shape image, const tw_shape *sizes, tw_window *w,
                             tw_error *err)
{
    TW_TRY(tw_check_size(&image, err));
    tw_node pool = *s->node;
    pool.in = (tw_tensor *[]){&(tw_tensor){.shape = image}};
    pool.in_count = 1;
    if (sizes)
        tw_node_set_attr(s->graph, &pool,
                         &(tw_attr)TW_LIST("kernel_shape", sizes->dims, sizes->rank));
    return tw_read_window(&pool, w, err);
}

static tw_status expand_columns(tw_steps *s, tw_error *err)
{
    tw_tensor *x = s->node->in[0], *table;
    tw_shape sides, sizes;
    TW_TRY(tw_read_dims(s->node, 1, &sides, err));
    TW_TRY(tw_read_dims(s->node, 2, &sizes, err));
    TW_SUPPORT(sides.rank <= TW_WINDOW_AXES, "it has more than 3 spatial axes");
    tw_shape image = {2 + sides.rank, {x->shape.dims[0], 1}};
    memcpy(image.dims + 2, sides.dims, sides.rank * sizeof *sides.dims);
    tw_window w;
    TW_TRY(window_over(s, image, &sizes, &w, err));
    TW_REQUIRE(x->shape.rank == 3 && x->shape.dims[1] % w.taps == 0 &&
                   x->shape.dims[2] == w.out_count,
               "columns of %s do not suit its blocks", tw_shape_format(&x->shape).text);
    TW_TRY(tap_table(s, &w, true, &table, err));
    image.dims[1] = x->shape.dims[1] / w.taps;
    tw_tensor *starts =
        tw_step_number(s, "Mul", tw_step_positions(s, w.taps, 1), (double)w.out_count + 1);
    x = tw_step_reshape(s, tw_step_pad(s, x, 2, 0, 1, 0),
                        TW_DIMS(image.dims[0], image.dims[1], -1));
    x = tw_step_gather(s, x, tw_step_add(s, table, starts), 2);
    return tw_steps_give(s, 0, tw_step_reshape(s, tw_step_reduce(s, "ReduceSum", x, 2), image));
}

static int64_t listed(const tw_node *node, const char *name, int index, int64_t fallback)
{
    const tw_attr *list = tw_attr_find(node, name, TW_ATTR_INTS);
    return list && index < list->count ? tw_max(tw_min(list->ints[index], INT32_MAX), 0) : fallback;
}

static tw_status unpooled_shape(const tw_node *node, tw_shape *out, tw_error *err)
{
    *out = node->in[0]->shape;
    if (tw_node_input(node, 2))
        TW_TRY(tw_read_dims(node, 2, out, err));
    for (int i = 0, axes = out->rank - 2; !tw_node_input(node, 2) && i < axes; i++)
        out->dims[2 + i] = (out->dims[2 + i] - 1) * listed(node, "strides", i, 1) +
                           listed(node, "kernel_shape", i, 1) - listed(node, "pads", i, 0) -
                           listed(node, "pads", axes + i, 0);
    return tw_check_size(out, err);
}

/* In a large image, a pixel looks for its index only among the windows that cover it. */
static tw_status expand_unpool(tw_steps *s, tw_error *err)
{
    enum { FEW_PAIRS = 1 << 16 };
    tw_tensor *x = s->node->in[0], *indices = s->node->in[1], *table;
    tw_shape image;
    TW_TRY(unpooled_shape(s->node, &image, err));
    if (tw_shape_count(&image) * tw_shape_count(&x->shape) <= FEW_PAIRS) {
        tw_tensor *zeros = tw_step_filled(s, x->dtype, TW_DIMS(tw_shape_count(&image)), 0);
        indices = tw_step_column(s, indices, 0);
        x = tw_step(s, "ScatterElements", TW_IN(zeros, indices, tw_step_column(s, x, 0)), NULL);
        return tw_steps_give(s, 0, tw_step_reshape(s, x, image));
    }
    tw_window w;
    TW_TRY(window_over(s, image, NULL, &w, err));
    /* The pool may have had a last window that overhangs. */
    for (int i = 2; i < image.rank; i++)
        w.axes[TW_WINDOW_AXES - image.rank + i].out = x->shape.dims[i];
    w.out_count = tw_dims_product(&x->shape, 2, x->shape.rank);
    TW_REQUIRE(image.rank == x->shape.rank && tw_shape_equal(&x->shape, &indices->shape),
               "its input, indices and output shape do not match");
    TW_TRY(tap_table(s, &w, true, &table, err));
    indices =
        tw_step_binary(s, "Sub", flat_channels(s, indices), channel_starts(s, &image, w.in_count));
    tw_tensor *named = patches_of(s, indices, table, -1);
    tw_tensor *is_own = tw_step_binary(s, "Equal", named, tw_step_positions(s, w.in_count, 0));
    tw_tensor *window = tw_step_number(s, "Sub", table, (double)w.out_count);
    window = tw_step_reduce(s, "ReduceMin", tw_step_mask(s, is_own, window, 0), 2);
    window = tw_step_number(s, "Add", window, (double)w.out_count);
    x = tw_step_gather_along(s, tw_step_pad(s, flat_channels(s, x), 2, 0, 1, 0), window, 2);
    return tw_steps_give(s, 0, tw_step_reshape(s, x, image));
}

const tw_op tw_ops_patches[] = {
    {"ConvInteger", TW_REWRITTEN(2, 4, expand_conv_of_bytes), .traits = TW_OP_GIVES_OTHER_TYPE},
    {"LpPool", TW_REWRITTEN(1, 1, expand_lp_pool)},
    {"Col2Im", TW_REWRITTEN(3, 3, expand_columns)},
    {"MaxUnpool", TW_REWRITTEN(2, 3, expand_unpool)},
    {0},
};

#include "compile/sources.h"

#include "compile/weights.h"

/* Fetching a row by itself takes as long as streaming this much. */
enum { SPARSE_BYTES_A_ROW = 16384 };

static int reduced_axis(const tw_fx *reduction)
{
    return __builtin_ctz(reduction->axes);
}

int tw_source_packed_axis(const tw_fx *source, int read, int wanted)
{
    switch (source->op) {
    case TW_FX_CONV:
        return 1;
    case TW_FX_MATMUL:
        return source->shape.rank - 1;
    case TW_FX_WINDOW_SUM:
    case TW_FX_WINDOW_MAX:
        /* Padding takes both of a transfer's bounds, so none is left to clip a last word. */
        return read == 1 || (wanted == 1 && source->shape.dims[1] % 4 == 0) ? 1 : TW_WIDE;
    default: {
        int walked = source->op == TW_FX_GATHER ? source->axis : reduced_axis(source);
        if (read != TW_WIDE && read != walked)
            return read;
        return wanted != walked ? wanted : TW_WIDE;
    }
    }
}

/* A bundle with one word of outputs needs no axis: the channel axis walks the bundles. */
static bool is_one_word(tw_bundles bundles)
{
    return bundles.outputs == 4;
}

int64_t tw_source_groups(const tw_fx *source)
{
    if (!source || source->op != TW_FX_CONV)
        return 1;
    tw_bundles bundles = tw_conv_bundles(source);
    return is_one_word(bundles) ? 1 : bundles.count;
}

tw_order tw_contraction_order(const tw_fx *contraction)
{
    tw_order order = tw_order_row_major();
    if (contraction->op == TW_FX_CONV)
        return order;
    /* Whatever shares one right operand can lie along the PEs, and so goes inside the columns. */
    const tw_shape *right = &contraction->in[1]->shape;
    int place = 0;
    for (int axis = 0; axis < right->rank - 2; axis++)
        if (right->dims[axis] > 1)
            order = tw_order_move(order, axis, place++);
    return tw_order_move(order, right->rank - 1, place);
}

static tw_operand *add_source_operand(tw_nest *nest, const tw_view *view)
{
    const tw_fx *source = nest->kernel->source;
    tw_operand *operand = tw_nest_add_operand(nest, TW_OPERAND_SOURCE, view, source->in[0]->type);
    operand->fill = source->fill;
    return operand;
}

static void add_window_rows(tw_planned_kernel *kernel)
{
    kernel->window_rows = tw_kernel_add_axis(kernel, kernel->source->window.size[0], true);
}

/* The window's columns become the innermost axis, and its rows the next unless they have one. */
static void add_window_dims(tw_nest *nest, tw_operand *operand, const tw_view *view)
{
    tw_planned_kernel *kernel = nest->kernel;
    const tw_fx_window *window = &kernel->source->window;
    if (kernel->window_rows == TW_NO_AXIS)
        add_window_rows(kernel);
    kernel->window_columns = tw_kernel_add_axis(kernel, window->size[1], true);
    for (int i = 0; i < 2; i++) {
        int64_t results = nest->shape.dims[2 + i], stride = window->stride[i];
        int taps = i ? kernel->window_columns : kernel->window_rows;
        tw_dim *dim = tw_operand_add_dim(operand, view, 2 + i);
        dim->offset = -window->pad[i];
        dim->step[nest->axes[2 + i]] = stride;
        dim->step[taps] = window->dilation[i];
        if (window->size[i] == 1 && !tw_dim_is_clipped(nest->kernel, dim)) {
            /* This is only a slice, and what it skips need never be fetched. */
            *dim = (tw_dim){results, .home_stride = stride * dim->stride};
            dim->stride = dim->home_stride;
            dim->step[nest->axes[2 + i]] = 1;
        }
    }
}

static void add_conv(tw_storage *s, tw_nest *nest, const tw_group *group)
{
    tw_planned_kernel *kernel = nest->kernel;
    tw_bundles bundles = tw_conv_bundles(group->source);
    int64_t words = tw_ceil_div(bundles.inputs, 4);
    tw_view view = tw_storage_packed(s, group->source->in[0], 1, tw_order_row_major());
    tw_operand *operand = add_source_operand(nest, &view);
    tw_nest_follow(nest, operand, &view, 0);
    tw_dim *channels = tw_operand_add_dim(operand, &view, 1);
    if (tw_sums_row_by_row(group->source))
        add_window_rows(kernel);
    channels->step[tw_kernel_add_axis(kernel, words, true)] = 1;
    if (bundles.count > 1)
        channels->step[is_one_word(bundles) ? nest->axes[1] : nest->group_axis] = words;
    add_window_dims(nest, operand, &view);
    kernel->serial = nest->axes[1];
    tw_add_constant_weights(s, nest, group, NULL);
}

/* The MAC wants a word's columns side by side, and zeros where the last word is not full. */
static tw_view streamable(tw_storage *s, const tw_fx *right, const tw_view *output)
{
    int inner = right->shape.rank - 2, columns = inner + 1;
    const tw_view *view = &s->views[right->id];
    bool fits = view->buffer && view->buffer != output->buffer && view->packed == inner &&
                view->strides[columns] == 4 && right->shape.dims[inner] % 4 == 0;
    return fits ? *view : tw_storage_repack(s, right, inner, tw_order_row_major());
}

static void add_matmul(tw_storage *s, tw_nest *nest, const tw_group *group, const tw_view *output)
{
    tw_planned_kernel *kernel = nest->kernel;
    const tw_fx *matmul = group->source;
    int last = matmul->shape.rank - 1;
    tw_view left = tw_storage_packed(s, matmul->in[0], last, tw_contraction_order(matmul));
    const int32_t *factors = tw_find_factors(s->plan, matmul);
    int64_t words = tw_view_words(&left, last);
    int runs = factors ? tw_kernel_add_axis(kernel, words / TW_FACTORED_WORDS, true) : TW_NO_AXIS;
    int inner = tw_kernel_add_axis(kernel, factors ? TW_FACTORED_WORDS : words, true);
    tw_operand *operand = add_source_operand(nest, &left);
    for (int axis = 0; axis < last; axis++)
        tw_nest_follow(nest, operand, &left, axis);
    tw_dim *depth = tw_operand_add_dim(operand, &left, last);
    depth->step[inner] = 1;
    depth->step[runs] = factors ? TW_FACTORED_WORDS : 0;
    kernel->serial = nest->axes[last];
    if (tw_has_constant_weights(matmul)) {
        tw_add_constant_weights(s, nest, group, factors);
        return;
    }

    tw_view right = streamable(s, matmul->in[1], output);
    operand = tw_nest_add_operand(nest, TW_OPERAND_WEIGHTS, &right, TW_FX_I32);
    for (int axis = 0; axis < last - 1; axis++)
        tw_nest_follow(nest, operand, &right, axis);
    tw_operand_add_dim(operand, &right, last - 1)->step[inner] = 1;
    tw_nest_follow_words(nest, tw_operand_add_dim(operand, &right, last), 4);
}

static void add_window(tw_nest *nest, const tw_view *view)
{
    tw_operand *operand = add_source_operand(nest, view);
    tw_nest_follow(nest, operand, view, 0);
    tw_nest_follow(nest, operand, view, 1);
    add_window_dims(nest, operand, view);
}

/* Adds a source that follows the result along all axes but one, and gives that dimension. */
static tw_dim *add_walked(tw_nest *nest, const tw_fx *value, const tw_view *view, int walked)
{
    tw_operand *operand = tw_nest_add_operand(nest, TW_OPERAND_SOURCE, view, value->type);
    for (int axis = 0; axis < view->shape.rank; axis++)
        if (axis != walked)
            tw_nest_follow(nest, operand, view, axis);
    return tw_operand_add_dim(operand, view, walked);
}

static void add_gather(tw_storage *s, tw_nest *nest, const tw_view *view)
{
    const tw_fx *gather = nest->kernel->source;
    int serial = nest->kernel->serial = nest->axes[gather->axis];
    tw_dim *looked_up = add_walked(nest, gather->in[0], view, gather->axis);
    looked_up->step[serial] = 1;
    looked_up->whole = looked_up->indirect = true;
    tw_operand *rows = nest->kernel->operands;
    bool picks_columns = rows->dim_count == 2 && looked_up->stride == 4;
    rows->sparse =
        view->buffer->role == TW_BUFFER_CONSTANT && !tw_operand_varies(rows, TW_BYTE_AXIS) &&
        (picks_columns || looked_up->stride * looked_up->extent == view->buffer->bytes) &&
        view->buffer->bytes > SPARSE_BYTES_A_ROW * gather->shape.dims[gather->axis];

    tw_view indices = tw_storage_wide(s, gather->in[1]);
    tw_operand *operand = tw_nest_add_operand(nest, TW_OPERAND_INDICES, &indices, TW_FX_I32);
    tw_operand_add_dim(operand, &indices, 0)->step[serial] = 1;
}

/* What a prologue reads along the reduced axis. Its other operands are those of the epilogue. */
static void add_terms(tw_storage *s, tw_nest *nest, const tw_group *group)
{
    tw_planned_kernel *kernel = nest->kernel;
    int walked = reduced_axis(group->source);
    int terms = tw_kernel_add_axis(kernel, group->source->in[0]->shape.dims[walked], true);
    for (int i = 0; i < group->inputs.count; i++) {
        const tw_fx *input = group->inputs.items[i];
        if (input->shape.dims[walked] == 1)
            continue;
        tw_view view =
            tw_storage_readable(s, input, tw_nest_packing(nest, input), tw_order_row_major());
        *TW_PUSH(nest->plan->arena, kernel->leaves, kernel->leaf_count) =
            (tw_leaf){input, kernel->operand_count, 0};
        add_walked(nest, input, &view, walked)->step[terms] = 1;
    }
}

void tw_add_source(tw_storage *s, tw_nest *nest, const tw_group *group, const tw_view *output)
{
    const tw_fx *source = group->source;
    nest->kernel->multiplies = tw_is_contraction(source);
    if (source->op == TW_FX_CONV) {
        add_conv(s, nest, group);
        return;
    }
    if (source->op == TW_FX_MATMUL) {
        add_matmul(s, nest, group, output);
        return;
    }
    if (group->prologue.count) {
        add_terms(s, nest, group);
        return;
    }
    tw_view view = tw_storage_readable(s, source->in[0], nest->packed, tw_order_row_major());
    if (source->op == TW_FX_WINDOW_SUM || source->op == TW_FX_WINDOW_MAX) {
        add_window(nest, &view);
    } else if (source->op == TW_FX_GATHER) {
        add_gather(s, nest, &view);
    } else {
        tw_dim *walked = add_walked(nest, source->in[0], &view, reduced_axis(source));
        walked->step[tw_kernel_add_axis(nest->kernel, walked->extent, true)] = 1;
    }
    bool sums = source->op == TW_FX_WINDOW_SUM || source->op == TW_FX_REDUCE_SUM;
    if (sums && view.packed != TW_WIDE)
        tw_add_unit_weights(nest);
}

#include "passes/fold.h"

#include "onnx/inline.h"
#include "passes/rewrite.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_STEPS = 1 << 18, AXES_AS_INPUT_OPSET = 18 };

tw_steps tw_steps_before(tw_folder *f, tw_node *node)
{
    tw_tensor **results = TW_NEW(&f->graph->arena, tw_tensor *, node->out_count);
    return (tw_steps){f, f->graph, node, results, .error = {TW_OK}};
}

bool tw_steps_want(const tw_steps *s, int index)
{
    const tw_tensor *output = index < s->node->out_count ? s->node->out[index] : NULL;
    return output && (output->user_count || tw_is_pinned(output));
}

tw_status tw_steps_give(tw_steps *s, int index, tw_tensor *value)
{
    if (index < s->node->out_count)
        s->results[index] = value;
    return TW_OK;
}

tw_status tw_steps_require_device(const tw_steps *s, tw_error *err)
{
    if (s->folder->selections)
        return TW_OK;
    return tw_fail(err, TW_ERROR_UNSUPPORTED, "it is rewritten only when the model is compiled");
}

tw_status tw_steps_require_rounds(int64_t rounds, tw_error *err)
{
    if (rounds <= TW_MOST_UNROLLED)
        return TW_OK;
    return tw_fail(err, TW_ERROR_UNSUPPORTED,
                   "the device unrolls it, and it has more than the limit of %d rounds",
                   TW_MOST_UNROLLED);
}

static tw_status spend_steps(tw_steps *s, int64_t count, tw_error *err)
{
    if ((s->folder->steps += count) <= MOST_STEPS)
        return TW_OK;
    return tw_fail(err, TW_ERROR_UNSUPPORTED,
                   "the model's rewrites are beyond the limit of %d nodes", MOST_STEPS);
}

static tw_tensor *add_constant(tw_steps *s, tw_dtype dtype, const tw_shape *shape, const void *data)
{
    const char *name = tw_derived_name(s->graph, s->node, "constant");
    return tw_graph_add_constant(s->graph, name, dtype, shape, data);
}

/* Any axis may be asked of it, and no dimension is 0. */
static tw_tensor *stand_in(tw_steps *s)
{
    return add_constant(s, TW_FLOAT, &TW_DIMS(1, 1, 1, 1, 1, 1, 1, 1), NULL);
}

static tw_status resolve_step(tw_steps *s, tw_node *step, tw_error *err)
{
    TW_TRY(spend_steps(s, 1, err));
    tw_status status = tw_resolve_node(s->folder, step, err);
    if (status == TW_OK && step->unresolved)
        status = tw_fail(err, TW_ERROR_UNSUPPORTED, "%s", step->unresolved);
    return status == TW_OK ? TW_OK : tw_error_wrap(err, "its step %s", step->op_type);
}

void tw_step_with_outputs(tw_steps *s, const char *domain, const char *op_type, tw_step_inputs in,
                          const tw_attr *attrs, tw_tensor **out, int out_count)
{
    tw_graph *graph = s->graph;
    if (!tw_steps_failed(s)) {
        for (int i = 0; i < out_count; i++)
            out[i] = tw_graph_add_tensor(graph, tw_derived_name(graph, s->node, op_type), 0, NULL);
        while (in.count && !in.at[in.count - 1])
            in.count--;
        const char *name = tw_arena_printf(&graph->arena, "%s/%s", s->node->name, op_type);
        tw_node *step =
            tw_graph_add_node(graph, s->node, op_type, name, in.at, in.count, out, out_count);
        step->domain = domain;
        step->opset = tw_graph_import(graph, domain, 1);
        step->op = tw_op_find(domain, op_type);
        for (int i = 0; i < in.count; i++)
            tw_use(graph, step, i, in.at[i]);
        for (; attrs && attrs->name; attrs++)
            tw_node_set_attr(graph, step, attrs);
        tw_error err;
        if (resolve_step(s, step, &err) != TW_OK)
            s->error = err;
    }
    for (int i = 0; tw_steps_failed(s) && i < out_count; i++)
        out[i] = stand_in(s);
}

tw_tensor *tw_step(tw_steps *s, const char *op_type, tw_step_inputs in, const tw_attr *attrs)
{
    tw_tensor *result;
    tw_step_with_outputs(s, "", op_type, in, attrs, &result, 1);
    return result;
}

const tw_attr *tw_steps_own_attrs(tw_steps *s, const char *but)
{
    const tw_node *node = s->node;
    tw_attr *attrs = TW_NEW(&s->graph->arena, tw_attr, node->attr_count + 1), *next = attrs;
    for (int i = 0; i < node->attr_count; i++)
        if (!but || strncmp(node->attrs[i].name, but, strlen(but)) != 0)
            *next++ = node->attrs[i];
    return attrs;
}

tw_status tw_step_subgraph(tw_steps *s, const char *name, tw_step_inputs in, int count,
                           tw_tensor ***out, tw_error *err)
{
    if (tw_steps_failed(s))
        return (*err = s->error).status;
    tw_node *after = s->node->prev;
    tw_subgraph_size size = tw_size_of_subgraph(s->node, name);
    TW_TRY(spend_steps(s, size.nodes + count, err));
    TW_TRY(tw_folder_spend(s->folder, size.bytes, 0, err));
    *out = TW_NEW(&s->graph->arena, tw_tensor *, count);
    for (int i = 0; i < count; i++)
        (*out)[i] =
            tw_graph_add_tensor(s->graph, tw_derived_name(s->graph, s->node, name), 0, NULL);
    TW_TRY(tw_inline_subgraph(s->graph, s->node, name, in.at, in.count, *out, count, err));
    TW_TRY(tw_resolve_between(s->folder, after, s->node, err));
    for (const tw_node *node = after ? after->next : s->graph->first; node != s->node;
         node = node->next)
        if (node->unresolved)
            return tw_fail(err, TW_ERROR_UNSUPPORTED, "in its %s, a %s: %s", name, node->op_type,
                           node->unresolved);
    return TW_OK;
}

/* Constants. */

tw_status tw_step_table(tw_steps *s, tw_dtype dtype, tw_shape shape, tw_tensor **out, tw_error *err)
{
    TW_TRY(tw_check_size(&shape, err));
    TW_TRY(tw_folder_spend(s->folder, tw_shape_count(&shape) * tw_dtype_size(dtype), 0, err));
    *out = add_constant(s, dtype, &shape, NULL);
    return TW_OK;
}

tw_tensor *tw_step_scalar(tw_steps *s, tw_dtype dtype, double value)
{
    tw_tensor *scalar = add_constant(s, dtype, &(tw_shape){0}, NULL);
    tw_set_element(dtype, scalar->data, 0, value);
    return scalar;
}

tw_tensor *tw_step_ints(tw_steps *s, const int64_t *values, int count)
{
    return add_constant(s, TW_INT64, &TW_DIMS(count), values);
}

tw_tensor *tw_step_filled(tw_steps *s, tw_dtype dtype, tw_shape shape, double value)
{
    return tw_step_expand(s, tw_step_scalar(s, dtype, value), shape);
}

tw_tensor *tw_step_positions(tw_steps *s, int64_t count, int trailing)
{
    tw_tensor *first = tw_step_scalar(s, TW_INT64, 0), *step = tw_step_scalar(s, TW_INT64, 1);
    tw_tensor *end = tw_step_scalar(s, TW_INT64, (double)count);
    return tw_step_column(s, tw_step(s, "Range", TW_IN(first, end, step), NULL), trailing);
}

/* Arithmetic. */

tw_tensor *tw_step_unary(tw_steps *s, const char *op_type, tw_tensor *x)
{
    return tw_step(s, op_type, TW_IN(x), NULL);
}

tw_tensor *tw_step_binary(tw_steps *s, const char *op_type, tw_tensor *a, tw_tensor *b)
{
    return tw_step(s, op_type, TW_IN(a, b), NULL);
}

tw_tensor *tw_step_number(tw_steps *s, const char *op_type, tw_tensor *x, double number)
{
    return tw_step_binary(s, op_type, x, tw_step_scalar(s, x->dtype, number));
}

tw_tensor *tw_step_add(tw_steps *s, tw_tensor *a, tw_tensor *b)
{
    if (a && b)
        return tw_step_binary(s, "Add", a, b);
    return a ? a : b;
}

tw_tensor *tw_step_multiply(tw_steps *s, tw_tensor *a, tw_tensor *b)
{
    if (a && b)
        return tw_step_binary(s, "Mul", a, b);
    return a ? a : b;
}

tw_tensor *tw_step_clamp(tw_steps *s, tw_tensor *x, double low, double high)
{
    return tw_step_number(s, "Min", tw_step_number(s, "Max", x, low), high);
}

tw_tensor *tw_step_cast(tw_steps *s, tw_tensor *x, tw_dtype dtype)
{
    return x->dtype == dtype ? x : tw_step(s, "Cast", TW_IN(x), TW_ATTRS(TW_INT("to", dtype)));
}

tw_tensor *tw_step_where(tw_steps *s, tw_tensor *condition, tw_tensor *x, tw_tensor *otherwise)
{
    /* Runtimes have a Where for few types of integer. */
    if (tw_dtype_is_real(x->dtype) || x->dtype == TW_INT32 || x->dtype == TW_INT64 ||
        x->dtype != otherwise->dtype)
        return tw_step(s, "Where", TW_IN(condition, x, otherwise), NULL);
    tw_tensor *wide = tw_step_cast(s, x, TW_INT64);
    wide = tw_step(s, "Where", TW_IN(condition, wide, tw_step_cast(s, otherwise, TW_INT64)), NULL);
    return tw_step_cast(s, wide, x->dtype);
}

tw_tensor *tw_step_mask(tw_steps *s, tw_tensor *condition, tw_tensor *x, double otherwise)
{
    return tw_step_where(s, condition, x, tw_step_scalar(s, x->dtype, otherwise));
}

static tw_tensor *reduce(tw_steps *s, const char *op_type, tw_tensor *x, const int64_t *axes,
                         int count, bool keeps)
{
    if (s->graph->opset < AXES_AS_INPUT_OPSET && strcmp(op_type, "ReduceSum") != 0)
        return tw_step(s, op_type, TW_IN(x),
                       TW_ATTRS(TW_LIST("axes", axes, count), TW_INT("keepdims", keeps)));
    return tw_step(s, op_type, TW_IN(x, tw_step_ints(s, axes, count)),
                   TW_ATTRS(TW_INT("keepdims", keeps)));
}

tw_tensor *tw_step_reduce_axes(tw_steps *s, const char *op_type, tw_tensor *x, unsigned axes)
{
    int64_t list[TW_MAX_RANK];
    int count = 0;
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (axes >> axis & 1)
            list[count++] = axis;
    if (count)
        return reduce(s, op_type, x, list, count, true);
    /* An empty list would mean all axes. */
    return tw_step_reduce(s, op_type, tw_step_unsqueeze(s, x, -1), -1);
}

tw_tensor *tw_step_reduce(tw_steps *s, const char *op_type, tw_tensor *x, int axis)
{
    return reduce(s, op_type, x, &(int64_t){axis}, 1, false);
}

/* Moves. */

/* The steps fail if it is out of range, and it is then 0. */
static int axis_of(tw_steps *s, int axis, int rank)
{
    if (axis >= -rank && axis < rank && rank <= TW_MAX_RANK)
        return axis < 0 ? axis + rank : axis;
    if (!tw_steps_failed(s))
        tw_error_set(&s->error, TW_ERROR_UNSUPPORTED, "its steps need axis %d of %d, in at most %d",
                     axis, rank, TW_MAX_RANK);
    return 0;
}

tw_tensor *tw_step_reshape(tw_steps *s, tw_tensor *x, tw_shape shape)
{
    if (tw_shape_equal(&x->shape, &shape))
        return x;
    /* Reshape takes a dimension of 0 to mean that of its input. */
    if (tw_shape_count(&x->shape) == 0) {
        for (int i = 0; i < shape.rank; i++)
            shape.dims[i] = tw_max(shape.dims[i], 0);
        return tw_step_filled(s, x->dtype, shape, 0);
    }
    return tw_step_binary(s, "Reshape", x, tw_step_ints(s, shape.dims, shape.rank));
}

tw_tensor *tw_step_unsqueeze(tw_steps *s, tw_tensor *x, int axis)
{
    return tw_step_binary(s, "Unsqueeze", x, tw_step_ints(s, &(int64_t){axis}, 1));
}

tw_tensor *tw_step_column(tw_steps *s, tw_tensor *x, int trailing)
{
    tw_shape shape = TW_DIMS(tw_shape_count(&x->shape), 1, 1, 1, 1, 1, 1, 1);
    shape.rank = axis_of(s, trailing, TW_MAX_RANK) + 1;
    return tw_step_reshape(s, x, shape);
}

tw_tensor *tw_step_transpose(tw_steps *s, tw_tensor *x, tw_shape perm)
{
    return tw_step(s, "Transpose", TW_IN(x), TW_ATTRS(TW_LIST("perm", perm.dims, perm.rank)));
}

tw_tensor *tw_step_move_axis(tw_steps *s, tw_tensor *x, int from, int to)
{
    tw_shape perm = {.rank = x->shape.rank};
    from = axis_of(s, from, perm.rank);
    to = axis_of(s, to, perm.rank);
    for (int i = 0, other = 0; i < perm.rank; i++) {
        other += other == from;
        perm.dims[i] = i == to ? from : other++;
    }
    return from == to ? x : tw_step_transpose(s, x, perm);
}

tw_tensor *tw_step_expand(tw_steps *s, tw_tensor *x, tw_shape shape)
{
    if (tw_shape_equal(&x->shape, &shape))
        return x;
    return tw_step_binary(s, "Expand", x, tw_step_ints(s, shape.dims, shape.rank));
}

tw_tensor *tw_step_slice(tw_steps *s, tw_tensor *x, int axis, int64_t start, int64_t end)
{
    return tw_step_strided(s, x, axis, start, end, 1);
}

tw_tensor *tw_step_strided(tw_steps *s, tw_tensor *x, int axis, int64_t start, int64_t end,
                           int64_t step)
{
    axis = axis_of(s, axis, x->shape.rank);
    if (start == 0 && end >= x->shape.dims[axis] && step == 1)
        return x;
    const int64_t values[] = {start, end, axis, step};
    tw_tensor *in[5] = {x};
    for (int i = 0; i < 4; i++)
        in[1 + i] = tw_step_ints(s, &values[i], 1);
    return tw_step(s, "Slice", (tw_step_inputs){in, 5}, NULL);
}

tw_tensor *tw_step_at(tw_steps *s, tw_tensor *x, int axis, int64_t position)
{
    x = tw_step_slice(s, x, axis, position, position + 1);
    return tw_step_binary(s, "Squeeze", x, tw_step_ints(s, &(int64_t){axis}, 1));
}

tw_tensor *tw_step_concat(tw_steps *s, tw_step_inputs parts, int axis)
{
    return parts.count == 1 ? parts.at[0]
                            : tw_step(s, "Concat", parts, TW_ATTRS(TW_INT("axis", axis)));
}

tw_tensor *tw_step_stack(tw_steps *s, tw_step_inputs parts, int axis)
{
    tw_tensor **slabs = TW_NEW(&s->graph->arena, tw_tensor *, parts.count);
    for (int i = 0; i < parts.count; i++)
        slabs[i] = tw_step_unsqueeze(s, parts.at[i], axis);
    return tw_step_concat(s, (tw_step_inputs){slabs, parts.count}, axis);
}

tw_tensor *tw_step_pad(tw_steps *s, tw_tensor *x, int axis, int64_t before, int64_t after,
                       double fill)
{
    int64_t pads[2 * TW_MAX_RANK] = {0};
    int rank = x->shape.rank;
    axis = axis_of(s, axis, rank);
    pads[axis] = before;
    pads[rank + axis] = after;
    if (!before && !after)
        return x;
    tw_tensor *list = tw_step_ints(s, pads, 2 * rank);
    return tw_step(s, "Pad", TW_IN(x, list, fill ? tw_step_scalar(s, x->dtype, fill) : NULL), NULL);
}

tw_tensor *tw_step_gather(tw_steps *s, tw_tensor *x, tw_tensor *indices, int axis)
{
    return tw_step(s, "Gather", TW_IN(x, indices), TW_ATTRS(TW_INT("axis", axis)));
}

tw_tensor *tw_step_gather_along(tw_steps *s, tw_tensor *x, tw_tensor *indices, int axis)
{
    tw_shape shape = x->shape;
    shape.dims[axis_of(s, axis, shape.rank)] = 1;
    return tw_step(s, "GatherElements", TW_IN(x, tw_step_expand(s, indices, shape)),
                   TW_ATTRS(TW_INT("axis", axis)));
}

tw_tensor *tw_step_repeat(tw_steps *s, tw_tensor *x, int axis, int64_t times)
{
    if (times == 1)
        return x;
    tw_shape shape = x->shape;
    axis = axis_of(s, axis, shape.rank);
    x = tw_step_unsqueeze(s, x, axis + 1);
    tw_shape spread = x->shape;
    spread.dims[axis_of(s, axis + 1, spread.rank)] = times;
    shape.dims[axis] *= times;
    return tw_step_reshape(s, tw_step_expand(s, x, spread), shape);
}

tw_tensor *tw_step_from_start(tw_steps *s, tw_tensor *indices, int64_t dim)
{
    indices = tw_step_cast(s, indices, TW_INT64);
    tw_tensor *is_negative = tw_step_number(s, "Less", indices, 0);
    return tw_step_where(s, is_negative, tw_step_number(s, "Add", indices, (double)dim), indices);
}

tw_tensor *tw_step_split_heads(tw_steps *s, tw_tensor *x, int64_t heads)
{
    x = tw_step_reshape(s, x, TW_DIMS(x->shape.dims[0], x->shape.dims[1], heads, -1));
    return tw_step_move_axis(s, x, 2, 1);
}

tw_tensor *tw_step_join_heads(tw_steps *s, tw_tensor *x)
{
    x = tw_step_move_axis(s, x, 1, 2);
    return tw_step_reshape(s, x, TW_DIMS(x->shape.dims[0], x->shape.dims[1], -1));
}

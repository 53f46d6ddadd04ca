/* What each operator does with a selection that it reads. */
#include "passes/selection_rules.h"

#include "passes/rewrite.h"

#include <string.h>

/* Guards, which come before a node is resolved. */

/* Rows that are not real become copies of the first. */
static tw_tensor *with_first_repeated(tw_steps *s, tw_tensor *x)
{
    tw_selected own = tw_selection_of(s, x);
    if (!own.count)
        return x;
    /* What is only expanded is mended before that, where it is small. */
    const tw_node *source = x->producer;
    while (tw_node_is(source, "Identity"))
        source = source->in[0]->producer;
    if (tw_node_is(source, "Expand") && tw_selection_of(s, source->in[0]).count)
        return tw_step_expand(s, with_first_repeated(s, source->in[0]), x->shape);
    tw_tensor *first = tw_step_slice(s, x, own.axis, 0, 1);
    return tw_step_where(s, tw_step_is_real(s, x, own), x, first);
}

static void replace_input(tw_steps *s, int index, tw_tensor *guarded)
{
    tw_note_selection(s, guarded, tw_selection_of(s, s->node->in[index]));
    if (!tw_steps_failed(s))
        tw_use(s->graph, s->node, index, guarded);
}

static bool is_axis(const tw_node *node, int64_t fallback, int axis)
{
    int64_t named = tw_attr_int(node, "axis", fallback);
    return named == axis || named == axis - node->in[0]->shape.rank;
}

static bool is_reduction(const tw_node *node)
{
    return !node->domain[0] && strncmp(node->op_type, "Reduce", strlen("Reduce")) == 0;
}

static bool reduces(const tw_node *node, int axis)
{
    if (!is_reduction(node))
        return tw_is_op(node, "ArgMax ArgMin") && is_axis(node, 0, axis);
    const tw_attr *attr = tw_attr_find(node, "axes", TW_ATTR_INTS);
    tw_tensor axes = attr ? tw_attr_tensor(attr) : (tw_tensor){0};
    if (tw_node_input(node, 1))
        axes = *node->in[1];
    int64_t count = axes.data ? tw_shape_count(&axes.shape) : 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t named = tw_element_int(axes.dtype, axes.data, i);
        if (named == axis || named == axis - node->in[0]->shape.rank)
            return true;
    }
    return count == 0 && !tw_attr_int(node, "noop_with_empty_axes", 0);
}

static bool is_scatter(const tw_node *node)
{
    return tw_is_op(node, "ScatterElements ScatterND") && node->in_count == 3;
}

void tw_guard_selections(tw_steps *s)
{
    const tw_node *node = s->node;
    tw_tensor *x = node->in[0];
    tw_selected own = tw_selection_of(s, x);
    if (is_scatter(node)) {
        /* To write the first row again changes nothing, and nor does to add zeros. */
        tw_selected updates = tw_selection_of(s, node->in[2]);
        bool adds = updates.count && !strcmp(tw_attr_string(node, "reduction", ""), "add");
        replace_input(s, 1, with_first_repeated(s, node->in[1]));
        replace_input(
            s, 2,
            adds ? tw_step_mask(s, tw_step_is_real(s, node->in[2], updates), node->in[2], 0)
                 : with_first_repeated(s, node->in[2]));
    } else if (own.count && tw_is_op(node, "Gather GatherElements") && is_axis(node, 0, own.axis)) {
        /* An index below zero counts from the last real row. */
        tw_tensor *indices = node->in[1];
        tw_tensor *end = tw_step_cast(s, own.count, indices->dtype);
        tw_tensor *is_negative = tw_step_number(s, "Less", indices, 0);
        if (!tw_is_all(is_negative, 0))
            replace_input(s, 1, tw_step_add(s, indices, tw_step_mask(s, is_negative, end, 0)));
    } else if (own.count && tw_node_is(node, "TopK") && is_axis(node, -1, own.axis)) {
        /* Of equal values the earlier wins, so these come last. */
        const char *worst = tw_attr_int(node, "largest", 1) ? "ReduceMin" : "ReduceMax";
        tw_tensor *last = tw_step_reduce_axes(s, worst, x, 1u << own.axis);
        replace_input(s, 0, tw_step_where(s, tw_step_is_real(s, x, own), x, last));
    } else if (own.count && reduces(node, own.axis)) {
        bool wants_zeros = tw_is_op(node, "ReduceSum ReduceL1 ReduceL2 ReduceSumSquare ReduceMean");
        replace_input(s, 0,
                      wants_zeros ? tw_step_mask(s, tw_step_is_real(s, x, own), x, 0)
                                  : with_first_repeated(s, x));
    }
}

/* Rules, which come after. Each says what selection the outputs are, and may mend their values. */

static bool follow_broadcast(tw_steps *s, const tw_node *node, tw_selection_outcome *o)
{
    for (int i = 0; i < node->in_count; i++) {
        tw_selected own = tw_selection_of(s, node->in[i]);
        if (!own.count)
            continue;
        own.axis += node->out[0]->shape.rank - node->in[i]->shape.rank;
        if (o->selection.count && o->selection.axis != own.axis)
            return false;
        o->selection = own;
    }
    return true;
}

static bool follow_reshape(tw_steps *s, const tw_node *node, tw_selected own,
                           tw_selection_outcome *o)
{
    const tw_shape *in = &node->in[0]->shape, *out = &node->out[0]->shape;
    int64_t outer = tw_dims_product(in, 0, own.axis), rows = in->dims[own.axis];
    for (int axis = 0; axis < out->rank; axis++) {
        if (tw_dims_product(out, 0, axis) != outer || out->dims[axis] % rows)
            continue;
        int64_t parts = out->dims[axis] / rows;
        o->selection.count =
            parts > 1 ? tw_step_number(s, "Mul", own.count, (double)parts) : own.count;
        o->selection.axis = axis;
        return true;
    }
    return false;
}

static bool follow_gather(tw_steps *s, const tw_node *node, tw_selected data,
                          tw_selection_outcome *o)
{
    int rank = node->in[0]->shape.rank, index_rank = node->in[1]->shape.rank;
    int axis = (int)((tw_attr_int(node, "axis", 0) + rank) % rank);
    o->selection = tw_selection_of(s, node->in[1]);
    if (tw_node_is(node, "GatherND")) {
        int64_t indexed = node->in[1]->shape.dims[index_rank - 1];
        return o->selection.axis < index_rank - 1 && !tw_attr_int(node, "batch_dims", 0) &&
               (!data.count || data.axis < indexed);
    }
    bool is_plain = tw_node_is(node, "Gather");
    o->selection.axis += is_plain ? axis : 0;
    if (!data.count || data.axis == axis)
        return true;
    if (o->selection.count)
        return !is_plain && o->selection.axis == data.axis;
    o->selection = data;
    o->selection.axis += is_plain && data.axis > axis ? index_rank - 1 : 0;
    return true;
}

/* The parts' real rows move up to meet. */
static bool follow_concat(tw_steps *s, const tw_node *node, tw_selection_outcome *o)
{
    if (!follow_broadcast(s, node, o))
        return false;
    int axis = o->selection.axis;
    if (node->in_count == 1 || !is_axis(node, 0, axis))
        return true;
    int64_t rows = node->out[0]->shape.dims[axis];
    tw_tensor *places = tw_step_positions(s, rows, 0), *sources = places, *total = NULL;
    for (int i = 0; i < node->in_count; i++) {
        tw_tensor *most = tw_step_scalar(s, TW_INT64, (double)node->in[i]->shape.dims[axis]);
        tw_tensor *count = tw_selection_of(s, node->in[i]).count;
        total = tw_step_add(s, total, count ? count : most);
        if (!count)
            continue;
        tw_tensor *gap = tw_step_binary(s, "Sub", most, count);
        tw_tensor *is_past = tw_step_binary(s, "GreaterOrEqual", places, total);
        sources = tw_step_add(s, sources, tw_step_mask(s, is_past, gap, 0));
    }
    sources = tw_step_number(s, "Min", sources, (double)rows - 1);
    o->mended = tw_step_gather(s, node->out[0], sources, axis);
    o->selection.count = total;
    return true;
}

/* Only a slice from the first row on has rows that are known. */
static bool follow_slice(tw_steps *s, const tw_node *node, tw_selected own, tw_selection_outcome *o)
{
    const tw_tensor *axes = tw_node_input(node, 3), *steps = tw_node_input(node, 4);
    const tw_tensor *starts = node->in[1], *ends = node->in[2];
    int rank = node->in[0]->shape.rank;
    o->selection = own;
    for (int64_t i = 0; i < tw_shape_count(&starts->shape); i++) {
        int64_t axis = axes ? (tw_element_int(axes->dtype, axes->data, i) + rank) % rank : i;
        tw_selected end = tw_counted_element(s, ends);
        if (tw_is_size(s, ends) && (!end.count || (end.axis == i && axis != own.axis)))
            return false;
        if (axis != own.axis)
            continue;
        if (tw_element_int(starts->dtype, starts->data, i) != 0 ||
            tw_element_int(ends->dtype, ends->data, i) < 0 ||
            (steps && tw_element_int(steps->dtype, steps->data, i) != 1))
            return false;
        o->selection.count =
            tw_step_number(s, "Min", own.count, (double)node->out[0]->shape.dims[axis]);
        if (end.count)
            o->selection.count = tw_step_binary(s, "Min", o->selection.count, end.count);
    }
    return !tw_is_size(s, starts);
}

static bool follow_reduction(tw_steps *s, const tw_node *node, tw_selected own,
                             tw_selection_outcome *o)
{
    if (!reduces(node, own.axis)) {
        o->selection = own;
        for (int axis = 0; !tw_attr_int(node, "keepdims", 1) && axis < own.axis; axis++)
            o->selection.axis -= reduces(node, axis);
        return true;
    }
    if (tw_node_is(node, "ReduceMean") && node->out[0]->dtype == TW_FLOAT) {
        tw_tensor *count = tw_step_cast(s, tw_step_number(s, "Max", own.count, 1), TW_FLOAT);
        double rows = (double)node->in[0]->shape.dims[own.axis];
        o->mended = tw_step_binary(s, "Div", tw_step_number(s, "Mul", node->out[0], rows), count);
        return true;
    }
    return !tw_attr_int(node, "select_last_index", 0) &&
           tw_is_op(node, "ReduceSum ReduceL1 ReduceL2 ReduceSumSquare ReduceMax ReduceMin "
                          "ArgMax ArgMin");
}

static bool follow_scatter(tw_steps *s, const tw_node *node, tw_selected data,
                           tw_selection_outcome *o)
{
    tw_selected indices = tw_selection_of(s, node->in[1]);
    const char *reduction = tw_attr_string(node, "reduction", "");
    o->selection = data;
    bool is_lookup_axis = tw_node_is(node, "ScatterND") || is_axis(node, 0, indices.axis);
    if (!indices.count)
        return true;
    if (!is_lookup_axis || !strcmp(reduction, "mul") || !strcmp(reduction, "mean") ||
        !tw_selection_of(s, node->in[2]).count)
        return false;
    tw_tensor *has_any = tw_step_number(s, "Greater", indices.count, 0);
    o->mended = tw_step_where(s, has_any, node->out[0], node->in[0]);
    return true;
}

/* Whether the node treats each position of this axis of its first input on its own. */
static bool keeps_apart(const tw_node *node, int axis)
{
    const tw_shape *in = &node->in[0]->shape;
    if (tw_is_op(node, "Softmax LogSoftmax Hardmax LpNormalization"))
        return !is_axis(node, -1, axis);
    if (tw_is_op(node, "LayerNormalization RMSNormalization"))
        return axis < (tw_attr_int(node, "axis", -1) + in->rank) % in->rank;
    if (tw_is_op(node, "MatMul Gemm"))
        return axis < in->rank - 1 && !tw_attr_int(node, "transA", 0) &&
               node->out[0]->shape.rank == in->rank;
    if (tw_is_op(node, "Split Pad Tile Resize"))
        return node->out[0]->shape.dims[axis] == in->dims[axis];
    return axis == 0 && (tw_has_trait(node, TW_OP_CONVOLVES | TW_OP_RESAMPLES) ||
                         tw_is_op(node, "InstanceNormalization GroupNormalization"));
}

static bool follow_top(tw_steps *s, const tw_node *node, tw_selected own, tw_selection_outcome *o)
{
    tw_tensor *k = tw_counted_element(s, node->in[1]).count;
    if (!is_axis(node, -1, own.axis))
        return !k;
    k = k ? k : tw_step_scalar(s, TW_INT64, (double)node->out[0]->shape.dims[own.axis]);
    o->selection.count = tw_step_binary(s, "Min", own.count, k);
    return true;
}

static bool follow_made_shape(tw_steps *s, const tw_node *node, tw_selection_outcome *o)
{
    const tw_tensor *size = node->in[tw_node_is(node, "ConstantOfShape") ? 0 : 1];
    o->selection = tw_counted_element(s, size);
    if (tw_node_is(node, "Range"))
        return o->selection.count && tw_is_all(node->in[0], 0) && tw_is_all(node->in[2], 1);
    o->selection.axis += node->out[0]->shape.rank - (int)tw_shape_count(&size->shape);
    return o->selection.count != NULL;
}

bool tw_follow_selections(tw_steps *s, const tw_node *node, tw_selection_outcome *o)
{
    tw_selected own = tw_selection_of(s, node->in[0]);
    if (tw_is_op(node, "ConstantOfShape Range") ||
        (tw_node_is(node, "Expand") && tw_is_size(s, node->in[1])))
        return follow_made_shape(s, node, o) && follow_broadcast(s, node, o);
    if (tw_is_elementwise(node) || tw_has_role(node, TW_ROLE_QUANTIZATION) ||
        tw_is_op(node, "Identity Dropout Expand"))
        return follow_broadcast(s, node, o);
    if (tw_is_op(node, "Gather GatherElements GatherND"))
        return follow_gather(s, node, own, o);
    if (tw_node_is(node, "Concat"))
        return follow_concat(s, node, o);
    if (is_scatter(node))
        return follow_scatter(s, node, own, o);
    if (tw_node_is(node, "RoiAlign")) {
        o->selection = tw_selection_of(s, node->in[1]);
        return !own.count && o->selection.axis == 0;
    }
    for (int i = 1; i < node->in_count; i++)
        if (tw_selection_of(s, node->in[i]).count)
            return false;
    if (!own.count)
        return false;
    if (tw_has_trait(node, TW_OP_RESHAPES))
        return follow_reshape(s, node, own, o);
    if (tw_node_is(node, "Slice"))
        return follow_slice(s, node, own, o);
    if (is_reduction(node) || tw_is_op(node, "ArgMax ArgMin"))
        return follow_reduction(s, node, own, o);
    o->selection = own;
    if (tw_node_is(node, "TopK"))
        return follow_top(s, node, own, o);
    for (int i = 1; i < node->in_count; i++)
        if (tw_is_size(s, node->in[i]))
            return false;
    if (!tw_node_is(node, "Transpose"))
        return keeps_apart(node, own.axis);
    int64_t perm[TW_MAX_RANK];
    tw_transpose_perm(node, perm);
    for (o->selection.axis = 0; perm[o->selection.axis] != own.axis;)
        o->selection.axis++;
    return true;
}

/*
 * Follows selections through the nodes that read them.
 *
 * A selection's Shape folds to its largest size, so constants may stand for what is really a count.
 * Each such *size* has two twins: what it would be with a count of 0, which tells the elements that
 * depend on the count, and the nodes that compute its true value.
 */
#include "passes/selections.h"

#include "passes/rewrite.h"

#include <string.h>

typedef struct tw_selection_fact {
    tw_selection selection;
    tw_tensor *if_empty, *live; /* of a size */
} fact;

static fact fact_of(const tw_steps *s, const tw_tensor *tensor)
{
    const tw_selections *all = s->folder->selections;
    return all && tensor && tensor->id < all->fact_count ? all->facts[tensor->id] : (fact){0};
}

static void note(tw_steps *s, const tw_tensor *tensor, fact known)
{
    tw_selections *all = s->folder->selections;
    while (tensor && all->fact_count <= tensor->id)
        (void)TW_PUSH(&s->graph->arena, all->facts, all->fact_count);
    if (tensor)
        all->facts[tensor->id] = known;
}

tw_selection tw_selection_of(const tw_steps *s, const tw_tensor *tensor)
{
    return fact_of(s, tensor).selection;
}

void tw_give_selection(tw_steps *s, int index, tw_selection selection)
{
    note(s, s->node->out[index], (fact){.selection = selection});
}

tw_tensor *tw_step_is_real(tw_steps *s, const tw_tensor *tensor, tw_selection selection)
{
    const tw_shape *shape = &tensor->shape;
    tw_tensor *rows =
        tw_step_positions(s, shape->dims[selection.axis], shape->rank - 1 - selection.axis);
    return tw_step_binary(s, "Less", rows, selection.count);
}

/* Sizes. */

static bool sets_a_shape(const tw_node *node, int index)
{
    return tw_is_op(node, "ConstantOfShape Range If") ||
           (index > 0 && tw_is_op(node, "Reshape Expand Tile Slice Split TopK Resize")) ||
           (index == 1 && tw_is_op(node, "Pad OneHot"));
}

static tw_tensor *shape_with_count(tw_steps *s, const tw_tensor *x, tw_tensor *count)
{
    int axis = tw_selection_of(s, x).axis, rank = x->shape.rank;
    tw_tensor *is_counted = tw_step_number(s, "Equal", tw_step_positions(s, rank, 0), axis);
    tw_tensor *dims = tw_step_where(s, is_counted, count, tw_step_ints(s, x->shape.dims, rank));
    if (tw_node_is(s->node, "Size"))
        return tw_step_number(s, "Mul", count,
                              (double)tw_shape_count(&x->shape) / (double)x->shape.dims[axis]);
    return tw_step_slice(s, dims, 0, tw_attr_int(s->node, "start", 0),
                         tw_attr_int(s->node, "end", rank));
}

static void note_size(tw_steps *s, const tw_tensor *size, tw_tensor *if_empty, tw_tensor *live)
{
    if (!tw_steps_failed(s) && size->data && if_empty->data &&
        memcmp(size->data, if_empty->data, tw_tensor_bytes(size)) != 0)
        note(s, size, (fact){.if_empty = if_empty, .live = live});
}

/* The node once more, on one twin of each size that it reads. */
static tw_tensor **twin_outputs(tw_steps *s, bool is_live)
{
    const tw_node *node = s->node;
    tw_tensor **in = TW_NEW(&s->graph->arena, tw_tensor *, node->in_count);
    tw_tensor **out = TW_NEW(&s->graph->arena, tw_tensor *, node->out_count);
    for (int i = 0; i < node->in_count; i++) {
        fact known = fact_of(s, node->in[i]);
        tw_tensor *twin = is_live ? known.live : known.if_empty;
        in[i] = twin ? twin : node->in[i];
    }
    /* The device has no product of integers along an axis. */
    if (tw_node_is(node, "ReduceProd") && in[0]->shape.rank == 1) {
        for (int64_t i = 0; i < in[0]->shape.dims[0]; i++)
            out[0] = tw_step_multiply(s, out[0], tw_step_at(s, in[0], 0, i));
        out[0] = tw_step_column(s, out[0], 0);
        out[0] = tw_attr_int(node, "keepdims", 1) ? out[0] : tw_step_at(s, out[0], 0, 0);
        return out;
    }
    tw_step_with_outputs(s, node->domain, node->op_type, (tw_step_inputs){in, node->in_count},
                         tw_steps_own_attrs(s, NULL), out, node->out_count);
    return out;
}

/* The one element of a size that depends on a count, as its place and its true value. */
static tw_selection counted_element(tw_steps *s, const tw_tensor *size)
{
    fact known = fact_of(s, size);
    tw_selection found = {0};
    for (int i = 0; known.live && i < tw_min(tw_shape_count(&size->shape), TW_MAX_RANK); i++) {
        if (tw_element(size->dtype, size->data, i) ==
            tw_element(size->dtype, known.if_empty->data, i))
            continue;
        if (found.count)
            return (tw_selection){0};
        tw_tensor *live = tw_step_cast(s, tw_step_column(s, known.live, 0), TW_INT64);
        found = (tw_selection){tw_step_at(s, live, 0, i), i};
    }
    return found;
}

/* Guards, which come before a node is resolved. */

/* Rows that are not real become copies of the first. */
static tw_tensor *with_first_repeated(tw_steps *s, tw_tensor *x)
{
    tw_selection own = tw_selection_of(s, x);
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
    note(s, guarded, fact_of(s, s->node->in[index]));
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

static void guard(tw_steps *s)
{
    const tw_node *node = s->node;
    tw_tensor *x = node->in[0];
    tw_selection own = tw_selection_of(s, x);
    if (is_scatter(node)) {
        /* To write the first row again changes nothing, and nor does to add zeros. */
        tw_selection updates = tw_selection_of(s, node->in[2]);
        bool adds = updates.count && !strcmp(tw_attr_string(node, "reduction", ""), "add");
        replace_input(s, 1, with_first_repeated(s, node->in[1]));
        replace_input(
            s, 2,
            adds ? tw_step_mask(s, tw_step_is_real(s, node->in[2], updates), node->in[2], 0)
                 : with_first_repeated(s, node->in[2]));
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

typedef struct outcome {
    tw_selection selection;
    tw_tensor *mended; /* in place of output 0, unless NULL */
} outcome;

static bool follow_broadcast(tw_steps *s, const tw_node *node, outcome *o)
{
    for (int i = 0; i < node->in_count; i++) {
        tw_selection own = tw_selection_of(s, node->in[i]);
        if (!own.count)
            continue;
        own.axis += node->out[0]->shape.rank - node->in[i]->shape.rank;
        if (o->selection.count && o->selection.axis != own.axis)
            return false;
        o->selection = own;
    }
    return true;
}

static bool follow_reshape(tw_steps *s, const tw_node *node, tw_selection own, outcome *o)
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

static bool follow_gather(tw_steps *s, const tw_node *node, tw_selection data, outcome *o)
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
static bool follow_concat(tw_steps *s, const tw_node *node, outcome *o)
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
static bool follow_slice(tw_steps *s, const tw_node *node, tw_selection own, outcome *o)
{
    const tw_tensor *axes = tw_node_input(node, 3), *steps = tw_node_input(node, 4);
    const tw_tensor *starts = node->in[1], *ends = node->in[2];
    int rank = node->in[0]->shape.rank;
    o->selection = own;
    for (int64_t i = 0; i < tw_shape_count(&starts->shape); i++) {
        int64_t axis = axes ? (tw_element_int(axes->dtype, axes->data, i) + rank) % rank : i;
        if (axis != own.axis)
            continue;
        if (tw_element_int(starts->dtype, starts->data, i) != 0 ||
            tw_element_int(ends->dtype, ends->data, i) < 0 ||
            (steps && tw_element_int(steps->dtype, steps->data, i) != 1))
            return false;
        o->selection.count =
            tw_step_number(s, "Min", own.count, (double)node->out[0]->shape.dims[axis]);
        tw_tensor *end = counted_element(s, ends).count;
        if (end)
            o->selection.count = tw_step_binary(s, "Min", o->selection.count, end);
    }
    return !fact_of(s, starts).live;
}

static bool follow_reduction(tw_steps *s, const tw_node *node, tw_selection own, outcome *o)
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

static bool follow_scatter(tw_steps *s, const tw_node *node, tw_selection data, outcome *o)
{
    tw_selection indices = tw_selection_of(s, node->in[1]);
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

static bool follow_made_shape(tw_steps *s, const tw_node *node, outcome *o)
{
    const tw_tensor *size = node->in[tw_node_is(node, "ConstantOfShape") ? 0 : 1];
    o->selection = counted_element(s, size);
    if (tw_node_is(node, "Range"))
        return o->selection.count && tw_is_all(node->in[0], 0) && tw_is_all(node->in[2], 1);
    o->selection.axis += node->out[0]->shape.rank - (int)tw_shape_count(&size->shape);
    return o->selection.count != NULL;
}

static bool follow(tw_steps *s, const tw_node *node, outcome *o)
{
    tw_selection own = tw_selection_of(s, node->in[0]);
    if (tw_is_op(node, "ConstantOfShape Range") || (tw_node_is(node, "Expand") && !own.count))
        return follow_made_shape(s, node, o);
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
    if (tw_node_is(node, "TopK")) {
        o->selection.count =
            tw_step_number(s, "Min", own.count, (double)node->out[0]->shape.dims[own.axis]);
        return true;
    }
    if (!tw_node_is(node, "Transpose"))
        return keeps_apart(node, own.axis);
    int64_t perm[TW_MAX_RANK];
    tw_transpose_perm(node, perm);
    for (o->selection.axis = 0; perm[o->selection.axis] != own.axis;)
        o->selection.axis++;
    return true;
}

static tw_status resolve_size(tw_steps *s, tw_error *err)
{
    tw_node *node = s->node;
    tw_tensor **if_empty, **live, *twins[2];
    if (tw_is_op(node, "Shape Size")) {
        twins[0] = shape_with_count(s, node->in[0], tw_step_scalar(s, TW_INT64, 0));
        twins[1] = shape_with_count(s, node->in[0], tw_selection_of(s, node->in[0]).count);
        if_empty = &twins[0];
        live = &twins[1];
    } else {
        if_empty = twin_outputs(s, false);
        live = twin_outputs(s, true);
    }
    if (tw_steps_failed(s)) {
        node->unresolved = tw_arena_printf(&s->graph->arena, "%s", s->error.message);
        return TW_OK;
    }
    TW_TRY(tw_resolve_node(s->folder, node, err));
    for (int i = 0; i < node->out_count && !node->unresolved; i++)
        if (node->out[i])
            note_size(s, node->out[i], if_empty[i], live[i]);
    return TW_OK;
}

/* Puts a node back in the place of its outlets, though it was folded or rewritten. */
static void restore(tw_graph *graph, tw_node *node, tw_node **outlets)
{
    if (node->out[0]->producer == node)
        tw_graph_remove_node(graph, node);
    for (int i = 0; i < node->out_count; i++)
        node->out[i] = outlets[i] ? outlets[i]->out[0] : NULL;
    tw_graph_insert_node(graph, outlets[0], node);
    for (int i = 0; i < node->out_count; i++)
        if (outlets[i])
            tw_graph_remove_node(graph, outlets[i]);
}

/* Its outputs pass through an Identity each, so that steps may come between. */
static tw_status resolve_reader(tw_steps *s, tw_error *err)
{
    tw_node *node = s->node;
    guard(s);
    tw_node **outlets = TW_NEW(&s->graph->arena, tw_node *, node->out_count);
    for (int i = node->out_count - 1; i >= 0; i--)
        outlets[i] = node->out[i] ? tw_wrap_output(s->graph, node, i, "Identity") : NULL;
    TW_TRY(tw_resolve_node(s->folder, node, err));
    outcome o = {0};
    s->node = outlets[0];
    bool is_followed = !node->unresolved && follow(s, node, &o);
    if (!is_followed || tw_steps_failed(s)) {
        restore(s->graph, node, outlets);
        if (!node->unresolved)
            node->unresolved = "it would mix the rows of a selection with those that only pad it";
        return TW_OK;
    }
    if (o.mended)
        tw_use(s->graph, outlets[0], 0, o.mended);
    for (int i = 0; i < node->out_count; i++) {
        if (outlets[i]) {
            TW_TRY(tw_resolve_node(s->folder, outlets[i], err));
            note(s, outlets[i]->out[0], (fact){.selection = o.selection});
        }
    }
    return TW_OK;
}

tw_status tw_resolve_selecting(tw_folder *f, tw_node *node, tw_error *err)
{
    tw_steps s = {f, f->graph, node, .error = {TW_OK}};
    bool reads_selection = false, reads_size = false, is_shaped_by_size = false;
    bool is_constant = true, is_ready = node->op && node->in_count >= node->op->min_inputs &&
                                        node->out_count && node->out[0] && tw_node_input(node, 0);
    for (int i = 0; i < node->in_count; i++) {
        fact known = fact_of(&s, node->in[i]);
        reads_selection |= known.selection.count != NULL;
        reads_size |= known.live != NULL;
        is_shaped_by_size |= known.live && sets_a_shape(node, i);
        is_constant &= !node->in[i] || node->in[i]->data;
        is_ready &= !node->in[i] || (tw_tensor_is_fixed(node->in[i]) && node->in[i]->dtype);
    }
    if (!reads_selection && !reads_size)
        return tw_resolve_node(f, node, err);
    if (!is_ready) {
        node->unresolved = node->op ? "it cannot read a selection" : NULL;
        return node->op ? TW_OK : tw_resolve_node(f, node, err);
    }
    if (tw_is_op(node, "Shape Size") ? reads_selection
                                     : is_constant && !reads_selection && !is_shaped_by_size)
        return resolve_size(&s, err);
    for (int i = 0; i < node->in_count; i++)
        if (fact_of(&s, node->in[i]).live && !sets_a_shape(node, i))
            tw_use(f->graph, node, i, fact_of(&s, node->in[i]).live);
    if (tw_has_trait(node, TW_OP_SELECTS) || tw_is_op(node, "Shape Size") ||
        !(reads_selection || is_shaped_by_size))
        return tw_resolve_node(f, node, err);
    return resolve_reader(&s, err);
}

/* The output keeps its name, and its old value goes on under another. */
static tw_tensor *take_over(tw_graph *graph, tw_tensor *output)
{
    const char *name = tw_arena_printf(&graph->arena, "%s/padded", output->name);
    tw_tensor *old = tw_graph_add_tensor(graph, name, output->dtype, &output->shape);
    old->data = output->data;
    old->producer = output->producer;
    output->data = NULL;
    for (int i = 0; old->producer && i < old->producer->out_count; i++)
        if (old->producer->out[i] == output)
            old->producer->out[i] = old;
    for (int u = 0; u < output->user_count; u++)
        for (int i = 0; i < output->users[u]->in_count; i++)
            if (output->users[u]->in[i] == output)
                tw_use(graph, output->users[u], i, old);
    return old;
}

static tw_node *add_last(tw_graph *graph, tw_tensor *value, tw_tensor *output)
{
    return tw_graph_add_node(graph, NULL, "Identity", output->name, &value, 1, &output, 1);
}

tw_status tw_finish_selections(tw_folder *f, tw_error *err)
{
    tw_graph *graph = f->graph;
    int own_count = graph->output_count;
    bool *is_given = TW_NEW(&graph->arena, bool, graph->tensor_count);
    for (int i = 0; i < own_count; i++) {
        tw_steps s = {f, graph, .error = {TW_OK}};
        tw_tensor *output = graph->outputs[i];
        fact known = fact_of(&s, output);
        tw_tensor *count = known.selection.count;
        if (!count && !known.live)
            continue;
        tw_tensor *value = take_over(graph, output);
        s.node = add_last(graph, value, output);
        double blank = value->dtype == TW_INT64 || value->dtype == TW_INT32 ? -1 : 0;
        value = count ? tw_step_mask(&s, tw_step_is_real(&s, value, known.selection), value, blank)
                      : known.live;
        tw_tensor *listed = count ? tw_step_column(&s, count, 0) : NULL;
        if (tw_steps_failed(&s))
            return (*err = s.error).status;
        tw_use(graph, s.node, 0, value);
        note(&s, output, (fact){0});
        if (!count || is_given[count->id])
            continue;
        is_given[count->id] = true;
        const char *name = tw_arena_printf(&graph->arena, "%s_count", output->name);
        tw_tensor *port = tw_graph_add_tensor(graph, name, TW_INT64, &listed->shape);
        port->is_output = true;
        add_last(graph, listed, port);
        *TW_PUSH(&graph->arena, graph->outputs, graph->output_count) = port;
    }
    return TW_OK;
}

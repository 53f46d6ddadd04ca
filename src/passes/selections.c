/*
 * Follows selections through the nodes that read them.
 *
 * A selection's Shape folds to its largest size, so constants may stand for what is really a count.
 * Each such *size* has two twins: what it would be with a count of 0, which tells the elements that
 * depend on the count, and the nodes that compute its true value.
 */
#include "passes/selections.h"

#include "passes/rewrite.h"
#include "passes/selection_rules.h"

#include <string.h>

typedef struct tw_selection_fact {
    tw_selected selection;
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

tw_selected tw_selection_of(const tw_steps *s, const tw_tensor *tensor)
{
    return fact_of(s, tensor).selection;
}

void tw_note_selection(tw_steps *s, const tw_tensor *tensor, tw_selected selection)
{
    note(s, tensor, (fact){.selection = selection});
}

tw_tensor *tw_step_is_real(tw_steps *s, const tw_tensor *tensor, tw_selected selection)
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

tw_selected tw_counted_element(tw_steps *s, const tw_tensor *size)
{
    fact known = fact_of(s, size);
    tw_selected found = {0};
    for (int i = 0; known.live && i < tw_min(tw_shape_count(&size->shape), TW_MAX_RANK); i++) {
        if (tw_element(size->dtype, size->data, i) ==
            tw_element(size->dtype, known.if_empty->data, i))
            continue;
        if (found.count)
            return (tw_selected){0};
        tw_tensor *live = tw_step_cast(s, tw_step_column(s, known.live, 0), TW_INT64);
        found = (tw_selected){tw_step_at(s, live, 0, i), i};
    }
    return found;
}

bool tw_is_size(const tw_steps *s, const tw_tensor *tensor)
{
    return fact_of(s, tensor).live != NULL;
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
    tw_tensor **unguarded =
        tw_arena_copy(&s->graph->arena, node->in, node->in_count * sizeof *node->in);
    tw_guard_selections(s);
    tw_node **outlets = TW_NEW(&s->graph->arena, tw_node *, node->out_count);
    for (int i = node->out_count - 1; i >= 0; i--)
        outlets[i] = node->out[i] ? tw_wrap_output(s->graph, node, i, "Identity") : NULL;
    TW_TRY(tw_resolve_node(s->folder, node, err));
    tw_selection_outcome o = {0};
    s->node = outlets[0];
    bool is_followed = !node->unresolved && tw_follow_selections(s, node, &o);
    if (!is_followed || tw_steps_failed(s)) {
        restore(s->graph, node, outlets);
        node->in = unguarded;
        if (!node->unresolved)
            node->unresolved = "it would mix the rows of a selection with those that only pad it";
        return TW_OK;
    }
    if (o.mended)
        tw_use(s->graph, outlets[0], 0, o.mended);
    for (int i = 0; i < node->out_count; i++) {
        if (outlets[i]) {
            TW_TRY(tw_resolve_node(s->folder, outlets[i], err));
            tw_note_selection(s, outlets[i]->out[0], o.selection);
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
        if (!count)
            continue;
        const char *name = tw_arena_printf(&graph->arena, "%s_count", output->name);
        tw_tensor *port = tw_graph_add_tensor(graph, name, TW_INT64, &listed->shape);
        port->is_output = true;
        add_last(graph, listed, port);
        *TW_PUSH(&graph->arena, graph->outputs, graph->output_count) = port;
    }
    return TW_OK;
}

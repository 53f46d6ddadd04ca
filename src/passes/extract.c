/*
 * Sorts the nodes into three pieces, and copies each out as a graph. A node that computes from
 * constants alone, such as the DequantizeLinear of weights, goes to every piece that reads it.
 */
#include "passes/extract.h"

#include "base/pattern.h"
#include "graph/op.h"
#include "onnx/onnx.h"

enum { BEFORE, PART, REST };

/* A node's facts are those of its first output. A simplified graph has no node without one. */
typedef struct fact {
    int piece;
    bool is_weights;
    bool is_start;     /* named by `from` */
    bool follows_part; /* depends on a node of the part */
    bool feeds_part;
    bool is_given; /* an output of its piece */
} fact;

typedef struct cutter {
    tw_graph *graph;
    const tw_cut *cut;
    fact *facts; /* by tensor id */
} cutter;

static fact *fact_of(const cutter *c, const tw_node *node)
{
    int first = 0;
    while (!node->out[first])
        first++;
    return &c->facts[node->out[first]->id];
}

/* The facts of the node that gives read `index`. NULL for inputs, constants and weights. */
static fact *source_of(const cutter *c, const tw_node *node, int index)
{
    const tw_tensor *read = tw_node_read(node, index);
    fact *source = read && read->producer ? fact_of(c, read->producer) : NULL;
    return source && !source->is_weights ? source : NULL;
}

static void find_weights(const cutter *c)
{
    for (const tw_node *node = c->graph->first; node; node = node->next) {
        fact *own = fact_of(c, node);
        *own = (fact){REST, .is_weights = !node->unresolved};
        for (int i = 0; i < node->in_count; i++) {
            const tw_tensor *in = node->in[i];
            own->is_weights &= !in || in->data || (in->producer && !source_of(c, node, i));
        }
    }
}

static tw_status select_matching(const cutter *c, const char *pattern, bool *matches, tw_error *err)
{
    regex_t regex;
    TW_TRY(tw_pattern_compile(pattern, &c->graph->arena, &regex, err));
    for (const tw_node *node = c->graph->first; node; node = node->next) {
        if (!fact_of(c, node)->is_weights && regexec(&regex, node->name, 0, NULL, 0) == 0) {
            fact_of(c, node)->piece = PART;
            *matches = true;
        }
    }
    regfree(&regex);
    return TW_OK;
}

static tw_status find_named(const cutter *c, const char *name, tw_tensor **out, tw_error *err)
{
    *out = tw_graph_find(c->graph, name);
    if (*out)
        return TW_OK;
    const tw_node *node = tw_names_find(&c->graph->node_names, name);
    if (node && node->out_count && node->out[0])
        return tw_fail(err, TW_ERROR_INPUT, "'%s' is a node, not a tensor; its output is '%s'",
                       name, node->out[0]->name);
    return tw_fail(err, TW_ERROR_INPUT, "the model uses no tensor '%s'", name);
}

static void select_producer(const cutter *c, const tw_tensor *tensor)
{
    if (tensor && tensor->producer && !c->facts[tensor->id].is_start &&
        !fact_of(c, tensor->producer)->is_weights)
        fact_of(c, tensor->producer)->piece = PART;
}

/* With no `to`, the part ends at those of the model's outputs that depend on a `from`. */
static void select_following_outputs(const cutter *c)
{
    bool *follows = TW_NEW(&c->graph->arena, bool, c->graph->tensor_count);
    for (int id = 0; id < c->graph->tensor_count; id++)
        follows[id] = c->facts[id].is_start;
    for (const tw_node *node = c->graph->first; node; node = node->next)
        if (tw_reads_any(node, follows))
            tw_mark_outputs(node, follows, true);
    for (int i = 0; i < c->graph->output_count; i++)
        if (follows[c->graph->outputs[i]->id])
            select_producer(c, c->graph->outputs[i]);
}

static tw_status select_between(const cutter *c, tw_error *err)
{
    const tw_cut *cut = c->cut;
    tw_tensor *tensor;
    for (int i = 0; i < cut->from_count; i++) {
        TW_TRY(find_named(c, cut->from[i], &tensor, err));
        c->facts[tensor->id].is_start = true;
    }
    for (int i = 0; i < cut->to_count; i++) {
        TW_TRY(find_named(c, cut->to[i], &tensor, err));
        select_producer(c, tensor);
        if (!tensor->producer || fact_of(c, tensor->producer)->piece != PART)
            return tw_fail(err, TW_ERROR_INPUT,
                           "the part cannot end at '%s', which is an input or a constant to it",
                           tensor->name);
    }
    if (!cut->to_count)
        select_following_outputs(c);
    for (const tw_node *node = c->graph->last; node; node = node->prev)
        for (int i = 0; fact_of(c, node)->piece == PART && i < tw_node_read_count(node); i++)
            select_producer(c, tw_node_read(node, i));
    return TW_OK;
}

/* A node between two of the part can run neither before nor after it. */
static tw_status settle_other_nodes(const cutter *c, tw_error *err)
{
    for (const tw_node *node = c->graph->first; node; node = node->next) {
        for (int i = 0; i < tw_node_read_count(node); i++) {
            const fact *source = source_of(c, node, i);
            fact_of(c, node)->follows_part |=
                source && (source->piece == PART || source->follows_part);
        }
    }
    for (const tw_node *node = c->graph->last; node; node = node->prev) {
        fact *own = fact_of(c, node);
        if (own->piece != PART && own->feeds_part) {
            own->piece = own->follows_part ? PART : BEFORE;
            if (own->follows_part && !c->cut->pattern_count) {
                tw_error_set(err, TW_ERROR_INPUT,
                             "it is outside the part, but both reads from it and feeds it; name "
                             "every tensor at which the part starts");
                return tw_node_blame(node, err);
            }
        }
        for (int i = 0; own->piece != REST && i < tw_node_read_count(node); i++)
            if (source_of(c, node, i))
                source_of(c, node, i)->feeds_part = true;
    }
    return TW_OK;
}

static int piece_of(const cutter *c, const tw_tensor *tensor)
{
    return tensor->producer ? fact_of(c, tensor->producer)->piece : REST;
}

static void mark_given(const cutter *c)
{
    for (const tw_node *node = c->graph->first; node; node = node->next)
        for (int i = 0; i < tw_node_read_count(node); i++)
            if (source_of(c, node, i) && source_of(c, node, i)->piece != fact_of(c, node)->piece)
                c->facts[tw_node_read(node, i)->id].is_given = true;
    for (int i = 0; i < c->graph->output_count; i++)
        c->facts[c->graph->outputs[i]->id].is_given = true;
    for (int i = 0; i < c->cut->to_count; i++)
        c->facts[tw_graph_find(c->graph, c->cut->to[i])->id].is_given = true;
}

/* A piece's inputs or outputs: those that the user named first, then the model's, then others. */
static tw_tensor **list_ports(const cutter *c, bool *is_port, const char *const *named,
                              int named_count, tw_tensor *const *own, int own_count, int *count)
{
    tw_graph *graph = c->graph;
    tw_tensor **ports = NULL;
    *count = 0;
    for (int i = 0; i < named_count + own_count; i++) {
        tw_tensor *tensor = i < named_count ? tw_graph_find(graph, named[i]) : own[i - named_count];
        if (is_port[tensor->id])
            *TW_PUSH(&graph->arena, ports, *count) = tensor;
        is_port[tensor->id] = false;
    }
    for (const tw_node *node = graph->first; node; node = node->next)
        for (int i = 0; i < node->out_count; i++)
            if (node->out[i] && is_port[node->out[i]->id])
                *TW_PUSH(&graph->arena, ports, *count) = node->out[i];
    return ports;
}

/* Puts copies of the piece's nodes into `view`, and marks what they read from outside. */
static void gather_nodes(const cutter *c, int piece, tw_graph *view, bool *is_needed)
{
    view->first = view->last = NULL;
    for (const tw_node *node = c->graph->last; node; node = node->prev) {
        const fact *own = fact_of(c, node);
        bool belongs = own->is_weights ? tw_gives_any(node, is_needed) : own->piece == piece;
        if (!belongs)
            continue;
        tw_node *copy = tw_arena_copy(&c->graph->arena, node, sizeof *node);
        copy->next = view->first;
        view->first = copy;
        tw_mark_outputs(node, is_needed, false);
        tw_mark_reads(node, is_needed);
    }
}

static tw_status copy_piece(const cutter *c, int piece, tw_graph **out, tw_error *err)
{
    tw_graph *graph = c->graph, view = *graph;
    const tw_cut *cut = c->cut;
    bool *is_port = TW_NEW(&graph->arena, bool, graph->tensor_count);
    bool *is_needed = TW_NEW(&graph->arena, bool, graph->tensor_count);
    for (int id = 0; id < graph->tensor_count; id++)
        is_needed[id] = is_port[id] =
            c->facts[id].is_given && piece_of(c, graph->tensors[id]) == piece;
    view.outputs = list_ports(c, is_port, cut->to, cut->to_count, graph->outputs,
                              graph->output_count, &view.output_count);
    if (!view.output_count)
        return TW_OK;
    gather_nodes(c, piece, &view, is_needed);
    for (int id = 0; id < graph->tensor_count; id++)
        is_needed[id] &= !tw_is_constant(graph->tensors[id]);
    view.inputs = list_ports(c, is_needed, cut->from, piece == PART ? cut->from_count : 0,
                             graph->inputs, graph->input_count, &view.input_count);
    for (int i = 0; i < view.input_count; i++)
        if (!view.inputs[i]->dtype && !view.inputs[i]->source)
            return tw_fail(err, TW_ERROR_UNSUPPORTED,
                           "cannot cut at '%s': its type is not known, and the model does not "
                           "declare it",
                           view.inputs[i]->name);
    return tw_graph_copy(&view, out, err);
}

static void keep_named(const tw_graph *graph, const char *const *names, int count)
{
    for (int i = 0; i < count; i++)
        if (tw_graph_find(graph, names[i]))
            tw_graph_find(graph, names[i])->is_kept = true;
}

static tw_status simplify_and_select(cutter *c, tw_error *err)
{
    const tw_cut *cut = c->cut;
    if (!cut->pattern_count == !(cut->from_count || cut->to_count))
        return tw_fail(err, TW_ERROR_INPUT, "a cut takes either patterns or boundary tensors");
    keep_named(c->graph, cut->from, cut->from_count);
    keep_named(c->graph, cut->to, cut->to_count);
    TW_TRY(tw_graph_simplify(c->graph, cut->shapes, cut->shape_count, err));
    c->facts = TW_NEW(&c->graph->arena, fact, c->graph->tensor_count);
    find_weights(c);
    bool matches = false;
    for (int i = 0; i < cut->pattern_count; i++)
        TW_TRY(select_matching(c, cut->patterns[i], &matches, err));
    if (!cut->pattern_count)
        TW_TRY(select_between(c, err));
    else if (!matches)
        return tw_fail(
            err, TW_ERROR_INPUT,
            "no node's name starts with a match of '%s'; `tilewright inspect` lists them",
            cut->patterns[0]);
    TW_TRY(settle_other_nodes(c, err));
    for (const tw_node *node = c->graph->first; node; node = node->next)
        if (fact_of(c, node)->piece == PART)
            return TW_OK;
    return tw_fail(err, TW_ERROR_INPUT, "no node lies between those tensors");
}

tw_status tw_graph_select(tw_graph *graph, const tw_cut *cut, tw_node ***nodes, int *count,
                          tw_error *err)
{
    TW_GUARD(&graph->arena, err);
    cutter c = {.graph = graph, .cut = cut};
    TW_TRY(simplify_and_select(&c, err));
    *nodes = NULL;
    *count = 0;
    for (tw_node *node = graph->first; node; node = node->next)
        if (fact_of(&c, node)->piece == PART)
            *TW_PUSH(&graph->arena, *nodes, *count) = node;
    return TW_OK;
}

static tw_status copy_pieces(cutter *c, tw_pieces *out, tw_error *err)
{
    TW_GUARD(&c->graph->arena, err);
    TW_TRY(simplify_and_select(c, err));
    mark_given(c);
    TW_TRY(copy_piece(c, BEFORE, &out->before, err));
    TW_TRY(copy_piece(c, PART, &out->part, err));
    return copy_piece(c, REST, &out->rest, err);
}

tw_status tw_graph_extract(tw_graph *graph, const tw_cut *cut, tw_pieces *out, tw_error *err)
{
    *out = (tw_pieces){0};
    tw_status status = copy_pieces(&(cutter){.graph = graph, .cut = cut}, out, err);
    if (status != TW_OK)
        tw_pieces_free(out);
    return status;
}

void tw_pieces_free(tw_pieces *pieces)
{
    tw_graph_free(pieces->before);
    tw_graph_free(pieces->part);
    tw_graph_free(pieces->rest);
    *pieces = (tw_pieces){0};
}

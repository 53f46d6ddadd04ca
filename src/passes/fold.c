/* Shape inference and constant folding. They go together, since each feeds the other. */
#include "passes/fold.h"

#include "onnx/inline.h"
#include "passes/rewrite.h"
#include "passes/selections.h"

/* A few bytes of model can ask for any amount of memory or work. A fuzzer has less of each. */
#ifdef TW_FUZZ
static const int64_t max_folded_bytes = 1 << 20, max_folded_macs = 1 << 22;
#else
static const int64_t max_folded_bytes = (int64_t)1 << 31, max_folded_macs = (int64_t)1 << 36;
#endif

enum { MAX_CHAIN = 16 };

/* Exporters name outputs that only training reads. */
static void drop_unread_extras(tw_node *node)
{
    if (!tw_has_trait(node, TW_OP_TRAINING_OUTPUTS))
        return;
    for (; node->out_count > 1; node->out_count--) {
        tw_tensor *extra = node->out[node->out_count - 1];
        if (extra && (extra->user_count || tw_is_pinned(extra)))
            return;
    }
}

/* So that a constant need not wait for a tensor of which only the type matters. */
static void settle_cast_like(tw_graph *graph, tw_node *node)
{
    if (!tw_node_is(node, "CastLike") || node->in_count != 2 || !node->in[1] || !node->in[1]->dtype)
        return;
    tw_node_set_op(graph, node, "Cast");
    tw_node_set_int(graph, node, "to", node->in[1]->dtype);
    node->in_count = 1;
}

static int64_t result_bytes(const tw_node *node)
{
    int64_t bytes = 0;
    for (int i = 0; i < node->out_count; i++)
        bytes += node->out[i] ? tw_tensor_bytes(node->out[i]) : 0;
    return bytes;
}

static bool is_foldable(const tw_node *node)
{
    if (!node->op->eval)
        return false;
    if (tw_has_trait(node, TW_OP_READS_NO_VALUES) || result_bytes(node) == 0)
        return true;
    for (int i = 0; i < node->in_count; i++)
        if (node->in[i] && !node->in[i]->data)
            return false;
    return !tw_node_is(node, "DequantizeLinear");
}

tw_status tw_folder_spend(tw_folder *f, int64_t bytes, int64_t macs, tw_error *err)
{
    if (bytes > max_folded_bytes - f->bytes || macs > max_folded_macs - f->macs)
        return tw_fail(err, TW_ERROR_UNSUPPORTED,
                       "the model's computed constants are beyond the limit of 2 GB or 2^36 MACs");
    f->bytes += bytes;
    f->macs += macs;
    return TW_OK;
}

static tw_status fold(tw_folder *f, tw_node *node, tw_error *err)
{
    tw_arena *arena = &f->graph->arena;
    int64_t bytes = result_bytes(node);
    TW_TRY(tw_folder_spend(f, bytes, node->op->macs ? node->op->macs(node) : 0, err));
    const void **in = TW_NEW(arena, const void *, node->in_count);
    void **out = TW_NEW(arena, void *, node->out_count);
    for (int i = 0; i < node->in_count; i++)
        in[i] = node->in[i] ? node->in[i]->data : NULL;
    for (int i = 0; i < node->out_count; i++)
        out[i] = node->out[i] ? TW_NEW(arena, char, tw_tensor_bytes(node->out[i])) : NULL;
    if (bytes)
        TW_TRY(node->op->eval(node, in, out, err));
    tw_graph_remove_node(f->graph, node);
    for (int i = 0; i < node->out_count; i++)
        if (node->out[i])
            node->out[i]->data = out[i];
    return TW_OK;
}

/* Whether a node, and those before it that nothing else needs, read constants alone. */
static bool reads_only_weights(const tw_node *node, int *budget)
{
    if (node->unresolved || !node->op->eval || --*budget < 0)
        return false;
    for (int i = 0; i < node->in_count; i++) {
        const tw_tensor *in = node->in[i];
        if (in && !in->data &&
            !(in->producer && tw_only_user(in) && reads_only_weights(in->producer, budget)))
            return false;
    }
    return true;
}

/* Dequantized constants need not stay so if what they come to is quantized again, or is an output.
 */
static bool ends_weights(const tw_node *node)
{
    return (tw_node_is(node, "QuantizeLinear") || node->out[0]->is_output) &&
           reads_only_weights(node, &(int){MAX_CHAIN});
}

static tw_status fold_chain(tw_folder *f, tw_node *node, tw_error *err)
{
    for (int i = 0; i < node->in_count; i++)
        if (node->in[i] && !node->in[i]->data)
            TW_TRY(fold_chain(f, node->in[i]->producer, err));
    return fold(f, node, err);
}

/* An Identity gives each output, since a result may be an input, a constant or another result. */
static tw_status replace_with_results(tw_steps *s, tw_error *err)
{
    tw_node *node = s->node;
    for (int i = 0; i < node->out_count; i++)
        if (!s->results[i] && tw_steps_want(s, i))
            return tw_fail(err, TW_ERROR_UNSUPPORTED, "its output '%s' is not supported",
                           node->out[i]->name);
    for (int i = 0; i < node->out_count; i++) {
        if (!s->results[i] || !node->out[i])
            continue;
        const char *name = tw_arena_printf(&s->graph->arena, "%s/Identity", node->name);
        tw_node *outlet =
            tw_graph_add_node(s->graph, node, "Identity", name, NULL, 0, &node->out[i], 1);
        tw_use(s->graph, outlet, 0, s->results[i]);
        TW_TRY(tw_resolve_node(s->folder, outlet, err));
    }
    tw_graph_remove_node(s->graph, node);
    return TW_OK;
}

/* `inferred` is what the node's shape rule said, with its message in `err`. */
static tw_status rewrite(tw_folder *f, tw_node *node, tw_status inferred, tw_error *err)
{
    tw_error declined;
    if (!node->op || !node->op->expand || tw_node_check_inputs(node, &declined) != TW_OK)
        return inferred;
    tw_steps s = tw_steps_before(f, node);
    tw_status status = node->op->expand(&s, &declined);
    /* A node that cannot be rewritten may still be cut around. */
    if (tw_steps_failed(&s) || status != TW_OK)
        return tw_fail(err, TW_ERROR_UNSUPPORTED, "%s",
                       (tw_steps_failed(&s) ? s.error : declined).message);
    for (int i = 0; i < node->out_count; i++)
        if (s.results[i])
            return replace_with_results(&s, err);
    return inferred;
}

tw_status tw_resolve_node(tw_folder *f, tw_node *node, tw_error *err)
{
    drop_unread_extras(node);
    settle_cast_like(f->graph, node);
    node->unresolved = NULL;
    tw_status status = tw_node_infer(&f->graph->arena, node, err);
    if (status == TW_OK && is_foldable(node))
        status = fold(f, node, err);
    else if (status == TW_OK && ends_weights(node))
        status = fold_chain(f, node, err);
    else if (status == TW_OK || status == TW_ERROR_UNSUPPORTED)
        status = rewrite(f, node, status, err);
    if (status != TW_ERROR_UNSUPPORTED)
        return status;
    node->unresolved = tw_arena_printf(&f->graph->arena, "%s", err->message);
    tw_guess_dtypes(node);
    return TW_OK;
}

static bool is_decided_if(const tw_node *node)
{
    return tw_node_is(node, "If") && node->in_count == 1 && node->in[0] && node->in[0]->data &&
           tw_shape_count(&node->in[0]->shape) == 1;
}

tw_status tw_resolve_between(tw_folder *f, tw_node *after, const tw_node *before, tw_error *err)
{
    for (tw_node *node = after ? after->next : f->graph->first, *next; node != before;
         node = next) {
        tw_node *previous = node->prev;
        tw_status status;
        next = node->next;
        if (is_decided_if(node)) {
            const char *branch = tw_is_all(node->in[0], 0) ? "else_branch" : "then_branch";
            status = tw_inline_subgraph(f->graph, node, branch, NULL, 0, node->out, node->out_count,
                                        err);
            tw_graph_remove_node(f->graph, node);
            next = previous ? previous->next : f->graph->first;
        } else {
            status =
                f->selections ? tw_resolve_selecting(f, node, err) : tw_resolve_node(f, node, err);
        }
        if (status != TW_OK)
            return tw_node_blame(node, err);
    }
    return TW_OK;
}

tw_status tw_fold_constants(tw_graph *graph, tw_error *err)
{
    TW_TRY(tw_resolve_between(&(tw_folder){.graph = graph}, NULL, NULL, err));
    tw_guess_dtypes_from_readers(graph);
    return TW_OK;
}

tw_status tw_fold_for_device(tw_graph *graph, tw_error *err)
{
    tw_folder f = {.graph = graph, .selections = &(tw_selections){0}};
    TW_TRY(tw_resolve_between(&f, NULL, NULL, err));
    return tw_finish_selections(&f, err);
}

/* Runs the nodes in order, holding each tensor only until its last use. */
#include "graph/eval.h"

#include "graph/op.h"

#include <stdlib.h>
#include <string.h>

/* Fresh memory costs a fault for each page, so the last few large arrays are used again. */
enum { SPARES = 4, LEAST_SPARE_BYTES = 1 << 17 };

typedef struct spare {
    void *data;
    size_t size;
} spare;

typedef struct tensor_slot {
    const void *data;
    void *owned;
    const tw_node *last_user;
    bool is_needed;
} tensor_slot;

typedef struct evaluation {
    const tw_graph *graph;
    const tw_tensor_watcher *watcher;
    tensor_slot *slots; /* by tensor id */
    const void **in;
    void **out;
    spare spares[SPARES]; /* the newest first */
} evaluation;

static tw_status check_node(const tw_node *node, tw_error *err)
{
    if (node->unresolved)
        return tw_fail(err, TW_ERROR_UNSUPPORTED, "%s", node->unresolved);
    if (!node->op || !node->op->eval)
        return tw_fail(err, TW_ERROR_UNSUPPORTED, "the operator cannot be evaluated");
    for (int i = 0; i < node->out_count; i++)
        if (node->out[i] && !tw_tensor_is_fixed(node->out[i]))
            return tw_fail(err, TW_ERROR_UNSUPPORTED, "the shape of '%s' is not known",
                           node->out[i]->name);
    return TW_OK;
}

static void show(const evaluation *e, const tw_tensor *tensor)
{
    if (e->watcher && e->watcher->see)
        e->watcher->see(e->watcher->context, tensor, e->slots[tensor->id].data);
}

static void *take_array(evaluation *e, size_t size)
{
    for (spare *s = e->spares; s < e->spares + SPARES; s++)
        if (s->data && s->size == size) {
            void *data = s->data;
            s->data = NULL;
            return data;
        }
    return malloc(size ? size : 1);
}

static void return_array(evaluation *e, void *data, size_t size)
{
    spare next = {data, size};
    for (spare *s = e->spares; size >= LEAST_SPARE_BYTES && next.data && s < e->spares + SPARES;
         s++) {
        spare older = *s;
        *s = next;
        next = older;
    }
    free(next.data);
}

static void release(evaluation *e, const tw_tensor *tensor, const tw_node *node)
{
    if (tensor && e->slots[tensor->id].last_user == node) {
        if (e->slots[tensor->id].owned)
            return_array(e, e->slots[tensor->id].owned, tw_tensor_bytes(tensor));
        e->slots[tensor->id] = (tensor_slot){0};
    }
}

static tw_status run_node(evaluation *e, const tw_node *node, tw_error *err)
{
    for (int i = 0; i < node->in_count; i++)
        e->in[i] = node->in[i] ? e->slots[node->in[i]->id].data : NULL;
    bool has_elements = false;
    for (int i = 0; i < node->out_count; i++) {
        e->out[i] = NULL;
        if (!node->out[i])
            continue;
        tensor_slot *result = &e->slots[node->out[i]->id];
        size_t size = tw_tensor_bytes(node->out[i]);
        result->data = e->out[i] = result->owned = take_array(e, size);
        if (!result->owned)
            return tw_out_of_memory(err);
        has_elements |= size > 0;
    }
    if (has_elements)
        TW_TRY(node->op->eval(node, e->in, e->out, err));
    for (int i = 0; i < node->out_count; i++) {
        if (node->out[i])
            show(e, node->out[i]);
        release(e, node->out[i], node);
    }
    for (int i = 0; i < node->in_count; i++)
        release(e, node->in[i], node);
    return TW_OK;
}

/* Unless a watcher is to see it, what no output depends on is not computed. */
static bool is_needed(const evaluation *e, const tw_node *node)
{
    for (int i = 0; i < node->out_count; i++)
        if (node->out[i] && e->slots[node->out[i]->id].is_needed)
            return true;
    return e->watcher;
}

static void mark_needed(evaluation *e)
{
    for (int i = 0; i < e->graph->output_count; i++)
        e->slots[e->graph->outputs[i]->id].is_needed = true;
    for (const tw_node *node = e->graph->last; node; node = node->prev)
        for (int i = 0, count = is_needed(e, node) ? node->in_count : 0; i < count; i++)
            if (node->in[i])
                e->slots[node->in[i]->id].is_needed = true;
}

static tw_status plan(evaluation *e, tw_error *err)
{
    const tw_graph *graph = e->graph;
    for (int i = 0; i < graph->tensor_count; i++)
        e->slots[i].data = graph->tensors[i]->data;
    mark_needed(e);
    for (const tw_node *node = graph->first; node; node = node->next) {
        if (!is_needed(e, node))
            continue;
        if (check_node(node, err) != TW_OK)
            return tw_node_blame(node, err);
        for (int i = 0; i < node->in_count; i++)
            if (node->in[i])
                e->slots[node->in[i]->id].last_user = node;
        for (int i = 0; i < node->out_count; i++)
            if (node->out[i])
                e->slots[node->out[i]->id].last_user = node;
    }
    for (int i = 0; i < graph->output_count; i++) {
        const tw_tensor *output = graph->outputs[i];
        if (!tw_tensor_is_fixed(output) || !tw_dtype_size(output->dtype))
            return tw_fail(err, TW_ERROR_UNSUPPORTED,
                           "output '%s' is not a numeric tensor of known shape", output->name);
        e->slots[output->id].last_user = NULL;
    }
    return TW_OK;
}

static tw_status run(evaluation *e, const void *const *inputs, void *const *outputs, tw_error *err)
{
    const tw_graph *graph = e->graph;
    TW_TRY(plan(e, err));
    for (int i = 0; i < graph->input_count; i++) {
        e->slots[graph->inputs[i]->id].data = inputs[i];
        show(e, graph->inputs[i]);
    }
    for (const tw_node *node = graph->first; node; node = node->next)
        if (is_needed(e, node) && run_node(e, node, err) != TW_OK)
            return tw_node_blame(node, err);
    for (int i = 0; outputs && i < graph->output_count; i++) {
        const void *result = e->slots[graph->outputs[i]->id].data;
        if (outputs[i] && result)
            memcpy(outputs[i], result, tw_tensor_bytes(graph->outputs[i]));
    }
    return TW_OK;
}

tw_status tw_graph_eval(const tw_graph *graph, const void *const *inputs, void *const *outputs,
                        const tw_tensor_watcher *watcher, tw_error *err)
{
    int64_t width = 1;
    for (const tw_node *node = graph->first; node; node = node->next)
        width = tw_max(width, tw_max(node->in_count, node->out_count));
    evaluation e = {graph, watcher, calloc(graph->tensor_count + 1, sizeof(tensor_slot)),
                    calloc(width, sizeof(void *)), .out = calloc(width, sizeof(void *))};
    tw_status status =
        e.slots && e.in && e.out ? run(&e, inputs, outputs, err) : tw_out_of_memory(err);
    for (int i = 0; e.slots && i < graph->tensor_count; i++)
        free(e.slots[i].owned);
    for (int i = 0; i < SPARES; i++)
        free(e.spares[i].data);
    free(e.slots);
    free(e.in);
    free(e.out);
    return status;
}

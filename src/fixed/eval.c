/* The reference evaluation: primitives in order, each tensor freed after its last use. */
#include "fixed/custom.h"
#include "fixed/rules.h"

#include <stdlib.h>
#include <string.h>

typedef struct value_slot {
    const int32_t *data;
    int32_t *owned; /* `data`, when it is ours to overwrite and free */
    int last_use;   /* the id of the last user; past every id for an output */
} value_slot;

typedef struct fx_evaluation {
    const tw_fx_graph *graph;
    value_slot *slots;
    const int32_t **operands;
    const tw_fx_hook *hook;
} fx_evaluation;

static size_t wide_size(const tw_fx *value)
{
    return tw_shape_count(&value->shape) * sizeof(int32_t);
}

static void widen(const tw_fx *constant, int32_t *to)
{
    for (int64_t i = 0, count = tw_shape_count(&constant->shape); i < count; i++)
        to[i] = tw_fx_element(constant, i);
}

/* Constants are widened when first needed, so that weights do not all exist in 32 bits at once. */
static const int32_t *fetch(value_slot *s, const tw_fx *value)
{
    if (!s->data && value->type == TW_FX_I32)
        s->data = value->data;
    if (!s->data && (s->data = s->owned = malloc(wide_size(value))))
        widen(value, s->owned);
    return s->data;
}

/* Takes over the memory of an operand that dies here, if the primitive can work in place. */
static int32_t *result_memory(value_slot *slots, const tw_fx *value, bool is_visited)
{
    bool in_place = tw_fx_is_elementwise(value->op) && value->op != TW_FX_TABLE && !is_visited;
    for (int k = 0; in_place && k < value->in_count; k++) {
        value_slot *s = &slots[value->in[k]->id];
        int32_t *memory = s->owned;
        if (memory && s->last_use == value->id && wide_size(value->in[k]) == wide_size(value)) {
            s->owned = NULL;
            return memory;
        }
    }
    return malloc(wide_size(value));
}

static tw_status step(const fx_evaluation *e, const tw_fx *value, tw_error *err)
{
    for (int k = 0; k < value->in_count; k++) {
        e->operands[k] = fetch(&e->slots[value->in[k]->id], value->in[k]);
        if (!e->operands[k])
            return tw_out_of_memory(err);
    }
    value_slot *result = &e->slots[value->id];
    bool is_visited = e->hook && (e->hook->visits_all || value->op == TW_FX_CUSTOM);
    result->data = result->owned = result_memory(e->slots, value, is_visited);
    if (!result->owned)
        return tw_out_of_memory(err);
    TW_TRY(tw_fx_compute(value, e->operands, result->owned, err));
    if (is_visited)
        TW_TRY(e->hook->visit(e->hook->context, value, e->operands, result->owned, err));
    for (int k = 0; k < value->in_count; k++) {
        value_slot *s = &e->slots[value->in[k]->id];
        if (s->last_use == value->id) {
            free(s->owned);
            s->owned = NULL;
        }
    }
    return TW_OK;
}

static tw_status run(const fx_evaluation *e, const int32_t *const *inputs, int32_t *const *outputs,
                     const tw_observer *observer, tw_error *err)
{
    const tw_fx_graph *graph = e->graph;
    for (int i = 0; i < graph->value_count; i++)
        for (int k = 0; k < graph->values[i]->in_count; k++)
            e->slots[graph->values[i]->in[k]->id].last_use = i;
    for (int i = 0; i < graph->output_count; i++)
        e->slots[graph->outputs[i].value->id].last_use = graph->value_count;
    for (int i = 0; i < graph->input_count; i++)
        e->slots[graph->inputs[i].value->id].data = inputs[i];

    for (int i = 0; i < graph->value_count; i++) {
        if (graph->values[i]->in_count > 0)
            TW_TRY(step(e, graph->values[i], err));
        TW_TRY(tw_progress(observer, "reference evaluation", i + 1, graph->value_count, err));
    }
    for (int i = 0; i < graph->output_count; i++) {
        const tw_fx *value = graph->outputs[i].value;
        const int32_t *data = e->slots[value->id].data;
        memcpy(outputs[i], data ? data : value->data, wide_size(value));
    }
    return TW_OK;
}

tw_status tw_fx_eval(const tw_fx_graph *graph, const int32_t *const *inputs,
                     int32_t *const *outputs, const tw_observer *observer, tw_error *err)
{
    return tw_fx_eval_hooked(graph, inputs, outputs, NULL, observer, err);
}

tw_status tw_fx_eval_hooked(const tw_fx_graph *graph, const int32_t *const *inputs,
                            int32_t *const *outputs, const tw_fx_hook *hook,
                            const tw_observer *observer, tw_error *err)
{
    int64_t most_operands = 1;
    for (int i = 0; i < graph->value_count; i++)
        most_operands = tw_max(most_operands, graph->values[i]->in_count);
    fx_evaluation e = {graph, calloc(graph->value_count + 1, sizeof(value_slot)),
                       calloc(most_operands, sizeof(int32_t *)), hook};
    tw_status status =
        e.slots && e.operands ? run(&e, inputs, outputs, observer, err) : tw_out_of_memory(err);
    for (int i = 0; e.slots && i < graph->value_count; i++)
        free(e.slots[i].owned);
    free(e.slots);
    free(e.operands);
    return status;
}

static tw_status fold_in(tw_arena *scratch, const tw_fx *value, void *data, tw_error *err)
{
    const int32_t **operands = TW_NEW(scratch, const int32_t *, value->in_count);
    int32_t *out = value->type == TW_FX_I32 ? data : tw_arena_alloc(scratch, 1, wide_size(value));
    if (!operands || !out)
        return tw_out_of_memory(err);
    for (int k = 0; k < value->in_count; k++) {
        int32_t *wide = tw_arena_alloc(scratch, 1, wide_size(value->in[k]));
        if (!wide)
            return tw_out_of_memory(err);
        widen(value->in[k], wide);
        operands[k] = wide;
    }
    TW_TRY(tw_fx_compute(value, operands, out, err));
    for (int64_t i = 0, count = tw_shape_count(&value->shape); out != data && i < count; i++)
        ((uint8_t *)data)[i] = (uint8_t)out[i];
    return TW_OK;
}

tw_status tw_fx_fold(const tw_fx *value, void *data, tw_error *err)
{
    tw_arena scratch = {0};
    tw_status status = fold_in(&scratch, value, data, err);
    tw_arena_free(&scratch);
    return status;
}

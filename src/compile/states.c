#include "compile/states.h"

#include "fixed/builder.h"
#include "fixed/caches.h"
#include "fixed/states.h"

enum { WORD_BITS = 32, MOST_FIELDS = 4 };

/* Field k of the words holds the k-th run of the flattened tensor, so no element changes PE. */
typedef struct word_fields {
    int bits, fields;
    int64_t elements, words;
} word_fields;

static word_fields fields_of(const tw_fx_port *port)
{
    int64_t elements = tw_shape_count(&port->value->shape);
    int64_t words = tw_ceil_div(elements, WORD_BITS / port->state_bits);
    return (word_fields){port->state_bits, (int)tw_ceil_div(elements, words), elements, words};
}

/* The last run moves back to overlap its neighbour, so that all have one length. */
static int64_t run_start(const word_fields *p, int field)
{
    return tw_min(field * p->words, p->elements - p->words);
}

static tw_fx *slice(tw_fx_builder *b, tw_fx *vector, int64_t start, int64_t count)
{
    return tw_fx_slice(b, vector, &start, &(int64_t){1}, &(tw_shape){1, {count}});
}

static tw_fx *apply(tw_fx_builder *b, tw_fx_op op, tw_fx *x, int32_t number)
{
    return tw_fx_binary(b, op, x, tw_fx_scalar(b, number));
}

static void begin_layer(tw_fx_builder *b, const char *verb, const tw_fx_port *port)
{
    const char *name = tw_arena_printf(&b->graph->arena, "%s %s", verb, port->name);
    tw_fx_begin_origin(b, &(tw_fx_origin){name, "State", 0});
}

static tw_fx *unpack(tw_fx_builder *b, const tw_fx_port *port)
{
    word_fields p = fields_of(port);
    begin_layer(b, "recall", port);
    tw_fx *words = tw_fx_input(b, port, &(tw_shape){1, {p.words}}), *runs[MOST_FIELDS];
    for (int k = 0; k < p.fields; k++) {
        int64_t overlap = k * p.words - run_start(&p, k);
        tw_fx *x = slice(b, words, overlap, p.words - overlap);
        x = apply(b, TW_FX_SLL, x, WORD_BITS - (k + 1) * p.bits);
        /* Whole words are copied too: a mere view of them might be read after they have changed. */
        runs[k] = p.bits == WORD_BITS ? tw_fx_convert(b, x, TW_FX_I32)
                                      : apply(b, TW_FX_SRA, x, WORD_BITS - p.bits);
    }
    return tw_fx_reshape(b, tw_fx_concat(b, runs, p.fields, 0), &port->value->shape);
}

static tw_fx *pack(tw_fx_builder *b, const tw_fx_port *port, tw_fx *value)
{
    word_fields p = fields_of(port);
    begin_layer(b, "keep", port);
    tw_fx *flat = tw_fx_reshape(b, value, &(tw_shape){1, {p.elements}});
    tw_fx *words = slice(b, flat, run_start(&p, p.fields - 1), p.words);
    for (int k = p.fields - 2; k >= 0; k--) {
        tw_fx *run = slice(b, flat, run_start(&p, k), p.words);
        words = tw_fx_binary(b, TW_FX_ADD, apply(b, TW_FX_SLL, words, p.bits),
                             apply(b, TW_FX_AND, run, (1 << p.bits) - 1));
    }
    return words;
}

static void list_states(const tw_fx_graph *graph, tw_plan *plan)
{
    plan->states = TW_NEW(plan->arena, tw_planned_state, plan->state_count);
    for (int i = 0; i < plan->state_count; i++) {
        const tw_fx_port *in = &graph->inputs[tw_passed_inputs(plan) + i];
        const tw_fx_port *out = &graph->outputs[tw_passed_outputs(plan) + i];
        plan->states[i].described = (tw_kept_state){in->name, out->name, in->value->shape,
                                                    in->state_bits, .frac_bits = in->frac_bits};
    }
}

tw_status tw_pack_states(tw_fx_graph *graph, tw_plan *plan, tw_error *err)
{
    plan->state_count = tw_fx_state_count(graph);
    if (plan->state_count == 0)
        return TW_OK;
    list_states(graph, plan);
    if (tw_fx_position(graph))
        return TW_OK;
    tw_fx_graph old = tw_fx_restart(graph);
    tw_fx_builder *b = &(tw_fx_builder){.graph = graph, .allows_wraps = true};
    tw_fx **built = TW_NEW(&graph->arena, tw_fx *, old.value_count);
    for (const tw_fx_port *in = old.inputs; in < old.inputs + old.input_count; in++)
        built[in->value->id] =
            in->state_bits ? unpack(b, in) : tw_fx_input(b, in, &in->value->shape);
    for (int i = 0; i < old.value_count; i++) {
        const tw_fx *value = old.values[i];
        b->origin = value->origin;
        if (value->op != TW_FX_INPUT)
            built[i] = tw_fx_rebuild(b, value, tw_fx_map_operands(b, value, built));
    }
    for (int i = 0; i < old.output_count; i++) {
        tw_fx_port port = old.outputs[i];
        tw_fx *value = built[port.value->id];
        port.value = port.state_bits ? pack(b, &port, value) : value;
        tw_fx_output(b, &port);
    }
    return tw_fx_finish(b, err);
}

/* A view of a state, or a value that is fused into its users, leaves the reading to those users. */
static int last_reader(const tw_plan *plan, const tw_fx *state, bool *defers_reading)
{
    int last = state->id;
    for (int id = 0; id < plan->graph->value_count; id++) {
        const tw_fx *value = plan->graph->values[id];
        bool reads = false;
        for (int k = 0; k < value->in_count; k++)
            reads |= defers_reading[value->in[k]->id];
        last = reads ? id : last;
        defers_reading[id] =
            value == state || (reads && (!plan->usage[id].stored || tw_fx_is_movement(value->op)));
    }
    return last;
}

int *tw_last_state_readers(const tw_plan *plan)
{
    int *last = TW_NEW(plan->arena, int, plan->state_count);
    bool *marks = TW_NEW(plan->arena, bool, plan->graph->value_count);
    for (int i = 0; i < plan->state_count; i++)
        last[i] = last_reader(plan, plan->graph->inputs[tw_passed_inputs(plan) + i].value, marks);
    return last;
}

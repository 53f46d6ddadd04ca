#include "fixed/narrow.h"

#include "fixed/builder.h"

#include <math.h>

static tw_fx_type byte_type(const tw_fx_port *port)
{
    return port->min >= 0 ? TW_FX_U8 : TW_FX_I8;
}

/* The ends of the range may each lose a step to saturation. */
static int bits_to_drop(const tw_fx_port *port)
{
    double reach = fmin(ldexp(fmax(-port->min, port->max), port->frac_bits), INT32_MAX);
    int bits = 0;
    while (bits < 24 && ldexp(reach, -bits) > tw_fx_type_bounds(byte_type(port)).max + 1)
        bits++;
    return bits;
}

static tw_fx *add_input(tw_fx_builder *b, tw_fx_port port)
{
    if (port.is_integer || port.state_bits)
        return tw_fx_input(b, &port, &port.value->shape);
    int dropped = bits_to_drop(&port);
    port.frac_bits -= dropped;
    tw_fx *byte = tw_fx_convert(b, tw_fx_input(b, &port, &port.value->shape), byte_type(&port));
    return tw_fx_binary(b, TW_FX_SLL, tw_fx_convert(b, byte, TW_FX_I32), tw_fx_scalar(b, dropped));
}

static void add_output(tw_fx_builder *b, tw_fx_port port, tw_fx *value)
{
    if (!port.is_integer && !port.state_bits) {
        int dropped = bits_to_drop(&port);
        value = tw_fx_binary(b, TW_FX_SSRA, value, tw_fx_scalar(b, dropped));
        value = tw_fx_convert(b, value, byte_type(&port));
        port.frac_bits -= dropped;
    }
    port.value = value;
    tw_fx_output(b, &port);
}

tw_status tw_fx_narrow_ports(tw_fx_graph *graph, tw_error *err)
{
    TW_GUARD(&graph->arena, err);
    tw_fx_graph old = tw_fx_restart(graph);
    tw_fx_builder *b = &(tw_fx_builder){.graph = graph, .origin = old.origin_count ? 0 : -1};
    tw_fx **rebuilt = TW_NEW(&graph->arena, tw_fx *, old.value_count);
    for (int i = 0; i < old.input_count; i++)
        rebuilt[old.inputs[i].value->id] = add_input(b, old.inputs[i]);
    for (int i = 0; i < old.value_count; i++) {
        const tw_fx *value = old.values[i];
        b->origin = value->origin;
        if (value->op != TW_FX_INPUT)
            rebuilt[i] = tw_fx_rebuild(b, value, tw_fx_map_operands(b, value, rebuilt));
    }
    for (int i = 0; i < old.output_count; i++) {
        const tw_fx *value = old.outputs[i].value;
        b->origin = value->origin < 0 ? old.origin_count - 1 : value->origin;
        add_output(b, old.outputs[i], rebuilt[value->id]);
    }
    return tw_fx_finish(b, err);
}

/* Whether all that reads a value, or a slice of it, narrows it to `type`. */
static bool is_only_narrowed(const tw_fx_graph *graph, const tw_fx *value, tw_fx_type type)
{
    for (int i = value->id + 1; i < graph->value_count; i++) {
        const tw_fx *user = graph->values[i];
        for (int k = 0; k < user->in_count; k++)
            if (user->in[k] == value && !(user->op == TW_FX_NARROW && user->type == type) &&
                !(user->op == TW_FX_SLICE && is_only_narrowed(graph, user, type)))
                return false;
    }
    for (int i = 0; i < graph->output_count; i++)
        if (graph->outputs[i].value == value)
            return false;
    return true;
}

static int use_count(const tw_fx_graph *graph, const tw_fx *value)
{
    int uses = 0;
    for (int i = 0; i < graph->output_count; i++)
        uses += graph->outputs[i].value == value;
    for (int i = value->id + 1; i < graph->value_count; i++)
        for (int k = 0; k < graph->values[i]->in_count; k++)
            uses += graph->values[i]->in[k] == value;
    return uses;
}

tw_fx_type tw_fx_port_type(const tw_fx_graph *graph, const tw_fx_port *port)
{
    const tw_fx *value = port->value;
    tw_fx_type type = byte_type(port);
    tw_fx_bounds limits = tw_fx_type_bounds(type);
    bool fits = value->op == TW_FX_INPUT
                    ? is_only_narrowed(graph, value, type)
                    : tw_fx_is_elementwise(value->op) && value->bounds.min >= limits.min &&
                          value->bounds.max <= limits.max && use_count(graph, value) == 1;
    return fits && !port->is_integer && !port->state_bits ? type : TW_FX_I32;
}

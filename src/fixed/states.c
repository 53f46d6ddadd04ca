#include "fixed/states.h"

#include "fixed/builder.h"
#include "fixed/caches.h"

#include <math.h>

enum { WORD_BITS = 32 };

static tw_fx_bounds bounds_of(int bits)
{
    int32_t most = INT32_MAX >> (WORD_BITS - bits);
    return (tw_fx_bounds){-most - 1, most};
}

/* 16 bits hold at least twice the calibrated range. 8 have none to spare for that. */
static int shared_frac_bits(const tw_fx_port *in, const tw_fx_port *out, int bits)
{
    if (bits == WORD_BITS)
        return (int)tw_min(in->frac_bits, out->frac_bits);
    double magnitude = fmax(fabs(out->min), fabs(out->max));
    int headroom = bits == 16, exponent;
    frexp(magnitude > 0 ? magnitude : 1, &exponent);
    return (int)tw_min(bits - 1 - headroom - exponent, out->frac_bits);
}

static tw_fx *clamp(tw_fx_builder *b, tw_fx *x, tw_fx_bounds bounds)
{
    x = tw_fx_binary(b, TW_FX_MAX, x, tw_fx_scalar(b, bounds.min));
    return tw_fx_binary(b, TW_FX_MIN, x, tw_fx_scalar(b, bounds.max));
}

/* `x` with so many more fraction bits, or fewer: rounded, and saturated. */
static tw_fx *shift(tw_fx_builder *b, tw_fx *x, int more)
{
    int distance = (int)tw_min(tw_max(more, -more), WORD_BITS - 1);
    if (more <= 0)
        return tw_fx_binary(b, TW_FX_SSRA, x, tw_fx_scalar(b, distance));
    x = clamp(b, x, bounds_of(WORD_BITS - distance));
    return tw_fx_binary(b, TW_FX_SLL, x, tw_fx_scalar(b, distance));
}

static tw_fx_port as_state(const tw_fx_port *end, const tw_fx_port *in, const tw_fx_port *out,
                           int real_bits)
{
    int bits = out->is_integer ? WORD_BITS : real_bits;
    return (tw_fx_port){end->name,         end->value,        shared_frac_bits(in, out, bits),
                        out->is_integer,   fmin(out->min, 0), fmax(out->max, 0),
                        .state_bits = bits};
}

static tw_fx *add_input(tw_fx_builder *b, const tw_fx_port *in, const tw_fx_port *out, int bits)
{
    tw_fx_port port = as_state(in, in, out, bits);
    tw_fx_begin_origin(b, &(tw_fx_origin){in->name, "State", 0});
    tw_fx *x = clamp(b, tw_fx_input(b, &port, &in->value->shape), bounds_of(port.state_bits));
    return shift(b, x, in->frac_bits - port.frac_bits);
}

tw_status tw_fx_make_states(tw_fx_graph *graph, int count, int bits, tw_error *err)
{
    TW_GUARD(&graph->arena, err);
    tw_fx_graph old = tw_fx_restart(graph);
    tw_fx_builder *b = &(tw_fx_builder){.graph = graph};
    tw_fx **rebuilt = TW_NEW(&graph->arena, tw_fx *, old.value_count);
    int surplus = old.output_count - old.input_count; /* from a state's input to its output */
    for (int i = 0; i < old.input_count; i++) {
        const tw_fx_port *in = &old.inputs[i];
        rebuilt[in->value->id] = i < old.input_count - count
                                     ? tw_fx_input(b, in, &in->value->shape)
                                     : add_input(b, in, &old.outputs[i + surplus], bits);
    }
    for (int i = 0; i < old.value_count; i++) {
        const tw_fx *value = old.values[i];
        b->origin = value->origin;
        if (value->op != TW_FX_INPUT)
            rebuilt[i] = tw_fx_rebuild(b, value, tw_fx_map_operands(b, value, rebuilt));
    }
    for (int i = 0; i < old.output_count; i++) {
        const tw_fx_port *out = &old.outputs[i];
        bool is_state = i >= old.output_count - count;
        tw_fx_port port = is_state ? as_state(out, &old.inputs[i - surplus], out, bits) : *out;
        port.value = rebuilt[out->value->id];
        b->origin = out->value->origin < 0 ? graph->origin_count - 1 : out->value->origin;
        if (is_state)
            port.value = clamp(b, shift(b, port.value, port.frac_bits - out->frac_bits),
                               bounds_of(port.state_bits));
        tw_fx_output(b, &port);
    }
    return tw_fx_finish(b, err);
}

static int count_marked(const tw_fx_port *ports, int count)
{
    int marked = 0;
    for (int i = 0; i < count; i++)
        marked += ports[i].state_bits != 0;
    return marked;
}

int tw_fx_state_count(const tw_fx_graph *graph)
{
    return count_marked(graph->inputs, graph->input_count);
}

static bool are_one_state(const tw_fx_port *in, const tw_fx_port *out)
{
    int bits = in->state_bits;
    if ((bits != 8 && bits != 16 && bits != WORD_BITS) || out->state_bits != bits)
        return false;
    tw_fx_bounds held = bounds_of(bits), given = out->value->bounds;
    return in->frac_bits == out->frac_bits && given.min >= held.min && given.max <= held.max &&
           (in->cache_axis || tw_shape_equal(&in->value->shape, &out->value->shape));
}

tw_status tw_fx_check_states(const tw_fx_graph *graph, tw_error *err)
{
    int count = tw_fx_state_count(graph);
    bool are_paired =
        count == count_marked(graph->outputs, graph->output_count) && count < graph->output_count;
    for (int i = 1; are_paired && i <= count; i++)
        are_paired = are_one_state(&graph->inputs[graph->input_count - i],
                                   &graph->outputs[graph->output_count - i]);
    return are_paired ? tw_fx_check_caches(graph, err)
                      : tw_fail(err, TW_ERROR_INPUT, "the ports of its states do not pair up");
}

/* The range and number format that the lowering gives each tensor. */
#include "lower/state.h"

typedef struct listener {
    void (*see)(void *context, const tw_number_format *format);
    void *context;
} listener;

static void show_ports(const listener *to, const char *role, const tw_fx_port *ports, int count)
{
    for (const tw_fx_port *port = ports; port < ports + count; port++) {
        tw_number_format format = {
            port->name, role, {port->min, port->max}, TW_FX_I32, ldexp(1, -port->frac_bits)};
        to->see(to->context, &format);
    }
}

static void show_tensor(const listener *to, const tw_tensor *tensor, const tw_real *x)
{
    bool is_computed = tw_real_is_flat(x) && !tw_is_contraction(x->terms[0].value);
    tw_number_format format = {tensor->name, is_computed ? "computed" : "fused", x->range,
                               is_computed ? x->terms[0].value->type : TW_FX_I32, 0};
    for (int i = 0; i < x->term_count; i++)
        format.step = fmax(format.step, x->terms[i].scale->peak);
    to->see(to->context, &format);
}

static tw_status show_all(tw_lowering *l, void *context, tw_error *err)
{
    (void)err;
    const tw_fx_graph *fixed = l->builder.graph;
    show_ports(context, "input", fixed->inputs, fixed->input_count);
    for (const tw_node *node = l->graph->first; node; node = node->next) {
        /* Its bytes appear once, as the real values that DequantizeLinear gives them. */
        if (tw_node_is(node, "QuantizeLinear"))
            continue;
        for (int i = 0; i < node->out_count; i++) {
            const tw_tensor *out = node->out[i];
            if (out && !out->is_output && l->slots[out->id].is_defined)
                show_tensor(context, out, &l->slots[out->id].real);
        }
    }
    show_ports(context, "output", fixed->outputs, fixed->output_count);
    return TW_OK;
}

tw_status tw_lower_formats(const tw_graph *graph, const tw_ranges *ranges,
                           void (*see)(void *context, const tw_number_format *format),
                           void *context, tw_error *err)
{
    tw_lowering l = {.graph = graph, .ranges = ranges};
    TW_TRY(tw_lower_graph(&l, show_all, &(listener){see, context}, err));
    tw_fx_graph_free(l.builder.graph);
    return TW_OK;
}

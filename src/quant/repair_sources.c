/* Finds each place where the quantized graph rounds, and switches those on and off. */
#include "quant/edit.h"
#include "quant/repair_state.h"

static tw_repair_layer describe_layer(tw_graph *graph, tw_node *node, const tw_weights *shape)
{
    tw_repair_layer layer = {.shape = *shape, .weights = {node, 1, node->in[1], NULL}};
    /* A copy, because the quantizer adjusts the bias in place. */
    if (tw_own_bias(graph, node, shape)) {
        tw_switch *bias = &layer.bias;
        bias->node = tw_find_bias(node, shape, &bias->index);
        const tw_tensor *own = bias->node->in[bias->index];
        bias->exact = tw_new_constant(graph, own, "float", TW_FLOAT, &own->shape, own->data);
    }
    return layer;
}

void tw_find_layers(tw_repairer *r, const tw_precision *choice)
{
    r->layers = TW_NEW(r->scratch, tw_repair_layer, r->float_tensor_count);
    r->layer_of_result = TW_NEW(r->scratch, tw_repair_layer *, r->float_tensor_count);
    for (tw_node *node = r->graph->first; node; node = node->next) {
        tw_weights shape;
        if (!tw_find_weights(node, &shape))
            continue;
        tw_repair_layer *layer = &r->layers[r->layer_count++];
        *layer = describe_layer(r->graph, node, &shape);
        layer->bits = tw_weight_bits(choice, node);
        if (layer->bias.node)
            r->layer_of_result[layer->bias.node->out[0]->id] = layer;
    }
}

static bool has_grid_of(const tw_node *a, const tw_node *b)
{
    for (int i = 1; i < 3; i++)
        if (!tw_node_input(a, i) || !a->in[i]->data ||
            tw_element(a->in[i]->dtype, a->in[i]->data, 0) !=
                tw_element(b->in[i]->dtype, b->in[i]->data, 0))
            return false;
    return true;
}

static bool only_moves_its_levels(const tw_node *quantize)
{
    const tw_node *mover = quantize->in[0]->producer;
    if (!tw_moves_data(mover))
        return false;
    for (int i = 0; i < mover->in_count; i++) {
        const tw_tensor *in = mover->in[i];
        if (tw_is_activation(in) &&
            !(tw_node_is(in->producer, "DequantizeLinear") && has_grid_of(in->producer, quantize)))
            return false;
    }
    return true;
}

static void add_rounding(tw_repairer *r, tw_node *quantize, tw_node *dequantize)
{
    tw_qdq_pair *rounding = &r->roundings[r->rounding_count++];
    *rounding = (tw_qdq_pair){quantize, dequantize, .follows = only_moves_its_levels(quantize)};
    tw_tensor *exact = quantize->in[0], *rounded = dequantize->out[0];
    for (int u = 0; u < rounded->user_count; u++) {
        tw_node *reader = rounded->users[u];
        bool is_repeat = u > 0 && rounded->users[u - 1] == reader;
        for (int i = 0; !is_repeat && i < reader->in_count; i++)
            if (reader->in[i] == rounded)
                *TW_PUSH(r->scratch, rounding->readers, rounding->reader_count) =
                    (tw_switch){reader, i, exact, rounded};
    }
    r->rounding_of[exact->id] = rounding;
    if (!rounding->follows)
        TW_PUSH(r->scratch, r->sources, r->source_count)->rounding = rounding;
}

/* Weights come last, so that the search can dismiss them together: they are seldom to blame. */
void tw_find_error_sources(tw_repairer *r)
{
    r->roundings = TW_NEW(r->scratch, tw_qdq_pair, r->float_tensor_count);
    r->rounding_of = TW_NEW(r->scratch, tw_qdq_pair *, r->float_tensor_count);
    tw_graph_link(r->graph);
    for (tw_node *node = r->graph->first; node; node = node->next)
        if (tw_node_is(node, "QuantizeLinear") && tw_is_activation(node->in[0]) &&
            node->in[0]->id < r->float_tensor_count && tw_only_user(node->out[0]))
            add_rounding(r, node, tw_only_user(node->out[0]));
    for (tw_repair_layer *layer = r->layers; layer < r->layers + r->layer_count; layer++) {
        layer->weights.rounded = layer->weights.node->in[1];
        if (layer->bias.node)
            layer->bias.rounded = layer->bias.node->in[layer->bias.index];
        TW_PUSH(r->scratch, r->sources, r->source_count)->layer = layer;
    }
}

static void flip(const tw_switch *s, bool rounds)
{
    if (s->node)
        s->node->in[s->index] = rounds ? s->rounded : s->exact;
}

static void flip_source(tw_error_source source, bool rounds)
{
    for (int i = 0; source.rounding && i < source.rounding->reader_count; i++)
        flip(&source.rounding->readers[i], rounds);
    if (source.layer) {
        flip(&source.layer->weights, rounds);
        flip(&source.layer->bias, rounds);
    }
}

static void flip_all(tw_repairer *r, bool rounds)
{
    for (int i = 0; i < r->rounding_count; i++)
        flip_source((tw_error_source){.rounding = &r->roundings[i]}, rounds);
    for (int i = 0; i < r->layer_count; i++)
        flip_source((tw_error_source){.layer = &r->layers[i]}, rounds);
}

void tw_round_all(tw_repairer *r, bool with_corrected_biases)
{
    flip_all(r, true);
    for (tw_repair_layer *layer = r->layers; layer < r->layers + r->layer_count; layer++)
        if (with_corrected_biases && layer->corrected)
            layer->bias.node->in[layer->bias.index] = layer->corrected;
}

void tw_round_only(tw_repairer *r, int first, int end)
{
    flip_all(r, false);
    for (int i = first; i < end; i++)
        flip_source(r->sources[i], true);
}

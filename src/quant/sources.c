#include "quant/sources.h"

#include "quant/edit.h"

#include <math.h>
#include <string.h>

/* Two scales are one if they differ by no more than a few roundings of a float. */
static const double scale_tolerance = 1e-6;

static void note_bias(tw_graph *graph, tw_node *node, tw_constant_operand *operand)
{
    if (!tw_own_bias(graph, node, &operand->shape))
        return;
    tw_switch *bias = &operand->bias;
    bias->node = tw_find_bias(node, &operand->shape, &bias->index);
    /* A copy, because the quantizer adjusts the bias in place. */
    const tw_tensor *own = bias->node->in[bias->index];
    bias->exact = tw_new_constant(graph, own, "float", TW_FLOAT, &own->shape, own->data);
}

void tw_note_constant_operands(tw_error_sources *s, tw_graph *graph, tw_arena *arena)
{
    for (tw_node *node = graph->first; node; node = node->next) {
        for (int i = 0; tw_has_role(node, TW_ROLE_CONTRACTION) && i < 2; i++) {
            if (!tw_is_float_constant(node->in[i]))
                continue;
            tw_constant_operand *operand = TW_PUSH(arena, s->operands, s->operand_count);
            *operand = (tw_constant_operand){.weights = {node, i, node->in[i], NULL}, .bits = 8};
            if (tw_find_weights(node, &operand->shape))
                note_bias(graph, node, operand);
        }
    }
}

static double scalar_input(const tw_node *node, int index)
{
    const tw_tensor *operand = tw_node_input(node, index);
    bool is_scalar = operand && operand->data && tw_shape_count(&operand->shape) == 1;
    return is_scalar ? tw_element(operand->dtype, operand->data, 0) : NAN;
}

/* What a node that keeps its operand's levels multiplies their scale by. NaN for other nodes. */
static double scale_factor(const tw_node *node)
{
    if (tw_node_is(node, "Mul"))
        return scalar_input(node, node->in[0]->data ? 0 : 1);
    if (tw_node_is(node, "Div"))
        return 1 / scalar_input(node, 1);
    return tw_moves_data(node) ? 1 : NAN;
}

static bool keeps_levels(const tw_qdq_pair *leader, const tw_node *node, const tw_node *quantize)
{
    double scale = scalar_input(leader->quantize, 1) * scale_factor(node);
    return scalar_input(leader->quantize, 2) == scalar_input(quantize, 2) &&
           fabs(scale / scalar_input(quantize, 1) - 1) < scale_tolerance;
}

/*
 * Attention's exponentials count as one source with their arguments: alone, the rounding of the
 * arguments would leave a weight to masked positions, which that of the exponentials takes away.
 */
static bool is_exponential_of(const tw_qdq_pair *leader, const tw_node *node)
{
    return tw_node_is(node, "Exp") && leader->reader_count == 1;
}

static bool comes_from_pairs(const tw_qdq_pair *pair, tw_qdq_pair **by_result)
{
    const tw_node *node = pair->quantize->in[0]->producer;
    int count = 0;
    for (int i = 0; node && i < node->in_count; i++) {
        if (!tw_is_activation(node->in[i]))
            continue;
        const tw_qdq_pair *leader = by_result[node->in[i]->id];
        if (!leader ||
            !(is_exponential_of(leader, node) || keeps_levels(leader, node, pair->quantize)))
            return false;
        count++;
    }
    return count > 0;
}

static void join_family(tw_pair_family *family, tw_qdq_pair *pair, tw_arena *arena)
{
    for (int i = 0; i < family->count; i++)
        if (family->pairs[i] == pair)
            return;
    *TW_PUSH(arena, family->pairs, family->count) = pair;
}

/* `joiners` has the pairs that are no source of their own, by the id of their float tensor. */
static void gather_family(tw_pair_family *family, tw_qdq_pair **joiners, tw_arena *arena)
{
    for (int i = 0; i < family->count; i++) {
        const tw_qdq_pair *pair = family->pairs[i];
        for (const tw_switch *s = pair->readers; s < pair->readers + pair->reader_count; s++)
            for (int k = 0; k < s->node->out_count; k++)
                if (s->node->out[k] && joiners[s->node->out[k]->id])
                    join_family(family, joiners[s->node->out[k]->id], arena);
    }
}

static void find_readers(tw_qdq_pair *pair, tw_arena *arena)
{
    tw_tensor *exact = pair->quantize->in[0], *rounded = pair->dequantize->out[0];
    for (int u = 0; u < rounded->user_count; u++) {
        tw_node *reader = rounded->users[u];
        bool is_repeat = u > 0 && rounded->users[u - 1] == reader;
        for (int i = 0; !is_repeat && i < reader->in_count; i++)
            if (reader->in[i] == rounded)
                *TW_PUSH(arena, pair->readers, pair->reader_count) =
                    (tw_switch){reader, i, exact, rounded};
    }
}

static tw_node *dequantizer_of(const tw_node *node)
{
    if (!tw_node_is(node, "QuantizeLinear") || !tw_is_activation(node->in[0]))
        return NULL;
    tw_node *user = tw_only_user(node->out[0]);
    return tw_node_is(user, "DequantizeLinear") && tw_is_activation(user->out[0]) ? user : NULL;
}

void tw_find_error_sources(tw_error_sources *s, tw_graph *graph, tw_arena *arena)
{
    tw_graph_link(graph);
    tw_qdq_pair **by_result = TW_NEW(arena, tw_qdq_pair *, graph->tensor_count);
    tw_qdq_pair **joiners = TW_NEW(arena, tw_qdq_pair *, graph->tensor_count);
    s->pairs = TW_NEW(arena, tw_qdq_pair, graph->tensor_count);
    for (tw_node *node = graph->first; node; node = node->next) {
        tw_node *dequantize = dequantizer_of(node);
        if (!dequantize)
            continue;
        tw_qdq_pair *pair = by_result[dequantize->out[0]->id] = &s->pairs[s->pair_count++];
        *pair =
            (tw_qdq_pair){node, dequantize, .bits = 8 * (int)tw_dtype_size(node->out[0]->dtype)};
        find_readers(pair, arena);
        if (comes_from_pairs(pair, by_result)) {
            joiners[node->in[0]->id] = pair;
            pair->follows = !tw_node_is(node->in[0]->producer, "Exp");
        } else {
            tw_error_source *source = TW_PUSH(arena, s->items, s->count);
            join_family(&source->family, pair, arena);
        }
    }
    for (int i = 0; i < s->count; i++)
        gather_family(&s->items[i].family, joiners, arena);
    for (tw_constant_operand *o = s->operands; o < s->operands + s->operand_count; o++) {
        o->weights.rounded = o->weights.node->in[o->weights.index];
        if (o->bias.node)
            o->bias.rounded = o->bias.node->in[o->bias.index];
        TW_PUSH(arena, s->items, s->count)->operand = o;
    }
}

static void flip(const tw_switch *s, bool rounds)
{
    if (s->node)
        s->node->in[s->index] = rounds ? s->rounded : s->exact;
}

static void flip_pair(const tw_qdq_pair *pair, bool rounds)
{
    for (int i = 0; i < pair->reader_count; i++)
        flip(&pair->readers[i], rounds);
}

static void flip_operand(const tw_constant_operand *operand, bool rounds)
{
    flip(&operand->weights, rounds);
    flip(&operand->bias, rounds);
}

void tw_round_all(const tw_error_sources *s, bool with_corrected_biases)
{
    for (int i = 0; i < s->pair_count; i++)
        flip_pair(&s->pairs[i], true);
    for (const tw_constant_operand *o = s->operands; o < s->operands + s->operand_count; o++) {
        flip_operand(o, true);
        if (with_corrected_biases && o->corrected_bias)
            o->bias.node->in[o->bias.index] = o->corrected_bias;
    }
}

void tw_round_only(const tw_error_sources *s, int first, int end)
{
    for (int i = 0; i < s->pair_count; i++)
        flip_pair(&s->pairs[i], false);
    for (int i = 0; i < s->operand_count; i++)
        flip_operand(&s->operands[i], false);
    for (const tw_error_source *source = s->items + first; source < s->items + end; source++) {
        if (source->operand)
            flip_operand(source->operand, true);
        for (int i = 0; i < source->family.count; i++)
            flip_pair(source->family.pairs[i], !source->family.pairs[i]->follows);
    }
}

const tw_node *tw_computing_layer(const tw_tensor *tensor)
{
    const tw_node *node = tensor->producer;
    while (tw_node_is(node, "Mul") && strstr(node->name, "_equalized/Mul"))
        node = node->in[0]->producer;
    return node;
}

tw_constant_operand *tw_weights_beside(const tw_error_sources *s, const tw_switch *reader)
{
    for (tw_constant_operand *o = s->operands; o < s->operands + s->operand_count; o++)
        if (o->weights.node == reader->node && tw_switch_is_contracted(reader))
            return o;
    return NULL;
}

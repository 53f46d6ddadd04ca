/* What a network and a repair take on the device, roughly, in operations of one PE. */
#include "quant/repair_state.h"

#include "machine/hardware.h"

#include <math.h>

static const double layer_cost = 5e5, mac_cost = 1.0 / 8;

/* A depthwise layer waits for its taps to be gathered. */
static const double depthwise_mac_cost = 1.3;

/* For each element: to finish it in a layer's own kernel, and in a pass of its own over memory. */
static const double element_cost = 12, separate_element_cost = 24;

/* Three bytes against two of the weights are six passes, where there were two. */
enum { PASSES_ADDED_BY_24_BITS = 4 };

static double touching_cost(const tw_tensor *tensor)
{
    return element_cost * (double)tw_shape_count(&tensor->shape);
}

static double separate_cost(const tw_tensor *tensor)
{
    return layer_cost + separate_element_cost * (double)tw_shape_count(&tensor->shape);
}

static double pass_cost(const tw_node *contraction)
{
    bool is_depthwise = tw_node_is(contraction, "Conv") && contraction->in[1]->shape.dims[1] == 1 &&
                        tw_attr_int(contraction, "group", 1) > 1;
    return layer_cost + touching_cost(contraction->out[0]) +
           (is_depthwise ? depthwise_mac_cost : mac_cost) *
               (double)contraction->op->macs(contraction);
}

double tw_network_cost(const tw_graph *graph)
{
    double cost = layer_cost;
    for (const tw_node *node = graph->first; node; node = node->next) {
        if (tw_has_role(node, TW_ROLE_CONTRACTION))
            cost += pass_cost(node);
        else if (tw_has_role(node, TW_ROLE_NORMALIZATION) || tw_has_role(node, TW_ROLE_AVERAGE))
            cost += separate_cost(node->in[0]);
    }
    return cost;
}

/* Of one more byte: the bytes are taken apart, multiplied, and their results put together. */
static double widening_cost(const tw_pair_family *family)
{
    double cost = separate_cost(family->pairs[0]->quantize->in[0]);
    for (int i = 0; i < family->count; i++) {
        const tw_qdq_pair *pair = family->pairs[i];
        for (const tw_switch *s = pair->readers; s < pair->readers + pair->reader_count; s++)
            cost += tw_switch_is_contracted(s) ? pass_cost(s->node) + separate_cost(s->node->out[0])
                                               : 0;
    }
    return cost;
}

double tw_repair_cost(const tw_repairer *r, const tw_error_source *source)
{
    switch (tw_next_action(r, source)) {
    case TW_WIDEN_WEIGHTS:
        return source->operand->bits < 8 ? layer_cost : pass_cost(source->operand->weights.node);
    case TW_EQUALIZE:
        return touching_cost(source->family.pairs[0]->quantize->in[0]) / 4;
    case TW_WIDEN:
        return widening_cost(&source->family);
    case TW_LEAVE_UNROUNDED:
        return PASSES_ADDED_BY_24_BITS * widening_cost(&source->family);
    default:
        return INFINITY;
    }
}

/* To write a tensor to the default hardware's external memory and read it back, if it must go. */
static double round_trip_cost(const tw_tensor *tensor, int element_bytes)
{
    tw_hardware hw = tw_hardware_default();
    double bytes = element_bytes * (double)tw_shape_count(&tensor->shape);
    /* What it is made from needs room in L2 too. */
    if (2 * bytes <= (double)hw.ocm_bytes)
        return 0;
    return tw_hardware_pes(&hw) * bytes *
           (1 / tw_port_rate(&hw, &hw.ext_write) + 1 / tw_port_rate(&hw, &hw.ext_read));
}

double tw_spill_cost(const tw_repairer *r, const tw_error_source *source)
{
    /* A contraction with a 16-bit operand stores a sum for each of that one's bytes. */
    enum { WIDE_BYTES = 4, SUM_BYTES = 8 };
    tw_repair_action action = tw_next_action(r, source);
    if (action == TW_WIDEN_WEIGHTS)
        return round_trip_cost(source->operand->weights.node->out[0], SUM_BYTES);
    if (action != TW_WIDEN && action != TW_LEAVE_UNROUNDED)
        return 0;
    double cost = 0;
    for (int i = 0; i < source->family.count; i++) {
        const tw_qdq_pair *pair = source->family.pairs[i];
        cost += round_trip_cost(pair->quantize->in[0], WIDE_BYTES);
        for (const tw_switch *s = pair->readers; s < pair->readers + pair->reader_count; s++)
            cost += tw_switch_is_contracted(s) ? round_trip_cost(s->node->out[0], SUM_BYTES) : 0;
    }
    return action == TW_WIDEN ? cost : PASSES_ADDED_BY_24_BITS * cost;
}

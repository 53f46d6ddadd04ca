/*
 * The device fuses element-wise nodes into the contraction before them, in 32 bits, and stores
 * every other tensor: in 1 byte if it is quantized, and in 4 if not. So a tensor is quantized when
 * a contraction needs it, when it is stored, or when that makes a function a table; but a reader
 * that needs precision keeps the float value.
 */
#include "quant/placement.h"

#include "quant/relevance.h"

/* A smaller tensor is a word or two for each PE, and costs nothing to keep in 32 bits. */
enum { LEAST_ELEMENTS_WORTH_SHRINKING = 2048 };

/* A part of a tensor that would use less than this share of the whole's levels gets its own. */
static const double narrow_share = 0.25;

/* `wholes` gets, by tensor id, the span of the widest tensor that the same levels came from. */
static void mark_narrow_parts(const tw_graph *graph, const tw_statistics *survey, tw_site *sites,
                              tw_arena *arena)
{
    double *wholes = TW_NEW(arena, double, graph->tensor_count);
    for (const tw_node *node = graph->first; node; node = node->next) {
        if (!tw_moves_data(node) || !tw_is_activation(node->in[0]))
            continue;
        double whole = fmax(tw_statistics_span(&survey[node->in[0]->id]), wholes[node->in[0]->id]);
        for (int i = 0; i < node->out_count; i++) {
            if (!tw_is_activation(node->out[i]))
                continue;
            int id = node->out[i]->id;
            sites[id].is_narrow_part = tw_statistics_span(&survey[id]) < narrow_share * whole;
            wholes[id] = sites[id].is_narrow_part ? 0 : whole;
        }
    }
}

static bool gives_narrow_part(const tw_site *sites, const tw_node *node)
{
    for (int i = 0; i < node->out_count; i++)
        if (node->out[i] && sites[node->out[i]->id].is_narrow_part)
            return true;
    return false;
}

/* Equalization after a move: it is there because one scale would ruin some of the channels. */
static bool evens_moved_channels(const tw_node *node)
{
    const tw_tensor *factors = tw_node_is(node, "Mul") ? node->in[1] : NULL;
    if (!factors || !tw_is_float_constant(factors) || !tw_moves_data(node->in[0]->producer) ||
        !tw_is_contracted(node->out[0]))
        return false;
    const float *data = factors->data;
    float least = INFINITY, most = 0;
    for (int64_t i = 0; i < tw_shape_count(&factors->shape); i++) {
        least = fminf(least, fabsf(data[i]));
        most = fmaxf(most, fabsf(data[i]));
    }
    return least > 0 && least < narrow_share * most;
}

/* Whether the node itself bears 8-bit noise in this input. */
static bool is_tolerant(const tw_site *sites, const tw_node *node, const tw_tensor *input)
{
    for (int i = 0; i < node->out_count; i++)
        if (node->out[i] && node->out[i]->dtype != TW_FLOAT)
            return false;
    if (gives_narrow_part(sites, node) || evens_moved_channels(node))
        return false;
    if (tw_has_role(node, TW_ROLE_CONTRACTION))
        return node->in[0] == input || node->in[1] == input;
    if (tw_node_is(node, "Div"))
        return node->in[1] != input;
    return tw_moves_data(node) || tw_has_role(node, TW_ROLE_CLAMP) ||
           tw_has_role(node, TW_ROLE_AVERAGE) ||
           (node->out[0] && sites[node->out[0]->id].function) ||
           tw_has_trait(node, TW_OP_BEARS_NOISE);
}

/*
 * Precision is wanted back as far as a contraction's result, or a tensor that a contraction reads:
 * that is a block's output in a convolutional network, and not a transformer's residual stream.
 */
static bool passes_precision_back(const tw_site *sites, const tw_node *node)
{
    if (tw_has_role(node, TW_ROLE_CONTRACTION))
        return false;
    for (int i = 0; i < node->out_count; i++) {
        const tw_tensor *out = node->out[i];
        if (out && sites[out->id].precise && (tw_moves_data(node) || !tw_is_contracted(out)))
            return true;
    }
    return false;
}

static void mark_precise(const tw_graph *graph, tw_site *sites)
{
    for (int i = 0; i < graph->output_count; i++)
        sites[graph->outputs[i]->id].precise = true;
    for (const tw_node *node = graph->last; node; node = node->prev) {
        bool wanted = passes_precision_back(sites, node);
        for (int i = 0; i < node->in_count; i++)
            if (tw_is_activation(node->in[i]) && (wanted || !is_tolerant(sites, node, node->in[i])))
                sites[node->in[i]->id].precise = true;
    }
}

static void shrink(tw_site *sites, const tw_tensor *tensor)
{
    if (tw_is_activation(tensor) && !sites[tensor->id].precise &&
        tw_shape_count(&tensor->shape) >= LEAST_ELEMENTS_WORTH_SHRINKING)
        sites[tensor->id].quantized = true;
}

/* Of an element-wise node's operands only the one computed last is fused; the others wait. */
static void shrink_waiting_operands(tw_site *sites, const tw_node *node, const int *finished_at)
{
    int last = 0;
    for (int i = 0; i < node->in_count; i++)
        if (tw_is_activation(node->in[i]) && !tw_moves_data(node->in[i]->producer))
            last = (int)tw_max(last, finished_at[node->in[i]->id]);
    for (int i = 0; i < node->in_count; i++)
        if (node->in[i] && node->in[i]->producer && finished_at[node->in[i]->id] < last)
            shrink(sites, node->in[i]);
}

/* A table's one scale would lose the narrow channels of a result that is rescaled by channel. */
static bool is_rescaled_by_channel(const tw_tensor *tensor)
{
    const tw_node *user = tw_only_user(tensor);
    return tw_node_is(user, "Mul") && user->in[1]->data && tw_shape_count(&user->in[1]->shape) > 1;
}

static void mark_stored(const tw_graph *graph, tw_site *sites, tw_arena *arena)
{
    int *finished_at = TW_NEW(arena, int, graph->tensor_count);
    int position = 0;
    for (const tw_node *node = graph->first; node; node = node->next) {
        const tw_function *function = node->out[0] ? sites[node->out[0]->id].function : NULL;
        position++;
        for (int i = 0; i < node->out_count; i++)
            if (node->out[i]) {
                finished_at[node->out[i]->id] = position;
                if (tw_moves_data(node))
                    shrink(sites, node->out[i]);
            }
        if (function && function->input != node->out[0]) {
            if (!is_rescaled_by_channel(function->output))
                shrink(sites, function->input);
            continue;
        }
        bool from_memory = tw_moves_data(node) || tw_has_role(node, TW_ROLE_AVERAGE);
        for (int i = 0; i < node->in_count; i++)
            if (node->in[i] && (from_memory || !tw_only_user(node->in[i])))
                shrink(sites, node->in[i]);
        if (tw_has_role(node, TW_ROLE_ARITHMETIC))
            shrink_waiting_operands(sites, node, finished_at);
    }
}

/* Whether a node moves bytes, and not 32-bit words. Sets `*required` if a contraction gets them. */
static bool moves_bytes(const tw_site *sites, const tw_node *node, bool *required)
{
    bool bytes = false;
    for (int i = 0; tw_moves_data(node) && i < node->out_count; i++) {
        const tw_site *site = node->out[i] ? &sites[node->out[i]->id] : NULL;
        if (site && (site->precise || site->is_narrow_part))
            return false;
        bytes |= site && site->quantized;
        *required |= site && site->required;
    }
    return bytes;
}

static void mark_required(const tw_graph *graph, tw_site *sites)
{
    for (const tw_node *node = graph->last; node; node = node->prev) {
        bool required = tw_has_role(node, TW_ROLE_CONTRACTION);
        int operands = required ? 2 : moves_bytes(sites, node, &required) ? node->in_count : 0;
        for (int i = 0; i < operands; i++) {
            const tw_tensor *in = tw_node_input(node, i);
            /* Weights that come quantized keep their scales. */
            if (!tw_is_activation(in) || tw_node_is(in->producer, "DequantizeLinear"))
                continue;
            sites[in->id].quantized = true;
            sites[in->id].required |= required;
        }
    }
}

/* 256 levels that reach a mask would leave the other values none. Bytes are made after it has gone.
 */
static void spare_masks(const tw_graph *graph, const tw_relevance *relevance, tw_site *sites)
{
    for (int id = 0; id < graph->tensor_count; id++) {
        if (tw_magnitude(relevance[id].mask) == 0 || !tw_is_activation(graph->tensors[id]))
            continue;
        sites[id].precise = true;
        sites[id].required &= tw_is_contracted(graph->tensors[id]);
        sites[id].quantized = sites[id].required;
    }
}

tw_site *tw_place(const tw_graph *graph, const tw_statistics *survey, const tw_ranges *ranges,
                  tw_arena *arena)
{
    tw_site *sites = TW_NEW(arena, tw_site, graph->tensor_count);
    const tw_function **functions = tw_find_functions(graph, arena);
    for (int id = 0; id < graph->tensor_count; id++)
        sites[id].function = functions[id];
    if (survey)
        mark_narrow_parts(graph, survey, sites, arena);
    mark_precise(graph, sites);
    mark_stored(graph, sites, arena);
    for (const tw_node *node = graph->first; node; node = node->next)
        if (tw_node_is(node, "DequantizeLinear"))
            sites[node->out[0]->id].quantized = false;
    mark_required(graph, sites);
    if (survey)
        spare_masks(graph, tw_find_relevance(graph, ranges, arena), sites);
    return sites;
}

bool tw_reads_quantized(const tw_site *sites, const tw_node *node, int index)
{
    const tw_tensor *input = node->in[index];
    bool required = false;
    if (!tw_is_activation(input) || !sites[input->id].quantized)
        return false;
    return !sites[input->id].precise || (tw_has_role(node, TW_ROLE_CONTRACTION) && index < 2) ||
           moves_bytes(sites, node, &required);
}

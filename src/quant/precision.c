/* Resolves the options' patterns of node names. */
#include "quant/precision.h"

#include "base/pattern.h"
#include "quant/traits.h"

static tw_status find_nodes(const tw_graph *graph, const char *pattern, bool needs_weights,
                            tw_arena *arena, tw_names *out, tw_error *err)
{
    regex_t regex;
    TW_TRY(tw_pattern_compile(pattern, arena, &regex, err));
    for (tw_node *node = graph->first; node; node = node->next)
        if ((!needs_weights || tw_find_weights(node, &(tw_weights){0})) &&
            regexec(&regex, node->name, 0, NULL, 0) == 0)
            tw_names_put(arena, out, node->name, node);
    regfree(&regex);
    return TW_OK;
}

static tw_status choose_weights(const tw_graph *graph, const tw_quant_options *options,
                                tw_arena *arena, tw_precision *out, tw_error *err)
{
    const char *pattern = options->weight_bits_match;
    if (options->weight_bits != 4)
        return pattern ? tw_fail(err, TW_ERROR_INPUT, "--weight-bits-match needs --weight-bits 4")
                       : TW_OK;
    TW_TRY(find_nodes(graph, pattern ? pattern : ".*", true, arena, &out->narrow_nodes, err));
    if (out->narrow_nodes.count == 0)
        return tw_fail(err, TW_ERROR_INPUT, "--weight-bits%s%s matches no node with float weights",
                       pattern ? "-match " : " 4", pattern ? pattern : "");
    return TW_OK;
}

static tw_status choose_activations(const tw_graph *graph, const tw_quant_options *options,
                                    tw_arena *arena, tw_precision *out, tw_error *err)
{
    const char *pattern = options->activation_bits_match;
    out->activation_bits = options->activation_bits;
    out->chooses_all = options->activation_bits && !pattern;
    out->is_automatic = !out->chooses_all && !options->has_only_noise;
    if (!pattern)
        return TW_OK;
    if (!options->activation_bits)
        return tw_fail(err, TW_ERROR_INPUT, "--activation-bits-match needs --activation-bits");
    TW_TRY(find_nodes(graph, pattern, false, arena, &out->chosen_nodes, err));
    if (out->chosen_nodes.count == 0)
        return tw_fail(err, TW_ERROR_INPUT, "--activation-bits-match %s matches no node", pattern);
    return TW_OK;
}

tw_status tw_choose_precision(const tw_graph *graph, const tw_quant_options *options,
                              tw_arena *arena, tw_precision *out, tw_error *err)
{
    *out = (tw_precision){.symmetric = options->symmetric};
    TW_TRY(choose_weights(graph, options, arena, out, err));
    return choose_activations(graph, options, arena, out, err);
}

int tw_activation_bits(const tw_precision *precision, const tw_node *node)
{
    bool is_chosen =
        precision->chooses_all || (node && tw_names_find(&precision->chosen_nodes, node->name));
    return is_chosen ? precision->activation_bits : 0;
}

int tw_weight_bits(const tw_precision *precision, const tw_node *node)
{
    return tw_names_find(&precision->narrow_nodes, node->name) ? 4 : 8;
}

/* Resolves the options' pattern of node names. */
#include "quant/precision.h"

#include "base/pattern.h"
#include "quant/traits.h"

tw_status tw_choose_precision(const tw_graph *graph, const tw_quant_options *options,
                              tw_arena *arena, tw_precision *out, tw_error *err)
{
    const char *pattern = options->weight_bits_match;
    *out = (tw_precision){.symmetric = options->symmetric};
    if (options->weight_bits != 4)
        return pattern ? tw_fail(err, TW_ERROR_INPUT, "--weight-bits-match needs --weight-bits 4")
                       : TW_OK;
    regex_t regex;
    TW_TRY(tw_pattern_compile(pattern ? pattern : ".*", arena, &regex, err));
    for (tw_node *node = graph->first; node; node = node->next)
        if (tw_find_weights(node, &(tw_weights){0}) && regexec(&regex, node->name, 0, NULL, 0) == 0)
            tw_names_put(arena, &out->narrow_nodes, node->name, node);
    regfree(&regex);
    if (out->narrow_nodes.count == 0)
        return tw_fail(err, TW_ERROR_INPUT, "--weight-bits%s%s matches no node with float weights",
                       pattern ? "-match " : " 4", pattern ? pattern : "");
    return TW_OK;
}

int tw_weight_bits(const tw_precision *precision, const tw_node *node)
{
    return tw_names_find(&precision->narrow_nodes, node->name) ? 4 : 8;
}

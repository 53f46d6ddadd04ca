/* Writes each quantized site into the graph, as a QuantizeLinear and a DequantizeLinear. */
#include "quant/edit.h"
#include "quant/steps.h"

typedef struct insertion {
    tw_graph *graph;
    const tw_site *sites;
    int site_count;
    tw_tensor **dequantized; /* by the float tensor's id */
    tw_ranges *ranges;
} insertion;

static bool has_site(const insertion *s, const tw_tensor *tensor)
{
    return tensor && tensor->id < s->site_count;
}

static tw_status insert_pair(insertion *s, tw_tensor *tensor, tw_node *before, tw_error *err)
{
    if (!has_site(s, tensor) || !s->sites[tensor->id].quantized)
        return TW_OK;
    const tw_grid *grid = &s->sites[tensor->id].grid;
    tw_tensor *real = tw_emit_rounding(s->graph, before, tensor, grid);
    s->dequantized[tensor->id] = real;
    return tw_ranges_set(s->ranges, real->name, tw_grid_range(grid), err);
}

tw_status tw_quantize_activations(tw_graph *graph, const tw_site *sites, int site_count,
                                  tw_ranges *ranges, tw_arena *scratch, tw_error *err)
{
    insertion s = {graph, sites, site_count, TW_NEW(scratch, tw_tensor *, site_count), ranges};
    tw_node *first = graph->first;
    for (int i = 0; i < graph->input_count; i++)
        TW_TRY(insert_pair(&s, graph->inputs[i], first, err));
    for (tw_node *node = first, *next; node; node = next) {
        next = node->next;
        for (int i = 0; i < node->in_count; i++)
            if (has_site(&s, node->in[i]) && tw_reads_quantized(sites, node, i))
                node->in[i] = s.dequantized[node->in[i]->id];
        for (int i = 0; i < node->out_count; i++)
            TW_TRY(insert_pair(&s, node->out[i], next, err));
    }
    return TW_OK;
}

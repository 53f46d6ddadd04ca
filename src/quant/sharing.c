/* Tensors that hold the same bytes, before and after a move, share one grid. */
#include "quant/placement.h"

#include <math.h>

/* Past this ratio of ranges, a part that joins a larger tensor keeps a grid of its own. */
static const double widest_shared_ratio = 3;

typedef struct tensor_family {
    int parent; /* a tensor id: its own at the head of the family */
    int members;
    bool joins_parts, has_grid;
    tw_statistics stats;
    tw_grid grid;
} tensor_family;

static tensor_family *family_of(tensor_family *families, const tw_tensor *tensor)
{
    int id = tensor->id;
    while (families[id].parent != id)
        id = families[id].parent = families[families[id].parent].parent;
    return &families[id];
}

static void unite(tensor_family *a, tensor_family *b)
{
    if (a == b)
        return;
    b->parent = a->parent;
    a->members += b->members;
    a->joins_parts |= b->joins_parts;
    tw_statistics_merge(&a->stats, &b->stats);
}

static double span(const tensor_family *f)
{
    return tw_statistics_span(&f->stats);
}

static void share_across(const tw_node *node, tw_tensor *out, tw_site *sites,
                         tensor_family *families)
{
    int parts = 0;
    bool lopsided = false;
    double widest = span(family_of(families, out));
    for (int i = 0; i < node->in_count; i++)
        if (tw_reads_quantized(sites, node, i)) {
            parts++;
            widest = fmax(widest, span(family_of(families, node->in[i])));
        }
    for (int i = 0; i < node->in_count; i++)
        if (tw_reads_quantized(sites, node, i))
            lopsided |=
                parts > 1 && span(family_of(families, node->in[i])) * widest_shared_ratio < widest;
    if (lopsided && !sites[out->id].required) {
        sites[out->id].quantized = false;
        return;
    }
    for (int i = 0; i < node->in_count; i++) {
        if (!tw_reads_quantized(sites, node, i))
            continue;
        tensor_family *part = family_of(families, node->in[i]);
        if (parts == 1 || span(part) * widest_shared_ratio >= widest)
            unite(part, family_of(families, out));
    }
    family_of(families, out)->joins_parts |= parts > 1;
}

static tensor_family *find_families(const tw_graph *graph, tw_site *sites,
                                    const tw_statistics *survey, tw_arena *arena)
{
    tensor_family *families = TW_NEW(arena, tensor_family, graph->tensor_count);
    for (int id = 0; id < graph->tensor_count; id++) {
        families[id] = (tensor_family){id, 1, .stats = {survey[id].min, survey[id].max}};
        families[id].stats.saw_fraction = survey[id].saw_fraction;
        if (sites[id].quantized)
            families[id].stats.histogram =
                tw_arena_copy(arena, survey[id].histogram, sizeof(tw_histogram));
    }
    for (const tw_node *node = graph->first; node; node = node->next)
        for (int i = 0; tw_moves_data(node) && i < node->out_count; i++)
            if (node->out[i] && sites[node->out[i]->id].quantized)
                share_across(node, node->out[i], sites, families);
    return families;
}

/* Quantized bytes times a positive constant are the same bytes at another scale. */
static bool inherit_scaled_grid(const tw_node *node, const tw_site *sites, tw_grid *grid)
{
    if (!tw_is_op(node, "Mul Div"))
        return false;
    int variable = tw_node_is(node, "Mul") && node->in[0]->data ? 1 : 0;
    const tw_tensor *constant = node->in[1 - variable];
    if (!tw_reads_quantized(sites, node, variable) || !tw_is_float_constant(constant) ||
        tw_shape_count(&constant->shape) != 1)
        return false;
    float factor = *(const float *)constant->data;
    *grid = sites[node->in[variable]->id].grid;
    grid->scale = tw_node_is(node, "Mul") ? grid->scale * factor : grid->scale / factor;
    return grid->scale > 0 && isnormal(grid->scale);
}

static tw_status assign_grid(const tw_tensor *tensor, tw_site *sites, tensor_family *families,
                             const tw_quant_options *options, tw_arena *arena, tw_error *err)
{
    if (!tensor || !sites[tensor->id].quantized)
        return TW_OK;
    tensor_family *f = family_of(families, tensor);
    if (!f->has_grid &&
        (f->joins_parts || !inherit_scaled_grid(tensor->producer, sites, &f->grid))) {
        const tw_function *function = sites[tensor->id].function;
        bool only_reader = function && function->input == tensor && f->members == 1;
        /* What is never negative has zero point 0 in uint8 too, with twice the levels. */
        tw_quant_options own = *options;
        own.symmetric &= f->stats.min < 0;
        f->grid = tw_grid_covering((tw_range){f->stats.min, f->stats.max}, own.symmetric);
        if (!f->stats.saw_fraction && f->grid.scale <= 1) {
            tw_grid_fit_integers(&f->grid);
        } else {
            tw_range range;
            TW_TRY(tw_choose_range(&f->stats, only_reader ? function : NULL, &own, arena, &range,
                                   err));
            f->grid = tw_grid_covering(range, own.symmetric);
        }
    }
    f->has_grid = true;
    sites[tensor->id].grid = f->grid;
    return TW_OK;
}

tw_status tw_assign_grids(const tw_graph *graph, tw_site *sites, const tw_statistics *survey,
                          const tw_quant_options *options, tw_arena *arena, tw_error *err)
{
    tensor_family *families = find_families(graph, sites, survey, arena);
    for (int i = 0; i < graph->input_count; i++)
        TW_TRY(assign_grid(graph->inputs[i], sites, families, options, arena, err));
    for (const tw_node *node = graph->first; node; node = node->next)
        for (int i = 0; i < node->out_count; i++)
            TW_TRY(assign_grid(node->out[i], sites, families, options, arena, err));
    return TW_OK;
}

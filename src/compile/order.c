/* The order in which a graph's values are computed. */
#include "compile/passes.h"

#include <stdlib.h>

enum { NO_OUTPUT = -1, SEVERAL_OUTPUTS = -2 };

typedef struct sort_entry {
    int64_t after;        /* the id of the value that it should follow */
    int64_t output_count; /* among those that follow the same, work for a larger output is first */
    const tw_fx *value;
} sort_entry;

static int by_place(const void *left, const void *right)
{
    const sort_entry *a = left, *b = right;
    if (a->after != b->after)
        return a->after < b->after ? -1 : 1;
    if (a->output_count != b->output_count)
        return a->output_count > b->output_count ? -1 : 1;
    return a->value->id - b->value->id;
}

static void serve(int *served, int output)
{
    *served = *served == NO_OUTPUT || *served == output ? output : SEVERAL_OUTPUTS;
}

static int *outputs_served(tw_arena *arena, const tw_fx_graph *graph)
{
    int *served = TW_NEW(arena, int, graph->value_count);
    for (int i = 0; i < graph->value_count; i++)
        served[i] = NO_OUTPUT;
    for (int port = 0; port < graph->output_count; port++)
        serve(&served[graph->outputs[port].value->id], port);
    for (int i = graph->value_count - 1; i >= 0; i--)
        for (int k = 0; k < graph->values[i]->in_count; k++)
            serve(&served[graph->values[i]->in[k]->id],
                  served[i] < 0 ? SEVERAL_OUTPUTS : served[i]);
    return served;
}

const tw_fx **tw_order_values(tw_arena *arena, const tw_fx_graph *graph)
{
    const int *served = outputs_served(arena, graph);
    int64_t *last_shared = TW_NEW(arena, int64_t, graph->output_count);
    for (int i = 0; i < graph->value_count; i++)
        for (int k = 0; served[i] >= 0 && k < graph->values[i]->in_count; k++) {
            const tw_fx *operand = graph->values[i]->in[k];
            if (operand->in_count && served[operand->id] < 0)
                last_shared[served[i]] = tw_max(last_shared[served[i]], operand->id);
        }

    sort_entry *places = TW_NEW(arena, sort_entry, graph->value_count);
    for (int i = 0; i < graph->value_count; i++) {
        const tw_fx *value = graph->values[i];
        places[i] = (sort_entry){value->in_count ? i : -1, INT64_MAX, value};
        if (value->in_count && served[i] >= 0 && i > last_shared[served[i]]) {
            places[i].after = last_shared[served[i]];
            places[i].output_count = tw_shape_count(&graph->outputs[served[i]].value->shape);
        }
    }
    qsort(places, graph->value_count, sizeof *places, by_place);
    const tw_fx **order = TW_NEW(arena, const tw_fx *, graph->value_count);
    for (int i = 0; i < graph->value_count; i++)
        order[i] = places[i].value;
    return order;
}

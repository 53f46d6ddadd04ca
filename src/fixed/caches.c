#include "fixed/caches.h"

#include "fixed/builder.h"
#include "fixed/states.h"

#include <string.h>

static tw_fx_port as_cache(tw_fx_port port, int axis)
{
    port.state_bits = 8;
    port.cache_axis = axis;
    return port;
}

tw_status tw_fx_make_caches(tw_fx_graph *graph, const int *axes, int count, int position,
                            tw_error *err)
{
    TW_GUARD(&graph->arena, err);
    tw_fx_graph old = tw_fx_restart(graph);
    tw_fx_builder *b = &(tw_fx_builder){.graph = graph};
    tw_fx **rebuilt = TW_NEW(&graph->arena, tw_fx *, old.value_count);
    for (int i = 0; i < old.input_count; i++) {
        int cache = i - (old.input_count - count);
        tw_fx_port port = cache < 0 ? old.inputs[i] : as_cache(old.inputs[i], axes[cache]);
        port.is_position = i == position;
        rebuilt[port.value->id] = tw_fx_input(b, &port, &port.value->shape);
    }
    for (int i = 0; i < old.value_count; i++) {
        const tw_fx *value = old.values[i];
        tw_fx **in = tw_fx_map_operands(b, value, rebuilt);
        b->origin = value->origin;
        if (value->op == TW_FX_NARROW)
            rebuilt[i] = tw_fx_convert(b, in[0], value->type); /* which a cache no longer needs */
        else if (value->op != TW_FX_INPUT)
            rebuilt[i] = tw_fx_rebuild(b, value, in);
    }
    for (int i = 0; i < old.output_count; i++) {
        int cache = i - (old.output_count - count);
        tw_fx_port port = cache < 0 ? old.outputs[i] : as_cache(old.outputs[i], axes[cache]);
        /* Bytes were widened for their port. */
        port.value = rebuilt[cache < 0 ? port.value->id : port.value->in[0]->id];
        tw_fx_output(b, &port);
    }
    TW_TRY(tw_fx_finish(b, err));
    return tw_fx_check_states(graph, err);
}

const tw_fx_port *tw_fx_position(const tw_fx_graph *graph)
{
    for (int i = 0; i < graph->input_count; i++)
        if (graph->inputs[i].is_position)
            return &graph->inputs[i];
    return NULL;
}

static int64_t rows_of(const tw_fx_port *port)
{
    return port->value->shape.dims[port->cache_axis];
}

int64_t tw_fx_new_rows(const tw_fx_graph *graph)
{
    return rows_of(&graph->outputs[graph->output_count - 1]);
}

int64_t tw_fx_last_position(const tw_fx_graph *graph)
{
    int64_t rows = tw_fx_new_rows(graph);
    return (rows_of(&graph->inputs[graph->input_count - 1]) / rows - 1) * rows;
}

static bool is_one_cache(const tw_fx_port *in, const tw_fx_port *out)
{
    tw_shape shape = in->value->shape;
    int axis = in->cache_axis;
    if ((axis != 1 && axis != 2) || out->cache_axis != axis || in->state_bits != 8 ||
        shape.rank != 3 || out->value->shape.rank != 3 || shape.dims[1] % 4)
        return false;
    int64_t rows = shape.dims[axis] = rows_of(out);
    return tw_shape_equal(&shape, &out->value->shape) && rows <= rows_of(in) &&
           (rows == 1 || rows % 4 == 0);
}

tw_status tw_fx_check_caches(const tw_fx_graph *graph, tw_error *err)
{
    const tw_fx_port *position = tw_fx_position(graph);
    const tw_fx_port *inputs_end = graph->inputs + graph->input_count;
    const tw_fx_port *outputs_end = graph->outputs + graph->output_count;
    int count = position ? tw_fx_state_count(graph) : 0, marked = 0;
    for (const tw_fx_port *port = graph->inputs; port < inputs_end; port++)
        marked += port->cache_axis != 0;
    for (const tw_fx_port *port = graph->outputs; port < outputs_end; port++)
        marked += port->cache_axis != 0;
    bool fit = marked == 2 * count &&
               (!position || (count > 0 && tw_shape_count(&position->value->shape) == 1));
    for (int i = 1; fit && i <= count; i++)
        fit = is_one_cache(inputs_end - i, outputs_end - i) &&
              rows_of(inputs_end - i) == rows_of(inputs_end - 1) &&
              rows_of(outputs_end - i) == rows_of(outputs_end - 1);
    return fit ? TW_OK
               : tw_fail(err, TW_ERROR_INPUT, "the ports of its caches do not fit together");
}

void tw_fx_append(const tw_fx_port *cache, const tw_fx_port *end, int64_t position,
                  const int32_t *rows, int32_t *elements)
{
    const tw_shape *shape = &cache->value->shape;
    int64_t outer = tw_dims_product(shape, 0, cache->cache_axis);
    int64_t inner = tw_dims_product(shape, cache->cache_axis + 1, shape->rank);
    int64_t run = rows_of(end) * inner;
    for (int64_t i = 0; i < outer; i++)
        memcpy(elements + (i * rows_of(cache) + position) * inner, rows + i * run,
               run * sizeof *rows);
}

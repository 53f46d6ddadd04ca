#include "compile/layers.h"

#include "compile/tile.h"

#include <math.h>

enum { SLOW_FACTOR = 20, FEWEST_CYCLES_WORTH_A_WARNING = 20000 };

static void count_bytes(tw_layer *layer, const tw_planned_kernel *kernel, const tw_operand *operand)
{
    int64_t bytes = tw_operand_bytes(operand);
    if (operand->sparse)
        bytes = bytes / kernel->source->in[0]->shape.dims[kernel->source->axis] *
                kernel->axes[kernel->serial].extent;
    tw_buffer_role role = operand->buffer->role;
    if (role == TW_BUFFER_CONSTANT) {
        layer->weight_bytes += bytes;
        layer->kept_weight_bytes += operand->buffer->resident ? bytes : 0;
    } else if (operand->role == TW_OPERAND_OUTPUT) {
        layer->output_bytes += bytes;
        layer->ext_output_bytes += role == TW_BUFFER_OUTPUT ? bytes : 0;
    } else {
        layer->input_bytes += bytes;
        layer->ext_input_bytes += role == TW_BUFFER_INPUT ? bytes : 0;
    }
}

static void add_kernel(const tw_plan *plan, tw_layer *layer, int index)
{
    const tw_planned_kernel *kernel = plan->kernels[index];
    if (kernel->estimated_cycles > plan->kernels[layer->main_kernel]->estimated_cycles)
        layer->main_kernel = index;
    layer->estimated_cycles += kernel->estimated_cycles;
    layer->l2_bytes = tw_max(layer->l2_bytes, kernel->l2_bytes);
    for (int i = 0; i < kernel->operand_count; i++)
        count_bytes(layer, kernel, &kernel->operands[i]);
}

/* A node goes to its own layer, or to one that it is fused into, or else to the last node's. */
static void add_nodes(const tw_plan *plan, const tw_layers *layers, int *layer_of)
{
    for (int i = 0; i < plan->kernel_count; i++) {
        const tw_planned_kernel *kernel = plan->kernels[i];
        for (int k = 0; k < kernel->epilogue_count; k++)
            if (layer_of[kernel->epilogue[k]->origin] < 0)
                layer_of[kernel->epilogue[k]->origin] = kernel->layer;
    }
    int last = 0;
    for (int origin = 0; layers->count && origin < plan->graph->origin_count; origin++) {
        last = layer_of[origin] < 0 ? last : layer_of[origin];
        tw_layer *layer = &layers->items[last];
        *TW_PUSH(plan->arena, layer->nodes, layer->node_count) = plan->graph->origins[origin].name;
        layer->macs += plan->graph->origins[origin].macs;
    }
}

tw_layers tw_gather_layers(const tw_plan *plan)
{
    tw_layers layers = {0};
    int *layer_of = TW_NEW(plan->arena, int, plan->graph->origin_count + 1) + 1;
    for (int origin = -1; origin < plan->graph->origin_count; origin++)
        layer_of[origin] = -1;
    for (int i = 0; i < plan->kernel_count; i++) {
        tw_planned_kernel *kernel = plan->kernels[i];
        if (layer_of[kernel->origin] < 0) {
            layer_of[kernel->origin] = layers.count;
            *TW_PUSH(plan->arena, layers.items, layers.count) =
                (tw_layer){tw_plan_origin_name(plan, kernel->origin), .main_kernel = i};
        }
        kernel->layer = layer_of[kernel->origin];
        add_kernel(plan, &layers.items[kernel->layer], i);
    }
    add_nodes(plan, &layers, layer_of);
    return layers;
}

void tw_warn_of_slow_layers(const tw_layers *layers, const tw_hardware *hw,
                            const tw_observer *observer)
{
    for (const tw_layer *layer = layers->items; layer < layers->items + layers->count; layer++) {
        double pes = (double)tw_hardware_pes(hw) * hw->cores;
        double bytes = (double)(layer->weight_bytes + layer->input_bytes + layer->output_bytes);
        double least = fmax((double)layer->macs / (pes * hw->macs_per_pe),
                            bytes / fmin(pes, tw_port_rate(hw, &hw->ocm_read)));
        if (layer->estimated_cycles > fmax(SLOW_FACTOR * least, FEWEST_CYCLES_WORTH_A_WARNING))
            tw_warn(observer,
                    "layer '%s' is on a slow path: about %.0f cycles, %.0f times what its MACs and "
                    "bytes need. Its shapes or strides fit the array badly",
                    layer->name, layer->estimated_cycles, layer->estimated_cycles / least);
    }
}

/* Appending to NULL fails, and frees the item, so one failure makes the whole array NULL. */
static json_t *append(json_t *array, json_t *item)
{
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
}

static json_t *describe_ports(const tw_plan *plan, const tw_fx_port *ports, int count)
{
    json_t *array = json_array();
    for (const tw_fx_port *port = ports; port < ports + count; port++) {
        json_t *shape = json_array();
        for (int axis = 0; axis < port->value->shape.rank; axis++)
            shape = append(shape, json_integer(port->value->shape.dims[axis]));
        array =
            append(array, json_pack("{ss so ss si sb sf sf}", "name", port->name, "shape", shape,
                                    "stored_as", tw_fx_type_name(tw_plan_port_type(plan, port)),
                                    "frac_bits", port->frac_bits, "is_integer", port->is_integer,
                                    "min", port->min, "max", port->max));
    }
    return array;
}

static json_t *describe_layer(const tw_layer *layer)
{
    json_t *nodes = json_array();
    for (int i = 0; i < layer->node_count; i++)
        nodes = append(nodes, json_string(layer->nodes[i]));
    return json_pack("{ss so sI ss sI sI sI sI sI sI sI}", "name", layer->name, "nodes", nodes,
                     "macs", (json_int_t)layer->macs, "function", layer->function, "l2_bytes",
                     (json_int_t)layer->l2_bytes, "weight_bytes", (json_int_t)layer->weight_bytes,
                     "kept_weight_bytes", (json_int_t)layer->kept_weight_bytes, "input_bytes",
                     (json_int_t)layer->input_bytes, "output_bytes",
                     (json_int_t)layer->output_bytes, "ext_input_bytes",
                     (json_int_t)layer->ext_input_bytes, "ext_output_bytes",
                     (json_int_t)layer->ext_output_bytes);
}

json_t *tw_describe_network(const tw_plan *plan, const tw_layers *layers)
{
    const tw_fx_graph *graph = plan->graph;
    json_t *described = json_array();
    json_int_t macs = 0, l2_bytes = 0, planes = 0;
    for (const tw_layer *layer = layers->items; layer < layers->items + layers->count; layer++) {
        described = append(described, describe_layer(layer));
        macs += layer->macs;
        l2_bytes = tw_max(l2_bytes, layer->l2_bytes);
    }
    for (int i = 0; i < plan->kernel_count; i++)
        planes = tw_max(planes, tw_planes_used(plan->kernels[i]));
    if (plan->call_count) /* a custom op may use it all */
        planes = plan->hw->lrm_bytes / 4;
    json_t *modes = json_array();
    if (plan->steady_state)
        modes = append(modes, json_string("steady-state"));
    if (plan->byte_ports)
        modes = append(modes, json_string("8-bit-io"));
    return json_pack("{s{so so so so sI sI sI sI}}", "network", "modes", modes, "inputs",
                     describe_ports(plan, graph->inputs, graph->input_count), "outputs",
                     describe_ports(plan, graph->outputs, graph->output_count), "layers", described,
                     "macs", macs, "max_l2_bytes", l2_bytes, "max_lrm_bytes", 4 * planes,
                     "ext_scratch_bytes", (json_int_t)plan->scratch_bytes);
}

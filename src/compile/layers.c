#include "compile/layers.h"

#include "compile/states.h"
#include "compile/tile.h"

#include <math.h>

enum { SLOW_FACTOR = 20, FEWEST_CYCLES_WORTH_A_WARNING = 20000 };

/* `fetched` has the bytes of each input that earlier kernels read, and that need not come again. */
static void count_bytes(tw_layer *layer, const tw_planned_kernel *kernel, const tw_operand *operand,
                        int64_t *fetched)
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
    }
    if (role == TW_BUFFER_INPUT) {
        bytes = tw_min(bytes, operand->buffer->bytes - fetched[operand->buffer->id]);
        fetched[operand->buffer->id] += bytes;
        layer->ext_input_bytes += bytes;
    }
}

static void add_kernel(const tw_plan *plan, const tw_layers *layers, int index, int64_t *fetched)
{
    const tw_planned_kernel *kernel = plan->kernels[index];
    tw_layer *layer = &layers->items[kernel->layer];
    int *main_kernel = &layers->main_kernels[kernel->layer];
    if (kernel->estimated_cycles > plan->kernels[*main_kernel]->estimated_cycles)
        *main_kernel = index;
    layers->estimated_cycles[kernel->layer] += kernel->estimated_cycles;
    layer->l2_bytes = tw_max(layer->l2_bytes, kernel->l2_bytes);
    for (int i = 0; i < kernel->operand_count; i++)
        count_bytes(layer, kernel, &kernel->operands[i], fetched);
}

/* A node goes to its own layer, or to one that it is fused into, or else to the last node's. */
static void add_nodes(const tw_plan *plan, const tw_layers *layers, int *layer_of)
{
    for (int i = 0; i < plan->kernel_count; i++) {
        const tw_planned_kernel *kernel = plan->kernels[i];
        for (int k = 0; k < kernel->epilogue.count; k++)
            if (layer_of[kernel->epilogue.items[k]->origin] < 0)
                layer_of[kernel->epilogue.items[k]->origin] = kernel->layer;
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
    tw_layers layers = {.main_kernels = TW_NEW(plan->arena, int, plan->kernel_count),
                        .estimated_cycles = TW_NEW(plan->arena, double, plan->kernel_count)};
    int64_t *fetched = TW_NEW(plan->arena, int64_t, plan->buffer_count);
    int *layer_of = TW_NEW(plan->arena, int, plan->graph->origin_count + 1) + 1;
    for (int origin = -1; origin < plan->graph->origin_count; origin++)
        layer_of[origin] = -1;
    for (int i = 0; i < plan->kernel_count; i++) {
        tw_planned_kernel *kernel = plan->kernels[i];
        if (layer_of[kernel->origin] < 0) {
            layer_of[kernel->origin] = layers.count;
            layers.main_kernels[layers.count] = i;
            *TW_PUSH(plan->arena, layers.items, layers.count) =
                (tw_layer){.name = tw_plan_origin_name(plan, kernel->origin)};
        }
        kernel->layer = layer_of[kernel->origin];
        add_kernel(plan, &layers, i, fetched);
    }
    add_nodes(plan, &layers, layer_of);
    return layers;
}

void tw_warn_of_slow_layers(const tw_layers *layers, const tw_hardware *hw,
                            const tw_observer *observer)
{
    for (int i = 0; i < layers->count; i++) {
        const tw_layer *layer = &layers->items[i];
        double cycles = layers->estimated_cycles[i];
        double pes = (double)tw_hardware_pes(hw) * hw->cores;
        double bytes = (double)(layer->weight_bytes + layer->input_bytes + layer->output_bytes);
        double least = fmax((double)layer->macs / (pes * hw->macs_per_pe),
                            bytes / fmin(pes, tw_port_rate(hw, &hw->ocm_read)));
        if (cycles > fmax(SLOW_FACTOR * least, FEWEST_CYCLES_WORTH_A_WARNING))
            tw_warn(observer,
                    "layer '%s' is on a slow path: about %.0f cycles, %.0f times what its MACs and "
                    "bytes need. Its shapes or strides fit the array badly",
                    layer->name, cycles, cycles / least);
    }
}

static void add_ports(const tw_plan *plan, tw_arena *arena, tw_entry *entry,
                      const tw_fx_port *ports, int count)
{
    static const tw_port_storage storages[] = {
        [TW_FX_I32] = TW_STORED_INT32, [TW_FX_I8] = TW_STORED_INT8, [TW_FX_U8] = TW_STORED_UINT8};
    for (const tw_fx_port *port = ports; port < ports + count; port++)
        *TW_PUSH(arena, entry->ports, entry->port_count) = (tw_entry_port){
            port->name,      port->value->shape, storages[tw_plan_port_type(plan, port)],
            port->frac_bits, port->is_integer,   port->min,
            port->max};
}

static int64_t lrm_bytes_used(const tw_plan *plan)
{
    if (plan->call_count) /* a custom op may use it all */
        return plan->hw->lrm_bytes;
    int64_t planes = 0;
    for (int i = 0; i < plan->kernel_count; i++)
        planes = tw_max(planes, tw_planes_used(plan->kernels[i]));
    return 4 * planes;
}

void tw_describe_entry(const tw_plan *plan, const tw_layers *layers, tw_arena *arena,
                       tw_manifest *manifest)
{
    const tw_fx_graph *graph = plan->graph;
    tw_entry *entry = TW_PUSH(arena, manifest->entries, manifest->entry_count);
    *entry = (tw_entry){plan->entry, .input_count = tw_passed_inputs(plan), .layers = layers->items,
                        .layer_count = layers->count};
    add_ports(plan, arena, entry, graph->inputs, tw_passed_inputs(plan));
    add_ports(plan, arena, entry, graph->outputs, tw_passed_outputs(plan));
    manifest->steady_state = plan->steady_state;
    manifest->byte_ports = plan->byte_ports;
    manifest->max_lrm_bytes = tw_max(manifest->max_lrm_bytes, lrm_bytes_used(plan));
    manifest->ext_scratch_bytes +=
        plan->scratch_bytes + (plan->is_first_entry ? plan->cache_bytes : 0);
    for (int i = 0; plan->is_first_entry && i < plan->state_count; i++) {
        tw_kept_state *state = TW_PUSH(arena, manifest->states, manifest->state_count);
        *state = plan->states[i].described;
        state->is_in_l2 = plan->states[i].buffer->resident;
    }
    for (int i = 0; i < layers->count; i++) {
        entry->macs += layers->items[i].macs;
        manifest->max_l2_bytes = tw_max(manifest->max_l2_bytes, layers->items[i].l2_bytes);
    }
}

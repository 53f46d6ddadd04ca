/* Turns each fused group into a kernel, and chooses how its result is laid out. */
#include "compile/passes.h"

#include "compile/custom.h"
#include "compile/sources.h"
#include "fixed/narrow.h"

/* Packing fewer leaves half of each word empty. */
enum { FEWEST_ELEMENTS_PACKED = 3 };

tw_planned_buffer *tw_plan_add_buffer(tw_plan *plan, tw_buffer_role role, int64_t bytes)
{
    tw_planned_buffer *buffer = TW_NEW(plan->arena, tw_planned_buffer, 1);
    *buffer = (tw_planned_buffer){.id = plan->buffer_count, .role = role, .bytes = bytes};
    return *TW_PUSH(plan->arena, plan->buffers, plan->buffer_count) = buffer;
}

const char *tw_plan_origin_name(const tw_plan *plan, int origin)
{
    return origin < 0 ? "copy to output" : plan->graph->origins[origin].name;
}

tw_fx_type tw_plan_port_type(const tw_plan *plan, const tw_fx_port *port)
{
    if (!plan->byte_ports)
        return TW_FX_I32;
    for (int i = 0; i < plan->graph->input_count; i++)
        if (port == &plan->graph->inputs[i])
            return tw_fx_port_type(plan->model, &plan->model->inputs[i]);
    return tw_fx_port_type(plan->model, &plan->model->outputs[port - plan->graph->outputs]);
}

static void collect(const tw_storage *s, const tw_fx *value, tw_group *group, tw_values *work)
{
    tw_arena *arena = s->plan->arena;
    if (tw_is_source(value)) {
        if (!group->source && !s->usage[value->in[0]->id].stored)
            collect(s, value->in[0], group, &group->prologue);
        group->source = value;
        return;
    }
    if (tw_values_find(work, value) >= 0)
        return;
    for (int k = 0; k < value->in_count; k++) {
        const tw_fx *operand = value->in[k];
        if (value->op == TW_FX_TABLE && k == 1)
            tw_values_add(arena, &group->tables, operand);
        else if (!s->usage[operand->id].stored)
            collect(s, operand, group, work);
        else if (!tw_is_number(operand))
            tw_values_add(arena, &group->inputs, operand);
    }
    tw_values_add(arena, work, value);
}

/* The node that most of the group's work comes from. */
static int principal_origin(const tw_group *group)
{
    if (group->source)
        return group->source->origin;
    int best = -1, best_count = 0;
    for (int i = 0; i < group->epilogue.count; i++) {
        int origin = group->epilogue.items[i]->origin, count = 0;
        for (int j = i; j < group->epilogue.count; j++)
            count += group->epilogue.items[j]->origin == origin;
        if (count > best_count) {
            best = origin;
            best_count = count;
        }
    }
    return best;
}

/* The largest tensor that a group without a contraction reads, if any has a layout yet. */
static const tw_view *dominant_view(const tw_storage *s, const tw_group *group)
{
    if (group->source && !group->prologue.count) {
        const tw_view *view = &s->views[group->source->in[0]->id];
        return view->buffer ? view : NULL;
    }
    const tw_view *best = NULL;
    int64_t best_size = 0;
    for (int i = 0; i < group->inputs.count; i++) {
        const tw_fx *input = group->inputs.items[i];
        const tw_view *view = &s->views[input->id];
        if (input->op == TW_FX_CONSTANT)
            continue;
        /* Among equals a packed one wins, since any other packing would need it widened. */
        int64_t size = 2 * tw_shape_count(&input->shape) + (view->packed != TW_WIDE);
        if (size > best_size) {
            best = view;
            best_size = size;
        }
    }
    return best;
}

static int usual_packed_axis(const tw_shape *shape)
{
    int axis = shape->rank == 4 ? 1 : shape->rank - 1;
    return axis >= 0 && shape->dims[axis] >= FEWEST_ELEMENTS_PACKED ? axis : TW_WIDE;
}

static int choose_packed_axis(const tw_storage *s, const tw_group *group, const tw_view *dominant)
{
    const tw_fx *root = group->root, *source = group->source;
    int read = dominant ? dominant->packed : TW_WIDE;
    if (read != TW_WIDE && dominant->shape.dims[read] != root->shape.dims[read])
        read = TW_WIDE;
    int wanted = root->type == TW_FX_I32 ? TW_WIDE : s->usage[root->id].packing;
    if (wanted == TW_PACKING_ANY)
        wanted = read != TW_WIDE ? read : usual_packed_axis(&root->shape);
    if (!source)
        return wanted != TW_WIDE ? wanted : read;
    if (!dominant && source->in[0]->type != TW_FX_I32) {
        read = source->shape.rank - 1; /* a constant, which takes a quarter of the room packed */
        if (source->op == TW_FX_GATHER && source->axis == 1 && read == 1)
            read = 0; /* as weights are, which it may then share its bytes with */
    }
    return tw_source_packed_axis(source, read, wanted);
}

/* Lanes run along the innermost axis, so that must not be the one that a PE loops over. */
static tw_order choose_order(const tw_group *group, const tw_view *dominant, int packed)
{
    const tw_shape *shape = &group->root->shape;
    if (group->source && tw_is_contraction(group->source))
        return tw_contraction_order(group->source);
    tw_order order = dominant ? tw_view_order(dominant) : tw_order_row_major();
    int innermost = shape->rank - 1;
    while (innermost > 0 && shape->dims[order.axes[innermost]] == 1)
        innermost--;
    bool gathers_rows = group->source && group->source->op == TW_FX_GATHER;
    if (packed != TW_WIDE && order.axes[innermost] == packed && !gathers_rows)
        return tw_order_move(order, packed, 0);
    return order;
}

static void add_leaves(tw_storage *s, tw_nest *nest, const tw_group *group, tw_order order)
{
    for (int i = 0; i < group->inputs.count; i++) {
        const tw_fx *input = group->inputs.items[i];
        if (tw_kernel_leaf(nest->kernel, input, false))
            continue;
        tw_view view = tw_storage_readable(s, input, tw_nest_packing(nest, input), order);
        tw_nest_add_leaf(nest, input, TW_OPERAND_INPUT, &view);
    }
    for (int i = 0; i < group->tables.count; i++) {
        tw_view view = tw_storage_contiguous(s, group->tables.items[i]);
        tw_nest_add_leaf(nest, group->tables.items[i], TW_OPERAND_TABLE, &view);
    }
}

static void plan_group(tw_storage *s, const tw_fx *root)
{
    tw_group group = {.root = root};
    collect(s, root, &group, &group.epilogue);
    s->origin = principal_origin(&group);

    const tw_view *dominant = dominant_view(s, &group);
    int packed = choose_packed_axis(s, &group, dominant);
    tw_order order = choose_order(&group, dominant, packed);
    int wanted = s->usage[root->id].packing;
    bool packs = root->type != TW_FX_I32 && (wanted == packed || wanted == TW_PACKING_ANY);
    tw_view output = tw_storage_place(s, root, packs ? packed : TW_WIDE, order);

    tw_nest nest;
    tw_nest_begin(&nest, s->plan, root, &root->shape, packed, tw_source_groups(group.source));
    nest.kernel->origin = s->origin;
    nest.kernel->source = group.source;
    nest.kernel->prologue = group.prologue;
    nest.kernel->epilogue = group.epilogue;
    if (group.source)
        tw_add_source(s, &nest, &group, &output);
    add_leaves(s, &nest, &group, order);
    tw_nest_finish(&nest, &output);
}

static void plan_value(tw_storage *s, const tw_fx *value)
{
    s->origin = value->origin;
    if (value->op == TW_FX_CUSTOM)
        tw_plan_custom_op(s, value);
    else if (tw_is_source(value) || tw_fx_is_elementwise(value->op))
        plan_group(s, value);
    else
        tw_storage_move(s, value);
}

void tw_plan_kernels(tw_plan *plan)
{
    tw_storage s = tw_storage_open(plan);
    for (s.planning = 0; s.planning < plan->graph->value_count; s.planning++) {
        const tw_fx *value = plan->graph->values[s.planning];
        if (value->in_count && s.usage[value->id].stored)
            plan_value(&s, value);
        tw_storage_append(&s);
    }
    tw_storage_deliver(&s);
}

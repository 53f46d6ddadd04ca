#include "compile/storage.h"

#include "compile/caches.h"
#include "compile/operands.h"
#include "compile/states.h"

/* How many steps of data movement are followed in search of a value's final place. */
enum { FARTHEST_DESTINATION = 24 };

static tw_view allocate(tw_plan *plan, tw_buffer_role role, const tw_shape *shape, int packed,
                        tw_order order)
{
    int64_t bytes;
    tw_view view = tw_view_dense(shape, packed, order, &bytes);
    view.buffer = tw_plan_add_buffer(plan, role, bytes);
    return view;
}

static tw_view port_view(tw_plan *plan, tw_buffer_role role, const tw_fx_port *ports, int port)
{
    tw_view view = allocate(plan, role, &ports[port].value->shape, TW_WIDE, tw_order_row_major());
    view.buffer->port = port;
    view.buffer->in_bytes = tw_plan_port_type(plan, &ports[port]) != TW_FX_I32;
    if (view.buffer->in_bytes) {
        view.buffer->bytes /= 4;
        tw_shape_strides(&view.shape, view.strides);
    }
    return view;
}

tw_storage tw_storage_open(tw_plan *plan)
{
    const tw_fx_graph *graph = plan->graph;
    tw_storage s = {
        .plan = plan,
        .usage = plan->usage,
        .views = TW_NEW(plan->arena, tw_view, graph->value_count),
        .wide = TW_NEW(plan->arena, tw_view, graph->value_count),
        .packed = TW_NEW(plan->arena, tw_view, graph->value_count),
        .ports = TW_NEW(plan->arena, tw_view, graph->output_count),
        .last_state_readers = tw_last_state_readers(plan),
    };
    int inputs = tw_passed_inputs(plan), outputs = tw_passed_outputs(plan);
    for (int i = 0; i < inputs; i++)
        s.views[graph->inputs[i].value->id] = port_view(plan, TW_BUFFER_INPUT, graph->inputs, i);
    for (int i = 0; i < outputs; i++)
        s.ports[i] = port_view(plan, TW_BUFFER_OUTPUT, graph->outputs, i);
    for (int i = 0; i < plan->state_count; i++) {
        const tw_fx_port *in = &graph->inputs[inputs + i];
        tw_view *old = &s.views[in->value->id], *new = &s.ports[outputs + i];
        if (in->cache_axis)
            tw_place_cache(plan, in, &graph->outputs[outputs + i], old, new);
        else
            *old = *new = port_view(plan, TW_BUFFER_STATE, graph->inputs, inputs + i);
        plan->states[i].buffer = old->buffer;
    }
    return s;
}

static tw_view lay_out_constant(tw_plan *plan, const tw_fx *constant, int packed, tw_order order)
{
    tw_view view = allocate(plan, TW_BUFFER_CONSTANT, &constant->shape, packed, order);
    uint8_t *bytes = TW_NEW(plan->arena, uint8_t, view.buffer->bytes);
    int64_t count = tw_shape_count(&view.shape);
    for (int64_t i = 0; i < count; i++) {
        int64_t rest = i, at = 0;
        for (int axis = view.shape.rank - 1; axis >= 0; axis--) {
            int64_t index = rest % view.shape.dims[axis];
            rest /= view.shape.dims[axis];
            at += axis == packed ? index / 4 * view.strides[axis] + index % 4
                                 : index * view.strides[axis];
        }
        if (packed == TW_WIDE)
            ((int32_t *)bytes)[at / 4] = tw_fx_element(constant, i);
        else
            bytes[at] = (uint8_t)tw_fx_element(constant, i);
    }
    view.buffer->data = bytes;
    return view;
}

/* Both views are wide, or packed along the same axis. */
static void copy(tw_storage *s, const tw_fx *value, const tw_view *from, const tw_view *to)
{
    tw_nest nest;
    int packed = from->packed == TW_WIDE ? to->packed : from->packed;
    tw_nest_begin(&nest, s->plan, value, &from->shape, packed, 1);
    nest.kernel->origin = s->origin;
    tw_nest_add_leaf(&nest, value, TW_OPERAND_INPUT, from);
    tw_nest_finish(&nest, to);
}

static tw_view copy_to_new(tw_storage *s, const tw_fx *value, const tw_view *from, int packed,
                           tw_order order)
{
    tw_view to = allocate(s->plan, TW_BUFFER_TEMPORARY, &from->shape, packed, order);
    copy(s, value, from, &to);
    return to;
}

tw_view tw_storage_view(tw_storage *s, const tw_fx *value)
{
    tw_view *view = &s->views[value->id];
    if (!view->buffer)
        *view = lay_out_constant(s->plan, value, TW_WIDE, tw_order_row_major());
    return *view;
}

tw_view tw_storage_wide(tw_storage *s, const tw_fx *value)
{
    tw_view view = tw_storage_view(s, value);
    if (view.packed == TW_WIDE)
        return view;
    if (!s->wide[value->id].buffer)
        s->wide[value->id] = copy_to_new(s, value, &view, TW_WIDE, tw_view_order(&view));
    return s->wide[value->id];
}

tw_view tw_storage_contiguous(tw_storage *s, const tw_fx *value)
{
    tw_view view = tw_storage_wide(s, value);
    if (view.strides[0] == 4 || view.shape.dims[0] == 1)
        return view;
    return copy_to_new(s, value, &view, TW_WIDE, tw_order_row_major());
}

tw_view tw_storage_readable(tw_storage *s, const tw_fx *value, int axis, tw_order order)
{
    tw_view *view = &s->views[value->id];
    if (!view->buffer)
        *view = lay_out_constant(s->plan, value, value->type == TW_FX_I32 ? TW_WIDE : axis, order);
    return view->packed == axis ? *view : tw_storage_wide(s, value);
}

tw_view tw_storage_repack(tw_storage *s, const tw_fx *value, int axis, tw_order order)
{
    if (value->op == TW_FX_CONSTANT)
        return lay_out_constant(s->plan, value, axis, order);
    /* Only a wide operand is clipped, and so filled with zeros, inside a word. */
    tw_view from =
        tw_storage_readable(s, value, value->shape.dims[axis] % 4 ? TW_WIDE : axis, order);
    return copy_to_new(s, value, &from, axis, order);
}

tw_view tw_storage_packed(tw_storage *s, const tw_fx *value, int axis, tw_order order)
{
    const tw_view *view = &s->views[value->id];
    tw_view *packed = &s->packed[value->id];
    if (view->buffer && view->packed == axis)
        return *view;
    if (!packed->buffer || packed->packed != axis)
        *packed = tw_storage_repack(s, value, axis, order);
    return *packed;
}

static tw_view concat_part(const tw_view *whole, const tw_fx *concat, int64_t start,
                           const tw_fx *part)
{
    int64_t starts[TW_MAX_RANK] = {0};
    starts[concat->axis] = start;
    tw_view view = {0};
    tw_view_slice(whole, starts, NULL, &part->shape, &view);
    return view;
}

static bool find_destination(tw_storage *s, const tw_fx *value, int packed, tw_order order,
                             int distance, tw_view *out);

/* A concatenation gets its place when its first part does, and is laid out to suit that part. */
static const tw_view *place_concat(tw_storage *s, const tw_fx *concat, int packed, tw_order order,
                                   int distance)
{
    tw_view *view = &s->views[concat->id];
    if (view->buffer)
        return view;
    int wanted = s->usage[concat->id].packing;
    if (concat->type != TW_FX_I32 && wanted != TW_PACKING_ANY)
        packed = wanted;
    if (!tw_concat_can_pack(concat, packed))
        packed = TW_WIDE;
    tw_view found;
    bool usable = find_destination(s, concat, packed, order, distance, &found) &&
                  (found.packed == TW_WIDE || found.packed == packed);
    *view = usable ? found : allocate(s->plan, TW_BUFFER_TEMPORARY, &concat->shape, packed, order);
    return view;
}

/* Where `value` will be wanted: part of an output or of a concatenation. */
static bool find_destination(tw_storage *s, const tw_fx *value, int packed, tw_order order,
                             int distance, tw_view *out)
{
    const tw_usage *usage = &s->usage[value->id];
    const tw_fx *mover = usage->mover;
    if (usage->port >= 0) {
        int state = usage->port - tw_passed_outputs(s->plan);
        *out = s->ports[usage->port];
        return state < 0 || (!out->buffer->cache && s->planning > s->last_state_readers[state]);
    }
    if (!mover || distance == FARTHEST_DESTINATION)
        return false;
    if (mover->op == TW_FX_CONCAT) {
        int64_t start = 0;
        for (int k = 0; mover->in[k] != value; k++)
            start += mover->in[k]->shape.dims[mover->axis];
        *out =
            concat_part(place_concat(s, mover, packed, order, distance + 1), mover, start, value);
        return true;
    }
    tw_view moved;
    if (!find_destination(s, mover, TW_WIDE, tw_order_row_major(), distance + 1, &moved))
        return false;
    if (mover->op == TW_FX_RESHAPE)
        return tw_view_reshape(&moved, &value->shape, out);
    int inverse[TW_MAX_RANK];
    for (int axis = 0; axis < mover->shape.rank; axis++)
        inverse[mover->perm[axis]] = axis;
    *out = tw_view_transpose(&moved, inverse);
    return true;
}

tw_view tw_storage_place(tw_storage *s, const tw_fx *value, int packed, tw_order order)
{
    tw_view view;
    bool usable = find_destination(s, value, packed, order, 0, &view) &&
                  (view.packed == TW_WIDE || view.packed == packed);
    if (!usable)
        view = allocate(s->plan, TW_BUFFER_TEMPORARY, &value->shape, packed, order);
    return s->views[value->id] = view;
}

static void copy_unless_there(tw_storage *s, const tw_fx *value, const tw_view *to)
{
    tw_view from = tw_storage_view(s, value);
    if (tw_view_equal(&from, to))
        return;
    if (to->packed != TW_WIDE)
        from = tw_storage_readable(s, value, to->packed, tw_view_order(to));
    copy(s, value, &from, to);
}

static void concatenate(tw_storage *s, const tw_fx *concat)
{
    tw_view first = tw_storage_view(s, concat->in[0]);
    const tw_view *whole = place_concat(s, concat, first.packed, tw_order_row_major(), 0);
    int64_t start = 0;
    for (int k = 0; k < concat->in_count; k++) {
        tw_view part = concat_part(whole, concat, start, concat->in[k]);
        copy_unless_there(s, concat->in[k], &part);
        start += concat->in[k]->shape.dims[concat->axis];
    }
}

/* Copies the operand into the result's own layout, seen in the operand's shape. */
static void reshape_by_copy(tw_storage *s, const tw_fx *reshape)
{
    const tw_fx *operand = reshape->in[0];
    tw_view from = tw_storage_view(s, operand), to;
    int64_t bytes;
    int packed = TW_WIDE;
    tw_view dense = tw_view_dense(&from.shape, from.packed, tw_order_row_major(), &bytes);
    int wanted = s->usage[reshape->id].packing;
    if (tw_view_reshape(&dense, &reshape->shape, &dense) &&
        (wanted == TW_PACKING_ANY || wanted == dense.packed))
        packed = dense.packed;

    tw_view result = tw_storage_place(s, reshape, packed, tw_order_row_major());
    if (!tw_view_reshape(&result, &operand->shape, &to) ||
        (to.packed != TW_WIDE && to.packed != from.packed)) {
        result =
            allocate(s->plan, TW_BUFFER_TEMPORARY, &reshape->shape, TW_WIDE, tw_order_row_major());
        s->views[reshape->id] = result;
        tw_view_reshape(&result, &operand->shape, &to);
    }
    copy(s, operand, &from, &to);
}

void tw_storage_move(tw_storage *s, const tw_fx *value)
{
    if (value->op == TW_FX_CONCAT) {
        concatenate(s, value);
        return;
    }
    tw_view from = tw_storage_view(s, value->in[0]);
    if (tw_view_move(&from, value, &s->views[value->id]))
        return;
    if (value->op == TW_FX_RESHAPE) {
        reshape_by_copy(s, value);
        return;
    }
    from = tw_storage_wide(s, value->in[0]);
    tw_view_move(&from, value, &s->views[value->id]);
}

tw_planned_buffer *tw_storage_plain_constant(tw_storage *s, const tw_fx *constant)
{
    tw_planned_buffer *buffer =
        lay_out_constant(s->plan, constant, TW_WIDE, tw_order_row_major()).buffer;
    buffer->uses = 1;
    return buffer;
}

tw_planned_buffer *tw_storage_export(tw_storage *s, const tw_fx *value)
{
    tw_view to = allocate(s->plan, TW_BUFFER_OUTPUT, &value->shape, TW_WIDE, tw_order_row_major());
    copy_unless_there(s, value, &to);
    return to.buffer;
}

tw_planned_buffer *tw_storage_import(tw_storage *s, const tw_fx *value)
{
    s->views[value->id] =
        allocate(s->plan, TW_BUFFER_INPUT, &value->shape, TW_WIDE, tw_order_row_major());
    return s->views[value->id].buffer;
}

static void deliver(tw_storage *s, int port)
{
    const tw_fx *value = s->plan->graph->outputs[port].value;
    s->origin = value->origin;
    copy_unless_there(s, value, &s->ports[port]);
}

void tw_storage_append(tw_storage *s)
{
    for (int i = 0; s->plan->cache_bytes && i < s->plan->state_count; i++) {
        int port = tw_passed_outputs(s->plan) + i;
        if (s->planning ==
            tw_max(s->last_state_readers[i], s->plan->graph->outputs[port].value->id))
            deliver(s, port);
    }
}

void tw_storage_deliver(tw_storage *s)
{
    for (int port = 0; port < s->plan->graph->output_count; port++)
        if (!s->ports[port].buffer->cache)
            deliver(s, port);
}

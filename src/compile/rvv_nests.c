/* Lays out each stored value for a standard core, and makes the nests that compute them. */
#include "compile/rvv_nests.h"

#include "compile/passes.h"

enum { CHANNELS = 1, IMAGE_RANK = 4 };

/* A convolution's groups are an axis of their own, and CHANNELS runs within one. */
enum { GROUPS = IMAGE_RANK, WINDOW_ROWS, WINDOW_COLUMNS, INPUT_CHANNELS };
enum { TERMS = TW_RVV_AXES - 1 }; /* of a matrix product or a reduction */

/* A view whose offset and strides count elements. Only a port's type may not be its value's. */
typedef struct typed_view {
    tw_view view;
    tw_fx_type type;
} typed_view;

typedef struct nest_planner {
    tw_plan *plan;
    typed_view *places, *filters; /* for each value; no buffer until it is needed */
    typed_view *outputs;
    tw_rvv_nests nests;
    int origin;
} nest_planner;

static typed_view place_of(nest_planner *p, const tw_fx *value);

static tw_order channels_last(void)
{
    return tw_order_move(tw_order_row_major(), CHANNELS, IMAGE_RANK - 1);
}

static typed_view allocate(tw_plan *plan, tw_buffer_role role, tw_fx_type type,
                           const tw_shape *shape, tw_order order)
{
    int64_t bytes_if_wide;
    tw_view view = tw_view_dense(shape, TW_WIDE, order, &bytes_if_wide);
    for (int axis = 0; axis < shape->rank; axis++)
        view.strides[axis] /= 4;
    view.buffer =
        tw_plan_add_buffer(plan, role, bytes_if_wide / 4 * (int64_t)tw_fx_type_size(type));
    return (typed_view){view, type};
}

static typed_view place_port(tw_plan *plan, tw_buffer_role role, const tw_fx_port *ports, int port)
{
    typed_view place = allocate(plan, role, tw_plan_port_type(plan, &ports[port]),
                                &ports[port].value->shape, tw_order_row_major());
    place.view.buffer->port = port;
    return place;
}

/* Convolutions want a pixel's channels side by side. Other values keep the order that is offered.
 */
static typed_view place_result(nest_planner *p, const tw_fx *value, tw_order offered)
{
    const tw_usage *usage = &p->plan->usage[value->id];
    if (usage->port >= 0)
        return p->outputs[usage->port];
    bool is_image = value->shape.rank == IMAGE_RANK && usage->packing == CHANNELS;
    return allocate(p->plan, TW_BUFFER_TEMPORARY, value->type, &value->shape,
                    is_image ? channels_last() : offered);
}

/* As [rows][columns][inputs][outputs], so that the outputs lie along a vector. */
static typed_view filters_of(nest_planner *p, const tw_fx *weights)
{
    typed_view *place = &p->filters[weights->id];
    if (place->view.buffer)
        return *place;
    *place = allocate(p->plan, TW_BUFFER_CONSTANT, weights->type, &weights->shape,
                      tw_order_move(channels_last(), 0, IMAGE_RANK - 1));
    const int64_t *dims = weights->shape.dims;
    const uint8_t *weight = weights->data;
    uint8_t *bytes = TW_NEW(p->plan->arena, uint8_t, place->view.buffer->bytes);
    for (int64_t output = 0; output < dims[0]; output++)
        for (int64_t input = 0; input < dims[1]; input++)
            for (int64_t tap = 0; tap < dims[2] * dims[3]; tap++)
                bytes[(tap * dims[1] + input) * dims[0] + output] = *weight++;
    place->view.buffer->data = bytes;
    return *place;
}

static tw_rvv_nest begin_nest(const nest_planner *p, const tw_fx *root, const tw_shape *shape)
{
    tw_rvv_nest nest = {.root = root, .origin = p->origin};
    for (int axis = 0; axis < TW_RVV_AXES; axis++)
        nest.axes[axis].extent = axis < shape->rank ? shape->dims[axis] : 1;
    return nest;
}

/* It follows the result's axes, or is broadcast. The pointer lasts until the next is added. */
static tw_rvv_operand *add_operand(const nest_planner *p, tw_rvv_nest *nest, const tw_fx *value,
                                   typed_view place)
{
    const tw_view *view = &place.view;
    tw_rvv_operand *operand = TW_PUSH(p->plan->arena, nest->operands, nest->operand_count);
    *operand = (tw_rvv_operand){value, view->buffer, place.type, .offset = view->offset};
    for (int axis = 0; axis < view->shape.rank; axis++)
        operand->strides[axis] = view->shape.dims[axis] > 1 ? view->strides[axis] : 0;
    return operand;
}

static void move_stride(tw_rvv_operand *operand, int from, int to)
{
    operand->strides[to] = operand->strides[from];
    operand->strides[from] = 0;
}

static void look_up_along(tw_rvv_operand *operand, const tw_fx *value, int axis)
{
    operand->entries = value->shape.dims[axis];
    operand->entry_stride = operand->strides[axis];
    operand->strides[axis] = 0;
}

static bool can_join(const tw_rvv_nest *nest, int outer, int inner)
{
    const tw_axis *axes = nest->axes;
    bool can = outer != inner && axes[outer].extent > 1 && axes[inner].extent > 1 &&
               axes[outer].reduced == axes[inner].reduced;
    for (int i = 0; can && i < nest->operand_count; i++)
        can = nest->operands[i].strides[outer] ==
              nest->operands[i].strides[inner] * axes[inner].extent;
    return can;
}

/* Axes that every operand has in one run become one, for longer vectors and fewer loops. */
static bool join_two_axes(tw_rvv_nest *nest)
{
    for (int outer = 0; outer < TW_RVV_AXES; outer++)
        for (int inner = 0; inner < TW_RVV_AXES; inner++)
            if (can_join(nest, outer, inner)) {
                nest->axes[inner].extent *= nest->axes[outer].extent;
                nest->axes[outer].extent = 1;
                return true;
            }
    return false;
}

static void finish_nest(nest_planner *p, tw_rvv_nest *nest, typed_view output)
{
    add_operand(p, nest, NULL, output);
    if (nest->source && nest->source->op == TW_FX_CONV)
        for (int i = nest->source->in_count; i < nest->operand_count; i++)
            nest->operands[i].strides[GROUPS] =
                nest->operands[i].strides[CHANNELS] * nest->axes[CHANNELS].extent;
    while (join_two_axes(nest))
        ;
    for (tw_rvv_operand *o = nest->operands; o < nest->operands + nest->operand_count; o++) {
        for (int axis = 0; axis < TW_RVV_AXES; axis++)
            if (nest->axes[axis].extent == 1)
                o->strides[axis] = 0;
        if (o->buffer->uses++ == 0)
            o->buffer->first_use = p->nests.count;
        o->buffer->last_use = p->nests.count;
    }
    *TW_PUSH(p->plan->arena, p->nests.items, p->nests.count) = *nest;
}

static void copy(nest_planner *p, const tw_fx *value, typed_view to)
{
    tw_rvv_nest nest = begin_nest(p, value, &to.view.shape);
    if (!tw_is_number(value))
        add_operand(p, &nest, value, place_of(p, value));
    finish_nest(p, &nest, to);
}

static void copy_into(nest_planner *p, const tw_fx *value, typed_view whole, const int64_t *start)
{
    typed_view part = whole;
    tw_view_slice(&whole.view, start, NULL, &value->shape, &part.view);
    copy(p, value, part);
}

/* A window's operand, copied into its padding if it has any. */
static typed_view padded_operand(nest_planner *p, const tw_fx *source)
{
    const tw_fx *image = source->in[0];
    if (!tw_fx_is_padded(source))
        return place_of(p, image);
    tw_shape shape = image->shape;
    int64_t start[TW_MAX_RANK] = {0};
    for (int i = 0; i < 2; i++) {
        start[2 + i] = source->window.pad[i];
        shape.dims[2 + i] += start[2 + i] + tw_max(tw_fx_trailing_pad(source, i), 0);
    }
    typed_view padded =
        allocate(p->plan, TW_BUFFER_TEMPORARY, image->type, &shape, channels_last());
    tw_fx *fill = TW_NEW(p->plan->arena, tw_fx, 1);
    *fill = (tw_fx){.op = TW_FX_CONSTANT, .type = TW_FX_I32, .data = &source->fill};
    copy(p, fill, padded);
    copy_into(p, image, padded, start);
    return padded;
}

static tw_rvv_operand *add_window(nest_planner *p, tw_rvv_nest *nest)
{
    const tw_fx_window *window = &nest->source->window;
    tw_rvv_operand *image = add_operand(p, nest, NULL, padded_operand(p, nest->source));
    for (int i = 0; i < 2; i++) {
        nest->axes[WINDOW_ROWS + i] = (tw_axis){window->size[i], true};
        image->strides[WINDOW_ROWS + i] = image->strides[2 + i] * window->dilation[i];
        image->strides[2 + i] *= window->stride[i];
    }
    return image;
}

static void add_conv(nest_planner *p, tw_rvv_nest *nest)
{
    const tw_fx *conv = nest->source;
    int64_t inputs = conv->in[1]->shape.dims[1], outputs = conv->shape.dims[1] / conv->groups;
    nest->axes[GROUPS].extent = conv->groups;
    nest->axes[CHANNELS].extent = outputs;
    nest->axes[INPUT_CHANNELS] = (tw_axis){inputs, true};

    tw_rvv_operand *image = add_window(p, nest);
    move_stride(image, CHANNELS, INPUT_CHANNELS);
    image->strides[GROUPS] = image->strides[INPUT_CHANNELS] * inputs;

    tw_rvv_operand *filters = add_operand(p, nest, NULL, filters_of(p, conv->in[1]));
    move_stride(filters, 3, WINDOW_COLUMNS);
    move_stride(filters, 2, WINDOW_ROWS);
    move_stride(filters, 1, INPUT_CHANNELS);
    move_stride(filters, 0, CHANNELS);
    filters->strides[GROUPS] = filters->strides[CHANNELS] * outputs;
}

static void add_terms(nest_planner *p, tw_rvv_nest *nest, const tw_fx *value, int axis)
{
    nest->axes[TERMS] = (tw_axis){value->shape.dims[axis], true};
    move_stride(add_operand(p, nest, NULL, place_of(p, value)), axis, TERMS);
}

static void add_gather(nest_planner *p, tw_rvv_nest *nest)
{
    const tw_fx *gather = nest->source;
    look_up_along(add_operand(p, nest, NULL, place_of(p, gather->in[0])), gather->in[0],
                  gather->axis);
    tw_rvv_operand *indices = add_operand(p, nest, NULL, place_of(p, gather->in[1]));
    if (gather->axis != 0)
        move_stride(indices, 0, gather->axis);
}

static void add_source(nest_planner *p, tw_rvv_nest *nest)
{
    const tw_fx *source = nest->source;
    switch (source->op) {
    case TW_FX_CONV:
        add_conv(p, nest);
        break;
    case TW_FX_MATMUL:
        add_terms(p, nest, source->in[0], source->shape.rank - 1);
        add_terms(p, nest, source->in[1], source->shape.rank - 2);
        break;
    case TW_FX_WINDOW_SUM:
    case TW_FX_WINDOW_MAX:
        add_window(p, nest);
        break;
    case TW_FX_GATHER:
        add_gather(p, nest);
        break;
    default:
        add_terms(p, nest, source->in[0], __builtin_ctz(source->axes));
    }
}

static void collect(const nest_planner *p, const tw_fx *value, tw_group *group)
{
    tw_arena *arena = p->plan->arena;
    if (tw_is_source(value)) {
        group->source = value;
        return;
    }
    if (tw_values_find(&group->epilogue, value) >= 0)
        return;
    for (int k = 0; k < value->in_count; k++) {
        const tw_fx *operand = value->in[k];
        if (value->op == TW_FX_TABLE && k == 1)
            tw_values_add(arena, &group->tables, operand);
        else if (!p->plan->usage[operand->id].stored)
            collect(p, operand, group);
        else if (!tw_is_number(operand))
            tw_values_add(arena, &group->inputs, operand);
    }
    tw_values_add(arena, &group->epilogue, value);
}

/* The order in which the group reads the most, or in which its products come out. */
static tw_order natural_order(nest_planner *p, const tw_group *group)
{
    const tw_fx *source = group->source, *largest = source ? source->in[0] : NULL;
    if (source && tw_is_contraction(source))
        return source->op == TW_FX_CONV ? channels_last() : tw_order_row_major();
    for (int i = 0; !source && i < group->inputs.count; i++) {
        const tw_fx *input = group->inputs.items[i];
        if (!largest || tw_shape_count(&input->shape) > tw_shape_count(&largest->shape))
            largest = input;
    }
    if (!largest)
        return tw_order_row_major();
    typed_view read = place_of(p, largest);
    return tw_view_order(&read.view);
}

static typed_view compute_group(nest_planner *p, const tw_fx *root)
{
    tw_group group = {.root = root};
    collect(p, root, &group);
    p->origin = group.source ? group.source->origin : root->origin;
    tw_rvv_nest nest = begin_nest(p, root, &root->shape);
    nest.source = group.source;
    nest.epilogue = group.epilogue;
    if (group.source)
        add_source(p, &nest);
    for (int i = 0; i < group.inputs.count; i++)
        add_operand(p, &nest, group.inputs.items[i], place_of(p, group.inputs.items[i]));
    for (int i = 0; i < group.tables.count; i++) {
        const tw_fx *table = group.tables.items[i];
        look_up_along(add_operand(p, &nest, table, place_of(p, table)), table, 0);
    }
    typed_view result = place_result(p, root, natural_order(p, &group));
    finish_nest(p, &nest, result);
    return result;
}

static typed_view concatenate(nest_planner *p, const tw_fx *concat)
{
    typed_view first = place_of(p, concat->in[0]);
    typed_view whole = place_result(p, concat, tw_view_order(&first.view));
    int64_t start[TW_MAX_RANK] = {0};
    for (int k = 0; k < concat->in_count; k++) {
        copy_into(p, concat->in[k], whole, start);
        start[concat->axis] += concat->in[k]->shape.dims[concat->axis];
    }
    return whole;
}

/* Only a reshape can need a copy: strides express all other moves. */
static typed_view move(nest_planner *p, const tw_fx *value)
{
    const tw_fx *operand = value->in[0];
    typed_view from = place_of(p, operand), moved = from;
    if (tw_view_move(&from.view, value, &moved.view))
        return moved;
    from = allocate(p->plan, TW_BUFFER_TEMPORARY, from.type, &operand->shape, tw_order_row_major());
    copy(p, operand, from);
    tw_view_move(&from.view, value, &moved.view);
    return moved;
}

/* Adds the nests that compute the value, if it has no place yet. */
static typed_view place_of(nest_planner *p, const tw_fx *value)
{
    typed_view *place = &p->places[value->id];
    if (place->view.buffer)
        return *place;
    if (value->op == TW_FX_CONSTANT) {
        *place =
            allocate(p->plan, TW_BUFFER_CONSTANT, value->type, &value->shape, tw_order_row_major());
        place->view.buffer->data = value->data;
    } else if (tw_is_source(value) || tw_fx_is_elementwise(value->op)) {
        *place = compute_group(p, value);
    } else {
        p->origin = value->origin;
        *place = value->op == TW_FX_CONCAT ? concatenate(p, value) : move(p, value);
    }
    return *place;
}

tw_rvv_nests tw_plan_rvv_nests(tw_plan *plan)
{
    const tw_fx_graph *graph = plan->graph;
    nest_planner p = {.plan = plan,
                      .places = TW_NEW(plan->arena, typed_view, graph->value_count),
                      .filters = TW_NEW(plan->arena, typed_view, graph->value_count),
                      .outputs = TW_NEW(plan->arena, typed_view, graph->output_count)};
    for (int i = 0; i < graph->input_count; i++)
        p.places[graph->inputs[i].value->id] = place_port(plan, TW_BUFFER_INPUT, graph->inputs, i);
    for (int i = 0; i < graph->output_count; i++)
        p.outputs[i] = place_port(plan, TW_BUFFER_OUTPUT, graph->outputs, i);

    for (int i = 0; i < graph->value_count; i++)
        if (graph->values[i]->in_count && plan->usage[i].stored)
            place_of(&p, graph->values[i]);
    p.origin = -1;
    for (int i = 0; i < graph->output_count; i++) {
        typed_view place = place_of(&p, graph->outputs[i].value);
        if (!tw_view_equal(&place.view, &p.outputs[i].view))
            copy(&p, graph->outputs[i].value, p.outputs[i]);
    }
    tw_place_buffers_outside(plan, p.nests.count);
    return p.nests;
}

/* The lowering driver: looks ahead at what each tensor's readers want, then visits each node. */
#include "lower/state.h"

#include "lower/integers.h"

tw_fx_builder *tw_lower_builder(tw_lowering *l)
{
    return &l->builder;
}

void *tw_lower_alloc(tw_lowering *l, size_t count, size_t size)
{
    return tw_arena_alloc(&l->scratch, count, size);
}

void tw_lower_fail(tw_lowering *l, tw_status status, const char *reason)
{
    if (l->builder.error.status == TW_OK)
        tw_error_set(&l->builder.error, status, "%s", reason);
}

bool tw_lower_is_constant(const tw_lowering *l, const tw_tensor *tensor)
{
    return l->slots[tensor->id].is_constant;
}

static void evaluate(tw_lowering *l, const tw_node *node)
{
    const void **in = tw_lower_alloc(l, node->in_count, sizeof *in);
    void **out = tw_lower_alloc(l, node->out_count, sizeof *out);
    for (int i = 0; i < node->in_count; i++)
        in[i] = node->in[i] ? tw_lower_data(l, node->in[i]) : NULL;
    for (int i = 0; i < node->out_count; i++)
        if (node->out[i])
            l->slots[node->out[i]->id].data = out[i] =
                tw_lower_alloc(l, tw_tensor_bytes(node->out[i]) + 1, 1);
    tw_error err;
    if (tw_shape_count(&node->out[0]->shape) > 0 && node->op->eval(node, in, out, &err) != TW_OK)
        tw_lower_fail(l, err.status, err.message);
}

const void *tw_lower_data(tw_lowering *l, const tw_tensor *constant)
{
    tw_slot *slot = &l->slots[constant->id];
    if (!slot->is_constant) {
        tw_lower_fail(l, TW_ERROR_UNSUPPORTED,
                      tw_arena_printf(&l->scratch, "'%s' must be a constant", constant->name));
        return tw_lower_alloc(l, tw_tensor_bytes(constant) + 1, 1);
    }
    if (!slot->data)
        evaluate(l, constant->producer);
    return slot->data;
}

tw_real tw_lower_real(tw_lowering *l, const tw_tensor *tensor)
{
    tw_slot *slot = &l->slots[tensor->id];
    if (slot->is_defined)
        return slot->real;
    return tw_real_constant(tw_numbers_of(l, tensor));
}

tw_fixed tw_lower_flat(tw_lowering *l, const tw_tensor *tensor)
{
    tw_slot *slot = &l->slots[tensor->id];
    if (!slot->flat.value)
        slot->flat = tw_real_flatten(l, tw_lower_real(l, tensor));
    return slot->flat;
}

const tw_levels *tw_lower_destination(const tw_lowering *l, const tw_tensor *tensor)
{
    return l->slots[tensor->id].destination;
}

/* An integer of which nothing is known would leave no fraction bits to the reals that it meets. */
static tw_range uncalibrated_range(const tw_tensor *tensor, tw_range derived)
{
    bool is_unknown = !tw_dtype_is_real(tensor->dtype) && tw_magnitude(derived) >= 1 << 30;
    return is_unknown ? (tw_range){-(1 << 16), 1 << 16} : derived;
}

tw_range tw_range_of_levels(const tw_levels *levels)
{
    tw_fx_bounds room = tw_fx_type_bounds(levels->type);
    return (tw_range){(room.min - levels->zero) * levels->scale,
                      (room.max - levels->zero) * levels->scale};
}

tw_range tw_lower_expected(const tw_lowering *l, const tw_tensor *tensor, tw_range derived)
{
    if (!tensor || tensor->id >= l->graph->tensor_count)
        return derived;
    const tw_relevance *known = &l->slots[tensor->id].relevance;
    const tw_levels *levels = tw_lower_destination(l, tensor);
    tw_range seen = known->whole;
    if (tw_magnitude(seen) == 0 || (isinf(seen.min) && isinf(seen.max)))
        seen = levels ? tw_range_of_levels(levels) : uncalibrated_range(tensor, derived);
    /* What was derived from calibrated ranges knows nothing of a mask that calibration missed. */
    tw_range range = {
        known->mask.min < 0 && isfinite(seen.min) ? seen.min : fmax(seen.min, derived.min),
        known->mask.max > 0 && isfinite(seen.max) ? seen.max : fmin(seen.max, derived.max)};
    return tw_relevant_part(known, range.min <= range.max ? range : derived);
}

/*
 * A large enough mask absorbs what is added to it, so a row that is wholly masked has equal logits.
 * No format saturates under 16 times its range, and so every masked element reaches this clamp.
 */
static tw_real with_even_masks(tw_real x)
{
    return tw_real_clamp(x, -TW_MASK_DEPTH * tw_magnitude(x.range), INFINITY);
}

/* A constant operand may have been all that gave the result its shape. */
static tw_real with_shape(tw_lowering *l, tw_real x, const tw_shape *shape)
{
    if (x.term_count == 0)
        x = tw_real_from(l, tw_real_flatten(l, x));
    tw_shape have = x.terms[0].value->shape;
    tw_shape_broadcast(&have, &x.terms[x.term_count - 1].value->shape, &have);
    if (!tw_shape_equal(&have, shape))
        x.terms[0].value = tw_lower_checked(l, tw_fx_expand(&l->builder, x.terms[0].value, shape));
    return x;
}

/* What several readers would each compute is computed once: a sum, or a contraction's bias. */
static tw_real shared(tw_lowering *l, tw_real x)
{
    if (x.term_count > 1 || (tw_is_contraction(x.terms[0].value) && !tw_real_is_flat(&x)))
        return tw_real_from(l, tw_real_flatten(l, x));
    return x;
}

void tw_lower_define(tw_lowering *l, const tw_tensor *tensor, tw_real x)
{
    tw_slot *slot = &l->slots[tensor->id];
    x.range = tw_lower_expected(l, tensor, x.range);
    x = tw_real_within(with_shape(l, x, &tensor->shape), x.range);
    x.is_delicate |= slot->relevance.is_delicate;
    if (slot->relevance.evens_masks && !tw_node_is(tensor->producer, "Where"))
        x = with_even_masks(x);
    slot->real = tensor->user_count + tensor->is_output > 1 ? shared(l, x) : x;
    slot->real.is_delicate = x.is_delicate;
    slot->is_defined = true;
    slot->origin = l->builder.origin;
}

tw_status tw_lower_finish(tw_lowering *l, const tw_node *node, tw_real x)
{
    tw_lower_define(l, node->out[0], x);
    return TW_OK;
}

bool tw_lower_levels(tw_lowering *l, const tw_node *node, tw_levels *out)
{
    if (!tw_node_is(node, "QuantizeLinear"))
        return false;
    const tw_tensor *scale = node->in[1], *zero = tw_node_input(node, 2), *bytes = node->out[0];
    if ((bytes->dtype != TW_UINT8 && bytes->dtype != TW_INT8) || !scale->data ||
        tw_shape_count(&scale->shape) != 1 || (zero && !zero->data))
        return false;
    *out = (tw_levels){tw_element(scale->dtype, scale->data, 0),
                       zero ? (int)tw_element_int(zero->dtype, zero->data, 0) : 0, TW_FX_U8};
    /* Unsigned bytes pack faster and index a table as they are, so most are stored that way. */
    out->zero += bytes->dtype == TW_INT8 ? 128 : 0;
    if (l->slots[bytes->id].prefers_signed && out->zero == 128)
        *out = (tw_levels){out->scale, 0, TW_FX_I8};
    return out->scale > 0 && isfinite(out->scale);
}

static bool reads_only_constants(const tw_lowering *l, const tw_node *node)
{
    for (int i = 0; i < node->in_count; i++)
        if (node->in[i] && !tw_lower_is_constant(l, node->in[i]))
            return false;
    return node->op && node->op->eval && !node->unresolved;
}

static void find_constants(tw_lowering *l)
{
    const tw_graph *graph = l->graph;
    for (int id = 0; id < graph->tensor_count; id++) {
        l->slots[id].data = graph->tensors[id]->data;
        l->slots[id].is_constant = graph->tensors[id]->data != NULL;
    }
    for (const tw_node *node = graph->first; node; node = node->next) {
        bool is_constant = reads_only_constants(l, node);
        for (int i = 0; i < node->out_count; i++)
            if (node->out[i])
                l->slots[node->out[i]->id].is_constant = is_constant;
    }
}

/* The levels that a node brings a float operand to: quantizing commutes with moves and clamps. */
static const tw_levels *destination_through(tw_lowering *l, const tw_node *node)
{
    tw_levels levels;
    if (tw_lower_levels(l, node, &levels))
        return tw_arena_copy(&l->scratch, &levels, sizeof levels);
    bool commutes = node->op->role == TW_ROLE_SELECTION || node->op->role == TW_ROLE_CLAMP;
    if (!commutes || node->out_count != 1 || node->out[0]->dtype != TW_FLOAT ||
        tw_attr_find(node, "reduction", TW_ATTR_STRING))
        return NULL;
    return tw_lower_destination(l, node->out[0]);
}

/* A product of two activations needs no correction for a zero point of 0. */
static bool prefers_signed_operands(const tw_lowering *l, const tw_node *node)
{
    tw_op_role role = node->op->role;
    if (role == TW_ROLE_CONTRACTION)
        return !tw_lower_is_constant(l, node->in[0]) && !tw_lower_is_constant(l, node->in[1]);
    for (int i = 0; i < node->out_count; i++)
        if (node->out[i] && l->slots[node->out[i]->id].prefers_signed)
            return role == TW_ROLE_SELECTION || role == TW_ROLE_QUANTIZATION;
    return false;
}

static void look_ahead(tw_lowering *l)
{
    for (const tw_node *node = l->graph->last; node; node = node->prev) {
        if (!node->op || node->unresolved)
            continue;
        const tw_levels *destination = destination_through(l, node);
        bool prefers_signed = prefers_signed_operands(l, node);
        for (int i = 0; i < node->in_count; i++) {
            const tw_tensor *in = node->in[i];
            if (!in)
                continue;
            l->slots[in->id].prefers_signed |= prefers_signed;
            if (in->user_count == 1 && !in->is_output && in->dtype == TW_FLOAT)
                l->slots[in->id].destination = destination;
        }
    }
}

/* Quantizing is the end of the layer before it, and not a layer of its own. */
static void begin_origin(tw_lowering *l, const tw_node *node)
{
    const tw_tensor *first = tw_node_input(node, 0);
    if (node->op->role == TW_ROLE_QUANTIZATION && first->producer && l->slots[first->id].is_defined)
        l->builder.origin = l->slots[first->id].origin;
    else
        tw_fx_begin_origin(&l->builder, &(tw_fx_origin){node->name, node->op_type,
                                                        node->op->macs ? node->op->macs(node) : 0});
}

static tw_status builder_status(const tw_lowering *l, tw_error *err)
{
    if (l->builder.error.status != TW_OK)
        *err = l->builder.error;
    return l->builder.error.status;
}

tw_tensor *tw_lower_stand_in(tw_lowering *l, const tw_shape *shape, int spare)
{
    tw_tensor *tensor = tw_lower_alloc(l, 1, sizeof *tensor);
    *tensor = (tw_tensor){.name = "",
                          .id = l->graph->tensor_count + spare,
                          .dtype = TW_FLOAT,
                          .has_shape = true,
                          .shape = *shape};
    l->slots[tensor->id] = (tw_slot){0};
    return tensor;
}

tw_real tw_lower_on(tw_lowering *l, const tw_node *node, int index, tw_real x)
{
    tw_tensor *result = tw_lower_stand_in(l, &node->out[0]->shape, TW_PASS_SLOTS);
    tw_node copy = *node;
    copy.in = tw_arena_copy(&l->scratch, node->in, node->in_count * sizeof *node->in);
    copy.in[index] = tw_lower_stand_in(l, &node->in[index]->shape, TW_PASS_SLOTS + 1);
    copy.out = &result;
    tw_lower_define(l, copy.in[index], x);
    tw_error err;
    if ((tw_needs_passes(l, &copy) ? tw_lower_in_passes : copy.op->lower)(l, &copy, &err) == TW_OK)
        return tw_lower_real(l, result);
    tw_lower_fail(l, err.status, err.message);
    return x;
}

static tw_status lower_node(tw_lowering *l, const tw_node *node, tw_error *err)
{
    if (reads_only_constants(l, node))
        return TW_OK;
    if (node->unresolved)
        return tw_fail(err, TW_ERROR_UNSUPPORTED, "%s", node->unresolved);
    if (!node->op || !node->op->lower)
        return tw_fail(err, TW_ERROR_UNSUPPORTED, "the operator cannot run on the device");
    const char *refusal = node->op->refusal ? node->op->refusal(node) : NULL;
    if (refusal)
        return tw_fail(err, TW_ERROR_UNSUPPORTED, "%s", refusal);
    if (tw_shape_count(&node->out[0]->shape) == 0)
        return tw_fail(err, TW_ERROR_UNSUPPORTED, "its result has no elements");
    begin_origin(l, node);
    tw_check_integers(l, node);
    TW_TRY(builder_status(l, err));
    if (tw_needs_passes(l, node))
        TW_TRY(tw_lower_in_passes(l, node, err));
    else if (!tw_lower_as_table(l, node) && !tw_lower_by_logarithms(l, node))
        TW_TRY(node->op->lower(l, node, err));
    return builder_status(l, err);
}

static tw_status lower_all(tw_lowering *l, tw_status (*inspect)(tw_lowering *, void *, tw_error *),
                           void *context, tw_error *err)
{
    TW_GUARD_BOTH(&l->scratch, &l->builder.graph->arena, err);
    const tw_graph *graph = l->graph;
    l->slots = tw_lower_alloc(l, graph->tensor_count + TW_SPARE_SLOTS, sizeof *l->slots);
    l->stand_in = tw_fx_scalar(&l->builder, 1);
    const tw_relevance *relevance = tw_find_relevance(graph, l->ranges, &l->scratch);
    for (int id = 0; id < graph->tensor_count; id++)
        l->slots[id].relevance = relevance[id];
    find_constants(l);
    look_ahead(l);
    for (int i = 0; i < graph->input_count; i++) {
        tw_lower_input(l, graph->inputs[i]);
        if (builder_status(l, err) != TW_OK)
            return tw_error_wrap(err, "input '%s'", graph->inputs[i]->name);
    }
    for (const tw_node *node = graph->first; node; node = node->next)
        if (lower_node(l, node, err) != TW_OK)
            return tw_node_blame(node, err);
    for (int i = 0; i < graph->output_count; i++) {
        tw_lower_output(l, graph->outputs[i]);
        if (builder_status(l, err) != TW_OK)
            return tw_error_wrap(err, "output '%s'", graph->outputs[i]->name);
    }
    if (inspect)
        TW_TRY(inspect(l, context, err));
    return tw_fx_finish(&l->builder, err);
}

tw_status tw_lower_graph(tw_lowering *l, tw_status (*inspect)(tw_lowering *, void *, tw_error *),
                         void *context, tw_error *err)
{
    if (!(l->builder.graph = tw_fx_graph_new()))
        return tw_out_of_memory(err);
    tw_status status = lower_all(l, inspect, context, err);
    tw_arena_free(&l->scratch);
    if (status != TW_OK) {
        tw_fx_graph_free(l->builder.graph);
        l->builder.graph = NULL;
    }
    return status;
}

tw_status tw_lower(const tw_graph *graph, const tw_ranges *ranges, const tw_observer *observer,
                   tw_fx_graph **out, tw_error *err)
{
    tw_lowering l = {.graph = graph, .ranges = ranges, .observer = observer};
    TW_TRY(tw_lower_graph(&l, NULL, NULL, err));
    *out = l.builder.graph;
    return TW_OK;
}

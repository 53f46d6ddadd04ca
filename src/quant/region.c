/* Finds regions by flooding through nodes for which f(s * x) = s * f(x), a channel at a time. */
#include "quant/region.h"

#include "quant/edit.h"

/* Bounds the work on a model that is one long chain of such nodes. */
enum { MAX_MEMBERS = 512 };

typedef struct flood {
    tw_region region;
    int *marks; /* a member's index, plus one */
    tw_arena *arena;
} flood;

static bool same_channels(tw_channels a, tw_channels b)
{
    return a.count == b.count && a.stride == b.stride;
}

static tw_channels channels_on(const tw_tensor *tensor, int axis)
{
    int64_t strides[TW_MAX_RANK];
    tw_shape_strides(&tensor->shape, strides);
    return (tw_channels){tensor->shape.dims[axis], strides[axis]};
}

/* The axis that is exactly the member's channels, or -1. */
static int channel_axis(const tw_member *member)
{
    for (int axis = 0; axis < member->tensor->shape.rank; axis++)
        if (same_channels(channels_on(member->tensor, axis), member->channels))
            return axis;
    return -1;
}

bool tw_weighs_member(const tw_node *node, const tw_member *member, tw_weights *weights)
{
    return tw_find_weights(node, weights) && node->in[0] == member->tensor &&
           tw_node_input(node, 2) != member->tensor && same_channels(weights->in, member->channels);
}

static bool join(flood *f, tw_tensor *tensor, tw_channels channels, int64_t first)
{
    tw_region *region = &f->region;
    if (!tw_is_activation(tensor) || region->member_count == MAX_MEMBERS)
        return false;
    if (f->marks[tensor->id]) {
        const tw_member *known = &region->members[f->marks[tensor->id] - 1];
        return known->first == first && same_channels(known->channels, channels);
    }
    *TW_PUSH(f->arena, region->members, region->member_count) =
        (tw_member){tensor, channels, first};
    f->marks[tensor->id] = region->member_count;
    return true;
}

static bool join_sum(flood *f, const tw_node *node, const tw_member *m)
{
    for (int i = 0; i < node->in_count; i++)
        if (!node->in[i]->data && !(tw_shape_equal(&node->in[i]->shape, &node->out[0]->shape) &&
                                    join(f, node->in[i], m->channels, m->first)))
            return false;
    return channel_axis(m) >= 0 && join(f, node->out[0], m->channels, m->first);
}

/* A Concat is entered only from its result, which has all the channels. */
static bool join_concat(flood *f, const tw_node *node, const tw_member *m)
{
    if (m->tensor != node->out[0])
        return f->marks[node->out[0]->id] != 0;
    int axis = channel_axis(m);
    int64_t first = m->first, joined_axis = tw_attr_int(node, "axis", 0);
    joined_axis += joined_axis < 0 ? m->tensor->shape.rank : 0;
    for (int i = 0; axis >= 0 && i < node->in_count; i++) {
        tw_channels part = channels_on(node->in[i], axis);
        if (part.count == 0 || !join(f, node->in[i], part, first))
            return false;
        first += joined_axis == axis ? part.count : 0;
    }
    return axis >= 0;
}

/* Joins the tensors on the other sides of a node that passes a factor on. */
static bool cross(flood *f, const tw_node *node, const tw_member *m)
{
    if (tw_has_trait(node, TW_OP_SUMS))
        return join_sum(f, node, m);
    if (tw_node_is(node, "Concat"))
        return join_concat(f, node, m);
    if (node->in_count == 0 || (m->tensor != node->in[0] && m->tensor != node->out[0]))
        return false;
    tw_tensor *other = m->tensor == node->out[0] ? node->in[0] : node->out[0];
    if (tw_has_trait(node, TW_OP_PASSES_FACTORS))
        return join(f, other, m->channels, m->first);
    if (tw_has_trait(node, TW_OP_RESAMPLES))
        return channel_axis(m) == 1 && other->shape.dims[1] == m->channels.count &&
               (!tw_node_is(node, "Resize") || node->in_count < 2 || !node->in[1] ||
                tw_shape_count(&node->in[1]->shape) == 0) &&
               join(f, other, channels_on(other, 1), m->first);
    return false;
}

static bool has_channel_count(const tw_tensor *constant, const tw_member *m)
{
    return tw_is_float_constant(constant) && tw_shape_count(&constant->shape) == m->channels.count;
}

static bool takes_factors(const tw_node *node, const tw_member *m)
{
    const tw_tensor *bias = tw_node_input(node, 2);
    tw_weights weights;
    if (tw_find_weights(node, &weights))
        return same_channels(weights.out, m->channels) &&
               (!bias || (has_channel_count(bias, m) && bias->shape.rank == 1));
    if (tw_node_is(node, "LayerNormalization"))
        return m->tensor == node->out[0] && channel_axis(m) == m->tensor->shape.rank - 1 &&
               has_channel_count(node->in[1], m) && (!bias || has_channel_count(bias, m)) &&
               node->in[1]->shape.rank == 1 && (!bias || bias->shape.rank == 1);
    return tw_node_is(node, "Mul") && channel_axis(m) >= 0 &&
           (has_channel_count(node->in[0], m) || has_channel_count(node->in[1], m));
}

static bool spread(flood *f, tw_member m)
{
    const tw_node *producer = m.tensor->producer;
    if (!producer || m.tensor->is_output ||
        !(takes_factors(producer, &m) || cross(f, producer, &m)))
        return false;
    for (int i = 0; i < m.tensor->user_count; i++) {
        tw_weights weights;
        if (!tw_weighs_member(m.tensor->users[i], &m, &weights) &&
            !cross(f, m.tensor->users[i], &m))
            return false;
    }
    return true;
}

tw_region tw_find_region(tw_member seed, int *marks, tw_arena *arena)
{
    flood f = {{.channel_count = seed.channels.count}, marks, arena};
    f.region.closed = join(&f, seed.tensor, seed.channels, 0);
    for (int i = 0; f.region.closed && i < f.region.member_count; i++)
        f.region.closed = spread(&f, f.region.members[i]);
    for (int i = 0; i < f.region.member_count; i++)
        marks[f.region.members[i].tensor->id] = 0;
    return f.region;
}

/* The shape of a constant that has a value for each channel. */
static tw_shape channel_shape(const tw_member *member)
{
    tw_shape shape = {member->tensor->shape.rank - channel_axis(member), {member->channels.count}};
    for (int axis = 1; axis < shape.rank; axis++)
        shape.dims[axis] = 1;
    return shape;
}

tw_tensor *tw_channel_constant(tw_graph *graph, const tw_member *member, const char *suffix,
                               const float *values)
{
    tw_shape shape = channel_shape(member);
    return tw_new_constant(graph, member->tensor, suffix, TW_FLOAT, &shape, values);
}

/* Replaces a constant operand by its product with the factors, broadcast as far as that needs. */
static void scale_operand(tw_graph *graph, tw_node *node, int index, const tw_member *m,
                          const float *factors)
{
    const tw_tensor *old = node->in[index];
    tw_shape by_channel = channel_shape(m), shape;
    tw_shape_broadcast(&old->shape, &by_channel, &shape);
    node->in[index] = tw_new_constant(graph, old, "scaled", TW_FLOAT, &shape, NULL);
    for (int64_t i = tw_shape_count(&shape); i-- > 0;) {
        int64_t rest = i, from = 0, from_stride = 1, channel = 0;
        for (int back = 1; back <= shape.rank; back++) {
            int64_t at = rest % shape.dims[shape.rank - back];
            int64_t size = back <= old->shape.rank ? old->shape.dims[old->shape.rank - back] : 1;
            rest /= shape.dims[shape.rank - back];
            from += at % size * from_stride;
            from_stride *= size;
            channel = back == by_channel.rank ? at : channel;
        }
        ((float *)node->in[index]->data)[i] = ((const float *)old->data)[from] * factors[channel];
    }
}

static void scale_outputs(tw_graph *graph, tw_node *node, tw_weights *w, const float *factors)
{
    w->data = tw_own_constant(graph, node, 1);
    for (int64_t r = 0; r < w->rows; r++) {
        tw_weight_row row = tw_weights_row(w, r);
        for (int64_t cell = 0; cell < w->cells; cell++)
            for (int64_t tap = 0; tap < w->taps; tap++)
                *row.data++ *= factors[row.out + cell * row.out_step];
    }
    float *bias = tw_node_input(node, 2) ? tw_own_constant(graph, node, 2) : NULL;
    for (int64_t out = 0; bias && out < w->out.count; out++)
        bias[out] *= factors[out];
}

void tw_scale_member(tw_graph *graph, const tw_member *member, const float *factors)
{
    tw_node *node = member->tensor->producer;
    tw_weights weights;
    if (tw_find_weights(node, &weights))
        scale_outputs(graph, node, &weights, factors);
    bool has_constants_to_scale = tw_has_trait(node, TW_OP_SUMS) || tw_node_is(node, "Mul") ||
                                  tw_node_is(node, "LayerNormalization");
    for (int i = 0; has_constants_to_scale && i < node->in_count; i++)
        if (tw_is_float_constant(node->in[i]))
            scale_operand(graph, node, i, member, factors);
}

/*
 * Cancels Transposes, such as those that a TensorFlow export has around each convolution.
 *
 * Connected nodes that work as well in any order of axes make a region. A region is turned when
 * that moves fewer elements: each of its nodes gets a Transpose on every side, and the pairs that
 * then meet are left for tw_drop_idle_nodes.
 */
#include "passes/rewrite.h"

#include <string.h>

/* For a member node, by the id of its first output. */
typedef struct region {
    struct region *parent; /* NULL for a node that is no member */
    bool has_perm;
    int64_t perm[TW_MAX_RANK]; /* from the turned order to the present one */
    int64_t saving;            /* in elements */
} region;

static bool is_elementwise(const tw_node *node)
{
    return tw_is_elementwise(node) && !tw_node_is(node, "BatchNormalization");
}

static bool can_turn(const tw_node *node)
{
    if (node->unresolved || node->domain[0] || node->out[0]->shape.rank < 3 ||
        node->out[0]->is_kept)
        return false;
    if (node->op->role == TW_ROLE_QUANTIZATION)
        return tw_shape_count(&node->in[1]->shape) == 1 && !node->in[0]->data;
    if (tw_has_trait(node, TW_OP_REDUCES))
        return tw_attr_int(node, "keepdims", 1);
    return is_elementwise(node) || tw_has_trait(node, TW_OP_ALONG_AXIS) ||
           tw_is_op(node, "Slice Pad");
}

/* Whether input `index` has a layout, as opposed to being a parameter or a single number. */
static bool is_laid_out(const tw_node *node, int index)
{
    if (!node->in[index])
        return false;
    return is_elementwise(node) ? tw_shape_count(&node->in[index]->shape) > 1
                                : index == 0 || tw_node_is(node, "Concat");
}

static region *region_of(region *regions, const tw_node *node)
{
    region *r = node && node->out_count && node->out[0] ? &regions[node->out[0]->id] : NULL;
    if (!r || !r->parent)
        return NULL;
    for (; r->parent != r; r = r->parent)
        r->parent = r->parent->parent;
    return r;
}

static void find_regions(const tw_graph *graph, region *regions)
{
    for (const tw_node *node = graph->first; node; node = node->next) {
        if (!can_turn(node))
            continue;
        regions[node->out[0]->id].parent = &regions[node->out[0]->id];
        for (int i = 0; i < node->in_count; i++) {
            region *other = is_laid_out(node, i) ? region_of(regions, node->in[i]->producer) : NULL;
            if (other && node->in[i]->shape.rank == node->out[0]->shape.rank)
                region_of(regions, node)->parent = other;
        }
    }
}

static void invert(const int64_t *perm, int64_t *inverse)
{
    for (int i = 0; i < TW_MAX_RANK; i++)
        inverse[perm[i]] = i;
}

/* Whether turning the region undoes a Transpose on its border. The first that it meets decides. */
static bool undoes(region *r, const tw_node *transpose, bool comes_after)
{
    int64_t own[TW_MAX_RANK], inverse[TW_MAX_RANK];
    tw_transpose_perm(transpose, own);
    invert(own, inverse);
    const int64_t *perm = comes_after ? inverse : own;
    if (!r->has_perm)
        memcpy(r->perm, perm, sizeof r->perm);
    r->has_perm = true;
    return memcmp(r->perm, perm, sizeof r->perm) == 0;
}

static void count_savings(region *regions, const tw_tensor *tensor)
{
    region *source = region_of(regions, tensor->producer), *reader = NULL;
    const tw_node *transpose = tw_made_by(tensor, "Transpose");
    bool stays = tw_is_pinned(tensor);
    for (int i = 0; i < tensor->user_count; i++) {
        const tw_node *user = tensor->users[i];
        region *r = region_of(regions, user);
        if (source && tw_node_is(user, "Transpose") && !user->unresolved &&
            undoes(source, user, true))
            source->saving += tw_shape_count(&tensor->shape);
        stays |= !r || (reader && r != reader) || user->out[0]->shape.rank != tensor->shape.rank;
        reader = r;
    }
    if (transpose && reader && !stays && undoes(reader, transpose, false))
        reader->saving += tw_shape_count(&tensor->shape);
}

/* The elements that a new Transpose on the border would move. */
static int64_t cost_of(const region *r, const tw_tensor *tensor, int rank)
{
    int64_t inverse[TW_MAX_RANK];
    if (!r->has_perm || tensor->data || !tw_tensor_is_fixed(tensor))
        return 0;
    invert(r->perm, inverse);
    bool is_free = tensor->shape.rank == rank && tw_keeps_order(&tensor->shape, inverse);
    return is_free ? 0 : tw_shape_count(&tensor->shape);
}

static void count_costs(region *regions, const tw_tensor *tensor)
{
    region *source = region_of(regions, tensor->producer);
    bool leaves = tw_is_pinned(tensor);
    for (int i = 0; i < tensor->user_count; i++) {
        const tw_node *user = tensor->users[i];
        region *r = region_of(regions, user);
        leaves |= r != source && !tw_node_is(user, "Transpose");
        if (r && r != source && !tw_made_by(tensor, "Transpose"))
            r->saving -= cost_of(r, tensor, user->out[0]->shape.rank);
    }
    if (source && leaves)
        source->saving -= cost_of(source, tensor, tensor->shape.rank);
}

/* Renumbers the axes in input `index`, where leaving it out means the first `count`. */
static void turn_axes_input(tw_graph *graph, tw_node *node, int index, int64_t count,
                            const int64_t *perm)
{
    const tw_tensor *old = tw_node_input(node, index);
    int rank = node->in[0]->shape.rank;
    count = old ? tw_shape_count(&old->shape) : count;
    int64_t *axes = TW_NEW(&graph->arena, int64_t, count);
    for (int64_t i = 0; i < count; i++)
        axes[i] = perm[((old ? tw_element_int(old->dtype, old->data, i) : i) + rank) % rank];
    if (count)
        tw_use_ints(graph, node, index, axes, (int)count);
}

static void turn_pads(tw_graph *graph, tw_node *node, const int64_t *perm)
{
    int rank = node->in[0]->shape.rank;
    int64_t pads[2 * TW_MAX_RANK];
    for (int i = 0; i < 2 * rank; i++)
        pads[i / rank * rank + perm[i % rank]] =
            tw_element_int(node->in[1]->dtype, node->in[1]->data, i);
    tw_use_ints(graph, node, 1, pads, 2 * rank);
}

static void turn_parameters(tw_graph *graph, tw_node *node, const int64_t *perm)
{
    int rank = node->out[0]->shape.rank;
    const tw_attr *axes = tw_attr_find(node, "axes", TW_ATTR_INTS);
    if (tw_has_trait(node, TW_OP_ALONG_AXIS)) {
        int64_t axis = tw_attr_int(node, "axis", tw_node_is(node, "Split") ? 0 : -1);
        tw_node_set_int(graph, node, "axis", perm[(axis + rank) % rank]);
    } else if (tw_node_is(node, "Pad") && !tw_node_input(node, 3)) {
        turn_pads(graph, node, perm);
    } else if (tw_is_op(node, "Slice Pad")) {
        turn_axes_input(graph, node, 3, tw_shape_count(&node->in[1]->shape), perm);
    } else if (tw_has_trait(node, TW_OP_REDUCES) && tw_node_input(node, 1)) {
        turn_axes_input(graph, node, 1, 0, perm);
    } else if (tw_has_trait(node, TW_OP_REDUCES) && axes) {
        int64_t *turned = TW_NEW(&graph->arena, int64_t, axes->count);
        for (int i = 0; i < axes->count; i++)
            turned[i] = perm[(axes->ints[i] % rank + rank) % rank];
        tw_set_ints(graph, node, "axes", turned, axes->count);
    }
}

static void turn(tw_graph *graph, tw_node *node, const int64_t *perm)
{
    int rank = node->out[0]->shape.rank;
    int64_t inverse[TW_MAX_RANK];
    invert(perm, inverse);
    turn_parameters(graph, node, perm);
    for (int i = 0; i < node->in_count; i++) {
        if (!is_laid_out(node, i))
            continue;
        const tw_shape *shape = &node->in[i]->shape;
        int64_t dims[TW_MAX_RANK];
        for (int k = 0, own = shape->rank - rank; k < rank; k++, own++)
            dims[k] = own < 0 ? 1 : shape->dims[own];
        if (shape->rank < rank)
            tw_use_ints(graph, tw_wrap_input(graph, node, i, "Reshape"), 1, dims, rank);
        tw_set_ints(graph, tw_wrap_input(graph, node, i, "Transpose"), "perm", inverse, rank);
    }
    for (int i = 0; i < node->out_count; i++)
        tw_set_ints(graph, tw_wrap_output(graph, node, i, "Transpose"), "perm", perm, rank);
}

tw_status tw_cancel_transposes(tw_graph *graph, tw_error *err)
{
    (void)err;
    int tensor_count = graph->tensor_count;
    region *regions = TW_NEW(&graph->arena, region, tensor_count);
    find_regions(graph, regions);
    for (int id = 0; id < tensor_count; id++)
        count_savings(regions, graph->tensors[id]);
    for (int id = 0; id < tensor_count; id++)
        count_costs(regions, graph->tensors[id]);
    for (tw_node *node = graph->first, *next; node; node = next) {
        next = node->next;
        const region *r = region_of(regions, node);
        if (r && r->saving > 0)
            turn(graph, node, r->perm);
    }
    return TW_OK;
}

/* Drops nodes that change nothing or repeat another, and joins runs of Reshapes and of Transposes.
 */
#include "passes/rewrite.h"

#include <limits.h>

static bool is_like_result(const tw_node *node, const tw_tensor *tensor)
{
    return tensor->dtype == node->out[0]->dtype &&
           tw_shape_equal(&tensor->shape, &node->out[0]->shape);
}

/* An input whose values the node passes on, provided that it has the result's type and shape. */
static tw_tensor *passed_input(const tw_node *node)
{
    tw_tensor *x = tw_node_input(node, 0), *y = tw_node_input(node, 1);
    double value;
    if (tw_has_trait(node, TW_OP_MAY_COPY))
        return x;
    if (node->op && node->op->max_inputs == INT_MAX) /* joins any number of tensors */
        return node->in_count == 1 ? x : NULL;
    if (tw_node_is(node, "Slice"))
        return !tw_node_input(node, 4) || tw_is_all(node->in[4], 1) ? x : NULL;
    if (tw_has_trait(node, TW_OP_ZERO_IS_NEUTRAL | TW_OP_ONE_IS_NEUTRAL)) {
        double neutral = tw_has_trait(node, TW_OP_ONE_IS_NEUTRAL) ? 1 : 0;
        if (tw_is_all(y, neutral))
            return x;
        return tw_has_trait(node, TW_OP_COMMUTES) && tw_is_all(x, neutral) ? y : NULL;
    }
    if (tw_node_is(node, "Where") && tw_uniform_value(x, &value))
        return value != 0 ? y : node->in[2];
    return NULL;
}

static void join_transposes(tw_graph *graph, tw_node *node)
{
    const tw_node *earlier = tw_made_by(node->in[0], "Transpose");
    int64_t perm[TW_MAX_RANK], first[TW_MAX_RANK];
    tw_transpose_perm(node, perm);
    if (earlier && !node->in[0]->is_kept) {
        tw_transpose_perm(earlier, first);
        for (int i = 0; i < TW_MAX_RANK; i++)
            perm[i] = first[perm[i]];
        tw_use(graph, node, 0, earlier->in[0]);
        if (node->in[0]->shape.rank)
            tw_set_ints(graph, node, "perm", perm, node->in[0]->shape.rank);
    }
    if (tw_keeps_order(&node->in[0]->shape, perm))
        tw_become_reshape(graph, node, node->in[0]);
}

/* Softmax over the last axis need not be flattened first, as it is when raised from opset 12. */
static void unflatten_softmax(tw_graph *graph, tw_node *node)
{
    tw_node *softmax = tw_made_by(node->in[0], "Softmax LogSoftmax");
    const tw_node *flatten = softmax ? tw_made_by(softmax->in[0], "Flatten") : NULL;
    if (!flatten || tw_only_user(node->in[0]) != node || softmax->in[0]->is_kept ||
        tw_attr_int(softmax, "axis", -1) != -1 || !is_like_result(node, flatten->in[0]))
        return;
    const tw_shape *shape = &node->out[0]->shape;
    if (shape->rank == 0 || shape->dims[shape->rank - 1] != node->in[0]->shape.dims[1])
        return;
    tw_use(graph, softmax, 0, flatten->in[0]);
    node->in[0]->shape = *shape;
}

/* A Softmax keeps the order along its axis, so the place of the largest can be found before it. */
static void rank_before_softmax(tw_graph *graph, tw_node *node)
{
    const tw_node *softmax = tw_made_by(node->in[0], "Softmax LogSoftmax");
    int rank = node->in[0]->shape.rank;
    if (softmax && rank > 0 && !node->in[0]->is_kept &&
        (tw_attr_int(softmax, "axis", -1) - tw_attr_int(node, "axis", 0)) % rank == 0)
        tw_use(graph, node, 0, softmax->in[0]);
}

static void join_reshapes(tw_graph *graph, tw_node *node)
{
    const tw_node *earlier = node->in[0]->producer;
    if (tw_has_trait(earlier, TW_OP_RESHAPES) && !earlier->unresolved && !node->in[0]->is_kept)
        tw_become_reshape(graph, node, earlier->in[0]);
}

/* The result of an earlier element-wise node that computes the same, or NULL. */
static tw_tensor *earlier_twin(tw_graph *graph, tw_names *seen, const tw_node *node)
{
    if (!tw_has_trait(node, TW_OP_OFTEN_REPEATED) || node->out[0]->is_kept)
        return NULL;
    const char *key = tw_arena_printf(&graph->arena, "%s %d %d", node->op_type, node->in[0]->id,
                                      node->in[node->in_count - 1]->id);
    const tw_node *twin = tw_names_find(seen, key);
    if (!twin)
        tw_names_put(&graph->arena, seen, key, (tw_node *)node);
    return twin && !tw_is_pinned(node->out[0]) ? twin->out[0] : NULL;
}

tw_status tw_drop_idle_nodes(tw_graph *graph, tw_error *err)
{
    (void)err;
    tw_names seen = {0};
    for (tw_node *node = graph->first; node; node = node->next) {
        if (node->unresolved || node->out_count != 1 || !tw_shape_count(&node->out[0]->shape))
            continue;
        if (tw_node_is(node, "Transpose"))
            join_transposes(graph, node);
        if (tw_node_is(node, "ArgMax"))
            rank_before_softmax(graph, node);
        if (tw_has_trait(node, TW_OP_RESHAPES)) {
            unflatten_softmax(graph, node);
            join_reshapes(graph, node);
        }
        tw_tensor *source = passed_input(node);
        if (!source || !is_like_result(node, source))
            source = earlier_twin(graph, &seen, node);
        if (source)
            tw_bypass(graph, node, source);
    }
    return TW_OK;
}

/*
 * A DenseNet joins all its earlier results again for each layer. As Concat(Concat(a, b), c) in
 * place of Concat(a, b, c), each result is written once, into a tensor that grows.
 */
#include "passes/rewrite.h"

#include <string.h>

static bool is_concat(const tw_node *node)
{
    return tw_node_is(node, "Concat") && !node->unresolved;
}

/* A Concat that is only rounded is done in bytes, which a second reader would prevent. */
static bool is_rounded(const tw_tensor *tensor)
{
    return tensor->user_count == 1 && tw_node_is(tensor->users[0], "QuantizeLinear");
}

static bool joins_start_of(const tw_node *start, const tw_node *whole)
{
    return is_concat(start) && start->in_count > 1 && start->in_count < whole->in_count &&
           tw_attr_int(start, "axis", 0) == tw_attr_int(whole, "axis", 0) &&
           !memcmp(start->in, whole->in, start->in_count * sizeof *start->in) &&
           !is_rounded(start->out[0]);
}

/* The first `parts` of a Concat, which another has joined already. */
typedef struct joined_start {
    tw_tensor *tensor;
    int parts;
} joined_start;

static joined_start longest_start(const tw_node *whole)
{
    joined_start longest = {0};
    for (int i = 0; i < whole->in[0]->user_count; i++) {
        const tw_node *other = whole->in[0]->users[i];
        if (other->in_count > longest.parts && joins_start_of(other, whole))
            longest = (joined_start){other->out[0], other->in_count};
    }
    return longest;
}

tw_status tw_nest_concats(tw_graph *graph, tw_error *err)
{
    joined_start *starts = TW_NEW(&graph->arena, joined_start, graph->tensor_count + 1);
    for (const tw_node *node = graph->first; node; node = node->next)
        if (is_concat(node))
            starts[node->out[0]->id] = longest_start(node);
    bool has_changed = false;
    for (tw_node *node = graph->first; node; node = node->next) {
        joined_start start = is_concat(node) ? starts[node->out[0]->id] : (joined_start){0};
        if (!start.tensor)
            continue;
        node->in_count -= start.parts - 1;
        memmove(node->in + 1, node->in + start.parts, (node->in_count - 1) * sizeof *node->in);
        tw_use(graph, node, 0, start.tensor);
        has_changed = true;
    }
    return has_changed ? tw_graph_sort(graph, err) : TW_OK;
}

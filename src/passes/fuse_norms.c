/*
 * Finds LayerNormalization and RMSNormalization written as separate operators. As one, a norm can
 * scale each row before it squares it, which 32 bits of fixed point need.
 */
#include "passes/rewrite.h"

enum { LAYER_NORM_OPSET = 17, RMS_NORM_OPSET = 23 };

typedef struct norm_match {
    tw_tensor *input;
    tw_tensor *mean; /* NULL for an RMS norm */
    tw_tensor *scale, *bias;
    unsigned axes;
    float epsilon;
} norm_match;

/* The producer of a tensor that fusion may do away with. */
static tw_node *inner(const tw_tensor *tensor, const char *op_types)
{
    return tensor && !tw_is_pinned(tensor) ? tw_made_by(tensor, op_types) : NULL;
}

/* What `mean` is the mean of, if it keeps its dimensions. */
static tw_tensor *averaged(const tw_tensor *mean, unsigned *axes)
{
    const tw_node *node = inner(mean, "ReduceMean");
    if (!node || !tw_attr_int(node, "keepdims", 1))
        return NULL;
    *axes = 0;
    for (int i = 0; i < mean->shape.rank; i++)
        *axes |= (unsigned)(mean->shape.dims[i] != node->in[0]->shape.dims[i]) << i;
    return node->in[0];
}

/* From sqrt(mean(d^2) + epsilon), or from what is under that root, gives d. */
static tw_tensor *match_variance(const tw_tensor *sum, norm_match *n)
{
    const tw_node *add = inner(sum, "Add");
    double epsilon;
    if (!add)
        return NULL;
    const tw_tensor *constant = add->in[0]->data ? add->in[0] : add->in[1];
    if (!tw_uniform_value(constant, &epsilon) || !(epsilon >= 0))
        return NULL;
    n->epsilon = (float)epsilon;
    const tw_tensor *squares = averaged(tw_input_beside(add, constant), &n->axes);
    const tw_node *square = inner(squares, "Pow Mul");
    if (!square || !n->axes ||
        !(tw_node_is(square, "Pow") ? tw_is_all(square->in[1], 2) : square->in[0] == square->in[1]))
        return NULL;
    tw_tensor *deviation = n->input = square->in[0];
    const tw_node *sub = inner(deviation, "Sub");
    unsigned axes;
    n->mean = NULL;
    if (sub && averaged(sub->in[1], &axes) == sub->in[0] && axes == n->axes) {
        n->input = sub->in[0];
        n->mean = sub->in[1];
    }
    return deviation;
}

/* The same, from the root to the power `sign`. */
static tw_tensor *match_root(const tw_tensor *root, int sign, norm_match *n)
{
    const tw_node *node = inner(root, "Sqrt Pow Reciprocal Div");
    if (tw_node_is(node, "Pow") ? tw_is_all(node->in[1], 0.5 * sign)
                                : tw_node_is(node, "Sqrt") && sign > 0)
        return match_variance(node->in[0], n);
    if (sign < 0 &&
        (tw_node_is(node, "Reciprocal") || (tw_node_is(node, "Div") && tw_is_all(node->in[0], 1))))
        return match_root(node->in[node->in_count - 1], 1, n);
    return NULL;
}

static bool match_quotient(const tw_node *node, norm_match *n)
{
    if (tw_node_is(node, "Div"))
        return match_root(node->in[1], 1, n) == node->in[0];
    return tw_node_is(node, "Mul") && (match_root(node->in[1], -1, n) == node->in[0] ||
                                       match_root(node->in[0], -1, n) == node->in[1]);
}

/* TensorFlow's: x * k + (bias - mean * k), where k is the scale over the root. */
static bool match_distributed(const tw_node *add, norm_match *n)
{
    const tw_node *sub = tw_node_is(add, "Add") ? inner(add->in[1], "Sub") : NULL;
    const tw_node *product = sub ? inner(add->in[0], "Mul") : NULL;
    for (int i = 0; product && i < 2; i++) {
        const tw_node *factor = inner(product->in[i], "Mul");
        if (!factor || !sub->in[0]->data)
            continue;
        bool scale_first = factor->in[0]->data != NULL;
        n->scale = factor->in[!scale_first];
        n->bias = sub->in[0];
        if (n->scale->data && match_root(factor->in[scale_first], -1, n) && n->mean &&
            n->input == product->in[!i] &&
            tw_input_beside(inner(sub->in[1], "Mul"), product->in[i]) == n->mean)
            return true;
    }
    return false;
}

static int opset_for(const norm_match *n)
{
    return n->mean ? LAYER_NORM_OPSET : RMS_NORM_OPSET;
}

static int first_axis(const norm_match *n)
{
    return __builtin_ctz(n->axes);
}

/* The dimensions from the first normalized one on. False if they are not all normalized. */
static bool trailing_shape(const norm_match *n, tw_shape *shape)
{
    *shape = (tw_shape){0};
    for (int i = first_axis(n); i < n->input->shape.rank; i++) {
        if (!(n->axes >> i & 1) && n->input->shape.dims[i] != 1)
            return false;
        shape->dims[shape->rank++] = n->input->shape.dims[i];
    }
    return true;
}

/* Whether a constant has one element for each of a row's, in their order. */
static bool spans_row(const tw_tensor *constant, const tw_shape *row)
{
    tw_shape both;
    return tw_is_float_constant(constant) && tw_shape_broadcast(&constant->shape, row, &both) &&
           tw_shape_count(&both) == tw_shape_count(row) &&
           tw_shape_count(&constant->shape) == tw_shape_count(row);
}

/* Takes in the Mul or Add of a constant row that alone reads `*last`, and steps on to it. */
static tw_tensor *take_following(tw_node **last, const char *op_type, const tw_shape *row)
{
    const tw_tensor *result = (*last)->out[0];
    tw_node *next = tw_only_user(result);
    if (!tw_node_is(next, op_type) || next->unresolved ||
        !spans_row(tw_input_beside(next, result), row) ||
        !tw_shape_equal(&next->out[0]->shape, &result->shape))
        return NULL;
    *last = next;
    return tw_input_beside(next, result);
}

static void become_norm(tw_graph *graph, tw_node *node, const norm_match *n, const tw_shape *row)
{
    tw_become(graph, node, n->mean ? "LayerNormalization" : "RMSNormalization", n->input);
    float *scale =
        tw_use_constant(graph, node, 1, TW_FLOAT, row, n->scale ? n->scale->data : NULL)->data;
    for (int64_t i = 0; !n->scale && i < tw_shape_count(row); i++)
        scale[i] = 1;
    if (n->bias)
        tw_use_constant(graph, node, 2, TW_FLOAT, row, n->bias->data);
    tw_node_set_int(graph, node, "axis", -row->rank);
    tw_node_set_attr(graph, node, &(tw_attr){"epsilon", TW_ATTR_FLOAT, .floats = &n->epsilon});
}

/* A norm over one inner axis, such as the channels of an image, moves that axis to the end. */
static void fuse_transposed(tw_graph *graph, tw_node *node, const norm_match *n)
{
    int axis = first_axis(n), rank = n->input->shape.rank;
    int64_t there[TW_MAX_RANK], back[TW_MAX_RANK];
    for (int i = 0; i < rank; i++) {
        there[i] = i == rank - 1 ? axis : i + (i >= axis);
        back[there[i]] = i;
    }
    become_norm(graph, node, n, &(tw_shape){1, {n->input->shape.dims[axis]}});
    tw_set_ints(graph, tw_wrap_input(graph, node, 0, "Transpose"), "perm", there, rank);
    tw_set_ints(graph, tw_wrap_output(graph, node, 0, "Transpose"), "perm", back, rank);
}

static tw_status fuse(tw_graph *graph, tw_node *node, norm_match *n, tw_error *err)
{
    tw_shape row;
    bool is_trailing = trailing_shape(n, &row);
    if (n->scale ? !is_trailing || !spans_row(n->scale, &row) || !spans_row(n->bias, &row)
                 : !is_trailing && __builtin_popcount(n->axes) > 1)
        return TW_OK;
    if (graph->opset < opset_for(n))
        TW_TRY(tw_raise_opset(graph, opset_for(n), err));
    if (!is_trailing) {
        fuse_transposed(graph, node, n);
        return TW_OK;
    }
    if (!n->scale)
        n->scale = take_following(&node, "Mul", &row);
    if (!n->bias && n->mean)
        n->bias = take_following(&node, "Add", &row);
    become_norm(graph, node, n, &row);
    return TW_OK;
}

tw_status tw_fuse_norms(tw_graph *graph, tw_error *err)
{
    bool may_raise = tw_is_resolved(graph);
    for (tw_node *node = graph->first; node; node = node->next) {
        norm_match n = {0};
        if (!node->unresolved && (match_quotient(node, &n) || match_distributed(node, &n)) &&
            node->out[0]->dtype == TW_FLOAT &&
            tw_shape_equal(&n.input->shape, &node->out[0]->shape) &&
            (may_raise || graph->opset >= opset_for(&n)))
            TW_TRY(fuse(graph, node, &n, err));
    }
    return TW_OK;
}

/* The two losses, by which a model may score a text or a label that it is given. */
#include "ops/rewrites.h"

/* `scores` are logarithms, with classes on axis 1. */
static tw_status give_loss(tw_steps *s, tw_tensor *scores, tw_error *err)
{
    enum { MEAN, SUM, NONE };
    const tw_node *node = s->node;
    int reduction;
    TW_TRY(tw_read_choice(node, "reduction", TW_CHOICES("mean", "sum", "none"), &reduction, err));
    tw_tensor *labels = tw_step_cast(s, node->in[1], TW_INT64), *weights = NULL;
    const tw_attr *ignored = tw_attr_find(node, "ignore_index", TW_ATTR_INT);
    if (ignored) {
        tw_tensor *is_ignored = tw_step_number(s, "Equal", labels, (double)ignored->ints[0]);
        tw_tensor *counts = tw_step_unary(s, "Not", is_ignored);
        labels = tw_step_mask(s, counts, labels, 0);
        weights = tw_step_cast(s, counts, TW_FLOAT);
    }
    if (tw_node_input(node, 2))
        weights = tw_step_multiply(s, weights, tw_step_gather(s, node->in[2], labels, 0));
    tw_tensor *loss = tw_step_gather_along(s, scores, tw_step_unsqueeze(s, labels, 1), 1);
    loss = tw_step_unary(s, "Neg", tw_step_reshape(s, loss, labels->shape));
    loss = tw_step_multiply(s, loss, weights);
    if (reduction == NONE)
        return tw_steps_give(s, 0, loss);
    const char *total = reduction == MEAN && !weights ? "ReduceMean" : "ReduceSum";
    loss = tw_step_reduce(s, total, tw_step_column(s, loss, 0), 0);
    if (reduction == MEAN && weights)
        loss = tw_step_binary(s, "Div", loss,
                              tw_step_reduce(s, total, tw_step_column(s, weights, 0), 0));
    return tw_steps_give(s, 0, loss);
}

static tw_status expand_likelihood(tw_steps *s, tw_error *err)
{
    return give_loss(s, s->node->in[0], err);
}

static tw_status expand_cross_entropy(tw_steps *s, tw_error *err)
{
    tw_tensor *scores =
        tw_step(s, "LogSoftmax", TW_IN(s->node->in[0]), TW_ATTRS(TW_INT("axis", 1)));
    tw_steps_give(s, 1, scores);
    return give_loss(s, scores, err);
}

const tw_op tw_ops_losses[] = {
    {"NegativeLogLikelihoodLoss", TW_REWRITTEN(2, 3, expand_likelihood)},
    {"SoftmaxCrossEntropyLoss", TW_REWRITTEN(2, 3, expand_cross_entropy)},
    {0},
};

/* The device makes no random numbers. Each node that wants some gets a new input of the model. */
#include "ops/rewrites.h"

static tw_tensor *add_noise_input(tw_steps *s, const tw_shape *shape)
{
    tw_graph *graph = s->graph;
    const char *name = tw_arena_printf(&graph->arena, "%s_noise", s->node->out[0]->name);
    tw_tensor *noise = tw_graph_add_tensor(graph, name, TW_FLOAT, shape);
    tw_tensor **inputs = TW_NEW(&graph->arena, tw_tensor *, graph->input_count + 1);
    for (int i = 0; i < graph->input_count; i++)
        inputs[i] = graph->inputs[i];
    inputs[graph->input_count++] = noise;
    graph->inputs = inputs;
    return noise;
}

static tw_status check_node(const tw_steps *s, tw_error *err)
{
    TW_REQUIRE(s->node->out_count == 1 && s->node->out[0], "it must have one output");
    return tw_steps_require_device(s, err);
}

/* The input is standard: normal with a deviation of 1, or uniform from 0 to 1. */
static tw_status expand_distribution(tw_steps *s, tw_error *err)
{
    const tw_node *node = s->node;
    TW_TRY(check_node(s, err));
    tw_shape shape = node->in_count ? node->in[0]->shape : (tw_shape){0};
    const tw_attr *dims = tw_attr_find(node, "shape", TW_ATTR_INTS);
    TW_TRY(tw_check_rank(dims ? dims->count : 0, err));
    for (int i = 0; dims && i < dims->count; i++)
        shape.dims[shape.rank++] = dims->ints[i];
    TW_TRY(tw_check_size(&shape, err));
    bool is_normal = tw_is_op(node, "RandomNormal RandomNormalLike");
    double start = tw_attr_float(node, is_normal ? "mean" : "low", 0);
    double spread =
        is_normal ? tw_attr_float(node, "scale", 1) : tw_attr_float(node, "high", 1) - start;
    tw_tensor *y = tw_step_number(s, "Mul", add_noise_input(s, &shape), spread);
    return tw_steps_give(s, 0, tw_step_number(s, "Add", y, start));
}

static tw_status expand_bernoulli(tw_steps *s, tw_error *err)
{
    tw_tensor *chances = s->node->in[0];
    tw_dtype dtype;
    TW_TRY(check_node(s, err));
    TW_TRY(tw_read_dtype(s->node, "dtype", chances->dtype, &dtype, err));
    tw_tensor *is_drawn = tw_step_binary(s, "Less", add_noise_input(s, &chances->shape), chances);
    return tw_steps_give(s, 0, tw_step_cast(s, is_drawn, dtype));
}

/* A draw is the number of classes whose running share is not above its noise. */
static tw_status expand_multinomial(tw_steps *s, tw_error *err)
{
    tw_tensor *logits = s->node->in[0];
    tw_shape draws = TW_DIMS(logits->shape.dims[0], tw_attr_int(s->node, "sample_size", 1));
    tw_dtype dtype;
    TW_TRY(check_node(s, err));
    TW_REQUIRE(logits->shape.rank == 2, "its input must be a matrix");
    TW_TRY(tw_check_size(&draws, err));
    TW_TRY(tw_read_dtype(s->node, "dtype", TW_INT32, &dtype, err));
    tw_tensor *shares = tw_step_unary(s, "Softmax", logits);
    shares = tw_step_binary(s, "CumSum", shares, tw_step_scalar(s, TW_INT64, 1));
    shares = tw_step_unsqueeze(s, shares, 1);
    tw_tensor *noise = tw_step_unsqueeze(s, add_noise_input(s, &draws), 2);
    tw_tensor *is_passed =
        tw_step_cast(s, tw_step_binary(s, "LessOrEqual", shares, noise), TW_INT64);
    tw_tensor *drawn = tw_step_reduce(s, "ReduceSum", is_passed, 2);
    drawn = tw_step_number(s, "Min", drawn, (double)logits->shape.dims[1] - 1);
    return tw_steps_give(s, 0, tw_step_cast(s, drawn, dtype));
}

#define ROW(name, inputs, function) \
    {name, TW_REWRITTEN(inputs, inputs, function), .traits = TW_OP_GIVES_OTHER_TYPE}

const tw_op tw_ops_random[] = {
    ROW("RandomNormal", 0, expand_distribution),
    ROW("RandomUniform", 0, expand_distribution),
    ROW("RandomNormalLike", 1, expand_distribution),
    ROW("RandomUniformLike", 1, expand_distribution),
    ROW("Bernoulli", 1, expand_bernoulli),
    ROW("Multinomial", 1, expand_multinomial),
    {0},
};

/*
 * Finds Gelu and HardSwish written as separate operators. Exporters spell each in many ways, so a
 * group of element-wise nodes is recognised by its values, not by its shape.
 */
#include "passes/rewrite.h"

#include <math.h>

enum { MAX_VISITS = 24, MAX_FACTOR_DEPTH = 3, PROBES = 40 };

/* Probes on either side of 0 are densest near it, and the outermost are moved far out. */
static const double probe_step = 0.1, outermost_factor = 1e5;
/* Close enough for constants of five digits, but not to take one kind of Gelu for the other. */
static const double tolerance = 3e-5;

static double gelu(double x)
{
    return x * (1 + erf(x / M_SQRT2)) / 2;
}

static double tanh_gelu(double x)
{
    return x * (1 + tanh(sqrt(M_2_PI) * (x + 0.044715 * x * x * x))) / 2;
}

static double hard_swish(double x)
{
    return x * fmin(fmax(x / 6 + 0.5, 0), 1);
}

static const struct activation {
    const char *op_type, *approximate;
    int opset;
    double (*value)(double x);
} activations[] = {
    {"Gelu", NULL, 20, gelu},
    {"Gelu", "tanh", 20, tanh_gelu},
    {"HardSwish", NULL, 14, hard_swish},
};

typedef struct curve_probe {
    const tw_tensor *input, *result;
    double x;
    int visits;
} curve_probe;

/* NaN unless the tensor is a simple function of the probe's input. */
static double value_of(curve_probe *p, const tw_tensor *tensor)
{
    if (tensor == p->input)
        return p->x;
    if (tensor->data)
        return tw_shape_count(&tensor->shape) == 1 ? tw_element(tensor->dtype, tensor->data, 0)
                                                   : NAN;
    const tw_node *node = tw_made_by(tensor, "Add Sub Mul Div Pow Erf Tanh Relu Clip HardSigmoid");
    if (!node || ++p->visits > MAX_VISITS || (tensor != p->result && tw_is_pinned(tensor)))
        return NAN;
    double a = value_of(p, node->in[0]);
    double b = tw_node_input(node, 1) ? value_of(p, node->in[1]) : -INFINITY;
    double c = tw_node_input(node, 2) ? value_of(p, node->in[2]) : INFINITY;
    if (isnan(a) || isnan(b) || isnan(c))
        return NAN;
    if (tw_is_op(node, "Add Sub"))
        return tw_node_is(node, "Add") ? a + b : a - b;
    if (tw_is_op(node, "Mul Div"))
        return tw_node_is(node, "Mul") ? a * b : a / b;
    if (tw_is_op(node, "Erf Tanh"))
        return tw_node_is(node, "Erf") ? erf(a) : tanh(a);
    if (tw_is_op(node, "Relu Clip"))
        return fmin(fmax(a, tw_node_is(node, "Relu") ? 0 : b), c);
    if (tw_node_is(node, "Pow"))
        return pow(a, b);
    a = a * tw_attr_float(node, "alpha", 0.2f) + tw_attr_float(node, "beta", 0.5f);
    return fmin(fmax(a, 0), 1);
}

static bool computes(const tw_node *node, const tw_tensor *input, double (*function)(double))
{
    for (int i = -PROBES; i <= PROBES; i++) {
        double x = sinh(i * probe_step) * (i == -PROBES || i == PROBES ? outermost_factor : 1);
        double value = value_of(&(curve_probe){input, node->out[0], x, 0}, node->out[0]);
        if (!(fabs(value - function(x)) <= tolerance * fabs(x)))
            return false;
    }
    return true;
}

/* Each of these functions has its input as a factor. */
static tw_tensor *find_input(const tw_node *last, const tw_node *node, int depth,
                             const struct activation *kind)
{
    for (int i = 0; node && depth < MAX_FACTOR_DEPTH && i < node->in_count; i++) {
        tw_tensor *factor = node->in[i];
        if (!factor->data && tw_shape_equal(&factor->shape, &last->out[0]->shape) &&
            computes(last, factor, kind->value))
            return factor;
        if ((factor = find_input(last, tw_made_by(factor, "Mul Div"), depth + 1, kind)))
            return factor;
    }
    return NULL;
}

tw_status tw_fuse_activations(tw_graph *graph, tw_error *err)
{
    bool may_raise = tw_is_resolved(graph);
    for (tw_node *node = graph->first; node; node = node->next) {
        for (size_t i = 0; i < sizeof activations / sizeof *activations; i++) {
            const struct activation *kind = &activations[i];
            if (node->unresolved || !tw_is_op(node, "Mul Div") || node->out[0]->dtype != TW_FLOAT ||
                (graph->opset < kind->opset && !may_raise))
                continue;
            tw_tensor *input = find_input(node, node, 0, kind);
            if (!input)
                continue;
            if (graph->opset < kind->opset)
                TW_TRY(tw_raise_opset(graph, kind->opset, err));
            tw_become(graph, node, kind->op_type, input);
            if (kind->approximate)
                tw_node_set_string(graph, node, "approximate", kind->approximate);
        }
    }
    return TW_OK;
}

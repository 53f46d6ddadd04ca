/*
 * A power spectrum or an exponential spans more than any 32-bit format, and a Log or a division
 * after it needs its smallest values as much as its largest. Such a tensor is never formed. Its
 * logarithm is, from those of its operands, back to tensors that one format does hold.
 */
#include "lower/math.h"
#include "lower/state.h"

enum { FRAC_BITS = 22, MOST_NODES = 32 };

/* Natural logarithms stay within this, which is beyond any float. Its negative stands for 0. */
static const double farthest = 128;

/* Under this ratio of largest to least, even a tensor's square keeps some bits everywhere. */
static const double least_span = 1 << 10;

/* A sigmoid's tail starts here. An output with more elements is not worth the cycles. */
static const double tail_height = 1e-4;
enum { MOST_SCORES = 1 << 13 };

static tw_real as_real(tw_lowering *l, tw_fx *logarithm)
{
    tw_real x =
        tw_real_from(l, (tw_fixed){logarithm, ldexp(1, -FRAC_BITS), 0, {-farthest, farthest}});
    x.is_delicate = true;
    return x;
}

static tw_fx *as_words(tw_lowering *l, tw_real logarithm)
{
    logarithm.is_delicate = true;
    return tw_real_in_units_to(l, tw_real_clamp(logarithm, -farthest, farthest),
                               ldexp(1, -FRAC_BITS), 1);
}

static double words_of_number(double x)
{
    return ldexp(fmax(log(fabs(x)), -farthest), FRAC_BITS);
}

/* `x` has no offset, and what is not above 0 counts as one step of it. */
static tw_fx *log_of_fixed(tw_lowering *l, tw_fixed x)
{
    return as_words(l, tw_real_affine(l, tw_real_log2(l, x), M_LN2, 0));
}

static tw_fx *log_of_sum(tw_lowering *l, tw_fx *a, tw_fx *b)
{
    enum { BITS = 28 };
    tw_fx *larger = tw_lower_binary(l, TW_FX_MAX, a, b);
    tw_fx *gap = tw_lower_subtract(l, tw_lower_binary(l, TW_FX_MIN, a, b), larger);
    tw_fixed sum = tw_real_exp2(l, tw_real_affine(l, as_real(l, gap), M_LOG2E, 0), 0, BITS, false);
    sum.value =
        tw_lower_add(l, tw_lower_clamp(l, sum.value, 0, 1 << BITS), tw_lower_word(l, 1 << BITS));
    sum.range = (tw_range){1, 2};
    return as_words(l, as_real(l, tw_lower_add(l, larger, log_of_fixed(l, sum))));
}

/* Which tensors have a logarithm by rule. */

static tw_sign_knowledge knowledge_of(tw_lowering *l, const tw_tensor *tensor, int nodes_left);

static bool is_number(const tw_lowering *l, const tw_tensor *tensor)
{
    return tw_lower_is_constant(l, tensor) && tw_shape_count(&tensor->shape) == 1;
}

static tw_sign_knowledge always(tw_lowering *l, const tw_node *node, int nodes_left)
{
    (void)l, (void)node, (void)nodes_left;
    return TW_HAS_LOGARITHM;
}

static tw_sign_knowledge as_first(tw_lowering *l, const tw_node *node, int nodes_left)
{
    return knowledge_of(l, node->in[0], nodes_left);
}

static tw_sign_knowledge as_operands(tw_lowering *l, const tw_node *node, int nodes_left)
{
    tw_sign_knowledge most = TW_NEVER_NEGATIVE;
    for (int i = 0; i < node->in_count; i++) {
        tw_sign_knowledge own = node->in[i] ? knowledge_of(l, node->in[i], nodes_left) : most;
        if (own == TW_MAY_BE_NEGATIVE)
            return own;
        most = own > most ? own : most;
    }
    return most;
}

static tw_sign_knowledge of_product(tw_lowering *l, const tw_node *node, int nodes_left)
{
    tw_sign_knowledge known = as_operands(l, node, nodes_left);
    return node->in[0] == node->in[1] ? TW_HAS_LOGARITHM : known;
}

static double exponent_of(tw_lowering *l, const tw_node *node)
{
    if (tw_node_is(node, "Pow"))
        return is_number(l, node->in[1]) ? tw_numbers_of(l, node->in[1])->min : NAN;
    return tw_node_is(node, "Sqrt") ? 0.5 : -1;
}

static tw_sign_knowledge of_power(tw_lowering *l, const tw_node *node, int nodes_left)
{
    double exponent = exponent_of(l, node);
    bool is_signed =
        as_first(l, node, nodes_left) == TW_MAY_BE_NEGATIVE && fabs(fmod(exponent, 2)) == 1;
    return isnan(exponent) || is_signed ? TW_MAY_BE_NEGATIVE : TW_HAS_LOGARITHM;
}

/* Of a MatMul with a matrix of weights, the operand that is not those. */
static int variable_of(const tw_lowering *l, const tw_node *node)
{
    return tw_lower_is_constant(l, node->in[0]);
}

/* A bank of filters, whose operand the model leaves unrounded. */
static tw_sign_knowledge of_filters(tw_lowering *l, const tw_node *node, int nodes_left)
{
    const tw_tensor *x = node->in[variable_of(l, node)], *weights = node->in[!variable_of(l, node)];
    bool fits = tw_needs_passes(l, node) && tw_lower_is_constant(l, weights) &&
                weights->shape.rank == 2 && x->shape.rank >= 2 &&
                knowledge_of(l, x, nodes_left) == TW_HAS_LOGARITHM;
    return fits ? as_operands(l, node, nodes_left) : TW_MAY_BE_NEGATIVE;
}

/* The rules. */

static tw_fx *log_of(tw_lowering *l, const tw_tensor *tensor);

static tw_fx *through_exp(tw_lowering *l, const tw_node *node)
{
    return as_words(l, tw_lower_real(l, node->in[0]));
}

static tw_fx *through_sigmoid(tw_lowering *l, const tw_node *node)
{
    tw_fx *negated = as_words(l, tw_real_affine(l, tw_lower_real(l, node->in[0]), -1, 0));
    return tw_lower_scalar(l, TW_FX_MUL, log_of_sum(l, negated, tw_lower_word(l, 0)), -1);
}

/* The node's own attributes and other operands, under another operator and on another operand. */
static tw_real lower_as(tw_lowering *l, const tw_node *node, const char *op_type, tw_real x)
{
    tw_node other = *node;
    other.op = tw_op_find(node->op->domain, op_type);
    other.op_type = op_type;
    return tw_lower_on(l, &other, 0, x);
}

static tw_fx *through_softmax(tw_lowering *l, const tw_node *node)
{
    return as_words(l, lower_as(l, node, "LogSoftmax", tw_lower_real(l, node->in[0])));
}

static tw_fx *through_power(tw_lowering *l, const tw_node *node)
{
    tw_real base = as_real(l, log_of(l, node->in[0]));
    return as_words(l, tw_real_affine(l, base, exponent_of(l, node), 0));
}

static tw_fx *through_product(tw_lowering *l, const tw_node *node)
{
    tw_fx *a = log_of(l, node->in[0]), *b = log_of(l, node->in[1]);
    return as_words(
        l, as_real(l, tw_lower_binary(l, tw_node_is(node, "Div") ? TW_FX_SUB : TW_FX_ADD, a, b)));
}

static tw_fx *through_sum(tw_lowering *l, const tw_node *node)
{
    tw_fx *sum = log_of(l, node->in[0]);
    for (int i = 1; i < node->in_count; i++)
        sum = log_of_sum(l, sum, log_of(l, node->in[i]));
    return sum;
}

static tw_fx *through_limits(tw_lowering *l, const tw_node *node)
{
    tw_fx *value = log_of(l, node->in[0]);
    for (int i = 1; i < node->in_count; i++) {
        bool is_floor = tw_node_is(node, "Clip") ? i == 1 : tw_node_is(node, "Max");
        if (node->in[i])
            value =
                tw_lower_binary(l, is_floor ? TW_FX_MAX : TW_FX_MIN, value, log_of(l, node->in[i]));
    }
    return value;
}

static tw_fx *through_selection(tw_lowering *l, const tw_node *node)
{
    return as_words(l, tw_lower_on(l, node, 0, as_real(l, log_of(l, node->in[0]))));
}

static tw_fx *through_reduction(tw_lowering *l, const tw_node *node)
{
    double terms =
        (double)tw_shape_count(&node->in[0]->shape) / (double)tw_shape_count(&node->out[0]->shape);
    tw_real sum = lower_as(l, node, "ReduceLogSumExp", as_real(l, log_of(l, node->in[0])));
    return as_words(l, tw_real_affine(l, sum, 1, tw_node_is(node, "ReduceMean") ? -log(terms) : 0));
}

/* For each filter, 0; or, if its weights are all 0, what takes any logarithm down to that of 0. */
static const tw_numbers *empty_filters(tw_lowering *l, const tw_tensor *weights, int axis)
{
    const float *data = tw_lower_data(l, weights);
    int64_t count = weights->shape.dims[axis], columns = weights->shape.dims[1];
    double *drops = tw_lower_alloc(l, count, sizeof *drops);
    for (int64_t i = 0; i < count; i++)
        drops[i] = -2 * farthest;
    for (int64_t i = 0; i < tw_shape_count(&weights->shape); i++)
        if (data[i] != 0)
            drops[axis ? i % columns : i / columns] = 0;
    return tw_numbers_along(l, tw_numbers_new(l, &(tw_shape){1, {count}}, drops), axis, 2);
}

/* Each row is divided by its largest element, so a quiet frame has as many bits as a loud one. */
static tw_fx *through_filters(tw_lowering *l, const tw_node *node)
{
    int index = variable_of(l, node);
    const tw_shape *shape = &node->in[index]->shape;
    tw_fx *x = log_of(l, node->in[index]);
    tw_fx *largest = tw_lower_reduce(l, TW_FX_REDUCE_MAX, x, 1u << (shape->rank - 1 - index));
    tw_real gap = tw_real_affine(l, as_real(l, tw_lower_subtract(l, x, largest)), M_LOG2E, 0);
    tw_fixed shares = tw_real_exp2(l, gap, 0, TW_FULLEST_BITS, false);
    tw_real sums = tw_lower_on(l, node, index, tw_real_from(l, shares));
    sums.is_delicate = true;
    tw_fx *logarithm = tw_lower_add(l, log_of_fixed(l, tw_real_center(l, sums)), largest);
    return as_words(
        l, tw_real_shift(l, as_real(l, logarithm), empty_filters(l, node->in[!index], !index)));
}

typedef struct logarithm_rule {
    const char *op_types;
    tw_sign_knowledge (*knows)(tw_lowering *l, const tw_node *node, int nodes_left);
    tw_fx *(*lower)(tw_lowering *l, const tw_node *node);
} logarithm_rule;

static const logarithm_rule rules[] = {
    {"Exp", always, through_exp},
    {"Sigmoid", always, through_sigmoid},
    {"Softmax", always, through_softmax},
    {"Pow Sqrt Reciprocal", of_power, through_power},
    {"Mul Div", of_product, through_product},
    {"Add Sum", as_operands, through_sum},
    {"Max Min Clip Relu", as_operands, through_limits},
    {"Reshape Flatten Squeeze Unsqueeze Transpose Slice Gather ReduceMax ReduceMin", as_first,
     through_selection},
    {"ReduceSum ReduceMean", as_first, through_reduction},
    {"MatMul", of_filters, through_filters},
};

static const logarithm_rule *rule_for(const tw_node *node)
{
    for (size_t i = 0; node && i < sizeof rules / sizeof *rules; i++)
        if (tw_is_op(node, rules[i].op_types))
            return &rules[i];
    return NULL;
}

/* It follows from the operators alone: another sample may have signs that calibration did not. */
static tw_sign_knowledge knowledge_of(tw_lowering *l, const tw_tensor *tensor, int nodes_left)
{
    tw_slot *slot = &l->slots[tensor->id];
    if (slot->sign != TW_SIGN_UNEXAMINED)
        return slot->sign;
    const tw_node *node = tensor->producer;
    const logarithm_rule *rule = rule_for(node);
    slot->sign = TW_MAY_BE_NEGATIVE;
    if (slot->is_constant && tw_numbers_of(l, tensor)->min >= 0)
        slot->sign = TW_NEVER_NEGATIVE;
    else if (!slot->is_constant && rule && tensor->dtype == TW_FLOAT && nodes_left > 0)
        slot->sign = rule->knows(l, node, nodes_left - 1);
    if (slot->sign == TW_MAY_BE_NEGATIVE && node && tw_is_op(node, "Abs Relu Softplus"))
        slot->sign = TW_NEVER_NEGATIVE;
    return slot->sign;
}

static tw_fx *log_of_integers(tw_lowering *l, tw_real x)
{
    tw_fixed size = tw_fixed_abs(l, tw_real_center(l, x));
    return tw_lower_select(l, tw_lower_scalar(l, TW_FX_LESS, size.value, 1),
                           tw_lower_word(l, tw_round_to_word(words_of_number(0))),
                           log_of_fixed(l, size));
}

/* Of any tensor's magnitude. */
static tw_fx *log_of(tw_lowering *l, const tw_tensor *tensor)
{
    tw_slot *slot = &l->slots[tensor->id];
    if (slot->is_constant)
        return tw_numbers_constant(l, tw_numbers_map(l, words_of_number, tw_numbers_of(l, tensor)));
    if (slot->logarithm)
        return slot->logarithm;
    int reader = l->builder.origin;
    l->builder.origin = tensor->producer ? slot->origin : reader;
    tw_fx *value = slot->sign == TW_HAS_LOGARITHM
                       ? rule_for(tensor->producer)->lower(l, tensor->producer)
                       : log_of_integers(l, slot->real);
    slot->logarithm = tw_lower_checked(l, tw_fx_expand(&l->builder, value, &tensor->shape));
    l->builder.origin = reader;
    return slot->logarithm;
}

/* The readers. */

static bool needs_logarithm(tw_lowering *l, const tw_tensor *tensor)
{
    tw_range range = l->slots[tensor->id].real.range;
    return !tw_lower_is_constant(l, tensor) && range.max > least_span * range.min &&
           knowledge_of(l, tensor, MOST_NODES) == TW_HAS_LOGARITHM;
}

static tw_real exponential(tw_lowering *l, tw_fx *logarithm, double expected)
{
    return tw_real_exp2_up_to(l, tw_real_affine(l, as_real(l, logarithm), M_LOG2E, 0), expected);
}

static tw_real quotient(tw_lowering *l, const tw_tensor *dividend, const tw_tensor *divisor,
                        double expected)
{
    bool is_signed = knowledge_of(l, dividend, MOST_NODES) == TW_MAY_BE_NEGATIVE;
    tw_fx *above = log_of(l, dividend);
    tw_fx *ratio = tw_lower_subtract(l, above, log_of(l, divisor));
    tw_fixed y = tw_real_center(l, exponential(l, as_words(l, as_real(l, ratio)), expected));
    /* The logarithms of two zeros would cancel. */
    tw_fx *is_zero =
        tw_lower_scalar(l, TW_FX_LESS, above, tw_round_to_word(words_of_number(0)) + 1);
    y.value = tw_lower_select(l, is_zero, tw_lower_word(l, 0), y.value);
    if (is_signed) {
        tw_fx *words = tw_real_center(l, tw_lower_real(l, dividend)).value;
        y.value = tw_lower_negate_where(l, tw_lower_is_negative(l, words), y.value);
        y.range.min = -y.range.max;
    }
    return tw_real_from(l, y);
}

static bool is_term_of(const tw_tensor *term, const tw_tensor *sum)
{
    const tw_node *add = sum->producer;
    return tw_node_is(add, "Add") && (add->in[0] == term || add->in[1] == term);
}

/* In (a - b) / (a + c), as tanh is written out, each part is divided by itself. */
static tw_real divide(tw_lowering *l, const tw_node *node, double expected)
{
    const tw_node *difference = node->in[0]->producer;
    const tw_tensor *divisor = node->in[1];
    if (!tw_node_is(difference, "Sub") || !is_term_of(difference->in[0], divisor))
        return quotient(l, node->in[0], divisor, expected);
    tw_real first = quotient(l, difference->in[0], divisor, 1);
    tw_real second = quotient(l, difference->in[1], divisor, 1 + expected);
    return tw_real_add(l, first, tw_real_affine(l, second, -1, 0));
}

/* A curve cannot follow a sigmoid's tail, where a detector's scores lie on an empty scene. */
static bool needs_tail(tw_lowering *l, const tw_tensor *sigmoid)
{
    bool is_seen = l->slots[sigmoid->id].relevance.is_delicate ||
                   (sigmoid->is_output && tw_shape_count(&sigmoid->shape) <= MOST_SCORES);
    return is_seen && tw_lower_expected(l, sigmoid, TW_EVERYTHING).min < tail_height &&
           !tw_lower_destination(l, sigmoid);
}

bool tw_lower_by_logarithms(tw_lowering *l, const tw_node *node)
{
    const tw_tensor *out = node->out[0];
    double expected = tw_magnitude(tw_lower_expected(l, out, TW_EVERYTHING));
    if (out->dtype != TW_FLOAT || !(expected > 0 && isfinite(expected)))
        return false;
    bool inverts = tw_is_op(node, "Reciprocal Pow") && exponent_of(l, node) < 0;
    if (tw_node_is(node, "Log") && needs_logarithm(l, node->in[0]))
        tw_lower_define(l, out, as_real(l, log_of(l, node->in[0])));
    else if (tw_node_is(node, "Div") && needs_logarithm(l, node->in[1]))
        tw_lower_define(l, out, divide(l, node, expected));
    else if (inverts && needs_logarithm(l, node->in[0]))
        tw_lower_define(l, out, exponential(l, through_power(l, node), expected));
    else if (tw_node_is(node, "Sigmoid") && needs_tail(l, out))
        tw_lower_define(l, out, exponential(l, through_sigmoid(l, node), expected));
    else
        return false;
    return true;
}

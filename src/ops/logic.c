/* Comparisons, boolean operators and Where. */
#include "lower/nonfinite.h"
#include "ops/numeric.h"
#include "quant/relevance.h"

/* The outcomes of comparing two operands for which a test holds. Booleans compare as 0 and 1. */
enum { BELOW = 1, SAME = 2, ABOVE = 4 };

static unsigned outcomes_of(const tw_node *node)
{
    return *(const unsigned *)node->op->detail;
}

static tw_status infer_test(tw_node *node, tw_error *err)
{
    return tw_infer_broadcast(node, 0, TW_BOOL, err);
}

static tw_status infer_logic(tw_node *node, tw_error *err)
{
    TW_REQUIRE(node->in[0]->dtype == TW_BOOL, "its input is %s, and not bool",
               tw_dtype_name(node->in[0]->dtype));
    return infer_test(node, err);
}

static tw_status infer_where(tw_node *node, tw_error *err)
{
    TW_REQUIRE(node->in[0]->dtype == TW_BOOL, "its condition is %s, and not bool",
               tw_dtype_name(node->in[0]->dtype));
    return tw_infer_broadcast(node, 1, node->in[1]->dtype, err);
}

static tw_runs runs_of(const tw_node *node)
{
    const tw_shape *shapes[TW_RUNS_MAX_OPERANDS];
    for (int i = 0; i < node->in_count; i++)
        shapes[i] = &node->in[i]->shape;
    return tw_runs_plan(&node->out[0]->shape, shapes, node->in_count);
}

static unsigned compare(tw_dtype dtype, const void *x, int64_t i, const void *y, int64_t j)
{
    if (tw_dtype_is_real(dtype) || dtype == TW_UINT64) {
        double a = tw_element(dtype, x, i), b = tw_element(dtype, y, j);
        return a < b ? BELOW : a > b ? ABOVE : a == b ? SAME : 0;
    }
    int64_t a = tw_element_int(dtype, x, i), b = tw_element_int(dtype, y, j);
    return a < b ? BELOW : a > b ? ABOVE : SAME;
}

static tw_status eval_pair(const tw_node *node, const void *const *in, void *const *out,
                           tw_error *err)
{
    (void)err;
    tw_runs runs = runs_of(node);
    bool is_and = tw_node_is(node, "And"), is_or = tw_node_is(node, "Or");
    const uint8_t *a = in[0], *b = in[1];
    uint8_t *y = out[0];
    for (int64_t run = 0; run < runs.count; run++) {
        int64_t i = tw_runs_start(&runs, 0, run), j = tw_runs_start(&runs, 1, run);
        for (int64_t k = 0; k < runs.length; k++, i += runs.step[0], j += runs.step[1])
            *y++ = is_and  ? a[i] && b[j]
                   : is_or ? a[i] || b[j]
                           : (compare(node->in[0]->dtype, a, i, b, j) & outcomes_of(node)) != 0;
    }
    return TW_OK;
}

static tw_status eval_single(const tw_node *node, const void *const *in, void *const *out,
                             tw_error *err)
{
    (void)err;
    bool is_not = tw_node_is(node, "Not"), is_nan = tw_node_is(node, "IsNaN");
    bool finds_positive = tw_attr_int(node, "detect_positive", 1);
    bool finds_negative = tw_attr_int(node, "detect_negative", 1);
    for (int64_t i = 0, count = tw_shape_count(&node->out[0]->shape); i < count; i++) {
        double x = tw_element(node->in[0]->dtype, in[0], i);
        bool is_sought_infinity = isinf(x) && (x > 0 ? finds_positive : finds_negative);
        bool is_found = is_nan ? isnan(x) : is_sought_infinity;
        ((uint8_t *)out[0])[i] = is_not ? x == 0 : is_found;
    }
    return TW_OK;
}

static tw_status eval_where(const tw_node *node, const void *const *in, void *const *out,
                            tw_error *err)
{
    (void)err;
    tw_runs runs = runs_of(node);
    size_t size = tw_dtype_size(node->out[0]->dtype);
    char *y = out[0];
    for (int64_t run = 0; run < runs.count; run++) {
        int64_t starts[3];
        for (int k = 0; k < 3; k++)
            starts[k] = tw_runs_start(&runs, k, run);
        for (int64_t i = 0; i < runs.length; i++, y += size) {
            int chosen = ((const uint8_t *)in[0])[starts[0] + i * runs.step[0]] ? 1 : 2;
            const char *from =
                (const char *)in[chosen] + (starts[chosen] + i * runs.step[chosen]) * size;
            if (size == sizeof(float))
                memcpy(y, from, sizeof(float));
            else
                memcpy(y, from, size);
        }
    }
    return TW_OK;
}

static tw_fx *negated(tw_lowering *l, tw_fx *truth)
{
    return tw_lower_binary(l, TW_FX_SUB, tw_fx_scalar(tw_lower_builder(l), 1), truth);
}

/* A comparison of an infinite mask with such a number, as both saturate. NULL for any other. */
static tw_fx *compare_with_infinity(tw_lowering *l, const tw_node *node, int index)
{
    if (!tw_lower_is_constant(l, node->in[index]) || tw_shape_count(&node->in[index]->shape) != 1)
        return NULL;
    double number = tw_numbers_of(l, node->in[index])->min;
    tw_fx *is_same = tw_is_infinite(number)
                         ? tw_lower_is_extreme(l, node->in[!index], number < 0 ? -1 : 1)
                         : NULL;
    if (!is_same)
        return NULL;
    unsigned otherwise = (number < 0) == (index == 1) ? ABOVE : BELOW;
    return tw_lower_select(l, is_same, tw_lower_word(l, (outcomes_of(node) & SAME) != 0),
                           tw_lower_word(l, (outcomes_of(node) & otherwise) != 0));
}

static tw_status lower_comparison(tw_lowering *l, const tw_node *node, tw_error *err)
{
    (void)err;
    for (int i = 0; i < 2; i++) {
        tw_fx *truth = compare_with_infinity(l, node, i);
        if (truth)
            return tw_lower_finish(l, node, tw_real_integers(l, truth));
    }
    tw_fx *values[2];
    tw_lower_common(l, node->in, 2, NULL, values);
    /* A test that holds for two outcomes is the opposite of the test for the third. */
    unsigned outcomes = outcomes_of(node);
    bool is_opposite = outcomes & (outcomes - 1);
    unsigned single = is_opposite ? (BELOW | SAME | ABOVE) ^ outcomes : outcomes;
    tw_fx *truth = tw_lower_binary(l, single == SAME ? TW_FX_EQUAL : TW_FX_LESS,
                                   values[single == ABOVE], values[single != ABOVE]);
    return tw_lower_finish(l, node, tw_real_integers(l, is_opposite ? negated(l, truth) : truth));
}

static tw_status lower_connective(tw_lowering *l, const tw_node *node, tw_error *err)
{
    (void)err;
    tw_fx *truth = tw_lower_integers(l, node->in[0]);
    if (tw_node_is(node, "Not"))
        truth = negated(l, truth);
    else
        truth = tw_lower_binary(l, tw_node_is(node, "And") ? TW_FX_MIN : TW_FX_MAX, truth,
                                tw_lower_integers(l, node->in[1]));
    return tw_lower_finish(l, node, tw_real_integers(l, truth));
}

static tw_status lower_nan(tw_lowering *l, const tw_node *node, tw_error *err)
{
    (void)err;
    return tw_lower_finish(l, node, tw_real_integers(l, tw_lower_is_nan(l, node->in[0])));
}

static tw_status lower_infinity(tw_lowering *l, const tw_node *node, tw_error *err)
{
    (void)err;
    tw_fx *truth = tw_lower_word(l, 0);
    for (int sign = -1; sign <= 1; sign += 2)
        if (tw_attr_int(node, sign < 0 ? "detect_negative" : "detect_positive", 1))
            truth =
                tw_lower_binary(l, TW_FX_MAX, truth, tw_lower_is_infinity(l, node->in[0], sign));
    return tw_lower_finish(l, node, tw_real_integers(l, truth));
}

static bool is_number(const tw_real *x)
{
    return x->term_count == 0 && x->offset->count == 1;
}

static tw_status lower_where(tw_lowering *l, const tw_node *node, tw_error *err)
{
    (void)err;
    tw_fx *condition = tw_lower_integers(l, node->in[0]);
    tw_real yes = tw_lower_real(l, node->in[1]), no = tw_lower_real(l, node->in[2]);
    if (condition->bounds.min == condition->bounds.max)
        return tw_lower_finish(l, node, condition->bounds.min ? yes : no);

    /* A choice between 0 and a number, as in an attention mask, is only a scale. */
    if (is_number(&yes) && is_number(&no) && tw_dtype_is_real(node->out[0]->dtype) &&
        (yes.offset->min == 0 || no.offset->min == 0))
        return tw_lower_finish(l, node,
                               tw_real_affine(l, tw_real_integers(l, condition),
                                              yes.offset->min - no.offset->min, no.offset->min));
    tw_fx *values[2];
    tw_fixed y = tw_lower_common(l, node->in + 1, 2, node->out[0], values);
    tw_fx_type type = y.value->type;
    y.value =
        tw_lower_checked(l, tw_fx_select(tw_lower_builder(l), condition, values[0], values[1]));
    y.value = tw_lower_retype(l, y.value, type);
    return tw_lower_finish(l, node, tw_real_from(l, y));
}

#define COMPARISON(name, infer, outcomes)                                         \
    {                                                                             \
        name, NULL, TW_ROLE_ARITHMETIC, 2, 2, infer, eval_pair, lower_comparison, \
            .traits = TW_OP_GIVES_BOOL, .detail = &(const unsigned)               \
        {                                                                         \
            outcomes                                                              \
        }                                                                         \
    }

const tw_op tw_ops_logic[] = {
    COMPARISON("Equal", infer_test, SAME),
    COMPARISON("Less", infer_test, BELOW),
    COMPARISON("LessOrEqual", infer_test, BELOW | SAME),
    COMPARISON("Greater", infer_test, ABOVE),
    COMPARISON("GreaterOrEqual", infer_test, ABOVE | SAME),
    COMPARISON("Xor", infer_logic, BELOW | ABOVE),
    {"And", NULL, TW_ROLE_ARITHMETIC, 2, 2, infer_logic, eval_pair, .lower = lower_connective,
     .traits = TW_OP_COMMUTES | TW_OP_ONE_IS_NEUTRAL | TW_OP_GIVES_BOOL},
    {"Or", NULL, TW_ROLE_ARITHMETIC, 2, 2, infer_logic, eval_pair, .lower = lower_connective,
     .traits = TW_OP_COMMUTES | TW_OP_ZERO_IS_NEUTRAL | TW_OP_GIVES_BOOL},
    {"Not", NULL, TW_ROLE_ARITHMETIC, 1, 1, infer_logic, eval_single, .lower = lower_connective,
     .traits = TW_OP_GIVES_BOOL},
    {"IsNaN", NULL, TW_ROLE_ARITHMETIC, 1, 1, infer_test, eval_single, .lower = lower_nan,
     .traits = TW_OP_GIVES_BOOL},
    {"IsInf", NULL, TW_ROLE_ARITHMETIC, 1, 1, infer_test, eval_single, .lower = lower_infinity,
     .traits = TW_OP_GIVES_BOOL},
    {"Where", NULL, TW_ROLE_ARITHMETIC, 3, 3, infer_where, eval_where, .lower = lower_where,
     .traits = TW_OP_GIVES_SECOND_TYPE},
    {0},
};

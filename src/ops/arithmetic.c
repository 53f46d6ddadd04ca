/* Element-wise arithmetic on operands that broadcast. */
#include "lower/integers.h"
#include "ops/numeric.h"
#include "ops/rewrites.h"

typedef enum arithmetic_kind {
    ADD,
    SUB,
    MUL,
    DIV,
    POW,
    MOD,
    FMOD,
    MIN,
    MAX,
    PRELU
} arithmetic_kind;

/* clang-format off */
#define FLOAT_RULES(X)                                                  \
    X(ADD,   a + b)                                                     \
    X(SUB,   a - b)                                                     \
    X(MUL,   a * b)                                                     \
    X(DIV,   a / b)                                                     \
    X(MIN,   a < b || isnan(a) ? a : b)                                 \
    X(MAX,   a > b || isnan(a) ? a : b)                                 \
    X(PRELU, a < 0 ? a * b : a)
/* clang-format on */

static arithmetic_kind kind_of(const tw_node *node)
{
    arithmetic_kind own = *(const arithmetic_kind *)node->op->detail;
    return own == MOD && tw_attr_int(node, "fmod", 0) ? FMOD : own;
}

static tw_status infer(tw_node *node, tw_error *err)
{
    TW_TRY(tw_infer_broadcast(node, kind_of(node) == POW ? 1 : 0, node->in[0]->dtype, err));
    TW_REQUIRE(kind_of(node) != PRELU || tw_fits_into(&node->in[1]->shape, &node->in[0]->shape),
               "its slopes are %s, for an input of %s", tw_shape_format(&node->in[1]->shape).text,
               tw_shape_format(&node->in[0]->shape).text);
    return TW_OK;
}

#define LOOP(left, right, rule)                             \
    _Pragma("omp simd") for (int64_t i = 0; i < count; i++) \
    {                                                       \
        float a = (left), b = (right);                      \
        result[i] = (rule);                                 \
    }

/* False for what has no fast loop. `result` may be `x`. */
TW_HOT static bool combine_floats(arithmetic_kind how, const float *x, const float *y,
                                  const int *step, int64_t count, float *result)
{
    float first_x = x[0], first_y = y[0];
    switch (how) {
#define CASE(name, rule)              \
    case name:                        \
        if (!step[1])                 \
            LOOP(x[i], first_y, rule) \
        else if (!step[0])            \
            LOOP(first_x, y[i], rule) \
        else                          \
            LOOP(x[i], y[i], rule)    \
        return true;
        FLOAT_RULES(CASE) /* NOLINT(bugprone-branch-clone) */
#undef CASE
    case POW:
        if (step[1] || (first_y != 2 && first_y != 3))
            return false;
        LOOP(x[i], first_y, b == 2 ? a * a : a * a * a)
        return true;
    default:
        return false;
    }
}

static double combine_reals(arithmetic_kind how, double a, double b)
{
    switch (how) {
#define CASE(name, rule) \
    case name:           \
        return rule;
        FLOAT_RULES(CASE)
#undef CASE
    case POW:
        return pow(a, b);
    default: {
        double rest = fmod(a, b);
        return how == MOD && rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
    }
    }
}

/* Overflow wraps, and a divisor of 0 gives 0. */
static int64_t combine_integers(arithmetic_kind how, int64_t a, int64_t b)
{
    uint64_t x = a, y = b, power = 1;
    int64_t rest = b == 0 || b == -1 ? 0 : a % b;
    switch (how) {
    case ADD:
        return (int64_t)(x + y);
    case SUB:
        return (int64_t)(x - y);
    case MUL:
        return (int64_t)(x * y);
    case DIV:
        return b == 0 ? 0 : b == -1 ? (int64_t)-x : a / b;
    case POW:
        for (; y; y >>= 1, x *= x)
            power *= y & 1 ? x : 1;
        return b < 0 && a != 1 && a != -1 ? 0 : (int64_t)power;
    case MOD:
        return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
    case FMOD:
        return rest;
    case MIN:
        return tw_min(a, b);
    case MAX:
        return tw_max(a, b);
    default:
        return a < 0 ? (int64_t)(x * y) : a;
    }
}

static void combine(arithmetic_kind how, const tw_tensor *a, const void *x, const tw_tensor *b,
                    const void *y, const tw_tensor *out, void *result)
{
    tw_runs runs = tw_runs_plan(&out->shape, (const tw_shape *[]){&a->shape, &b->shape}, 2);
    bool are_floats =
        a->dtype == TW_FLOAT && b->dtype == TW_FLOAT && (runs.step[0] || runs.step[1]);
    bool are_real = tw_dtype_is_real(a->dtype) || tw_dtype_is_real(b->dtype);
    for (int64_t run = 0; run < runs.count; run++) {
        int64_t i = tw_runs_start(&runs, 0, run), j = tw_runs_start(&runs, 1, run);
        int64_t at = run * runs.length, end = at + runs.length;
        if (are_floats && combine_floats(how, (const float *)x + i, (const float *)y + j, runs.step,
                                         runs.length, (float *)result + at))
            continue;
        for (; at < end; at++, i += runs.step[0], j += runs.step[1]) {
            if (are_real)
                tw_set_element(
                    out->dtype, result, at,
                    combine_reals(how, tw_element(a->dtype, x, i), tw_element(b->dtype, y, j)));
            else
                tw_set_element_int(out->dtype, result, at,
                                   combine_integers(how, tw_element_int(a->dtype, x, i),
                                                    tw_element_int(b->dtype, y, j)));
        }
    }
}

static tw_status eval(const tw_node *node, const void *const *in, void *const *out, tw_error *err)
{
    (void)err;
    const tw_tensor *result = node->out[0];
    if (node->in_count == 1)
        memcpy(out[0], in[0], tw_tensor_bytes(result));
    for (int i = 1; i < node->in_count; i++)
        combine(kind_of(node), i == 1 ? node->in[0] : result, i == 1 ? in[0] : out[0], node->in[i],
                in[i], result, out[0]);
    float count = (float)node->in_count;
    if (tw_node_is(node, "Mean"))
        combine(DIV, result, out[0], &(tw_tensor){.dtype = TW_FLOAT}, &count, result, out[0]);
    return TW_OK;
}

static bool is_natural_number(const tw_tensor *tensor)
{
    if (!tensor->data || tw_shape_count(&tensor->shape) != 1)
        return false;
    double number = tw_element(tensor->dtype, tensor->data, 0);
    return number >= 0 && number <= INT32_MAX && number == rint(number);
}

static const char *refusal(const tw_node *node)
{
    return kind_of(node) == PRELU && !tw_dtype_is_real(node->in[0]->dtype)
               ? "its input must be real"
               : NULL;
}

/* By squaring. From the 32nd power on, only 0, 1 and -1 fit a word, and parity tells those. */
static tw_tensor *whole_power(tw_steps *s, tw_tensor *base, tw_tensor *exponent)
{
    enum { EXPONENT_BITS = 5 };
    tw_tensor *parity = tw_step_number(s, "Mod", exponent, 2);
    tw_tensor *most = tw_step_number(s, "Add", parity, (1 << EXPONENT_BITS) - 2);
    tw_tensor *left = tw_step_binary(s, "Min", tw_step_unary(s, "Abs", exponent), most);
    tw_tensor *is_fraction = tw_step_number(s, "Greater", tw_step_unary(s, "Abs", base), 1);
    is_fraction = tw_step_binary(s, "And", is_fraction, tw_step_number(s, "Less", exponent, 0));
    tw_tensor *power = tw_step_mask(s, is_fraction, tw_step_scalar(s, base->dtype, 0), 1);
    for (int bit = 0; bit < EXPONENT_BITS; bit++) {
        tw_tensor *is_odd = tw_step_cast(s, tw_step_number(s, "Mod", left, 2), TW_BOOL);
        power = tw_step_multiply(s, power, tw_step_mask(s, is_odd, base, 1));
        left = tw_step_number(s, "Div", left, 2);
        /* A square that is not needed may not fit. */
        base = tw_step_mask(s, tw_step_cast(s, left, TW_BOOL), base, 1);
        base = tw_step_multiply(s, base, base);
    }
    return power;
}

/* An integer base, with any exponent but the one constant that its lowering takes. */
static tw_status expand(tw_steps *s, tw_error *err)
{
    (void)err;
    const tw_node *node = s->node;
    if (kind_of(node) != POW || tw_dtype_is_real(node->in[0]->dtype) ||
        is_natural_number(node->in[1]))
        return TW_OK;
    tw_tensor *base = node->in[0], *exponent = node->in[1];
    if (!tw_dtype_is_real(exponent->dtype))
        return tw_steps_give(s, 0, whole_power(s, base, tw_step_cast(s, exponent, TW_INT64)));
    const double rounding = 1e-5;
    tw_tensor *whole = tw_step_unary(s, "Round", exponent);
    tw_tensor *y = whole_power(s, base, tw_step_cast(s, whole, TW_INT64));
    tw_tensor *real = tw_step_binary(s, "Pow", tw_step_cast(s, base, TW_FLOAT), exponent);
    tw_tensor *fraction = tw_step_unary(s, "Abs", tw_step_binary(s, "Sub", exponent, whole));
    tw_tensor *is_whole = tw_step_number(s, "Less", fraction, rounding);
    return tw_steps_give(s, 0, tw_step_where(s, is_whole, y, tw_step_cast(s, real, base->dtype)));
}

static tw_fx *combine_words(tw_lowering *l, arithmetic_kind how, tw_fx *a, tw_fx *b, tw_dtype dtype)
{
    switch (how) {
    case ADD:
        return tw_integer_arithmetic(l, TW_FX_ADD, a, b, dtype);
    case SUB:
        return tw_integer_arithmetic(l, TW_FX_SUB, a, b, dtype);
    case MUL:
        return tw_integer_arithmetic(l, TW_FX_MUL, a, b, dtype);
    case DIV:
        return tw_lower_wrap(l, tw_integer_quotient(l, a, b), dtype);
    case MIN:
    case MAX:
        return tw_lower_binary(l, how == MIN ? TW_FX_MIN : TW_FX_MAX, a, b);
    default:
        return tw_integer_remainder(l, a, b, how == FMOD);
    }
}

static tw_fx *lower_integers(tw_lowering *l, const tw_node *node)
{
    tw_dtype dtype = node->out[0]->dtype;
    if (tw_is_long_integer(l, node->in[0]))
        return tw_long_remainder(l, node->in[0], node->in[1]);
    tw_fx *y = tw_lower_integers(l, node->in[0]);
    if (kind_of(node) == POW)
        return tw_integer_power(l, y, (uint64_t)tw_numbers_of(l, node->in[1])->min, dtype);
    for (int i = 1; i < node->in_count; i++)
        y = combine_words(l, kind_of(node), y, tw_lower_integers(l, node->in[i]), dtype);
    return y;
}

/* The remainder of two integers in one unit, of which a single divisor is a whole number. */
static tw_real lower_remainder(tw_lowering *l, tw_real a, tw_real b, bool truncates)
{
    double largest = tw_magnitude(b.range);
    double unit = tw_wide_unit(fmax(tw_magnitude(a.range), largest));
    double base = b.term_count == 0 && b.offset->count == 1 && largest > 0 ? largest : 1;
    unit = fmin(ldexp(base, ilogb(unit / base) - 2), largest > 0 ? largest : unit);
    tw_fx *rest = tw_integer_remainder(l, tw_real_in_units_to(l, a, unit, 0.5),
                                       tw_real_in_units_to(l, b, unit, 0.5), truncates);
    return tw_real_from(l, (tw_fixed){rest, unit, 0, {-largest, largest}});
}

static tw_real lower_extreme(tw_lowering *l, const tw_node *node, bool is_max)
{
    for (int i = 0; node->in_count == 2 && i < 2; i++) {
        tw_real limit = tw_lower_real(l, node->in[i]);
        if (limit.term_count == 0 && limit.offset->count == 1)
            return tw_real_clamp(tw_lower_real(l, node->in[1 - i]),
                                 is_max ? limit.offset->min : -INFINITY,
                                 is_max ? INFINITY : limit.offset->min);
    }
    tw_fx **values = tw_lower_alloc(l, node->in_count, sizeof *values);
    tw_fixed y = tw_lower_common(l, node->in, node->in_count, node->out[0], values);
    tw_fx_type type = y.value->type;
    for (int i = 1; i < node->in_count; i++)
        y.value = tw_lower_binary(l, is_max ? TW_FX_MAX : TW_FX_MIN, y.value, values[i]);
    if (type != TW_FX_I32)
        y.value = tw_lower_retype(l, y.value, type);
    return tw_real_from(l, y);
}

/*
 * A factor that is 1 over something, such as a row's norm, may be huge just where the other is
 * tiny. One format for it would then lose its usual values, and a division does not.
 */
static bool is_better_divided(tw_lowering *l, const tw_node *node, int index)
{
    const double costly_loss = 1 << TW_WIDE_BITS / 2;
    const tw_node *inverse = node->in[index]->producer;
    if (!inverse || tw_lower_is_constant(l, node->in[index]) ||
        tw_lower_is_constant(l, node->in[!index]))
        return false;
    bool inverts =
        tw_node_is(inverse, "Reciprocal") ||
        (tw_node_is(inverse, "Div") && tw_lower_is_constant(l, inverse->in[0])) ||
        (tw_node_is(inverse, "Pow") && inverse->in[1]->data &&
         tw_shape_count(&inverse->in[1]->shape) == 1 && tw_numbers_of(l, inverse->in[1])->min < 0);
    tw_range product =
        tw_range_product(tw_lower_real(l, node->in[0]).range, tw_lower_real(l, node->in[1]).range);
    return inverts && tw_magnitude(product) >
                          costly_loss * tw_magnitude(tw_lower_expected(l, node->out[0], product));
}

static tw_real divide_instead(tw_lowering *l, const tw_node *node, int index)
{
    const tw_node *inverse = node->in[index]->producer;
    tw_real x = tw_lower_real(l, node->in[!index]), divisor = tw_lower_real(l, inverse->in[0]);
    if (tw_node_is(inverse, "Div")) {
        x = tw_real_multiply(l, x, divisor);
        divisor = tw_lower_real(l, inverse->in[1]);
    } else if (tw_node_is(inverse, "Pow")) {
        divisor = tw_real_power(l, divisor, -tw_numbers_of(l, inverse->in[1])->min, NULL);
    }
    return tw_real_divide(l, x, divisor, node->out[0]);
}

static tw_real lower_reals(tw_lowering *l, const tw_node *node, tw_real a, tw_real b)
{
    switch (kind_of(node)) {
    case ADD:
        return tw_real_add(l, a, b);
    case SUB:
        return tw_real_add(l, a, tw_real_affine(l, b, -1, 0));
    case MUL:
        for (int i = 0; i < 2; i++)
            if (is_better_divided(l, node, i))
                return divide_instead(l, node, i);
        return tw_real_multiply(l, a, b);
    case DIV:
        return tw_real_divide(l, a, b, node->out[0]);
    case POW:
        return tw_real_raise(l, a, b, node->out[0]);
    case MOD:
    case FMOD:
        return lower_remainder(l, a, b, kind_of(node) == FMOD);
    default:
        return tw_real_leak(l, a, b);
    }
}

static tw_status lower(tw_lowering *l, const tw_node *node, tw_error *err)
{
    (void)err;
    arithmetic_kind how = kind_of(node);
    if (!tw_dtype_is_real(node->out[0]->dtype) && !tw_is_long_integer(l, node->out[0]))
        return tw_lower_finish(l, node, tw_real_integers(l, lower_integers(l, node)));
    if (how == MIN || how == MAX)
        return tw_lower_finish(l, node, lower_extreme(l, node, how == MAX));
    tw_real y = tw_lower_real(l, node->in[0]);
    for (int i = 1; i < node->in_count; i++)
        y = lower_reals(l, node, y, tw_lower_real(l, node->in[i]));
    if (tw_node_is(node, "Mean"))
        y = tw_real_affine(l, y, 1.0 / node->in_count, 0);
    return tw_lower_finish(l, node, y);
}

#define ROW(name, how, least, most, flags)                                          \
    {                                                                               \
        name, NULL, TW_ROLE_ARITHMETIC, least, most, infer, eval, lower, refusal,   \
            .expand = expand, .traits = (flags), .detail = &(const arithmetic_kind) \
        {                                                                           \
            how                                                                     \
        }                                                                           \
    }

const tw_op tw_ops_arithmetic[] = {
    ROW("Add", ADD, 2, 2,
        TW_OP_SUMS | TW_OP_COMMUTES | TW_OP_ZERO_IS_NEUTRAL | TW_OP_OFTEN_REPEATED |
            TW_OP_BEARS_NOISE),
    ROW("Sub", SUB, 2, 2,
        TW_OP_SUMS | TW_OP_ZERO_IS_NEUTRAL | TW_OP_OFTEN_REPEATED | TW_OP_BEARS_NOISE),
    ROW("Mul", MUL, 2, 2,
        TW_OP_COMMUTES | TW_OP_ONE_IS_NEUTRAL | TW_OP_OFTEN_REPEATED | TW_OP_BEARS_NOISE),
    ROW("Div", DIV, 2, 2, TW_OP_ONE_IS_NEUTRAL | TW_OP_OFTEN_REPEATED),
    ROW("Pow", POW, 2, 2, TW_OP_ONE_IS_NEUTRAL | TW_OP_NEVER_AFFINE),
    ROW("Mod", MOD, 2, 2, TW_OP_NEVER_AFFINE),
    ROW("PRelu", PRELU, 2, 2, TW_OP_NEVER_AFFINE | TW_OP_BEARS_NOISE),
    ROW("Min", MIN, 1, INT_MAX, TW_OP_BEARS_NOISE),
    ROW("Max", MAX, 1, INT_MAX, TW_OP_BEARS_NOISE),
    ROW("Sum", ADD, 1, INT_MAX, TW_OP_BEARS_NOISE),
    ROW("Mean", ADD, 1, INT_MAX, TW_OP_BEARS_NOISE),
    {0},
};

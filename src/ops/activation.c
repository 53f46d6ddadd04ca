/*
 * Functions of one element. On an 8-bit tensor the driver makes each a table, from its float
 * evaluation; the lowerings here are for 32-bit ones.
 */
#include "ops/numeric.h"

typedef struct parameter {
    const char *name;
    float fallback;
} parameter;

typedef struct function {
    void (*apply)(const float *x, float a, float b, int64_t count, float *y);
    tw_real (*lower)(tw_lowering *l, const tw_node *node, tw_real x, double a, double b);
    parameter a, b;
    tw_range curved; /* for lower_curve: it is straight outside this */
    double small;    /* for an operand under this, its lowering would cancel, and a curve is used */
} function;

static inline float sigmoid(float x)
{
    return 1 / (1 + tw_expf(-x));
}

static inline float unit_clamp(float x)
{
    return x < 0 ? 0 : x > 1 ? 1 : x;
}

static inline float fast_tanh(float x)
{
    float square = x * x;
    float series = x * (1 + square * (-1.0f / 3 + square * (2.0f / 15 - square * (17.0f / 315))));
    return square < 0.03f ? series : 2 * sigmoid(2 * x) - 1;
}

/* Formula 7.1.26 of Abramowitz and Stegun, and Taylor's series where that is relatively poor. */
static inline float fast_erf(float x)
{
    float square = x * x, t = 1 / (1 + 0.3275911f * fabsf(x));
    float tail =
        t * (0.254829592f +
             t * (-0.284496736f + t * (1.421413741f + t * (-1.453152027f + t * 1.061405429f))));
    float series =
        1.12837917f * x * (1 + square * (-1.0f / 3 + square * (0.1f - square * (1.0f / 42))));
    return square < 0.06f ? series : copysignf(1 - tail * tw_expf(-square), x);
}

static inline float softplus(float x)
{
    return fmaxf(x, 0) + log1pf(expf(-fabsf(x)));
}

/* clang-format off */
#define FORMULAS(X)                                                                 \
    X(abs,          fabsf(x))                                                       \
    X(neg,          -x)                                                             \
    X(sign,         x > 0 ? 1 : x < 0 ? -1 : x)                                     \
    X(floor,        floorf(x))                                                      \
    X(ceil,         ceilf(x))                                                       \
    X(round,        rintf(x))                                                       \
    X(reciprocal,   1 / x)                                                          \
    X(sqrt,         sqrtf(x))                                                       \
    X(exp,          tw_expf(x))                                                     \
    X(log,          logf(x))                                                        \
    X(sin,          sinf(x))                                                        \
    X(cos,          cosf(x))                                                        \
    X(asin,         asinf(x))                                                       \
    X(acos,         acosf(x))                                                       \
    X(atan,         atanf(x))                                                       \
    X(atan_of_share, atan2f(x, 1 - fabsf(x)))                                       \
    X(asinh_rest,   copysignf(logf(fabsf(x) + hypotf(x, 1 - fabsf(x))), x))         \
    X(sinh,         sinhf(x))                                                       \
    X(cosh,         coshf(x))                                                       \
    X(asinh,        asinhf(x))                                                      \
    X(acosh,        acoshf(x))                                                      \
    X(atanh,        atanhf(x))                                                      \
    X(expm1,        expm1f(x))                                                      \
    X(log1p,        log1pf(x))                                                      \
    X(erf,          fast_erf(x))                                                    \
    X(tanh,         fast_tanh(x))                                                   \
    X(sigmoid,      sigmoid(x))                                                     \
    X(swish,        x * sigmoid(a * x))                                             \
    X(hard_sigmoid, unit_clamp(a * x + b))                                          \
    X(hard_swish,   x * unit_clamp(x / 6 + 0.5f))                                   \
    X(leaky_relu,   x < 0 ? a * x : x)                                              \
    X(threshold,    x > a ? x : 0)                                                  \
    X(elu,          x < 0 ? a * expm1f(x) : x)                                      \
    X(selu,         b * (x < 0 ? a * expm1f(x) : x))                                \
    X(celu,         x < 0 ? a * expm1f(x / a) : x)                                  \
    X(softplus,     softplus(x))                                                    \
    X(softsign,     x / (1 + fabsf(x)))                                             \
    X(mish,         x * tanhf(softplus(x)))                                         \
    X(gelu,         0.5f * x * (1 + fast_erf(x * 0.70710678f)))                     \
    X(gelu_tanh,    x * sigmoid(1.59576912f * (x + 0.044715f * x * x * x)))

#define DEFINE_APPLY(name, formula)                                                             \
    TW_HOT static void apply_##name(const float *in, float a, float b, int64_t count, float *y) \
    {                                                                                           \
        (void)a, (void)b;                                                                       \
        _Pragma("omp simd")                                                                     \
        for (int64_t i = 0; i < count; i++) {                                                   \
            float x = in[i];                                                                    \
            y[i] = (formula);                                                                   \
        }                                                                                       \
    }
FORMULAS(DEFINE_APPLY)
/* clang-format on */

static float parameter_of(const tw_node *node, parameter p)
{
    return p.name ? tw_attr_float(node, p.name, p.fallback) : 0;
}

static bool takes_integers(const tw_node *node)
{
    return tw_node_is(node, "Abs") || tw_node_is(node, "Neg") || tw_node_is(node, "Sign");
}

static tw_status infer(tw_node *node, tw_error *err)
{
    const char *form = tw_attr_string(node, "approximate", "none");
    TW_REQUIRE(strcmp(form, "none") == 0 || strcmp(form, "tanh") == 0,
               "'%s' is not an approximation that it has", form);
    if (!tw_dtype_is_real(node->in[0]->dtype) && !takes_integers(node))
        TW_TRY(tw_require_floats(node, err));
    return tw_give(node, node->in[0]->dtype, &node->in[0]->shape);
}

static tw_status eval_floats(const tw_node *node, const void *const *in, void *const *out,
                             tw_error *err)
{
    enum { CHUNK = 1 << 16 };
    (void)err;
    function f = *(const function *)node->op->detail;
    if (tw_node_is(node, "Gelu") && strcmp(tw_attr_string(node, "approximate", ""), "tanh") == 0)
        f.apply = apply_gelu_tanh;
    float a = parameter_of(node, f.a), b = parameter_of(node, f.b);
    int64_t count = tw_shape_count(&node->out[0]->shape);
#pragma omp parallel for if (count > CHUNK)
    for (int64_t at = 0; at < count; at += CHUNK)
        f.apply((const float *)in[0] + at, a, b, tw_min(CHUNK, count - at), (float *)out[0] + at);
    return TW_OK;
}

static tw_status eval(const tw_node *node, const void *const *in, void *const *out, tw_error *err)
{
    tw_dtype dtype = node->in[0]->dtype;
    if (tw_dtype_is_real(dtype))
        return tw_eval_through_floats(eval_floats, node, in, out, err);
    bool is_sign = tw_node_is(node, "Sign"), is_neg = tw_node_is(node, "Neg");
    for (int64_t i = 0, count = tw_shape_count(&node->out[0]->shape); i < count; i++) {
        int64_t x = tw_element_int(dtype, in[0], i);
        tw_set_element_int(dtype, out[0], i,
                           is_sign           ? (x > 0) - (x < 0)
                           : is_neg || x < 0 ? (int64_t)-(uint64_t)x
                                             : x);
    }
    return TW_OK;
}

#define LOWERING(name)                                                                       \
    static tw_real lower_##name(tw_lowering *l, __attribute__((unused)) const tw_node *node, \
                                tw_real x, __attribute__((unused)) double a,                 \
                                __attribute__((unused)) double b)

LOWERING(neg)
{
    return tw_real_affine(l, x, -1, 0);
}

LOWERING(abs)
{
    return tw_real_from(l, tw_fixed_abs(l, tw_real_center(l, x)));
}

LOWERING(sign)
{
    return tw_real_integers(l, tw_lower_clamp(l, tw_real_center(l, x).value, -1, 1));
}

LOWERING(whole)
{
    /* Its format has no fraction bits. */
    if (tw_magnitude(x.range) > 1 << TW_FULLEST_BITS)
        return x;
    tw_rounding rounding = tw_node_is(node, "Floor")  ? TW_ROUND_DOWN
                           : tw_node_is(node, "Ceil") ? TW_ROUND_UP
                                                      : TW_ROUND_TO_EVEN;
    tw_real y = tw_real_integers(l, tw_real_round(l, x, rounding));
    return tw_real_within(y, (tw_range){floor(x.range.min), ceil(x.range.max)});
}

LOWERING(reciprocal)
{
    return tw_real_power(l, x, -1, node->out[0]);
}

LOWERING(sqrt)
{
    return tw_real_power(l, x, 0.5, node->out[0]);
}

LOWERING(exp)
{
    tw_range range = tw_lower_expected(l, node->out[0], (tw_range){0, exp(fmin(x.range.max, 88))});
    return tw_real_exp2_up_to(l, tw_real_affine(l, x, M_LOG2E, 0), range.max);
}

LOWERING(log)
{
    return tw_real_log(l, x);
}

LOWERING(curve)
{
    tw_range curved = ((const function *)node->op->detail)->curved;
    double stretch = tw_node_is(node, "Celu")    ? fabs(a)
                     : tw_node_is(node, "Swish") ? 1 / fabs(a)
                                                 : 1;
    stretch = fmin(fmax(stretch, 1e-6), 1e6);
    return tw_real_curve(l, node, x, tw_range_times(curved, stretch));
}

/* Far below 0 these are e^x, whose small values would be lost among a curve's larger ones. */
LOWERING(sigmoid)
{
    const double tail = -6.5;
    return x.range.max < tail ? lower_exp(l, node, x, a, b) : lower_curve(l, node, x, a, b);
}

/* Whole turns drop out of an angle that is counted in turns. */
LOWERING(periodic)
{
    int bits = (int)tw_max(TW_WIDE_BITS - ilogb(fmax(tw_magnitude(x.range) / 4, 1)), 8);
    double step = ldexp(2 * M_PI, -bits);
    if (tw_magnitude(x.range) > M_PI / 4) {
        tw_fx *angle = tw_real_in_units_to(l, tw_real_affine(l, x, 1, M_PI), step, 0.5);
        angle = tw_lower_scalar(l, TW_FX_AND, angle, (1 << bits) - 1);
        x = tw_real_from(l, (tw_fixed){angle, step, -M_PI, {-M_PI, M_PI}});
    }
    return tw_real_curve(l, node, x, (tw_range){-M_PI, M_PI});
}

LOWERING(hard_sigmoid)
{
    return tw_real_clamp(tw_real_affine(l, x, a, b), 0, 1);
}

LOWERING(hard_swish)
{
    x = tw_real_from(l, tw_real_center(l, x));
    return tw_real_multiply(l, x, lower_hard_sigmoid(l, node, x, 1.0 / 6, 0.5));
}

LOWERING(leaky_relu)
{
    return tw_real_leak(l, x, tw_real_constant(tw_number(l, a)));
}

LOWERING(threshold)
{
    tw_fixed y = tw_real_center(l, x);
    tw_fx *limit = tw_fx_scalar(tw_lower_builder(l), tw_round_to_word(floor(a / y.scale)));
    y.value =
        tw_lower_binary(l, TW_FX_MUL, y.value, tw_lower_binary(l, TW_FX_LESS, limit, y.value));
    y.range = (tw_range){fmin(y.range.min, 0), fmax(y.range.max, 0)};
    return tw_real_from(l, y);
}

LOWERING(softsign)
{
    /* The dividend and the divisor must not saturate apart. This far out the quotient is 1. */
    const double flat = 1 << 17;
    if (tw_magnitude(x.range) > flat / 64)
        x = tw_real_clamp(x, -flat, flat);
    x = tw_real_from(l, tw_real_center(l, x));
    tw_real divisor = tw_real_affine(l, lower_abs(l, node, x, 0, 0), 1, 1);
    return tw_real_divide(l, x, divisor, node->out[0]);
}

/* Another formula than the node's own, as a curve that stops at plus and minus `end`. */
static tw_real other_curve(tw_lowering *l, const tw_node *node, function f, tw_real x, double end)
{
    tw_op op = *node->op;
    tw_node other = *node;
    op.detail = &f;
    other.op = &op;
    return tw_real_curve(l, &other, tw_real_clamp(x, -end, end), (tw_range){-end, end});
}

static tw_real root_of(tw_lowering *l, tw_real x, double factor, double addend)
{
    return tw_real_power(l, tw_real_affine(l, x, factor, addend), 0.5, NULL);
}

static tw_real scaled_sum(tw_lowering *l, double scale, tw_real a, double sign, tw_real b)
{
    return tw_real_affine(l, tw_real_add(l, a, tw_real_affine(l, b, sign, 0)), scale, 0);
}

static tw_real exponential(tw_lowering *l, tw_real x)
{
    return tw_real_exp2_up_to(l, tw_real_affine(l, x, M_LOG2E, 0), exp(fmin(x.range.max, 88)));
}

/* These are steep at 1 and -1, and the sine of half the angle stays away from there. */
LOWERING(arcsine)
{
    tw_real sine = scaled_sum(l, 0.5, root_of(l, x, 1, 1), -1, root_of(l, x, -1, 1));
    tw_real half = other_curve(l, node, (function){.apply = apply_asin}, sine, 0.75);
    return tw_node_is(node, "Asin") ? tw_real_affine(l, half, 2, 0)
                                    : tw_real_affine(l, half, -2, M_PI_2);
}

/* Softsign brings all of the line between -1 and 1. */
LOWERING(atan)
{
    tw_real share = lower_softsign(l, node, x, 0, 0);
    return other_curve(l, node, (function){.apply = apply_atan_of_share}, share, 1);
}

LOWERING(hyperbolic)
{
    tw_real rising = exponential(l, x), falling = exponential(l, tw_real_affine(l, x, -1, 0));
    return scaled_sum(l, 0.5, rising, tw_node_is(node, "Sinh") ? -1 : 1, falling);
}

/* 2 log((sqrt(x + 1) + sqrt(x - 1)) / sqrt(2)), which squares nothing. */
LOWERING(acosh)
{
    tw_real roots = scaled_sum(l, M_SQRT1_2, root_of(l, x, 1, 1), 1, root_of(l, x, 1, -1));
    return tw_real_affine(l, tw_real_log(l, roots), 2, 0);
}

/* With u = x / (1 + |x|), it is log(1 + |x|) and a bounded curve of u, with the sign of x. */
LOWERING(asinh)
{
    x = tw_real_from(l, tw_real_center(l, x));
    tw_real growth = tw_real_log(l, tw_real_affine(l, lower_abs(l, node, x, 0, 0), 1, 1));
    growth = tw_real_multiply(l, growth, lower_sign(l, node, x, 0, 0));
    tw_real share = lower_softsign(l, node, x, 0, 0);
    return tw_real_add(l, growth,
                       other_curve(l, node, (function){.apply = apply_asinh_rest}, share, 1));
}

LOWERING(atanh)
{
    tw_real above = tw_real_log(l, tw_real_affine(l, x, 1, 1));
    return scaled_sum(l, 0.5, above, -1, tw_real_log(l, tw_real_affine(l, x, -1, 1)));
}

LOWERING(expm1)
{
    return tw_real_affine(l, exponential(l, x), 1, -1);
}

LOWERING(log1p)
{
    return tw_real_log(l, tw_real_affine(l, x, 1, 1));
}

static tw_status lower(tw_lowering *l, const tw_node *node, tw_error *err)
{
    (void)err;
    const function *f = node->op->detail;
    tw_real x = tw_lower_real(l, node->in[0]);
    double magnitude = tw_magnitude(x.range);
    if (magnitude > 0 && magnitude < f->small)
        return tw_lower_finish(l, node, tw_real_curve(l, node, x, (tw_range){-0.8, 0.8}));
    return tw_lower_finish(
        l, node, f->lower(l, node, x, parameter_of(node, f->a), parameter_of(node, f->b)));
}

#define ROW(name, role, flags, formula, lowering, ...)                           \
    {                                                                            \
        name, NULL, TW_ROLE_##role, 1, 1, infer, eval, lower, .traits = (flags), \
            .detail = &(const function)                                          \
        {                                                                        \
            .apply = apply_##formula, .lower = lower_##lowering, __VA_ARGS__     \
        }                                                                        \
    }

const tw_op tw_ops_activation[] = {
    ROW("Abs", ACTIVATION, TW_OP_BEARS_NOISE, abs, abs, ),
    ROW("Neg", ARITHMETIC, TW_OP_BEARS_NOISE, neg, neg, ),
    ROW("Sign", ACTIVATION, 0, sign, sign, ),
    ROW("Floor", ACTIVATION, 0, floor, whole, ),
    ROW("Ceil", ACTIVATION, 0, ceil, whole, ),
    ROW("Round", ACTIVATION, 0, round, whole, ),
    ROW("Reciprocal", ACTIVATION, 0, reciprocal, reciprocal, ),
    ROW("Sqrt", ACTIVATION, 0, sqrt, sqrt, ),
    ROW("Exp", ACTIVATION, 0, exp, exp, ),
    ROW("Log", ACTIVATION, 0, log, log, ),
    ROW("Sin", ACTIVATION, 0, sin, periodic, ),
    ROW("Cos", ACTIVATION, 0, cos, periodic, ),
    ROW("Asin", ACTIVATION, 0, asin, arcsine, .small = 0.1),
    ROW("Acos", ACTIVATION, 0, acos, arcsine, ),
    ROW("Atan", ACTIVATION, TW_OP_WORTH_A_TABLE, atan, atan, .small = 0.1),
    ROW("Sinh", ACTIVATION, 0, sinh, hyperbolic, .small = 0.1),
    ROW("Cosh", ACTIVATION, 0, cosh, hyperbolic, ),
    ROW("Asinh", ACTIVATION, 0, asinh, asinh, .small = 0.1),
    ROW("Acosh", ACTIVATION, 0, acosh, acosh, ),
    ROW("Atanh", ACTIVATION, 0, atanh, atanh, .small = 0.1),
    ROW("Expm1", ACTIVATION, 0, expm1, expm1, .small = 0.1),
    ROW("Log1p", ACTIVATION, 0, log1p, log1p, .small = 0.1),
    ROW("Erf", ACTIVATION, TW_OP_WORTH_A_TABLE, erf, curve, .curved = {-3.5, 3.5}),
    ROW("Tanh", ACTIVATION, TW_OP_BEARS_NOISE | TW_OP_WORTH_A_TABLE, tanh, curve,
        .curved = {-6, 6}),
    ROW("Sigmoid", ACTIVATION, TW_OP_OFTEN_REPEATED | TW_OP_BEARS_NOISE | TW_OP_WORTH_A_TABLE,
        sigmoid, sigmoid, .curved = {-12, 12}),
    ROW("Swish", ACTIVATION, TW_OP_WORTH_A_TABLE, swish, curve, .a = {"alpha", 1},
        .curved = {-13, 13}),
    ROW("HardSigmoid", ACTIVATION, TW_OP_BEARS_NOISE, hard_sigmoid, hard_sigmoid,
        .a = {"alpha", 0.2f}, .b = {"beta", 0.5f}),
    ROW("HardSwish", ACTIVATION, TW_OP_BEARS_NOISE | TW_OP_WORTH_A_TABLE, hard_swish, hard_swish, ),
    ROW("LeakyRelu", ACTIVATION, TW_OP_PASSES_FACTORS | TW_OP_BEARS_NOISE, leaky_relu, leaky_relu,
        .a = {"alpha", 0.01f}),
    ROW("ThresholdedRelu", ACTIVATION, 0, threshold, threshold, .a = {"alpha", 1}),
    ROW("Elu", ACTIVATION, TW_OP_WORTH_A_TABLE, elu, curve, .a = {"alpha", 1}, .curved = {-10, 1}),
    ROW("Selu", ACTIVATION, TW_OP_WORTH_A_TABLE, selu, curve, .a = {"alpha", 1.67326324f},
        .b = {"gamma", 1.05070099f}, .curved = {-10, 1}),
    ROW("Celu", ACTIVATION, TW_OP_WORTH_A_TABLE, celu, curve, .a = {"alpha", 1},
        .curved = {-10, 1}),
    ROW("Softplus", ACTIVATION, TW_OP_WORTH_A_TABLE, softplus, sigmoid, .curved = {-12, 12}),
    ROW("Softsign", ACTIVATION, TW_OP_WORTH_A_TABLE, softsign, softsign, ),
    ROW("Mish", ACTIVATION, TW_OP_WORTH_A_TABLE, mish, curve, .curved = {-13, 7}),
    ROW("Gelu", ACTIVATION, TW_OP_WORTH_A_TABLE, gelu, curve, .curved = {-5, 5}),
    {0},
};

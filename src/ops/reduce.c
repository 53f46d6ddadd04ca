/* The reductions, the global pools, ArgMax and ArgMin. */
#include "lower/integers.h"
#include "ops/numeric.h"

#include <stdlib.h>

typedef enum reduction_kind {
    SUM,
    MEAN,
    MAX,
    MIN,
    PROD,
    L1,
    L2,
    SUM_SQUARE,
    LOG_SUM,
    LOG_SUM_EXP
} reduction_kind;

static reduction_kind kind_of(const tw_node *node)
{
    return *(const reduction_kind *)node->op->detail;
}

static bool finds_index(const tw_node *node)
{
    return tw_has_trait(node, TW_OP_GIVES_INT64);
}

static tw_status read_axes(const tw_node *node, unsigned *mask, tw_error *err)
{
    int rank = node->in[0]->shape.rank;
    const tw_attr *attr = tw_attr_find(node, "axes", TW_ATTR_INTS);
    tw_int_list axes = {1, {tw_attr_int(node, "axis", 0)}};
    *mask = (1u << rank) - 1;
    if (tw_has_trait(node, TW_OP_RESAMPLES)) {
        TW_REQUIRE(rank >= 2, "its input has no channels");
        *mask &= ~3u;
        return TW_OK;
    }
    if (attr) {
        TW_REQUIRE(attr->count <= rank, "it has %d axes, for an input of rank %d", attr->count,
                   rank);
        for (axes.count = 0; axes.count < attr->count; axes.count++)
            axes.at[axes.count] = attr->ints[axes.count];
    } else if (!finds_index(node)) {
        TW_TRY(tw_read_int_list(node, 1, "axes", &axes, err));
    }
    if (axes.count == 0 && !tw_attr_int(node, "noop_with_empty_axes", 0))
        return TW_OK;
    return tw_resolve_axes(&axes, rank, mask, err);
}

static unsigned axes_of(const tw_node *node)
{
    unsigned axes = 0;
    tw_error ignored;
    read_axes(node, &axes, &ignored);
    return axes;
}

static tw_shape reduced_shape(const tw_shape *shape, unsigned axes, bool keeps_dims)
{
    tw_shape reduced = {0};
    for (int i = 0; i < shape->rank; i++)
        if (keeps_dims || !(axes >> i & 1))
            reduced.dims[reduced.rank++] = axes >> i & 1 ? 1 : shape->dims[i];
    return reduced;
}

static tw_status infer(tw_node *node, tw_error *err)
{
    unsigned axes;
    TW_TRY(read_axes(node, &axes, err));
    const tw_tensor *x = node->in[0];
    TW_REQUIRE(!finds_index(node) || x->shape.dims[ilogb(axes)] > 0, "its axis is empty");
    tw_shape shape = reduced_shape(&x->shape, axes, tw_attr_int(node, "keepdims", 1));
    return tw_give(node, finds_index(node) ? TW_INT64 : x->dtype, &shape);
}

static double empty_total(reduction_kind how, tw_dtype dtype)
{
    if (how == MAX || how == LOG_SUM_EXP)
        return dtype == TW_BOOL ? 0 : -INFINITY;
    if (how == MIN)
        return INFINITY;
    return how == PROD ? 1 : 0;
}

static double result_from(reduction_kind how, double total, double terms)
{
    if (how == MEAN)
        return total / terms;
    if (how == L2)
        return sqrt(total);
    return how == LOG_SUM ? log(total) : total;
}

static double accumulate(reduction_kind how, double total, double x)
{
    switch (how) {
    case MAX:
        return x > total || isnan(x) ? x : total;
    case MIN:
        return x < total || isnan(x) ? x : total;
    case PROD:
        return total * x;
    case L1:
        return total + fabs(x);
    case L2:
    case SUM_SQUARE:
        return total + x * x;
    case LOG_SUM_EXP:
        return isinf(x) && x == total ? x : fmax(total, x) + log1p(exp(-fabs(total - x)));
    default:
        return total + x;
    }
}

TW_HOT static double sum_floats(const float *x, int64_t count)
{
    double sum = 0;
#pragma omp simd reduction(+ : sum) simdlen(8)
    for (int64_t i = 0; i < count; i++)
        sum += x[i];
    return sum;
}

static tw_status eval(const tw_node *node, const void *const *in, void *const *out, tw_error *err)
{
    const tw_tensor *x = node->in[0];
    reduction_kind how = kind_of(node);
    tw_shape kept = reduced_shape(&x->shape, axes_of(node), true);
    int64_t count = tw_shape_count(&kept);
    double *totals = calloc(count, sizeof *totals);
    if (!totals)
        return tw_out_of_memory(err);
    for (int64_t i = 0; i < count; i++)
        totals[i] = empty_total(how, x->dtype);
    tw_runs runs = tw_runs_plan(&x->shape, (const tw_shape *[]){&kept}, 1);
    for (int64_t run = 0; run < runs.count; run++) {
        double *total = totals + tw_runs_start(&runs, 0, run);
        if (x->dtype == TW_FLOAT && how <= MEAN && !runs.step[0])
            *total += sum_floats((const float *)in[0] + run * runs.length, runs.length);
        else
            for (int64_t i = 0; i < runs.length; i++, total += runs.step[0])
                *total =
                    accumulate(how, *total, tw_element(x->dtype, in[0], run * runs.length + i));
    }
    double terms = (double)tw_shape_count(&x->shape) / (double)count;
    for (int64_t i = 0; i < count; i++)
        tw_set_element(x->dtype, out[0], i, result_from(how, totals[i], terms));
    free(totals);
    return TW_OK;
}

static tw_status eval_index(const tw_node *node, const void *const *in, void *const *out,
                            tw_error *err)
{
    (void)err;
    const tw_tensor *x = node->in[0];
    int axis = ilogb(axes_of(node));
    int64_t length = x->shape.dims[axis],
            inner = tw_dims_product(&x->shape, axis + 1, x->shape.rank);
    bool takes_last = tw_attr_int(node, "select_last_index", 0);
    double sign = kind_of(node) == MAX ? 1 : -1;
    for (int64_t i = 0, count = tw_shape_count(&node->out[0]->shape); i < count; i++) {
        double best = 0;
        for (int64_t k = 0; k < length; k++) {
            double value =
                sign * tw_element(x->dtype, in[0], (i / inner * length + k) * inner + i % inner);
            if (k == 0 || value > best || (takes_last && value == best)) {
                best = value;
                ((int64_t *)out[0])[i] = k;
            }
        }
    }
    return TW_OK;
}

static tw_fixed extreme(tw_lowering *l, reduction_kind how, tw_fixed x, unsigned axes)
{
    tw_fx_op op = how == MIN ? TW_FX_REDUCE_MIN : TW_FX_REDUCE_MAX;
    x.value = tw_lower_reduce(l, op, x.value, axes);
    return x;
}

static tw_real lower_reals(tw_lowering *l, const tw_node *node, unsigned axes, double terms)
{
    reduction_kind how = kind_of(node);
    tw_real x = tw_lower_real(l, node->in[0]);
    if (how == LOG_SUM_EXP) {
        tw_exponentials e = tw_real_exponentials(l, tw_real_flatten(l, x), axes, false);
        return tw_real_add(l, tw_real_from(l, e.largest), tw_real_affine(l, e.log2_sum, M_LN2, 0));
    }
    if (how == PROD)
        return tw_real_product(l, x, axes, node->out[0]);
    if (how == L2)
        return tw_real_affine(l, tw_real_root_mean_square(l, tw_real_center(l, x), axes),
                              sqrt(terms), 0);
    if (how == SUM_SQUARE)
        x = tw_real_multiply(l, x, x);
    tw_fixed flat = how == L1 ? tw_fixed_abs(l, tw_real_center(l, x)) : tw_real_flatten(l, x);
    tw_real sum = tw_real_sum(l, flat, axes);
    return how == MEAN      ? tw_real_affine(l, sum, 1 / terms, 0)
           : how == LOG_SUM ? tw_real_log(l, sum)
                            : sum;
}

static tw_fx *lower_integers(tw_lowering *l, const tw_node *node, unsigned axes, double terms)
{
    reduction_kind how = kind_of(node);
    tw_fx *x = tw_lower_integers(l, node->in[0]);
    if (how == L1)
        x = tw_lower_abs(l, x);
    if (how == SUM_SQUARE)
        x = tw_lower_multiply(l, x, x);
    tw_fx *sum = tw_integer_sum(l, x, axes);
    return how == MEAN ? tw_lower_scalar(l, TW_FX_DIV, sum, (int32_t)terms) : sum;
}

static const char *refusal(const tw_node *node)
{
    reduction_kind how = kind_of(node);
    bool is_exact = how != PROD && how != L2 && how != LOG_SUM && how != LOG_SUM_EXP;
    return is_exact || tw_dtype_is_real(node->in[0]->dtype) ? NULL : "its input must be real";
}

static tw_status lower(tw_lowering *l, const tw_node *node, tw_error *err)
{
    (void)err;
    const tw_tensor *x = node->in[0];
    unsigned axes = axes_of(node);
    reduction_kind how = kind_of(node);
    double terms = (double)tw_shape_count(&x->shape) / (double)tw_shape_count(&node->out[0]->shape);
    tw_real y;
    if (how == MAX || how == MIN)
        y = tw_real_from(l, extreme(l, how, tw_lower_operand(l, x), axes));
    else if (!tw_dtype_is_real(x->dtype))
        y = tw_real_integers(l, lower_integers(l, node, axes, terms));
    else
        y = lower_reals(l, node, axes, terms);
    return tw_lower_finish_reshaped(l, node, y);
}

static tw_status lower_index(tw_lowering *l, const tw_node *node, tw_error *err)
{
    (void)err;
    tw_fx_builder *b = tw_lower_builder(l);
    const tw_shape *shape = &node->in[0]->shape;
    unsigned axes = axes_of(node);
    bool takes_last = tw_attr_int(node, "select_last_index", 0);
    tw_shape line = reduced_shape(shape, ~axes, true);
    int32_t length = (int32_t)tw_shape_count(&line),
            *indices = tw_lower_alloc(l, length, sizeof *indices);
    for (int32_t i = 0; i < length; i++)
        indices[i] = i;

    tw_fixed x = tw_lower_operand(l, node->in[0]);
    tw_fx *is_best =
        tw_lower_binary(l, TW_FX_EQUAL, x.value, extreme(l, kind_of(node), x, axes).value);
    x.value = tw_fx_select(b, is_best, tw_fx_constant(b, TW_FX_I32, &line, indices),
                           tw_fx_scalar(b, takes_last ? 0 : length - 1));
    x.value = tw_fx_expand(b, x.value, shape);
    tw_fx *index = extreme(l, takes_last ? MAX : MIN, x, axes).value;
    return tw_lower_finish_reshaped(l, node, tw_real_integers(l, index));
}

#define ROW(name, role, inputs, how, evaluation, lowering, flags)                    \
    {                                                                                \
        name, NULL, TW_ROLE_##role, 1, inputs, infer, evaluation, lowering, refusal, \
            .traits = (flags), .detail = &(const reduction_kind)                     \
        {                                                                            \
            how                                                                      \
        }                                                                            \
    }

const tw_op tw_ops_reduce[] = {
    ROW("GlobalAveragePool", AVERAGE, 1, MEAN, eval, lower, TW_OP_RESAMPLES),
    ROW("GlobalMaxPool", SELECTION, 1, MAX, eval, lower, TW_OP_RESAMPLES),
    ROW("ReduceSum", AVERAGE, 2, SUM, eval, lower, TW_OP_REDUCES),
    ROW("ReduceMean", AVERAGE, 2, MEAN, eval, lower, TW_OP_REDUCES),
    ROW("ReduceMax", SELECTION, 2, MAX, eval, lower, TW_OP_REDUCES),
    ROW("ReduceMin", SELECTION, 2, MIN, eval, lower, TW_OP_REDUCES),
    ROW("ReduceProd", NORMALIZATION, 2, PROD, eval, lower, 0),
    ROW("ReduceL1", NORMALIZATION, 2, L1, eval, lower, TW_OP_REDUCES),
    ROW("ReduceL2", NORMALIZATION, 2, L2, eval, lower, TW_OP_REDUCES),
    ROW("ReduceSumSquare", NORMALIZATION, 2, SUM_SQUARE, eval, lower, 0),
    ROW("ReduceLogSum", NORMALIZATION, 2, LOG_SUM, eval, lower, 0),
    ROW("ReduceLogSumExp", NORMALIZATION, 2, LOG_SUM_EXP, eval, lower, 0),
    ROW("ArgMax", NORMALIZATION, 1, MAX, eval_index, lower_index, TW_OP_GIVES_INT64),
    ROW("ArgMin", NORMALIZATION, 1, MIN, eval_index, lower_index, TW_OP_GIVES_INT64),
    {0},
};

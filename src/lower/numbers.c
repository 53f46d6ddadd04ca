/* Constant arrays of real numbers that broadcast. */
#include "lower/numbers.h"

#include "graph/broadcast.h"
#include "lower/state.h"

#include <float.h>
#include <math.h>

const tw_numbers *tw_numbers_new(tw_lowering *l, const tw_shape *shape, const double *data)
{
    tw_numbers *a = tw_lower_alloc(l, 1, sizeof *a);
    *a = (tw_numbers){*shape, tw_shape_count(shape), data, INFINITY, -INFINITY, INFINITY, 0};
    for (int64_t i = 0; i < a->count; i++) {
        a->min = fmin(a->min, data[i]);
        a->max = fmax(a->max, data[i]);
        a->least = fmin(a->least, fabs(data[i]));
    }
    a->peak = fmax(-a->min, a->max);
    if (a->min == a->max) {
        a->shape = (tw_shape){0};
        a->count = 1;
    }
    return a;
}

const tw_numbers *tw_number(tw_lowering *l, double value)
{
    double *data = tw_lower_alloc(l, 1, sizeof *data);
    *data = value;
    return tw_numbers_new(l, &(tw_shape){0}, data);
}

const tw_numbers *tw_numbers_of(tw_lowering *l, const tw_tensor *constant)
{
    const void *elements = tw_lower_data(l, constant);
    int64_t count = tw_shape_count(&constant->shape);
    if (count == 0)
        return tw_number(l, 0);
    double *data = tw_lower_alloc(l, count, sizeof *data);
    for (int64_t i = 0; i < count; i++) {
        double element = tw_element(constant->dtype, elements, i);
        data[i] = isnan(element) ? 0 : fmax(fmin(element, FLT_MAX), -FLT_MAX);
    }
    return tw_numbers_new(l, &constant->shape, data);
}

const tw_numbers *tw_numbers_along(tw_lowering *l, const tw_numbers *a, int axis, int rank)
{
    if (a->count == 1)
        return a;
    tw_shape shape = {.rank = rank};
    for (int i = 0; i < rank; i++)
        shape.dims[i] = i == axis ? a->count : 1;
    return tw_numbers_new(l, &shape, a->data);
}

const tw_numbers *tw_numbers_map(tw_lowering *l, double (*function)(double), const tw_numbers *a)
{
    double *data = tw_lower_alloc(l, a->count, sizeof *data);
    for (int64_t i = 0; i < a->count; i++)
        data[i] = function(a->data[i]);
    return tw_numbers_new(l, &a->shape, data);
}

const tw_numbers *tw_numbers_zip(tw_lowering *l, double (*function)(double, double),
                                 const tw_numbers *a, const tw_numbers *b)
{
    tw_shape shape;
    if (!tw_shape_broadcast(&a->shape, &b->shape, &shape)) {
        tw_lower_fail(l, TW_ERROR_INTERNAL, "its scales and offsets do not broadcast");
        return a;
    }
    tw_runs runs = tw_runs_plan(&shape, (const tw_shape *[]){&a->shape, &b->shape}, 2);
    double *data = tw_lower_alloc(l, tw_shape_count(&shape), sizeof *data);
    for (int64_t run = 0; run < runs.count; run++) {
        const double *x = a->data + tw_runs_start(&runs, 0, run);
        const double *y = b->data + tw_runs_start(&runs, 1, run);
        for (int64_t i = 0; i < runs.length; i++)
            data[run * runs.length + i] = function(x[i * runs.step[0]], y[i * runs.step[1]]);
    }
    return tw_numbers_new(l, &shape, data);
}

static double sum(double a, double b)
{
    return a + b;
}

static double difference(double a, double b)
{
    return a - b;
}

static double product(double a, double b)
{
    return a * b;
}

static double quotient(double a, double b)
{
    return b == 0 ? 0 : a / b;
}

const tw_numbers *tw_numbers_add(tw_lowering *l, const tw_numbers *a, const tw_numbers *b)
{
    return a->peak == 0 ? b : b->peak == 0 ? a : tw_numbers_zip(l, sum, a, b);
}

const tw_numbers *tw_numbers_subtract(tw_lowering *l, const tw_numbers *a, const tw_numbers *b)
{
    return b->peak == 0 ? a : tw_numbers_zip(l, difference, a, b);
}

const tw_numbers *tw_numbers_multiply(tw_lowering *l, const tw_numbers *a, const tw_numbers *b)
{
    return b->min == 1 && b->max == 1 ? a : tw_numbers_zip(l, product, a, b);
}

const tw_numbers *tw_numbers_divide(tw_lowering *l, const tw_numbers *a, const tw_numbers *b)
{
    return tw_numbers_zip(l, quotient, a, b);
}

const tw_numbers *tw_numbers_times(tw_lowering *l, const tw_numbers *a, double factor)
{
    return tw_numbers_multiply(l, a, tw_number(l, factor));
}

int32_t tw_round_to_word(double value)
{
    if (isnan(value))
        return 0;
    return value >= INT32_MAX ? INT32_MAX : value <= INT32_MIN ? INT32_MIN : (int32_t)lrint(value);
}

tw_fx *tw_numbers_constant(tw_lowering *l, const tw_numbers *a)
{
    int32_t *words = tw_lower_alloc(l, a->count, sizeof *words);
    for (int64_t i = 0; i < a->count; i++)
        words[i] = tw_round_to_word(a->data[i]);
    return tw_lower_checked(l, tw_fx_constant(&l->builder, TW_FX_I32, &a->shape, words));
}

void tw_include_number(tw_range *range, tw_range *infinities, double value)
{
    tw_range *holder = tw_is_infinite(value) ? infinities : range;
    *holder = tw_range_hull(*holder, (tw_range){value, value});
}

tw_range tw_range_with_infinities(tw_range range, tw_range infinities)
{
    if (range.min > range.max)
        range = (tw_range){0, 0};
    double far = tw_infinity_beside(range);
    return (tw_range){infinities.min < 0 ? -far : range.min, infinities.max > 0 ? far : range.max};
}

tw_range tw_numbers_range(const tw_numbers *a)
{
    if (!tw_is_infinite(a->peak))
        return (tw_range){a->min, a->max};
    tw_range range = TW_NOTHING, infinities = {0, 0};
    for (int64_t i = 0; i < a->count; i++)
        tw_include_number(&range, &infinities, a->data[i]);
    return tw_range_with_infinities(range, infinities);
}

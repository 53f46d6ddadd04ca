/* Arithmetic on reals, which only changes their scales, offsets and clamps while it can. */
#include "lower/state.h"

#include <float.h>

static bool is_clamped(const tw_real *x)
{
    return x->clamp.min > -INFINITY || x->clamp.max < INFINITY;
}

static tw_range range_times(tw_range a, const tw_numbers *factor)
{
    return tw_range_product(a, (tw_range){factor->min, factor->max});
}

tw_real tw_real_constant(const tw_numbers *numbers)
{
    return (tw_real){.offset = numbers, .clamp = TW_EVERYTHING, .range = tw_numbers_range(numbers)};
}

tw_real tw_real_of(tw_lowering *l, tw_fx *value, const tw_numbers *scale, const tw_numbers *offset)
{
    value = tw_lower_checked(l, value);
    tw_range product = range_times((tw_range){value->bounds.min, value->bounds.max}, scale);
    return (tw_real){.terms = {{value, scale, tw_magnitude(product), tw_bound(value)}},
                     .term_count = 1,
                     .offset = offset,
                     .clamp = TW_EVERYTHING,
                     .range = tw_range_sum(product, tw_numbers_range(offset))};
}

tw_real tw_real_integers(tw_lowering *l, tw_fx *value)
{
    return tw_real_of(l, value, tw_number(l, 1), tw_number(l, 0));
}

tw_real tw_real_from(tw_lowering *l, tw_fixed x)
{
    tw_real real = tw_real_of(l, x.value, tw_number(l, x.scale), tw_number(l, x.offset));
    return tw_magnitude(x.range) > 0 ? tw_real_within(real, x.range) : real;
}

tw_real tw_real_within(tw_real x, tw_range range)
{
    x.range = tw_range_clamped(range, x.range);
    for (int i = 0; i < x.term_count && !is_clamped(&x); i++) {
        double others = x.offset->peak + (x.term_count > 1 ? x.terms[!i].extent : 0);
        x.terms[i].extent = fmin(x.terms[i].extent, tw_magnitude(x.range) + others);
        if (x.terms[i].extent > 0 && x.terms[i].scale->least > 0)
            x.terms[i].reach = fmin(x.terms[i].reach, x.terms[i].extent / x.terms[i].scale->least);
    }
    return x;
}

static double whole_steps(double offset, double scale)
{
    double steps = scale == 0 ? 0 : rint(offset / scale);
    return fabs(steps) <= 1 << 30 ? steps : 0;
}

/*
 * Where a term and its offset cancel, as in 1e9 * keep - 1e9, each alone would swamp numbers of
 * `size`. The offset then goes into the integers.
 */
static tw_real without_cancellation(tw_lowering *l, tw_real x, double size)
{
    tw_term *term = &x.terms[0];
    if (x.term_count != 1 || is_clamped(&x) || size == 0 || x.offset->peak <= size ||
        2 * term->extent < x.offset->peak)
        return x;
    const tw_numbers *steps = tw_numbers_zip(l, whole_steps, x.offset, term->scale);
    term->value = tw_lower_add(l, term->value, tw_numbers_constant(l, steps));
    x.offset = tw_numbers_subtract(l, x.offset, tw_numbers_multiply(l, steps, term->scale));
    term->reach = tw_bound(term->value);
    term->extent = INFINITY;
    return tw_real_within(x, x.range);
}

static tw_real computed(tw_lowering *l, tw_real x)
{
    tw_real flat = tw_real_from(l, tw_real_flatten(l, x));
    flat.is_delicate = x.is_delicate;
    return flat;
}

tw_real tw_real_scale(tw_lowering *l, tw_real x, const tw_numbers *factor)
{
    if (is_clamped(&x) && (factor->count > 1 || factor->peak == 0))
        x = computed(l, x);
    if (is_clamped(&x))
        x.clamp = range_times(x.clamp, factor);
    for (int i = 0; i < x.term_count; i++) {
        x.terms[i].scale = tw_numbers_multiply(l, x.terms[i].scale, factor);
        x.terms[i].extent *= factor->peak;
    }
    x.offset = tw_numbers_multiply(l, x.offset, factor);
    x.range = range_times(x.range, factor);

    return x;
}

tw_real tw_real_shift(tw_lowering *l, tw_real x, const tw_numbers *addend)
{
    if (is_clamped(&x) && addend->count > 1)
        x = computed(l, x);
    /* Offsets are added as doubles. */
    x = without_cancellation(l, x, ldexp(addend->peak, DBL_MANT_DIG - TW_WIDE_BITS));
    x.clamp = tw_range_sum(x.clamp, (tw_range){addend->min, addend->min});
    x.offset = tw_numbers_add(l, x.offset, addend);
    x.range = tw_range_sum(x.range, tw_numbers_range(addend));
    return x;
}

tw_real tw_real_affine(tw_lowering *l, tw_real x, double factor, double addend)
{
    return tw_real_shift(l, tw_real_scale(l, x, tw_number(l, factor)), tw_number(l, addend));
}

/* One term with no clamp, to be added to numbers in `beside`. */
static tw_real as_addend(tw_lowering *l, tw_real x, tw_range beside)
{
    /* A sum has TW_WIDE_BITS, and gives up no more than half of them to offsets. */
    const double dwarfing = 1 << TW_WIDE_BITS / 2;
    if (x.term_count > 1 || is_clamped(&x))
        x = computed(l, x);
    x = without_cancellation(l, x, dwarfing * tw_magnitude(x.range));
    return without_cancellation(l, x, dwarfing * tw_magnitude(beside));
}

tw_real tw_real_add(tw_lowering *l, tw_real a, tw_real b)
{
    if (b.term_count == 0 && !is_clamped(&b))
        return tw_real_shift(l, a, b.offset);
    if (a.term_count == 0 && !is_clamped(&a))
        return tw_real_shift(l, b, a.offset);
    a = as_addend(l, a, b.range);
    b = as_addend(l, b, a.range);
    return (tw_real){{a.terms[0], b.terms[0]},
                     2,
                     tw_numbers_add(l, a.offset, b.offset),
                     TW_EVERYTHING,
                     tw_range_sum(a.range, b.range),
                     a.is_delicate || b.is_delicate};
}

tw_real tw_real_clamp(tw_real x, double low, double high)
{
    tw_range limits = {low, high};
    x.clamp = tw_range_clamped(x.clamp, limits);
    x.range = tw_range_clamped(x.range, limits);
    return x;
}

bool tw_real_is_flat(const tw_real *x)
{
    return x->term_count == 1 && x->terms[0].scale->count == 1 && x->terms[0].scale->min > 0 &&
           x->offset->count == 1 && !is_clamped(x);
}

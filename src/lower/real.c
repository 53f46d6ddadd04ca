/* Arithmetic on reals, which only changes their scales, offsets and clamps while it can. */
#include "lower/state.h"

static const tw_range unclamped = {-INFINITY, INFINITY};

static bool is_clamped(const tw_real *x)
{
    return x->clamp.min > -INFINITY || x->clamp.max < INFINITY;
}

static bool is_mask(const tw_real *x)
{
    return x->term_count == 1 && tw_is_mask_scale(x->terms[0].scale);
}

static tw_range range_sum(tw_range a, tw_range b)
{
    return (tw_range){a.min + b.min, a.max + b.max};
}

static tw_range range_times(tw_range a, const tw_numbers *factor)
{
    double corners[] = {a.min * factor->min, a.min * factor->max, a.max * factor->min,
                        a.max * factor->max};
    return (tw_range){fmin(fmin(corners[0], corners[1]), fmin(corners[2], corners[3])),
                      fmax(fmax(corners[0], corners[1]), fmax(corners[2], corners[3]))};
}

static tw_range range_clamped(tw_range a, tw_range limits)
{
    return (tw_range){fmin(fmax(a.min, limits.min), limits.max),
                      fmin(fmax(a.max, limits.min), limits.max)};
}

tw_real tw_real_constant(const tw_numbers *numbers)
{
    return (tw_real){.offset = numbers, .clamp = unclamped, .range = tw_numbers_range(numbers)};
}

tw_real tw_real_of(tw_lowering *l, tw_fx *value, const tw_numbers *scale, const tw_numbers *offset)
{
    value = tw_lower_checked(l, value);
    tw_real x = {{{value, scale, 0}}, 1, offset, unclamped, {0, 0}};
    if (!is_mask(&x)) {
        tw_range product = range_times((tw_range){value->bounds.min, value->bounds.max}, scale);
        x.terms[0].extent = tw_magnitude(product);
        x.range = range_sum(product, tw_numbers_range(offset));
    }
    return x;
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
    x.range = range_clamped(range, x.range);
    if (x.term_count == 1 && !is_clamped(&x))
        x.terms[0].extent = fmin(x.terms[0].extent, tw_magnitude(x.range) + x.offset->peak);
    return x;
}

static tw_real computed(tw_lowering *l, tw_real x)
{
    return tw_real_from(l, tw_real_flatten(l, x));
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
    if (is_mask(&x)) {
        x.terms[0].extent = 0;
        x.range = (tw_range){0, 0};
    }
    return x;
}

tw_real tw_real_shift(tw_lowering *l, tw_real x, const tw_numbers *addend)
{
    if (is_clamped(&x) && addend->count > 1)
        x = computed(l, x);
    x.clamp = range_sum(x.clamp, (tw_range){addend->min, addend->min});
    x.offset = tw_numbers_add(l, x.offset, addend);
    x.range = range_sum(x.range, tw_numbers_range(addend));
    return x;
}

tw_real tw_real_affine(tw_lowering *l, tw_real x, double factor, double addend)
{
    return tw_real_shift(l, tw_real_scale(l, x, tw_number(l, factor)), tw_number(l, addend));
}

/* One term with no clamp. A mask's offset goes into its value, or it would swamp any other. */
static tw_real as_addend(tw_lowering *l, tw_real x)
{
    if (is_mask(&x))
        return tw_real_from(l, tw_real_center(l, x));
    return x.term_count > 1 || is_clamped(&x) ? computed(l, x) : x;
}

tw_real tw_real_add(tw_lowering *l, tw_real a, tw_real b)
{
    if (b.term_count == 0 && !is_clamped(&b))
        return tw_real_shift(l, a, b.offset);
    if (a.term_count == 0 && !is_clamped(&a))
        return tw_real_shift(l, b, a.offset);
    a = as_addend(l, a);
    b = as_addend(l, b);
    return (tw_real){{a.terms[0], b.terms[0]},
                     2,
                     tw_numbers_add(l, a.offset, b.offset),
                     unclamped,
                     range_sum(a.range, b.range)};
}

tw_real tw_real_clamp(tw_real x, double low, double high)
{
    tw_range limits = {low, high};
    x.clamp = range_clamped(x.clamp, limits);
    x.range = range_clamped(x.range, limits);
    return x;
}

bool tw_real_is_flat(const tw_real *x)
{
    return x->term_count == 1 && x->terms[0].scale->count == 1 && x->terms[0].scale->min > 0 &&
           x->offset->count == 1 && !is_clamped(x);
}

/* The primitives that change a value's scale. */
#include "lower/state.h"

static const double word_limit = INT32_MAX, largest_ratio = 1 << 30;

/* No product saturates under twice this, even one that is lifted for the finest tolerance. */
static const double safe_product = 1 << 25;

/* What remains to be done: value * ratio + offset. */
typedef struct rescaling {
    tw_lowering *l;
    tw_fx *value;
    const tw_numbers *ratio, *offset;
    double reach, tolerance;
} rescaling;

static double fraction(double x)
{
    return x - rint(x);
}

/* How far an offset is from a whole number of steps, beyond the error of doubles. */
static double misfit(double offset, double ratio)
{
    return ratio == 0 ? offset : fmax(fabs(fraction(offset / ratio)) - 1e-9, 0) * ratio;
}

static void add_steps(rescaling *r, const tw_numbers *steps)
{
    r->value = tw_lower_add(r->l, r->value, tw_numbers_constant(r->l, steps));
    r->reach = fmin(r->reach + steps->peak, tw_bound(r->value));
}

static bool has_room(const rescaling *r, const tw_numbers *steps)
{
    return steps->peak + fmin(tw_bound(r->value), 4 * r->reach) <= word_limit;
}

/* Adds the offset before the multiplication, if it fits there. */
static void absorb_offset(rescaling *r)
{
    tw_lowering *l = r->l;
    if (r->offset->peak == 0 || tw_numbers_zip(l, misfit, r->offset, r->ratio)->peak > r->tolerance)
        return;
    const tw_numbers *steps = tw_numbers_divide(l, r->offset, r->ratio);
    if (has_room(r, steps)) {
        add_steps(r, steps);
        r->offset = tw_number(l, 0);
    }
}

static double nearest_steps(double offset, double ratio)
{
    return ratio == 0 ? 0 : tw_round_to_word(offset / ratio);
}

/* Under a capped ratio, the offset must stay less than a step. */
static double under_cap(double offset, double ratio)
{
    return fabs(ratio) > largest_ratio ? fmax(fmin(offset, largest_ratio / 2), -largest_ratio / 2)
                                       : offset;
}

/* No offset brings a product back once it has saturated, so most of a large one is added first. */
static void absorb_large_offset(rescaling *r)
{
    tw_lowering *l = r->l;
    if (r->offset->peak <= safe_product || r->reach * r->ratio->peak <= safe_product)
        return;
    const tw_numbers *steps = tw_numbers_zip(l, nearest_steps, r->offset, r->ratio);
    add_steps(r, steps);
    r->offset = tw_numbers_subtract(l, r->offset, tw_numbers_multiply(l, steps, r->ratio));
    r->offset = tw_numbers_zip(l, under_cap, r->offset, r->ratio);
}

static double largest_factor(double multiplier)
{
    return floor(word_limit / fmax(fabs(multiplier), 1));
}

static void multiply_saturating(rescaling *r, const tw_numbers *multiplier)
{
    tw_lowering *l = r->l;
    if (tw_bound(r->value) * multiplier->peak > word_limit && multiplier->peak > 1) {
        const tw_numbers *limit = tw_numbers_map(l, largest_factor, multiplier);
        r->value = tw_lower_binary(l, TW_FX_MIN, r->value, tw_numbers_constant(l, limit));
        r->value = tw_lower_binary(l, TW_FX_MAX, r->value,
                                   tw_numbers_constant(l, tw_numbers_times(l, limit, -1)));
    } else if (multiplier->min < 0 && r->value->bounds.min == INT32_MIN) {
        r->value = tw_lower_scalar(l, TW_FX_MAX, r->value, -INT32_MAX);
    }
    tw_fx *factors = tw_numbers_constant(l, multiplier);
    if (multiplier->count == 1)
        r->value = tw_lower_binary(l, TW_FX_MUL, r->value, factors);
    else /* each element has been clamped for its own multiplier */
        r->value = tw_lower_guarded(l, TW_FX_MUL, r->value, factors, INT32_MIN, INT32_MAX);
}

bool tw_is_whole_ratio(const tw_numbers *ratio, tw_allowance allowed)
{
    for (int64_t i = 0; i < ratio->count; i++)
        if (fabs(fraction(ratio->data[i])) * allowed.reach >
            fmax(allowed.units, fabs(ratio->data[i]) * allowed.steps))
            return false;
    return true;
}

static double power_above(double x)
{
    return fabs(x) < 1 ? 1 : ldexp(1, (int)tw_min(ilogb(x) + 1, 30));
}

/* Scales the value up until every ratio is under `ceiling`. */
static void lift(rescaling *r, double ceiling)
{
    tw_lowering *l = r->l;
    const tw_numbers *powers =
        tw_numbers_map(l, power_above, tw_numbers_times(l, r->ratio, 1 / ceiling));
    if (fmin(tw_bound(r->value), 16 * r->reach) * powers->peak <= word_limit)
        powers = tw_number(l, powers->peak);
    multiply_saturating(r, powers);
    r->ratio = tw_numbers_divide(l, r->ratio, powers);
    r->reach = fmin(r->reach * powers->peak, word_limit);
}

static double cap(double ratio)
{
    return fmax(fmin(ratio, largest_ratio), -largest_ratio);
}

/* The least ratio at which an offset still fits into the sums that are multiplied. */
static double carry(double ratio, double offset)
{
    return copysign(fmax(fabs(ratio), fabs(offset) / (1 << 30)), ratio);
}

/* SMUL, and SSRA after it only where the multiplier alone would be too coarse. */
static void multiply_down(rescaling *r)
{
    tw_lowering *l = r->l;
    int shift = 0;
    if (ldexp(r->reach, -32) > r->tolerance && r->ratio->peak > 0)
        shift = (int)tw_max(tw_min(-ilogb(r->ratio->peak) - 1, 30), 0);

    /* A channel with next to no weights would otherwise cost every channel another addition. */
    const tw_numbers *raised = tw_numbers_zip(l, carry, r->ratio, r->offset);
    if (tw_shape_equal(&raised->shape, &r->ratio->shape) && ldexp(raised->peak, shift) < 1 &&
        tw_numbers_subtract(l, raised, r->ratio)->peak * r->reach <= r->tolerance)
        r->ratio = raised;

    const tw_numbers *multiplier =
        tw_numbers_map(l, rint, tw_numbers_times(l, r->ratio, ldexp(1, 31 + shift)));
    r->ratio = tw_numbers_times(l, multiplier, ldexp(1, -31 - shift));
    absorb_offset(r);
    /* Should this saturate, it loses no more than the fraction that it was to add. */
    const tw_numbers *rest = tw_numbers_map(l, fraction, r->offset);
    if (rest->peak > r->tolerance)
        add_steps(r, tw_numbers_divide(l, rest, r->ratio));
    r->value = tw_lower_binary(l, TW_FX_SMUL, r->value, tw_numbers_constant(l, multiplier));
    r->value = tw_lower_scalar(l, TW_FX_SSRA, r->value, shift);
}

static bool has_whole_offset(const rescaling *r)
{
    return tw_numbers_map(r->l, fraction, r->offset)->peak <= r->tolerance;
}

tw_fx *tw_rescale(tw_lowering *l, tw_fx *value, const tw_numbers *ratio, const tw_numbers *offset,
                  tw_allowance allowed)
{
    double tolerance = allowed.units;
    rescaling r = {l, value, ratio, offset, allowed.reach, tolerance};
    /* Before a multiplication that may saturate, so that what saturates is the sum. */
    if (ratio->peak >= 1 &&
        (tw_is_contraction(value) || tw_bound(value) * ratio->peak > word_limit))
        absorb_offset(&r);
    if (ratio->peak >= fmin(2 * tolerance, 1))
        absorb_large_offset(&r);
    if (ratio->peak > largest_ratio)
        r.ratio = tw_numbers_map(l, cap, ratio);

    allowed.reach = r.reach;
    if (tw_is_whole_ratio(r.ratio, allowed) && has_whole_offset(&r)) {
        const tw_numbers *multiplier = tw_numbers_map(l, rint, r.ratio);
        /* A zero point is rounded as its levels are, so that 0 stays 0. */
        if (ratio->least >= 1 && r.offset->peak <= 2 * r.reach * r.ratio->least &&
            tw_numbers_zip(l, misfit, r.offset, r.ratio)->peak == 0)
            r.offset = tw_numbers_multiply(l, tw_numbers_divide(l, r.offset, r.ratio), multiplier);
        multiply_saturating(&r, multiplier);
    } else {
        bool can_add =
            has_whole_offset(&r) || tw_numbers_zip(l, misfit, r.offset, r.ratio)->peak <= tolerance;
        double ceiling = can_add ? 1 : fmin(2 * tolerance, 1);
        if (r.ratio->peak >= ceiling)
            lift(&r, ceiling);
        multiply_down(&r);
    }
    return tw_lower_add(l, r.value, tw_numbers_constant(l, r.offset));
}

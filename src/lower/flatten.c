/* Turns a real into integers: chooses their unit, and emits what was carried along until now. */
#include "lower/math.h"
#include "lower/state.h"

/* The least precision of a result, in bits of its magnitude: in 32 bits, and on its way to 8. */
enum { PRECISE_BITS = 18, PASSING_BITS = 13 };

/* Of the smallest part of a tensor that its readers magnify. */
enum { LEAST_DETAIL_BITS = 10 };

/* How many times a result's range its terms and offset may be, and still set its unit. */
static const double overshoot = 64;

/* An error of this much of a value's own step is lost in the rounding that made the value. */
static const double negligible_steps = 1.0 / 64;

/* What the constants' rounding may add to the error of a byte, in its own steps. */
static const double byte_tolerance = 1.0 / 32;

double tw_wide_unit(double magnitude)
{
    return ldexp(magnitude > 0 ? magnitude : 1, -TW_WIDE_BITS);
}

int tw_bits_for_detail(const tw_relevance *known, double magnitude, int most)
{
    double wanted = ceil(log2(magnitude / known->detail)) + LEAST_DETAIL_BITS;
    return (int)fmin(fmax(wanted, TW_WIDE_BITS), most);
}

static tw_allowance allowance_for(const tw_real *x, const tw_term *term, double tolerance)
{
    double reach = term->reach;
    if (term->extent > 0 && term->scale->least > 0)
        reach = fmin(reach, term->extent / term->scale->least);
    return (tw_allowance){reach, tolerance, x->is_delicate ? 0 : negligible_steps};
}

/* The term that takes the offset most cheaply. */
static int offset_holder(const tw_real *x)
{
    return x->term_count == 2 && tw_is_contraction(x->terms[1].value);
}

/* (x - zero) / unit, without the clamp. */
static tw_fx *sum_terms(tw_lowering *l, const tw_real *x, double unit, double zero,
                        double tolerance)
{
    const tw_numbers *units = tw_number(l, unit);
    const tw_numbers *offset =
        tw_numbers_divide(l, tw_numbers_subtract(l, x->offset, tw_number(l, zero)), units);
    tw_fx *sum = x->term_count ? NULL : tw_numbers_constant(l, offset);
    for (int i = 0; i < x->term_count; i++) {
        const tw_term *term = &x->terms[i];
        tw_fx *part = tw_rescale(l, term->value, tw_numbers_divide(l, term->scale, units),
                                 i == offset_holder(x) ? offset : tw_number(l, 0),
                                 allowance_for(x, term, tolerance));
        sum = sum ? tw_lower_add(l, sum, part) : part;
    }
    return sum;
}

static bool is_near_whole(double x)
{
    return isinf(x) || fabs(x - rint(x)) < 1e-4;
}

/* Whether `unit` loses nothing, however coarse it is. */
static bool is_exact(const tw_real *x, double unit, double zero)
{
    for (int i = 0; i < x->term_count; i++)
        if (x->terms[i].scale->least != unit || x->terms[i].scale->peak != unit)
            return false;
    for (int64_t i = 0; i < x->offset->count; i++)
        if (!is_near_whole((x->offset->data[i] - zero) / unit))
            return false;
    return is_near_whole((x->clamp.min - zero) / unit) &&
           is_near_whole((x->clamp.max - zero) / unit);
}

/* In half cycles: a MUL by a number shares its instruction with the ADD that follows. */
static int cost_in(tw_lowering *l, const tw_real *x, double unit, double error)
{
    int cost = 0;
    for (int i = 0; i < x->term_count; i++) {
        const tw_term *term = &x->terms[i];
        const tw_numbers *ratio = tw_numbers_divide(l, term->scale, tw_number(l, unit));
        if (ratio->min == 1 && ratio->max == 1)
            continue;
        cost += tw_is_whole_ratio(ratio, allowance_for(x, term, error / unit)) ? 1
                : ratio->peak < 1                                              ? 2
                                                                               : 4;
        cost += tw_bound(term->value) * ratio->peak > INT32_MAX ? 4 : 0;
    }
    return cost;
}

typedef struct precision {
    double finest, usual, coarsest; /* units */
} precision;

static double largest_extent(const tw_real *x)
{
    return x->term_count ? fmax(x->terms[0].extent, x->terms[x->term_count - 1].extent) : 0;
}

/* How much its values vary, if that is less than their magnitude. */
static double significant_size(tw_range range)
{
    double spread = range.max - range.min;
    return spread > 0 ? fmin(spread, tw_magnitude(range)) : tw_magnitude(range);
}

static precision precision_for(const tw_real *x, int bits, double zero)
{
    double size = tw_magnitude(tw_range_sum(x->range, (tw_range){-zero, -zero}));
    double extent = largest_extent(x);
    /* A lone term may saturate: beyond the result's range, its offset or a clamp takes it back. */
    if (x->term_count == 1 && size > 0)
        extent = fmin(extent, overshoot * size);
    double usual = tw_wide_unit(fmax(extent, size));
    return (precision){ldexp(usual, TW_WIDE_BITS - TW_FULLEST_BITS), usual,
                       fmax(ldexp(significant_size(x->range), -bits), usual)};
}

/* Of the units that are precise enough, the one that takes the fewest primitives to reach. */
static double choose_unit(tw_lowering *l, const tw_real *x, precision p, double zero)
{
    if (x->term_count == 0)
        return p.usual;
    double own = x->terms[0].scale->peak;
    double moved = fmax(fabs(x->offset->min - zero), fabs(x->offset->max - zero));
    bool has_room = own >= p.finest || (x->term_count == 1 && moved <= ldexp(own, TW_FULLEST_BITS));
    if (own > 0 && has_room && is_exact(x, own, zero))
        return own;

    double best = p.usual;
    int least = cost_in(l, x, best, p.coarsest / 2);
    for (int i = 0; i < x->term_count; i++) {
        double scale = x->terms[i].scale->peak;
        /* Just above the other term's scale, which then needs a single SMUL. */
        double above = fmax(x->terms[x->term_count - 1 - i].scale->peak * 1.001, p.usual);
        double candidates[] = {scale, scale / floor(scale / p.usual), scale / floor(scale / above),
                               above};
        for (size_t k = 0; k < sizeof candidates / sizeof *candidates; k++) {
            double unit = candidates[k];
            if (!(unit >= p.finest && unit <= p.coarsest))
                continue;
            int cost = cost_in(l, x, unit, p.coarsest / 2);
            if (cost < least) {
                least = cost;
                best = unit;
            }
        }
    }
    return best;
}

static tw_fx *clamped(tw_lowering *l, tw_fx *value, tw_range clamp, double unit, double zero)
{
    return tw_lower_clamp(l, value, (clamp.min - zero) / unit, (clamp.max - zero) / unit);
}

/* Gives integers whose 0 stands for `zero`. */
static tw_fixed collapse(tw_lowering *l, const tw_real *x, int bits, double zero)
{
    precision p = precision_for(x, x->is_delicate ? TW_WIDE_BITS : bits, zero);
    double unit = choose_unit(l, x, p, zero);
    tw_fx *value = sum_terms(l, x, unit, zero, fmax(p.coarsest / unit, 1) / 2);
    return (tw_fixed){clamped(l, value, x->clamp, unit, zero), unit, zero, x->range};
}

/* A single offset stays where it is, unless a contraction can take it for nothing. */
static double cheapest_zero(const tw_real *x, double wanted)
{
    bool is_free = x->term_count == 0 || tw_is_contraction(x->terms[offset_holder(x)].value);
    bool is_far = x->offset->peak > overshoot * tw_magnitude(x->range);
    return is_free || is_far || x->offset->count > 1 ? wanted : x->offset->min;
}

tw_fixed tw_real_flatten(tw_lowering *l, tw_real x)
{
    if (tw_real_is_flat(&x))
        return (tw_fixed){x.terms[0].value, x.terms[0].scale->min, x.offset->min, x.range};
    tw_fixed flat = collapse(l, &x, PRECISE_BITS, cheapest_zero(&x, 0));

    /* Bytes that were only clamped are bytes still. */
    tw_fx_type type = x.term_count == 1 ? x.terms[0].value->type : TW_FX_I32;
    tw_fx_bounds room = tw_fx_type_bounds(type), bounds = flat.value->bounds;
    if (bounds.min >= room.min && bounds.max <= room.max)
        flat.value = tw_lower_retype(l, flat.value, type);
    return flat;
}

tw_fixed tw_real_center(tw_lowering *l, tw_real x)
{
    return collapse(l, &x, PRECISE_BITS, 0);
}

static bool has_whole_ratios(const tw_real *x, double unit)
{
    for (int i = 0; i < x->term_count; i++)
        for (int64_t k = 0; k < x->terms[i].scale->count; k++)
            if (x->terms[i].scale->data[k] / unit != rint(x->terms[i].scale->data[k] / unit))
                return false;
    return true;
}

tw_fx *tw_real_in_units_to(tw_lowering *l, tw_real x, double unit, double tolerance)
{
    /* Two terms are added first where `unit` would round each too coarsely, or not hold it. */
    bool is_coarse =
        tw_magnitude(x.range) < ldexp(unit, PRECISE_BITS) && !has_whole_ratios(&x, unit);
    if (x.term_count > 1 && (is_coarse || largest_extent(&x) > ldexp(unit, TW_FULLEST_BITS))) {
        tw_range clamp = x.clamp;
        x.clamp = TW_EVERYTHING;
        x.range = tw_range_clamped(x.range, (tw_range){INT32_MIN * unit, INT32_MAX * unit});
        x = tw_real_from(l, collapse(l, &x, PRECISE_BITS, cheapest_zero(&x, 0)));
        x.clamp = clamp;
    }
    return clamped(l, sum_terms(l, &x, unit, 0, tolerance), x.clamp, unit, 0);
}

tw_fx *tw_real_in_units(tw_lowering *l, tw_real x, double unit)
{
    double levels = fmin(significant_size(x.range) / unit, INT32_MAX);
    return tw_real_in_units_to(l, x, unit, fmax(ldexp(levels, -PRECISE_BITS - 1), byte_tolerance));
}

tw_fixed tw_real_quantize(tw_lowering *l, tw_real x, const tw_levels *levels)
{
    double unit = levels->scale, zero = -levels->zero * unit;
    x = tw_real_round_ties(l, x, unit, UINT8_MAX);
    tw_range clamp = x.clamp, held = tw_range_of_levels(levels);
    if (x.term_count > 1) {
        x.clamp = TW_EVERYTHING;
        x.range = held;
        x = tw_real_within(x, held);
        tw_fixed sum = collapse(l, &x, PASSING_BITS, cheapest_zero(&x, zero));
        x = tw_real_from(l, sum);
    } else if (x.term_count == 1) {
        /* Nothing beyond the levels needs to be precise. */
        x.terms[0].extent = fmin(x.terms[0].extent, tw_magnitude(held) + x.offset->peak);
    }
    tw_fx *value = sum_terms(l, &x, unit, zero, byte_tolerance);
    if (clamp.min < held.min + unit / 2)
        clamp.min = -INFINITY;
    if (clamp.max > held.max - unit / 2)
        clamp.max = INFINITY;
    value = tw_lower_retype(l, clamped(l, value, clamp, unit, zero), levels->type);
    return (tw_fixed){value, unit, zero, held};
}

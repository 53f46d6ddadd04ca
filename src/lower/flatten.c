/* Turns a real into integers: chooses their unit, and emits what was carried along until now. */
#include "lower/state.h"

/* The least precision of a result, in bits of its magnitude: in 32 bits, and on its way to 8. */
enum { PRECISE_BITS = 18, PASSING_BITS = 13 };

/* The most bits that an expected magnitude may fill, so that 16 times as much still fits. */
enum { FULLEST_BITS = 27 };

/* What the constants' rounding may add to the error of a byte, in its own steps. */
static const double byte_tolerance = 1.0 / 32;

double tw_wide_unit(double magnitude)
{
    return ldexp(magnitude > 0 ? magnitude : 1, -TW_WIDE_BITS);
}

static double reach_of(const tw_term *term)
{
    double bound = tw_bound(term->value);
    return term->extent > 0 && term->scale->least > 0
               ? fmin(bound, term->extent / term->scale->least)
               : bound;
}

/* The term that takes the offset most cheaply. */
static int offset_holder(const tw_real *x)
{
    return x->term_count == 2 &&
           (tw_is_contraction(x->terms[1].value) || tw_is_mask_scale(x->terms[0].scale));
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
        tw_fx *part =
            tw_rescale(l, term->value, tw_numbers_divide(l, term->scale, units),
                       i == offset_holder(x) ? offset : tw_number(l, 0), reach_of(term), tolerance);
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
        cost += tw_is_whole_ratio(ratio, reach_of(term), error / unit) ? 1
                : ratio->peak < 1                                      ? 2
                                                                       : 4;
        cost += tw_bound(term->value) * ratio->peak > INT32_MAX ? 4 : 0;
    }
    return cost;
}

typedef struct precision {
    double finest, usual, coarsest; /* units */
} precision;

static precision precision_for(const tw_real *x, int bits)
{
    double magnitude = tw_magnitude(x->range), extent = x->offset->count > 1 ? magnitude : 0;
    for (int i = 0; i < x->term_count; i++)
        extent = fmax(extent, x->terms[i].extent);
    double usual = tw_wide_unit(fmax(extent, magnitude));
    return (precision){ldexp(usual, TW_WIDE_BITS - FULLEST_BITS), usual,
                       fmax(ldexp(magnitude, -bits), usual)};
}

/* Of the units that are precise enough, the one that takes the fewest primitives to reach. */
static double choose_unit(tw_lowering *l, const tw_real *x, precision p, double zero)
{
    if (x->term_count == 0)
        return p.usual;
    double own = x->terms[0].scale->peak;
    if (own > 0 && is_exact(x, own, zero) && (x->term_count == 1 || own >= p.finest))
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
    precision p = precision_for(x, bits);
    double unit = choose_unit(l, x, p, zero);
    tw_fx *value = sum_terms(l, x, unit, zero, fmax(p.coarsest / unit, 1) / 2);
    return (tw_fixed){clamped(l, value, x->clamp, unit, zero), unit, zero, x->range};
}

/* A single offset stays where it is, unless a contraction can take it for nothing. */
static double cheapest_zero(const tw_real *x, double wanted)
{
    bool is_free = x->term_count == 0 || tw_is_contraction(x->terms[offset_holder(x)].value);
    return is_free || x->offset->count > 1 ? wanted : x->offset->min;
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

tw_fx *tw_real_in_units(tw_lowering *l, tw_real x, double unit)
{
    double levels = tw_magnitude(x.range) / unit;
    if (x.term_count > 1 && levels < 1 << PRECISE_BITS) {
        tw_range clamp = x.clamp;
        x = tw_real_from(l, tw_real_flatten(l, x));
        x.clamp = clamp;
    }
    double tolerance = fmax(ldexp(levels, -PRECISE_BITS - 1), byte_tolerance);
    return clamped(l, sum_terms(l, &x, unit, 0, tolerance), x.clamp, unit, 0);
}

tw_fixed tw_real_quantize(tw_lowering *l, tw_real x, const tw_levels *levels)
{
    double unit = levels->scale, zero = -levels->zero * unit;
    tw_fx_bounds room = tw_fx_type_bounds(levels->type);
    tw_range clamp = x.clamp, held = {room.min * unit + zero, room.max * unit + zero};
    if (x.term_count > 1) {
        x.clamp = (tw_range){-INFINITY, INFINITY};
        x.range = held;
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

/*
 * A smooth function of a 32-bit value, as straight segments: intercept[i] + slope[i] * x. The first
 * and last segments carry on, so that GELU and its kind need no more than their curved part.
 */
#include "lower/math.h"

enum { SEGMENT_BITS = 7, SEGMENTS = 1 << SEGMENT_BITS };

/* How precisely an operand is placed within its segment. */
enum { POSITION_BITS = 13 };

/* How far beyond its expected range an operand is followed, before it saturates. */
static const double margin = 4;

/* A height under this share of the other end's is a tail on its way to 0. */
static const double vanishing = 1.0 / (1 << 16);

static tw_fx *look_up(tw_lowering *l, tw_fx *index, const int32_t *entries)
{
    tw_fx_builder *b = tw_lower_builder(l);
    tw_fx *table = tw_fx_constant(b, TW_FX_I32, &(tw_shape){1, {SEGMENTS}}, entries);
    return tw_lower_checked(l, tw_fx_table(b, index, table));
}

tw_real tw_real_curve(tw_lowering *l, const tw_node *node, tw_real x, tw_range curved)
{
    double magnitude = tw_magnitude(x.range), reach = magnitude > 0 ? magnitude * margin : INFINITY;
    tw_range span = {fmax(curved.min, -reach), fmin(curved.max, reach)};

    /* An operand that reaches far out has too few bits for narrow segments. */
    double narrowest = tw_wide_unit(magnitude);
    double width = fmax((span.max - span.min) / (SEGMENTS - 1), narrowest);
    /* A knot lies at 0, where some of these functions have a corner. */
    double start = fmin(floor(span.min / width), -2) * width;
    float knots[SEGMENTS + 1], heights[SEGMENTS + 1];
    for (int i = 0; i <= SEGMENTS; i++)
        knots[i] = (float)(start + i * width);
    tw_lower_sample(l, node, (const void *[3]){knots}, heights, SEGMENTS + 1);
    /* A tail that stayed above 0 would let a gate leak what it multiplies, however far it shuts. */
    if (span.min == curved.min && fabsf(heights[0]) < vanishing * fabsf(heights[SEGMENTS]))
        heights[0] = 0;

    double rises[SEGMENTS], steepest = 0, highest = 0;
    for (int i = 0; i < SEGMENTS; i++) {
        rises[i] = (double)heights[i + 1] - heights[i];
        steepest = fmax(steepest, fabs(rises[i]));
        highest = fmax(highest, fabsf(heights[i]));
    }
    bool stops_low = span.min > curved.min || fabs(rises[0]) < steepest / 1000;
    bool stops_high = span.max < curved.max || fabs(rises[SEGMENTS - 1]) < steepest / 1000;
    double followed = fmax(stops_low ? 0 : fmax(-x.range.min, 0), stops_high ? 0 : x.range.max);
    int bits = (int)tw_max(TW_WIDE_BITS - ilogb(fmax(followed / width, SEGMENTS)), 0);
    double step = ldexp(width, -bits);
    double unit = fmax(ldexp(steepest * 1.001, -bits), tw_wide_unit(highest) / 8);

    int32_t intercepts[SEGMENTS], slopes[SEGMENTS];
    for (int i = 0; i < SEGMENTS; i++) {
        slopes[i] = tw_round_to_word(ldexp(rises[i] / unit, 31 - bits));
        intercepts[i] = tw_round_to_word((heights[i] - rises[i] * i) / unit);
    }
    tw_fx *position = tw_real_in_units_to(l, tw_real_affine(l, x, 1, -start), step,
                                          fmax(ldexp(1, bits - POSITION_BITS), 0.5));
    position = tw_lower_clamp(l, position, stops_low ? 0 : -INFINITY,
                              stops_high ? ldexp(SEGMENTS, bits) - 1 : INFINITY);
    tw_fx *index =
        tw_lower_clamp(l, tw_lower_scalar(l, TW_FX_SRA, position, bits), 0, SEGMENTS - 1);
    tw_fx *rise = tw_lower_binary(l, TW_FX_SMUL, position, look_up(l, index, slopes));
    tw_fx *value = tw_lower_add(l, rise, look_up(l, index, intercepts));
    double largest = fmax(highest, followed * steepest / width);
    return tw_real_from(l, (tw_fixed){value, unit, 0, {-largest, largest}});
}

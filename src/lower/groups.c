/*
 * The MACs sum a whole column under one scale. So 4-bit weights with a scale for each group travel
 * as they are, and the device makes bytes of them: each is its level times its group's scale, in
 * steps of a 127th of the column's largest weight.
 */
#include "lower/contract.h"
#include "lower/state.h"

enum { NIBBLES_IN_A_WORD = 8, FACTOR_BITS = 16 };

typedef struct grouped_levels {
    const tw_tensor *levels, *scales, *zeros;
    int64_t depth, columns, group;
    int middle; /* which is taken from levels and zero points alike, to make them signed */
} grouped_levels;

static int level_at(const grouped_levels *g, int64_t row, int64_t column)
{
    return ((const int8_t *)g->levels->data)[row * g->columns + column] - g->middle;
}

static int zero_at(const grouped_levels *g, int64_t index)
{
    return (g->zeros ? ((const int8_t *)g->zeros->data)[index] : 0) - g->middle;
}

static double *column_steps(tw_lowering *l, const grouped_levels *g, const double *scales)
{
    double *steps = tw_lower_alloc(l, g->columns, sizeof *steps);
    for (int64_t row = 0; row < g->depth; row++)
        for (int64_t c = 0, i = row / g->group * g->columns; c < g->columns; c++, i++) {
            double step = fabs((level_at(g, row, c) - zero_at(g, i)) * scales[i]) / INT8_MAX;
            steps[c] = step > steps[c] ? step : steps[c];
        }
    return steps;
}

tw_weight_bytes tw_lower_groups(tw_lowering *l, const tw_tensor *weights, const tw_numbers **scale)
{
    const tw_node *node = weights->producer;
    const grouped_levels g = {node->in[0],
                              node->in[1],
                              tw_node_input(node, 2),
                              weights->shape.dims[0],
                              weights->shape.dims[1],
                              tw_attr_int(node, "block_size", 0),
                              node->in[0]->dtype == TW_UINT4 ? 8 : 0};
    int64_t groups = g.depth / g.group, count = groups * g.columns;
    double *scales = tw_lower_alloc(l, count, sizeof *scales);
    for (int64_t i = 0; i < count; i++)
        scales[i] = tw_element(g.scales->dtype, g.scales->data, i);
    const double *steps = column_steps(l, &g, scales);
    int32_t *factors = tw_lower_alloc(l, count, sizeof *factors);
    int32_t *zeros = tw_lower_alloc(l, count, sizeof *zeros);
    for (int64_t i = 0; i < count; i++) {
        double factor = scales[i] / steps[i % g.columns]; /* any will do for a group of zeros */
        factors[i] =
            fabs(factor) <= INT8_MAX + 1 ? tw_round_to_word(ldexp(factor, FACTOR_BITS)) : 0;
        zeros[i] = zero_at(&g, i);
    }

    uint32_t *words = tw_lower_alloc(l, g.depth / NIBBLES_IN_A_WORD * g.columns, sizeof *words);
    double *sums = tw_lower_alloc(l, g.columns, sizeof *sums);
    for (int64_t row = 0; row < g.depth; row++)
        for (int64_t c = 0, i = row / g.group * g.columns; c < g.columns; c++, i++) {
            int level = level_at(&g, row, c);
            words[row / NIBBLES_IN_A_WORD * g.columns + c] |=
                (uint32_t)(level & 15) << (28 - 4 * (row % NIBBLES_IN_A_WORD));
            sums[c] += ((level - zeros[i]) * factors[i] + (1 << (FACTOR_BITS - 1))) >> FACTOR_BITS;
        }

    tw_fx_builder *b = &l->builder;
    static const int32_t shifts[NIBBLES_IN_A_WORD] = {0, 4, 8, 12, 16, 20, 24, 28};
    tw_shape of_words = {4, {groups, g.group / NIBBLES_IN_A_WORD, 1, g.columns}};
    tw_shape of_groups = {4, {groups, 1, 1, g.columns}}, vector = {1, {g.columns}};
    tw_fx *x = tw_fx_modular(
        b, TW_FX_SLL, tw_fx_constant(b, TW_FX_I32, &of_words, words),
        tw_fx_constant(b, TW_FX_I32, &(tw_shape){4, {1, 1, NIBBLES_IN_A_WORD, 1}}, shifts));
    x = tw_fx_binary(b, TW_FX_SRA, x, tw_fx_scalar(b, 28));
    x = tw_fx_binary(b, TW_FX_SUB, x, tw_fx_constant(b, TW_FX_I32, &of_groups, zeros));
    x = tw_fx_binary(b, TW_FX_MUL, x, tw_fx_constant(b, TW_FX_I32, &of_groups, factors));
    x = tw_fx_convert(b, tw_fx_binary(b, TW_FX_SSRA, x, tw_fx_scalar(b, FACTOR_BITS)), TW_FX_I8);
    *scale = tw_numbers_new(l, &vector, steps);
    if (!isfinite((*scale)->peak))
        tw_lower_fail(l, TW_ERROR_INPUT, "its weights are not finite");
    l->slots[weights->id].operand_step = (*scale)->peak;
    return (tw_weight_bytes){tw_lower_checked(l, tw_fx_reshape(b, x, &weights->shape)),
                             tw_number(l, 0), tw_numbers_new(l, &vector, sums)};
}

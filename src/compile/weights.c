#include "compile/weights.h"

#include <stdlib.h>

enum { LEAST_BLOCKS_IN_L2 = 32, MOST_WORDS_ROW_BY_ROW = 160 };
enum { FACTORED_ROWS = 4 * TW_FACTORED_WORDS };

tw_bundles tw_conv_bundles(const tw_fx *conv)
{
    int64_t groups = conv->groups;
    int64_t inputs = conv->in[1]->shape.dims[1], outputs = conv->shape.dims[1] / groups;
    bool depthwise = inputs == 1 && outputs == 1;
    for (int64_t joined = 1; groups > 1 && joined <= 4; joined *= 2)
        if (inputs * joined % 4 == 0 && outputs * joined % 4 == 0 &&
            (groups % joined == 0 || depthwise))
            return (tw_bundles){tw_ceil_div(groups, joined), joined, inputs * joined,
                                outputs * joined};
    return (tw_bundles){1, groups, inputs * groups, outputs * groups};
}

bool tw_sums_row_by_row(const tw_fx *conv)
{
    int64_t words = tw_ceil_div(tw_conv_bundles(conv).inputs, 4);
    return words * conv->window.size[0] * conv->window.size[1] <= MOST_WORDS_ROW_BY_ROW;
}

bool tw_has_constant_weights(const tw_fx *contraction)
{
    const tw_fx *weights = contraction->in[1];
    const int64_t *last = &weights->shape.dims[weights->shape.rank - 1];
    return weights->op == TW_FX_CONSTANT &&
           (contraction->op == TW_FX_CONV || tw_shape_count(&weights->shape) == last[0] * last[-1]);
}

static void fill_from_conv(const tw_fx *conv, uint8_t *matrix, int64_t columns)
{
    const int64_t *dims = conv->in[1]->shape.dims;
    const uint8_t *weight = conv->in[1]->data;
    tw_bundles bundles = tw_conv_bundles(conv);
    int64_t word_step = dims[2] * dims[3], row_step = dims[3];
    if (tw_sums_row_by_row(conv)) {
        word_step = dims[3];
        row_step = dims[3] * tw_ceil_div(bundles.inputs, 4);
    }
    for (int64_t output = 0; output < dims[0]; output++) {
        int64_t first = output / (dims[0] / conv->groups) % bundles.groups * dims[1];
        for (int64_t input = first; input < first + dims[1]; input++)
            for (int64_t tap = 0; tap < dims[2] * dims[3]; tap++) {
                int64_t row = input / 4 * word_step + tap / dims[3] * row_step + tap % dims[3];
                matrix[4 * (row * columns + output) + input % 4] = *weight++;
            }
    }
}

static void fill_from_matmul(const tw_fx *matmul, const int32_t *factors, uint8_t *matrix,
                             int64_t columns)
{
    const tw_shape *shape = &matmul->in[1]->shape;
    const uint8_t *weight = matmul->in[1]->data;
    for (int64_t input = 0; input < shape->dims[shape->rank - 2]; input++)
        for (int64_t output = 0; output < shape->dims[shape->rank - 1]; output++, weight++)
            matrix[4 * (input / 4 * columns + output) + input % 4] =
                factors ? (int8_t)*weight / factors[input / FACTORED_ROWS * columns + output]
                        : *weight;
}

static bool varies_only_along(const tw_fx *value, int axis)
{
    return value->op == TW_FX_CONSTANT &&
           (tw_is_number(value) || tw_shape_count(&value->shape) == value->shape.dims[axis]);
}

/* The constant of an addition that alone uses the sums. */
static const tw_fx *find_bias(const tw_storage *s, tw_nest *nest, const tw_group *group)
{
    for (int i = 0; s->usage[group->source->id].user_count == 1 && i < group->epilogue.count; i++) {
        const tw_fx *sum = group->epilogue.items[i];
        for (int k = 0; sum->op == TW_FX_ADD && k < 2; k++)
            if (sum->in[k] == group->source && varies_only_along(sum->in[!k], nest->packed)) {
                nest->kernel->biased = sum;
                return sum->in[!k];
            }
    }
    return NULL;
}

/*
 * Gives the bias and each per-channel constant a row, from `rows` on. Returns the row count.
 * Without a bias its row is of zeros, which load faster than the ALU would make them.
 */
static int64_t assign_rows(tw_nest *nest, const tw_group *group, const tw_fx *bias, int64_t rows)
{
    tw_planned_kernel *kernel = nest->kernel;
    int64_t bias_row = kernel->bias_row = rows++;
    for (int i = 0; i < group->inputs.count; i++) {
        const tw_fx *input = group->inputs.items[i];
        if (varies_only_along(input, nest->packed))
            *TW_PUSH(nest->plan->arena, kernel->leaves, kernel->leaf_count) =
                (tw_leaf){input, kernel->operand_count, input == bias ? bias_row : rows++};
    }
    return rows;
}

static void fill_row(int32_t *row, const tw_fx *constant, int64_t channels)
{
    bool uniform = tw_is_number(constant);
    for (int64_t channel = 0; channel < channels; channel++)
        row[channel] = tw_fx_element(constant, uniform ? 0 : channel);
}

static bool fits_nibbles(const tw_fx *weights)
{
    tw_fx_bounds limits = weights->type == TW_FX_I8 ? (tw_fx_bounds){-8, 7} : (tw_fx_bounds){0, 15};
    return weights->bounds.min >= limits.min && weights->bounds.max <= limits.max;
}

/* What leaves levels from -8 to 7 of a run of weights that lie `stride` apart, or 0. */
static int32_t common_factor(const int8_t *weights, int64_t stride)
{
    int divisor = 0, least = 0, most = 0;
    for (int64_t i = 0; i < FACTORED_ROWS; i++, weights += stride) {
        least = (int)tw_min(least, *weights);
        most = (int)tw_max(most, *weights);
        for (int rest = abs(*weights); rest;) {
            int remainder = divisor % rest;
            divisor = rest;
            rest = remainder;
        }
    }
    divisor += divisor == 0;
    if (least >= -8 * divisor && most <= 7 * divisor)
        return divisor;
    return least >= -7 * divisor && most <= 8 * divisor ? -divisor : 0;
}

const int32_t *tw_find_factors(const tw_plan *plan, const tw_fx *matmul)
{
    const tw_fx *weights = matmul->in[1];
    const int64_t *dims = &weights->shape.dims[weights->shape.rank - 2];
    if (!plan->hw->four_bit_weights || !tw_has_constant_weights(matmul) ||
        weights->type != TW_FX_I8 || fits_nibbles(weights) || dims[0] % FACTORED_ROWS ||
        !common_factor(weights->data, dims[1]))
        return NULL;
    int64_t runs = dims[0] / FACTORED_ROWS, columns = tw_round_up(dims[1], 4);
    int32_t *factors = TW_NEW(plan->arena, int32_t, runs *columns);
    for (int64_t run = 0; run < runs; run++)
        for (int64_t column = 0; column < dims[1]; column++) {
            const int8_t *first =
                (const int8_t *)weights->data + run * FACTORED_ROWS * dims[1] + column;
            if (!(factors[run * columns + column] = common_factor(first, dims[1])))
                return NULL;
        }
    return factors;
}

static void squeeze_to_nibbles(uint8_t *matrix, int64_t bytes)
{
    for (int64_t i = 0; i < bytes / 2; i++)
        matrix[i] = (uint8_t)((matrix[2 * i] & 0xf) | matrix[2 * i + 1] << 4);
}

/* Nibbles make the rows too short for that. And such rows mean that a band needs every row. */
static bool can_hold_constants(const tw_nest *nest, int64_t rows)
{
    return !nest->kernel->nibbles && rows * tw_weight_block_bytes(nest->kernel) <=
                                         tw_usable_l2_bytes(nest->plan) / LEAST_BLOCKS_IN_L2;
}

static tw_view make_matrix(const tw_storage *s, tw_nest *nest, const tw_group *group,
                           const int32_t *factors, int64_t rows)
{
    tw_planned_kernel *kernel = nest->kernel;
    bool holds_constants = can_hold_constants(nest, rows);
    const tw_fx *bias = holds_constants ? find_bias(s, nest, group) : NULL;
    rows = holds_constants ? assign_rows(nest, group, bias, rows) : rows;
    int64_t channels = nest->shape.dims[nest->packed], columns = tw_round_up(channels, 4), bytes;

    int32_t *matrix = TW_NEW(nest->plan->arena, int32_t, rows *columns);
    if (group->source->op == TW_FX_CONV)
        fill_from_conv(group->source, (uint8_t *)matrix, columns);
    else
        fill_from_matmul(group->source, factors, (uint8_t *)matrix, columns);
    if (bias)
        fill_row(matrix + kernel->bias_row * columns, bias, channels);
    for (int i = 0; i < kernel->leaf_count; i++)
        fill_row(matrix + kernel->leaves[i].row * columns, kernel->leaves[i].value, channels);
    if (kernel->nibbles)
        squeeze_to_nibbles((uint8_t *)matrix, 4 * rows * columns);

    tw_shape shape = {2, {rows, kernel->nibbles ? columns / 2 : columns}};
    tw_view view = tw_view_dense(&shape, TW_WIDE, tw_order_row_major(), &bytes);
    view.buffer = tw_plan_add_buffer(nest->plan, TW_BUFFER_CONSTANT, bytes);
    view.buffer->data = matrix;
    return view;
}

static void add_factors(tw_nest *nest, const int32_t *factors)
{
    int runs = nest->kernel->axis_count - 2;
    tw_shape shape = {
        2, {nest->kernel->axes[runs].extent, tw_round_up(nest->shape.dims[nest->packed], 4)}};
    int64_t bytes;
    tw_view view = tw_view_dense(&shape, TW_WIDE, tw_order_row_major(), &bytes);
    view.buffer = tw_plan_add_buffer(nest->plan, TW_BUFFER_CONSTANT, bytes);
    view.buffer->data = factors;
    tw_operand *operand = tw_nest_add_operand(nest, TW_OPERAND_FACTORS, &view, TW_FX_I32);
    tw_operand_add_dim(operand, &view, 0)->step[runs] = 1;
    tw_nest_follow_words(nest, tw_operand_add_dim(operand, &view, 1), 4);
}

void tw_add_constant_weights(const tw_storage *s, tw_nest *nest, const tw_group *group,
                             const int32_t *factors)
{
    tw_planned_kernel *kernel = nest->kernel;
    kernel->has_factors = factors != NULL;
    kernel->nibbles =
        factors || (nest->plan->hw->four_bit_weights && fits_nibbles(group->source->in[1]));
    tw_dim rows = {.extent = 1};
    for (int axis = kernel->axis_count - 1; kernel->axes[axis].reduced; axis--) {
        rows.step[axis] = rows.extent;
        rows.extent *= kernel->axes[axis].extent;
    }
    tw_view view = make_matrix(s, nest, group, factors, rows.extent);
    rows.whole = view.shape.dims[0] > rows.extent;
    rows.extent = view.shape.dims[0];
    rows.stride = rows.home_stride = view.strides[0];

    tw_operand *operand = tw_nest_add_operand(nest, TW_OPERAND_WEIGHTS, &view, TW_FX_I32);
    operand->dims[operand->dim_count++] = rows;
    tw_nest_follow_words(nest, tw_operand_add_dim(operand, &view, 1),
                         tw_weight_block_bytes(kernel) / 4);
    if (factors)
        add_factors(nest, factors);
}

void tw_add_unit_weights(tw_nest *nest)
{
    static const uint32_t identity[4] = {1, 1 << 8, 1 << 16, 1 << 24};
    int64_t bytes;
    tw_view view = tw_view_dense(&(tw_shape){1, {4}}, TW_WIDE, tw_order_row_major(), &bytes);
    view.buffer = tw_plan_add_buffer(nest->plan, TW_BUFFER_CONSTANT, bytes);
    view.buffer->data = identity;
    tw_operand *weights = tw_nest_add_operand(nest, TW_OPERAND_WEIGHTS, &view, TW_FX_I32);
    tw_operand_add_dim(weights, &view, 0)->whole = true;
    nest->kernel->multiplies = true;
}

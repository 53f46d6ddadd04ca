/* Rewrites of constants that need no samples. */
#include "base/snr.h"
#include "quant/edit.h"
#include "quant/steps.h"

#include <math.h>

enum { MAX_FOLDED_OPERANDS = 8, LEAST_TABLE_ELEMENTS = 1 << 16 };

/* A table is stored in 8 bits only if every row keeps this signal-to-noise ratio: 30 dB. */
static const double least_table_ratio = 1000;

/* Whether dequantized constants are weights that the device can take with their own scales. */
static bool is_usable_as_it_is(const tw_node *dequantize)
{
    const tw_tensor *weights = dequantize->out[0];
    const tw_node *reader = tw_only_user(weights);
    if (tw_has_groups(weights) && tw_node_is(reader, "MatMul") && reader->in[1] == weights)
        return true;
    if (tw_dtype_size(dequantize->in[0]->dtype) != 1 || tw_attr_int(dequantize, "block_size", 0))
        return false;
    int64_t axis = tw_attr_int(dequantize, "axis", 1);
    axis += axis < 0 ? weights->shape.rank : 0;
    for (int i = 0; i < weights->user_count; i++) {
        const tw_node *user = weights->users[i];
        if (!tw_has_role(user, TW_ROLE_CONTRACTION) || user->in[1] != weights ||
            (tw_shape_count(&dequantize->in[1]->shape) > 1 && axis != user->op->weight_axis(user)))
            return false;
    }
    return true;
}

/* What a weight-only quantizer left to be computed from constants becomes float weights again. */
static tw_status fold_if_constant(tw_graph *graph, tw_node *node, tw_error *err)
{
    const void *in[MAX_FOLDED_OPERANDS] = {0};
    tw_tensor *out = node->out_count == 1 ? node->out[0] : NULL;
    if (!node->op || !node->op->eval || node->in_count > MAX_FOLDED_OPERANDS || !out ||
        !out->has_shape || out->is_output)
        return TW_OK;
    for (int i = 0; i < node->in_count; i++)
        if (node->in[i] && !(in[i] = node->in[i]->data))
            return TW_OK;
    if (tw_node_is(node, "DequantizeLinear") && is_usable_as_it_is(node))
        return TW_OK;
    void *data = tw_arena_alloc(&graph->arena, (size_t)tw_shape_count(&out->shape),
                                tw_dtype_size(out->dtype));
    TW_TRY(node->op->eval(node, in, &data, err));
    tw_graph_remove_node(graph, node);
    out->producer = NULL;
    out->data = data;
    return TW_OK;
}

static void absorb_factor(tw_graph *graph, tw_node *gemm, int index, const char *name)
{
    float factor = tw_attr_float(gemm, name, 1);
    const tw_tensor *operand = tw_node_input(gemm, index);
    if (factor == 1 || (operand && !tw_is_float_constant(operand)))
        return;
    float *data = operand ? tw_own_constant(graph, gemm, index) : NULL;
    for (int64_t i = data ? tw_shape_count(&operand->shape) : 0; i-- > 0;)
        data[i] *= factor;
    tw_node_remove_attr(gemm, name);
}

/* Leaves no alpha or beta, and a bias that is the same for every row as a vector. */
static void simplify_gemm(tw_graph *graph, tw_node *gemm)
{
    absorb_factor(graph, gemm, 1, "alpha");
    absorb_factor(graph, gemm, 2, "beta");
    const tw_tensor *bias = tw_node_input(gemm, 2);
    if (!tw_is_float_constant(bias) || (bias->shape.rank == 2 && bias->shape.dims[0] != 1))
        return;
    tw_shape row = {1, {gemm->out[0]->shape.dims[1]}};
    if (tw_shape_equal(&bias->shape, &row))
        return;
    gemm->in[2] = tw_new_constant(graph, bias, "row", TW_FLOAT, &row, NULL);
    for (int64_t i = 0; i < row.dims[0]; i++)
        ((float *)gemm->in[2]->data)[i] = ((float *)bias->data)[i % tw_shape_count(&bias->shape)];
}

static tw_status require_finite_weights(const tw_node *node, tw_error *err)
{
    for (int i = 0; i < node->in_count; i++) {
        const tw_tensor *operand = node->in[i];
        int64_t count = tw_is_float_constant(operand) ? tw_shape_count(&operand->shape) : 0;
        for (int64_t at = 0; at < count; at++)
            if (!isfinite(((const float *)operand->data)[at]))
                return tw_fail(err, TW_ERROR_INPUT, "'%s' holds NaN or infinity", operand->name);
    }
    return TW_OK;
}

tw_status tw_prepare_weights(tw_graph *graph, tw_error *err)
{
    for (tw_node *node = graph->first, *next; node; node = next) {
        next = node->next;
        if (fold_if_constant(graph, node, err) != TW_OK)
            return tw_node_blame(node, err);
    }
    tw_graph_link(graph);
    for (tw_node *node = graph->first; node; node = node->next) {
        if (tw_node_is(node, "Gemm"))
            simplify_gemm(graph, node);
        if (tw_has_role(node, TW_ROLE_CONTRACTION) && require_finite_weights(node, err) != TW_OK)
            return tw_node_blame(node, err);
    }
    tw_graph_link(graph);
    return TW_OK;
}

/* Divides each row by its largest magnitude and rounds. False if a row would lose too much. */
static bool round_rows(const tw_tensor *table, int8_t *bytes, float *peaks)
{
    int64_t width = table->shape.dims[1];
    for (int64_t r = 0; r < table->shape.dims[0]; r++) {
        const float *row = (const float *)table->data + r * width;
        tw_snr snr = {0};
        for (int64_t i = 0; i < width; i++)
            peaks[r] = fmaxf(peaks[r], fabsf(row[i]));
        tw_grid grid = tw_grid_covering((tw_range){0, peaks[r]}, true);
        for (int64_t i = 0; i < width; i++) {
            bytes[r * width + i] = (int8_t)tw_grid_round(&grid, row[i]);
            tw_snr_add(&snr, row[i], bytes[r * width + i] * (peaks[r] / 127.0));
        }
        if (!(snr.noise * least_table_ratio <= snr.signal))
            return false;
    }
    return true;
}

/* table[i] becomes dequantize(bytes[i]) * peaks[i]. */
void tw_shrink_table(tw_graph *graph, tw_node *gather)
{
    static const float step = 1.0f / 127;
    tw_tensor *table = gather->in[0], *out = gather->out[0];
    tw_tensor *bytes = tw_new_constant(graph, table, "quantized", TW_INT8, &table->shape, NULL);
    tw_tensor *peaks = tw_new_constant(graph, table, "peaks", TW_FLOAT,
                                       &(tw_shape){2, {table->shape.dims[0], 1}}, NULL);
    if (!round_rows(table, bytes->data, peaks->data))
        return;
    tw_tensor *rows = tw_new_tensor(graph, out, "quantized", TW_INT8);
    tw_tensor *unit_rows = tw_new_tensor(graph, out, "unit", TW_FLOAT);
    tw_tensor *row_peaks = tw_new_tensor(graph, out, "peaks", TW_FLOAT);
    row_peaks->shape.dims[out->shape.rank - 1] = 1;
    tw_node *after = gather->next;
    gather->in[0] = bytes;
    gather->out[0] = rows;
    rows->producer = gather;
    tw_emit(graph, after, "DequantizeLinear", unit_rows, rows,
            tw_new_constant(graph, table, "scale", TW_FLOAT, &(tw_shape){0}, &step), NULL);
    tw_emit(graph, after, "Gather", row_peaks, peaks, gather->in[1], NULL);
    tw_emit(graph, after, "Mul", out, unit_rows, row_peaks, NULL);
}

bool tw_is_table_lookup(const tw_node *node)
{
    return tw_node_is(node, "Gather") && tw_attr_int(node, "axis", 0) == 0 &&
           tw_is_float_constant(node->in[0]) && node->in[0]->shape.rank == 2 &&
           node->in[0]->shape.dims[1] >= 8;
}

void tw_shrink_tables(tw_graph *graph)
{
    for (tw_node *node = graph->first, *next; node; node = next) {
        next = node->next;
        if (tw_is_table_lookup(node) && tw_only_user(node->in[0]) &&
            tw_shape_count(&node->in[0]->shape) >= LEAST_TABLE_ELEMENTS)
            tw_shrink_table(graph, node);
    }
    tw_graph_link(graph);
}

void tw_spread_outer_products(tw_graph *graph)
{
    for (tw_node *node = graph->first; node; node = node->next) {
        if (!tw_node_is(node, "MatMul"))
            continue;
        const tw_shape *left = &node->in[0]->shape, *right = &node->in[1]->shape;
        if (left->rank >= 2 && right->rank >= 2 && left->dims[left->rank - 1] == 1)
            tw_node_set_op(graph, node, "Mul");
    }
}

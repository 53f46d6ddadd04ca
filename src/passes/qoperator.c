/* Rewrites the other forms of a quantized model as QDQ, with the same scales and zero points. */
#include "passes/rewrite.h"

#include <string.h>

enum { MORE_CODES_OPSET = 21 }; /* from which the standard operators take 4 and 16 bits */

static const char microsoft[] = "com.microsoft";

/*
 * `inputs` has a letter for each: x a quantized tensor, followed by its scale and zero point (s,
 * z); S and Z those of the result; b a bias at the product of the first two scales; c any other
 * tensor.
 */
static const struct form {
    const char *domain, *op_type, *plain_type, *inputs;
} forms[] = {
    {"", "QLinearConv", "Conv", "xszxszSZb"},
    {"", "QLinearMatMul", "MatMul", "xszxszSZ"},
    {microsoft, "QLinearConv", "Conv", "xszxszSZb"},
    {microsoft, "QGemm", "Gemm", "xszxszbSZ"},
    {microsoft, "QLinearAdd", "Add", "xszxszSZ"},
    {microsoft, "QLinearMul", "Mul", "xszxszSZ"},
    {microsoft, "QLinearSigmoid", "Sigmoid", "xszSZ"},
    {microsoft, "QLinearLeakyRelu", "LeakyRelu", "xszSZ"},
    {microsoft, "QLinearSoftmax", "Softmax", "xszSZ"},
    {microsoft, "QLinearAveragePool", "AveragePool", "xszSZ"},
    {microsoft, "QLinearGlobalAveragePool", "GlobalAveragePool", "xszSZ"},
    {microsoft, "QLinearReduceMean", "ReduceMean", "xszSZ"},
    {microsoft, "QLinearWhere", "Where", "cxszxszSZ"},
    {microsoft, "QLinearConcat", "Concat", "SZxsz"}, /* the last three repeat */
};

static char role_of(const struct form *form, int index)
{
    int length = (int)strlen(form->inputs);
    if (index < length)
        return form->inputs[index];
    return strcmp(form->plain_type, "Concat") == 0 ? "xsz"[(index - length) % 3] : '\0';
}

static bool fits(const tw_node *node, const struct form *form)
{
    if (!tw_node_is_from(node, form->domain, form->op_type) || node->out_count != 1 ||
        !node->out[0] || tw_attr_int(node, "channels_last", 0))
        return false;
    for (int i = 0; i < tw_max(node->in_count, strlen(form->inputs)); i++) {
        char role = role_of(form, i);
        bool is_optional =
            strchr("zZb", role) || (role == 'S' && tw_node_is_from(node, microsoft, "QGemm"));
        if (!role || (!is_optional && !tw_node_input(node, i)))
            return false;
    }
    return role_of(form, node->in_count - 1) != 'x';
}

/* The axis of operand `index` along which scales may vary. */
static int64_t channel_axis(const tw_node *node, int index)
{
    if (index == 2 || tw_node_is(node, "Conv"))
        return index == 2 && tw_node_is(node, "Gemm") ? -1 : 0;
    return index == 0 || tw_attr_int(node, "transB", 0) ? -2 : -1;
}

/* Reads operand `index` through a DequantizeLinear. */
static void dequantize(tw_graph *graph, tw_node *node, int index, tw_tensor *codes,
                       tw_tensor *scale, tw_tensor *zero)
{
    tw_use(graph, node, index, codes);
    tw_node *added = tw_wrap_input(graph, node, index, "DequantizeLinear");
    tw_use(graph, added, 1, scale);
    if (zero)
        tw_use(graph, added, 2, zero);
    if (!scale->has_shape || scale->shape.rank > 0)
        tw_node_set_int(graph, added, "axis", channel_axis(node, index));
}

static void quantize_result(tw_graph *graph, tw_node *node, tw_tensor *scale, tw_tensor *zero,
                            tw_tensor *first_codes)
{
    if (!zero) {
        tw_node *cast = tw_add_before(graph, node, "CastLike", NULL);
        tw_use_constant(graph, cast, 0, TW_UINT8, &(tw_shape){0}, NULL);
        tw_use(graph, cast, 1, first_codes);
        zero = cast->out[0];
    }
    tw_node *added = tw_wrap_output(graph, node, 0, "QuantizeLinear");
    tw_use(graph, added, 1, scale);
    tw_use(graph, added, 2, zero);
}

static void rewrite(tw_graph *graph, tw_node *node, const struct form *form)
{
    tw_node old = *node;
    tw_node_set_op(graph, node, form->plain_type);
    node->opset = tw_attr_int(node, "opset", TW_LEAST_WORKING_OPSET) < TW_LEAST_WORKING_OPSET
                      ? TW_LEAST_WORKING_OPSET - 1
                      : TW_LEAST_WORKING_OPSET;
    tw_node_remove_attr(node, "opset");
    tw_node_remove_attr(node, "channels_last");
    node->in = TW_NEW(&graph->arena, tw_tensor *, old.in_count);
    node->in_count = old.in_count;
    int count = 0;
    for (int i = 0; i < old.in_count; i++) {
        char role = role_of(form, i);
        if (role == 'x')
            dequantize(graph, node, count++, old.in[i], old.in[i + 1], tw_node_input(&old, i + 2));
        else if (role == 'b' && old.in[i])
            dequantize(graph, node, count++, old.in[i],
                       tw_add_binary(graph, node, "Mul", old.in[1], old.in[4]), NULL);
        else if (role == 'c')
            tw_use(graph, node, count++, old.in[i]);
    }
    node->in_count = count;
    if (tw_node_is(node, "Gemm") && tw_attr_find(node, "alpha", TW_ATTR_FLOAT)) {
        tw_attr beta = *tw_attr_find(node, "alpha", TW_ATTR_FLOAT);
        beta.name = "beta";
        tw_node_set_attr(graph, node, &beta);
    }
    int result = (int)strcspn(form->inputs, "S");
    if (tw_node_input(&old, result))
        quantize_result(graph, node, old.in[result], tw_node_input(&old, result + 1),
                        old.in[strcspn(form->inputs, "x")]);
}

/*
 * Dynamic quantization picks each activation's scale as the model runs, which the device cannot.
 * Its weights keep their scales, and its activations go back to float, to be calibrated.
 */
static void rewrite_dynamic(tw_graph *graph, tw_node *node)
{
    const tw_node *source = tw_made_by(tw_node_input(node, 0), "DynamicQuantizeLinear");
    if (!source || source->out_count != 3 || source->in_count != 1 || node->out_count != 1 ||
        !tw_node_input(node, 1) || !node->in[1]->data || !node->out[0])
        return;
    const tw_node *cast = tw_only_user(node->out[0]);
    if (!tw_node_is(cast, "Cast") || cast->out_count != 1 || !cast->out[0])
        return;
    tw_node *mul = tw_only_user(cast->out[0]);
    const tw_node *scales =
        tw_node_is(mul, "Mul") ? tw_made_by(tw_input_beside(mul, cast->out[0]), "Mul") : NULL;
    tw_tensor *scale = tw_input_beside(scales, source->out[1]);
    if (!tw_is_float_constant(scale))
        return;
    /* A MatMul may have a scale for each column, and a lone scale may be wrapped in one more axis.
     */
    int most_axes = tw_node_is(node, "MatMulInteger") + (tw_shape_count(&scale->shape) == 1);
    if (scale->shape.rank > most_axes)
        return;
    tw_tensor *zero = tw_node_input(node, 3);
    tw_node_set_op(graph, node, tw_node_is(node, "ConvInteger") ? "Conv" : "MatMul");
    tw_use(graph, node, 0, source->in[0]);
    dequantize(graph, node, 1, node->in[1], scale, zero);
    node->in_count = 2;
    node->out[0]->dtype = TW_FLOAT;
    tw_become(graph, mul, "Identity", node->out[0]);
}

static void make_standard(tw_graph *graph, tw_node *node)
{
    const tw_tensor *codes = tw_node_input(node, 2) ? node->in[2] : tw_node_input(node, 0);
    tw_node_set_op(graph, node, node->op_type);
    tw_dtype dtype = codes ? codes->dtype : TW_UINT8;
    if (dtype == TW_INT16 || dtype == TW_UINT16 || dtype == TW_INT4 || dtype == TW_UINT4)
        node->opset = (int)tw_max(node->opset, MORE_CODES_OPSET);
}

tw_status tw_rewrite_as_qdq(tw_graph *graph, tw_error *err)
{
    (void)err;
    for (tw_node *node = graph->first; node; node = node->next) {
        if (tw_node_is_from(node, microsoft, "QuantizeLinear") ||
            tw_node_is_from(node, microsoft, "DequantizeLinear"))
            make_standard(graph, node);
        if (tw_is_op(node, "MatMulInteger ConvInteger"))
            rewrite_dynamic(graph, node);
        for (size_t i = 0; i < sizeof forms / sizeof *forms; i++)
            if (fits(node, &forms[i]))
                rewrite(graph, node, &forms[i]);
    }
    return TW_OK;
}

/* Moves the codes instead of the dequantized weights, so that the move folds and the scales stay.
 */
static void move_codes(tw_graph *graph, tw_node *move, const tw_node *dequantizer)
{
    int64_t perm[TW_MAX_RANK], axis = tw_attr_int(dequantizer, "axis", 1);
    bool per_axis = tw_shape_count(&dequantizer->in[1]->shape) > 1;
    if (tw_attr_int(dequantizer, "block_size", 0) || (per_axis && !tw_node_is(move, "Transpose")))
        return;
    tw_use(graph, move, 0, dequantizer->in[0]);
    tw_node *after = tw_wrap_output(graph, move, 0, "DequantizeLinear");
    for (int i = 1; i < dequantizer->in_count; i++)
        tw_use(graph, after, i, dequantizer->in[i]);
    if (!per_axis)
        return;
    tw_transpose_perm(move, perm);
    for (int i = 0, rank = move->in[0]->shape.rank; i < rank; i++)
        if (perm[i] == (axis + rank) % rank)
            tw_node_set_int(graph, after, "axis", i);
}

tw_status tw_move_quantized_weights(tw_graph *graph, tw_error *err)
{
    (void)err;
    for (tw_node *node = graph->first; node; node = node->next) {
        if (node->unresolved ||
            !(tw_has_trait(node, TW_OP_RESHAPES) || tw_node_is(node, "Transpose")))
            continue;
        const tw_node *dequantizer = tw_made_by(node->in[0], "DequantizeLinear");
        if (dequantizer && dequantizer->in[0]->data && !node->in[0]->is_kept)
            move_codes(graph, node, dequantizer);
    }
    return TW_OK;
}

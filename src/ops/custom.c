/*
 * The markers around a custom op (graph/custom.h). In float they copy. In fixed point a tensor
 * crosses as 32-bit words, and one that was 8-bit goes back to the same levels on the other side.
 */
#include "fixed/custom.h"
#include "graph/custom.h"
#include "lower/real.h"

#include <limits.h>
#include <string.h>

enum { MOST_FRAC_BITS = 100 };

typedef struct crossing {
    tw_fx_argument argument;
    tw_range range;
    tw_fixed bytes; /* its value is NULL unless the tensor is 8-bit */
} crossing;

/* An Enter copies input 0 to both outputs, and a Call each of its first inputs to one. */
static int source_of(const tw_node *node, int output)
{
    return tw_is_enter(node) ? 0 : output;
}

static tw_status infer(tw_node *node, tw_error *err)
{
    if (!tw_is_enter(node) && !tw_is_call(node))
        return tw_fail(err, TW_ERROR_INPUT, "it is not part of a custom op");
    for (int i = 0; i < node->out_count; i++) {
        node->out[i]->dtype = node->in[source_of(node, i)]->dtype;
        node->out[i]->shape = node->in[source_of(node, i)]->shape;
    }
    return TW_OK;
}

static tw_status eval(const tw_node *node, const void *const *in, void *const *out, tw_error *err)
{
    (void)err;
    for (int i = 0; i < node->out_count; i++)
        memcpy(out[i], in[source_of(node, i)], tw_tensor_bytes(node->out[i]));
    return TW_OK;
}

static int32_t as_element(double real, int frac_bits)
{
    return (int32_t)fmin(fmax(round(ldexp(real, frac_bits)), INT32_MIN), INT32_MAX);
}

/* Constants that are stored in 8 bits with one scale have levels too. */
static tw_real real_of(tw_lowering *l, const tw_tensor *tensor)
{
    if (tw_lower_is_constant(l, tensor) && tw_node_is(tensor->producer, "DequantizeLinear")) {
        const tw_tensor *codes = tensor->producer->in[0], *scale = tensor->producer->in[1];
        const tw_tensor *zero = tw_node_input(tensor->producer, 2);
        if ((codes->dtype == TW_INT8 || codes->dtype == TW_UINT8) &&
            tw_shape_count(&scale->shape) == 1 && tw_numbers_of(l, scale)->min > 0) {
            tw_fx_type type = codes->dtype == TW_INT8 ? TW_FX_I8 : TW_FX_U8;
            tw_fx *value =
                tw_fx_constant(tw_lower_builder(l), type, &codes->shape, tw_lower_data(l, codes));
            tw_fixed x = {.value = tw_lower_checked(l, value),
                          .scale = tw_numbers_of(l, scale)->min};
            x.offset = zero ? -x.scale * tw_numbers_of(l, zero)->min : 0;
            return tw_real_from(l, x);
        }
    }
    return tw_lower_real(l, tensor);
}

static crossing plan(tw_lowering *l, const tw_tensor *tensor)
{
    tw_real x = real_of(l, tensor);
    crossing c = {.argument.shape = tensor->shape, .range = x.range};
    tw_range told = x.range;
    if (tw_real_is_flat(&x) && x.terms[0].value->type != TW_FX_I32) {
        c.bytes = tw_real_flatten(l, x);
        tw_fx_bounds codes = tw_fx_type_bounds(c.bytes.value->type);
        told = (tw_range){codes.min * c.bytes.scale + c.bytes.offset,
                          codes.max * c.bytes.scale + c.bytes.offset};
    }
    if (tw_dtype_is_real(tensor->dtype)) {
        int wanted = TW_WIDE_BITS - ilogb(fmin(fmax(tw_magnitude(told), 0x1p-100), 0x1p100));
        c.argument.frac_bits = (int)tw_min(wanted, MOST_FRAC_BITS);
    }
    c.argument.min = as_element(told.min, c.argument.frac_bits);
    c.argument.max = as_element(told.max, c.argument.frac_bits);
    return c;
}

static tw_fx *to_words(tw_lowering *l, const tw_tensor *tensor, const crossing *c)
{
    tw_fx *words = tw_real_in_units(l, real_of(l, tensor), ldexp(1, -c->argument.frac_bits));
    return tw_fx_expand(tw_lower_builder(l), tw_lower_retype(l, words, TW_FX_I32), &tensor->shape);
}

static tw_real as_real(tw_lowering *l, tw_fx *words, const crossing *c)
{
    tw_fixed x = {.value = tw_lower_checked(l, words), .range = c->range};
    x.scale = ldexp(1, -c->argument.frac_bits);
    return tw_real_from(l, x);
}

static tw_real from_words(tw_lowering *l, tw_fx *words, const crossing *c)
{
    tw_real x = as_real(l, words, c);
    if (!c->bytes.value)
        return x;
    tw_fixed bytes = c->bytes;
    tw_fx *codes = tw_real_in_units(l, tw_real_affine(l, x, 1, -bytes.offset), bytes.scale);
    bytes.value = tw_lower_retype(l, codes, bytes.value->type);
    return tw_real_from(l, bytes);
}

static tw_status lower_enter(tw_lowering *l, const tw_node *node, tw_error *err)
{
    (void)err;
    crossing c = plan(l, node->in[0]);
    tw_fx *parameter = tw_fx_parameter(tw_lower_builder(l), &c.argument.shape);
    tw_lower_define(l, node->out[0], from_words(l, parameter, &c));
    tw_lower_define(l, node->out[1], as_real(l, parameter, &c));
    return TW_OK;
}

static tw_status lower_call(tw_lowering *l, const tw_node *node, tw_error *err)
{
    (void)err;
    int results = node->out_count;
    crossing *crossings = tw_lower_alloc(l, node->in_count, sizeof *crossings);
    tw_fx_argument *arguments = tw_lower_alloc(l, node->in_count, sizeof *arguments);
    tw_fx **words = tw_lower_alloc(l, node->in_count, sizeof *words);
    tw_fx **parameters = tw_lower_alloc(l, node->in_count, sizeof *parameters);
    for (int i = 0; i < node->in_count; i++) {
        const tw_tensor *tensor = i < results ? node->in[i] : tw_call_operand(node, i - results);
        crossings[i] = plan(l, tensor);
        arguments[i] = crossings[i].argument;
        words[i] = to_words(l, tensor, &crossings[i]);
        if (tensor != node->in[i] && !tw_lower_is_constant(l, tensor))
            parameters[i] = tw_lower_real(l, node->in[i]).terms[0].value;
    }
    tw_fx_custom custom = {tw_node_call(node),
                           arguments + results,
                           arguments,
                           tw_call_operand_count(node),
                           results,
                           NULL};
    tw_fx_outline(tw_lower_builder(l), &custom, parameters + results, words + results, words);
    for (int i = 0; i < results; i++)
        tw_lower_define(l, node->out[i], from_words(l, words[i], &crossings[i]));
    return TW_OK;
}

const tw_op tw_ops_custom[] = {
    {"Enter", TW_MARKER_DOMAIN, TW_ROLE_NORMALIZATION, 1, 1, infer, eval, .lower = lower_enter},
    {"Call", TW_MARKER_DOMAIN, TW_ROLE_NORMALIZATION, 2, INT_MAX, infer, eval, .lower = lower_call},
    {0}};

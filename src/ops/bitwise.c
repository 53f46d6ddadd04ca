/* Operators on the bits of integers. The primitives have masks and shifts, and make the rest. */
#include "lower/integers.h"
#include "ops/numeric.h"
#include "ops/rewrites.h"

typedef enum bit_rule { AND, OR, XOR, LEFT, RIGHT } bit_rule;

static bit_rule rule_of(const tw_node *node)
{
    bit_rule own = *(const bit_rule *)node->op->detail;
    return own == LEFT && !strcmp(tw_attr_string(node, "direction", ""), "RIGHT") ? RIGHT : own;
}

static int bits_of(tw_dtype dtype)
{
    return 8 * (int)tw_dtype_size(dtype);
}

static bool is_signed(tw_dtype dtype)
{
    return tw_lower_dtype_range(dtype).min < 0;
}

static tw_status infer(tw_node *node, tw_error *err)
{
    int direction;
    TW_REQUIRE(!tw_dtype_is_real(node->in[0]->dtype), "its inputs must be integers");
    TW_TRY(tw_read_choice(node, "direction", TW_CHOICES("LEFT", "RIGHT"), &direction, err));
    return tw_infer_broadcast(node, 0, node->in[0]->dtype, err);
}

/* A shift by less than 0, or by the whole width or more, shifts every bit out. */
static int64_t combine(bit_rule rule, tw_dtype dtype, int64_t a, int64_t b)
{
    bool is_beyond = b < 0 || b >= bits_of(dtype);
    switch (rule) {
    case AND:
        return a & b;
    case OR:
        return a | b;
    case XOR:
        return a ^ b;
    case LEFT:
        return is_beyond ? 0 : (int64_t)((uint64_t)a << b);
    default:
        if (is_signed(dtype))
            return a >> (is_beyond ? 63 : b);
        return is_beyond ? 0 : (int64_t)((uint64_t)a >> b);
    }
}

static tw_status eval(const tw_node *node, const void *const *in, void *const *out, tw_error *err)
{
    (void)err;
    tw_dtype dtype = node->out[0]->dtype;
    const tw_shape *shapes[] = {&node->in[0]->shape, &node->in[1]->shape};
    tw_runs runs = tw_runs_plan(&node->out[0]->shape, shapes, 2);
    bit_rule rule = rule_of(node);
    for (int64_t run = 0, at = 0; run < runs.count; run++) {
        int64_t i = tw_runs_start(&runs, 0, run), j = tw_runs_start(&runs, 1, run);
        for (int64_t k = 0; k < runs.length; k++, i += runs.step[0], j += runs.step[1])
            tw_set_element_int(dtype, out[0], at++,
                               combine(rule, dtype, tw_element_int(dtype, in[0], i),
                                       tw_element_int(dtype, in[1], j)));
    }
    return TW_OK;
}

static tw_fx *modular(tw_lowering *l, tw_fx_op op, tw_fx *a, tw_fx *b)
{
    return tw_lower_checked(l, tw_fx_modular(tw_lower_builder(l), op, a, b));
}

static int bits_used(const tw_fx *x)
{
    return x->bounds.min < 0 ? 32 : tw_bits_to_count(x->bounds.max + 1.0);
}

static tw_fx *nibble_of(tw_lowering *l, tw_fx *x, int at)
{
    return tw_lower_scalar(l, TW_FX_AND, tw_lower_scalar(l, TW_FX_SRA, x, at), 15);
}

/* Four bits at a time, from a table of all their pairs. */
static tw_fx *common_bits(tw_lowering *l, tw_fx *a, tw_fx *b)
{
    int32_t pairs[256];
    for (int i = 0; i < 256; i++)
        pairs[i] = i >> 4 & i;
    tw_fx *table = tw_fx_constant(tw_lower_builder(l), TW_FX_I32, &TW_DIMS(256), pairs);
    tw_fx *all = tw_lower_word(l, 0);
    for (int at = 0; at < tw_min(bits_used(a), bits_used(b)); at += 4) {
        tw_fx *index = tw_lower_scalar(l, TW_FX_SLL, nibble_of(l, a, at), 4);
        index = tw_lower_add(l, index, nibble_of(l, b, at));
        tw_fx *nibble = tw_lower_checked(l, tw_fx_table(tw_lower_builder(l), index, table));
        all = modular(l, TW_FX_ADD, all, tw_lower_modular(l, TW_FX_SLL, nibble, at));
    }
    return all;
}

static tw_fx *shifted(tw_lowering *l, bit_rule rule, tw_dtype dtype, tw_fx *a, tw_fx *by)
{
    tw_fx *within = tw_lower_clamp(l, by, 0, (double)tw_min(bits_of(dtype), 32) - 1);
    tw_fx *is_within = tw_lower_binary(l, TW_FX_EQUAL, by, within);
    if (rule == RIGHT)
        return tw_lower_binary(l, TW_FX_SRA, a,
                               tw_lower_select(l, is_within, within, tw_lower_word(l, 31)));
    if (tw_lower_dtype_range(dtype).max <= INT32_MAX)
        return tw_lower_select(l, is_within, modular(l, TW_FX_SLL, a, within), tw_lower_word(l, 0));
    /* A type that is wider than the device's saturates. */
    tw_fx *factor =
        tw_lower_binary(l, TW_FX_SLL, tw_lower_word(l, 1), tw_lower_clamp(l, by, 0, 30));
    tw_fx *keeps =
        tw_lower_binary(l, TW_FX_EQUAL, by, tw_lower_clamp(l, by, 0, bits_of(dtype) - 1));
    return tw_lower_multiply(l, a, tw_lower_multiply(l, factor, keeps));
}

static tw_status lower(tw_lowering *l, const tw_node *node, tw_error *err)
{
    (void)err;
    tw_dtype dtype = node->out[0]->dtype;
    bit_rule rule = rule_of(node);
    tw_fx *a = tw_lower_integers(l, node->in[0]), *b = tw_lower_integers(l, node->in[1]), *y;
    if (rule == LEFT || rule == RIGHT) {
        y = shifted(l, rule, dtype, a, b);
    } else {
        /* A sum counts the bits that both have twice. */
        tw_fx *common = y = common_bits(l, a, b);
        if (rule != AND)
            y = modular(l, TW_FX_SUB, modular(l, TW_FX_ADD, a, b), common);
        if (rule == XOR)
            y = modular(l, TW_FX_SUB, y, common);
    }
    return tw_lower_finish(l, node, tw_real_integers(l, tw_lower_wrap(l, y, dtype)));
}

static tw_status expand_not(tw_steps *s, tw_error *err)
{
    tw_tensor *x = s->node->in[0], *ones = tw_step_scalar(s, x->dtype, 0);
    TW_REQUIRE(!tw_dtype_is_real(x->dtype), "its input must be integers");
    tw_set_element_int(x->dtype, ones->data, 0, -1);
    return tw_steps_give(s, 0, tw_step_binary(s, "BitwiseXor", x, ones));
}

/* Between integers of one width, a Cast keeps the bits. */
static tw_status expand_bit_cast(tw_steps *s, tw_error *err)
{
    tw_tensor *x = s->node->in[0];
    tw_dtype to;
    TW_TRY(tw_read_dtype(s->node, "to", TW_DTYPE_UNKNOWN, &to, err));
    TW_SUPPORT(to == x->dtype || (!tw_dtype_is_real(to) && !tw_dtype_is_real(x->dtype)),
               "the device has no floating point, and so no such bits");
    TW_REQUIRE(bits_of(to) == bits_of(x->dtype), "its two types differ in width");
    return tw_steps_give(s, 0, tw_step_cast(s, x, to));
}

#define ROW(name, rule)                                                                       \
    {                                                                                         \
        name, NULL, TW_ROLE_ARITHMETIC, 2, 2, infer, eval, lower, .detail = &(const bit_rule) \
        {                                                                                     \
            rule                                                                              \
        }                                                                                     \
    }

const tw_op tw_ops_bitwise[] = {
    ROW("BitwiseAnd", AND),
    ROW("BitwiseOr", OR),
    ROW("BitwiseXor", XOR),
    ROW("BitShift", LEFT),
    {"BitwiseNot", TW_REWRITTEN(1, 1, expand_not)},
    {"BitCast", TW_REWRITTEN(1, 1, expand_bit_cast), .traits = TW_OP_GIVES_OTHER_TYPE},
    {0},
};

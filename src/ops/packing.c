/* Pack and Unpack. Groups of digits make codes, and the codes' bits are laid end to end in words.
 */
#include "ops/rewrites.h"

#include <math.h>

typedef struct packing {
    int64_t radix, digits; /* of a code */
    int bits;
    int axis;
} packing;

static tw_status read_packing(const tw_node *node, packing *p, tw_error *err)
{
    int64_t bits = tw_attr_int(node, "bits", 0);
    TW_REQUIRE(bits >= 0 && bits <= 8, "its bits are not from 1 to 8");
    p->radix = bits ? 1 << bits : tw_attr_int(node, "radix", 0);
    p->digits = bits ? 1 : tw_attr_int(node, "group_size", 0);
    TW_REQUIRE(p->radix >= 2 && p->radix <= 256 && p->digits > 0,
               "it needs bits, or else a radix from 2 to 256 and a group size");
    double codes = pow((double)p->radix, (double)p->digits);
    TW_SUPPORT(codes <= INT32_MAX, "its groups are beyond the device's 32 bits");
    p->bits = ilogb(codes - 1) + 1;
    return tw_read_axis(node, -1, &p->axis, err);
}

static tw_tensor *place_values(tw_steps *s, int64_t radix, int64_t digits)
{
    tw_tensor *base = tw_step_scalar(s, TW_INT64, (double)radix);
    return tw_step_binary(s, "Pow", base, tw_step_positions(s, digits, 0));
}

/* Along the last axis, each run of digits becomes a number, lowest digit first. */
static tw_tensor *join_digits(tw_steps *s, tw_tensor *x, int64_t radix, int64_t digits)
{
    tw_shape shape = x->shape;
    int64_t *last = &shape.dims[shape.rank - 1], count = tw_ceil_div(*last, digits);
    x = tw_step_pad(s, x, -1, 0, count * digits - *last, 0);
    x = tw_step_reshape(s, x, TW_DIMS(-1, digits));
    x = tw_step_reduce(s, "ReduceSum", tw_step_multiply(s, x, place_values(s, radix, digits)), 1);
    *last = count;
    return tw_step_reshape(s, x, shape);
}

static tw_tensor *split_digits(tw_steps *s, tw_tensor *x, int64_t radix, int64_t digits)
{
    tw_shape shape = x->shape;
    shape.dims[shape.rank - 1] *= digits;
    x = tw_step_column(s, x, 1);
    x = tw_step_binary(s, "Div", x, place_values(s, radix, digits));
    return tw_step_reshape(s, tw_step_number(s, "Mod", x, (double)radix), shape);
}

/* The device's words are signed, so it takes only bytes. Constants may be of either. */
static tw_status read_word_bits(const tw_node *node, tw_dtype dtype, int *bits, tw_error *err)
{
    TW_REQUIRE(dtype == TW_UINT8 || dtype == TW_UINT32, "its words must be uint8 or uint32");
    TW_SUPPORT(dtype == TW_UINT8 || node->in[0]->data, "the device's integers hold no uint32 word");
    *bits = 8 * (int)tw_dtype_size(dtype);
    return TW_OK;
}

static tw_status expand_pack(tw_steps *s, tw_error *err)
{
    packing p;
    tw_dtype dtype;
    int word_bits;
    TW_TRY(read_packing(s->node, &p, err));
    TW_TRY(tw_read_dtype(s->node, "output_type", TW_UINT8, &dtype, err));
    TW_TRY(read_word_bits(s->node, dtype, &word_bits, err));
    tw_tensor *x = tw_step_cast(s, tw_step_move_axis(s, s->node->in[0], p.axis, -1), TW_INT64);
    x = split_digits(s, join_digits(s, x, p.radix, p.digits), 2, p.bits);
    x = tw_step_cast(s, join_digits(s, x, 2, word_bits), dtype);
    return tw_steps_give(s, 0, tw_step_move_axis(s, x, -1, p.axis));
}

static tw_status expand_unpack(tw_steps *s, tw_error *err)
{
    packing p;
    double count;
    int word_bits;
    TW_TRY(read_packing(s->node, &p, err));
    TW_TRY(tw_read_number(s->node, 1, "count", 0, &count, err));
    TW_TRY(read_word_bits(s->node, s->node->in[0]->dtype, &word_bits, err));
    TW_REQUIRE(count >= 0 && count <= (double)TW_MAX_ELEMENTS &&
                   tw_ceil_div(tw_ceil_div((int64_t)count, p.digits) * p.bits, word_bits) ==
                       s->node->in[0]->shape.dims[p.axis],
               "its count does not suit its words");
    tw_tensor *x = tw_step_cast(s, tw_step_move_axis(s, s->node->in[0], p.axis, -1), TW_INT64);
    x = join_digits(s, split_digits(s, x, 2, word_bits), 2, p.bits);
    x = tw_step_slice(s, split_digits(s, x, p.radix, p.digits), -1, 0, (int64_t)count);
    return tw_steps_give(s, 0, tw_step_move_axis(s, tw_step_cast(s, x, TW_UINT8), -1, p.axis));
}

const tw_op tw_ops_packing[] = {
    {"Pack", TW_REWRITTEN(1, 1, expand_pack), .traits = TW_OP_GIVES_OTHER_TYPE},
    {"Unpack", TW_REWRITTEN(2, 2, expand_unpack), .traits = TW_OP_GIVES_OTHER_TYPE},
    {0},
};

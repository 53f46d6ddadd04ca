/*
 * Whatever element-wise nodes make of one 8-bit tensor, requantization included, is a function of
 * 256 values. The nodes' own float evaluation computes it, and one TABLE stands for all of them.
 */
#include "lower/math.h"
#include "lower/state.h"

enum { ENTRIES = 256, MAX_OPERANDS = 3 };

void tw_lower_sample(tw_lowering *l, const tw_node *node, const void *const *operands, void *result,
                     int count)
{
    tw_node copy = *node;
    tw_tensor tensors[MAX_OPERANDS], out = *node->out[0];
    tw_tensor *in[MAX_OPERANDS] = {0};
    const void *data[MAX_OPERANDS] = {0};
    out.shape = (tw_shape){1, {count}};
    for (int i = 0; i < node->in_count; i++) {
        if (!node->in[i])
            continue;
        tensors[i] = *node->in[i];
        tensors[i].shape = operands[i] ? out.shape : (tw_shape){0};
        in[i] = &tensors[i];
        data[i] = operands[i] ? operands[i] : tw_lower_data(l, node->in[i]);
    }
    copy.in = in;
    copy.out = (tw_tensor *[]){&out};
    tw_error err;
    if (node->op->eval(&copy, data, &result, &err) != TW_OK)
        tw_lower_fail(l, err.status, err.message);
}

/* Makes a tensor that is held as bytes a function of those. */
static void find_source(tw_lowering *l, const tw_tensor *tensor)
{
    tw_slot *slot = &l->slots[tensor->id];
    const tw_real *x = &slot->real;
    if (slot->source || !slot->is_defined || x->term_count != 1 ||
        x->terms[0].value->type == TW_FX_I32 || x->terms[0].scale->count > 1 ||
        x->offset->count > 1)
        return;
    slot->source = x->terms[0].value;
    void *table = tw_lower_alloc(l, ENTRIES, tw_dtype_size(tensor->dtype));
    for (int i = 0; i < ENTRIES; i++) {
        int code = i + tw_fx_type_bounds(slot->source->type).min;
        double real = code * x->terms[0].scale->min + x->offset->min;
        tw_set_element(tensor->dtype, table, i, fmin(fmax(real, x->clamp.min), x->clamp.max));
    }
    slot->table = table;
}

static bool is_elementwise(const tw_node *node)
{
    return (tw_is_elementwise(node) || tw_has_role(node, TW_ROLE_QUANTIZATION)) &&
           node->in_count <= MAX_OPERANDS && node->out_count == 1 && node->op->eval;
}

/* The bytes that all of the node's operands are functions of, or NULL. */
static tw_fx *common_source(tw_lowering *l, const tw_node *node, const void **tables)
{
    tw_fx *source = NULL;
    for (int i = 0; i < node->in_count; i++) {
        const tw_tensor *in = node->in[i];
        if (!in || (tw_lower_is_constant(l, in) && tw_shape_count(&in->shape) == 1))
            continue;
        find_source(l, in);
        const tw_slot *slot = &l->slots[in->id];
        if (!slot->source || (source && source != slot->source))
            return NULL;
        source = slot->source;
        tables[i] = slot->table;
    }
    return source && tw_shape_equal(&source->shape, &node->out[0]->shape) ? source : NULL;
}

/* A table is not worth its memory for what only changes a scale, an offset or a clamp. */
static bool wants_table(const tw_lowering *l, const tw_node *node, const void *const *tables)
{
    int variables = 0;
    for (int i = 0; i < node->in_count; i++) {
        if (tables[i] && l->slots[node->in[i]->id].real.terms[0].value->op == TW_FX_TABLE)
            return true;
        variables += tables[i] != NULL;
    }
    if (node->op->role != TW_ROLE_ARITHMETIC)
        return node->op->role == TW_ROLE_ACTIVATION;
    return variables > 1 || tw_has_trait(node, TW_OP_NEVER_AFFINE) ||
           (tw_node_is(node, "Div") && tables[1]);
}

static tw_fx *look_up(tw_lowering *l, tw_fx *source, const double *entries)
{
    int32_t words[ENTRIES];
    for (int i = 0; i < ENTRIES; i++)
        words[i] = tw_round_to_word(entries[i]);
    tw_fx *index = tw_lower_scalar(l, TW_FX_ADD, source, -tw_fx_type_bounds(source->type).min);
    tw_fx *table = tw_fx_constant(&l->builder, TW_FX_I32, &(tw_shape){1, {ENTRIES}}, words);
    return tw_lower_checked(l, tw_fx_table(&l->builder, index, table));
}

static tw_real integer_table(tw_lowering *l, const tw_node *node, tw_fx *source, double *entries)
{
    tw_levels levels;
    if (!tw_lower_levels(l, node, &levels))
        return tw_real_integers(l, look_up(l, source, entries));
    double offset =
        tw_lower_dtype_range(node->out[0]->dtype).min - tw_fx_type_bounds(levels.type).min;
    for (int i = 0; i < ENTRIES; i++)
        entries[i] -= offset;
    tw_fx *bytes = tw_lower_retype(l, look_up(l, source, entries), levels.type);
    return tw_real_of(l, bytes, tw_number(l, 1), tw_number(l, offset));
}

static tw_real real_table(tw_lowering *l, const tw_tensor *tensor, tw_fx *source, double *entries)
{
    tw_range range = {0, 0}, infinities = {0, 0};
    for (int i = 0; i < ENTRIES; i++)
        tw_include_number(&range, &infinities, entries[i]);
    range = tw_lower_expected(l, tensor, tw_range_with_infinities(range, infinities));
    double unit = tw_wide_unit(tw_magnitude(range));
    for (int i = 0; i < ENTRIES; i++)
        entries[i] /= unit;
    return tw_real_from(l, (tw_fixed){look_up(l, source, entries), unit, 0, range});
}

bool tw_lower_as_table(tw_lowering *l, const tw_node *node)
{
    const void *tables[MAX_OPERANDS] = {0};
    tw_fx *source = is_elementwise(node) ? common_source(l, node, tables) : NULL;
    if (!source)
        return false;
    const tw_tensor *out = node->out[0];
    void *table = tw_lower_alloc(l, ENTRIES, tw_dtype_size(out->dtype));
    tw_lower_sample(l, node, tables, table, ENTRIES);
    l->slots[out->id].source = source;
    l->slots[out->id].table = table;
    if (!wants_table(l, node, tables))
        return false;

    double entries[ENTRIES];
    for (int i = 0; i < ENTRIES; i++)
        entries[i] = tw_element(out->dtype, table, i);
    tw_lower_define(l, out,
                    tw_dtype_is_real(out->dtype) ? real_table(l, out, source, entries)
                                                 : integer_table(l, node, source, entries));
    return true;
}

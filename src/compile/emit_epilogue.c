/*
 * A kernel's element-wise values as one inline function.
 *
 * PEs outside the tile compute too, on whatever their LRM holds. That is harmless except as a
 * table's index, so each value has bounds that hold even there, and an index is clamped unless
 * those fit.
 */
#include "compile/emit_kernel.h"

#include <inttypes.h>

#define LINE(...) tw_code_line(e->code, __VA_ARGS__)
#define TEXT(...) TW_TEXT(e->code, __VA_ARGS__)

typedef struct term {
    const char *text;
    bool is_number;
    tw_fx_bounds anywhere;
} term;

typedef struct epilogue_writer {
    const tw_emitter *e;
    term *terms; /* for each value of the epilogue */
} epilogue_writer;

static const struct {
    const char *function;
    bool commutes;
} operations[TW_FX_OP_COUNT] = {
    [TW_FX_ADD] = {"tw_add", true},    [TW_FX_SUB] = {"tw_sub", false},
    [TW_FX_MUL] = {"tw_mul", true},    [TW_FX_SADD] = {"tw_sadd", true},
    [TW_FX_SSUB] = {"tw_ssub", false}, [TW_FX_SMUL] = {"tw_smul", true},
    [TW_FX_SSRA] = {"tw_ssra", false}, [TW_FX_SRA] = {"tw_sra", false},
    [TW_FX_SLL] = {"tw_sll", false},   [TW_FX_DIV] = {"tw_div", false},
    [TW_FX_AND] = {"tw_and", true},    [TW_FX_MIN] = {"tw_min", true},
    [TW_FX_MAX] = {"tw_max", true},    [TW_FX_LESS] = {"tw_less", false},
    [TW_FX_EQUAL] = {"tw_equal", true}};

static const tw_fx_bounds unbounded = {INT32_MIN, INT32_MAX};

bool tw_has_epilogue(const tw_planned_kernel *kernel)
{
    return kernel->epilogue_count > (kernel->biased != NULL);
}

static int use_count(const tw_planned_kernel *kernel, const tw_fx *value, const tw_fx **user)
{
    int count = 0;
    for (int i = 0; i < kernel->epilogue_count; i++)
        for (int k = 0; k < kernel->epilogue[i]->in_count; k++)
            if (kernel->epilogue[i]->in[k] == value && kernel->epilogue[i] != kernel->biased) {
                *user = kernel->epilogue[i];
                count++;
            }
    return count;
}

bool tw_epilogue_reads(const tw_planned_kernel *kernel, const tw_leaf *leaf)
{
    const tw_fx *user;
    return leaf->value == kernel->root || use_count(kernel, leaf->value, &user) > 0;
}

tw_values tw_epilogue_numbers(tw_arena *arena, const tw_planned_kernel *kernel)
{
    tw_values numbers = {0};
    for (int i = 0; i < kernel->epilogue_count; i++) {
        const tw_fx *value = kernel->epilogue[i];
        for (int k = 0; value != kernel->biased && k < value->in_count; k++)
            if (tw_is_number(value->in[k]))
                tw_values_add(arena, &numbers, value->in[k]);
    }
    return numbers;
}

const char *tw_number_parameters(const tw_emitter *e, const char *list, const char *type)
{
    for (int i = 0; i < e->parameters.count; i++)
        list = tw_code_list(e->code, list, TEXT("%sc%d", type, i));
    return list;
}

static term number(const tw_emitter *e, const tw_fx *constant)
{
    int32_t value = tw_fx_element(constant, 0);
    int parameter = tw_values_find(&e->parameters, constant);
    return (term){parameter < 0 ? tw_code_number(e->code, value) : TEXT("c%d", parameter),
                  true,
                  {value, value}};
}

static term term_of(const epilogue_writer *w, const tw_fx *value)
{
    const tw_emitter *e = w->e;
    const tw_planned_kernel *kernel = e->kernel;
    if (tw_is_number(value))
        return number(e, value);
    if (value == kernel->source || value == kernel->biased)
        return (term){"sum", false, unbounded};
    for (int i = 0; i < kernel->epilogue_count; i++)
        if (kernel->epilogue[i] == value)
            return w->terms[i];
    const tw_leaf *leaf = tw_kernel_leaf(kernel, value, false);
    return (term){TEXT("in%d", (int)(leaf - kernel->leaves)), false,
                  tw_fx_type_bounds(kernel->operands[leaf->operand].packing)};
}

static const char *as_vector(const tw_emitter *e, term t)
{
    return t.is_number ? TEXT("tw_splat(%s)", t.text) : t.text;
}

/* Clamps to `limits` on the sides where `known` does not already keep within them. */
static term clamp(const tw_emitter *e, term x, tw_fx_bounds known, tw_fx_bounds limits)
{
    x.text = as_vector(e, x);
    x.is_number = false;
    if (known.min < limits.min) {
        x.text = TEXT("tw_max(%s, %" PRId32 ")", x.text, limits.min);
        x.anywhere =
            (tw_fx_bounds){tw_max(x.anywhere.min, limits.min), tw_max(x.anywhere.max, limits.min)};
    }
    if (known.max > limits.max) {
        x.text = TEXT("tw_min(%s, %" PRId32 ")", x.text, limits.max);
        x.anywhere =
            (tw_fx_bounds){tw_min(x.anywhere.min, limits.max), tw_min(x.anywhere.max, limits.max)};
    }
    return x;
}

static term look_up(const epilogue_writer *w, const tw_fx *value)
{
    const tw_emitter *e = w->e;
    const tw_fx *table = value->in[1];
    const tw_leaf *leaf = tw_kernel_leaf(e->kernel, table, true);
    term index = term_of(w, value->in[0]);
    index = clamp(e, index, index.anywhere, (tw_fx_bounds){0, (int32_t)table->shape.dims[0] - 1});
    return (term){TEXT("tw_lookup%s(in%d, %s)",
                       e->kernel->operands[leaf->operand].spread ? "_lrm" : "",
                       (int)(leaf - e->kernel->leaves), index.text),
                  false, table->bounds};
}

static const char *operands_text(const tw_emitter *e, tw_fx_op op, term x, term y)
{
    if (x.is_number && !y.is_number && operations[op].commutes)
        return TEXT("%s, %s", y.text, x.text);
    bool takes_number = op == TW_FX_SUB && !y.is_number;
    return TEXT("%s, %s", takes_number ? x.text : as_vector(e, x), y.text);
}

/* The product that an addition takes in with it, as one instruction. */
static const tw_fx *fused_product(const tw_planned_kernel *kernel, const tw_fx *sum)
{
    tw_values values = {kernel->epilogue, kernel->epilogue_count};
    for (int k = 0; sum->op == TW_FX_ADD && k < 2; k++) {
        const tw_fx *user, *product = sum->in[k];
        if (product->op == TW_FX_MUL && !tw_is_number(sum->in[!k]) &&
            tw_values_find(&values, product) >= 0 && use_count(kernel, product, &user) == 1)
            return product;
    }
    return NULL;
}

/* DMA fills only the low byte of each of its words. */
static bool is_byte_port(const tw_planned_kernel *kernel, const tw_fx *value)
{
    const tw_leaf *leaf = tw_kernel_leaf(kernel, value, false);
    return leaf && kernel->operands[leaf->operand].buffer->in_bytes;
}

static term compute(const epilogue_writer *w, const tw_fx *value)
{
    const tw_emitter *e = w->e;
    if (value->op == TW_FX_TABLE)
        return look_up(w, value);
    term in[3] = {0};
    tw_fx_bounds anywhere[3];
    for (int k = 0; k < value->in_count; k++) {
        in[k] = term_of(w, value->in[k]);
        anywhere[k] = in[k].anywhere;
    }
    if (value->op == TW_FX_NARROW && is_byte_port(e->kernel, value->in[0]))
        return (term){
            TEXT("tw_unpack_%s(%s, 0)", value->type == TW_FX_U8 ? "u8" : "i8", in[0].text), false,
            tw_fx_type_bounds(value->type)};
    if (value->op == TW_FX_NARROW)
        return clamp(e, in[0], value->in[0]->bounds, tw_fx_type_bounds(value->type));

    term result = {.anywhere = value->op == TW_FX_DIV ? unbounded
                                                      : tw_fx_elementwise_bounds(value, anywhere)};
    const tw_fx *product = fused_product(e->kernel, value);
    if (value->op == TW_FX_SELECT)
        result.text = TEXT("tw_select(%s, %s, %s)", as_vector(e, in[0]), as_vector(e, in[1]),
                           as_vector(e, in[2]));
    else if (product)
        result.text = TEXT(
            "tw_add_product(%s, %s)", in[value->in[0] == product].text,
            operands_text(e, TW_FX_MUL, term_of(w, product->in[0]), term_of(w, product->in[1])));
    else if (value->op == TW_FX_ADD && in[1].is_number && in[1].anywhere.min == 0)
        result.text = as_vector(e, in[0]);
    else
        result.text = TEXT("%s(%s)", operations[value->op].function,
                           operands_text(e, value->op, in[0], in[1]));
    return result;
}

static const char *parameters(const tw_emitter *e)
{
    const tw_planned_kernel *kernel = e->kernel;
    const char *list = kernel->source ? "tw_vec sum" : "";
    for (int i = 0; i < kernel->leaf_count; i++) {
        bool is_table = kernel->operands[kernel->leaves[i].operand].role == TW_OPERAND_TABLE;
        if (tw_epilogue_reads(kernel, &kernel->leaves[i]))
            list = tw_code_list(e->code, list,
                                TEXT("%sin%d", is_table ? "const void *" : "tw_vec ", i));
    }
    list = tw_number_parameters(e, list, "int32_t ");
    return *list ? list : "void";
}

void tw_emit_epilogue(const tw_emitter *e)
{
    const tw_planned_kernel *kernel = e->kernel;
    epilogue_writer w = {e, TW_NEW(e->code->arena, term, kernel->epilogue_count)};
    LINE("TW_INLINE tw_vec " TW_KERNEL_NAME "_element(%s)", parameters(e));
    LINE("{");
    for (int i = 0, named = 0; i < kernel->epilogue_count; i++) {
        const tw_fx *value = kernel->epilogue[i], *user;
        if (value == kernel->biased)
            continue;
        w.terms[i] = compute(&w, value);
        if (value == kernel->root) {
            LINE("return %s;", w.terms[i].text);
        } else if (use_count(kernel, value, &user) > 1 || fused_product(kernel, user) != value) {
            LINE("tw_vec v%d = %s;", named, w.terms[i].text);
            w.terms[i].text = TEXT("v%d", named++);
        }
    }
    LINE("}");
    LINE("%s", "");
}

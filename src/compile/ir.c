/* Builds expressions, in the simplest form that their operands allow. */
#include "compile/ir.h"

#include <string.h>

static tw_expr *new_expr(tw_ir_function *f, tw_expr expr)
{
    tw_expr *e = TW_NEW(f->arena, tw_expr, 1);
    *e = expr;
    return e;
}

const tw_expr *tw_ir_number(tw_ir_function *f, int64_t number)
{
    return new_expr(f, (tw_expr){TW_EXPR_SUM, .number = number});
}

static tw_expr *new_variable(tw_ir_function *f, const char *name, int registers)
{
    tw_variable *variable = TW_NEW(f->arena, tw_variable, 1);
    *variable = (tw_variable){.name = name, .registers = registers};
    return new_expr(f, (tw_expr){TW_EXPR_VARIABLE, .variable = variable});
}

const tw_expr *tw_ir_name(tw_ir_function *f, const char *name)
{
    tw_expr *known = tw_names_find(&f->variables, name);
    if (!known)
        tw_names_put(f->arena, &f->variables, name, known = new_variable(f, name, 0));
    return known;
}

const tw_expr *tw_ir_vector(tw_ir_function *f, const char *prefix, int registers)
{
    return new_variable(f, tw_arena_printf(f->arena, "%s%d", prefix, f->vectors++), registers);
}

const tw_expr *tw_ir_read(tw_ir_function *f, tw_variable *variable)
{
    return new_expr(f, (tw_expr){TW_EXPR_VARIABLE, .variable = variable});
}

const tw_expr *tw_ir_constant(tw_ir_function *f, int32_t number)
{
    *TW_PUSH(f->arena, f->constants, f->constant_count) = number;
    return new_expr(f, (tw_expr){TW_EXPR_CONSTANT, .number = f->constant_count - 1});
}

/* The sum must have room for the term's operands. */
static void accumulate(tw_expr *sum, const tw_expr *term, int64_t factor)
{
    if (factor == 0)
        return;
    if (term->kind != TW_EXPR_SUM) {
        sum->operands[sum->count] = term;
        sum->factors[sum->count++] = factor;
        return;
    }
    sum->number += factor * term->number;
    for (int i = 0; i < term->count; i++)
        accumulate(sum, term->operands[i], factor * term->factors[i]);
}

const tw_expr *tw_ir_add(tw_ir_function *f, const tw_expr *sum, const tw_expr *term, int64_t factor)
{
    term = term ? term : tw_ir_number(f, 1);
    int room = sum->count + term->count + 2;
    tw_expr *total =
        new_expr(f, (tw_expr){TW_EXPR_SUM, .operands = TW_NEW(f->arena, const tw_expr *, room),
                              .factors = TW_NEW(f->arena, int64_t, room)});
    accumulate(total, sum, 1);
    accumulate(total, term, factor);
    bool is_one_term = total->count == 1 && total->factors[0] == 1 && total->number == 0;
    return is_one_term ? total->operands[0] : total;
}

const tw_expr *tw_ir_apply(tw_ir_function *f, tw_expr_kind kind, const char *text,
                           const tw_expr *const *operands, int count)
{
    if (kind == TW_EXPR_OPERATOR && !strcmp(text, "/") && tw_ir_is_number(operands[1]) &&
        operands[1]->number == 1)
        return operands[0];
    const tw_expr **copy = TW_NEW(f->arena, const tw_expr *, count);
    for (int i = 0; i < count; i++)
        copy[i] = operands[i];
    return new_expr(f, (tw_expr){kind, text, .operands = copy, .count = count});
}

bool tw_ir_equal(const tw_expr *a, const tw_expr *b)
{
    if (a->kind != b->kind || a->variable != b->variable || a->number != b->number ||
        a->count != b->count || (a->text && strcmp(a->text, b->text) != 0))
        return false;
    for (int i = 0; i < a->count; i++)
        if ((a->factors && a->factors[i] != b->factors[i]) ||
            !tw_ir_equal(a->operands[i], b->operands[i]))
            return false;
    return true;
}

const tw_expr *tw_ir_replace(tw_ir_function *f, const tw_expr *e)
{
    if (e->variable && e->variable->replacement)
        return e->variable->replacement;
    if (e->count == 0)
        return e;
    if (e->kind == TW_EXPR_SUM) {
        const tw_expr *sum = tw_ir_number(f, e->number);
        for (int i = 0; i < e->count; i++)
            sum = tw_ir_add(f, sum, tw_ir_replace(f, e->operands[i]), e->factors[i]);
        return sum;
    }
    const tw_expr **operands = TW_NEW(f->arena, const tw_expr *, e->count);
    for (int i = 0; i < e->count; i++)
        operands[i] = tw_ir_replace(f, e->operands[i]);
    return tw_ir_apply(f, e->kind, e->text, operands, e->count);
}

tw_statement *tw_ir_append(tw_ir_function *f, tw_statements *list, tw_statement statement)
{
    tw_statement *added = TW_NEW(f->arena, tw_statement, 1);
    *added = statement;
    return *TW_PUSH(f->arena, list->items, list->count) = added;
}

/* The kernel IR as C. It decides nothing. */
#include "compile/ir.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define LINE(...) tw_code_line(p->code, __VA_ARGS__)
#define TEXT(...) TW_TEXT(p->code, __VA_ARGS__)

typedef struct ir_printer {
    const tw_ir_function *function;
    const bool *is_parameter;
    tw_code *code;
} ir_printer;

/* How tightly an expression holds together in C, from the loosest. */
typedef enum binding { LOOSE, COMPARED, ADDED, MULTIPLIED, WHOLE } binding;

static binding binding_of(const tw_expr *e)
{
    if (e->kind == TW_EXPR_SUM && e->count)
        return e->count == 1 && e->number == 0 ? MULTIPLIED : ADDED;
    if (e->kind != TW_EXPR_OPERATOR)
        return WHOLE;
    return strchr("/%", *e->text) ? MULTIPLIED : strchr("=<>", *e->text) ? COMPARED : LOOSE;
}

static const char *text_of(const ir_printer *p, const tw_expr *e);

static const char *enclosed(const ir_printer *p, const tw_expr *e, binding least)
{
    return binding_of(e) < least ? TEXT("(%s)", text_of(p, e)) : text_of(p, e);
}

static const char *sum_text(const ir_printer *p, const tw_expr *e)
{
    if (e->count == 0)
        return e->number == INT32_MIN ? "INT32_MIN" : TEXT("%" PRId64, e->number);
    const char *text = "";
    for (int i = 0; i < e->count; i++) {
        const char *sign = i ? " + " : "";
        if (e->factors[i] < 0)
            sign = i ? " - " : "-";
        text = TEXT("%s%s%s", text, sign, enclosed(p, e->operands[i], MULTIPLIED));
        if (llabs(e->factors[i]) != 1)
            text = TEXT("%s * %lld", text, llabs(e->factors[i]));
    }
    return e->number ? TEXT("%s %c %lld", text, e->number < 0 ? '-' : '+', llabs(e->number)) : text;
}

static const char *operator_text(const ir_printer *p, const tw_expr *e)
{
    binding own = binding_of(e);
    if (e->count == 3)
        return TEXT("%s ? %s : %s", enclosed(p, e->operands[0], COMPARED),
                    text_of(p, e->operands[1]), text_of(p, e->operands[2]));
    return TEXT("%s %s %s", enclosed(p, e->operands[0], own), e->text,
                enclosed(p, e->operands[1], own + 1));
}

static const char *text_of(const ir_printer *p, const tw_expr *e)
{
    switch (e->kind) {
    case TW_EXPR_SUM:
        return sum_text(p, e);
    case TW_EXPR_VARIABLE:
        return e->variable->name;
    case TW_EXPR_CONSTANT:
        if (p->is_parameter && p->is_parameter[e->number])
            return TEXT("c%d", (int)e->number);
        return tw_code_number(p->code, p->function->constants[e->number]);
    case TW_EXPR_OPERATOR:
        return operator_text(p, e);
    default: {
        const char *arguments = "";
        for (int i = 0; i < e->count; i++)
            arguments = tw_code_list(p->code, arguments, text_of(p, e->operands[i]));
        return TEXT("%s(%s)", e->text, arguments);
    }
    }
}

static const char *declaration(const ir_printer *p, const tw_statement *s)
{
    const tw_variable *v = s->variable;
    if (v->registers)
        return v->registers > 1 ? TEXT("tw_vec%d %s", v->registers, v->name)
                                : TEXT("tw_vec %s", v->name);
    return TEXT("%s%s%s", s->text, strchr(s->text, '*') ? "" : " ", v->name);
}

static void print_loop_head(const ir_printer *p, const tw_statement *loop)
{
    const char *counter = loop->variable->name;
    if (loop->copies > 1)
        LINE("#pragma unroll %d", loop->copies);
    else
        LINE("#pragma nounroll");
    LINE("for (%s = %s; %s < %s; %s%s) {", declaration(p, loop), text_of(p, loop->start), counter,
         text_of(p, loop->value), counter,
         loop->step == 1 ? "++" : TEXT(" += %" PRId64, loop->step));
}

static void print_statements(const ir_printer *p, const tw_statements *list)
{
    for (int i = 0; i < list->count; i++) {
        const tw_statement *s = list->items[i];
        switch (s->kind) {
        case TW_STATEMENT_DEFINE:
            LINE("%s = %s;", declaration(p, s), text_of(p, s->value));
            continue;
        case TW_STATEMENT_ASSIGN:
            LINE("%s = %s;", s->variable->name, text_of(p, s->value));
            continue;
        case TW_STATEMENT_DO:
            LINE("%s;", text_of(p, s->value));
            continue;
        case TW_STATEMENT_LINE:
            LINE("%s", s->text);
            continue;
        case TW_STATEMENT_LOOP:
            print_loop_head(p, s);
            break;
        case TW_STATEMENT_IF:
            LINE("if (%s) {", text_of(p, s->value));
        }
        print_statements(p, &s->body);
        if (s->otherwise.count) {
            LINE("} else {");
            print_statements(p, &s->otherwise);
        }
        LINE("}");
    }
}

void tw_ir_print(const tw_ir_function *f, const bool *is_parameter, tw_code *code)
{
    const ir_printer *p = &(ir_printer){f, is_parameter, code};
    const char *parameters = f->parameters;
    for (int i = 0; is_parameter && i < f->constant_count; i++)
        if (is_parameter[i])
            parameters = tw_code_list(code, parameters, TEXT("int32_t c%d", i));
    LINE("/* %s */", f->summary);
    LINE("TW_KERNEL void " TW_KERNEL_NAME "(%s)", parameters);
    LINE("{");
    print_statements(p, &f->body);
    LINE("}");
}

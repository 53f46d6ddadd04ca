/*
 * The kernel IR: a kernel's function as a tree of loops, conditions and statements. The values are
 * scalars, or groups of vector registers, and the operations are those of the device library.
 * Everything here allocates, and so runs inside the guard of the function's arena.
 */
#ifndef TW_COMPILE_IR_H
#define TW_COMPILE_IR_H

#include "base/names.h"
#include "compile/code.h"

#include <stdbool.h>

typedef struct tw_expr tw_expr;

typedef struct tw_variable {
    const char *name;
    int registers; /* of the vector unit; 0 for a scalar */

    /* Notes that a pass makes for itself. */
    bool varies;
    int last_use;
    const tw_expr *replacement;
} tw_variable;

typedef enum tw_expr_kind {
    TW_EXPR_SUM, /* `number`, plus each operand times its factor */
    TW_EXPR_VARIABLE,
    TW_EXPR_CONSTANT, /* entry `number` of the function's constants */
    TW_EXPR_CALL,
    TW_EXPR_OPERATOR /* of C, between two operands, or "?" with three */
} tw_expr_kind;

struct tw_expr {
    tw_expr_kind kind;
    const char *text;
    tw_variable *variable;
    int64_t number;
    const tw_expr **operands;
    int64_t *factors;
    int count;
};

typedef enum tw_statement_kind {
    TW_STATEMENT_DEFINE,
    TW_STATEMENT_ASSIGN,
    TW_STATEMENT_DO,
    TW_STATEMENT_LOOP, /* the variable goes from `start` to before `value`, by `step` */
    TW_STATEMENT_IF,
    TW_STATEMENT_LINE /* of C, which names nothing that a pass changes */
} tw_statement_kind;

/* What the passes may do with a definition. */
typedef enum tw_motion {
    TW_STAYS,
    TW_IS_PURE,     /* it may go wherever its operands are known */
    TW_IS_STREAMED, /* likewise; it comes from L2 through the lanes of the MACs */
    TW_IS_PRODUCTS  /* it keeps the MACs busy, and reads no vector */
} tw_motion;

typedef struct tw_statements {
    struct tw_statement **items;
    int count;
} tw_statements;

typedef struct tw_statement {
    tw_statement_kind kind;
    const char *text; /* a scalar variable's type, or the line */
    tw_variable *variable;
    const tw_expr *value;
    tw_motion motion;
    tw_statements body, otherwise;

    const tw_expr *start;
    int64_t step;
    int registers;        /* that a loop may keep in use, if passes are to move its statements */
    bool overlaps;        /* its products should run beside the rest of the turn before */
    int64_t most_turns;   /* of a loop that may be unrolled */
    int64_t turns_in_all; /* of the same, each time that the program runs */
    int copies;           /* of the body that clang is to make */
} tw_statement;

typedef struct tw_ir_function {
    tw_arena *arena;
    const char *name; /* once it has been printed */
    const char *summary, *parameters;
    tw_statements body;
    tw_names variables;
    int vectors; /* how many have been named */
    /* Numbers in which kernels may differ and still share the function. */
    int32_t *constants;
    int constant_count;
    /* Its parameters `first` and `last` are steps, which this many cores share in whole units. */
    int cores;
    int64_t steps_in_unit;
} tw_ir_function;

/* ir.c */

const tw_expr *tw_ir_number(tw_ir_function *f, int64_t number);
/* The one scalar of that name. */
const tw_expr *tw_ir_name(tw_ir_function *f, const char *name);
/* A new variable, whose name starts with `prefix`. */
const tw_expr *tw_ir_vector(tw_ir_function *f, const char *prefix, int registers);
const tw_expr *tw_ir_read(tw_ir_function *f, tw_variable *variable);
const tw_expr *tw_ir_constant(tw_ir_function *f, int32_t number);
/* sum + term * factor, where a NULL term stands for 1. */
const tw_expr *tw_ir_add(tw_ir_function *f, const tw_expr *sum, const tw_expr *term,
                         int64_t factor);
const tw_expr *tw_ir_apply(tw_ir_function *f, tw_expr_kind kind, const char *text,
                           const tw_expr *const *operands, int count);

#define TW_IR_OPERANDS(...) \
    (const tw_expr *[]){__VA_ARGS__}, sizeof((const tw_expr *[]){__VA_ARGS__}) / sizeof(tw_expr *)
#define TW_IR_CALL(f, name, ...) tw_ir_apply(f, TW_EXPR_CALL, name, TW_IR_OPERANDS(__VA_ARGS__))
#define TW_IR_OPERATOR(f, sign, ...) \
    tw_ir_apply(f, TW_EXPR_OPERATOR, sign, TW_IR_OPERANDS(__VA_ARGS__))

static inline bool tw_ir_is_number(const tw_expr *e)
{
    return e->kind == TW_EXPR_SUM && e->count == 0;
}

bool tw_ir_equal(const tw_expr *a, const tw_expr *b);
/* With each variable's replacement, if it has one, in its place. */
const tw_expr *tw_ir_replace(tw_ir_function *f, const tw_expr *e);

tw_statement *tw_ir_append(tw_ir_function *f, tw_statements *list, tw_statement statement);

/* ir_print.c */

/* Stands for the function's name, so that kernels which differ only in it have the same text. */
#define TW_KERNEL_NAME "@"

/* The constants that `is_parameter` marks become the last parameters. NULL marks none. */
void tw_ir_print(const tw_ir_function *f, const bool *is_parameter, tw_code *code);

/* ir_passes.c */

/* Narrows the function's steps to those of the core that runs it. */
void tw_ir_share(tw_ir_function *f);
/* Starts streamed loads at the top of their turn, so that nothing waits for them. */
void tw_ir_prefetch(tw_ir_function *f);
/* Keeps in registers what every turn of a loop would compute again. */
void tw_ir_hoist(tw_ir_function *f);
/* Starts each turn's products a turn early, where a loop asks for that. */
void tw_ir_pipeline(tw_ir_function *f);
/* Drops loops of one turn, and chooses how many copies of a short body pay. */
void tw_ir_unroll(tw_ir_function *f);

#endif

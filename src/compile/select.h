/* A kernel's prologue and epilogue as operations of the device library, on one element at a time.
 */
#ifndef TW_COMPILE_SELECT_H
#define TW_COMPILE_SELECT_H

#include "compile/plan.h"

typedef enum tw_term_kind {
    TW_TERM_SUM, /* what the kernel's source gives */
    TW_TERM_LEAF,
    TW_TERM_RESULT, /* of an operation */
    TW_TERM_NUMBER, /* one of the model's, which is apt to differ from layer to layer */
    TW_TERM_LITERAL
} tw_term_kind;

typedef struct tw_lane_term {
    tw_term_kind kind;
    int index; /* of the leaf or the operation */
    int32_t number;
} tw_lane_term;

/* Beside the primitives: a product that is added to the first term, and a number in every PE. */
enum { TW_ADD_PRODUCT = TW_FX_OP_COUNT, TW_SPLAT, TW_OPERATION_COUNT };

typedef struct tw_operation {
    int op;
    tw_lane_term in[3];
    int in_count;
    const tw_operand *table;
} tw_operation;

typedef struct tw_lane_program {
    tw_operation *operations;
    int count, prologue_count; /* the latter are the first */
    tw_lane_term term;         /* what those give */
    tw_lane_term result;       /* a packed output saturates it */
    bool *reads_leaf;

    double cycles, term_cycles;
    int late_results, table_reads; /* the latter from the LRM */
    /* The most values that are alive at once: if leaves are loaded as they are needed, and if the
     * streamed ones are loaded first. */
    int values, values_when_prefetched;
    int streamed_leaves;
} tw_lane_program;

static inline bool tw_term_is_vector(tw_lane_term term)
{
    return term.kind <= TW_TERM_RESULT;
}

/* The name of its function in the device library. */
const char *tw_operation_function(const tw_operation *operation);

/* Also chooses which tables every PE gets a copy of. */
void tw_select_operations(const tw_plan *plan, tw_planned_kernel *kernel);

#endif

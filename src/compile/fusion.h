/*
 * Which values are stored, and which live only in registers. A group is one stored value, its root,
 * with the element-wise values of the same shape that only it needs, and at most one source: a
 * contraction, reduction, window or gather, whose epilogue the rest becomes. A reduction also takes
 * in the 32-bit work that makes its terms, as its prologue.
 */
#ifndef TW_COMPILE_FUSION_H
#define TW_COMPILE_FUSION_H

#include "fixed/fixed.h"

/* What the kernels that read an 8-bit value want of it, if not to be packed along some axis. */
enum { TW_PACKING_ANY = -2 };

typedef struct tw_usage {
    bool stored;
    const tw_fx *user; /* its first */
    int user_count;
    int packing;         /* an axis, TW_WIDE or TW_PACKING_ANY */
    int port;            /* the first output that this value is, or -1 */
    int64_t needed_from; /* the least position at which it matters: see caches.h */
    const tw_fx *mover;  /* a concatenation that uses it, or else data movement that alone does */
} tw_usage;

typedef struct tw_values {
    const tw_fx **items;
    int count;
} tw_values;

typedef struct tw_group {
    const tw_fx *root, *source;
    tw_values prologue, epilogue; /* operands first */
    tw_values inputs, tables;
} tw_group;

/* The value's place in the list, or -1. */
int tw_values_find(const tw_values *list, const tw_fx *value);
/* Unless it is there already. */
void tw_values_add(tw_arena *arena, tw_values *list, const tw_fx *value);

/* An entry for each value. Call inside the arena's guard. */
tw_usage *tw_analyze_usage(tw_arena *arena, const tw_fx_graph *graph);

static inline bool tw_is_source(const tw_fx *value)
{
    return value->op == TW_FX_GATHER ||
           (value->in_count && !tw_fx_is_elementwise(value->op) && !tw_fx_is_movement(value->op) &&
            value->op != TW_FX_CUSTOM);
}

static inline bool tw_is_reduction(const tw_fx *value)
{
    return value->op == TW_FX_REDUCE_SUM || value->op == TW_FX_REDUCE_MAX ||
           value->op == TW_FX_REDUCE_MIN;
}

static inline bool tw_is_number(const tw_fx *value)
{
    return value->op == TW_FX_CONSTANT && tw_shape_count(&value->shape) == 1;
}

/* Whether every part of a concatenation starts at a word when `axis` is packed. */
bool tw_concat_can_pack(const tw_fx *concat, int axis);

#endif

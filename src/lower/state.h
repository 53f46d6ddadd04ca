/* What the files of the lowering driver share. Operators use lower.h and real.h. */
#ifndef TW_LOWER_STATE_H
#define TW_LOWER_STATE_H

#include "lower/real.h"
#include "quant/relevance.h"

/* Each says more than the one before. */
typedef enum tw_sign_knowledge {
    TW_SIGN_UNEXAMINED,
    TW_MAY_BE_NEGATIVE,
    TW_NEVER_NEGATIVE,
    TW_HAS_LOGARITHM /* that follows from its operands, and is more precise than its own integers */
} tw_sign_knowledge;

/* All that is known of one tensor. */
typedef struct tw_slot {
    bool is_constant, is_defined;
    const void *data;       /* of a constant, once it is evaluated */
    tw_relevance relevance; /* beyond what matters, `real` may saturate */
    tw_real real;
    tw_fixed flat;            /* from tw_lower_flat */
    tw_fixed moved;           /* from tw_lower_operand, so that several moves share one epilogue */
    struct tw_digits *digits; /* of a wide operand of contractions */
    int origin;

    /* For the check, where a contraction has to round it to bytes: their step, and their reach. */
    double operand_step;
    tw_range operand_range;

    /* What its readers will want, found before anything is lowered. */
    const tw_levels *destination;
    bool prefers_signed;

    /* When it is a function of some bytes: those, and its element for each of their 256 values. */
    tw_fx *source;
    const void *table;

    /* For logarithms.c, once a reader has asked. */
    tw_sign_knowledge sign;
    tw_fx *logarithm;
} tw_slot;

struct tw_lowering {
    const tw_graph *graph;
    const tw_ranges *ranges;
    const tw_observer *observer;
    tw_fx_builder builder;
    tw_arena scratch;
    tw_slot *slots; /* by tensor id */
    tw_fx *stand_in;
};

/* A value that is this many times its expected range is a mask that has saturated. */
enum { TW_MASK_DEPTH = 8 };

/* Makes the lowering fail, unless it has already. */
void tw_lower_fail(tw_lowering *l, tw_status status, const char *reason);

/* Lowers into l->builder.graph, and then calls `inspect`, if there is one, with the slots intact.
 */
tw_status tw_lower_graph(tw_lowering *l, tw_status (*inspect)(tw_lowering *, void *, tw_error *),
                         void *context, tw_error *err);

/* flatten.c: a tensor gives up headroom where readers magnify a part that would keep too few bits.
 */
int tw_bits_for_detail(const tw_relevance *known, double magnitude, int most);

/* ports.c */
void tw_lower_input(tw_lowering *l, const tw_tensor *tensor);
void tw_lower_output(tw_lowering *l, const tw_tensor *tensor);

/* table.c: notes a node that is a function of some bytes. True if it is now a table. */
bool tw_lower_as_table(tw_lowering *l, const tw_node *node);

/* logarithms.c: true if it has lowered a node by way of logarithms. */
bool tw_lower_by_logarithms(tw_lowering *l, const tw_node *node);

/* Slots past those of the tensors: seven for byte_passes.c, and two for tw_lower_on. */
enum { TW_PASS_SLOTS = 7, TW_SPARE_SLOTS = TW_PASS_SLOTS + 2 };

/* A tensor that is in no graph, and so has no range, readers or destination. */
tw_tensor *tw_lower_stand_in(tw_lowering *l, const tw_shape *shape, int spare);

/* What a node with one result gives when `x` takes the place of an operand. */
tw_real tw_lower_on(tw_lowering *l, const tw_node *node, int index, tw_real x);

/* byte_passes.c: contractions with operands of more than 8 bits. */
bool tw_needs_passes(const tw_lowering *l, const tw_node *node);
tw_status tw_lower_in_passes(tw_lowering *l, const tw_node *node, tw_error *err);

/* rescale.c */

/* What the constants' own rounding may add to the error of a result, for values up to `reach`. */
typedef struct tw_allowance {
    double reach;
    double units; /* of the result */
    double steps; /* of the value, if that is more */
} tw_allowance;

/* value * ratio + offset, rounded. */
tw_fx *tw_rescale(tw_lowering *l, tw_fx *value, const tw_numbers *ratio, const tw_numbers *offset,
                  tw_allowance allowed);

/* Whether one MUL does for `ratio`. */
bool tw_is_whole_ratio(const tw_numbers *ratio, tw_allowance allowed);

/* Adding a constant to a contraction is free: its sums start from there. */
static inline bool tw_is_contraction(const tw_fx *value)
{
    return value->op == TW_FX_CONV || value->op == TW_FX_MATMUL;
}

#endif

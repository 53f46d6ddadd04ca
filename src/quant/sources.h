/*
 * The sources of a quantized graph's error: each place where it rounds. A source can be switched
 * off, by giving its readers the value from before the rounding, and so its harm can be measured.
 * Everything here runs inside the arena's guard.
 */
#ifndef TW_QUANT_SOURCES_H
#define TW_QUANT_SOURCES_H

#include "quant/traits.h"

/* An operand that is either its float value or its rounded one. */
typedef struct tw_switch {
    tw_node *node; /* NULL for none */
    int index;
    tw_tensor *exact, *rounded;
} tw_switch;

/* An activation's QuantizeLinear and its DequantizeLinear. */
typedef struct tw_qdq_pair {
    tw_node *quantize, *dequantize;
    tw_switch *readers;
    int reader_count;
    int bits; /* 8 or 16; 32 when no reader gets the rounded value */
    bool is_equalized;
    /* It has the levels of earlier pairs, as after a move, and so adds no error of its own. */
    bool follows;
} tw_qdq_pair;

/* A contraction's constant operand. */
typedef struct tw_constant_operand {
    tw_weights shape; /* with no data if it has no channels, and so one scale */
    tw_switch weights, bias;
    int bits;
    tw_tensor *corrected_bias; /* or NULL */
} tw_constant_operand;

/* A pair, and then those that follow it. A Concat's result is in the family of each part. */
typedef struct tw_pair_family {
    tw_qdq_pair **pairs;
    int count;
} tw_pair_family;

/* One or the other. */
typedef struct tw_error_source {
    tw_pair_family family;
    tw_constant_operand *operand;
} tw_error_source;

typedef struct tw_error_sources {
    tw_qdq_pair *pairs;
    tw_constant_operand *operands;
    tw_error_source *items; /* the activations in the graph's order, and then the constants */
    int pair_count, operand_count, count;
} tw_error_sources;

/* While the weights are still float. Gives each Conv and Gemm a bias. */
void tw_note_constant_operands(tw_error_sources *sources, tw_graph *graph, tw_arena *arena);

/* Once the graph is quantized. Without the call above, it finds only the activations. */
void tw_find_error_sources(tw_error_sources *sources, tw_graph *graph, tw_arena *arena);

/* Makes the graph the quantized model. */
void tw_round_all(const tw_error_sources *sources, bool with_corrected_biases);
/* Makes it the float model, but for the sources from `first` to before `end`. */
void tw_round_only(const tw_error_sources *sources, int first, int end);

static inline bool tw_switch_is_contracted(const tw_switch *reader)
{
    return tw_has_role(reader->node, TW_ROLE_CONTRACTION) && reader->index < 2;
}

/* The model's node that computes a tensor, before any factors of the quantizer's own. Or NULL. */
const tw_node *tw_computing_layer(const tw_tensor *tensor);

/* The constant operand that a contraction has beside this reader's, or NULL. */
tw_constant_operand *tw_weights_beside(const tw_error_sources *sources, const tw_switch *reader);

#endif

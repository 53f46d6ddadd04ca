/* The number formats that the options ask for, node by node. */
#ifndef TW_QUANT_PRECISION_H
#define TW_QUANT_PRECISION_H

#include "quant/quantize.h"

typedef struct tw_precision {
    bool symmetric;
    tw_names narrow_nodes; /* those whose weights get 4 bits */
    int activation_bits;   /* of the chosen nodes */
    tw_names chosen_nodes;
    bool chooses_all;
    bool is_automatic; /* for the other nodes */
} tw_precision;

/* Fails when no node can take what is asked for. Inside the arena's guard. */
tw_status tw_choose_precision(const tw_graph *graph, const tw_quant_options *options,
                              tw_arena *arena, tw_precision *out, tw_error *err);

int tw_weight_bits(const tw_precision *precision, const tw_node *node);
/* Of what a node reads and computes: 8 or 16, or 0 if that is left to the quantizer. */
int tw_activation_bits(const tw_precision *precision, const tw_node *node);

#endif

/* Which tensors are quantized, and which of their readers see the quantized value. */
#ifndef TW_QUANT_PLACEMENT_H
#define TW_QUANT_PLACEMENT_H

#include "quant/grid.h"

typedef struct tw_site {
    bool precise;        /* some reader needs more than 8 bits, and gets the float tensor */
    bool quantized;      /* it has a QuantizeLinear and a DequantizeLinear */
    bool required;       /* a contraction reads these bytes, at once or after they are moved */
    bool is_narrow_part; /* cut from a tensor of a far wider range, before that is rounded */
    const tw_function *function; /* that it is the input of, or is computed in */
    tw_grid grid;
} tw_site;

/* Both allocate from `arena`, inside its guard. */

/*
 * Sites by tensor id. They have no grids yet. Without a `survey` and its `ranges` they follow from
 * the graph's structure alone; with one, some of those are spared, and no other is added.
 */
tw_site *tw_place(const tw_graph *graph, const tw_statistics *survey, const tw_ranges *ranges,
                  tw_arena *arena);

/* Gives each quantized site its grid, from a survey that has its histogram. */
tw_status tw_assign_grids(const tw_graph *graph, tw_site *sites, const tw_statistics *survey,
                          const tw_quant_options *options, tw_arena *arena, tw_error *err);

/* Whether input `index` of the node is to be the dequantized value. */
bool tw_reads_quantized(const tw_site *sites, const tw_node *node, int index);

#endif

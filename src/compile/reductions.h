/* Rewrites a reduction as reductions of one axis each, cut so that they keep the PEs busy. */
#ifndef TW_COMPILE_REDUCTIONS_H
#define TW_COMPILE_REDUCTIONS_H

#include "compile/sink.h"
#include "machine/hardware.h"

typedef struct tw_reducer {
    tw_sinking graph;
    const tw_hardware *hw;
    /* For each value of the old graph. */
    unsigned *multiplied_axes; /* a bit for each along which a matrix product sums it */
    struct tw_long_sum *sums;  /* of its high and its low bits */
} tw_reducer;

tw_reducer tw_reducer_open(tw_fx_builder *b, const tw_fx_graph *source, const tw_hardware *hw);

/* `r->graph.built` must be set. */
tw_fx *tw_rewrite_reduction(tw_reducer *r, const tw_fx *reduction);

#endif

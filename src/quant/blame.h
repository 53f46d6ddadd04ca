/* Which of a quantized model's activations do most harm at its outputs. */
#ifndef TW_QUANT_BLAME_H
#define TW_QUANT_BLAME_H

#include "graph/graph.h"

typedef struct tw_blame {
    const char *layer;  /* computes the tensor, or else reads it: for --activation-bits-match */
    const char *tensor; /* before it is rounded */
    int bits;
    double snr_db; /* of the worst output, with this rounding alone */
} tw_blame;

/*
 * Gives up to `most`, the worst first, and leaves out those that do next to nothing. Each takes a
 * few evaluations of the graph, whose operands are switched meanwhile. The model must be one of
 * ours: other quantizers leave a Relu's work to the rounding. Inside the arena's guard.
 */
tw_status tw_blame_roundings(tw_graph *quantized, void **const *samples, int sample_count, int most,
                             const tw_observer *observer, tw_arena *arena, tw_blame **out,
                             int *count, tw_error *err);

#endif

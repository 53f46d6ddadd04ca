/*
 * The judge of the lowering. It evaluates the fixed-point graph, reads each tensor back as real
 * numbers, and compares it with what its node's float evaluation makes of the node's own inputs,
 * read back in the same way. Errors do not pile up, so each layer answers for its own alone.
 */
#ifndef TW_LOWER_CHECK_H
#define TW_LOWER_CHECK_H

#include "graph/graph.h"
#include "quant/ranges.h"

/* Counts are over all samples. Tensors are those of the graph that was checked. */
typedef struct tw_layer_check {
    int layers;          /* that were compared */
    int64_t wraps;       /* results of element-wise primitives that wrapped, and not on purpose */
    int64_t saturations; /* results that stopped at the end of 32 bits, or of a tensor's levels */

    const tw_tensor *first_off; /* NULL when every layer is within its rounding */
    tw_error failure;           /* says which, and by how much */

    /* Only when errors are traced: where the ratio against the quantized model falls most. */
    const tw_tensor *steepest;
    double drop_db;
} tw_layer_check;

/*
 * A sample is an array for each input, as for tw_graph_eval. A layer that is off is no error.
 * `traces_errors` also follows the errors as they pile up, which takes twice as long.
 */
tw_status tw_lower_check(const tw_graph *graph, const tw_ranges *ranges,
                         const void *const *const *samples, int sample_count, bool traces_errors,
                         const tw_observer *observer, tw_layer_check *out, tw_error *err);

/* Of the node or input that a tensor comes from. Quantizing is the end of the layer before it. */
const char *tw_layer_name(const tw_tensor *tensor);

#endif

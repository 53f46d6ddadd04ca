/* A float graph to a standard QDQ one, with the ranges that fixed point needs. */
#ifndef TW_QUANT_QUANTIZE_H
#define TW_QUANT_QUANTIZE_H

#include "data/samples.h"
#include "quant/ranges.h"

struct tw_repair;

/* How much of a tensor's calibrated range its 8 bits cover. */
typedef enum tw_range_method {
    TW_RANGE_LEAST_ERROR, /* what gives the least squared error */
    TW_RANGE_MIN_MAX,     /* all of it */
    TW_RANGE_PERCENTILE   /* all but the tails */
} tw_range_method;

typedef struct tw_quant_options {
    bool symmetric; /* activations have zero point 0, and are int8 if they can be negative */
    tw_range_method method;
    double percentile;                 /* for TW_RANGE_PERCENTILE: above 50, at most 100 */
    int weight_bits;                   /* 8 or 4 */
    const char *weight_bits_match;     /* a pattern of the nodes that get them, or NULL for all */
    int activation_bits;               /* 8 or 16; or 0, to find where 8 will not do */
    const char *activation_bits_match; /* likewise. Other nodes are then as with 0 */
    bool has_only_noise;               /* for samples, which cannot tell where 8 bits will not do */
    int threads; /* 0 for all of the host's cores. The result does not depend on it */
} tw_quant_options;

/*
 * True when a simplified graph quantizes activations already. It is then lowered as it is, with
 * ranges from its .tranges file, from tw_calibrate_ranges or, failing those, from its scales.
 */
bool tw_graph_is_quantized(const tw_graph *graph);

/*
 * Rewrites a simplified graph in place, reading `samples` once to their end. They must be in the
 * order, dtypes and shapes of the graph's inputs. After a failure the graph can only be freed.
 * `repair` may hold a target, and gets the outcome.
 */
tw_status tw_quantize(tw_graph *graph, tw_samples *samples, const tw_quant_options *options,
                      struct tw_repair *repair, const tw_observer *observer, tw_ranges **ranges,
                      tw_error *err);

/* Drops what no output needs, and raises the opset if 16 bits or groups need it. Part of the above.
 */
tw_status tw_finish_quantized(tw_graph *graph, tw_error *err);

/* Only measures the range of every tensor, of a float or a quantized graph. */
tw_status tw_calibrate_ranges(const tw_graph *graph, tw_samples *samples, int threads,
                              const tw_observer *observer, tw_ranges **ranges, tw_error *err);

#endif

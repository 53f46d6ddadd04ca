/* What the files of the repair share. */
#ifndef TW_QUANT_REPAIR_STATE_H
#define TW_QUANT_REPAIR_STATE_H

#include "quant/repair.h"

enum { TW_REPAIR_SAMPLES = 16, TW_REPAIR_PROBES = 4 };

/* An operand that can be switched between its float value and its rounded one. */
typedef struct tw_switch {
    tw_node *node; /* NULL for none */
    int index;
    tw_tensor *exact, *rounded;
} tw_switch;

/* A contraction with constant weights. */
typedef struct tw_repair_layer {
    tw_weights shape;
    tw_switch weights, bias;
    int bits;
    double *means;        /* of the float result, by sample and channel; NULL if too few to tell */
    double *shifts;       /* likewise: how far the quantized model's were from them */
    tw_tensor *corrected; /* the bias that makes up for that */
} tw_repair_layer;

/* A QuantizeLinear and its DequantizeLinear. */
typedef struct tw_qdq_pair {
    tw_node *quantize, *dequantize;
    tw_switch *readers;
    int reader_count;
    bool follows; /* it takes bytes that were only moved, and so adds no error of its own */
    bool is_equalized, is_wide;
} tw_qdq_pair;

/* A source of error: one or the other. */
typedef struct tw_error_source {
    tw_qdq_pair *rounding;
    tw_repair_layer *layer;
} tw_error_source;

struct tw_repairer {
    tw_graph *graph;
    tw_arena *scratch;
    const tw_calibration *calibration;
    const tw_statistics *survey;
    bool symmetric;
    tw_ranges *ranges;
    tw_repair *repair;

    int float_tensor_count; /* the two tables below are by the ids of these */
    tw_repair_layer **layer_of_result;
    tw_qdq_pair **rounding_of;
    tw_repair_layer *layers;
    tw_qdq_pair *roundings;
    tw_error_source *sources;
    int layer_count, rounding_count, source_count;

    /* By sample, then by output. */
    void **expected[TW_REPAIR_SAMPLES], **actual[TW_REPAIR_SAMPLES];
    double *signals[TW_REPAIR_SAMPLES]; /* what noise is measured by; 0 where it is not judged */
    /* The samples on which single sources are tried, and their outputs with every source off. */
    int probes[TW_REPAIR_PROBES], probe_count;
    void **unrounded[TW_REPAIR_PROBES];
    uint64_t evaluations;
};

/* repair_sources.c */

void tw_find_layers(tw_repairer *r, const tw_precision *choice);
void tw_find_error_sources(tw_repairer *r);
/* Makes the graph the quantized model, as repaired so far. */
void tw_round_all(tw_repairer *r, bool with_corrected_biases);
/* Makes it the float model, but for these sources. */
void tw_round_only(tw_repairer *r, int first, int end);

/* repair_actions.c */

/* Roughly what the source's next repair adds to a run, in operations. */
double tw_repair_cost(const tw_repairer *r, const tw_error_source *source);
/* Sets `*is_final` when the source has no error left to speak of. */
tw_status tw_repair_source(tw_repairer *r, const tw_error_source *source, bool *is_final,
                           tw_error *err);

/* repair_trials.c. An error is the sum, over the outputs, of noise over signal. */

typedef struct tw_trial {
    double worst_db;
    double errors[TW_REPAIR_SAMPLES];
} tw_trial;

tw_status tw_try_float(tw_repairer *r, tw_error *err);
tw_status tw_try_quantized(tw_repairer *r, bool with_corrected_biases, tw_trial *out,
                           tw_error *err);
/* Picks the samples that fared worst. */
tw_status tw_choose_probes(tw_repairer *r, const tw_trial *trial, tw_error *err);
tw_status tw_try_sources(tw_repairer *r, int first, int end, double *error, tw_error *err);
/* Sets each layer's `corrected`, for the model as it is now. */
tw_status tw_fit_biases(tw_repairer *r, tw_error *err);

#endif

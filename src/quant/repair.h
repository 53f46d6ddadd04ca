/* Gives more bits where the options ask for them, where 8 ruin the outputs, and for a target. */
#ifndef TW_QUANT_REPAIR_H
#define TW_QUANT_REPAIR_H

#include "quant/calibrate.h"
#include "quant/placement.h"
#include "quant/precision.h"

typedef struct tw_repair_step {
    const char *layer;
    const char *action; /* as in the report */
} tw_repair_step;

/* They last as long as the graph. */
typedef struct tw_repair_steps {
    tw_repair_step *items;
    int count;
} tw_repair_steps;

/*
 * Fills `outputs[i]` with what the fixed-point form of `graph` gives for example i, in the types of
 * the graph's outputs. The graph is neither pruned nor simplified.
 */
typedef tw_status (*tw_fixed_evaluator)(const void *context, const tw_graph *graph,
                                        const tw_ranges *ranges, const tw_example *examples,
                                        void **const *outputs, int count, tw_error *err);

typedef struct tw_repair {
    /* The caller's to set. Without a target, which is then 0, the other three are not needed. */
    double target_db;
    const tw_graph *real; /* the float model, as it was given */
    tw_fixed_evaluator evaluate_fixed;
    const void *context;

    tw_repair_steps unasked; /* where 8 bits would not do */

    /* On the way from there to the target. */
    tw_repair_steps steps;
    double before_db, after_db; /* of the worst output, in fixed point */
    int sample_count;
    bool corrects_biases;
    tw_bytes plain;     /* the model before, unpruned, if it has changed. The caller frees it */
    bool prefers_plain; /* the changes did no good, and the rest speaks of `plain` */
} tw_repair;

typedef struct tw_repairer tw_repairer;

/* How many examples the calibration is to keep. */
int tw_examples_wanted(const tw_graph *graph, const tw_precision *choice, const tw_repair *repair);

/* These run inside the guards of the graph's arena and of `scratch`. */

/* While the graph is still all float, to note its weights. `unclipped` may be NULL. */
tw_repairer *tw_repair_begin(tw_graph *graph, const tw_statistics *survey, const tw_site *unclipped,
                             const tw_precision *choice, tw_ranges *ranges, tw_arena *scratch);

/* Once it is quantized, and before it is pruned. */
tw_status tw_repair_finish(tw_repairer *r, const tw_calibration *calibration, tw_repair *repair,
                           tw_error *err);

#endif

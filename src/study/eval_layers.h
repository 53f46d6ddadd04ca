/* The error of each layer of a quantized model. */
#ifndef TW_STUDY_EVAL_LAYERS_H
#define TW_STUDY_EVAL_LAYERS_H

#include "data/array.h"
#include "quant/blame.h"

/* A ratio is infinite where there is no error, and NaN where it cannot be measured. */
typedef struct tw_layer_error {
    const char *name, *op_type, *tensor;
    int bits;           /* 32 for a tensor that is not rounded */
    double snr_db;      /* against the float model, with all the error that came before */
    double drop_db;     /* from the worst of the layers that feed it */
    double rounding_db; /* of its own rounding alone */
    double harm_db;     /* at the worst output, with that rounding alone; only for the worst few */
    double saturated;   /* the share of its values beyond its levels */
} tw_layer_error;

typedef struct tw_layer_survey {
    const tw_graph *real;
    tw_graph *quantized;
    struct tw_probe *probes;
    struct tw_probe **by_real, **by_source, **by_result; /* by tensor id */
    int count, sample_count;
    tw_layer_error *errors;    /* worst first, once finished */
    const tw_input_spec *mask; /* of attention, or NULL */
    int mask_input;
    void ***samples;  /* copies of them */
    tw_blame *blames; /* the most harmful first */
    int blame_count;
} tw_layer_survey;

/* These run inside the arena's guard. `real` may be NULL. `inputs` describes the graphs'. */
tw_layer_survey *tw_layer_survey_new(const tw_graph *real, tw_graph *quantized,
                                     const tw_input_spec *inputs, tw_arena *arena);
tw_status tw_layer_survey_add(tw_layer_survey *survey, const void *const *inputs, tw_arena *arena,
                              tw_error *err);
tw_status tw_layer_survey_finish(tw_layer_survey *survey, const tw_observer *observer,
                                 tw_arena *arena, tw_error *err);

#endif

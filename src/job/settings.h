/* What tw_job_set can change. */
#ifndef TW_JOB_SETTINGS_H
#define TW_JOB_SETTINGS_H

#include "base/digest.h"
#include "base/option.h"
#include "compile/compile.h"
#include "machine/power.h"
#include "passes/passes.h"
#include "quant/quantize.h"

#include <stdatomic.h>

/*
 * The step that reads an option. From it follow the last moment at which the option may be set,
 * the cache key that it is part of, and the models on which it has no effect. A sweep's workers
 * get the options from TW_STEP_FIX to TW_STEP_SIMULATE.
 */
typedef enum tw_job_step {
    TW_STEP_ANY, /* it changes no model, output or cycle count */
    TW_STEP_LOAD,
    TW_STEP_READ_IMAGES, /* keys cover this and the next through the samples themselves */
    TW_STEP_READ_SAMPLES,
    TW_STEP_QUANTIZE,
    TW_STEP_FIX,
    TW_STEP_COMPILE,
    TW_STEP_SIMULATE
} tw_job_step;

/* Shapes and values for tw_graph_simplify. */
typedef struct tw_pinned_shapes {
    tw_input_shape *shapes;
    int count;
    int64_t most_boxes; /* 0 for as many as the model says */
} tw_pinned_shapes;

/* Adds "images=1x3x224x224" to a tw_pinned_shapes. With one input the name may be left out. */
tw_status tw_pin_shape(void *pinned, const char *text, tw_arena *arena, tw_error *err);

/* Likewise "sr=16000". */
tw_status tw_pin_value(void *pinned, const char *text, tw_arena *arena, tw_error *err);

/* Each is INPUT=OUTPUT, as typed. */
typedef struct tw_state_pairs {
    const char **items;
    int count;
} tw_state_pairs;

typedef struct tw_given_option {
    const tw_option *option;
    const char *text;
    atomic_bool is_settled; /* it needs no warning: it has had one, or was given again */
} tw_given_option;

/* What it points to is in the job's arena. */
typedef struct tw_settings {
    tw_pinned_shapes pinned;
    const char *ranges_path;
    tw_state_pairs states;
    int state_bits;
    tw_image_options image;
    int64_t most_samples; /* 0 for all */
    tw_quant_options quant;
    double target_snr_db; /* 0 for none */
    tw_compile_options compile;
    int64_t cycle_limit;                     /* 0 for the default */
    const char *engine, *stall_seed, *waves; /* as a device takes them; NULL unless given */
    const char *gdb_port;                    /* likewise */
    double min_snr_db;                       /* of a custom op */
    bool trace;
    tw_energy_table energy;
    int threads;       /* 0 for all of the host's cores */
    const char *cache; /* NULL for none */

    tw_given_option *given; /* in the order given */
    int given_count;
} tw_settings;

extern const tw_option tw_job_options[];

tw_settings tw_settings_default(void);

/* Adds the options given for a step to a cache key. False if one of them rules the cache out. */
bool tw_settings_hash(const tw_settings *settings, tw_job_step step, tw_hasher *hasher);

#endif

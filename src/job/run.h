/* The inside of a run. */
#ifndef TW_JOB_RUN_H
#define TW_JOB_RUN_H

#include "base/snr.h"
#include "job/job.h"
#include "lower/check.h"
#include "report/trace.h"
#include "runtime/runner.h"

enum { TW_STAGE_COUNT = TW_STAGE_COMPILED + 1 };

/* What a custom op gave in a checked simulation. */
typedef struct tw_custom_record {
    int32_t *results;
    double snr_db; /* of its worst result, against the nearer reference */
    bool is_exact;
} tw_custom_record;

/* One sample, and what each stage made of it. */
typedef struct tw_run_item {
    tw_sample *sample;
    tw_arena arena;
    /* In the model's dtypes before fixed point, and then int32. */
    void **outputs[TW_STAGE_COUNT];
    tw_counters counters;
    tw_custom_record *custom_ops; /* NULL unless the last simulation was checked */
} tw_run_item;

struct tw_run {
    const tw_job *job;
    tw_arena arena;
    tw_run_item *items;
    int item_count, selected;
    /* Of the stream that the samples continue, each stage once. NULL if they start from zero. */
    struct tw_stream_memory *stream;
    bool evaluated[TW_STAGE_COUNT];
    bool checks_races, checks_custom_ops;
    const char *check; /* as in the report; NULL when none was made */
    bool checked_layers, judged_accuracy;
    tw_layer_check layers;
    double simulate_seconds;

    /* Of the first sample's simulation. */
    tw_hardware hardware;
    const char *engine, *simd;
    tw_counters *regions; /* the program's own work, and then each layer */
    tw_trace *trace;
};

/* run.c */

/* Fills in a stage's outputs, and no more: the stage does not count as evaluated. */
tw_status tw_run_compute(tw_run *run, tw_stage stage, tw_error *err);
tw_status tw_run_require(const tw_run *run, tw_stage stage, tw_error *err);
/* Element `index` of an output, as a real number. */
double tw_run_value(const tw_run *run, int item, tw_stage stage, int output, size_t index);
/* Of the elements from `first` to before `end`. Infinities may be skipped, as no number is near. */
void tw_run_add_errors(const tw_run *run, int item, int output, tw_stage stage, tw_stage reference,
                       int64_t first, int64_t end, bool skips_infinities, tw_snr *snr);
void tw_fix_input(const tw_sample *sample, int input, int32_t *values);
void tw_fix_input_as(const tw_sample *sample, int input, int frac_bits, int32_t *values);

/* simulate.c */

/* With the job's engine. Waves, gdb and warnings are for the first of several devices alone. */
tw_status tw_job_device_options(const tw_job *job, const tw_entry *entry, bool is_first,
                                tw_device_options *options, tw_error *err);

/*
 * The samples from `first` on, one on each cluster; or, in a stream, that one on all of them. Their
 * outputs have been allocated.
 */
tw_status tw_simulate(tw_run *run, int first, const tw_observer *observer, tw_error *err);
/* The cycles of a network with the job's ports, on its hardware and on noise. */
tw_status tw_simulate_cycles(const tw_job *job, const tw_kernel *kernel, uint64_t *cycles,
                             tw_error *err);

#endif

/* Runs a float graph on samples, and gathers statistics of its tensors. */
#ifndef TW_QUANT_CALIBRATE_H
#define TW_QUANT_CALIBRATE_H

#include "data/samples.h"
#include "quant/statistics.h"

/* Those that a first look is taken at. */
enum { TW_PILOT_SAMPLES = 8 };

/* A sample, and what the float graph makes of it. */
typedef struct tw_example {
    void **inputs, **outputs;
    int64_t index; /* among the calibration's samples */
} tw_example;

/* The samples of a calibration. The first few can be held, to be read more than once. */
typedef struct tw_calibration {
    tw_samples *samples;
    int threads; /* 0 for all of the host's cores */
    const tw_observer *observer;
    void **held[TW_PILOT_SAMPLES];
    int held_count;
    bool ended;
    /* A whole run keeps `most_examples`. They, and any first few of them, are evenly spread. */
    tw_example *examples;
    int most_examples, example_count;
} tw_calibration;

/* Everything here allocates from `arena`, and so runs inside its guard. */

tw_status tw_calibration_hold(tw_calibration *calibration, const tw_graph *graph, tw_arena *arena,
                              tw_error *err);

/* An array for each of the tensors, which are a graph's inputs or its outputs. */
void **tw_new_arrays(tw_tensor *const *tensors, int count, tw_arena *arena);

/* Statistics by tensor id that gather extremes only, until the two calls below ask for more. */
tw_statistics *tw_survey_new(const tw_graph *graph, tw_arena *arena);
void tw_survey_histogram(tw_statistics *stats, tw_arena *arena);
/* The first choice of channels for a tensor stands. */
void tw_survey_channels(tw_statistics *stats, tw_channels channels, tw_arena *arena);

/* The moments of those channels, or NULL when they were not gathered. */
const tw_moments *tw_survey_moments(const tw_statistics *stats, tw_channels channels);

/* Fills `survey` from all the samples, or with `pilots_only` from some of those that are held. */
tw_status tw_calibration_run(tw_calibration *calibration, const tw_graph *graph, bool pilots_only,
                             tw_statistics *survey, tw_arena *arena, tw_error *err);

#endif

/*
 * Evaluates a quantized graph on examples, with some of its sources of error switched on. An error
 * is an output's noise over its signal, as a mean over the samples. All of it runs inside the guard
 * of the scratch arena.
 */
#ifndef TW_QUANT_TRIALS_H
#define TW_QUANT_TRIALS_H

#include "quant/calibrate.h"
#include "quant/sources.h"

enum { TW_MOST_TRIAL_SAMPLES = 64, TW_MOST_PROBES = 8 };

typedef struct tw_trials {
    tw_graph *graph;
    tw_arena *scratch;
    tw_error_sources sources;

    const tw_observer *observer;
    const char *stage;
    int percent_done;

    const tw_example *examples;
    int sample_count;          /* of those that are in use */
    const tw_input_spec *mask; /* of attention, or NULL */
    int mask_input;
    void **actual[TW_MOST_TRIAL_SAMPLES];
    double *signals[TW_MOST_TRIAL_SAMPLES]; /* by output; 0 where it is not judged */

    /* The samples on which sources are tried apart, and what makes their errors stand for all. */
    int probes[TW_MOST_PROBES], probe_count;
    double *probe_factors; /* by output */
    int evaluations;
} tw_trials;

typedef struct tw_trial {
    double worst_db, typical_db; /* of the worst output: on all samples, and on its median one */
    double *errors;              /* by output */
    double *by_sample[TW_MOST_TRIAL_SAMPLES]; /* each one's part in those */
} tw_trial;

/* What one evaluation takes on the host, in multiply-accumulates or what costs as much. */
double tw_evaluation_work(const tw_graph *graph);
/* How many evaluations that much work pays for, but from `least` to `most`. */
int tw_evaluations_for(const tw_graph *graph, double work, int least, int most);

/* Takes the first `count` examples into use. False if no output of theirs is real and not zero. */
bool tw_use_examples(tw_trials *trials, int count);

/* Of outputs that are in `actual`, against those of `examples`. */
tw_trial tw_judge_outputs(const tw_trials *trials, const tw_example *examples);

/* Of the graph as it is switched. */
tw_status tw_try_graph(tw_trials *trials, tw_trial *out, tw_error *err);

/* Picks the samples that fared worst. */
void tw_choose_probes(tw_trials *trials, const tw_trial *trial, int most);
/* Fills `errors`, by output, with those of the sources from `first` to before `end` alone. */
tw_status tw_try_sources(tw_trials *trials, int first, int end, double *errors, tw_error *err);

/* Evaluates the first `count` samples, side by side, and shows every tensor. */
typedef void (*tw_sample_watcher)(void *context, int sample, const tw_tensor *tensor,
                                  const void *data);
tw_status tw_watch_samples(tw_trials *trials, int count, tw_sample_watcher see, void *context,
                           tw_error *err);

#endif

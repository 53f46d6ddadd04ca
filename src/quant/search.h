/*
 * Finds the sources that do most harm at the outputs. Errors add up, and a few sources make most of
 * them. So runs of sources are tried together, and only the run that does most harm for its cost is
 * halved, until that is a single source. All of it runs inside the guard of the scratch arena.
 */
#ifndef TW_QUANT_SEARCH_H
#define TW_QUANT_SEARCH_H

#include "quant/trials.h"

typedef struct tw_source_run {
    int first, end;
    double *errors;   /* by output */
    bool is_measured; /* and not just what is left of a longer run's */
} tw_source_run;

typedef struct tw_search {
    tw_trials *trials;
    tw_source_run *runs;
    int run_count;

    /* The caller's to set, and to change between calls. A run's harm is its errors' sum. */
    double *costs; /* by source; infinite for one that is not wanted */
    bool *matters; /* by output: whether its error is in that sum */
    /* A source is wanted if it brings an output to this error, or else by its harm. */
    double ruinous_error;
    double least_harm, least_harm_for_cost;
    int last_evaluation; /* after which only the sources that are measured already are given */
} tw_search;

/* After the probes are chosen. Any source is then wanted, at a cost of 1, for any output. */
tw_status tw_search_start(tw_search *search, tw_trials *trials, tw_error *err);

/* Gives the run of the most rewarding source, or NULL when none is wanted. */
tw_status tw_search_next(tw_search *search, tw_source_run **out, tw_error *err);

/* Measures a run again. */
tw_status tw_search_measure(tw_search *search, tw_source_run *run, tw_error *err);

/*
 * Errors add up only roughly. This scales the runs' to add up to `errors`, the whole model's, and
 * gives the share of the largest of those that they made before.
 */
double tw_search_rescale(tw_search *search, const double *errors);

double tw_search_harm(const tw_search *search, const double *errors);

#endif

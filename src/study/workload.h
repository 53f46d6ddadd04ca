/* Several models on one chip, each at its own frame rate. docs/sweep.md has the rules. */
#ifndef TW_STUDY_WORKLOAD_H
#define TW_STUDY_WORKLOAD_H

#include "machine/power.h"

typedef enum tw_limit { TW_LIMIT_LOAD, TW_LIMIT_POWER, TW_LIMIT_AREA, TW_LIMIT_COUNT } tw_limit;

typedef struct tw_workload {
    const double *rates; /* frames a second, by model */
    int model_count;     /* 0 for no workload */
    bool has_own_cores;
    double limits[TW_LIMIT_COUNT]; /* 0 for none */
} tw_workload;

/* The member of a chip's description that a limit is on. */
const char *tw_limit_name(tw_limit limit);

/* Turns a chip into the part of it that one model is compiled for and simulated on. */
tw_status tw_workload_share(const tw_workload *work, tw_hardware *hw, tw_error *err);

/*
 * Describes a chip, from a record for each model. If one of those is an error, the description has
 * that and the area alone. NULL when memory runs out.
 */
json_t *tw_workload_on_chip(const tw_workload *work, const tw_hardware *chip,
                            const tw_energy_table *energy, json_t *const *records);

/* Adds "workload", "together" and "answer" to a sweep, from an array of those descriptions. */
bool tw_workload_answer(const tw_workload *work, const json_t *chips, json_t *sweep);

#endif

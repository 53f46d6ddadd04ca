/* The inside of an evaluation. Its parts allocate from `arena`, and run inside that guard. */
#ifndef TW_STUDY_EVAL_H
#define TW_STUDY_EVAL_H

#include <tilewright/eval.h>

#include "base/snr.h"
#include "job/run.h"
#include "study/box_labels.h"
#include "study/classes.h"
#include "study/decode.h"
#include "study/eval_layers.h"

typedef struct tw_output_error {
    tw_snr snr;
    int64_t elements; /* that are not padding */
    double cosines;   /* summed over the samples */
} tw_output_error;

/* What one stage has scored so far. */
typedef struct tw_score {
    tw_stage stage;
    double **values;         /* of each scored output, for the current sample */
    tw_output_error *errors; /* against the first stage */
    int64_t top1, top5, agreed;
    tw_tally detections;
    tw_average_precision precision; /* once every sample is in */
} tw_score;

struct tw_eval {
    tw_job *job;
    tw_arena arena;

    bool wanted[TW_STAGE_COUNT]; /* all false for the default */
    int64_t limit;               /* 0 for all */
    const char *labels_path, *classes_path;
    bool ignores_labels;
    tw_numbering_kind numbering;
    const tw_box_layout *layout; /* NULL unless boxes are scored */
    double min_top1, min_map;    /* in percent; below 0 for no gate */
    tw_eval_watcher watcher;
    void *watcher_context;

    const char *head_path;
    tw_graph *head;
    int *head_sources; /* for each of its inputs: the job's output, or -1 - the job's input */
    void **head_inputs, **head_outputs;

    const tw_io *outputs; /* that are scored */
    int output_count;
    int64_t class_count; /* 0 unless the first of them is a vector */
    int attention_mask;  /* that input, or -1 if padding touches no output */

    const char *folder;
    tw_class_folders *class_folders;
    tw_box_labels *box_labels;
    tw_decoder decoder;

    bool started, finished, calibrated_on_data;
    tw_score scores[TW_STAGE_COUNT];
    int score_count;
    int64_t sample_count, labelled_count;
    uint64_t cycles;
    tw_layer_survey *layers; /* NULL without a quantized stage */
};

/* As in --stages and the report. */
const char *tw_eval_stage_name(tw_stage stage);

/* head.c */
tw_status tw_head_load(tw_eval *eval, const char *path, tw_error *err);
/* Fills score->values from an item of the run, through the head if there is one. */
tw_status tw_head_apply(tw_eval *eval, const tw_run *run, int item, tw_score *score, tw_error *err);

/* score.c */
tw_status tw_score_begin(tw_eval *eval, tw_error *err);
tw_status tw_score_item(tw_eval *eval, const tw_run *run, int item, int64_t label, tw_error *err);
tw_status tw_score_end(tw_eval *eval, tw_error *err);

#endif

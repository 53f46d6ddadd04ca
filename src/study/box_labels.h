/* Labels for a detector: a YOLO text file for each image, or one COCO file for them all. */
#ifndef TW_STUDY_BOX_LABELS_H
#define TW_STUDY_BOX_LABELS_H

#include "base/names.h"
#include "study/boxes.h"
#include "study/numbering.h"

typedef struct tw_box_labels {
    const char *folder; /* of the images */
    const char *path;   /* a COCO file, a folder of YOLO files, or NULL to look near each image */
    int class_count;    /* of the model */
    tw_numbering numbering;
    bool is_coco;
    tw_names images; /* of a COCO file, by file name */
    int category_count;
    int64_t files_found;
} tw_box_labels;

/* Both run inside the arena's guard. */

/* Once the first four members are set. */
tw_status tw_box_labels_open(tw_box_labels *labels, tw_arena *arena, tw_error *err);

/* The true boxes of an image, in its pixels. */
tw_status tw_boxes_of(tw_box_labels *labels, const char *image, int width, int height,
                      tw_arena *arena, tw_boxes *out, tw_error *err);

/* coco.c */
tw_status tw_coco_read(tw_box_labels *labels, tw_arena *arena, tw_error *err);
tw_status tw_coco_boxes(const tw_box_labels *labels, const char *image, int width, int height,
                        tw_boxes *out, tw_error *err);

#endif

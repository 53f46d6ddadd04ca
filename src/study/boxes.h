/* Boxes, and their average precision as the COCO benchmark defines it. */
#ifndef TW_STUDY_BOXES_H
#define TW_STUDY_BOXES_H

#include "base/arena.h"

/* Stands in for the count when a model's outputs do not tell it. */
enum { TW_UNKNOWN_CLASS_COUNT = 1 << 16 };

typedef struct tw_box {
    double left, top, right, bottom;
    int label;
    double score;  /* of a detection */
    bool is_crowd; /* of a true box: detections inside it count neither way */
} tw_box;

typedef struct tw_boxes {
    tw_box *items;
    int count;
} tw_boxes;

tw_box tw_box_around(double x, double y, double width, double height);

/* Intersection over union; over the detection's own area, if `other` is a crowd. */
double tw_box_overlap(const tw_box *detection, const tw_box *other);

/* The detections of a data set, each judged against its image's true boxes. Starts zeroed. */
typedef struct tw_tally {
    struct tw_verdict *verdicts;
    int verdict_count;
    int64_t *truths; /* by class; the owner allocates it */
    int class_count;
} tw_tally;

/* `found` has each class best first. `arena` holds the tally; call this inside its guard. */
void tw_tally_add(tw_tally *tally, tw_boxes found, tw_boxes truths, tw_arena *arena);

typedef struct tw_average_precision {
    double mean;   /* over overlaps of 0.5, 0.55 and so on to 0.95 */
    double at_50;  /* at 0.5 alone */
    int64_t boxes; /* true ones, crowds aside */
} tw_average_precision;

tw_average_precision tw_tally_finish(tw_tally *tally);

#endif

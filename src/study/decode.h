/* From a detector's outputs to boxes in the photo. */
#ifndef TW_STUDY_DECODE_H
#define TW_STUDY_DECODE_H

#include "job/job.h"
#include "study/boxes.h"

#define TW_BOX_LAYOUTS "anchors, columns, grid, queries or corners"

typedef struct tw_box_layout tw_box_layout;
tw_status tw_box_layout_find(const char *name, const tw_box_layout **out, tw_error *err);

typedef struct tw_decoder {
    const tw_box_layout *layout;
    int width, height; /* of the model's input */
    int scores, boxes; /* which outputs hold them */
    int64_t rows, row_length;
    int class_count;
    tw_box *candidates;
} tw_decoder;

/* Once the first three members are set. Fails if the outputs do not fit. In the arena's guard. */
tw_status tw_decoder_open(tw_decoder *decoder, const tw_io *outputs, int output_count,
                          tw_arena *arena, tw_error *err);

/* Each class's best detections, best first. They last until the next call. */
tw_boxes tw_decode_boxes(const tw_decoder *decoder, const double *const *outputs,
                         const tw_image_placement *placement);

#endif

/* Image files as a model's input. */
#ifndef TW_DATA_IMAGE_H
#define TW_DATA_IMAGE_H

#include "data/array.h"
#include "data/picture.h"

typedef enum tw_fit_kind {
    TW_FIT_STRETCH,  /* to the input's size, whatever the aspect ratio */
    TW_FIT_CROP,     /* covers the input, and loses what overhangs on both sides */
    TW_FIT_LETTERBOX /* lies within the input, centred on grey */
} tw_fit_kind;

typedef struct tw_image_fit {
    tw_fit_kind kind;
    int short_side; /* to which a crop first resizes the photo; 0 for just enough to cover */
} tw_image_fit;

/* "stretch", "crop", "letterbox", or a crop with its short side, as in "crop:256". */
tw_status tw_image_fit_parse(const char *text, tw_image_fit *out, tw_error *err);

/*
 * An element is (pixel * scale - mean) / std, for pixels from 0 to 255. `mean` and `std` are in the
 * model's channel order; a grey model uses the first. An integer input takes the pixels themselves.
 */
typedef struct tw_image_options {
    float mean[3], std[3];
    float scale;
    bool bgr;
    tw_image_fit fit;
} tw_image_options;

/* The input's shape tells NCHW from NHWC. The image is repeated along a batch axis. */
tw_status tw_image_read(const char *path, const tw_image_options *options,
                        const tw_input_spec *input, void *out, tw_error *err);

/* Position p in the input shows position p * zoom + shift of the upright photo. */
typedef struct tw_image_axis {
    int photo, input; /* their sizes */
    double zoom, shift;
} tw_image_axis;

typedef struct tw_image_placement {
    tw_image_axis x, y;
} tw_image_placement;

/* Where tw_image_read puts the photo. With a NULL path, gives only the input's sizes. */
tw_status tw_image_place(const char *path, tw_image_fit fit, const tw_input_spec *input,
                         tw_image_placement *out, tw_error *err);

#endif

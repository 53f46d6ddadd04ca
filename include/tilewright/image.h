/* Image files as arrays, read exactly as a job reads them. */
#ifndef TILEWRIGHT_IMAGE_H
#define TILEWRIGHT_IMAGE_H

#include <tilewright/status.h>

/*
 * Fills `planes`, of channels x height x width, with (pixel / 255 - mean) / std. `channels` is 1
 * for grey or 3 for RGB, and the length of `mean` and `std`. `fit` is "stretch", "crop",
 * "letterbox", or as in "crop:256", which resizes the short side to 256 and takes the middle.
 */
TW_API tw_status tw_image_load(const char *path, int channels, int height, int width,
                               const float *mean, const float *std, const char *fit, float *planes,
                               tw_error *err);

#endif

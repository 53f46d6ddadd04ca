/* From an image file to its pixels, the right way up. */
#ifndef TW_DATA_PICTURE_H
#define TW_DATA_PICTURE_H

#include "base/error.h"

#define TW_IMAGE_FORMATS "JPEG, PNG, BMP, GIF, TGA, PPM or PGM"

/* Pixels have 16 bits, in which an 8-bit level is 257. */
enum { TW_PIXEL_LEVEL = 257, TW_MOST_PIXELS = 1 << 27 };

typedef struct tw_picture {
    uint16_t *pixels; /* channels interleaved; from malloc */
    int width, height, channels;
} tw_picture;

/* By extension, in any case. */
bool tw_has_extension(const char *path, const char *extension);
bool tw_is_image_path(const char *path);
/* An image in a format that is not read, such as WebP or TIFF. */
bool tw_is_other_image_path(const char *path);

/* Converts to 1 or 3 `channels`. Errors name the path. */
tw_status tw_picture_read(const char *path, int channels, tw_picture *out, tw_error *err);

/* Only the width and height. */
tw_status tw_picture_measure(const char *path, tw_picture *out, tw_error *err);

#endif

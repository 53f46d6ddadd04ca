/* Which way up a photo is, by its EXIF tag. */
#ifndef TW_DATA_ORIENTATION_H
#define TW_DATA_ORIENTATION_H

#include "base/file.h"

/* What must be done to the stored pixels: first the mirrors, and then the transposition. */
typedef struct tw_orientation {
    bool mirror_x, mirror_y, transpose;
} tw_orientation;

/* Of a JPEG or PNG file. Any other file, and one with no valid tag, is upright. */
tw_orientation tw_orientation_of(const tw_bytes *file);

#endif

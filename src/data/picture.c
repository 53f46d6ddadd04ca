#include "data/picture.h"

#include "base/shape.h"
#include "data/orientation.h"

#include <limits.h>
#include <regex.h>
#include <stb_image.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

bool tw_has_extension(const char *path, const char *extension)
{
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot + 1, extension) == 0;
}

static bool has_any_extension(const char *path, const char *const *extensions)
{
    while (*extensions && !tw_has_extension(path, *extensions))
        extensions++;
    return *extensions != NULL;
}

bool tw_is_image_path(const char *path)
{
    static const char *const extensions[] = {"jpg", "jpeg", "jpe", "jfif", "png", "bmp",
                                             "gif", "tga",  "ppm", "pgm",  NULL};
    return has_any_extension(path, extensions);
}

bool tw_is_other_image_path(const char *path)
{
    static const char *const extensions[] = {"webp", "tif", "tiff", "heic", "heif", "avif", "jxl",
                                             "jp2",  "pbm", "pnm",  "exr",  "hdr",  "dng",  NULL};
    return has_any_extension(path, extensions);
}

/* stb_image takes zeros for what a file lacks. Feeding it shows when it wanted more. */
typedef struct feed {
    const tw_bytes *file;
    int64_t at;
    const char *read_ahead; /* its buffer, which it fills first and may fill only in part */
    bool ran_out;
} feed;

static int feed_bytes(void *context, char *to, int wanted)
{
    feed *f = context;
    int count = (int)tw_min(wanted, (int64_t)f->file->size - f->at);
    memcpy(to, f->file->data + f->at, (size_t)count);
    f->at += count;
    if (!f->read_ahead)
        f->read_ahead = to;
    f->ran_out |= to == f->read_ahead ? count == 0 : count < wanted;
    return count;
}

static void skip_bytes(void *context, int count)
{
    feed *f = context;
    f->at = tw_min(tw_max(f->at + count, 0), (int64_t)f->file->size);
}

static int is_at_end(void *context)
{
    const feed *f = context;
    return f->at == (int64_t)f->file->size;
}

/* stb_image neither applies the level of white in a PPM or PGM file, nor tells it. */
static tw_status require_white_of_255(const tw_bytes *file, tw_error *err)
{
#define GAP "([[:space:]]|#[^\n]*\n)+"
    regex_t header;
    if (regcomp(&header, "^P[56]" GAP "[0-9]+" GAP "[0-9]+" GAP "255[[:space:]]",
                REG_EXTENDED | REG_NOSUB) != 0)
        return tw_out_of_memory(err);
#undef GAP
    regmatch_t whole = {0, (regoff_t)file->size};
    bool matches = regexec(&header, (const char *)file->data, 0, &whole, REG_STARTEND) == 0;
    regfree(&header);
    if (!matches)
        return tw_fail(err, TW_ERROR_UNSUPPORTED,
                       "a PPM or PGM file must have a maxval of 255: convert it to PNG");
    return TW_OK;
}

static tw_status measure(const tw_bytes *file, tw_picture *photo, tw_error *err)
{
    if (!stbi_info_from_memory(file->data, (int)file->size, &photo->width, &photo->height, NULL))
        return tw_fail(err, TW_ERROR_INPUT, "damaged, or not a " TW_IMAGE_FORMATS " image");
    /* A BMP file that is stored from the top down has a negative height. */
    if (llabs((int64_t)photo->width * photo->height) > TW_MOST_PIXELS)
        return tw_fail(err, TW_ERROR_INPUT, "%dx%d is over the limit of %d pixels", photo->width,
                       photo->height, TW_MOST_PIXELS);
    if (photo->width < 1 || photo->height == 0)
        return tw_fail(err, TW_ERROR_INPUT, "damaged: it has no pixels");
    photo->height = abs(photo->height);
    return file->data[0] == 'P' ? require_white_of_255(file, err) : TW_OK;
}

static tw_status decode(const tw_bytes *file, tw_picture *photo, tw_error *err)
{
    TW_TRY(measure(file, photo, err));
    static const stbi_io_callbacks callbacks = {feed_bytes, skip_bytes, is_at_end};
    feed f = {.file = file};
    photo->pixels = stbi_load_16_from_callbacks(&callbacks, &f, &photo->width, &photo->height, NULL,
                                                photo->channels);
    if (f.ran_out)
        return tw_fail(err, TW_ERROR_INPUT,
                       "damaged: it is truncated, and ends before its pixels do");
    if (!photo->pixels)
        return tw_fail(err, TW_ERROR_INPUT, "damaged or truncated: its pixels cannot be decoded");
    return TW_OK;
}

static tw_picture turned_size(const tw_picture *photo, tw_orientation turn)
{
    if (turn.transpose)
        return (tw_picture){NULL, photo->height, photo->width, photo->channels};
    return (tw_picture){NULL, photo->width, photo->height, photo->channels};
}

static tw_status turn_upright(tw_picture *photo, tw_orientation turn, tw_error *err)
{
    if (!turn.mirror_x && !turn.mirror_y && !turn.transpose)
        return TW_OK;
    size_t width = (size_t)photo->width, height = (size_t)photo->height;
    size_t channels = (size_t)photo->channels;
    tw_picture turned = turned_size(photo, turn);
    if (!(turned.pixels = malloc(width * height * channels * sizeof *turned.pixels)))
        return tw_out_of_memory(err);
    for (size_t y = 0; y < height; y++)
        for (size_t x = 0; x < width; x++) {
            size_t row = turn.mirror_y ? height - 1 - y : y;
            size_t from = row * width + (turn.mirror_x ? width - 1 - x : x);
            size_t to = turn.transpose ? x * height + y : y * width + x;
            memcpy(turned.pixels + to * channels, photo->pixels + from * channels,
                   channels * sizeof *turned.pixels);
        }
    free(photo->pixels);
    *photo = turned;
    return TW_OK;
}

tw_status tw_picture_read(const char *path, int channels, tw_picture *out, tw_error *err)
{
    tw_bytes file;
    TW_TRY(tw_read_file(path, INT_MAX, &file, err));
    *out = (tw_picture){.channels = channels};
    tw_status status = decode(&file, out, err);
    if (status == TW_OK)
        status = turn_upright(out, tw_orientation_of(&file), err);
    free(file.data);
    if (status == TW_OK)
        return TW_OK;
    free(out->pixels);
    return tw_error_wrap(err, "%s", path);
}

tw_status tw_picture_measure(const char *path, tw_picture *out, tw_error *err)
{
    tw_bytes file;
    TW_TRY(tw_read_file(path, INT_MAX, &file, err));
    tw_picture stored = {0};
    tw_status status = measure(&file, &stored, err);
    if (status == TW_OK)
        *out = turned_size(&stored, tw_orientation_of(&file));
    free(file.data);
    return status == TW_OK ? TW_OK : tw_error_wrap(err, "%s", path);
}

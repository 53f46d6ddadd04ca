/* Decodes an image, turns it upright, resizes it, and normalises it into an input's layout. */
#include "data/image.h"

#include "base/file.h"

#include <libexif/exif-data.h>
#include <limits.h>
#include <math.h>
#include <stb_image.h>
#include <stb_image_resize.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Pixels are 16-bit throughout, in which an 8-bit level is 257. */
enum { LEVEL = 257, LETTERBOX_GREY = 114 * LEVEL, MAX_PIXELS = 1 << 27 };

typedef struct picture {
    uint16_t *pixels; /* channels interleaved */
    int width, height, channels;
} picture;

typedef struct picture_area {
    int x, y, width, height;
} picture_area;

tw_image_options tw_image_defaults(void)
{
    return (tw_image_options){.std = {1, 1, 1}, .scale = 1.0f / 255};
}

bool tw_has_extension(const char *path, const char *extension)
{
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot + 1, extension) == 0;
}

bool tw_is_image_path(const char *path)
{
    static const char *const extensions[] = {"jpg", "jpeg", "jfif", "png", "bmp",
                                             "gif", "tga",  "ppm",  "pgm"};
    for (size_t i = 0; i < sizeof extensions / sizeof *extensions; i++)
        if (tw_has_extension(path, extensions[i]))
            return true;
    return false;
}

static bool is_channel_count(int64_t size)
{
    return size == 1 || size == 3;
}

/* Sets the size of the picture that the input takes. */
static tw_status find_layout(const tw_input_spec *input, picture *canvas, bool *planar,
                             tw_error *err)
{
    int rank = input->shape.rank;
    int64_t last[3] = {1, 1, 1};
    for (int i = 0; i < 3 && i < rank; i++)
        last[2 - i] = input->shape.dims[rank - 1 - i];
    *planar = is_channel_count(last[0]);
    int64_t channels = last[*planar ? 0 : 2], height = last[*planar], width = last[*planar + 1];
    if (rank < 2 || !is_channel_count(channels) || height < 2 || width < 2 ||
        height * width > MAX_PIXELS || tw_shape_count(&input->shape) == 0)
        return tw_fail(err, TW_ERROR_INPUT,
                       "input '%s' is %s, not an image of 1 or 3 channels: give it a .npy file",
                       input->name, tw_shape_format(&input->shape).text);
    *canvas = (picture){NULL, (int)width, (int)height, (int)channels};
    return TW_OK;
}

static tw_status decode(const tw_bytes *file, picture *photo, tw_error *err)
{
    int size = (int)file->size;
    bool known = stbi_info_from_memory(file->data, size, &photo->width, &photo->height, NULL);
    if (known && llabs((int64_t)photo->width * photo->height) > MAX_PIXELS)
        return tw_fail(err, TW_ERROR_INPUT, "%dx%d is over the limit of %d pixels", photo->width,
                       photo->height, MAX_PIXELS);
    /* stb_image gets the byte order of these wrong. */
    if (known && file->data[0] == 'P' && stbi_is_16_bit_from_memory(file->data, size))
        return tw_fail(err, TW_ERROR_UNSUPPORTED, "a 16-bit image must be a PNG file");
    photo->pixels = stbi_load_16_from_memory(file->data, size, &photo->width, &photo->height, NULL,
                                             photo->channels);
    if (!photo->pixels || photo->width < 1 || photo->height < 1)
        return tw_fail(err, TW_ERROR_INPUT,
                       "damaged, or not a JPEG, PNG, BMP, GIF, TGA, PPM or PGM image");
    return TW_OK;
}

/* From 1, upright, to 8. */
static int exif_orientation(const tw_bytes *file)
{
    ExifData *exif = exif_data_new_from_data(file->data, (unsigned)file->size);
    if (!exif)
        return 1;
    ExifEntry *entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
    int orientation = entry && entry->format == EXIF_FORMAT_SHORT && entry->size >= 2
                          ? exif_get_short(entry->data, exif_data_get_byte_order(exif))
                          : 1;
    exif_data_unref(exif);
    return orientation >= 1 && orientation <= 8 ? orientation : 1;
}

static tw_status turn_upright(picture *photo, int orientation, tw_error *err)
{
    if (orientation == 1)
        return TW_OK;
    bool transpose = orientation >= 5;
    bool mirror_x = orientation == 2 || orientation == 3 || orientation >= 7;
    bool mirror_y = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
    size_t width = (size_t)photo->width, height = (size_t)photo->height;
    size_t channels = (size_t)photo->channels;
    uint16_t *turned = malloc(width * height * channels * sizeof *turned);
    if (!turned)
        return tw_out_of_memory(err);
    for (size_t y = 0; y < height; y++)
        for (size_t x = 0; x < width; x++) {
            size_t from = (mirror_y ? height - 1 - y : y) * width + (mirror_x ? width - 1 - x : x);
            size_t to = transpose ? x * height + y : y * width + x;
            memcpy(turned + to * channels, photo->pixels + from * channels,
                   channels * sizeof *turned);
        }
    free(photo->pixels);
    photo->pixels = turned;
    if (transpose)
        *photo = (picture){turned, photo->height, photo->width, photo->channels};
    return TW_OK;
}

/* The largest centred box in `outer` that has the aspect ratio of `inner`. */
static picture_area centred_box(const picture *outer, const picture *inner)
{
    double zoom = fmin((double)outer->width / inner->width, (double)outer->height / inner->height);
    int width = (int)tw_max(1, lround(inner->width * zoom));
    int height = (int)tw_max(1, lround(inner->height * zoom));
    return (picture_area){(outer->width - width) / 2, (outer->height - height) / 2, width, height};
}

static uint16_t *corner(const picture *p, picture_area b)
{
    return p->pixels + ((size_t)b.y * p->width + b.x) * p->channels;
}

static tw_status resize_into(const picture *photo, tw_image_fit fit, picture *canvas, tw_error *err)
{
    size_t count = (size_t)canvas->width * canvas->height * canvas->channels;
    if (!(canvas->pixels = calloc(count, sizeof *canvas->pixels)))
        return tw_out_of_memory(err);
    for (size_t i = 0; i < count; i++)
        canvas->pixels[i] = LETTERBOX_GREY;
    picture_area from = centred_box(photo, fit == TW_FIT_CROP ? canvas : photo);
    picture_area to = centred_box(canvas, fit == TW_FIT_LETTERBOX ? photo : canvas);
    int pixel_bytes = canvas->channels * (int)sizeof *canvas->pixels;
    if (!stbir_resize_uint16_generic(corner(photo, from), from.width, from.height,
                                     photo->width * pixel_bytes, corner(canvas, to), to.width,
                                     to.height, canvas->width * pixel_bytes, canvas->channels,
                                     STBIR_ALPHA_CHANNEL_NONE, 0, STBIR_EDGE_CLAMP,
                                     STBIR_FILTER_TRIANGLE, STBIR_COLORSPACE_LINEAR, NULL))
        return tw_out_of_memory(err);
    return TW_OK;
}

static tw_status normalise(const picture *canvas, bool planar, const tw_image_options *options,
                           const tw_input_spec *input, void *out, tw_error *err)
{
    int64_t area = (int64_t)canvas->width * canvas->height;
    int channels = canvas->channels;
    bool real = tw_dtype_is_real(input->dtype);
    for (int c = 0; c < channels; c++) {
        const uint16_t *source = canvas->pixels + (options->bgr ? channels - 1 - c : c);
        for (int64_t i = 0; i < area; i++) {
            double pixel = (double)source[i * channels] / LEVEL;
            double value =
                real ? (pixel * options->scale - options->mean[c]) / options->std[c] : round(pixel);
            if (!tw_store_element(input->dtype, out, planar ? c * area + i : i * channels + c,
                                  value))
                return tw_fail(err, TW_ERROR_INPUT,
                               "a pixel becomes %g, which %s input '%s' cannot hold", value,
                               tw_dtype_name(input->dtype), input->name);
        }
    }
    tw_repeat_to_fill(input, out, area * channels);
    return TW_OK;
}

tw_status tw_image_read(const char *path, const tw_image_options *options,
                        const tw_input_spec *input, void *out, tw_error *err)
{
    picture canvas;
    bool planar;
    if (tw_require_numeric(input, err) != TW_OK ||
        find_layout(input, &canvas, &planar, err) != TW_OK)
        return tw_error_wrap(err, "%s", path);
    tw_bytes file;
    TW_TRY(tw_read_file(path, INT_MAX, &file, err));

    picture photo = {.channels = canvas.channels};
    tw_status status = decode(&file, &photo, err);
    if (status == TW_OK)
        status = turn_upright(&photo, exif_orientation(&file), err);
    if (status == TW_OK)
        status = resize_into(&photo, options->fit, &canvas, err);
    if (status == TW_OK)
        status = normalise(&canvas, planar, options, input, out, err);
    free(canvas.pixels);
    free(photo.pixels);
    free(file.data);
    return status == TW_OK ? TW_OK : tw_error_wrap(err, "%s", path);
}

static tw_status read_upright_size(const char *path, picture *photo, tw_error *err)
{
    tw_bytes file;
    TW_TRY(tw_read_file(path, INT_MAX, &file, err));
    int width, height;
    bool known = stbi_info_from_memory(file.data, (int)file.size, &width, &height, NULL);
    bool transposed = exif_orientation(&file) >= 5;
    free(file.data);
    if (!known)
        return tw_fail(err, TW_ERROR_INPUT, "%s is not an image", path);
    photo->width = transposed ? abs(height) : width;
    photo->height = transposed ? width : abs(height);
    return TW_OK;
}

tw_status tw_image_place(const char *path, tw_image_fit fit, const tw_input_spec *input,
                         tw_image_placement *out, tw_error *err)
{
    picture canvas;
    bool planar;
    TW_TRY(find_layout(input, &canvas, &planar, err));
    picture photo = canvas;
    if (path)
        TW_TRY(read_upright_size(path, &photo, err));
    picture_area from = centred_box(&photo, fit == TW_FIT_CROP ? &canvas : &photo);
    picture_area to = centred_box(&canvas, fit == TW_FIT_LETTERBOX ? &photo : &canvas);
    double across = (double)from.width / to.width, down = (double)from.height / to.height;
    *out = (tw_image_placement){{photo.width, canvas.width, across, from.x - to.x * across},
                                {photo.height, canvas.height, down, from.y - to.y * down}};
    return TW_OK;
}

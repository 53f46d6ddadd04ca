/* Fits a picture to an input's size, and normalises it into the input's layout. */
#include "data/image.h"

#include <math.h>
#include <stb_image_resize.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { LETTERBOX_GREY = 114 * TW_PIXEL_LEVEL, LONGEST_RESIZED_SIDE = 1 << 16 };

typedef struct picture_area {
    int x, y, width, height;
} picture_area;

/* A part of the photo is resized to a size, from which a window goes to a part of the canvas. */
typedef struct fitting {
    picture_area from, to;
    double resized_width, resized_height;
    double window_x, window_y;
} fitting;

tw_status tw_image_fit_parse(const char *text, tw_image_fit *out, tw_error *err)
{
    static const char *const names[] = {
        [TW_FIT_STRETCH] = "stretch", [TW_FIT_CROP] = "crop", [TW_FIT_LETTERBOX] = "letterbox"};
    for (tw_fit_kind kind = TW_FIT_STRETCH; kind <= TW_FIT_LETTERBOX; kind++)
        if (strcasecmp(text, names[kind]) == 0) {
            *out = (tw_image_fit){.kind = kind};
            return TW_OK;
        }
    char *end = NULL;
    bool has_side = strncasecmp(text, "crop:", strlen("crop:")) == 0;
    long side = has_side ? strtol(text + strlen("crop:"), &end, 10) : 0;
    if (side < 1 || side > LONGEST_RESIZED_SIDE || *end)
        return tw_fail(err, TW_ERROR_INPUT,
                       "expected stretch, crop, letterbox or a size as in crop:256, not '%s'",
                       text);
    *out = (tw_image_fit){TW_FIT_CROP, (int)side};
    return TW_OK;
}

static bool is_channel_count(int64_t size)
{
    return size == 1 || size == 3;
}

/* Sets the size of the picture that the input takes. */
static tw_status find_layout(const tw_input_spec *input, tw_picture *canvas, bool *planar,
                             tw_error *err)
{
    int rank = input->shape.rank;
    int64_t last[3] = {1, 1, 1};
    for (int i = 0; i < 3 && i < rank; i++)
        last[2 - i] = input->shape.dims[rank - 1 - i];
    *planar = is_channel_count(last[0]);
    int64_t channels = last[*planar ? 0 : 2], height = last[*planar], width = last[*planar + 1];
    if (rank < 2 || !is_channel_count(channels) || height < 2 || width < 2 ||
        height * width > TW_MOST_PIXELS || tw_shape_count(&input->shape) == 0)
        return tw_fail(err, TW_ERROR_INPUT,
                       "input '%s' is %s, not an image of 1 or 3 channels: give it a .npy file",
                       input->name, tw_shape_format(&input->shape).text);
    *canvas = (tw_picture){NULL, (int)width, (int)height, (int)channels};
    return TW_OK;
}

/* The largest centred box in `outer` that has the aspect ratio of `inner`. */
static picture_area centred_box(const tw_picture *outer, const tw_picture *inner)
{
    double zoom = fmin((double)outer->width / inner->width, (double)outer->height / inner->height);
    int width = (int)tw_max(1, lround(inner->width * zoom));
    int height = (int)tw_max(1, lround(inner->height * zoom));
    return (picture_area){(outer->width - width) / 2, (outer->height - height) / 2, width, height};
}

static uint16_t *corner(const tw_picture *p, picture_area b)
{
    return p->pixels + ((size_t)b.y * p->width + b.x) * p->channels;
}

/* As torchvision's Resize and CenterCrop: the long side rounds down, and the margins to even. */
static tw_status resize_then_crop(const tw_picture *photo, int short_side, fitting *f,
                                  tw_error *err)
{
    double shortest = fmin(photo->width, photo->height);
    f->resized_width = floor((double)short_side * photo->width / shortest);
    f->resized_height = floor((double)short_side * photo->height / shortest);
    if (f->resized_width < f->to.width || f->resized_height < f->to.height)
        return tw_fail(err, TW_ERROR_INPUT,
                       "crop:%d makes it %.0fx%.0f, which does not cover the input's %dx%d",
                       short_side, f->resized_width, f->resized_height, f->to.width, f->to.height);
    f->from = centred_box(photo, photo);
    f->window_x = rint((f->resized_width - f->to.width) / 2);
    f->window_y = rint((f->resized_height - f->to.height) / 2);
    return TW_OK;
}

static tw_status find_fitting(const tw_picture *photo, tw_image_fit fit, const tw_picture *canvas,
                              fitting *out, tw_error *err)
{
    picture_area from = centred_box(photo, fit.kind == TW_FIT_CROP ? canvas : photo);
    picture_area to = centred_box(canvas, fit.kind == TW_FIT_LETTERBOX ? photo : canvas);
    *out = (fitting){from, to, .resized_width = to.width, .resized_height = to.height};
    return fit.short_side ? resize_then_crop(photo, fit.short_side, out, err) : TW_OK;
}

static tw_status resize_into(const tw_picture *photo, tw_image_fit fit, tw_picture *canvas,
                             tw_error *err)
{
    fitting f;
    TW_TRY(find_fitting(photo, fit, canvas, &f, err));
    size_t count = (size_t)canvas->width * canvas->height * canvas->channels;
    if (!(canvas->pixels = calloc(count, sizeof *canvas->pixels)))
        return tw_out_of_memory(err);
    for (size_t i = 0; i < count; i++)
        canvas->pixels[i] = LETTERBOX_GREY;
    int pixel_bytes = canvas->channels * (int)sizeof *canvas->pixels;
    double left = f.window_x / f.resized_width, top = f.window_y / f.resized_height;
    double right = left + f.to.width / f.resized_width;
    double bottom = top + f.to.height / f.resized_height;
    if (!stbir_resize_region(
            corner(photo, f.from), f.from.width, f.from.height, photo->width * pixel_bytes,
            corner(canvas, f.to), f.to.width, f.to.height, canvas->width * pixel_bytes,
            STBIR_TYPE_UINT16, canvas->channels, STBIR_ALPHA_CHANNEL_NONE, 0, STBIR_EDGE_CLAMP,
            STBIR_EDGE_CLAMP, STBIR_FILTER_TRIANGLE, STBIR_FILTER_TRIANGLE, STBIR_COLORSPACE_LINEAR,
            NULL, (float)left, (float)top, (float)right, (float)bottom))
        return tw_out_of_memory(err);
    return TW_OK;
}

static tw_status normalise(const tw_picture *canvas, bool planar, const tw_image_options *options,
                           const tw_input_spec *input, void *out, tw_error *err)
{
    int64_t area = (int64_t)canvas->width * canvas->height;
    int channels = canvas->channels;
    bool real = tw_dtype_is_real(input->dtype);
    for (int c = 0; c < channels; c++) {
        const uint16_t *source = canvas->pixels + (options->bgr ? channels - 1 - c : c);
        for (int64_t i = 0; i < area; i++) {
            double pixel = (double)source[i * channels] / TW_PIXEL_LEVEL;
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
    tw_picture canvas;
    bool planar;
    if (tw_require_numeric(input, err) != TW_OK ||
        find_layout(input, &canvas, &planar, err) != TW_OK)
        return tw_error_wrap(err, "%s", path);
    tw_picture photo;
    TW_TRY(tw_picture_read(path, canvas.channels, &photo, err));
    tw_status status = resize_into(&photo, options->fit, &canvas, err);
    if (status == TW_OK)
        status = normalise(&canvas, planar, options, input, out, err);
    free(canvas.pixels);
    free(photo.pixels);
    return status == TW_OK ? TW_OK : tw_error_wrap(err, "%s", path);
}

tw_status tw_image_place(const char *path, tw_image_fit fit, const tw_input_spec *input,
                         tw_image_placement *out, tw_error *err)
{
    tw_picture canvas;
    bool planar;
    TW_TRY(find_layout(input, &canvas, &planar, err));
    tw_picture photo = canvas;
    if (path)
        TW_TRY(tw_picture_measure(path, &photo, err));
    fitting f;
    TW_TRY(find_fitting(&photo, fit, &canvas, &f, err));
    double across = f.from.width / f.resized_width, down = f.from.height / f.resized_height;
    out->x = (tw_image_axis){photo.width, canvas.width, across,
                             f.from.x + (f.window_x - f.to.x) * across};
    out->y =
        (tw_image_axis){photo.height, canvas.height, down, f.from.y + (f.window_y - f.to.y) * down};
    return TW_OK;
}

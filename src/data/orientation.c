/* libjpeg and libpng find a file's EXIF block, and libexif reads it. */
#include "data/orientation.h"

#include "base/shape.h"

#include <libexif/exif-data.h>
#include <png.h>
#include <setjmp.h>
#include <stdio.h>
#include <string.h>

/* After stdio.h, which it needs. */
#include <jpeglib.h>

enum { UPRIGHT = 1, LAST_ORIENTATION = 8, EXIF_MARKER = JPEG_APP0 + 1, MOST_EXIF_BYTES = 0xffff };

static const char exif_header[] = "Exif\0";

/* `block` starts with exif_header. */
static int tag_in_block(const uint8_t *block, size_t size)
{
    ExifData *exif = exif_data_new_from_data(block, (unsigned)size);
    if (!exif)
        return UPRIGHT;
    ExifEntry *entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
    int tag = UPRIGHT;
    if (entry && entry->format == EXIF_FORMAT_SHORT && entry->size >= 2)
        tag = exif_get_short(entry->data, exif_data_get_byte_order(exif));
    exif_data_unref(exif);
    return tag;
}

static void leave_jpeg(j_common_ptr jpeg)
{
    longjmp(*(jmp_buf *)jpeg->client_data, 1);
}

static void ignore_jpeg_message(j_common_ptr jpeg)
{
    (void)jpeg;
}

static int tag_in_jpeg(const tw_bytes *file)
{
    jmp_buf escape;
    struct jpeg_error_mgr errors;
    struct jpeg_decompress_struct jpeg = {.err = jpeg_std_error(&errors), .client_data = &escape};
    errors.error_exit = leave_jpeg;
    errors.output_message = ignore_jpeg_message;
    if (!setjmp(escape)) {
        jpeg_create_decompress(&jpeg);
        jpeg_mem_src(&jpeg, file->data, file->size);
        jpeg_save_markers(&jpeg, EXIF_MARKER, MOST_EXIF_BYTES);
        jpeg_read_header(&jpeg, TRUE);
    }
    /* XMP uses the same marker. */
    jpeg_saved_marker_ptr marker = jpeg.marker_list;
    while (marker && (marker->data_length < sizeof exif_header ||
                      memcmp(marker->data, exif_header, sizeof exif_header) != 0))
        marker = marker->next;
    int tag = marker ? tag_in_block(marker->data, marker->data_length) : UPRIGHT;
    jpeg_destroy_decompress(&jpeg);
    return tag;
}

static void leave_png(png_structp png, png_const_charp message)
{
    (void)message;
    png_longjmp(png, 1);
}

static void ignore_png_message(png_structp png, png_const_charp message)
{
    (void)png, (void)message;
}

static int pass_over_chunk(png_structp png, png_unknown_chunkp chunk)
{
    (void)png, (void)chunk;
    return 1;
}

/* The EXIF chunk may follow the pixels, so this reads to the end, and passes over them. */
static void read_png_chunks(png_structp png, png_infop info, FILE *stream)
{
    if (setjmp(png_jmpbuf(png)))
        return;
    png_init_io(png, stream);
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, (png_const_bytep) "IDAT", 1);
    png_set_read_user_chunk_fn(png, NULL, pass_over_chunk);
    png_read_info(png, info);
    png_read_end(png, info);
}

static int tag_in_png(const tw_bytes *file)
{
    FILE *stream = fmemopen(file->data, file->size, "rb");
    if (!stream)
        return UPRIGHT;
    png_structp png =
        png_create_read_struct(PNG_LIBPNG_VER_STRING, NULL, leave_png, ignore_png_message);
    png_infop info = png_create_info_struct(png);
    if (info)
        read_png_chunks(png, info, stream);
    int tag = UPRIGHT;
    png_uint_32 size;
    png_bytep chunk;
    if (png_get_eXIf_1(png, info, &size, &chunk)) {
        uint8_t block[MOST_EXIF_BYTES];
        size_t kept = (size_t)tw_min(size, sizeof block - sizeof exif_header);
        memcpy(block, exif_header, sizeof exif_header);
        memcpy(block + sizeof exif_header, chunk, kept);
        tag = tag_in_block(block, sizeof exif_header + kept);
    }
    png_destroy_read_struct(&png, &info, NULL);
    (void)fclose(stream);
    return tag;
}

tw_orientation tw_orientation_of(const tw_bytes *file)
{
    static const tw_orientation by_tag[LAST_ORIENTATION + 1] = {
        [2] = {.mirror_x = true},
        [3] = {.mirror_x = true, .mirror_y = true},
        [4] = {.mirror_y = true},
        [5] = {.transpose = true},
        [6] = {.mirror_y = true, .transpose = true},
        [7] = {.mirror_x = true, .mirror_y = true, .transpose = true},
        [8] = {.mirror_x = true, .transpose = true},
    };
    int tag = png_sig_cmp(file->data, 0, file->size) == 0 ? tag_in_png(file) : tag_in_jpeg(file);
    return by_tag[tag <= LAST_ORIENTATION ? tag : UPRIGHT];
}

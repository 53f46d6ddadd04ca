/* The mesh as a square: tiles of an image with a pixel in each PE, and each PE's neighbours. */
#ifndef TILEWRIGHT_DEVICE_TILE_H
#define TILEWRIGHT_DEVICE_TILE_H

#include <tilewright/dma.h>

TW_INLINE tw_vec tw_pe_row(void)
{
    return tw_sra(tw_pe_index(), __builtin_ctz(TW_MESH_SIDE));
}

TW_INLINE tw_vec tw_pe_column(void)
{
    return tw_and(tw_pe_index(), TW_MESH_SIDE - 1);
}

/* The word of the PE `dy` rows down and `dx` columns right, or `outside` off the mesh. */
TW_INLINE tw_vec tw_neighbour(tw_vec x, int dy, int dx, tw_vec outside)
{
    TW_EXPECT(TW_IS_WITHIN(dy, -128, 127) && TW_IS_WITHIN(dx, -128, 127),
              "tw_neighbour: each distance must be from -128 to 127");
    __asm__(".insn r %3, 2, 0, %0, %1, %2"
            : "+&vr"(outside)
            : "vr"(x), "r"(TW_OFFSET(dy, dx)), "i"(TW_OPCODE_CUSTOM1));
    return outside;
}

/*
 * [channels][height][width] in L2. In a tile, channels of 1 or 2 bytes share words, and bytes that
 * no channel takes are left as they were. A last word that is not full takes a second transfer.
 */
typedef struct tw_image {
    void *data;
    int element_bytes, channels, height, width;
} tw_image;

/*
 * Describes a square of `side` pixels from (y, x), in planes of `pitch` by `pitch` words. The
 * channels must fit one word, or fill whole words.
 */
TW_INLINE char *tw_describe_tile(tw_transfer *transfer, tw_image image, int y, int x, int side,
                                 int pitch, int is_load)
{
    int bytes = image.element_bytes, row = image.width * bytes, channel = image.height * row;
    int packed = image.channels < 4 / bytes ? image.channels : 4 / bytes;
    TW_EXPECT(packed > 0 && image.channels % packed == 0,
              "tw_describe_tile: the channels must fit one word, or fill whole words");
    const int counts[4] = {side, side, packed, image.channels / packed};
    const int in_image[4] = {bytes, row, channel, packed * channel};
    const int in_tile[4] = {4, 4 * pitch, bytes, 4 * pitch * pitch};
    tw_transfer_format(transfer, bytes, 4, 2, is_load ? 0 : TW_TRANSFER_SKIP_PADDING);
#pragma clang loop unroll(full)
    for (int dim = 0; dim < 4; dim++)
        tw_transfer_dim(transfer, dim, counts[dim], is_load ? in_image[dim] : in_tile[dim],
                        is_load ? in_tile[dim] : in_image[dim]);
    tw_transfer_bound(transfer, 0, image.width, 1, 0, 0, 0);
    tw_transfer_origin(transfer, 0, x);
    tw_transfer_bound(transfer, 1, image.height, 0, 1, 0, 0);
    tw_transfer_origin(transfer, 1, y);
    return (char *)((uintptr_t)image.data + y * row + x * bytes);
}

/* Takes off the channels that would leave a second or later word unfilled, and gives them. */
TW_INLINE tw_image tw_split_channels(tw_image *image)
{
    const int bytes = image->element_bytes, in_word = bytes == 1 ? 4 : bytes == 2 ? 2 : 1;
    tw_image rest = *image;
    rest.channels = image->channels > in_word ? image->channels & (in_word - 1) : 0;
    image->channels -= rest.channels;
    rest.data = (char *)image->data + image->channels * image->height * image->width * bytes;
    return rest;
}

TW_INLINE void tw_load_tile_part(int plane, tw_image image, int y, int x, int border, int32_t fill)
{
    const int pitch = TW_MESH_SIDE + 2 * TW_HALO_RING, corner = TW_HALO_RING - border;
    tw_transfer transfer;
    const char *source = tw_describe_tile(&transfer, image, y - border, x - border,
                                          TW_MESH_SIDE + 2 * border, pitch, 1);
    tw_transfer_fill(&transfer, fill);
    tw_dma(&transfer, (int32_t *)TW_HALO_BASE + (plane * pitch + corner) * pitch + corner, source);
}

TW_INLINE void tw_store_tile_part(tw_image image, int y, int x, int plane, int margin)
{
    tw_transfer transfer;
    char *destination = tw_describe_tile(&transfer, image, y + margin, x + margin,
                                         TW_MESH_SIDE - 2 * margin, TW_MESH_SIDE, 0);
    tw_dma(&transfer, destination, tw_plane(plane) + margin * (TW_MESH_SIDE + 1));
}

/*
 * Starts to bring pixel (y + row, x + column) to each PE, in the planes from number `plane` on. It
 * also fills `border` rings of cells around the mesh, for tw_set_taps. `fill` is beyond the image.
 */
TW_INLINE void tw_load_tile(int plane, tw_image image, int y, int x, int border, int32_t fill)
{
    TW_EXPECT(border <= TW_HALO_RING, "tw_load_tile: the border must be 2 at most");
    const tw_image rest = tw_split_channels(&image);
    tw_load_tile_part(plane, image, y, x, border, fill);
    if (rest.channels)
        tw_load_tile_part(plane + image.channels * image.element_bytes / 4, rest, y, x, border,
                          fill);
}

/* Starts the opposite, for the PEs that are within the image and `margin` or more from an edge. */
TW_INLINE void tw_store_tile(tw_image image, int y, int x, int plane, int margin)
{
    TW_EXPECT(margin >= 0, "tw_store_tile: the margin must not be negative");
    const tw_image rest = tw_split_channels(&image);
    tw_store_tile_part(image, y, x, plane, margin);
    if (rest.channels)
        tw_store_tile_part(rest, y, x, plane + image.channels * image.element_bytes / 4, margin);
}

#endif

/*
 * The Sobel filter, |gx| + |gy|, with a pixel in each PE. The mesh's outermost PEs only lend their
 * pixels, so tiles overlap by two. A cluster's cores take rows of tiles in turn, and one transfer
 * moves a run of tiles, each in a plane of its own.
 */
#include <assert.h>
#include <tilewright/core.h>
#include <tilewright/tile.h>

enum { MOST_PIXELS = 1 << 20, STEP = TW_MESH_SIDE - 2, RUN = 64 };

static TW_L2 uint8_t pixels[MOST_PIXELS], edges[MOST_PIXELS];

static tw_vec at(tw_vec x, int dy, int dx)
{
    return tw_neighbour(x, dy, dx, x);
}

/* Smooths by 1, 2, 1 across the direction, and takes the size of the difference along it. */
static tw_vec gradient(tw_vec x, int dy, int dx)
{
    tw_vec smooth = tw_add_product(tw_add(at(x, dx, dy), at(x, -dx, -dy)), x, 2);
    tw_vec difference = tw_sub(at(smooth, dy, dx), at(smooth, -dy, -dx));
    return tw_max(difference, tw_sub(0, difference));
}

/* Between squares of `side` pixels, STEP apart from (y, x) on, and `tiles` successive planes. */
static void move_tiles(tw_image image, int y, int x, int side, int32_t *planes, int tiles,
                       int is_load)
{
    const int counts[3] = {side, side, tiles}, in_image[3] = {1, image.width, STEP};
    const int in_planes[3] = {4, 4 * TW_MESH_SIDE, TW_PLANE_BYTES};
    tw_transfer transfer;
    tw_transfer_format(&transfer, 1, 3, 2, is_load ? 0 : TW_TRANSFER_SKIP_PADDING);
    for (int dim = 0; dim < 3; dim++)
        tw_transfer_dim(&transfer, dim, counts[dim], is_load ? in_image[dim] : in_planes[dim],
                        is_load ? in_planes[dim] : in_image[dim]);
    tw_transfer_bound(&transfer, 0, image.width, 1, 0, STEP, 0);
    tw_transfer_origin(&transfer, 0, x);
    tw_transfer_bound(&transfer, 1, image.height, 0, 1, 0, 0);
    tw_transfer_origin(&transfer, 1, y);
    tw_transfer_fill(&transfer, 0);
    void *corner = (void *)((uintptr_t)image.data + y * image.width + x);
    tw_dma(&transfer, is_load ? planes : corner, is_load ? corner : planes);
}

void find_edges(const uint8_t *in, uint8_t *out, int height, int width)
{
    assert(height > 0 && width > 0 && height <= MOST_PIXELS / width);
    const tw_image source = {pixels, 1, 1, height, width}, result = {edges, 1, 1, height, width};
    if (tw_core() == 0)
        tw_copy(pixels, in, height * width);
    tw_wait(TW_EXT_TO_L2, 0);
    tw_barrier();

    for (int y = tw_core() * STEP; y < height; y += tw_core_count() * STEP)
        for (int x = 0; x < width; x += RUN * STEP) {
            const int left = (width - x + STEP - 1) / STEP, tiles = left < RUN ? left : RUN;
            move_tiles(source, y - 1, x - 1, TW_MESH_SIDE, tw_plane(0), tiles, 1);
            tw_wait(TW_L2_TO_LRM, 0);
            tw_wait(TW_LRM_TO_L2, 0);
            for (int tile = 0; tile < tiles; tile++) {
                tw_vec pixel = tw_unpack_u8(tw_load(tw_plane(tile)), 0);
                tw_vec edge = tw_add(gradient(pixel, 0, 1), gradient(pixel, 1, 0));
                tw_store(tw_plane(RUN + tile), tw_min(edge, 255));
            }
            move_tiles(result, y, x, STEP, tw_plane(RUN) + TW_MESH_SIDE + 1, tiles, 0);
        }

    tw_wait(TW_LRM_TO_L2, 0);
    tw_barrier();
    if (tw_core() == 0)
        tw_copy(out, edges, height * width);
    tw_wait(TW_L2_TO_EXT, 0);
}

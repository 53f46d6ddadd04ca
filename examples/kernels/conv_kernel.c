/*
 * A 3x3 convolution with zero padding, from 64 channels to 128. Each PE holds a pixel with all its
 * channels, and one MAC instruction goes over them and the eight neighbours for eight filters.
 */
#include <tilewright/bytes.h>
#include <tilewright/core.h>
#include <tilewright/mac.h>
#include <tilewright/profile.h>
#include <tilewright/tile.h>

enum { SIDE = 56, INPUTS = 64, OUTPUTS = 128, TAPS = 9, SHIFT = 11 };
enum { IN_PLANES = INPUTS / 4, OUT_PLANE = 2 * IN_PLANES };
enum { ACROSS = (SIDE + TW_MESH_SIDE - 1) / TW_MESH_SIDE, TILES = ACROSS * ACROSS };

static TW_L2 int8_t image[INPUTS][SIDE][SIDE], result[OUTPUTS][SIDE][SIDE];
static TW_L2 int8_t filters[IN_PLANES][TAPS][OUTPUTS][4]; /* in the order that the MAC reads */

/* They arrive as [OUTPUTS][INPUTS][TAPS], and are sorted on a trip through the LRM. */
static void sort_filters(void)
{
    tw_transfer transfer;
    tw_transfer_format(&transfer, 1, 4, 0, 0);
    tw_transfer_dim(&transfer, 0, OUTPUTS, INPUTS * TAPS, 4);
    tw_transfer_dim(&transfer, 1, TAPS, 1, sizeof filters[0][0]);
    tw_transfer_dim(&transfer, 2, 4, TAPS, 1);
    tw_transfer_dim(&transfer, 3, IN_PLANES, 4 * TAPS, sizeof filters[0]);
    tw_dma(&transfer, tw_plane(0), filters);
    tw_wait(TW_L2_TO_LRM, 0);
    tw_copy(filters, tw_plane(0), sizeof filters);
    tw_wait(TW_LRM_TO_L2, 0);
}

/* Tiles alternate between two sets of planes, so that the next one loads during this one. */
static void load_tile(int tile)
{
    const tw_image source = {image, 1, INPUTS, SIDE, SIDE};
    tw_load_tile(tile % 2 * IN_PLANES, source, tile / ACROSS * TW_MESH_SIDE,
                 tile % ACROSS * TW_MESH_SIDE, 1, 0);
}

static void convolve_tile(int tile)
{
    const int out_plane = OUT_PLANE + tile % 2 * OUTPUTS / 4;
    tw_wait(TW_LRM_TO_L2, 1);
    for (int filter = 0; filter < OUTPUTS; filter += 8) {
        tw_vec8 sums = tw_mac8(tw_splat8(0), tw_plane(tile % 2 * IN_PLANES), filters[0][0][filter],
                               IN_PLANES, TW_MAC_SIGNED_DATA | TW_MAC_SIGNED_WEIGHTS);
        tw_store2(tw_plane(out_plane + filter / 4), tw_narrow_i8(tw_ssra(sums, SHIFT)));
    }
    const tw_image destination = {result, 1, OUTPUTS, SIDE, SIDE};
    tw_store_tile(destination, tile / ACROSS * TW_MESH_SIDE, tile % ACROSS * TW_MESH_SIDE,
                  out_plane, 0);
}

void conv_entrypoint(const int8_t *input, const int8_t *weights, int8_t *output)
{
    {
        TW_REGION("fetch");
        tw_copy(filters, weights, sizeof filters);
        tw_copy(image, input, sizeof image);
        tw_wait(TW_EXT_TO_L2, 1);
        sort_filters();
        tw_wait(TW_EXT_TO_L2, 0);
    }
    {
        TW_REGION("convolve");
        tw_set_taps(TW_TAPS(3, 3, -1, -1));
        tw_set_weight_strides(sizeof filters[0][0], 0);
        load_tile(0);
        for (int tile = 0; tile < TILES; tile++) {
            tw_wait(TW_L2_TO_LRM, 0);
            if (tile + 1 < TILES)
                load_tile(tile + 1);
            convolve_tile(tile);
        }
        tw_wait(TW_LRM_TO_L2, 0);
    }
    TW_REGION("write back");
    tw_copy(output, result, sizeof result);
    tw_wait(TW_L2_TO_EXT, 0);
}

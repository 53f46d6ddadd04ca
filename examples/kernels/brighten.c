/* Doubles an image's brightness, up to white. It has a bug, which docs/tutorial.md finds. */
#include <tilewright/core.h>
#include <tilewright/tile.h>

enum { SIDE = 16, IN_PLANE = 0, OUT_PLANE = 1 };

static TW_L2 uint8_t pixels[SIDE][SIDE], result[SIDE][SIDE];

static void brighten_tile(int y, int x)
{
    tw_load_tile(IN_PLANE, (tw_image){pixels, 1, 1, SIDE, SIDE}, y, x, 0, 0);
    tw_wait(TW_L2_TO_LRM, 0);
    tw_vec pixel = tw_unpack_u8(tw_load(tw_plane(IN_PLANE)), 0);
    tw_vec bright = tw_min(tw_add(pixel, pixel), 256);
    tw_store(tw_plane(OUT_PLANE), bright);
    tw_store_tile((tw_image){result, 1, 1, SIDE, SIDE}, y, x, OUT_PLANE, 0);
    tw_wait(TW_LRM_TO_L2, 0);
}

void brighten(const void *in, void *out)
{
    tw_copy(pixels, in, sizeof pixels);
    tw_wait(TW_EXT_TO_L2, 0);
    for (int y = 0; y < SIDE; y += TW_MESH_SIDE)
        for (int x = 0; x < SIDE; x += TW_MESH_SIDE)
            brighten_tile(y, x);
    tw_copy(out, result, sizeof result);
}

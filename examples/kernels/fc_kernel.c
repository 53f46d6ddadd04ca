/*
 * A fully connected layer. Each weight is used once, so external bandwidth sets the time, and the
 * aim is to keep that port busy. Each PE holds one output's weights, and the MAC streams the input.
 */
#include <tilewright/core.h>
#include <tilewright/dma.h>
#include <tilewright/mac.h>

enum { INPUTS = 1024, OUTPUTS = 2048, SHIFT = 12, WORDS = INPUTS / 4, BLOCKS = OUTPUTS / TW_PES };

static TW_L2 int8_t features[INPUTS], matrix[BLOCKS][TW_PES][INPUTS], results[OUTPUTS];

static void spread_rows(int block)
{
    tw_transfer transfer;
    tw_transfer_format(&transfer, 4, 2, 0, 0);
    /* The PEs come first, so that all take a word at once. */
    tw_transfer_dim(&transfer, 0, TW_PES, INPUTS, 4);
    tw_transfer_dim(&transfer, 1, WORDS, 4, TW_PLANE_BYTES);
    tw_dma(&transfer, tw_plane(0), matrix[block]);
}

static void gather_low_bytes(const int32_t *planes)
{
    tw_transfer transfer;
    tw_transfer_format(&transfer, 1, 2, 0, 0);
    tw_transfer_dim(&transfer, 0, TW_PES, 4, 1);
    tw_transfer_dim(&transfer, 1, BLOCKS, TW_PLANE_BYTES, TW_PES);
    tw_dma(&transfer, results, planes);
    tw_wait(TW_LRM_TO_L2, 0);
}

void fc_entrypoint(const int8_t *input, const int8_t *weights, int8_t *output)
{
    tw_copy(features, input, sizeof features);
    for (int block = 0; block < BLOCKS; block++)
        tw_copy(matrix[block], weights + block * sizeof matrix[0], sizeof matrix[0]);

    tw_set_weight_strides(4, 0);
    int32_t *sums = tw_plane(WORDS);
    for (int block = 0; block < BLOCKS; block++) {
        tw_wait(TW_EXT_TO_L2, BLOCKS - 1 - block);
        spread_rows(block);
        tw_wait(TW_L2_TO_LRM, 0);
        tw_vec sum = tw_mac(tw_splat(0), tw_plane(0), features, WORDS,
                            TW_MAC_SIGNED_DATA | TW_MAC_SIGNED_WEIGHTS);
        tw_store(sums + block * TW_PES, tw_min(tw_max(tw_ssra(sum, SHIFT), -128), 127));
    }
    gather_low_bytes(sums);
    tw_copy(output, results, sizeof results);
    tw_wait(TW_L2_TO_EXT, 0);
}

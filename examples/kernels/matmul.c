/* c = a @ b / 2^SHIFT in int8, three times over. docs/tutorial.md goes through the steps. */
#include <tilewright/bytes.h>
#include <tilewright/core.h>
#include <tilewright/dma.h>
#include <tilewright/mac.h>
#include <tilewright/profile.h>

#ifndef M
#define M 256
#define N (4 * TW_PES)
#define K 1024
#endif

enum { SHIFT = 11 };

/* Step 1: a plain loop. */

void matmul_plain(const int8_t a[M][K], const int8_t b[K][N], int8_t c[M][N])
{
    for (int i = 0; i < M; i++)
        for (int j = 0; j < N; j++) {
            int32_t sum = 1 << (SHIFT - 1);
            for (int k = 0; k < K; k++)
                sum += a[i][k] * b[k][j];
            sum >>= SHIFT;
            c[i][j] = (int8_t)(sum < -128 ? -128 : sum > 127 ? 127 : sum);
        }
}

/* Step 2: each PE holds a column of b, and the MAC streams rows of a past them all. */

enum { ROWS = 32, BANDS = M / ROWS, TILES = N / TW_PES, WORDS = K / 4 };
_Static_assert(M % ROWS == 0 && N % TW_PES == 0 && K % 4 == 0, "whole bands, tiles and words");

/* Two of each, for step 3. */
#define COLUMN_PLANES(tile) tw_plane((tile) % 2 * WORDS)
#define RESULT_PLANES(step) tw_plane(2 * WORDS + (step) % 2 * (ROWS / 4))
#define SPARE_PLANES tw_plane(2 * WORDS + 2 * (ROWS / 4))

static TW_L2 int8_t a_words[BANDS][WORDS][ROWS][4]; /* in the order that the MAC reads */
static TW_L2 int8_t b_tiles[TILES][K][TW_PES];
static TW_L2 int8_t c_blocks[TILES * BANDS][ROWS][TW_PES];

static void fetch_band(const int8_t a[M][K], int band)
{
    tw_copy(a_words[band], a[band * ROWS], ROWS * K);
}

/* A band arrives row by row. It is turned on a trip through the LRM, which moves many words at
 * once. */
static void turn_band(int band)
{
    tw_transfer transfer;
    tw_transfer_format(&transfer, 4, 2, 0, 0);
    tw_transfer_dim(&transfer, 0, ROWS, K, 4);
    tw_transfer_dim(&transfer, 1, WORDS, 4, 4 * ROWS);
    tw_dma(&transfer, SPARE_PLANES, a_words[band]);
    tw_wait(TW_L2_TO_LRM, 0);
    tw_copy(a_words[band], SPARE_PLANES, ROWS * K);
    tw_wait(TW_LRM_TO_L2, 0);
}

static void fetch_tile(const int8_t b[K][N], int tile)
{
    tw_copy_rows(b_tiles[tile], &b[0][tile * TW_PES], TW_PES, K, N, TW_PES);
}

/* Byte k % 4 of plane k / 4 in PE j gets b[k][j]. */
static void spread_tile(int tile)
{
    tw_transfer transfer;
    tw_transfer_format(&transfer, 1, 3, 0, 0);
    tw_transfer_dim(&transfer, 0, TW_PES, 1, 4);
    tw_transfer_dim(&transfer, 1, 4, TW_PES, 1);
    tw_transfer_dim(&transfer, 2, WORDS, 4 * TW_PES, TW_PLANE_BYTES);
    tw_dma(&transfer, COLUMN_PLANES(tile), b_tiles[tile]);
}

/*
 * A step is one band of a against one tile of b: step = tile * BANDS + band. If this is inlined,
 * clang keeps the zeros on the stack, and takes longer to load them than to make them.
 */
static __attribute__((noinline)) void multiply(unsigned step)
{
    TW_REGION("multiply");
    int32_t *results = RESULT_PLANES(step);
    for (int row = 0; row < ROWS; row += 8, results += 2 * TW_PES) {
        tw_vec8 sums =
            tw_mac8(tw_splat8(0), COLUMN_PLANES(step / BANDS), a_words[step % BANDS][0][row], WORDS,
                    TW_MAC_SIGNED_DATA | TW_MAC_SIGNED_WEIGHTS);
        tw_store2(results, tw_narrow_i8(tw_ssra(sums, SHIFT)));
    }
}

static void collect_block(unsigned step)
{
    tw_transfer transfer;
    tw_transfer_format(&transfer, 1, 3, 0, 0);
    tw_transfer_dim(&transfer, 0, TW_PES, 4, 1);
    tw_transfer_dim(&transfer, 1, 4, 1, TW_PES);
    tw_transfer_dim(&transfer, 2, ROWS / 4, TW_PLANE_BYTES, 4 * TW_PES);
    tw_dma(&transfer, c_blocks[step], RESULT_PLANES(step));
}

static void write_block(int8_t c[M][N], unsigned step)
{
    tw_copy_rows(&c[step % BANDS * ROWS][step / BANDS * TW_PES], c_blocks[step], TW_PES, ROWS,
                 TW_PES, N);
}

void matmul_mac(const int8_t a[M][K], const int8_t b[K][N], int8_t c[M][N])
{
    tw_set_weight_strides(4 * ROWS, 0);
    for (int band = 0; band < BANDS; band++) {
        fetch_band(a, band);
        tw_wait(TW_EXT_TO_L2, 0);
        turn_band(band);
    }
    for (int tile = 0; tile < TILES; tile++) {
        fetch_tile(b, tile);
        tw_wait(TW_EXT_TO_L2, 0);
        spread_tile(tile);
        tw_wait(TW_L2_TO_LRM, 0);
        for (int step = tile * BANDS; step < (tile + 1) * BANDS; step++) {
            multiply(step);
            collect_block(step);
            tw_wait(TW_LRM_TO_L2, 0);
            write_block(c, step);
            tw_wait(TW_L2_TO_EXT, 0);
        }
    }
}

/* Step 3: the same transfers, each started as early and awaited as late as can be. */

void matmul_overlapped(const int8_t a[M][K], const int8_t b[K][N], int8_t c[M][N])
{
    tw_set_weight_strides(4 * ROWS, 0);
    fetch_tile(b, 0);
    for (int band = 0; band < BANDS; band++)
        fetch_band(a, band);
    for (int tile = 1; tile < TILES; tile++)
        fetch_tile(b, tile);
    tw_wait(TW_EXT_TO_L2, BANDS + TILES - 1);
    spread_tile(0);

    for (unsigned step = 0; step < TILES * BANDS; step++) {
        unsigned tile = step / BANDS, band = step % BANDS;
        if (tile == 0) {
            tw_wait(TW_EXT_TO_L2, BANDS - 1 - band + TILES - 1);
            turn_band(band);
        }
        if (band == 0)
            tw_wait(TW_L2_TO_LRM, 0);
        if (band == BANDS - 1 && tile + 1 < TILES) {
            tw_wait(TW_EXT_TO_L2, TILES - 2 - tile);
            spread_tile(tile + 1);
        }
        multiply(step);
        collect_block(step);
        if (step > 0) {
            tw_wait(TW_LRM_TO_L2, 1);
            write_block(c, step - 1);
        }
    }
    tw_wait(TW_LRM_TO_L2, 0);
    write_block(c, TILES * BANDS - 1);
    tw_wait(TW_L2_TO_EXT, 0);
}

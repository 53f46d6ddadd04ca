/* Kernels that go wrong, and some that only look as if they might. */
#include <tilewright/attention_operands.h>
#include <tilewright/core.h>
#include <tilewright/mac.h>
#include <tilewright/tile.h>

static TW_L2 uint8_t staged[1 << 17];

static void store(volatile int32_t *word)
{
    *word = 1; /* the store */
}

static __attribute__((noinline)) void store_twice(int32_t *words, int index)
{
    store(words);
    store(words + index); /* the inlined call */
}

static __attribute__((noinline)) void pass_on(int32_t *words, int index)
{
    store_twice(words, index + 1); /* the tail call */
}

void nested(int32_t *words, int index)
{
    pass_on(words, index); /* the plain call */
    words[0] = 2;
}

void descend(volatile int32_t *words, int levels)
{
    if (levels)
        descend(words, levels - 1); /* the recursion */
    words[levels] = 1;
}

void copy_twice(uint8_t *data, int rounds)
{
    for (int i = 0; i < rounds; i++) {
        tw_copy(staged, data, 256);       /* the first copy */
        tw_copy(data + 256, staged, 256); /* the second copy */
    }
}

void copy_nowhere(void)
{
    tw_copy(staged, 0, 256); /* the copy from nowhere */
}

void copy_rows(const uint8_t *in, uint8_t *out, int bytes, int rows)
{
    tw_copy(staged, in, bytes * rows);
    tw_wait(TW_EXT_TO_L2, 0);
    tw_copy_rows(out, staged, bytes, rows, bytes, bytes + 1);
}

void copy_by_lrm(const uint8_t *in, uint8_t *out, int bytes)
{
    tw_copy(staged, in, bytes);
    tw_wait(TW_EXT_TO_L2, 0);
    tw_copy(tw_plane(0), staged, bytes);
    tw_wait(TW_L2_TO_LRM, 0);
    tw_copy(staged + 4096, tw_plane(0), bytes);
    tw_wait(TW_LRM_TO_L2, 0);
    tw_copy(out, staged + 4096, bytes);
}

void copy_tile(const uint8_t *in, uint8_t *out, int element_bytes, int channels)
{
    const int bytes = element_bytes * channels * TW_PES;
    tw_copy(staged, in, bytes);
    tw_wait(TW_EXT_TO_L2, 0);
    tw_load_tile(1, (tw_image){staged, element_bytes, channels, 8, 8}, 0, 0, 1, 0);
    tw_wait(TW_L2_TO_LRM, 0);
    tw_store_tile((tw_image){staged + 4096, element_bytes, channels, 8, 8}, 0, 0, 1, 0);
    tw_wait(TW_LRM_TO_L2, 0);
    tw_copy(out, staged + 4096, bytes);
}

void constants(int32_t *out)
{
    static const int32_t ends[] = {TW_FIXED(1.0, 31), TW_FIXED(-300.0, 24), TW_FIXED(-1.5, 1)};
    for (int i = 0; i < 3; i++)
        out[i] = ends[i];
}

void misuse(int which, int n)
{
    const tw_image image = {staged, 1, 1, 8, 8};
    const tw_tensor tensor = {.count = 12, .rank = 1, .dims = {12}};
    tw_transfer transfer;
    tw_vec x = tw_pe_index();
    if (which == 0)
        tw_transfer_format(&transfer, n, 1, 0, 0); /* an element */
    if (which == 1)
        tw_transfer_dim(&transfer, n, 1, 4, 4); /* tw_transfer_dim */
    if (which == 2)
        tw_load_tile(1, image, 0, 0, n, 0); /* tw_load_tile */
    if (which == 3)
        x = tw_neighbour(x, n, 0, x); /* tw_neighbour */
    if (which == 4)
        x = tw_unpack_u8(x, n); /* tw_unpack_u8 */
    if (which == 5)
        x = tw_exp(x, n, 16); /* tw_exp */
    if (which == 6)
        x = tw_mac(x, tw_plane(8), staged, n, 0); /* tw_mac */
    if (which == 7)
        x = tw_splat(tw_heads_interleaved(&tensor, n).columns); /* tw_heads_interleaved */
    tw_store(tw_plane(0), x);
}

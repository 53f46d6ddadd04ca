/* What compiled networks are written with, beside the MAC and DMA: ways to walk over tiles. */
#ifndef TILEWRIGHT_DEVICE_TILES_H
#define TILEWRIGHT_DEVICE_TILES_H

#include <tilewright/dma.h>

#include <tilewright/bytes.h>
#include <tilewright/core.h>

#define TW_NOINLINE __attribute__((noinline))
/* Hidden, so that it can be called from another file and yet is no entry point. */
#define TW_KERNEL TW_NOINLINE __attribute__((visibility("hidden")))

/* The setters of dma.h, with arguments that are named as the fields of a structure are. */
#define TW_SET_FORMAT(transfer, ...)                                                         \
    do {                                                                                     \
        const struct {                                                                       \
            int element_bytes, dims, bounds;                                                 \
            uint32_t flags;                                                                  \
        } set = {__VA_ARGS__};                                                               \
        tw_transfer_format(&(transfer), set.element_bytes, set.dims, set.bounds, set.flags); \
    } while (0)
#define TW_SET_DIM(transfer, dim, ...)                                                           \
    do {                                                                                         \
        const struct tw_transfer_dim set = {__VA_ARGS__};                                        \
        tw_transfer_dim(&(transfer), dim, set.count, set.source_stride, set.destination_stride); \
    } while (0)
#define TW_SET_BOUND(transfer, bound, ...)                                                       \
    do {                                                                                         \
        const struct tw_transfer_bound set = {__VA_ARGS__};                                      \
        tw_transfer_bound(&(transfer), bound, set.extent, set.step[0], set.step[1], set.step[2], \
                          set.step[3]);                                                          \
    } while (0)

TW_INLINE char *tw_l2(int offset)
{
    return (char *)(TW_L2_BASE + (uint32_t)offset);
}

/* The last tile of an axis moves back, so that all have one size and share one descriptor. */
TW_INLINE int tw_tile_start(unsigned index, int size, int extent)
{
    int start = (int)index * size;
    return extent % size && start > extent - size ? extent - size : start;
}

/* How much of the tile at `start` the one before it has covered. */
TW_INLINE int tw_tile_overlap(int start, int size, int extent)
{
    return start == extent - size ? (size - extent % size) % size : 0;
}

/*
 * As tw_mac4, but that the sums of each `run` of words are first multiplied by factors of their
 * own, which come as tw_load_groups4 brings them. The steps are bytes, to the next word or run.
 */
TW_INLINE tw_vec4 tw_mac_with_factors(tw_vec4 sums, const int32_t *plane, const char *weights,
                                      int words, uint32_t flags, int run, int weight_step,
                                      const char *factors, int factor_step, int group_stride)
{
    tw_vec4 scale = tw_load_groups4(factors, group_stride);
    tw_vec4 part = tw_mac4(tw_zeros4(), plane, weights, run, flags);
#pragma unroll 2
    for (int done = run; done < words; done += run) {
        factors += factor_step;
        plane += run * TW_PES;
        weights += run * weight_step;
        tw_vec4 next_part = tw_zeros4(), next_scale = tw_load_groups4(factors, group_stride);
        next_part = tw_mac4(next_part, plane, weights, run, flags);
        sums = tw_add_product(sums, part, scale);
        part = next_part;
        scale = next_scale;
    }
    return tw_add_product(sums, part, scale);
}

/* Narrows a range of steps to this core's share, in whole units. False if it gets none. */
TW_INLINE int tw_share_steps(unsigned *first, unsigned *last, unsigned steps_in_unit,
                             unsigned cores)
{
    unsigned core = tw_core(), units = (*last - *first) / steps_in_unit;
    if (units == 0)
        return core == 0;
    *last = *first + units * (core + 1) / cores * steps_in_unit;
    *first += units * core / cores * steps_in_unit;
    return *first < *last;
}

/* Calls `work` with no ports, on a stack that starts no lower than `top`, and ends the launch. */
static __attribute__((naked, noreturn, unused)) void tw_finish_on_stack(void (*work)(char *const *),
                                                                        char *top)
{
    __asm__("bgeu sp, a1, 1f\n"
            "mv sp, a1\n"
            "1: mv a1, a0\n"
            "li a0, 0\n"
            "jalr a1\n"
            "jalr zero, 0x100(zero)");
}

/* The word at `index`, brought into [0, count). */
TW_INLINE int tw_clamped_index(const void *index, int count)
{
    int32_t value = *(const int32_t *)index;
    return value < 0 ? 0 : value < count ? value : count - 1;
}

/* Loads up to TW_PES words into a plane, from any memory, and waits for them. */
TW_INLINE void tw_fetch_row(int32_t *plane, const void *row, int words)
{
    __riscv_vse32_v_i32m1(plane, __riscv_vle32_v_i32m1((const int32_t *)row, words), words);
}

/* The same, of words that lie `stride` bytes apart. */
TW_INLINE void tw_fetch_column(int32_t *plane, const void *column, int words, int stride)
{
    __riscv_vse32_v_i32m1(plane, __riscv_vlse32_v_i32m1((const int32_t *)column, stride, words),
                          words);
}

/* How many of `count` items, `stride` bytes apart, start within the first `filled` bytes. */
TW_INLINE int tw_filled_count(int filled, unsigned stride, int count)
{
    int started = filled > 0 ? (int)((filled + stride - 1) / stride) : 0;
    return started < count ? started : count;
}

/* Starts a copy in four dimensions, each a count with a source and a destination stride.
 */
static __attribute__((noinline, unused)) void tw_copy_box(void *destination, const void *source,
                                                          int element_bytes, int count0, int from0,
                                                          int to0, int count1, int from1, int to1,
                                                          int count2, int from2, int to2,
                                                          int count3, int from3, int to3)
{
    tw_transfer transfer;
    tw_transfer_format(&transfer, element_bytes, 4, 0, 0);
    tw_transfer_dim(&transfer, 0, count0, from0, to0);
    tw_transfer_dim(&transfer, 1, count1, from1, to1);
    tw_transfer_dim(&transfer, 2, count2, from2, to2);
    tw_transfer_dim(&transfer, 3, count3, from3, to3);
    tw_dma(&transfer, destination, source);
}

#endif

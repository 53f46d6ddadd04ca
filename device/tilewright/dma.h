/*
 * Transfers between the memories, which run beside the program. Describe one in a tw_transfer on
 * the stack, start it as often as needed with tw_dma, and wait before touching its bytes.
 *
 * The setters store field by field, and as volatile: clang would fetch an initializer, or a run of
 * plain stores, from external memory.
 */
#ifndef TILEWRIGHT_DEVICE_DMA_H
#define TILEWRIGHT_DEVICE_DMA_H

#include <tilewright/vector.h>

/* Comes first. Then set each of the `dims` dimensions and `bounds` bounds. */
TW_INLINE void tw_transfer_format(volatile tw_transfer *transfer, int element_bytes, int dims,
                                  int bounds, uint32_t flags)
{
    TW_EXPECT(element_bytes == 1 || element_bytes == 2 || element_bytes == 4,
              "bad transfer: an element must have 1, 2 or 4 bytes");
    TW_EXPECT(TW_IS_WITHIN(dims, 1, 4) && TW_IS_WITHIN(bounds, 0, 2),
              "bad transfer: it must have 1 to 4 dimensions, and 0 to 2 bounds");
    transfer->format = TW_TRANSFER_FORMAT(element_bytes, dims, bounds, flags);
}

TW_INLINE void tw_transfer_dim(volatile tw_transfer *transfer, int dim, int count,
                               int source_stride, int destination_stride)
{
    TW_EXPECT(TW_IS_WITHIN(dim, 0, 3), "tw_transfer_dim: the dimension must be from 0 to 3");
    transfer->dims[dim].count = count;
    transfer->dims[dim].source_stride = source_stride;
    transfer->dims[dim].destination_stride = destination_stride;
}

/* How a coordinate that must stay under `extent` grows along each dimension. */
TW_INLINE void tw_transfer_bound(volatile tw_transfer *transfer, int bound, int extent, int step0,
                                 int step1, int step2, int step3)
{
    TW_EXPECT(TW_IS_WITHIN(bound, 0, 1), "tw_transfer_bound: the bound must be 0 or 1");
    transfer->bounds[bound].extent = extent;
    transfer->bounds[bound].step[0] = step0;
    transfer->bounds[bound].step[1] = step1;
    transfer->bounds[bound].step[2] = step2;
    transfer->bounds[bound].step[3] = step3;
}

/* That coordinate at the first element. */
TW_INLINE void tw_transfer_origin(volatile tw_transfer *transfer, int bound, int origin)
{
    TW_EXPECT(TW_IS_WITHIN(bound, 0, 1), "tw_transfer_origin: the bound must be 0 or 1");
    transfer->bounds[bound].origin = origin;
}

TW_INLINE void tw_transfer_fill(volatile tw_transfer *transfer, uint32_t fill)
{
    transfer->fill = fill;
}

/* For TW_TRANSFER_BROADCAST: a copy for each group of `rows` mesh rows. */
TW_INLINE void tw_transfer_copies(volatile tw_transfer *transfer, int groups, int rows)
{
    transfer->copies = groups;
    transfer->copy_rows = rows;
}

TW_INLINE void tw_dma(const tw_transfer *transfer, void *destination, const void *source)
{
    __asm__ volatile(".insn r4 %3, 1, 0, x0, %0, %1, %2" ::"r"(transfer), "r"(source),
                     "r"(destination), "i"(TW_OPCODE_CUSTOM0)
                     : "memory");
}

/* Waits until only the last `unfinished` transfers of a queue may still be running. */
#define tw_wait(queue, unfinished)                                                                \
    __asm__ volatile(".insn r %1, 1, %2, x0, %z0, x0" ::"rJ"(unfinished), "i"(TW_OPCODE_CUSTOM1), \
                     "i"(queue)                                                                   \
                     : "memory")

#define TW_DEFINE_COPY(name, element_bytes)                                                    \
    static __attribute__((noinline, nodebug, unused)) void name(                               \
        void *destination, const void *source, int bytes, int rows, int source_stride,         \
        int destination_stride)                                                                \
    {                                                                                          \
        tw_transfer transfer;                                                                  \
        tw_transfer_format(&transfer, element_bytes, 2, 0, 0);                                 \
        tw_transfer_dim(&transfer, 0, (int)((unsigned)bytes / (element_bytes)), element_bytes, \
                        element_bytes);                                                        \
        tw_transfer_dim(&transfer, 1, rows, source_stride, destination_stride);                \
        tw_dma(&transfer, destination, source);                                                \
    }

TW_DEFINE_COPY(tw_copy_words, 4)
TW_DEFINE_COPY(tw_copy_bytes, 1)

/* Starts one transfer, of `rows` runs of `bytes` each. With LRM, whole words are the fastest. */
TW_INLINE void tw_copy_rows(void *destination, const void *source, int bytes, int rows,
                            int source_stride, int destination_stride)
{
    if (bytes % 4 == 0)
        tw_copy_words(destination, source, bytes, rows, source_stride, destination_stride);
    else
        tw_copy_bytes(destination, source, bytes, rows, source_stride, destination_stride);
}

TW_INLINE void tw_copy(void *destination, const void *source, int bytes)
{
    tw_copy_rows(destination, source, bytes, 1, 0, 0);
}

/* Starts to copy a table from L2 into every PE's LRM, for tw_lookup_lrm. */
static __attribute__((noinline, unused)) void tw_spread_table(int32_t *plane, const void *table,
                                                              int entries)
{
    tw_transfer transfer;
    tw_transfer_format(&transfer, 4, 2, 0, TW_TRANSFER_BROADCAST);
    tw_transfer_dim(&transfer, 0, TW_MESH_SIDE, 0, 4);
    tw_transfer_dim(&transfer, 1, entries, 4, TW_PLANE_BYTES);
    tw_transfer_copies(&transfer, TW_MESH_SIDE, 1);
    tw_dma(&transfer, plane, table);
}

#endif

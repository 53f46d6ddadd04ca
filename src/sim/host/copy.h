/* Strided copies, which each host's file includes, so that they use its widest registers. */
#ifndef TW_SIM_HOST_COPY_H
#define TW_SIM_HOST_COPY_H

#include "sim/host/host.h"

#include <stdlib.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))

typedef uint32_t __attribute__((vector_size(16), may_alias, aligned(1))) words4;
typedef uint32_t __attribute__((vector_size(32), may_alias, aligned(1))) words8;

/* Runs `body` for each index of two dimensions, with `to` and `from` at that index. */
#define FOR_EACH(outer, inner, body)                                                         \
    for (ptrdiff_t o_ = 0; o_ < (outer).count; o_++) {                                       \
        for (ptrdiff_t i_ = 0; i_ < (inner).count; i_++) {                                   \
            uint8_t *to = destination + o_ * (outer).destination + i_ * (inner).destination; \
            const uint8_t *from = source + o_ * (outer).source + i_ * (inner).source;        \
            body;                                                                            \
        }                                                                                    \
    }

/* A row of `piece` to 2 * `piece` bytes, as two pieces that may overlap. */
INLINE void copy_ends(uint8_t *to, const uint8_t *from, size_t bytes, size_t piece)
{
    memcpy(to, from, piece);
    memcpy(to + bytes - piece, from + bytes - piece, piece);
}

INLINE void copy_long(uint8_t *to, const uint8_t *from, size_t bytes)
{
    for (size_t at = 0; at + 32 < bytes; at += 32)
        *(words8 *)(to + at) = *(const words8 *)(from + at);
    *(words8 *)(to + bytes - 32) = *(const words8 *)(from + bytes - 32);
}

static void copy_runs(uint8_t *destination, const uint8_t *source, size_t bytes,
                      tw_host_copy_dim inner, tw_host_copy_dim outer)
{
    if (bytes > 2048) {
        FOR_EACH(outer, inner, memcpy(to, from, bytes))
    } else if (bytes >= 32) {
        FOR_EACH(outer, inner, copy_long(to, from, bytes))
    } else if (bytes >= 16) {
        FOR_EACH(outer, inner, copy_ends(to, from, bytes, 16))
    } else if (bytes >= 8) {
        FOR_EACH(outer, inner, copy_ends(to, from, bytes, 8))
    } else if (bytes == 4) {
        FOR_EACH(outer, inner, memcpy(to, from, 4))
    } else if (bytes > 4) {
        FOR_EACH(outer, inner, copy_ends(to, from, bytes, 4))
    } else if (bytes >= 2) {
        FOR_EACH(outer, inner, copy_ends(to, from, bytes, 2))
    } else {
        FOR_EACH(outer, inner, *to = *from)
    }
}

static void copy_rows(void *destination, ptrdiff_t destination_stride, const void *source,
                      ptrdiff_t source_stride, size_t bytes, size_t rows)
{
    copy_runs(destination, source, bytes,
              (tw_host_copy_dim){(ptrdiff_t)rows, source_stride, destination_stride},
              (tw_host_copy_dim){1, 0, 0});
}

INLINE void fill_words(uint8_t *to, uint32_t word, ptrdiff_t count)
{
    words4 four = {word, word, word, word};
    for (ptrdiff_t i = 0; i + 4 < count; i += 4)
        *(words4 *)(to + 4 * i) = four;
    *(words4 *)(to + 4 * (count - 4)) = four;
}

/* Never reads beyond the last word that it wants. */
INLINE void take_alternate_words(uint8_t *to, const uint8_t *from, ptrdiff_t count)
{
    for (ptrdiff_t i = 0; i < count; i += 4) {
        ptrdiff_t at = i + 4 <= count ? i : count - 4;
        words4 low = *(const words4 *)(from + 8 * at), high = *(const words4 *)(from + 8 * at + 12);
        *(words4 *)(to + 4 * at) = __builtin_shufflevector(low, high, 0, 2, 5, 7);
    }
}

INLINE void transpose_4x4(uint8_t *to, ptrdiff_t to_stride, const uint8_t *from,
                          ptrdiff_t from_stride)
{
    words4 a = *(const words4 *)from, b = *(const words4 *)(from + from_stride);
    words4 c = *(const words4 *)(from + 2 * from_stride);
    words4 d = *(const words4 *)(from + 3 * from_stride);
    words4 ab_low = __builtin_shufflevector(a, b, 0, 4, 1, 5);
    words4 ab_high = __builtin_shufflevector(a, b, 2, 6, 3, 7);
    words4 cd_low = __builtin_shufflevector(c, d, 0, 4, 1, 5);
    words4 cd_high = __builtin_shufflevector(c, d, 2, 6, 3, 7);
    *(words4 *)to = __builtin_shufflevector(ab_low, cd_low, 0, 1, 4, 5);
    *(words4 *)(to + to_stride) = __builtin_shufflevector(ab_low, cd_low, 2, 3, 6, 7);
    *(words4 *)(to + 2 * to_stride) = __builtin_shufflevector(ab_high, cd_high, 0, 1, 4, 5);
    *(words4 *)(to + 3 * to_stride) = __builtin_shufflevector(ab_high, cd_high, 2, 3, 6, 7);
}

/*
 * Words are contiguous along `row` in the destination, and along `column` in the source. Strips of
 * 16 use whole cache lines on both sides.
 */
static void transpose(uint8_t *to, const uint8_t *from, tw_host_copy_dim row,
                      tw_host_copy_dim column)
{
    for (ptrdiff_t strip = 0; strip < column.count; strip += 16) {
        for (ptrdiff_t i = 0; i < row.count; i += 4) {
            ptrdiff_t x = i + 4 <= row.count ? i : row.count - 4;
            for (ptrdiff_t k = strip; k < strip + 16 && k < column.count; k += 4) {
                ptrdiff_t y = k + 4 <= column.count ? k : column.count - 4;
                transpose_4x4(to + y * column.destination + 4 * x, column.destination,
                              from + x * row.source + 4 * y, row.source);
            }
        }
    }
}

static void swap_dims(tw_host_copy_dim *a, tw_host_copy_dim *b)
{
    tw_host_copy_dim first = *a;
    *a = *b;
    *b = first;
}

/* Orders dimensions by destination stride, joins those that continue each other, and pads to 5. */
static void normalize(tw_copy_job *job)
{
    tw_host_copy_dim *dims = job->dims;
    for (int i = 1; i < job->dim_count; i++)
        for (int k = i; k > 0 && labs(dims[k].destination) < labs(dims[k - 1].destination); k--)
            swap_dims(&dims[k], &dims[k - 1]);
    int kept = job->dim_count > 0;
    for (int i = 1; i < job->dim_count; i++) {
        tw_host_copy_dim *last = &dims[kept - 1];
        if (dims[i].source == last->source * last->count &&
            dims[i].destination == last->destination * last->count)
            last->count *= dims[i].count;
        else
            dims[kept++] = dims[i];
    }
    job->dim_count = kept;
    for (int i = kept; i < 5; i++)
        dims[i] = (tw_host_copy_dim){1, 0, 0};
}

typedef enum copy_method { RUNS, FILL, ALTERNATE, TRANSPOSE, ELEMENTS } copy_method;

/* Also moves the dimensions that the method works on to the front. */
static copy_method choose_method(tw_copy_job *job)
{
    tw_host_copy_dim *dims = job->dims;
    bool is_dense = dims[0].destination == job->element_bytes;
    if (is_dense && dims[0].source == job->element_bytes)
        return RUNS;
    if (is_dense && job->element_bytes == 4 && dims[0].count >= 4) {
        if (dims[0].source == 0)
            return FILL;
        if (dims[0].source == 8)
            return ALTERNATE;
        for (int i = 1; i < job->dim_count; i++) {
            if (dims[i].source == 4 && dims[i].count >= 4) {
                swap_dims(&dims[1], &dims[i]);
                return TRANSPOSE;
            }
        }
    }
    if (dims[0].count < 4 && dims[1].count > dims[0].count)
        swap_dims(&dims[0], &dims[1]);
    return ELEMENTS;
}

/* The first three dimensions. */
static void copy_block(const tw_copy_job *job, copy_method method, uint8_t *destination,
                       const uint8_t *source)
{
    const tw_host_copy_dim row = job->dims[0], inner = job->dims[1], outer = job->dims[2];
    switch (method) {
    case RUNS:
        copy_runs(destination, source, row.count * job->element_bytes, inner, outer);
        break;
    case FILL:
        FOR_EACH(outer, inner, fill_words(to, *(const tw_word *)from, row.count))
        break;
    case ALTERNATE:
        FOR_EACH(outer, inner, take_alternate_words(to, from, row.count))
        break;
    case TRANSPOSE:
        for (ptrdiff_t i = 0; i < outer.count; i++)
            transpose(destination + i * outer.destination, source + i * outer.source, row, inner);
        break;
    default:
        for (ptrdiff_t i = 0; i < outer.count; i++)
            copy_runs(destination + i * outer.destination, source + i * outer.source,
                      job->element_bytes, row, inner);
    }
}

static void copy(tw_copy_job *job)
{
    normalize(job);
    copy_method method = choose_method(job);
    uint8_t *destination = job->destination;
    const uint8_t *source = job->source;
    FOR_EACH(job->dims[4], job->dims[3], copy_block(job, method, to, from))
}

#endif

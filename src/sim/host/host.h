/*
 * The loops that take most of a simulation's time, once for each kind of host. All give the same
 * bits. These files need only the C library, so that tests can build them for other hosts.
 */
#ifndef TW_SIM_HOST_HOST_H
#define TW_SIM_HOST_HOST_H

#include "base/error.h"
#include "machine/instructions.h"

#include <stddef.h>

/* Device memory is read at every width and alignment. */
typedef uint32_t __attribute__((may_alias, aligned(1))) tw_word;
typedef uint16_t __attribute__((may_alias, aligned(1))) tw_half;

enum {
    /* The host keeps LRM planes this much further apart, or they would share its cache sets. */
    TW_PLANE_GAP = 64,
    TW_HOST_BLOCK = 32,     /* the elements of one word of a mask */
    TW_HOST_MAC_WORDS = 32, /* the most in one job: so many planes stream through the cache well */
    TW_HOST_MAC_LANES = 8   /* only the portable MAC takes other multiples */
};

/* 32-bit elements, rounded to nearest. `d` may be `a` or `b`, and is a mask for a comparison. */
typedef struct tw_lane_job {
    tw_word *d;
    const tw_word *a, *b, *mask;
    uint32_t scalar; /* in place of b */
    uint32_t count;  /* whole blocks */
} tw_lane_job;

/* Returns whether any element saturated. */
typedef bool tw_lane_kernel(const tw_lane_job *job);

/* sums[j * sum_stride + lane] += the bytes of each word's `lane` times its j-th four weights. */
typedef struct tw_mac_job {
    tw_word *sums;
    const uint8_t *data, *weights;
    ptrdiff_t sum_stride, data_stride, weight_step;
    int accumulators;
    uint32_t words, lanes;
    bool signed_data, signed_weights;
} tw_mac_job;

typedef struct tw_host_copy_dim {
    ptrdiff_t count, source, destination; /* strides are in bytes */
} tw_host_copy_dim;

/* No byte is written twice, or both read and written. */
typedef struct tw_copy_job {
    uint8_t *destination;
    const uint8_t *source;
    int element_bytes, dim_count;
    tw_host_copy_dim dims[5];
} tw_copy_job;

typedef struct tw_host {
    const char *name;
    void (*mac)(const tw_mac_job *job);
    /* By operation, whether it is signed, and whether b is a vector. NULL where there is none. */
    tw_lane_kernel *lanes[TW_LANE_OP_COUNT][2][2];
    /*
     * Finds the least and greatest of base + offsets[i]. Returns the bits in which any differs from
     * 4 * i, which tell whether each lane stays in its own PE.
     */
    uint32_t (*survey)(const tw_word *offsets, uint32_t base, uint32_t count, uint32_t range[2]);
    /* Fills each of `groups` runs of `lanes` words with one word, from `stride` bytes further on.
     */
    void (*splat_groups)(tw_word *d, uint32_t lanes, const uint8_t *words, ptrdiff_t stride,
                         uint32_t groups);
    void (*copy_rows)(void *destination, ptrdiff_t destination_stride, const void *source,
                      ptrdiff_t source_stride, size_t bytes, size_t rows);
    void (*copy)(tw_copy_job *job); /* may rearrange the job */
    /* Between `count` words and their bytes, which lie in four runs of `count` elements. */
    void (*pack)(tw_word *words, const tw_word *elements, size_t count, bool is_signed);
    void (*unpack)(tw_word *elements, const tw_word *words, size_t count, bool is_signed);
    void (*max_bytes)(uint8_t *d, const uint8_t *a, const uint8_t *b, size_t words, bool is_signed);
    /* Indices are clamped into the table. */
    void (*look_up)(tw_word *d, const tw_word *indices, size_t count, const uint32_t *table,
                    int32_t last);
} tw_host;

/* Only those of the architecture that is built for are defined. */
extern const tw_host tw_host_portable, tw_host_avx2, tw_host_avx512_vnni, tw_host_neon;

/* `name` as tw_sim_options.simd. */
tw_status tw_host_choose(const char *name, const tw_host **out, tw_error *err);

#endif

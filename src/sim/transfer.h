/*
 * A DMA transfer as a box of elements. Bounds cut it into smaller boxes that are all data or all
 * padding, so that copying, pricing and watching it need no test for each element.
 */
#ifndef TW_SIM_TRANSFER_H
#define TW_SIM_TRANSFER_H

#include "sim/memory.h"

typedef enum tw_side { TW_SOURCE, TW_DESTINATION } tw_side;

/* Each of a box's coordinates is an affine function of its indexes: two addresses, two bounds. */
enum { TW_FIRST_BOUND = 2, TW_COORDINATES = 4, TW_TRANSFER_DIMS = 5 };

typedef struct tw_index_box {
    int64_t origin[TW_COORDINATES];
    int32_t count[TW_TRANSFER_DIMS];
} tw_index_box;

typedef struct tw_dma {
    tw_queue queue;
    tw_memory memory[2];
    int element_bytes;
    int dims; /* those of count 1 are left out; a broadcast's copies are the last */
    int bounds;
    int64_t step[TW_COORDINATES][TW_TRANSFER_DIMS];
    int64_t extent[TW_COORDINATES];
    tw_index_box whole;
    bool is_broadcast, skips_padding;
    bool starts_innermost; /* the description's first dimension has not been left out */
    uint32_t fill;
} tw_dma;

/* The least and greatest value of a coordinate in a box. */
typedef struct tw_coordinate_span {
    int64_t low, high;
} tw_coordinate_span;

static inline tw_coordinate_span tw_span_of(const tw_dma *dma, const tw_index_box *box,
                                            int coordinate)
{
    tw_coordinate_span span = {box->origin[coordinate], box->origin[coordinate]};
    for (int dim = 0; dim < dma->dims; dim++) {
        int64_t reach = dma->step[coordinate][dim] * (box->count[dim] - 1);
        span.low += reach < 0 ? reach : 0;
        span.high += reach > 0 ? reach : 0;
    }
    return span;
}

/* The part of a box with `count` indexes of one dimension, from `first` on. */
static inline tw_index_box tw_slice(const tw_dma *dma, const tw_index_box *box, int dim,
                                    int64_t first, int64_t count)
{
    tw_index_box part = *box;
    for (int coordinate = 0; coordinate < TW_COORDINATES; coordinate++)
        part.origin[coordinate] += first * dma->step[coordinate][dim];
    part.count[dim] = (int32_t)count;
    return part;
}

typedef void tw_box_visitor(void *context, const tw_index_box *box, bool is_padding);

/* Visits boxes that together make up `box`, each all data or all padding. */
void tw_split_by_bounds(const tw_dma *dma, const tw_index_box *box, tw_box_visitor *visit,
                        void *context);

/* Visits the contiguous runs that one side touches. Halo cells inside the mesh appear as LRM. */
typedef void tw_run_visitor(void *context, uint32_t address, uint32_t bytes);
void tw_visit_runs(const tw_sim *sim, const tw_dma *dma, tw_side side, tw_run_visitor *visit,
                   void *context);

/* transfer_copy.c: checks the addresses and moves the data. Counts LRM events. */
void tw_copy_transfer(tw_core *core, const tw_dma *dma);

/* transfer_price.c: fills in a step's traffic and its cycles of lead, flow and tail. */
void tw_price_transfer(tw_core *core, const tw_dma *dma, bool has_elements, tw_step *step);

#endif

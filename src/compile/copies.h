/* The calls of a plan's kernels, and the copies between external memory and L2 that they need. */
#ifndef TW_COMPILE_COPIES_H
#define TW_COMPILE_COPIES_H

#include "compile/plan.h"

/* A kernel's steps from `first` up to `last`. */
typedef struct tw_kernel_call {
    int kernel;
    int64_t first, last;
    int64_t *addresses; /* in L2, of each operand's coordinate 0, which need not be in its slot */
    int64_t written_from, written_to;
} tw_kernel_call;

typedef struct tw_copy_dim {
    int64_t count, home_stride, l2_stride;
} tw_copy_dim;

/* One transfer. */
typedef struct tw_copy {
    const tw_planned_buffer *buffer;
    int64_t home, l2, l2_end; /* the first is an offset in the buffer */
    tw_copy_dim dims[4];
    int dim_count, element_bytes;
    int run;   /* which needs this load, or gives this store */
    int ready; /* the first run before which a load may start */
    int after; /* the last store whose words a load may read, or -1 */
} tw_copy;

/* Each list is in the order of the runs. */
typedef struct tw_copies {
    tw_kernel_call *runs;
    tw_copy *loads, *stores;
    int run_count, load_count, store_count;
} tw_copies;

tw_copies tw_list_copies(const tw_plan *plan);

#endif

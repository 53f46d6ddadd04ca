/*
 * Where a tensor's elements lie. A view is an affine map into a buffer, so that most data movement
 * is only a change of view. Memory is made of words: a wide view has an element in each, and a
 * packed one has four 8-bit elements that are neighbours along one axis.
 */
#ifndef TW_COMPILE_VIEW_H
#define TW_COMPILE_VIEW_H

#include "fixed/fixed.h"

enum { TW_WIDE = -1 };

typedef enum tw_buffer_role {
    TW_BUFFER_TEMPORARY,
    TW_BUFFER_CONSTANT,
    TW_BUFFER_INPUT,
    TW_BUFFER_OUTPUT,
    TW_BUFFER_STATE, /* it outlives the frame: see states.h */
    TW_BUFFER_CACHE  /* so does this, but always in external memory: see caches.h */
} tw_buffer_role;

typedef struct tw_planned_buffer {
    int id;
    tw_buffer_role role;
    int port;           /* of an input or output */
    bool in_bytes;      /* a port with a byte for each element, where others have a word */
    const void *data;   /* of a constant */
    const char *symbol; /* in place of a port, for what a custom op reads or writes */
    int ready_at;       /* the first kernel during which a custom op's results may be loaded */
    const struct tw_cache_layout *cache;
    bool is_appended; /* it is the end of that cache, from the position on */
    int64_t bytes;
    int first_use, last_use, uses; /* kernels */
    /* The first is read for the last time, element by element, as this one is written. */
    struct tw_planned_buffer *predecessor, *successor;
    bool resident;   /* in L2 for all its life; else in external memory */
    int64_t address; /* from the start of L2, if it is resident */
    int64_t home;    /* from the start of the constants, the caches or the scratch area */
} tw_planned_buffer;

/* Whether it is written over its predecessor. */
static inline bool tw_takes_place(const tw_planned_buffer *buffer)
{
    const tw_planned_buffer *before = buffer->predecessor;
    return before && before->resident && buffer->resident && before->address == buffer->address;
}

typedef struct tw_view {
    tw_planned_buffer *buffer;
    int64_t offset;
    tw_shape shape;
    int64_t strides[TW_MAX_RANK]; /* bytes; along the packed axis, from word to word */
    int packed;                   /* an axis, or TW_WIDE */
} tw_view;

/* Axes from the outermost in memory to the innermost. */
typedef struct tw_order {
    int axes[TW_MAX_RANK];
} tw_order;

tw_order tw_order_row_major(void);
/* The same order, but that `axis` comes at `place`. */
tw_order tw_order_move(tw_order order, int axis, int place);
tw_order tw_view_order(const tw_view *view);

/* A view without gaps, which has no buffer yet and needs one of `*bytes`. */
tw_view tw_view_dense(const tw_shape *shape, int packed, tw_order order, int64_t *bytes);

/* Words along an axis. */
int64_t tw_view_words(const tw_view *view, int axis);
bool tw_view_equal(const tw_view *a, const tw_view *b);

/* Those that return bool fail when strides cannot express the result. */
bool tw_view_reshape(const tw_view *view, const tw_shape *shape, tw_view *out);
tw_view tw_view_transpose(const tw_view *view, const int *perm);
bool tw_view_slice(const tw_view *view, const int64_t *start, const int64_t *step,
                   const tw_shape *shape, tw_view *out);
bool tw_view_expand(const tw_view *view, const tw_shape *shape, tw_view *out);
/* Whichever of those four `value` is. */
bool tw_view_move(const tw_view *from, const tw_fx *value, tw_view *out);

#endif

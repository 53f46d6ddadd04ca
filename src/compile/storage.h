/* The layouts of stored values: chosen as kernels are planned, and converted where users differ. */
#ifndef TW_COMPILE_STORAGE_H
#define TW_COMPILE_STORAGE_H

#include "compile/plan.h"

typedef struct tw_storage {
    tw_plan *plan;
    const tw_usage *usage;
    tw_view *views;  /* for each value; no buffer until it has been given a place */
    tw_view *wide;   /* a copy, if one has been needed */
    tw_view *packed; /* likewise, the latest */
    tw_view *ports;  /* of the outputs */
    int origin;      /* what new copies are charged to */
    int planning;    /* the id of the value whose turn it is */
    const int *last_state_readers;
} tw_storage;

tw_storage tw_storage_open(tw_plan *plan);

/* These add kernels that copy, when the value does not lie as asked. */
tw_view tw_storage_view(tw_storage *s, const tw_fx *value);
tw_view tw_storage_wide(tw_storage *s, const tw_fx *value);
tw_view tw_storage_packed(tw_storage *s, const tw_fx *value, int axis, tw_order order);

/* Of a tensor of rank 1, wide and without gaps. */
tw_view tw_storage_contiguous(tw_storage *s, const tw_fx *value);

/* What a kernel packed along `axis` can read. A constant is laid out to suit its first reader. */
tw_view tw_storage_readable(tw_storage *s, const tw_fx *value, int axis, tw_order order);

/* A new packed copy, in which the elements that round `axis` up to a word are zero. */
tw_view tw_storage_repack(tw_storage *s, const tw_fx *value, int axis, tw_order order);

/*
 * Gives a place to a value that is about to be computed, packed along `packed` or else wide. If the
 * value ends up in a concatenation or an output, that is its place.
 */
tw_view tw_storage_place(tw_storage *s, const tw_fx *value, int packed, tw_order order);

/* Carries out data movement, as a change of view wherever it can. */
void tw_storage_move(tw_storage *s, const tw_fx *value);

/* For custom ops: buffers in external memory, wide and row-major. Only an export adds a kernel. */
tw_planned_buffer *tw_storage_plain_constant(tw_storage *s, const tw_fx *constant);
tw_planned_buffer *tw_storage_export(tw_storage *s, const tw_fx *value);
tw_planned_buffer *tw_storage_import(tw_storage *s, const tw_fx *value);

/* Copies their new rows to the caches that the value just planned was the last to read. */
void tw_storage_append(tw_storage *s);

/* Copies the other outputs that were not computed in place. */
void tw_storage_deliver(tw_storage *s);

#endif

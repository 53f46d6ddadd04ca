/*
 * Moves a slice or a reshape from after a group's element-wise work to before it. The work then has
 * its reader's shape, and can be fused into that.
 */
#ifndef TW_COMPILE_SINK_H
#define TW_COMPILE_SINK_H

#include "compile/fusion.h"
#include "fixed/builder.h"

/* Indices of one axis from `start` on, in another shape. */
typedef struct tw_recut {
    int axis;
    int64_t start, length;
    tw_shape shape;
    bool is_doubled; /* work is then done twice, along axis 0 of that shape, which must be 1 */
} tw_recut;

/* A graph that is being built anew. */
typedef struct tw_sinking {
    tw_fx_builder *builder;
    const tw_usage *usage; /* of the old graph */
    tw_fx *const *built;   /* by the old graph's ids */
} tw_sinking;

/* A value of the new graph, recut as it is. */
tw_fx *tw_recut_value(tw_fx_builder *b, tw_fx *value, const tw_recut *recut);

/* A value of the old graph, made again from recut operands as far as its work is not stored. */
tw_fx *tw_recut_work(const tw_sinking *s, const tw_fx *value, const tw_recut *recut);

/* The same for a reshape that alone keeps two element-wise groups apart. NULL for any other. */
tw_fx *tw_sink_reshape(const tw_sinking *s, const tw_fx *reshape);

#endif

/*
 * Tensors whose length depends on the data, such as the boxes that NonMaxSuppression keeps.
 *
 * On the device such a *selection* has the most rows that it can have, along one axis. The real
 * ones come first, and the model computes their count. The others hold harmless values, and each
 * node that would mix them with real rows is guarded or refused.
 */
#ifndef TW_PASSES_SELECTIONS_H
#define TW_PASSES_SELECTIONS_H

#include "passes/fold.h"

typedef struct tw_selected {
    tw_tensor *count; /* an int64 scalar; NULL for a tensor whose every row is real */
    int axis;
} tw_selected;

typedef struct tw_selections {
    struct tw_selection_fact *facts; /* by tensor id */
    int fact_count;
} tw_selections;

/* `tensor` may be NULL. */
tw_selected tw_selection_of(const tw_steps *s, const tw_tensor *tensor);
void tw_note_selection(tw_steps *s, const tw_tensor *tensor, tw_selected selection);

/* Which rows of a selection are real, in a shape that broadcasts to it. */
tw_tensor *tw_step_is_real(tw_steps *s, const tw_tensor *tensor, tw_selected selection);

/* As tw_resolve_node, for a node of the model, which may read selections. */
tw_status tw_resolve_selecting(tw_folder *f, tw_node *node, tw_error *err);

/* Blanks the rows of outputs that are not real, and adds an output for the count of each. */
tw_status tw_finish_selections(tw_folder *f, tw_error *err);

#endif

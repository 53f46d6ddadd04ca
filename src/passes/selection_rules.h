/* Between the sweep of selections.c and the operators' rules. */
#ifndef TW_PASSES_SELECTION_RULES_H
#define TW_PASSES_SELECTION_RULES_H

#include "passes/selections.h"

typedef struct tw_selection_outcome {
    tw_selected selection; /* that the node's outputs are */
    tw_tensor *mended;     /* in place of output 0, unless NULL */
} tw_selection_outcome;

/* Before the steps' node is resolved: keeps padding from its results, by changing its inputs. */
void tw_guard_selections(tw_steps *s);

/* After `node` is resolved, with steps that follow it. False if padding would reach real rows. */
bool tw_follow_selections(tw_steps *s, const tw_node *node, tw_selection_outcome *o);

/* Whether a constant stands for what is really a count, as a selection's Shape does. */
bool tw_is_size(const tw_steps *s, const tw_tensor *tensor);

/* The one element of a size that depends on a count, as its true value and its place. */
tw_selected tw_counted_element(tw_steps *s, const tw_tensor *size);

#endif

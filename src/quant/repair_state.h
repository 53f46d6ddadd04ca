/* What the files of the repair share. */
#ifndef TW_QUANT_REPAIR_STATE_H
#define TW_QUANT_REPAIR_STATE_H

#include "quant/repair.h"
#include "quant/trials.h"

typedef struct tw_bias_fit tw_bias_fit;

struct tw_repairer {
    tw_trials trials;
    const tw_statistics *survey;
    int surveyed_count; /* of tensors */
    const tw_precision *choice;
    tw_ranges *ranges;
    const tw_site *unclipped; /* other grids, until they are tried */
    bool has_target;          /* and is on its way there */
    tw_repair_steps *steps;   /* where they are noted */
    tw_bias_fit *bias_fit;
};

/* repair_actions.c */

typedef enum tw_repair_action {
    TW_NO_ACTION,
    TW_WIDEN_WEIGHTS,
    TW_EQUALIZE,
    TW_WIDEN,
    TW_LEAVE_UNROUNDED
} tw_repair_action;

tw_repair_action tw_next_action(const tw_repairer *r, const tw_error_source *source);
tw_status tw_repair_source(tw_repairer *r, const tw_error_source *source, tw_error *err);
/* Widens the activations of the nodes that the options give 16 bits. */
tw_status tw_widen_chosen(tw_repairer *r, tw_error *err);

void tw_note_step(tw_repairer *r, const char *layer, const char *action);
/* These two change what is read once the source is switched on again. */
tw_status tw_set_grid(tw_repairer *r, tw_qdq_pair *pair, const tw_grid *grid, tw_error *err);
void tw_use_weights(tw_repairer *r, tw_constant_operand *operand, tw_tensor *integers,
                    const float *scales);

/* repair_clipping.c */

/* Tries the grids that clip nothing, all at once. If they do better, they and their trial stay. */
tw_status tw_try_unclipped(tw_repairer *r, double least_gain_db, tw_trial *trial, tw_error *err);

/* repair_depthwise.c */

bool tw_can_equalize(const tw_repairer *r, const tw_qdq_pair *pair);
tw_status tw_equalize_pair(tw_repairer *r, tw_qdq_pair *pair, tw_error *err);

/* repair_costs.c. Rough prices on the device, which only rank the repairs and limit them. */

double tw_network_cost(const tw_graph *graph);
/* Infinite when there is no action left. */
double tw_repair_cost(const tw_repairer *r, const tw_error_source *source);
/* What more it takes if its wide tensors outgrow L2, and the compiler cannot cut them into bands.
 */
double tw_spill_cost(const tw_repairer *r, const tw_error_source *source);

/* repair_biases.c */

/* Sets each operand's `corrected_bias`, for the model as it is now. */
tw_status tw_fit_biases(tw_repairer *r, tw_error *err);

#endif

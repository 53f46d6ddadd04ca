/*
 * Rule 5's check. A transfer counts as unfinished until its core has waited for it, however long
 * ago it ended, so a program that passes does not depend on timing.
 */
#ifndef TW_SIM_RACES_H
#define TW_SIM_RACES_H

#include "sim/inspect.h"
#include "sim/transfer.h"

typedef struct tw_races tw_races;

tw_races *tw_races_create(void);
void tw_races_free(tw_races *races);

/* A race is a hazard, which is told once for each transfer and instruction. */
void tw_races_check_access(tw_core *core, uint32_t address, uint32_t bytes, bool is_write);
void tw_races_start(tw_core *core, const tw_dma *dma, bool has_elements);

/* True if no unfinished transfer comes near a range of LRM, so that any of it may be read. */
bool tw_races_spare_lrm(const tw_core *core, tw_address_range range);

/* The core begins a tw.wait, whose transfers stay unfinished for others until it is over. */
void tw_races_await(tw_core *core, tw_queue queue, uint32_t unfinished);
/* The core executes again, so its wait is over. */
void tw_races_settle(tw_core *core);
void tw_races_clear(tw_races *races);

/* The unfinished transfers of a queue, oldest first. */
int tw_races_count(const tw_races *races, tw_queue queue);
tw_sim_transfer tw_races_describe(const tw_races *races, tw_queue queue, int index);

#endif

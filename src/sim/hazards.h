/*
 * Hazards are mistakes that the hardware would let pass: a race with a transfer (races.h), and a
 * custom op's write to memory that is not its own. One is a fault with check_races, and otherwise
 * goes to on_hazard.
 */
#ifndef TW_SIM_HAZARDS_H
#define TW_SIM_HAZARDS_H

#include "sim/machine.h"

/* Starts or stops watching, as the options and this program call for. False without memory. */
bool tw_choose_watching(tw_sim *sim, const tw_program *program);

/* Of the current instruction. `site` has what the caller knows beyond where that is. */
void tw_core_hazard(tw_core *core, tw_sim_fault site, const char *format, ...) TW_PRINTF(3);

/* If `function` is a custom op's, its writes are fenced in until it returns. */
void tw_raise_fence(tw_core *core, uint32_t function);
void tw_check_fence(tw_core *core, tw_address_range written);

#endif

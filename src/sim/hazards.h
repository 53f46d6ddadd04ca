/*
 * Hazards are mistakes that the hardware would let pass: a race with a transfer (races.h), and a
 * custom op's write to memory that is not its own. One is a fault with check_races, and otherwise
 * goes to on_hazard. Watching is slow, so for on_hazard a network's generated code is left out.
 */
#ifndef TW_SIM_HAZARDS_H
#define TW_SIM_HAZARDS_H

#include "sim/machine.h"

/* As a program is loaded. False without memory. */
bool tw_choose_watching(tw_sim *sim, const tw_program *program);

/* At a launch; and, on a core with race_memory, after each call and before each return. */
void tw_start_watching(tw_core *core);
void tw_watch_call(tw_core *core, uint32_t function);
void tw_watch_return(tw_core *core);

/* Of the current instruction. `site` has what the caller knows beyond where that is. */
void tw_core_hazard(tw_core *core, tw_sim_fault site, const char *format, ...) TW_PRINTF(3);

/* A custom op's writes are fenced in, from its call to its return. */
void tw_check_fence(tw_core *core, tw_address_range written);

#endif

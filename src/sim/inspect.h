/*
 * A debugger's view of a machine: between runs, after a fault, or from within one of the callbacks
 * of tw_sim_options. Nothing here takes cycles.
 */
#ifndef TW_SIM_INSPECT_H
#define TW_SIM_INSPECT_H

#include "sim/sim.h"

/* The instruction that is next, or under way. Once the core has returned, TW_RETURN_ADDRESS. */
uint32_t tw_sim_pc(const tw_sim *sim, int core);
bool tw_sim_has_returned(const tw_sim *sim, int core);

/* "running", "returned", "paused", "at a barrier" or "waiting for a transfer". */
const char *tw_sim_activity(const tw_sim *sim, int core);

void tw_sim_set_register(tw_sim *sim, int core, int index, uint32_t value);
/* Of a CSR that the core has. */
uint32_t tw_sim_csr(tw_sim *sim, int core, uint32_t number);
/* A word for each PE, to read or write. */
uint8_t *tw_sim_vector_register(tw_sim *sim, int core, int index);

/* As tw_sim_read and tw_sim_write, with the L2 and LRM that this core sees. */
tw_status tw_sim_access_as(tw_sim *sim, int core, uint32_t address, void *data, size_t size,
                           bool is_write, tw_error *err);

/* A transfer that its core has not yet waited for. */
typedef struct tw_sim_transfer {
    uint32_t pc;
    tw_callers callers;
    uint32_t source, destination;
    uint64_t bytes;
    bool is_moving; /* the clock has not finished it either */
} tw_sim_transfer;

/* Oldest first. False past the last, and always on a machine that does not watch for races. */
bool tw_sim_pending_transfer(const tw_sim *sim, int core, tw_queue queue, int index,
                             tw_sim_transfer *out);

#endif

/* Whether a processor can hold a program. */
#ifndef TW_PROGRAM_FIT_H
#define TW_PROGRAM_FIT_H

#include "machine/hardware.h"
#include "program/program.h"

/* What the program was built for. One that does not say leaves `hw` as it is. */
tw_status tw_program_hardware(const tw_program *program, tw_hardware *hw, tw_error *err);

/* The metadata's "network" member, or NULL for a program that is no compiled network. */
const json_t *tw_program_network(const tw_program *program);

/* Refuses another mesh, and too few cores or too little L2, LRM or instruction memory. */
tw_status tw_program_fits(const tw_program *program, const tw_hardware *hw, tw_error *err);

#endif

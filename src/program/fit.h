/* Whether a processor can hold a program. */
#ifndef TW_PROGRAM_FIT_H
#define TW_PROGRAM_FIT_H

#include "program/program.h"

/* Refuses another mesh, and too few cores or too little L2, LRM or instruction memory. */
tw_status tw_program_fits(const tw_program *program, const tw_hardware *hw, tw_error *err);

#endif

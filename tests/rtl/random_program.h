/* Seeded random programs that use all that the RTL has, and neither fault nor race. */
#ifndef TW_TESTS_RANDOM_PROGRAM_H
#define TW_TESTS_RANDOM_PROGRAM_H

#include "machine/hardware.h"

/* A program touches the first DATA_BYTES of L2 and of EXTERNAL_DATA, and DATA_PLANES of LRM. */
#define EXTERNAL_DATA 0x10000000u
enum { DATA_PLANES = 24, MOST_PROGRAM_WORDS = 4096 };

static inline uint32_t data_bytes(const tw_hardware *hw)
{
    return 2048 + 4 * DATA_PLANES * tw_hardware_pes(hw);
}

uint32_t next_random(uint64_t *seed);

/* These return how many words they have written. The first gives registers and ring a value. */
int write_clearing_program(const tw_hardware *hw, uint32_t words[MOST_PROGRAM_WORDS]);
int write_random_program(const tw_hardware *hw, uint64_t seed, uint32_t words[MOST_PROGRAM_WORDS]);

#endif

/* The script that write_transfers makes from the simulator, and memory_bench plays on the RTL. */
#ifndef TW_TESTS_MEMORY_SCRIPT_H
#define TW_TESTS_MEMORY_SCRIPT_H

#include <stdint.h>

typedef enum script_kind {
    SCRIPT_SET,      /* the `value` bytes that follow go to `address`, which is then mapped */
    SCRIPT_TRANSFER, /* from `value` to `address`, with the tw_transfer that follows */
    SCRIPT_FINISH,   /* the transfers so far, in the simulator's `value` cycles */
    SCRIPT_FAULT,    /* or else they fault */
    SCRIPT_EXPECT,   /* the `value` bytes that follow are at `address`; both are whole words */
    SCRIPT_END
} script_kind;

typedef struct script_record {
    uint32_t kind, address, value;
} script_record;

/* No transfer touches the last bytes of L2, nor the last planes of the LRM. */
enum { SCRIPT_SPARE_L2_BYTES = 8192, SCRIPT_SPARE_PLANES = 4 };

#endif

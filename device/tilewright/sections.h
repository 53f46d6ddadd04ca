/* What a program tells the host in sections that are not loaded. Both sides include this file. */
#ifndef TILEWRIGHT_DEVICE_SECTIONS_H
#define TILEWRIGHT_DEVICE_SECTIONS_H

#include <stdint.h>

/* For each TW_EXPECT: the address of its trap, in four bytes, and its text, ending in a zero. */
#define TW_EXPECT_SECTION ".expectations"

/* A record for each custom op of a network: what its function may write. */
#define TW_CUSTOM_OP_SECTION ".custom_ops"
typedef struct tw_custom_op_record {
    uint32_t function; /* which gets the scratch memory's address as its argument */
    uint32_t scratch_bytes;
    uint32_t outputs, output_bytes;
} tw_custom_op_record;

#endif

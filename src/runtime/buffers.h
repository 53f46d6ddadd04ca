/*
 * Where a device's buffers are. They are laid from the top of external memory downwards, away from
 * the program, with unmapped gaps between them, and freed addresses are the last to be used again:
 * so a kernel's overrun or stale pointer faults.
 */
#ifndef TW_RUNTIME_BUFFERS_H
#define TW_RUNTIME_BUFFERS_H

#include "base/error.h"

#include <tilewright/device.h>

typedef struct tw_block {
    uint32_t id, address, size;
} tw_block;

enum { TW_FREED_REMEMBERED = 64 };

/* A zeroed struct is an empty table. */
typedef struct tw_buffers {
    tw_block *blocks; /* highest address first */
    size_t count, capacity;
    uint32_t last_id, last_address;
    tw_block freed[TW_FREED_REMEMBERED]; /* by id, modulo their number */
} tw_buffers;

/* Finds room at or above `floor`. */
tw_status tw_buffers_add(tw_buffers *buffers, size_t size, uint32_t floor, tw_block *out,
                         tw_error *err);
tw_status tw_buffers_remove(tw_buffers *buffers, tw_buffer buffer, tw_block *out, tw_error *err);
void tw_buffers_free(tw_buffers *buffers);

/* The address of `size` bytes at a place, which must all be in its buffer. */
tw_status tw_buffers_locate(const tw_buffers *buffers, tw_buffer place, size_t size,
                            uint32_t *address, tw_error *err);

/* The address that a program must stay below. */
uint32_t tw_buffers_bottom(const tw_buffers *buffers);

/* How an address missed a buffer, as in "4 bytes before buffer 2". False if it is near none. */
bool tw_buffers_explain(const tw_buffers *buffers, uint32_t address, char *text, size_t size);

#endif

/* The wire of gdb's remote protocol: one connection at a time, on loopback, and its packets. */
#ifndef TW_RUNTIME_GDB_LINK_H
#define TW_RUNTIME_GDB_LINK_H

#include "base/error.h"

#include <stddef.h>

/* Of a packet's data, either way. It holds the largest vector register in hexadecimal. */
enum { TW_GDB_PACKET_BYTES = 1 << 14 };

typedef struct tw_gdb_link {
    int listener, connection; /* -1 for none */
    int port;
    const tw_observer *observer; /* can cancel any wait */
    bool is_cancelled;

    uint8_t input[1024];
    size_t input_next, input_end;
    char sent[2 * TW_GDB_PACKET_BYTES + sizeof "$#00"]; /* kept, in case it is asked for again */
    size_t sent_size;
} tw_gdb_link;

/* Port 0 is any free one. Close the link after a failure too. */
tw_status tw_gdb_listen(tw_gdb_link *link, int port, tw_error *err);
void tw_gdb_link_close(tw_gdb_link *link);

/* False if the wait was cancelled, or cannot go on. */
bool tw_gdb_accept(tw_gdb_link *link);
/* Gives gdb a moment to read what was last sent. */
void tw_gdb_hang_up(tw_gdb_link *link);

/*
 * Waits for a packet that is whole, and ends it with a zero. Others are refused, or passed over.
 * False if the connection is lost, or the wait cancelled.
 */
bool tw_gdb_receive(tw_gdb_link *link, char packet[TW_GDB_PACKET_BYTES + 1]);

/* `data` may be binary. A failure shows at the next receive. */
void tw_gdb_send(tw_gdb_link *link, const void *data, size_t size);
void tw_gdb_send_text(tw_gdb_link *link, const char *format, ...) TW_PRINTF(2);
void tw_gdb_send_hex(tw_gdb_link *link, const char *prefix, const void *data, size_t size);

/* Without waiting: whether gdb has sent its Ctrl-C, or has gone. */
bool tw_gdb_wants_stop(tw_gdb_link *link);

/* These read from `*text` and move it on. False if it is not as they expect. */
bool tw_gdb_take(const char **text, const char *prefix);
bool tw_gdb_take_number(const char **text, uint32_t *number);
bool tw_gdb_take_bytes(const char **text, void *bytes, size_t size);

#endif

/* A packet is "$DATA#" and two digits of checksum, and is answered with '+' or '-'. */
#include "runtime/gdb_link.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { POLL_MILLISECONDS = 100, PARTING_POLLS = 10, CTRL_C = 3, ESCAPE = '}', ESCAPED = 0x20 };

static const char digits[] = "0123456789abcdef";

tw_status tw_gdb_listen(tw_gdb_link *link, int port, tw_error *err)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    const int on = 1;
    link->connection = -1;
    link->listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (link->listener < 0 ||
        setsockopt(link->listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        bind(link->listener, (struct sockaddr *)&address, size) != 0 ||
        listen(link->listener, 1) != 0 ||
        getsockname(link->listener, (struct sockaddr *)&address, &size) != 0)
        return tw_fail(err, TW_ERROR_IO, "cannot listen for gdb on 127.0.0.1:%d: %s", port,
                       strerror(errno));
    link->port = ntohs(address.sin_port);
    return TW_OK;
}

static void disconnect(tw_gdb_link *link)
{
    if (link->connection >= 0)
        close(link->connection);
    link->connection = -1;
    link->input_next = link->input_end = link->sent_size = 0;
}

void tw_gdb_link_close(tw_gdb_link *link)
{
    disconnect(link);
    if (link->listener >= 0)
        close(link->listener);
}

static bool is_ready(int descriptor, short events, int milliseconds)
{
    return poll(&(struct pollfd){.fd = descriptor, .events = events}, 1, milliseconds) > 0;
}

static bool wait_until_ready(tw_gdb_link *link, int descriptor, short events)
{
    for (tw_error cancelled; descriptor >= 0 && !link->is_cancelled;) {
        link->is_cancelled = tw_progress(link->observer, "gdb", 0, 0, &cancelled) != TW_OK;
        if (!link->is_cancelled && is_ready(descriptor, events, POLL_MILLISECONDS))
            return true;
    }
    return false;
}

static bool may_try_again(void)
{
    return errno == EINTR || errno == EAGAIN || errno == ECONNABORTED;
}

bool tw_gdb_accept(tw_gdb_link *link)
{
    while (link->connection < 0) {
        if (!wait_until_ready(link, link->listener, POLLIN))
            return false;
        link->connection = accept4(link->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (link->connection < 0 && !may_try_again())
            return false;
    }
    const int on = 1;
    setsockopt(link->connection, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    return true;
}

/* In place of any input that is left. */
static void read_input(tw_gdb_link *link)
{
    ssize_t size = recv(link->connection, link->input, sizeof link->input, 0);
    link->input_next = 0;
    link->input_end = size > 0 ? size : 0;
    if (size == 0 || (size < 0 && !may_try_again()))
        disconnect(link);
}

void tw_gdb_hang_up(tw_gdb_link *link)
{
    for (int i = 0; i < PARTING_POLLS && link->connection >= 0; i++)
        if (is_ready(link->connection, POLLIN, POLL_MILLISECONDS))
            read_input(link);
    disconnect(link);
}

bool tw_gdb_wants_stop(tw_gdb_link *link)
{
    if (link->input_next == link->input_end && is_ready(link->connection, POLLIN, 0))
        read_input(link);
    while (link->input_next < link->input_end)
        if (link->input[link->input_next++] == CTRL_C)
            return true;
    return link->connection < 0;
}

static void write_all(tw_gdb_link *link, const char *data, size_t size)
{
    while (size > 0 && link->connection >= 0) {
        ssize_t written = send(link->connection, data, size, MSG_NOSIGNAL);
        if (written >= 0) {
            data += written;
            size -= written;
        } else if (!may_try_again() || !wait_until_ready(link, link->connection, POLLOUT)) {
            disconnect(link);
        }
    }
}

static bool next_byte(tw_gdb_link *link, char *byte)
{
    while (link->input_next == link->input_end) {
        if (!wait_until_ready(link, link->connection, POLLIN))
            return false;
        read_input(link);
    }
    *byte = (char)link->input[link->input_next++];
    return true;
}

bool tw_gdb_receive(tw_gdb_link *link, char packet[TW_GDB_PACKET_BYTES + 1])
{
    enum { BETWEEN, DATA, CHECKSUM } place = BETWEEN;
    size_t size = 0, checksum_size = 0;
    uint8_t sum = 0, expected;
    char checksum[3] = "";
    for (char byte; next_byte(link, &byte);) {
        if (byte == '$') {
            place = DATA;
            size = checksum_size = sum = 0;
        } else if (place == BETWEEN) {
            if (byte == '-')
                write_all(link, link->sent, link->sent_size);
        } else if (place == DATA && byte == '#') {
            place = CHECKSUM;
        } else if (place == DATA) {
            sum += (uint8_t)byte;
            if (size <= TW_GDB_PACKET_BYTES)
                packet[size++] = byte;
        } else {
            checksum[checksum_size++] = byte;
        }
        if (place != CHECKSUM || checksum_size < 2)
            continue;
        const char *text = checksum;
        bool is_whole = size <= TW_GDB_PACKET_BYTES && tw_gdb_take_bytes(&text, &expected, 1) &&
                        expected == sum;
        write_all(link, is_whole ? "+" : "-", 1);
        if (is_whole) {
            packet[size] = 0;
            return true;
        }
        place = BETWEEN;
    }
    return false;
}

void tw_gdb_send(tw_gdb_link *link, const void *data, size_t size)
{
    const char *bytes = data;
    char *end = link->sent;
    *end++ = '$';
    for (size_t i = 0; i < size && i < TW_GDB_PACKET_BYTES; i++) {
        bool is_special = bytes[i] && strchr("$#}*", bytes[i]);
        if (is_special)
            *end++ = ESCAPE;
        *end++ = (char)(is_special ? bytes[i] ^ ESCAPED : bytes[i]);
    }
    uint8_t sum = 0;
    for (const char *at = link->sent + 1; at < end; at++)
        sum += (uint8_t)*at;
    link->sent_size = end + sprintf(end, "#%02x", sum) - link->sent;
    write_all(link, link->sent, link->sent_size);
}

void tw_gdb_send_text(tw_gdb_link *link, const char *format, ...)
{
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    tw_gdb_send(link, text, strlen(text));
}

void tw_gdb_send_hex(tw_gdb_link *link, const char *prefix, const void *data, size_t size)
{
    const uint8_t *bytes = data;
    char text[TW_GDB_PACKET_BYTES];
    size_t length = snprintf(text, sizeof text, "%s", prefix);
    for (size_t i = 0; i < size && length + 2 <= sizeof text; i++) {
        text[length++] = digits[bytes[i] >> 4];
        text[length++] = digits[bytes[i] & 15];
    }
    tw_gdb_send(link, text, length);
}

bool tw_gdb_take(const char **text, const char *prefix)
{
    bool is_there = strncmp(*text, prefix, strlen(prefix)) == 0;
    *text += is_there ? strlen(prefix) : 0;
    return is_there;
}

/* -1 for what is no hexadecimal digit. */
static int value_of(char digit)
{
    const char *found = digit ? strchr(digits, digit >= 'A' ? digit | ' ' : digit) : NULL;
    return found ? (int)(found - digits) : -1;
}

bool tw_gdb_take_number(const char **text, uint32_t *number)
{
    const char *start = *text;
    for (*number = 0; value_of(**text) >= 0; ++*text) {
        if (*number >> 28)
            return false;
        *number = *number << 4 | value_of(**text);
    }
    return *text > start;
}

bool tw_gdb_take_bytes(const char **text, void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++, *text += 2) {
        int high = value_of((*text)[0]), low = high < 0 ? -1 : value_of((*text)[1]);
        if (low < 0)
            return false;
        ((uint8_t *)bytes)[i] = high << 4 | low;
    }
    return true;
}

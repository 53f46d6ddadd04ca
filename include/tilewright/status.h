/* How every call reports failure, progress and warnings. */
#ifndef TILEWRIGHT_STATUS_H
#define TILEWRIGHT_STATUS_H

#include <stdbool.h>
#include <stdint.h>

#define TW_VERSION "0.1.0"

#define TW_API __attribute__((visibility("default")))

typedef enum tw_status {
    TW_OK = 0,
    TW_ERROR_INPUT = 1,       /* a bad argument, file or setting */
    TW_ERROR_UNSUPPORTED = 2, /* valid, but beyond what tilewright can do */
    TW_ERROR_IO = 3,
    TW_ERROR_MEMORY = 4,
    TW_ERROR_TOOLCHAIN = 5, /* the device compiler is missing or refused the program */
    TW_ERROR_FAULT = 6,     /* the device program faulted */
    TW_ERROR_CHECK = 7,     /* a requested check did not hold */
    TW_ERROR_CANCELLED = 8,
    TW_ERROR_INTERNAL = 9 /* a bug in tilewright */
} tw_status;

/* Owned by the caller, and written only on failure. */
typedef struct tw_error {
    tw_status status;
    char message[2048];
} tw_error;

/* The library never prints. Any member may be NULL, and so may a pointer to the whole. */
typedef struct tw_observer {
    /* Return false to cancel the call. `total` is 0 when it is not known. */
    bool (*progress)(void *context, const char *stage, uint64_t done, uint64_t total);
    void (*warning)(void *context, const char *message);
    void *context;
} tw_observer;

/* Of a report. Text is for people, and may change between releases. */
typedef enum tw_format { TW_FORMAT_TEXT = 0, TW_FORMAT_JSON = 1 } tw_format;

/*
 * Call this before fork() if the child will use the library without exec. It ends the calling
 * thread's idle workers, for which the child would wait for ever. They start again when needed.
 */
TW_API void tw_before_fork(void);

/* Frees text or bytes that a call has handed over. */
TW_API void tw_free(void *memory);

#endif

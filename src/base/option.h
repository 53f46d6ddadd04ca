/*
 * Tables of options. A row says what an option is called, what the help says of it, how its text
 * is read and in which member of a struct the value goes. A table ends in a row without a name.
 */
#ifndef TW_BASE_OPTION_H
#define TW_BASE_OPTION_H

#include "base/arena.h"
#include "base/quantity.h"

#include <tilewright/options.h>

typedef enum tw_member_type {
    TW_MEMBER_OTHER,
    TW_MEMBER_BOOL,
    TW_MEMBER_INT,
    TW_MEMBER_INT64,
    TW_MEMBER_FLOAT,
    TW_MEMBER_DOUBLE,
    TW_MEMBER_TEXT
} tw_member_type;

/* Binds a row to a member. An enum's type is int or unsigned. */
#define TW_MEMBER(type, member)                                                    \
    .offset = offsetof(type, member), .member_type = _Generic(((type *)0)->member, \
                                          bool: TW_MEMBER_BOOL,                    \
                                          int: TW_MEMBER_INT,                      \
                                          unsigned: TW_MEMBER_INT,                 \
                                          int64_t: TW_MEMBER_INT64,                \
                                          uint64_t: TW_MEMBER_INT64,               \
                                          float: TW_MEMBER_FLOAT,                  \
                                          double: TW_MEMBER_DOUBLE,                \
                                          const char *: TW_MEMBER_TEXT,            \
                                          default: TW_MEMBER_OTHER)

enum {
    TW_OPTION_REQUIRED = 1,
    TW_OPTION_REPEATS = 2,
    TW_OPTION_OR_NONE = 4,   /* zero, or empty text, is allowed too */
    TW_OPTION_ABOVE_LOW = 8, /* `low` itself is not */
    TW_OPTION_POWER_OF_TWO = 16,
    TW_OPTION_C_FILE = 32,  /* names a source file, which a sweep takes to its workers */
    TW_OPTION_UNCACHED = 64 /* its step must run, as no key covers all that it reads or writes */
};

struct tw_option {
    const char *name;  /* without dashes */
    const char *value; /* what the help calls its value, or NULL when the flag takes none */
    const char *help;
    const char *preset; /* the default, as it would be typed; NULL leaves the member zero */
    char letter;        /* of its short flag, or 0 */
    int flags;
    tw_topic topic;
    int step; /* for a job's option, the tw_job_step that reads it */

    size_t offset;
    tw_member_type member_type;
    /* A text member gets a copy, and a bool is a switch, unless one of these says otherwise. */
    const char *choices; /* as in "stretch, crop". Without a unit, the member gets the position */
    tw_unit unit;
    double low, high; /* a `high` of 0 is no limit, and both 0 are none */
    int multiple;     /* of bytes, or 0 */
    tw_status (*parse)(void *member, const char *text, tw_arena *arena, tw_error *err);
};

/* NULL when there is none. `name` may have underscores for dashes, as JSON and Python do. */
const tw_option *tw_option_find(const tw_option *table, const char *name);

/* A failure leaves `target` as it was. Text is copied into `arena`, which must then be guarded. */
tw_status tw_option_set(const tw_option *option, void *target, const char *text, tw_arena *arena,
                        tw_error *err);
/* Sets every preset, in the table's order. None may need an arena. */
void tw_options_preset(const tw_option *table, void *target);

/* For members that are numbers. */
double tw_option_get(const tw_option *option, const void *target);
tw_status tw_option_check(const tw_option *option, double value, tw_error *err);
tw_status tw_option_put(const tw_option *option, void *target, double value, tw_error *err);

#endif

/* What every kind of sample source has in common. */
#ifndef TW_DATA_SOURCE_H
#define TW_DATA_SOURCE_H

#include "data/samples.h"

struct tw_samples {
    tw_arena arena;
    tw_sample_format format;
    tw_sample_callback next;
    void (*release)(void *context); /* optional: frees what is not in the arena */
    void *context;
    const char *path; /* of the latest sample's first input */
    int64_t count, delivered;
    unsigned short noise[3]; /* POSIX fixes erand48's sequence, so every host gives the same */
};

/* A source with no `next` yet. */
tw_status tw_samples_new(const tw_sample_format *format, tw_samples **out, tw_error *err);

#endif

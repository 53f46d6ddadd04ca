/* The inside of a language model, for the files of this folder. */
#ifndef TW_JOB_LANGUAGE_H
#define TW_JOB_LANGUAGE_H

#include <tilewright/language.h>

#include "job/job.h"
#include "runtime/runner.h"

enum { TW_MOST_LANGUAGE_ENTRIES = 2 };

/* What the latest tokens cost. */
typedef struct tw_feed_cost {
    int64_t position, tokens, calls, macs;
    tw_counters counters;
} tw_feed_cost;

struct tw_language {
    const tw_job *job;
    tw_arena arena;
    tw_language_use use;
    int64_t context, calibration_tokens;

    /* The first takes a chunk of tokens, and the last as few as any does. */
    tw_entry_graph entries[TW_MOST_LANGUAGE_ENTRIES];
    tw_bytes files[TW_MOST_LANGUAGE_ENTRIES];
    int entry_count;
    bool cached_quantization, cached_program;

    tw_compiled compiled; /* but for the ELF file, which `kernel` has */
    tw_kernel *kernel;
    tw_runner runner;
    int64_t position;
    int32_t **checked_caches; /* the fixed-point model's own, or NULL if it is not run */
    tw_feed_cost cost;
};

tw_status tw_language_require_started(const tw_language *model, tw_error *err);

#endif

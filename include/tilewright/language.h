/*
 * A language model on the device: tokens go in, and logits come out. Text and sampling are the
 * caller's. A model needs one thread at a time, and its job must outlive it.
 */
#ifndef TILEWRIGHT_LANGUAGE_H
#define TILEWRIGHT_LANGUAGE_H

#include <tilewright/job.h>

typedef struct tw_language tw_language;

typedef enum tw_language_use {
    TW_LANGUAGE_GENERATE, /* entry points `prompt` and `token`; logits of the last token alone */
    TW_LANGUAGE_SCORE     /* the entry point `score`; logits of every token */
} tw_language_use;

/*
 * Calibrates a decoder with a cache, as Optimum exports it, and takes it to fixed point for up to
 * `context` tokens. The job has no model: it gives the settings, the hardware and the observer.
 */
TW_API tw_status tw_language_new(const tw_job *job, const char *path, tw_language_use use,
                                 int context, const int32_t *calibration, size_t count,
                                 tw_language **out, tw_error *err);
TW_API void tw_language_free(tw_language *model);

/* The length of a row of logits. */
TW_API int tw_language_vocabulary(const tw_language *model);

/*
 * Compiles it, and loads it on a device of its own, with an empty cache. With `check`, each later
 * call is watched for DMA races, and fails unless the fixed-point model gives the same bits.
 */
TW_API tw_status tw_language_start(tw_language *model, bool check, tw_error *err);

/*
 * Runs the next tokens. `logits` gets a row, or for scoring one for each token. Scoring goes on
 * only from a position that is a multiple of the report's "chunk".
 */
TW_API tw_status tw_language_feed(tw_language *model, const int32_t *tokens, size_t count,
                                  float *logits, tw_error *err);

/* How many tokens it has been fed. */
TW_API int tw_language_position(const tw_language *model);

/* Forgets the tokens from there on. Going forward leaves a past that is only good for timing. */
TW_API tw_status tw_language_move(tw_language *model, int position, tw_error *err);

/* JSON of the program, and of what the latest feed cost. Free it with tw_free. */
TW_API tw_status tw_language_report(const tw_language *model, char **json, tw_error *err);

/* Writes ENTRY.onnx for each entry point, and once it is started program.c and program.qo. */
TW_API tw_status tw_language_save(const tw_language *model, const char *folder, tw_error *err);

#endif

/*
 * A folder of finished work, filed under the hash of all that went into it. Losing any of it only
 * costs time, so nothing here fails: a damaged entry is a miss, and a full disk stores nothing.
 */
#ifndef TW_JOB_CACHE_H
#define TW_JOB_CACHE_H

#include "base/digest.h"
#include "base/file.h"
#include "graph/graph.h"

#include <jansson.h>

/* Starts a key with what tells this build of tilewright from any other. False if nothing does. */
bool tw_cache_start_key(const char *kind, tw_hasher *hasher);

/* A key needs these as well as the model's file, which leaves out external data. */
void tw_hash_constants(const tw_graph *graph, tw_hasher *hasher);

/* An entry is `count` runs of bytes and a JSON note. On a hit the caller owns them all. */
bool tw_cache_find(const char *folder, const tw_digest *key, tw_bytes *parts, int count,
                   json_t **note);
void tw_cache_store(const char *folder, const tw_digest *key, const tw_bytes *parts, int count,
                    json_t *note);

/* Passes everything on to `outer`, and keeps the warnings, so that a hit can repeat them. */
typedef struct tw_recorder {
    tw_observer observer;
    const tw_observer *outer;
    json_t *note;
} tw_recorder;

/* The caller releases `recorder->note`. */
void tw_recorder_start(tw_recorder *recorder, const tw_observer *outer);
void tw_repeat_warnings(const json_t *note, const tw_observer *observer);

#endif

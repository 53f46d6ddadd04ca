/* Files that belong together: each is written under another name, and then all appear or none. */
#ifndef TW_BASE_DRAFTS_H
#define TW_BASE_DRAFTS_H

#include "base/error.h"

#include <limits.h>

enum { TW_MAX_DRAFTS = 5 };

/* A zeroed struct has no files. */
typedef struct tw_drafts {
    struct {
        const char *path;
        char draft[PATH_MAX];
    } files[TW_MAX_DRAFTS];
    int count;
} tw_drafts;

/* Gives the path to write in place of `path`, which must last until tw_drafts_finish. */
tw_status tw_drafts_add(tw_drafts *drafts, const char *path, const char **draft, tw_error *err);

/* Puts the files in place if `status` is TW_OK, and otherwise removes them and returns `status`. */
tw_status tw_drafts_finish(tw_drafts *drafts, tw_status status, tw_error *err);

/* Returned by value. One that is too long is empty, which every system call refuses. */
typedef struct tw_path {
    char text[PATH_MAX];
} tw_path;

tw_path tw_path_join(const char *folder, const char *name);

/* $TILEWRIGHT_CACHE, or else tilewright in the user's cache folder. Empty if there is none. */
tw_path tw_user_cache(void);

/* Makes the folders above `path`. If that fails, so will the caller's write, which can say why. */
void tw_make_parents(const char *path);

/* Fails if a file plainly cannot be written at `path`, so that long work need not start. */
tw_status tw_check_writable(const char *path, tw_error *err);

/* True when the two paths are one file, or would be once it was written. */
bool tw_same_file(const char *a, const char *b);

/* True for a device or a pipe, such as /dev/stdout. */
bool tw_is_stream(const char *path);

#endif

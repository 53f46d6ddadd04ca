#include "base/drafts.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

tw_path tw_path_join(const char *folder, const char *name)
{
    tw_path path;
    if (snprintf(path.text, sizeof path.text, "%s/%s", folder, name) >= PATH_MAX)
        path.text[0] = 0;
    return path;
}

tw_path tw_user_cache(void)
{
    const char *own = getenv("TILEWRIGHT_CACHE"), *xdg = getenv("XDG_CACHE_HOME");
    const char *home = getenv("HOME");
    tw_path cache = {""};
    if (own)
        snprintf(cache.text, sizeof cache.text, "%s", own);
    else if (xdg && *xdg)
        cache = tw_path_join(xdg, "tilewright");
    else if (home && *home)
        cache = tw_path_join(home, ".cache/tilewright");
    return cache;
}

void tw_make_parents(const char *path)
{
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        char parent[PATH_MAX];
        snprintf(parent, sizeof parent, "%.*s", (int)(slash - path), path);
        if (slash[strspn(slash, "/")])
            mkdir(parent, 0777);
    }
}

static void folder_of(const char *path, char folder[PATH_MAX])
{
    snprintf(folder, PATH_MAX, "%.*s.", (int)(basename(path) - path), path);
}

static bool same_inode(const char *a, const char *b)
{
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

bool tw_same_file(const char *a, const char *b)
{
    char folder_a[PATH_MAX], folder_b[PATH_MAX];
    folder_of(a, folder_a);
    folder_of(b, folder_b);
    return same_inode(a, b) ||
           (strcmp(basename(a), basename(b)) == 0 && same_inode(folder_a, folder_b));
}

bool tw_is_stream(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && !S_ISREG(info.st_mode) && !S_ISDIR(info.st_mode);
}

tw_status tw_check_writable(const char *path, tw_error *err)
{
    struct stat info;
    if (!*path)
        return tw_fail(err, TW_ERROR_INPUT, "the output's path is empty");
    if (stat(path, &info) == 0 && S_ISDIR(info.st_mode))
        return tw_fail(err, TW_ERROR_INPUT, "%s: is a folder, and a file is wanted", path);
    char folder[PATH_MAX];
    folder_of(path, folder);
    if (access(tw_is_stream(path) ? path : folder, W_OK) != 0)
        return tw_fail(err, TW_ERROR_IO, "%s: %s", path, strerror(errno));
    return TW_OK;
}

tw_status tw_drafts_add(tw_drafts *drafts, const char *path, const char **draft, tw_error *err)
{
    TW_TRY(tw_check_writable(path, err));
    if (tw_is_stream(path)) {
        *draft = path;
        return TW_OK;
    }
    if (drafts->count == TW_MAX_DRAFTS)
        return tw_fail(err, TW_ERROR_INTERNAL, "too many files at once");
    char *name = drafts->files[drafts->count].draft;
    if (snprintf(name, PATH_MAX, "%s.%ld.new", path, (long)gettid()) >= PATH_MAX)
        return tw_fail(err, TW_ERROR_IO, "%s: %s", path, strerror(ENAMETOOLONG));
    drafts->files[drafts->count++].path = path;
    *draft = name;
    return TW_OK;
}

/* The user asked for `path`, and has never heard of its draft. */
static void name_real_file(tw_error *err, const char *draft, const char *path)
{
    char *found = strstr(err->message, draft);
    if (found)
        memmove(found + strlen(path), found + strlen(draft), strlen(found + strlen(draft)) + 1);
}

tw_status tw_drafts_finish(tw_drafts *drafts, tw_status status, tw_error *err)
{
    for (int i = 0; i < drafts->count; i++) {
        const char *draft = drafts->files[i].draft, *path = drafts->files[i].path;
        if (status == TW_OK && rename(draft, path) != 0)
            status = tw_fail(err, TW_ERROR_IO, "%s: %s", path, strerror(errno));
        if (status != TW_OK) {
            unlink(draft);
            name_real_file(err, draft, path);
        }
    }
    drafts->count = 0;
    return status;
}

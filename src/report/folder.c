#include "report/folder.h"

#include "base/drafts.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* Leaves room in a path for the hidden folders and a file's name. */
enum { LONGEST_FOLDER = PATH_MAX - 2 * NAME_MAX };

static const char *name_at(const json_t *names, size_t index)
{
    return json_string_value(json_array_get(names, index));
}

static bool is_listed(const json_t *names, const char *name)
{
    for (size_t i = 0; i < json_array_size(names); i++)
        if (strcmp(name_at(names, i), name) == 0)
            return true;
    return false;
}

static tw_status system_error(const char *path, tw_error *err)
{
    return tw_fail(err, TW_ERROR_IO, "%s: %s", path, strerror(errno));
}

/* The folder itself if it exists, or else the nearest one above it that does. */
static tw_path nearest_existing(const char *folder)
{
    tw_path path;
    snprintf(path.text, sizeof path.text, "%s", folder);
    struct stat info;
    while (lstat(path.text, &info) != 0 && errno == ENOENT) {
        char *slash = strrchr(path.text, '/');
        if (!slash || slash == path.text)
            return slash ? (tw_path){"/"} : (tw_path){"."};
        *slash = 0;
    }
    return path;
}

/* Appends the files of the run that is in the folder, as far as they are still there. */
static tw_status list_earlier_run(const char *folder, json_t *earlier, tw_error *err)
{
    json_t *report;
    tw_error not_ours;
    if (tw_json_read(tw_path_join(folder, TW_REPORT_FILE).text, &report, &not_ours) != TW_OK)
        return TW_OK;
    tw_status status = TW_OK;
    bool is_ours = json_is_string(json_object_get(report, "tilewright"));
    if (is_ours && json_integer_value(json_object_get(report, "version")) > TW_REPORT_VERSION)
        status = tw_fail(err, TW_ERROR_UNSUPPORTED, "%s holds a run of a newer tilewright", folder);
    const json_t *names = is_ours ? json_object_get(report, "files") : NULL;
    for (size_t i = 0; i < json_array_size(names) && status == TW_OK; i++) {
        const char *name = name_at(names, i);
        struct stat info;
        if (name && !strchr(name, '/') && !is_listed(earlier, name) &&
            lstat(tw_path_join(folder, name).text, &info) == 0 && S_ISREG(info.st_mode) &&
            json_array_append(earlier, json_array_get(names, i)) != 0)
            status = tw_out_of_memory(err);
    }
    json_decref(report);
    return status;
}

static tw_status survey(const tw_folder_plan *plan, json_t *earlier, tw_error *err)
{
    if (!*plan->path || strlen(plan->path) > LONGEST_FOLDER)
        return tw_fail(err, TW_ERROR_INPUT, "the run folder's path is empty or too long");
    if (access(tw_path_join(nearest_existing(plan->path).text, ".").text, W_OK) != 0)
        return system_error(plan->path, err);
    TW_TRY(earlier ? list_earlier_run(plan->path, earlier, err) : tw_out_of_memory(err));
    for (size_t i = 0; i < json_array_size(earlier); i++)
        if (tw_same_file(tw_path_join(plan->path, name_at(earlier, i)).text, plan->model))
            return tw_fail(err, TW_ERROR_INPUT,
                           "%s is part of the run in %s, which a new run there would replace: "
                           "choose another folder",
                           plan->model, plan->path);
    for (size_t i = 0; i < json_array_size(plan->names); i++) {
        const char *name = name_at(plan->names, i);
        struct stat info;
        if (lstat(tw_path_join(plan->path, name).text, &info) == 0 && !is_listed(earlier, name))
            return tw_fail(err, TW_ERROR_INPUT,
                           "%s/%s is not from an earlier run, and would be overwritten: move it, "
                           "or choose another folder",
                           plan->path, name);
    }
    return TW_OK;
}

tw_status tw_folder_check(const tw_folder_plan *plan, tw_error *err)
{
    json_t *earlier = json_array();
    tw_status status = survey(plan, earlier, err);
    json_decref(earlier);
    return status;
}

static void remove_folder(const char *folder, const json_t *names)
{
    for (size_t i = 0; i < json_array_size(names); i++)
        unlink(tw_path_join(folder, name_at(names, i)).text);
    rmdir(folder);
}

/* Moves every file or none, in the list's order or against it. Keeps errno on failure. */
static bool move_files(const json_t *names, const char *from, const char *to, bool backward)
{
    size_t count = json_array_size(names);
    for (size_t done = 0; done < count; done++) {
        const char *name = name_at(names, backward ? count - 1 - done : done);
        if (rename(tw_path_join(from, name).text, tw_path_join(to, name).text) == 0)
            continue;
        int cause = errno;
        while (done-- > 0) {
            name = name_at(names, backward ? count - 1 - done : done);
            rename(tw_path_join(to, name).text, tw_path_join(from, name).text);
        }
        errno = cause;
        return false;
    }
    return true;
}

/* The old report leaves first and the new one arrives last: with a report, a folder is whole. */
static tw_status exchange(const tw_folder_plan *plan, const json_t *earlier, const char *fresh,
                          const char *attic, tw_error *err)
{
    if (mkdir(attic, 0700) != 0 || !move_files(earlier, plan->path, attic, true))
        return system_error(plan->path, err);
    if (move_files(plan->names, fresh, plan->path, false)) {
        remove_folder(attic, earlier);
        return TW_OK;
    }
    tw_status status = system_error(plan->path, err);
    move_files(earlier, attic, plan->path, false);
    return status;
}

static tw_status replace_run(const tw_folder_plan *plan, const char *fresh, const char *attic,
                             tw_error *err)
{
    int folder = open(plan->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return system_error(plan->path, err);
    flock(folder, LOCK_EX); /* against another run that is being moved in */
    json_t *earlier = json_array();
    tw_status status = survey(plan, earlier, err);
    if (status == TW_OK)
        status = exchange(plan, earlier, fresh, attic, err);
    json_decref(earlier);
    close(folder);
    return status;
}

static tw_status publish(const tw_folder_plan *plan, const char *fresh, const char *attic,
                         tw_error *err)
{
    tw_make_parents(plan->path);
    if (access(plan->path, F_OK) != 0 && rename(fresh, plan->path) == 0)
        return TW_OK;
    return replace_run(plan, fresh, attic, err);
}

static tw_status fill(const tw_folder_plan *plan, const char *fresh, tw_folder_writer writer,
                      const void *context, tw_error *err)
{
    if (mkdir(fresh, 0777) != 0)
        return system_error(plan->path, err);
    for (size_t i = 0; i < json_array_size(plan->names); i++) {
        if (writer(context, i, tw_path_join(fresh, name_at(plan->names, i)).text, err) == TW_OK)
            continue;
        /* The user has never heard of the hidden folder. */
        tw_error cause = *err;
        if (strncmp(cause.message, fresh, strlen(fresh)) == 0)
            tw_error_set(err, cause.status, "%s%s", plan->path, cause.message + strlen(fresh));
        return cause.status;
    }
    return TW_OK;
}

tw_status tw_folder_write(const tw_folder_plan *plan, tw_folder_writer writer, const void *context,
                          tw_error *err)
{
    TW_TRY(tw_folder_check(plan, err));
    tw_path hidden = tw_path_join(nearest_existing(plan->path).text, ".tilewright-XXXXXX");
    if (!mkdtemp(hidden.text))
        return system_error(plan->path, err);
    tw_path fresh = tw_path_join(hidden.text, "new"), attic = tw_path_join(hidden.text, "old");
    tw_status status = fill(plan, fresh.text, writer, context, err);
    if (status == TW_OK)
        status = publish(plan, fresh.text, attic.text, err);
    remove_folder(fresh.text, plan->names);
    rmdir(attic.text);
    rmdir(hidden.text);
    return status;
}

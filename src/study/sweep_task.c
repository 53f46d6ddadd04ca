/*
 * What a worker needs for a model's points, as one file, because it may share no files with the
 * sweep. It is the fixed-point model, and its metadata holds the options of the steps that remain
 * and the C files that they name, with the headers that those include.
 */
#include "study/sweep_task.h"

#include "base/drafts.h"
#include "base/names.h"
#include "onnx/proto.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define TASK_KEY "tilewright.sweep."
#define OPTION_KEY TASK_KEY "option." /* then a number; the value is NAME=TEXT */
#define FILE_KEY TASK_KEY "file."     /* then the absolute path; the value is the content */

enum { MOST_SOURCE_BYTES = 256 << 20 };

typedef Onnx__StringStringEntryProto task_entry;

typedef struct task_writer {
    tw_arena arena;
    Onnx__ModelProto *model;
    tw_names files;
} task_writer;

static bool is_for_workers(const tw_option *option)
{
    return option && option->step >= TW_STEP_FIX && option->step <= TW_STEP_SIMULATE;
}

/* What follows `prefix` in the entry's key, or NULL. */
static const char *key_after(const task_entry *entry, const char *prefix)
{
    const char *key = tw_proto_text(entry->key);
    return strncmp(key, prefix, strlen(prefix)) == 0 ? key + strlen(prefix) : NULL;
}

/* An absolute path without "." and "..", so that it stays inside any folder that it is put in. */
static const char *plain_path(tw_arena *arena, const char *path)
{
    char *plain = tw_arena_printf(arena, "%s", ""), *rest = tw_arena_printf(arena, "%s", path);
    for (const char *name; (name = strsep(&rest, "/"));) {
        if (strcmp(name, "..") != 0 && strcmp(name, ".") != 0 && *name)
            plain = tw_arena_printf(arena, "%s/%s", plain, name);
        else if (strcmp(name, "..") == 0 && *plain)
            *strrchr(plain, '/') = 0;
    }
    return plain;
}

static void add_entry(task_writer *w, char *key, char *value)
{
    task_entry *entry = TW_NEW(&w->arena, task_entry, 1);
    onnx__string_string_entry_proto__init(entry);
    entry->key = key;
    entry->value = value;
    *TW_PUSH(&w->arena, w->model->metadata_props, w->model->n_metadata_props) = entry;
}

/* Steps past the next `#include "NAME"`, and gives NAME. NULL at the end. */
static const char *next_include(tw_arena *arena, const char **text)
{
    static const char directive[] = "include";
    while ((*text = strchr(*text, '#'))) {
        *text += 1 + strspn(*text + 1, " \t");
        if (strncmp(*text, directive, strlen(directive)) != 0)
            continue;
        const char *name = *text + strlen(directive);
        name += strspn(name, " \t");
        if (*name == '"')
            return tw_arena_printf(arena, "%.*s", (int)strcspn(name + 1, "\"\n"), name + 1);
    }
    return NULL;
}

static tw_status add_file(task_writer *w, const char *path, tw_error *err)
{
    if (tw_names_find(&w->files, path))
        return TW_OK;
    tw_bytes file;
    TW_TRY(tw_read_file(path, MOST_SOURCE_BYTES, &file, err));
    char *content = tw_arena_copy(&w->arena, file.data, file.size + 1);
    free(file.data);
    tw_names_put(&w->arena, &w->files, path, content);
    add_entry(w, tw_arena_printf(&w->arena, FILE_KEY "%s", path), content);

    const char *rest = content;
    for (const char *name; (name = next_include(&w->arena, &rest));) {
        if (*name != '/')
            name = tw_arena_printf(&w->arena, "%s/../%s", path, name);
        /* One that is not there is the device's own, or left out by an #if. */
        const char *header = plain_path(&w->arena, name);
        if (access(header, F_OK) == 0)
            TW_TRY(add_file(w, header, err));
    }
    return TW_OK;
}

static tw_status pack(task_writer *w, const tw_job *job, tw_bytes *out, tw_error *err)
{
    TW_GUARD(&w->arena, err);
    TW_TRY(tw_onnx_unpack(&w->arena, job->fixed_file.data, job->fixed_file.size, &w->model, err));
    /* The model may itself be from a sweep's folder. */
    Onnx__ModelProto loaded = *w->model;
    w->model->n_metadata_props = 0;
    for (size_t i = 0; i < loaded.n_metadata_props; i++)
        if (!key_after(loaded.metadata_props[i], TASK_KEY))
            add_entry(w, loaded.metadata_props[i]->key, loaded.metadata_props[i]->value);

    for (int i = 0; i < job->settings.given_count; i++) {
        const tw_given_option *given = &job->settings.given[i];
        if (!is_for_workers(given->option))
            continue;
        if (given->option->flags & TW_OPTION_C_FILE)
            TW_TRY(add_file(w, given->text, err));
        add_entry(w, tw_arena_printf(&w->arena, OPTION_KEY "%zu", w->model->n_metadata_props),
                  tw_arena_printf(&w->arena, "%s=%s", given->option->name, given->text));
    }
    return tw_onnx_pack(w->model, out, err);
}

tw_status tw_task_pack(const tw_job *job, tw_bytes *out, tw_error *err)
{
    task_writer writer = {0};
    tw_status status = pack(&writer, job, out, err);
    tw_arena_free(&writer.arena);
    return status;
}

static const char *local_path(tw_workspace *space, const char *path)
{
    return tw_arena_printf(&space->arena, "%s%s", space->folder, plain_path(&space->arena, path));
}

static tw_status unpack_entry(const task_entry *entry, tw_workspace *space, tw_job *job,
                              tw_error *err)
{
    const char *path = key_after(entry, FILE_KEY);
    char *value = tw_arena_printf(&space->arena, "%s", tw_proto_text(entry->value));
    if (path) {
        tw_make_parents(local_path(space, path));
        return tw_write_file(local_path(space, path), value, strlen(value), err);
    }
    if (!key_after(entry, OPTION_KEY))
        return TW_OK;
    const char *name = strsep(&value, "=");
    const tw_option *option = tw_option_find(tw_job_options, name);
    if (!value || !is_for_workers(option))
        return tw_fail(err, TW_ERROR_UNSUPPORTED, "this tilewright cannot apply --%s", name);
    bool is_file = option->flags & TW_OPTION_C_FILE;
    return tw_job_set(job, name, is_file ? local_path(space, value) : value, err);
}

static tw_status apply_metadata(const tw_bytes *file, tw_workspace *space, tw_job *job,
                                tw_error *err)
{
    TW_GUARD(&space->arena, err);
    TW_TRY(tw_workspace_open(space, err));
    Onnx__ModelProto *model;
    TW_TRY(tw_onnx_unpack(&space->arena, file->data, file->size, &model, err));
    for (size_t i = 0; i < model->n_metadata_props; i++)
        TW_TRY(unpack_entry(model->metadata_props[i], space, job, err));
    return TW_OK;
}

tw_status tw_task_load(const char *path, tw_workspace *space, tw_job *job, tw_error *err)
{
    tw_bytes file;
    TW_TRY(tw_read_file(path, TW_ONNX_MAX_BYTES, &file, err));
    tw_status status = apply_metadata(&file, space, job, err);
    free(file.data);
    return status == TW_OK ? tw_job_load(job, path, err) : tw_error_wrap(err, "%s", path);
}

/* Samples from files: a list of paths for each input, read side by side. */
#include "data/npy.h"
#include "data/source.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_FOLDER_DEPTH = 16, MOST_NAMES_LISTED = 16 };

typedef struct column {
    const char **paths;
    int path_count, next_path;
    bool own_files; /* they are for this input alone, so an archive's one array may have any name */
    tw_array stack; /* the array being handed out, a slice at a time */
    int64_t slice_count, next_slice;
} column;

typedef struct file_source {
    tw_samples *samples;
    column *columns;
    bool allow_stacks;
} file_source;

static void release_files(void *context)
{
    file_source *source = context;
    for (int i = 0; source->columns && i < source->samples->format.input_count; i++)
        free(source->columns[i].stack.data);
}

static bool is_sample_path(const char *path)
{
    return tw_is_image_path(path) || tw_has_extension(path, "npy") || tw_has_extension(path, "npz");
}

/* Makes the column's array one slice of itself when it stacks several samples. */
static void split_stack(column *c, const tw_input_spec *input)
{
    tw_shape slice = c->stack.shape;
    if (tw_shape_fits(&slice, input) || slice.rank == 0 || slice.dims[0] == 0)
        return;
    slice.dims[0] = 1;
    if (!tw_shape_fits(&slice, input))
        return;
    c->slice_count = c->stack.shape.dims[0];
    c->stack.shape = slice;
}

static tw_status load_array(file_source *source, int index, const char *path, tw_error *err)
{
    column *c = &source->columns[index];
    const tw_input_spec *input = &source->samples->format.inputs[index];
    free(c->stack.data);
    c->stack.data = NULL;
    TW_TRY(tw_has_extension(path, "npz")
               ? tw_npz_read(path, input->name, c->own_files, &c->stack, err)
               : tw_npy_read(path, &c->stack, err));
    c->next_slice = 0;
    c->slice_count = 1;
    if (source->allow_stacks)
        split_stack(c, input);
    if (index == 0)
        source->samples->count += c->slice_count - 1;
    return TW_OK;
}

static tw_status read_column(file_source *source, int index, void *out, tw_error *err)
{
    column *c = &source->columns[index];
    const tw_sample_format *format = &source->samples->format;
    if (c->next_slice == c->slice_count) {
        const char *path = c->paths[c->next_path++];
        if (index == 0)
            source->samples->path = path;
        if (!tw_has_extension(path, "npy") && !tw_has_extension(path, "npz")) {
            if (format->has_read_image)
                *format->has_read_image = true;
            return tw_image_read(path, &format->image, &format->inputs[index], out, err);
        }
        TW_TRY(load_array(source, index, path, err));
    }
    tw_array slice = c->stack;
    slice.data = (char *)slice.data +
                 c->next_slice++ * tw_shape_count(&slice.shape) * tw_dtype_size(slice.dtype);
    if (tw_array_fit(&slice, &format->inputs[index], out, err) == TW_OK)
        return TW_OK;
    if (c->slice_count > 1)
        tw_error_wrap(err, "sample %lld", (long long)c->next_slice - 1);
    return tw_error_wrap(err, "%s", c->paths[c->next_path - 1]);
}

static bool is_spent(const column *c)
{
    return c->next_path == c->path_count && c->next_slice == c->slice_count;
}

static tw_status next_from_files(void *context, void *const *arrays, bool *ended, tw_error *err)
{
    file_source *source = context;
    const tw_sample_format *format = &source->samples->format;
    *ended = format->input_count ? is_spent(&source->columns[0]) : source->samples->delivered > 0;
    for (int i = 1; i < format->input_count; i++)
        if (is_spent(&source->columns[i]) != *ended)
            return tw_fail(err, TW_ERROR_INPUT, "input '%s' has more samples than input '%s'",
                           format->inputs[*ended ? i : 0].name,
                           format->inputs[*ended ? 0 : i].name);
    for (int i = 0; !*ended && i < format->input_count; i++)
        TW_TRY(read_column(source, i, arrays[i], err));
    return TW_OK;
}

/* What a source is built from: either a folder or files. */
typedef struct source_request {
    tw_samples *samples;
    const char *folder;
    const tw_observer *observer;
    const tw_sample_file *files;
    int file_count;
    column left_out;  /* images in formats that are not read */
    DIR *open_folder; /* for the caller to close, should the arena run out */
} source_request;

static void add_path(tw_arena *arena, column *c, const char *path)
{
    const char *copy = tw_arena_printf(arena, "%s", path);
    *TW_PUSH(arena, c->paths, c->path_count) = copy;
}

static bool is_folder(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

static tw_status list_entries(source_request *r, const char *folder, column *entries, tw_error *err)
{
    if (!(r->open_folder = opendir(folder)))
        return tw_fail(err, TW_ERROR_INPUT, "%s: %s", folder, strerror(errno));
    tw_arena *arena = &r->samples->arena;
    const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";
    for (const struct dirent *entry; (entry = readdir(r->open_folder));)
        if (entry->d_name[0] != '.') {
            const char *path = tw_arena_printf(arena, "%s%s%s", folder, slash, entry->d_name);
            *TW_PUSH(arena, entries->paths, entries->path_count) = path;
        }
    closedir(r->open_folder);
    r->open_folder = NULL;
    return TW_OK;
}

/* A folder and those that led to it, by which a link back to one of them is known. */
typedef struct trail {
    struct stat info;
    const struct trail *parent;
} trail;

static tw_status walk(source_request *r, const char *path, const trail *parent, column *found,
                      tw_error *err)
{
    trail here = {.parent = parent};
    if (stat(path, &here.info) != 0 || !S_ISDIR(here.info.st_mode)) {
        if (is_sample_path(path))
            add_path(&r->samples->arena, found, path);
        else if (tw_is_other_image_path(path))
            add_path(&r->samples->arena, &r->left_out, path);
        return TW_OK;
    }
    int depth = 0;
    for (const trail *t = parent; t; t = t->parent, depth++)
        if (t->info.st_dev == here.info.st_dev && t->info.st_ino == here.info.st_ino)
            return TW_OK;
    if (depth > MAX_FOLDER_DEPTH)
        return tw_fail(err, TW_ERROR_INPUT, "%s: over %d folders deep", path, MAX_FOLDER_DEPTH);
    column entries = {0};
    TW_TRY(list_entries(r, path, &entries, err));
    for (int i = 0; i < entries.path_count; i++)
        TW_TRY(walk(r, entries.paths[i], &here, found, err));
    return TW_OK;
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static int compare_frames(const void *a, const void *b)
{
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

static tw_status find_samples(source_request *r, const char *path, column *found, tw_error *err)
{
    struct stat info;
    if (stat(path, &info) != 0)
        return tw_fail(err, TW_ERROR_INPUT, "%s: %s", path, strerror(errno));
    TW_TRY(walk(r, path, NULL, found, err));
    if (found->path_count == 0 && r->left_out.path_count > 0)
        return tw_fail(err, TW_ERROR_UNSUPPORTED, "%s: an image must be " TW_IMAGE_FORMATS,
                       r->left_out.paths[0]);
    if (found->path_count == 0)
        return tw_fail(err, TW_ERROR_INPUT,
                       "%s: found no " TW_IMAGE_FORMATS " image, and no .npy or .npz file", path);
    qsort(found->paths, (size_t)found->path_count, sizeof *found->paths,
          r->samples->format.are_frames ? compare_frames : compare_paths);
    return TW_OK;
}

static tw_status assign_folder(source_request *r, column *columns, tw_error *err)
{
    const tw_sample_format *format = &r->samples->format;
    bool several = format->input_count > 1;
    for (int i = 0; i < format->input_count; i++) {
        const char *name = format->inputs[i].name;
        const char *own = tw_arena_printf(&r->samples->arena, "%s/%s", r->folder, name);
        bool has_own = several && !strstr(name, "..") && is_folder(own);
        column *c = &columns[i];
        c->own_files = has_own || !several;
        TW_TRY(find_samples(r, has_own ? own : r->folder, c, err));
        for (int p = 0; !c->own_files && p < c->path_count; p++)
            if (!tw_has_extension(c->paths[p], "npz"))
                return tw_fail(err, TW_ERROR_INPUT,
                               "%s: a model of %d inputs needs .npz files keyed by input name, or "
                               "a folder for each input, such as %s",
                               c->paths[p], format->input_count, own);
    }
    return TW_OK;
}

static tw_status assign_named_file(source_request *r, const tw_sample_file *file, column *columns,
                                   tw_error *err)
{
    const tw_sample_format *format = &r->samples->format;
    for (int i = 0; i < format->input_count; i++) {
        if (strcmp(format->inputs[i].name, file->input) != 0)
            continue;
        if (columns[i].path_count > 0)
            return tw_fail(err, TW_ERROR_INPUT, "input '%s' is given two files", file->input);
        columns[i].own_files = true;
        add_path(&r->samples->arena, &columns[i], file->path);
        return TW_OK;
    }
    const char *names = "";
    for (int i = 0; i < format->input_count && i < MOST_NAMES_LISTED; i++)
        names = tw_arena_printf(&r->samples->arena, "%s%s'%s'", names, i ? ", " : "",
                                format->inputs[i].name);
    return tw_fail(err, TW_ERROR_INPUT, "%s: the model has no input '%s', only %s", file->path,
                   file->input, names);
}

static tw_status assign_unnamed_file(source_request *r, const char *path, column *columns,
                                     tw_error *err)
{
    int input_count = r->samples->format.input_count, filled = 0;
    bool fills_all = tw_has_extension(path, "npz") && input_count > 1;
    for (int i = 0; i < input_count && (fills_all || filled == 0); i++)
        if (columns[i].path_count == 0) {
            columns[i].own_files = !fills_all;
            add_path(&r->samples->arena, &columns[i], path);
            filled++;
        }
    if (filled == 0)
        return tw_fail(err, TW_ERROR_INPUT, "%s: every input of the model has a file already",
                       path);
    return TW_OK;
}

static tw_status assign_files(source_request *r, column *columns, tw_error *err)
{
    for (int f = 0; f < r->file_count; f++)
        if (r->files[f].input)
            TW_TRY(assign_named_file(r, &r->files[f], columns, err));
    for (int f = 0; f < r->file_count; f++)
        if (!r->files[f].input)
            TW_TRY(assign_unnamed_file(r, r->files[f].path, columns, err));
    for (int i = 0; i < r->samples->format.input_count; i++)
        if (columns[i].path_count == 0)
            return tw_fail(err, TW_ERROR_INPUT, "input '%s' is given no file",
                           r->samples->format.inputs[i].name);
    return TW_OK;
}

static tw_status build_source(source_request *r, tw_error *err)
{
    TW_GUARD(&r->samples->arena, err);
    tw_samples *samples = r->samples;
    file_source *source = TW_NEW(&samples->arena, file_source, 1);
    column *columns = TW_NEW(&samples->arena, column, samples->format.input_count + 1);
    *source = (file_source){samples, columns, r->folder != NULL};
    samples->context = source;
    samples->next = next_from_files;
    samples->release = release_files;
    TW_TRY(r->folder ? assign_folder(r, columns, err) : assign_files(r, columns, err));
    samples->count = columns[0].path_count;
    if (r->left_out.path_count > 0)
        tw_warn(r->observer,
                "left out %d of the images in %s, such as %s: they are not " TW_IMAGE_FORMATS,
                r->left_out.path_count, r->folder, r->left_out.paths[0]);
    return TW_OK;
}

static tw_status open_source(const tw_sample_format *format, source_request r, tw_samples **out,
                             tw_error *err)
{
    TW_TRY(tw_samples_new(format, &r.samples, err));
    tw_status status = build_source(&r, err);
    if (r.open_folder)
        closedir(r.open_folder);
    if (status == TW_OK)
        *out = r.samples;
    else
        tw_samples_free(r.samples);
    return status;
}

tw_status tw_samples_from_folder(const tw_sample_format *format, const char *path,
                                 const tw_observer *observer, tw_samples **out, tw_error *err)
{
    return open_source(format, (source_request){.folder = path, .observer = observer}, out, err);
}

tw_status tw_samples_from_files(const tw_sample_format *format, const tw_sample_file *files,
                                int file_count, tw_samples **out, tw_error *err)
{
    return open_source(format, (source_request){.files = files, .file_count = file_count}, out,
                       err);
}

/* Weights that a model keeps in files beside it. Nothing outside the model's own tree is opened. */
#include "onnx/proto.h"

#include <ctype.h>
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

typedef struct loader {
    tw_arena *arena;
    const char *model; /* its path */
    size_t loaded;
} loader;

/* Leaves `value` alone when the entry is absent. */
static tw_status number(const Onnx__TensorProto *tensor, const char *key, uint64_t *value,
                        tw_error *err)
{
    const char *text = tw_proto_entry(tensor->external_data, tensor->n_external_data, key);
    char *end;
    if (!text)
        return TW_OK;
    *value = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)text[0]) || *end)
        return tw_fail(err, TW_ERROR_INPUT, "%s '%s' is not a number", key, text);
    return TW_OK;
}

static const char *folder_of(tw_arena *arena, const char *path)
{
    return dirname(tw_arena_printf(arena, "%s", path));
}

/* Both have had their links resolved. */
static bool is_below(const char *path, const char *folder)
{
    size_t length = strlen(folder);
    return length == 1 || (strncmp(path, folder, length) == 0 && path[length] == '/');
}

/*
 * The Hugging Face cache links a model and its weights to files in one other folder. So where the
 * model is a link, a link beside it may also lead to a neighbour of the real model.
 */
static tw_status resolve(loader *l, const char *location, char path[PATH_MAX], tw_error *err)
{
    char folder[PATH_MAX], real_model[PATH_MAX];
    if (!l->model)
        return tw_fail(err, TW_ERROR_INPUT, "a model in memory has no folder to read it from");
    if (location[0] == '/')
        return tw_fail(err, TW_ERROR_INPUT, "it is outside the model's folder");
    if (!realpath(folder_of(l->arena, l->model), folder) || !realpath(l->model, real_model) ||
        !realpath(tw_arena_printf(l->arena, "%s/%s", folder, location), path))
        return tw_fail(err, TW_ERROR_INPUT, "%s", strerror(errno));
    bool is_neighbour = !strstr(location, "..") &&
                        strcmp(folder_of(l->arena, path), folder_of(l->arena, real_model)) == 0;
    if (!is_below(path, folder) && !is_neighbour)
        return tw_fail(err, TW_ERROR_INPUT, "it is outside the model's folder");
    return TW_OK;
}

static tw_status read_range(loader *l, Onnx__TensorProto *tensor, const char *location,
                            tw_error *err)
{
    char path[PATH_MAX];
    struct stat info;
    TW_TRY(resolve(l, location, path, err));
    if (stat(path, &info) != 0 || !S_ISREG(info.st_mode))
        return tw_fail(err, TW_ERROR_INPUT, "it is not a regular file");
    uint64_t size = info.st_size, offset = 0;
    TW_TRY(number(tensor, "offset", &offset, err));
    uint64_t length = size - offset;
    TW_TRY(number(tensor, "length", &length, err));
    if (offset > size || length > size - offset)
        return tw_fail(err, TW_ERROR_INPUT, "the file is truncated: it ends before the data does");
    l->loaded += length;
    if (l->loaded > TW_ONNX_MAX_BYTES)
        return tw_fail(err, TW_ERROR_UNSUPPORTED, "the weights are beyond the limit of 2 GB");

    uint8_t *data = TW_NEW(l->arena, uint8_t, length);
    FILE *file = fopen(path, "rb");
    if (!file)
        return tw_fail(err, TW_ERROR_IO, "%s", strerror(errno));
    bool whole =
        fseeko(file, (off_t)offset, SEEK_SET) == 0 && fread(data, 1, length, file) == length;
    fclose(file);
    if (!whole)
        return tw_fail(err, TW_ERROR_IO, "it could not be read");
    tensor->has_raw_data = true;
    tensor->raw_data = (ProtobufCBinaryData){length, data};
    tensor->has_data_location = false;
    tensor->data_location = 0;
    tensor->n_external_data = 0;
    return TW_OK;
}

static tw_status load(void *found, void *context, tw_error *err)
{
    Onnx__TensorProto *tensor = found;
    const char *location =
        tw_proto_text(tw_proto_entry(tensor->external_data, tensor->n_external_data, "location"));
    if (tensor->data_location == 1 && read_range(context, tensor, location, err) != TW_OK)
        return tw_error_wrap(err, "tensor '%s': external data '%s'", tw_proto_text(tensor->name),
                             location);
    return TW_OK;
}

tw_status tw_onnx_load_external(tw_arena *arena, Onnx__ModelProto *model, const char *path,
                                tw_error *err)
{
    loader l = {arena, path, 0};
    return tw_proto_walk(model, &onnx__tensor_proto__descriptor, load, &l, err);
}

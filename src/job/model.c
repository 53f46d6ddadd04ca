/* The public handle on an ONNX model. */
#include "job/model.h"

#include "onnx/onnx.h"
#include "onnx/tflite.h"
#include "passes/extract.h"
#include "passes/inspect.h"

#include <stdlib.h>

static tw_status set_path(tw_model *model, const char *path, tw_error *err)
{
    TW_GUARD(&model->arena, err);
    model->path = path ? tw_arena_printf(&model->arena, "%s", path) : NULL;
    model->words = path ? tw_shell_word(&model->arena, path) : "MODEL";
    return TW_OK;
}

tw_status tw_model_adopt(tw_graph *graph, const char *path, tw_model **out, tw_error *err)
{
    tw_model *model = calloc(1, sizeof *model);
    if (!model) {
        tw_graph_free(graph);
        return tw_out_of_memory(err);
    }
    model->graph = graph;
    tw_status status = set_path(model, path, err);
    if (status == TW_OK)
        *out = model;
    else
        tw_model_free(model);
    return status;
}

tw_status tw_convert_tflite(const char *path, const char *onnx_path, tw_error *err)
{
    tw_bytes file, onnx;
    TW_TRY(tw_read_file(path, INT32_MAX, &file, err));
    tw_status status = tw_tflite_convert(file.data, file.size, false, &onnx, err);
    free(file.data);
    if (status != TW_OK)
        return tw_error_wrap(err, "%s", path);
    status = tw_write_file(onnx_path, onnx.data, onnx.size, err);
    free(onnx.data);
    return status;
}

tw_status tw_model_read(const char *path, tw_model **out, tw_error *err)
{
    tw_graph *graph;
    TW_TRY(tw_onnx_read(path, &graph, err));
    return tw_model_adopt(graph, path, out, err);
}

tw_status tw_model_parse(const void *data, size_t size, tw_model **out, tw_error *err)
{
    tw_graph *graph;
    TW_TRY(tw_onnx_parse(data, size, NULL, &graph, err));
    return tw_model_adopt(graph, NULL, out, err);
}

void tw_model_warn_of_opset(const tw_model *model, const tw_observer *observer)
{
    tw_warn_of_opset(model->graph, observer);
}

void tw_model_free(tw_model *model)
{
    if (!model)
        return;
    tw_graph_free(model->graph);
    tw_arena_free(&model->arena);
    free(model);
}

static tw_status name_file(const tw_model *model, tw_status status, tw_error *err)
{
    return status != TW_OK && model->path ? tw_error_wrap(err, "%s", model->path) : status;
}

tw_status tw_model_set(tw_model *model, const char *key, const char *value, tw_error *err)
{
    const tw_option *option = tw_option_find(tw_job_options, key);
    if (!option || option->topic != TW_TOPIC_SHAPES)
        return tw_fail(err, TW_ERROR_INPUT, "a model has no option '%s'", key);
    if (model->is_simplified)
        return tw_fail(err, TW_ERROR_INPUT, "--%s: the model is simplified already", option->name);
    TW_GUARD(&model->arena, err);
    tw_settings settings = {.pinned = model->pinned};
    settings.pinned.most_boxes = 0;
    if (tw_option_set(option, &settings, value, &model->arena, err) != TW_OK)
        return tw_error_wrap(err, "--%s", option->name);
    model->pinned = settings.pinned;
    model->words = tw_arena_printf(&model->arena, "%s --%s %s", model->words, option->name,
                                   tw_shell_word(&model->arena, value));
    int64_t most = settings.pinned.most_boxes;
    return most ? name_file(model, tw_graph_limit_boxes(model->graph, most, err), err) : TW_OK;
}

tw_status tw_model_pin_shape(tw_model *model, const char *shape, tw_error *err)
{
    return tw_model_set(model, "input-shape", shape, err);
}

tw_status tw_model_simplify(tw_model *model, tw_error *err)
{
    if (model->is_simplified)
        return TW_OK;
    model->is_simplified = true;
    return name_file(
        model, tw_graph_simplify(model->graph, model->pinned.shapes, model->pinned.count, err),
        err);
}

static tw_status inspect(const tw_model *model, tw_graph *graph, tw_format format, char **report,
                         tw_error *err)
{
    TW_TRY(name_file(model, tw_graph_fit_device(graph, err), err));
    tw_inspection *inspection;
    TW_TRY(tw_graph_inspect(graph, model->graph, model->words, &inspection, err));
    tw_status status = format == TW_FORMAT_JSON ? tw_inspection_json(inspection, report, err)
                                                : tw_inspection_text(inspection, report, err);
    tw_inspection_free(inspection);
    return status;
}

tw_status tw_model_inspect(tw_model *model, tw_format format, char **report, tw_error *err)
{
    TW_TRY(tw_model_simplify(model, err));
    if (tw_graph_fits_device(model->graph))
        return inspect(model, model->graph, format, report, err);
    /* The model itself must go on computing what its file does. */
    tw_graph *copy;
    TW_TRY(tw_graph_copy(model->graph, &copy, err));
    tw_status status = tw_graph_simplify(copy, NULL, 0, err);
    if (status == TW_OK)
        status = inspect(model, copy, format, report, err);
    tw_graph_free(copy);
    return status;
}

static tw_status hand_over(tw_pieces *pieces, tw_model **const wanted[3], tw_error *err)
{
    tw_graph **graphs[3] = {&pieces->before, &pieces->part, &pieces->rest};
    tw_model *models[3] = {0};
    tw_status status = TW_OK;
    for (int i = 0; i < 3 && status == TW_OK; i++) {
        if (wanted[i] && *graphs[i]) {
            status = tw_model_adopt(*graphs[i], NULL, &models[i], err);
            *graphs[i] = NULL;
        }
    }
    for (int i = 0; i < 3; i++) {
        if (status != TW_OK)
            tw_model_free(models[i]);
        else if (wanted[i])
            *wanted[i] = models[i];
    }
    return status;
}

static tw_status extract(tw_model *model, tw_cut cut, tw_model **const wanted[3], tw_error *err)
{
    cut.shapes = model->pinned.shapes;
    cut.shape_count = model->pinned.count;
    tw_pieces pieces;
    TW_TRY(name_file(model, tw_graph_extract(model->graph, &cut, &pieces, err), err));
    model->is_simplified = true;
    tw_status status = hand_over(&pieces, wanted, err);
    tw_pieces_free(&pieces);
    return status;
}

tw_status tw_model_extract_matching(tw_model *model, const char *const *patterns, int count,
                                    tw_model **before, tw_model **part, tw_model **rest,
                                    tw_error *err)
{
    return extract(model, (tw_cut){.patterns = patterns, .pattern_count = count},
                   (tw_model * *const[]){before, part, rest}, err);
}

tw_status tw_model_extract_between(tw_model *model, const char *const *from, int from_count,
                                   const char *const *to, int to_count, tw_model **before,
                                   tw_model **part, tw_model **rest, tw_error *err)
{
    return extract(model,
                   (tw_cut){.from = from, .from_count = from_count, .to = to, .to_count = to_count},
                   (tw_model * *const[]){before, part, rest}, err);
}

tw_status tw_model_write(const tw_model *model, const char *path, tw_error *err)
{
    return tw_onnx_write(model->graph, path, err);
}

tw_status tw_model_serialize(const tw_model *model, void **data, size_t *size, tw_error *err)
{
    tw_bytes bytes;
    TW_TRY(tw_onnx_serialize(model->graph, &bytes, err));
    *data = bytes.data;
    *size = bytes.size;
    return TW_OK;
}

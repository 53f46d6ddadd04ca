/* An evaluation as JSON, and as text made from that. Scores are in percent. */
#include "study/eval.h"

#include "base/table.h"
#include "base/text.h"

#include <math.h>

enum { REPORT_VERSION = 1, MOST_LAYERS_SHOWN = 15 };

static json_t *percent_if(bool is_measured, double part, int64_t whole)
{
    return is_measured ? tw_json_real(100 * part / (double)whole) : NULL;
}

static json_t *describe_errors(const tw_eval *eval, const tw_score *score)
{
    json_t *list = json_array();
    for (int k = 0; score > eval->scores && k < eval->output_count; k++) {
        const tw_output_error *e = &score->errors[k];
        list = tw_json_appended(
            list, json_pack("{so so so so so}", "name", tw_json_name(eval->outputs[k].spec.name),
                            "snr_db", tw_json_real(tw_snr_decibels(e->snr)), "mse",
                            tw_json_real(e->snr.noise / (double)e->elements), "max",
                            tw_json_real(e->snr.largest), "cosine",
                            tw_json_real(e->cosines / (double)eval->sample_count)));
    }
    return list;
}

static json_t *describe_score(const tw_eval *eval, const tw_score *score)
{
    int64_t count = eval->sample_count;
    bool has_boxes = eval->box_labels, has_classes = eval->labelled_count;
    return json_pack(
        "{so* so* so* so* so* so}", "top1", percent_if(has_classes, (double)score->top1, count),
        "top5", percent_if(has_classes, (double)score->top5, count), "agreement",
        percent_if(eval->class_count && score > eval->scores, (double)score->agreed, count), "map",
        percent_if(has_boxes, score->precision.mean, 1), "map50",
        percent_if(has_boxes, score->precision.at_50, 1), "outputs", describe_errors(eval, score));
}

static json_t *describe_layers(const tw_layer_survey *survey)
{
    json_t *list = json_array();
    for (int i = 0; survey && i < survey->count; i++) {
        const tw_layer_error *e = &survey->errors[i];
        list = tw_json_appended(
            list,
            json_pack("{so so so si so so so so so}", "name", tw_json_name(e->name), "op",
                      tw_json_name(e->op_type), "tensor", tw_json_name(e->tensor), "bits", e->bits,
                      "snr_db", tw_json_real(e->snr_db), "drop_db", tw_json_real(e->drop_db),
                      "rounding_db", tw_json_real(e->rounding_db), "harm_db",
                      tw_json_real(e->harm_db), "saturated", tw_json_real(100 * e->saturated)));
    }
    return list;
}

static json_t *describe_blames(const tw_layer_survey *survey)
{
    json_t *list = json_array();
    for (int i = 0; survey && i < survey->blame_count; i++) {
        const tw_blame *blame = &survey->blames[i];
        list =
            tw_json_appended(list, json_pack("{so so si so}", "name", tw_json_name(blame->layer),
                                             "tensor", tw_json_name(blame->tensor), "bits",
                                             blame->bits, "harm_db", tw_json_real(blame->snr_db)));
    }
    return list;
}

static const char *label_kind(const tw_eval *eval)
{
    if (eval->box_labels)
        return eval->box_labels->is_coco ? "coco" : "yolo";
    return eval->labelled_count ? "classes" : NULL;
}

static json_t *describe(const tw_eval *eval)
{
    const tw_job *job = eval->job;
    json_t *stages = json_object();
    for (const tw_score *score = eval->scores; score < eval->scores + eval->score_count; score++)
        if (json_object_set_new(stages, tw_eval_stage_name(score->stage),
                                describe_score(eval, score)) != 0) {
            json_decref(stages);
            return NULL;
        }
    bool is_coco = eval->box_labels && eval->box_labels->is_coco;
    int mask = eval->attention_mask;
    return json_pack(
        "{si ss so ss so? so? sI ss? ss? so? ss? sb ss so so? si so so}", "version", REPORT_VERSION,
        "tilewright", TW_VERSION, "model", tw_json_name(job->path), "model_sha256",
        job->sha256.text, "head", eval->head ? tw_json_name(eval->head_path) : NULL, "data",
        eval->folder ? tw_json_name(eval->folder) : NULL, "samples", (json_int_t)eval->sample_count,
        "labels", label_kind(eval), "numbering",
        is_coco ? tw_numbering_name(eval->box_labels->numbering.kind) : NULL, "attention_mask",
        mask < 0 ? NULL : tw_json_name(job->specs[mask].name), "calibration", job->calibration,
        "calibrated_on_data", eval->calibrated_on_data, "reference",
        tw_eval_stage_name(eval->scores[0].stage), "stages", stages, "cycles",
        eval->cycles ? json_integer((json_int_t)eval->cycles) : NULL, "layer_samples",
        eval->layers ? eval->layers->sample_count : 0, "layers", describe_layers(eval->layers),
        "blamed", describe_blames(eval->layers));
}

static void add_number(tw_table *t, const json_t *owner, const char *key, int digits,
                       const char *unit)
{
    if (json_is_number(json_object_get(owner, key)))
        tw_table_cell(t, "%.*f%s", digits, tw_json_number(owner, key), unit);
    else
        tw_table_cell(t, "%s", "");
}

static void add_output_rows(tw_table *t, json_t *stages, size_t index, const char *output)
{
    const char *name;
    const json_t *stage;
    tw_table_cell(t, "%s", output);
    json_object_foreach(stages, name, stage)
    {
        const json_t *error = json_array_get(json_object_get(stage, "outputs"), index);
        if (!error || json_is_number(json_object_get(error, "snr_db")))
            add_number(t, error, "snr_db", 1, " dB");
        else if (!json_is_number(json_object_get(error, "mse")))
            tw_table_cell(t, "not finite");
        else
            tw_table_cell(t, "mse %.2g", tw_json_number(error, "mse"));
    }
    tw_table_cell(t, "  cosine");
    json_object_foreach(stages, name, stage)
        add_number(t, json_array_get(json_object_get(stage, "outputs"), index), "cosine", 5, "");
}

static void print_scores(const json_t *report, tw_arena *arena, FILE *out)
{
    static const char *const metrics[][2] = {{"top1", "Top-1"},
                                             {"top5", "Top-5"},
                                             {"agreement", "Same first class"},
                                             {"map", "mAP 0.5:0.95"},
                                             {"map50", "mAP 0.5"}};
    json_t *stages = json_object_get(report, "stages");
    const char *name;
    const json_t *stage, *last = NULL;
    tw_table t = {.arena = arena,
                  .alignment =
                      tw_arena_printf(arena, "l%.*s", (int)json_object_size(stages), "rrrr")};
    tw_table_cell(&t, "%s", "");
    json_object_foreach(stages, name, stage)
    {
        tw_table_cell(&t, "%s", name);
        last = stage;
    }
    for (size_t m = 0; m < sizeof metrics / sizeof *metrics; m++) {
        if (!json_object_get(last, metrics[m][0]))
            continue;
        tw_table_cell(&t, "%s", metrics[m][1]);
        json_object_foreach(stages, name, stage) add_number(&t, stage, metrics[m][0], 2, "%");
    }
    const json_t *outputs = json_object_get(last, "outputs");
    for (size_t k = 0; k < json_array_size(outputs); k++)
        add_output_rows(&t, stages, k,
                        tw_arena_printf(arena, "Output '%s'",
                                        tw_json_string(json_array_get(outputs, k), "name")));
    fprintf(out, "%s on %s samples, %s\n", tw_printable(arena, tw_json_string(report, "model")),
            tw_format_count(arena, tw_json_integer(report, "samples")),
            *tw_json_string(report, "labels") ? "with labels" : "without labels");
    tw_table_print(&t, out);
}

static void print_notes(const json_t *report, tw_arena *arena, FILE *out)
{
    const char *numbering = tw_json_string(report, "numbering");
    const char *mask = tw_json_string(report, "attention_mask");
    if (*numbering)
        fprintf(out, "\nCategories were matched to classes %s.\n", tw_numbering_meaning(numbering));
    if (*mask)
        fprintf(out, "\nPlaces where '%s' is 0 were left out.\n", tw_printable(arena, mask));
    if (tw_json_integer(report, "cycles"))
        fprintf(out, "\nA sample takes %s cycles.\n",
                tw_format_count(arena, tw_json_integer(report, "cycles")));
}

static void print_layers(const json_t *report, tw_arena *arena, FILE *out)
{
    const json_t *layers = json_object_get(report, "layers");
    size_t count = json_array_size(layers);
    if (count == 0)
        return;
    tw_table t = {.arena = arena, .alignment = "llrrrrr"};
    tw_table_header(&t, "layer|op|bits|against float|drop|own rounding|saturated");
    for (size_t i = 0; i < count && i < MOST_LAYERS_SHOWN; i++) {
        const json_t *layer = json_array_get(layers, i);
        tw_table_cell(&t, "%s", tw_json_string(layer, "name"));
        tw_table_cell(&t, "%s", tw_json_string(layer, "op"));
        add_number(&t, layer, "bits", 0, "");
        add_number(&t, layer, "snr_db", 1, " dB");
        add_number(&t, layer, "drop_db", 1, " dB");
        add_number(&t, layer, "rounding_db", 1, " dB");
        add_number(&t, layer, "saturated", 3, "%");
    }
    fprintf(out, "\nLayers of the quantized model on %lld samples, worst first",
            (long long)tw_json_integer(report, "layer_samples"));
    if (count > MOST_LAYERS_SHOWN)
        fprintf(out, " (--json lists all %zu)", count);
    fputc('\n', out);
    tw_table_print(&t, out);
}

static void print_blames(const json_t *report, tw_arena *arena, FILE *out)
{
    const json_t *blamed = json_object_get(report, "blamed");
    if (json_array_size(blamed) == 0)
        return;
    tw_table t = {.arena = arena, .alignment = "lrr"};
    tw_table_header(&t, "layer|bits|worst output");
    for (size_t i = 0; i < json_array_size(blamed); i++) {
        const json_t *blame = json_array_get(blamed, i);
        tw_table_cell(&t, "%s", tw_json_string(blame, "name"));
        add_number(&t, blame, "bits", 0, "");
        add_number(&t, blame, "harm_db", 1, " dB");
    }
    fputs("\nThe activations that do most harm at the outputs, each rounded alone\n", out);
    tw_table_print(&t, out);
}

static void print_report(const void *report, tw_arena *arena, FILE *out)
{
    print_scores(report, arena, out);
    print_notes(report, arena, out);
    print_layers(report, arena, out);
    print_blames(report, arena, out);
}

tw_status tw_eval_report(const tw_eval *eval, tw_format format, char **report, tw_error *err)
{
    if (!eval->finished)
        return tw_fail(err, TW_ERROR_INPUT, "nothing has been evaluated");
    json_t *json = describe(eval);
    tw_status status = format == TW_FORMAT_JSON || !json
                           ? tw_json_format(json, report, err)
                           : tw_print_to_text(print_report, json, report, err);
    json_decref(json);
    return status;
}

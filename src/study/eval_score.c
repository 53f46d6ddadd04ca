/* Scores each stage's outputs for one sample: against the first stage, and against the labels. */
#include "study/eval.h"

#include "data/padding.h"
#include "study/lines.h"

#include <math.h>

/* The length of an output that has a single long axis, or 0. */
static int64_t vector_length(const tw_io *io)
{
    for (int i = 0; i < io->spec.shape.rank; i++)
        if (io->spec.shape.dims[i] > 1)
            return (size_t)io->spec.shape.dims[i] == tw_io_count(io) ? io->spec.shape.dims[i] : 0;
    return 0;
}

static tw_status open_boxes(tw_eval *eval, tw_error *err)
{
    if (!eval->folder || eval->job->input_count == 0 || eval->ignores_labels)
        return tw_fail(err, TW_ERROR_INPUT, "--boxes needs a folder of images, and their labels");
    tw_image_placement size;
    TW_TRY(tw_image_place(NULL, (tw_image_fit){0}, eval->job->specs, &size, err));
    eval->decoder = (tw_decoder){eval->layout, .width = size.x.input, .height = size.y.input};
    TW_TRY(tw_decoder_open(&eval->decoder, eval->outputs, eval->output_count, &eval->arena, err));
    eval->box_labels = TW_NEW(&eval->arena, tw_box_labels, 1);
    tw_box_labels *labels = eval->box_labels;
    *labels =
        (tw_box_labels){eval->folder, eval->labels_path, eval->decoder.class_count,
                        .numbering = {eval->classes_path ? TW_NUMBERING_NAMES : eval->numbering,
                                      eval->classes_path}};
    TW_TRY(tw_box_labels_open(labels, &eval->arena, err));
    if (labels->numbering.is_assumed)
        tw_warn(&eval->job->observer,
                "assumed that the model's classes match the categories of %s %s: say which with "
                "--classes or --numbering",
                labels->path, tw_numbering_meaning(tw_numbering_name(labels->numbering.kind)));
    return TW_OK;
}

/* With several inputs, the subfolders may be those of the inputs. */
static bool has_input_folders(tw_eval *eval)
{
    for (int i = 0; eval->job->input_count > 1 && i < eval->job->input_count; i++)
        if (tw_is_folder(
                tw_arena_printf(&eval->arena, "%s/%s", eval->folder, eval->job->specs[i].name)))
            return true;
    return false;
}

static tw_status open_labels(tw_eval *eval, tw_error *err)
{
    if (eval->layout)
        TW_TRY(open_boxes(eval, err));
    else if (eval->labels_path || eval->min_map >= 0)
        return tw_fail(err, TW_ERROR_INPUT,
                       "--%s needs --boxes, to say how the outputs hold them: " TW_BOX_LAYOUTS,
                       eval->labels_path ? "labels" : "min-map");
    else if (eval->folder && !eval->ignores_labels && eval->class_count && !has_input_folders(eval))
        TW_TRY(tw_class_folders_open(eval->folder, eval->classes_path, eval->class_count,
                                     &eval->arena, &eval->class_folders, err));
    else if (eval->folder && !eval->ignores_labels &&
             tw_is_folder(tw_arena_printf(&eval->arena, "%s/labels", eval->folder)))
        tw_warn(&eval->job->observer, "%s has labels: give --boxes to score them", eval->folder);

    bool is_coco = eval->box_labels && eval->box_labels->is_coco;
    if (eval->numbering && (!is_coco || eval->classes_path))
        return tw_fail(err, TW_ERROR_INPUT, "--numbering needs a COCO file, and no --classes");
    const char *folders =
        "a subfolder for each class, and a first output that is one vector of scores";
    if (eval->classes_path && !eval->class_folders && !is_coco)
        return tw_fail(err, TW_ERROR_INPUT, "--classes needs a COCO file, or %s", folders);
    if (eval->min_top1 >= 0 && eval->folder && !eval->class_folders)
        return tw_fail(err, TW_ERROR_INPUT, "--min-top1 needs %s", folders);
    return TW_OK;
}

static int find_attention_mask(const tw_eval *eval)
{
    const tw_input_spec *inputs = eval->job->specs;
    int mask = tw_find_attention_mask(inputs, eval->job->input_count);
    for (int k = 0; mask >= 0 && k < eval->output_count; k++)
        if (tw_elements_a_place(&inputs[mask], &eval->outputs[k].spec.shape))
            return mask;
    return -1;
}

tw_status tw_score_begin(tw_eval *eval, tw_error *err)
{
    tw_arena *arena = &eval->arena;
    if (eval->output_count == 0)
        return tw_fail(err, TW_ERROR_INPUT, "the model has no outputs");
    eval->class_count = vector_length(eval->outputs);
    eval->attention_mask = find_attention_mask(eval);
    TW_TRY(open_labels(eval, err));
    for (tw_score *score = eval->scores; score < eval->scores + eval->score_count; score++) {
        score->errors = TW_NEW(arena, tw_output_error, eval->output_count);
        score->values = TW_NEW(arena, double *, eval->output_count);
        for (int k = 0; k < eval->output_count; k++)
            score->values[k] = TW_NEW(arena, double, tw_io_count(&eval->outputs[k]) + 1);
        score->detections.class_count = eval->decoder.class_count;
        score->detections.truths = TW_NEW(arena, int64_t, eval->decoder.class_count + 1);
    }
    return TW_OK;
}

static void add_error(const tw_eval *eval, const tw_sample *sample, tw_score *score, int output)
{
    const double *expected = eval->scores[0].values[output], *actual = score->values[output];
    const tw_shape *shape = &eval->outputs[output].spec.shape;
    const tw_input_spec *mask =
        eval->attention_mask < 0 ? NULL : &eval->job->specs[eval->attention_mask];
    int64_t place_size = mask ? tw_elements_a_place(mask, shape) : 0;
    tw_output_error *sum = &score->errors[output];
    double product = 0, expected_squares = 0, actual_squares = 0;
    for (int64_t i = 0, count = tw_shape_count(shape); i < count; i++) {
        if (place_size && tw_is_padding(mask, sample->arrays[eval->attention_mask], i / place_size))
            continue;
        tw_snr_add(&sum->snr, expected[i], actual[i]);
        sum->elements++;
        product += expected[i] * actual[i];
        expected_squares += expected[i] * expected[i];
        actual_squares += actual[i] * actual[i];
    }
    double lengths = sqrt(expected_squares) * sqrt(actual_squares);
    /* Zeros point nowhere, and agree only with zeros. */
    sum->cosines += lengths == 0 ? expected_squares == actual_squares : product / lengths;
}

/* How many classes come before `label`. Of equal scores, the lower class comes first. */
static int64_t rank_of(const double *scores, int64_t count, int64_t label)
{
    int64_t rank = 0;
    for (int64_t i = 0; i < count; i++)
        rank += scores[i] > scores[label] || (scores[i] == scores[label] && i < label);
    return isnan(scores[label]) ? INT64_MAX : rank;
}

static void score_classes(const tw_eval *eval, tw_score *score, int64_t label)
{
    const double *reference = eval->scores[0].values[0];
    int64_t favourite = 0;
    for (int64_t i = 1; i < eval->class_count; i++)
        favourite = reference[i] > reference[favourite] ? i : favourite;
    score->agreed += rank_of(score->values[0], eval->class_count, favourite) == 0;
    int64_t rank = label < 0 ? INT64_MAX : rank_of(score->values[0], eval->class_count, label);
    score->top1 += rank < 1;
    score->top5 += rank < 5;
}

static tw_status check_assumed_order(const tw_box_labels *labels, tw_boxes found, tw_error *err)
{
    if (!labels->numbering.is_assumed || labels->numbering.kind != TW_NUMBERING_ORDER)
        return TW_OK;
    for (int i = 0; i < found.count; i++)
        if (found.items[i].label >= labels->category_count)
            return tw_fail(err, TW_ERROR_INPUT,
                           "the model gives class %d, and %s has only %d categories: say how they "
                           "match with --classes or --numbering",
                           found.items[i].label, labels->path, labels->category_count);
    return TW_OK;
}

static tw_status score_boxes(tw_eval *eval, const char *path, tw_error *err)
{
    tw_image_placement placement;
    tw_boxes truths;
    TW_TRY(tw_image_place(path, eval->job->settings.image.fit, eval->job->specs, &placement, err));
    TW_TRY(tw_boxes_of(eval->box_labels, path, placement.x.photo, placement.y.photo, &eval->arena,
                       &truths, err));
    for (tw_score *score = eval->scores; score < eval->scores + eval->score_count; score++) {
        tw_boxes found =
            tw_decode_boxes(&eval->decoder, (const double *const *)score->values, &placement);
        if (score == eval->scores)
            TW_TRY(check_assumed_order(eval->box_labels, found, err));
        tw_tally_add(&score->detections, found, truths, &eval->arena);
    }
    return TW_OK;
}

tw_status tw_score_item(tw_eval *eval, const tw_run *run, int item, int64_t label, tw_error *err)
{
    const char *path = run->items[item].sample->name;
    if (eval->class_folders)
        TW_TRY(tw_class_of(eval->class_folders, path, &label, err));
    label = eval->ignores_labels || !eval->class_count || label < 0 ? -1 : label;
    if (label >= eval->class_count)
        return tw_fail(
            err, TW_ERROR_INPUT, "sample %lld has the label %lld, and the model has %lld classes",
            (long long)eval->sample_count, (long long)label, (long long)eval->class_count);
    for (tw_score *score = eval->scores; score < eval->scores + eval->score_count; score++) {
        TW_TRY(tw_head_apply(eval, run, item, score, err));
        for (int k = 0; score > eval->scores && k < eval->output_count; k++)
            add_error(eval, run->items[item].sample, score, k);
        if (eval->class_count)
            score_classes(eval, score, label);
        if (eval->watcher)
            TW_TRY(eval->watcher(eval->watcher_context, eval->sample_count, path, label,
                                 tw_eval_stage_name(score->stage),
                                 (const double *const *)score->values, err));
    }
    eval->sample_count++;
    eval->labelled_count += label >= 0;
    return eval->box_labels ? score_boxes(eval, path, err) : TW_OK;
}

tw_status tw_score_end(tw_eval *eval, tw_error *err)
{
    if (eval->sample_count == 0)
        return tw_fail(err, TW_ERROR_INPUT, "there are no samples");
    if ((eval->labelled_count || eval->min_top1 >= 0) && eval->labelled_count < eval->sample_count)
        return tw_fail(err, TW_ERROR_INPUT, "only %lld of %lld samples have a class",
                       (long long)eval->labelled_count, (long long)eval->sample_count);
    const tw_box_labels *labels = eval->box_labels;
    if (!labels)
        return TW_OK;
    for (int i = 0; i < eval->score_count; i++)
        eval->scores[i].precision = tw_tally_finish(&eval->scores[i].detections);
    if (eval->scores[0].precision.boxes == 0)
        return tw_fail(err, TW_ERROR_INPUT,
                       "found no labelled box for the images in %s (see --labels)", eval->folder);
    if (!labels->is_coco && labels->files_found < eval->sample_count)
        tw_warn(&eval->job->observer, "%lld of %lld images have no label file, and count as empty",
                (long long)(eval->sample_count - labels->files_found),
                (long long)eval->sample_count);
    return TW_OK;
}

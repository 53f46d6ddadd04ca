#include "study/numbering.h"

#include "study/boxes.h"
#include "study/classes.h"

#include <string.h>
#include <strings.h>

/* clang-format off */
static const char *const coco_classes[] = {
    "person", "bicycle", "car", "motorcycle", "airplane", "bus", "train", "truck", "boat",
    "traffic light", "fire hydrant", "stop sign", "parking meter", "bench", "bird", "cat", "dog",
    "horse", "sheep", "cow", "elephant", "bear", "zebra", "giraffe", "backpack", "umbrella",
    "handbag", "tie", "suitcase", "frisbee", "skis", "snowboard", "sports ball", "kite",
    "baseball bat", "baseball glove", "skateboard", "surfboard", "tennis racket", "bottle",
    "wine glass", "cup", "fork", "knife", "spoon", "bowl", "banana", "apple", "sandwich", "orange",
    "broccoli", "carrot", "hot dog", "pizza", "donut", "cake", "chair", "couch", "potted plant",
    "bed", "dining table", "toilet", "tv", "laptop", "mouse", "remote", "keyboard", "cell phone",
    "microwave", "oven", "toaster", "sink", "refrigerator", "book", "clock", "vase", "scissors",
    "teddy bear", "hair drier", "toothbrush"};
/* clang-format on */
enum { COCO_CLASS_COUNT = sizeof coco_classes / sizeof *coco_classes };

static const struct {
    const char *name, *meaning;
} kinds[] = {
    [TW_NUMBERING_ORDER] = {"order", "in the order of their ids"},
    [TW_NUMBERING_IDS] = {"ids", "by their ids"},
    [TW_NUMBERING_COCO] = {"coco", "by name, among COCO's 80 classes"},
    [TW_NUMBERING_NAMES] = {"names", "by name, in the list of --classes"},
};

const char *tw_numbering_name(tw_numbering_kind kind)
{
    return kinds[kind].name;
}

const char *tw_numbering_meaning(const char *name)
{
    for (tw_numbering_kind kind = TW_NUMBERING_ORDER; kind <= TW_NUMBERING_NAMES; kind++)
        if (strcmp(name, kinds[kind].name) == 0)
            return kinds[kind].meaning;
    return NULL;
}

static int coco_class(const char *name)
{
    for (int label = 0; label < COCO_CLASS_COUNT; label++)
        if (strcasecmp(name, coco_classes[label]) == 0)
            return label;
    return -1;
}

static void choose_kind(tw_numbering *n, const tw_category *categories, int count, int class_count)
{
    bool are_coco = true, ids_are_order = true;
    for (int i = 0; i < count; i++) {
        are_coco &= coco_class(categories[i].name) >= 0;
        ids_are_order &= categories[i].id == i;
    }
    if (class_count == count) {
        n->kind = TW_NUMBERING_ORDER;
    } else if (class_count == COCO_CLASS_COUNT && are_coco) {
        n->kind = TW_NUMBERING_COCO;
    } else {
        n->kind = class_count == TW_UNKNOWN_CLASS_COUNT ? TW_NUMBERING_ORDER : TW_NUMBERING_IDS;
        n->is_assumed = !ids_are_order;
    }
}

static tw_status find_label(const tw_numbering *n, const tw_lines *names, const tw_category *c,
                            int place, double *label, tw_error *err)
{
    int64_t line;
    switch (n->kind) {
    case TW_NUMBERING_NAMES:
        if (tw_class_named(names, c->name, &line, err) != TW_OK)
            return tw_error_wrap(err, "%s", n->names_path);
        *label = (double)line;
        return TW_OK;
    case TW_NUMBERING_COCO:
        *label = coco_class(c->name);
        if (*label < 0)
            return tw_fail(err, TW_ERROR_INPUT, "'%s' is not a class of COCO", c->name);
        return TW_OK;
    default:
        *label = n->kind == TW_NUMBERING_IDS ? c->id : place;
        return TW_OK;
    }
}

tw_status tw_number_categories(tw_numbering *numbering, tw_category *categories, int count,
                               int class_count, tw_arena *arena, tw_error *err)
{
    tw_lines names = {0};
    if (numbering->kind == TW_NUMBERING_UNSAID)
        choose_kind(numbering, categories, count, class_count);
    if (numbering->kind == TW_NUMBERING_NAMES)
        TW_TRY(tw_class_names_read(numbering->names_path,
                                   class_count == TW_UNKNOWN_CLASS_COUNT ? 0 : class_count, arena,
                                   &names, err));
    for (int i = 0; i < count; i++) {
        double label = 0;
        if (find_label(numbering, &names, &categories[i], i, &label, err) != TW_OK)
            return tw_error_wrap(err, "category %.0f", categories[i].id);
        if (label >= class_count)
            return tw_fail(err, TW_ERROR_INPUT,
                           "with categories matched %s, category %.0f is class %.0f, and the model "
                           "has %d classes (see --classes and --numbering)",
                           kinds[numbering->kind].meaning, categories[i].id, label, class_count);
        categories[i].label = (int)label;
    }
    return TW_OK;
}

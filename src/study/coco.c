/* Reads the boxes of a COCO annotation file. */
#include "study/box_labels.h"

#include "base/text.h"
#include "study/lines.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct image {
    double width, height; /* 0 where the file does not say */
    tw_boxes boxes;
} image;

typedef struct coco_reading {
    tw_box_labels *labels;
    tw_arena *arena;
    tw_names by_id;
    tw_category *categories; /* sorted by id */
} coco_reading;

/* Stands for a name that several images have. */
static const image ambiguous;

/* An id may be a number or a string. NULL if it is neither. */
static const char *id_text(const json_t *id, tw_arena *arena)
{
    if (json_is_number(id))
        return tw_arena_printf(arena, "%.17g", json_number_value(id));
    return json_is_string(id) ? tw_arena_printf(arena, "%s", json_string_value(id)) : NULL;
}

static void enter(coco_reading *r, const char *name, image *entry)
{
    bool is_taken = tw_names_find(&r->labels->images, name);
    tw_names_put(r->arena, &r->labels->images, name, is_taken ? (image *)&ambiguous : entry);
}

static tw_status read_image(coco_reading *r, const json_t *json, tw_error *err)
{
    const char *id = id_text(json_object_get(json, "id"), r->arena);
    char *name = tw_arena_printf(r->arena, "%s", tw_json_string(json, "file_name"));
    if (!id || !*name)
        return tw_fail(err, TW_ERROR_INPUT, "it needs an \"id\" and a \"file_name\"");
    if (tw_names_find(&r->by_id, id))
        return tw_fail(err, TW_ERROR_INPUT, "an earlier image has the id %s too", id);
    image *entry = TW_NEW(r->arena, image, 1);
    entry->width = tw_json_number(json, "width");
    entry->height = tw_json_number(json, "height");
    tw_names_put(r->arena, &r->by_id, id, entry);
    for (char *at = name; (at = strchr(at, '\\'));)
        *at = '/';
    enter(r, name, entry);
    for (const char *at = name; (at = strchr(at, '/'));)
        enter(r, ++at, entry);
    return TW_OK;
}

static int compare_ids(const void *first, const void *second)
{
    const tw_category *a = first, *b = second;
    return (a->id > b->id) - (a->id < b->id);
}

static tw_status read_categories(coco_reading *r, const json_t *list, tw_error *err)
{
    tw_box_labels *labels = r->labels;
    int count = labels->category_count = (int)json_array_size(list);
    r->categories = TW_NEW(r->arena, tw_category, count + 1);
    for (int i = 0; i < count; i++) {
        const json_t *category = json_array_get(list, i), *id = json_object_get(category, "id");
        double number = json_is_number(id) ? json_number_value(id) : -1;
        if (number < 0 || number != floor(number))
            return tw_fail(err, TW_ERROR_INPUT, "categories[%d]: its \"id\" is not a whole number",
                           i);
        char *name = tw_arena_printf(r->arena, "%s", tw_json_string(category, "name"));
        r->categories[i] = (tw_category){.id = number, .name = tw_trim(name)};
    }
    qsort(r->categories, count, sizeof *r->categories, compare_ids);
    return tw_number_categories(&labels->numbering, r->categories, count, labels->class_count,
                                r->arena, err);
}

static tw_status read_annotation(coco_reading *r, const json_t *json, tw_error *err)
{
    const char *id = id_text(json_object_get(json, "image_id"), r->arena);
    image *owner = id ? tw_names_find(&r->by_id, id) : NULL;
    if (!owner)
        return tw_fail(err, TW_ERROR_INPUT, "its \"image_id\" is that of no image");
    double category, x, y, width, height;
    if (json_unpack((json_t *)json, "{sF s[FFFF!]}", "category_id", &category, "bbox", &x, &y,
                    &width, &height) != 0 ||
        width < 0 || height < 0)
        return tw_fail(err, TW_ERROR_INPUT,
                       "it needs a number as \"category_id\", and four as \"bbox\": left, top, "
                       "width and height");
    const tw_category *known = bsearch(&(tw_category){.id = category}, r->categories,
                                       r->labels->category_count, sizeof *known, compare_ids);
    if (!known)
        return tw_fail(err, TW_ERROR_INPUT, "there is no category %g", category);
    const json_t *crowd = json_object_get(json, "iscrowd");
    if (json_is_string(crowd))
        return tw_fail(err, TW_ERROR_INPUT, "its \"iscrowd\" is text, and must be 0 or 1");
    *TW_PUSH(r->arena, owner->boxes.items, owner->boxes.count) =
        (tw_box){x,
                 y,
                 x + width,
                 y + height,
                 .label = known->label,
                 .is_crowd = json_is_true(crowd) || json_number_value(crowd) != 0};
    return TW_OK;
}

static tw_status read_lists(coco_reading *r, const json_t *root, tw_error *err)
{
    const json_t *images = json_object_get(root, "images");
    const json_t *annotations = json_object_get(root, "annotations");
    const json_t *categories = json_object_get(root, "categories");
    if (!json_is_array(images) || !json_is_array(annotations) || !json_is_array(categories))
        return tw_fail(err, TW_ERROR_INPUT,
                       "a COCO file has lists of \"images\", \"annotations\" and \"categories\"");
    TW_TRY(read_categories(r, categories, err));
    for (size_t i = 0; i < json_array_size(images); i++)
        if (read_image(r, json_array_get(images, i), err) != TW_OK)
            return tw_error_wrap(err, "images[%zu]", i);
    for (size_t i = 0; i < json_array_size(annotations); i++)
        if (read_annotation(r, json_array_get(annotations, i), err) != TW_OK)
            return tw_error_wrap(err, "annotations[%zu]", i);
    return TW_OK;
}

tw_status tw_coco_read(tw_box_labels *labels, tw_arena *arena, tw_error *err)
{
    json_t *root;
    TW_TRY(tw_json_read(labels->path, &root, err));
    tw_status status = read_lists(&(coco_reading){.labels = labels, .arena = arena}, root, err);
    json_decref(root);
    return status == TW_OK ? TW_OK : tw_error_wrap(err, "%s", labels->path);
}

tw_status tw_coco_boxes(const tw_box_labels *labels, const char *path, int width, int height,
                        tw_boxes *out, tw_error *err)
{
    /* The longest end of the path that a "file_name" also ends in. */
    const image *entry = tw_names_find(&labels->images, path);
    for (const char *at = path; !entry && (at = strchr(at, '/'));)
        entry = tw_names_find(&labels->images, ++at);
    if (!entry || entry == &ambiguous)
        return tw_fail(err, TW_ERROR_INPUT, "%s lists %s image named like %s", labels->path,
                       entry ? "more than one" : "no", path);
    if ((entry->width && entry->width != width) || (entry->height && entry->height != height))
        return tw_fail(err, TW_ERROR_INPUT, "%s is %dx%d when upright, and %s says %gx%g", path,
                       width, height, labels->path, entry->width, entry->height);
    *out = entry->boxes;
    return TW_OK;
}

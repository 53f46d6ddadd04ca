/* Finds and reads YOLO label files. A line is a class, then a box or a polygon in fractions. */
#include "study/box_labels.h"

#include "data/image.h"
#include "study/lines.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Tools let a box overhang its image a little. Beyond this, the numbers must be pixels. */
static const double largest_fraction = 1.5;

tw_status tw_box_labels_open(tw_box_labels *labels, tw_arena *arena, tw_error *err)
{
    if (!labels->path || tw_is_folder(labels->path))
        return TW_OK;
    if (!tw_has_extension(labels->path, "json"))
        return tw_fail(err, TW_ERROR_INPUT,
                       "%s is neither a folder of YOLO labels nor a COCO .json file", labels->path);
    labels->is_coco = true;
    return tw_coco_read(labels, arena, err);
}

static const char *existing_text_file(const char *image, tw_arena *arena)
{
    int stem = (int)(strrchr(image, '.') - image);
    const char *lower = tw_arena_printf(arena, "%.*s.txt", stem, image);
    const char *upper = tw_arena_printf(arena, "%.*s.TXT", stem, image);
    return tw_is_file(lower) ? lower : tw_is_file(upper) ? upper : NULL;
}

/* The path with "labels" for its last folder named "images", or as it is. */
static const char *in_labels_folder(const char *path, tw_arena *arena)
{
    for (const char *at = path + strlen(path); at-- > path;)
        if ((at == path || at[-1] == '/') && strncmp(at, "images/", strlen("images/")) == 0)
            return tw_arena_printf(arena, "%.*slabels%s", (int)(at - path), path,
                                   at + strlen("images"));
    return path;
}

static const char *find_label_file(const tw_box_labels *labels, const char *image, tw_arena *arena)
{
    if (labels->path) {
        const char *below = tw_path_below(labels->folder, image), *found = NULL;
        for (; below && !found; below = strchr(below + 1, '/'))
            found = existing_text_file(tw_arena_printf(arena, "%s/%s", labels->path, below), arena);
        return found;
    }
    const char *found = existing_text_file(in_labels_folder(image, arena), arena);
    if (found || (found = existing_text_file(image, arena)))
        return found;
    /* The data may have been named from inside the folder of images. */
    char whole[PATH_MAX];
    if (!realpath(labels->folder, whole))
        return NULL;
    image = tw_arena_printf(arena, "%s/%s", whole, tw_path_below(labels->folder, image));
    return existing_text_file(in_labels_folder(image, arena), arena);
}

static tw_status parse_line(char *line, int class_count, tw_box *out, tw_error *err)
{
    double first[5];
    tw_box hull = {.left = INFINITY, .top = INFINITY, .right = -INFINITY, .bottom = -INFINITY};
    int count = 0;
    for (char *rest, *word = strtok_r(line, " \t", &rest); word;
         word = strtok_r(NULL, " \t", &rest), count++) {
        double value;
        if (!tw_parse_real(word, &value))
            return tw_fail(err, TW_ERROR_INPUT,
                           "'%s' is not a number: a line is as in 3 0.5 0.5 0.2 0.1", word);
        if (count > 0 && fabs(value) > largest_fraction)
            return tw_fail(err, TW_ERROR_INPUT, "%s is not a fraction of the image's size", word);
        if (count < 5)
            first[count] = value;
        if (count % 2) {
            hull.left = fmin(hull.left, value);
            hull.right = fmax(hull.right, value);
        } else if (count) {
            hull.top = fmin(hull.top, value);
            hull.bottom = fmax(hull.bottom, value);
        }
    }
    if (count < 5 || count % 2 == 0)
        return tw_fail(err, TW_ERROR_INPUT,
                       "%d numbers are neither a class and a box, nor a class and a polygon",
                       count);
    if (first[0] < 0 || first[0] >= class_count || first[0] != floor(first[0]))
        return tw_fail(err, TW_ERROR_INPUT, "class %g is not one of the model's, 0 to %d", first[0],
                       class_count - 1);
    if (count == 5 && (first[3] < 0 || first[4] < 0))
        return tw_fail(err, TW_ERROR_INPUT, "the box has a negative size");
    *out = count == 5 ? tw_box_around(first[1], first[2], first[3], first[4]) : hull;
    out->label = (int)first[0];
    return TW_OK;
}

tw_status tw_boxes_of(tw_box_labels *labels, const char *image, int width, int height,
                      tw_arena *arena, tw_boxes *out, tw_error *err)
{
    *out = (tw_boxes){0};
    if (labels->is_coco)
        return tw_coco_boxes(labels, image, width, height, out, err);
    /* By the format's convention, an image with no file has no objects. */
    const char *path = find_label_file(labels, image, arena);
    if (!path)
        return TW_OK;
    labels->files_found++;
    tw_lines lines;
    TW_TRY(tw_read_lines(path, arena, &lines, err));
    for (int i = 0; i < lines.count; i++) {
        if (!*lines.items[i] || *lines.items[i] == '#')
            continue;
        tw_box *box = TW_PUSH(arena, out->items, out->count);
        if (parse_line(lines.items[i], labels->class_count, box, err) != TW_OK)
            return tw_error_wrap(err, "%s: line %d", path, i + 1);
        box->left *= width;
        box->right *= width;
        box->top *= height;
        box->bottom *= height;
    }
    return TW_OK;
}

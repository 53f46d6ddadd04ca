/* A layout turns one row of the outputs into a box in the input's pixels. */
#include "study/decode.h"

#include <math.h>
#include <stdlib.h>
#include <strings.h>

enum { MOST_OF_A_CLASS = 100, FINEST_STRIDE = 8, GRID_LEVELS = 3 };

static const double least_score = 0.001, most_overlap = 0.65;

struct tw_box_layout {
    const char *name, *expected;
    bool (*fit)(tw_decoder *d, const tw_io *outputs, int count);
    tw_box (*read)(const tw_decoder *d, const double *const *outputs, int64_t row);
    bool has_duplicates;
};

/* False unless the output is one image's matrix. */
static bool matrix_size(const tw_io *io, int64_t *rows, int64_t *columns)
{
    const tw_shape *shape = &io->spec.shape;
    if (shape->rank < 2)
        return false;
    *rows = shape->dims[shape->rank - 2];
    *columns = shape->dims[shape->rank - 1];
    return *rows * *columns == tw_shape_count(shape);
}

/* A segmenter's rows end in a coefficient for each prototype of its second output. */
static bool count_classes(tw_decoder *d, const tw_io *outputs, int count, int leading)
{
    bool has_masks = count == 2 && outputs[1].spec.shape.rank == 4;
    d->class_count =
        (int)(d->row_length - leading - (has_masks ? outputs[1].spec.shape.dims[1] : 0));
    return d->class_count > 0 && d->rows > d->row_length;
}

static bool fit_anchors(tw_decoder *d, const tw_io *outputs, int count)
{
    return matrix_size(outputs, &d->rows, &d->row_length) && count_classes(d, outputs, count, 5);
}

static bool fit_columns(tw_decoder *d, const tw_io *outputs, int count)
{
    return matrix_size(outputs, &d->row_length, &d->rows) && count_classes(d, outputs, count, 4);
}

static int64_t cells_at(const tw_decoder *d, int stride)
{
    return tw_ceil_div(d->width, stride) * tw_ceil_div(d->height, stride);
}

static bool fit_grid(tw_decoder *d, const tw_io *outputs, int count)
{
    int64_t cells = 0;
    for (int level = 0; level < GRID_LEVELS; level++)
        cells += cells_at(d, FINEST_STRIDE << level);
    return fit_anchors(d, outputs, count) && d->rows == cells;
}

static bool fit_queries(tw_decoder *d, const tw_io *outputs, int count)
{
    int64_t rows, columns;
    if (count < 2 || !matrix_size(&outputs[1], &rows, &columns))
        return false;
    d->boxes = columns == 4;
    d->scores = !d->boxes;
    if (!matrix_size(&outputs[d->scores], &d->rows, &d->row_length) ||
        !matrix_size(&outputs[d->boxes], &rows, &columns))
        return false;
    d->class_count = (int)d->row_length - 1;
    return d->class_count > 0 && rows == d->rows && columns == 4;
}

static bool fit_corners(tw_decoder *d, const tw_io *outputs, int count)
{
    (void)count;
    d->class_count = TW_UNKNOWN_CLASS_COUNT;
    return matrix_size(outputs, &d->rows, &d->row_length) && d->row_length == 6;
}

static tw_box with_best_class(tw_box box, const double *scores, int count, int64_t step)
{
    for (int label = 1; label < count; label++)
        if (scores[label * step] > scores[box.label * step])
            box.label = label;
    box.score = scores[box.label * step];
    return box;
}

static tw_box with_objectness(const tw_decoder *d, tw_box box, const double *row)
{
    box = with_best_class(box, row + 5, d->class_count, 1);
    box.score *= row[4];
    return box;
}

static tw_box read_anchor(const tw_decoder *d, const double *const *outputs, int64_t index)
{
    const double *row = outputs[0] + index * d->row_length;
    return with_objectness(d, tw_box_around(row[0], row[1], row[2], row[3]), row);
}

static tw_box read_column(const tw_decoder *d, const double *const *outputs, int64_t index)
{
    const double *top = outputs[0] + index;
    int64_t step = d->rows;
    return with_best_class(tw_box_around(top[0], top[step], top[2 * step], top[3 * step]),
                           top + 4 * step, d->class_count, step);
}

static tw_box read_cell(const tw_decoder *d, const double *const *outputs, int64_t index)
{
    const double *row = outputs[0] + index * d->row_length;
    int stride = FINEST_STRIDE;
    for (; index >= cells_at(d, stride); stride *= 2)
        index -= cells_at(d, stride);
    int64_t across = tw_ceil_div(d->width, stride), x = index % across, y = index / across;
    tw_box box = tw_box_around((row[0] + (double)x) * stride, (row[1] + (double)y) * stride,
                               exp(row[2]) * stride, exp(row[3]) * stride);
    return with_objectness(d, box, row);
}

static tw_box read_query(const tw_decoder *d, const double *const *outputs, int64_t index)
{
    const double *logits = outputs[d->scores] + index * d->row_length;
    const double *at = outputs[d->boxes] + index * 4;
    tw_box box = with_best_class(
        tw_box_around(at[0] * d->width, at[1] * d->height, at[2] * d->width, at[3] * d->height),
        logits, d->class_count, 1);
    double total = 0;
    for (int64_t i = 0; i < d->row_length; i++)
        total += exp(logits[i] - box.score);
    box.score = 1 / total;
    return box;
}

static tw_box read_corners(const tw_decoder *d, const double *const *outputs, int64_t index)
{
    const double *row = outputs[0] + index * d->row_length;
    double label = rint(row[5]);
    if (!(label >= 0 && label < TW_UNKNOWN_CLASS_COUNT))
        return (tw_box){0};
    return (tw_box){row[0], row[1], row[2], row[3], (int)label, row[4], false};
}

static const tw_box_layout layouts[] = {
    {"anchors", "a first output of [boxes, 5 + classes]", fit_anchors, read_anchor, true},
    {"columns", "a first output of [4 + classes, boxes]", fit_columns, read_column, true},
    {"grid", "a first output of [cells at strides 8, 16 and 32, 5 + classes]", fit_grid, read_cell,
     true},
    {"queries", "outputs of [queries, classes + 1] and [queries, 4]", fit_queries, read_query,
     false},
    {"corners", "a first output of [boxes, 6]", fit_corners, read_corners, false},
};

tw_status tw_box_layout_find(const char *name, const tw_box_layout **out, tw_error *err)
{
    for (size_t i = 0; i < sizeof layouts / sizeof *layouts; i++)
        if (strcasecmp(layouts[i].name, name) == 0) {
            *out = &layouts[i];
            return TW_OK;
        }
    return tw_fail(err, TW_ERROR_INPUT, "'%s' is not " TW_BOX_LAYOUTS, name);
}

tw_status tw_decoder_open(tw_decoder *d, const tw_io *outputs, int output_count, tw_arena *arena,
                          tw_error *err)
{
    if (!d->layout->fit(d, outputs, output_count))
        return tw_fail(err, TW_ERROR_INPUT,
                       "--boxes %s needs %s, and output '%s' is %s (see --head)", d->layout->name,
                       d->layout->expected, outputs->spec.name,
                       tw_shape_format(&outputs->spec.shape).text);
    d->candidates = TW_NEW(arena, tw_box, d->rows + 1);
    return TW_OK;
}

/* Ties go by position, so that the order does not depend on the sort. */
static int by_class_then_best(const void *first, const void *second)
{
    const tw_box *a = first, *b = second;
    const double differences[] = {a->label - b->label, b->score - a->score, a->left - b->left,
                                  a->top - b->top,     a->right - b->right, a->bottom - b->bottom};
    for (size_t i = 0; i < sizeof differences / sizeof *differences; i++)
        if (differences[i] != 0)
            return differences[i] > 0 ? 1 : -1;
    return 0;
}

static bool repeats_any(const tw_box *box, tw_boxes kept)
{
    for (int i = 0; i < kept.count; i++)
        if (tw_box_overlap(box, &kept.items[i]) > most_overlap)
            return true;
    return false;
}

static double in_photo(double at, const tw_image_axis *axis)
{
    return fmin(fmax(at * axis->zoom + axis->shift, 0), axis->photo);
}

tw_boxes tw_decode_boxes(const tw_decoder *d, const double *const *outputs,
                         const tw_image_placement *placement)
{
    size_t count = 0;
    for (int64_t row = 0; row < d->rows; row++) {
        tw_box box = d->layout->read(d, outputs, row);
        if (box.score > least_score &&
            isfinite(box.score + box.left + box.top + box.right + box.bottom))
            d->candidates[count++] = box;
    }
    qsort(d->candidates, count, sizeof *d->candidates, by_class_then_best);
    tw_boxes kept = {d->candidates, 0}, of_class = kept;
    for (size_t i = 0; i < count; i++) {
        tw_box box = d->candidates[i];
        if (of_class.count && of_class.items[0].label != box.label)
            of_class = (tw_boxes){kept.items + kept.count, 0};
        if (of_class.count == MOST_OF_A_CLASS ||
            (d->layout->has_duplicates && repeats_any(&box, of_class)))
            continue;
        of_class.items[of_class.count++] = box;
        kept.count++;
    }
    for (tw_box *box = kept.items; box < kept.items + kept.count; box++) {
        box->left = in_photo(box->left, &placement->x);
        box->right = in_photo(box->right, &placement->x);
        box->top = in_photo(box->top, &placement->y);
        box->bottom = in_photo(box->bottom, &placement->y);
    }
    return kept;
}

/*
 * Operators that read an image between its pixels: GridSample, RoiAlign and DeformConv.
 *
 * The image becomes a table with a row of channels for each pixel. A coordinate becomes a few
 * *taps* on its axis, and each combination of taps is one Gather of rows, times their weights.
 */
#include "ops/rewrites.h"
#include "ops/window.h"

enum { MOST_TAPS = 4, MOST_AXES = 3 };

typedef enum interpolation { LINEAR, NEAREST, CUBIC } interpolation;
typedef enum border { ZEROS, REPEATED, REFLECTED } border;

/* Those of different axes broadcast together. A NULL weight is 1. */
typedef struct taps {
    int64_t size; /* of the axis */
    int count;
    tw_tensor *index[MOST_TAPS], *weight[MOST_TAPS];
} taps;

/* a x^3 + b x^2 + c x + d */
static tw_tensor *cubic(tw_steps *s, tw_tensor *x, const double *coefficients)
{
    tw_tensor *y = tw_step_scalar(s, TW_FLOAT, coefficients[0]);
    for (int i = 1; i < 4; i++)
        y = tw_step_number(s, "Add", tw_step_multiply(s, x, y), coefficients[i]);
    return y;
}

/* The indices may lie outside the axis. */
static taps taps_around(tw_steps *s, tw_tensor *coordinate, int64_t size, interpolation how)
{
    /* Keys's kernel with a = -3/4, at each of four pixels, in terms of the fraction. */
    static const double cubics[MOST_TAPS][4] = {
        {-0.75, 1.5, -0.75, 0}, {1.25, -2.25, 0, 1}, {-1.25, 1.5, 0.75, 0}, {0.75, -0.75, 0, 0}};
    tw_tensor *whole = tw_step_unary(s, how == NEAREST ? "Round" : "Floor", coordinate);
    taps t = {size, 1, .index = {tw_step_cast(s, whole, TW_INT64)}};
    if (how == NEAREST)
        return t;
    tw_tensor *fraction = tw_step_binary(s, "Sub", coordinate, whole), *floor = t.index[0];
    t.count = how == LINEAR ? 2 : MOST_TAPS;
    for (int i = 0; i < t.count; i++) {
        t.index[i] = tw_step_number(s, "Add", floor, how == LINEAR ? i : i - 1);
        t.weight[i] = how == LINEAR ? fraction : cubic(s, fraction, cubics[i]);
    }
    if (how == LINEAR)
        t.weight[0] = tw_step_binary(s, "Sub", tw_step_scalar(s, TW_FLOAT, 1), fraction);
    return t;
}

/* About the end pixels' centres, or else about their outer edges. */
static tw_tensor *reflected(tw_steps *s, tw_tensor *index, int64_t size, bool about_centres)
{
    double period = (double)tw_max(about_centres ? 2 * size - 2 : 2 * size, 1);
    tw_tensor *within = tw_step_number(s, "Mod", index, period);
    tw_tensor *mirror = tw_step_scalar(s, TW_INT64, about_centres ? period : period - 1);
    return tw_step_binary(s, "Min", within, tw_step_binary(s, "Sub", mirror, within));
}

static void weigh(tw_steps *s, taps *t, int tap, tw_tensor *factor)
{
    t->weight[tap] = tw_step_multiply(s, t->weight[tap], factor);
}

static taps bounded(tw_steps *s, taps t, border outside, bool about_centres)
{
    for (int i = 0; i < t.count; i++) {
        tw_tensor *index = t.index[i];
        t.index[i] = outside == REFLECTED ? reflected(s, index, t.size, about_centres)
                                          : tw_step_clamp(s, index, 0, (double)t.size - 1);
        if (outside == ZEROS)
            weigh(s, &t, i,
                  tw_step_cast(s, tw_step_binary(s, "Equal", index, t.index[i]), TW_FLOAT));
    }
    return t;
}

typedef struct sampler {
    tw_steps *s;
    tw_tensor *table;
    int axis_count;
    taps axes[MOST_AXES];
    const char *combination; /* of the weighted pixels */
} sampler;

static sampler sampler_of(tw_steps *s, tw_tensor *image, const char *combination)
{
    tw_tensor *table = tw_step_move_axis(s, image, 1, -1);
    table = tw_step_reshape(s, table, TW_DIMS(-1, image->shape.dims[1]));
    return (sampler){s, table, image->shape.rank - 2, .combination = combination};
}

/* `row` numbers the image, and its place on the axes before `axis`. Channels come last. */
static tw_tensor *sample(const sampler *p, int axis, tw_tensor *row, tw_tensor *weight)
{
    tw_steps *s = p->s;
    if (axis == p->axis_count) {
        weight = weight ? tw_step_unsqueeze(s, weight, -1) : NULL;
        return tw_step_multiply(s, tw_step_gather(s, p->table, row, 0), weight);
    }
    const taps *t = &p->axes[axis];
    tw_tensor *start = tw_step_number(s, "Mul", row, (double)t->size), *all = NULL;
    for (int i = 0; i < t->count; i++) {
        tw_tensor *next = tw_step_add(s, start, t->index[i]);
        tw_tensor *one = sample(p, axis + 1, next, tw_step_multiply(s, weight, t->weight[i]));
        all = all ? tw_step_binary(s, p->combination, all, one) : one;
    }
    return all;
}

static tw_status expand_grid_sample(tw_steps *s, tw_error *err)
{
    enum { MODES = 3 };
    const tw_node *node = s->node;
    const tw_shape *x = &node->in[0]->shape, *grid = &node->in[1]->shape;
    int axes = x->rank - 2, mode, outside;
    TW_REQUIRE(axes >= 1 && tw_shape_count(x) && grid->rank == x->rank &&
                   grid->dims[axes + 1] == axes,
               "a grid of %s does not suit an input of %s", tw_shape_format(grid).text,
               tw_shape_format(x).text);
    TW_SUPPORT(axes <= MOST_AXES, "it has more than 3 spatial axes");
    TW_TRY(tw_read_choice(
        node, "mode", TW_CHOICES("linear", "nearest", "cubic", "bilinear", "nearest", "bicubic"),
        &mode, err));
    TW_TRY(tw_read_choice(node, "padding_mode", TW_CHOICES("zeros", "border", "reflection"),
                          &outside, err));
    bool aligns_corners = tw_attr_int(node, "align_corners", 0);
    sampler p = sampler_of(s, tw_step_cast(s, node->in[0], TW_FLOAT), "Add");
    for (int i = 0; i < axes; i++) {
        int64_t size = x->dims[2 + i];
        tw_tensor *at = tw_step_at(s, node->in[1], -1, axes - 1 - i);
        at = tw_step_number(s, "Mul", at, (double)(size - aligns_corners) / 2);
        at = tw_step_number(s, "Add", at, (double)(size - 1) / 2);
        p.axes[i] = bounded(s, taps_around(s, at, size, mode % MODES), outside, aligns_corners);
    }
    tw_tensor *y = sample(&p, 0, tw_step_positions(s, x->dims[0], axes), NULL);
    return tw_steps_give(s, 0, tw_step_cast(s, tw_step_move_axis(s, y, -1, 1), node->in[0]->dtype));
}

static tw_status expand_affine_grid(tw_steps *s, tw_error *err)
{
    tw_tensor *theta = s->node->in[0], *grid = NULL;
    tw_shape size;
    TW_TRY(tw_read_dims(s->node, 1, &size, err));
    TW_TRY(tw_check_size(&size, err));
    int axes = size.rank - 2;
    TW_REQUIRE(axes >= 2 && axes <= MOST_AXES &&
                   tw_shape_equal(&theta->shape, &TW_DIMS(size.dims[0], axes, axes + 1)),
               "its matrices do not suit a size of %s", tw_shape_format(&size).text);
    bool aligns_corners = tw_attr_int(s->node, "align_corners", 0);
    tw_shape spread = {size.rank, {size.dims[0], 1, 1, 1}};
    spread.dims[axes + 1] = axes;
    /* Sums of columns keep coordinates in 32 bits, as a MatMul would not. */
    for (int column = axes; column >= 0; column--) {
        tw_tensor *term = tw_step_reshape(s, tw_step_at(s, theta, -1, column), spread);
        if (column < axes) {
            int64_t count = size.dims[size.rank - 1 - column];
            double step = 2 / (double)tw_max(count - aligns_corners, 1);
            tw_tensor *at = tw_step_cast(s, tw_step_positions(s, count, column + 1), TW_FLOAT);
            at = tw_step_number(s, "Mul", at, step);
            term = tw_step_multiply(
                s, term, tw_step_number(s, "Add", at, aligns_corners ? -1 : step / 2 - 1));
        }
        grid = tw_step_add(s, grid, term);
    }
    return tw_steps_give(s, 0, grid);
}

/* A region's samples are [region, bin row, bin column, row in the bin, column in the bin]. */
enum { REGION_RANK = 5 };

typedef struct region_rules {
    double scale;
    int64_t samples; /* in a bin, along each axis; 0 for one to each pixel */
    bool has_half_pixels, averages;
} region_rules;

static tw_tensor *real_positions(tw_steps *s, int64_t count, int axis)
{
    return tw_step_cast(s, tw_step_positions(s, count, REGION_RANK - 1 - axis), TW_FLOAT);
}

/* `axis` is 0 for rows, and a region is (x1, y1, x2, y2). */
static taps region_taps(tw_steps *s, const region_rules *r, int axis, int64_t bins)
{
    int64_t size = s->node->in[0]->shape.dims[2 + axis];
    tw_tensor *ends[2];
    for (int i = 0; i < 2; i++) {
        ends[i] =
            tw_step_column(s, tw_step_at(s, s->node->in[1], 1, 2 * i + !axis), REGION_RANK - 1);
        ends[i] = tw_step_number(s, "Mul", ends[i], r->scale);
    }
    tw_tensor *length = tw_step_binary(s, "Sub", ends[1], ends[0]);
    length = r->has_half_pixels ? length : tw_step_number(s, "Max", length, 1);
    tw_tensor *bin = tw_step_number(s, "Div", length, (double)bins);

    /* Room is made for the samples of a region as large as the image. */
    int64_t most = r->samples ? r->samples : tw_ceil_div(size + 1, bins);
    tw_tensor *wanted =
        r->samples ? tw_step_scalar(s, TW_FLOAT, (double)most) : tw_step_unary(s, "Ceil", bin);
    tw_tensor *count = tw_step_clamp(s, wanted, 1, (double)most);
    tw_tensor *places = real_positions(s, most, 3 + axis);
    tw_tensor *is_wanted = tw_step_binary(s, "Less", tw_step_number(s, "Add", places, 0.5), wanted);
    places = tw_step_binary(s, "Min", places, tw_step_number(s, "Sub", count, 1));
    places = tw_step_binary(s, "Div", tw_step_number(s, "Add", places, 0.5), count);
    places = tw_step_add(s, places, real_positions(s, bins, 1 + axis));
    tw_tensor *start = tw_step_number(s, "Sub", ends[0], r->has_half_pixels ? 0.5 : 0);
    tw_tensor *at = tw_step_add(s, start, tw_step_multiply(s, places, bin));

    tw_tensor *counts = tw_step_number(s, "GreaterOrEqual", at, -1);
    counts = tw_step_binary(s, "And", counts, tw_step_number(s, "LessOrEqual", at, (double)size));
    if (r->averages)
        counts = tw_step_binary(s, "And", counts, is_wanted);
    tw_tensor *share = tw_step_cast(s, counts, TW_FLOAT);
    share = r->averages ? tw_step_binary(s, "Div", share, count) : share;
    taps t = taps_around(s, tw_step_clamp(s, at, 0, (double)size - 1), size, LINEAR);
    for (int i = 0; i < t.count; i++)
        weigh(s, &t, i, share);
    return bounded(s, t, REPEATED, false);
}

static tw_status expand_roi_align(tw_steps *s, tw_error *err)
{
    enum { HALF_PIXEL_OPSET = 16, LARGEST_SIDE = 1 << 12 };
    const tw_node *node = s->node;
    const tw_shape *x = &node->in[0]->shape, *regions = &node->in[1]->shape;
    int64_t bins[] = {tw_attr_int(node, "output_height", 1), tw_attr_int(node, "output_width", 1)};
    int takes_largest, is_shifted;
    TW_TRY(tw_read_choice(node, "mode", TW_CHOICES("avg", "max"), &takes_largest, err));
    TW_TRY(tw_read_choice(node, "coordinate_transformation_mode",
                          TW_CHOICES("half_pixel", "output_half_pixel"), &is_shifted, err));
    region_rules rules = {tw_attr_float(node, "spatial_scale", 1),
                          tw_attr_int(node, "sampling_ratio", 0),
                          !is_shifted && node->opset >= HALF_PIXEL_OPSET, !takes_largest};
    TW_REQUIRE(x->rank == 4 && tw_shape_count(x) && regions->rank == 2 && regions->dims[1] == 4,
               "it takes an image of rank 4, and regions of four numbers");
    TW_REQUIRE(tw_min(bins[0], bins[1]) > 0 && rules.samples >= 0 &&
                   tw_max(tw_max(bins[0], bins[1]), rules.samples) <= LARGEST_SIDE,
               "its output size or sampling ratio is out of range");
    sampler p = sampler_of(s, node->in[0], takes_largest ? "Max" : "Add");
    for (int axis = 0; axis < 2; axis++)
        p.axes[axis] = region_taps(s, &rules, axis, bins[axis]);
    tw_tensor *images = tw_step_column(s, tw_step_cast(s, node->in[2], TW_INT64), REGION_RANK - 1);
    tw_tensor *samples = sample(&p, 0, images, NULL);
    samples =
        tw_step_reshape(s, samples, TW_DIMS(regions->dims[0], bins[0], bins[1], -1, x->dims[1]));
    tw_tensor *y = tw_step_reduce(s, takes_largest ? "ReduceMax" : "ReduceSum", samples, 3);
    return tw_steps_give(s, 0, tw_step_move_axis(s, y, -1, 1));
}

/* Where each tap of each window lies on one axis, before it is displaced: [taps, windows]. */
static tw_status regular_places(tw_steps *s, const tw_window *w, int axis, tw_tensor **out,
                                tw_error *err)
{
    TW_TRY(tw_step_table(s, TW_FLOAT, TW_DIMS(w->taps, w->out_count), out, err));
    float *next = (*out)->data;
    for (int64_t tap = 0; tap < w->taps; tap++)
        for (int64_t window = 0; window < w->out_count; window++)
            *next++ = (float)tw_window_place(w, axis, window, tap);
    return TW_OK;
}

static tw_status expand_deformable_conv(tw_steps *s, tw_error *err)
{
    enum { IMAGE, WEIGHTS, OFFSETS, BIAS, MASK };
    const tw_node *node = s->node;
    tw_window w;
    TW_TRY(tw_read_window(node, &w, err));
    tw_shape x = node->in[IMAGE]->shape;
    int64_t batch = x.dims[0], channels = x.dims[1], sets = tw_attr_int(node, "offset_group", 1);
    TW_REQUIRE(tw_shape_count(&x) && sets > 0 && channels % sets == 0,
               "its offset groups do not divide its channels");
    /* The channels that share offsets are an image of their own. */
    x.dims[0] *= sets;
    x.dims[1] /= sets;
    sampler p = sampler_of(s, tw_step_reshape(s, node->in[IMAGE], x), "Add");
    tw_tensor *offsets = tw_step_reshape(s, node->in[OFFSETS],
                                         TW_DIMS(x.dims[0], w.taps, p.axis_count, w.out_count));
    for (int i = 0; i < p.axis_count; i++) {
        tw_tensor *at;
        TW_TRY(regular_places(s, &w, TW_WINDOW_AXES - p.axis_count + i, &at, err));
        at = tw_step_add(s, tw_step_at(s, offsets, 2, i), at);
        p.axes[i] = bounded(s, taps_around(s, at, x.dims[2 + i], LINEAR), ZEROS, false);
    }
    tw_tensor *mask = tw_node_input(node, MASK);
    mask = mask ? tw_step_reshape(s, mask, TW_DIMS(x.dims[0], w.taps, w.out_count)) : NULL;
    tw_tensor *patches = sample(&p, 0, tw_step_positions(s, x.dims[0], 2), mask);
    patches = tw_step_reshape(s, tw_step_move_axis(s, patches, -1, 1),
                              TW_DIMS(batch, channels * w.taps, w.out_count));
    int64_t filters = node->in[WEIGHTS]->shape.dims[0];
    tw_tensor *weights = tw_step_reshape(s, node->in[WEIGHTS], TW_DIMS(filters, -1, 1));
    tw_tensor *y = tw_step(s, "Conv", TW_IN(patches, weights, tw_node_input(node, BIAS)),
                           TW_ATTRS(TW_INT("group", tw_attr_int(node, "group", 1))));
    return tw_steps_give(s, 0, tw_step_reshape(s, y, tw_window_result(node, &w, filters)));
}

const tw_op tw_ops_sampling[] = {
    {"GridSample", TW_REWRITTEN(2, 2, expand_grid_sample)},
    {"AffineGrid", TW_REWRITTEN(2, 2, expand_affine_grid)},
    {"RoiAlign", TW_REWRITTEN(3, 3, expand_roi_align)},
    {"DeformConv", TW_REWRITTEN(3, 5, expand_deformable_conv)},
    {0},
};

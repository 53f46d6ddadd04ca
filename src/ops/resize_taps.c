/* Resize's attributes, and the taps that follow from them. */
#include "ops/resize_taps.h"

enum {
    HALF_PIXEL,
    HALF_PIXEL_SYMMETRIC,
    PYTORCH_HALF_PIXEL,
    ALIGN_CORNERS,
    ASYMMETRIC,
    TF_NEAREST,
    TF_CROP
};
enum { PREFER_FLOOR, PREFER_CEIL, FLOOR, CEIL };
enum { STRETCH, NOT_LARGER, NOT_SMALLER };

static tw_status read_attributes(const tw_node *node, tw_resize *r, tw_error *err)
{
    int mode;
    TW_TRY(tw_read_choice(node, "mode", TW_CHOICES("nearest", "linear", "cubic"), &mode, err));
    TW_TRY(tw_read_choice(node, "coordinate_transformation_mode",
                          TW_CHOICES("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                                     "align_corners", "asymmetric", "tf_half_pixel_for_nn",
                                     "tf_crop_and_resize"),
                          &r->coordinates, err));
    r->mode = mode;
    r->antialiases = tw_attr_int(node, "antialias", 0) && r->mode != TW_RESIZE_NEAREST;
    r->excludes_outside = tw_attr_int(node, "exclude_outside", 0);
    r->cubic_a = tw_attr_float(node, "cubic_coeff_a", -0.75f);
    r->outside_value = tw_attr_float(node, "extrapolation_value", 0);
    return tw_read_choice(node, "nearest_mode",
                          TW_CHOICES("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
                          &r->rounding, err);
}

/* A constant input of `count` elements. Exporters leave out one that is unused, or make it empty.
 */
static tw_status read_operand(const tw_node *node, int index, const char *what, int count,
                              const tw_tensor **out, tw_error *err)
{
    const tw_tensor *operand = tw_node_input(node, index);
    *out = operand && tw_shape_count(&operand->shape) > 0 ? operand : NULL;
    if (!*out)
        return TW_OK;
    TW_REQUIRE(tw_shape_count(&operand->shape) == count, "its %s are %s, and it needs %d", what,
               tw_shape_format(&operand->shape).text, count);
    return tw_require_constant(node, index, what, err);
}

static tw_status read_axes(const tw_node *node, tw_int_list *axes, tw_error *err)
{
    const tw_attr *attr = tw_attr_find(node, "axes", TW_ATTR_INTS);
    int rank = node->in[0]->shape.rank;
    unsigned mask;
    axes->count = attr ? attr->count : rank;
    TW_REQUIRE(axes->count <= rank, "it has %d axes, for an input of rank %d", axes->count, rank);
    for (int i = 0; i < axes->count; i++)
        axes->at[i] = attr ? attr->ints[i] : i;
    return tw_resolve_axes(axes, rank, &mask, err);
}

tw_status tw_read_resize(const tw_node *node, tw_resize *r, tw_error *err)
{
    *r = (tw_resize){.in = node->in[0]->shape, .out = node->in[0]->shape};
    tw_int_list axes;
    int policy;
    const tw_tensor *regions = NULL, *scales, *sizes;
    TW_TRY(read_attributes(node, r, err));
    TW_TRY(read_axes(node, &axes, err));
    TW_TRY(tw_read_choice(node, "keep_aspect_ratio_policy",
                          TW_CHOICES("stretch", "not_larger", "not_smaller"), &policy, err));
    if (tw_resize_crops(r))
        TW_TRY(read_operand(node, 1, "roi", 2 * axes.count, &regions, err));
    TW_TRY(read_operand(node, 2, "scales", axes.count, &scales, err));
    TW_TRY(read_operand(node, 3, "sizes", axes.count, &sizes, err));
    TW_REQUIRE(scales || sizes, "it has neither scales nor sizes");

    for (int i = 0; i < r->in.rank; i++) {
        r->scales[i] = 1;
        r->regions[i] = (tw_range){0, 1};
    }
    double shared = policy == NOT_LARGER ? INFINITY : 0;
    for (int i = 0; i < axes.count; i++) {
        int64_t axis = axes.at[i];
        if (regions)
            r->regions[axis] =
                (tw_range){tw_element(regions->dtype, regions->data, i),
                           tw_element(regions->dtype, regions->data, axes.count + i)};
        r->scales[axis] = sizes
                              ? tw_element(sizes->dtype, sizes->data, i) / (double)r->in.dims[axis]
                              : tw_element(scales->dtype, scales->data, i);
        shared =
            policy == NOT_LARGER ? fmin(shared, r->scales[axis]) : fmax(shared, r->scales[axis]);
    }
    for (int i = 0; i < axes.count; i++) {
        int64_t axis = axes.at[i];
        if (sizes && policy != STRETCH)
            r->scales[axis] = shared;
        double length = r->scales[axis] * (double)r->in.dims[axis];
        TW_REQUIRE(r->scales[axis] > 0 && length <= TW_MAX_ELEMENTS,
                   "a scale or size is out of range");
        r->out.dims[axis] = (int64_t)(sizes ? length + 0.5 : (float)length);
    }
    return TW_OK;
}

bool tw_resize_crops(const tw_resize *resize)
{
    return resize->coordinates == TF_CROP;
}

/*
 * Where result `index` lies in the input. This is float arithmetic, as in PyTorch and onnxruntime:
 * a scale of 1/3 is a little more than that, and only float division gives 3 for 1 over it.
 */
static float source_of(const tw_resize *r, int axis, int64_t index)
{
    float in = (float)r->in.dims[axis], out = (float)r->out.dims[axis];
    float scale = (float)r->scales[axis], i = (float)index;
    float start = (float)r->regions[axis].min, end = (float)r->regions[axis].max;
    switch (r->coordinates) {
    case HALF_PIXEL_SYMMETRIC:
        return (float)(in / 2 * (1 - out / (scale * in)) + (i + 0.5) / scale - 0.5);
    case PYTORCH_HALF_PIXEL:
        return out > 1 ? (i + 0.5f) / scale - 0.5f : 0;
    case ALIGN_CORNERS:
        return out > 1 ? i * (in - 1) / (out - 1) : 0;
    case ASYMMETRIC:
        return i / scale;
    case TF_NEAREST:
        return (i + 0.5f) / scale;
    case TF_CROP:
        return out > 1 ? start * (in - 1) + i * (end - start) * (in - 1) / (out - 1)
                       : (start + end) / 2 * (in - 1);
    default:
        return (i + 0.5f) / scale - 0.5f;
    }
}

static double nearest(const tw_resize *r, double source)
{
    /* A tie that the division missed by this much is a tie still, as it is to onnxruntime. */
    const double hair = 1e-6;
    if (fabs(source - floor(source) - 0.5) <= hair)
        source = floor(source) + 0.5;
    switch (r->rounding) {
    case PREFER_FLOOR:
        return ceil(source - 0.5);
    case PREFER_CEIL:
        return floor(source + 0.5);
    default:
        return r->rounding == FLOOR ? floor(source) : ceil(source);
    }
}

static double filter(const tw_resize *r, double distance)
{
    double x = fabs(distance), a = r->cubic_a;
    if (r->mode != TW_RESIZE_CUBIC)
        return r->mode == TW_RESIZE_NEAREST ? 1 : fmax(1 - x, 0);
    return x <= 1  ? ((a + 2) * x - (a + 3)) * x * x + 1
           : x < 2 ? a * (((x - 5) * x + 8) * x - 4)
                   : 0;
}

static double narrowing(const tw_resize *r, int axis)
{
    return r->antialiases ? fmin(r->scales[axis], 1) : 1;
}

int64_t tw_resize_tap_count(const tw_resize *resize, int axis)
{
    double radius = resize->mode == TW_RESIZE_CUBIC ? 2 : 1;
    return resize->mode == TW_RESIZE_NEAREST ? 1
                                             : 2 * (int64_t)ceil(radius / narrowing(resize, axis));
}

void tw_resize_taps(const tw_resize *r, int axis, tw_taps *taps)
{
    int64_t length = r->out.dims[axis], last = r->in.dims[axis] - 1;
    taps->count = tw_resize_tap_count(r, axis);
    taps->is_identity = length == last + 1;
    for (int64_t i = 0; i < length; i++) {
        double source = source_of(r, axis, i), total = 0;
        bool is_outside = tw_resize_crops(r) && !(source >= 0 && source <= (double)last);
        double first =
            taps->count == 1 ? nearest(r, source) : floor(source) + 1 - (double)taps->count / 2;
        for (int64_t k = 0; k < taps->count; k++) {
            double at = first + (double)k, inside = fmin(fmax(at, 0), (double)last);
            bool counts = !is_outside && (at == inside || !r->excludes_outside || taps->count == 1);
            taps->indices[k * length + i] = (int32_t)inside;
            total += taps->weights[k * length + i] =
                counts ? filter(r, (at - source) * narrowing(r, axis)) : 0;
        }
        taps->is_identity &= total != 0;
        for (int64_t k = 0; total != 0 && k < taps->count; k++) {
            taps->weights[k * length + i] /= total;
            taps->is_identity &=
                taps->weights[k * length + i] == 0 || taps->indices[k * length + i] == i;
        }
    }
}

/* Resize, an axis at a time from the last. Simplification rewrites Upsample as Resize. */
#include "ops/moving.h"
#include "ops/resize_taps.h"

#include <stdlib.h>

/* Each tap is a pass over the tensor. */
enum { MOST_DEVICE_TAPS = 16 };

static tw_status infer(tw_node *node, tw_error *err)
{
    tw_resize r;
    TW_TRY(tw_read_resize(node, &r, err));
    tw_shape largest = r.in;
    for (int i = 0; i < r.in.rank; i++)
        largest.dims[i] = tw_max(r.in.dims[i], r.out.dims[i]);
    TW_TRY(tw_check_size(&largest, err));
    return tw_give(node, node->in[0]->dtype, &r.out);
}

/* One [from, inner] block of the input becomes a [length, inner] one. */
TW_HOT static void resample(const tw_taps *taps, const float *x, int64_t length, int64_t inner,
                            float outside_value, float *y)
{
    if (taps->count == 1 && inner == 1) {
        for (int64_t i = 0; i < length; i++)
            y[i] = taps->weights[i] != 0 ? x[taps->indices[i]] : outside_value;
        return;
    }
    for (int64_t i = 0; i < length; i++, y += inner) {
        bool is_first = true;
        for (int64_t k = 0; k < taps->count; k++) {
            float weight = (float)taps->weights[k * length + i];
            const float *from = x + taps->indices[k * length + i] * inner;
            if (weight == 0)
                continue;
            if (inner == 1) {
                *y = is_first ? weight * *from : *y + weight * *from;
            } else {
                if (is_first)
                    memset(y, 0, inner * sizeof *y);
#pragma omp simd
                for (int64_t j = 0; j < inner; j++)
                    y[j] += weight * from[j];
            }
            is_first = false;
        }
        for (int64_t j = 0; is_first && j < inner; j++)
            y[j] = outside_value;
    }
}

/* Replaces `*held`, which is NULL while the data is still the input. False without memory. */
static bool resize_axis(const tw_resize *r, int axis, const float *input, float **held)
{
    int64_t length = r->out.dims[axis], room = tw_resize_tap_count(r, axis) * length;
    int64_t outer = tw_dims_product(&r->in, 0, axis),
            inner = tw_dims_product(&r->out, axis + 1, r->out.rank);
    tw_taps taps = {.indices = calloc(room, sizeof(int32_t)),
                    .weights = calloc(room, sizeof(double))};
    float *y = NULL;
    if (taps.indices && taps.weights) {
        tw_resize_taps(r, axis, &taps);
        y = taps.is_identity ? NULL : malloc(outer * length * inner * sizeof *y);
    }
    if (y) {
        const float *x = *held ? *held : input;
#pragma omp parallel for
        for (int64_t block = 0; block < outer; block++)
            resample(&taps, x + block * r->in.dims[axis] * inner, length, inner,
                     (float)r->outside_value, y + block * length * inner);
        free(*held);
        *held = y;
    }
    free(taps.indices);
    free(taps.weights);
    return y || taps.is_identity;
}

static tw_status eval_floats(const tw_node *node, const void *const *in, void *const *out,
                             tw_error *err)
{
    tw_resize r;
    TW_TRY(tw_read_resize(node, &r, err));
    float *held = NULL;
    bool has_memory = true;
    for (int axis = r.in.rank - 1; has_memory && axis >= 0; axis--)
        has_memory = resize_axis(&r, axis, in[0], &held);
    if (has_memory)
        memcpy(out[0], held ? held : in[0], tw_shape_count(&r.out) * sizeof(float));
    free(held);
    return has_memory ? TW_OK : tw_out_of_memory(err);
}

static tw_status eval(const tw_node *node, const void *const *in, void *const *out, tw_error *err)
{
    return tw_eval_through_floats(eval_floats, node, in, out, err);
}

static const char *refusal(const tw_node *node)
{
    tw_resize r;
    tw_error ignored;
    if (tw_read_resize(node, &r, &ignored) != TW_OK)
        return "its scales or sizes are not known";
    if (!tw_dtype_is_real(node->in[0]->dtype) &&
        (r.mode != TW_RESIZE_NEAREST || tw_resize_crops(&r)))
        return "the device resizes integers only by taking the nearest";
    for (int axis = 0; axis < r.in.rank; axis++)
        if (tw_resize_tap_count(&r, axis) > MOST_DEVICE_TAPS)
            return "its antialiasing filter has more than 16 taps";
    return NULL;
}

/* Nearest by whole factors on every axis at once, as one EXPAND. NULL if it is not that. */
static tw_fx *repeat(tw_lowering *l, const tw_resize *r, const tw_taps *taps, tw_fx *x)
{
    tw_shape single = {0}, repeated = {0};
    for (int axis = 0; axis < r->in.rank; axis++) {
        int64_t from = r->in.dims[axis], repeats = r->out.dims[axis] / from;
        if (taps[axis].count > 1 || repeats * from != r->out.dims[axis] ||
            single.rank + 2 > TW_MAX_RANK)
            return NULL;
        for (int64_t i = 0; i < r->out.dims[axis]; i++)
            if (taps[axis].indices[i] != i / repeats || taps[axis].weights[i] != 1)
                return NULL;
        single.dims[single.rank++] = repeated.dims[repeated.rank++] = from;
        if (repeats > 1) {
            single.dims[single.rank++] = 1;
            repeated.dims[repeated.rank++] = repeats;
        }
    }
    tw_fx_builder *b = tw_lower_builder(l);
    return tw_fx_reshape(b, tw_fx_expand(b, tw_fx_reshape(b, x, &single), &repeated), &r->out);
}

/* The most results in a row that always have the same taps, if not the same weights. */
static int64_t common_run(const tw_taps *taps, int64_t length)
{
    int64_t run = length;
    for (int64_t i = 1; i < taps->count * length; i++) {
        /* Euclid's algorithm, with each place at which a tap changes. */
        int64_t other = taps->indices[i] != taps->indices[i - 1] ? i % run : 0;
        for (int64_t rest; other; run = other, other = rest)
            rest = run % other;
    }
    return run;
}

/* The shape with an axis of `run` after `axis`, unless `is_split` is false. */
static tw_shape with_runs(tw_shape shape, int axis, int64_t run, bool is_split)
{
    for (int i = shape.rank; is_split && i > axis; i--)
        shape.dims[i] = i == axis + 1 ? run : shape.dims[i - 1];
    shape.rank += is_split;
    return shape;
}

/* A number for each result along an axis, in runs. */
static const tw_numbers *for_each_result(tw_lowering *l, const double *values, int rank, int axis,
                                         int64_t length, int64_t run)
{
    tw_shape shape = {.rank = rank};
    for (int i = 0; i < rank; i++)
        shape.dims[i] = i == axis ? length / run : 1;
    shape = with_runs(shape, axis, run, run > 1);
    return tw_numbers_new(l, &shape, values);
}

/* Results that share their taps have them picked once, and lie along a new axis after this one. */
static tw_real mix(tw_lowering *l, const tw_resize *r, int axis, const tw_taps *taps, tw_fixed x)
{
    int64_t length = r->out.dims[axis];
    int64_t run = r->in.rank < TW_MAX_RANK && r->in.dims[axis] > 1 ? common_run(taps, length) : 1;
    int32_t *picked = tw_lower_alloc(l, length / run, sizeof *picked);
    tw_fx_builder *b = tw_lower_builder(l);
    tw_fx *source = x.value;
    double offset = x.offset, *rest = tw_lower_alloc(l, length, sizeof *rest);
    for (int64_t i = 0; i < length; i++)
        rest[i] = r->outside_value;
    tw_real y = tw_real_constant(tw_number(l, 0));
    /* The weights of a result add up to 1, so the offset passes through unchanged. */
    x.range = (tw_range){x.range.min - offset, x.range.max - offset};
    x.offset = 0;
    for (int64_t k = 0; k < taps->count; k++) {
        const double *weights = taps->weights + k * length;
        for (int64_t i = 0; i < length; i++)
            rest[i] = weights[i] != 0 ? offset : rest[i];
        const tw_numbers *shares = for_each_result(l, weights, r->in.rank, axis, length, run);
        for (int64_t i = 0; i < length / run; i++)
            picked[i] = taps->indices[k * length + i * run];
        x.value = tw_lower_checked(l, tw_fx_pick(b, source, axis, picked, length / run));
        tw_shape single = with_runs(x.value->shape, axis, 1, run > 1);
        tw_shape repeated = with_runs(x.value->shape, axis, run, run > 1);
        x.value = tw_fx_expand(b, tw_fx_reshape(b, x.value, &single), &repeated);
        if (shares->peak > 0 || k == 0)
            y = tw_real_add(l, y, tw_real_scale(l, tw_real_from(l, x), shares));
    }
    if (r->mode == TW_RESIZE_LINEAR && !tw_resize_crops(r))
        y = tw_real_within(y, x.range);
    return tw_real_shift(l, y, for_each_result(l, rest, r->in.rank, axis, length, run));
}

static tw_status lower(tw_lowering *l, const tw_node *node, tw_error *err)
{
    tw_resize r;
    tw_taps taps[TW_MAX_RANK];
    TW_TRY(tw_read_resize(node, &r, err));
    for (int axis = 0; axis < r.in.rank; axis++) {
        int64_t room = tw_resize_tap_count(&r, axis) * r.out.dims[axis];
        taps[axis].indices = tw_lower_alloc(l, room, sizeof(int32_t));
        taps[axis].weights = tw_lower_alloc(l, room, sizeof(double));
        tw_resize_taps(&r, axis, &taps[axis]);
    }
    tw_fixed x = tw_lower_operand(l, node->in[0]);
    tw_fx *repeated = repeat(l, &r, taps, x.value);
    if (repeated) {
        tw_lower_result(l, node->out[0], x, repeated);
        return TW_OK;
    }
    tw_real y = tw_real_from(l, x);
    tw_shape shape = r.in;
    bool is_split = false;
    for (int axis = r.in.rank - 1; axis >= 0; axis--) {
        if (taps[axis].is_identity)
            continue;
        x = tw_real_flatten(l, y);
        x.value = tw_fx_reshape(tw_lower_builder(l), x.value, &shape);
        y = mix(l, &r, axis, &taps[axis], x);
        shape.dims[axis] = r.out.dims[axis];
        is_split = y.term_count && y.terms[0].value->shape.rank > shape.rank;
    }
    return is_split ? tw_lower_finish_reshaped(l, node, y) : tw_lower_finish(l, node, y);
}

const tw_op tw_ops_resize[] = {
    {"Resize", NULL, TW_ROLE_AVERAGE, 1, 4, infer, eval, lower, .refusal = refusal,
     .traits = TW_OP_RESAMPLES},
    {0},
};

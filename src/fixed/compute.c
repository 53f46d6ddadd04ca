/*
 * The reference evaluation of each primitive but the contractions. Nearly all are one walk over a
 * shape, a row at a time, with a set of strides for each array.
 */
#include "fixed/arithmetic.h"
#include "fixed/custom.h"
#include "fixed/rules.h"

#include <string.h>

enum { MAX_OPERANDS = 3 };

typedef int64_t strides[TW_MAX_RANK];

/* out = op(in...) over `shape`. A stride of 0 broadcasts an operand, or reduces into `out`. */
typedef struct walk {
    tw_fx_op op; /* binary, SELECT, or any movement for a copy */
    tw_shape shape;
    int32_t *out;
    const int32_t *in[MAX_OPERANDS];
    strides out_strides, in_strides[MAX_OPERANDS];
} walk;

typedef struct row {
    int64_t length;
    int32_t *out;
    const int32_t *in[MAX_OPERANDS];
    int64_t out_step, step[MAX_OPERANDS];
} row;

static void compute_row(tw_fx_op op, row r)
{
    const int32_t *x = r.in[0], *y = r.in[1];
    switch (op) {
#define ROW_CASE(name, exact)                                                                      \
    case TW_FX_##name:                                                                             \
        for (int64_t i = 0; i < r.length; i++)                                                     \
            r.out[i * r.out_step] = tw_fx_apply(TW_FX_##name, x[i * r.step[0]], y[i * r.step[1]]); \
        break;
        TW_FX_BINARY_OPS(ROW_CASE)
#undef ROW_CASE
    case TW_FX_SELECT:
        for (int64_t i = 0; i < r.length; i++)
            r.out[i * r.out_step] = x[i * r.step[0]] ? y[i * r.step[1]] : r.in[2][i * r.step[2]];
        break;
    default:
        for (int64_t i = 0; i < r.length; i++)
            r.out[i * r.out_step] = x[i * r.step[0]];
    }
}

static bool continues_row(const walk *w, int axis, const row *r)
{
    bool continues = w->out_strides[axis] == r->length * r->out_step;
    for (int k = 0; k < MAX_OPERANDS; k++)
        continues &= w->in_strides[k][axis] == r->length * r->step[k];
    return continues;
}

static void run(const walk *w)
{
    /* A row takes in as many of the last axes as every array steps through evenly. */
    row r = {.length = 1};
    int outer = w->shape.rank;
    for (; outer > 0; outer--) {
        int axis = outer - 1;
        if (r.length == 1) {
            r.out_step = w->out_strides[axis];
            for (int k = 0; k < MAX_OPERANDS; k++)
                r.step[k] = w->in_strides[k][axis];
        } else if (w->shape.dims[axis] > 1 && !continues_row(w, axis, &r)) {
            break;
        }
        r.length *= w->shape.dims[axis];
    }
    int64_t index[TW_MAX_RANK] = {0};
    for (int64_t left = tw_shape_count(&w->shape) / r.length; left > 0; left--) {
        r.out = w->out;
        memcpy(r.in, w->in, sizeof r.in);
        for (int axis = 0; axis < outer; axis++) {
            r.out += index[axis] * w->out_strides[axis];
            for (int k = 0; k < MAX_OPERANDS && w->in[k]; k++)
                r.in[k] += index[axis] * w->in_strides[k][axis];
        }
        compute_row(w->op, r);
        for (int axis = outer - 1; axis >= 0 && ++index[axis] == w->shape.dims[axis]; axis--)
            index[axis] = 0;
    }
}

static void broadcast_strides(const tw_shape *shape, strides out)
{
    tw_shape_strides(shape, out);
    for (int i = 0; i < shape->rank; i++)
        if (shape->dims[i] == 1)
            out[i] = 0;
}

/* A walk over the result that reads its operands in place, broadcast. */
static walk plain_walk(const tw_fx *v, const int32_t *const *in, int32_t *out)
{
    walk w = {.op = v->op, .shape = v->shape, .out = out};
    broadcast_strides(&v->shape, w.out_strides);
    for (int k = 0; k < v->in_count; k++) {
        w.in[k] = in[k];
        broadcast_strides(&v->in[k]->shape, w.in_strides[k]);
    }
    return w;
}

static void fill(const tw_fx *v, int32_t *out, int32_t element)
{
    for (int64_t i = 0, count = tw_shape_count(&v->shape); i < count; i++)
        out[i] = element;
}

static tw_fx_op combiner(tw_fx_op op)
{
    if (op == TW_FX_REDUCE_SUM)
        return TW_FX_ADD;
    return op == TW_FX_REDUCE_MIN ? TW_FX_MIN : TW_FX_MAX;
}

static int32_t identity(tw_fx_op op)
{
    return op == TW_FX_ADD ? 0 : op == TW_FX_MIN ? INT32_MAX : INT32_MIN;
}

static void reduce(const tw_fx *v, const int32_t *const *in, int32_t *out)
{
    walk w = plain_walk(v, in, out);
    w.op = combiner(v->op);
    w.shape = v->in[0]->shape;
    w.in[1] = out;
    memcpy(w.in_strides[1], w.out_strides, sizeof(strides));
    fill(v, out, identity(w.op));
    run(&w);
}

/* The taps of one window that lie inside the operand along one axis. */
typedef struct inner_taps {
    int64_t first, count;
} inner_taps;

static inner_taps taps_inside(const tw_fx *v, int axis, int64_t position)
{
    const tw_fx_window *w = &v->window;
    int64_t origin = position * w->stride[axis] - w->pad[axis];
    int64_t extent = v->in[0]->shape.dims[2 + axis];
    int64_t begin = origin < 0 ? tw_ceil_div(-origin, w->dilation[axis]) : 0;
    int64_t end = origin < extent ? tw_ceil_div(extent - origin, w->dilation[axis]) : 0;
    int64_t count = tw_min(end, w->size[axis]) - begin;
    return count > 0 ? (inner_taps){origin + begin * w->dilation[axis], count} : (inner_taps){0, 0};
}

static int32_t pool_window(const tw_fx *v, const int32_t *plane, inner_taps rows,
                           inner_taps columns)
{
    const tw_fx_window *w = &v->window;
    int64_t padded = w->size[0] * w->size[1] - rows.count * columns.count;
    int64_t sum = padded * v->fill, max = padded ? v->fill : INT32_MIN;
    for (int64_t i = 0; i < rows.count; i++) {
        const int32_t *line = plane + (rows.first + i * w->dilation[0]) * v->in[0]->shape.dims[3];
        for (int64_t j = 0; j < columns.count; j++) {
            int32_t element = line[columns.first + j * w->dilation[1]];
            sum += element;
            max = tw_max(max, element);
        }
    }
    return tw_fx_wrap(v->op == TW_FX_WINDOW_SUM ? sum : max);
}

static void pool(const tw_fx *v, const int32_t *in, int32_t *out)
{
    const int64_t *from = v->in[0]->shape.dims, *to = v->shape.dims;
    for (int64_t plane = 0; plane < to[0] * to[1]; plane++)
        for (int64_t y = 0; y < to[2]; y++) {
            inner_taps rows = taps_inside(v, 0, y);
            for (int64_t x = 0; x < to[3]; x++)
                *out++ = pool_window(v, in + plane * from[2] * from[3], rows, taps_inside(v, 1, x));
        }
}

/* TRANSPOSE and SLICE. */
static void copy_view(const tw_fx *v, const int32_t *const *in, int32_t *out)
{
    walk w = plain_walk(v, in, out);
    strides from;
    tw_shape_strides(&v->in[0]->shape, from);
    for (int i = 0; i < v->shape.rank; i++) {
        w.in_strides[0][i] = v->op == TW_FX_SLICE ? from[i] * v->step[i] : from[v->perm[i]];
        w.in[0] += v->op == TW_FX_SLICE ? from[i] * v->start[i] : 0;
    }
    run(&w);
}

/* Copies operand `k` into the result, with its first element at the index `corner`. */
static void place(const tw_fx *v, int k, const int32_t *in, const int64_t *corner, int32_t *out)
{
    walk w = {.op = v->op, .shape = v->in[k]->shape, .out = out, .in = {in}};
    tw_shape_strides(&v->shape, w.out_strides);
    tw_shape_strides(&w.shape, w.in_strides[0]);
    for (int i = 0; i < v->shape.rank; i++)
        w.out += corner[i] * w.out_strides[i];
    run(&w);
}

static void concat(const tw_fx *v, const int32_t *const *in, int32_t *out)
{
    int64_t corner[TW_MAX_RANK] = {0};
    for (int k = 0; k < v->in_count; k++) {
        place(v, k, in[k], corner, out);
        corner[v->axis] += v->in[k]->shape.dims[v->axis];
    }
}

static void gather(const tw_fx *v, const int32_t *const *in, int32_t *out)
{
    strides to;
    tw_shape_strides(&v->shape, to);
    int64_t inner = to[v->axis], picked = v->shape.dims[v->axis];
    int64_t extent = v->in[0]->shape.dims[v->axis];
    for (int64_t i = 0, runs = tw_shape_count(&v->shape) / inner; i < runs; i++) {
        int64_t source = i / picked * extent + tw_fx_clamp(in[1][i % picked], 0, extent - 1);
        memcpy(out + i * inner, in[0] + source * inner, inner * sizeof *out);
    }
}

tw_status tw_fx_compute(const tw_fx *value, const int32_t *const *in, int32_t *out, tw_error *err)
{
    int64_t count = tw_shape_count(&value->shape);
    switch (value->op) {
    case TW_FX_CONV:
    case TW_FX_MATMUL:
        return tw_fx_compute_contraction(value, in, out, err);
    case TW_FX_CUSTOM:
        return tw_fx_eval(value->custom->body, in, &out, NULL, err);
    case TW_FX_TABLE:
        for (int64_t i = 0, last = value->in[1]->shape.dims[0] - 1; i < count; i++)
            out[i] = in[1][tw_fx_clamp(in[0][i], 0, last)];
        break;
    case TW_FX_NARROW: {
        tw_fx_bounds range = tw_fx_type_bounds(value->type);
        for (int64_t i = 0; i < count; i++)
            out[i] = (int32_t)tw_fx_clamp(in[0][i], range.min, range.max);
        break;
    }
    case TW_FX_REDUCE_SUM:
    case TW_FX_REDUCE_MAX:
    case TW_FX_REDUCE_MIN:
        reduce(value, in, out);
        break;
    case TW_FX_WINDOW_SUM:
    case TW_FX_WINDOW_MAX:
        pool(value, in[0], out);
        break;
    case TW_FX_RESHAPE:
        memcpy(out, in[0], count * sizeof *out);
        break;
    case TW_FX_TRANSPOSE:
    case TW_FX_SLICE:
        copy_view(value, in, out);
        break;
    case TW_FX_CONCAT:
        concat(value, in, out);
        break;
    case TW_FX_PAD:
        fill(value, out, value->fill);
        place(value, 0, in[0], value->start, out);
        break;
    case TW_FX_GATHER:
        gather(value, in, out);
        break;
    default: {
        walk w = plain_walk(value, in, out);
        run(&w);
    }
    }
    return TW_OK;
}

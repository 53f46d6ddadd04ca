/*
 * The reference CONV and MATMUL, as single-precision matrix products. A float holds every integer
 * up to 2^24, so a product over a short enough block of the depth is exact, in whatever order BLAS
 * adds. The blocks' results are summed as integers.
 */
#include "fixed/arithmetic.h"
#include "fixed/rules.h"

#include <cblas.h>
#include <stdlib.h>
#include <string.h>

/* Columns of the result that are computed at once: this bounds the memory that im2col takes. */
enum { TILE_COLUMNS = 512 };

typedef struct float_product {
    int64_t rows, depth, columns;
    int64_t block;  /* the longest depth that is exact */
    float *left;    /* rows x depth */
    float *right;   /* depth x a tile's width */
    float *partial; /* rows x a tile's width */
} float_product;

static int64_t largest_magnitude(tw_fx_type type)
{
    tw_fx_bounds range = tw_fx_type_bounds(type);
    return tw_max(-(int64_t)range.min, range.max);
}

static void to_floats(const int32_t *from, int64_t count, float *to)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        to[i] = (float)from[i];
}

/* Adds left x right to `width` columns of the result. */
static void multiply_tile(const float_product *p, int64_t width, int32_t *out)
{
    for (int64_t k = 0; k < p->depth; k += p->block) {
        cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, (int)p->rows, (int)width,
                    (int)tw_min(p->block, p->depth - k), 1, p->left + k, (int)p->depth,
                    p->right + k * width, (int)width, 0, p->partial, (int)width);
        for (int64_t row = 0; row < p->rows; row++) {
            uint32_t *sums = (uint32_t *)out + row * p->columns;
            const float *terms = p->partial + row * width;
#pragma omp simd
            for (int64_t i = 0; i < width; i++)
                sums[i] += (uint32_t)(int32_t)terms[i];
        }
    }
}

/* What the tap at (tap_y, tap_x) reads from `plane` for `width` output pixels from `first`. */
static void gather_tap(const tw_fx *v, const int32_t *plane, int64_t tap_y, int64_t tap_x,
                       int64_t first, int64_t width, float *to)
{
    const tw_fx_window *w = &v->window;
    int64_t in_height = v->in[0]->shape.dims[2], in_width = v->in[0]->shape.dims[3];
    int64_t out_width = v->shape.dims[3];
    float fill = (float)v->fill;
    for (int64_t out_y = first / out_width, out_x = first % out_width; width > 0; out_y++) {
        int64_t length = tw_min(width, out_width - out_x);
        int64_t y = out_y * w->stride[0] + tap_y * w->dilation[0] - w->pad[0];
        int64_t x = out_x * w->stride[1] + tap_x * w->dilation[1] - w->pad[1];
        bool row_inside = y >= 0 && y < in_height;
        for (int64_t i = 0; i < length; i++, x += w->stride[1])
            *to++ = row_inside && x >= 0 && x < in_width ? (float)plane[y * in_width + x] : fill;
        width -= length;
        out_x = 0;
    }
}

static void convolve(const tw_fx *v, const float_product *p, const int32_t *const *in, int32_t *out)
{
    const int64_t *dims = v->in[0]->shape.dims, *size = v->window.size;
    int64_t plane = dims[2] * dims[3], taps = size[0] * size[1];
    for (int64_t part = 0; part < dims[0] * v->groups; part++) {
        const int32_t *x = in[0] + part * (dims[1] / v->groups) * plane;
        to_floats(in[1] + part % v->groups * p->rows * p->depth, p->rows * p->depth, p->left);
        for (int64_t first = 0; first < p->columns; first += TILE_COLUMNS) {
            int64_t width = tw_min(TILE_COLUMNS, p->columns - first);
            for (int64_t k = 0; k < p->depth; k++)
                gather_tap(v, x + k / taps * plane, k % taps / size[1], k % size[1], first, width,
                           p->right + k * width);
            multiply_tile(p, width, out + part * p->rows * p->columns + first);
        }
    }
}

/* Which of an operand's matrices the result's matrix `batch` uses. */
static int64_t source_matrix(const tw_shape *operand, const tw_shape *result, int64_t batch)
{
    int64_t index = 0, stride = 1;
    for (int i = result->rank - 3; i >= 0; i--) {
        index += batch % operand->dims[i] * stride;
        batch /= result->dims[i];
        stride *= operand->dims[i];
    }
    return index;
}

static void multiply(const tw_fx *v, const float_product *p, const int32_t *const *in, int32_t *out)
{
    int64_t batches = tw_shape_count(&v->shape) / (p->rows * p->columns);
    for (int64_t batch = 0; batch < batches; batch++) {
        int64_t left = source_matrix(&v->in[0]->shape, &v->shape, batch) * p->rows * p->depth;
        int64_t right = source_matrix(&v->in[1]->shape, &v->shape, batch) * p->depth * p->columns;
        to_floats(in[0] + left, p->rows * p->depth, p->left);
        for (int64_t first = 0; first < p->columns; first += TILE_COLUMNS) {
            int64_t width = tw_min(TILE_COLUMNS, p->columns - first);
            for (int64_t k = 0; k < p->depth; k++)
                to_floats(in[1] + right + k * p->columns + first, width, p->right + k * width);
            multiply_tile(p, width, out + batch * p->rows * p->columns + first);
        }
    }
}

tw_status tw_fx_compute_contraction(const tw_fx *value, const int32_t *const *in, int32_t *out,
                                    tw_error *err)
{
    const int64_t *dims = value->shape.dims;
    int last = value->shape.rank - 1;
    float_product p = {
        dims[last - 1], value->in[0]->shape.dims[last], dims[last], 0, NULL, NULL, NULL};
    if (value->op == TW_FX_CONV) {
        p.rows = dims[1] / value->groups;
        p.depth = tw_shape_count(&value->in[1]->shape) / dims[1];
        p.columns = dims[2] * dims[3];
    }
    p.block =
        (1 << 24) / (largest_magnitude(value->in[0]->type) * largest_magnitude(value->in[1]->type));
    int64_t width = tw_min(p.columns, TILE_COLUMNS);
    p.left = malloc((p.rows * p.depth + (p.depth + p.rows) * width) * sizeof(float));
    if (!p.left)
        return tw_out_of_memory(err);
    p.right = p.left + p.rows * p.depth;
    p.partial = p.right + p.depth * width;
    memset(out, 0, tw_shape_count(&value->shape) * sizeof *out);
    (value->op == TW_FX_CONV ? convolve : multiply)(value, &p, in, out);
    free(p.left);
    return TW_OK;
}

/* MatMul and Gemm. */
#include "lower/contract.h"
#include "ops/moving.h"
#include "ops/numeric.h"
#include "ops/rewrites.h"

/* The rows that one thread takes: enough to pay for packing the right operand. */
enum { TILE_ROWS = 512 };

enum { BATCHED_GEMM_OPSET = 29 };

/* Both operators, as a batch of [rows, depth] times [depth, columns]. */
typedef struct product {
    tw_shape left, right, batch; /* the leading dimensions */
    int64_t rows, depth, columns;
    bool flips_left, flips_right;
    float alpha;
} product;

static tw_status read_product(const tw_node *node, product *p, tw_error *err)
{
    const tw_shape *a = &node->in[0]->shape, *b = &node->in[1]->shape;
    bool is_gemm = tw_node_is(node, "Gemm");
    *p = (product){*a, *b, .flips_left = is_gemm && tw_attr_int(node, "transA", 0),
                   .flips_right = is_gemm && tw_attr_int(node, "transB", 0),
                   .alpha = is_gemm ? tw_attr_float(node, "alpha", 1) : 1};
    bool fits = is_gemm ? a->rank == 2 && b->rank == 2 : a->rank > 0 && b->rank > 0;
    if (fits) {
        p->left.rank = (int)tw_max(a->rank - 2, 0);
        p->right.rank = (int)tw_max(b->rank - 2, 0);
        p->rows = a->rank > 1 ? a->dims[a->rank - 2 + p->flips_left] : 1;
        p->depth = a->dims[a->rank - 1 - p->flips_left];
        p->columns = b->rank > 1 ? b->dims[b->rank - 1 - p->flips_right] : 1;
        fits = p->depth == b->dims[p->right.rank + p->flips_right] &&
               tw_shape_broadcast(&p->left, &p->right, &p->batch);
    }
    TW_REQUIRE(fits, "cannot multiply %s by %s", tw_shape_format(a).text, tw_shape_format(b).text);
    return TW_OK;
}

static product product_of(const tw_node *node)
{
    product p;
    tw_error ignored;
    read_product(node, &p, &ignored);
    return p;
}

static tw_status infer(tw_node *node, tw_error *err)
{
    product p;
    TW_TRY(tw_require_floats(node, err));
    TW_SUPPORT(!tw_node_is(node, "Gemm") || node->opset < BATCHED_GEMM_OPSET ||
                   node->in[0]->shape.rank == 2,
               "its first input is not a matrix");
    TW_TRY(read_product(node, &p, err));
    tw_shape shape = p.batch;
    if (node->in[0]->shape.rank > 1)
        shape.dims[shape.rank++] = p.rows;
    if (node->in[1]->shape.rank > 1)
        shape.dims[shape.rank++] = p.columns;
    const tw_tensor *addend = tw_node_input(node, 2);
    TW_REQUIRE(!addend || tw_fits_into(&addend->shape, &shape), "cannot add %s to a product of %s",
               tw_shape_format(&addend->shape).text, tw_shape_format(&shape).text);
    return tw_give(node, TW_FLOAT, &shape);
}

static int64_t macs(const tw_node *node)
{
    return tw_shape_count(&node->out[0]->shape) * product_of(node).depth;
}

static void start_from_addend(const tw_node *node, const float *addend, float *y)
{
    tw_runs runs = tw_runs_plan(&node->out[0]->shape, (const tw_shape *[]){&node->in[2]->shape}, 1);
    float beta = tw_attr_float(node, "beta", 1);
    for (int64_t run = 0; run < runs.count; run++) {
        const float *from = addend + tw_runs_start(&runs, 0, run);
        for (int64_t i = 0; i < runs.length; i++)
            *y++ = beta * from[i * runs.step[0]];
    }
}

static tw_status eval(const tw_node *node, const void *const *in, void *const *out, tw_error *err)
{
    (void)err;
    product p = product_of(node);
    bool has_addend = tw_node_input(node, 2);
    if (has_addend)
        start_from_addend(node, in[2], out[0]);
    if (tw_shape_count(&p.right) == 1) {
        p.rows *= tw_shape_count(&p.batch);
        p.left = p.right = p.batch = (tw_shape){0};
    }
    tw_runs runs = tw_runs_plan(&p.batch, (const tw_shape *[]){&p.left, &p.right}, 2);
    int64_t tiles = tw_ceil_div(p.rows, TILE_ROWS), tile_rows = tw_ceil_div(p.rows, tiles);
#pragma omp parallel for
    for (int64_t task = 0; task < runs.count * runs.length * tiles; task++) {
        int64_t matrix = task / tiles, run = matrix / runs.length, row = task % tiles * tile_rows;
        int64_t left = tw_runs_start(&runs, 0, run) + matrix % runs.length * runs.step[0];
        int64_t right = tw_runs_start(&runs, 1, run) + matrix % runs.length * runs.step[1];
        tw_matrix a = {(const float *)in[0] + left * p.rows * p.depth +
                           row * (p.flips_left ? 1 : p.depth),
                       p.flips_left ? p.rows : p.depth, p.flips_left};
        tw_matrix b = {(const float *)in[1] + right * p.depth * p.columns,
                       p.flips_right ? p.depth : p.columns, p.flips_right};
        if (row < p.rows)
            tw_multiply_matrices(tw_min(tile_rows, p.rows - row), p.columns, p.depth, p.alpha, a, b,
                                 has_addend, (float *)out[0] + (matrix * p.rows + row) * p.columns,
                                 p.columns);
    }
    return TW_OK;
}

/* Bytes that stand for (value - zero) * scale, as a batch of matrices. */
typedef struct factor {
    tw_fx *value;
    const tw_numbers *scale, *zero;
    const tw_numbers *sums; /* of value - zero along the depth, when they are constant */
} factor;

static tw_fx *as_matrices(tw_lowering *l, tw_fx *value, bool is_left, bool flips)
{
    tw_fx_builder *b = tw_lower_builder(l);
    if (value->shape.rank == 1) {
        tw_shape shape = {2, {1, 1}};
        shape.dims[is_left] = value->shape.dims[0];
        value = tw_fx_reshape(b, value, &shape);
    }
    return tw_lower_checked(l, flips ? tw_fx_transpose(b, value, (int[]){1, 0}) : value);
}

static factor factor_of(tw_lowering *l, const tw_tensor *tensor, bool is_left, bool flips)
{
    if (tw_lower_is_constant(l, tensor) && tensor->shape.rank == 2) {
        int kept_axis = is_left ? 0 : 1, stored_axis = kept_axis ^ flips;
        bool has_groups = !is_left && !flips && tw_has_groups(tensor);
        tw_codes codes = has_groups ? (tw_codes){0} : tw_lower_codes(l, tensor, stored_axis);
        tw_weight_bytes bytes = has_groups ? tw_lower_groups(l, tensor, &codes.scale)
                                           : tw_lower_weight_bytes(l, &codes, stored_axis);
        return (factor){as_matrices(l, bytes.value, is_left, flips),
                        tw_numbers_along(l, codes.scale, kept_axis, 2),
                        tw_numbers_along(l, tw_numbers_times(l, bytes.shift, -1), kept_axis, 2),
                        tw_numbers_along(l, bytes.sums, kept_axis, 2)};
    }
    tw_levels levels;
    tw_fx *bytes = tw_lower_bytes(l, tensor, &levels);
    return (factor){as_matrices(l, bytes, is_left, flips), tw_number(l, levels.scale),
                    tw_number(l, levels.zero), NULL};
}

/* Takes zero * (the sums of `f` along the depth, less `bias`) from `sums`. */
static tw_fx *correct(tw_lowering *l, tw_fx *sums, const factor *f, int axis_from_end,
                      const tw_numbers *bias, const tw_numbers *zero)
{
    int axis = f->value->shape.rank - axis_from_end;
    if (zero->peak == 0 || axis < 0)
        return sums;
    tw_fx *totals = tw_lower_reduce(l, TW_FX_REDUCE_SUM, f->value, 1u << axis);
    totals = tw_lower_binary(l, TW_FX_SUB, totals, tw_numbers_constant(l, bias));
    tw_fx *correction = tw_lower_binary(l, TW_FX_MUL, totals,
                                        tw_numbers_constant(l, tw_numbers_times(l, zero, -1)));
    return tw_lower_binary(l, TW_FX_ADD, sums, correction);
}

/* `length` indices of the depth, from `first` on. */
static factor part_of(tw_lowering *l, factor f, int axis_from_end, int64_t first, int64_t length)
{
    int axis = f.value->shape.rank - axis_from_end;
    if (axis >= 0)
        f.value =
            tw_lower_checked(l, tw_fx_run(tw_lower_builder(l), f.value, axis, first, 1, length));
    return f;
}

/*
 * The sum of (a - za)(b - zb) is that of ab, less za * sum(b - zb), less zb * sum(a). This leaves
 * out the term that a constant operand makes constant.
 */
static tw_fx *sum_products(tw_lowering *l, factor a, factor b, int64_t depth)
{
    const tw_numbers *none = tw_number(l, 0);
    tw_fx *sums = tw_fx_matmul(tw_lower_builder(l), a.value, b.value);
    if (b.sums)
        return correct(l, sums, &a, 1, none, b.zero);
    if (a.sums)
        return correct(l, sums, &b, 2, none, a.zero);
    sums = correct(l, sums, &b, 2, tw_numbers_times(l, b.zero, (double)depth), a.zero);
    return correct(l, sums, &a, 1, none, b.zero);
}

static tw_status lower(tw_lowering *l, const tw_node *node, tw_error *err)
{
    (void)err;
    product p = product_of(node);
    factor a = factor_of(l, node->in[0], true, p.flips_left);
    factor b = factor_of(l, node->in[1], false, p.flips_right);
    int64_t longest = a.sums || b.sums ? TW_LONGEST_SUM : TW_LONGEST_SUM / 2;
    int64_t parts = tw_ceil_div(p.depth, longest);
    tw_fx *sums = NULL;
    for (int64_t first = 0; first < p.depth; first += longest) {
        int64_t length = tw_min(longest, p.depth - first);
        tw_fx *part = sum_products(l, part_of(l, a, 1, first, length),
                                   part_of(l, b, 2, first, length), length);
        sums = tw_lower_add_part(l, sums, part, parts);
    }
    const tw_numbers *scale =
        tw_numbers_times(l, tw_numbers_multiply(l, a.scale, b.scale), p.alpha);
    const tw_numbers *left_out = b.sums   ? tw_numbers_multiply(l, b.sums, a.zero)
                                 : a.sums ? tw_numbers_multiply(l, a.sums, b.zero)
                                          : tw_number(l, 0);
    tw_real y = tw_real_of(l, sums, tw_numbers_times(l, scale, tw_part_step(parts)),
                           tw_numbers_multiply(l, tw_numbers_times(l, left_out, -1), scale));
    if (tw_node_input(node, 2))
        y = tw_real_add(
            l, y,
            tw_real_affine(l, tw_lower_real(l, node->in[2]), tw_attr_float(node, "beta", 1), 0));
    return tw_lower_finish_reshaped(l, node, y);
}

static int weight_axis(const tw_node *node)
{
    return tw_attr_int(node, "transB", 0) ? 0 : node->in[1]->shape.rank - 1;
}

const tw_op tw_ops_matmul[] = {
    {"Gemm", NULL, TW_ROLE_CONTRACTION, 2, 3, infer, eval, lower, .expand = tw_expand_gemm,
     .macs = macs, .weight_axis = weight_axis},
    {"MatMul", NULL, TW_ROLE_CONTRACTION, 2, 2, infer, eval, lower, .expand = tw_expand_matmul,
     .macs = macs, .weight_axis = weight_axis},
    {0},
};

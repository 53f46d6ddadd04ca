/* The operands of tw_attention: views of tensors as heads, and their way to 8-bit weights. */
#ifndef TILEWRIGHT_DEVICE_ATTENTION_OPERANDS_H
#define TILEWRIGHT_DEVICE_ATTENTION_OPERANDS_H

#include <stdio.h>
#include <tilewright/custom_op.h>
#include <tilewright/dma.h>
#include <tilewright/fixed.h>

#define TW_REQUIRE(condition, problem) \
    ((condition) ? (void)0 : (puts("tw_attention: " problem), __builtin_trap()))

/* A tensor as a matrix for each head, with a row for each token. Strides count elements. */
typedef struct tw_heads {
    const tw_tensor *tensor;
    int heads, rows, columns;
    int head_stride, row_stride, column_stride;
} tw_heads;

/* [..., rows, columns], where the leading dimensions count the heads. */
TW_INLINE tw_heads tw_heads_stacked(const tw_tensor *t)
{
    TW_EXPECT(t->rank >= 2, "tw_heads_stacked: the tensor must have two dimensions or more");
    int rows = t->dims[t->rank - 2], columns = t->dims[t->rank - 1];
    return (tw_heads){t, t->count / (rows * columns), rows, columns, rows * columns, columns, 1};
}

/* [..., columns, rows], as keys are when they enter a MatMul. */
TW_INLINE tw_heads tw_heads_transposed(const tw_tensor *t)
{
    tw_heads h = tw_heads_stacked(t);
    return (tw_heads){t, h.heads, h.columns, h.rows, h.head_stride, 1, h.row_stride};
}

/* [rows, heads * columns], with any dimensions of 1 before the last, as a projection leaves it. */
TW_INLINE tw_heads tw_heads_interleaved(const tw_tensor *t, int heads)
{
    int width = t->dims[t->rank - 1];
    TW_EXPECT(heads > 0 && width % heads == 0,
              "tw_heads_interleaved: the heads must divide the last dimension");
    return (tw_heads){t, heads, t->count / width, width / heads, width / heads, width, 1};
}

TW_INLINE int tw_least(int a, int b)
{
    return a < b ? a : b;
}

/* The positive number mantissa / 2^31 * 2^exponent, with bit 30 of the mantissa set. */
typedef struct tw_factor {
    int32_t mantissa, exponent;
} tw_factor;

/* n * 2^exponent, for an n above 0. */
TW_INLINE tw_factor tw_factor_of(uint32_t n, int exponent)
{
    int zeros = __builtin_clz(n);
    return (tw_factor){(int32_t)(n << zeros >> 1), exponent + 32 - zeros};
}

static __attribute__((noinline, unused)) tw_factor tw_factor_mul(tw_factor a, tw_factor b)
{
    return tw_factor_of((uint32_t)((int64_t)a.mantissa * b.mantissa >> 30),
                        a.exponent + b.exponent - 32);
}

static __attribute__((noinline, unused)) tw_factor tw_factor_inverse(tw_factor a)
{
    return tw_factor_of(tw_reciprocal(a.mantissa, 31, 29), -29 - a.exponent);
}

/* x times the factor, saturating. */
TW_INLINE tw_vec tw_factor_apply(tw_vec x, tw_factor f)
{
    if (f.exponent <= 0)
        return tw_ssra(tw_smul(x, f.mantissa), tw_least(-f.exponent, 31));
    const int left = tw_least(f.exponent - 1, 30);
    x = tw_sll(tw_min(tw_max(x, INT32_MIN >> left), INT32_MAX >> left), left);
    x = tw_smul(x, f.mantissa);
    return tw_sadd(x, x);
}

/* An element is step * (code + offset), where the code is a signed byte. */
typedef struct tw_operand {
    tw_heads view;
    int32_t min, max, offset;
    tw_factor step, per_step;
    int32_t *l2;     /* holds each head's elements, and then its codes in their place */
    int head_bytes;  /* there */
    int32_t *planes; /* where it is packed, */
    int batch;       /* so many heads at a time */
} tw_operand;

TW_INLINE void tw_operand_init(tw_operand *o, tw_heads view)
{
    o->view = view;
    /* The MAC reads eight weights at a time, and so up to seven words past the last. */
    o->head_bytes = (4 * view.rows * view.columns + 28 + 63) / 64 * 64;
}

static __attribute__((noinline, unused)) void tw_operand_find_levels(tw_operand *o)
{
    o->min = tw_least(o->view.tensor->min, 0);
    o->max = o->view.tensor->max > 0 ? o->view.tensor->max : 0;
    uint32_t below = -(uint32_t)o->min, span = o->max > o->min ? o->max + below : 1;
    o->step = tw_factor_mul(tw_factor_of(span, 0), tw_factor_of(0x80808081u, -39)); /* 1 / 255 */
    o->per_step = tw_factor_inverse(o->step);
    const int excess = span >> 23 ? 9 - __builtin_clz(span) : 0;
    below >>= excess;
    span >>= excess;
    o->offset = 128 - (int32_t)((255 * below + span / 2) / span);
}

/* In L2 a head is as in external memory, row by row or column by column, without gaps. */
TW_INLINE int tw_operand_is_by_rows(const tw_operand *o)
{
    return o->view.column_stride == 1;
}

static __attribute__((noinline, unused)) void tw_operand_fetch(const tw_operand *o, int head,
                                                               int heads)
{
    const tw_heads *v = &o->view;
    const int by_rows = tw_operand_is_by_rows(o), run = by_rows ? v->columns : v->rows;
    tw_transfer transfer;
    tw_transfer_format(&transfer, 4, 3, 0, 0);
    tw_transfer_dim(&transfer, 0, run, 4 * (by_rows ? 1 : v->row_stride), 4);
    tw_transfer_dim(&transfer, 1, by_rows ? v->rows : v->columns,
                    4 * (by_rows ? v->row_stride : v->column_stride), 4 * run);
    tw_transfer_dim(&transfer, 2, heads, 4 * v->head_stride, o->head_bytes);
    tw_dma(&transfer, o->l2, v->tensor->data + head * v->head_stride);
}

/* Puts the code of each element in its place, in the operand's planes. */
TW_INLINE void tw_operand_encode(const tw_operand *o, int count)
{
    const tw_factor per_step = o->per_step;
    int32_t *const elements = o->planes;
    const int32_t min = o->min, max = o->max, offset = o->offset;
    const int left = per_step.exponent > 0 ? per_step.exponent : 0;
    const int right = left - per_step.exponent;
    for (int i = 0, n; i < count; i += n) {
        n = tw_least(count - i, 8 * TW_PES);
        tw_vec8 x = __riscv_vle32_v_i32m8(elements + i, n);
        if (left > 0)
            x = __riscv_vsll(__riscv_vmin(__riscv_vmax(x, min, n), max, n), left, n);
        x = __riscv_vsmul(x, per_step.mantissa, __RISCV_VXRM_RNU, n);
        x = __riscv_vssub(__riscv_vssra(x, right, __RISCV_VXRM_RNU, n), offset, n);
        __riscv_vse32(elements + i, __riscv_vmin(__riscv_vmax(x, -128, n), 127, n), n);
    }
}

/* Gives it the planes from number `first` on, and says whether a head fits them. */
TW_INLINE int tw_operand_set_planes(tw_operand *o, int first)
{
    const int spare = (TW_LRM_PLANES - first) * TW_PLANE_BYTES - 4 * o->view.rows * o->view.columns;
    o->planes = tw_plane(first);
    o->batch = 1 + spare / o->head_bytes;
    return spare >= 0;
}

/*
 * Turns each head into words of four codes: [columns / 4][rows], or with `along_rows`,
 * [rows / 4][columns]. The mesh rounds the elements as they lie, and the DMA does the ordering.
 */
static __attribute__((noinline, unused)) void tw_operand_pack(const tw_operand *o, int heads,
                                                              int along_rows)
{
    const int rows = o->view.rows, columns = o->view.columns, by_rows = tw_operand_is_by_rows(o);
    const int row_step = by_rows ? 4 * columns : 4, column_step = by_rows ? 4 : 4 * rows;
    const int depth = along_rows ? rows : columns, lanes = along_rows ? columns : rows;
    const int depth_step = along_rows ? row_step : column_step;
    /* Neighbouring elements lie in different PEs, so their dimension goes first. */
    const int by_depth = depth_step == 4, words = (depth + 3) / 4;
    const int word_dim = by_depth ? 1 : 2, lane_dim = by_depth ? 2 : 1;
    tw_transfer transfer;
    tw_transfer_format(&transfer, 1, 4, 1, 0);
    tw_transfer_dim(&transfer, 0, 4, depth_step, 1);
    tw_transfer_dim(&transfer, lane_dim, lanes, along_rows ? column_step : row_step, 4);
    tw_transfer_dim(&transfer, word_dim, words, 4 * depth_step, 4 * lanes);
    tw_transfer_bound(&transfer, 0, depth, 1, by_depth ? 4 : 0, by_depth ? 0 : 4, 0);
    tw_transfer_origin(&transfer, 0, 0);
    tw_transfer_fill(&transfer, 0);
    for (int head = 0; head < heads; head += o->batch) {
        const int batch = tw_least(o->batch, heads - head), head_words = o->head_bytes / 4;
        const int count = (batch - 1) * head_words + rows * columns;
        int32_t *l2 = o->l2 + head * head_words;
        tw_copy(o->planes, l2, 4 * count);
        tw_transfer_dim(&transfer, 3, batch, o->head_bytes, o->head_bytes);
        tw_wait(TW_L2_TO_LRM, 0);
        tw_operand_encode(o, count);
        tw_dma(&transfer, l2, o->planes);
        tw_wait(TW_LRM_TO_L2, 0);
    }
}

#endif

/*
 * Each primitive in standard ONNX operators. A body is made for the types and bounds of its
 * operands, and leaves out any saturation or clamp that cannot bind. What shapes these bodies:
 *
 *  - Only uint8 x uint8 products are exact in onnxruntime on every CPU: AVX2 saturates others.
 *  - BitShift takes unsigned types only. But the low 32 bits of a sign-extended 64-bit number that
 *    is shifted right by up to 32 are those of an arithmetic shift, and Cast keeps the low bits.
 *  - onnxruntime's int64 Min, Max and Clip are wrong near 2^31, so every comparison is in int32.
 *  - The pooling operators take no int32.
 */
#include "fixed/onnx_format.h"

typedef struct body {
    tw_arena *arena;
    Onnx__FunctionProto *function;
    const tw_fx *value;
} body;

/* The name of a tensor in the body. */
typedef const char *ref;

static ref next_name(body *f)
{
    return tw_arena_printf(f->arena, "t%zu", f->function->n_node);
}

static ref add_node(body *f, Onnx__NodeProto *node)
{
    TW_APPEND(f->arena, f->function, node) = node;
    return node->output[0];
}

static ref call(body *f, const char *op_type, const ref *inputs, int count)
{
    return add_node(f, tw_proto_node(f->arena, op_type, inputs, count, next_name(f)));
}

static ref call1(body *f, const char *op_type, ref x)
{
    return call(f, op_type, &x, 1);
}

static ref call2(body *f, const char *op_type, ref x, ref y)
{
    return call(f, op_type, (ref[]){x, y}, 2);
}

static Onnx__NodeProto *last_node(body *f)
{
    return f->function->node[f->function->n_node - 1];
}

static void set_int(body *f, const char *name, int64_t number)
{
    tw_proto_add_int(f->arena, last_node(f), name, number);
}

static void set_ints(body *f, const char *name, const int64_t *numbers, int count)
{
    tw_proto_add_ints(f->arena, last_node(f), name, numbers, count);
}

static ref constant(body *f, tw_dtype dtype, tw_shape shape, const int64_t *numbers)
{
    void *data = tw_arena_copy(f->arena, numbers, tw_shape_count(&shape) * sizeof *numbers);
    tw_tensor value = {.dtype = dtype, .shape = shape, .data = data};
    return add_node(f, tw_proto_constant(f->arena, &value, next_name(f)));
}

/* ONNX data is little-endian, as the host is: a narrower scalar is the first bytes of `number`. */
static ref scalar(body *f, tw_dtype dtype, int64_t number)
{
    return constant(f, dtype, (tw_shape){0}, &number);
}

static ref list(body *f, const int64_t *numbers, int count)
{
    return constant(f, TW_INT64, (tw_shape){1, {count}}, numbers);
}

static ref with_int32(body *f, const char *op_type, ref x, int32_t number)
{
    return call2(f, op_type, x, scalar(f, TW_INT32, number));
}

static ref cast(body *f, ref x, tw_dtype to)
{
    ref result = call1(f, "Cast", x);
    set_int(f, "to", to);
    return result;
}

static ref operand(body *f, int k, tw_dtype dtype)
{
    ref name = f->function->input[k];
    return tw_fx_dtype(f->value->in[k]->type) == dtype ? name : cast(f, name, dtype);
}

/* From int32 to the type of the primitive. */
static ref as_result(body *f, ref x)
{
    return f->value->type == TW_FX_I32 ? x : cast(f, x, tw_fx_dtype(f->value->type));
}

static ref clamped_operand(body *f, int k, int64_t low, int64_t high)
{
    tw_fx_bounds bounds = f->value->in[k]->bounds;
    ref x = operand(f, k, TW_INT32);
    if (bounds.min >= low && bounds.max <= high)
        return x;
    ref lowest = scalar(f, TW_INT32, low), highest = scalar(f, TW_INT32, high);
    return call(f, "Clip", (ref[]){x, lowest, highest}, 3);
}

static ref shift(body *f, const char *direction, ref x, ref amount)
{
    ref result = call2(f, "BitShift", x, amount);
    tw_proto_add_string(f->arena, last_node(f), "direction", direction);
    return result;
}

static ref shift_amount(body *f, tw_dtype dtype)
{
    tw_fx_bounds bounds = f->value->in[1]->bounds;
    if (bounds.min >= 0 && bounds.max <= 31)
        return operand(f, 1, dtype);
    return cast(f, with_int32(f, "BitwiseAnd", operand(f, 1, TW_INT32), 31), dtype);
}

/* (x + half) >> amount, from int64 to int32. */
static ref rounded_shift(body *f, ref x, ref half, ref amount)
{
    return cast(f, shift(f, "RIGHT", cast(f, call2(f, "Add", x, half), TW_UINT64), amount),
                TW_INT32);
}

static ref ssra(body *f)
{
    ref amount = shift_amount(f, TW_UINT64), one = scalar(f, TW_UINT64, 1);
    ref half = cast(f, shift(f, "RIGHT", shift(f, "LEFT", one, amount), one), TW_INT64);
    return rounded_shift(f, operand(f, 0, TW_INT64), half, amount);
}

static ref smul(body *f)
{
    ref x = operand(f, 0, TW_INT64), y = operand(f, 1, TW_INT64);
    ref half = scalar(f, TW_INT64, 1 << 30), amount = scalar(f, TW_UINT64, 31);
    ref result = rounded_shift(f, call2(f, "Mul", x, y), half, amount);
    if (f->value->in[0]->bounds.min > INT32_MIN || f->value->in[1]->bounds.min > INT32_MIN)
        return result;
    /* Only the one product that saturates can have wrapped to INT32_MIN. */
    ref wrapped = with_int32(f, "Equal", result, INT32_MIN);
    return call(f, "Where", (ref[]){wrapped, scalar(f, TW_INT32, INT32_MAX), result}, 3);
}

/* SADD and SSUB clamp x to where adding or subtracting y cannot overflow. */
static ref saturating(body *f, bool adds)
{
    ref x = operand(f, 0, TW_INT32), y = operand(f, 1, TW_INT32);
    const char *undo = adds ? "Sub" : "Add";
    if (f->value->bounds.min == INT32_MIN) {
        ref fall = with_int32(f, adds ? "Min" : "Max", y, 0);
        x = call2(f, "Max", x, call2(f, undo, scalar(f, TW_INT32, INT32_MIN), fall));
    }
    if (f->value->bounds.max == INT32_MAX) {
        ref rise = with_int32(f, adds ? "Max" : "Min", y, 0);
        x = call2(f, "Min", x, call2(f, undo, scalar(f, TW_INT32, INT32_MAX), rise));
    }
    return call2(f, adds ? "Add" : "Sub", x, y);
}

static ref on_operands(body *f, const char *op_type, tw_dtype dtype)
{
    ref x = operand(f, 0, dtype);
    return call2(f, op_type, x, operand(f, 1, dtype));
}

static ref plain_shift(body *f, const char *direction, tw_dtype dtype)
{
    ref amount = shift_amount(f, dtype);
    return cast(f, shift(f, direction, operand(f, 0, dtype), amount), TW_INT32);
}

static ref select_operand(body *f)
{
    ref condition = operand(f, 0, TW_BOOL), if_true = operand(f, 1, TW_INT32);
    return call(f, "Where", (ref[]){condition, if_true, operand(f, 2, TW_INT32)}, 3);
}

static ref elementwise(body *f)
{
    const tw_fx *v = f->value;
    switch (v->op) {
    case TW_FX_SADD:
    case TW_FX_SSUB:
        return saturating(f, v->op == TW_FX_SADD);
    case TW_FX_SMUL:
        return smul(f);
    case TW_FX_SSRA:
        return ssra(f);
    case TW_FX_SRA:
        return plain_shift(f, "RIGHT", TW_UINT64);
    case TW_FX_SLL:
        return plain_shift(f, "LEFT", TW_UINT32);
    case TW_FX_DIV: /* The Cast keeps onnxruntime from rewriting 1 / x * y as y / x. */
        return cast(f, on_operands(f, "Div", TW_INT64), TW_INT32);
    case TW_FX_AND:
        return on_operands(f, "BitwiseAnd", TW_INT32);
    case TW_FX_LESS:
    case TW_FX_EQUAL:
        return cast(f, on_operands(f, tw_fx_op_name(v->op), TW_INT32), TW_INT32);
    case TW_FX_SELECT:
        return select_operand(f);
    case TW_FX_TABLE: {
        ref index = clamped_operand(f, 0, 0, v->in[1]->shape.dims[0] - 1);
        return call2(f, "Gather", operand(f, 1, TW_INT32), index);
    }
    case TW_FX_NARROW: {
        tw_fx_bounds range = tw_fx_type_bounds(v->type);
        return as_result(f, clamped_operand(f, 0, range.min, range.max));
    }
    default:
        return on_operands(f, tw_fx_op_name(v->op), TW_INT32);
    }
}

static ref pad(body *f, ref x, const int64_t *pads, int rank, tw_dtype dtype, int32_t fill)
{
    ref amounts = list(f, pads, 2 * rank);
    return call(f, "Pad", (ref[]){x, amounts, scalar(f, dtype, fill)}, 3);
}

/* Pads an operand of a CONV or window for every tap. Its end may then have more than taps read. */
static ref pad_for_window(body *f, ref x, tw_dtype dtype, int32_t fill)
{
    int64_t pads[8] = {0};
    for (int i = 0; i < 2; i++) {
        pads[2 + i] = f->value->window.pad[i];
        pads[6 + i] = tw_max(tw_fx_trailing_pad(f->value, i), 0);
    }
    return tw_fx_is_padded(f->value) ? pad(f, x, pads, 4, dtype, fill) : x;
}

/* Takes `counts` elements on `rank` axes from `first_axis`. */
static ref slice(body *f, ref x, int first_axis, int rank, const int64_t *start,
                 const int64_t *step, const int64_t *counts)
{
    int64_t end[TW_MAX_RANK] = {0}, axes[TW_MAX_RANK] = {0};
    for (int i = 0; i < rank; i++) {
        end[i] = start[i] + (counts[i] - 1) * step[i] + (step[i] > 0 ? 1 : -1);
        end[i] = end[i] < 0 ? INT32_MIN : end[i]; /* -1 would mean the last element */
        axes[i] = first_axis + i;
    }
    const int64_t *lists[] = {start, end, axes, step};
    ref inputs[5] = {x};
    for (int i = 0; i < 4; i++)
        inputs[1 + i] = list(f, lists[i], rank);
    return call(f, "Slice", inputs, 5);
}

static int32_t unsigned_offset(const tw_fx *x)
{
    return x->type == TW_FX_I8 ? 128 : 0;
}

static ref unsigned_operand(body *f, int k)
{
    ref x = operand(f, k, TW_UINT8);
    return unsigned_offset(f->value->in[k]) ? call2(f, "BitwiseXor", x, scalar(f, TW_UINT8, 128))
                                            : x;
}

static ref contraction(body *f)
{
    const tw_fx *v = f->value;
    ref inputs[4];
    for (int k = 0; k < 2; k++) {
        inputs[k] = unsigned_operand(f, k);
        inputs[2 + k] = scalar(f, TW_UINT8, unsigned_offset(v->in[k]));
    }
    if (v->op == TW_FX_MATMUL)
        return call(f, "MatMulInteger", inputs, 4);
    inputs[0] = pad_for_window(f, inputs[0], TW_UINT8, v->fill + unsigned_offset(v->in[0]));
    ref sums = call(f, "ConvInteger", inputs, 4);
    set_ints(f, "strides", v->window.stride, 2);
    set_ints(f, "dilations", v->window.dilation, 2);
    set_int(f, "group", v->groups);
    if (-tw_fx_trailing_pad(v, 0) < v->window.stride[0] &&
        -tw_fx_trailing_pad(v, 1) < v->window.stride[1])
        return sums;
    return slice(f, sums, 2, 2, (int64_t[]){0, 0}, (int64_t[]){1, 1}, &v->shape.dims[2]);
}

/* Combines one strided slice for each tap, down the rows and then along them. */
static ref window(body *f)
{
    const tw_fx *v = f->value;
    ref x = pad_for_window(f, operand(f, 0, TW_INT32), TW_INT32, v->fill);
    for (int i = 0; i < 2; i++) {
        ref total = NULL;
        for (int64_t tap = 0; tap < v->window.size[i]; tap++) {
            int64_t start = tap * v->window.dilation[i];
            ref part = slice(f, x, 2 + i, 1, &start, &v->window.stride[i], &v->shape.dims[2 + i]);
            total = total ? call2(f, v->op == TW_FX_WINDOW_SUM ? "Add" : "Max", total, part) : part;
        }
        x = total;
    }
    return as_result(f, x);
}

static ref reduction(body *f)
{
    const tw_fx *v = f->value;
    int64_t axes[TW_MAX_RANK] = {0};
    int count = 0;
    for (int i = 0; i < v->shape.rank; i++)
        if (v->axes >> i & 1)
            axes[count++] = i;
    if (count == 0)
        return operand(f, 0, tw_fx_dtype(v->type));
    /* ONNX does not say what a sum does when it overflows. */
    bool may_wrap = v->op == TW_FX_REDUCE_SUM && v->bounds.min == INT32_MIN;
    ref x = operand(f, 0, may_wrap ? TW_INT64 : TW_INT32);
    ref result = call2(f, tw_fx_op_name(v->op), x, list(f, axes, count));
    return may_wrap ? cast(f, result, TW_INT32) : as_result(f, result);
}

static ref movement(body *f)
{
    const tw_fx *v = f->value;
    int rank = v->shape.rank;
    ref x = f->function->input[0], result;
    int64_t numbers[2 * TW_MAX_RANK] = {0};
    if (rank == 0 && v->op != TW_FX_RESHAPE)
        return x;
    switch (v->op) {
    case TW_FX_TRANSPOSE:
        for (int i = 0; i < rank; i++)
            numbers[i] = v->perm[i];
        result = call1(f, "Transpose", x);
        set_ints(f, "perm", numbers, rank);
        return result;
    case TW_FX_SLICE:
        return slice(f, x, 0, rank, v->start, v->step, v->shape.dims);
    case TW_FX_PAD:
        for (int i = 0; i < rank; i++) {
            numbers[i] = v->start[i];
            numbers[rank + i] = v->shape.dims[i] - v->start[i] - v->in[0]->shape.dims[i];
        }
        return pad(f, x, numbers, rank, tw_fx_dtype(v->type), v->fill);
    case TW_FX_CONCAT:
        result = call(f, "Concat", (const ref *)f->function->input, v->in_count);
        break;
    case TW_FX_GATHER:
        result = call2(f, "Gather", x, clamped_operand(f, 1, 0, v->in[0]->shape.dims[v->axis] - 1));
        break;
    default:
        return call2(f, tw_fx_op_name(v->op), x, list(f, v->shape.dims, rank));
    }
    set_int(f, "axis", v->axis);
    return result;
}

static ref primitive(body *f)
{
    tw_fx_op op = f->value->op;
    if (op == TW_FX_CONV || op == TW_FX_MATMUL)
        return contraction(f);
    if (op == TW_FX_WINDOW_SUM || op == TW_FX_WINDOW_MAX)
        return window(f);
    if (tw_fx_is_elementwise(op))
        return elementwise(f);
    return tw_fx_is_movement(op) ? movement(f) : reduction(f);
}

Onnx__FunctionProto *tw_fx_function_body(tw_arena *arena, const tw_fx *value)
{
    Onnx__FunctionProto *function = TW_MESSAGE(arena, function_proto);
    for (int k = 0; k < value->in_count; k++)
        TW_APPEND(arena, function, input) = tw_arena_printf(arena, "x%d", k);
    body f = {arena, function, value};
    ref result = primitive(&f);
    if (function->n_node == 0)
        result = call1(&f, "Identity", result);
    TW_APPEND(arena, function, output) = (char *)result;
    return function;
}

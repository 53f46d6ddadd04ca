/*
 * Each call fills in a draft on the stack and submits it. The draft is checked, then dropped if it
 * does nothing, folded if its operands are constant, and otherwise appended to the graph.
 */
#include "fixed/builder.h"

#include "fixed/arithmetic.h"
#include "fixed/rules.h"

#include <string.h>

/* A larger EXPAND of a constant stays a primitive, which costs no memory. So does the SLL that
   takes the fields of packed words apart. */
enum { MAX_FOLDED_EXPAND = 1024 };

/* What is kept comes from another graph or a file, and may wrap as it did there. */
typedef enum treatment { SIMPLIFY, KEEP } treatment;

static tw_fx *refuse(tw_fx_builder *b, tw_fx_op op, const char *reason)
{
    if (b->error.status == TW_OK)
        tw_error_set(&b->error, TW_ERROR_INTERNAL, "%s primitive: %s", tw_fx_op_name(op), reason);
    return NULL;
}

static bool can_build(tw_fx_builder *b, const tw_fx *draft)
{
    for (int i = 0; i < draft->in_count; i++)
        if (!draft->in[i])
            refuse(b, draft->op, "an operand is missing");
    return b->error.status == TW_OK;
}

static bool is_valid_shape(tw_fx_builder *b, const tw_shape *shape)
{
    return b->error.status == TW_OK && tw_fx_check_shape(shape, &b->error) == TW_OK;
}

static const char *copy_text(tw_fx_builder *b, const char *text)
{
    return tw_arena_printf(&b->graph->arena, "%s", text ? text : "");
}

static tw_fx *append(tw_fx_builder *b, const tw_fx *draft)
{
    tw_fx_graph *graph = b->graph;
    tw_fx *value = tw_arena_copy(&graph->arena, draft, sizeof *draft);
    value->id = graph->value_count;
    value->in = tw_arena_copy(&graph->arena, draft->in, draft->in_count * sizeof *draft->in);
    bool has_origin = draft->in_count > 0 && b->origin < graph->origin_count;
    value->origin = has_origin ? b->origin : -1;
    *TW_PUSH(&graph->arena, graph->values, graph->value_count) = value;
    return value;
}

/* `data` is shared, not copied. */
static tw_fx *append_constant(tw_fx_builder *b, tw_fx_type type, const tw_shape *shape,
                              const void *data)
{
    tw_fx draft = {.op = TW_FX_CONSTANT, .type = type, .shape = *shape, .data = data};
    tw_fx_prove_bounds(&draft);
    return append(b, &draft);
}

static bool can_fold(const tw_fx *draft)
{
    for (int i = 0; i < draft->in_count; i++)
        if (draft->in[i]->op != TW_FX_CONSTANT)
            return false;
    bool unpacks = draft->op == TW_FX_SLL && !tw_shape_equal(&draft->shape, &draft->in[0]->shape) &&
                   !tw_shape_equal(&draft->shape, &draft->in[1]->shape);
    if (draft->op == TW_FX_EXPAND || unpacks)
        return tw_shape_count(&draft->shape) <= MAX_FOLDED_EXPAND;
    return draft->op != TW_FX_CUSTOM;
}

static tw_fx *fold(tw_fx_builder *b, const tw_fx *draft)
{
    if (draft->op == TW_FX_RESHAPE)
        return append_constant(b, draft->type, &draft->shape, draft->in[0]->data);
    void *data = tw_arena_alloc(&b->graph->arena, tw_shape_count(&draft->shape),
                                tw_fx_type_size(draft->type));
    if (tw_fx_fold(draft, data, &b->error) != TW_OK)
        return NULL;
    return append_constant(b, draft->type, &draft->shape, data);
}

static bool is_always(const tw_fx *value, int32_t number)
{
    return value->bounds.min == number && value->bounds.max == number;
}

static bool leaves_left_operand(tw_fx_op op, const tw_fx *x, const tw_fx *y)
{
    switch (op) {
    case TW_FX_ADD:
    case TW_FX_SUB:
    case TW_FX_SADD:
    case TW_FX_SSUB:
    case TW_FX_SSRA:
    case TW_FX_SRA:
    case TW_FX_SLL:
        return is_always(y, 0);
    case TW_FX_MUL:
    case TW_FX_DIV:
        return is_always(y, 1);
    case TW_FX_AND:
        return x->bounds.min >= 0 && x->bounds.max <= y->bounds.min;
    case TW_FX_MIN:
        return x == y || x->bounds.max <= y->bounds.min;
    case TW_FX_MAX:
        return x == y || x->bounds.min >= y->bounds.max;
    default:
        return false;
    }
}

static bool commutes(tw_fx_op op)
{
    return op == TW_FX_ADD || op == TW_FX_MUL || op == TW_FX_SADD || op == TW_FX_SMUL ||
           op == TW_FX_MIN || op == TW_FX_MAX || op == TW_FX_EQUAL;
}

/* Whether a TRANSPOSE or SLICE that keeps the shape also keeps the order of the elements. */
static bool keeps_order(const tw_fx *v)
{
    for (int i = 0; i < v->shape.rank; i++)
        if (v->shape.dims[i] > 1 && (v->op == TW_FX_SLICE ? v->step[i] != 1 : v->perm[i] != i))
            return false;
    return true;
}

/* The operand that the draft equals, provided that the two agree in shape and type. */
static tw_fx *passed_operand(const tw_fx *v)
{
    tw_fx *x = v->in[0];
    if (tw_fx_is_binary(v->op)) {
        if (leaves_left_operand(v->op, x, v->in[1]))
            return x;
        return commutes(v->op) && leaves_left_operand(v->op, v->in[1], x) ? v->in[1] : NULL;
    }
    switch (v->op) {
    case TW_FX_SELECT:
        if (x->bounds.min > 0 || x->bounds.max < 0)
            return v->in[1];
        return is_always(x, 0) ? v->in[2] : NULL;
    case TW_FX_TRANSPOSE:
    case TW_FX_SLICE:
        return keeps_order(v) ? x : NULL;
    case TW_FX_NARROW:
    case TW_FX_REDUCE_SUM:
    case TW_FX_REDUCE_MAX:
    case TW_FX_REDUCE_MIN:
    case TW_FX_RESHAPE:
    case TW_FX_EXPAND:
    case TW_FX_CONCAT:
    case TW_FX_PAD:
        return x;
    default:
        return NULL;
    }
}

static tw_fx *with_rank(tw_fx_builder *b, tw_fx *x, int rank)
{
    int added = rank - x->shape.rank;
    if (added <= 0)
        return x;
    tw_shape shape = {.rank = rank};
    for (int i = 0; i < rank; i++)
        shape.dims[i] = i < added ? 1 : x->shape.dims[i - added];
    return tw_fx_reshape(b, x, &shape);
}

static bool broadcasts(tw_fx_op op)
{
    return tw_fx_is_binary(op) || op == TW_FX_SELECT;
}

static void align_ranks(tw_fx_builder *b, tw_fx *draft)
{
    int rank = 0;
    for (int i = 0; i < draft->in_count; i++)
        rank = (int)tw_max(rank, draft->in[i]->shape.rank);
    for (int i = 0; i < draft->in_count; i++) {
        tw_fx *x = draft->in[i];
        if (draft->op == TW_FX_MATMUL ? x->shape.rank >= 2
                                      : x->op != TW_FX_CONSTANT || x->shape.rank > 0)
            draft->in[i] = with_rank(b, x, rank);
    }
}

/* A constant whose elements are all equal becomes a scalar, if another operand has the shape. */
static void shrink_uniform_constants(tw_fx_builder *b, tw_fx *draft)
{
    bool has_shape = false;
    for (int i = 0; i < draft->in_count; i++)
        has_shape |= draft->in[i]->op != TW_FX_CONSTANT &&
                     tw_shape_equal(&draft->in[i]->shape, &draft->shape);
    for (int i = 0; has_shape && i < draft->in_count; i++) {
        const tw_fx *x = draft->in[i];
        if (x->op == TW_FX_CONSTANT && x->shape.rank > 0 && x->bounds.min == x->bounds.max)
            draft->in[i] = tw_fx_scalar(b, x->bounds.min);
    }
}

/* May change the draft's operands. */
static tw_fx *submit(tw_fx_builder *b, tw_fx *draft, treatment how)
{
    if (can_build(b, draft) && (broadcasts(draft->op) || draft->op == TW_FX_MATMUL))
        align_ranks(b, draft);
    if (!can_build(b, draft))
        return NULL;
    if (tw_fx_infer(draft, &b->error) != TW_OK) {
        tw_error_wrap(&b->error, "%s primitive", tw_fx_op_name(draft->op));
        return NULL;
    }
    tw_fx *same = how == SIMPLIFY ? passed_operand(draft) : NULL;
    if (same && tw_shape_equal(&same->shape, &draft->shape) &&
        (same->type == draft->type || tw_fx_is_binary(draft->op)))
        return same;
    if (can_fold(draft))
        return fold(b, draft);
    if (how == SIMPLIFY && broadcasts(draft->op))
        shrink_uniform_constants(b, draft);
    tw_fx_prove_bounds(draft);
    if (draft->may_wrap && how == SIMPLIFY && !b->allows_wraps)
        return refuse(b, draft->op, "its result might not fit in 32 bits");
    return append(b, draft);
}

#define OPERANDS(...) \
    .in = (tw_fx *[]){__VA_ARGS__}, .in_count = sizeof((tw_fx *[]){__VA_ARGS__}) / sizeof(tw_fx *)

void tw_fx_begin_origin(tw_fx_builder *b, const tw_fx_origin *origin)
{
    tw_fx_graph *graph = b->graph;
    tw_fx_origin copy = {copy_text(b, origin->name), copy_text(b, origin->op_type), origin->macs};
    b->origin = graph->origin_count;
    *TW_PUSH(&graph->arena, graph->origins, graph->origin_count) = copy;
}

tw_fx *tw_fx_input(tw_fx_builder *b, const tw_fx_port *port, const tw_shape *shape)
{
    if (!is_valid_shape(b, shape))
        return NULL;
    tw_fx_type type = tw_fx_declared_type(port);
    tw_fx draft = {
        .op = TW_FX_INPUT, .type = type, .shape = *shape, .bounds = tw_fx_type_bounds(type)};
    tw_fx_port copy = *port;
    copy.name = copy_text(b, port->name);
    copy.value = append(b, &draft);
    *TW_PUSH(&b->graph->arena, b->graph->inputs, b->graph->input_count) = copy;
    return copy.value;
}

void tw_fx_output(tw_fx_builder *b, const tw_fx_port *port)
{
    tw_fx_port copy = *port;
    copy.name = copy_text(b, port->name);
    if (!copy.value || copy.value->type != tw_fx_declared_type(port))
        copy.value = tw_fx_convert(b, copy.value, tw_fx_declared_type(port));
    if (copy.value)
        *TW_PUSH(&b->graph->arena, b->graph->outputs, b->graph->output_count) = copy;
}

tw_fx *tw_fx_constant(tw_fx_builder *b, tw_fx_type type, const tw_shape *shape, const void *data)
{
    if (!is_valid_shape(b, shape))
        return NULL;
    size_t size = tw_shape_count(shape) * tw_fx_type_size(type);
    return append_constant(b, type, shape, tw_arena_copy(&b->graph->arena, data, size));
}

tw_fx *tw_fx_scalar(tw_fx_builder *b, int32_t value)
{
    return tw_fx_constant(b, TW_FX_I32, &(tw_shape){0}, &value);
}

tw_fx *tw_fx_conv(tw_fx_builder *b, tw_fx *x, tw_fx *weights, const tw_fx_window *window,
                  int64_t groups, int32_t fill, int64_t out_height, int64_t out_width)
{
    tw_fx draft = {.op = TW_FX_CONV, OPERANDS(x, weights), .window = *window, .groups = groups};
    draft.fill = fill;
    draft.shape = (tw_shape){4, {0, 0, out_height, out_width}};
    return submit(b, &draft, SIMPLIFY);
}

tw_fx *tw_fx_matmul(tw_fx_builder *b, tw_fx *left, tw_fx *right)
{
    return submit(b, &(tw_fx){.op = TW_FX_MATMUL, OPERANDS(left, right)}, SIMPLIFY);
}

tw_fx *tw_fx_binary(tw_fx_builder *b, tw_fx_op op, tw_fx *x, tw_fx *y)
{
    if (!tw_fx_is_binary(op))
        return refuse(b, op, "not an element-wise op of two operands");
    return submit(b, &(tw_fx){.op = op, OPERANDS(x, y)}, SIMPLIFY);
}

tw_fx *tw_fx_modular(tw_fx_builder *b, tw_fx_op op, tw_fx *x, tw_fx *y)
{
    bool allowed = b->allows_wraps;
    b->allows_wraps = true;
    tw_fx *value = tw_fx_binary(b, op, x, y);
    b->allows_wraps = allowed;
    return value;
}

tw_fx *tw_fx_guarded(tw_fx_builder *b, tw_fx_op op, tw_fx *x, tw_fx *y, tw_fx_bounds bounds)
{
    tw_fx *value = tw_fx_modular(b, op, x, y);
    if (value && value != x && value != y && value->op == op) {
        value->bounds.min = (int32_t)tw_max(value->bounds.min, bounds.min);
        value->bounds.max = (int32_t)tw_min(value->bounds.max, bounds.max);
        value->may_wrap = false;
    }
    return value;
}

tw_fx *tw_fx_select(tw_fx_builder *b, tw_fx *condition, tw_fx *if_true, tw_fx *if_false)
{
    tw_fx draft = {.op = TW_FX_SELECT, OPERANDS(condition, if_true, if_false)};
    return submit(b, &draft, SIMPLIFY);
}

tw_fx *tw_fx_table(tw_fx_builder *b, tw_fx *index, tw_fx *table)
{
    return submit(b, &(tw_fx){.op = TW_FX_TABLE, OPERANDS(index, table)}, SIMPLIFY);
}

tw_fx *tw_fx_convert(tw_fx_builder *b, tw_fx *x, tw_fx_type type)
{
    if (type != TW_FX_I32)
        return submit(b, &(tw_fx){.op = TW_FX_NARROW, .type = type, OPERANDS(x)}, SIMPLIFY);
    tw_fx *zero = tw_fx_scalar(b, 0);
    return submit(b, &(tw_fx){.op = TW_FX_ADD, OPERANDS(x, zero)}, KEEP);
}

tw_fx *tw_fx_reduce(tw_fx_builder *b, tw_fx_op op, tw_fx *x, unsigned axes)
{
    if (op < TW_FX_REDUCE_SUM || op > TW_FX_REDUCE_MIN)
        return refuse(b, op, "not a reduction");
    return submit(b, &(tw_fx){.op = op, OPERANDS(x), .axes = axes}, SIMPLIFY);
}

tw_fx *tw_fx_pool(tw_fx_builder *b, tw_fx_op op, tw_fx *x, const tw_fx_window *window, int32_t fill,
                  int64_t out_height, int64_t out_width)
{
    if (op != TW_FX_WINDOW_SUM && op != TW_FX_WINDOW_MAX)
        return refuse(b, op, "not a window op");
    tw_fx draft = {.op = op, OPERANDS(x), .window = *window, .fill = fill};
    draft.shape = (tw_shape){4, {0, 0, out_height, out_width}};
    return submit(b, &draft, SIMPLIFY);
}

tw_fx *tw_fx_reshape(tw_fx_builder *b, tw_fx *x, const tw_shape *shape)
{
    if (x && x->op == TW_FX_RESHAPE)
        x = x->in[0];
    return submit(b, &(tw_fx){.op = TW_FX_RESHAPE, OPERANDS(x), .shape = *shape}, SIMPLIFY);
}

tw_fx *tw_fx_transpose(tw_fx_builder *b, tw_fx *x, const int *perm)
{
    tw_fx draft = {.op = TW_FX_TRANSPOSE, OPERANDS(x)};
    for (int i = 0; x && i < x->shape.rank; i++)
        draft.perm[i] = perm[i];
    tw_error ignored;
    if (x && x->op == TW_FX_TRANSPOSE && tw_fx_infer(&draft, &ignored) == TW_OK) {
        for (int i = 0; i < x->shape.rank; i++)
            draft.perm[i] = x->perm[perm[i]];
        draft.in[0] = x->in[0];
    }
    return submit(b, &draft, SIMPLIFY);
}

tw_fx *tw_fx_slice(tw_fx_builder *b, tw_fx *x, const int64_t *start, const int64_t *step,
                   const tw_shape *shape)
{
    tw_fx draft = {.op = TW_FX_SLICE, OPERANDS(x), .shape = *shape};
    for (int i = 0; x && i < x->shape.rank; i++) {
        draft.start[i] = start[i];
        draft.step[i] = shape->dims[i] == 1 ? 1 : step[i];
    }
    return submit(b, &draft, SIMPLIFY);
}

tw_fx *tw_fx_expand(tw_fx_builder *b, tw_fx *x, const tw_shape *shape)
{
    if (x && is_valid_shape(b, shape))
        x = with_rank(b, x, shape->rank);
    return submit(b, &(tw_fx){.op = TW_FX_EXPAND, OPERANDS(x), .shape = *shape}, SIMPLIFY);
}

tw_fx *tw_fx_concat(tw_fx_builder *b, tw_fx *const *parts, int count, int axis)
{
    tw_fx draft = {.op = TW_FX_CONCAT, .in = (tw_fx **)parts, .in_count = count, .axis = axis};
    return submit(b, &draft, SIMPLIFY);
}

tw_fx *tw_fx_pad(tw_fx_builder *b, tw_fx *x, const int64_t *before, const tw_shape *shape,
                 int32_t fill)
{
    tw_fx draft = {.op = TW_FX_PAD, OPERANDS(x), .shape = *shape, .fill = fill};
    for (int i = 0; x && i < x->shape.rank; i++)
        draft.start[i] = before[i];
    return submit(b, &draft, SIMPLIFY);
}

tw_fx *tw_fx_gather(tw_fx_builder *b, tw_fx *x, tw_fx *indices, int axis)
{
    return submit(b, &(tw_fx){.op = TW_FX_GATHER, OPERANDS(x, indices), .axis = axis}, SIMPLIFY);
}

tw_fx_graph tw_fx_restart(tw_fx_graph *graph)
{
    tw_fx_graph old = *graph;
    *graph =
        (tw_fx_graph){.arena = old.arena, .origins = old.origins, .origin_count = old.origin_count};
    old.arena = (tw_arena){0};
    return old;
}

tw_fx **tw_fx_map_operands(tw_fx_builder *b, const tw_fx *value, tw_fx *const *by_id)
{
    tw_fx **in = TW_NEW(&b->graph->arena, tw_fx *, value->in_count);
    for (int k = 0; k < value->in_count; k++)
        in[k] = by_id[value->in[k]->id];
    return in;
}

tw_fx *tw_fx_rebuild(tw_fx_builder *b, const tw_fx *like, tw_fx *const *in)
{
    if (!like)
        return refuse(b, TW_FX_CONSTANT, "there is nothing to rebuild");
    if (like->op == TW_FX_CONSTANT)
        return b->error.status == TW_OK ? append(b, like) : NULL;
    tw_fx draft = *like;
    draft.in = tw_arena_copy(&b->graph->arena, in, like->in_count * sizeof *in);
    return submit(b, &draft, KEEP);
}

tw_status tw_fx_finish(tw_fx_builder *b, tw_error *err)
{
    if (b->error.status != TW_OK) {
        *err = b->error;
        return err->status;
    }
    tw_fx_graph *graph = b->graph;
    bool *needed = TW_NEW(&graph->arena, bool, graph->value_count);
    if (!needed)
        return tw_out_of_memory(err);
    for (int i = 0; i < graph->input_count; i++)
        needed[graph->inputs[i].value->id] = true;
    for (int i = 0; i < graph->output_count; i++)
        needed[graph->outputs[i].value->id] = true;
    for (int i = graph->value_count - 1; i >= 0; i--)
        for (int k = 0; needed[i] && k < graph->values[i]->in_count; k++)
            needed[graph->values[i]->in[k]->id] = true;
    int kept = 0, inputs = 0;
    for (int i = 0; i < graph->value_count; i++) {
        tw_fx *value = graph->values[i];
        if (needed[i]) {
            inputs += value->op == TW_FX_INPUT;
            value->id = kept;
            graph->values[kept++] = value;
        }
    }
    graph->value_count = kept;
    if (inputs > graph->input_count)
        return tw_fail(err, TW_ERROR_INPUT, "a tensor inside a custom op is read outside it");
    return TW_OK;
}

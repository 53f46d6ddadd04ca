#include "compile/sink.h"

#include "graph/op.h"

/* An operand that was broadcast may grow to this part of the result, if the new shape needs that.
 */
enum { MOST_GROWTH_DIVISOR = 16 };

typedef struct sinker {
    const tw_sinking *graph;
    const tw_recut *recut;
    tw_shape whole;
    tw_values old;
    tw_fx **made; /* for each of those */
    int made_count;
} sinker;

static tw_fx *sliced(tw_fx_builder *b, tw_fx *x, const tw_recut *recut)
{
    if (!x || x->shape.dims[recut->axis] == 1 || x->shape.dims[recut->axis] == recut->length)
        return x;
    int64_t start[TW_MAX_RANK] = {0}, step[TW_MAX_RANK];
    tw_shape part = x->shape;
    for (int axis = 0; axis < part.rank; axis++)
        step[axis] = 1;
    start[recut->axis] = recut->start;
    part.dims[recut->axis] = recut->length;
    return tw_fx_slice(b, x, start, step, &part);
}

tw_fx *tw_recut_value(tw_fx_builder *b, tw_fx *value, const tw_recut *recut)
{
    return tw_fx_reshape(b, sliced(b, value, recut), &recut->shape);
}

/* How an operand that broadcasts to one shape comes to broadcast to another of as many elements. */
typedef struct spread {
    tw_shape filled;   /* whole from the first axis that it varies along to the last */
    tw_shape repeated; /* that as one axis, between two along which it is repeated */
    tw_shape result;
} spread;

static spread spread_between(const tw_shape *operand, const tw_shape *from, const tw_shape *to)
{
    spread s = {*operand, {3, {1, 1, 1}}, *to};
    int first = 0, end = from->rank;
    while (first < end && operand->dims[first] == 1)
        first++;
    while (end > first && operand->dims[end - 1] == 1)
        end--;
    for (int axis = first; axis < end; axis++)
        s.filled.dims[axis] = from->dims[axis];
    int64_t outer = tw_dims_product(from, 0, first), inner = tw_dims_product(from, end, from->rank);
    for (int axis = 0; axis < to->rank && outer % to->dims[axis] == 0; axis++) {
        outer /= to->dims[axis];
        s.result.dims[axis] = 1;
    }
    for (int axis = to->rank - 1; axis >= 0 && inner % s.result.dims[axis] == 0; axis--) {
        inner /= s.result.dims[axis];
        s.result.dims[axis] = 1;
    }
    s.repeated = (tw_shape){3, {outer, tw_shape_count(&s.filled), inner}};
    return s;
}

static tw_fx *recut_operand(const sinker *s, tw_fx *x)
{
    tw_fx_builder *b = s->graph->builder;
    x = sliced(b, x, s->recut);
    if (!x || tw_is_number(x))
        return x;
    tw_shape part = s->whole;
    part.dims[s->recut->axis] = s->recut->length;
    spread way = spread_between(&x->shape, &part, &s->recut->shape);
    x = tw_fx_expand(b, x, &way.filled);
    if (tw_shape_count(&way.repeated) > way.repeated.dims[1]) {
        x = tw_fx_reshape(b, x, &(tw_shape){3, {1, way.repeated.dims[1], 1}});
        x = tw_fx_expand(b, x, &way.repeated);
    }
    x = tw_fx_reshape(b, x, &way.result);
    if (!s->recut->is_doubled || !tw_shape_equal(&way.result, &s->recut->shape))
        return x;
    way.result.dims[0] = 2;
    return tw_fx_expand(b, x, &way.result);
}

static bool is_fused_work(const tw_usage *usage, const tw_fx *value)
{
    return tw_fx_is_elementwise(value->op) && !usage[value->id].stored;
}

static tw_fx *recut(sinker *s, const tw_fx *value, bool is_work)
{
    tw_fx_builder *b = s->graph->builder;
    int place = tw_values_find(&s->old, value);
    if (place >= 0)
        return s->made[place];
    tw_fx *made = s->graph->built[value->id], *in[3];
    if (is_work) {
        for (int k = 0; k < value->in_count; k++)
            in[k] = value->op == TW_FX_TABLE && k == 1
                        ? s->graph->built[value->in[k]->id]
                        : recut(s, value->in[k], is_fused_work(s->graph->usage, value->in[k]));
        tw_fx like = *value;
        like.shape = s->recut->shape;
        like.shape.dims[0] *= s->recut->is_doubled ? 2 : 1;
        made = tw_fx_rebuild(b, &like, in);
    } else {
        made = recut_operand(s, made);
    }
    tw_values_add(&b->graph->arena, &s->old, value);
    return *TW_PUSH(&b->graph->arena, s->made, s->made_count) = made;
}

tw_fx *tw_recut_work(const tw_sinking *s, const tw_fx *value, const tw_recut *cut)
{
    return recut(&(sinker){s, cut, .whole = value->shape}, value, is_fused_work(s->usage, value));
}

/* Whether the work reads one tensor of its own size, and small ones that stay small. */
static bool is_light(const tw_usage *usage, const tw_fx *work, const tw_shape *shape,
                     const tw_fx **large, int *budget)
{
    int64_t count = tw_shape_count(shape);
    for (int k = 0; k < (work->op == TW_FX_TABLE ? 1 : work->in_count); k++) {
        const tw_fx *operand = work->in[k];
        if (--*budget < 0 || (tw_is_source(operand) && !usage[operand->id].stored))
            return false;
        if (is_fused_work(usage, operand)) {
            if (!is_light(usage, operand, shape, large, budget))
                return false;
        } else if (tw_shape_count(&operand->shape) == count) {
            if (*large && *large != operand)
                return false;
            *large = operand;
        } else if (!tw_is_number(operand)) {
            spread way = spread_between(&operand->shape, &work->shape, shape);
            if (tw_shape_count(&way.result) > count / MOST_GROWTH_DIVISOR)
                return false;
        }
    }
    return true;
}

tw_fx *tw_sink_reshape(const tw_sinking *s, const tw_fx *reshape)
{
    const tw_fx *work = reshape->in[0], *large = NULL;
    const tw_usage *made = &s->usage[work->id], *moved = &s->usage[reshape->id];
    int budget = 64; /* of operands to look at */
    if (!tw_fx_is_elementwise(work->op) || work->shape.rank == 0 || made->user_count > 1 ||
        made->port >= 0 || moved->user_count != 1 || moved->port >= 0 ||
        !tw_fx_is_elementwise(moved->user->op) ||
        !tw_shape_equal(&moved->user->shape, &reshape->shape) ||
        !is_light(s->usage, work, &reshape->shape, &large, &budget) || !large ||
        large->type != TW_FX_I32)
        return NULL;
    tw_recut cut = {.length = work->shape.dims[0], .shape = reshape->shape};
    return recut(&(sinker){s, &cut, .whole = work->shape}, work, true);
}

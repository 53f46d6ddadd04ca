#include "compile/chain.h"

enum { CANNOT_CUT = -2 };

static int64_t count_outside(const tw_shape *shape, int axis)
{
    int64_t count = 1;
    for (int i = 0; i < axis; i++)
        count *= shape->dims[i];
    return count;
}

static int axis_before_reshape(const tw_fx *reshape, int axis)
{
    const tw_shape *before = &reshape->in[0]->shape;
    for (int i = 0; i < before->rank; i++)
        if (before->dims[i] > 1 && count_outside(before, i) == count_outside(&reshape->shape, axis))
            return i;
    return CANNOT_CUT;
}

static bool slides(const tw_fx *value, int axis)
{
    return axis >= 2 && (value->op == TW_FX_CONV || value->op == TW_FX_WINDOW_SUM ||
                         value->op == TW_FX_WINDOW_MAX);
}

/* The axis of operand k that an axis of the result runs along. */
static int operand_axis(const tw_fx *value, int axis, int k)
{
    const tw_shape *operand = &value->in[k]->shape;
    bool matches =
        operand->rank == value->shape.rank && operand->dims[axis] == value->shape.dims[axis];
    switch (value->op) {
    case TW_FX_CONV:
        if (axis == 1 && value->groups > 1)
            return CANNOT_CUT;
        if (axis == 1)
            return k == 1 ? 0 : TW_UNCUT;
        return k == 0 ? axis : TW_UNCUT;
    case TW_FX_WINDOW_SUM:
    case TW_FX_WINDOW_MAX:
        return axis;
    case TW_FX_MATMUL:
        return axis == value->shape.rank - 1 - k || !matches ? TW_UNCUT : axis;
    case TW_FX_RESHAPE:
        return axis_before_reshape(value, axis);
    case TW_FX_TRANSPOSE:
        return value->perm[axis];
    case TW_FX_SLICE:
        return matches && value->step[axis] == 1 ? axis : CANNOT_CUT;
    case TW_FX_CONCAT:
        return axis == value->axis ? CANNOT_CUT : axis;
    case TW_FX_GATHER:
        if (axis == value->axis) /* the indices are cut, and else the data */
            return k == 1 ? 0 : TW_UNCUT;
        return k == 0 ? axis : TW_UNCUT;
    case TW_FX_CUSTOM:
        return CANNOT_CUT;
    default:
        return matches && !(value->op == TW_FX_TABLE && k == 1) ? axis : TW_UNCUT;
    }
}

bool tw_chain_cut(tw_chain *chain, int axis)
{
    for (int i = 0; i < chain->count; i++)
        chain->links[i].axis = i == chain->count - 1 ? axis : TW_UNCUT;
    for (const tw_link *link = chain->links + chain->count - 1; link >= chain->links; link--)
        for (int k = 0; k < link->value->in_count; k++) {
            int needed = operand_axis(link->value, link->axis, k);
            if (needed == CANNOT_CUT)
                return false;
            if (link->operands[k] < 0)
                continue;
            int *cut = &chain->links[link->operands[k]].axis;
            if (needed == TW_UNCUT || (*cut != TW_UNCUT && *cut != needed))
                return false;
            *cut = needed;
        }
    return true;
}

/* Before padding is taken off. */
static int64_t window_start(const tw_link *link)
{
    const tw_fx_window *window = &link->value->window;
    return link->low * window->stride[link->axis - 2] - window->pad[link->axis - 2];
}

tw_demand tw_link_demand(const tw_link *link, int k)
{
    const tw_fx *value = link->value;
    tw_demand demand = {operand_axis(value, link->axis, k), link->low, link->high};
    if (value->op == TW_FX_RESHAPE) {
        int64_t before = value->in[0]->shape.dims[demand.axis],
                after = value->shape.dims[link->axis];
        bool is_whole = link->low * before % after == 0 && link->high * before % after == 0;
        demand.low = link->low * before / after;
        demand.high = is_whole ? link->high * before / after : demand.low;
    } else if (k == 0 && slides(value, link->axis)) {
        const tw_fx_window *window = &value->window;
        int i = link->axis - 2;
        int64_t span = (link->high - 1 - link->low) * window->stride[i] +
                       (window->size[i] - 1) * window->dilation[i] + 1;
        demand.low = tw_max(window_start(link), 0);
        demand.high = tw_min(window_start(link) + span, value->in[0]->shape.dims[link->axis]);
    }
    return demand;
}

bool tw_chain_select(tw_chain *chain, int64_t low)
{
    tw_link *last = &chain->links[chain->count - 1];
    for (tw_link *link = chain->links; link < last; link++) {
        link->low = INT64_MAX;
        link->high = 0;
    }
    last->low = low;
    last->high = tw_min(low + chain->band, last->value->shape.dims[last->axis]);
    for (const tw_link *link = last; link >= chain->links; link--)
        for (int k = 0; k < link->value->in_count; k++) {
            tw_demand demand = tw_link_demand(link, k);
            if (demand.low >= demand.high)
                return false;
            if (link->operands[k] < 0)
                continue;
            tw_link *operand = &chain->links[link->operands[k]];
            operand->low = tw_min(operand->low, demand.low);
            operand->high = tw_max(operand->high, demand.high);
        }
    return true;
}

/* `x` holds the indices from `origin` on. */
static tw_fx *take(tw_fx_builder *b, tw_fx *x, int64_t origin, tw_demand demand)
{
    if (!x || demand.axis == TW_UNCUT)
        return x;
    int64_t start[TW_MAX_RANK] = {0}, step[TW_MAX_RANK];
    for (int axis = 0; axis < TW_MAX_RANK; axis++)
        step[axis] = 1;
    tw_shape shape = x->shape;
    start[demand.axis] = demand.low - origin;
    shape.dims[demand.axis] = demand.high - demand.low;
    return tw_fx_slice(b, x, start, step, &shape);
}

static tw_fx *build_band(tw_fx_builder *b, const tw_chain *chain, tw_fx *const *built,
                         tw_fx **bands)
{
    for (int i = 0; i < chain->count; i++) {
        const tw_link *link = &chain->links[i];
        tw_fx like = *link->value, **in = tw_fx_map_operands(b, link->value, built);
        b->origin = like.origin;
        for (int k = 0; k < like.in_count; k++) {
            int from = link->operands[k];
            in[k] = from < 0
                        ? take(b, in[k], 0, tw_link_demand(link, k))
                        : take(b, bands[from], chain->links[from].low, tw_link_demand(link, k));
        }
        like.shape.dims[link->axis] = link->high - link->low;
        if (slides(&like, link->axis))
            like.window.pad[link->axis - 2] = tw_max(-window_start(link), 0);
        bands[i] = tw_fx_rebuild(b, &like, in);
    }
    return bands[chain->count - 1];
}

tw_fx *tw_chain_build(tw_fx_builder *b, tw_chain *chain, tw_fx *const *built)
{
    const tw_link *last = &chain->links[chain->count - 1];
    int count = (int)tw_ceil_div(last->value->shape.dims[last->axis], chain->band);
    tw_fx **parts = TW_NEW(&b->graph->arena, tw_fx *, count);
    tw_fx **bands = TW_NEW(&b->graph->arena, tw_fx *, chain->count);
    for (int i = 0; i < count; i++) {
        tw_chain_select(chain, i * chain->band);
        parts[i] = build_band(b, chain, built, bands);
    }
    return tw_fx_concat(b, parts, count, last->axis);
}

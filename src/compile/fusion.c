#include "compile/fusion.h"

#include "compile/caches.h"

/* These bound a kernel's code, and the LRM that its operands take. */
enum { MOST_GROUP_VALUES = 160, MOST_GROUP_OPERANDS = 10, LONGEST_RECOMPUTED_CHAIN = 4 };

enum { NO_USER_YET = -1, SEVERAL_GROUPS = -2, MUST_BE_STORED = -3 };

typedef struct group {
    int values, operands;
    bool has_source;
} group;

int tw_values_find(const tw_values *list, const tw_fx *value)
{
    for (int i = 0; i < list->count; i++)
        if (list->items[i] == value)
            return i;
    return -1;
}

void tw_values_add(tw_arena *arena, tw_values *list, const tw_fx *value)
{
    if (tw_values_find(list, value) < 0)
        *TW_PUSH(arena, list->items, list->count) = value;
}

static int tensor_operands(const tw_fx *value)
{
    int count = 0;
    for (int k = 0; k < value->in_count; k++)
        count += !tw_is_number(value->in[k]);
    return count;
}

/* The one tensor of its own size that a quick element-wise value reads, or NULL. */
static const tw_fx *sole_large_operand(const tw_fx *value)
{
    if (!tw_fx_is_elementwise(value->op) || value->op == TW_FX_TABLE || value->op == TW_FX_DIV ||
        value->type != TW_FX_I32)
        return NULL;
    const tw_fx *large = NULL;
    for (int k = 0; k < value->in_count; k++) {
        const tw_fx *operand = value->in[k];
        if (tw_is_number(operand) || !tw_shape_equal(&operand->shape, &value->shape))
            continue;
        if (large && large != operand)
            return NULL;
        large = operand;
    }
    return large;
}

/* A few operations on a tensor that is there anyway are cheaper to repeat than to store. */
static bool is_cheap_to_recompute(const tw_fx *value, const tw_usage *usage)
{
    for (int length = 0; length < LONGEST_RECOMPUTED_CHAIN; length++) {
        value = sole_large_operand(value);
        if (!value || tw_is_source(value))
            return value && value->type != TW_FX_I32;
        if (value->type != TW_FX_I32 || !tw_fx_is_elementwise(value->op) ||
            usage[value->id].user_count > 1)
            return true;
    }
    return false;
}

static bool try_to_join(group *g, const tw_fx *value)
{
    bool source = tw_is_source(value);
    if (source ? g->has_source : g->values == MOST_GROUP_VALUES)
        return false;
    g->has_source |= source;
    g->values++;
    return true;
}

/* Each operand that is new to a group may have to be loaded. */
static int new_operands(const tw_fx *value, const int *users_group, int root)
{
    int count = 0;
    for (int k = 0; k < value->in_count; k++)
        count += !tw_is_number(value->in[k]) && users_group[value->in[k]->id] != root;
    return count;
}

static void note_users_group(const tw_fx *user, const tw_usage *usage, int root, int *users_group)
{
    for (int k = 0; k < user->in_count; k++) {
        int *known = &users_group[user->in[k]->id];
        bool fusable = tw_fx_is_elementwise(user->op) && !(user->op == TW_FX_TABLE && k == 1) &&
                       tw_shape_equal(&user->shape, &user->in[k]->shape);
        fusable |= tw_is_reduction(user) && tw_fx_is_elementwise(user->in[k]->op);
        fusable &= usage[user->in[k]->id].needed_from == usage[user->id].needed_from;
        if (!fusable || *known == MUST_BE_STORED)
            *known = MUST_BE_STORED;
        else
            *known = *known == NO_USER_YET || *known == root ? root : SEVERAL_GROUPS;
    }
}

static bool reads_only(const tw_fx *user, const tw_fx *value)
{
    for (int k = 0; k < user->in_count; k++)
        if (user->in[k] != value && user->in[k]->op != TW_FX_CONSTANT)
            return false;
    return true;
}

/* A source that a group has no room for is better stored after its own epilogue, in 8 bits. */
static const tw_fx *narrowest_after(const tw_fx *source, const tw_usage *usage)
{
    const tw_fx *narrowest = source;
    for (const tw_fx *value = source; usage[value->id].user_count == 1;) {
        const tw_fx *user = usage[value->id].user;
        if (!tw_fx_is_elementwise(user->op) || usage[user->id].stored || !reads_only(user, value))
            break;
        value = user;
        narrowest = value->type != TW_FX_I32 ? value : narrowest;
    }
    return narrowest;
}

/* These stay out of a prologue: they are cheap to store, and the MACs sum them four at a time. */
static bool is_computed_bytes(const tw_fx *value)
{
    return value->type != TW_FX_I32 && value->in_count && value->in[0]->op != TW_FX_INPUT;
}

/*
 * Users come before their operands, so a value joins a group once all its users have. Values that
 * `cuts` marks are stored. It marks more, for a second try.
 */
static void form_groups(tw_arena *arena, const tw_fx_graph *graph, tw_usage *usage, bool *cuts)
{
    int *users_group = TW_NEW(arena, int, graph->value_count);
    group *groups = TW_NEW(arena, group, graph->value_count);
    /* For what a prologue makes or reads: the terms that it leads to. */
    const tw_fx **terms_of = TW_NEW(arena, const tw_fx *, graph->value_count);
    for (int i = 0; i < graph->value_count; i++)
        users_group[i] = usage[i].port >= 0 || cuts[i] ? MUST_BE_STORED : NO_USER_YET;

    for (int i = graph->value_count - 1; i >= 0; i--) {
        const tw_fx *value = graph->values[i];
        int root = terms_of[i] && is_computed_bytes(value) ? MUST_BE_STORED : users_group[i];
        bool elementwise = tw_fx_is_elementwise(value->op);
        bool fused = root == SEVERAL_GROUPS && is_cheap_to_recompute(value, usage);
        if (root >= 0 && (elementwise || tw_is_source(value))) {
            int operands = groups[root].operands - 1;
            if (elementwise || tw_is_reduction(value))
                operands += new_operands(value, users_group, root);
            fused = operands <= MOST_GROUP_OPERANDS && try_to_join(&groups[root], value);
            if (fused)
                groups[root].operands = operands;
            else if (!elementwise)
                cuts[(terms_of[i] ? terms_of[i] : narrowest_after(value, usage))->id] = true;
        }
        if (!fused) {
            root = i;
            groups[i] = (group){1, tensor_operands(value), tw_is_source(value)};
        }
        usage[i].stored = !fused;
        note_users_group(value, usage, root, users_group);
        for (int k = 0; k < value->in_count; k++)
            if (tw_is_reduction(value) || (fused && terms_of[i]))
                terms_of[value->in[k]->id] = tw_is_reduction(value) ? value->in[k] : terms_of[i];
    }
}

bool tw_concat_can_pack(const tw_fx *concat, int axis)
{
    for (int k = 0; axis == concat->axis && k < concat->in_count - 1; k++)
        if (concat->in[k]->shape.dims[axis] % 4)
            return false;
    return true;
}

/* The packing of `value`'s operand from which `packing` of the value itself comes for free. */
static int packing_before_movement(const tw_fx *value, int packing)
{
    if (packing < 0)
        return packing;
    const tw_shape *before = &value->in[0]->shape;
    int64_t bytes;
    tw_view view = tw_view_dense(&value->shape, packing, tw_order_row_major(), &bytes);
    switch (value->op) {
    case TW_FX_RESHAPE:
        return tw_view_reshape(&view, before, &view) ? view.packed : TW_WIDE;
    case TW_FX_TRANSPOSE:
        return value->perm[packing];
    case TW_FX_SLICE:
        return tw_view_slice(&view, value->start, value->step, &value->shape, &view) ? packing
                                                                                     : TW_WIDE;
    case TW_FX_EXPAND:
        return before->dims[packing] == value->shape.dims[packing] ? packing : TW_WIDE;
    case TW_FX_CONCAT:
        return tw_concat_can_pack(value, packing) ? packing : TW_WIDE;
    default:
        return packing == value->axis ? TW_PACKING_ANY : packing;
    }
}

static int packing_wanted_by(const tw_fx *user, int k, const tw_usage *usage)
{
    switch (user->op) {
    case TW_FX_CONV:
    case TW_FX_WINDOW_SUM:
    case TW_FX_WINDOW_MAX:
        return 1;
    case TW_FX_MATMUL:
        return user->shape.rank - 1 - k;
    default:
        return tw_fx_is_movement(user->op) && !(user->op == TW_FX_GATHER && k == 1)
                   ? packing_before_movement(user, usage[user->id].packing)
                   : TW_PACKING_ANY;
    }
}

static void note_use(tw_usage *usage, const tw_fx *user, int k)
{
    tw_usage *used = &usage[user->in[k]->id];
    int packing = packing_wanted_by(user, k, usage);
    if (packing >= 0 || used->packing == TW_PACKING_ANY)
        used->packing = packing;
    bool reversible = user->op == TW_FX_RESHAPE || user->op == TW_FX_TRANSPOSE;
    if (user->op == TW_FX_CONCAT || (reversible && used->user_count == 0))
        used->mover = user;
    else if (used->mover && used->mover->op != TW_FX_CONCAT)
        used->mover = NULL;
    used->user_count++;
    used->user = user;
}

tw_usage *tw_analyze_usage(tw_arena *arena, const tw_fx_graph *graph)
{
    tw_usage *usage = TW_NEW(arena, tw_usage, graph->value_count);
    for (int i = 0; i < graph->value_count; i++)
        usage[i] = (tw_usage){.packing = TW_PACKING_ANY, .port = -1};
    for (int port = graph->output_count - 1; port >= 0; port--)
        usage[graph->outputs[port].value->id].port = port;
    for (int i = graph->value_count - 1; i >= 0; i--)
        for (int k = 0; k < graph->values[i]->in_count; k++)
            note_use(usage, graph->values[i], k);
    tw_find_when_needed(graph, usage);
    bool *cuts = TW_NEW(arena, bool, graph->value_count);
    form_groups(arena, graph, usage, cuts);
    form_groups(arena, graph, usage, cuts); /* with the cuts that the first try asked for */
    return usage;
}

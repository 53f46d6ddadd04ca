/* If, Loop and Scan. A program has no branches or loops of the model's, so all are laid out flat.
 */
#include "ops/rewrites.h"

#include "passes/selections.h"

#include <math.h>

static tw_status add_body(tw_steps *s, const char *name, tw_step_inputs in, int count,
                          tw_tensor ***out, tw_error *err)
{
    TW_TRY(tw_step_subgraph(s, name, in, count, out, err));
    for (int i = 0; i < count; i++)
        TW_SUPPORT(!tw_selection_of(s, (*out)[i]).count,
                   "its %s gives a result whose length depends on the data", name);
    return TW_OK;
}

static tw_status choose(tw_steps *s, tw_tensor *condition, tw_tensor *yes, tw_tensor *no,
                        tw_tensor **out, tw_error *err)
{
    TW_SUPPORT(tw_shape_equal(&yes->shape, &no->shape), "its result may be %s or %s",
               tw_shape_format(&yes->shape).text, tw_shape_format(&no->shape).text);
    *out = tw_step_where(s, tw_step_reshape(s, condition, (tw_shape){0}), yes, no);
    return TW_OK;
}

static tw_status run_both_branches(tw_steps *s, tw_error *err)
{
    tw_tensor **yes, **no;
    int count = s->node->out_count;
    TW_TRY(add_body(s, "then_branch", (tw_step_inputs){0}, count, &yes, err));
    TW_TRY(add_body(s, "else_branch", (tw_step_inputs){0}, count, &no, err));
    for (int i = 0; i < count; i++)
        TW_TRY(choose(s, s->node->in[0], yes[i], no[i], &s->results[i], err));
    return TW_OK;
}

/* An If on a constant has become its branch already. */
static tw_status expand_if(tw_steps *s, tw_error *err)
{
    TW_TRY(tw_steps_require_device(s, err));
    return run_both_branches(s, err) == TW_OK ? TW_OK : tw_suggest_input_value(s->node->in[0], err);
}

/* What each round gives of the outputs that are stacked. */
typedef struct history {
    tw_tensor **rounds;
    int count;
} history;

static void record(tw_steps *s, history *histories, tw_tensor *const *values, int count)
{
    for (int i = 0; i < count; i++)
        *TW_PUSH(&s->graph->arena, histories[i].rounds, histories[i].count) = values[i];
}

static bool is_false(const tw_tensor *condition)
{
    return condition->data && tw_element(condition->dtype, condition->data, 0) == 0;
}

/* Once a computed condition is false, the rounds that are left change nothing. */
static tw_status expand_loop(tw_steps *s, tw_error *err)
{
    enum { COUNT, CONDITION, FIRST_CARRIED };
    const tw_node *node = s->node;
    int carried = (int)tw_max(node->in_count - FIRST_CARRIED, 0),
        stacked = node->out_count - carried;
    TW_REQUIRE(stacked >= 0, "it has fewer outputs than it carries");
    double most;
    TW_TRY(tw_read_number(node, COUNT, "number of rounds", INFINITY, &most, err));
    tw_tensor **in = TW_NEW(&s->graph->arena, tw_tensor *, FIRST_CARRIED + carried), **out;
    for (int i = CONDITION; i < node->in_count; i++) {
        in[i] = node->in[i];
        TW_REQUIRE(in[i] || i == CONDITION, "input %d is missing", i);
    }
    bool may_stop = in[CONDITION];
    in[CONDITION] = may_stop ? in[CONDITION] : tw_step_scalar(s, TW_BOOL, 1);
    TW_REQUIRE(tw_shape_count(&in[CONDITION]->shape) == 1, "its condition is not one element");
    history *histories = TW_NEW(&s->graph->arena, history, stacked);
    for (int round = 0; round < most && !is_false(in[CONDITION]); round++) {
        tw_tensor *goes_on = in[CONDITION];
        TW_SUPPORT(goes_on->data || (most <= TW_MOST_UNROLLED && !stacked),
                   "its number of rounds depends on the data");
        TW_TRY(goes_on->data ? TW_OK : tw_steps_require_device(s, err));
        TW_TRY(tw_steps_require_rounds(round + 1, err));
        in[COUNT] = tw_step_scalar(s, TW_INT64, round);
        TW_TRY(add_body(s, "body", (tw_step_inputs){in, FIRST_CARRIED + carried},
                        1 + node->out_count, &out, err));
        TW_REQUIRE(tw_shape_count(&out[0]->shape) == 1, "its condition is not one element");
        for (int i = may_stop ? CONDITION : FIRST_CARRIED; i < FIRST_CARRIED + carried; i++) {
            tw_tensor *next = out[i - CONDITION];
            if (i == CONDITION)
                next = tw_step_reshape(s, next, goes_on->shape);
            if (!goes_on->data)
                TW_TRY(choose(s, goes_on, next, in[i], &next, err));
            in[i] = next;
        }
        record(s, histories, out + 1 + carried, stacked);
    }
    for (int i = 0; i < carried; i++)
        tw_steps_give(s, i, in[FIRST_CARRIED + i]);
    for (int i = 0; i < stacked; i++) {
        TW_SUPPORT(histories[i].count, "it has no rounds, and so results with no elements");
        tw_step_inputs rounds = {histories[i].rounds, histories[i].count};
        tw_steps_give(s, carried + i, tw_step_stack(s, rounds, 0));
    }
    return TW_OK;
}

static int listed(const tw_node *node, const char *name, int index)
{
    const tw_attr *list = tw_attr_find(node, name, TW_ATTR_INTS);
    return list && index < list->count ? (int)tw_max(tw_min(list->ints[index], INT_MAX), INT_MIN)
                                       : 0;
}

static tw_status count_rounds(const tw_node *node, int carried, int64_t *rounds, tw_error *err)
{
    for (int i = 0; i < node->in_count; i++) {
        TW_REQUIRE(node->in[i], "input %d is missing", i);
        if (i < carried)
            continue;
        const tw_shape *shape = &node->in[i]->shape;
        int axis;
        TW_TRY(
            tw_resolve_axis(listed(node, "scan_input_axes", i - carried), shape->rank, &axis, err));
        TW_REQUIRE(i == carried || shape->dims[axis] == *rounds, "its inputs differ in length");
        *rounds = shape->dims[axis];
    }
    TW_SUPPORT(*rounds > 0, "it has no rounds");
    return tw_steps_require_rounds(*rounds, err);
}

static tw_status expand_scan(tw_steps *s, tw_error *err)
{
    const tw_node *node = s->node;
    int64_t scanned = tw_attr_int(node, "num_scan_inputs", 0), rounds = 0;
    TW_REQUIRE(scanned > 0 && scanned <= node->in_count &&
                   node->in_count - scanned <= node->out_count,
               "num_scan_inputs does not suit its inputs and outputs");
    int carried = node->in_count - (int)scanned, stacked = node->out_count - carried;
    TW_TRY(count_rounds(node, carried, &rounds, err));
    tw_tensor **in = tw_arena_copy(&s->graph->arena, node->in, node->in_count * sizeof *in), **out;
    history *histories = TW_NEW(&s->graph->arena, history, stacked);
    for (int64_t round = 0; round < rounds; round++) {
        for (int i = 0; i < scanned; i++) {
            int64_t at = listed(node, "scan_input_directions", i) ? rounds - 1 - round : round;
            in[carried + i] =
                tw_step_at(s, node->in[carried + i], listed(node, "scan_input_axes", i), at);
        }
        TW_TRY(
            add_body(s, "body", (tw_step_inputs){in, node->in_count}, node->out_count, &out, err));
        for (int i = 0; i < carried; i++)
            tw_steps_give(s, i, in[i] = out[i]);
        record(s, histories, out + carried, stacked);
    }
    for (int i = 0; i < stacked; i++) {
        int axis = listed(node, "scan_output_axes", i);
        tw_tensor *all = tw_step_stack(s, (tw_step_inputs){histories[i].rounds, (int)rounds}, axis);
        if (listed(node, "scan_output_directions", i))
            all = tw_step_strided(s, all, axis, -1, INT64_MIN, -1);
        tw_steps_give(s, carried + i, all);
    }
    return TW_OK;
}

/* These two take a plain tensor too, or no input at all. */
static tw_status expand_optional(tw_steps *s, tw_error *err)
{
    (void)err;
    tw_tensor *x = tw_node_input(s->node, 0);
    bool asks = tw_node_is(s->node, "OptionalHasElement");
    return tw_steps_give(s, 0, asks ? tw_step_scalar(s, TW_BOOL, x != NULL) : x);
}

const tw_op tw_ops_control[] = {
    {"OptionalGetElement", TW_REWRITTEN(1, 1, expand_optional), .traits = TW_OP_GIVES_OTHER_TYPE},
    {"OptionalHasElement", TW_REWRITTEN(0, 1, expand_optional), .traits = TW_OP_GIVES_BOOL},
    {"If", TW_REWRITTEN(1, 1, expand_if), .traits = TW_OP_GIVES_OTHER_TYPE},
    {"Loop", TW_REWRITTEN(0, INT_MAX, expand_loop), .traits = TW_OP_GIVES_OTHER_TYPE},
    {"Scan", TW_REWRITTEN(1, INT_MAX, expand_scan), .traits = TW_OP_GIVES_OTHER_TYPE},
    {0},
};

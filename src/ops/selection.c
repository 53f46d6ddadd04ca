/* NonZero and Compress on computed values, which give selections: see passes/selections.h. */
#include "ops/rewrites.h"

#include "passes/selections.h"

/* A Gather of single elements is slow, so up to this length every pair is compared. */
enum { SHORT_LIST = 2048 };

/* For each of `rows`, how many elements of a rising list are not above it. */
static tw_tensor *count_up_to(tw_steps *s, tw_tensor *rising, tw_tensor *rows)
{
    int64_t length = rising->shape.dims[0], reach = 1;
    if (length <= SHORT_LIST) {
        tw_tensor *is_short = tw_step_binary(s, "LessOrEqual", tw_step_column(s, rising, 1), rows);
        return tw_step_reduce(s, "ReduceSum", tw_step_cast(s, is_short, TW_INT64), 0);
    }
    while (reach < length)
        reach *= 2;
    rising = tw_step_pad(s, rising, 0, 0, reach - length, (double)length);
    tw_tensor *counts = tw_step_filled(s, TW_INT64, rows->shape, 0);
    for (int64_t stride = reach / 2; stride > 0; stride /= 2) {
        tw_tensor *tried = tw_step_number(s, "Add", counts, (double)stride - 1);
        tw_tensor *is_short =
            tw_step_binary(s, "LessOrEqual", tw_step_gather(s, rising, tried, 0), rows);
        counts = tw_step_where(s, is_short, tw_step_number(s, "Add", tried, 1), counts);
    }
    return counts;
}

/*
 * The places of the true elements of `truth`, in row-major order, and then zeros. The k-th is where
 * their running count passes k.
 */
static tw_tensor *true_places(tw_steps *s, tw_tensor *truth, tw_tensor **count)
{
    int64_t length = tw_shape_count(&truth->shape);
    tw_tensor *ones = tw_step_cast(s, tw_step_column(s, truth, 0), TW_INT64);
    tw_tensor *running = tw_step_binary(s, "CumSum", ones, tw_step_scalar(s, TW_INT64, 0));
    *count = tw_step_at(s, running, 0, length - 1);
    tw_tensor *rows = tw_step_positions(s, length, 0), *places = count_up_to(s, running, rows);
    return tw_step_mask(s, tw_step_binary(s, "Less", rows, *count), places, 0);
}

/* False in the rows that only pad a selection. */
static tw_tensor *truth_of(tw_steps *s, tw_tensor *x)
{
    tw_selected own = tw_selection_of(s, x);
    tw_tensor *truth = tw_step_cast(s, x, TW_BOOL);
    return own.count ? tw_step_binary(s, "And", truth, tw_step_is_real(s, x, own)) : truth;
}

tw_status tw_expand_nonzero(tw_steps *s, tw_error *err)
{
    tw_tensor *x = s->node->in[0], *count, *coordinates[TW_MAX_RANK];
    TW_TRY(tw_steps_require_device(s, err));
    TW_SUPPORT(x->shape.rank > 0, "its input is a scalar");
    tw_tensor *places = true_places(s, truth_of(s, x), &count);
    for (int axis = x->shape.rank - 1; axis > 0; axis--) {
        coordinates[axis] = tw_step_number(s, "Mod", places, (double)x->shape.dims[axis]);
        places = tw_step_number(s, "Div", places, (double)x->shape.dims[axis]);
    }
    coordinates[0] = places;
    tw_note_selection(s, s->node->out[0], (tw_selected){count, 1});
    return tw_steps_give(s, 0, tw_step_stack(s, (tw_step_inputs){coordinates, x->shape.rank}, 0));
}

static tw_status expand_compress(tw_steps *s, tw_error *err)
{
    tw_tensor *x = s->node->in[0], *condition = s->node->in[1], *places, *count;
    tw_selected own = tw_selection_of(s, x);
    bool has_axis = tw_attr_find(s->node, "axis", TW_ATTR_INT);
    int axis = 0;
    if (has_axis)
        TW_TRY(tw_read_axis(s->node, 0, &axis, err));
    else
        x = tw_step_column(s, x, 0);
    TW_REQUIRE(condition->shape.rank == 1 && s->node->out_count == 1 && s->node->out[0],
               "it takes a condition of rank 1, and has one output");
    TW_SUPPORT(!own.count || (own.axis == axis && tw_selection_of(s, condition).count),
               "its input is a selection, and its condition is not of the same rows");
    if (condition->data) {
        places = tw_step_column(s, tw_step_unary(s, "NonZero", condition), 0);
    } else {
        TW_TRY(tw_steps_require_device(s, err));
        condition = tw_step_slice(s, truth_of(s, condition), 0, 0, x->shape.dims[axis]);
        places = true_places(s, condition, &count);
        tw_note_selection(s, s->node->out[0], (tw_selected){count, axis});
    }
    return tw_steps_give(s, 0, tw_step_gather(s, x, places, axis));
}

const tw_op tw_ops_selection[] = {
    {"Compress", TW_REWRITTEN(2, 2, expand_compress), .traits = TW_OP_SELECTS},
    {0},
};

/* Moves that are rewritten as Slice, Pad and Gather. */
#include "ops/rewrites.h"

static tw_status expand_center_crop(tw_steps *s, tw_error *err)
{
    tw_tensor *x = s->node->in[0];
    const tw_shape shape = x->shape;
    const tw_attr *axes = tw_attr_find(s->node, "axes", TW_ATTR_INTS);
    tw_shape wanted;
    TW_TRY(tw_read_dims(s->node, 1, &wanted, err));
    TW_TRY(tw_check_size(&wanted, err));
    TW_REQUIRE(wanted.rank == (axes ? axes->count : shape.rank),
               "its shape does not suit its axes");
    for (int i = 0; i < wanted.rank; i++) {
        int axis;
        TW_TRY(tw_resolve_axis(axes ? axes->ints[i] : i, shape.rank, &axis, err));
        int64_t spare = shape.dims[axis] - wanted.dims[i];
        x = spare > 0 ? tw_step_slice(s, x, axis, spare / 2, spare / 2 + wanted.dims[i])
                      : tw_step_pad(s, x, axis, -spare / 2, -spare + spare / 2, 0);
    }
    return tw_steps_give(s, 0, x);
}

static tw_status expand_reversal(tw_steps *s, tw_error *err)
{
    tw_tensor *x = s->node->in[0];
    int rank = x->shape.rank, time, batch;
    TW_TRY(tw_resolve_axis(tw_attr_int(s->node, "time_axis", 0), rank, &time, err));
    TW_TRY(tw_resolve_axis(tw_attr_int(s->node, "batch_axis", 1), rank, &batch, err));
    tw_tensor *places = tw_step_positions(s, x->shape.dims[time], rank - 1 - time);
    tw_tensor *lengths = tw_step_column(s, s->node->in[1], rank - 1 - batch);
    tw_tensor *mirrored = tw_step_binary(s, "Sub", tw_step_number(s, "Sub", lengths, 1), places);
    places = tw_step_where(s, tw_step_binary(s, "Less", places, lengths), mirrored, places);
    return tw_steps_give(s, 0, tw_step_gather_along(s, x, places, time));
}

/* Each position of the cache asks which of the new ones, if any, lands on it. */
static tw_status expand_cache_update(tw_steps *s, tw_error *err)
{
    tw_tensor *cache = s->node->in[0], *update = s->node->in[1],
              *starts = tw_node_input(s->node, 2);
    int rank = cache->shape.rank, axis, is_circular;
    TW_TRY(tw_read_axis(s->node, -2, &axis, err));
    TW_TRY(tw_read_choice(s->node, "mode", TW_CHOICES("linear", "circular"), &is_circular, err));
    int64_t length = cache->shape.dims[axis], added = update->shape.dims[axis];
    TW_REQUIRE(axis > 0 && update->shape.rank == rank && added <= length,
               "its update does not suit its cache");
    if (added == 0)
        return tw_steps_give(s, 0, cache);
    tw_tensor *places = tw_step_positions(s, length, rank - 1 - axis);
    if (starts)
        places = tw_step_binary(s, "Sub", places, tw_step_column(s, starts, rank - 1));
    if (is_circular)
        places = tw_step_number(s, "Mod", places, (double)length);
    tw_tensor *inside = tw_step_clamp(s, places, 0, (double)added - 1);
    tw_tensor *is_new = tw_step_binary(s, "Equal", places, inside);
    update = added > 1 ? tw_step_gather_along(s, update, inside, axis) : update;
    return tw_steps_give(s, 0, tw_step_where(s, is_new, update, cache));
}

const tw_op tw_ops_rearrange[] = {
    {"CenterCropPad", TW_REWRITTEN(2, 2, expand_center_crop)},
    {"ReverseSequence", TW_REWRITTEN(2, 2, expand_reversal)},
    {"TensorScatter", TW_REWRITTEN(2, 3, expand_cache_update)},
    {0},
};

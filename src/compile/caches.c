#include "compile/caches.h"

#include "fixed/caches.h"

#include <inttypes.h>

/* Unused places end each line. So no transfer joins two lines, and they start in different banks.
 */
enum { SPARE_POSITIONS = 16 };

static const tw_fx *before_reshapes(const tw_fx *value)
{
    while (value->op == TW_FX_RESHAPE)
        value = value->in[0];
    return value;
}

/* The least position at which `user` reads its operand k. */
static int64_t read_from(const tw_fx *user, int k, const tw_fx *position)
{
    const tw_fx *test = user->op == TW_FX_SELECT && k == 1 ? before_reshapes(user->in[0]) : NULL;
    if (!test || test->op != TW_FX_LESS || !tw_is_number(test->in[0]) ||
        before_reshapes(test->in[1]) != position)
        return 0;
    return (int64_t)tw_fx_element(test->in[0], 0) + 1;
}

void tw_find_when_needed(const tw_fx_graph *graph, tw_usage *usage)
{
    const tw_fx_port *position = tw_fx_position(graph);
    if (!position)
        return;
    for (int i = 0; i < graph->value_count; i++)
        usage[i].needed_from = usage[i].port < 0 ? INT64_MAX : 0;
    for (int i = graph->value_count - 1; i >= 0; i--) {
        const tw_fx *user = graph->values[i];
        for (int k = 0; k < user->in_count; k++) {
            int64_t from = tw_max(usage[i].needed_from, read_from(user, k, position->value));
            tw_usage *operand = &usage[user->in[k]->id];
            operand->needed_from = tw_min(operand->needed_from, from);
        }
    }
}

void tw_place_cache(tw_plan *plan, const tw_fx_port *in, const tw_fx_port *out, tw_view *whole,
                    tw_view *end)
{
    int axis = in->cache_axis;
    tw_shape padded = in->value->shape;
    padded.dims[axis] += SPARE_POSITIONS;
    int64_t bytes;
    *whole = tw_view_dense(&padded, 1, tw_order_row_major(), &bytes);
    whole->shape = in->value->shape;
    tw_cache_layout *layout = TW_NEW(plan->arena, tw_cache_layout, 1);
    *layout = (tw_cache_layout){axis == 1, out->value->shape.dims[axis] == 1, whole->strides[axis],
                                whole->strides[axis - 1]};
    *end = *whole;
    end->shape = out->value->shape;

    /* Two buffers, since a frame stores nothing that it loads. */
    whole->buffer = tw_plan_add_buffer(plan, TW_BUFFER_CACHE, bytes);
    end->buffer = tw_plan_add_buffer(plan, TW_BUFFER_CACHE, bytes);
    whole->buffer->cache = end->buffer->cache = layout;
    whole->buffer->home = end->buffer->home = plan->cache_bytes;
    end->buffer->is_appended = true;
    if (tw_appends_bytes(end->buffer))
        end->packed = TW_WIDE;
    plan->cache_bytes += tw_room_for(bytes);
}

const char *tw_cache_start(const tw_code *code, const tw_planned_buffer *buffer)
{
    if (!buffer->is_appended)
        return TW_CACHES_SYMBOL;
    const tw_cache_layout *layout = buffer->cache;
    const char *start =
        tw_appends_bytes(buffer) ? TW_CACHES_SYMBOL " + (position & 3)" : TW_CACHES_SYMBOL;
    return tw_code_add(code, start, layout->is_packed ? "(position >> 2)" : "position",
                       layout->stride);
}

/* The outermost dimension of a load that stays within a line of a cache, or -1. */
static int clipped_dim(const tw_copy *copy)
{
    int dim = copy->buffer->cache && !copy->buffer->is_appended ? copy->dim_count - 1 : -1;
    while (dim >= 0 && copy->dims[dim].home_stride >= copy->buffer->cache->line)
        dim--;
    return dim;
}

const char *tw_copied_count(const tw_code *code, const tw_copy *copy, int dim, int factor)
{
    const tw_copy_dim *along = &copy->dims[dim];
    if (dim != clipped_dim(copy) || along->home_stride <= 0)
        return TW_TEXT(code, "%" PRId64, along->count * factor);
    const tw_cache_layout *layout = copy->buffer->cache;
    const char *filled = tw_code_add(
        code, "0", layout->is_packed ? "((position + 3) >> 2)" : "position", layout->stride);
    filled = tw_code_add(code, filled, NULL, -(copy->home % layout->line));
    const char *count = TW_TEXT(code, "tw_filled_count(%s, %" PRId64 ", %" PRId64 ")", filled,
                                along->home_stride, along->count);
    return tw_code_add(code, "0", count, factor);
}

const char *tw_safe_position(const tw_code *code, const tw_plan *plan)
{
    const tw_fx_graph *graph = plan->graph;
    const char *clamped =
        TW_TEXT(code, "tw_clamped_index(ports[%td], %" PRId64 ")",
                tw_fx_position(graph) - graph->inputs, tw_fx_last_position(graph) + 1);
    return tw_fx_new_rows(graph) > 1 ? TW_TEXT(code, "%s & -4", clamped) : clamped;
}

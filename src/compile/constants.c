#include "compile/constants.h"

#include <stdlib.h>
#include <string.h>

static bool is_stored(const tw_planned_buffer *buffer)
{
    return buffer->role == TW_BUFFER_CONSTANT && buffer->uses;
}

/* As a dictionary has them, but that a word comes before its own beginnings. */
static int by_contents(const void *left, const void *right)
{
    const tw_planned_buffer *a = *(tw_planned_buffer *const *)left;
    const tw_planned_buffer *b = *(tw_planned_buffer *const *)right;
    int order = memcmp(a->data, b->data, tw_min(a->bytes, b->bytes));
    return order ? order : (a->bytes < b->bytes) - (a->bytes > b->bytes);
}

static bool starts_with(const tw_planned_buffer *whole, const tw_planned_buffer *start)
{
    return start->bytes <= whole->bytes && !memcmp(whole->data, start->data, start->bytes);
}

void tw_share_constants(tw_plan *const *plans, int count)
{
    tw_planned_buffer **all = NULL;
    int all_count = 0;
    for (int i = 0; i < count; i++)
        for (int k = 0; k < plans[i]->buffer_count; k++)
            if (is_stored(plans[i]->buffers[k]))
                *TW_PUSH(plans[0]->arena, all, all_count) = plans[i]->buffers[k];
    if (all)
        qsort(all, all_count, sizeof *all, by_contents);

    int64_t bytes = 0;
    for (int i = 0; i < all_count; i++) {
        bool is_shared = i > 0 && starts_with(all[i - 1], all[i]);
        all[i]->home = is_shared ? all[i - 1]->home : bytes;
        bytes += is_shared ? 0 : tw_round_up(all[i]->bytes, TW_BUFFER_ALIGNMENT);
    }
    for (int i = 0; i < count; i++)
        plans[i]->constant_bytes = bytes;
}

const uint8_t *tw_join_constants(tw_plan *const *plans, int count)
{
    uint8_t *bytes = TW_NEW(plans[0]->arena, uint8_t, plans[0]->constant_bytes + 1);
    for (int i = 0; i < count; i++)
        for (int k = 0; k < plans[i]->buffer_count; k++) {
            const tw_planned_buffer *buffer = plans[i]->buffers[k];
            if (is_stored(buffer))
                memcpy(bytes + buffer->home, buffer->data, buffer->bytes);
        }
    return bytes;
}

/* Shares L2 between the buffers that stay in it and the blocks that kernels stage others in. */
#include "compile/custom.h"
#include "compile/passes.h"

#include <inttypes.h>
#include <stdlib.h>

/* Blocks are placed in cells, so that the time for each does not grow with the network. */
enum { MOST_CELLS = 4096, KERNELS_BETWEEN_REPORTS = 256 };

/* One part in so many of L2 is kept for blocks. It is doubled until every kernel fits. */
enum { FIRST_PARTS = 16 };

typedef struct cells {
    int64_t bytes, count;
    int *free_at; /* the kernel after the last one that uses each */
    int *window;
} cells;

static cells divide_l2(const tw_plan *plan)
{
    int64_t usable = tw_usable_l2_bytes(plan);
    cells l2 = {.bytes = tw_round_up(tw_ceil_div(usable, MOST_CELLS), TW_BUFFER_ALIGNMENT)};
    l2.count = usable / l2.bytes;
    l2.free_at = TW_NEW(plan->arena, int, l2.count);
    l2.window = TW_NEW(plan->arena, int, l2.count);
    return l2;
}

/* A custom op's scratch memory is the block of the kernel before it. */
static bool fit_kernel(tw_planned_kernel *kernel, const tw_hardware *hw, int64_t room)
{
    int64_t scratch = kernel->call ? kernel->call->scratch_bytes : 0;
    if (scratch > room || !tw_choose_tiling(kernel, hw, room))
        return false;
    kernel->block_bytes = tw_max(kernel->block_bytes, scratch);
    return true;
}

/* For each kernel, the end of the highest buffer that is alive in L2 during it. */
static int64_t *buffer_tops(const tw_plan *plan)
{
    int64_t *tops = TW_NEW(plan->arena, int64_t, plan->kernel_count);
    for (int kernel = 0; kernel < plan->kernel_count; kernel++)
        tops[kernel] = plan->kept_bytes;
    for (int i = 0; i < plan->buffer_count; i++) {
        const tw_planned_buffer *buffer = plan->buffers[i];
        for (int kernel = buffer->first_use; buffer->resident && kernel <= buffer->last_use;
             kernel++)
            tops[kernel] = tw_max(tops[kernel], buffer->address + tw_room_for(buffer->bytes));
    }
    return tops;
}

/* Gives in `misfit` the first kernel that has no tiling, or else the number of kernels. */
static tw_status try_to_tile(tw_plan *plan, int *misfit, const tw_observer *observer, tw_error *err)
{
    const cells l2 = divide_l2(plan);
    const int64_t *tops = buffer_tops(plan);
    tw_hardware hw = *plan->hw;
    hw.cores = plan->cores;
    int first = plan->kernel_count;
    for (int start = 0; start < first; start += KERNELS_BETWEEN_REPORTS) {
        TW_TRY(tw_progress(observer, "compile", start, plan->kernel_count, err));
        int end = (int)tw_min(start + KERNELS_BETWEEN_REPORTS, plan->kernel_count);
#pragma omp parallel for schedule(dynamic) reduction(min : first)
        for (int i = start; i < end; i++) {
            int64_t room = (l2.count - tw_ceil_div(tops[i], l2.bytes)) * l2.bytes;
            if (!fit_kernel(plan->kernels[i], &hw, room) && i < first)
                first = i;
        }
    }
    *misfit = first;
    return TW_OK;
}

static int latest_in(const cells *l2, int64_t address, int64_t bytes)
{
    int latest = 0;
    for (int64_t cell = address / l2->bytes; cell * l2->bytes < address + bytes; cell++)
        latest = (int)tw_max(latest, l2->free_at[cell]);
    return latest;
}

static void occupy(cells *l2, int64_t address, int64_t bytes, int last_kernel)
{
    for (int64_t cell = address / l2->bytes; cell * l2->bytes < address + bytes; cell++)
        l2->free_at[cell] = (int)tw_max(l2->free_at[cell], last_kernel + 1);
}

/* The highest of the places that have been free for longest: loads can start soonest there. */
static int64_t longest_free(const cells *l2, int64_t bytes)
{
    int64_t width = tw_ceil_div(bytes, l2->bytes), best = 0;
    int earliest = INT32_MAX, head = 0, tail = 0;
    for (int cell = 0; cell < l2->count; cell++) {
        while (tail > head && l2->free_at[l2->window[tail - 1]] <= l2->free_at[cell])
            tail--;
        l2->window[tail++] = cell;
        head += l2->window[head] <= cell - width;
        if (cell + 1 >= width && l2->free_at[l2->window[head]] <= earliest) {
            earliest = l2->free_at[l2->window[head]];
            best = cell + 1 - width;
        }
    }
    return best * l2->bytes;
}

static int by_freedom(const void *left, const void *right)
{
    const tw_staging_slot *a = left, *b = right;
    return a->free_at != b->free_at ? a->free_at - b->free_at : (int)(a->address - b->address);
}

static void order_slots(const tw_plan *plan, const cells *l2, int64_t address, tw_operand *o)
{
    o->slot_order = TW_NEW(plan->arena, tw_staging_slot, o->slots);
    for (int64_t i = 0; i < o->slots; i++, address += o->slot_bytes)
        o->slot_order[i] = (tw_staging_slot){address, latest_in(l2, address, o->slot_bytes)};
    qsort(o->slot_order, o->slots, sizeof *o->slot_order, by_freedom);
}

static void place_blocks(const tw_plan *plan, cells *l2)
{
    occupy(l2, 0, plan->kept_bytes, plan->kernel_count);
    for (int i = 0; i < plan->kernel_count; i++) {
        tw_planned_kernel *kernel = plan->kernels[i];
        tw_operand *end = tw_operands_end(kernel);
        for (const tw_operand *o = kernel->operands; o < end; o++)
            if (o->buffer->resident)
                occupy(l2, o->buffer->address, tw_room_for(o->buffer->bytes), o->buffer->last_use);
        if (!kernel->block_bytes)
            continue;
        kernel->block_address = longest_free(l2, kernel->block_bytes);
        for (tw_operand *o = kernel->operands; o < end; o++)
            if (tw_operand_is_staged(o))
                order_slots(plan, l2, kernel->block_address + o->block_offset, o);
        occupy(l2, kernel->block_address, kernel->block_bytes, i);
    }
}

/* Counts a slot from when it may be filled, and so includes what is fetched ahead. */
static void measure_occupancy(const tw_plan *plan)
{
    int64_t *changes = TW_NEW(plan->arena, int64_t, plan->kernel_count + 1);
    for (int i = 0; i < plan->buffer_count; i++) {
        const tw_planned_buffer *buffer = plan->buffers[i];
        if (buffer->resident && buffer->role == TW_BUFFER_TEMPORARY) {
            changes[buffer->first_use + tw_takes_place(buffer)] += tw_room_for(buffer->bytes);
            changes[buffer->last_use + 1] -= tw_room_for(buffer->bytes);
        }
    }
    int loading_from = 0; /* loads keep their order */
    for (int i = 0; i < plan->kernel_count; i++) {
        const tw_planned_kernel *kernel = plan->kernels[i];
        int latest = loading_from;
        for (int k = 0; k < kernel->operand_count; k++) {
            const tw_operand *o = &kernel->operands[k];
            if (!tw_operand_is_staged(o))
                continue;
            bool comes_late =
                o->role == TW_OPERAND_OUTPUT || o->buffer->role == TW_BUFFER_TEMPORARY;
            int from = i;
            for (int64_t slot = 0; slot < o->slots; slot++) {
                from = comes_late ? i : (int)tw_max(o->slot_order[slot].free_at, loading_from);
                changes[from] += o->slot_bytes;
            }
            changes[i + 1] -= o->slots * o->slot_bytes;
            latest = o->role == TW_OPERAND_OUTPUT ? latest : (int)tw_max(latest, from);
        }
        loading_from = latest;
        int64_t scratch = kernel->call ? kernel->block_bytes : 0;
        for (int k = 0; scratch && k < kernel->operand_count; k++)
            scratch -= kernel->operands[k].slots * kernel->operands[k].slot_bytes;
        changes[i] += tw_max(scratch, 0);
        changes[i + 1] -= tw_max(scratch, 0);
    }
    int64_t bytes = tw_stack_bytes(plan) + plan->kept_bytes;
    for (int i = 0; i < plan->kernel_count; i++)
        plan->kernels[i]->l2_bytes = bytes += changes[i];
}

void tw_place_blocks(tw_plan *plan)
{
    cells l2 = divide_l2(plan);
    place_blocks(plan, &l2);
    measure_occupancy(plan);
}

static void place_beside_blocks(tw_plan *plan, int parts)
{
    cells l2 = divide_l2(plan);
    tw_place_buffers_under(plan, (l2.count - l2.count / parts) * l2.bytes);
}

void tw_place_buffers(tw_plan *plan)
{
    place_beside_blocks(plan, FIRST_PARTS);
}

tw_status tw_tile_kernels(tw_plan *plan, const tw_observer *observer, tw_error *err)
{
    int misfit;
    TW_TRY(try_to_tile(plan, &misfit, observer, err));
    for (int parts = FIRST_PARTS / 2; misfit < plan->kernel_count && parts >= 1; parts /= 2) {
        place_beside_blocks(plan, parts);
        TW_TRY(try_to_tile(plan, &misfit, observer, err));
    }
    if (misfit == plan->kernel_count)
        return TW_OK;
    return tw_fail(err, TW_ERROR_UNSUPPORTED,
                   "node '%s': %s does not fit --ocm-size %" PRId64
                   ", of which stacks take %" PRId64 " bytes",
                   tw_plan_origin_name(plan, plan->kernels[misfit]->origin),
                   plan->kernels[misfit]->call ? "its scratch memory" : "even its smallest tile",
                   plan->hw->ocm_bytes, tw_stack_bytes(plan));
}

#include "compile/copies.h"

#include "compile/bands.h"
#include "compile/caches.h"

#include <stdlib.h>
#include <string.h>

typedef struct lister {
    const tw_plan *plan;
    tw_copies copies;
    int *first_runs;     /* of each kernel */
    int *last_stores;    /* to each buffer, counted from 1 */
    int *earlier_stores; /* for each store, the one before it to the same buffer, likewise */
    int earlier_count;
} lister;

/* How far an operand has got through its slots. */
typedef struct rotation {
    tw_operand_box box;
    int64_t boxes;
    int *free_at; /* for each slot, the run after the last that used it */
} rotation;

typedef struct span {
    int64_t from, to;
} span;

/* What a copy touches in its buffer, when addresses that differ by a `period` count as one. */
static span span_of(const tw_copy *copy, int64_t period)
{
    span s = {copy->home, copy->home + copy->element_bytes};
    for (const tw_copy_dim *dim = copy->dims; dim < copy->dims + copy->dim_count; dim++) {
        if (period && dim->home_stride % period == 0)
            continue;
        int64_t reach = (dim->count - 1) * dim->home_stride;
        s.from += tw_min(reach, 0);
        s.to += tw_max(reach, 0);
    }
    int64_t whole_periods = period ? s.from / period * period : 0;
    return (span){s.from - whole_periods, s.to - whole_periods};
}

static bool are_apart(const tw_copy *a, const tw_copy *b, int64_t period)
{
    span x = span_of(a, period), y = span_of(b, period);
    bool wraps = period && (x.to > period || y.to > period);
    return !wraps && (x.to <= y.from || y.to <= x.from);
}

/* Bands of rows interleave channel by channel, so comparing their ends is not enough. */
static bool may_overlap(const tw_copy *load, const tw_copy *store)
{
    for (int d = 1; d < load->dim_count; d++)
        if (are_apart(load, store, llabs(load->dims[d].home_stride)))
            return false;
    return !are_apart(load, store, 0);
}

static void add_load(lister *l, tw_copy load)
{
    tw_copies *c = &l->copies;
    load.after = l->last_stores[load.buffer->id] - 1;
    int kernel = c->runs[load.run].kernel;
    while (load.after >= 0 && (c->runs[c->stores[load.after].run].kernel == kernel ||
                               !may_overlap(&load, &c->stores[load.after])))
        load.after = l->earlier_stores[load.after] - 1;
    load.ready = (int)tw_max(load.ready, l->first_runs[load.buffer->ready_at]);
    if (load.after >= 0)
        load.ready = (int)tw_max(load.ready, c->stores[load.after].run + 1);
    *TW_PUSH(l->plan->arena, c->loads, c->load_count) = load;
}

static void add_store(lister *l, tw_copy store)
{
    tw_copies *c = &l->copies;
    *TW_PUSH(l->plan->arena, c->stores, c->store_count) = store;
    *TW_PUSH(l->plan->arena, l->earlier_stores, l->earlier_count) =
        l->last_stores[store.buffer->id];
    l->last_stores[store.buffer->id] = c->store_count;
}

/* Dimensions that one transfer has no room for become several transfers. */
static void add_copies(lister *l, tw_copy copy, const tw_copy_dim *dims, int dim_count, bool stores)
{
    if (dim_count <= TW_DESCRIPTOR_DIMS) {
        memcpy(copy.dims, dims, dim_count * sizeof *dims);
        copy.dim_count = dim_count;
        if (stores)
            add_store(l, copy);
        else
            add_load(l, copy);
        return;
    }
    const tw_copy_dim *outer = &dims[dim_count - 1];
    for (int64_t i = 0; i < outer->count; i++) {
        add_copies(l, copy, dims, dim_count - 1, stores);
        copy.home += outer->home_stride;
        copy.l2 += outer->l2_stride;
    }
}

/* `copy` comes with its run, when it is ready, and the L2 address of coordinate 0. */
static void copy_box(lister *l, const tw_planned_kernel *kernel, const tw_operand *operand,
                     const tw_operand_box *box, tw_copy copy)
{
    int order[TW_MAX_RANK], dim_count = 0;
    tw_copy_dim dims[TW_MAX_RANK] = {{1, 4, 4}};
    tw_dims_inside_out(operand, order);
    copy.buffer = operand->buffer;
    copy.element_bytes = tw_appends_bytes(operand->buffer) ? 1 : tw_element_bytes(operand);
    copy.home = operand->offset;
    for (int i = 0; i < operand->dim_count; i++) {
        const tw_dim *dim = &operand->dims[order[i]];
        tw_copy_dim next = {box->count[order[i]], dim->home_stride, dim->stride};
        if (next.count == 0)
            return;
        copy.home += box->start[order[i]] * dim->home_stride;
        copy.l2 += box->start[order[i]] * dim->stride;
        if (next.count == 1 || !dim->home_stride)
            continue;
        if (i == 0 && tw_keeps_gaps(kernel, operand, dim))
            next = (tw_copy_dim){(next.count - 1) * dim->home_stride / 4 + 1, 4, 4};
        tw_copy_dim *last = &dims[tw_max(dim_count - 1, 0)];
        if (dim_count && next.home_stride == last->count * last->home_stride &&
            next.l2_stride == last->count * last->l2_stride)
            last->count *= next.count;
        else
            dims[dim_count++] = next;
    }
    copy.l2_end = copy.l2 + copy.element_bytes;
    for (int d = 0; d < dim_count; d++)
        copy.l2_end += (dims[d].count - 1) * dims[d].l2_stride;
    add_copies(l, copy, dims, (int)tw_max(dim_count, 1), operand->role == TW_OPERAND_OUTPUT);
}

static void stage_operand(lister *l, const tw_planned_kernel *kernel, int index,
                          const tw_band *band, rotation *r)
{
    const tw_operand *operand = &kernel->operands[index];
    int run_index = l->copies.run_count - 1;
    tw_kernel_call *run = &l->copies.runs[run_index];
    tw_operand_box box = tw_box_between(kernel, operand, band->start, band->end);
    bool is_new = r->boxes == 0 || memcmp(&box, &r->box, sizeof box) != 0;
    r->box = box;
    r->boxes += is_new;

    int64_t slot = (r->boxes - 1) % operand->slots;
    int64_t address = operand->slot_order[slot].address;
    tw_copy copy = {.l2 = address, .run = run_index};
    for (int d = 0; d < operand->dim_count; d++)
        copy.l2 -= box.start[d] * operand->dims[d].stride;
    run->addresses[index] = copy.l2;
    copy.ready = (int)tw_max(r->free_at[slot], l->first_runs[operand->slot_order[slot].free_at]);
    r->free_at[slot] = run_index + 1;

    if (operand->role != TW_OPERAND_OUTPUT) {
        if (is_new)
            copy_box(l, kernel, operand, &box, copy);
        return;
    }
    run->written_from = address;
    run->written_to = address + operand->slot_bytes;
    if (band->last % tw_part_count(kernel) == 0) {
        box = tw_box_between(kernel, operand, band->fresh, band->end);
        copy_box(l, kernel, operand, &box, copy);
    }
}

static void add_run(lister *l, int kernel_index, const tw_band *band, rotation *rotations)
{
    const tw_planned_kernel *kernel = l->plan->kernels[kernel_index];
    const tw_planned_buffer *output = tw_kernel_output(kernel)->buffer;
    tw_kernel_call *run = TW_PUSH(l->plan->arena, l->copies.runs, l->copies.run_count);
    *run = (tw_kernel_call){kernel_index,    band->first,
                            band->last,      TW_NEW(l->plan->arena, int64_t, kernel->operand_count),
                            output->address, output->address + output->bytes};

    /* Constants wait for no store, so they go first. */
    for (int constants = 1; constants >= 0; constants--)
        for (int i = 0; i < kernel->operand_count; i++) {
            const tw_operand *operand = &kernel->operands[i];
            if (!tw_operand_is_staged(operand))
                run->addresses[i] = operand->buffer->address + operand->offset;
            else if ((operand->buffer->role == TW_BUFFER_CONSTANT) == constants)
                stage_operand(l, kernel, i, band, &rotations[i]);
        }
}

tw_copies tw_list_copies(const tw_plan *plan)
{
    lister l = {.plan = plan,
                .first_runs = TW_NEW(plan->arena, int, plan->kernel_count),
                .last_stores = TW_NEW(plan->arena, int, plan->buffer_count)};
    for (int i = 0; i < plan->kernel_count; i++) {
        const tw_planned_kernel *kernel = plan->kernels[i];
        rotation *rotations = TW_NEW(plan->arena, rotation, kernel->operand_count);
        for (int k = 0; k < kernel->operand_count; k++)
            rotations[k].free_at = TW_NEW(plan->arena, int, kernel->operands[k].slots);
        l.first_runs[i] = l.copies.run_count;
        for (int64_t index = 0; index < tw_band_count(kernel); index++) {
            tw_band band = tw_band_at(kernel, index);
            add_run(&l, i, &band, rotations);
        }
    }
    return l.copies;
}

/* Which buffers stay in L2 and where, and where the others lie in external memory. */
#include "compile/passes.h"
#include "compile/states.h"

#include <stdlib.h>
#include <string.h>

enum {
    SMALLEST_SHARE_IN_PLACE = 8,
    SMALLEST_SHARE_THAT_MATTERS = 16,
    MOST_TRIALS = 1500,
    MOST_TRIAL_WORK = 4000000
};

typedef struct buffers {
    tw_planned_buffer **items;
    int count;
} buffers;

static int compare(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

#define BUFFER(pointer) (*(const tw_planned_buffer *const *)(pointer))

static int by_address(const void *a, const void *b)
{
    return compare(BUFFER(a)->address, BUFFER(b)->address);
}

/* The large ones first pack most tightly. */
static int by_size(const void *a, const void *b)
{
    int order = compare(BUFFER(b)->bytes, BUFFER(a)->bytes);
    return order ? order : BUFFER(a)->id - BUFFER(b)->id;
}

/* The busy ones first save most traffic for the room that they take. */
static int by_busyness(const void *a, const void *b)
{
    const tw_planned_buffer *x = BUFFER(a), *y = BUFFER(b);
    int order = compare((int64_t)y->uses * (x->last_use - x->first_use + 1),
                        (int64_t)x->uses * (y->last_use - y->first_use + 1));
    return order ? order : by_size(a, b);
}

/* The placed buffers that are alive with this one, by address. */
static buffers alive_with(const buffers *alive, const tw_planned_buffer *buffer,
                          tw_planned_buffer **room)
{
    buffers others = {room, 0};
    for (int kernel = buffer->first_use; kernel <= buffer->last_use; kernel++)
        for (int i = 0; i < alive[kernel].count; i++)
            if (kernel == buffer->first_use || alive[kernel].items[i]->first_use == kernel)
                others.items[others.count++] = alive[kernel].items[i];
    qsort(others.items, others.count, sizeof *others.items, by_address);
    return others;
}

/* The lowest gap from `address` on. A partner that starts exactly there is not in the way. */
static int64_t lowest_gap(buffers others, const tw_planned_buffer *buffer, int64_t address,
                          bool shares)
{
    int64_t from = address;
    for (int i = 0; i < others.count; i++) {
        const tw_planned_buffer *other = others.items[i];
        bool is_partner = other == buffer->predecessor || other == buffer->successor;
        if (address + tw_room_for(buffer->bytes) <= other->address)
            break;
        if (!shares || !is_partner || other->address != from)
            address = tw_max(address, other->address + tw_room_for(other->bytes));
    }
    return address;
}

/* Working in place costs a few cycles a step, so only large buffers do. */
static int64_t choose_address(buffers others, const tw_planned_buffer *buffer, int64_t limit)
{
    for (int i = 0; buffer->bytes > limit / SMALLEST_SHARE_IN_PLACE && i < others.count; i++) {
        const tw_planned_buffer *other = others.items[i];
        if ((other == buffer->predecessor || other == buffer->successor) &&
            lowest_gap(others, buffer, other->address, true) == other->address)
            return other->address;
    }
    return lowest_gap(others, buffer, 0, false);
}

typedef struct packer {
    int kernel_count;
    buffers list;   /* in the order in which they get a place */
    buffers *alive; /* the placed ones, for each kernel */
    tw_planned_buffer **others;
    int64_t lifetimes; /* summed */
} packer;

static packer open_packer(const tw_plan *plan, int kernel_count)
{
    packer p = {kernel_count,
                {TW_NEW(plan->arena, tw_planned_buffer *, plan->buffer_count), 0},
                TW_NEW(plan->arena, buffers, kernel_count),
                TW_NEW(plan->arena, tw_planned_buffer *, plan->buffer_count),
                0};
    for (int i = 0; i < plan->buffer_count; i++) {
        tw_planned_buffer *buffer = plan->buffers[i];
        if (buffer->role != TW_BUFFER_TEMPORARY || !buffer->uses || buffer->resident)
            continue;
        p.list.items[p.list.count++] = buffer;
        for (int kernel = buffer->first_use; kernel <= buffer->last_use; kernel++)
            p.alive[kernel].count++;
    }
    for (int kernel = 0; kernel < kernel_count; kernel++) {
        p.alive[kernel].items = TW_NEW(plan->arena, tw_planned_buffer *, p.alive[kernel].count);
        p.lifetimes += p.alive[kernel].count;
    }
    return p;
}

/* Marks as resident those that fit under `limit`. Returns the traffic that the others cause. */
static int64_t pack(const packer *p, int64_t limit)
{
    int64_t traffic = 0;
    for (int kernel = 0; kernel < p->kernel_count; kernel++)
        p->alive[kernel].count = 0;
    for (int i = 0; i < p->list.count; i++) {
        tw_planned_buffer *buffer = p->list.items[i];
        buffer->address = choose_address(alive_with(p->alive, buffer, p->others), buffer, limit);
        buffer->resident = buffer->address + tw_room_for(buffer->bytes) <= limit;
        traffic += buffer->resident ? 0 : buffer->bytes * buffer->uses;
        for (int kernel = buffer->first_use; buffer->resident && kernel <= buffer->last_use;
             kernel++)
            p->alive[kernel].items[p->alive[kernel].count++] = buffer;
    }
    return traffic;
}

static int64_t pack_in_order(const packer *p, int (*order)(const void *, const void *),
                             int64_t limit)
{
    qsort(p->list.items, p->list.count, sizeof *p->list.items, order);
    return pack(p, limit);
}

static void move_in_list(buffers list, int from, int to)
{
    tw_planned_buffer *moved = list.items[from];
    for (int step = to > from ? 1 : -1; from != to; from += step)
        list.items[from] = list.items[from + step];
    list.items[to] = moved;
}

/* Seeded, so that every host makes the same program. */
static int draw(uint64_t *state, int count)
{
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (int)((*state >> 33) % (uint64_t)count);
}

/* Of the buffers that are large enough to decide what fits. */
static int draw_place(const packer *p, uint64_t *state, int64_t limit)
{
    int place = 0;
    for (int tries = 0; tries < p->list.count; tries++) {
        place = draw(state, p->list.count);
        if (p->list.items[place]->bytes > limit / SMALLEST_SHARE_THAT_MATTERS)
            break;
    }
    return place;
}

/* No fixed order packs well everywhere, so the best is changed at random while it is no worse. */
static void choose_residents(const tw_plan *plan, int64_t limit)
{
    packer p = open_packer(plan, plan->kernel_count);
    int64_t least = pack_in_order(&p, by_size, limit);
    if (least == 0)
        return;
    int64_t busy_first = pack_in_order(&p, by_busyness, limit);
    least = busy_first < least ? busy_first : pack_in_order(&p, by_size, limit);

    uint64_t state = 0;
    int64_t trials = tw_min(MOST_TRIALS, MOST_TRIAL_WORK / p.lifetimes);
    for (int trial = 0; least > 0 && trial < trials; trial++) {
        int from = draw_place(&p, &state, limit), to = draw_place(&p, &state, limit);
        move_in_list(p.list, from, to);
        int64_t traffic = pack(&p, limit);
        if (traffic <= least)
            least = traffic;
        else
            move_in_list(p.list, to, from);
    }
    pack(&p, limit);
}

void tw_place_buffers_outside(tw_plan *plan, int kernel_count)
{
    packer p = open_packer(plan, kernel_count);
    buffers spilled = p.list;
    pack_in_order(&p, by_size, INT64_MAX);
    plan->scratch_bytes = plan->constant_bytes = 0;
    for (int i = 0; i < spilled.count; i++) {
        tw_planned_buffer *buffer = spilled.items[i];
        buffer->resident = false;
        buffer->home = buffer->address;
        plan->scratch_bytes =
            tw_max(plan->scratch_bytes, buffer->address + tw_room_for(buffer->bytes));
    }
    for (int i = 0; i < plan->buffer_count; i++) {
        tw_planned_buffer *buffer = plan->buffers[i];
        if (buffer->role == TW_BUFFER_CONSTANT && buffer->uses) {
            buffer->home = plan->constant_bytes;
            plan->constant_bytes += tw_round_up(buffer->bytes, TW_BUFFER_ALIGNMENT);
        }
    }
}

/*
 * Keeps states, and in steady state constants, from frame to frame, below the temporaries. States
 * come first, and then the earliest constants, since later ones have the layers before them to
 * arrive behind. Returns the bytes that they take.
 */
static int64_t keep_between_frames(const tw_plan *plan, int64_t limit)
{
    int64_t top = 0, kept = 0;
    for (int i = 0; i < plan->buffer_count; i++)
        if (plan->buffers[i]->resident)
            top = tw_max(top, plan->buffers[i]->address + tw_room_for(plan->buffers[i]->bytes));
    for (int i = 0; i < plan->buffer_count; i++) {
        tw_planned_buffer *buffer = plan->buffers[i];
        bool lasts = buffer->role == TW_BUFFER_STATE ||
                     (buffer->role == TW_BUFFER_CONSTANT && buffer->uses && plan->steady_state);
        if (lasts && top + kept + tw_room_for(buffer->bytes) <= limit) {
            buffer->resident = true;
            buffer->address = kept;
            kept += tw_room_for(buffer->bytes);
        }
    }
    for (int i = 0; i < plan->buffer_count; i++)
        plan->buffers[i]->address += plan->buffers[i]->role == TW_BUFFER_TEMPORARY ? kept : 0;
    return kept;
}

static bool is_whole_temporary(const tw_operand *operand)
{
    return operand->buffer->role == TW_BUFFER_TEMPORARY &&
           tw_operand_bytes(operand) == operand->buffer->bytes;
}

static bool lie_alike(const tw_operand *a, const tw_operand *b)
{
    bool alike = a->offset == b->offset && a->dim_count == b->dim_count;
    for (int d = 0; alike && d < a->dim_count; d++)
        alike = a->dims[d].home_stride == b->dims[d].home_stride &&
                a->dims[d].extent == b->dims[d].extent &&
                !memcmp(a->dims[d].step, b->dims[d].step, sizeof a->dims[d].step);
    return alike;
}

static void find_predecessor(const tw_planned_kernel *kernel, int index)
{
    const tw_operand *output = tw_kernel_output(kernel);
    for (const tw_operand *o = kernel->operands; is_whole_temporary(output) && o < output; o++) {
        int readers = 0;
        for (const tw_operand *other = kernel->operands; other <= output; other++)
            readers += other->buffer == o->buffer;
        if (o->role == TW_OPERAND_INPUT && o->buffer->last_use == index && readers == 1 &&
            is_whole_temporary(o) && lie_alike(o, output)) {
            output->buffer->predecessor = o->buffer;
            o->buffer->successor = output->buffer;
            return;
        }
    }
}

void tw_place_buffers_under(tw_plan *plan, int64_t limit)
{
    for (int i = 0; i < plan->kernel_count; i++)
        find_predecessor(plan->kernels[i], i);
    for (int i = 0; i < plan->buffer_count; i++)
        plan->buffers[i]->resident = false;
    choose_residents(plan, limit);
    tw_place_buffers_outside(plan, plan->kernel_count);
    /* A launch may write on the stacks that it gives the cores, before they leave them. */
    const tw_hardware *hw = plan->hw;
    limit = tw_min(limit, hw->ocm_bytes - hw->cores * TW_STACK_BYTES(tw_hardware_pes(hw)));
    plan->kept_bytes = keep_between_frames(plan, limit);
    for (int i = 0; !plan->cache_bytes && i < plan->state_count; i++) {
        tw_planned_buffer *buffer = plan->states[i].buffer;
        buffer->home = plan->scratch_bytes;
        plan->scratch_bytes += buffer->resident ? 0 : tw_room_for(buffer->bytes);
    }
}

/*
 * Each unfinished transfer keeps the ranges of addresses that it spans. Only when something else
 * falls within one is a bitmap of its bytes drawn, to decide exactly.
 */
#include "sim/races.h"

#include "sim/hazards.h"

#include <stdio.h>
#include <stdlib.h>

/* A side in the halo has bytes in LRM as well as in the ring. */
enum { FOOTPRINTS = 3, SLOTS = TW_QUEUE_DEPTH + 1 };

typedef struct footprint {
    tw_address_range range;
    tw_side side;
    uint64_t *bits; /* bit 0 is for the start of the range, rounded down to 64 */
} footprint;

typedef struct pending {
    tw_dma dma;
    uint32_t pc, reported_pc;
    tw_callers callers;
    footprint footprints[FOOTPRINTS];
} pending;

/* Addresses fall into this many classes of pages. */
enum { PAGE_BYTES = 4096, PAGE_CLASSES = 4096 };

typedef struct pending_queue {
    /* Loads from external memory run far ahead, and most accesses are near none. These count how
       many of them write in each class. */
    uint8_t writers[PAGE_CLASSES];
    pending slots[SLOTS];
    int first, count;
    int awaited; /* the oldest so many finish before the core's next instruction */
} pending_queue;

struct tw_races {
    pending_queue queues[TW_QUEUE_COUNT];
};

tw_races *tw_races_create(void)
{
    return calloc(1, sizeof(tw_races));
}

static uint32_t classes_in(tw_address_range range)
{
    uint32_t pages = range.end ? (range.end - 1) / PAGE_BYTES - range.start / PAGE_BYTES + 1 : 0;
    return pages < PAGE_CLASSES ? pages : PAGE_CLASSES;
}

static void count_writer(pending_queue *q, const pending *transfer, int change)
{
    tw_address_range range = transfer->footprints[TW_DESTINATION].range;
    for (uint32_t i = transfer->dma.queue == TW_EXT_TO_L2 ? classes_in(range) : 0; i-- > 0;)
        q->writers[(range.start / PAGE_BYTES + i) % PAGE_CLASSES] += change;
}

static bool has_writer_near(const pending_queue *q, tw_address_range range)
{
    for (uint32_t i = classes_in(range); i-- > 0;)
        if (q->writers[(range.start / PAGE_BYTES + i) % PAGE_CLASSES])
            return true;
    return false;
}

static void retire(pending_queue *q, int count)
{
    for (; count > 0; count--, q->count--, q->first = (q->first + 1) % SLOTS) {
        count_writer(q, &q->slots[q->first], -1);
        for (int i = 0; i < FOOTPRINTS; i++)
            free(q->slots[q->first].footprints[i].bits);
    }
    q->awaited = 0;
}

void tw_races_clear(tw_races *races)
{
    for (int i = 0; races && i < TW_QUEUE_COUNT; i++)
        retire(&races->queues[i], races->queues[i].count);
}

void tw_races_free(tw_races *races)
{
    tw_races_clear(races);
    free(races);
}

void tw_races_await(tw_core *core, tw_queue index, uint32_t unfinished)
{
    pending_queue *q = &core->races->queues[index];
    q->awaited = (uint32_t)q->count > unfinished ? q->count - (int)unfinished : 0;
}

void tw_races_settle(tw_core *core)
{
    for (int i = 0; i < TW_QUEUE_COUNT; i++)
        retire(&core->races->queues[i], core->races->queues[i].awaited);
}

static tw_address_range overlap(tw_address_range a, tw_address_range b)
{
    return (tw_address_range){a.start > b.start ? a.start : b.start, a.end < b.end ? a.end : b.end};
}

/* The bits of word `index` of the address space's bitmap that lie in a range. */
static uint64_t bits_within(tw_address_range range, uint32_t index)
{
    uint64_t bits = index == range.start / 64 ? ~0ull << range.start % 64 : ~0ull;
    return index == (range.end - 1) / 64 ? bits & ~0ull >> (63 - (range.end - 1) % 64) : bits;
}

static void draw_run(void *context, uint32_t address, uint32_t bytes)
{
    footprint *f = context;
    tw_address_range run = overlap(f->range, (tw_address_range){address, address + bytes});
    for (uint32_t i = run.start / 64; run.start < run.end && i <= (run.end - 1) / 64; i++)
        f->bits[i - f->range.start / 64] |= bits_within(run, i);
}

/* The index-th word of the address space's bitmap, for a footprint whose range reaches it. */
static uint64_t word_of(tw_core *core, const pending *transfer, footprint *f, uint32_t index)
{
    if (!f->bits) {
        f->bits = calloc((f->range.end - f->range.start) / 64 + 2, sizeof *f->bits);
        if (!f->bits)
            tw_core_out_of_memory(core);
        tw_visit_runs(core->sim, &transfer->dma, f->side, draw_run, f);
    }
    return f->bits[index - f->range.start / 64];
}

/* What is being checked: all of a range, or one footprint of a new transfer. */
typedef struct race_probe {
    tw_address_range range;
    bool is_write;
    pending *transfer;
    footprint *footprint;
} race_probe;

static void report(tw_core *core, const race_probe *p, const tw_core *owner, pending *transfer,
                   const footprint *f, uint32_t address)
{
    const tw_symbol *function = tw_program_function_at(core->sim->program, transfer->pc);
    char whose[32] = "";
    if (owner != core)
        snprintf(whose, sizeof whose, " by core %d", owner->id);
    transfer->reported_pc = core->pc;
    tw_core_hazard(
        core, (tw_sim_fault){.transfer_pc = transfer->pc, .transfer_callers = transfer->callers},
        "DMA race: it %s 0x%08x, which an unfinished transfer %s, started%s at pc 0x%08x "
        "in %s",
        p->is_write ? "writes" : "reads", address, f->side == TW_DESTINATION ? "writes" : "reads",
        whose, transfer->pc, function ? function->name : "no function");
}

static void check_transfer(tw_core *core, const race_probe *p, const tw_core *owner,
                           pending *transfer)
{
    for (footprint *f = transfer->footprints; f < transfer->footprints + FOOTPRINTS; f++) {
        tw_address_range both = overlap(p->range, f->range);
        if (both.start >= both.end || (!p->is_write && f->side == TW_SOURCE))
            continue;
        for (uint32_t i = both.start / 64; i <= (both.end - 1) / 64; i++) {
            uint64_t bits = bits_within(both, i) & word_of(core, transfer, f, i);
            if (bits && p->transfer)
                bits &= word_of(core, p->transfer, p->footprint, i);
            if (!bits)
                continue;
            if (transfer->reported_pc != core->pc)
                report(core, p, owner, transfer, f, 64 * i + __builtin_ctzll(bits));
            return;
        }
    }
}

static bool shares_memory(const tw_core *a, const tw_core *b, uint32_t address)
{
    tw_memory memory = tw_memory_near(address);
    return a == b || memory == TW_EXTERNAL || (memory == TW_L2 && a->l2 == b->l2);
}

static bool reaches(tw_queue index, uint32_t address)
{
    tw_memory memory = tw_memory_near(address);
    return memory == TW_L2 || (memory == TW_EXTERNAL) == (index < TW_L2_TO_LRM);
}

static void check(tw_core *core, const race_probe *p)
{
    const tw_sim *sim = core->sim;
    for (tw_core *owner = sim->cores; owner < sim->cores + sim->core_count; owner++) {
        if (!owner->races || owner->timeline->state == TW_CORE_IDLE ||
            !shares_memory(core, owner, p->range.start))
            continue;
        for (int index = 0; index < TW_QUEUE_COUNT; index++) {
            pending_queue *q = &owner->races->queues[index];
            if (!reaches(index, p->range.start) ||
                (owner == core && p->transfer && p->transfer->dma.queue == (tw_queue)index))
                continue;
            if (index == TW_EXT_TO_L2 && tw_memory_near(p->range.start) == TW_L2 &&
                !has_writer_near(q, p->range))
                continue;
            for (int i = 0; i < q->count; i++)
                check_transfer(core, p, owner, &q->slots[(q->first + i) % SLOTS]);
        }
    }
}

void tw_races_check_access(tw_core *core, uint32_t address, uint32_t bytes, bool is_write)
{
    check(core, &(race_probe){.range = {address, address + bytes}, .is_write = is_write});
}

bool tw_races_spare_lrm(const tw_core *core, tw_address_range range)
{
    const pending_queue *q = &core->races->queues[TW_L2_TO_LRM];
    for (int i = 0; i < q->count; i++) {
        const footprint *footprints = q->slots[(q->first + i) % SLOTS].footprints;
        for (int k = 0; k < FOOTPRINTS; k++) {
            tw_address_range both = overlap(range, footprints[k].range);
            if (both.start < both.end)
                return false;
        }
    }
    return true;
}

static void widen(footprint *f, int64_t start, int64_t end)
{
    bool is_empty = f->range.end == 0;
    f->range.start = is_empty || start < f->range.start ? start : f->range.start;
    f->range.end = end > f->range.end ? end : f->range.end;
}

static void span_box(void *context, const tw_index_box *box, bool is_padding)
{
    pending *transfer = context;
    const tw_dma *dma = &transfer->dma;
    for (int side = TW_SOURCE; side <= TW_DESTINATION; side++) {
        tw_coordinate_span span = tw_span_of(dma, box, side);
        if (!is_padding || (side == TW_DESTINATION && !dma->skips_padding))
            widen(&transfer->footprints[side], span.low, span.high + dma->element_bytes);
    }
}

static void find_ranges(const tw_sim *sim, pending *transfer)
{
    tw_split_by_bounds(&transfer->dma, &transfer->dma.whole, span_box, transfer);
    for (int side = TW_SOURCE; side <= TW_DESTINATION; side++) {
        tw_address_range cells = transfer->footprints[side].range;
        transfer->footprints[side].side = side;
        if (transfer->dma.memory[side] != TW_HALO || cells.end == 0)
            continue;
        uint32_t first = (cells.start - TW_HALO_BASE) / sim->halo_plane_bytes;
        uint32_t last = (cells.end - 1 - TW_HALO_BASE) / sim->halo_plane_bytes;
        transfer->footprints[FOOTPRINTS - 1] =
            (footprint){.range = {TW_LRM_BASE + first * sim->plane_bytes,
                                  TW_LRM_BASE + (last + 1) * sim->plane_bytes},
                        .side = side};
    }
}

void tw_races_start(tw_core *core, const tw_dma *dma, bool has_elements)
{
    pending_queue *q = &core->races->queues[dma->queue];
    pending *transfer = &q->slots[(q->first + q->count++) % SLOTS];
    *transfer = (pending){.dma = *dma, .pc = core->pc, .callers = tw_callers_of(&core->calls)};
    if (has_elements)
        find_ranges(core->sim, transfer);
    count_writer(q, transfer, 1);
    for (footprint *f = transfer->footprints; f < transfer->footprints + FOOTPRINTS; f++)
        if (f->range.end)
            check(core, &(race_probe){f->range, f->side == TW_DESTINATION, transfer, f});
    if (transfer->footprints[TW_DESTINATION].range.end)
        tw_check_fence(core, transfer->footprints[TW_DESTINATION].range);
    tw_races_await(core, dma->queue, TW_QUEUE_DEPTH);
}

int tw_races_count(const tw_races *races, tw_queue queue)
{
    return races->queues[queue].count;
}

tw_sim_transfer tw_races_describe(const tw_races *races, tw_queue queue, int index)
{
    const pending_queue *q = &races->queues[queue];
    const pending *transfer = &q->slots[(q->first + index) % SLOTS];
    const tw_dma *dma = &transfer->dma;
    uint64_t bytes = transfer->footprints[TW_DESTINATION].range.end ? dma->element_bytes : 0;
    for (int dim = 0; dim < dma->dims; dim++)
        bytes *= dma->whole.count[dim];
    return (tw_sim_transfer){transfer->pc, transfer->callers, dma->whole.origin[TW_SOURCE],
                             dma->whole.origin[TW_DESTINATION], .bytes = bytes};
}

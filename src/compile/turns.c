#include "compile/turns.h"

#include "compile/estimate.h"
#include "machine/cost.h"

#include <math.h>

/* Scalar instructions, as counted in clang's output. */
enum {
    LOOP_SLOTS = 4,   /* to count and to branch */
    ACCESS_SLOTS = 2, /* for a load, a store or a tw.mac, with its address */
    RESUME_SLOTS = 2  /* to set the vector type and the rounding again after a custom instruction */
};

/* From this many on, it pays to run the repeats inside, with the channels' constants kept. */
enum { REPEATS_THAT_GO_INSIDE = 4 };

bool tw_repeats_inside(const tw_planned_kernel *kernel)
{
    const tw_tiling *t = &kernel->tiling;
    return t->repeats >= tw_min(REPEATS_THAT_GO_INSIDE, tw_serial_length(kernel) / t->block);
}

bool tw_compares_bytes(const tw_planned_kernel *kernel)
{
    const tw_fx *source = kernel->source;
    return source && (source->op == TW_FX_WINDOW_MAX || source->op == TW_FX_REDUCE_MAX) &&
           kernel->operands[0].packing != TW_FX_I32 && !kernel->prologue.count;
}

bool tw_moves_words(const tw_planned_kernel *kernel)
{
    const tw_fx *source = kernel->source;
    return !kernel->epilogue.count &&
           (!source || source->op == TW_FX_GATHER || tw_compares_bytes(kernel)) &&
           tw_kernel_output(kernel)->packing != TW_FX_I32 &&
           kernel->operands[0].packing != TW_FX_I32;
}

static bool fits_registers(const tw_planned_kernel *kernel, int width, bool overlaps)
{
    const tw_lane_program *s = kernel->selection;
    int elements = tw_turn_elements(kernel), waiting = elements - width;
    int needed = width * s->values + (kernel->source ? waiting : 0);
    if (overlaps)
        needed = width * s->values_when_prefetched + waiting * (1 + s->streamed_leaves) + elements;
    return needed <= tw_free_registers(width);
}

/* The widest chunk that fits. Without overlap single registers always do; with it, 0 for none. */
static int widest_chunk(const tw_planned_kernel *kernel, bool overlaps)
{
    for (int width = tw_turn_elements(kernel); width >= 4; width /= 2)
        if (fits_registers(kernel, width, overlaps))
            return width;
    return overlaps ? 0 : 1;
}

/* What one turn asks of each unit, in cycles. */
typedef struct turn_work {
    double products, streamed; /* of the MACs' lanes */
    double alu, accesses;      /* the latter are those of the former that use the LRM */
    double slots;              /* instructions */
    double l2;
} turn_work;

static void add_accesses(turn_work *work, double instructions, double registers)
{
    work->alu += registers;
    work->accesses += registers;
    work->slots += ACCESS_SLOTS * instructions;
}

/* Words of a turn that come from the LRM, and what it takes to have an element in a register. */
static void add_load(turn_work *work, const tw_planned_kernel *kernel, const tw_operand *operand,
                     int width, double share)
{
    double elements = share * tw_turn_elements(kernel), chunks = elements / width;
    if (operand->packing == TW_FX_I32) {
        add_accesses(work, chunks, elements);
        return;
    }
    add_accesses(work, fmin(chunks, elements / 4), elements / 4);
    work->alu += width == 1 ? 1.75 * elements : elements;
    work->slots += width == 1 ? 1.75 * elements : chunks * (1 + RESUME_SLOTS);
}

static void add_stream(turn_work *work, const tw_planned_kernel *kernel, const tw_hardware *hw,
                       int width, double share)
{
    double loads = share * tw_turn_elements(kernel) / width;
    work->streamed += loads * tw_mac_cycles_per_word(hw, width);
    work->slots += loads * ACCESS_SLOTS;
    work->l2 += loads * tw_stream_cycles(kernel, hw, width, 1);
}

static double inner_turns(const tw_planned_kernel *kernel)
{
    const tw_tiling *t = &kernel->tiling;
    int64_t turns = tw_repeats_inside(kernel) ? t->repeats : tw_serial_length(kernel) / t->block;
    return (double)turns;
}

static void add_epilogue(turn_work *work, const tw_planned_kernel *kernel, const tw_hardware *hw,
                         int width)
{
    const tw_lane_program *s = kernel->selection;
    const tw_tiling *t = &kernel->tiling;
    double elements = tw_turn_elements(kernel), chunks = elements / width;
    if (tw_moves_words(kernel)) {
        add_accesses(work, 2, 2);
        return;
    }
    int inner = tw_repeats_inside(kernel) ? tw_repeated_axis(t) : t->serial;
    for (int i = 0; i < kernel->leaf_count; i++) {
        const tw_operand *operand = &kernel->operands[kernel->leaves[i].operand];
        double share = tw_operand_varies(operand, inner) ? 1 : 1 / inner_turns(kernel);
        if (!s->reads_leaf[i] || operand->role == TW_OPERAND_SOURCE)
            continue;
        if (tw_operand_travels(kernel, operand))
            add_load(work, kernel, operand, width, share);
        else
            add_stream(work, kernel, hw, width, share);
    }
    work->alu += elements * (s->cycles + (width == 1 ? s->late_results : 0));
    work->accesses += elements * s->table_reads;
    work->slots += chunks * (s->count - s->prologue_count + RESUME_SLOTS * (1 + s->table_reads));
    if (tw_kernel_output(kernel)->packing == TW_FX_I32) {
        add_accesses(work, chunks, elements);
        return;
    }
    work->alu += elements / 2;
    work->slots += fmin(chunks, elements / 4);
    add_accesses(work, fmin(chunks, elements / 4), elements / 4);
}

/* The ALU takes in a run's sums beside the next run's products, and then clears them. */
static void add_factors(turn_work *work, const tw_planned_kernel *kernel, const tw_hardware *hw,
                        double runs)
{
    add_stream(work, kernel, hw, tw_turn_elements(kernel), runs);
    work->alu += runs * TW_MAC_LATENCY + 2 * tw_turn_elements(kernel);
    work->slots += runs * (LOOP_SLOTS + ACCESS_SLOTS + RESUME_SLOTS);
}

/* For one part of the sum. */
static turn_work summing(const tw_planned_kernel *kernel, const tw_hardware *hw, int width)
{
    int elements = tw_turn_elements(kernel);
    double terms = (double)tw_summed_in_all(kernel) / (double)tw_part_count(kernel);
    turn_work work = {.slots = LOOP_SLOTS};
    if (kernel->multiplies) {
        work.l2 = tw_stream_cycles(kernel, hw, elements, tw_summed_in_step(kernel));
        work.products = fmax(terms * tw_mac_cycles_per_word(hw, elements), work.l2);
        work.slots += ACCESS_SLOTS + 1;
        if (kernel->has_factors)
            add_factors(&work, kernel, hw, terms / TW_FACTORED_WORDS);
        if (kernel->bias_row)
            add_stream(&work, kernel, hw, elements, 1);
        else
            work.alu += elements;
    } else if (tw_compares_bytes(kernel)) {
        add_accesses(&work, terms, terms);
        work.alu += 2 * terms + (tw_moves_words(kernel) ? 0 : elements);
        work.slots += 2 * terms;
    } else if (kernel->source && !tw_moves_words(kernel)) {
        bool adds = kernel->source->op != TW_FX_GATHER;
        const tw_lane_program *s = kernel->selection;
        for (const tw_operand *o = kernel->operands; o->role == TW_OPERAND_SOURCE; o++)
            add_load(&work, kernel, o, adds && kernel->tiling.block > 1 ? 1 : width, terms);
        double stalls = width == 1 ? 1 + s->prologue_count / 2.0 : 0;
        work.alu += adds * (1 + terms * (1 + s->term_cycles + stalls)) * elements;
        work.slots += adds * terms * (1 + (1.0 + s->prologue_count) * elements / width);
    }
    return work;
}

static void add_turns(tw_turns_price *price, const tw_planned_kernel *kernel, turn_work work,
                      bool overlaps, double parts)
{
    double turns = parts * (double)tw_turns_in_step(kernel);
    double cycles = work.streamed + work.products + work.alu;
    if (work.streamed + work.products > 0)
        cycles += TW_MAC_LATENCY;
    if (overlaps) {
        double together = work.streamed + fmax(work.products + work.accesses, work.alu + 1);
        cycles = together + fmax(cycles - together, 0) / inner_turns(kernel);
    }
    price->mesh += turns * cycles;
    price->scalar += turns * (work.slots + LOOP_SLOTS / inner_turns(kernel));
    price->l2 += turns * work.l2;
    price->lrm += turns * work.accesses;
    /* An LRM word holds two planes. */
    int64_t planes = kernel->multiplies ? tw_summed_in_step(kernel) / tw_mesh_taps(kernel) : 0;
    price->lrm += turns * (double)tw_ceil_div(planes, 2);
}

static tw_turns_price price_turns(const tw_planned_kernel *kernel, const tw_hardware *hw,
                                  turn_work sum, int width, bool overlaps)
{
    tw_turns_price price = {0};
    int64_t parts = tw_part_count(kernel);
    int kept = tw_compares_bytes(kernel) ? 1 : tw_turn_elements(kernel);
    if (parts > 1) {
        add_accesses(&sum, 1, kept);
        turn_work early = sum;
        add_accesses(&early, 1, kept);
        add_turns(&price, kernel, early, overlaps, (double)(parts - 1));
    }
    add_epilogue(&sum, kernel, hw, width);
    add_turns(&price, kernel, sum, overlaps, 1);
    /* An overlapped loop has two copies of its body, and a third for the last turn. */
    double fetch = (tw_port_latency(hw, &hw->fetch) + 1) * 4.0 / tw_fetch_block_bytes(hw);
    price.code = (overlaps ? 3 : 1) * fmin(sum.slots, TW_MESH_QUEUE_DEPTH * 4) * fetch;
    return price;
}

static double whole_cost(const tw_planned_kernel *kernel, tw_turns_price price)
{
    int64_t units = tw_steps_inside(kernel, -1) / tw_part_count(kernel);
    return (double)units * fmax(price.mesh, price.scalar) + price.code;
}

tw_turns_price tw_choose_turns(tw_planned_kernel *kernel, const tw_hardware *hw)
{
    tw_tiling *t = &kernel->tiling;
    t->width = widest_chunk(kernel, false);
    t->overlaps = false;
    turn_work sum = summing(kernel, hw, t->width);
    tw_turns_price in_order = price_turns(kernel, hw, sum, t->width, false);
    bool may_overlap = kernel->multiplies && !kernel->has_factors && inner_turns(kernel) > 1;
    int width = may_overlap ? widest_chunk(kernel, true) : 0;
    if (!width)
        return in_order;
    tw_turns_price overlapped = price_turns(kernel, hw, sum, width, true);
    if (whole_cost(kernel, overlapped) >= whole_cost(kernel, in_order))
        return in_order;
    t->width = width;
    t->overlaps = true;
    return overlapped;
}

double tw_least_mesh_cycles(const tw_planned_kernel *kernel, const tw_hardware *hw)
{
    double terms = (double)tw_summed_in_all(kernel);
    double bytes = (double)kernel->axes[TW_BYTE_AXIS].extent;
    double alu = tw_moves_words(kernel) ? 2 : bytes * (kernel->selection->cycles + 0.75);
    if (!kernel->multiplies)
        return alu +
               (kernel->source ? (2 + bytes * kernel->selection->term_cycles) * (terms - 1) : 0);
    int block = kernel->tiling.block;
    double weights =
        tw_weight_block_bytes(kernel) * kernel->tiling.groups / tw_l2_share(hw, &hw->ocm_read);
    bool has_own_weights = tw_is_contraction(kernel->source);
    return fmax(alu, terms * fmax((double)tw_mac_cycles_per_word(hw, 4 * block) / block,
                                  has_own_weights ? weights : 0));
}

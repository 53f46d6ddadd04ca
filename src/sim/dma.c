/* tw.dma and tw.wait. The data moves as the instruction issues; the clock then spends the time. */
#include "sim/races.h"
#include "sim/transfer.h"

enum { ELEMENTS_AN_EFFORT = 256 };

/* The largest transfer can take the host seconds, which a fuzzer would mistake for a hang. */
#ifdef TW_FUZZ
enum { ELEMENT_LIMIT = 1 << 16 };
#else
enum { ELEMENT_LIMIT = 1 << 28 };
#endif

static tw_cause cause_of(tw_queue queue)
{
    return queue < TW_L2_TO_LRM ? TW_CAUSE_DATA_EXTERNAL : TW_CAUSE_DATA_OCM;
}

void tw_wait_for(tw_core *core, tw_queue queue, uint32_t unfinished)
{
    tw_step *step = tw_push_step(core, TW_STEP_WAIT);
    step->queue = queue;
    step->cause = cause_of(queue);
    step->value = unfinished;
    if (unfinished == 0)
        core->busy_queues &= ~(1u << queue);
    if (core->races)
        tw_races_await(core, queue, unfinished);
}

/* Only the clock knows when the wait ends, so the core stops until that has been played. */
void tw_execute_wait(tw_core *core, const tw_decoded *in)
{
    tw_queue queue = in->word >> 25;
    if (!(core->busy_queues >> queue & 1)) {
        tw_spend(core, TW_CAUSE_COMPUTE, 1);
        return;
    }
    tw_reach(core, TW_CAUSE_COMPUTE, core->pipeline.scalar);
    tw_wait_for(core, queue, core->x[in->rs1]);
    core->pipeline.awaits_clock = true;
    core->hold = TW_HOLD_STEPS;
}

static void choose_queue(tw_core *core, tw_dma *dma, uint32_t source, uint32_t destination)
{
    uint32_t addresses[2] = {source, destination};
    for (int side = TW_SOURCE; side <= TW_DESTINATION; side++) {
        dma->memory[side] = tw_memory_near(addresses[side]);
        /* Padding may start below address 0. */
        bool wraps = dma->memory[side] == TW_EXTERNAL && addresses[side] > TW_HALO_BASE;
        dma->whole.origin[side] = wraps ? (int64_t)(int32_t)addresses[side] : addresses[side];
    }
    tw_memory from = dma->memory[TW_SOURCE], to = dma->memory[TW_DESTINATION];
    if ((from == TW_L2) == (to == TW_L2))
        tw_core_fault(core,
                      "bad address: a transfer from 0x%08x to 0x%08x does not have exactly one end "
                      "in L2",
                      source, destination);
    dma->queue = from == TW_EXTERNAL ? TW_EXT_TO_L2
                 : to == TW_EXTERNAL ? TW_L2_TO_EXT
                 : from == TW_L2     ? TW_L2_TO_LRM
                                     : TW_LRM_TO_L2;
}

/* Returns the elements so far, times this dimension's. */
static int64_t add_dim(tw_core *core, tw_dma *dma, int64_t elements, int32_t count,
                       const int64_t steps[TW_COORDINATES])
{
    if (count < 0)
        tw_core_fault(core, "bad transfer: a count is %d", count);
    if (count > 1) {
        for (int coordinate = 0; coordinate < TW_COORDINATES; coordinate++)
            dma->step[coordinate][dma->dims] = steps[coordinate];
        dma->whole.count[dma->dims++] = count;
    }
    return elements > ELEMENT_LIMIT && count ? elements : elements * count;
}

static int64_t add_copies(tw_core *core, tw_dma *dma, int64_t elements, const tw_transfer *t)
{
    const tw_sim *sim = core->sim;
    if (dma->queue != TW_L2_TO_LRM)
        tw_core_fault(core, "bad transfer: only one to LRM can broadcast");
    if (t->copies < 1 || t->copy_rows < 1 ||
        (int64_t)(t->copies - 1) * t->copy_rows >= (int64_t)sim->side)
        tw_core_fault(core, "bad transfer: %d copies %d rows apart do not fit a mesh of %u",
                      t->copies, t->copy_rows, sim->side);
    int64_t row_bytes = 4 * (dma->memory[TW_DESTINATION] == TW_HALO ? sim->halo_side : sim->side);
    dma->is_broadcast = t->copies > 1;
    return add_dim(core, dma, elements, t->copies,
                   (int64_t[TW_COORDINATES]){0, t->copy_rows * row_bytes});
}

static void require_lrm_alignment(tw_core *core, const tw_dma *dma)
{
    for (int side = TW_SOURCE; side <= TW_DESTINATION; side++) {
        int64_t bits = dma->whole.origin[side];
        for (int dim = 0; dim < dma->dims; dim++)
            bits |= dma->step[side][dim];
        if (dma->memory[side] >= TW_LRM && bits & (dma->element_bytes - 1))
            tw_core_fault(core, "bad transfer: its %d-byte elements are not aligned in LRM",
                          dma->element_bytes);
    }
}

/* False for a transfer of no elements. */
static bool read_shape(tw_core *core, tw_dma *dma, const tw_transfer *t)
{
    int dims = (int)tw_bits(t->format, 4, 4);
    dma->element_bytes = (int)tw_bits(t->format, 0, 4);
    dma->bounds = (int)tw_bits(t->format, 8, 2);
    dma->skips_padding = t->format & TW_TRANSFER_SKIP_PADDING;
    dma->fill = t->fill;
    dma->starts_innermost = t->dims[0].count > 1;
    if ((dma->element_bytes != 1 && dma->element_bytes != 2 && dma->element_bytes != 4) ||
        dims < 1 || dims > 4 || dma->bounds > 2 || t->format >= 2 * TW_TRANSFER_BROADCAST)
        tw_core_fault(core, "bad transfer: 0x%08x is not a format", t->format);
    for (int i = 0; i < dma->bounds; i++) {
        dma->whole.origin[TW_FIRST_BOUND + i] = t->bounds[i].origin;
        dma->extent[TW_FIRST_BOUND + i] = t->bounds[i].extent;
    }
    int64_t elements = 1;
    for (int dim = 0; dim < dims; dim++) {
        int64_t steps[TW_COORDINATES] = {t->dims[dim].source_stride,
                                         t->dims[dim].destination_stride};
        for (int i = 0; i < dma->bounds; i++)
            steps[TW_FIRST_BOUND + i] = t->bounds[i].step[dim];
        elements = add_dim(core, dma, elements, t->dims[dim].count, steps);
    }
    if (t->format & TW_TRANSFER_BROADCAST)
        elements = add_copies(core, dma, elements, t);
    if (elements > ELEMENT_LIMIT)
        tw_core_fault(core, "bad transfer: it has more than %d elements", ELEMENT_LIMIT);
    require_lrm_alignment(core, dma);
    tw_spend_effort(core, elements / ELEMENTS_AN_EFFORT);
    return elements > 0;
}

static void trace_read(void *core, uint32_t address, uint32_t bytes)
{
    tw_trace(core, address, bytes, false, true);
}

static void trace_write(void *core, uint32_t address, uint32_t bytes)
{
    tw_trace(core, address, bytes, true, true);
}

void tw_execute_dma(tw_core *core, const tw_decoded *in)
{
    const tw_sim *sim = core->sim;
    uint32_t address = core->x[in->rs1];
    if (address % 4 || tw_memory_near(address) != TW_L2)
        tw_core_fault(core, "bad address: the tw_transfer at 0x%08x is not aligned, or not in L2",
                      address);
    tw_transfer described;
    tw_access(core, address, &described, sizeof described, false);
    tw_dma dma = {0};
    choose_queue(core, &dma, core->x[in->rs2], core->x[in->word >> 27]);
    bool has_elements = read_shape(core, &dma, &described);
    if (has_elements)
        tw_copy_transfer(core, &dma);
    if (has_elements && sim->options.on_access) {
        tw_visit_runs(sim, &dma, TW_SOURCE, trace_read, core);
        tw_visit_runs(sim, &dma, TW_DESTINATION, trace_write, core);
    }
    if (core->races)
        tw_races_start(core, &dma, has_elements);

    tw_traffic traffic = {0};
    tw_pay_run(sim, &traffic, TW_L2_READ, address, sizeof described);
    tw_add_traffic(core, &traffic);
    uint32_t undescribed = tw_time_dma(core);
    tw_step *step = tw_push_step(core, TW_STEP_TRANSFER);
    step->queue = dma.queue;
    step->cause = cause_of(dma.queue);
    core->busy_queues |= 1u << dma.queue;
    tw_price_transfer(core, &dma, has_elements, step);
    step->value += undescribed;
}

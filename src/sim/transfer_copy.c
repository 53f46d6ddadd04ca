/* Moves a transfer's data: box by box with the host's kernels, or else element by element. */
#include "sim/transfer.h"

#include <stdlib.h>
#include <string.h>

typedef struct copier {
    tw_core *core;
    const tw_dma *dma;
    int lrm_side; /* -1 if there is none */
    /* On that side, each step is so many planes and a remainder that is as small as can be. */
    int64_t remainders[TW_TRANSFER_DIMS];
    ptrdiff_t host_steps[2][TW_TRANSFER_DIMS];
} copier;

static void count_lrm_bytes(const copier *c, uint64_t elements, bool is_padding)
{
    uint64_t *events = c->core->tally.events, bytes = elements * c->dma->element_bytes;
    if (c->dma->queue == TW_L2_TO_LRM)
        events[TW_EVENT_LRM_WRITE_BYTE] += bytes;
    else if (c->dma->queue == TW_LRM_TO_L2 && !is_padding)
        events[TW_EVENT_LRM_READ_BYTE] += bytes;
}

static bool is_beyond_border(const tw_sim *sim, uint32_t address)
{
    uint32_t cell = (address - TW_HALO_BASE) % sim->halo_plane_bytes / 4;
    uint32_t missing = TW_HALO_RING - sim->hw.border_width, width = sim->halo_side - 2 * missing;
    return cell / sim->halo_side - missing >= width || cell % sim->halo_side - missing >= width;
}

static uint8_t *locate(const copier *c, tw_side side, int64_t address)
{
    tw_core *core = c->core;
    tw_memory memory = c->dma->memory[side];
    int bytes = c->dma->element_bytes;
    if (!tw_memory_holds(core, memory, address, address + bytes) ||
        (memory == TW_HALO && core->sim->hw.border_width < TW_HALO_RING &&
         is_beyond_border(core->sim, address)))
        tw_bad_address(core, memory, address, bytes, side == TW_DESTINATION);
    if (memory == TW_HALO) {
        address = tw_resolve_halo(core->sim, address);
        memory = tw_memory_near(address);
    }
    if (memory == TW_LRM && side == TW_DESTINATION)
        tw_forget_tables(core, address, address);
    return tw_host_address(core, memory, address);
}

/* The definition of a transfer, for the cases that have no faster way. */
static void copy_in_order(const copier *c, const tw_index_box *box, int dim)
{
    const tw_dma *dma = c->dma;
    if (dim >= 0) {
        for (int i = 0; i < box->count[dim]; i++) {
            tw_index_box slice = tw_slice(dma, box, dim, i, 1);
            copy_in_order(c, &slice, dim - 1);
        }
        return;
    }
    bool is_padding = false;
    for (int bound = TW_FIRST_BOUND; bound < TW_FIRST_BOUND + dma->bounds; bound++)
        is_padding |= box->origin[bound] < 0 || box->origin[bound] >= dma->extent[bound];
    if (is_padding && dma->skips_padding)
        return;
    const void *source = is_padding ? (void *)&dma->fill : locate(c, TW_SOURCE, box->origin[0]);
    memcpy(locate(c, TW_DESTINATION, box->origin[1]), source, dma->element_bytes);
    count_lrm_bytes(c, 1, is_padding);
}

/* True if no byte is written twice, so that order does not matter. */
static bool writes_once(const tw_dma *dma)
{
    const int64_t *steps = dma->step[TW_DESTINATION];
    for (int dim = 0; dim < dma->dims; dim++) {
        int64_t below = dma->element_bytes;
        for (int other = 0; other < dma->dims; other++)
            if (other != dim && llabs(steps[other]) <= llabs(steps[dim]))
                below += llabs(steps[other]) * (dma->whole.count[other] - 1);
        if (llabs(steps[dim]) < below)
            return false;
    }
    return true;
}

static void copy_from(const copier *c, const void *source, const tw_index_box *box, bool is_padding)
{
    const tw_dma *dma = c->dma;
    tw_copy_job job = {.destination = tw_host_address(c->core, dma->memory[1], box->origin[1]),
                       .source = source,
                       .element_bytes = dma->element_bytes};
    uint64_t elements = 1;
    for (int dim = 0; dim < dma->dims; dim++) {
        elements *= box->count[dim];
        if (box->count[dim] > 1)
            job.dims[job.dim_count++] = (tw_host_copy_dim){
                box->count[dim], is_padding ? 0 : c->host_steps[0][dim], c->host_steps[1][dim]};
    }
    c->core->sim->host->copy(&job);
    count_lrm_bytes(c, elements, is_padding);
}

static void copy_on_host(const copier *c, const tw_index_box *box, bool is_padding)
{
    const tw_dma *dma = c->dma;
    if (is_padding)
        copy_from(c, &dma->fill, box, true);
    else
        copy_from(c, tw_host_address(c->core, dma->memory[0], box->origin[0]), box, false);
}

/* The offsets that a box reaches in the LRM, from the start of each step's plane. */
static tw_coordinate_span span_in_plane(const copier *c, const tw_index_box *box)
{
    int64_t start = box->origin[c->lrm_side] & (c->core->sim->plane_bytes - 1);
    tw_coordinate_span span = {start, start};
    for (int d = 0; d < c->dma->dims; d++) {
        int64_t reach = c->remainders[d] * (box->count[d] - 1);
        span.low += reach < 0 ? reach : 0;
        span.high += reach > 0 ? reach : 0;
    }
    return span;
}

/* Cuts a box until its steps keep within a plane, and so are constant on the host. */
static void copy_by_planes(const copier *c, const tw_index_box *box, bool is_padding)
{
    tw_coordinate_span span = span_in_plane(c, box);
    int64_t plane_bytes = c->core->sim->plane_bytes, low = span.low, high = span.high, widest = 0;
    if (low >= 0 && high < plane_bytes) {
        copy_on_host(c, box, is_padding);
        return;
    }
    int dim = 0;
    for (int d = 0; d < c->dma->dims; d++) {
        int64_t reach = llabs(c->remainders[d]) * (box->count[d] - 1);
        if (reach > widest) {
            widest = reach;
            dim = d;
        }
    }
    int64_t step = c->remainders[dim], others = high - low - widest;
    for (int64_t first = 0, count; first < box->count[dim]; first += count) {
        /* The room that the slice at `first` leaves, in the direction that the next ones go. */
        int64_t start = ((step > 0 ? low : low + widest) + first * step) & (plane_bytes - 1);
        int64_t room = start + others >= plane_bytes ? 0
                       : step > 0                    ? plane_bytes - 1 - others - start
                                                     : start;
        count = room / llabs(step) + 1;
        count = count < box->count[dim] - first ? count : box->count[dim] - first;
        tw_index_box part = tw_slice(c->dma, box, dim, first, count);
        copy_by_planes(c, &part, is_padding);
    }
}

/* Goes through the halo's mirror of the mesh, unless the box is too sparse to be worth that. */
static void copy_through_halo(const copier *c, const tw_index_box *box, bool is_padding)
{
    const tw_dma *dma = c->dma;
    tw_side side = dma->memory[TW_SOURCE] == TW_HALO ? TW_SOURCE : TW_DESTINATION;
    tw_coordinate_span span = tw_span_of(dma, box, side);
    int64_t first = (span.low - TW_HALO_BASE) / c->core->sim->halo_plane_bytes;
    int64_t last = (span.high - TW_HALO_BASE) / c->core->sim->halo_plane_bytes, elements = 1;
    for (int dim = 0; dim < dma->dims; dim++)
        elements *= box->count[dim];
    if (elements < (last - first + 1) * c->core->sim->side ||
        c->core->sim->hw.border_width < TW_HALO_RING) {
        copy_in_order(c, box, dma->dims - 1);
        return;
    }
    for (int64_t plane = first; plane <= last; plane++)
        tw_mirror_plane(c->core, plane);
    copy_on_host(c, box, is_padding);
    for (int64_t plane = first; side == TW_DESTINATION && plane <= last; plane++)
        tw_adopt_mirror(c->core, plane);
}

static void copy_box(void *context, const tw_index_box *box, bool is_padding)
{
    const copier *c = context;
    const tw_dma *dma = c->dma;
    if (is_padding && dma->skips_padding)
        return;
    for (int side = is_padding ? TW_DESTINATION : TW_SOURCE; side <= TW_DESTINATION; side++) {
        tw_coordinate_span span = tw_span_of(dma, box, side);
        if (!tw_memory_holds(c->core, dma->memory[side], span.low,
                             span.high + dma->element_bytes)) {
            /* It may only step over a gap in external memory. If not, this finds the culprit. */
            copy_in_order(c, box, dma->dims - 1);
            return;
        }
        if (side == TW_DESTINATION && side == c->lrm_side)
            tw_forget_tables(c->core, span.low, span.high);
    }
    if (dma->memory[TW_DESTINATION] == TW_HALO ||
        (dma->memory[TW_SOURCE] == TW_HALO && !is_padding))
        copy_through_halo(c, box, is_padding);
    else if (c->lrm_side < 0 || (is_padding && c->lrm_side == TW_SOURCE))
        copy_on_host(c, box, is_padding);
    else
        copy_by_planes(c, box, is_padding);
}

/* Whether a broadcast writes every element, and its steps are constant on the host. */
static bool can_repeat_first_copy(const copier *c)
{
    const tw_dma *dma = c->dma;
    if (!dma->is_broadcast || c->lrm_side != TW_DESTINATION || (dma->bounds && dma->skips_padding))
        return false;
    tw_coordinate_span span = tw_span_of(dma, &dma->whole, TW_DESTINATION);
    tw_coordinate_span within = span_in_plane(c, &dma->whole);
    return tw_memory_holds(c->core, TW_LRM, span.low, span.high + dma->element_bytes) &&
           within.low >= 0 && within.high < c->core->sim->plane_bytes;
}

/* In the LRM the first copy has its padding and its gathered words in long runs. */
static void repeat_first_copy(copier *c)
{
    const tw_dma *dma = c->dma;
    int last = dma->dims - 1;
    tw_index_box first = tw_slice(dma, &dma->whole, last, 0, 1);
    tw_index_box rest = tw_slice(dma, &dma->whole, last, 1, dma->whole.count[last] - 1);
    tw_split_by_bounds(dma, &first, copy_box, c);
    tw_coordinate_span span = tw_span_of(dma, &rest, TW_DESTINATION);
    tw_forget_tables(c->core, span.low, span.high);
    memcpy(c->host_steps[TW_SOURCE], c->host_steps[TW_DESTINATION], last * sizeof(ptrdiff_t));
    copy_from(c, tw_host_address(c->core, TW_LRM, first.origin[TW_DESTINATION]), &rest, false);
}

void tw_copy_transfer(tw_core *core, const tw_dma *dma)
{
    const tw_sim *sim = core->sim;
    copier c = {.core = core, .dma = dma, .lrm_side = -1};
    core->has_written_ring |= dma->memory[TW_DESTINATION] == TW_HALO;
    if (!writes_once(dma)) {
        copy_in_order(&c, &dma->whole, dma->dims - 1);
        return;
    }
    for (int side = TW_SOURCE; side <= TW_DESTINATION; side++) {
        c.lrm_side = dma->memory[side] == TW_LRM ? side : c.lrm_side;
        for (int dim = 0; dim < dma->dims; dim++) {
            int64_t step = dma->step[side][dim];
            int64_t planes =
                c.lrm_side == side ? (step + sim->plane_bytes / 2 - 1) >> sim->plane_shift : 0;
            c.host_steps[side][dim] = step + planes * TW_PLANE_GAP;
            if (c.lrm_side == side)
                c.remainders[dim] = step - planes * sim->plane_bytes;
        }
    }
    if (can_repeat_first_copy(&c))
        repeat_first_copy(&c);
    else
        tw_split_by_bounds(dma, &dma->whole, copy_box, &c);
}

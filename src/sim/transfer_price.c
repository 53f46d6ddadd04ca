/* What a transfer costs at each of its ends, worked out without visiting every element. */
#include "sim/transfer.h"

#include <string.h>

/* Runs of one length, repeated along the dimensions from `first_dim` on. */
typedef struct repeat {
    const int64_t *steps;
    const int32_t *counts;
    int first_dim;
    uint32_t unit;
} repeat;

/* How many steps bring an address back to the same place in a unit, which is a power of two. */
static int64_t period_of(int64_t step, uint32_t unit)
{
    return unit >> __builtin_ctzll((uint64_t)step | unit);
}

static uint64_t price_repeats(const repeat *r, int dim, int64_t address, uint64_t bytes)
{
    if (dim < r->first_dim)
        return tw_run_bytes(address, bytes, r->unit);
    int64_t count = r->counts[dim], period = period_of(r->steps[dim], r->unit);
    int shift = __builtin_ctzll(period);
    uint64_t paid = 0;
    for (int64_t i = 0; i < count && i < period; i++)
        paid += ((count - i + period - 1) >> shift) *
                price_repeats(r, dim - 1, address + i * r->steps[dim], bytes);
    return paid;
}

typedef struct pricer {
    const tw_dma *dma;
    tw_side side;
    uint32_t unit;
    int run_dims; /* the leading dimensions that are contiguous */
    uint64_t paid;
    /* While one run is cut up: its repeats, and the stretch of data that is not yet paid. */
    repeat repeats;
    int64_t start, end;
} pricer;

static void pay_stretch(pricer *p)
{
    if (p->end > p->start)
        p->paid += price_repeats(&p->repeats, p->dma->dims - 1, p->start, p->end - p->start);
    p->start = p->end;
}

static void add_stretch(pricer *p, int64_t address, int64_t bytes)
{
    if (address != p->end) {
        pay_stretch(p);
        p->start = address;
    }
    p->end = address + bytes;
}

static int64_t run_length(const pricer *p, const tw_index_box *box)
{
    int64_t bytes = p->dma->element_bytes;
    for (int dim = 0; dim < p->repeats.first_dim; dim++)
        bytes *= box->count[dim];
    return bytes;
}

static void add_row_stretch(void *context, const tw_index_box *box, bool is_padding)
{
    pricer *p = context;
    if (!is_padding)
        add_stretch(p, box->origin[p->side], run_length(p, box));
}

static bool cuts(const tw_dma *dma, const tw_index_box *box, int bound)
{
    tw_coordinate_span span = tw_span_of(dma, box, bound);
    return span.low < 0 || span.high >= dma->extent[bound];
}

/* The outermost dimension along which a bound that cuts the box steps, or -1. */
static int outermost_cut(const tw_dma *dma, const tw_index_box *box, int bound)
{
    int dim = cuts(dma, box, bound) ? dma->dims - 1 : -1;
    while (dim >= 0 && !(dma->step[bound][dim] && box->count[dim] > 1))
        dim--;
    return dim;
}

/* Whether the first or last element of a box is padding by one bound. */
static bool pads_an_end(const tw_dma *dma, const tw_index_box *box, int bound)
{
    int64_t first = box->origin[bound], last = first;
    for (int dim = 0; dim < dma->dims; dim++)
        last += dma->step[bound][dim] * (box->count[dim] - 1);
    return first < 0 || last < 0 || first >= dma->extent[bound] || last >= dma->extent[bound];
}

/* Finds the stretches of data in one run, in the order of their addresses. */
static void cut_run(pricer *p, const tw_index_box *run)
{
    const tw_dma *dma = p->dma;
    int top = dma->dims - 1, cut = -1;
    while (top > 0 && run->count[top] == 1)
        top--;
    for (int bound = TW_FIRST_BOUND; bound < TW_FIRST_BOUND + dma->bounds; bound++) {
        int dim = outermost_cut(dma, run, bound);
        cut = dim > cut ? dim : cut;
    }
    if (cut < 0 || top == 0) {
        tw_split_by_bounds(dma, run, add_row_stretch, p);
        return;
    }
    /* Halving finds long stretches, and long gaps, in few steps. */
    int half = run->count[top] / 2;
    tw_index_box low = tw_slice(dma, run, top, 0, half);
    tw_index_box high = tw_slice(dma, run, top, half, run->count[top] - half);
    cut_run(p, &low);
    cut_run(p, &high);
}

static void price_box(pricer *p, const tw_index_box *box);

/* Cuts along `dim`, into parts on which the bounds that step along it are uniform. */
static void price_slices(pricer *p, const tw_index_box *box, int dim)
{
    int count = box->count[dim], half = count / 2;
    tw_index_box low = tw_slice(p->dma, box, dim, 0, half);
    tw_index_box high = tw_slice(p->dma, box, dim, half, count - half);
    price_box(p, &low);
    price_box(p, &high);
}

static void price_box(pricer *p, const tw_index_box *box)
{
    const tw_dma *dma = p->dma;
    int run_dims = p->run_dims, cut = -1;
    for (int bound = TW_FIRST_BOUND; bound < TW_FIRST_BOUND + dma->bounds; bound++) {
        tw_coordinate_span span = tw_span_of(dma, box, bound);
        if (span.high < 0 || span.low >= dma->extent[bound] || dma->extent[bound] <= 0)
            return;
        int dim = outermost_cut(dma, box, bound);
        cut = dim > cut ? dim : cut;
        /* Padding at either end of every block keeps the blocks' data apart. */
        if (dim >= 0 && dim + 1 < run_dims && pads_an_end(dma, box, bound))
            run_dims = dim + 1;
    }
    if (cut >= run_dims) {
        int outer_run_dims = p->run_dims;
        p->run_dims = run_dims;
        price_slices(p, box, cut);
        p->run_dims = outer_run_dims;
        return;
    }
    p->repeats = (repeat){dma->step[p->side], box->count, run_dims, p->unit};
    tw_index_box run = *box;
    for (int dim = run_dims; dim < dma->dims; dim++)
        run.count[dim] = 1;
    cut_run(p, &run);
    pay_stretch(p);
}

uint64_t tw_paid_bytes(const tw_dma *whole, tw_side side, uint32_t unit)
{
    tw_dma dma = *whole;
    dma.dims -= dma.is_broadcast;
    if (side == TW_DESTINATION && !dma.skips_padding)
        dma.bounds = 0;
    pricer p = {.dma = &dma, .side = side, .unit = unit};
    for (int64_t bytes = dma.element_bytes;
         p.run_dims < dma.dims && dma.step[side][p.run_dims] == bytes;)
        bytes *= dma.whole.count[p.run_dims++];
    price_box(&p, &dma.whole);
    return p.paid;
}

/* The dimensions of a side in LRM, as moves from PE to PE. */
typedef struct mesh_spread {
    int64_t plane_bytes, run_bytes;
    int dims;
    int64_t steps[TW_TRANSFER_DIMS], counts[TW_TRANSFER_DIMS];
    uint32_t *words; /* by PE, or by cell of the halo */
} mesh_spread;

static int64_t wrap(int64_t offset, int64_t size)
{
    if ((size & (size - 1)) == 0)
        return offset & (size - 1);
    return (offset % size + size) % size;
}

/* True if no two runs can meet in a PE. */
static bool runs_are_apart(const mesh_spread *s)
{
    int64_t extent = s->run_bytes;
    bool used[TW_TRANSFER_DIMS] = {false};
    for (int round = 0; round < s->dims; round++) {
        int least = -1;
        for (int dim = 0; dim < s->dims; dim++)
            if (!used[dim] && (least < 0 || s->steps[dim] < s->steps[least]))
                least = dim;
        if (s->steps[least] < extent || s->steps[least] % 4)
            return false;
        used[least] = true;
        extent += s->steps[least] * (s->counts[least] - 1);
    }
    return extent <= s->plane_bytes;
}

/* Marks where each run starts and ends, so that a running sum gives each PE's words. */
static void mark_runs(const mesh_spread *s, int dim, int64_t offset, uint32_t times)
{
    if (dim >= 0) {
        int64_t count = s->counts[dim];
        int64_t period = s->plane_bytes & (s->plane_bytes - 1)
                             ? s->plane_bytes
                             : period_of(s->steps[dim], s->plane_bytes);
        for (int64_t i = 0; i < count && i < period; i++)
            mark_runs(s, dim - 1, wrap(offset + i * s->steps[dim], s->plane_bytes),
                      count <= period ? times : times * ((count - i + period - 1) / period));
        return;
    }
    int64_t cells = s->plane_bytes / 4, end = (offset + s->run_bytes + 3) / 4;
    s->words[offset / 4] += times;
    if (end >= cells) {
        s->words[0] += times * (end / cells);
        end %= cells;
    }
    s->words[end] -= times;
}

uint64_t tw_busiest_pe(tw_core *core, const tw_dma *dma, tw_side side)
{
    bool is_halo = dma->memory[side] == TW_HALO;
    mesh_spread s = {.plane_bytes = is_halo ? core->sim->halo_plane_bytes : core->sim->plane_bytes,
                     .run_bytes = dma->element_bytes};
    int64_t offset =
        wrap(dma->whole.origin[side] - (is_halo ? TW_HALO_BASE : TW_LRM_BASE), s.plane_bytes);
    uint64_t times = 1;
    bool is_leading = true;
    for (int dim = 0; dim < dma->dims; dim++) {
        int64_t step = dma->step[side][dim], count = dma->whole.count[dim];
        is_leading &= step == s.run_bytes;
        if (is_leading) {
            s.run_bytes *= count;
        } else if (wrap(step, s.plane_bytes) == 0) {
            times *= count;
        } else {
            s.steps[s.dims] = wrap(step, s.plane_bytes);
            s.counts[s.dims++] = count;
        }
    }
    if (offset % 4 == 0 && runs_are_apart(&s))
        return times;
    s.words = memset(core->scratch, 0, s.plane_bytes);
    mark_runs(&s, s.dims - 1, offset, 1);
    uint32_t words = 0, busiest = 0;
    for (int64_t cell = 0; cell < s.plane_bytes / 4; cell++) {
        words += s.words[cell];
        busiest = words > busiest ? words : busiest;
    }
    return times * busiest;
}

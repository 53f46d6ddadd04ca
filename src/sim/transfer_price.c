/* What a transfer costs at each of its ends, worked out without visiting every element. */
#include "sim/transfer.h"

#include <math.h>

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

/* The bytes of the whole units that one side of a transfer with external memory touches. */
static uint64_t paid_bytes(const tw_dma *whole, tw_side side, uint32_t unit)
{
    tw_dma dma = *whole;
    if (side == TW_DESTINATION && !dma.skips_padding)
        dma.bounds = 0;
    pricer p = {.dma = &dma, .side = side, .unit = unit};
    for (int64_t bytes = dma.element_bytes;
         p.run_dims < dma.dims && dma.step[side][p.run_dims] == bytes;)
        bytes *= dma.whole.count[p.run_dims++];
    price_box(&p, &dma.whole);
    return p.paid;
}

static uint64_t larger(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* The requests to external memory, each of which also takes a round of L2. */
static uint64_t count_pieces(const tw_sim *sim, const tw_dma *dma)
{
    tw_side in_l2 = dma->queue == TW_EXT_TO_L2 ? TW_DESTINATION : TW_SOURCE;
    uint64_t pieces = 1;
    int64_t bits = dma->whole.origin[in_l2];
    for (int dim = 1; dim < dma->dims; dim++) {
        pieces *= dma->whole.count[dim];
        bits |= dma->step[in_l2][dim];
    }
    if (dma->dims == 0)
        return pieces;
    bool is_run = dma->starts_innermost;
    for (int c = 0; c < TW_COORDINATES; c++)
        is_run &= dma->step[c][0] == (c < TW_FIRST_BOUND ? dma->element_bytes : 0);
    int most = is_run ? (bits % 4 ? 2 : 4) * tw_lane_count(&sim->hw) / dma->element_bytes : 1;
    return pieces * ((dma->whole.count[0] + most - 1) / most);
}

typedef struct dram_walk {
    tw_core *core;
    bool is_write;
    double bus;
} dram_walk;

static void pay_dram(void *context, uint32_t address, uint32_t bytes)
{
    dram_walk *walk = context;
    walk->bus +=
        tw_pay_dram(walk->core, TW_DRAM_READS + walk->is_write, address, bytes, walk->is_write);
}

/* Rows depend on the order of addresses, so this alone visits every run. */
static void price_dram(tw_core *core, const tw_dma *dma, tw_step *step)
{
    dram_walk walk = {core, dma->queue == TW_L2_TO_EXT, 0};
    uint64_t now = core->pipeline.horizon, *busy_until = &core->dram_busy_until[walk.is_write];
    if (now >= *busy_until)
        tw_rest_dram(core, TW_DRAM_READS + walk.is_write);
    tw_visit_runs(core->sim, dma, walk.is_write ? TW_DESTINATION : TW_SOURCE, pay_dram, &walk);
    /* A run that repeats in place is visited once, and paid for each time. */
    uint64_t *bytes = step->traffic.bytes;
    bytes[TW_DRAM_BUS] = larger((uint64_t)llround(walk.bus), bytes[TW_EXT_READ + walk.is_write]);
    *busy_until = larger(*busy_until, now + step->value) +
                  larger(step->cycles, tw_traffic_cycles(core->sim, &step->traffic));
}

static void price_external(const tw_sim *sim, const tw_dma *dma, bool has_elements, tw_step *step)
{
    bool reads = dma->queue == TW_EXT_TO_L2;
    uint32_t latency = sim->port_latency[reads ? TW_EXT_READ : TW_EXT_WRITE];
    uint64_t *bytes = step->traffic.bytes, pieces = has_elements ? count_pieces(sim, dma) : 1;
    for (int side = TW_SOURCE; has_elements && side <= TW_DESTINATION; side++) {
        tw_port_id port = tw_port_of(dma->memory[side], side == TW_DESTINATION);
        bytes[port] = paid_bytes(dma, side, sim->port_unit[port]);
    }
    bytes[TW_L2_ROUNDS] = has_elements ? pieces : 0;
    step->value = TW_EXT_TRANSFER_LEAD_CYCLES;
    step->tail = TW_EXT_TRANSFER_TAIL_CYCLES;
    step->cycles = pieces;
    if (!bytes[TW_EXT_READ] && !bytes[TW_EXT_WRITE])
        return;
    step->value += latency + (reads ? 0 : sim->l2_latency + 1);
    /* A request goes out only when one of those under way has been answered. */
    uint64_t round_trip = latency + TW_EXT_TRANSFER_TAIL_CYCLES + !reads;
    if (round_trip > TW_BURSTS_IN_FLIGHT)
        step->cycles += (pieces - 1) / TW_BURSTS_IN_FLIGHT * (round_trip - TW_BURSTS_IN_FLIGHT);
}

/* Copies that keep to their own rows of the mesh are all written at once. */
static bool copies_at_once(const tw_sim *sim, const tw_dma *dma)
{
    int last = dma->dims - 1;
    const int64_t *steps = dma->step[TW_DESTINATION];
    if (!dma->is_broadcast || dma->memory[TW_DESTINATION] != TW_LRM ||
        dma->whole.count[last] * steps[last] > sim->plane_bytes)
        return false;
    int64_t reach = dma->whole.origin[TW_DESTINATION] & (sim->plane_bytes - 1);
    for (int dim = 0; dim < last; dim++)
        reach += (dma->whole.count[dim] - 1) * (steps[dim] & (sim->plane_bytes - 1));
    return reach < steps[last];
}

static tw_walk_price price_side(tw_core *core, const tw_dma *dma, tw_side side, int dims)
{
    tw_memory memory = dma->memory[side];
    uint32_t base = memory == TW_L2 ? TW_L2_BASE : memory == TW_LRM ? TW_LRM_BASE : TW_HALO_BASE;
    tw_lane_walk walk = {.memory = memory == TW_L2    ? TW_BANKED_L2
                                   : memory == TW_LRM ? TW_BANKED_LRM
                                                      : TW_BANKED_HALO,
                         .element_bytes = dma->element_bytes,
                         .origin = (int32_t)(dma->whole.origin[side] - base)};
    for (int dim = 0; dim < dims; dim++) {
        walk.counts[dim] = dma->whole.count[dim];
        walk.strides[dim] = (int32_t)dma->step[side][dim];
    }
    return tw_price_walk(&core->sim->hw, &core->walks, &walk);
}

static void price_local(tw_core *core, const tw_dma *dma, bool has_elements, tw_step *step)
{
    uint64_t *use = step->traffic.bytes;
    use[TW_L2_ROUNDS] = use[TW_LRM_CYCLES] = 1;
    if (has_elements) {
        bool loads = dma->queue == TW_L2_TO_LRM;
        int dims = dma->dims - copies_at_once(core->sim, dma);
        tw_walk_price in_l2 = price_side(core, dma, loads ? TW_SOURCE : TW_DESTINATION, dims);
        use[TW_L2_ROUNDS] = in_l2.rounds;
        use[loads ? TW_L2_READ : TW_L2_WRITE] = in_l2.words * TW_L2_WORD_BYTES;
        use[TW_LRM_CYCLES] = price_side(core, dma, loads ? TW_DESTINATION : TW_SOURCE, dims).rounds;
        /* The beat that the slower end takes last passes the other end too. */
        uint64_t fewer =
            use[TW_L2_ROUNDS] + use[TW_LRM_CYCLES] - larger(use[TW_L2_ROUNDS], use[TW_LRM_CYCLES]);
        step->tail = (uint32_t)(fewer / in_l2.beats - 1);
    }
    step->value = TW_LRM_TRANSFER_LEAD_CYCLES;
    step->tail += TW_LRM_TRANSFER_TAIL_CYCLES + core->sim->l2_latency;
    step->cycles = larger(use[TW_L2_ROUNDS], use[TW_LRM_CYCLES]);
}

void tw_price_transfer(tw_core *core, const tw_dma *dma, bool has_elements, tw_step *step)
{
    if (dma->queue < TW_L2_TO_LRM)
        price_external(core->sim, dma, has_elements, step);
    else
        price_local(core, dma, has_elements, step);
    if (dma->queue < TW_L2_TO_LRM && has_elements && tw_has_dram(&core->sim->hw.dram))
        price_dram(core, dma, step);
    step->cycles = larger(step->cycles, tw_traffic_cycles(core->sim, &step->traffic));
    tw_count_traffic(core, &step->traffic);
}

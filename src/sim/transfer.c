/* Cuts a transfer into boxes and runs. */
#include "sim/transfer.h"

static int64_t floor_divide(int64_t a, int64_t b)
{
    if (b == 1)
        return a;
    return a / b - (a % b < 0);
}

/* The indexes i, from `low` to `high`, for which least <= i * step <= most. */
static tw_coordinate_span solve(int64_t step, int64_t least, int64_t most)
{
    if (step > 0)
        return (tw_coordinate_span){-floor_divide(-least, step), floor_divide(most, step)};
    if (step < 0)
        return solve(-step, -most, -least);
    return least <= 0 && most >= 0 ? (tw_coordinate_span){0, INT32_MAX}
                                   : (tw_coordinate_span){0, -1};
}

static void intersect(tw_coordinate_span *span, tw_coordinate_span other)
{
    span->low = other.low > span->low ? other.low : span->low;
    span->high = other.high < span->high ? other.high : span->high;
}

/* Splits along the outermost dimension that matters, which keeps inner runs whole. */
void tw_split_by_bounds(const tw_dma *dma, const tw_index_box *box, tw_box_visitor *visit,
                        void *context)
{
    int dim = -1;
    tw_coordinate_span spans[TW_COORDINATES];
    for (int c = TW_FIRST_BOUND; c < TW_FIRST_BOUND + dma->bounds; c++) {
        spans[c] = tw_span_of(dma, box, c);
        if (spans[c].high < 0 || spans[c].low >= dma->extent[c] || dma->extent[c] <= 0) {
            visit(context, box, true);
            return;
        }
        for (int d = dim + 1;
             (spans[c].low < 0 || spans[c].high >= dma->extent[c]) && d < dma->dims; d++)
            dim = dma->step[c][d] && box->count[d] > 1 ? d : dim;
    }
    if (dim < 0) {
        visit(context, box, false);
        return;
    }

    /* Slices outside `touched` are all padding. Those in `inner` need not be cut along `dim`. */
    int64_t count = box->count[dim];
    tw_coordinate_span touched = {0, count - 1}, inner = touched;
    for (int c = TW_FIRST_BOUND; c < TW_FIRST_BOUND + dma->bounds; c++) {
        int64_t step = dma->step[c][dim], reach = step * (count - 1), last = dma->extent[c] - 1;
        if (step == 0)
            continue;
        tw_coordinate_span slice = {spans[c].low - (reach < 0 ? reach : 0),
                                    spans[c].high - (reach > 0 ? reach : 0)};
        intersect(&touched, solve(step, -slice.high, last - slice.low));
        intersect(&inner, solve(step, -slice.low, last - slice.high));
    }
    for (int64_t first = 0, end; first < count; first = end) {
        bool is_padding = first < touched.low || first > touched.high;
        if (is_padding)
            end = first < touched.low && touched.low < count ? touched.low : count;
        else
            end = first >= inner.low && first <= inner.high ? inner.high + 1 : first + 1;
        tw_index_box part = tw_slice(dma, box, dim, first, end - first);
        if (is_padding)
            visit(context, &part, true);
        else
            tw_split_by_bounds(dma, &part, visit, context);
    }
}

typedef struct run_walk {
    const tw_sim *sim;
    const tw_dma *dma;
    tw_side side;
    tw_run_visitor *visit;
    void *context;
    tw_address_range run; /* not yet visited, because the next may continue it */
} run_walk;

static void add_run(run_walk *walk, uint32_t address, uint32_t bytes)
{
    if (address != walk->run.end) {
        if (walk->run.end != walk->run.start)
            walk->visit(walk->context, walk->run.start, walk->run.end - walk->run.start);
        walk->run.start = address;
    }
    walk->run.end = address + bytes;
}

static void walk_dims(run_walk *walk, const tw_index_box *box, int dim, int64_t address)
{
    const tw_dma *dma = walk->dma;
    bool is_halo = dma->memory[walk->side] == TW_HALO;
    if (dim < 0) {
        add_run(walk, is_halo ? tw_resolve_halo(walk->sim, address) : address, dma->element_bytes);
        return;
    }
    int64_t step = dma->step[walk->side][dim];
    if (dim == 0 && step == dma->element_bytes && !is_halo) {
        add_run(walk, address, box->count[0] * dma->element_bytes);
        return;
    }
    for (int i = 0; i < (step ? box->count[dim] : 1); i++)
        walk_dims(walk, box, dim - 1, address + i * step);
}

static void walk_box(void *context, const tw_index_box *box, bool is_padding)
{
    run_walk *walk = context;
    if (!is_padding || (walk->side == TW_DESTINATION && !walk->dma->skips_padding))
        walk_dims(walk, box, walk->dma->dims - 1, box->origin[walk->side]);
}

void tw_visit_runs(const tw_sim *sim, const tw_dma *dma, tw_side side, tw_run_visitor *visit,
                   void *context)
{
    run_walk walk = {sim, dma, side, visit, context, {0}};
    tw_split_by_bounds(dma, &dma->whole, walk_box, &walk);
    add_run(&walk, 0, 0);
}

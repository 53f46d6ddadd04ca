#include "compile/bands.h"

#include "compile/plan.h"
#include "machine/cost.h"

#include <math.h>
#include <stdlib.h>

enum { WIDEST_GAP_KEPT = 32, BOX_ISSUE_CYCLES = 50 };

/* External traffic that a kernel hides is still bandwidth that later ones cannot prefetch with. */
static const double traffic_weight = 0.25;
/* A block that takes all the room leaves none to prefetch into. */
static const double crowding_weight = 0.04;

/*
 * How much of a kernel's first load or last store other kernels usually fail to hide: of what can
 * be fetched early, of a spilled temporary, and of the first input or an output.
 */
static const double prefetched_exposure = 0.08, spilled_exposure = 0.5, port_exposure = 0.7;

/* Each number of bands that is tried is a third more than the last. */
enum { TURN_GROWTH = 3 };

static int64_t turns_of(const tw_planned_kernel *kernel, int loop)
{
    const tw_tiling *t = &kernel->tiling;
    int64_t tiles = tw_tile_count(kernel, t->loops[loop]);
    return loop == t->band_loop ? tw_ceil_div(tiles, t->band_tiles) : tiles;
}

int64_t tw_band_count(const tw_planned_kernel *kernel)
{
    int64_t count = 1;
    for (int loop = 0; loop <= kernel->tiling.band_loop; loop++)
        count *= turns_of(kernel, loop);
    return count;
}

tw_band tw_band_at(const tw_planned_kernel *kernel, int64_t index)
{
    const tw_tiling *t = &kernel->tiling;
    tw_band band = {0};
    int64_t steps = tw_steps_inside(kernel, t->band_loop);
    for (int axis = 0; axis < kernel->axis_count; axis++)
        band.end[axis] = kernel->axes[axis].extent;
    for (int loop = t->band_loop; loop >= 0; loop--) {
        int axis = t->loops[loop];
        int64_t size = loop == t->band_loop ? t->band_tiles : 1, turns = turns_of(kernel, loop);
        int64_t first = index % turns * size, extent = kernel->axes[axis].extent;
        index /= turns;
        size = tw_min(size, tw_tile_count(kernel, axis) - first);
        band.fresh[axis] = first * t->tile[axis];
        band.start[axis] = tw_min(band.fresh[axis], extent - t->tile[axis]);
        band.end[axis] = tw_min((first + size) * t->tile[axis], extent);
        band.first += first * tw_steps_inside(kernel, loop);
        steps *= size;
    }
    band.last = band.first + steps;
    return band;
}

/* The coordinates from `*low` to `*high`, both included, before padding is taken off. */
static void reach(const tw_planned_kernel *kernel, const tw_dim *dim, const int64_t *start,
                  const int64_t *end, int64_t *low, int64_t *high)
{
    *low = dim->whole ? 0 : dim->offset;
    *high = dim->whole ? dim->extent - 1 : dim->offset + dim->span;
    for (int axis = 0; !dim->whole && axis < kernel->axis_count; axis++) {
        *low += dim->step[axis] * start[axis];
        *high += dim->step[axis] * (end[axis] - 1);
    }
}

tw_operand_box tw_box_between(const tw_planned_kernel *kernel, const tw_operand *operand,
                              const int64_t *start, const int64_t *end)
{
    tw_operand_box box = {0};
    for (int d = 0; d < operand->dim_count; d++) {
        int64_t low, high;
        reach(kernel, &operand->dims[d], start, end, &low, &high);
        box.start[d] = tw_max(low, 0);
        box.count[d] = tw_max(tw_min(high + 1, operand->dims[d].extent) - box.start[d], 0);
    }
    return box;
}

static int64_t depth_in_buffer(const tw_dim *dim)
{
    return dim->extent > 1 && dim->home_stride ? llabs(dim->home_stride) : INT64_MAX;
}

void tw_dims_inside_out(const tw_operand *operand, int *dims)
{
    for (int d = 0; d < operand->dim_count; d++) {
        int place = d;
        for (; place > 0 && depth_in_buffer(&operand->dims[dims[place - 1]]) >
                                depth_in_buffer(&operand->dims[d]);
             place--)
            dims[place] = dims[place - 1];
        dims[place] = d;
    }
}

bool tw_keeps_gaps(const tw_planned_kernel *kernel, const tw_operand *operand,
                   const tw_dim *innermost)
{
    return !operand->buffer->in_bytes && innermost->home_stride > 4 &&
           innermost->home_stride <= WIDEST_GAP_KEPT &&
           operand->buffer != tw_kernel_output(kernel)->buffer;
}

typedef struct staging {
    int64_t strides[TW_MAX_RANK], slot_bytes;
    int64_t boxes;     /* how many it takes in all */
    double paid_bytes; /* for each, in external memory */
} staging;

static int64_t box_count(const tw_planned_kernel *kernel, const tw_operand *operand)
{
    int64_t boxes = 1, turns = 1;
    for (int loop = 0; loop <= kernel->tiling.band_loop; loop++) {
        turns *= turns_of(kernel, loop);
        for (int d = 0; d < operand->dim_count; d++)
            if (!operand->dims[d].whole && operand->dims[d].step[kernel->tiling.loops[loop]] &&
                turns_of(kernel, loop) > 1)
                boxes = turns;
    }
    return boxes;
}

/* Every slot has the shape of the largest box, so that the kernel's strides are constants. External
 * memory is paid for in units of `unit` bytes. */
static staging stage(const tw_planned_kernel *kernel, const tw_operand *operand,
                     const tw_band *largest, int unit)
{
    staging s = {.boxes = box_count(kernel, operand)};
    int dims[TW_MAX_RANK];
    tw_dims_inside_out(operand, dims);
    int64_t bytes = tw_element_bytes(operand), run = bytes, runs = 1;
    bool aligned = true;
    for (int i = 0; i < operand->dim_count; i++) {
        const tw_dim *dim = &operand->dims[dims[i]];
        int64_t low, high;
        reach(kernel, dim, largest->start, largest->end, &low, &high);
        int64_t count = tw_min(high - low + 1, dim->extent);
        if (!dim->home_stride)
            continue;
        if (i == 0 && tw_keeps_gaps(kernel, operand, dim))
            bytes = run = dim->home_stride;
        s.strides[dims[i]] = bytes;
        bytes *= count;
        if (runs == 1 && dim->home_stride == run) {
            run *= count;
        } else if (count > 1) {
            runs *= count;
            aligned &= dim->home_stride % unit == 0;
        }
    }
    aligned &= run % unit == 0;
    s.slot_bytes = tw_room_for(bytes);
    s.paid_bytes = (double)runs * (double)(aligned ? run : run + unit - 4);
    return s;
}

typedef struct external_time {
    double read, write;  /* that must go on while the kernel runs */
    double prefetchable; /* one pass over each operand that can arrive early */
} external_time;

static const tw_port *port_of(const tw_hardware *hw, const tw_operand *operand)
{
    return operand->role == TW_OPERAND_OUTPUT ? &hw->ext_write : &hw->ext_read;
}

static double one_pass_cycles(const tw_hardware *hw, const tw_operand *operand)
{
    return (double)tw_operand_bytes(operand) / tw_port_rate(hw, port_of(hw, operand));
}

static bool is_prefetchable(const tw_planned_kernel *kernel, const tw_operand *operand)
{
    tw_buffer_role role = operand->buffer->role;
    return role == TW_BUFFER_CONSTANT || (role == TW_BUFFER_INPUT && !kernel->is_first);
}

static double exposure(const tw_planned_kernel *kernel, const tw_operand *operand)
{
    if (is_prefetchable(kernel, operand))
        return prefetched_exposure;
    return operand->buffer->role == TW_BUFFER_TEMPORARY ? spilled_exposure : port_exposure;
}

static void add_external(external_time *time, const tw_planned_kernel *kernel,
                         const tw_hardware *hw, const tw_operand *operand, double cycles)
{
    if (is_prefetchable(kernel, operand)) {
        double once = fmin(cycles, one_pass_cycles(hw, operand));
        time->prefetchable += once;
        cycles -= once;
    }
    if (operand->role == TW_OPERAND_OUTPUT)
        time->write += cycles;
    else
        time->read += cycles;
}

static double overlapped_cost(double cycles, external_time time)
{
    return fmax(cycles, fmax(time.read, time.write)) +
           traffic_weight * (cycles + time.read + time.write + time.prefetchable);
}

double tw_least_banded_cost(const tw_planned_kernel *kernel, const tw_hardware *hw, double cycles)
{
    external_time time = {0};
    for (const tw_operand *o = kernel->operands; o < tw_operands_end(kernel); o++)
        if (tw_operand_is_staged(o))
            add_external(&time, kernel, hw, o, one_pass_cycles(hw, o));
    return overlapped_cost(cycles, time);
}

/* The units that each core works through in a band. */
static double units_in_band(const tw_planned_kernel *kernel, const tw_hardware *hw, int64_t index)
{
    tw_band band = tw_band_at(kernel, index);
    int64_t steps = band.last - band.first, parts = tw_part_count(kernel);
    return steps < parts ? (double)steps / (double)parts
                         : (double)tw_ceil_div(steps / parts, hw->cores);
}

/* The last band of each pass through the banded loop may be short. */
static double cycles_in_bands(const tw_planned_kernel *kernel, const tw_hardware *hw,
                              const tw_estimate *estimate)
{
    const tw_tiling *t = &kernel->tiling;
    int64_t bands = tw_band_count(kernel);
    int64_t short_bands = t->band_loop < 0 ? 1 : bands / turns_of(kernel, t->band_loop);
    double units = units_in_band(kernel, hw, 0) * (double)(bands - short_bands) +
                   units_in_band(kernel, hw, bands - 1) * (double)short_bands;
    return units * estimate->unit + (double)bands * estimate->edge;
}

/* Where two axes run along one dimension, a box can hold elements that its band does not make. */
static bool fills_its_box(const tw_planned_kernel *kernel, const tw_operand *output,
                          const tw_band *band)
{
    for (const tw_dim *dim = output->dims; dim < output->dims + output->dim_count; dim++) {
        int64_t low, high, made = 1;
        reach(kernel, dim, band->start, band->end, &low, &high);
        for (int axis = 0; axis < kernel->axis_count; axis++)
            made *= dim->step[axis] ? band->end[axis] - band->start[axis] : 1;
        if (made != high - low + 1)
            return false;
    }
    return true;
}

static double banded_cost(const tw_planned_kernel *kernel, const tw_hardware *hw, double cycles,
                          int64_t room)
{
    tw_band largest = tw_band_at(kernel, 0);
    external_time time = {0};
    int64_t least_bytes = 0, bytes = 0;
    double exposed = 0;
    for (const tw_operand *o = kernel->operands; o < tw_operands_end(kernel); o++) {
        if (!tw_operand_is_staged(o))
            continue;
        if (o->role == TW_OPERAND_OUTPUT && !fills_its_box(kernel, o, &largest))
            return INFINITY;
        staging s = stage(kernel, o, &largest, tw_ext_unit_bytes(hw));
        const tw_port *port = port_of(hw, o);
        double box_cycles = tw_ext_transfer_delay(hw, port) + s.paid_bytes / tw_port_rate(hw, port);
        add_external(&time, kernel, hw, o, (double)s.boxes * box_cycles);
        exposed += exposure(kernel, o) * box_cycles;
        cycles += (double)(s.boxes * BOX_ISSUE_CYCLES);
        least_bytes += s.slot_bytes;
        bytes += s.slot_bytes * tw_min(s.boxes, 2);
    }
    if (least_bytes > room)
        return INFINITY;
    if (bytes > room) /* with one slot each, nothing overlaps */
        return (1 + traffic_weight) * (cycles + time.read + time.write + time.prefetchable);
    double crowding = fmax(0, 2 * (double)bytes / (double)room - 1);
    return (overlapped_cost(cycles, time) + exposed) * (1 + crowding_weight * crowding);
}

double tw_choose_bands(tw_planned_kernel *kernel, const tw_hardware *hw,
                       const tw_estimate *estimate, int64_t room, double to_beat)
{
    tw_tiling *t = &kernel->tiling;
    int best_loop = -1;
    int64_t best_tiles = 1;
    bool any_staged = false;
    for (int i = 0; i < kernel->operand_count; i++)
        any_staged |= tw_operand_is_staged(&kernel->operands[i]);

    /* From one band to ever more, until their edges alone cost too much. */
    for (t->band_loop = -1, t->band_tiles = 1; t->band_loop < t->loop_count;) {
        double cycles = cycles_in_bands(kernel, hw, estimate);
        if (hw->cores == 1 && tw_least_banded_cost(kernel, hw, cycles) >= to_beat)
            break;
        double cost = banded_cost(kernel, hw, cycles, room);
        if (cost < to_beat) {
            to_beat = cost;
            best_loop = t->band_loop;
            best_tiles = t->band_tiles;
        }
        if (!any_staged)
            break;
        if (t->band_tiles > 1) {
            int64_t tiles = tw_tile_count(kernel, t->loops[t->band_loop]);
            int64_t turns = tw_ceil_div(tiles, t->band_tiles);
            t->band_tiles = tw_min(tw_ceil_div(tiles, turns + tw_ceil_div(turns, TURN_GROWTH)),
                                   t->band_tiles - 1);
        } else if (++t->band_loop < t->loop_count) {
            t->band_tiles = tw_ceil_div(tw_tile_count(kernel, t->loops[t->band_loop]), 2);
        }
    }
    t->band_loop = best_loop;
    t->band_tiles = best_tiles;
    return to_beat;
}

/* Gives the operands that `wanted` picks, or all, up to `most` slots each, as far as `limit` bytes
 * go. */
static void add_slots(tw_planned_kernel *kernel, bool (*wanted)(const tw_operand *), int64_t most,
                      int64_t limit)
{
    for (tw_operand *o = kernel->operands; o < tw_operands_end(kernel); o++) {
        if (!tw_operand_is_staged(o) || (wanted && !wanted(o)))
            continue;
        int64_t more = tw_min(tw_min(box_count(kernel, o), most) - o->slots,
                              (limit - kernel->block_bytes) / o->slot_bytes);
        o->slots += tw_max(more, 0);
        kernel->block_bytes += tw_max(more, 0) * o->slot_bytes;
    }
}

/* Nothing waits for these, or they wait for nothing, so their queues can run far from the core. */
static bool can_run_ahead(const tw_operand *operand)
{
    return operand->role == TW_OPERAND_OUTPUT || operand->buffer->role != TW_BUFFER_TEMPORARY;
}

void tw_lay_out_block(tw_planned_kernel *kernel, const tw_hardware *hw, int64_t room)
{
    tw_band largest = tw_band_at(kernel, 0);
    kernel->block_bytes = 0;
    for (tw_operand *o = kernel->operands; o < tw_operands_end(kernel); o++) {
        if (!tw_operand_is_staged(o))
            continue;
        staging s = stage(kernel, o, &largest, tw_ext_unit_bytes(hw));
        for (int d = 0; d < o->dim_count; d++)
            o->dims[d].stride = s.strides[d];
        o->slots = 1;
        o->slot_bytes = s.slot_bytes;
        kernel->block_bytes += s.slot_bytes;
    }
    /* A second slot overlaps copies with work. More must leave room for the next kernel's loads. */
    int64_t room_to_run_ahead = room / 3 * 2;
    add_slots(kernel, NULL, 2, room);
    add_slots(kernel, can_run_ahead, INT64_MAX, room_to_run_ahead);

    int64_t offset = 0;
    for (tw_operand *o = kernel->operands; o < tw_operands_end(kernel); o++) {
        o->block_offset = offset;
        offset += tw_operand_is_staged(o) ? o->slots * o->slot_bytes : 0;
    }
}

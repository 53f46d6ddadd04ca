#include "compile/estimate.h"

#include "compile/turns.h"
#include "machine/banks.h"
#include "machine/cost.h"

#include <math.h>

/* Scalar work, as counted in clang's output. */
enum {
    STEP_CYCLES = 20,
    LOOP_POSITION_CYCLES = 9,
    TRANSFER_ISSUE_CYCLES = 10,
    BOUND_CYCLES = 3,
    CLAMP_CYCLES = 9, /* of a gather's index */
    DESCRIPTOR_CYCLES = 30,
    CALL_CYCLES = 40
};

/* Cores meet at barriers around a call, and each fetches the code for itself. */
enum { BARRIER_CYCLES = 200, CYCLES_FOR_EACH_CORE = 40 };

/* A kernel's function and its part of the schedule, as counted in clang's output. */
enum { CODE_BYTES = 800 };

/* They also run in step, so that this much of their traffic holds up each other's work. */
static const double collision_share = 0.1;

/* Traffic that is hidden still takes energy, and bandwidth from prefetching. */
static const double hidden_traffic_weight = 0.03;

double tw_further_fetch_cycles(const tw_hardware *hw, int cores)
{
    return (cores - 1) * CODE_BYTES / tw_port_rate(hw, &hw->ext_read);
}

double tw_least_serial_cycles(const tw_planned_kernel *kernel, const tw_hardware *hw)
{
    const tw_tiling *t = &kernel->tiling;
    double read_planes = 0, written_planes = 0;
    for (const tw_operand *o = kernel->operands; o < tw_operands_end(kernel); o++) {
        if (!tw_operand_varies(o, t->serial) || !tw_operand_travels(kernel, o))
            continue;
        double planes = (tw_operand_varies(o, TW_BYTE_AXIS) ? 4 : 1) * tw_element_bytes(o) / 4.0;
        if (o->role == TW_OPERAND_OUTPUT)
            written_planes = planes * t->repeats;
        else if (o->role == TW_OPERAND_SOURCE)
            read_planes += planes * (double)tw_least_source_planes(kernel);
        else
            read_planes += planes;
    }
    double lanes = (double)(t->groups * tw_lanes_along(t, t->x) * tw_lanes_along(t, t->y));
    double engine = (read_planes + written_planes) * lanes / tw_lane_count(hw);
    double ports = 4 * lanes *
                   fmax(read_planes / tw_l2_share(hw, &hw->ocm_read),
                        written_planes / tw_l2_share(hw, &hw->ocm_write));
    return fmax(t->repeats * tw_least_mesh_cycles(kernel, hw), fmax(engine, ports));
}

typedef struct traffic {
    double queue, l2, lrm, issue; /* cycles of the engine, of L2, of the LRM, and of the core */
} traffic;

static void add_traffic(traffic *sum, traffic more, double times)
{
    sum->queue += times * more.queue;
    sum->l2 += times * more.l2;
    sum->lrm += times * more.lrm;
    sum->issue += times * more.issue;
}

static double longest(traffic t)
{
    return fmax(t.queue, fmax(t.l2, t.lrm));
}

/* From the last round of a transfer with the LRM to the first of one that must wait for it. */
static double pipeline_cycles(const tw_hardware *hw)
{
    return TW_LRM_TRANSFER_TAIL_CYCLES + tw_l2_latency(hw) + TW_TURNAROUND_CYCLES;
}

/* How long a walk holds L2, when every core does the like. */
static double l2_cycles(const tw_planned_kernel *kernel, const tw_hardware *hw, const tw_port *port,
                        const tw_lane_walk *walk)
{
    tw_walk_price price = tw_estimate_walk(hw, kernel->walks, walk);
    return fmax((double)price.rounds * hw->cores / tw_l2_round_rate(hw),
                (double)price.words * TW_L2_WORD_BYTES / tw_l2_share(hw, port));
}

static traffic price_tile(const tw_planned_kernel *kernel, const tw_tile *tile,
                          const tw_hardware *hw, const tw_port *port)
{
    double transfers = tile->indirect ? (double)tw_serial_length(kernel) : 1;
    tw_lane_walk in_l2 = {TW_BANKED_L2, .element_bytes = tile->element_bytes};
    tw_lane_walk in_lrm = {TW_BANKED_LRM, .element_bytes = tile->element_bytes};
    for (int d = 0; d < tile->dim_count; d++) {
        const tw_tile_dim *dim = &tile->dims[d];
        if (d >= TW_DESCRIPTOR_DIMS) {
            transfers *= (double)dim->count;
            continue;
        }
        in_l2.counts[d] = in_lrm.counts[d] = (int32_t)dim->count;
        in_l2.strides[d] = (int32_t)dim->l2_stride;
        in_lrm.strides[d] = (int32_t)dim->lrm_stride;
    }
    double l2 = l2_cycles(kernel, hw, port, &in_l2),
           lrm = (double)tw_estimate_walk(hw, kernel->walks, &in_lrm).rounds;
    double issue = TRANSFER_ISSUE_CYCLES + BOUND_CYCLES * tile->bound_count;
    if (tile->indirect)
        issue += tw_l2_latency(hw) + TW_LOAD_LATENCY + CLAMP_CYCLES;
    return (traffic){transfers * fmax(l2, lrm), transfers * l2, transfers * lrm, transfers * issue};
}

double tw_stream_cycles(const tw_planned_kernel *kernel, const tw_hardware *hw, int registers,
                        int64_t steps)
{
    const tw_operand *weights = tw_kernel_operand(kernel, TW_OPERAND_WEIGHTS);
    if (!weights)
        return hw->cores;
    int32_t stride = (int32_t)tw_group_stride(kernel, weights);
    tw_lane_walk walk =
        tw_weight_walk(0, registers, kernel->nibbles, stride ? kernel->tiling.groups : 1, stride,
                       (int32_t)steps, (int32_t)tw_weight_step(kernel));
    return l2_cycles(kernel, hw, &hw->ocm_read, &walk);
}

/* From the end of a step's load until the mesh can start on it, apart from issuing the next. */
static double restart_cycles(const tw_planned_kernel *kernel, const tw_hardware *hw)
{
    double weights = TW_STREAM_LEAD_CYCLES + tw_l2_latency(hw) + TW_STREAM_TAIL_CYCLES;
    return STEP_CYCLES + LOOP_POSITION_CYCLES * kernel->tiling.loop_count +
           (kernel->multiplies ? weights : 0);
}

bool tw_estimate_tiling(tw_planned_kernel *kernel, const tw_hardware *hw, tw_estimate *estimate)
{
    /* Steady loads come with every unit, and rare ones all beside the same unit. */
    traffic steady = {0}, rare = {0}, store = {0};
    double parts = (double)tw_part_count(kernel), rare_share = 0, edge = CALL_CYCLES;
    for (const tw_operand *o = kernel->operands; o < kernel->operands + kernel->operand_count;
         o++) {
        tw_tile tile;
        if (!tw_operand_travels(kernel, o))
            continue;
        if (!tw_tile_describe(kernel, o, hw, &tile))
            return false;
        if (tw_operand_is_fetched(o)) {
            const tw_tile_dim *row = tile.dims;
            if (tile.dim_count > 1 || row->lrm_stride != 4)
                return false;
            steady.issue += (double)tw_serial_length(kernel) *
                            (tw_port_latency(hw, &hw->ext_read) +
                             4 * (double)row->count / tw_port_rate(hw, &hw->ext_read));
            continue;
        }
        bool stores = o->role == TW_OPERAND_OUTPUT;
        traffic once = price_tile(kernel, &tile, hw, stores ? &hw->ocm_write : &hw->ocm_read);
        double per_unit = parts / (double)tw_tile_period(kernel, o);
        edge += DESCRIPTOR_CYCLES + once.queue + pipeline_cycles(hw);
        if (stores) {
            store = once;
        } else if (per_unit >= 1) {
            add_traffic(&steady, once, per_unit);
        } else if (tw_tile_copies(kernel, o) > 1) {
            add_traffic(&rare, once, 1);
            rare_share = fmax(rare_share, per_unit);
        }
    }
    tw_turns_price turns = tw_choose_turns(kernel, hw);
    double restart = restart_cycles(kernel, hw);
    double scalar = turns.scalar +
                    parts * (STEP_CYCLES + LOOP_POSITION_CYCLES * kernel->tiling.loop_count) +
                    steady.issue + store.issue;
    double core = fmax(turns.mesh, scalar);
    /* One engine loads and stores, and drains whenever it turns from one to the other. */
    traffic all = {.queue = 2 * pipeline_cycles(hw), .l2 = turns.l2, .lrm = turns.lrm};
    add_traffic(&all, steady, 1);
    add_traffic(&all, store, 1);
    /* A buffer is filled, worked on and filled again in the time of two steps. */
    double round_trip =
        core + all.queue + parts * (restart + TW_LRM_TRANSFER_LEAD_CYCLES) + steady.issue;
    double usual = fmax(fmax(core, longest(all)), round_trip / 2);
    if (hw->cores > 1) {
        usual += collision_share * fmin(core, all.l2);
        turns.code += tw_further_fetch_cycles(hw, hw->cores);
        edge += BARRIER_CYCLES + CYCLES_FOR_EACH_CORE * hw->cores;
    }
    add_traffic(&rare, all, 1);
    double busiest = fmax(usual, longest(rare));
    double unit = usual + rare_share * (busiest - usual);

    /* The last unit has no load beside its last part. */
    double last_unit = fmax(core, steady.queue * (parts - 1) / parts);
    int64_t units = tw_ceil_div(tw_steps_inside(kernel, -1) / tw_part_count(kernel), hw->cores);
    estimate->edge = fmax(CALL_CYCLES, edge + restart - (unit - last_unit));
    estimate->unit =
        unit + hidden_traffic_weight * (all.l2 + rare_share * rare.l2) + turns.code / (double)units;
    return true;
}

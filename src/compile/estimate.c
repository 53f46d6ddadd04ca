#include "compile/estimate.h"

#include "machine/banks.h"
#include "machine/cost.h"

#include <math.h>

/* Scalar work, as counted in clang's output. */
enum {
    STEP_CYCLES = 25,
    LOOP_POSITION_CYCLES = 9,
    BLOCK_CYCLES = 8,
    TRANSFER_ISSUE_CYCLES = 10,
    BOUND_CYCLES = 3,
    DESCRIPTOR_CYCLES = 30,
    CALL_CYCLES = 40
};

/* Traffic that is hidden still takes energy, and bandwidth from prefetching. */
static const double hidden_traffic_weight = 0.03;

static double operation_cycles(const tw_planned_kernel *kernel, const tw_fx *value,
                               const tw_hardware *hw)
{
    switch (value->op) {
    case TW_FX_DIV:
        return TW_DIVIDE_CYCLES;
    case TW_FX_TABLE:
        if (kernel->operands[tw_kernel_leaf(kernel, value->in[1], true)->operand].spread)
            return 3;
        return 3 + tw_l2_latency(hw) + tw_lookup_rounds(hw, tw_hardware_pes(hw));
    case TW_FX_NARROW:
    case TW_FX_LESS:
    case TW_FX_EQUAL:
    case TW_FX_SELECT:
        return 2;
    default:
        return value != kernel->biased;
    }
}

double tw_element_cycles(const tw_planned_kernel *kernel, const tw_hardware *hw)
{
    double cycles = tw_kernel_operand(kernel, TW_OPERAND_OUTPUT)->packing == TW_FX_I32 ? 2 : 1.25;
    for (int i = 0; i < kernel->epilogue_count; i++)
        cycles += operation_cycles(kernel, kernel->epilogue[i], hw);
    for (int i = 0; i < kernel->leaf_count; i++) {
        tw_operand_role role = kernel->operands[kernel->leaves[i].operand].role;
        cycles += role == TW_OPERAND_INPUT ? 2 : role == TW_OPERAND_WEIGHTS;
    }
    return cycles;
}

static int64_t summed_in_all(const tw_planned_kernel *kernel)
{
    int64_t summed = 1;
    for (int axis = kernel->axis_count - 1; kernel->axes[axis].reduced; axis--)
        summed *= kernel->axes[axis].extent;
    return summed;
}

static double l2_share(const tw_hardware *hw, const tw_port *port)
{
    return tw_port_rate(hw, port) / hw->cores;
}

/* Cycles for each summed word, for one index of the serial axis. */
static double summing_cycles(const tw_planned_kernel *kernel, const tw_hardware *hw, int groups,
                             int block)
{
    if (!kernel->source)
        return 0;
    if (tw_kernel_multiplies(kernel))
        return fmax((double)tw_mac_cycles_per_word(hw, 4 * block) / block,
                    tw_weight_block_bytes(kernel) * groups / l2_share(hw, &hw->ocm_read));
    bool packed = kernel->operands[0].packing != TW_FX_I32;
    return packed ? 12.5 : 3.5 * (double)kernel->axes[TW_BYTE_AXIS].extent;
}

double tw_least_serial_cycles(const tw_planned_kernel *kernel, const tw_hardware *hw,
                              double element_cycles, int64_t lanes)
{
    const tw_tiling *t = &kernel->tiling;
    double summed = (double)summed_in_all(kernel), read_planes = 0, written_planes = 0;
    for (const tw_operand *o = kernel->operands; o < kernel->operands + kernel->operand_count;
         o++) {
        if (!tw_operand_varies(o, t->serial) || !tw_operand_travels(kernel, o))
            continue;
        double planes = (tw_operand_varies(o, TW_BYTE_AXIS) ? 4 : 1) * tw_element_bytes(o) / 4.0;
        if (o->role == TW_OPERAND_OUTPUT)
            written_planes = planes;
        else
            read_planes += o->role == TW_OPERAND_SOURCE ? planes * summed : planes;
    }
    double core = summed * summing_cycles(kernel, hw, t->groups, 2) +
                  (double)kernel->axes[TW_BYTE_AXIS].extent * element_cycles;
    double bytes = 4.0 * (double)lanes;
    return fmax(fmax(core, (read_planes + written_planes) * (double)lanes / tw_lane_count(hw)),
                bytes * fmax(read_planes / l2_share(hw, &hw->ocm_read),
                             written_planes / l2_share(hw, &hw->ocm_write)));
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
static double l2_cycles(const tw_hardware *hw, const tw_port *port, const tw_lane_walk *walk)
{
    tw_walk_price price = tw_estimate_walk(hw, walk);
    return fmax((double)price.rounds * hw->cores / tw_l2_round_rate(hw),
                (double)price.words * TW_L2_WORD_BYTES / l2_share(hw, port));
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
    double l2 = l2_cycles(hw, port, &in_l2), lrm = (double)tw_estimate_walk(hw, &in_lrm).rounds;
    double issue = TRANSFER_ISSUE_CYCLES + BOUND_CYCLES * tile->bound_count;
    return (traffic){transfers * fmax(l2, lrm), transfers * l2, transfers * lrm, transfers * issue};
}

/* How long the weights of one tw.mac hold L2. */
static double mac_l2_cycles(const tw_planned_kernel *kernel, const tw_hardware *hw)
{
    tw_lane_walk walk =
        tw_weight_walk(0, 4 * kernel->tiling.block, kernel->nibbles, kernel->tiling.groups,
                       (int32_t)(tw_weight_block_bytes(kernel) * tw_serial_length(kernel)),
                       (int32_t)tw_summed_in_step(kernel), (int32_t)tw_weight_step(kernel));
    return l2_cycles(hw, &hw->ocm_read, &walk);
}

/* The cycles of a unit in which the PEs hold their LRMs. tw.mac reads two planes at once. */
static double pe_lrm_cycles(const tw_planned_kernel *kernel)
{
    double length = (double)tw_serial_length(kernel);
    double reads = kernel->source ? length * (double)summed_in_all(kernel) : 0;
    return (tw_kernel_multiplies(kernel) ? reads / (2 * kernel->tiling.block) : reads) + length;
}

/* What the core itself does for a unit, and in `weights_l2` how long it holds L2's port. */
static double core_cycles(const tw_planned_kernel *kernel, const tw_hardware *hw,
                          double element_cycles, double *weights_l2)
{
    const tw_tiling *t = &kernel->tiling;
    double length = (double)tw_serial_length(kernel), parts = (double)tw_part_count(kernel);
    double elements = length * (double)kernel->axes[TW_BYTE_AXIS].extent;
    double summed = length * (double)summed_in_all(kernel);
    *weights_l2 = 0;
    if (tw_kernel_multiplies(kernel))
        *weights_l2 = parts * length / t->block * mac_l2_cycles(kernel, hw);
    double per_part = STEP_CYCLES + LOOP_POSITION_CYCLES * t->loop_count +
                      length / t->block * (kernel->source ? 2 * BLOCK_CYCLES : BLOCK_CYCLES);
    return fmax(summed * summing_cycles(kernel, hw, t->groups, t->block), *weights_l2) +
           elements * element_cycles + parts * per_part + (parts - 1) * 2 * elements;
}

bool tw_estimate_tiling(const tw_planned_kernel *kernel, const tw_hardware *hw,
                        double element_cycles, tw_estimate *estimate)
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
            if (tile.dim_count > 1 || row->l2_stride != 4 || row->lrm_stride != 4)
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
    double weights_l2, core = core_cycles(kernel, hw, element_cycles, &weights_l2);
    core += steady.issue + store.issue;
    /* One engine loads and stores, and drains whenever it turns from one to the other. */
    traffic all = {
        .queue = 2 * pipeline_cycles(hw), .l2 = weights_l2, .lrm = pe_lrm_cycles(kernel)};
    add_traffic(&all, steady, 1);
    add_traffic(&all, store, 1);
    double usual = fmax(core, longest(all));
    add_traffic(&rare, all, 1);
    double busiest = fmax(usual, longest(rare));
    double unit = usual + rare_share * (busiest - usual);

    /* The last unit has no load beside its last part. */
    double last_unit = fmax(core, steady.queue * (parts - 1) / parts);
    estimate->edge = fmax(CALL_CYCLES, edge - (unit - last_unit));
    estimate->unit = unit + hidden_traffic_weight * (all.l2 + rare_share * rare.l2);
    return true;
}

/* A kernel's loop: it works on one step's tile while the next loads and the last is stored. */
#include "compile/emit_kernel.h"

#include <inttypes.h>
#include <string.h>

#define LINE(...) tw_code_line(e->code, __VA_ARGS__)
#define TEXT(...) TW_TEXT(e->code, __VA_ARGS__)

bool tw_kernel_takes_steps(const tw_planned_kernel *kernel, const tw_hardware *hw)
{
    return kernel->tiling.band_loop >= 0 || hw->cores > 1;
}

static tw_tile tile_of(const tw_emitter *e, const tw_operand *operand)
{
    tw_tile tile = {0};
    tw_tile_describe(e->kernel, operand, e->hw, &tile);
    return tile;
}

static void emit_descriptor(const tw_emitter *e, const tw_operand *operand)
{
    const tw_tiling *t = &e->kernel->tiling;
    tw_tile tile = tile_of(e, operand);
    const char *name = TEXT("%s_tile", tw_operand_name(e, operand));
    bool stores = operand->role == TW_OPERAND_OUTPUT;
    int dims = (int)tw_min(tile.dim_count, TW_DESCRIPTOR_DIMS);
    LINE("tw_transfer %s;", name);
    LINE("tw_transfer_format(&%s, %d, %d, %d, %s);", name, tile.element_bytes, dims,
         tile.bound_count,
         tile.broadcast               ? "TW_TRANSFER_BROADCAST"
         : stores && tile.bound_count ? "TW_TRANSFER_SKIP_PADDING"
                                      : "0");
    for (int d = 0; d < dims; d++) {
        const tw_tile_dim *dim = &tile.dims[d];
        LINE("tw_transfer_dim(&%s, %d, %" PRId64 ", %" PRId64 ", %" PRId64 ");", name, d,
             dim->count, stores ? dim->lrm_stride : dim->l2_stride,
             stores ? dim->l2_stride : dim->lrm_stride);
    }
    for (int b = 0; b < tile.bound_count; b++) {
        const tw_tile_bound *bound = &tile.bounds[b];
        const char *steps = "";
        for (int d = 0; d < TW_DESCRIPTOR_DIMS; d++)
            steps = tw_code_list(e->code, steps,
                                 TEXT("%" PRId64, d < dims ? tile.dims[d].bound_steps[b] : 0));
        LINE("tw_transfer_bound(&%s, %d, %" PRId64 ", %s);", name, b,
             bound->padded ? bound->padded->extent : t->tile[bound->overlapped_axis], steps);
    }
    uint32_t fill = operand->fill;
    if (tile.bound_count && !stores)
        LINE("tw_transfer_fill(&%s, %#" PRIx32 ");", name,
             operand->packing == TW_FX_I32 ? fill : (fill & 0xff) * 0x01010101);
    if (tile.broadcast)
        LINE("tw_transfer_copies(&%s, %d, %d);", name, t->groups, t->rows);
}

static const char *bound_origin(const tw_emitter *e, const char *prefix, const tw_tile_bound *bound)
{
    if (!bound->padded)
        return tw_code_add(e->code, "0", tw_tile_overlap(e, prefix, bound->overlapped_axis), -1);
    const char *origin = "0";
    for (int axis = TW_FIRST_AXIS; axis < e->kernel->axis_count; axis++)
        origin =
            tw_code_add(e->code, origin, tw_tile_start(e, prefix, axis), bound->padded->step[axis]);
    return tw_code_add(e->code, origin, NULL, bound->padded->offset);
}

static void open_loop(const tw_emitter *e, const char *counter, int64_t count)
{
    LINE("#pragma nounroll");
    LINE("for (int %s = 0; %s < %" PRId64 "; %s++) {", counter, counter, count, counter);
}

/* Opens a loop over the indices of a gather, and gives the address of the row that each picks. */
static const char *look_up_row(const tw_emitter *e, const tw_dim *dim, const char *l2)
{
    const tw_operand *indices = tw_kernel_operand(e->kernel, TW_OPERAND_INDICES);
    open_loop(e, "i", tw_serial_length(e->kernel));
    LINE("int row = tw_clamped_index(%s, %" PRId64 ");",
         tw_code_add(e->code, tw_tile_address(e, "next_", indices), "i",
                     tw_operand_stride(indices, e->kernel->tiling.serial)),
         dim->extent);
    return tw_code_add(e->code, l2, "row", dim->stride);
}

static void emit_transfer(const tw_emitter *e, const tw_operand *operand)
{
    tw_tile tile = tile_of(e, operand);
    bool stores = operand->role == TW_OPERAND_OUTPUT;
    const char *prefix = stores ? "" : "next_", *name = tw_operand_name(e, operand);
    const char *l2 = tw_tile_address(e, prefix, operand), *origins[TW_DESCRIPTOR_BOUNDS];
    const char *lrm = TEXT("tw_plane(%s)", tw_tile_plane(e, stores ? "step" : "next", operand));
    for (int b = 0; b < tile.bound_count; b++)
        origins[b] = bound_origin(e, prefix, &tile.bounds[b]);

    int depth = e->code->depth;
    if (tile.indirect) {
        l2 = look_up_row(e, tile.indirect, l2);
        lrm = tw_code_add(e->code, lrm, "i",
                          tw_hardware_pes(e->hw) *
                              tw_plane_step(e->kernel, operand, e->kernel->tiling.serial));
    }
    for (int d = tile.dim_count - 1; d >= TW_DESCRIPTOR_DIMS; d--) {
        const tw_tile_dim *dim = &tile.dims[d];
        const char *counter = TEXT("i%d", d);
        open_loop(e, counter, dim->count);
        l2 = tw_code_add(e->code, l2, counter, dim->l2_stride);
        lrm = tw_code_add(e->code, lrm, counter, dim->lrm_stride / 4);
        for (int b = 0; b < tile.bound_count; b++)
            origins[b] = tw_code_add(e->code, origins[b], counter, dim->bound_steps[b]);
    }
    for (int b = 0; b < tile.bound_count; b++)
        LINE("tw_transfer_origin(&%s_tile, %d, %s);", name, b, origins[b]);
    if (tw_operand_is_fetched(operand))
        LINE("tw_fetch_row(%s, %s, %" PRId64 ");", lrm, l2, tile.dims[0].count);
    else
        LINE("tw_dma(&%s_tile, %s, %s);", name, stores ? l2 : lrm, stores ? lrm : l2);
    while (e->code->depth > depth)
        LINE("}");
}

static void emit_load(const tw_emitter *e, const tw_operand *operand)
{
    int64_t period = tw_tile_period(e->kernel, operand);
    if (period == 1) {
        emit_transfer(e, operand);
        return;
    }
    if (tw_tile_copies(e->kernel, operand) == 1)
        LINE("if (next == first) {");
    else
        LINE("if (next == first || next %% %" PRId64 " == 0) {", period);
    emit_transfer(e, operand);
    LINE("}");
}

static void emit_next_position(const tw_emitter *e, int loop)
{
    const tw_planned_kernel *kernel = e->kernel;
    int axis = kernel->tiling.loops[loop];
    int64_t inside = tw_steps_inside(kernel, loop);
    const char *index = inside == 1 ? "next" : TEXT("next / %" PRId64, inside);
    if (loop > 0)
        index = TEXT("%s %% %" PRId64, index, tw_tile_count(kernel, axis));
    LINE("%s = tw_tile_start(%s, %" PRId64 ", %" PRId64 ");", tw_tile_start(e, "next_", axis),
         index, kernel->tiling.tile[axis], kernel->axes[axis].extent);
}

static void emit_step_loop(const tw_emitter *e)
{
    const tw_planned_kernel *kernel = e->kernel;
    const tw_tiling *t = &kernel->tiling;
    const tw_operand *output = tw_kernel_output(kernel);
    for (int loop = 0; loop < t->loop_count; loop++)
        LINE("int next_%s = 0;", tw_axis_name(e, t->loops[loop]));
    if (t->loop_count)
        LINE("#pragma nounroll");
    LINE("for (unsigned next = first; next <= last; next++) {");
    for (int loop = 0; loop < t->loop_count; loop++)
        LINE("int %s = next_%s;", tw_axis_name(e, t->loops[loop]), tw_axis_name(e, t->loops[loop]));
    LINE("tw_wait(TW_L2_TO_LRM, 0);");
    LINE("if (next < last) {");
    for (int loop = 0; loop < t->loop_count; loop++)
        emit_next_position(e, loop);
    for (const tw_operand *o = kernel->operands; o < output; o++)
        if (tw_operand_travels(kernel, o))
            emit_load(e, o);
    LINE("}");
    LINE("if (next == first) {");
    LINE("continue;");
    LINE("}");
    if (t->loop_count)
        LINE("unsigned step = next - 1;");
    tw_emit_tile(e);
    if (tw_part_count(kernel) > 1) {
        LINE("if (!finishes) {");
        LINE("continue;");
        LINE("}");
    }
    LINE("tw_wait(TW_LRM_TO_L2, 0);");
    emit_transfer(e, output);
    LINE("}");
    LINE("tw_wait(TW_LRM_TO_L2, 0);");
}

static void emit_summary(const tw_emitter *e)
{
    const tw_planned_kernel *kernel = e->kernel;
    const tw_tiling *t = &kernel->tiling;
    const char *summed = "";
    if (kernel->axes[kernel->axis_count - 1].reduced)
        summed = TEXT(", over %" PRId64 " planes", tw_summed_in_step(kernel));
    LINE("/* %s: %" PRId64 " by %" PRId64 " PEs in each of %d groups, %" PRId64 " deep%s. */",
         kernel->source ? tw_fx_op_name(kernel->source->op) : "Element-wise", t->tile[t->x],
         t->tile[t->y], t->groups, tw_serial_length(kernel) * kernel->axes[TW_BYTE_AXIS].extent,
         summed);
}

void tw_emit_kernel(const tw_emitter *e)
{
    const tw_planned_kernel *kernel = e->kernel;
    const tw_operand *end = tw_operands_end(kernel);
    if (tw_has_epilogue(kernel))
        tw_emit_epilogue(e);

    const char *parameters = "";
    for (const tw_operand *o = kernel->operands; o < end; o++)
        if (!o->spread)
            parameters =
                tw_code_list(e->code, parameters,
                             TEXT("%schar *%s", o->role == TW_OPERAND_OUTPUT ? "" : "const ",
                                  tw_operand_name(e, o)));
    bool takes_steps = tw_kernel_takes_steps(kernel, e->hw);
    if (takes_steps)
        parameters = tw_code_list(e->code, parameters, "unsigned first, unsigned last");
    emit_summary(e);
    LINE("TW_KERNEL void " TW_KERNEL_NAME "(%s)", tw_number_parameters(e, parameters, "int32_t "));
    LINE("{");
    if (!takes_steps)
        LINE("const unsigned first = 0, last = %" PRId64 ";", tw_steps_inside(kernel, -1));
    if (e->hw->cores > 1) {
        LINE("if (!tw_share_steps(&first, &last, %" PRId64 ", %d)) {", tw_part_count(kernel),
             e->hw->cores);
        LINE("tw_wait(TW_L2_TO_LRM, 0);");
        LINE("return;");
        LINE("}");
    }
    LINE("tw_set_groups(%d, %d);", kernel->tiling.groups, kernel->tiling.rows);
    const tw_operand *weights = tw_kernel_operand(kernel, TW_OPERAND_WEIGHTS);
    if (weights)
        LINE("tw_set_weight_strides(%" PRId64 ", %" PRId64 ");", tw_weight_step(kernel),
             tw_weight_block_bytes(kernel) * tw_serial_length(kernel));
    for (const tw_operand *o = kernel->operands; o < end; o++)
        if (tw_operand_travels(kernel, o) && !tw_operand_is_fetched(o))
            emit_descriptor(e, o);
    emit_step_loop(e);
    LINE("}");
}

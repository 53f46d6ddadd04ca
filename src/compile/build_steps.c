/* A kernel's loop: it works on one step's tile while the next loads and the last is stored. */
#include "compile/build.h"

#include <inttypes.h>

#define LINE(...) tw_build_line(b, TEXT(__VA_ARGS__))
#define TEXT(...) TW_BUILD_TEXT(b, __VA_ARGS__)
#define NUMBER(number) tw_ir_number(b->f, number)
#define NAME(name) tw_ir_name(b->f, name)
#define ADD(sum, term, factor) tw_ir_add(b->f, sum, term, factor)
#define CALL(...) TW_IR_CALL(b->f, __VA_ARGS__)
#define OPERATOR(...) TW_IR_OPERATOR(b->f, __VA_ARGS__)

bool tw_kernel_takes_steps(const tw_planned_kernel *kernel)
{
    return kernel->tiling.band_loop >= 0 || kernel->tiling.cores > 1;
}

static tw_tile tile_of(const tw_kernel_builder *b, const tw_operand *operand)
{
    tw_tile tile = {0};
    tw_tile_describe(b->kernel, operand, b->hw, &tile);
    return tile;
}

static const char *transfer_flags(const tw_tile *tile, bool stores)
{
    if (tile->broadcast)
        return "TW_TRANSFER_BROADCAST";
    return stores && tile->bound_count ? "TW_TRANSFER_SKIP_PADDING" : "0";
}

static void describe_transfer(const tw_kernel_builder *b, const tw_operand *operand)
{
    const tw_tiling *t = &b->kernel->tiling;
    tw_tile tile = tile_of(b, operand);
    const char *name = TEXT("%s_tile", tw_operand_name(b, operand));
    bool stores = operand->role == TW_OPERAND_OUTPUT;
    int dims = (int)tw_min(tile.dim_count, TW_DESCRIPTOR_DIMS);
    LINE("tw_transfer %s;", name);
    LINE("TW_SET_FORMAT(%s, .element_bytes = %d, .dims = %d, .bounds = %d, .flags = %s);", name,
         tile.element_bytes, dims, tile.bound_count, transfer_flags(&tile, stores));
    for (int d = 0; d < dims; d++) {
        const tw_tile_dim *dim = &tile.dims[d];
        LINE("TW_SET_DIM(%s, %d, .count = %" PRId64 ", .source_stride = %" PRId64
             ", .destination_stride = %" PRId64 ");",
             name, d, dim->count, stores ? dim->lrm_stride : dim->l2_stride,
             stores ? dim->l2_stride : dim->lrm_stride);
    }
    for (int k = 0; k < tile.bound_count; k++) {
        const tw_tile_bound *bound = &tile.bounds[k];
        const char *steps = TEXT("%" PRId64, tile.dims[0].bound_steps[k]);
        for (int d = 1; d < dims; d++)
            steps = TEXT("%s, %" PRId64, steps, tile.dims[d].bound_steps[k]);
        LINE("TW_SET_BOUND(%s, %d, .extent = %" PRId64 ", .step = {%s});", name, k,
             bound->padded ? bound->padded->extent : t->tile[bound->overlapped_axis], steps);
    }
    uint32_t fill = operand->fill;
    if (tile.bound_count && !stores)
        LINE("tw_transfer_fill(&%s, %#" PRIx32 ");", name,
             operand->packing == TW_FX_I32 ? fill : (fill & 0xff) * 0x01010101);
    if (tile.broadcast)
        LINE("tw_transfer_copies(&%s, %d, %d);", name, t->groups, t->rows);
}

static const tw_expr *bound_origin(const tw_kernel_builder *b, const char *prefix,
                                   const tw_tile_bound *bound)
{
    if (!bound->padded)
        return ADD(NUMBER(0), tw_tile_overlap(b, prefix, bound->overlapped_axis), -1);
    const tw_expr *origin = NUMBER(bound->padded->offset);
    for (int axis = TW_FIRST_AXIS; axis < b->kernel->axis_count; axis++)
        origin = ADD(origin, tw_tile_start(b, prefix, axis), bound->padded->step[axis]);
    return origin;
}

/* The row that index i of a gather picks. */
static const tw_expr *picked_row(const tw_kernel_builder *b, const tw_dim *dim)
{
    const tw_operand *indices = tw_kernel_operand(b->kernel, TW_OPERAND_INDICES);
    const tw_expr *index = ADD(tw_tile_address(b, "next_", indices), NAME("i"),
                               tw_operand_stride(indices, b->kernel->tiling.serial));
    return CALL("tw_clamped_index", index, NUMBER(dim->extent));
}

static void transfer(const tw_kernel_builder *outside, const tw_operand *operand)
{
    tw_kernel_builder inside = *outside, *b = &inside;
    const tw_planned_kernel *kernel = b->kernel;
    tw_tile tile = tile_of(b, operand);
    bool stores = operand->role == TW_OPERAND_OUTPUT;
    const char *prefix = stores ? "" : "next_";
    const tw_expr *l2 = tw_tile_address(b, prefix, operand), *origins[TW_DESCRIPTOR_BOUNDS];
    const tw_expr *lrm =
        ADD(tw_tile_plane(b, stores ? "step" : "next", operand), NULL, tile.margin);
    for (int k = 0; k < tile.bound_count; k++)
        origins[k] = bound_origin(b, prefix, &tile.bounds[k]);

    if (tile.indirect) {
        b->at = &tw_build_loop(b, "i", NUMBER(tw_serial_length(kernel)), 1)->body;
        l2 = ADD(l2, picked_row(b, tile.indirect), tile.indirect->stride);
        lrm = ADD(lrm, NAME("i"),
                  tw_hardware_pes(b->hw) * tw_plane_step(kernel, operand, kernel->tiling.serial));
    }
    for (int d = tile.dim_count - 1; d >= TW_DESCRIPTOR_DIMS; d--) {
        const tw_tile_dim *dim = &tile.dims[d];
        const char *counter = TEXT("i%d", d);
        b->at = &tw_build_loop(b, counter, NUMBER(dim->count), 1)->body;
        l2 = ADD(l2, NAME(counter), dim->l2_stride);
        lrm = ADD(lrm, NAME(counter), dim->lrm_stride / 4);
        for (int k = 0; k < tile.bound_count; k++)
            origins[k] = ADD(origins[k], NAME(counter), dim->bound_steps[k]);
    }
    const tw_expr *descriptor = NAME(TEXT("&%s_tile", tw_operand_name(b, operand)));
    for (int k = 0; k < tile.bound_count; k++)
        tw_build_do(b, CALL("tw_transfer_origin", descriptor, NUMBER(k), origins[k]));
    if (tw_operand_is_fetched(operand) && tile.dims[0].l2_stride != 4)
        tw_build_do(b, CALL("tw_fetch_column", lrm, l2, NUMBER(tile.dims[0].count),
                            NUMBER(tile.dims[0].l2_stride)));
    else if (tw_operand_is_fetched(operand))
        tw_build_do(b, CALL("tw_fetch_row", lrm, l2, NUMBER(tile.dims[0].count)));
    else
        tw_build_do(b, CALL("tw_dma", descriptor, stores ? l2 : lrm, stores ? lrm : l2));
}

static bool is_loaded(const tw_planned_kernel *kernel, const tw_operand *operand)
{
    return operand->role != TW_OPERAND_OUTPUT && tw_operand_travels(kernel, operand);
}

/* A tile that stays the same for several steps is loaded before the first of them. */
static void load_when_due(const tw_kernel_builder *b, const tw_operand *operand,
                          const tw_expr *first)
{
    int64_t period = tw_tile_period(b->kernel, operand);
    const tw_expr *is_due = OPERATOR("==", NAME("next"), first);
    if (tw_tile_copies(b->kernel, operand) > 1)
        is_due = OPERATOR("||", is_due,
                          OPERATOR("==", OPERATOR("%", NAME("next"), NUMBER(period)), NUMBER(0)));
    tw_kernel_builder due = period == 1 ? *b : tw_build_in(b, &tw_build_if(b, is_due)->body);
    transfer(&due, operand);
}

static void load_next_tiles(const tw_kernel_builder *b, const tw_expr *first)
{
    const tw_planned_kernel *kernel = b->kernel;
    for (int loop = 0; loop < kernel->tiling.loop_count; loop++) {
        int axis = kernel->tiling.loops[loop];
        const tw_expr *index = OPERATOR("/", NAME("next"), NUMBER(tw_steps_inside(kernel, loop)));
        if (loop > 0)
            index = OPERATOR("%", index, NUMBER(tw_tile_count(kernel, axis)));
        tw_build_assignment(b, tw_tile_start(b, "next_", axis),
                            CALL("tw_tile_start", index, NUMBER(kernel->tiling.tile[axis]),
                                 NUMBER(kernel->axes[axis].extent)));
    }
    for (const tw_operand *o = kernel->operands; o < tw_operands_end(kernel); o++)
        if (is_loaded(kernel, o))
            load_when_due(b, o, first);
}

static void work_and_store(const tw_kernel_builder *outside)
{
    tw_kernel_builder inside = *outside, *b = &inside;
    int64_t parts = tw_part_count(b->kernel);
    if (parts > 1) {
        const tw_expr *part =
            tw_build_scalar(b, "int", "part", OPERATOR("%", NAME("step"), NUMBER(parts)));
        tw_statement *choice = tw_build_if(b, OPERATOR("<", part, NUMBER(parts - 1)));
        b->at = &choice->body;
        tw_build_tile(b, false);
        b->at = &choice->otherwise;
    }
    tw_build_tile(b, true);
    if (b->kernel->tiling.loop_count)
        LINE("tw_wait(TW_LRM_TO_L2, 0);");
    transfer(b, tw_kernel_output(b->kernel));
}

static void build_only_step(const tw_kernel_builder *b)
{
    for (const tw_operand *o = b->kernel->operands; o < tw_operands_end(b->kernel); o++)
        if (is_loaded(b->kernel, o))
            transfer(b, o);
    LINE("tw_wait(TW_L2_TO_LRM, 0);");
    work_and_store(b);
}

/* The loop has a turn more than there are steps, since its first only loads. */
static void build_step_loop(const tw_kernel_builder *outside)
{
    tw_kernel_builder inside = *outside, *b = &inside;
    const tw_tiling *t = &b->kernel->tiling;
    bool takes_steps = tw_kernel_takes_steps(b->kernel);
    const tw_expr *first = takes_steps ? NAME("first") : NUMBER(0);
    const tw_expr *last = takes_steps ? NAME("last") : NUMBER(tw_steps_inside(b->kernel, -1));
    for (int loop = 0; loop < t->loop_count; loop++)
        tw_build_scalar(b, "int", tw_axis_name(b, "next_", t->loops[loop]), NUMBER(0));
    tw_statement *steps = tw_build_loop(b, "next", ADD(last, NULL, 1), 1);
    steps->text = "unsigned";
    steps->start = first;

    b->at = &steps->body;
    for (int loop = 0; loop < t->loop_count; loop++)
        tw_build_scalar(b, "int", tw_axis_name(b, "", t->loops[loop]),
                        tw_tile_start(b, "next_", t->loops[loop]));
    LINE("tw_wait(TW_L2_TO_LRM, 0);");
    tw_statement *loading = tw_build_if(b, OPERATOR("<", NAME("next"), last));
    tw_statement *working = tw_build_if(b, OPERATOR(">", NAME("next"), first));
    b->at = &loading->body;
    load_next_tiles(b, first);
    b->at = &working->body;
    tw_build_scalar(b, "unsigned", "step", ADD(NAME("next"), NULL, -1));
    work_and_store(b);
}

static const char *summary(const tw_kernel_builder *b)
{
    const tw_planned_kernel *kernel = b->kernel;
    const tw_tiling *t = &kernel->tiling;
    const char *summed = "";
    if (kernel->axes[kernel->axis_count - 1].reduced)
        summed = TEXT(", of %" PRId64 " terms each", tw_summed_in_step(kernel));
    return TEXT("%s on %" PRId64 " by %" PRId64 " PEs in each of %d groups. In a step a PE makes "
                "%" PRId64 " results%s.",
                kernel->source ? tw_fx_op_name(kernel->source->op) : "Element-wise work",
                tw_lanes_along(t, t->x), tw_lanes_along(t, t->y), t->groups,
                t->repeats * tw_serial_length(kernel) * kernel->axes[TW_BYTE_AXIS].extent, summed);
}

static const char *parameters(const tw_kernel_builder *b)
{
    const char *list = "";
    for (const tw_operand *o = b->kernel->operands; o < tw_operands_end(b->kernel); o++)
        if (o->role == TW_OPERAND_OUTPUT)
            list = TEXT("%schar *%s", list, tw_operand_name(b, o));
        else if (!o->spread)
            list = TEXT("%sconst char *%s, ", list, tw_operand_name(b, o));
    return tw_kernel_takes_steps(b->kernel) ? TEXT("%s, unsigned first, unsigned last", list)
                                            : list;
}

static void set_up_mesh(const tw_kernel_builder *b)
{
    const tw_planned_kernel *kernel = b->kernel;
    const tw_operand *weights = tw_kernel_operand(kernel, TW_OPERAND_WEIGHTS);
    LINE("tw_set_groups(%d, %d);", kernel->tiling.groups, kernel->tiling.rows);
    if (weights)
        LINE("tw_set_weight_strides(%" PRId64 ", %" PRId64 ");", tw_weight_step(kernel),
             tw_group_stride(kernel, weights));
    if (kernel->tiling.through_mesh)
        LINE("tw_set_taps(TW_TAPS(1, %" PRId64 ", 0, %d));", tw_mesh_taps(kernel),
             -tw_margin(kernel, b->hw));
}

tw_ir_function *tw_build_kernel(const tw_plan *plan, const tw_planned_kernel *kernel)
{
    tw_ir_function *f = TW_NEW(plan->arena, tw_ir_function, 1);
    *f = (tw_ir_function){plan->arena, .cores = kernel->tiling.cores,
                          .steps_in_unit = tw_part_count(kernel)};
    const tw_lane_program *selection = kernel->selection;
    const tw_kernel_builder *b = &(tw_kernel_builder){
        f, kernel, plan->hw, &f->body, TW_NEW(plan->arena, tw_operation_numbers, selection->count)};
    for (int i = 0; i < selection->count; i++)
        for (int k = 0; k < selection->operations[i].in_count; k++) {
            tw_lane_term term = selection->operations[i].in[k];
            b->numbers[i].of[k] =
                term.kind == TW_TERM_NUMBER ? tw_ir_constant(f, term.number) : NUMBER(term.number);
        }
    f->summary = summary(b);
    f->parameters = parameters(b);

    set_up_mesh(b);
    for (const tw_operand *o = kernel->operands; o < tw_operands_end(kernel); o++)
        if (tw_operand_travels(kernel, o) && !tw_operand_is_fetched(o))
            describe_transfer(b, o);
    if (kernel->tiling.loop_count)
        build_step_loop(b);
    else
        build_only_step(b);
    if (kernel->tiling.through_mesh)
        LINE("tw_set_taps(0);");
    LINE("tw_wait(TW_LRM_TO_L2, 0);");
    return f;
}

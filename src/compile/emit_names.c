/* The variables of a kernel's function, and addresses in terms of them. */
#include "compile/emit_kernel.h"

#include <inttypes.h>

const char *tw_operand_name(const tw_emitter *e, const tw_operand *operand)
{
    const char *role = tw_operand_role_name(operand->role);
    if (operand->role != TW_OPERAND_TABLE && operand->role != TW_OPERAND_INPUT)
        return role;
    return TW_TEXT(e->code, "%s%d", role,
                   (int)(operand - tw_kernel_operand(e->kernel, operand->role)));
}

const char *tw_axis_name(const tw_emitter *e, int axis)
{
    const tw_tiling *t = &e->kernel->tiling;
    if (axis == t->x || axis == t->y || axis == t->serial)
        return axis == t->x ? "x" : axis == t->y ? "y" : "z";
    return TW_TEXT(e->code, "%c%d", e->kernel->axes[axis].reduced ? 'k' : 'n',
                   axis - TW_FIRST_AXIS);
}

const char *tw_tile_start(const tw_emitter *e, const char *prefix, int axis)
{
    if (tw_tile_count(e->kernel, axis) == 1)
        return "0";
    return TW_TEXT(e->code, "%s%s", prefix, tw_axis_name(e, axis));
}

const char *tw_tile_overlap(const tw_emitter *e, const char *prefix, int axis)
{
    int64_t extent = e->kernel->axes[axis].extent, tile = e->kernel->tiling.tile[axis];
    if (extent % tile == 0)
        return "0";
    return TW_TEXT(e->code, "tw_tile_overlap(%s, %" PRId64 ", %" PRId64 ")",
                   tw_tile_start(e, prefix, axis), tile, extent);
}

const char *tw_tile_address(const tw_emitter *e, const char *prefix, const tw_operand *operand)
{
    const tw_tiling *t = &e->kernel->tiling;
    const char *address = tw_operand_name(e, operand);
    for (int loop = 0; loop < t->loop_count; loop++)
        address = tw_code_add(e->code, address, tw_tile_start(e, prefix, t->loops[loop]),
                              tw_operand_stride(operand, t->loops[loop]));
    int64_t offset = 0;
    for (int d = 0; d < operand->dim_count; d++)
        offset += operand->dims[d].offset * operand->dims[d].stride;
    return tw_code_add(e->code, address, NULL, offset);
}

const char *tw_tile_plane(const tw_emitter *e, const char *step, const tw_operand *operand)
{
    const tw_planned_kernel *kernel = e->kernel;
    int64_t first = tw_first_plane(kernel, (int)(operand - kernel->operands));
    const char *plane = tw_code_add(e->code, "0", NULL, first);
    if (operand->spread || tw_tile_copies(kernel, operand) == 1)
        return plane;
    int64_t period = tw_tile_period(kernel, operand);
    const char *parity = period == 1 ? TW_TEXT(e->code, "%s %% 2", step)
                                     : TW_TEXT(e->code, "%s / %" PRId64 " %% 2", step, period);
    return tw_code_add(e->code, plane, parity, tw_tile_planes(kernel, operand));
}

/* The variables of a kernel's function, addresses in terms of them, and simple statements. */
#include "compile/build.h"

#define NUMBER(number) tw_ir_number(b->f, number)

void tw_build_line(const tw_kernel_builder *b, const char *line)
{
    tw_ir_append(b->f, b->at, (tw_statement){TW_STATEMENT_LINE, .text = line});
}

void tw_build_do(const tw_kernel_builder *b, const tw_expr *call)
{
    tw_ir_append(b->f, b->at, (tw_statement){TW_STATEMENT_DO, .value = call});
}

const tw_expr *tw_build_scalar(const tw_kernel_builder *b, const char *type, const char *name,
                               const tw_expr *value)
{
    const tw_expr *scalar = tw_ir_name(b->f, name);
    tw_ir_append(b->f, b->at,
                 (tw_statement){TW_STATEMENT_DEFINE, type, scalar->variable, .value = value});
    return scalar;
}

void tw_build_assignment(const tw_kernel_builder *b, const tw_expr *variable, const tw_expr *value)
{
    tw_ir_append(
        b->f, b->at,
        (tw_statement){TW_STATEMENT_ASSIGN, .variable = variable->variable, .value = value});
}

tw_statement *tw_build_loop(const tw_kernel_builder *b, const char *counter, const tw_expr *end,
                            int64_t step)
{
    return tw_ir_append(b->f, b->at,
                        (tw_statement){TW_STATEMENT_LOOP, "int",
                                       tw_ir_name(b->f, counter)->variable, end, .start = NUMBER(0),
                                       .step = step});
}

tw_statement *tw_build_if(const tw_kernel_builder *b, const tw_expr *condition)
{
    return tw_ir_append(b->f, b->at, (tw_statement){TW_STATEMENT_IF, .value = condition});
}

const char *tw_operand_name(const tw_kernel_builder *b, const tw_operand *operand)
{
    const char *role = tw_operand_role_name(operand->role);
    bool is_alone = operand->role == TW_OPERAND_SOURCE
                        ? !b->kernel->prologue.count
                        : operand->role != TW_OPERAND_TABLE && operand->role != TW_OPERAND_INPUT;
    if (is_alone)
        return role;
    return TW_BUILD_TEXT(b, "%s%d", role,
                         (int)(operand - tw_kernel_operand(b->kernel, operand->role)));
}

const char *tw_axis_name(const tw_kernel_builder *b, const char *prefix, int axis)
{
    const tw_tiling *t = &b->kernel->tiling;
    if (axis == t->x || axis == t->y || axis == t->serial)
        return TW_BUILD_TEXT(b, "%s%c", prefix, axis == t->x ? 'x' : axis == t->y ? 'y' : 'z');
    return TW_BUILD_TEXT(b, "%s%c%d", prefix, b->kernel->axes[axis].reduced ? 'k' : 'n',
                         axis - TW_FIRST_AXIS);
}

const tw_expr *tw_tile_start(const tw_kernel_builder *b, const char *prefix, int axis)
{
    if (tw_tile_count(b->kernel, axis) == 1)
        return NUMBER(0);
    return tw_ir_name(b->f, tw_axis_name(b, prefix, axis));
}

const tw_expr *tw_tile_overlap(const tw_kernel_builder *b, const char *prefix, int axis)
{
    int64_t extent = b->kernel->axes[axis].extent, tile = b->kernel->tiling.tile[axis];
    if (extent % tile == 0)
        return NUMBER(0);
    return TW_IR_CALL(b->f, "tw_tile_overlap", tw_tile_start(b, prefix, axis), NUMBER(tile),
                      NUMBER(extent));
}

const tw_expr *tw_tile_address(const tw_kernel_builder *b, const char *prefix,
                               const tw_operand *operand)
{
    const tw_tiling *t = &b->kernel->tiling;
    const tw_expr *address = tw_ir_name(b->f, tw_operand_name(b, operand));
    for (int loop = 0; loop < t->loop_count; loop++)
        address = tw_ir_add(b->f, address, tw_tile_start(b, prefix, t->loops[loop]),
                            tw_operand_stride(operand, t->loops[loop]));
    for (int d = 0; d < operand->dim_count; d++)
        address = tw_ir_add(b->f, address, NULL, operand->dims[d].offset * operand->dims[d].stride);
    return address;
}

const tw_expr *tw_tile_plane(const tw_kernel_builder *b, const char *step,
                             const tw_operand *operand)
{
    const tw_planned_kernel *kernel = b->kernel;
    const tw_expr *plane = NUMBER(tw_first_plane(kernel, (int)(operand - kernel->operands)));
    if (!operand->spread && tw_tile_copies(kernel, operand) > 1) {
        const tw_expr *tile = TW_IR_OPERATOR(b->f, "/", tw_ir_name(b->f, step),
                                             NUMBER(tw_tile_period(kernel, operand)));
        plane = tw_ir_add(b->f, plane, TW_IR_OPERATOR(b->f, "%", tile, NUMBER(2)),
                          tw_tile_planes(kernel, operand));
    }
    return TW_IR_CALL(b->f, "tw_plane", plane);
}

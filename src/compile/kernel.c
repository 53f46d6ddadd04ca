#include "compile/kernel.h"

#include <stdlib.h>
#include <string.h>

enum { FEWEST_INDICES_FOR_SERIAL = 8 };

int tw_kernel_add_axis(tw_planned_kernel *kernel, int64_t extent, bool reduced)
{
    kernel->axes[kernel->axis_count] = (tw_axis){extent, reduced};
    return kernel->axis_count++;
}

const char *tw_operand_role_name(tw_operand_role role)
{
    static const char *const names[] = {
        [TW_OPERAND_SOURCE] = "source",   [TW_OPERAND_WEIGHTS] = "weights",
        [TW_OPERAND_INDICES] = "indices", [TW_OPERAND_TABLE] = "table",
        [TW_OPERAND_INPUT] = "input",     [TW_OPERAND_OUTPUT] = "output",
        [TW_OPERAND_FACTORS] = "factors"};
    return names[role];
}

const tw_operand *tw_kernel_operand(const tw_planned_kernel *kernel, tw_operand_role role)
{
    for (int i = 0; i < kernel->operand_count; i++)
        if (kernel->operands[i].role == role)
            return &kernel->operands[i];
    return NULL;
}

const tw_leaf *tw_kernel_leaf(const tw_planned_kernel *kernel, const tw_fx *value, bool as_table)
{
    for (int i = 0; i < kernel->leaf_count; i++) {
        const tw_leaf *leaf = &kernel->leaves[i];
        if (leaf->value == value &&
            (kernel->operands[leaf->operand].role == TW_OPERAND_TABLE) == as_table)
            return leaf;
    }
    return NULL;
}

static int dim_along(const tw_operand *operand, int axis)
{
    for (int d = 0; d < operand->dim_count; d++)
        if (operand->dims[d].step[axis])
            return d;
    return -1;
}

bool tw_operand_varies(const tw_operand *operand, int axis)
{
    return dim_along(operand, axis) >= 0;
}

int64_t tw_operand_stride(const tw_operand *operand, int axis)
{
    int64_t stride = 0;
    for (int d = 0; d < operand->dim_count; d++)
        if (!operand->dims[d].indirect)
            stride += operand->dims[d].step[axis] * operand->dims[d].stride;
    return stride;
}

int64_t tw_operand_bytes(const tw_operand *operand)
{
    int64_t bytes = tw_element_bytes(operand);
    for (int d = 0; d < operand->dim_count; d++)
        bytes *= operand->dims[d].home_stride ? operand->dims[d].extent : 1;
    return bytes;
}

bool tw_dim_is_clipped(const tw_planned_kernel *kernel, const tw_dim *dim)
{
    int64_t last = dim->offset;
    for (int axis = 0; axis < kernel->axis_count; axis++)
        last += dim->step[axis] * (kernel->axes[axis].extent - 1);
    return !dim->indirect && (dim->offset < 0 || last >= dim->extent);
}

static bool is_just_axis(const tw_planned_kernel *kernel, const tw_dim *dim, int axis)
{
    for (int other = 0; other < kernel->axis_count; other++)
        if (kernel->axes[other].extent > 1 && dim->step[other] != (other == axis))
            return false;
    return dim->offset == 0 && dim->extent == kernel->axes[axis].extent;
}

static bool can_merge(const tw_planned_kernel *kernel, int outer, int inner)
{
    for (int i = 0; i < kernel->operand_count; i++) {
        const tw_operand *operand = &kernel->operands[i];
        int o = dim_along(operand, outer), n = dim_along(operand, inner);
        if (o < 0 && n < 0)
            continue;
        if (o < 0 || n < 0 || !is_just_axis(kernel, &operand->dims[o], outer) ||
            !is_just_axis(kernel, &operand->dims[n], inner) ||
            operand->dims[o].stride != operand->dims[n].stride * operand->dims[n].extent)
            return false;
    }
    return true;
}

static void merge(tw_planned_kernel *kernel, int outer, int inner)
{
    for (int i = 0; i < kernel->operand_count; i++) {
        tw_operand *operand = &kernel->operands[i];
        int o = dim_along(operand, outer);
        if (o < 0)
            continue;
        operand->dims[dim_along(operand, inner)].extent *= operand->dims[o].extent;
        operand->dim_count--;
        memmove(&operand->dims[o], &operand->dims[o + 1],
                (operand->dim_count - o) * sizeof(tw_dim));
    }
    kernel->axes[inner].extent *= kernel->axes[outer].extent;
    kernel->axes[outer].extent = 1;
}

static bool is_free(const tw_planned_kernel *kernel, int axis)
{
    return axis != kernel->serial && tw_axis_is_free(kernel, axis);
}

/* Merges the innermost pair that allows it. */
static bool merge_one_pair(tw_planned_kernel *kernel)
{
    const tw_operand *output = tw_kernel_output(kernel);
    int free_axes = 0, best_outer = TW_NO_AXIS, best_inner = TW_NO_AXIS;
    int64_t best_stride = INT64_MAX;
    for (int inner = TW_FIRST_AXIS; inner < kernel->axis_count; inner++) {
        if (!is_free(kernel, inner))
            continue;
        free_axes++;
        int64_t stride = llabs(tw_operand_stride(output, inner));
        for (int outer = TW_FIRST_AXIS; outer < kernel->axis_count; outer++)
            if (outer != inner && stride < best_stride && is_free(kernel, outer) &&
                can_merge(kernel, outer, inner)) {
                best_outer = outer;
                best_inner = inner;
                best_stride = stride;
            }
    }
    /* One axis must be left to be the serial one. */
    if (best_inner == TW_NO_AXIS || (kernel->serial == TW_NO_AXIS && free_axes <= 2))
        return false;
    merge(kernel, best_outer, best_inner);
    return true;
}

void tw_kernel_merge_axes(tw_planned_kernel *kernel)
{
    while (merge_one_pair(kernel))
        ;
}

void tw_kernel_split_long_axis(tw_planned_kernel *kernel, int64_t lanes)
{
    int longest = TW_NO_AXIS;
    int64_t all = 1;
    for (int axis = TW_FIRST_AXIS; axis < kernel->axis_count; axis++)
        if (tw_axis_is_free(kernel, axis)) {
            all *= kernel->axes[axis].extent;
            longest = kernel->axes[axis].extent > kernel->axes[longest].extent ? axis : longest;
        }
    int64_t extent = kernel->axes[longest].extent;
    if (kernel->source || extent < 2 * lanes || all / extent >= FEWEST_INDICES_FOR_SERIAL)
        return;
    /* What the last row has too much is clipped, as padding is. */
    int rows = tw_kernel_add_axis(kernel, tw_ceil_div(extent, lanes), false);
    kernel->axes[longest].extent = lanes;
    for (tw_operand *o = kernel->operands; o < tw_operands_end(kernel); o++)
        for (int d = 0; d < o->dim_count; d++)
            o->dims[d].step[rows] = o->dims[d].step[longest] * lanes;
}

#include "compile/operands.h"

void tw_nest_begin(tw_nest *nest, tw_plan *plan, const tw_fx *root, const tw_shape *shape,
                   int packed, int64_t groups)
{
    tw_planned_kernel *kernel = TW_NEW(plan->arena, tw_planned_kernel, 1);
    kernel->root = root;
    *nest = (tw_nest){plan, kernel, *shape, packed, .group_axis = TW_NO_AXIS};
    tw_kernel_add_axis(kernel, 1, false);
    tw_kernel_add_axis(kernel, packed == TW_WIDE ? 1 : 4, false);
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t extent = shape->dims[axis];
        if (axis == packed) {
            if (groups > 1)
                nest->group_axis = tw_kernel_add_axis(kernel, groups, false);
            extent = tw_ceil_div(extent / groups, 4);
        }
        nest->axes[axis] = tw_kernel_add_axis(kernel, extent, false);
    }
}

tw_operand *tw_nest_add_operand(tw_nest *nest, tw_operand_role role, const tw_view *view,
                                tw_fx_type type)
{
    tw_planned_kernel *kernel = nest->kernel;
    tw_operand *operand = TW_PUSH(nest->plan->arena, kernel->operands, kernel->operand_count);
    operand->role = role;
    operand->buffer = view->buffer;
    operand->offset = view->offset;
    operand->packing = view->packed == TW_WIDE ? TW_FX_I32 : type;
    return operand;
}

tw_dim *tw_operand_add_dim(tw_operand *operand, const tw_view *view, int axis)
{
    tw_dim *dim = &operand->dims[operand->dim_count++];
    dim->extent = tw_view_words(view, axis);
    dim->stride = dim->home_stride = view->strides[axis];
    return dim;
}

void tw_nest_follow_words(const tw_nest *nest, tw_dim *dim, int count)
{
    int words = nest->axes[nest->packed];
    dim->step[TW_BYTE_AXIS] = count == 4;
    dim->step[words] = count;
    dim->span = count == 2;
    if (nest->group_axis != TW_NO_AXIS)
        dim->step[nest->group_axis] = count * nest->kernel->axes[words].extent;
}

void tw_nest_follow(const tw_nest *nest, tw_operand *operand, const tw_view *view, int axis)
{
    /* A last word that is not full keeps its dimension, so that the rest of it is clipped. */
    bool in_bytes = axis == nest->packed && view->packed == TW_WIDE;
    bool clipped =
        in_bytes && nest->shape.dims[axis] % 4 && view->shape.dims[axis] == nest->shape.dims[axis];
    if (!clipped && (tw_view_words(view, axis) == 1 || view->strides[axis] == 0))
        return;
    tw_dim *dim = tw_operand_add_dim(operand, view, axis);
    if (axis == nest->packed)
        tw_nest_follow_words(nest, dim, in_bytes ? 4 : 1);
    else
        dim->step[nest->axes[axis]] = 1;
}

static void follow_all(const tw_nest *nest, tw_operand *operand, const tw_view *view)
{
    for (int axis = 0; axis < view->shape.rank; axis++)
        tw_nest_follow(nest, operand, view, axis);
}

void tw_nest_add_leaf(tw_nest *nest, const tw_fx *value, tw_operand_role role, const tw_view *view)
{
    tw_planned_kernel *kernel = nest->kernel;
    *TW_PUSH(nest->plan->arena, kernel->leaves, kernel->leaf_count) =
        (tw_leaf){value, kernel->operand_count, 0};
    tw_operand *operand = tw_nest_add_operand(nest, role, view, value->type);
    if (role == TW_OPERAND_TABLE)
        tw_operand_add_dim(operand, view, 0)->whole = true;
    else
        follow_all(nest, operand, view);
}

void tw_nest_finish(tw_nest *nest, const tw_view *output)
{
    tw_plan *plan = nest->plan;
    tw_planned_kernel *kernel = nest->kernel;
    follow_all(nest, tw_nest_add_operand(nest, TW_OPERAND_OUTPUT, output, kernel->root->type),
               output);
    kernel->is_first = plan->kernel_count == 0;
    tw_kernel_merge_axes(kernel);
    tw_kernel_split_long_axis(kernel, tw_hardware_pes(plan->hw));
    for (int i = 0; i < kernel->operand_count; i++) {
        tw_planned_buffer *buffer = kernel->operands[i].buffer;
        if (buffer->uses++ == 0)
            buffer->first_use = plan->kernel_count;
        buffer->last_use = plan->kernel_count;
    }
    *TW_PUSH(plan->arena, plan->kernels, plan->kernel_count) = kernel;
}

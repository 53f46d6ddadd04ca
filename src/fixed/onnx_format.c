/* The attributes of each primitive in fixed.onnx. */
#include "fixed/onnx_format.h"

#define ONE(name, member) ((tw_fx_field){name, &(member), sizeof(member), 1})
#define MANY(name, array, count) ((tw_fx_field){name, array, sizeof *(array), count})

int tw_fx_fields(tw_fx *value, tw_fx_field fields[TW_FX_MAX_FIELDS])
{
    tw_fx_op op = value->op;
    bool has_window = op == TW_FX_CONV || op == TW_FX_WINDOW_SUM || op == TW_FX_WINDOW_MAX;
    bool has_start = op == TW_FX_SLICE || op == TW_FX_PAD;
    int rank = value->shape.rank, count = 0;
    fields[count++] = ONE("origin", value->origin);
    if (has_window || has_start || op == TW_FX_RESHAPE || op == TW_FX_EXPAND)
        fields[count++] = MANY("shape", value->shape.dims, rank);
    if (has_window) {
        fields[count++] = MANY("size", value->window.size, 2);
        fields[count++] = MANY("stride", value->window.stride, 2);
        fields[count++] = MANY("dilation", value->window.dilation, 2);
        fields[count++] = MANY("pad", value->window.pad, 2);
    }
    if (has_window || op == TW_FX_PAD)
        fields[count++] = ONE("fill", value->fill);
    if (op == TW_FX_CONV)
        fields[count++] = ONE("groups", value->groups);
    if (op == TW_FX_NARROW)
        fields[count++] = ONE("type", value->type);
    if (op >= TW_FX_REDUCE_SUM && op <= TW_FX_REDUCE_MIN)
        fields[count++] = ONE("axis_mask", value->axes);
    if (op == TW_FX_CONCAT || op == TW_FX_GATHER)
        fields[count++] = ONE("axis", value->axis);
    if (op == TW_FX_TRANSPOSE)
        fields[count++] = MANY("perm", value->perm, rank);
    if (has_start)
        fields[count++] = MANY("start", value->start, rank);
    if (op == TW_FX_SLICE)
        fields[count++] = MANY("step", value->step, rank);
    return count;
}

tw_dtype tw_fx_dtype(tw_fx_type type)
{
    return type == TW_FX_U8 ? TW_UINT8 : type == TW_FX_I8 ? TW_INT8 : TW_INT32;
}

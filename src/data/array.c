/* Checks and converts an array for a model's input. */
#include "data/array.h"

#include <math.h>
#include <string.h>

size_t tw_input_bytes(const tw_input_spec *input)
{
    return (size_t)tw_shape_count(&input->shape) * tw_dtype_size(input->dtype);
}

static tw_shape without_leading_ones(tw_shape shape)
{
    while (shape.rank > 0 && shape.dims[0] == 1)
        memmove(shape.dims, shape.dims + 1, (size_t)--shape.rank * sizeof *shape.dims);
    return shape;
}

bool tw_shape_fits(const tw_shape *shape, const tw_input_spec *input)
{
    tw_shape given = without_leading_ones(*shape);
    tw_shape whole = without_leading_ones(input->shape);
    tw_shape item = input->shape;
    if (item.rank > 1)
        item.dims[0] = 1;
    item = without_leading_ones(item);
    return tw_shape_equal(&given, &whole) || tw_shape_equal(&given, &item);
}

bool tw_store_element(tw_dtype dtype, void *out, int64_t index, double value)
{
    if (dtype == TW_FLOAT)
        return isfinite(((float *)out)[index] = (float)value);
    if (!isfinite(value))
        return false;
    tw_set_element(dtype, out, index, value);
    double stored = tw_element(dtype, out, index);
    return tw_dtype_is_real(dtype) ? isfinite(stored) : stored == value;
}

static tw_status refuse_element(const tw_input_spec *input, int64_t index, double value,
                                tw_error *err)
{
    if (!isfinite(value))
        return tw_fail(err, TW_ERROR_INPUT, "element %lld for input '%s' is %s", (long long)index,
                       input->name, isnan(value) ? "NaN" : "infinite");
    return tw_fail(err, TW_ERROR_INPUT, "element %lld is %g, which %s input '%s' cannot hold",
                   (long long)index, value, tw_dtype_name(input->dtype), input->name);
}

tw_status tw_require_finite(const tw_input_spec *input, const void *data, tw_error *err)
{
    int64_t count = tw_shape_count(&input->shape);
    for (int64_t i = 0; i < count; i++) {
        double value =
            input->dtype == TW_FLOAT ? ((const float *)data)[i] : tw_element(input->dtype, data, i);
        if (isnan(value) || (isinf(value) && input->must_be_finite))
            return refuse_element(input, i, value, err);
    }
    return TW_OK;
}

tw_status tw_require_numeric(const tw_input_spec *input, tw_error *err)
{
    if (tw_dtype_size(input->dtype) == 0)
        return tw_fail(err, TW_ERROR_UNSUPPORTED, "input '%s': cannot make samples of %s",
                       input->name, tw_dtype_name(input->dtype));
    return TW_OK;
}

void tw_repeat_to_fill(const tw_input_spec *input, void *data, int64_t count)
{
    size_t size = (size_t)count * tw_dtype_size(input->dtype), total = tw_input_bytes(input);
    for (size_t at = size; size > 0 && at < total; at += size)
        memcpy((char *)data + at, data, size);
}

tw_status tw_array_fit(const tw_array *array, const tw_input_spec *input, void *out, tw_error *err)
{
    TW_TRY(tw_require_numeric(input, err));
    if (!tw_shape_fits(&array->shape, input))
        return tw_fail(err, TW_ERROR_INPUT, "the array's shape is %s, but input '%s' takes %s",
                       tw_shape_format(&array->shape).text, input->name,
                       tw_shape_format(&input->shape).text);
    int64_t count = tw_shape_count(&input->shape) ? tw_shape_count(&array->shape) : 0;
    bool same_type = array->dtype == input->dtype;
    if (same_type && count > 0)
        memcpy(out, array->data, (size_t)count * tw_dtype_size(input->dtype));
    for (int64_t i = 0; !same_type && i < count; i++) {
        double value = tw_element(array->dtype, array->data, i);
        if (isinf(value) && tw_dtype_is_real(input->dtype))
            tw_set_element(input->dtype, out, i, value);
        else if (!tw_store_element(input->dtype, out, i, value))
            return refuse_element(input, i, value, err);
    }
    tw_repeat_to_fill(input, out, count);
    return tw_require_finite(input, out, err);
}

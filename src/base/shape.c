#include "base/shape.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

int64_t tw_dims_product(const tw_shape *shape, int first, int end)
{
    int64_t product = 1;
    for (int i = first; i < end; i++)
        product *= shape->dims[i];
    return product;
}

int64_t tw_shape_count(const tw_shape *shape)
{
    return tw_dims_product(shape, 0, shape->rank);
}

bool tw_shape_equal(const tw_shape *a, const tw_shape *b)
{
    return a->rank == b->rank && memcmp(a->dims, b->dims, a->rank * sizeof *a->dims) == 0;
}

tw_shape_text tw_shape_format(const tw_shape *shape)
{
    tw_shape_text out = {"scalar"};
    size_t used = 0;
    for (int i = 0; i < shape->rank; i++) {
        char *end = out.text + used;
        size_t room = sizeof out.text - used;
        const char *times = i ? "x" : "";
        used += shape->dims[i] < 0 ? snprintf(end, room, "%s?", times)
                                   : snprintf(end, room, "%s%" PRId64, times, shape->dims[i]);
    }
    return out;
}

void tw_shape_strides(const tw_shape *shape, int64_t strides[TW_MAX_RANK])
{
    int64_t stride = 1;
    for (int i = shape->rank - 1; i >= 0; i--) {
        strides[i] = stride;
        stride *= shape->dims[i];
    }
}

bool tw_shape_broadcast(const tw_shape *a, const tw_shape *b, tw_shape *out)
{
    tw_shape result = {.rank = (int)tw_max(a->rank, b->rank)};
    for (int back = 1; back <= result.rank; back++) {
        int64_t x = back <= a->rank ? a->dims[a->rank - back] : 1;
        int64_t y = back <= b->rank ? b->dims[b->rank - back] : 1;
        if (x != y && x != 1 && y != 1)
            return false;
        result.dims[result.rank - back] = x == 1 ? y : x;
    }
    *out = result;
    return true;
}

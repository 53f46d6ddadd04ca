#include "data/padding.h"

#include <string.h>

int tw_find_attention_mask(const tw_input_spec *inputs, int count)
{
    for (int i = 0; i < count; i++) {
        const char *name = inputs[i].name;
        if (inputs[i].shape.rank == 2 &&
            (strcasestr(name, "attention_mask") || strcasestr(name, "input_mask")))
            return i;
    }
    return -1;
}

int64_t tw_elements_a_place(const tw_input_spec *mask, const tw_shape *shape)
{
    int64_t places = tw_shape_count(&mask->shape);
    if (places == 0 || shape->rank < 2 || shape->dims[0] != mask->shape.dims[0] ||
        shape->dims[1] != mask->shape.dims[1])
        return 0;
    return tw_shape_count(shape) / places;
}

bool tw_is_padding(const tw_input_spec *mask, const void *values, int64_t place)
{
    return tw_element(mask->dtype, values, place) == 0;
}

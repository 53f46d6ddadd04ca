/* The public handle on a hardware description. */
#include <tilewright/hardware.h>

#include "base/text.h"
#include "machine/hardware.h"

#include <stdlib.h>

tw_status tw_hardware_new(tw_hardware **out, tw_error *err)
{
    *out = malloc(sizeof **out);
    if (!*out)
        return tw_out_of_memory(err);
    **out = tw_hardware_default();
    return TW_OK;
}

void tw_hardware_free(tw_hardware *hw)
{
    free(hw);
}

tw_status tw_hardware_load(tw_hardware *hw, const char *path, tw_error *err)
{
    json_t *json;
    TW_TRY(tw_json_read(path, &json, err));
    const json_t *member = json_object_get(json, "hardware");
    tw_hardware loaded = *hw;
    tw_status status = tw_hardware_from_json(member ? member : json, &loaded, err);
    json_decref(json);
    if (status != TW_OK)
        return tw_error_wrap(err, "%s", path);
    *hw = loaded;
    return TW_OK;
}

tw_status tw_hardware_describe(const tw_hardware *hw, char **json, tw_error *err)
{
    TW_TRY(tw_hardware_validate(hw, err));
    json_t *description = tw_hardware_to_json(hw);
    tw_status status = tw_json_format(description, json, err);
    json_decref(description);
    return status;
}

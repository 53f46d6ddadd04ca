/* The table of energies, its JSON form, and the estimate. */
#include "machine/power.h"

#include "base/text.h"
#include "machine/silicon.h"

#include <string.h>

enum { FORMAT_VERSION = 1 };

const char *tw_event_name(tw_event event)
{
#define NAME(id, name, component) name,
    static const char *const names[] = {TW_EVENTS(NAME)};
    return names[event];
}

const char *tw_event_component(tw_event event)
{
#define COMPONENT(id, name, component) component,
    static const char *const components[] = {TW_EVENTS(COMPONENT)};
    return components[event];
}

tw_status tw_energy_from_json(const json_t *json, tw_energy_table *table, tw_error *err)
{
    const json_t *version = json_object_get(json, "version");
    if (version && !json_is_number(version))
        return tw_fail(err, TW_ERROR_INPUT, "\"version\": expected a number");
    if (version && json_number_value(version) != FORMAT_VERSION)
        return tw_fail(err, TW_ERROR_UNSUPPORTED,
                       "the energy table is not version %d: a newer tilewright may read it",
                       FORMAT_VERSION);
    json_t *energies = json_object_get(json, "picojoules");
    if (!json_is_object(energies) || json_object_size(json) != (version ? 2 : 1))
        return tw_fail(err, TW_ERROR_INPUT,
                       "expected {\"version\": 1, \"picojoules\": {\"mac\": 0.1, ...}}");
    tw_energy_table changed = *table;
    const char *name;
    json_t *value;
    json_object_foreach(energies, name, value)
    {
        int event = 0;
        while (event < TW_EVENT_COUNT && strcmp(name, tw_event_name(event)) != 0)
            event++;
        if (event == TW_EVENT_COUNT)
            return tw_fail(err, TW_ERROR_INPUT, "there is no event \"%s\"", name);
        double picojoules = json_number_value(value);
        if (!json_is_number(value) || picojoules < 0 || picojoules > 1e12)
            return tw_fail(err, TW_ERROR_INPUT, "\"%s\": expected a number from 0 to 1e12", name);
        changed.is_given[event] = true;
        changed.picojoules[event] = picojoules;
    }
    *table = changed;
    return TW_OK;
}

tw_status tw_energy_read(const char *path, tw_energy_table *table, tw_error *err)
{
    json_t *json;
    TW_TRY(tw_json_read(path, &json, err));
    tw_status status = tw_energy_from_json(json, table, err);
    json_decref(json);
    return status == TW_OK ? TW_OK : tw_error_wrap(err, "%s", path);
}

double tw_event_picojoules(const tw_energy_table *table, const tw_hardware *hw, tw_event event)
{
    if (table->is_given[event])
        return table->picojoules[event];
    if (event == TW_EVENT_DRAM_ROW)
        return hw->dram.row_pj;
    bool is_external = event == TW_EVENT_EXT_READ_BYTE || event == TW_EVENT_EXT_WRITE_BYTE;
    if (is_external && tw_has_dram(&hw->dram))
        return hw->dram.byte_pj[event == TW_EVENT_EXT_WRITE_BYTE];
    return tw_silicon_picojoules(hw, event);
}

double tw_estimate_milliwatts(const tw_energy_table *table, const tw_hardware *hw,
                              const uint64_t events[TW_EVENT_COUNT], uint64_t cycles)
{
    double picojoules = 0;
    for (int event = 0; event < TW_EVENT_COUNT; event++)
        picojoules += tw_event_picojoules(table, hw, event) * (double)events[event];
    /* A picojoule a nanosecond is a milliwatt. */
    return cycles ? picojoules * hw->clock_ghz / (double)cycles : 0;
}

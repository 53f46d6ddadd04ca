#include "job/estimates.h"

#include "base/text.h"
#include "machine/silicon.h"

static const double millijoules_per_picojoule = 1e-9;

static json_t *with_real(json_t *object, const char *key, double value)
{
    return tw_json_merged(object, json_pack("{so}", key, tw_json_real(value)));
}

json_t *tw_json_added(json_t *object, const char *key, double amount)
{
    return with_real(object, key, tw_json_number(object, key) + amount);
}

json_t *tw_describe_silicon(const tw_hardware *hw)
{
    json_t *areas = json_object();
    double total = 0;
    for (tw_chip_unit unit = 0; unit < TW_CHIP_UNIT_COUNT; unit++) {
        double mm2 = tw_silicon_mm2(hw, unit);
        areas = with_real(areas, tw_chip_unit_name(unit), mm2);
        total += mm2;
    }
    return json_pack("{ss sf sf so sf}", "process", tw_silicon_process(), "synthesized_ghz",
                     tw_silicon_ghz(), "estimated_mm2", total, "estimated_mm2_by_component", areas,
                     "estimated_leakage_mw", tw_silicon_leakage_mw(hw));
}

/* The energy of the events that a report or one of its layers counts, and of DRAM's standby. */
static json_t *describe_energy(const json_t *owner, const tw_hardware *hw,
                               const double picojoules[TW_EVENT_COUNT])
{
    json_t *components = json_object();
    double seconds =
        tw_json_number(json_object_get(owner, "cycles"), "total") / hw->clock_ghz / 1e9;
    double standby = hw->dram.standby_mw * seconds / hw->clusters, total = standby;
    for (tw_event event = 0; event < TW_EVENT_COUNT; event++) {
        const char *component = tw_event_component(event);
        double count = tw_json_number(json_object_get(owner, "events"), tw_event_name(event));
        double energy = count * picojoules[event] * millijoules_per_picojoule;
        components = tw_json_added(components, component, energy);
        total += energy;
    }
    components = tw_json_added(components, tw_event_component(TW_EVENT_DRAM_ROW), standby);
    return json_pack("{so so}", "estimated_mj", tw_json_real(total), "estimated_mj_by_component",
                     components);
}

bool tw_report_power(json_t *report, const tw_energy_table *energy)
{
    tw_hardware hw = tw_hardware_default();
    tw_error err;
    if (tw_hardware_from_json(json_object_get(report, "hardware"), &hw, &err) != TW_OK)
        return false;
    double picojoules[TW_EVENT_COUNT];
    json_t *table = json_object(), *given = json_array();
    for (tw_event event = 0; event < TW_EVENT_COUNT; event++) {
        picojoules[event] = tw_event_picojoules(energy, &hw, event);
        table = with_real(table, tw_event_name(event), picojoules[event]);
        if (energy->is_given[event])
            given = tw_json_appended(given, json_string(tw_event_name(event)));
    }

    json_t *estimates =
        tw_json_merged(tw_describe_silicon(&hw), describe_energy(report, &hw, picojoules));
    double millijoules = tw_json_number(estimates, "estimated_mj");
    double seconds = tw_json_number(report, "latency_ms") / 1000;
    estimates = with_real(estimates, "estimated_mw", millijoules * hw.clusters / seconds);
    estimates = with_real(estimates, "estimated_fps_per_watt", 1000 / millijoules);
    estimates = tw_json_merged(
        estimates, json_pack("{so so}", "picojoules", table, "picojoules_given", given));
    bool made = json_object_update_new(report, estimates) == 0;

    const json_t *layers = json_object_get(report, "layers");
    for (size_t i = 0; made && i < json_array_size(layers); i++) {
        json_t *layer = json_array_get(layers, i);
        if (json_object_get(layer, "events")) /* an older sweep's points have none */
            made = json_object_update_new(layer, describe_energy(layer, &hw, picojoules)) == 0;
    }
    return made;
}

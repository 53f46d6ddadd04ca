#include "study/workload.h"

#include "base/text.h"
#include "job/estimates.h"
#include "machine/banks.h"
#include "machine/cost.h"

#include <math.h>

const char *tw_limit_name(tw_limit limit)
{
    static const char *const names[TW_LIMIT_COUNT] = {"load", "estimated_mw", "estimated_mm2"};
    return names[limit];
}

tw_status tw_workload_share(const tw_workload *work, tw_hardware *hw, tw_error *err)
{
    if (!work->has_own_cores)
        return TW_OK;
    int parts = work->model_count;
    if (hw->cores % parts)
        return tw_fail(err, TW_ERROR_INPUT, "--own-cores: %d models cannot share out --cores %d",
                       parts, hw->cores);
    int l2_latency = (int)tw_l2_latency(hw);
    hw->cores /= parts;
    hw->ocm_bytes = hw->ocm_bytes / parts / TW_L2_WORD_BYTES * TW_L2_WORD_BYTES;
    hw->ocm_read.latency += l2_latency - (int)tw_l2_latency(hw); /* the wires are no shorter */
    tw_port *ports[] = {&hw->ocm_read, &hw->ocm_write, &hw->ext_read, &hw->ext_write};
    for (size_t i = 0; i < sizeof ports / sizeof *ports; i++)
        ports[i]->efficiency = fmin(ports[i]->efficiency, ports[i]->peak) / parts;
    hw->dram.share /= parts;
    if (tw_hardware_validate(hw, err) != TW_OK)
        return tw_error_wrap(err, "--own-cores: one model's part");
    return TW_OK;
}

/* The share of the time for which a model keeps its cores busy. */
static double load_of(const tw_workload *work, json_t *const *records, int model)
{
    return work->rates[model] / tw_json_number(records[model], "fps");
}

/* In turns, and with a load of at most 1, the queue never holds more work than a frame of each. */
static json_t *describe_models(const tw_workload *work, json_t *const *records, double load)
{
    double round_ms = 0;
    for (int i = 0; i < work->model_count; i++)
        round_ms += tw_json_number(records[i], "latency_ms");
    json_t *models = json_array();
    for (int i = 0; i < work->model_count; i++) {
        double latency = tw_json_number(records[i], "latency_ms"), own = load_of(work, records, i);
        double wait = work->has_own_cores ? 0 : round_ms - latency;
        bool keeps_up = (work->has_own_cores ? own : load) <= 1;
        models = tw_json_appended(
            models, json_pack("{sO sf sf sf so}", "model", json_object_get(records[i], "model"),
                              "rate", work->rates[i], "latency_ms", latency, "load", own,
                              "worst_wait_ms", keeps_up ? json_real(wait) : json_null()));
    }
    return models;
}

/* The frames' events at the whole chip's energies, and idle cycles for the rest of the time. */
static json_t *describe_power(const tw_workload *work, const tw_hardware *chip,
                              const tw_energy_table *energy, json_t *const *records)
{
    const double milliwatts_per_picojoule_a_second = 1e-9;
    double pe_cycles = chip->clock_ghz * 1e9 * tw_hardware_pes(chip) * chip->cores * chip->clusters;
    json_t *components = json_object();
    double total = 0;
    for (tw_event event = 0; event < TW_EVENT_COUNT; event++) {
        double count = 0;
        for (int i = 0; i < work->model_count; i++)
            count += work->rates[i] *
                     tw_json_number(json_object_get(records[i], "events"), tw_event_name(event));
        if (event == TW_EVENT_PE_CYCLE)
            count = fmax(count, pe_cycles);
        double milliwatts =
            count * tw_event_picojoules(energy, chip, event) * milliwatts_per_picojoule_a_second;
        components = tw_json_added(components, tw_event_component(event), milliwatts);
        total += milliwatts;
    }
    double busy = 0;
    for (int i = 0; i < work->model_count; i++)
        busy = fmin(busy + load_of(work, records, i), 1);
    double dram = busy * chip->dram.standby_mw + (1 - busy) * chip->dram.sleep_mw;
    components = tw_json_added(components, tw_event_component(TW_EVENT_DRAM_ROW), dram);
    total += dram;
    return json_pack("{so so}", "estimated_mw", tw_json_real(total), "estimated_mw_by_component",
                     components);
}

json_t *tw_workload_on_chip(const tw_workload *work, const tw_hardware *chip,
                            const tw_energy_table *energy, json_t *const *records)
{
    json_t *entry = json_pack("{sO so}", "settings", json_object_get(records[0], "settings"),
                              "hardware", tw_hardware_to_json(chip));
    entry = tw_json_merged(entry, tw_describe_silicon(chip));
    double load = 0;
    for (int i = 0; i < work->model_count; i++) {
        json_t *error = json_object_get(records[i], "error");
        if (error)
            return tw_json_merged(entry,
                                  json_pack("{sO sO}", "model",
                                            json_object_get(records[i], "model"), "error", error));
        double own = load_of(work, records, i);
        load = work->has_own_cores ? fmax(load, own) : load + own;
    }
    entry = tw_json_merged(entry, describe_power(work, chip, energy, records));
    return tw_json_merged(
        entry, json_pack("{sf so}", "load", load, "models", describe_models(work, records, load)));
}

static double figure_of(const json_t *chip, tw_limit limit)
{
    return tw_json_number(chip, tw_limit_name(limit));
}

static bool exceeds(const tw_workload *work, const json_t *chip, tw_limit limit)
{
    return work->limits[limit] > 0 && figure_of(chip, limit) > work->limits[limit];
}

static bool runs_all(const json_t *chip)
{
    return !json_object_get(chip, "error");
}

/* The factor by which a chip is furthest over a limit. */
static double shortfall(const tw_workload *work, const json_t *chip)
{
    double most = runs_all(chip) ? 0 : INFINITY;
    for (tw_limit limit = 0; limit < TW_LIMIT_COUNT; limit++)
        if (work->limits[limit] > 0)
            most = fmax(most, figure_of(chip, limit) / work->limits[limit]);
    return most;
}

/* With `lifted` as TW_LIMIT_COUNT, every limit holds. */
static bool passes(const tw_workload *work, const json_t *chip, tw_limit lifted)
{
    for (tw_limit limit = 0; limit < TW_LIMIT_COUNT; limit++)
        if (limit != lifted && exceeds(work, chip, limit))
            return false;
    return runs_all(chip);
}

/* Of those that pass, the one with the least of a figure. Power settles a tie. */
static json_t *least_of(const tw_workload *work, const json_t *chips, tw_limit figure,
                        tw_limit lifted)
{
    json_t *best = NULL;
    for (size_t i = 0; i < json_array_size(chips); i++) {
        json_t *chip = json_array_get(chips, i);
        double more = figure_of(chip, figure) - figure_of(best, figure);
        if (more == 0)
            more = figure_of(chip, TW_LIMIT_POWER) - figure_of(best, TW_LIMIT_POWER);
        if (passes(work, chip, lifted) && (!best || more < 0))
            best = chip;
    }
    return best;
}

/* Of the largest that are smaller than `than`, the one that comes nearest to passing. */
static json_t *next_cheaper(const tw_workload *work, const json_t *chips, const json_t *than)
{
    json_t *best = NULL;
    for (size_t i = 0; i < json_array_size(chips); i++) {
        json_t *chip = json_array_get(chips, i);
        double area = figure_of(chip, TW_LIMIT_AREA), best_area = figure_of(best, TW_LIMIT_AREA);
        if (area < figure_of(than, TW_LIMIT_AREA) &&
            (area > best_area ||
             (area == best_area && shortfall(work, chip) < shortfall(work, best))))
            best = chip;
    }
    return best;
}

static json_t *nearest(const tw_workload *work, const json_t *chips)
{
    json_t *best = NULL;
    for (size_t i = 0; i < json_array_size(chips); i++) {
        json_t *chip = json_array_get(chips, i);
        if (runs_all(chip) && (!best || shortfall(work, chip) < shortfall(work, best)))
            best = chip;
    }
    return best;
}

static json_t *describe_answer(const tw_workload *work, const json_t *chips)
{
    json_t *cheapest = least_of(work, chips, TW_LIMIT_AREA, TW_LIMIT_COUNT), *lifts = json_array();
    for (tw_limit limit = 0; !cheapest && limit < TW_LIMIT_COUNT; limit++) {
        json_t *chip = least_of(work, chips, limit, limit);
        if (chip)
            lifts = tw_json_appended(lifts, json_pack("{ss sf sO}", "limit", tw_limit_name(limit),
                                                      "to", figure_of(chip, limit), "chip", chip));
    }
    return json_pack("{sO? sO? so sO?}", "cheapest", cheapest, "next_cheaper",
                     cheapest ? next_cheaper(work, chips, cheapest) : NULL, "lifts", lifts,
                     "nearest", cheapest ? NULL : nearest(work, chips));
}

static json_t *describe_workload(const tw_workload *work)
{
    json_t *rates = json_array(), *limits = json_object();
    for (int i = 0; i < work->model_count; i++)
        rates = tw_json_appended(rates, json_real(work->rates[i]));
    for (tw_limit limit = 0; limit < TW_LIMIT_COUNT; limit++)
        if (work->limits[limit] > 0)
            limits = tw_json_added(limits, tw_limit_name(limit), work->limits[limit]);
    return json_pack("{so sb so}", "rates", rates, "own_cores", work->has_own_cores, "limits",
                     limits);
}

bool tw_workload_answer(const tw_workload *work, const json_t *chips, json_t *sweep)
{
    json_t *together = json_array();
    bool made = true;
    for (size_t i = 0; made && i < json_array_size(chips); i++) {
        json_t *chip = json_array_get(chips, i), *exceeded = json_array();
        for (tw_limit limit = 0; limit < TW_LIMIT_COUNT; limit++)
            if (exceeds(work, chip, limit))
                exceeded = tw_json_appended(exceeded, json_string(tw_limit_name(limit)));
        made = json_object_set_new(chip, "exceeds", exceeded) == 0 &&
               (!runs_all(chip) || json_array_append(together, chip) == 0);
    }
    json_t *members = json_pack("{so so so}", "workload", describe_workload(work), "together",
                                together, "answer", describe_answer(work, chips));
    return json_object_update_new(sweep, members) == 0 && made;
}

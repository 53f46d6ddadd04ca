/* Which points of a sweep are worth having: the Pareto fronts, and the smallest that are fast
 * enough. */
#include "study/sweep.h"

#include "base/text.h"
#include "report/bounds.h"

#include <math.h>

static const char *const cost_names[TW_COST_COUNT] = {"macs_per_cycle", "on_chip_bytes",
                                                      "estimated_mj", "estimated_mm2"};

double tw_point_cost(const json_t *point, tw_cost cost)
{
    return tw_json_number(cost >= TW_COST_ENERGY ? point : json_object_get(point, "resources"),
                          cost_names[cost]);
}

bool tw_point_is_pareto(const json_t *point, tw_cost cost)
{
    return json_is_true(json_object_get(json_object_get(point, "pareto"), cost_names[cost]));
}

/* Of each of these, more costs more. */
static json_t *describe_resources(const json_t *point)
{
    tw_hardware hw = tw_hardware_default();
    tw_error err;
    if (tw_hardware_from_json(json_object_get(point, "hardware"), &hw, &err) != TW_OK)
        return NULL;
    int64_t lrm = hw.lrm_bytes * tw_hardware_pes(&hw) * hw.cores;
    double dram = tw_has_dram(&hw.dram) ? tw_dram_peak(&hw.dram) * 1e9 : INFINITY;
    return json_pack("{sI sI sI sf sf sf sf}", cost_names[TW_COST_MACS],
                     (json_int_t)tw_peak_macs_per_cycle(&hw) * hw.clusters,
                     cost_names[TW_COST_MEMORY], (json_int_t)(lrm + hw.ocm_bytes) * hw.clusters,
                     "pes", (json_int_t)tw_hardware_pes(&hw) * hw.cores * hw.clusters, "clock_ghz",
                     hw.clock_ghz, "ext_read_bw", fmin(hw.ext_read.bandwidth, dram), "ext_write_bw",
                     fmin(hw.ext_write.bandwidth, dram), "ocm_bw", hw.ocm_read.bandwidth);
}

static bool same_member(const json_t *a, const json_t *b, const char *key)
{
    return json_equal(json_object_get(a, key), json_object_get(b, key));
}

static bool is_beaten(const json_t *points, const json_t *point, tw_cost cost)
{
    double latency = tw_json_number(point, "latency_ms"), price = tw_point_cost(point, cost);
    for (size_t i = 0; i < json_array_size(points); i++) {
        const json_t *other = json_array_get(points, i);
        double other_latency = tw_json_number(other, "latency_ms");
        double other_price = tw_point_cost(other, cost);
        if (other_latency <= latency && other_price <= price &&
            (other_latency < latency || other_price < price) && same_member(other, point, "model"))
            return true;
    }
    return false;
}

static bool mark_fronts(const json_t *points)
{
    for (size_t i = 0; i < json_array_size(points); i++) {
        json_t *point = json_array_get(points, i), *fronts = json_object();
        if (json_object_set_new(point, "pareto", fronts) != 0)
            return false;
        for (tw_cost cost = 0; cost < TW_COST_COUNT; cost++)
            if (json_object_set_new(fronts, cost_names[cost],
                                    json_boolean(!is_beaten(points, point, cost))) != 0)
                return false;
    }
    return true;
}

/* Whether `a` has less of some resource than `b`, and more of none. */
static bool is_smaller(const json_t *a, const json_t *b)
{
    json_t *mine = json_object_get(a, "resources"), *theirs = json_object_get(b, "resources");
    for (void *at = json_object_iter(mine); at; at = json_object_iter_next(mine, at))
        if (json_number_value(json_object_iter_value(at)) >
            tw_json_number(theirs, json_object_iter_key(at)))
            return false;
    return !json_equal(mine, theirs);
}

/* The frame rate of the slowest model on a point's hardware; 0 if one cannot run there. */
static double least_fps(const json_t *sweep, const json_t *point)
{
    const json_t *points = json_object_get(sweep, "points");
    double least = tw_json_number(point, "fps");
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(points); i++) {
        const json_t *other = json_array_get(points, i);
        if (same_member(other, point, "settings")) {
            count++;
            least = tw_json_number(other, "fps") < least ? tw_json_number(other, "fps") : least;
        }
    }
    return count == json_array_size(json_object_get(sweep, "models")) ? least : 0;
}

static bool precedes(const json_t *a, const json_t *b)
{
    double macs = tw_point_cost(a, TW_COST_MACS) - tw_point_cost(b, TW_COST_MACS);
    return macs < 0 ||
           (macs == 0 && tw_point_cost(a, TW_COST_MEMORY) < tw_point_cost(b, TW_COST_MEMORY));
}

/* Keeps `list` in order, and free of any entry than which another is smaller. */
static bool offer(json_t *list, json_t *entry)
{
    size_t at = 0;
    for (size_t i = json_array_size(list); i-- > 0;) {
        if (is_smaller(json_array_get(list, i), entry)) {
            json_decref(entry);
            return true;
        }
        if (is_smaller(entry, json_array_get(list, i)))
            json_array_remove(list, i);
    }
    while (at < json_array_size(list) && !precedes(entry, json_array_get(list, at)))
        at++;
    return json_array_insert_new(list, at, entry) == 0;
}

/* For one model or, when `model` is null, for all of them at once. */
static bool add_smallest(json_t *sweep, json_t *model, double min_fps)
{
    const json_t *points = json_object_get(sweep, "points");
    const json_t *source =
        json_is_null(model) ? json_array_get(json_object_get(sweep, "models"), 0) : model;
    json_t *list = json_array();
    if (json_array_append_new(json_object_get(sweep, "smallest"),
                              json_pack("{sO so}", "model", model, "configurations", list)) != 0)
        return false;
    for (size_t i = 0; i < json_array_size(points); i++) {
        const json_t *point = json_array_get(points, i);
        if (!json_equal(json_object_get(point, "model"), source))
            continue;
        double fps = json_is_null(model) ? least_fps(sweep, point) : tw_json_number(point, "fps");
        if (fps < min_fps)
            continue;
        json_t *entry = json_pack("{sO sO sf}", "settings", json_object_get(point, "settings"),
                                  "resources", json_object_get(point, "resources"), "fps", fps);
        if (!entry || !offer(list, entry))
            return false;
    }
    return true;
}

bool tw_sweep_analyse(json_t *sweep, double min_fps)
{
    const json_t *points = json_object_get(sweep, "points");
    const json_t *models = json_object_get(sweep, "models");
    for (size_t i = 0; i < json_array_size(points); i++) {
        json_t *point = json_array_get(points, i);
        if (json_object_set_new(point, "resources", describe_resources(point)) != 0)
            return false;
    }
    if (!mark_fronts(points))
        return false;
    if (!(min_fps > 0))
        return true;
    if (json_object_update_new(sweep, json_pack("{sf s[]}", "min_fps", min_fps, "smallest")) != 0)
        return false;
    for (size_t i = 0; i < json_array_size(models); i++)
        if (!add_smallest(sweep, json_array_get(models, i), min_fps))
            return false;
    return json_array_size(models) == 1 || add_smallest(sweep, json_null(), min_fps);
}

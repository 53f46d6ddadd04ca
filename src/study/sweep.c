/*
 * A sweep's points and its folder. A point's record is a file named by the hash of its model's
 * task, its hardware and this build, so no record is ever taken for another question's answer.
 */
#include <tilewright/sweep.h>

#include "base/drafts.h"
#include "base/table.h"
#include "base/text.h"
#include "job/cache.h"
#include "job/estimates.h"
#include "job/job.h"
#include "study/sweep.h"
#include "study/sweep_task.h"
#include "study/workload.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum { SWEEP_VERSION = 1, MOST_POINTS = 10000, MOST_FPS = 1000000000, NAME_DIGITS = 24 };

typedef struct axis {
    const char *key;
    const char **values;
    int count;
} axis;

typedef struct model {
    const char *path; /* of its task, in the folder */
    tw_digest digest;
    json_t *facts; /* what a report of that form cannot say of the original */
    tw_energy_table energy;
} model;

typedef struct point {
    int model, combination;
    const char *hardware, *file; /* NULL when the settings make no processor */
    json_t *record;              /* NULL while it is pending */
} point;

struct tw_sweep {
    tw_arena arena;
    const char *folder;
    int lock;
    tw_hardware base;
    tw_workload work;
    axis *axes;
    model *models;
    point *points;
    int axis_count, model_count, point_count, combination_count;
};

static const struct result_file {
    const char *name;
    tw_printer print; /* NULL for the JSON itself */
    bool needs_rates;
} result_files[] = {{"sweep.csv", .print = tw_sweep_print_csv},
                    {"pareto.svg", .print = tw_sweep_print_plot},
                    {"together.svg", .print = tw_sweep_print_together_plot, .needs_rates = true},
                    {"sweep.html", .print = tw_sweep_print_page},
                    {"sweep.json", .print = NULL}};
enum { RESULT_COUNT = sizeof result_files / sizeof *result_files };

/* A folder with "points" in it has been a sweep's. In any other, our names may be the user's. */
static tw_status check_folder(const char *folder, tw_error *err)
{
    if (!*folder)
        return tw_fail(err, TW_ERROR_INPUT, "the sweep folder's path is empty");
    if (access(tw_path_join(folder, "points").text, F_OK) == 0)
        return TW_OK;
    for (int i = 0; i < RESULT_COUNT; i++)
        if (access(tw_path_join(folder, result_files[i].name).text, F_OK) == 0)
            return tw_fail(err, TW_ERROR_INPUT,
                           "%s/%s is not from an earlier sweep, and would be overwritten", folder,
                           result_files[i].name);
    return TW_OK;
}

static tw_status hold_folder(tw_sweep *sweep, tw_error *err)
{
    tw_make_parents(tw_path_join(sweep->folder, "points/.").text);
    sweep->lock = open(tw_path_join(sweep->folder, "points").text, O_RDONLY | O_CLOEXEC);
    if (sweep->lock < 0)
        return tw_fail(err, TW_ERROR_IO, "%s: %s", sweep->folder, strerror(errno));
    if (flock(sweep->lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return tw_fail(err, TW_ERROR_INPUT, "another sweep is running in %s", sweep->folder);
    return TW_OK;
}

tw_status tw_sweep_new(const char *folder, const tw_hardware *base, tw_sweep **out, tw_error *err)
{
    TW_TRY(check_folder(folder, err));
    tw_sweep *sweep = malloc(sizeof *sweep);
    if (!sweep)
        return tw_out_of_memory(err);
    *sweep = (tw_sweep){.lock = -1, .base = *base, .combination_count = 1};
    if (!(sweep->folder = tw_arena_printf(&sweep->arena, "%s", folder))) {
        tw_sweep_free(sweep);
        return tw_out_of_memory(err);
    }
    *out = sweep;
    return TW_OK;
}

void tw_sweep_free(tw_sweep *sweep)
{
    if (!sweep)
        return;
    for (int i = 0; i < sweep->point_count; i++)
        json_decref(sweep->points[i].record);
    for (int i = 0; i < sweep->model_count; i++)
        json_decref(sweep->models[i].facts);
    if (sweep->lock >= 0)
        close(sweep->lock);
    tw_arena_free(&sweep->arena);
    free(sweep);
}

static tw_status add_axis(tw_sweep *sweep, const char *key, const char *values, tw_error *err)
{
    TW_GUARD(&sweep->arena, err);
    const tw_option *setting = tw_hardware_setting(key);
    if (!setting)
        return tw_fail(err, TW_ERROR_INPUT, "there is no such hardware setting");
    axis added = {.key = setting->name};
    for (int i = 0; i < sweep->axis_count; i++)
        if (!strcmp(sweep->axes[i].key, added.key))
            return tw_fail(err, TW_ERROR_INPUT, "it is given twice: give one list, with commas");
    char *rest = tw_arena_printf(&sweep->arena, "%s", values);
    for (char *value; (value = strsep(&rest, ","));) {
        value += strspn(value, " ");
        for (size_t end = strlen(value); end && value[end - 1] == ' ';)
            value[--end] = 0;
        if (!*value)
            return tw_fail(err, TW_ERROR_INPUT, "'%s' has an empty value", values);
        *TW_PUSH(&sweep->arena, added.values, added.count) = value;
    }
    if ((int64_t)sweep->combination_count * added.count > MOST_POINTS)
        return tw_fail(err, TW_ERROR_UNSUPPORTED, "that makes more than %d combinations",
                       MOST_POINTS);
    *TW_PUSH(&sweep->arena, sweep->axes, sweep->axis_count) = added;
    sweep->combination_count *= added.count;
    return TW_OK;
}

tw_status tw_sweep_vary(tw_sweep *sweep, const char *key, const char *values, tw_error *err)
{
    if (sweep->model_count)
        return tw_fail(err, TW_ERROR_INPUT, "--%s must come before the sweep's models", key);
    return add_axis(sweep, key, values, err) == TW_OK ? TW_OK : tw_error_wrap(err, "--%s", key);
}

static tw_status set_workload(tw_sweep *sweep, const double *rates, int count, tw_error *err)
{
    TW_GUARD(&sweep->arena, err);
    if (sweep->model_count || count < 1)
        return tw_fail(err, TW_ERROR_INPUT, "they must come before the sweep's models");
    for (int i = 0; i < count; i++)
        if (!(rates[i] > 0 && rates[i] <= MOST_FPS))
            return tw_fail(err, TW_ERROR_INPUT, "a rate is above 0 and at most %d", MOST_FPS);
    sweep->work.rates = tw_arena_copy(&sweep->arena, rates, count * sizeof *rates);
    sweep->work.model_count = count;
    sweep->work.limits[TW_LIMIT_LOAD] = 1;
    return TW_OK;
}

tw_status tw_sweep_set_rates(tw_sweep *sweep, const double *rates, int count, bool has_own_cores,
                             tw_error *err)
{
    if (set_workload(sweep, rates, count, err) != TW_OK)
        return tw_error_wrap(err, "--rates");
    sweep->work.has_own_cores = has_own_cores;
    return TW_OK;
}

tw_status tw_sweep_set_limits(tw_sweep *sweep, double max_mw, double max_mm2, tw_error *err)
{
    if (!(max_mw >= 0 && max_mm2 >= 0 && isfinite(max_mw + max_mm2)))
        return tw_fail(err, TW_ERROR_INPUT, "a limit is a positive number, or 0 for none");
    if ((max_mw > 0 || max_mm2 > 0) && !sweep->work.model_count)
        return tw_fail(err, TW_ERROR_INPUT,
                       "--max-mw and --max-mm2 limit the chip for a workload: give its --rates");
    sweep->work.limits[TW_LIMIT_POWER] = max_mw;
    sweep->work.limits[TW_LIMIT_AREA] = max_mm2;
    return TW_OK;
}

/* The last axis varies fastest. */
static const char *value_at(const tw_sweep *sweep, int combination, int index)
{
    for (int i = sweep->axis_count - 1; i > index; i--)
        combination /= sweep->axes[i].count;
    return sweep->axes[index].values[combination % sweep->axes[index].count];
}

static tw_status configure_chip(const tw_sweep *sweep, int combination, tw_hardware *hw,
                                tw_error *err)
{
    *hw = sweep->base;
    for (int i = 0; i < sweep->axis_count; i++)
        TW_TRY(tw_hardware_configure(hw, sweep->axes[i].key, value_at(sweep, combination, i), err));
    return tw_hardware_validate(hw, err);
}

/* What one model is measured on. */
static tw_status configure(const tw_sweep *sweep, int combination, tw_hardware *hw, tw_error *err)
{
    TW_TRY(configure_chip(sweep, combination, hw, err));
    return tw_workload_share(&sweep->work, hw, err);
}

static bool is_record(const json_t *record)
{
    return json_is_string(json_object_get(record, "error")) ||
           tw_json_number(record, "latency_ms") > 0;
}

static const char *one_line(tw_arena *arena, const tw_hardware *hw)
{
    enum { ROOM = 4096 };
    char text[ROOM];
    json_t *json = tw_hardware_to_json(hw);
    size_t size = json_dumpb(json, text, ROOM, JSON_COMPACT);
    json_decref(json);
    return size && size <= ROOM ? tw_arena_printf(arena, "%.*s", (int)size, text) : NULL;
}

static tw_status add_point(tw_sweep *sweep, int first, int combination, tw_error *err)
{
    point p = {.model = sweep->model_count - 1, .combination = combination};
    tw_hardware hw;
    tw_error reason;
    if (configure(sweep, combination, &hw, &reason) != TW_OK) {
        point *added = TW_PUSH(&sweep->arena, sweep->points, sweep->point_count);
        p.record = json_pack("{so}", "error", tw_json_name(reason.message));
        *added = p;
        return p.record ? TW_OK : tw_out_of_memory(err);
    }
    if (!(p.hardware = one_line(&sweep->arena, &hw)))
        return tw_out_of_memory(err);
    tw_hasher hasher;
    tw_cache_start_key("sweep " TW_VERSION, &hasher);
    tw_hasher_add_text(&hasher, sweep->models[p.model].digest.text);
    tw_hasher_add_text(&hasher, p.hardware);
    p.file = tw_arena_printf(&sweep->arena, "%s/points/%.*s.json", sweep->folder, NAME_DIGITS,
                             tw_hasher_finish(&hasher).text);
    for (int i = first; i < sweep->point_count; i++)
        if (sweep->points[i].file && !strcmp(sweep->points[i].file, p.file))
            return TW_OK; /* two spellings of one value */
    point *added = TW_PUSH(&sweep->arena, sweep->points, sweep->point_count);
    if (tw_json_read(p.file, &p.record, &reason) != TW_OK || !is_record(p.record)) {
        json_decref(p.record);
        p.record = NULL;
    }
    *added = p;
    return TW_OK;
}

static tw_status require_a_processor(const tw_sweep *sweep, tw_error *err)
{
    tw_hardware hw;
    for (int i = sweep->combination_count - 1; i >= 0; i--)
        if (configure(sweep, i, &hw, err) == TW_OK)
            return TW_OK;
    return err->status;
}

static tw_status write_task(tw_sweep *sweep, const tw_job *job, model *m, tw_error *err)
{
    tw_bytes task;
    TW_TRY(tw_task_pack(job, &task, err));
    m->digest = tw_digest_of(task.data, task.size);
    m->path = tw_arena_printf(&sweep->arena, "%s/points/%.*s.onnx", sweep->folder, NAME_DIGITS,
                              m->digest.text);
    tw_status status = tw_write_file(m->path, task.data, task.size, err);
    free(task.data);
    return status;
}

tw_status tw_sweep_add(tw_sweep *sweep, const tw_job *job, tw_error *err)
{
    TW_TRY(tw_job_require(job, TW_STAGE_FIXED, err));
    TW_GUARD(&sweep->arena, err);
    for (int i = 0; i < sweep->model_count; i++)
        if (!strcmp(tw_json_string(sweep->models[i].facts, "model"), job->path))
            return tw_fail(err, TW_ERROR_INPUT, "%s is given twice", job->path);
    TW_TRY(require_a_processor(sweep, err));
    if (sweep->lock < 0)
        TW_TRY(hold_folder(sweep, err));

    model added = {.energy = job->settings.energy};
    TW_TRY(write_task(sweep, job, &added, err));
    model *m = TW_PUSH(&sweep->arena, sweep->models, sweep->model_count);
    *m = added;
    /* What the repairs cost in cycles is known only for the job's own hardware. */
    json_t *repair = json_deep_copy(job->repair);
    json_object_del(repair, "cycles_before");
    json_object_del(repair, "cycles_after");
    m->facts =
        json_pack("{so ss ss ss sI so* so*}", "model", tw_json_name(job->path), "model_sha256",
                  job->sha256.text, "model_stage", tw_stage_name(job->loaded), "calibration",
                  job->calibration, "calibration_samples", (json_int_t)job->calibration_samples,
                  "repair", repair, "widened", json_deep_copy(job->widened));
    if (!m->facts)
        return tw_out_of_memory(err);
    for (int i = 0, first = sweep->point_count; i < sweep->combination_count; i++)
        TW_TRY(add_point(sweep, first, i, err));
    return TW_OK;
}

int tw_sweep_point_count(const tw_sweep *sweep)
{
    return sweep->point_count;
}

bool tw_sweep_pending(const tw_sweep *sweep, int index, const char **model_path,
                      const char **hardware)
{
    if (index < 0 || index >= sweep->point_count || sweep->points[index].record)
        return false;
    *model_path = sweep->models[sweep->points[index].model].path;
    *hardware = sweep->points[index].hardware;
    return true;
}

tw_status tw_sweep_record(tw_sweep *sweep, int index, const char *text, tw_error *err)
{
    const char *model_path, *hardware;
    if (!tw_sweep_pending(sweep, index, &model_path, &hardware))
        return tw_fail(err, TW_ERROR_INPUT, "point %d is not pending", index);
    json_t *record;
    tw_status status = tw_json_parse(text, strlen(text), &record, err);
    const char *version = tw_json_string(record, "tilewright");
    if (status != TW_OK || !is_record(record))
        status = tw_fail(err, TW_ERROR_INPUT, "the record of point %d is damaged", index);
    else if (strcmp(version, TW_VERSION) != 0)
        status = tw_fail(err, TW_ERROR_INPUT,
                         "point %d was measured by tilewright %s, and this is " TW_VERSION, index,
                         version);
    else
        status = tw_write_file(sweep->points[index].file, text, strlen(text), err);
    if (status == TW_OK)
        sweep->points[index].record = record;
    else
        json_decref(record);
    return status;
}

static bool complete_record(const tw_sweep *sweep, const point *p)
{
    const model *m = &sweep->models[p->model];
    json_t *settings = json_object();
    bool made = json_object_set_new(p->record, "settings", settings) == 0 &&
                json_object_update(p->record, m->facts) == 0;
    for (int i = 0; made && i < sweep->axis_count; i++)
        made = json_object_set_new(settings, sweep->axes[i].key,
                                   tw_json_name(value_at(sweep, p->combination, i))) == 0;
    return made && (json_object_get(p->record, "error") || tw_report_power(p->record, &m->energy));
}

/* Every model has as many points, for the same combinations. Their records must be complete. */
static bool add_together(const tw_sweep *sweep, json_t *all)
{
    int chip_count = sweep->point_count / sweep->model_count;
    json_t *chips = json_array();
    json_t **records = calloc(sweep->model_count, sizeof(json_t *));
    for (int i = 0; records && i < chip_count; i++) {
        tw_hardware chip;
        tw_error ignored;
        if (!sweep->points[i].hardware ||
            configure_chip(sweep, sweep->points[i].combination, &chip, &ignored) != TW_OK)
            continue;
        for (int m = 0; m < sweep->model_count; m++)
            records[m] = sweep->points[m * chip_count + i].record;
        chips = tw_json_appended(
            chips, tw_workload_on_chip(&sweep->work, &chip, &sweep->models[0].energy, records));
    }
    bool made = records && chips && tw_workload_answer(&sweep->work, chips, all);
    free((void *)records);
    json_decref(chips);
    return made;
}

/* NULL when memory runs out. */
static json_t *describe(const tw_sweep *sweep, double min_fps)
{
    json_t *all = json_pack("{si ss s[] s[] s[]}", "version", SWEEP_VERSION, "tilewright",
                            TW_VERSION, "models", "points", "impossible");
    bool made = true;
    for (int i = 0; made && i < sweep->model_count; i++)
        made = json_array_append(json_object_get(all, "models"),
                                 json_object_get(sweep->models[i].facts, "model")) == 0;
    for (int i = 0; made && i < sweep->point_count; i++) {
        json_t *record = sweep->points[i].record;
        const char *list = json_object_get(record, "error") ? "impossible" : "points";
        made = complete_record(sweep, &sweep->points[i]) &&
               json_array_append(json_object_get(all, list), record) == 0;
    }
    if (made && tw_sweep_analyse(all, min_fps) &&
        (!sweep->work.model_count || add_together(sweep, all)))
        return all;
    json_decref(all);
    return NULL;
}

static tw_status draft_results(const json_t *all, const tw_path *paths, tw_drafts *drafts,
                               tw_error *err)
{
    for (int i = 0; i < RESULT_COUNT; i++) {
        if (result_files[i].needs_rates && !json_object_get(all, "together"))
            continue;
        const char *draft;
        char *text;
        TW_TRY(tw_drafts_add(drafts, paths[i].text, &draft, err));
        TW_TRY(result_files[i].print ? tw_print_to_text(result_files[i].print, all, &text, err)
                                     : tw_json_format(all, &text, err));
        tw_status status = tw_write_file(draft, text, strlen(text), err);
        free(text);
        TW_TRY(status);
    }
    return TW_OK;
}

tw_status tw_sweep_finish(tw_sweep *sweep, double min_fps, tw_format format, char **summary,
                          tw_error *err)
{
    int pending = 0;
    for (int i = 0; i < sweep->point_count; i++)
        pending += !sweep->points[i].record;
    if (pending || !sweep->point_count)
        return tw_fail(err, TW_ERROR_IO,
                       "%d of %d points are not measured: the same sweep again does only those",
                       pending, sweep->point_count);
    if (sweep->work.model_count && sweep->work.model_count != sweep->model_count)
        return tw_fail(err, TW_ERROR_INPUT, "--rates: %d rates do not suit %d models",
                       sweep->work.model_count, sweep->model_count);
    json_t *all = describe(sweep, min_fps);
    if (!all)
        return tw_out_of_memory(err);
    tw_path paths[RESULT_COUNT];
    for (int i = 0; i < RESULT_COUNT; i++)
        paths[i] = tw_path_join(sweep->folder, result_files[i].name);
    tw_drafts drafts = {0};
    tw_status status = tw_drafts_finish(&drafts, draft_results(all, paths, &drafts, err), err);
    for (int i = 0; status == TW_OK && i < RESULT_COUNT; i++)
        if (result_files[i].needs_rates && !sweep->work.model_count)
            unlink(paths[i].text); /* it would show an earlier question's answer */
    if (status == TW_OK)
        status = format == TW_FORMAT_JSON
                     ? tw_json_format(all, summary, err)
                     : tw_print_to_text(tw_sweep_print_text, all, summary, err);
    json_decref(all);
    return status;
}

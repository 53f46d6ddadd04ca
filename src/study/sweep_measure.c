/* One point of a sweep. */
#include <tilewright/sweep.h>

#include "base/text.h"
#include "job/cache.h"
#include "job/job.h"
#include "job/report.h"
#include "study/sweep_task.h"

#include <string.h>

static tw_status prepare(tw_job *job, tw_workspace *space, const char *model, const char *hardware,
                         tw_error *err)
{
    tw_hardware hw = tw_hardware_default();
    json_t *json;
    TW_TRY(tw_json_parse(hardware, strlen(hardware), &json, err));
    tw_status status = tw_hardware_from_json(json, &hw, err);
    json_decref(json);
    TW_TRY(status);
    TW_TRY(tw_job_set(job, "threads", "1", err));
    TW_TRY(tw_task_load(model, space, job, err));
    return tw_job_set_hardware(job, &hw, err);
}

static tw_status simulate(tw_job *job, json_t **report, tw_error *err)
{
    tw_sample *sample;
    tw_run *run = NULL;
    TW_TRY(tw_job_compile(job, err));
    TW_TRY(tw_sample_new(job, &sample, err));
    tw_status status = tw_sample_noise(sample, err);
    if (status == TW_OK)
        status = tw_run_new(job, sample, &run, err);
    if (status == TW_OK)
        status = tw_run_evaluate(run, TW_STAGE_COMPILED, err);
    if (status == TW_OK)
        *report = tw_run_describe(run);
    tw_run_free(run);
    tw_sample_free(sample);
    return status;
}

static tw_status measure(tw_job *job, json_t **record, tw_error *err)
{
    tw_status status = simulate(job, record, err);
    if (status != TW_ERROR_INPUT && status != TW_ERROR_UNSUPPORTED && status != TW_ERROR_FAULT &&
        status != TW_ERROR_INTERNAL)
        return status;
    /* The model's path is the sweep's own affair. */
    size_t length = strlen(job->path);
    const char *reason = err->message;
    if (!strncmp(reason, job->path, length) && reason[length] == ':')
        reason += length + 2;
    *record = json_pack("{ss so}", "tilewright", TW_VERSION, "error", tw_json_name(reason));
    return TW_OK;
}

tw_status tw_sweep_measure(const char *model, const char *hardware, const tw_observer *observer,
                           char **text, tw_error *err)
{
    tw_recorder recorder;
    tw_recorder_start(&recorder, observer);
    tw_job *job = NULL;
    tw_workspace space = {0};
    json_t *record = NULL;
    tw_status status = tw_job_new(&recorder.observer, &job, err);
    if (status == TW_OK)
        status = prepare(job, &space, model, hardware, err);
    if (status == TW_OK)
        status = measure(job, &record, err);
    if (status == TW_OK && (json_object_update(record, recorder.note) != 0 ||
                            !(*text = json_dumps(record, JSON_COMPACT | JSON_ENSURE_ASCII))))
        status = tw_out_of_memory(err);
    json_decref(record);
    json_decref(recorder.note);
    tw_job_free(job);
    tw_workspace_close(&space);
    return status;
}

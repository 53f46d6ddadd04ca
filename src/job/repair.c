#include "job/repair.h"

#include "base/process.h"
#include "base/text.h"

json_t *tw_repair_describe(const tw_repair *repair)
{
    json_t *steps = json_array();
    for (int i = 0; i < repair->step_count; i++) {
        json_t *step = json_pack("{so ss}", "layer", tw_json_name(repair->steps[i].layer), "action",
                                 repair->steps[i].action);
        if (json_array_append_new(steps, step) != 0) {
            json_decref(steps);
            return NULL;
        }
    }
    return json_pack("{sf so so si sb so}", "target_db", repair->target_db, "before_db",
                     tw_json_real(repair->before_db), "after_db", tw_json_real(repair->after_db),
                     "samples", repair->sample_count, "corrected_biases", repair->corrects_biases,
                     "steps", steps);
}

/* A job of its own for one of the two models, with the owner's hardware and modes. */
typedef struct trial {
    const tw_job *owner;
    const tw_bytes *model;
    tw_workspace space;
    tw_job *job;
    tw_sample *sample;
    tw_run *run;
} trial;

static tw_status copy_settings(const tw_settings *from, tw_job *job, tw_error *err)
{
    job->settings.threads = from->threads;
    job->settings.steady_state = from->steady_state;
    job->settings.byte_ports = from->byte_ports;
    for (int i = 0; i < from->kernel_count; i++)
        TW_TRY(tw_job_set(job, "kernel", from->kernels[i], err));
    return from->cache ? tw_job_set(job, "cache", from->cache, err) : TW_OK;
}

static tw_status simulate(trial *t, tw_error *err)
{
    TW_GUARD(&t->space.arena, err);
    const tw_job *owner = t->owner;
    TW_TRY(tw_workspace_open(&t->space, err));
    TW_TRY(tw_workspace_write(&t->space, "model.onnx", t->model->data, t->model->size, err));
    TW_TRY(tw_ranges_write(owner->ranges,
                           tw_workspace_path(&t->space, "model.onnx" TW_RANGES_SUFFIX), err));
    tw_observer observer = owner->observer;
    observer.warning = NULL;
    TW_TRY(tw_job_new(&observer, &t->job, err));
    TW_TRY(copy_settings(&owner->settings, t->job, err));
    TW_TRY(tw_job_load(t->job, tw_workspace_path(&t->space, "model.onnx"), err));
    TW_TRY(tw_job_set_hardware(t->job, &owner->hardware, err));
    TW_TRY(tw_job_compile(t->job, err));
    TW_TRY(tw_sample_new(t->job, &t->sample, err));
    TW_TRY(tw_sample_noise(t->sample, err));
    TW_TRY(tw_run_new(t->job, t->sample, &t->run, err));
    return tw_run_evaluate(t->run, TW_STAGE_COMPILED, err);
}

static tw_status count_cycles(tw_job *job, const tw_bytes *model, const char *key, tw_error *err)
{
    trial t = {job, .model = model};
    tw_status status = simulate(&t, err);
    if (status == TW_OK &&
        json_object_set_new(job->repair, key, json_integer((json_int_t)tw_run_cycles(t.run))) != 0)
        status = tw_out_of_memory(err);
    tw_run_free(t.run);
    tw_sample_free(t.sample);
    tw_job_free(t.job);
    tw_workspace_close(&t.space);
    return status;
}

tw_status tw_repair_price(tw_job *job, const tw_bytes *plain, tw_error *err)
{
    if (plain->size == 0)
        return TW_OK;
    tw_status status = count_cycles(job, plain, "cycles_before", err);
    if (status == TW_OK)
        status = count_cycles(job, &job->quantized_file, "cycles_after", err);
    if (status == TW_OK || status == TW_ERROR_CANCELLED)
        return status;
    /* The quantized model is good all the same, and may be for other hardware. */
    tw_warn(&job->observer, "the repairs' cost in cycles is not known: %s", err->message);
    return TW_OK;
}

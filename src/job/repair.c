#include "job/repair.h"

#include "base/text.h"
#include "job/run.h"

json_t *tw_repair_describe(const tw_repair *repair)
{
    json_t *steps = json_array();
    for (int i = 0; i < repair->step_count; i++) {
        json_t *step = json_pack("{so ss}", "layer", tw_json_name(repair->steps[i].layer), "action",
                                 repair->steps[i].action);
        steps = tw_json_appended(steps, step);
    }
    return json_pack("{sf so so si sb so}", "target_db", repair->target_db, "before_db",
                     tw_json_real(repair->before_db), "after_db", tw_json_real(repair->after_db),
                     "samples", repair->sample_count, "corrected_biases", repair->corrects_biases,
                     "steps", steps);
}

static tw_status add_cycles(tw_job *job, const tw_graph *quantized, const char *key, tw_error *err)
{
    tw_kernel *kernel;
    TW_TRY(tw_job_compile_candidate(job, quantized, &kernel, err));
    uint64_t cycles;
    tw_status status = tw_simulate_cycles(job, kernel, &cycles, err);
    tw_kernel_free(kernel);
    TW_TRY(status);
    bool added = json_object_set_new(job->repair, key, json_integer((json_int_t)cycles)) == 0;
    return added ? TW_OK : tw_out_of_memory(err);
}

static tw_status price_both(tw_job *job, const tw_bytes *plain, tw_error *err)
{
    tw_graph *unrepaired;
    TW_TRY(tw_job_parse_graph(plain, &unrepaired, err));
    tw_status status = add_cycles(job, unrepaired, "cycles_before", err);
    tw_graph_free(unrepaired);
    TW_TRY(status);
    return add_cycles(job, job->quantized, "cycles_after", err);
}

tw_status tw_repair_price(tw_job *job, const tw_bytes *plain, tw_error *err)
{
    if (plain->size == 0)
        return TW_OK;
    tw_status status = price_both(job, plain, err);
    if (status == TW_OK || status == TW_ERROR_CANCELLED)
        return status;
    /* The quantized model is good all the same, and may be for other hardware. */
    tw_warn(&job->observer, "the repairs' cost in cycles is not known: %s", err->message);
    return TW_OK;
}

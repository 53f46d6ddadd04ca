#include "job/repair.h"

#include "base/text.h"
#include "job/run.h"
#include "onnx/onnx.h"

#include <math.h>
#include <stdlib.h>

json_t *tw_steps_describe(const tw_repair_steps *steps)
{
    json_t *list = json_array();
    for (const tw_repair_step *step = steps->items; step < steps->items + steps->count; step++)
        list = tw_json_appended(
            list, json_pack("{so ss}", "layer", tw_json_name(step->layer), "action", step->action));
    return list;
}

json_t *tw_repair_describe(const tw_repair *repair)
{
    return json_pack("{sf so so si sb so}", "target_db", repair->target_db, "before_db",
                     tw_json_real(repair->before_db), "after_db", tw_json_real(repair->after_db),
                     "samples", repair->sample_count, "corrected_biases", repair->corrects_biases,
                     "steps", tw_steps_describe(&repair->steps));
}

/* By way of its file, as the job's own model will go. Free `*out` after a failure too. */
static tw_status lower_candidate(const tw_job *job, const tw_graph *graph, const tw_ranges *ranges,
                                 tw_fx_graph **out, tw_error *err)
{
    tw_bytes file;
    TW_TRY(tw_onnx_serialize(graph, &file, err));
    tw_graph *parsed;
    tw_status status = tw_job_parse_graph(&file, &parsed, err);
    free(file.data);
    TW_TRY(status);
    status = tw_job_lower(job, parsed, ranges, NULL, out, err);
    tw_graph_free(parsed);
    return status;
}

static tw_status evaluate_example(const tw_job *job, const tw_fx_graph *fixed,
                                  const tw_example *example, void *const *outputs,
                                  tw_arena *scratch, tw_error *err)
{
    TW_GUARD(scratch, err);
    const tw_sample sample = {job, .arrays = example->inputs};
    int32_t **in = TW_NEW(scratch, int32_t *, fixed->input_count + 1);
    int32_t **out = TW_NEW(scratch, int32_t *, fixed->output_count + 1);
    for (int i = 0; i < fixed->input_count; i++) {
        in[i] = TW_NEW(scratch, int32_t, tw_io_count(&job->inputs[i]));
        tw_fix_input_as(&sample, i, fixed->inputs[i].frac_bits, in[i]);
    }
    for (int i = 0; i < fixed->output_count; i++)
        out[i] = TW_NEW(scratch, int32_t, tw_io_count(&job->outputs[i]));
    TW_TRY(tw_fx_eval(fixed, (const int32_t *const *)in, out, NULL, err));
    for (int i = 0; i < fixed->output_count; i++) {
        double unit = ldexp(1, -fixed->outputs[i].frac_bits);
        for (size_t at = 0, count = tw_io_count(&job->outputs[i]); at < count; at++)
            tw_set_element(job->outputs[i].spec.dtype, outputs[i], (int64_t)at, out[i][at] * unit);
    }
    return TW_OK;
}

static tw_status evaluate_examples(const tw_job *job, const tw_fx_graph *fixed,
                                   const tw_example *examples, void **const *outputs, int count,
                                   tw_error *err)
{
    tw_status status = TW_OK;
#pragma omp parallel for schedule(dynamic) if (count > 1)
    for (int i = 0; i < count; i++) {
        tw_arena scratch = {0};
        tw_error problem;
        if (evaluate_example(job, fixed, &examples[i], outputs[i], &scratch, &problem) != TW_OK) {
#pragma omp critical(tw_repair)
            status = (*err = problem).status;
        }
        tw_arena_free(&scratch);
    }
    return status;
}

tw_status tw_repair_evaluate_fixed(const void *job, const tw_graph *graph, const tw_ranges *ranges,
                                   const tw_example *examples, void **const *outputs, int count,
                                   tw_error *err)
{
    tw_fx_graph *fixed = NULL;
    tw_status status = lower_candidate(job, graph, ranges, &fixed, err);
    if (status == TW_OK)
        status = evaluate_examples(job, fixed, examples, outputs, count, err);
    tw_fx_graph_free(fixed);
    return status;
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

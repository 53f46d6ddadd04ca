#include "job/custom_ops.h"

#include "base/snr.h"
#include "base/text.h"
#include "fixed/custom.h"
#include "graph/custom.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* The index-th CUSTOM value, or NULL. */
static const tw_fx *custom_op(const tw_job *job, int index)
{
    for (int i = 0; job->fixed && i < job->fixed->value_count; i++)
        if (job->fixed->values[i]->op == TW_FX_CUSTOM && index-- == 0)
            return job->fixed->values[i];
    return NULL;
}

int tw_custom_op_count(const tw_job *job)
{
    int count = 0;
    while (custom_op(job, count))
        count++;
    return count;
}

static const char *name_of(const tw_job *job, const tw_fx *op)
{
    return op->origin < 0 ? op->custom->call.function : job->fixed->origins[op->origin].name;
}

static size_t bytes_of(const tw_fx *op)
{
    return (size_t)tw_shape_count(&op->shape) * sizeof(int32_t);
}

tw_status tw_custom_ops_capture(tw_run *run, int item, tw_runner *runner, tw_error *err)
{
    tw_arena *arena = &run->items[item].arena;
    TW_GUARD(arena, err);
    int count = tw_custom_op_count(run->job);
    tw_custom_record *records = TW_NEW(arena, tw_custom_record, count);
    for (int i = 0; i < count; i++) {
        char name[sizeof TW_CUSTOM_RESULT_SYMBOL + 16];
        snprintf(name, sizeof name, TW_CUSTOM_RESULT_SYMBOL, i);
        size_t size = bytes_of(custom_op(run->job, i));
        records[i] = (tw_custom_record){tw_arena_alloc(arena, 1, size), .snr_db = NAN};
        TW_TRY(tw_runner_read_symbol(runner, name, records[i].results, size, err));
    }
    run->items[item].custom_ops = records;
    return TW_OK;
}

/* `expected` is of `dtype`, and stands for `scale` times as much in elements. */
static double signal_to_noise(tw_dtype dtype, const void *expected, double scale,
                              const int32_t *actual, int64_t count)
{
    tw_snr snr = {0};
    for (int64_t i = 0; i < count; i++)
        tw_snr_add(&snr, scale * tw_element(dtype, expected, i), actual[i]);
    return tw_snr_decibels(snr);
}

typedef struct measurement {
    const tw_job *job;
    tw_custom_record *record;
    tw_arena arena;
    const tw_fx *op;
    const int32_t *const *operands;
    const int32_t *body_results;
} measurement;

/* Gives the op's node in the quantized model, if the job has that, and its unrounded results. */
static tw_status evaluate_unrounded(measurement *m, const tw_node **out, void **results,
                                    tw_error *err)
{
    const tw_graph *graph = m->job->quantized;
    const tw_node *call = graph ? tw_names_find(&graph->node_names, name_of(m->job, m->op)) : NULL;
    if (!(*out = tw_is_call(call) ? call : NULL))
        return TW_OK;
    const void **operands = TW_NEW(&m->arena, const void *, m->op->in_count);
    for (int k = 0; k < m->op->in_count; k++) {
        const tw_tensor *tensor = tw_call_operand(call, k);
        double unit = ldexp(1, -m->op->custom->operands[k].frac_bits);
        void *data = tw_arena_alloc(&m->arena, 1, tw_tensor_bytes(tensor));
        for (int64_t i = 0, count = tw_shape_count(&tensor->shape); i < count; i++)
            tw_set_element(tensor->dtype, data, i, unit * m->operands[k][i]);
        operands[k] = data;
    }
    for (int k = 0; k < call->out_count; k++)
        results[k] = tw_arena_alloc(&m->arena, 1, tw_tensor_bytes(call->out[k]));
    return tw_eval_unrounded_body(graph, call, operands, results, err);
}

static tw_status measure(measurement *m, tw_error *err)
{
    TW_GUARD(&m->arena, err);
    const tw_fx_custom *custom = m->op->custom;
    const tw_node *call;
    void **unrounded = TW_NEW(&m->arena, void *, custom->result_count);
    TW_TRY(evaluate_unrounded(m, &call, unrounded, err));
    m->record->snr_db = INFINITY;
    m->record->is_exact = true;
    for (int k = 0; k < custom->result_count; k++) {
        const tw_fx_argument *result = &custom->results[k];
        int64_t at = tw_fx_result_offset(custom, k), count = tw_shape_count(&result->shape);
        const int32_t *actual = m->record->results + at;
        double snr = signal_to_noise(TW_INT32, m->body_results + at, 1, actual, count);
        m->record->is_exact &= snr == INFINITY;
        if (call)
            snr = fmax(snr, signal_to_noise(call->out[k]->dtype, unrounded[k],
                                            ldexp(1, result->frac_bits), actual, count));
        m->record->snr_db = fmin(m->record->snr_db, snr);
    }
    return TW_OK;
}

static tw_status measure_and_substitute(void *context, const tw_fx *op,
                                        const int32_t *const *operands, int32_t *body_results,
                                        tw_error *err)
{
    measurement *m = context;
    *m = (measurement){m->job, m->record, .op = op, operands, body_results};
    tw_status status = measure(m, err);
    tw_arena_free(&m->arena);
    memcpy(body_results, m->record++->results, bytes_of(op));
    return status;
}

tw_status tw_custom_ops_evaluate(tw_run *run, int item, const int32_t *const *inputs,
                                 const tw_observer *observer, tw_error *err)
{
    measurement m = {.job = run->job, .record = run->items[item].custom_ops};
    return tw_fx_eval_hooked(run->job->fixed, inputs,
                             (int32_t *const *)run->items[item].outputs[TW_STAGE_FIXED],
                             &(tw_fx_hook){measure_and_substitute, .context = &m}, observer, err);
}

/* Over the samples. Its ratio is NaN when the op has not been checked. */
static tw_custom_record worst_record(const tw_run *run, int index)
{
    tw_custom_record worst = {.snr_db = NAN, .is_exact = true};
    for (int item = 0; run && item < run->item_count; item++) {
        const tw_custom_record *records = run->items[item].custom_ops;
        if (records) {
            worst.snr_db = fmin(worst.snr_db, records[index].snr_db);
            worst.is_exact &= records[index].is_exact;
        }
    }
    return worst;
}

tw_status tw_custom_ops_judge(const tw_run *run, bool *all_exact, tw_error *err)
{
    const tw_fx *op;
    *all_exact = true;
    for (int i = 0; (op = custom_op(run->job, i)); i++) {
        tw_custom_record worst = worst_record(run, i);
        double snr = worst.snr_db, least = run->job->settings.min_snr_db;
        *all_exact &= worst.is_exact;
        if (!(snr >= least))
            return tw_fail(err, TW_ERROR_CHECK,
                           "custom op '%s': %s has a signal-to-noise ratio of %.1f dB against the "
                           "subgraph that it replaced, and needs %g dB (--min-snr)",
                           name_of(run->job, op), op->custom->call.function, snr, least);
    }
    return TW_OK;
}

json_t *tw_custom_ops_describe(const tw_job *job, const tw_run *run)
{
    json_t *list = json_array();
    const tw_fx *op;
    for (int i = 0; (op = custom_op(job, i)); i++) {
        tw_custom_record worst = worst_record(run, i);
        double snr = worst.snr_db;
        json_t *exact = isnan(snr) ? json_null() : json_boolean(worst.is_exact);
        json_t *entry = json_pack("{so ss so so}", "name", tw_json_name(name_of(job, op)),
                                  "function", tw_call_name(&op->custom->call), "snr_db",
                                  tw_json_real(snr), "is_exact", exact);
        list = tw_json_appended(list, entry);
    }
    return list;
}

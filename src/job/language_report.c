/* A language model's program, and the cost of its latest tokens, in the terms of report.json. */
#include "job/language.h"

#include "base/text.h"
#include "fixed/caches.h"
#include "job/estimates.h"
#include "job/report.h"
#include "machine/cost.h"
#include "report/folder.h"

static int64_t cache_bytes_a_token(const tw_fx_graph *graph)
{
    int64_t bytes = 0;
    for (int i = 1; i < graph->output_count; i++)
        bytes += tw_shape_count(&graph->outputs[i].value->shape);
    return bytes / tw_fx_new_rows(graph);
}

static json_t *describe_program(const tw_language *m)
{
    const tw_program *program = m->kernel->programs[0];
    const tw_fx_graph *first = m->entries[0].graph;
    json_t *cached = json_pack("[s* s*]", m->cached_quantization ? "quantize" : NULL,
                               m->cached_program ? "compile" : NULL);
    return json_pack(
        "{si si ss ss ss so so sI sI si sI sI sI sI sI}", "version", TW_REPORT_VERSION,
        "timing_version", TW_TIMING_VERSION, "tilewright", TW_VERSION, "toolchain",
        program->manifest->toolchain, "engine", m->runner.device->engine->name, "hardware",
        tw_hardware_to_json(&m->job->hardware), "cached", cached, "context", (json_int_t)m->context,
        "chunk", (json_int_t)tw_fx_new_rows(first), "vocabulary", tw_language_vocabulary(m),
        "calibration_tokens", (json_int_t)m->calibration_tokens, "cache_bytes_per_token",
        (json_int_t)cache_bytes_a_token(first), "program_bytes", (json_int_t)m->kernel->file.size,
        "code_bytes", (json_int_t)(program->code_end - program->code_start), "max_l2_bytes",
        (json_int_t)program->manifest->max_l2_bytes);
}

/* As if all the tokens were taken at once: each weight, and each row of the past, comes once. */
static tw_bound bound_of_feed(const tw_language *m)
{
    const tw_entry *entry = m->runner.entry;
    tw_layer all = {.macs = m->cost.macs};
    for (int i = 0; i < entry->layer_count; i++)
        all.weight_bytes += entry->layers[i].weight_bytes;
    all.ext_input_bytes = m->cost.position * cache_bytes_a_token(m->entries[0].graph);
    return tw_layer_bound(&all, &m->job->hardware);
}

/* Of the latest call alone. */
static json_t *describe_layers(const tw_language *m)
{
    json_t *list = json_array();
    for (int i = 0; i < m->runner.entry->layer_count; i++) {
        tw_counters counters = tw_runner_counters(&m->runner, i + 1);
        list = tw_json_appended(list, json_pack("{ss so}", "name", m->runner.entry->layers[i].name,
                                                "cycles", tw_describe_cycles(&counters)));
    }
    return list;
}

static json_t *describe_feed(const tw_language *m)
{
    const tw_hardware *hw = &m->job->hardware;
    const tw_feed_cost *cost = &m->cost;
    json_t *feed =
        json_pack("{sI sI sI sI sI sf so so}", "position", (json_int_t)cost->position, "tokens",
                  (json_int_t)cost->tokens, "calls", (json_int_t)cost->calls, "macs",
                  (json_int_t)cost->macs, "unchecked_cycles", (json_int_t)cost->counters.unchecked,
                  "latency_ms", (double)cost->counters.total / hw->clock_ghz / 1e6, "bound",
                  tw_describe_bound(bound_of_feed(m)), "layers", describe_layers(m));
    return tw_json_merged(feed, tw_describe_cost(&cost->counters, feed, hw));
}

tw_status tw_language_report(const tw_language *m, char **json, tw_error *err)
{
    TW_TRY(tw_language_require_started(m, err));
    json_t *report = describe_program(m);
    bool was_fed = m->cost.calls > 0;
    report =
        tw_json_merged(report, was_fed ? describe_feed(m) : tw_describe_silicon(&m->job->hardware));
    bool made = report && (!was_fed || tw_report_power(report, &m->job->settings.energy));
    *json = made ? json_dumps(report, JSON_COMPACT | JSON_ENSURE_ASCII) : NULL;
    json_decref(report);
    return *json ? TW_OK : tw_out_of_memory(err);
}

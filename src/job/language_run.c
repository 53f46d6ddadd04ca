/* Tokens through a language model's program. */
#include "job/language.h"

#include "fixed/caches.h"
#include "fixed/states.h"
#include "job/run.h"
#include "language/entry.h"
#include "ops/cached_attention.h"

#include <math.h>
#include <string.h>

/* Some tokens, and the entry point that takes them. */
typedef struct entry_call {
    const tw_fx_graph *graph;
    const int32_t *tokens;
    int64_t count;
} entry_call;

static int64_t elements_of(const tw_fx_port *port)
{
    return tw_shape_count(&port->value->shape);
}

static int passed_inputs(const tw_fx_graph *graph)
{
    return graph->input_count - tw_fx_state_count(graph);
}

static tw_status compile(tw_language *m, tw_error *err)
{
    TW_TRY(tw_job_compile_entries(m->job, m->entries, m->files, m->entry_count, &m->compiled,
                                  &m->cached_program, err));
    tw_bytes elf = m->compiled.elf;
    m->compiled.elf = (tw_bytes){0};
    return tw_kernel_from_bytes(elf, &m->kernel, err);
}

static tw_status start(tw_language *m, bool check, tw_error *err)
{
    TW_GUARD(&m->arena, err);
    const tw_job *job = m->job;
    if (m->kernel)
        return tw_fail(err, TW_ERROR_INPUT, "the language model was started already");
    const tw_fx_graph *graph = m->entries[0].graph;
    if (check)
        m->checked_caches = TW_NEW(&m->arena, int32_t *, graph->input_count);
    for (int i = passed_inputs(graph); check && i < graph->input_count; i++)
        m->checked_caches[i - passed_inputs(graph)] =
            TW_NEW(&m->arena, int32_t, elements_of(&graph->inputs[i]));
    TW_TRY(compile(m, err));
    tw_device_options options;
    TW_TRY(
        tw_job_device_options(job, m->kernel->programs[0]->manifest->entries, true, &options, err));
    options.check_races = options.warn_races = check;
    return tw_runner_open(&m->runner, m->kernel, &job->hardware, &options, &job->observer, err);
}

tw_status tw_language_start(tw_language *m, bool check, tw_error *err)
{
    bool was_started = m->kernel;
    int threads = tw_threads_limit(m->job);
    tw_status status = start(m, check, err);
    tw_threads_restore(threads);
    if (status != TW_OK && !was_started) {
        tw_runner_close(&m->runner);
        m->runner = (tw_runner){0};
    }
    return status;
}

tw_status tw_language_require_started(const tw_language *m, tw_error *err)
{
    return m->runner.device ? TW_OK
                            : tw_fail(err, TW_ERROR_INPUT, "the language model is not started");
}

/* A new row leaves the device's cache for later calls, whose logits then show any fault in it. */
static tw_status check_call(tw_language *m, const tw_fx_graph *graph, int32_t **inputs,
                            const int32_t *logits, tw_arena *scratch, tw_error *err)
{
    int passed = passed_inputs(graph);
    int32_t **outputs = TW_NEW(scratch, int32_t *, graph->output_count);
    for (int i = 0; i < graph->output_count; i++)
        outputs[i] = TW_NEW(scratch, int32_t, elements_of(&graph->outputs[i]));
    memcpy(inputs + passed, m->checked_caches, (graph->input_count - passed) * sizeof *inputs);
    TW_TRY(tw_fx_eval(graph, (const int32_t *const *)inputs, outputs, NULL, err));
    for (int i = 1; i < graph->output_count; i++)
        tw_fx_append(&graph->inputs[passed + i - 1], &graph->outputs[i], m->position, outputs[i],
                     m->checked_caches[i - 1]);
    for (int64_t i = 0; i < elements_of(graph->outputs); i++)
        if (logits[i] != outputs[0][i])
            return tw_fail(err, TW_ERROR_CHECK,
                           "at position %lld, logit %lld is %d on the device and %d in the "
                           "fixed-point model",
                           (long long)m->position, (long long)i, logits[i], outputs[0][i]);
    return TW_OK;
}

/* An entry's own count has each row see every new one, and no past. */
static int64_t macs_of(const tw_language *m, entry_call call)
{
    int64_t rows = tw_fx_new_rows(call.graph), of_weights = 0, of_attention = 0;
    for (int i = 0; i < call.graph->origin_count; i++) {
        const tw_fx_origin *origin = &call.graph->origins[i];
        bool attends = !strcmp(origin->op_type, tw_cached_attention.name);
        *(attends ? &of_attention : &of_weights) += origin->macs;
    }
    int64_t pairs = call.count * m->position + call.count * (call.count + 1) / 2;
    return of_weights * call.count / rows + of_attention / (rows * rows) * pairs;
}

static void add_cost(tw_language *m, entry_call call)
{
    tw_counters counters = tw_runner_counters(&m->runner, TW_ALL_REGIONS);
    tw_feed_cost *cost = &m->cost;
    cost->tokens += call.count;
    cost->calls++;
    cost->macs += macs_of(m, call);
    cost->counters.total += counters.total;
    cost->counters.unchecked += counters.unchecked;
    for (int cause = 0; cause < TW_CAUSE_COUNT; cause++)
        cost->counters.cycles[cause] += counters.cycles[cause];
    for (int event = 0; event < TW_EVENT_COUNT; event++)
        cost->counters.events[event] += counters.events[event];
}

/* A chunk that is not full ends in zeros, whose rows later tokens overwrite. */
static tw_status run_call(tw_language *m, entry_call call, float *logits, tw_arena *scratch,
                          tw_error *err)
{
    TW_GUARD(scratch, err);
    const tw_fx_graph *graph = call.graph;
    int passed = passed_inputs(graph);
    int32_t **inputs = TW_NEW(scratch, int32_t *, graph->input_count + 1);
    inputs[TW_TOKENS_PORT] = memcpy(TW_NEW(scratch, int32_t, tw_fx_new_rows(graph)), call.tokens,
                                    call.count * sizeof *call.tokens);
    inputs[TW_POSITION_PORT] = &(int32_t){(int32_t)m->position};
    inputs[TW_LAST_ROW_PORT] = &(int32_t){(int32_t)call.count - 1};
    for (int i = 0; i < passed; i++)
        TW_TRY(tw_runner_write(&m->runner, i, 0, inputs[i], err));
    TW_TRY(tw_runner_run(&m->runner, err));
    int32_t *words = TW_NEW(scratch, int32_t, elements_of(graph->outputs));
    TW_TRY(tw_runner_read(&m->runner, passed, 0, words, err));
    if (m->checked_caches)
        TW_TRY(check_call(m, graph, inputs, words, scratch, err));
    int64_t rows = m->use == TW_LANGUAGE_SCORE ? call.count : 1;
    double unit = ldexp(1, -graph->outputs->frac_bits);
    for (int64_t i = 0; i < rows * tw_language_vocabulary(m); i++)
        logits[i] = (float)(words[i] * unit);
    add_cost(m, call);
    m->position += call.count;
    return TW_OK;
}

static tw_status require_room(const tw_language *m, const int32_t *tokens, size_t count,
                              tw_error *err)
{
    int64_t chunk = tw_fx_new_rows(m->entries[0].graph);
    if (count == 0)
        return tw_fail(err, TW_ERROR_INPUT, "there are no tokens to run");
    if (count > (size_t)(m->context - m->position))
        return tw_fail(err, TW_ERROR_INPUT, "%zu tokens do not fit --context %lld",
                       count + (size_t)m->position, (long long)m->context);
    if (m->use == TW_LANGUAGE_SCORE && m->position % chunk)
        return tw_fail(err, TW_ERROR_INPUT, "scoring goes on only from a multiple of %lld tokens",
                       (long long)chunk);
    for (size_t i = 0; i < count; i++)
        if (tokens[i] < 0 || tokens[i] >= tw_language_vocabulary(m))
            return tw_fail(err, TW_ERROR_INPUT, "there is no token %d: the model knows %d",
                           tokens[i], tw_language_vocabulary(m));
    return TW_OK;
}

/* A chunk starts at a multiple of its length. Single tokens lead up to that. */
static entry_call choose_entry(tw_language *m, const int32_t *tokens, int64_t left)
{
    bool takes_chunk = left > 1 && m->position % tw_fx_new_rows(m->entries[0].graph) == 0;
    int entry = takes_chunk ? 0 : m->entry_count - 1;
    const tw_fx_graph *graph = m->entries[entry].graph;
    tw_runner_choose(&m->runner, entry);
    return (entry_call){graph, tokens, tw_min(left, tw_fx_new_rows(graph))};
}

tw_status tw_language_feed(tw_language *m, const int32_t *tokens, size_t count, float *logits,
                           tw_error *err)
{
    TW_TRY(tw_language_require_started(m, err));
    TW_TRY(require_room(m, tokens, count, err));
    m->cost = (tw_feed_cost){.position = m->position};
    int threads = tw_threads_limit(m->job);
    tw_status status = TW_OK;
    while (status == TW_OK && m->cost.tokens < (int64_t)count) {
        int64_t done = m->cost.tokens, row = m->use == TW_LANGUAGE_SCORE ? done : 0;
        tw_arena scratch = {0};
        status = run_call(m, choose_entry(m, tokens + done, (int64_t)count - done),
                          logits + row * tw_language_vocabulary(m), &scratch, err);
        tw_arena_free(&scratch);
    }
    tw_threads_restore(threads);
    return status;
}

int tw_language_position(const tw_language *m)
{
    return (int)m->position;
}

tw_status tw_language_move(tw_language *m, int position, tw_error *err)
{
    if (position < 0 || position > m->context)
        return tw_fail(err, TW_ERROR_INPUT, "position %d is not from 0 to %lld", position,
                       (long long)m->context);
    m->position = position;
    return TW_OK;
}

/* A language model from its file to its fixed-point entry points. */
#include "job/language.h"

#include "base/drafts.h"
#include "base/text.h"
#include "fixed/onnx_io.h"
#include "job/cache.h"
#include "language/entry.h"
#include "onnx/onnx.h"

#include <stdio.h>
#include <stdlib.h>

/* A longer chunk would spare few cycles: on the largest mesh this one's MACs outlast its weights.
 */
enum { LONGEST_CHUNK = 128, LEAST_CONTEXT = 8, MOST_CONTEXT = 1 << 15 };

static const char used_settings[] =
    "weight-bits, weight-bits-match, engine, rtl-stalls, waves, gdb, "
    "cycle-limit, power-table, threads, cache";

static tw_entry_shape shape_of(const tw_language *m, int entry)
{
    int64_t chunk = tw_min(LONGEST_CHUNK, tw_round_up(m->context, 4));
    return (tw_entry_shape){m->context, tw_round_up(m->context, chunk), entry == 0 ? chunk : 1,
                            m->use == TW_LANGUAGE_SCORE};
}

static tw_status hash_model(const char *path, tw_hasher *hasher, tw_error *err)
{
    tw_bytes file;
    tw_graph *graph;
    TW_TRY(tw_read_file(path, INT32_MAX, &file, err));
    tw_hasher_add(hasher, file.data, file.size);
    tw_status status = tw_onnx_parse(file.data, file.size, path, &graph, err);
    free(file.data);
    if (status != TW_OK)
        return tw_error_wrap(err, "%s", path);
    tw_hash_constants(graph, hasher);
    tw_graph_free(graph);
    return TW_OK;
}

static tw_status lower_entries(tw_language *m, const char *path, const tw_recipe *recipe,
                               const tw_observer *observer, tw_error *err)
{
    for (int i = 0; i < m->entry_count; i++) {
        TW_TRY(tw_progress(observer, "fixed point", i, m->entry_count, err));
        tw_fx_graph *graph = NULL;
        tw_status status = tw_lower_entry(path, recipe, shape_of(m, i), observer, &graph, err);
        if (status == TW_OK)
            status = tw_fx_onnx_serialize(graph, &m->files[i], err);
        tw_fx_graph_free(graph);
        TW_TRY(status);
    }
    return TW_OK;
}

/* Gives the files, and a note of the warnings and of how many tokens were seen. */
static tw_status quantize(tw_language *m, const char *path, tw_calibration_text text, json_t **note,
                          tw_error *err)
{
    tw_recorder recorder;
    tw_recorder_start(&recorder, &m->job->observer);
    tw_quant_options options = m->job->settings.quant;
    options.threads = m->job->settings.threads;
    tw_recipe recipe;
    tw_status status =
        tw_recipe_find(path, m->context, text, &options, &recorder.observer, &recipe, err);
    if (status == TW_OK)
        status = lower_entries(m, path, &recipe, &recorder.observer, err);
    *note =
        tw_json_merged(recorder.note, json_pack("{sI}", "tokens", (json_int_t)recipe.tokens_seen));
    tw_recipe_free(&recipe);
    return status;
}

static tw_status find_or_quantize(tw_language *m, const char *path, tw_calibration_text text,
                                  tw_error *err)
{
    const tw_settings *settings = &m->job->settings;
    tw_hasher hasher;
    tw_digest key;
    bool has_key = settings->cache && tw_cache_start_key("language", &hasher) &&
                   tw_settings_hash(settings, TW_STEP_QUANTIZE, &hasher);
    if (has_key) {
        TW_TRY(hash_model(path, &hasher, err));
        tw_hasher_add(&hasher, (int64_t[]){m->use, m->context}, 2 * sizeof(int64_t));
        tw_hasher_add(&hasher, text.tokens, text.count * sizeof *text.tokens);
        key = tw_hasher_finish(&hasher);
    }
    json_t *note = NULL;
    tw_status status = TW_OK;
    m->cached_quantization =
        has_key && tw_cache_find(settings->cache, &key, m->files, m->entry_count, &note);
    if (m->cached_quantization)
        tw_repeat_warnings(note, &m->job->observer);
    else if ((status = quantize(m, path, text, &note, err)) == TW_OK && has_key)
        tw_cache_store(settings->cache, &key, m->files, m->entry_count, note);
    m->calibration_tokens = tw_json_integer(note, "tokens");
    json_decref(note);
    return status;
}

static tw_status open_model(tw_language *m, const char *path, tw_calibration_text text,
                            tw_error *err)
{
    const tw_job *job = m->job;
    if (m->context < LEAST_CONTEXT || m->context > MOST_CONTEXT)
        return tw_fail(err, TW_ERROR_INPUT, "--context: %lld is not from %d to %d",
                       (long long)m->context, LEAST_CONTEXT, MOST_CONTEXT);
    if (job->hardware.clusters > 1)
        return tw_fail(err, TW_ERROR_UNSUPPORTED,
                       "--clusters: a language model has one stream of tokens; see --cores");
    for (int i = 0; i < job->settings.given_count; i++) {
        const char *name = job->settings.given[i].option->name;
        if (tw_choice_index(name, used_settings) < 0)
            tw_warn(&job->observer, "--%s has no effect on a language model", name);
    }
    TW_TRY(find_or_quantize(m, path, text, err));
    for (int i = 0; i < m->entry_count; i++)
        TW_TRY(tw_fx_onnx_parse(m->files[i].data, m->files[i].size,
                                (tw_fx_graph **)&m->entries[i].graph, err));
    return TW_OK;
}

tw_status tw_language_new(const tw_job *job, const char *path, tw_language_use use, int context,
                          const int32_t *calibration, size_t count, tw_language **out,
                          tw_error *err)
{
    if (use != TW_LANGUAGE_GENERATE && use != TW_LANGUAGE_SCORE)
        return tw_fail(err, TW_ERROR_INPUT, "a language model has no use %d", (int)use);
    tw_language *m = malloc(sizeof *m);
    if (!m)
        return tw_out_of_memory(err);
    bool scores = use == TW_LANGUAGE_SCORE;
    *m = (tw_language){job, .use = use, .context = context,
                       .entries = {{scores ? "score" : "prompt", NULL}, {"token", NULL}},
                       .entry_count = scores ? 1 : 2};
    int threads = tw_threads_limit(job);
    tw_status status = open_model(m, path, (tw_calibration_text){calibration, (int64_t)count}, err);
    tw_threads_restore(threads);
    if (status == TW_OK)
        *out = m;
    else
        tw_language_free(m);
    return status;
}

void tw_language_free(tw_language *m)
{
    if (!m)
        return;
    tw_runner_close(&m->runner);
    tw_kernel_free(m->kernel);
    tw_compiled_free(&m->compiled);
    for (int i = 0; i < m->entry_count; i++) {
        tw_fx_graph_free((tw_fx_graph *)m->entries[i].graph);
        free(m->files[i].data);
    }
    tw_arena_free(&m->arena);
    free(m);
}

int tw_language_vocabulary(const tw_language *m)
{
    return (int)m->entries[0].graph->outputs[0].value->shape.dims[2];
}

static tw_status draft(tw_drafts *drafts, const tw_path *path, const tw_bytes *bytes, tw_error *err)
{
    const char *name;
    TW_TRY(tw_drafts_add(drafts, path->text, &name, err));
    return tw_write_file(name, bytes->data, bytes->size, err);
}

static tw_status draft_files(const tw_language *m, const char *folder, tw_path *paths,
                             tw_drafts *drafts, tw_error *err)
{
    for (int i = 0; i < m->entry_count; i++, paths++) {
        char name[32];
        snprintf(name, sizeof name, "%s.onnx", m->entries[i].function);
        *paths = tw_path_join(folder, name);
        tw_make_parents(paths->text);
        TW_TRY(draft(drafts, paths, &m->files[i], err));
    }
    if (!m->kernel)
        return TW_OK;
    paths[0] = tw_path_join(folder, "program.c");
    paths[1] = tw_path_join(folder, "program.qo");
    TW_TRY(draft(drafts, &paths[0], &m->compiled.source, err));
    return draft(drafts, &paths[1], &m->kernel->file, err);
}

tw_status tw_language_save(const tw_language *m, const char *folder, tw_error *err)
{
    tw_path paths[TW_MOST_LANGUAGE_ENTRIES + 2];
    tw_drafts drafts = {0};
    return tw_drafts_finish(&drafts, draft_files(m, folder, paths, &drafts, err), err);
}

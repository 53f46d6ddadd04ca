#include "job/states.h"

#include "fixed/caches.h"

#include "onnx/metadata.h"

#include <ctype.h>
#include <string.h>

/* Before the name of a state's input. The value is that of its output. */
static const char key_prefix[] = "tilewright.state.";

enum { MOST_NAMES_LISTED = 8 };

static bool is_spelled(const char *name, const char *from, const char *to)
{
    return strlen(name) == (size_t)(to - from) && memcmp(name, from, (size_t)(to - from)) == 0;
}

/* The port that the text from `from` to `to` names, with or without the spaces around it; or -1. */
static int find_port(tw_tensor *const *ports, int count, const char *from, const char *to)
{
    const char *start = from, *end = to;
    while (start < end && isspace((unsigned char)*start))
        start++;
    while (start < end && isspace((unsigned char)end[-1]))
        end--;
    for (int i = 0; i < count; i++)
        if (is_spelled(ports[i]->name, from, to) || is_spelled(ports[i]->name, start, end))
            return i;
    return -1;
}

static int find_output(const tw_graph *graph, const char *name)
{
    return find_port(graph->outputs, graph->output_count, name, name + strlen(name));
}

static const char *list_names(tw_arena *arena, tw_tensor *const *ports, int count)
{
    const char *names = count ? "" : "none";
    for (int i = 0; i < count && i < MOST_NAMES_LISTED; i++)
        names = tw_arena_printf(arena, "%s%s'%s'", names, i ? ", " : "", ports[i]->name);
    return count > MOST_NAMES_LISTED ? tw_arena_printf(arena, "%s and more", names) : names;
}

/* Names may have '=' in them, so each one is tried. `sources` has an output for each input. */
static tw_status read_pair(tw_graph *graph, const char *text, int *sources, tw_error *err)
{
    for (const char *equals = strchr(text, '='); equals; equals = strchr(equals + 1, '=')) {
        int input = find_port(graph->inputs, graph->input_count, text, equals);
        int output = find_output(graph, equals + 1);
        if (input < 0 || output < 0)
            continue;
        if (sources[input] >= 0 && sources[input] != output)
            return tw_fail(err, TW_ERROR_INPUT, "that input takes '%s' already",
                           graph->outputs[sources[input]]->name);
        sources[input] = output;
        return TW_OK;
    }
    return tw_fail(err, TW_ERROR_INPUT,
                   "expected one of the model's inputs (%s), '=', and one of its outputs (%s)",
                   list_names(&graph->arena, graph->inputs, graph->input_count),
                   list_names(&graph->arena, graph->outputs, graph->output_count));
}

static const char *key_of(tw_graph *graph, const tw_tensor *input)
{
    return tw_arena_printf(&graph->arena, "%s%s", key_prefix, input->name);
}

/* A part that was cut from a model has the whole's metadata, and may lack the output. */
static tw_status find_sources(tw_graph *graph, const tw_state_pairs *pairs, int *sources,
                              tw_error *err)
{
    for (int i = 0; i < graph->input_count; i++) {
        const char *noted = tw_graph_metadata(graph, key_of(graph, graph->inputs[i]));
        sources[i] = noted ? find_output(graph, noted) : -1;
    }
    for (int i = 0; i < pairs->count; i++)
        if (read_pair(graph, pairs->items[i], sources, err) != TW_OK)
            return tw_error_wrap(err, "--state %s", pairs->items[i]);
    return TW_OK;
}

static tw_status check_pair(const tw_tensor *input, const tw_tensor *output, bool is_taken,
                            tw_error *err)
{
    if (is_taken)
        return tw_fail(err, TW_ERROR_INPUT, "another state takes that output already");
    if (input->dtype != output->dtype || !tw_shape_equal(&input->shape, &output->shape))
        return tw_fail(
            err, TW_ERROR_INPUT,
            "the input is %s %s and the output %s %s, but a state keeps its type and shape",
            tw_dtype_name(input->dtype), tw_shape_format(&input->shape).text,
            tw_dtype_name(output->dtype), tw_shape_format(&output->shape).text);
    return TW_OK;
}

/* The ports that `order` lists go last, in that order. The others keep theirs. */
static void move_last(tw_arena *arena, tw_tensor **ports, int port_count, const int *order,
                      int count)
{
    tw_tensor **moved = TW_NEW(arena, tw_tensor *, count);
    for (int i = 0; i < count; i++) {
        moved[i] = ports[order[i]];
        ports[order[i]] = NULL;
    }
    int kept = 0;
    for (int i = 0; i < port_count; i++)
        if (ports[i])
            ports[kept++] = ports[i];
    for (int i = 0; i < count; i++)
        ports[kept++] = moved[i];
}

tw_status tw_arrange_states(tw_graph *graph, const tw_state_pairs *pairs, int *count, tw_error *err)
{
    tw_arena *arena = &graph->arena;
    TW_GUARD(arena, err);
    int *sources = TW_NEW(arena, int, graph->input_count);
    TW_TRY(find_sources(graph, pairs, sources, err));
    int *inputs = TW_NEW(arena, int, graph->input_count);
    int *outputs = TW_NEW(arena, int, graph->input_count);
    bool *is_taken = TW_NEW(arena, bool, graph->output_count);
    *count = 0;
    for (int i = 0; i < graph->input_count; i++) {
        if (sources[i] < 0)
            continue;
        const tw_tensor *input = graph->inputs[i], *output = graph->outputs[sources[i]];
        if (check_pair(input, output, is_taken[sources[i]], err) != TW_OK)
            return tw_error_wrap(err, "--state %s=%s", input->name, output->name);
        tw_graph_set_metadata(graph, key_of(graph, input), output->name);
        is_taken[sources[i]] = true;
        inputs[*count] = i;
        outputs[(*count)++] = sources[i];
    }
    if (*count > 0 && *count == graph->output_count)
        return tw_fail(err, TW_ERROR_INPUT,
                       "--state: every output is a state, so nothing would leave the device");
    move_last(arena, graph->inputs, graph->input_count, inputs, *count);
    move_last(arena, graph->outputs, graph->output_count, outputs, *count);
    return TW_OK;
}

tw_status tw_host_states_new(const tw_job *job, tw_stage stage, tw_arena *arena,
                             tw_host_states *out, tw_error *err)
{
    TW_GUARD(arena, err);
    if (job->fixed && tw_fx_position(job->fixed))
        return tw_fail(err, TW_ERROR_UNSUPPORTED,
                       "%s is part of a language model: 'tilewright generate --check' checks it",
                       job->path);
    void **arrays = TW_NEW(arena, void *, 2 * job->state_count + 1);
    for (int i = 0; i < 2 * job->state_count; i++) {
        const tw_io *io = &job->inputs[job->input_count + i % job->state_count];
        size_t size = stage < TW_STAGE_FIXED ? tw_dtype_size(io->spec.dtype) : sizeof(int32_t);
        arrays[i] = tw_arena_alloc(arena, tw_io_count(io), size);
    }
    *out = (tw_host_states){arrays, arrays + job->state_count};
    return TW_OK;
}

void tw_host_states_advance(tw_host_states *states)
{
    *states = (tw_host_states){states->next, states->now};
}

void tw_host_states_show(const tw_job *job, const tw_host_states *states, void *const *arrays)
{
    for (int i = job->input_count; i < tw_inputs_with_states(job); i++)
        memcpy(arrays[i], states->now[i - job->input_count], tw_input_bytes(&job->specs[i]));
}

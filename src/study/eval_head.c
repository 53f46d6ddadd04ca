/* A model that the host runs on the outputs of every stage, in floating point. */
#include "study/eval.h"

#include "graph/eval.h"
#include "onnx/onnx.h"

#include <string.h>

static int find_port(const tw_io *ports, int count, const char *name)
{
    while (count-- > 0)
        if (strcmp(ports[count].spec.name, name) == 0)
            break;
    return count;
}

static const tw_io *port_at(const tw_job *job, int source)
{
    return source >= 0 ? &job->outputs[source] : &job->inputs[-1 - source];
}

/* By name, since that is how `extract` cuts a model in two. */
static tw_status find_source(const tw_job *job, const tw_graph *head, const char *name, int *source,
                             tw_error *err)
{
    int input = find_port(job->inputs, job->input_count, name);
    *source = find_port(job->outputs, job->output_count, name);
    if (head->input_count == 1 && job->output_count == 1)
        *source = 0;
    else if (*source < 0 && input >= 0)
        *source = -1 - input;
    else if (*source < 0)
        return tw_fail(err, TW_ERROR_INPUT, "its input '%s' is no output or input of %s", name,
                       job->path);
    return TW_OK;
}

static tw_status connect(tw_eval *eval, tw_graph *head, tw_error *err)
{
    tw_arena *arena = &eval->arena;
    int *sources = TW_NEW(arena, int, head->input_count + 1);
    tw_input_shape *shapes = TW_NEW(arena, tw_input_shape, head->input_count + 1);
    for (int i = 0; i < head->input_count; i++) {
        TW_TRY(find_source(eval->job, head, head->inputs[i]->name, &sources[i], err));
        shapes[i] = (tw_input_shape){head->inputs[i]->name,
                                     .shape = port_at(eval->job, sources[i])->spec.shape};
    }
    TW_TRY(tw_graph_simplify(head, shapes, head->input_count, err));

    void **inputs = TW_NEW(arena, void *, head->input_count + 1);
    void **outputs = TW_NEW(arena, void *, head->output_count + 1);
    tw_io *ports = TW_NEW(arena, tw_io, head->output_count + 1);
    for (int i = 0; i < head->input_count; i++)
        inputs[i] = tw_arena_alloc(arena, tw_tensor_bytes(head->inputs[i]) + 1, 1);
    /* A trial on zeros finds what cannot be evaluated, before any long work. */
    TW_TRY(tw_graph_eval(head, (const void *const *)inputs, NULL, NULL, err));
    for (int i = 0; i < head->output_count; i++) {
        const tw_tensor *output = head->outputs[i];
        outputs[i] = tw_arena_alloc(arena, tw_tensor_bytes(output) + 1, 1);
        ports[i].spec = (tw_input_spec){output->name, output->dtype, .shape = output->shape};
    }
    eval->head_sources = sources;
    eval->head_inputs = inputs;
    eval->head_outputs = outputs;
    eval->outputs = ports;
    eval->output_count = head->output_count;
    return TW_OK;
}

tw_status tw_head_load(tw_eval *eval, const char *path, tw_error *err)
{
    if (eval->head)
        return tw_fail(err, TW_ERROR_INPUT, "there is a head already");
    TW_TRY(tw_onnx_read(path, &eval->head, err));
    if (connect(eval, eval->head, err) != TW_OK) {
        tw_graph_free(eval->head);
        eval->head = NULL;
        return tw_error_wrap(err, "%s", path);
    }
    eval->head_path = path;
    return TW_OK;
}

static void feed(const tw_eval *eval, const tw_run *run, int item, tw_stage stage, int input)
{
    int source = eval->head_sources[input];
    const tw_io *port = port_at(eval->job, source);
    int64_t count = (int64_t)tw_io_count(port);
    for (int64_t i = 0; i < count; i++) {
        double value = source >= 0 ? tw_run_value(run, item, stage, source, (size_t)i)
                                   : tw_element(port->spec.dtype,
                                                run->items[item].sample->arrays[-1 - source], i);
        tw_set_element(eval->head->inputs[input]->dtype, eval->head_inputs[input], i, value);
    }
}

tw_status tw_head_apply(tw_eval *eval, const tw_run *run, int item, tw_score *score, tw_error *err)
{
    for (int i = 0; eval->head && i < eval->head->input_count; i++)
        feed(eval, run, item, score->stage, i);
    if (eval->head && tw_graph_eval(eval->head, (const void *const *)eval->head_inputs,
                                    eval->head_outputs, NULL, err) != TW_OK)
        return tw_error_wrap(err, "%s", eval->head_path);
    for (int k = 0; k < eval->output_count; k++) {
        const tw_io *port = &eval->outputs[k];
        for (size_t i = 0, count = tw_io_count(port); i < count; i++)
            score->values[k][i] =
                eval->head ? tw_element(port->spec.dtype, eval->head_outputs[k], (int64_t)i)
                           : tw_run_value(run, item, score->stage, k, i);
    }
    return TW_OK;
}

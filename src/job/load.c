/* Reads a model at any stage, and describes its inputs and outputs in one way for all stages. */
#include "job/job.h"

#include "fixed/onnx_io.h"
#include "fixed/states.h"
#include "job/states.h"
#include "onnx/onnx.h"
#include "quant/relevance.h"

#include <elf.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MODEL_FILE_LIMIT = INT32_MAX };

static bool is_elf(const tw_bytes *file)
{
    return file->size >= SELFMAG && memcmp(file->data, ELFMAG, SELFMAG) == 0;
}

tw_status tw_job_is_lowered(const char *path, bool *is_lowered, tw_error *err)
{
    tw_bytes file;
    TW_TRY(tw_read_file(path, MODEL_FILE_LIMIT, &file, err));
    *is_lowered = is_elf(&file) || tw_fx_onnx_recognize(file.data, file.size);
    free(file.data);
    return TW_OK;
}

tw_status tw_job_parse_graph(const tw_bytes *file, tw_graph **out, tw_error *err)
{
    tw_graph *graph;
    TW_TRY(tw_onnx_parse(file->data, file->size, NULL, &graph, err));
    tw_status status = tw_graph_simplify(graph, NULL, 0, err);
    if (status == TW_OK)
        *out = graph;
    else
        tw_graph_free(graph);
    return status;
}

/* This and the next run under the guard of the job's arena. The first two counts include states. */
static void make_ports(tw_job *job, int input_count, int output_count, int state_count)
{
    job->inputs = TW_NEW(&job->arena, tw_io, input_count + output_count);
    job->specs = TW_NEW(&job->arena, tw_input_spec, input_count);
    job->outputs = job->inputs + input_count;
    job->input_count = input_count - state_count;
    job->output_count = output_count - state_count;
    job->state_count = state_count;
}

/* Ports are numbered through the inputs and on through the outputs. */
static void name_port(tw_job *job, int port, const char *name, tw_dtype dtype,
                      const tw_shape *shape)
{
    tw_input_spec spec = {tw_arena_printf(&job->arena, "%s", name), dtype, .shape = *shape};
    job->inputs[port].spec = spec;
    if (port < tw_inputs_with_states(job))
        job->specs[port] = spec;
}

/* What samples are held in when no float model says. */
static tw_dtype sample_dtype(bool is_integer)
{
    return is_integer ? TW_INT32 : TW_FLOAT;
}

static tw_status describe_graph(tw_job *job, const tw_graph *graph, int state_count, tw_error *err)
{
    TW_GUARD(&job->arena, err);
    make_ports(job, graph->input_count, graph->output_count, state_count);
    for (int i = 0; i < graph->input_count + graph->output_count; i++) {
        const tw_tensor *tensor =
            i < graph->input_count ? graph->inputs[i] : graph->outputs[i - graph->input_count];
        name_port(job, i, tensor->name, tensor->dtype, &tensor->shape);
        if (i < graph->input_count)
            job->specs[i].must_be_finite = job->inputs[i].spec.must_be_finite =
                !tw_may_hold_mask(tensor);
    }
    return TW_OK;
}

tw_status tw_job_adopt_fixed(tw_job *job, tw_fx_graph *fixed, tw_error *err)
{
    TW_GUARD(&job->arena, err);
    bool is_first = job->loaded == TW_STAGE_FIXED;
    if (is_first)
        make_ports(job, fixed->input_count, fixed->output_count, tw_fx_state_count(fixed));
    if (fixed->input_count != tw_inputs_with_states(job) ||
        fixed->output_count != tw_outputs_with_states(job))
        return tw_fail(err, TW_ERROR_INTERNAL, "fixed point changed the number of ports");
    for (int i = 0; i < fixed->input_count + fixed->output_count; i++) {
        const tw_fx_port *port =
            i < fixed->input_count ? &fixed->inputs[i] : &fixed->outputs[i - fixed->input_count];
        tw_io *io = &job->inputs[i];
        if (is_first)
            name_port(job, i, port->name, sample_dtype(port->is_integer), &port->value->shape);
        if (tw_shape_count(&port->value->shape) != tw_shape_count(&io->spec.shape))
            return tw_fail(err, TW_ERROR_INTERNAL, "fixed point changed the size of '%s'",
                           io->spec.name);
        *io = (tw_io){io->spec,  port->frac_bits, port->is_integer,
                      port->min, port->max,       port->state_bits};
    }
    job->fixed = fixed;
    return TW_OK;
}

static tw_status describe_network(tw_job *job, const tw_manifest *manifest, const tw_entry *network,
                                  tw_error *err)
{
    TW_GUARD(&job->arena, err);
    int states = manifest->state_count;
    make_ports(job, network->input_count + states,
               network->port_count - network->input_count + states, states);
    for (int i = 0; i < network->port_count; i++) {
        const tw_entry_port *port = &network->ports[i];
        int place = i < network->input_count ? i : i + states;
        tw_io *io = &job->inputs[place];
        name_port(job, place, port->name, sample_dtype(port->is_integer), &port->shape);
        *io = (tw_io){io->spec, port->frac_bits, port->is_integer, port->min, .max = port->max};
    }
    for (int i = 0; i < states; i++) {
        const tw_kept_state *state = &manifest->states[i];
        name_port(job, job->input_count + i, state->input, TW_FLOAT, &state->shape);
        job->inputs[job->input_count + i].frac_bits = state->frac_bits;
    }
    return TW_OK;
}

static tw_status adopt_network(tw_job *job, const tw_program *program, tw_error *err)
{
    const tw_entry *network = tw_program_network(program);
    if (!network || !tw_program_symbol(program, network->function))
        return tw_fail(err, TW_ERROR_INPUT,
                       "it is an ELF file, but no compiled network: kernels are launched through "
                       "the host API");
    if (job->loaded == TW_STAGE_COMPILED) {
        TW_TRY(describe_network(job, program->manifest, network, err));
        job->hardware = program->manifest->hardware;
    }
    job->program = program;
    job->network = network;
    return TW_OK;
}

tw_status tw_job_adopt_program(tw_job *job, tw_compiled *compiled, tw_error *err)
{
    tw_bytes elf = compiled->elf;
    compiled->elf = (tw_bytes){0};
    tw_kernel *kernel;
    TW_TRY(tw_kernel_from_bytes(elf, &kernel, err));
    tw_status status = adopt_network(job, kernel->programs[0], err);
    if (status != TW_OK) {
        tw_kernel_free(kernel);
        return status;
    }
    job->compiled = *compiled;
    job->kernel = kernel;
    return TW_OK;
}

/* Each loader keeps `file` or frees it, and then empties it. After a failure it may remain. */

static tw_status load_program(tw_job *job, tw_bytes *file, tw_error *err)
{
    job->loaded = TW_STAGE_COMPILED;
    tw_compiled compiled = {.elf = *file};
    *file = (tw_bytes){0};
    return tw_job_adopt_program(job, &compiled, err);
}

static tw_status load_fixed(tw_job *job, tw_bytes *file, tw_error *err)
{
    job->loaded = TW_STAGE_FIXED;
    tw_fx_graph *fixed;
    TW_TRY(tw_fx_onnx_parse(file->data, file->size, &fixed, err));
    tw_status status = tw_job_adopt_fixed(job, fixed, err);
    if (status != TW_OK) {
        tw_fx_graph_free(fixed);
        return status;
    }
    job->fixed_file = *file;
    *file = (tw_bytes){0};
    return TW_OK;
}

static tw_status load_ranges(tw_job *job, const char *model, tw_error *err)
{
    if (job->settings.ranges_path)
        return tw_ranges_read(job->settings.ranges_path, &job->ranges, err);
    char path[PATH_MAX + sizeof TW_RANGES_SUFFIX];
    snprintf(path, sizeof path, "%s" TW_RANGES_SUFFIX, model);
    return access(path, F_OK) == 0 ? tw_ranges_read(path, &job->ranges, err) : TW_OK;
}

static tw_status prepare_graph(tw_job *job, tw_graph *graph, const char *path, tw_error *err)
{
    const tw_pinned_shapes *pinned = &job->settings.pinned;
    TW_TRY(tw_progress(&job->observer, "simplify", 0, 0, err));
    tw_warn_of_opset(graph, &job->observer);
    if (pinned->most_boxes)
        TW_TRY(tw_graph_limit_boxes(graph, pinned->most_boxes, err));
    TW_TRY(tw_graph_simplify(graph, pinned->shapes, pinned->count, err));
    TW_TRY(tw_graph_fit_device(graph, err));
    TW_TRY(tw_graph_require_compilable(graph, err));
    int state_count;
    TW_TRY(tw_arrange_states(graph, &job->settings.states, &state_count, err));
    TW_TRY(describe_graph(job, graph, state_count, err));
    job->loaded = tw_graph_is_quantized(graph) ? TW_STAGE_QUANTIZED : TW_STAGE_FLOAT;
    return job->loaded == TW_STAGE_QUANTIZED ? load_ranges(job, path, err) : TW_OK;
}

static tw_status load_graph(tw_job *job, tw_bytes *file, const char *path, tw_error *err)
{
    tw_graph *graph;
    TW_TRY(tw_onnx_parse(file->data, file->size, path, &graph, err));
    free(file->data);
    *file = (tw_bytes){0};
    tw_status status = prepare_graph(job, graph, path, err);
    if (status != TW_OK)
        tw_graph_free(graph);
    else if (job->loaded == TW_STAGE_FLOAT)
        job->real = graph;
    else
        job->quantized = graph;
    return status;
}

tw_status tw_job_load(tw_job *job, const char *path, tw_error *err)
{
    if (job->path)
        return tw_fail(err, TW_ERROR_INPUT, "the job has a model already: %s", job->path);
    const char *kept_path = tw_arena_printf(&job->arena, "%s", path);
    if (!kept_path)
        return tw_out_of_memory(err);
    tw_bytes file;
    TW_TRY(tw_read_file(path, MODEL_FILE_LIMIT, &file, err));
    job->sha256 = tw_digest_of(file.data, file.size);

    int threads = tw_threads_limit(job);
    tw_status status = is_elf(&file) ? load_program(job, &file, err)
                       : tw_fx_onnx_recognize(file.data, file.size)
                           ? load_fixed(job, &file, err)
                           : load_graph(job, &file, path, err);
    tw_threads_restore(threads);
    free(file.data);
    if (status != TW_OK) {
        job->input_count = job->output_count = job->state_count = 0;
        return tw_error_wrap(err, "%s", path);
    }
    job->path = kept_path;
    job->calibration = job->loaded == TW_STAGE_FLOAT ? NULL : "model";
    tw_job_warn_of_stage(job);
    return TW_OK;
}

/* The compiler's passes, in order. */
#include "compile/compile.h"

#include "compile/custom.h"
#include "compile/emit.h"
#include "compile/legalize.h"
#include "compile/memory.h"
#include "compile/rvv.h"
#include "compile/stages.h"
#include "toolchain/toolchain.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Offsets in a program are 32-bit and signed. */
static const int64_t most_external_bytes = INT32_MAX;

static const char constants_source[] =
    ".section .rodata\n"
    ".balign 64\n"
    ".globl " TW_CONSTANTS_SYMBOL "\n" TW_CONSTANTS_SYMBOL ": .incbin \"constants.bin\"\n";

typedef struct compiler {
    tw_plan plan;
    const tw_compile_options *options;
    tw_compiled *out;
} compiler;

static tw_status check_external_size(const tw_plan *plan, tw_error *err)
{
    int64_t bytes = plan->scratch_bytes;
    for (int i = 0; i < plan->buffer_count; i++) {
        tw_buffer_role role = plan->buffers[i]->role;
        bytes += role == TW_BUFFER_INPUT || role == TW_BUFFER_OUTPUT ? plan->buffers[i]->bytes : 0;
    }
    bytes = bytes * plan->hw->clusters + plan->constant_bytes;
    if (bytes <= most_external_bytes)
        return TW_OK;
    return tw_fail(err, TW_ERROR_UNSUPPORTED,
                   "the network needs %" PRId64
                   " bytes of external memory, and a program can have %" PRId64,
                   bytes, most_external_bytes);
}

static tw_status check_byte_ports(const tw_plan *plan, tw_error *err)
{
    const tw_fx_graph *graph = plan->graph;
    for (int i = 0; plan->byte_ports && i < graph->input_count; i++)
        if (!graph->inputs[i].is_integer && tw_plan_port_type(plan, &graph->inputs[i]) == TW_FX_I32)
            return tw_fail(
                err, TW_ERROR_INPUT,
                "input '%s' has 32 bits: the fixed-point model was made without --io-bits 8",
                graph->inputs[i].name);
    return TW_OK;
}

static const uint8_t *join_constants(const tw_plan *plan)
{
    uint8_t *bytes = TW_NEW(plan->arena, uint8_t, plan->constant_bytes + 1);
    for (int i = 0; i < plan->buffer_count; i++) {
        const tw_planned_buffer *buffer = plan->buffers[i];
        if (buffer->role == TW_BUFFER_CONSTANT && buffer->uses)
            memcpy(bytes + buffer->home, buffer->data, buffer->bytes);
    }
    return bytes;
}

static tw_status build(const compiler *c, const tw_source *source, tw_layers *layers, tw_error *err)
{
    const tw_plan *plan = &c->plan;
    tw_code custom = tw_emit_custom_ops(plan, c->options), whole = source->whole;
    if (tw_has_stages(c->options))
        tw_emit_stages(plan, c->options, layers, &custom);
    tw_build_file *files = TW_NEW(plan->arena, tw_build_file, source->unit_count + 3);
    int count = 0;
    for (; count < source->unit_count; count++)
        files[count] = (tw_build_file){TW_TEXT(&whole, "program%d.c", count), source->units[count],
                                       strlen(source->units[count])};
    files[count++] = (tw_build_file){"constants.S", constants_source, strlen(constants_source)};
    files[count++] =
        (tw_build_file){"constants.bin", join_constants(plan), plan->constant_bytes + 1};
    if (custom.text) {
        files[count++] = (tw_build_file){"custom_ops.c", custom.text, custom.size};
        tw_code_append(&whole, custom.text, custom.size);
    }
    c->out->source = (tw_bytes){(uint8_t *)strdup(whole.text), whole.size};
    if (!c->out->source.data)
        return tw_out_of_memory(err);
    tw_build build = {plan->hw, files, count, .manifest = tw_describe_network(plan, layers),
                      .observer = c->options->observer};
    return tw_toolchain_build(&build, &c->out->elf,
                              c->options->keep_assembly ? &c->out->assembly : NULL, err);
}

static tw_status run_passes(compiler *c, tw_error *err)
{
    TW_GUARD(c->plan.arena, err);
    tw_plan *plan = &c->plan;
    TW_TRY(check_byte_ports(plan, err));
    tw_plan_kernels(plan);
    if (plan->hw->clusters > 1 && (plan->call_count || tw_has_stages(c->options)))
        return tw_fail(err, TW_ERROR_UNSUPPORTED,
                       "--clusters: custom ops and stages run on one cluster, since several would "
                       "share their static variables");
    TW_TRY(check_external_size(plan, err));
    TW_TRY(tw_plan_memory(plan, c->options->observer, err));
    TW_TRY(check_external_size(plan, err));
    tw_layers layers = tw_gather_layers(plan);
    tw_schedule schedule = tw_schedule_plan(plan);
    if (c->options->standard_rvv)
        return tw_emit_rvv(plan, &schedule, &layers, join_constants(plan), c->out, err);
    tw_warn_of_slow_layers(&layers, plan->hw, c->options->observer);
    tw_source source = tw_emit_program(plan, &schedule, &layers);
    TW_TRY(build(c, &source, &layers, err));
    return tw_progress(c->options->observer, "compile", plan->kernel_count, plan->kernel_count,
                       err);
}

tw_status tw_compile(const tw_fx_graph *graph, const tw_hardware *hw,
                     const tw_compile_options *options, tw_compiled *out, tw_error *err)
{
    *out = (tw_compiled){0};
    tw_fx_graph *legal;
    TW_TRY(tw_check_kernel_files(graph, options, err));
    TW_TRY(tw_check_stages(options, err));
    TW_TRY(tw_legalize(graph, hw, !options->byte_ports, &legal, err));
    compiler c = {{.arena = &legal->arena,
                   .graph = legal,
                   .hw = hw,
                   .byte_ports = options->byte_ports,
                   .steady_state = options->steady_state},
                  options,
                  out};
    tw_status status = run_passes(&c, err);
    tw_fx_graph_free(legal);
    if (status != TW_OK)
        tw_compiled_free(out);
    return status;
}

void tw_compiled_free(tw_compiled *compiled)
{
    free(compiled->source.data);
    free(compiled->elf.data);
    free(compiled->assembly.data);
    free(compiled->header.data);
    free(compiled->weights.data);
    *compiled = (tw_compiled){0};
}

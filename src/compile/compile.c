/* The compiler's passes, in order. */
#include "compile/compile.h"

#include "compile/build.h"
#include "compile/constants.h"
#include "compile/custom.h"
#include "compile/dump.h"
#include "compile/emit.h"
#include "compile/passes.h"
#include "compile/rvv.h"
#include "compile/spills.h"
#include "compile/stages.h"
#include "compile/states.h"
#include "fixed/states.h"
#include "toolchain/toolchain.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tilewright/job.h>

/* Offsets in a program are 32-bit and signed. */
static const int64_t most_external_bytes = INT32_MAX;

static const char constants_source[] =
    ".section .rodata\n"
    ".balign 64\n"
    ".globl " TW_CONSTANTS_SYMBOL "\n" TW_CONSTANTS_SYMBOL ": .incbin \"constants.bin\"\n";

/* Of one entry point. The first of a program's also holds what they share. */
typedef struct compiler {
    const tw_fx_graph *model;
    const tw_compile_options *options;
    tw_fx_graph graph; /* the model as the passes have rewritten it. Its arena holds all of this */
    tw_plan plan;
    tw_layers layers;
    tw_source source;
    tw_code custom; /* the calls into users' C */
    tw_compiled *out;
} compiler;

static tw_status check_external_size(const tw_plan *plan, tw_error *err)
{
    int64_t bytes = plan->scratch_bytes + plan->cache_bytes;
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
    for (int i = 0; plan->byte_ports && i < tw_passed_inputs(plan); i++)
        if (!graph->inputs[i].is_integer && tw_plan_port_type(plan, &graph->inputs[i]) == TW_FX_I32)
            return tw_fail(
                err, TW_ERROR_INPUT,
                "input '%s' has 32 bits: the fixed-point model was made without --io-bits 8",
                graph->inputs[i].name);
    return TW_OK;
}

static tw_status legalize(compiler *c, tw_error *err)
{
    c->plan.has_small_stacks = !tw_has_stages(c->options);
    for (int i = 0; i < c->model->value_count; i++)
        c->plan.has_small_stacks &= c->model->values[i]->op != TW_FX_CUSTOM;
    TW_TRY(tw_legalize(c->model, c->plan.hw, &c->graph, err));
    return tw_pack_states(&c->graph, &c->plan, err);
}

static tw_status chain(compiler *c, tw_error *err)
{
    return tw_band_chains(&c->graph, &c->plan, !c->options->byte_ports, err);
}

static tw_status fuse(compiler *c, tw_error *err)
{
    c->plan.usage = tw_analyze_usage(c->plan.arena, &c->graph);
    return check_byte_ports(&c->plan, err);
}

static tw_status plan_kernels(compiler *c, tw_error *err)
{
    tw_plan_kernels(&c->plan);
    if (c->plan.hw->clusters > 1 && (c->plan.call_count || tw_has_stages(c->options)))
        return tw_fail(err, TW_ERROR_UNSUPPORTED,
                       "--clusters: custom ops and stages run on one cluster, since several would "
                       "share their static variables");
    return check_external_size(&c->plan, err);
}

static tw_status select_operations(compiler *c, tw_error *err)
{
    (void)err;
    for (int i = 0; i < c->plan.kernel_count; i++)
        tw_select_operations(&c->plan, c->plan.kernels[i]);
    return TW_OK;
}

static tw_status place(compiler *c, tw_error *err)
{
    (void)err;
    tw_place_buffers(&c->plan);
    return TW_OK;
}

static tw_status tile(compiler *c, tw_error *err)
{
    return tw_tile_on_best_cores(&c->plan, c->options->observer, err);
}

static tw_status allocate(compiler *c, tw_error *err)
{
    tw_place_blocks(&c->plan);
    return check_external_size(&c->plan, err);
}

static tw_status schedule(compiler *c, tw_error *err)
{
    (void)err;
    tw_schedule_plan(&c->plan);
    return TW_OK;
}

static tw_status build_loops(compiler *c, tw_error *err)
{
    (void)err;
    for (int i = 0; i < c->plan.kernel_count; i++)
        c->plan.kernels[i]->function = tw_build_kernel(&c->plan, c->plan.kernels[i]);
    return TW_OK;
}

static tw_status emit(compiler *c, tw_error *err)
{
    (void)err;
    const tw_plan *plan = &c->plan;
    c->layers = tw_gather_layers(plan);
    c->source = tw_emit_program(plan, &c->layers);
    c->custom = tw_emit_custom_ops(plan, c->options);
    if (tw_has_stages(c->options))
        tw_emit_stages(plan, c->options, &c->layers, &c->custom);
    if (c->custom.text)
        tw_code_append(&c->source.whole, c->custom.text, c->custom.size);
    return TW_OK;
}

static tw_plan **plans_of(compiler *c, int entry_count)
{
    tw_plan **plans = TW_NEW(c->plan.arena, tw_plan *, entry_count);
    for (int i = 0; i < entry_count; i++)
        plans[i] = &c[i].plan;
    return plans;
}

static tw_status build(compiler *c, int entry_count, tw_error *err)
{
    const tw_plan *plan = &c->plan;
    const tw_compile_options *options = c->options;
    tw_build_file *files = NULL;
    int count = 0;
    tw_manifest manifest = {0};
    tw_code whole = {.arena = plan->arena};
    for (const compiler *entry = c; entry < c + entry_count; entry++) {
        for (int i = 0; i < entry->source.unit_count; i++)
            *TW_PUSH(plan->arena, files, count) = (tw_build_file){
                tw_arena_printf(plan->arena, "%sprogram%d.c", entry->plan.prefix, i),
                entry->source.units[i], strlen(entry->source.units[i])};
        tw_code_append(&whole, entry->source.whole.text, entry->source.whole.size);
        tw_describe_entry(&entry->plan, &entry->layers, plan->arena, &manifest);
    }
    TW_TRY(tw_code_hand_over(&whole, &c->out->source, err));
    *TW_PUSH(plan->arena, files, count) =
        (tw_build_file){"constants.S", constants_source, strlen(constants_source)};
    *TW_PUSH(plan->arena, files, count) =
        (tw_build_file){"constants.bin", tw_join_constants(plans_of(c, entry_count), entry_count),
                        plan->constant_bytes + 1};
    tw_build_file *calls = c->custom.text ? TW_PUSH(plan->arena, files, count) : NULL;
    if (calls)
        *calls = (tw_build_file){tw_calls_file(options), c->custom.text, c->custom.size};
    tw_build build = {plan->hw, files, count, .manifest = manifest, .observer = options->observer};
    TW_TRY(tw_build_with_calls(&build, calls, &c->out->elf,
                               options->keep_assembly ? &c->out->assembly : NULL, err));
    return tw_progress(options->observer, "compile", plan->kernel_count, plan->kernel_count, err);
}

/* A standard core shares only the passes over the graph. Its inputs are in memory from the start.
 */
static tw_status export_rvv(compiler *c, tw_error *err)
{
    TW_TRY(legalize(c, err));
    TW_TRY(tw_band_chains(&c->graph, &c->plan, false, err));
    TW_TRY(fuse(c, err));
    tw_rvv_nests nests = tw_plan_rvv_nests(&c->plan);
    TW_TRY(check_external_size(&c->plan, err));
    return tw_emit_rvv(&c->plan, nests, c->options->rvv_vlen, tw_join_constants(plans_of(c, 1), 1),
                       c->out, err);
}

static const struct pass {
    const char *name;
    tw_status (*run)(compiler *c, tw_error *err);
    void (*dump)(const tw_plan *plan, tw_code *code); /* NULL for the C itself */
    void (*rewrite)(tw_ir_function *function);        /* in place of `run`, for each kernel's IR */
} passes[] = {
    {"legalize", legalize, tw_dump_graph, NULL},
    {"chain", chain, tw_dump_graph, NULL},
    {"fuse", fuse, tw_dump_graph, NULL},
    {"plan", plan_kernels, tw_dump_kernels, NULL},
    {"select", select_operations, tw_dump_operations, NULL},
    {"place", place, tw_dump_buffers, NULL},
    {"tile", tile, tw_dump_tilings, NULL},
    {"allocate", allocate, tw_dump_blocks, NULL},
    {"schedule", schedule, tw_dump_schedule, NULL},
    {"loops", build_loops, tw_dump_functions, NULL},
    {"share", NULL, tw_dump_functions, tw_ir_share},
    {"prefetch", NULL, tw_dump_functions, tw_ir_prefetch},
    {"hoist", NULL, tw_dump_functions, tw_ir_hoist},
    {"pipeline", NULL, tw_dump_functions, tw_ir_pipeline},
    {"unroll", NULL, tw_dump_functions, tw_ir_unroll},
    {"emit", emit, NULL, NULL},
};

enum { PASS_COUNT = sizeof passes / sizeof *passes };

static const struct pass *const emitting = &passes[PASS_COUNT - 1];

static tw_status find_pass(const char *name, const struct pass **out, tw_error *err)
{
    char names[256] = "";
    for (*out = passes; *out < passes + PASS_COUNT; ++*out) {
        if (strcmp((*out)->name, name) == 0)
            return TW_OK;
        size_t length = strlen(names);
        snprintf(names + length, sizeof names - length, length ? ", %s" : "%s", (*out)->name);
    }
    return tw_fail(err, TW_ERROR_INPUT, "there is no pass '%s': the passes are %s", name, names);
}

tw_status tw_check_pass(const char *pass, tw_error *err)
{
    const struct pass *found;
    return find_pass(pass, &found, err);
}

static tw_status run_between(compiler *c, const struct pass *first, const struct pass *last,
                             tw_error *err)
{
    TW_GUARD(c->plan.arena, err);
    for (const struct pass *pass = first; pass <= last; pass++) {
        if (pass->run)
            TW_TRY(pass->run(c, err));
        for (int i = 0; pass->rewrite && i < c->plan.kernel_count; i++)
            pass->rewrite(c->plan.kernels[i]->function);
    }
    return TW_OK;
}

static tw_status emit_and_build(compiler *c, int entry_count, tw_error *err)
{
    if (entry_count > 1)
        tw_share_constants(plans_of(c, entry_count), entry_count);
    for (int i = 0; i < entry_count; i++)
        TW_TRY(run_between(&c[i], emitting, emitting, err));
    return build(c, entry_count, err);
}

/* Writes the kernels again for as long as clang runs out of registers in some, which is rare. */
static tw_status build_without_spills(compiler *c, int entry_count, tw_error *err)
{
    for (bool has_spills = true; has_spills;) {
        tw_compiled_free(c->out);
        TW_TRY(emit_and_build(c, entry_count, err));
        has_spills = false;
        for (int i = 0; i < entry_count; i++) {
            const char *pass;
            const struct pass *first;
            TW_TRY(tw_avoid_spills(&c[i].plan, &c->out->elf, &pass, err));
            if (!pass)
                continue;
            has_spills = true;
            TW_TRY(find_pass(pass, &first, err));
            TW_TRY(run_between(&c[i], first, emitting - 1, err));
        }
    }
    for (int i = 0; i < entry_count; i++)
        tw_warn_of_slow_layers(&c[i].layers, c->plan.hw, c->options->observer);
    return TW_OK;
}

/* Stops after a pass, and leaves its text in place of the source. */
static tw_status dump(compiler *c, const struct pass *pass, tw_error *err)
{
    TW_TRY(run_between(c, passes, pass, err));
    tw_code text = {.arena = c->plan.arena};
    if (pass->dump)
        pass->dump(&c->plan, &text);
    return tw_code_hand_over(pass->dump ? &text : &c->source.whole, &c->out->source, err);
}

static tw_status run_passes(compiler *c, int entry_count, const struct pass *dumped, tw_error *err)
{
    TW_GUARD(c->plan.arena, err);
    TW_TRY(tw_check_kernel_files(c->model, c->options, err));
    TW_TRY(tw_check_stages(c->options, err));
    if (tw_fx_state_count(c->model) && (c->options->rvv_vlen || tw_has_stages(c->options)))
        return tw_fail(err, TW_ERROR_UNSUPPORTED,
                       "%s cannot keep state: leave out --state, and pass its output back yourself",
                       c->options->rvv_vlen ? "--target rvv" : "a program with stages");
    if (c->options->rvv_vlen)
        return export_rvv(c, err);
    if (dumped)
        return dump(c, dumped, err);
    for (int i = 0; i < entry_count; i++) {
        if (entry_count > 1)
            c[i].plan.prefix = tw_arena_printf(c->plan.arena, "%s_", c[i].plan.entry);
        TW_TRY(run_between(&c[i], passes, emitting - 1, err));
    }
    return build_without_spills(c, entry_count, err);
}

static tw_status compile(const tw_entry_graph *entries, int count, const tw_hardware *hw,
                         const tw_compile_options *options, const struct pass *dumped,
                         tw_compiled *out, tw_error *err)
{
    *out = (tw_compiled){0};
    compiler *all = calloc(count, sizeof *all);
    if (!all)
        return tw_out_of_memory(err);
    for (int i = 0; i < count; i++) {
        compiler *c = &all[i];
        *c = (compiler){entries[i].graph, options, .out = out};
        c->plan = (tw_plan){.arena = &c->graph.arena,
                            .graph = &c->graph,
                            .model = c->model,
                            .hw = hw,
                            .cores = hw->cores,
                            .entry = entries[i].function,
                            .prefix = "",
                            .is_first_entry = i == 0,
                            .byte_ports = options->byte_ports,
                            .steady_state = options->steady_state};
    }
    tw_status status = run_passes(all, count, dumped, err);
    for (int i = 0; i < count; i++)
        tw_arena_free(&all[i].graph.arena);
    free(all);
    if (status != TW_OK)
        tw_compiled_free(out);
    return status;
}

tw_status tw_compile_entries(const tw_entry_graph *entries, int count, const tw_hardware *hw,
                             const tw_compile_options *options, tw_compiled *out, tw_error *err)
{
    return compile(entries, count, hw, options, NULL, out, err);
}

tw_status tw_compile(const tw_fx_graph *graph, const tw_hardware *hw,
                     const tw_compile_options *options, tw_compiled *out, tw_error *err)
{
    return compile(&(tw_entry_graph){TW_NETWORK_ENTRY, graph}, 1, hw, options, NULL, out, err);
}

tw_status tw_compile_dump(const tw_fx_graph *graph, const tw_hardware *hw,
                          const tw_compile_options *options, const char *pass, char **text,
                          tw_error *err)
{
    const struct pass *dumped;
    tw_compiled compiled;
    TW_TRY(find_pass(pass, &dumped, err));
    TW_TRY(compile(&(tw_entry_graph){TW_NETWORK_ENTRY, graph}, 1, hw, options, dumped, &compiled,
                   err));
    *text = (char *)compiled.source.data;
    return TW_OK;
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

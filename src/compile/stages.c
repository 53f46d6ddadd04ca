#include "compile/stages.h"

#include "base/call.h"
#include "compile/custom.h"

#include <inttypes.h>
#include <math.h>

#define LINE(...) tw_code_line(code, __VA_ARGS__)
#define TEXT(...) TW_TEXT(code, __VA_ARGS__)

tw_status tw_check_stages(const tw_compile_options *options, tw_error *err)
{
    const char *functions[] = {options->before, options->after};
    for (int i = 0; i < 2; i++) {
        if (!functions[i])
            continue;
        TW_TRY(tw_call_check(&(tw_call){.function = functions[i]}, err));
        if (options->kernel_count == 0)
            return tw_fail(err, TW_ERROR_INPUT, "the stage %s needs its C file", functions[i]);
        if (options->rvv_vlen)
            return tw_fail(err, TW_ERROR_UNSUPPORTED,
                           "--target rvv takes no stages: call %s from your own program",
                           functions[i]);
        if (options->byte_ports)
            return tw_fail(err, TW_ERROR_INPUT,
                           "the stage %s takes 32-bit tensors, so not --io-bits 8", functions[i]);
    }
    return TW_OK;
}

/* The inputs or the outputs: as a stage sees them, or else as the host passes them. */
typedef struct side {
    const char *parameters, *for_network, *for_stage;
} side;

static int32_t as_element(double real, int frac_bits)
{
    return (int32_t)fmin(fmax(ldexp(real, frac_bits), INT32_MIN), INT32_MAX);
}

static side declare_side(tw_code *code, const char *kind, const tw_fx_port *ports, int count,
                         bool has_stage)
{
    side s = {"", "", ""};
    for (int i = 0; i < count; i++) {
        const tw_fx_port *port = &ports[i];
        const char *name = TEXT("tw_%s%d", kind, i);
        s.for_network = tw_code_list(code, s.for_network, name);
        if (!has_stage) {
            s.parameters = tw_code_list(code, s.parameters, TEXT("int32_t *%s", name));
            continue;
        }
        tw_fx_argument tensor = {port->value->shape, port->frac_bits,
                                 as_element(port->min, port->frac_bits),
                                 as_element(port->max, port->frac_bits)};
        LINE("static _Alignas(%d) int32_t %s[%" PRId64 "];", TW_BUFFER_ALIGNMENT, name,
             tw_shape_count(&tensor.shape));
        s.for_stage = tw_code_list(code, s.for_stage,
                                   tw_write_tensor(code, TEXT("%s_tensor", name), &tensor, name));
    }
    return s;
}

static void call_stage(const tw_plan *plan, tw_layers *layers, tw_code *code, const char *function,
                       const char *arguments)
{
    *TW_PUSH(plan->arena, layers->items, layers->count) =
        (tw_layer){.name = function, .function = function};
    LINE("TW_WRITE_CSR(TW_CSR_REGION, %d);", layers->count);
    LINE("tw_barrier();");
    LINE("if (tw_core() == 0) {");
    LINE("tw_between_programs();");
    tw_write_users_call(code, &(tw_call){.function = function},
                        TEXT("%s, (tw_scratch){(void *)%#" PRIx64 ", %" PRId64 "}", arguments,
                             TW_L2_BASE + plan->kept_bytes,
                             tw_usable_l2_bytes(plan) - plan->kept_bytes));
    LINE("tw_between_programs();");
    LINE("}");
    LINE("tw_barrier();");
}

void tw_emit_stages(const tw_plan *plan, const tw_compile_options *options, tw_layers *layers,
                    tw_code *code)
{
    const tw_fx_graph *graph = plan->graph;
    const char *pointers = "";
    for (int i = 0; i < graph->input_count + graph->output_count; i++)
        pointers =
            tw_code_list(code, pointers, i < graph->input_count ? "const int32_t *" : "int32_t *");
    LINE("%s", "");
    LINE("TW_C_LINKAGE void " TW_NETWORK_ENTRY "(%s);", pointers);
    side in = declare_side(code, "input", graph->inputs, graph->input_count, options->before);
    side out = declare_side(code, "output", graph->outputs, graph->output_count, options->after);
    LINE("%s", "");
    LINE("TW_C_LINKAGE void " TW_PIPELINE_ENTRY "(%s)",
         tw_code_list(code, options->before ? "const void *tw_source" : in.parameters,
                      options->after ? "void *tw_results" : out.parameters));
    LINE("{");
    if (options->before)
        call_stage(plan, layers, code, options->before,
                   *in.for_stage ? TEXT("TW_ANY_POINTER(tw_source), %s", in.for_stage)
                                 : "TW_ANY_POINTER(tw_source)");
    LINE(TW_NETWORK_ENTRY "(%s);", tw_code_list(code, in.for_network, out.for_network));
    if (options->after)
        call_stage(plan, layers, code, options->after,
                   TEXT("%s, TW_ANY_POINTER(tw_results)", out.for_stage));
    LINE("}");
}

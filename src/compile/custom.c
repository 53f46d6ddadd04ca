#include "compile/custom.h"

#include "compile/emit.h"
#include "compile/stages.h"

#include <inttypes.h>
#include <string.h>

#define LINE(...) tw_code_line(code, __VA_ARGS__)
#define TEXT(...) TW_TEXT(code, __VA_ARGS__)

enum { MOST_DEFAULT_SCRATCH = 1 << 20 };

void tw_plan_custom_op(tw_storage *s, const tw_fx *value)
{
    tw_plan *plan = s->plan;
    tw_arena *arena = plan->arena;
    int index = plan->call_count;
    tw_custom_call *call = *TW_PUSH(arena, plan->calls, plan->call_count) =
        TW_NEW(arena, tw_custom_call, 1);
    *call = (tw_custom_call){value, tw_arena_printf(arena, "tw_custom_op_%d", index),
                             TW_NEW(arena, tw_planned_buffer *, value->in_count),
                             .scratch_bytes = value->custom->call.scratch_bytes};
    if (!call->scratch_bytes)
        call->scratch_bytes = tw_min(plan->hw->ocm_bytes / 4, MOST_DEFAULT_SCRATCH);

    int first_kernel = plan->kernel_count;
    for (int k = 0; k < value->in_count; k++) {
        bool needs_kernel = k == value->in_count - 1 && plan->kernel_count == first_kernel;
        if (value->in[k]->op == TW_FX_CONSTANT && !needs_kernel) {
            call->operands[k] = tw_storage_plain_constant(s, value->in[k]);
            continue;
        }
        call->operands[k] = tw_storage_export(s, value->in[k]);
        call->operands[k]->symbol = tw_arena_printf(arena, "%s_input%d", call->name, k);
    }
    plan->kernels[plan->kernel_count - 1]->call = call;
    call->results = tw_storage_import(s, value);
    call->results->symbol = tw_arena_printf(arena, TW_CUSTOM_RESULT_SYMBOL, index);
    call->results->ready_at = plan->kernel_count;
}

tw_status tw_check_kernel_files(const tw_fx_graph *graph, const tw_compile_options *options,
                                tw_error *err)
{
    for (int i = 0; i < options->kernel_count; i++)
        if (strpbrk(options->kernels[i], "\"\r\n"))
            return tw_fail(err, TW_ERROR_INPUT,
                           "--kernel: %s: C cannot include a path with a quote or a line break",
                           options->kernels[i]);
    for (int i = 0; i < graph->value_count; i++) {
        const tw_fx *value = graph->values[i];
        if (value->op == TW_FX_CUSTOM && options->kernel_count == 0)
            return tw_fail(err, TW_ERROR_INPUT,
                           "a custom op calls the C function %s: give its file with --kernel",
                           value->custom->call.function);
        if (value->op == TW_FX_CUSTOM)
            return TW_OK;
    }
    if (options->kernel_count > 0 && !tw_has_stages(options))
        tw_warn(options->observer, "--kernel has no effect: the model has no custom ops");
    return TW_OK;
}

static void write_arrays(tw_code *code, const tw_custom_call *call, const char *storage)
{
    for (int k = 0; k <= call->value->in_count; k++) {
        const tw_planned_buffer *buffer =
            k < call->value->in_count ? call->operands[k] : call->results;
        if (buffer->symbol)
            LINE("%s_Alignas(%d) char %s[%" PRId64 "];", storage, TW_BUFFER_ALIGNMENT,
                 buffer->symbol, tw_room_for(buffer->bytes));
    }
}

void tw_declare_custom_ops(const tw_plan *plan, tw_code *code)
{
    for (int i = 0; i < plan->call_count; i++) {
        write_arrays(code, plan->calls[i], "extern ");
        LINE("void %s(void *scratch);", plan->calls[i]->name);
    }
}

const char *tw_write_tensor(tw_code *code, const char *name, const tw_fx_argument *a,
                            const char *address)
{
    const char *dims = a->shape.rank ? "" : "0";
    for (int i = 0; i < a->shape.rank; i++)
        dims = tw_code_list(code, dims, TEXT("%" PRId64, a->shape.dims[i]));
    LINE("static const tw_tensor %s = {(int32_t *)(%s), %" PRId64 ", %d, {%s}, %d, %d, %d};", name,
         address, tw_shape_count(&a->shape), a->shape.rank, dims, a->frac_bits, a->min, a->max);
    return TEXT("&%s", name);
}

static const char *write_tensor(tw_code *code, const char *name, const tw_fx_argument *a,
                                const tw_planned_buffer *buffer, int64_t offset)
{
    return tw_write_tensor(code, name, a,
                           buffer->symbol ? tw_code_add(code, buffer->symbol, NULL, offset)
                                          : tw_code_add(code, "tw_constants", NULL, buffer->home));
}

void tw_write_users_call(tw_code *code, const tw_call *call, const char *arguments)
{
    const char *name = tw_call_name(call), *constants = "";
    for (int k = 0; k < call->constant_count; k++)
        constants = tw_code_list(code, constants, TEXT("%" PRId64, call->constants[k]));
    if (name != call->function)
        LINE("TW_USING(%s);", call->function);
    if (*constants)
        LINE("TW_CALL(%s, (%s), %s);", name, arguments, constants);
    else
        LINE("%s(%s);", name, arguments);
}

static void write_call(const tw_plan *plan, tw_code *code, const tw_custom_call *call)
{
    const tw_fx_custom *custom = call->value->custom;
    const char *arguments = "";
    LINE("%s", "");
    LINE("/* %s */", tw_code_comment(code, tw_plan_origin_name(plan, call->value->origin)));
    write_arrays(code, call, "");
    LINE("TW_DESCRIBE_OP(%s, %" PRId64 ", %s, %" PRId64 ");", call->name, call->scratch_bytes,
         call->results->symbol, call->results->bytes);
    LINE("TW_C_LINKAGE void %s(void *tw_memory)", call->name);
    LINE("{");
    for (int k = 0; k < custom->operand_count; k++)
        arguments = tw_code_list(
            code, arguments,
            write_tensor(code, TEXT("tw_input%d", k), &custom->operands[k], call->operands[k], 0));
    for (int k = 0; k < custom->result_count; k++)
        arguments = tw_code_list(code, arguments,
                                 write_tensor(code, TEXT("tw_output%d", k), &custom->results[k],
                                              call->results, 4 * tw_fx_result_offset(custom, k)));
    arguments = TEXT("%s, (tw_scratch){tw_memory, %" PRId64 "}", arguments, call->scratch_bytes);
    LINE("tw_between_programs();");
    tw_write_users_call(code, &custom->call, arguments);
    LINE("tw_between_programs();");
    LINE("}");
}

tw_code tw_emit_custom_ops(const tw_plan *plan, const tw_compile_options *options)
{
    tw_code *code = &(tw_code){.arena = plan->arena};
    if (plan->call_count == 0 && !tw_has_stages(options))
        return *code;
    LINE("%s", "");
    LINE("/* Calls to your C. From here on is a translation unit of its own. */");
    LINE("#include <tilewright/custom_call.h>");
    for (int i = 0; i < options->kernel_count; i++)
        LINE("#include \"%s\"", options->kernels[i]);
    LINE("#pragma clang diagnostic error \"-Wincompatible-pointer-types\"");
    LINE("%s", "");
    LINE("extern const char tw_constants[] __asm__(\"" TW_CONSTANTS_SYMBOL "\");");
    for (int i = 0; i < plan->call_count; i++)
        write_call(plan, code, plan->calls[i]);
    return *code;
}

const char *tw_calls_file(const tw_compile_options *options)
{
    for (int i = 0; i < options->kernel_count; i++)
        if (tw_is_cpp_file(options->kernels[i]))
            return TW_CALLS_FILE ".cpp";
    return TW_CALLS_FILE ".c";
}

/* A file of any name may hold C, so what is not C++ gets a second try. The first error stands. */
tw_status tw_build_with_calls(const tw_build *build, tw_build_file *calls, tw_bytes *elf,
                              tw_bytes *assembly, tw_error *err)
{
    tw_status status = tw_toolchain_build(build, elf, assembly, err);
    if (status != TW_ERROR_TOOLCHAIN || !calls || !tw_is_cpp_file(calls->name))
        return status;
    calls->name = TW_CALLS_FILE ".c";
    tw_error as_c;
    return tw_toolchain_build(build, elf, assembly, &as_c) == TW_OK ? TW_OK : status;
}

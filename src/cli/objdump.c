/* tilewright objdump: disassembles a kernel or a compiled network. */
#include "cli/cli.h"

static const cli_group group = {
    "Choice of code",
    CLI_OPTIONS({"function", "NAME", .help = "only this function"},
                {"product", "NAME", .help = "of a file that serves several (the largest)"})};

static tw_status run(const cli_args *args, tw_error *err)
{
    CLI_OWNED(tw_kernel, kernel);
    TW_TRY(tw_kernel_read(args->operands[0], &kernel, err));
    char *text;
    TW_TRY(tw_kernel_disassemble(kernel, cli_value(args, "product"), cli_value(args, "function"),
                                 &text, err));
    cli_print(text);
    return TW_OK;
}

const cli_command cli_objdump_command = {.name = "objdump",
                                         .operand = "FILE.qo",
                                         .summary = "disassemble a kernel or a compiled network",
                                         .groups = {&group},
                                         .run = run};

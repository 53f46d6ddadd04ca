/* tilewright notebook: hands over to the Python package, which has the examples. */
#include "cli/cli.h"

static tw_status notebook(const cli_args *args, tw_error *err)
{
    const char *folder = args->operand_count ? args->operands[0] : "tilewright-notebooks";
    const char *arguments[] = {"--write-only", "--", folder, NULL};
    return cli_become_python(args, "tilewright.notebook",
                             cli_value(args, "write-only") ? arguments : arguments + 1, err);
}

static const cli_group group = {
    "Options", CLI_OPTIONS({"write-only", .help = "write the notebooks and do not start Jupyter"})};

const cli_command cli_notebook_command = {
    .name = "notebook",
    .operand = "[FOLDER]",
    .summary = "open the examples as Jupyter notebooks",
    .details =
        "Copies the examples to FOLDER (default: tilewright-notebooks), keeping any file that\n"
        "is there already. It needs the Python package, with its extra \"notebook\", in\n"
        "python3 or in the interpreter that TILEWRIGHT_PYTHON names.",
    .groups = {&group},
    .run = notebook,
};

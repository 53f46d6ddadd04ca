/* tilewright convert: a TFLite file as standard ONNX. */
#include "cli/job.h"

static tw_status convert(const cli_args *args, tw_error *err)
{
    const char *out = cli_value(args, "out");
    TW_TRY(cli_check_output(args, out, err));
    return tw_convert_tflite(args->operands[0], out, err);
}

static const cli_group group = {"Options", CLI_OPTIONS(CLI_OUT_OPTION("FILE", "the ONNX model"))};

const cli_command cli_convert_command = {
    .name = "convert",
    .operand = "MODEL.tflite",
    .summary = "write a TFLite file as standard ONNX",
    .details =
        "Scales stay, and so do the names, layouts and types of inputs and outputs. Every "
        "other command takes the TFLite file itself. It needs the Python package, in python3 "
        "or in the interpreter that TILEWRIGHT_PYTHON names.",
    .groups = {&group},
    .run = convert};

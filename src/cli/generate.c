/* tilewright generate: text from a language model on the device. */
#include "cli/language.h"

#include "base/drafts.h"

static tw_status generate(const cli_args *args, tw_error *err)
{
    if (cli_value(args, "seed") && !cli_value(args, "temperature"))
        cli_warn_unused(args, "seed", "without --temperature the likeliest token is taken");
    const char *out = cli_value(args, "out");
    if (out && tw_same_file(out, args->operands[0]))
        return tw_fail(err, TW_ERROR_INPUT, "--out: %s is the model's own folder", out);
    return cli_hand_over(args, "generate", err);
}

static const cli_group text_group = {
    "Text",
    CLI_OPTIONS({"prompt", "TEXT", "what the model goes on from", .flags = TW_OPTION_REQUIRED},
                {"max-tokens", "N", "the most new tokens", .flags = TW_OPTION_REQUIRED,
                 .unit = TW_UNIT_COUNT, .low = 1, .high = INT32_MAX},
                {"chat", .help = "put the prompt in the folder's chat template, as a user's turn"},
                {"temperature", "T", "draw tokens at random; without it, take the likeliest",
                 .unit = TW_UNIT_REAL, .high = 100},
                {"seed", "N", "of those draws (0)", .unit = TW_UNIT_COUNT, .high = INT32_MAX},
                CLI_CONTEXT_OPTION)};

static const cli_group quantizing_group = {
    "Quantization",
    CLI_OPTIONS(
        {"calibrate", "TEXTFILE", .help = "UTF-8 text, in place of the package's own"},
        {"weight-bits", "N", .help = "8, or 4 with a scale for each 32 (8)"},
        {"weight-bits-match", "REGEX", .help = "4 bits only for the nodes of these names"})};

static const cli_group run_group = {
    "Run", TW_TOPIC_SIMULATOR | TW_TOPIC_POWER,
    CLI_OPTIONS(
        {"check", .help = "compare every call's logits with the fixed-point model's"},
        {"engine", "NAME", .help = "sim, or rtl: the processor itself under Verilator (sim)"},
        {"out", "DIR", "gets tokens.npy, logits.npy, report.json and the program", .letter = 'o'},
        CLI_JSON_OPTION)};

const cli_command cli_generate_command = {
    .name = "generate",
    .operand = "FOLDER",
    .summary = "make text with a language model, and say what each token costs",
    .details =
        "FOLDER is what 'optimum-cli export onnx' writes. It needs the Python package, with "
        "its extra \"language\", in python3 or in the interpreter that TILEWRIGHT_PYTHON names.",
    .groups = {&text_group, &quantizing_group, &run_group, &cli_hardware_group, &cli_host_group},
    .run = generate};

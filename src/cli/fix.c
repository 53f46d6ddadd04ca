/* tilewright fix: the integer model that onnxruntime and the simulator agree on. */
#include "cli/job.h"

static tw_status fix(const cli_args *args, tw_error *err)
{
    TW_TRY(cli_check_output(args, cli_value(args, "out"), err));
    CLI_OWNED(tw_job, job);
    TW_TRY(cli_open_job(args, args->operands[0], &job, err));
    TW_TRY(cli_calibrate(job, args, err));
    TW_TRY(tw_job_fix(job, err));
    TW_TRY(tw_job_warn_unused(job, err));
    TW_TRY(cli_check_cancelled(err));
    char *table = NULL;
    if (cli_value(args, "formats") || cli_value(args, "json"))
        TW_TRY(tw_job_number_formats(job, cli_format(args), &table, err));
    tw_status status = tw_job_save(job, TW_ARTIFACT_FIXED, cli_value(args, "out"), err);
    if (status == TW_OK && table)
        cli_print(table);
    else
        tw_free(table);
    return status;
}

static const cli_group group = {
    "Output", TW_TOPIC_PORTS,
    CLI_OPTIONS(CLI_OUT_OPTION("FILE", "the fixed-point model"),
                {"formats", .help = "print each tensor's range and number format"},
                {"json", .help = "print that table as JSON"})};

const cli_command cli_fix_command = {
    .name = "fix",
    .operand = "MODEL",
    .summary = "make an integer model, which onnxruntime runs bit for bit as the device does",
    .groups = {&group, CLI_QUANTIZER_GROUPS, &cli_host_group},
    .run = fix};

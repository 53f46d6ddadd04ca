/* tilewright quantize: a float model to a QDQ one, with its ranges beside it. */
#include "cli/job.h"

#include "base/drafts.h"

static tw_status quantize(const cli_args *args, tw_error *err)
{
    TW_TRY(cli_check_output(args, cli_value(args, "out"), err));
    CLI_OWNED(tw_job, job);
    TW_TRY(cli_open_job(args, args->operands[0], &job, err));
    if (!tw_job_has(job, TW_STAGE_FLOAT) &&
        !(tw_job_has(job, TW_STAGE_QUANTIZED) && cli_value(args, "calibrate")))
        return tw_fail(err, TW_ERROR_INPUT, "%s is quantized already", args->operands[0]);
    TW_TRY(cli_calibrate(job, args, err));
    TW_TRY(tw_job_quantize(job, err));
    TW_TRY(tw_job_warn_unused(job, err));
    TW_TRY(cli_check_cancelled(err));
    TW_TRY(tw_job_save(job, TW_ARTIFACT_QUANTIZED, cli_value(args, "out"), err));
    TW_TRY(tw_job_check_accuracy(job, err));
    /* The model itself may be going to standard output. */
    if (cli_value(args, "target-snr") && !tw_is_stream(cli_value(args, "out"))) {
        char *report;
        TW_TRY(tw_job_report(job, TW_FORMAT_TEXT, &report, err));
        cli_print(report);
    }
    return TW_OK;
}

static const cli_group group = {
    "Output", CLI_OPTIONS(CLI_OUT_OPTION("FILE", "the QDQ model; its ranges go in FILE.tranges"))};

const cli_command cli_quantize_command = {
    .name = "quantize",
    .operand = "MODEL",
    .summary = "make an INT8 model in standard QDQ form",
    .details = "Calibrates a float model and writes it in standard QDQ form. A model that is "
               "quantized already keeps its scales, and --calibrate only measures its ranges.",
    .groups = {&group, CLI_QUANTIZER_GROUPS, &cli_host_group},
    .run = quantize};

/* tilewright inspect: what a model holds, and what in it will not compile. */
#include "cli/job.h"

static tw_status inspect(const cli_args *args, tw_error *err)
{
    bool is_lowered;
    char *report;
    TW_TRY(tw_job_is_lowered(args->operands[0], &is_lowered, err));
    if (is_lowered) {
        CLI_OWNED(tw_job, job);
        TW_TRY(cli_open_job(args, args->operands[0], &job, err));
        TW_TRY(tw_job_report(job, cli_format(args), &report, err));
    } else {
        CLI_OWNED(tw_model, model);
        TW_TRY(cli_read_model(args, &model, err));
        TW_TRY(tw_model_inspect(model, cli_format(args), &report, err));
    }
    cli_print(report);
    return TW_OK;
}

static const cli_group group = {"Options", TW_TOPIC_SHAPES, CLI_OPTIONS(CLI_JSON_OPTION)};

const cli_command cli_inspect_command = {
    .name = "inspect",
    .operand = "MODEL",
    .summary = "list shapes, MACs, and every node that will not compile",
    .details = "Lists the nodes of the simplified model with their shapes and MACs, and every node "
               "that will not compile, with the reason and a command that cuts around it. For a "
               "fixed-point or compiled model it lists the inputs, outputs and hardware.",
    .groups = {&group},
    .run = inspect};

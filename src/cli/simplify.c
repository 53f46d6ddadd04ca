/* tilewright simplify: the float model as the later stages see it. */
#include "cli/job.h"

static tw_status simplify(const cli_args *args, tw_error *err)
{
    const char *out = cli_value(args, "out");
    TW_TRY(cli_check_output(args, out, err));
    CLI_OWNED(tw_model, model);
    TW_TRY(cli_read_model(args, &model, err));
    TW_TRY(tw_model_simplify(model, err));
    TW_TRY(cli_check_cancelled(err));
    return tw_model_write(model, out, err);
}

static const cli_group group = {"Options", TW_TOPIC_SHAPES,
                                CLI_OPTIONS(CLI_OUT_OPTION("FILE", "the simplified model"))};

const cli_command cli_simplify_command = {.name = "simplify",
                                          .operand = "MODEL",
                                          .summary =
                                              "infer shapes, and fold constants and BatchNorm",
                                          .groups = {&group},
                                          .run = simplify};

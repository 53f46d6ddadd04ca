/* tilewright replace: makes a part of a model a call to the user's C function. */
#include "cli/job.h"

#include "base/drafts.h"
#include "base/file.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static tw_status replace_part(tw_model *model, const cli_args *args, char **declaration,
                              tw_error *err)
{
    const char *function = cli_value(args, "function"), *scratch = cli_value(args, "scratch");
    const char **names = calloc(args->setting_count, sizeof *names);
    if (!names)
        return tw_out_of_memory(err);
    tw_status status;
    if (cli_value(args, "match")) {
        status = tw_model_replace_matching(model, names, cli_values(args, "match", names), function,
                                           scratch, declaration, err);
    } else {
        int from = cli_values(args, "from", names), to = cli_values(args, "to", names + from);
        status = tw_model_replace_between(model, names, from, names + from, to, function, scratch,
                                          declaration, err);
    }
    free(names);
    return status;
}

static tw_path ranges_beside(const char *model)
{
    tw_path path;
    snprintf(path.text, sizeof path.text, "%s.tranges", model);
    return path;
}

/* Tensors keep their names, so a quantized model's ranges go along as they are. */
static tw_status write_with_ranges(const tw_model *model, const char *from, const char *to,
                                   tw_error *err)
{
    tw_path old_ranges = ranges_beside(from), new_ranges = ranges_beside(to);
    if (access(old_ranges.text, F_OK) != 0 || tw_is_stream(to))
        return tw_model_write(model, to, err);
    tw_bytes ranges;
    TW_TRY(tw_read_file(old_ranges.text, INT_MAX, &ranges, err));
    tw_drafts drafts = {0};
    const char *draft;
    tw_status status = tw_drafts_add(&drafts, to, &draft, err);
    if (status == TW_OK)
        status = tw_model_write(model, draft, err);
    if (status == TW_OK)
        status = tw_drafts_add(&drafts, new_ranges.text, &draft, err);
    if (status == TW_OK)
        status = tw_write_file(draft, ranges.data, ranges.size, err);
    free(ranges.data);
    return tw_drafts_finish(&drafts, status, err);
}

static tw_status replace(const cli_args *args, tw_error *err)
{
    if (!cli_value(args, "match") == !(cli_value(args, "from") || cli_value(args, "to")))
        return tw_fail(err, TW_ERROR_INPUT, "give either --match, or --from and --to");
    TW_TRY(cli_check_output(args, cli_value(args, "out"), err));
    tw_model *model;
    TW_TRY(cli_read_model(args, &model, err));
    char *declaration = NULL;
    tw_status status = replace_part(model, args, &declaration, err);
    if (status == TW_OK)
        status = cli_check_cancelled(err);
    if (status == TW_OK)
        status = write_with_ranges(model, args->operands[0], cli_value(args, "out"), err);
    tw_model_free(model);
    if (status == TW_OK)
        cli_print(declaration);
    else
        tw_free(declaration);
    return status;
}

static const cli_group group = {
    "Options",
    (const cli_option[]){
        CLI_OUT_OPTION("the model with the custom op"),
        {.name = "function",
         .value = "NAME",
         .help = "the C function, and any constants for it, as in 'attention<8, 32>'",
         .required = true},
        {.name = "match", .value = "REGEX", .help = "replace the nodes whose names start so"},
        {.name = "from", .value = "TENSOR", .help = "start here (the model's inputs)"},
        {.name = "to", .value = "TENSOR", .help = "end here (the model's outputs)"},
        {.name = "scratch", .value = "SIZE", .help = "L2 for the function (a quarter, up to 1MB)"},
        CLI_INPUT_SHAPE_OPTION,
        {0}}};

const cli_command cli_replace_command = {
    .name = "replace",
    .operand = "MODEL",
    .summary = "make a part of a model a custom op",
    .details = "Replaces the part that `extract` would cut out with one call to a C function, and "
               "prints that function's declaration. --match, --from and --to may repeat. Give the "
               "function's file to `run` or `compile` with --kernel.",
    .groups = {&group},
    .run = replace};

/* tilewright replace: makes a part of a model a call to the user's C function. */
#include "cli/job.h"

#include "base/drafts.h"
#include "base/file.h"

#include <stdlib.h>
#include <unistd.h>

/* Tensors keep their names, so a quantized model's ranges go along as they are. */
static tw_status draft_files(const tw_model *model, const cli_args *args, tw_drafts *drafts,
                             tw_error *err)
{
    const char *out = cli_value(args, "out"), *draft;
    TW_TRY(cli_check_cancelled(err));
    TW_TRY(tw_drafts_add(drafts, out, &draft, err));
    TW_TRY(tw_model_write(model, draft, err));
    const char *old_ranges = tw_arena_printf(args->arena, "%s.tranges", args->operands[0]);
    if (access(old_ranges, F_OK) != 0 || tw_is_stream(out))
        return TW_OK;
    TW_TRY(tw_drafts_add(drafts, tw_arena_printf(args->arena, "%s.tranges", out), &draft, err));
    tw_bytes ranges;
    TW_TRY(tw_read_file(old_ranges, INT_MAX, &ranges, err));
    tw_status status = tw_write_file(draft, ranges.data, ranges.size, err);
    free(ranges.data);
    return status;
}

static tw_status replace(const cli_args *args, tw_error *err)
{
    cli_cut cut;
    TW_TRY(cli_read_cut(args, &cut, err));
    TW_TRY(cli_check_output(args, cli_value(args, "out"), err));
    CLI_OWNED(tw_model, model);
    TW_TRY(cli_read_model(args, &model, err));
    const char *function = cli_value(args, "function"), *scratch = cli_value(args, "scratch");
    char *declaration;
    if (cut.match.count)
        TW_TRY(tw_model_replace_matching(model, cut.match.items, cut.match.count, function, scratch,
                                         &declaration, err));
    else
        TW_TRY(tw_model_replace_between(model, cut.from.items, cut.from.count, cut.to.items,
                                        cut.to.count, function, scratch, &declaration, err));
    tw_drafts drafts = {0};
    tw_status status = tw_drafts_finish(&drafts, draft_files(model, args, &drafts, err), err);
    if (status == TW_OK)
        cli_print(declaration);
    else
        tw_free(declaration);
    return status;
}

static const cli_group group = {
    "Options", TW_TOPIC_SHAPES,
    CLI_OPTIONS(CLI_OUT_OPTION("FILE", "the model with the custom op"),
                {"function", "NAME",
                 "the C function, and any constants for it, as in 'attention<8, 32>'",
                 .flags = TW_OPTION_REQUIRED},
                {"scratch", "SIZE", .help = "L2 for the function (a quarter, up to 1MB)"})};

const cli_command cli_replace_command = {
    .name = "replace",
    .operand = "MODEL",
    .summary = "make a part of a model a custom op",
    .details = "Replaces the part that `extract` would cut out with one call to a C function, and "
               "prints that function's declaration. Give the function's file to `run`, `compile`, "
               "`eval` or `sweep` with --kernel.",
    .groups = {&cli_cut_group, &group},
    .run = replace};

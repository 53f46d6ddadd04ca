/* tilewright extract: cuts out a part for the device, and what the host runs around it. */
#include "cli/job.h"

#include "base/drafts.h"

#include <stdlib.h>
#include <string.h>

enum { BEFORE, PART, REST, PIECE_COUNT };
static const char *const piece_flags[PIECE_COUNT] = {"before", "out", "rest"};

static tw_status check_flags(const cli_args *args, tw_error *err)
{
    if (!cli_value(args, "match") == !(cli_value(args, "from") || cli_value(args, "to")))
        return tw_fail(err, TW_ERROR_INPUT, "give either --match, or --from and --to");
    for (int i = 0; i < PIECE_COUNT; i++) {
        const char *path = cli_value(args, piece_flags[i]);
        if (path)
            TW_TRY(cli_check_output(args, path, err));
        for (int j = 0; path && j < i; j++)
            if (cli_value(args, piece_flags[j]) &&
                tw_same_file(path, cli_value(args, piece_flags[j])))
                return tw_fail(err, TW_ERROR_INPUT, "--%s and --%s are the same file",
                               piece_flags[j], piece_flags[i]);
    }
    return TW_OK;
}

static tw_status cut(tw_model *model, const cli_args *args, tw_model **pieces, tw_error *err)
{
    const char **names = calloc(args->setting_count, sizeof *names);
    if (!names)
        return tw_out_of_memory(err);
    tw_status status;
    if (cli_value(args, "match")) {
        status = tw_model_extract_matching(model, names, cli_values(args, "match", names),
                                           &pieces[BEFORE], &pieces[PART], &pieces[REST], err);
    } else {
        int from = cli_values(args, "from", names), to = cli_values(args, "to", names + from);
        status = tw_model_extract_between(model, names, from, names + from, to, &pieces[BEFORE],
                                          &pieces[PART], &pieces[REST], err);
    }
    free(names);
    return status;
}

static tw_status draft_pieces(const cli_args *args, tw_model *const *pieces, tw_drafts *drafts,
                              tw_error *err)
{
    for (int i = 0; i < PIECE_COUNT; i++) {
        const char *path = cli_value(args, piece_flags[i]), *draft;
        if (path && !pieces[i])
            tw_warn(&cli_observer, "%s is not written: nothing comes %s the part", path,
                    i == BEFORE ? "before" : "after");
        if (path && pieces[i]) {
            TW_TRY(tw_drafts_add(drafts, path, &draft, err));
            TW_TRY(tw_model_write(pieces[i], draft, err));
        }
    }
    return cli_check_cancelled(err);
}

static tw_status extract(const cli_args *args, tw_error *err)
{
    tw_model *model, *pieces[PIECE_COUNT] = {0};
    TW_TRY(check_flags(args, err));
    TW_TRY(cli_read_model(args, &model, err));
    tw_status status = cut(model, args, pieces, err);
    tw_model_free(model);
    tw_drafts drafts = {0};
    if (status == TW_OK)
        status = tw_drafts_finish(&drafts, draft_pieces(args, pieces, &drafts, err), err);
    for (int i = 0; i < PIECE_COUNT; i++)
        tw_model_free(pieces[i]);
    return status;
}

static const cli_group group = {
    "Options",
    (const cli_option[]){
        CLI_OUT_OPTION("the part"),
        {.name = "match", .value = "REGEX", .help = "take the nodes whose names start so"},
        {.name = "from", .value = "TENSOR", .help = "start here (the model's inputs)"},
        {.name = "to", .value = "TENSOR", .help = "end here (the model's outputs)"},
        {.name = "before", .value = "FILE", .help = "also write what computes the part's inputs"},
        {.name = "rest", .value = "FILE", .help = "also write what computes the other outputs"},
        CLI_INPUT_SHAPE_OPTION,
        {0}}};

const cli_command cli_extract_command = {
    .name = "extract",
    .operand = "MODEL",
    .summary = "cut a part out of a model",
    .details =
        "Cuts out the nodes that match, or those between tensors. --match, --from and --to "
        "may repeat. Run in order and fed by name, the pieces give the outputs of the whole.",
    .groups = {&group},
    .run = extract};

/* tilewright extract: cuts out a part for the device, and what the host runs around it. */
#include "cli/job.h"

#include "base/drafts.h"

enum { BEFORE, PART, REST, PIECE_COUNT };
static const char *const piece_flags[PIECE_COUNT] = {"before", "out", "rest"};

static tw_status check_outputs(const cli_args *args, tw_error *err)
{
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
    cli_cut cut;
    TW_TRY(cli_read_cut(args, &cut, err));
    TW_TRY(check_outputs(args, err));
    CLI_OWNED(tw_model, model);
    CLI_OWNED(tw_model, before);
    CLI_OWNED(tw_model, part);
    CLI_OWNED(tw_model, rest);
    TW_TRY(cli_read_model(args, &model, err));
    if (cut.match.count)
        TW_TRY(tw_model_extract_matching(model, cut.match.items, cut.match.count, &before, &part,
                                         &rest, err));
    else
        TW_TRY(tw_model_extract_between(model, cut.from.items, cut.from.count, cut.to.items,
                                        cut.to.count, &before, &part, &rest, err));
    tw_model *const pieces[PIECE_COUNT] = {before, part, rest};
    tw_drafts drafts = {0};
    return tw_drafts_finish(&drafts, draft_pieces(args, pieces, &drafts, err), err);
}

static const cli_group group = {
    "Options", TW_TOPIC_SHAPES,
    CLI_OPTIONS(CLI_OUT_OPTION("FILE", "the part"),
                {"before", "FILE", .help = "also write what computes the part's inputs"},
                {"rest", "FILE", .help = "also write what computes the other outputs"})};

const cli_command cli_extract_command = {
    .name = "extract",
    .operand = "MODEL",
    .summary = "cut a part out of a model",
    .details = "Cuts out the nodes that match, or those between tensors. Run in order and fed by "
               "name, the pieces give the outputs of the whole.",
    .groups = {&cli_cut_group, &group},
    .run = extract};

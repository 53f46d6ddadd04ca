/* tilewright report: run folders as a page for a browser. */
#include "cli/job.h"

#include "base/drafts.h"
#include "base/file.h"

#include <string.h>

static tw_status report(const cli_args *args, tw_error *err)
{
    const char *out = cli_value(args, "out");
    if (args->operand_count > 2)
        return tw_fail(err, TW_ERROR_INPUT, "give one run folder, or two to compare");
    TW_TRY(cli_check_output(args, out, err));
    for (int i = 0; i < args->operand_count; i++)
        if (tw_same_file(out, tw_path_join(args->operands[i], TW_REPORT_FILE).text))
            return tw_fail(err, TW_ERROR_INPUT, "%s would be overwritten: choose another output",
                           out);
    char *html;
    TW_TRY(tw_report_html(args->operands[0], args->operand_count == 2 ? args->operands[1] : NULL,
                          &html, err));
    tw_status status = tw_write_file(out, html, strlen(html), err);
    tw_free(html);
    return status;
}

static const cli_group group = {"Output", CLI_OPTIONS(CLI_OUT_OPTION("FILE", "the page"))};

const cli_command cli_report_command = {
    .name = "report",
    .operand = "RUN...",
    .summary = "show where a run's time went, or how two differ, in HTML",
    .details =
        "Writes one HTML file that works offline, from one run folder or two: the summary, a "
        "sortable table of layers, a roofline, L2 use over time, and each layer's C.",
    .groups = {&group},
    .run = report};

/* tilewright measure: one point of a sweep, in a process of its own. Sweeps start it. */
#include "cli/job.h"

#include <stdio.h>

static bool keep_going(void *context, const char *stage, uint64_t done, uint64_t total)
{
    (void)context, (void)stage, (void)done, (void)total;
    tw_error interrupted;
    return cli_check_cancelled(&interrupted) == TW_OK;
}

static tw_status measure(const cli_args *args, tw_error *err)
{
    char *record;
    TW_TRY(tw_sweep_measure(args->operands[0], cli_value(args, "hardware"),
                            &(tw_observer){.progress = keep_going}, &record, err));
    printf("%s %s\n", cli_value(args, "point"), record);
    tw_free(record);
    return TW_OK;
}

static const cli_group group = {
    "Options", CLI_OPTIONS({"point", "N", "printed before the record", .flags = TW_OPTION_REQUIRED},
                           {"hardware", "JSON", "as in a report", .flags = TW_OPTION_REQUIRED})};

const cli_command cli_measure_command = {
    .name = "measure",
    .operand = "MODEL",
    .details = "Prints the record of one point of a sweep. This is for sweeps' own use, and may "
               "change between releases.",
    .groups = {&group},
    .run = measure};

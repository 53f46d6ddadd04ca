/* tilewright sweep: models on every combination of the hardware flags' values. */
#include "cli/job.h"
#include "cli/workers.h"

#include <omp.h>

/* The hardware flags are lists here, so they make a group that cli_open_job leaves alone. */
static const cli_group lists_group = {"Hardware (each but --hw takes a list: --ocm-size 2MB,4MB)",
                                      TW_TOPIC_HARDWARE, CLI_OPTIONS(CLI_HW_OPTION)};

static tw_status run_sweep(const cli_args *args, tw_error *err)
{
    double min_fps = 0, processes = omp_get_num_procs();
    TW_TRY(cli_positive_number(args, "min-fps", &min_fps, err));
    CLI_OWNED(tw_hardware, base);
    CLI_OWNED(tw_sweep, sweep);
    TW_TRY(tw_hardware_new(&base, err));
    TW_TRY(cli_load_hardware(args, &lists_group, base, err));
    TW_TRY(tw_sweep_new(cli_value(args, "out"), base, &sweep, err));
    for (int i = 0; i < args->setting_count; i++) {
        const cli_setting *flag = &args->settings[i];
        if (flag->option->topic == TW_TOPIC_HARDWARE)
            TW_TRY(tw_sweep_vary(sweep, flag->option->name, flag->value, err));
    }
    for (int i = 0; i < args->operand_count; i++) {
        CLI_OWNED(tw_job, job);
        TW_TRY(cli_open_job(args, args->operands[i], &job, err));
        TW_TRY(cli_calibrate(job, args, err));
        TW_TRY(tw_job_fix(job, err));
        TW_TRY(tw_job_warn_unused(job, err));
        TW_TRY(tw_sweep_add(sweep, job, err));
    }
    TW_TRY(cli_positive_number(args, "threads", &processes, err));
    TW_TRY(
        cli_measure_points(sweep, (int)processes, cli_value(args, "scheduler"), args->arena, err));
    char *summary;
    TW_TRY(tw_sweep_finish(sweep, min_fps, cli_format(args), &summary, err));
    cli_print(summary);
    return TW_OK;
}

static const cli_group sweep_group = {
    "Sweep", TW_TOPIC_COMPILER | TW_TOPIC_SIMULATOR | TW_TOPIC_POWER,
    CLI_OPTIONS(CLI_OUT_OPTION("DIR", "gets sweep.csv, sweep.json and pareto.svg"),
                {"min-fps", "FPS", .help = "name the smallest hardware that reaches it"},
                {"scheduler", "ADDRESS", .help = "measure on the workers of a Dask cluster"},
                {"json", .help = "print sweep.json instead of text"})};

const cli_command cli_sweep_command = {
    .name = "sweep",
    .operand = "MODEL...",
    .summary = "compile and simulate models on many kinds of hardware",
    .details = "Quantizes each model once, then compiles and simulates it on every combination of "
               "the hardware flags' values. Each point is kept as it arrives: the same command "
               "again does only what is left.",
    .groups = {&sweep_group, &lists_group, CLI_QUANTIZER_GROUPS, &cli_mode_group, &cli_host_group},
    .run = run_sweep};

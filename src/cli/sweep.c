/* tilewright sweep: models on every combination of the hardware flags' values. */
#include "cli/language.h"
#include "cli/workers.h"

#include <omp.h>
#include <string.h>

/* The hardware flags are lists here, so they make a group that cli_open_job leaves alone. */
static const cli_group lists_group = {
    "Hardware (each but --hw takes a list: --ocm-size 2MB,4MB)", TW_TOPIC_HARDWARE,
    CLI_OPTIONS(CLI_HW_OPTION, {"vary", "KEY=LIST", "any setting of --hw, as in ecc=false,true",
                                .flags = TW_OPTION_REPEATS})};

static tw_status vary(tw_sweep *sweep, const char *text, tw_arena *arena, tw_error *err)
{
    const char *list = strchr(text, '=');
    if (!list)
        return tw_fail(err, TW_ERROR_INPUT, "--vary: expected KEY=LIST, not '%s'", text);
    const char *key = text + strspn(text, " -");
    key = tw_arena_printf(arena, "%.*s", (int)strcspn(key, " ="), key);
    return tw_sweep_vary(sweep, key, list + 1, err);
}

/* One rate stands for every model's. */
static tw_status set_rates(tw_sweep *sweep, const cli_args *args, const char *list, tw_error *err)
{
    double *rates = NULL;
    int count = 0;
    for (const char *rest = list; rest; rest = *rest ? rest + 1 : NULL) {
        rest = tw_scan_real(rest, TW_PUSH(args->arena, rates, count));
        if (!rest || (*rest && *rest != ','))
            return tw_fail(err, TW_ERROR_INPUT, "--rates: expected numbers as in 30,15, not '%s'",
                           list);
    }
    if (count != 1 && count != args->operand_count)
        return tw_fail(err, TW_ERROR_INPUT, "--rates: %d rates do not suit %d model%s", count,
                       args->operand_count, args->operand_count == 1 ? "" : "s");
    for (double first = rates[0]; count < args->operand_count;)
        *TW_PUSH(args->arena, rates, count) = first;
    return tw_sweep_set_rates(sweep, rates, count, cli_value(args, "own-cores") != NULL, err);
}

static tw_status set_workload(tw_sweep *sweep, const cli_args *args, tw_error *err)
{
    double max_mw = 0, max_mm2 = 0;
    TW_TRY(cli_positive_number(args, "max-mw", &max_mw, err));
    TW_TRY(cli_positive_number(args, "max-mm2", &max_mm2, err));
    if (cli_value(args, "rates"))
        TW_TRY(set_rates(sweep, args, cli_value(args, "rates"), err));
    else if (cli_value(args, "own-cores"))
        return tw_fail(err, TW_ERROR_INPUT, "--own-cores needs --rates");
    return tw_sweep_set_limits(sweep, max_mw, max_mm2, err);
}

static tw_status add_models(tw_sweep *sweep, const cli_args *args, tw_error *err)
{
    bool has_language_model = false;
    for (int i = 0; i < args->operand_count; i++) {
        CLI_OWNED(tw_job, job);
        if (cli_is_language_model(args->operands[i])) {
            has_language_model = true;
            TW_TRY(cli_open_token_job(args, args->operands[i], &job, err));
        } else {
            TW_TRY(cli_open_job(args, args->operands[i], &job, err));
            TW_TRY(cli_calibrate(job, args, err));
        }
        TW_TRY(tw_job_fix(job, err));
        TW_TRY(tw_job_warn_unused(job, err));
        TW_TRY(tw_sweep_add(sweep, job, err));
    }
    if (!has_language_model)
        cli_warn_unused(args, "context", "it is for a language model");
    return TW_OK;
}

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
        else if (!strcmp(flag->option->name, "vary"))
            TW_TRY(vary(sweep, flag->value, args->arena, err));
    }
    TW_TRY(set_workload(sweep, args, err));
    TW_TRY(add_models(sweep, args, err));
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
    CLI_OPTIONS(
        CLI_OUT_OPTION("DIR", "gets sweep.html, sweep.json, sweep.csv and plots"),
        {"min-fps", "FPS",
         .help = "name the smallest hardware on which each model alone reaches it"},
        {"rates", "FPS,...", .help = "each model's frame rate, when they share one chip"},
        {"own-cores", .help = "divide the cores among the models, which otherwise take turns"},
        {"max-mw", "MW", .help = "the most average power of that chip and its memory"},
        {"max-mm2", "MM2", .help = "its largest area"}, CLI_CONTEXT_OPTION,
        {"scheduler", "ADDRESS", .help = "measure on the workers of a Dask cluster"},
        {"json", .help = "print sweep.json instead of text"})};

const cli_command cli_sweep_command = {
    .name = "sweep",
    .operand = "MODEL...",
    .summary = "compile and simulate models on many kinds of hardware",
    .details = "Quantizes each model once, then compiles and simulates it on every combination of "
               "the hardware flags' values. Each point is kept as it arrives: the same command "
               "again does only what is left.\n\nA language model's folder stands for one token at "
               "the end of --context, so its frames are tokens.",
    .groups = {&sweep_group, &lists_group, CLI_QUANTIZER_GROUPS, &cli_mode_group, &cli_host_group},
    .run = run_sweep};

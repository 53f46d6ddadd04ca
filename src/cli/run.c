/* tilewright run: the steps that remain, a simulation, the run folder and the report. */
#include "cli/job.h"

#include "base/drafts.h"
#include "base/file.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

/* The samples of --input, or one of noise. */
typedef struct given_samples {
    tw_sample **items;
    int count;
} given_samples;

static void free_samples(const given_samples *samples)
{
    for (int i = 0; i < samples->count; i++)
        tw_sample_free(samples->items[i]);
}

/* "NAME=FILE" when NAME is an input's: names and paths may both have '=' in them. */
static tw_status split_input(const tw_job *job, const char *text, const char **name,
                             const char **path, tw_error *err)
{
    *name = NULL;
    *path = text;
    const tw_io *input;
    for (int i = 0; (input = tw_job_input(job, i)); i++) {
        size_t length = strlen(tw_io_name(input));
        if (!strncmp(text, tw_io_name(input), length) && text[length] == '=' &&
            text + length >= *path) {
            *name = tw_io_name(input);
            *path = text + length + 1;
        }
    }
    const char *equals = strchr(text, '=');
    if (!*name && equals && access(text, F_OK) != 0 && tw_job_input(job, 0))
        return tw_fail(err, TW_ERROR_INPUT,
                       "--input %s: there is no such file, and the model has no input '%.*s' (its "
                       "first is '%s')",
                       text, (int)(equals - text), text, tw_io_name(tw_job_input(job, 0)));
    return TW_OK;
}

/* Several files for a model's only input are a batch. */
static tw_status load_samples(const tw_job *job, const cli_args *args, given_samples *samples,
                              tw_error *err)
{
    cli_list files = cli_values(args, "input");
    if (files.count == 0) {
        TW_TRY(tw_sample_new(job, TW_PUSH(args->arena, samples->items, samples->count), err));
        return tw_sample_noise(samples->items[0], err);
    }
    const char **names = TW_NEW(args->arena, const char *, files.count);
    for (int i = 0; i < files.count; i++)
        TW_TRY(split_input(job, files.items[i], &names[i], &files.items[i], err));
    int files_each = tw_job_input(job, 1) ? files.count : 1;
    for (int first = 0; first < files.count; first += files_each) {
        tw_sample **sample = TW_PUSH(args->arena, samples->items, samples->count);
        TW_TRY(tw_sample_new(job, sample, err));
        TW_TRY(tw_sample_load(*sample, names + first, files.items + first, files_each, err));
    }
    return TW_OK;
}

/* Reads the inputs and, unless --calibrate names others, calibrates a float model on them. */
static tw_status start_run(tw_job *job, const cli_args *args, tw_run **run, tw_error *err)
{
    bool on_inputs = !cli_value(args, "calibrate") && tw_job_has(job, TW_STAGE_FLOAT);
    const char *batch = cli_value(args, "batch");
    if (batch) {
        TW_TRY(tw_run_new_folder(job, batch, run, err));
        return on_inputs ? tw_job_calibrate_folder(job, batch, err) : cli_calibrate(job, args, err);
    }
    given_samples given __attribute__((cleanup(free_samples))) = {0};
    TW_TRY(load_samples(job, args, &given, err));
    const tw_sample *const *samples = (const tw_sample *const *)given.items;
    TW_TRY(tw_run_new_batch(job, samples, given.count, run, err));
    if (on_inputs && cli_value(args, "input"))
        return tw_job_calibrate_samples(job, samples, given.count, err);
    return cli_calibrate(job, args, err);
}

static const char *run_folder(const cli_args *args)
{
    if (cli_value(args, "out"))
        return cli_value(args, "out");
    const char *name = basename(args->operands[0]);
    const char *suffix = strrchr(name + strspn(name, "."), '.'); /* leading dots start none */
    size_t length = suffix ? (size_t)(suffix - name) : strlen(name);
    return tw_arena_printf(args->arena, "tilewright-runs/%.*s", (int)length, name);
}

static tw_status publish(const tw_run *run, const cli_args *args, const char *folder, tw_error *err)
{
    TW_TRY(tw_run_save(run, folder, err));
    if (cli_value(args, "json")) {
        tw_bytes file;
        TW_TRY(tw_read_file(tw_path_join(folder, TW_REPORT_FILE).text, INT32_MAX, &file, err));
        cli_print((char *)file.data);
        return TW_OK;
    }
    char *report;
    TW_TRY(tw_run_report(run, TW_FORMAT_TEXT, &report, err));
    cli_print(report);
    cli_message("run folder", folder);
    return TW_OK;
}

static tw_status warn_unused(const tw_job *job, const cli_args *args, tw_error *err)
{
    if (!tw_job_has(job, TW_STAGE_QUANTIZED))
        cli_warn_unused(args, "no-compare", "there is no float or quantized model to compare with");
    if (!cli_value(args, "check") && cli_value(args, "kernel"))
        cli_warn_unused(args, "min-snr", "only --check measures custom ops");
    return tw_job_warn_unused(job, err);
}

static tw_status run_model(const cli_args *args, tw_error *err)
{
    if (cli_value(args, "batch") && cli_value(args, "input"))
        return tw_fail(err, TW_ERROR_INPUT, "give --input or --batch, but not both");
    double max_cycles = INFINITY;
    TW_TRY(cli_positive_number(args, "max-cycles", &max_cycles, err));
    const char *folder = run_folder(args);
    CLI_OWNED(tw_job, job);
    CLI_OWNED(tw_run, run);
    TW_TRY(cli_open_job(args, args->operands[0], &job, err));
    TW_TRY(tw_job_check_folder(job, folder, err));
    TW_TRY(start_run(job, args, &run, err));
    TW_TRY(tw_job_compile(job, err));
    TW_TRY(warn_unused(job, args, err));
    /* Noise says nothing of accuracy, so the calibration samples stand in for it. */
    if (!cli_value(args, "input") && !cli_value(args, "batch") && !cli_value(args, "no-compare"))
        TW_TRY(tw_job_check_accuracy(job, err));
    for (tw_stage stage = TW_STAGE_FLOAT; stage < TW_STAGE_FIXED; stage++)
        if (tw_job_has(job, stage) && !cli_value(args, "no-compare"))
            TW_TRY(tw_run_evaluate(run, stage, err));

    /* A run that fails its check is saved all the same: that is how to find out why. */
    tw_status verdict = cli_value(args, "check") ? tw_run_check(run, err)
                                                 : tw_run_evaluate(run, TW_STAGE_COMPILED, err);
    if (verdict != TW_OK && verdict != TW_ERROR_CHECK)
        return verdict;
    TW_TRY(publish(run, args, folder, err));
    if (verdict == TW_OK && (double)tw_run_cycles(run) > max_cycles)
        return tw_fail(err, TW_ERROR_CHECK, "--max-cycles: %llu cycles is over the limit of %.0f",
                       (unsigned long long)tw_run_cycles(run), max_cycles);
    return verdict;
}

static const cli_group run_group = {
    "Run", TW_TOPIC_COMPILER | TW_TOPIC_SIMULATOR | TW_TOPIC_POWER | TW_TOPIC_RUN,
    CLI_OPTIONS(
        {"input", "[NAME=]FILE",
         "an image, .npy or .npz file; several for a model's only input are a batch",
         .letter = 'i'},
        {"batch", "DIR", .help = "run every sample in a folder or stacked array"},
        {"out", "DIR", "the run folder (tilewright-runs/MODEL)", .letter = 'o'},
        {"check",
         .help = "check each layer's fixed point and the program's bits, and watch for DMA races"},
        {"json", .help = "print report.json instead of text"},
        {"no-compare", .help = "skip the error against the float and INT8 models"},
        {"max-cycles", "N", .help = "exit with 1 if the run takes more"})};

const cli_command cli_run_command = {
    .name = "run",
    .operand = "MODEL",
    .summary = "compile and simulate a model, and report what it costs",
    .details = "Takes a float, quantized, fixed-point or compiled model through the steps that "
               "remain, simulates it, writes a run folder and prints a report.\n\n"
               "Without --calibrate a float model is calibrated on its inputs. Without inputs it "
               "gets seeded noise: cycles are then right, and accuracy figures mean nothing.",
    .groups = {&run_group, CLI_QUANTIZER_GROUPS, &cli_hardware_group, &cli_mode_group,
               &cli_host_group},
    .run = run_model};

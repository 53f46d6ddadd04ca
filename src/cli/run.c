/* tilewright run: the steps that remain, a simulation, the run folder and the report. */
#include "cli/job.h"

#include "base/arena.h"
#include "base/drafts.h"
#include "base/file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct session {
    tw_arena arena;
    tw_sample **samples;
    int sample_count;
    tw_run *run;
    double max_cycles;
} session;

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
static tw_status load_samples(session *s, const tw_job *job, const cli_args *args, tw_error *err)
{
    const char **names = TW_NEW(&s->arena, const char *, args->setting_count);
    const char **paths = TW_NEW(&s->arena, const char *, args->setting_count);
    s->samples = TW_NEW(&s->arena, tw_sample *, args->setting_count + 1);
    if (!names || !paths || !s->samples)
        return tw_out_of_memory(err);
    int count = 0;
    for (int i = 0; i < args->setting_count; i++) {
        if (!strcmp(args->settings[i].name, "input")) {
            TW_TRY(split_input(job, args->settings[i].value, &names[count], &paths[count], err));
            count++;
        }
    }
    int step = tw_job_input(job, 1) || count == 0 ? count : 1;
    for (int first = 0; first < count || !s->sample_count; first += step) {
        TW_TRY(tw_sample_new(job, &s->samples[s->sample_count], err));
        tw_sample *sample = s->samples[s->sample_count++];
        TW_TRY(count ? tw_sample_load(sample, names + first, paths + first, step, err)
                     : tw_sample_noise(sample, err));
    }
    return TW_OK;
}

static tw_status start_run(session *s, const tw_job *job, const cli_args *args, tw_error *err)
{
    if (cli_value(args, "batch"))
        return tw_run_new_folder(job, cli_value(args, "batch"), &s->run, err);
    TW_TRY(load_samples(s, job, args, err));
    return tw_run_new_batch(job, (const tw_sample *const *)s->samples, s->sample_count, &s->run,
                            err);
}

static tw_status calibrate(const session *s, tw_job *job, const cli_args *args, tw_error *err)
{
    if (cli_value(args, "calibrate") || !tw_job_has(job, TW_STAGE_FLOAT))
        return cli_calibrate(job, args, err);
    if (cli_value(args, "batch"))
        return tw_job_calibrate_folder(job, cli_value(args, "batch"), err);
    if (cli_value(args, "input"))
        return tw_job_calibrate_samples(job, (const tw_sample *const *)s->samples, s->sample_count,
                                        err);
    return TW_OK;
}

static tw_path run_folder(const cli_args *args)
{
    tw_path folder;
    const char *name = basename(args->operands[0]), *dot = strrchr(name, '.');
    if (cli_value(args, "out"))
        snprintf(folder.text, sizeof folder.text, "%s", cli_value(args, "out"));
    else
        snprintf(folder.text, sizeof folder.text, "tilewright-runs/%.*s",
                 (int)(dot && dot > name + strspn(name, ".") ? (size_t)(dot - name) : strlen(name)),
                 name);
    return folder;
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

static tw_status run_job(tw_job *job, const cli_args *args, void *context, tw_error *err)
{
    session *s = context;
    tw_path folder = run_folder(args);
    TW_TRY(tw_job_check_folder(job, folder.text, err));
    TW_TRY(start_run(s, job, args, err));
    TW_TRY(calibrate(s, job, args, err));
    TW_TRY(tw_job_compile(job, err));
    for (tw_stage stage = TW_STAGE_FLOAT; stage < TW_STAGE_FIXED; stage++)
        if (tw_job_has(job, stage) && !cli_value(args, "no-compare"))
            TW_TRY(tw_run_evaluate(s->run, stage, err));

    /* A run that fails its check is saved all the same: that is how to find out why. */
    tw_status verdict = cli_value(args, "check") ? tw_run_check(s->run, err)
                                                 : tw_run_evaluate(s->run, TW_STAGE_COMPILED, err);
    if (verdict != TW_OK && verdict != TW_ERROR_CHECK)
        return verdict;
    TW_TRY(publish(s->run, args, folder.text, err));
    if (verdict == TW_OK && s->max_cycles && (double)tw_run_cycles(s->run) > s->max_cycles)
        return tw_fail(err, TW_ERROR_CHECK, "--max-cycles: %llu cycles is over the limit of %.0f",
                       (unsigned long long)tw_run_cycles(s->run), s->max_cycles);
    return verdict;
}

/* Samples and runs must go before their job does. */
static tw_status run_and_release(tw_job *job, const cli_args *args, void *context, tw_error *err)
{
    session *s = context;
    tw_status status = run_job(job, args, s, err);
    tw_run_free(s->run);
    for (int i = 0; i < s->sample_count; i++)
        tw_sample_free(s->samples[i]);
    tw_arena_free(&s->arena);
    return status;
}

static tw_status run(const cli_args *args, tw_error *err)
{
    if (cli_value(args, "batch") && cli_value(args, "input"))
        return tw_fail(err, TW_ERROR_INPUT, "give --input or --batch, but not both");
    session s = {0};
    TW_TRY(cli_positive_number(args, "max-cycles", &s.max_cycles, err));
    return cli_with_job(args, args->operands[0], run_and_release, &s, err);
}

static const cli_group run_group = {
    "Run",
    (const cli_option[]){
        {.name = "input",
         .value = "[NAME=]FILE",
         .help = "an image, .npy or .npz file; several for a model's only input are a batch",
         .letter = 'i'},
        {.name = "batch", .value = "DIR", .help = "run every sample in a folder or stacked array"},
        {.name = "out",
         .value = "DIR",
         .help = "the run folder (tilewright-runs/MODEL)",
         .letter = 'o'},
        {.name = "check", .help = "compare with the reference evaluation, and watch for DMA races"},
        {.name = "min-snr", .value = "DB", .help = "what --check demands of a custom op (25)"},
        {.name = "json", .help = "print report.json instead of text"},
        {.name = "no-compare", .help = "skip the error against the float and INT8 models"},
        {.name = "max-cycles", .value = "N", .help = "exit with 1 if the run takes more"},
        {.name = "cycle-limit", .value = "N", .help = "stop the simulation, as a fault, after N"},
        {.name = "trace", .help = "write trace.json, a timeline for Perfetto"},
        CLI_KERNEL_OPTION,
        {.name = "keep-assembly", .help = "write program.s"},
        {.name = "power-table",
         .value = "FILE",
         .help = "energies for the power estimate, as JSON"},
        {0}}};

const cli_command cli_run_command = {
    .name = "run",
    .operand = "MODEL",
    .summary = "compile and simulate a model, and report what it costs",
    .details = "Takes a float, quantized, fixed-point or compiled model through the steps that "
               "remain, simulates it, writes a run folder and prints a report.\n\n"
               "Without --calibrate a float model is calibrated on its inputs. Without inputs it "
               "gets seeded noise: cycles are then right, and accuracy figures mean nothing.",
    .groups = {&run_group, &cli_model_group, &cli_calibration_group, &cli_image_group,
               &cli_hardware_group, &cli_mode_group, &cli_host_group},
    .run = run};

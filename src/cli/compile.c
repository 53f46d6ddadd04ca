/* tilewright compile: a model to a device program. */
#include "cli/job.h"

#include "base/drafts.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

static tw_status draft_files(const tw_job *job, const cli_args *args, tw_drafts *drafts,
                             tw_error *err)
{
    const char *draft;
    TW_TRY(tw_drafts_add(drafts, cli_value(args, "out"), &draft, err));
    TW_TRY(tw_job_save(job, TW_ARTIFACT_PROGRAM, draft, err));
    if (cli_value(args, "source")) {
        TW_TRY(tw_drafts_add(drafts, cli_value(args, "source"), &draft, err));
        TW_TRY(tw_job_save(job, TW_ARTIFACT_SOURCE, draft, err));
    }
    return cli_check_cancelled(err);
}

static tw_status compile_job(tw_job *job, const cli_args *args, void *context, tw_error *err)
{
    (void)context;
    if (tw_job_has(job, TW_STAGE_COMPILED))
        return tw_fail(err, TW_ERROR_INPUT, "%s is compiled already", args->operands[0]);
    TW_TRY(cli_calibrate(job, args, err));
    TW_TRY(tw_job_compile(job, err));
    tw_drafts drafts = {0};
    TW_TRY(tw_drafts_finish(&drafts, draft_files(job, args, &drafts, err), err));
    if (tw_is_stream(cli_value(args, "out")))
        return TW_OK;
    char *report;
    TW_TRY(tw_job_report(job, cli_format(args), &report, err));
    cli_print(report);
    return TW_OK;
}

static tw_status export_job(tw_job *job, const cli_args *args, void *vlen, tw_error *err)
{
    if (!tw_job_has(job, TW_STAGE_COMPILED))
        TW_TRY(cli_calibrate(job, args, err));
    return tw_job_export_rvv(job, cli_value(args, "out"), *(int *)vlen, err);
}

static bool is_for_mesh_alone(const cli_setting *flag)
{
    if (flag->group == &cli_hardware_group)
        return strcmp(flag->name, "ocm-size") != 0 && strcmp(flag->name, "lrm-size") != 0;
    return !strcmp(flag->name, "source") || !strcmp(flag->name, "json") ||
           !strcmp(flag->name, "kernel");
}

static tw_status export_rvv(const cli_args *args, tw_error *err)
{
    for (int i = 0; i < args->setting_count; i++)
        if (is_for_mesh_alone(&args->settings[i]))
            return tw_fail(err, TW_ERROR_INPUT, "--%s does not go with --target rvv",
                           args->settings[i].name);
    const char *text = cli_value(args, "vlen");
    char *end = NULL;
    long bits = text ? strtol(text, &end, 10) : 128;
    if ((end && (end == text || *end)) || bits != (int)bits)
        return tw_fail(err, TW_ERROR_INPUT, "--vlen: '%s' is not a number of bits", text);
    return cli_with_job(args, args->operands[0], export_job, &(int){(int)bits}, err);
}

static tw_status compile(const cli_args *args, tw_error *err)
{
    const char *target = cli_value(args, "target");
    if (target && strcasecmp(target, "rvv") == 0)
        return export_rvv(args, err);
    if (target && strcasecmp(target, "mesh") != 0)
        return tw_fail(err, TW_ERROR_INPUT, "--target: '%s' is neither mesh nor rvv", target);
    if (cli_value(args, "vlen"))
        return tw_fail(err, TW_ERROR_INPUT, "--vlen needs --target rvv");
    const char *out = cli_value(args, "out"), *source = cli_value(args, "source");
    TW_TRY(cli_check_output(args, out, err));
    if (source)
        TW_TRY(cli_check_output(args, source, err));
    if (source && tw_same_file(source, out))
        return tw_fail(err, TW_ERROR_INPUT, "--out and --source are the same file");
    return cli_with_job(args, args->operands[0], compile_job, NULL, err);
}

static const cli_group group = {
    "Output",
    (const cli_option[]){
        CLI_OUT_OPTION("the program, an ELF file: NAME.qo"),
        {.name = "source", .value = "FILE", .help = "also write its C"},
        {.name = "target",
         .value = "NAME",
         .help = "mesh, or rvv for a folder of C for standard RISC-V vector cores (mesh)"},
        {.name = "vlen", .value = "BITS", .help = "with rvv, the least VLEN to run on (128)"},
        CLI_KERNEL_OPTION,
        CLI_JSON_OPTION,
        {0}}};

const cli_command cli_compile_command = {
    .name = "compile",
    .operand = "MODEL",
    .summary = "make a device program that carries its weights",
    .groups = {&group, &cli_model_group, &cli_calibration_group, &cli_image_group,
               &cli_hardware_group, &cli_mode_group, &cli_host_group},
    .run = compile};

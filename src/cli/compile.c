/* tilewright compile: a model to a device program. */
#include "cli/job.h"

#include "base/drafts.h"

#include <strings.h>

#define DEFAULT_VLEN "128"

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

static tw_status check_outputs(const cli_args *args, tw_error *err)
{
    const char *out = cli_value(args, "out"), *source = cli_value(args, "source");
    const char *pass = cli_value(args, "dump");
    if (pass && tw_check_pass(pass, err) != TW_OK)
        return tw_error_wrap(err, "--dump");
    if (pass && cli_value(args, "json"))
        return tw_fail(err, TW_ERROR_INPUT, "--json does not go with --dump");
    if (out)
        TW_TRY(cli_check_output(args, out, err));
    if (source)
        TW_TRY(cli_check_output(args, source, err));
    if (source && tw_same_file(source, out))
        return tw_fail(err, TW_ERROR_INPUT, "--out and --source are the same file");
    return TW_OK;
}

static tw_status compile_for_mesh(const cli_args *args, tw_error *err)
{
    if (cli_value(args, "vlen"))
        return tw_fail(err, TW_ERROR_INPUT, "--vlen needs --target rvv");
    TW_TRY(check_outputs(args, err));
    const char *out = cli_value(args, "out"), *pass = cli_value(args, "dump");
    CLI_OWNED(tw_job, job);
    TW_TRY(cli_open_job(args, args->operands[0], &job, err));
    if (tw_job_has(job, TW_STAGE_COMPILED))
        return tw_fail(err, TW_ERROR_INPUT, "%s is compiled already", args->operands[0]);
    TW_TRY(cli_calibrate(job, args, err));
    if (pass) {
        char *text;
        TW_TRY(tw_job_dump(job, pass, &text, err));
        cli_print(text);
    }
    if (!out)
        return tw_job_warn_unused(job, err);
    TW_TRY(tw_job_compile(job, err));
    TW_TRY(tw_job_warn_unused(job, err));
    tw_drafts drafts = {0};
    TW_TRY(tw_drafts_finish(&drafts, draft_files(job, args, &drafts, err), err));
    if (pass || tw_is_stream(out)) {
        cli_warn_unused(args, "json", "no report is printed when the program goes to a stream");
        return TW_OK;
    }
    char *report;
    TW_TRY(tw_job_report(job, cli_format(args), &report, err));
    cli_print(report);
    return TW_OK;
}

static bool is_for_mesh_alone(const tw_option *option)
{
    if (option->topic == TW_TOPIC_HARDWARE)
        return tw_choice_index(option->name, "ocm-size, lrm-size") < 0;
    return tw_choice_index(option->name, "source, dump, json, kernel, hw") >= 0;
}

static tw_status export_rvv(const cli_args *args, tw_error *err)
{
    for (int i = 0; i < args->setting_count; i++)
        if (is_for_mesh_alone(args->settings[i].option))
            return tw_fail(err, TW_ERROR_INPUT, "--%s does not go with --target rvv",
                           args->settings[i].option->name);
    static const tw_option bits = {.member_type = TW_MEMBER_INT, .unit = TW_UNIT_COUNT};
    const char *text = cli_value(args, "vlen");
    int vlen;
    if (tw_option_set(&bits, &vlen, text ? text : DEFAULT_VLEN, NULL, err) != TW_OK)
        return tw_fail(err, TW_ERROR_INPUT, "--vlen: '%s' is not a number of bits", text);
    CLI_OWNED(tw_job, job);
    TW_TRY(cli_open_job(args, args->operands[0], &job, err));
    TW_TRY(cli_calibrate(job, args, err));
    TW_TRY(tw_job_export_rvv(job, cli_value(args, "out"), vlen, err));
    return tw_job_warn_unused(job, err);
}

static tw_status compile(const cli_args *args, tw_error *err)
{
    bool only_dumps = cli_value(args, "dump") && !cli_value(args, "source");
    if (!cli_value(args, "out") && !only_dumps)
        return tw_fail(err, TW_ERROR_INPUT, "--out FILE is missing");
    const char *target = cli_value(args, "target");
    if (!target || strcasecmp(target, "mesh") == 0)
        return compile_for_mesh(args, err);
    if (strcasecmp(target, "rvv") == 0)
        return export_rvv(args, err);
    return tw_fail(err, TW_ERROR_INPUT, "--target: '%s' is neither mesh nor rvv", target);
}

static const cli_group group = {
    "Output", TW_TOPIC_COMPILER,
    CLI_OPTIONS({"out", "FILE", "the program, an ELF file: NAME.qo; only --dump can do without",
                 .letter = 'o'},
                {"source", "FILE", .help = "also write its C"},
                {"dump", "PASS", .help = "print what a pass of the compiler leaves, and no report"},
                {"target", "NAME",
                 "mesh, or rvv for a folder of C for standard RISC-V vector cores",
                 .preset = "mesh"},
                {"vlen", "BITS", "with rvv, the least VLEN to run on", .preset = DEFAULT_VLEN},
                CLI_JSON_OPTION)};

const cli_command cli_compile_command = {
    .name = "compile",
    .operand = "MODEL",
    .summary = "make a device program that carries its weights",
    .groups = {&group, CLI_QUANTIZER_GROUPS, &cli_hardware_group, &cli_mode_group, &cli_host_group},
    .run = compile};

/* What the commands that take a model through the pipeline share: their flags, and their job. */
#include "cli/job.h"

#include "base/drafts.h"

#include <cblas.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const cli_group cli_model_group = {
    "Model",
    (const cli_option[]){
        CLI_INPUT_SHAPE_OPTION,
        {.name = "tranges", .value = "FILE", .help = "a quantized model's ranges (MODEL.tranges)"},
        {0}}};

const cli_group cli_calibration_group = {
    "Calibration",
    (const cli_option[]){
        {.name = "calibrate",
         .value = "DIR",
         .help = "a folder of images, .npy or .npz files, or one such file"},
        {.name = "samples", .value = "N", .help = "use only the first N, in order of their paths"},
        {.name = "activations", .value = "KIND", .help = "asymmetric or symmetric (asymmetric)"},
        {.name = "range-method",
         .value = "NAME",
         .help = "least-error, min-max or percentile (least-error)"},
        {.name = "percentile", .value = "P", .help = "the percentile method, at P as in 99.99"},
        {.name = "weight-bits", .value = "N", .help = "8 or 4 (8)"},
        {.name = "weight-bits-match",
         .value = "REGEX",
         .help = "4 bits only for the nodes of these names"},
        {.name = "target-snr",
         .value = "DB",
         .help = "repair the worst layers until every output has this signal-to-noise"},
        {0}}};

const cli_group cli_image_group = {
    "Images (an element is (pixel * scale - mean) / std)",
    (const cli_option[]){
        {.name = "mean", .value = "R,G,B", .help = "or one number for all channels (0)"},
        {.name = "std", .value = "R,G,B", .help = "likewise (1)"},
        {.name = "pixel-scale", .value = "X", .help = "the scale (1/255)"},
        {.name = "bgr", .help = "the model takes blue first; so then do --mean and --std"},
        {.name = "fit",
         .value = "HOW",
         .help = "stretch, crop, letterbox, or crop:256 as torchvision does (stretch)"},
        {0}}};

const cli_group cli_mode_group = {
    "Modes for sizing a product (the report names them)",
    (const cli_option[]){
        {.name = "steady-state", .help = "weights that fit stay in L2 from frame to frame"},
        {.name = "io-bits", .value = "N", .help = "of real inputs and outputs: 32 or 8 (32)"},
        {0}}};

const cli_group cli_host_group = {
    "Host",
    (const cli_option[]){
        {.name = "threads", .value = "N", .help = "the most threads to use (one for each core)"},
        {.name = "no-cache", .help = "neither reuse nor keep quantized and compiled models"},
        {0}}};

/* Flags that the commands act on themselves. Every other flag of these groups is a setting. */
static bool is_setting(const cli_setting *flag)
{
    static const char *const settings_of_run[] = {"trace",         "power-table", "cycle-limit",
                                                  "keep-assembly", "kernel",      "min-snr"};
    for (size_t i = 0; i < sizeof settings_of_run / sizeof *settings_of_run; i++)
        if (!strcmp(flag->name, settings_of_run[i]))
            return true;
    return (flag->group == &cli_model_group || flag->group == &cli_calibration_group ||
            flag->group == &cli_image_group || flag->group == &cli_mode_group ||
            flag->group == &cli_host_group) &&
           strcmp(flag->name, "calibrate") != 0 && strcmp(flag->name, "no-cache") != 0;
}

static tw_status set_cache(tw_job *job, tw_error *err)
{
    const char *own = getenv("TILEWRIGHT_CACHE"), *xdg = getenv("XDG_CACHE_HOME");
    const char *home = getenv("HOME");
    if (own)
        return *own ? tw_job_set(job, "cache", own, err) : TW_OK;
    if (xdg && *xdg)
        return tw_job_set(job, "cache", tw_path_join(xdg, "tilewright").text, err);
    if (home && *home)
        return tw_job_set(job, "cache", tw_path_join(home, ".cache/tilewright").text, err);
    return TW_OK;
}

static tw_status apply_flags(tw_job *job, const cli_args *args, tw_error *err)
{
    for (int i = 0; i < args->setting_count; i++) {
        const cli_setting *flag = &args->settings[i];
        if (is_setting(flag))
            TW_TRY(tw_job_set(job, flag->name, flag->is_switch ? "true" : flag->value, err));
    }
    /* OpenBLAS has one pool for the whole process, which is not the library's to resize. */
    if (cli_value(args, "threads"))
        openblas_set_num_threads((int)strtol(cli_value(args, "threads"), NULL, 10));
    return cli_value(args, "no-cache") ? TW_OK : set_cache(job, err);
}

/* Flags apply on top of the default or, once a compiled model is loaded, of its hardware. */
static tw_status apply_hardware(tw_job *job, const cli_args *args, tw_error *err)
{
    tw_hardware *hw;
    TW_TRY(tw_hardware_new(&hw, err));
    tw_job_get_hardware(job, hw);
    tw_status status = cli_configure_hardware(args, hw, err);
    if (status == TW_OK)
        status = tw_job_set_hardware(job, hw, err);
    tw_hardware_free(hw);
    return status;
}

static tw_status load(tw_job *job, const cli_args *args, const char *model, tw_error *err)
{
    TW_TRY(apply_flags(job, args, err));
    TW_TRY(tw_job_load(job, model, err));
    return apply_hardware(job, args, err);
}

tw_status cli_with_job(const cli_args *args, const char *model, cli_job_body body, void *context,
                       tw_error *err)
{
    tw_job *job;
    TW_TRY(tw_job_new(&cli_observer, &job, err));
    tw_status status = load(job, args, model, err);
    if (status == TW_OK)
        status = body(job, args, context, err);
    tw_job_free(job);
    return status;
}

tw_status cli_calibrate(tw_job *job, const cli_args *args, tw_error *err)
{
    const char *folder = cli_value(args, "calibrate");
    return folder ? tw_job_calibrate_folder(job, folder, err) : TW_OK;
}

tw_status cli_check_output(const cli_args *args, const char *path, tw_error *err)
{
    for (int i = 0; i < args->operand_count; i++)
        if (tw_same_file(path, args->operands[i]))
            return tw_fail(err, TW_ERROR_INPUT, "%s would be overwritten: choose another output",
                           args->operands[i]);
    return tw_check_writable(path, err);
}

tw_format cli_format(const cli_args *args)
{
    return cli_value(args, "json") ? TW_FORMAT_JSON : TW_FORMAT_TEXT;
}

void cli_print(char *text)
{
    cli_clear_progress();
    fputs(text, stdout);
    fflush(stdout);
    tw_free(text);
}

tw_status cli_read_model(const cli_args *args, tw_model **out, tw_error *err)
{
    TW_TRY(tw_model_read(args->operands[0], out, err));
    for (int i = 0; i < args->setting_count; i++) {
        if (!strcmp(args->settings[i].name, "input-shape") &&
            tw_model_pin_shape(*out, args->settings[i].value, err) != TW_OK) {
            tw_model_free(*out);
            return err->status;
        }
    }
    return TW_OK;
}

/* tilewright eval: the float, quantized and simulated models side by side on a data set. */
#include "cli/job.h"

static const cli_group data_group = {
    "Data", (const cli_option[]){
                {.name = "data",
                 .value = "DIR",
                 .help = "images, .npy or .npz files; a subfolder for each class labels them",
                 .required = true},
                CLI_JSON_OPTION,
                CLI_KERNEL_OPTION,
                {0}}};

/* Each is passed to tw_eval_set under its own name. */
static const cli_group scoring_group = {
    "Scoring",
    (const cli_option[]){
        {.name = "limit", .value = "N", .help = "score only the first N, in order of their paths"},
        {.name = "stages",
         .value = "LIST",
         .help = "of float, quantized, fixed and simulated (all but fixed)"},
        {.name = "head", .value = "MODEL", .help = "runs on the host, on each stage's outputs"},
        {.name = "classes", .value = "FILE", .help = "the model's classes in order, a name a line"},
        {.name = "numbering",
         .value = "HOW",
         .help = "a COCO category's class: by order, ids or coco"},
        {.name = "boxes",
         .value = "LAYOUT",
         .help = "score a detector: anchors, columns, grid, queries or corners"},
        {.name = "labels",
         .value = "PATH",
         .help = "a COCO .json file, a folder of YOLO files, or none"},
        {.name = "min-top1",
         .value = "PERCENT",
         .help = "exit with 1 if the last stage is under it"},
        {.name = "min-map", .value = "PERCENT", .help = "likewise, for mAP at 0.5:0.95"},
        {0}}};

static tw_status score(tw_job *job, tw_eval *eval, const cli_args *args, tw_error *err)
{
    for (int i = 0; i < args->setting_count; i++)
        if (args->settings[i].group == &scoring_group)
            TW_TRY(tw_eval_set(eval, args->settings[i].name, args->settings[i].value, err));
    TW_TRY(cli_calibrate(job, args, err));
    TW_TRY(tw_eval_folder(eval, cli_value(args, "data"), err));
    char *report;
    TW_TRY(tw_eval_report(eval, cli_format(args), &report, err));
    cli_print(report);
    return tw_eval_check(eval, err);
}

static tw_status evaluate_job(tw_job *job, const cli_args *args, void *context, tw_error *err)
{
    (void)context;
    tw_eval *eval;
    TW_TRY(tw_eval_new(job, &eval, err));
    tw_status status = score(job, eval, args, err);
    tw_eval_free(eval);
    return status;
}

static tw_status evaluate(const cli_args *args, tw_error *err)
{
    return cli_with_job(args, args->operands[0], evaluate_job, NULL, err);
}

const cli_command cli_eval_command = {
    .name = "eval",
    .operand = "MODEL",
    .summary = "score the float, INT8 and simulated models side by side",
    .details = "Gives top-1 and top-5 for class folders, mAP for YOLO or COCO labels, the error of "
               "each output, and the signal-to-noise ratio and saturation of each layer.\n\n"
               "Without --calibrate a float model is calibrated on the first 32 samples of the "
               "data.",
    .groups = {&data_group, &scoring_group, &cli_model_group, &cli_calibration_group,
               &cli_image_group, &cli_hardware_group, &cli_mode_group, &cli_host_group},
    .run = evaluate};

/* tilewright eval: the float, quantized and simulated models side by side on a data set. */
#include "cli/language.h"

#include <strings.h>

enum {
    DEVICE_TOPICS = TW_TOPIC_MODES | TW_TOPIC_COMPILER | TW_TOPIC_SIMULATOR | TW_TOPIC_HARDWARE
};

static const cli_group data_group = {
    "Data", TW_TOPIC_COMPILER | TW_TOPIC_SIMULATOR,
    CLI_OPTIONS({"data", "DIR",
                 .help = "images, .npy or .npz files; a subfolder for each class labels them"},
                {"text", "FILE", .help = "in place of that, UTF-8 text for a language model"},
                CLI_CONTEXT_OPTION, CLI_JSON_OPTION)};

static const cli_group scoring_group = {"Scoring", .topics = TW_TOPIC_SCORING};

static void warn_of_stages_left_out(const tw_job *job, const cli_args *args)
{
    for (int i = 0; i < args->setting_count; i++) {
        const cli_setting *flag = &args->settings[i];
        tw_stage needed = TW_STAGE_COMPILED;
        if (flag->group == &cli_calibration_group && tw_job_has(job, TW_STAGE_FLOAT))
            needed = TW_STAGE_QUANTIZED;
        else if (flag->option->topic == TW_TOPIC_PORTS)
            needed = TW_STAGE_FIXED;
        else if (!(flag->option->topic & DEVICE_TOPICS) && flag->group != &cli_hardware_group)
            continue;
        if (!tw_job_has(job, needed) && !tw_job_has(job, TW_STAGE_COMPILED))
            cli_warn_unused(args, flag->option->name,
                            "--stages leaves out the stage that it is for");
    }
}

static tw_status evaluate(const cli_args *args, tw_error *err)
{
    bool has_text = cli_value(args, "text"), is_language = cli_is_language_model(args->operands[0]);
    if (has_text && !is_language)
        return tw_fail(err, TW_ERROR_INPUT,
                       "--text is for a language model's folder, which %s is not",
                       args->operands[0]);
    if (has_text)
        return cli_hand_over(args, "eval", err);
    if (!cli_value(args, "data"))
        return tw_fail(err, TW_ERROR_INPUT, "%s is missing\nsee 'tilewright eval --help'",
                       is_language ? "--text FILE" : "--data DIR");
    cli_warn_unused(args, "context", "it is for a language model");
    CLI_OWNED(tw_job, job);
    CLI_OWNED(tw_eval, eval);
    TW_TRY(cli_open_job(args, args->operands[0], &job, err));
    TW_TRY(tw_eval_new(job, &eval, err));
    for (int i = 0; i < args->setting_count; i++)
        if (args->settings[i].group == &scoring_group)
            TW_TRY(tw_eval_set(eval, args->settings[i].option->name, args->settings[i].value, err));
    const char *stages = cli_value(args, "stages");
    if (!stages || strcasecmp(stages, "float") != 0)
        TW_TRY(cli_calibrate(job, args, err));
    TW_TRY(tw_eval_folder(eval, cli_value(args, "data"), err));
    warn_of_stages_left_out(job, args);
    TW_TRY(tw_job_warn_unused(job, err));
    char *report;
    TW_TRY(tw_eval_report(eval, cli_format(args), &report, err));
    cli_print(report);
    return tw_eval_check(eval, err);
}

const cli_command cli_eval_command = {
    .name = "eval",
    .operand = "MODEL",
    .summary = "score the float, INT8 and simulated models side by side",
    .details = "Gives top-1 and top-5 for class folders, mAP for YOLO or COCO labels, the error of "
               "each output, and the signal-to-noise ratio and saturation of each layer.\n\n"
               "Without --calibrate a float model is calibrated on the first 32 samples of the "
               "data.\n\nFor a language model's folder it gives perplexity, KL divergence and "
               "top-1 agreement against float, and --calibrate is a text file.",
    .groups = {&data_group, &scoring_group, CLI_QUANTIZER_GROUPS, &cli_hardware_group,
               &cli_mode_group, &cli_host_group},
    .run = evaluate};

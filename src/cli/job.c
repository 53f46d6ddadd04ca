/* What the commands that take a model through the pipeline share: their flags, and their job. */
#include "cli/job.h"

#include "base/drafts.h"

#include <cblas.h>
#include <stdlib.h>
#include <string.h>

const cli_group cli_model_group = {"Model", .topics = TW_TOPIC_SHAPES | TW_TOPIC_MODEL};

const cli_group cli_calibration_group = {
    "Calibration", TW_TOPIC_CALIBRATION,
    CLI_OPTIONS(
        {"calibrate", "DIR", .help = "a folder of images, .npy or .npz files, or one such file"})};

const cli_group cli_image_group = {"Images (an element is (pixel * scale - mean) / std)",
                                   .topics = TW_TOPIC_IMAGES};

const cli_group cli_mode_group = {"Modes for sizing a product (the report names them)",
                                  .topics = TW_TOPIC_MODES | TW_TOPIC_PORTS};

const cli_group cli_hardware_group = {"Hardware (sizes are binary, bandwidths decimal)",
                                      TW_TOPIC_HARDWARE, CLI_OPTIONS(CLI_HW_OPTION)};

const cli_group cli_host_group = {
    "Host", TW_TOPIC_HOST,
    CLI_OPTIONS({"no-cache", .help = "neither reuse nor keep quantized and compiled models"})};

const cli_group cli_cut_group = {
    "The part",
    CLI_OPTIONS({"match", "REGEX", "the nodes whose names start so", .flags = TW_OPTION_REPEATS},
                {"from", "TENSOR", "start here, not at the inputs", .flags = TW_OPTION_REPEATS},
                {"to", "TENSOR", "end here, not at the outputs", .flags = TW_OPTION_REPEATS})};

tw_status cli_load_hardware(const cli_args *args, const cli_group *group, tw_hardware *hw,
                            tw_error *err)
{
    for (int i = 0; i < args->setting_count; i++)
        if (args->settings[i].group == group && !strcmp(args->settings[i].option->name, "hw"))
            TW_TRY(tw_hardware_load(hw, args->settings[i].value, err));
    return TW_OK;
}

tw_status cli_configure_hardware(const cli_args *args, tw_hardware *hw, tw_error *err)
{
    TW_TRY(cli_load_hardware(args, &cli_hardware_group, hw, err));
    for (int i = 0; i < args->setting_count; i++) {
        const cli_setting *flag = &args->settings[i];
        if (flag->group == &cli_hardware_group && flag->option->topic)
            TW_TRY(tw_hardware_configure(hw, flag->option->name, flag->value, err));
    }
    char *json = NULL;
    tw_status status = tw_hardware_describe(hw, &json, err);
    tw_free(json);
    return status;
}

static tw_status set_cache(tw_job *job, tw_error *err)
{
    tw_path cache = tw_user_cache();
    return *cache.text ? tw_job_set(job, "cache", cache.text, err) : TW_OK;
}

static tw_status apply_flags(tw_job *job, const cli_args *args, tw_error *err)
{
    for (int i = 0; i < args->setting_count; i++) {
        const cli_setting *flag = &args->settings[i];
        if (flag->option->topic & ~(TW_TOPIC_HARDWARE | TW_TOPIC_SCORING))
            TW_TRY(tw_job_set(job, flag->option->name, flag->value, err));
    }
    /* OpenBLAS has one pool for the whole process, which is not the library's to resize. */
    if (cli_value(args, "threads"))
        openblas_set_num_threads((int)strtol(cli_value(args, "threads"), NULL, 10));
    return cli_value(args, "no-cache") ? TW_OK : set_cache(job, err);
}

tw_status cli_open_job(const cli_args *args, const char *model, tw_job **job, tw_error *err)
{
    TW_TRY(tw_job_new(&cli_observer, job, err));
    TW_TRY(apply_flags(*job, args, err));
    TW_TRY(tw_job_load(*job, model, err));
    /* Flags apply on top of the default or, for a compiled model, of its hardware. */
    CLI_OWNED(tw_hardware, hw);
    TW_TRY(tw_hardware_new(&hw, err));
    tw_job_get_hardware(*job, hw);
    TW_TRY(cli_configure_hardware(args, hw, err));
    return tw_job_set_hardware(*job, hw, err);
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

tw_status cli_read_model(const cli_args *args, tw_model **model, tw_error *err)
{
    TW_TRY(tw_model_read(args->operands[0], model, err));
    tw_model_warn_of_opset(*model, &cli_observer);
    static const char *const keys[] = {"input-shape", "input-value", "max-boxes"};
    for (size_t k = 0; k < sizeof keys / sizeof *keys; k++) {
        cli_list values = cli_values(args, keys[k]);
        for (int i = 0; i < values.count; i++)
            TW_TRY(tw_model_set(*model, keys[k], values.items[i], err));
    }
    return TW_OK;
}

tw_status cli_read_cut(const cli_args *args, cli_cut *cut, tw_error *err)
{
    *cut = (cli_cut){cli_values(args, "match"), cli_values(args, "from"), cli_values(args, "to")};
    bool by_name = cut->match.count, by_tensor = cut->from.count || cut->to.count;
    if (by_name == by_tensor)
        return tw_fail(err, TW_ERROR_INPUT, "give either --match, or --from and --to");
    return TW_OK;
}

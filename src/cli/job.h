/* For the commands that work on a model, or for some hardware. */
#ifndef TW_CLI_JOB_H
#define TW_CLI_JOB_H

#include "cli/cli.h"

extern const cli_group cli_model_group, cli_calibration_group, cli_image_group, cli_mode_group,
    cli_hardware_group, cli_host_group, cli_cut_group;

/* The groups of every command that quantizes. */
#define CLI_QUANTIZER_GROUPS &cli_model_group, &cli_calibration_group, &cli_image_group

#define CLI_HW_OPTION \
    {"hw", "FILE", .help = "JSON, as in a report's \"hardware\"; flags override it"}

/* Applies each --hw of that group. */
tw_status cli_load_hardware(const cli_args *args, const cli_group *group, tw_hardware *hw,
                            tw_error *err);
/* Applies the flags of cli_hardware_group, --hw first, and checks the result. */
tw_status cli_configure_hardware(const cli_args *args, tw_hardware *hw, tw_error *err);

/*
 * A job with the flags' settings, the model and the flags' hardware. The caller owns it on failure
 * too, and calls tw_job_warn_unused when its work is done.
 */
tw_status cli_open_job(const cli_args *args, const char *model, tw_job **job, tw_error *err);

/* Does what --calibrate asks for, if it is given. */
tw_status cli_calibrate(tw_job *job, const cli_args *args, tw_error *err);

/* Reads the first operand, and applies what is pinned. The caller owns it on failure too. */
tw_status cli_read_model(const cli_args *args, tw_model **model, tw_error *err);

/* What cli_cut_group says: patterns, or else the tensors at both ends. */
typedef struct cli_cut {
    cli_list match, from, to;
} cli_cut;

tw_status cli_read_cut(const cli_args *args, cli_cut *cut, tw_error *err);

/* Fails before long work if `path` cannot be written, or is an operand. */
tw_status cli_check_output(const cli_args *args, const char *path, tw_error *err);

tw_format cli_format(const cli_args *args);

#endif

#include "cli/language.h"

#include "base/drafts.h"
#include "base/process.h"
#include "base/python.h"

#include <string.h>
#include <sys/stat.h>

static const char module[] = "tilewright.language";

bool cli_is_language_model(const char *path)
{
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
}

static void add_word(const cli_args *args, cli_list *words, const char *word)
{
    *TW_PUSH(args->arena, words->items, words->count) = word;
}

static void add_pair(const cli_args *args, cli_list *words, const char *name, const char *value)
{
    add_word(args, words, name);
    add_word(args, words, value);
}

/* The command's own numbers are read here, so that they are spelled as any other's may be. */
static tw_status add_flag(const cli_args *args, cli_list *words, const cli_setting *flag,
                          tw_error *err)
{
    tw_option number = *flag->option;
    number.member_type = TW_MEMBER_DOUBLE;
    const char *text = flag->value;
    double value;
    if (!number.topic && number.unit) {
        if (tw_option_set(&number, &value, text, NULL, err) != TW_OK)
            return tw_error_wrap(err, "--%s", number.name);
        text = tw_arena_printf(args->arena, "%.17g", value);
    }
    add_pair(args, words, number.name, text);
    return TW_OK;
}

static tw_status start_words(const cli_args *args, const char *task, const char *folder,
                             cli_list *words, tw_error *err)
{
    CLI_OWNED(tw_hardware, hw);
    char *hardware;
    TW_TRY(tw_hardware_new(&hw, err));
    TW_TRY(cli_configure_hardware(args, hw, err));
    TW_TRY(tw_hardware_describe(hw, &hardware, err));
    add_pair(args, words, task, folder);
    add_word(args, words, tw_arena_printf(args->arena, "%s", hardware));
    tw_free(hardware);
    tw_path cache = tw_user_cache();
    if (*cache.text && !cli_value(args, "no-cache"))
        add_pair(args, words, "cache", tw_arena_printf(args->arena, "%s", cache.text));
    return TW_OK;
}

tw_status cli_hand_over(const cli_args *args, const char *task, tw_error *err)
{
    cli_list words = {0};
    TW_TRY(start_words(args, task, args->operands[0], &words, err));
    for (const cli_setting *flag = args->settings; flag < args->settings + args->setting_count;
         flag++) {
        const char *name = flag->option->name;
        if (flag->option->topic == TW_TOPIC_SCORING || !strcmp(name, "data"))
            cli_warn_unused(args, name, "a language model is scored on --text");
        else if (flag->group != &cli_hardware_group && strcmp(name, "no-cache") != 0)
            TW_TRY(add_flag(args, &words, flag, err));
    }
    add_word(args, &words, NULL);
    return cli_become_python(args, module, words.items, err);
}

static bool is_for_quantizing(const cli_setting *flag)
{
    return flag->group == &cli_calibration_group || !strcmp(flag->option->name, "context");
}

/* Python's messages come back as they would be printed, the last being any error. */
static tw_status pass_on(char *output, bool has_failed, tw_error *err)
{
    static const char warning[] = "tilewright: warning: ", error[] = "tilewright: error: ";
    const char *reason = "Python gave no reason";
    for (char *rest, *line = strtok_r(output, "\n", &rest); line;
         line = strtok_r(NULL, "\n", &rest))
        if (!strncmp(line, warning, strlen(warning)))
            cli_message("warning", line + strlen(warning));
        else
            reason = line + (strncmp(line, error, strlen(error)) ? 0 : strlen(error));
    return has_failed ? tw_fail(err, TW_ERROR_INPUT, "%s", reason) : TW_OK;
}

static tw_status open_in(tw_workspace *space, const cli_args *args, const char *folder,
                         tw_job **job, tw_error *err)
{
    TW_GUARD_BOTH(&space->arena, args->arena, err);
    TW_TRY(tw_workspace_open(space, err));
    cli_list words = {0};
    cli_args rest = {.arena = args->arena};
    TW_TRY(start_words(args, "fix", folder, &words, err));
    add_pair(args, &words, "out", space->folder);
    for (const cli_setting *flag = args->settings; flag < args->settings + args->setting_count;
         flag++) {
        if (is_for_quantizing(flag) || flag->option->topic == TW_TOPIC_HOST)
            TW_TRY(add_flag(args, &words, flag, err));
        if (!is_for_quantizing(flag))
            *TW_PUSH(args->arena, rest.settings, rest.setting_count) = *flag;
    }
    add_word(args, &words, NULL);
    tw_command python = {0};
    for (const char **word = tw_python_words(args->arena, module, words.items); *word; word++)
        tw_command_add(space, &python, *word);
    TW_TRY(tw_workspace_run(space, &python, 1, err));
    TW_TRY(pass_on(tw_arena_printf(args->arena, "%s", python.output), python.failed, err));
    TW_TRY(cli_open_job(&rest, tw_workspace_path(space, "token.onnx"), job, err));
    return tw_job_rename(*job, folder, err);
}

tw_status cli_open_token_job(const cli_args *args, const char *folder, tw_job **job, tw_error *err)
{
    tw_workspace space = {.observer = &cli_observer};
    tw_status status = open_in(&space, args, folder, job, err);
    tw_workspace_close(&space);
    return status;
}

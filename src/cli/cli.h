/* What commands share. A command is a table of options and a function over the public API. */
#ifndef TW_CLI_CLI_H
#define TW_CLI_CLI_H

#include "base/option.h"

#include <tilewright/tilewright.h>

/* The options under one heading of the help. */
typedef struct cli_group {
    const char *title;
    int topics;               /* all of the library's options on these */
    const tw_option *options; /* those that the command acts on itself, or NULL */
} cli_group;

#define CLI_OPTIONS(...)           \
    .options = (const tw_option[]) \
    {                              \
        __VA_ARGS__, {0}           \
    }
#define CLI_OUT_OPTION(value, what) {"out", value, what, .letter = 'o', .flags = TW_OPTION_REQUIRED}
#define CLI_JSON_OPTION {"json", .help = "print JSON instead of text"}

/* An option of a command. Once it is given it has a `value`, which is "true" for a switch. */
typedef struct cli_setting {
    const cli_group *group;
    const tw_option *option;
    const char *value;
} cli_setting;

typedef struct cli_args {
    tw_arena *arena;       /* guarded while the command runs */
    cli_setting *settings; /* in the order typed */
    int setting_count;
    char **operands; /* at least one, unless the command's operand is in brackets */
    int operand_count;
} cli_args;

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a type and a name */
/* Declares a handle that is freed at the end of its block: CLI_OWNED(tw_job, job). */
#define CLI_OWNED(type, name) type *name __attribute__((cleanup(cli_free_##type))) = NULL
#define CLI_DEFINE_FREE(type)                         \
    static inline void cli_free_##type(type **handle) \
    {                                                 \
        type##_free(*handle);                         \
    }
CLI_DEFINE_FREE(tw_eval)
CLI_DEFINE_FREE(tw_hardware)
CLI_DEFINE_FREE(tw_job)
CLI_DEFINE_FREE(tw_kernel)
CLI_DEFINE_FREE(tw_model)
CLI_DEFINE_FREE(tw_run)
CLI_DEFINE_FREE(tw_sweep)
/* NOLINTEND(bugprone-macro-parentheses) */

enum { CLI_MAX_GROUPS = 12 };

typedef struct cli_command {
    const char *name;
    const char *operand; /* as in "MODEL"; one that ends in "..." may repeat */
    const char *summary; /* one line; NULL keeps the command out of the overview */
    const char *details; /* paragraphs for the command's own help */
    const cli_group *groups[CLI_MAX_GROUPS];
    tw_status (*run)(const cli_args *args, tw_error *err);
} cli_command;

/* options.c */

/* `argv[0]` is the command's name. */
tw_status cli_parse(const cli_command *command, int argc, char **argv, cli_args *args,
                    tw_error *err);
void cli_print_help(const cli_command *command, tw_arena *arena);

typedef struct cli_list {
    const char **items;
    int count;
} cli_list;

/* Every value given for an option; and the last one, or NULL. */
cli_list cli_values(const cli_args *args, const char *name);
const char *cli_value(const cli_args *args, const char *name);
/* Leaves `*number` as it is when the option is not given. */
tw_status cli_positive_number(const cli_args *args, const char *name, double *number,
                              tw_error *err);
/* Says why an option has no effect, if it is given. */
void cli_warn_unused(const cli_args *args, const char *name, const char *reason);

/* terminal.c */

/* Prints warnings, draws progress on a terminal, and cancels the work after Ctrl-C. */
extern const tw_observer cli_observer;
/* Makes Ctrl-C and its kin wait for the next progress report, so that no file is left half made. */
void cli_defer_signals(void);
/* Fails with TW_ERROR_CANCELLED after such a signal. */
tw_status cli_check_cancelled(tw_error *err);
/* Ends the process by the signal that was deferred, if any. */
void cli_deliver_signal(void);
void cli_clear_progress(void);
/* Hands the process and its terminal to a module of the package. It returns only on failure. */
tw_status cli_become_python(const cli_args *args, const char *module, const char *const *arguments,
                            tw_error *err);
/* Prints a report on standard output, and frees it. */
void cli_print(char *text);
/* A line on standard error, safe for a terminal whatever `message` holds. */
void cli_message(const char *kind, const char *message);

#endif

/* Parses a command's options, and prints its help, from the same table. */
#include "cli/cli.h"

#include <getopt.h>
#include <stdio.h>
#include <string.h>

enum { FIRST_LONG_CODE = 256, HELP_INDENT = 30, HELP_WIDTH = 100 };

static const cli_group general_group = {
    "General", CLI_OPTIONS({"help", .help = "show this help", .letter = 'h'})};

/* A command's options in one list, and in the forms that getopt_long takes. */
typedef struct option_table {
    tw_arena *arena;
    cli_setting *flags;
    struct option *longs;
    const char *shorts;
    int count;
} option_table;

static void add_option(option_table *table, const cli_group *group, const tw_option *option)
{
    *TW_PUSH(table->arena, table->flags, table->count) = (cli_setting){group, option, NULL};
}

static void add_group(option_table *table, const cli_group *group)
{
    const tw_option *option;
    for (option = group->options; option && option->name; option++)
        add_option(table, group, option);
    const tw_option *(*const lists[])(int) = {tw_job_option, tw_hardware_option, tw_eval_option};
    for (size_t list = 0; list < sizeof lists / sizeof *lists; list++)
        for (int i = 0; (option = lists[list](i)); i++)
            if (option->topic & group->topics)
                add_option(table, group, option);
}

static option_table make_table(const cli_command *command, tw_arena *arena)
{
    option_table table = {arena, .shorts = ":"};
    for (int i = 0; i < CLI_MAX_GROUPS && command->groups[i]; i++)
        add_group(&table, command->groups[i]);
    add_group(&table, &general_group);
    table.longs = TW_NEW(arena, struct option, table.count + 1);
    for (int i = 0; i < table.count; i++) {
        const tw_option *option = table.flags[i].option;
        table.longs[i] =
            (struct option){option->name, option->value ? required_argument : no_argument, NULL,
                            option->letter ? option->letter : FIRST_LONG_CODE + i};
        if (option->letter)
            table.shorts = tw_arena_printf(arena, "%s%c%s", table.shorts, option->letter,
                                           option->value ? ":" : "");
    }
    return table;
}

static int find_code(const option_table *table, int code)
{
    for (int i = 0; i < table->count; i++)
        if (table->longs[i].val == code)
            return i;
    return -1;
}

static tw_status read_options(const option_table *table, int argc, char **argv, cli_args *args,
                              tw_error *err)
{
    for (;;) {
        int long_index = -1;
        int code = getopt_long(argc, argv, table->shorts, table->longs, &long_index);
        if (code == -1)
            return TW_OK;
        const char *typed = argv[optind - 1];
        if (code == ':')
            return tw_fail(err, TW_ERROR_INPUT, "%s needs a value", typed);
        int index = find_code(table, code == '?' ? optopt : code);
        if (index < 0 && optopt)
            return tw_fail(err, TW_ERROR_INPUT, "unknown option -%c", optopt);
        if (index < 0)
            return tw_fail(err, TW_ERROR_INPUT, "unknown option %s", typed);
        const tw_option *option = table->flags[index].option;
        if (code == '?')
            return tw_fail(err, TW_ERROR_INPUT, "--%s takes no value", option->name);

        /* A script that abbreviated an option would break when another one was added. */
        if (optarg == typed)
            typed = argv[optind - 2];
        if (long_index >= 0 && strcspn(typed + 2, "=") != strlen(option->name))
            return tw_fail(err, TW_ERROR_INPUT, "unknown option %s: did you mean --%s?", typed,
                           option->name);
        *TW_PUSH(args->arena, args->settings, args->setting_count) =
            (cli_setting){table->flags[index].group, option, option->value ? optarg : "true"};
    }
}

tw_status cli_parse(const cli_command *command, int argc, char **argv, cli_args *args,
                    tw_error *err)
{
    option_table table = make_table(command, args->arena);
    TW_TRY(read_options(&table, argc, argv, args, err));
    args->operands = argv + optind;
    args->operand_count = argc - optind;
    if (cli_value(args, "help"))
        return TW_OK;
    if (args->operand_count == 0 && command->operand[0] != '[')
        return tw_fail(err, TW_ERROR_INPUT, "%s is missing", command->operand);
    if (args->operand_count > 1 && !strstr(command->operand, "..."))
        return tw_fail(err, TW_ERROR_INPUT, "expected one %s, but '%s' follows '%s'",
                       command->operand, args->operands[1], args->operands[0]);
    for (int i = 0; i < table.count; i++) {
        const tw_option *option = table.flags[i].option;
        if (option->flags & TW_OPTION_REQUIRED && !cli_value(args, option->name))
            return tw_fail(err, TW_ERROR_INPUT, "--%s %s is missing", option->name, option->value);
    }
    return TW_OK;
}

cli_list cli_values(const cli_args *args, const char *name)
{
    cli_list values = {0};
    for (int i = 0; i < args->setting_count; i++)
        if (strcmp(args->settings[i].option->name, name) == 0)
            *TW_PUSH(args->arena, values.items, values.count) = args->settings[i].value;
    return values;
}

const char *cli_value(const cli_args *args, const char *name)
{
    cli_list values = cli_values(args, name);
    return values.count ? values.items[values.count - 1] : NULL;
}

tw_status cli_positive_number(const cli_args *args, const char *name, double *number, tw_error *err)
{
    static const tw_option positive = {
        .member_type = TW_MEMBER_DOUBLE, .unit = TW_UNIT_REAL, .flags = TW_OPTION_ABOVE_LOW};
    const char *text = cli_value(args, name);
    if (text && tw_option_set(&positive, number, text, NULL, err) != TW_OK)
        return tw_error_wrap(err, "--%s", name);
    return TW_OK;
}

void cli_warn_unused(const cli_args *args, const char *name, const char *reason)
{
    if (cli_value(args, name))
        tw_warn(&cli_observer, "--%s has no effect: %s", name, reason);
}

/* Goes on from `column`, and starts each word no further left than `indent`. */
static void print_wrapped(const char *text, int column, int indent)
{
    for (bool first = true; *text; first = false) {
        int length = (int)strcspn(text, " \n");
        if (column + 1 + length > HELP_WIDTH || (first && column && column + 2 > indent)) {
            putchar('\n');
            column = 0;
        }
        int gap = column < indent ? indent - column : column > 0;
        column += printf("%*s%.*s", gap, "", length, text);
        for (text += length; *text == ' ' || *text == '\n'; text++) {
            if (*text == '\n') {
                putchar('\n');
                column = 0;
            }
        }
    }
    putchar('\n');
}

static void print_option(const tw_option *option, tw_arena *arena)
{
    int column = option->letter ? printf("  -%c, ", option->letter) : printf("  ");
    column += printf("--%s", option->name);
    if (option->value)
        column += printf(" %s", option->value);
    const char *help = option->help;
    if (option->choices)
        help = tw_arena_printf(arena, "%s: one of %s", help, option->choices);
    if (option->flags & TW_OPTION_REPEATS)
        help = tw_arena_printf(arena, "%s; may repeat", help);
    if (option->preset)
        help = tw_arena_printf(arena, "%s (%s)", help, option->preset);
    print_wrapped(help, column, HELP_INDENT);
}

void cli_print_help(const cli_command *command, tw_arena *arena)
{
    option_table table = make_table(command, arena);
    printf("usage: tilewright %s %s", command->name, command->operand);
    for (int i = 0; i < table.count; i++) {
        const tw_option *option = table.flags[i].option;
        if (!(option->flags & TW_OPTION_REQUIRED))
            continue;
        if (option->letter)
            printf(" -%c %s", option->letter, option->value);
        else
            printf(" --%s %s", option->name, option->value);
    }
    printf(" [options]\n\n");
    print_wrapped(command->details ? command->details : command->summary, 0, 0);
    for (int i = 0; i < table.count; i++) {
        if (i == 0 || table.flags[i].group != table.flags[i - 1].group)
            printf("\n%s:\n", table.flags[i].group->title);
        print_option(table.flags[i].option, arena);
    }
}

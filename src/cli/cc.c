/* tilewright cc: builds a kernel from C or C++. */
#include "cli/job.h"

#include "base/drafts.h"

#include <string.h>

static const cli_group group = {
    "Build",
    CLI_OPTIONS({"output", "FILE", "the .qo file", .letter = 'o', .flags = TW_OPTION_REQUIRED},
                {"define", "NAME[=VALUE]", "define a macro", .letter = 'D'},
                {"include", "DIR", "search a folder for headers", .letter = 'I'},
                {"optimize", "LEVEL", "0, 1, 2, 3, s or z", "2", .letter = 'O'},
                {"warn", "NAME", "a clang warning, as in -Wall", .letter = 'W'},
                {"clang", "OPTION", .help = "any other, as in --clang=-funroll-loops"})};

/* An option with a letter is clang's own of that letter. */
static tw_status add_options(const cli_args *args, cli_list *words, tw_error *err)
{
    for (int i = 0; i < args->setting_count; i++) {
        const tw_option *option = args->settings[i].option;
        const char *value = args->settings[i].value;
        if (args->settings[i].group != &group || strcmp(option->name, "output") == 0)
            continue;
        /* Clang would take the next word for the missing value. */
        if (!*value || (!option->letter && *value != '-'))
            return tw_fail(err, TW_ERROR_INPUT, "--%s: '%s' is no %s", option->name, value,
                           option->value);
        if (option->letter)
            value = tw_arena_printf(args->arena, "-%c%s", option->letter, value);
        *TW_PUSH(args->arena, words->items, words->count) = value;
    }
    return TW_OK;
}

static tw_status run(const cli_args *args, tw_error *err)
{
    const char *output = cli_value(args, "output");
    CLI_OWNED(tw_hardware, hardware);
    TW_TRY(tw_hardware_new(&hardware, err));
    TW_TRY(cli_configure_hardware(args, hardware, err));
    cli_list words = {0};
    TW_TRY(add_options(args, &words, err));
    for (int i = 0; i < args->operand_count; i++) {
        const char *source = args->operands[i];
        if (tw_same_file(source, output))
            return tw_fail(err, TW_ERROR_INPUT, "the output would replace the source %s", source);
        if (*source == '-')
            source = tw_arena_printf(args->arena, "./%s", source);
        *TW_PUSH(args->arena, words.items, words.count) = source;
    }
    bool every_product = !cli_value(args, "product") && !cli_value(args, "hw");
    CLI_OWNED(tw_kernel, kernel);
    TW_TRY(tw_kernel_build(words.items, words.count, hardware, every_product, &cli_observer,
                           &kernel, err));
    return tw_kernel_write(kernel, output, err);
}

const cli_command cli_cc_command = {
    .name = "cc",
    .operand = "KERNEL.c...",
    .summary = "build a kernel from C or C++",
    .details = "Builds a kernel for the host API to load. Every function that is not static is an "
               "entry point. Without --product or --hw, the file holds code for all three "
               "products, and a device picks its own.",
    .groups = {&group, &cli_hardware_group},
    .run = run};

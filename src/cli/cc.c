/* tilewright cc: builds a kernel from C. */
#include "base/arena.h"
#include "cli/cli.h"

#include <tilewright/device.h>

#include <sys/stat.h>

static const cli_option options[] = {
    {.name = "output", .value = "FILE", .help = "the .qo file", .letter = 'o', .required = true},
    {.name = "define", .value = "NAME[=VALUE]", .help = "define a macro", .letter = 'D'},
    {.name = "include", .value = "DIR", .help = "search a folder for headers", .letter = 'I'},
    {.name = "optimize", .value = "LEVEL", .help = "0, 1, 2, 3, s or z (2)", .letter = 'O'},
    {.name = "warn", .value = "NAME", .help = "a clang warning, as in -Wall", .letter = 'W'},
    {.name = "clang", .value = "OPTION", .help = "any other, as in --clang=-funroll-loops"},
    {0}};

static const cli_group group = {"Build", options};

typedef struct compilation {
    const cli_args *args;
    tw_arena arena;
    tw_hardware *hardware;
    const char **words; /* for clang */
    int word_count;
    tw_kernel *kernel;
} compilation;

static void add(compilation *c, const char *prefix, const char *text)
{
    const char *word = tw_arena_printf(&c->arena, "%s%s", prefix, text);
    *TW_PUSH(&c->arena, c->words, c->word_count) = word;
}

static tw_status add_options(compilation *c, tw_error *err)
{
    for (int i = 0; i < c->args->setting_count; i++) {
        const cli_setting *setting = &c->args->settings[i];
        const cli_option *option = options + 1;
        while (option->name && option->name != setting->name)
            option++;
        if (!option->name)
            continue;
        /* Clang would take the next word for the missing value. */
        if (!*setting->value || (!option->letter && *setting->value != '-'))
            return tw_fail(err, TW_ERROR_INPUT, "--%s: '%s' is no %s", option->name, setting->value,
                           option->value);
        add(c, option->letter ? (char[]){'-', option->letter, 0} : "", setting->value);
    }
    return TW_OK;
}

static bool same_file(const char *a, const char *b)
{
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static tw_status compile(compilation *c, tw_error *err)
{
    TW_GUARD(&c->arena, err);
    const char *output = cli_value(c->args, "output");
    TW_TRY(tw_hardware_new(&c->hardware, err));
    TW_TRY(cli_configure_hardware(c->args, c->hardware, err));
    TW_TRY(add_options(c, err));
    for (int i = 0; i < c->args->operand_count; i++) {
        const char *source = c->args->operands[i];
        if (same_file(source, output))
            return tw_fail(err, TW_ERROR_INPUT, "the output would replace the source %s", source);
        add(c, *source == '-' ? "./" : "", source);
    }
    bool every_product = !cli_value(c->args, "product") && !cli_value(c->args, "hw");
    TW_TRY(tw_kernel_build(c->words, c->word_count, c->hardware, every_product, &cli_observer,
                           &c->kernel, err));
    return tw_kernel_write(c->kernel, output, err);
}

static tw_status run(const cli_args *args, tw_error *err)
{
    compilation c = {.args = args};
    tw_status status = compile(&c, err);
    tw_kernel_free(c.kernel);
    tw_hardware_free(c.hardware);
    tw_arena_free(&c.arena);
    return status;
}

const cli_command cli_cc_command = {
    .name = "cc",
    .operand = "KERNEL.c...",
    .summary = "build a kernel from C",
    .details = "Builds a kernel for the host API to load. Every function that is not static is an "
               "entry point. Without --product or --hw, the file holds code for all three "
               "products, and a device picks its own.",
    .groups = {&group, &cli_hardware_group},
    .run = run};
